/* The cost and build functions of the algorithms that are not trees, and their shared helpers. */
#pragma once

#include "algorithms/plan.h"

tutti_cost_function tutti_leaders_estimate_cost;
tutti_build_function tutti_leaders_build;

tutti_cost_function tutti_funnel_estimate_cost;
tutti_build_function tutti_funnel_build;

tutti_cost_function tutti_bruck_allgather_estimate_cost;
tutti_build_function tutti_bruck_allgather_build;

tutti_cost_function tutti_doubling_estimate_cost;
tutti_build_function tutti_doubling_build;

tutti_cost_function tutti_pairwise_estimate_cost;
tutti_build_function tutti_pairwise_build;

tutti_cost_function tutti_credit_estimate_cost;
tutti_build_function tutti_credit_build;

tutti_cost_function tutti_delay_estimate_cost;
tutti_build_function tutti_delay_build;

tutti_cost_function tutti_bruck_alltoall_estimate_cost;
tutti_build_function tutti_bruck_alltoall_build;

tutti_cost_function tutti_aggregate_estimate_cost;
tutti_build_function tutti_aggregate_build;

tutti_cost_function tutti_hierarchical_estimate_cost;
tutti_build_function tutti_hierarchical_build;

tutti_cost_function tutti_prefix_chain_estimate_cost, tutti_prefix_doubling_estimate_cost;
tutti_build_function tutti_prefix_chain_build, tutti_prefix_doubling_build;

/* The factor allows for tutti_problem_canonicalize, which rounds a size down by at most a third. */
static inline bool tutti_fits_scratch(double bytes)
{
    return 1.5 * bytes <= TUTTI_MAX_SCRATCH_BYTES;
}

/* Returns the time to copy blocks into messages or out of them, with one step for each block. */
static inline double tutti_estimate_packing_seconds(const tutti_layout *layout, double block_count, double block_bytes)
{
    constexpr double COPY_STEP_SECONDS = 20e-9;
    return block_count * (COPY_STEP_SECONDS + block_bytes / layout->memory.rate);
}

/* Returns the offset of each block if the blocks are in `order`, followed by the total size; null if out of memory.
 * A vector is split into one block for each rank. The caller frees the array. */
size_t *tutti_blocks_compute_offsets(const tutti_problem *problem, const int *order);

/* Returns the regions of the blocks that this rank sends, by receiver, followed by those that it receives, by sender;
 * null if out of memory. The caller frees the array. */
tutti_region *tutti_pairs_compute_regions(tutti_builder *plan);

/* Returns the pace of the block of `bytes` from rank `from` to rank `to`. */
typedef tutti_pace tutti_pace_function(const tutti_builder *plan, const void *context, int from, int to, size_t bytes);

/* Adds this rank's steps that send every block directly to its receiver. `get_pace` may be null. */
void tutti_pairs_add_steps(tutti_builder *plan, tutti_pace_function *get_pace, const void *context);

/* Returns the time to send every block directly, in messages of at most `segment_bytes`. */
double tutti_pairs_estimate_cost(tutti_cost_model *model, size_t segment_bytes, bool is_paced);
