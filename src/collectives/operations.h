/* The table of operations: everything that dispatch knows about a collective. Each family of collectives defines its
 * operations in a file of its own. docs/architecture.md explains how to add one. */
#pragma once

#include "collectives/task.h"

typedef struct tutti_collective_operations {
    /* Sets the task's blocks and the sizes of its problem, with the functions of buffers.h. It is local and changes no
     * shared state, since one rank may make an invalid or empty call alone. Returns TUTTI_HANDLED, or why the native
     * MPI gets the call. If the call cannot run at all, also sets `*mpi_error`. */
    tutti_dispatch_reason (*describe)(tutti_task *task, const tutti_call *call, int *mpi_error);

    /* Adapts `key`, which arrives as that of a call with the task's problem that waits for all ranks and has one size
     * on all of them. It may be nullptr only if that is true of every call. It may use only what is equal on all ranks,
     * or what they agree on in a call that waits for all of them anyway. Returns false if memory runs out. */
    bool (*classify)(tutti_task *task, const tutti_call *call, tutti_selection_key *key);

    /* Optional. Completes the task once it has the choice for `key`. Returns false if memory runs out. */
    bool (*apply_choice)(tutti_task *task, const tutti_selection_key *key);

    /* Finishes the previous stage, if `task->stage_index` is positive, and binds the next one with tutti_task_bind.
     * Returns false if there is none, or if the operation has failed. It runs with the engine's lock held. */
    bool (*bind_next_stage)(tutti_task *task);
} tutti_collective_operations;

extern const tutti_collective_operations *const tutti_operations_table[TUTTI_COLLECTIVE_COUNT];

extern const tutti_collective_operations tutti_allgather_operations, tutti_alltoall_operations,
    tutti_barrier_operations, tutti_broadcast_operations, tutti_gather_operations, tutti_reduction_operations,
    tutti_scan_operations, tutti_scatter_operations;
