/* The data of a benchmark call. A value is (sender's rank + 1) times a pseudo-random integer that depends on its index,
 * so sums are exact in any order, and checking them costs no more than checking copies. */
#include "mpi/bench_buffers.h"

#include "collectives/signatures.h"
#include "cost/lower_bound.h"
#include "dispatch/gpu/native_staging.h"
#include "mpi/bench_device.h"
#include "util/random.h"

#include <stdlib.h>

/* Variable block sizes repeat with this period in the sender's and the receiver's rank. */
constexpr int SIZE_PERIOD = 3;

typedef int count_function(const tutti_problem *problem, int rank, int peer);

/* Returns whether every receiver gets the same data. All such blocks count as addressed to rank 0. */
static bool has_shared_blocks(const tutti_collective_traits *traits)
{
    return traits->shape == TUTTI_VECTOR || traits->distributes;
}

/* Returns the number of doubles that `source` has for `destination`. Variable blocks have 0.5, 1 or 1.5 times the mean.
 */
static int get_block_count(const tutti_problem *problem, int source, int destination)
{
    const tutti_collective_traits *traits = tutti_problem_get_traits(problem);
    if (traits->from_root && source != 0) return 0;
    if (traits->to_root && destination != 0) return 0;

    size_t mean_count = problem->bytes / sizeof(double);
    if (!traits->has_variable_blocks) return (int)mean_count;

    /* All terms of a reduction have the same size. */
    int phase = (traits->reduces ? destination : source + destination) % SIZE_PERIOD;
    size_t half_count = mean_count / 2;
    return (int)(mean_count - half_count + half_count * phase);
}

static int get_send_count(const tutti_problem *problem, int rank, int destination)
{
    if (has_shared_blocks(tutti_problem_get_traits(problem)) && destination != 0) return 0;
    return get_block_count(problem, rank, destination);
}

static int get_receive_count(const tutti_problem *problem, int rank, int source)
{
    const tutti_collective_traits *traits = tutti_problem_get_traits(problem);
    if (traits->reduces && source != 0) return 0;
    if (traits->to_root && rank != 0) return 0;
    return get_block_count(problem, source, has_shared_blocks(traits) ? 0 : rank);
}

static bool create_blocks(tutti_bench_blocks *blocks, const tutti_bench_buffers *buffers, count_function *get_count,
                          bool is_on_device)
{
    int rank_count = buffers->problem.layout->rank_count;
    blocks->counts = tutti_allocate(rank_count, 3 * sizeof(int));
    if (!blocks->counts) return false;
    blocks->offsets = blocks->counts + rank_count;
    blocks->byte_offsets = blocks->offsets + rank_count;

    for (int peer = 0; peer < rank_count; peer++) {
        blocks->counts[peer] = get_count(&buffers->problem, buffers->rank, peer);
        blocks->offsets[peer] = (int)blocks->total_count;
        blocks->byte_offsets[peer] = (int)(blocks->total_count * sizeof(double));
        blocks->total_count += blocks->counts[peer];
    }

    blocks->values = tutti_allocate(blocks->total_count, sizeof(double));
    if (!blocks->values) return false;
    if (!is_on_device) return true;

    blocks->device_values = tutti_bench_device_allocate(blocks->total_count * sizeof(double));
    return blocks->device_values != nullptr;
}

static void free_blocks(tutti_bench_blocks *blocks)
{
    free(blocks->values);
    free(blocks->counts);
    tutti_bench_device_free(blocks->device_values);
}

tutti_status tutti_bench_buffers_create(tutti_bench_buffers *buffers, const tutti_problem *problem, int rank,
                                        bool is_on_device, tutti_error *error)
{
    int rank_count = problem->layout->rank_count;
    *buffers = (tutti_bench_buffers){.problem = *problem, .rank = rank};
    buffers->types = tutti_allocate(rank_count, sizeof(MPI_Datatype));
    if (!buffers->types) return tutti_fail_memory(error);
    for (int peer = 0; peer < rank_count; peer++) buffers->types[peer] = MPI_DOUBLE;

    if (!create_blocks(&buffers->send, buffers, get_send_count, is_on_device)) return tutti_fail_memory(error);
    if (!create_blocks(&buffers->receive, buffers, get_receive_count, is_on_device)) return tutti_fail_memory(error);
    return TUTTI_OK;
}

void tutti_bench_buffers_free(tutti_bench_buffers *buffers)
{
    free_blocks(&buffers->send);
    free_blocks(&buffers->receive);
    free(buffers->types);
}

/* Gives `problem` the sizes of its variable blocks. `sizes` has 1 + SIZE_PERIOD rows with an entry for each rank: one
 * row for rank 0, and rows that the other senders share. `rows` has an entry for each rank. */
static void set_block_sizes(tutti_problem *problem, size_t *sizes, const size_t **rows)
{
    const tutti_collective_traits *traits = tutti_problem_get_traits(problem);
    int rank_count = problem->layout->rank_count;

    if (traits->shape == TUTTI_BLOCKS) {
        for (int rank = 0; rank < rank_count; rank++) {
            int count = traits->distributes ? get_block_count(problem, rank, 0) : get_block_count(problem, 0, rank);
            sizes[rank] = sizeof(double) * count;
        }
        problem->block_bytes = sizes;
        return;
    }

    for (int rank = 0; rank < rank_count; rank++) {
        int row = rank == 0 ? 0 : 1 + (rank - 1) % SIZE_PERIOD;
        rows[rank] = sizes + row * rank_count;
        for (int source = 0; source <= SIZE_PERIOD; source++)
            sizes[source * rank_count + rank] = sizeof(double) * get_block_count(problem, source, rank);
    }
    problem->rows = rows;
}

tutti_status tutti_bench_compute_lower_bound(const tutti_problem *problem, double *seconds, tutti_error *error)
{
    int rank_count = problem->layout->rank_count;
    size_t *sizes = tutti_allocate(rank_count, (1 + SIZE_PERIOD) * sizeof *sizes);
    const size_t **rows = tutti_allocate(rank_count, sizeof *rows);

    tutti_problem exact_problem = *problem;
    tutti_load *loads = nullptr;
    if (sizes && rows) {
        if (tutti_problem_get_traits(problem)->has_variable_blocks) set_block_sizes(&exact_problem, sizes, rows);
        loads = tutti_loads_compute(&exact_problem);
    }

    tutti_status status = loads ? TUTTI_OK : tutti_fail_memory(error);
    *seconds = loads ? tutti_lower_bound_compute(&exact_problem, loads).seconds : 0;
    free(loads);
    free(rows);
    free(sizes);
    return status;
}

/* Returns the generator of the current call's values for `destination`. It is the same on every sender. */
static tutti_random create_generator(const tutti_bench_buffers *buffers, int destination)
{
    tutti_random seed = {(buffers->call_count << 32) | (uint64_t)destination};
    return (tutti_random){tutti_random_next(&seed)};
}

static double generate_value(tutti_random *generator, double weight)
{
    return weight * (1 + tutti_random_below(generator, 1 << 12));
}

/* A failed upload is detected later, as wrong values. */
static void upload_blocks(const tutti_bench_blocks *blocks)
{
    if (!blocks->device_values) return;
    tutti_bench_device_copy(blocks->device_values, blocks->values, blocks->total_count * sizeof(double));
}

static bool download_blocks(const tutti_bench_blocks *blocks)
{
    if (!blocks->device_values) return true;
    return tutti_bench_device_copy(blocks->values, blocks->device_values, blocks->total_count * sizeof(double));
}

static double *get_buffer(const tutti_bench_blocks *blocks)
{
    return blocks->device_values ? blocks->device_values : blocks->values;
}

void tutti_bench_buffers_fill(tutti_bench_buffers *buffers)
{
    const tutti_bench_blocks *send = &buffers->send;
    const tutti_bench_blocks *receive = &buffers->receive;
    buffers->call_count++;

    for (int destination = 0; destination < buffers->problem.layout->rank_count; destination++) {
        tutti_random generator = create_generator(buffers, destination);
        double *block = send->values + send->offsets[destination];
        for (int i = 0; i < send->counts[destination]; i++) block[i] = generate_value(&generator, buffers->rank + 1);
    }

    /* Bcast has only a receive buffer, which holds the data on the root. */
    bool is_bcast_root = buffers->problem.collective == TUTTI_BCAST && buffers->rank == 0;
    for (size_t i = 0; i < receive->total_count; i++) receive->values[i] = is_bcast_root ? send->values[i] : -1;

    upload_blocks(send);
    upload_blocks(receive);
}

bool tutti_bench_buffers_verify(const tutti_bench_buffers *buffers)
{
    const tutti_collective_traits *traits = tutti_problem_get_traits(&buffers->problem);
    const tutti_bench_blocks *receive = &buffers->receive;
    int rank_count = buffers->problem.layout->rank_count;
    if (tutti_collective_omits_rank(buffers->problem.collective, buffers->rank)) return true;
    if (!download_blocks(receive)) return false;

    int term_count = traits->is_prefix ? buffers->rank + !traits->is_exclusive : rank_count;
    for (int source = 0; source < rank_count; source++) {
        tutti_random generator = create_generator(buffers, has_shared_blocks(traits) ? 0 : buffers->rank);
        double weight = traits->reduces ? term_count * (term_count + 1.0) / 2 : source + 1;
        const double *block = receive->values + receive->offsets[source];
        for (int i = 0; i < receive->counts[source]; i++)
            if (block[i] != generate_value(&generator, weight)) return false;
    }
    return true;
}

/* Returns false if the caller must call the native MPI. Device buffers that the native MPI cannot take are staged
 * through host memory. */
static bool try_dispatch(const tutti_bench_buffers *buffers, const tutti_call *call, tutti_bench_library library,
                         tutti_dispatch_result *result)
{
    if (library == TUTTI_BENCH_TUTTI) return tutti_call_dispatch(call, result);

    tutti_comm_state *comm_state = tutti_comm_state_get(call->comm);
    tutti_footprint footprint;
    if (!buffers->send.device_values || !tutti_native_needs_staging(call)) return false;
    if (!tutti_footprint_locate(&footprint, call, comm_state)) return false;

    bool is_reported = false;
    result->error = tutti_native_call_staged(call, comm_state, &footprint, &is_reported);
    return true;
}

#define CALL(name, Name, NAME)                                                                                         \
    case TUTTI_##NAME:                                                                                                 \
        if (!try_dispatch(buffers, &(tutti_call){TUTTI_##NAME, TUTTI_OF_##NAME(TUTTI_FIELD)}, library, &result))       \
            PMPI_##Name(TUTTI_OF_##NAME(TUTTI_ARGUMENT));                                                              \
        break;

/* The local variables have the names that the table of signatures gives the MPI functions' parameters. */
tutti_dispatch_reason tutti_bench_call_collective(const tutti_bench_buffers *buffers, tutti_bench_library library)
{
    const tutti_collective_traits *traits = tutti_problem_get_traits(&buffers->problem);
    double *sendbuf = get_buffer(&buffers->send);
    double *recvbuf = get_buffer(&buffers->receive);

    const int *sdispls = buffers->send.offsets;
    const int *rdispls = buffers->receive.offsets;
    if (buffers->problem.collective == TUTTI_ALLTOALLW) {
        sdispls = buffers->send.byte_offsets;
        rdispls = buffers->receive.byte_offsets;
    }

    const int *sendcounts = buffers->send.counts;
    const int *recvcounts = traits->reduces ? sendcounts : buffers->receive.counts;
    int sendcount = sendcounts[0], recvcount = recvcounts[0], root = 0;
    MPI_Datatype sendtype = MPI_DOUBLE, recvtype = MPI_DOUBLE;
    const MPI_Datatype *sendtypes = buffers->types, *recvtypes = buffers->types;
    MPI_Op op = MPI_SUM;
    MPI_Comm comm = MPI_COMM_WORLD;

    tutti_dispatch_result result = {.reason = TUTTI_NATIVE_FORCED};
    switch (buffers->problem.collective) {
        TUTTI_EACH_COLLECTIVE(CALL)
    default: break;
    }

    if (result.timestamps) result.timestamps->exit = tutti_now();
    return result.reason;
}
