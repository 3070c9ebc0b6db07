/* The passes of a reduction, for the families and methods that are built on them. */
#pragma once

#include "collectives/task.h"

/* Sets the task's blocks and the sizes of its problem. Returns false for invalid arguments, or with `*mpi_error` set.
 */
[[nodiscard]] bool tutti_reduction_describe_buffers(tutti_task *task, const tutti_call *call, int *mpi_error);

/* The `describe` of every reduction with buffers. */
tutti_dispatch_reason tutti_reduction_describe(tutti_task *task, const tutti_call *call, int *mpi_error);

/* Whether the result must have the same floating-point bits in every run. */
bool tutti_reduction_needs_reproducible_bits(const tutti_task *task);

/* Returns the number of blocks that have an owner each. A vector is one block. */
int tutti_task_count_blocks(const tutti_task *task);

/* Moves the task to its next pass, of at most `max_bytes`. Returns the bytes of all its blocks, or zero at the end. */
size_t tutti_task_begin_pass(tutti_task *task, size_t max_bytes);

/* Returns the bytes that `block` has in the current pass. */
size_t tutti_task_get_pass_bytes(const tutti_task *task, int block);

/* Returns each block's offset in the input, or nullptr if all blocks have one size. Overwrites the second half of the
 * arrays' sizes. */
const size_t *tutti_task_compute_block_offsets(tutti_task *task);

/* Returns the offset of `block` in the input, given the result of that function. */
static inline size_t tutti_task_get_block_offset(const tutti_task *task, const size_t *offsets, int block)
{
    return offsets ? offsets[block] : block * task->problem.bytes;
}

/* Returns the block at `position` in the views of `binding`. */
static inline int tutti_task_get_block_at(const tutti_task *task, const tutti_binding *binding, int position)
{
    if (tutti_task_count_blocks(task) == 1) return 0;
    return tutti_schedule_get_order(binding->schedule, task->problem.layout)[position];
}

/* The `bind_next_stage` of a reduction that applies its kernel to the terms as they are. */
bool tutti_reduction_bind_next_pass(tutti_task *task);
