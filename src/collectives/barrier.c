/* Barrier, which is an Allreduce of one byte. */
#include "collectives/operations.h"
#include "collectives/reduce.h"

static tutti_dispatch_reason describe_barrier(tutti_task *task, const tutti_call *, int *mpi_error)
{
    static char input, output; /* shared by all barriers, since nothing reads the result */

    const tutti_type *type = tutti_type_get(MPI_BYTE, mpi_error);
    if (!type) return TUTTI_NATIVE_INVALID;

    task->problem.bytes = 1;
    task->reducer = tutti_reducer_find(MPI_BOR, type);
    task->send = (tutti_blocks){.is_present = true, .first = tutti_span_from_address(&input, 1)};
    task->receive = (tutti_blocks){.is_present = true, .first = tutti_span_from_address(&output, 1)};
    return TUTTI_HANDLED;
}

const tutti_collective_operations tutti_barrier_operations = {
    .describe = describe_barrier,
    .bind_next_stage = tutti_reduction_bind_next_pass,
};
