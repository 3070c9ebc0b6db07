/* Sums of floats and doubles whose bits depend only on the terms, their count and type, and which ranks share a host.
 * The ranks of a host add along a fixed binary tree (algorithms/fixed_order.h). The hosts' sums are then added
 *   - up to 64 KiB along the same tree, by any route of algorithms/host_tree.h, in one schedule;
 *   - beyond that in fixed point (reduction/fixed_point.h), as the steps of a hierarchical sum. Two hosts need only one
 *     addition. late_sum.c begins without a late host. */
#pragma once

#include "collectives/task.h"

/* A rooted call up to this size must not wait for its root, as the round for the exponents of fixed point would. */
static inline bool tutti_sum_is_ordered(const tutti_problem *problem)
{
    return tutti_problem_get_total_bytes(problem) <= TUTTI_EAGER_BYTES;
}

/* Up to this size, a sum can run with any forced algorithm, which then carries the terms of all ranks. */
static inline bool tutti_sum_fits_slots(const tutti_problem *problem)
{
    return tutti_problem_get_total_bytes(problem) <= 512;
}

/* Returns the reduction of the task's slots. Its variable blocks are in the second half of the arrays' sizes. */
tutti_problem tutti_slotted_sum_get_problem(const tutti_task *task);

/* The task's group must have been split by host. */
bool tutti_slotted_sum_bind_next_stage(tutti_task *task);

/* Makes `key` that of the step between the hosts. Returns false if memory runs out. */
[[nodiscard]] bool tutti_hierarchical_sum_classify(const tutti_task *task, tutti_selection_key *key);

/* Also returns false while the sum waits for packets outside any stage. It must then be called again. */
bool tutti_hierarchical_sum_bind_next_stage(tutti_task *task);
bool tutti_hierarchical_sum_is_waiting(const struct tutti_hierarchical_sum *sum);
void tutti_hierarchical_sum_destroy(struct tutti_hierarchical_sum *sum);
