/* The steps of a hierarchical sum within a host: from the ranks' terms to the stripes, and from the stripes' sums to
 * the ranks that need them. */
#include "algorithms/fixed_order.h"
#include "collectives/hierarchical_sum.h"

/* Copies the pass's part of the blocks of `host` that are in `stripe_index` to `destination`. Returns their bytes. */
static size_t copy_stripe_blocks(const tutti_hierarchical_sum *sum, const size_t *offsets, int stripe_index, int host,
                                 char *destination)
{
    const tutti_task *task = sum->task;
    const tutti_layout *layout = &task->group->layout;
    size_t total_bytes = 0;
    for (int i = layout->first_rank[host] + stripe_index; i < layout->first_rank[host + 1]; i += sum->stripe_count) {
        int rank = task->group->ranks_by_host[i];
        size_t offset = tutti_task_get_block_offset(task, offsets, rank) + task->pass_offset;
        tutti_span block = tutti_span_slice(task->send.first, offset, tutti_task_get_pass_bytes(task, rank));
        tutti_span_copy(tutti_span_from_address(destination + total_bytes, block.bytes), block);
        total_bytes += block.bytes;
    }
    return total_bytes;
}

/* Copies a Reduce_scatter's input so that each stripe is contiguous, with its blocks host by host. */
static bool sort_blocks_by_stripe(tutti_hierarchical_sum *sum)
{
    const tutti_rank_group *group = sum->task->group;
    const size_t *offsets = tutti_task_compute_block_offsets(sum->task);
    if (!tutti_hierarchical_sum_allocate(sum, &sum->sorted_input, sum->pass_bytes)) return false;

    char *next = sum->sorted_input;
    for (int stripe_index = 0; stripe_index < sum->stripe_count; stripe_index++) {
        for (int leader_index = 0; leader_index < group->layout.host_count; leader_index++) {
            int host = group->layout.host_of[group->leader_ranks[leader_index]];
            size_t bytes = copy_stripe_blocks(sum, offsets, stripe_index, host, next);
            next += bytes;
            sum->stripe_bytes[stripe_index] += bytes;
            if (stripe_index == sum->stripe_index) sum->block_bytes[leader_index] = bytes;
        }
    }
    return true;
}

static void split_vector(tutti_hierarchical_sum *sum)
{
    size_t real_bytes = sum->task->reducer.real_bytes;
    size_t real_count = sum->pass_bytes / real_bytes;
    for (int i = 0; i < sum->stripe_count; i++) {
        size_t start = tutti_partition_get_offset(real_count, sum->stripe_count, i);
        size_t end = tutti_partition_get_offset(real_count, sum->stripe_count, i + 1);
        sum->stripe_bytes[i] = (end - start) * real_bytes;
    }
}

void tutti_intra_host_sum_add_terms(tutti_hierarchical_sum *sum)
{
    const tutti_task *task = sum->task;
    tutti_rank_group *host_group = task->group->host_group;
    for (int rank = 0; rank < host_group->layout.rank_count; rank++) sum->stripe_bytes[rank] = 0;

    tutti_span input;
    if (tutti_hierarchical_sum_has_blocks(sum)) {
        if (!sort_blocks_by_stripe(sum)) return;
        input = tutti_span_from_address(sum->sorted_input, sum->pass_bytes);
    } else {
        split_vector(sum);
        input = tutti_span_slice(task->send.first, task->pass_offset, sum->pass_bytes);
    }

    sum->stripe_terms = input;
    if (host_group->layout.rank_count == 1) return;

    size_t local_bytes = sum->stripe_bytes[host_group->rank];
    if (!tutti_hierarchical_sum_allocate(sum, &sum->term_memory, local_bytes)) return;
    sum->stripe_terms = tutti_span_from_address(sum->term_memory, local_bytes);

    tutti_problem problem = {TUTTI_REDUCE_SCATTER, .element_bytes = task->reducer.real_bytes,
                             .block_bytes = sum->stripe_bytes};
    tutti_task *subtask = tutti_hierarchical_sum_start_subtask(sum, host_group, problem, input, sum->stripe_terms);
    subtask->choice = tutti_fixed_order_choose(&subtask->problem);
}

/* Only an Allreduce's sums go straight to the program's buffer. */
void tutti_intra_host_sum_place_results(tutti_hierarchical_sum *sum)
{
    const tutti_task *task = sum->task;
    size_t bytes = 0;
    if (sum->stripe_index != TUTTI_NO_STRIPE) {
        bool has_blocks = tutti_hierarchical_sum_has_blocks(sum);
        bytes = has_blocks ? sum->block_bytes[task->group->leader_group->rank] : sum->stripe_terms.bytes;
    }

    if (tutti_task_get_traits(task)->distributes) {
        size_t offset = task->pass_offset;
        for (int i = 0; i < sum->stripe_index; i++) offset += sum->stripe_bytes[i];
        sum->stripe_sums = tutti_span_slice(task->receive.first, offset, bytes);
    } else if (tutti_hierarchical_sum_allocate(sum, &sum->sum_memory, bytes)) {
        sum->stripe_sums = tutti_span_from_address(sum->sum_memory, bytes);
    }
}

/* Sets `spans`, by rank of the host group, to the stripes of `result`. */
static void split_into_stripes(const tutti_hierarchical_sum *sum, tutti_span result, tutti_span *spans)
{
    size_t offset = 0;
    for (int rank = 0; rank < sum->task->group->host_group->layout.rank_count; rank++) {
        spans[rank] = tutti_span_slice(result, offset, sum->stripe_bytes[rank]);
        offset += sum->stripe_bytes[rank];
    }
}

/* For an Allreduce: a Bcast or an Allgatherv, in place. */
static void share_stripes(tutti_hierarchical_sum *sum, tutti_span result)
{
    tutti_problem problem = {TUTTI_BCAST, .bytes = sum->pass_bytes, .element_bytes = 1};
    if (sum->stripe_count > 1) {
        problem.collective = TUTTI_ALLGATHERV;
        problem.block_bytes = sum->stripe_bytes;
    }

    tutti_task *subtask =
        tutti_hierarchical_sum_start_subtask(sum, sum->task->group->host_group, problem, result, result);
    subtask->send.is_present = false;
    if (subtask->arrays) {
        subtask->receive.spans = subtask->arrays->spans;
        split_into_stripes(sum, result, subtask->receive.spans);
    }
    tutti_hierarchical_sum_choose_plan(sum, 1);
}

/* An Alltoallv from the ranks with stripes to the root of a Reduce, or to the owners of a Reduce_scatter's blocks. */
static void deliver_stripes(tutti_hierarchical_sum *sum, tutti_span result)
{
    const tutti_task *task = sum->task;
    tutti_rank_group *host_group = task->group->host_group;
    tutti_problem problem = {TUTTI_ALLTOALLV, .bytes = TUTTI_EAGER_BYTES, .element_bytes = 1};
    tutti_task *subtask = tutti_hierarchical_sum_start_subtask(sum, host_group, problem, sum->stripe_sums, result);
    if (!subtask->arrays) return;

    int rank_count = host_group->layout.rank_count;
    tutti_span *sent = subtask->arrays->spans, *received = sent + rank_count;
    subtask->send.spans = sent;
    subtask->receive.spans = received;
    subtask->is_in_place = false;
    subtask->choice = tutti_choose_unaggregated(&host_group->layout);

    const int *host_ranks = tutti_rank_group_get_host_ranks(task->group, task->group->rank);
    if (!tutti_hierarchical_sum_has_blocks(sum)) {
        for (int i = 0; i < rank_count; i++)
            if (host_ranks[i] == task->problem.root) sent[i] = sum->stripe_sums;
        split_into_stripes(sum, result, received);
        return;
    }

    received[host_group->rank % sum->stripe_count] = result;
    if (sum->stripe_index == TUTTI_NO_STRIPE) return;

    size_t offset = 0;
    for (int i = sum->stripe_index; i < rank_count; i += sum->stripe_count) {
        sent[i] = tutti_span_slice(sum->stripe_sums, offset, tutti_task_get_pass_bytes(task, host_ranks[i]));
        offset += sent[i].bytes;
    }
}

void tutti_intra_host_sum_distribute_results(tutti_hierarchical_sum *sum)
{
    const tutti_task *task = sum->task;
    const tutti_collective_traits *traits = tutti_task_get_traits(task);
    if (traits->is_rooted && !tutti_layout_is_same_host(&task->group->layout, task->group->rank, task->problem.root))
        return;

    tutti_span result = tutti_span_slice(task->receive.first, task->pass_offset, task->pass_bytes);
    if (task->group->host_group->layout.rank_count == 1)
        tutti_span_copy(result, sum->stripe_sums);
    else if (traits->distributes)
        share_stripes(sum, result);
    else
        deliver_stripes(sum, result);
}
