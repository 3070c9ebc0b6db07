/* Turning a call's arguments into blocks, for the families' `describe`. Every native MPI refuses what these functions
 * refuse, so a rank that gives such a call to the native MPI never continues without its peers. */
#pragma once

#include "collectives/task.h"

typedef enum { TUTTI_ONE_BLOCK, TUTTI_BLOCK_PER_RANK } tutti_block_layout;

/* Sets `*span` to `count` elements at `address`. Returns false for invalid arguments. Only an empty span may lack its
 * `type`, and its address may be anything. */
[[nodiscard]] bool tutti_span_describe(tutti_span *span, const void *address, MPI_Count count, const tutti_type *type);

/* Not for reductions, whose count and type are both in `call->receive`; those use reduce.h.
 * These set `task->send` and `task->receive`, and mark them present. Blocks per rank come from the call's arrays if the
 * collective has variable blocks. They return false for invalid arguments, or with `*mpi_error` set. */
[[nodiscard]] bool tutti_task_describe_send(tutti_task *task, const tutti_call *call, tutti_block_layout layout,
                                            int *mpi_error);
[[nodiscard]] bool tutti_task_describe_receive(tutti_task *task, const tutti_call *call, tutti_block_layout layout,
                                               int *mpi_error);

/* Sets the problem's blocks to the first half of the arrays' sizes. */
void tutti_task_use_variable_blocks(tutti_task *task);

/* The last step of `describe` for a collective that only moves data. Compares the two buffers, and returns
 * TUTTI_HANDLED, or TUTTI_NATIVE_INVALID with the error that the native MPI has for such arguments. */
tutti_dispatch_reason tutti_task_check_buffers(tutti_task *task, const tutti_call *call, int *mpi_error);
