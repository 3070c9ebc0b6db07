/* Alltoall in two rounds. A host's ranks first exchange blocks, so that its j-th rank has everything that the host
 * sends to the j-th rank of any host. That rank then sends one message to each of those targets.
 * Cost with N hosts of p ranks: p + N - 2 messages for each rank instead of p N - 1, and two copies of every block.
 * Best for short blocks on hosts with many ranks. */
#include "algorithms/planners.h"

#include <math.h>
#include <stdlib.h>

/* Lists the ranks to which the rank at `local_index` of `host` sends the host's blocks, starting with those on the
 * next host. Returns their count. */
static int list_targets(const tutti_layout *layout, int host, int local_index, int *targets)
{
    int count = 0;
    int rank_count = tutti_layout_count_ranks(layout, host);
    for (int shift = 1; shift <= layout->host_count; shift++) {
        int other = (host + shift) % layout->host_count;
        for (int index = local_index; index < tutti_layout_count_ranks(layout, other); index += rank_count)
            targets[count++] = tutti_layout_get_rank(layout, other, index);
    }
    return count;
}

/* Sends each other rank of the host this rank's blocks for that rank's targets. */
static void send_rows(tutti_builder *plan, const tutti_region *blocks, int *targets)
{
    const tutti_layout *layout = plan->problem->layout;
    int host = layout->host_of[plan->rank];
    int rank_count = tutti_layout_count_ranks(layout, host);
    size_t bytes = plan->problem->bytes;

    for (int shift = 1; shift < rank_count; shift++) {
        int local_index = (tutti_layout_get_local_index(layout, plan->rank) + shift) % rank_count;
        int count = list_targets(layout, host, local_index, targets);
        tutti_region message = tutti_builder_reserve_scratch(plan, count * bytes);
        for (int i = 0; i < count; i++)
            tutti_copy(plan, tutti_region_slice(message, i * bytes, bytes), blocks[targets[i]]);
        tutti_send(plan, tutti_layout_get_rank(layout, host, local_index), message);
    }
}

/* Receives a row of blocks from each other rank of the host, and forwards each column to its target. */
static void forward_columns(tutti_builder *plan, const tutti_region *blocks, int *targets)
{
    const tutti_layout *layout = plan->problem->layout;
    int host = layout->host_of[plan->rank];
    int rank_count = tutti_layout_count_ranks(layout, host);
    int local_index = tutti_layout_get_local_index(layout, plan->rank);
    int count = list_targets(layout, host, local_index, targets);
    size_t bytes = plan->problem->bytes;
    size_t row_bytes = count * bytes;
    tutti_region rows = tutti_builder_reserve_scratch(plan, rank_count * row_bytes);

    for (int row = 0; row < rank_count; row++)
        if (row != local_index)
            tutti_receive(plan, tutti_layout_get_rank(layout, host, row),
                          tutti_region_slice(rows, row * row_bytes, row_bytes));

    for (int i = 0; i < count; i++) {
        bool is_own_column = targets[i] == plan->rank;
        tutti_region column = is_own_column ? blocks[layout->rank_count + tutti_layout_get_rank(layout, host, 0)]
                                            : tutti_builder_reserve_scratch(plan, rank_count * bytes);
        for (int row = 0; row < rank_count; row++) {
            if (row == local_index && is_own_column) continue;
            tutti_region block =
                row == local_index ? blocks[targets[i]] : tutti_region_slice(rows, row * row_bytes + i * bytes, bytes);
            tutti_copy(plan, tutti_region_slice(column, row * bytes, bytes), block);
        }
        if (!is_own_column) tutti_send(plan, targets[i], column);
    }
}

void tutti_hierarchical_build(tutti_builder *plan, const tutti_choice *)
{
    const tutti_layout *layout = plan->problem->layout;
    tutti_region *blocks = tutti_pairs_compute_regions(plan);
    int *targets = tutti_builder_allocate(plan, layout->rank_count, sizeof *targets);

    if (blocks && targets) {
        for (int host = 0; host < layout->host_count; host++) {
            if (host == layout->host_of[plan->rank]) continue;
            int sender = tutti_layout_get_rank(layout, host, tutti_layout_get_local_index(layout, plan->rank));
            tutti_region first = blocks[layout->rank_count + tutti_layout_get_rank(layout, host, 0)];
            tutti_receive(plan, sender,
                          tutti_region_slice(first, 0, tutti_layout_count_ranks(layout, host) * first.bytes));
        }
        send_rows(plan, blocks, targets);
        forward_columns(plan, blocks, targets);
    }

    free(blocks);
    free(targets);
}

/* Returns how many blocks pass through the first rank of `host`, which has the most targets. */
static double count_max_blocks(const tutti_layout *layout, int host)
{
    int rank_count = tutti_layout_count_ranks(layout, host);
    double target_count = 0;
    for (int other = 0; other < layout->host_count; other++)
        target_count += howmany(tutti_layout_count_ranks(layout, other), rank_count);
    return rank_count * target_count;
}

double tutti_hierarchical_estimate_cost(tutti_cost_model *model, tutti_choice *choice)
{
    const tutti_layout *layout = model->problem->layout;
    double bytes = model->problem->bytes;
    double host_count = layout->host_count;
    double max_block_count = 0;
    bool has_levels = layout->host_count > 1 && layout->host_count < layout->rank_count;

    if (!tutti_cost_model_check_budget(model, has_levels ? 100.0 * layout->rank_count + 8 * host_count * host_count
                                                         : INFINITY))
        return INFINITY;

    for (int host = 0; host < layout->host_count; host++) {
        double block_count = count_max_blocks(layout, host);
        max_block_count = MAX(max_block_count, block_count);
    }

    if (!tutti_fits_scratch((layout->rank_count + 2 * max_block_count) * bytes)) return INFINITY;

    tutti_cost_model_begin(model, TUTTI_STRIPE_PER_RANK, false);
    for (int host = 0; host < layout->host_count; host++) {
        double rank_count = tutti_layout_count_ranks(layout, host);
        double moved_bytes = (rank_count - 1) / rank_count * layout->rank_count * bytes;
        double rank_seconds = 2 * tutti_estimate_copy_seconds(layout, moved_bytes, rank_count - 1);
        tutti_cost_model_add_work(model, host,
                                  (tutti_host_work){rank_seconds, rank_seconds, 2 * rank_count * moved_bytes});
    }

    double seconds = tutti_cost_model_end_lockstep_round(model) +
                     tutti_estimate_packing_seconds(layout, layout->rank_count + max_block_count, bytes);
    for (int from = 0; from < layout->host_count; from++)
        for (int to = 0; to < layout->host_count; to++) {
            double message_bytes = bytes * tutti_layout_count_ranks(layout, from);
            int stream_count = tutti_layout_count_ranks(layout, to);
            if (from != to)
                tutti_cost_model_add_streams(model, from, to, stream_count * message_bytes,
                                             stream_count * ceil(message_bytes / choice->segment_bytes), stream_count);
        }
    return seconds + tutti_cost_model_end_lockstep_round(model);
}
