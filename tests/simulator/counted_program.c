/* One rank of `transfer_counter`. It makes each call once, so the engine runs it, which sends the same packets as the
 * fast path. The linker routes the engine's accesses to shared memory through this file. */
#include "dispatch/call_statistics.h"
#include "engine/stream.h"
#include "probe/discovery.h"
#include "simulator/native_mpi.h"
#include "simulator/transfer_counter.h"

#include <stdlib.h>
#include <tutti/tutti.h>

static const size_t CALL_BYTES[] = {8, 8 << 10, 1 << 20};
static const tutti_collective COLLECTIVES[] = {TUTTI_BARRIER,   TUTTI_BCAST,  TUTTI_REDUCE,  TUTTI_ALLREDUCE,
                                               TUTTI_ALLGATHER, TUTTI_GATHER, TUTTI_SCATTER, TUTTI_REDUCE_SCATTER_BLOCK,
                                               TUTTI_ALLTOALL};

static tutti_dispatch_reason latest_reason;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap sets these names
typeof(tutti_discover_localities) __wrap_tutti_discover_localities;
typeof(tutti_call_dispatch) __real_tutti_call_dispatch, __wrap_tutti_call_dispatch;
typeof(tutti_step_read) __real_tutti_step_read, __wrap_tutti_step_read;
typeof(tutti_packet_store_data) __real_tutti_packet_store_data, __wrap_tutti_packet_store_data;
typeof(tutti_step_write) __real_tutti_step_write, __wrap_tutti_step_write;
typeof(tutti_step_add_done_bytes) __real_tutti_step_add_done_bytes, __wrap_tutti_step_add_done_bytes;

tutti_status __wrap_tutti_discover_localities(const tutti_measurement *job, tutti_locality **localities, tutti_error *)
{
    *localities = sim_allocate(job->rank_count, sizeof **localities);
    for (int rank = 0; rank < job->rank_count; rank++) {
        int socket = rank * SIM_SOCKET_COUNT / job->rank_count;
        int cache = rank / SIM_RANKS_PER_CACHE;
        (*localities)[rank] = (tutti_locality){socket, cache, .ranks_per_cpu = 1, .numa_node = socket};
    }
    return TUTTI_OK;
}

bool __wrap_tutti_call_dispatch(const tutti_call *call, tutti_dispatch_result *result)
{
    bool is_handled = __real_tutti_call_dispatch(call, result);
    latest_reason = result->reason;
    return is_handled;
}

void __wrap_tutti_step_read(const tutti_execution *execution, int step_index, size_t offset, char *destination,
                            size_t bytes)
{
    sim_count_write(bytes);
    __real_tutti_step_read(execution, step_index, offset, destination, bytes);
}

void __wrap_tutti_packet_store_data(int rank, char *destination, const char *source, size_t bytes)
{
    sim_count_write(bytes);
    __real_tutti_packet_store_data(rank, destination, source, bytes);
}

void __wrap_tutti_step_write(tutti_execution *execution, int step_index, const char *source, size_t bytes)
{
    const tutti_step *step = tutti_execution_get_step(execution, step_index);
    sim_count_read(step->peer, step->phase, bytes);
    __real_tutti_step_write(execution, step_index, source, bytes);
}

void __wrap_tutti_step_add_done_bytes(tutti_execution *execution, int step_index, size_t bytes)
{
    const tutti_step *step = tutti_execution_get_step(execution, step_index);
    if (step->action == TUTTI_SEND) {
        sim_count_send(step->peer, step->phase);
        sim_wake(step->peer, sim_time);
    }
    __real_tutti_step_add_done_bytes(execution, step_index, bytes);
}
// NOLINTEND(bugprone-reserved-identifier)

/* `count` is that of the vector, or of one block. Returns an MPI error code. */
static int make_call(tutti_collective collective, int *input, int *output, int count)
{
    MPI_Comm comm = MPI_COMM_WORLD;
    switch (collective) {
    case TUTTI_BCAST: return tutti_bcast(output, count, MPI_INT, 0, comm);
    case TUTTI_REDUCE: return tutti_reduce(input, output, count, MPI_INT, MPI_SUM, 0, comm);
    case TUTTI_ALLREDUCE: return tutti_allreduce(input, output, count, MPI_INT, MPI_SUM, comm);
    case TUTTI_ALLGATHER: return tutti_allgather(input, count, MPI_INT, output, count, MPI_INT, comm);
    case TUTTI_GATHER: return tutti_gather(input, count, MPI_INT, output, count, MPI_INT, 0, comm);
    case TUTTI_SCATTER: return tutti_scatter(input, count, MPI_INT, output, count, MPI_INT, 0, comm);
    case TUTTI_REDUCE_SCATTER_BLOCK: return tutti_reduce_scatter_block(input, output, count, MPI_INT, MPI_SUM, comm);
    case TUTTI_ALLTOALL: return tutti_alltoall(input, count, MPI_INT, output, count, MPI_INT, comm);
    default: return tutti_barrier(comm);
    }
}

/* The blocks of all ranks have about `bytes` together, and each has at least the smallest of CALL_BYTES. */
static void count_call(tutti_collective collective, size_t bytes)
{
    size_t block_count = tutti_collectives[collective].shape == TUTTI_VECTOR ? 1 : sim_rank_count;
    size_t count = MAX(bytes / block_count, CALL_BYTES[0]) / sizeof(int);
    int *input = sim_allocate(block_count * count, sizeof(int));
    int *output = sim_allocate(block_count * count, sizeof(int));
    int mpi_error = make_call(collective, input, output, (int)count);
    if (mpi_error) sim_fail("%s has returned MPI error %d", tutti_collectives[collective].name, mpi_error);
    free(input);
    free(output);

    PMPI_Barrier(MPI_COMM_WORLD);
    size_t buffer_bytes = collective == TUTTI_BARRIER ? 1 : block_count * count * sizeof(int);
    if (sim_rank == 0) sim_count_finish_call(collective, buffer_bytes, tutti_dispatch_reason_get_name(latest_reason));
    PMPI_Barrier(MPI_COMM_WORLD);
    sim_note_progress();
}

void sim_run_counted_program(size_t max_bytes)
{
    tutti_error error;
    if (tutti_start(&error)) sim_fail("%s", error.message);

    for (int i = 0; i < TUTTI_COUNT(COLLECTIVES); i++) {
        int size_count = COLLECTIVES[i] == TUTTI_BARRIER ? 1 : TUTTI_COUNT(CALL_BYTES);
        for (int size_index = 0; size_index < size_count; size_index++)
            if (CALL_BYTES[size_index] <= max_bytes) count_call(COLLECTIVES[i], CALL_BYTES[size_index]);
    }
    sim_comm_delete_attributes(MPI_COMM_SELF);
}
