/* The index algorithm of Bruck, Ho, Kipnis, Upfal and Weathersby, with radix r and k ports. A block for the rank d
 * ahead makes one hop for each non-zero digit of d, together with all blocks that have the same digit.
 * Cost: ceil((r - 1) / k) ceil(log_r p) rounds and about p (r - 1) / r log_r p blocks. Best for short blocks. */
#include "algorithms/planners.h"

#include <math.h>
#include <stdlib.h>

/* Returns how many of the distances below `rank_count` have `digit` at the position of `weight`. */
static long count_slots(long rank_count, long radix, long weight, long digit)
{
    return rank_count / (weight * radix) * weight + MIN(MAX(rank_count % (weight * radix) - digit * weight, 0), weight);
}

static int get_radix(const tutti_choice *choice, int rank_count)
{
    return MAX(MIN(choice->parameters[0], rank_count), 2);
}

double tutti_bruck_alltoall_estimate_cost(tutti_cost_model *model, tutti_choice *choice)
{
    const tutti_layout *layout = model->problem->layout;
    int rank_count = layout->rank_count;
    int radix = get_radix(choice, rank_count);
    int port_count = choice->parameters[1];
    int sample_size = tutti_cost_model_get_sample_size(model);
    int digit_count = 0;

    for (long weight = 1; weight < rank_count; weight *= radix) digit_count++;
    double bytes = model->problem->bytes;
    double moved_count = (double)digit_count * rank_count;
    double seconds = 0;
    if (!tutti_fits_scratch((moved_count + 2.0 * rank_count) * bytes)) return INFINITY;
    if (!tutti_cost_model_check_budget(model, 60 * moved_count + 3.0 * sample_size * digit_count * radix))
        return INFINITY;

    tutti_cost_model_begin(model, TUTTI_STRIPE_PER_RANK, true);
    for (long weight = 1; weight < rank_count; weight *= radix)
        for (long digit = 1; digit < radix && digit * weight < rank_count; digit++) {
            double block_count = count_slots(rank_count, radix, weight, digit);
            for (int position = 0; position < sample_size; position++) {
                int rank = layout->order[position];
                int from = tutti_modulo(rank - (int)(digit * weight), rank_count);
                tutti_cost_model_add_stream(model, layout->host_of[from], layout->host_of[rank], block_count * bytes,
                                            1);
            }
            seconds += tutti_estimate_packing_seconds(layout, block_count, bytes);
            bool is_last_digit = digit + 1 == radix || (digit + 1) * weight >= rank_count;
            if (digit % port_count == 0 || is_last_digit) seconds += tutti_cost_model_end_lockstep_round(model);
        }
    return seconds;
}

/* Forwards the blocks that have `digit` at `weight`. held[d] is the current region of the block with distance d. All
 * messages of one port are packed in `port_buffer`, so the port carries one at a time. */
static void add_hop(tutti_builder *plan, tutti_region *held, int radix, long weight, long digit,
                    tutti_region port_buffer)
{
    int rank_count = plan->problem->layout->rank_count;
    int distance = (int)(digit * weight);
    size_t bytes = plan->problem->bytes;
    size_t offset = 0;
    tutti_region incoming = tutti_builder_reserve_scratch(plan, count_slots(rank_count, radix, weight, digit) * bytes);

    for (long run = distance; run < rank_count; run += weight * radix)
        for (long slot = run; slot < MIN(run + weight, rank_count); slot++) {
            tutti_copy(plan, tutti_region_slice(port_buffer, offset, bytes), held[slot]);
            held[slot] = tutti_region_slice(incoming, offset, bytes);
            offset += bytes;
        }

    tutti_receive(plan, tutti_modulo(plan->rank - distance, rank_count), incoming);
    tutti_send(plan, tutti_modulo(plan->rank + distance, rank_count), tutti_region_slice(port_buffer, 0, offset));
}

void tutti_bruck_alltoall_build(tutti_builder *plan, const tutti_choice *choice)
{
    int rank_count = plan->problem->layout->rank_count;
    int radix = get_radix(choice, rank_count);
    int port_count = MIN(choice->parameters[1], radix - 1);
    tutti_region *blocks = tutti_pairs_compute_regions(plan);
    tutti_region *held = tutti_builder_allocate(plan, rank_count, sizeof *held);
    tutti_region outgoing = tutti_builder_reserve_scratch(plan, 2 * (size_t)rank_count * plan->problem->bytes);

    for (int slot = 0; blocks && held && slot < rank_count; slot++)
        held[slot] = blocks[(plan->rank + slot) % rank_count];
    for (long weight = 1; blocks && held && weight < rank_count; weight *= radix) {
        size_t port_bytes = count_slots(rank_count, radix, weight, 1) * plan->problem->bytes;
        for (long digit = 1; digit < radix && digit * weight < rank_count; digit++)
            add_hop(plan, held, radix, weight, digit,
                    tutti_region_slice(outgoing, (digit - 1) % port_count * port_bytes, port_bytes));
    }

    for (int slot = 1; blocks && held && slot < rank_count; slot++)
        tutti_copy(plan, blocks[rank_count + tutti_modulo(plan->rank - slot, rank_count)], held[slot]);

    free(blocks);
    free(held);
}
