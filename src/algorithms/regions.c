/* Computes the offsets of blocks in a schedule's buffers. */
#include "algorithms/planners.h"

size_t *tutti_blocks_compute_offsets(const tutti_problem *problem, const int *order)
{
    size_t block_count = problem->layout->rank_count;
    size_t *offsets = tutti_allocate(block_count + 1, sizeof *offsets);
    if (!offsets) return nullptr;

    if (tutti_problem_get_traits(problem)->shape != TUTTI_VECTOR) {
        for (size_t i = 0; i < block_count; i++)
            offsets[i + 1] = offsets[i] + tutti_problem_get_block_bytes(problem, order[i]);
        return offsets;
    }

    /* Blocks with one more element are distributed evenly, as in Bresenham's line algorithm. */
    size_t element_count = problem->bytes / problem->element_bytes;
    size_t quotient = element_count / block_count;
    size_t remainder = element_count % block_count;
    size_t carry = 0;
    for (size_t i = 0; i < block_count; i++) {
        carry += remainder;
        bool is_longer = carry >= block_count;
        if (is_longer) carry -= block_count;
        offsets[i + 1] = offsets[i] + (quotient + is_longer) * problem->element_bytes;
    }
    return offsets;
}

tutti_region *tutti_pairs_compute_regions(tutti_builder *plan)
{
    const tutti_layout *layout = plan->problem->layout;
    tutti_region *regions = tutti_builder_allocate(plan, layout->rank_count, 2 * sizeof *regions);
    size_t send_offset = 0, receive_offset = 0;

    for (int position = 0; regions && position < layout->rank_count; position++) {
        int other = layout->order[position];
        tutti_region *outgoing = &regions[other];
        tutti_region *incoming = &regions[layout->rank_count + other];
        *outgoing =
            (tutti_region){TUTTI_INPUT, send_offset, tutti_problem_get_pair_bytes(plan->problem, plan->rank, other)};
        *incoming = (tutti_region){TUTTI_OUTPUT, receive_offset,
                                   tutti_problem_get_pair_bytes(plan->problem, other, plan->rank)};
        send_offset += outgoing->bytes;
        receive_offset += incoming->bytes;
    }
    return regions;
}
