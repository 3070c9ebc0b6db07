/* resources [NAME...]
 * Request handles, communicators and thread stacks. The program has a profiler of its own, which knows MPI_Start and
 * MPI_Request_free but not the calls that make persistent collectives. */
#include "collectives/signatures.h"
#include "mpi/scenario.h"

#include <malloc.h>
#include <pthread.h>

#ifdef TUTTI_HAS_BCAST_INIT
#define PERSISTENT(Name) MPI_##Name##_init
#else
#define PERSISTENT(Name) MPIX_##Name##_init
#endif

static int profiled_call_count;

int MPI_Start(MPI_Request *request)
{
    profiled_call_count++;
    return PMPI_Start(request);
}

int MPI_Request_free(MPI_Request *request)
{
    profiled_call_count++;
    return PMPI_Request_free(request);
}

/* These get the handles that were freed last. A collective that started with one would hang or shift later calls. */
static void check_point_to_point_requests(void)
{
    constexpr int PAIR_COUNT = 8;
    MPI_Request requests[2 * PAIR_COUNT];
    MPI_Status statuses[2 * PAIR_COUNT];
    int sent[PAIR_COUNT];
    int received[PAIR_COUNT] = {};
    for (int i = 0; i < PAIR_COUNT; i++) {
        sent[i] = i + 1;
        MPI_Recv_init(&received[i], 1, MPI_INT, 0, i, MPI_COMM_SELF, &requests[i]);
        MPI_Send_init(&sent[i], 1, MPI_INT, 0, i, MPI_COMM_SELF, &requests[PAIR_COUNT + i]);
    }

    MPI_Startall(2 * PAIR_COUNT, requests);
    MPI_Waitall(2 * PAIR_COUNT, requests, statuses);
    CHECK(memcmp(sent, received, sizeof sent) == 0);
    for (int i = 0; i < 2 * PAIR_COUNT; i++) MPI_Request_free(&requests[i]);
}

static void persistent_call_behind_a_profiler(void)
{
    int term = 0, sum = 0;
    MPI_Request request;
    PERSISTENT(Allreduce)(&term, &sum, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    for (term = 1; term <= 4; term++) {
        if (term % 2 == rank % 2)
            MPI_Start(&request);
        else
            MPI_Startall(1, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(sum == term * rank_count);
    }
    MPI_Request_free(&request);
    CHECK(profiled_call_count == 3);

    sum = 0;
    check_point_to_point_requests();
    MPI_Barrier(WORLD);
    CHECK(sum == 0);
}

/* The receivers fail. Open MPI then frees their handles, and MPICH keeps them for another start. */
static void handle_after_a_failure(void)
{
    MPI_Comm comm = create_error_counting_comm();
    int values[2] = {};
    MPI_Request request;
    PERSISTENT(Bcast)(values, rank == 0 ? 2 : 1, MPI_INT, 0, comm, MPI_INFO_NULL, &request);
    for (int start = 1, has_handles = true; start <= 2 && has_handles; start++) {
        values[0] = rank == 0 ? start : 0;
        MPI_Start(&request);
        int error = consume_error(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK(values[0] == start && get_error_class(error) == (rank == 0 ? MPI_SUCCESS : MPI_ERR_TRUNCATE));
        has_handles = request != MPI_REQUEST_NULL;
        PMPI_Allreduce(MPI_IN_PLACE, &has_handles, 1, MPI_INT, MPI_LAND, WORLD);
    }

    /* A stale Bcast on a receiver would take this start of the root's, which nobody else makes. */
    values[0] = rank == 0 ? 9 : 0;
    if (rank == 0) MPI_Start(&request);
    if (rank == 0) MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_point_to_point_requests();
    MPI_Barrier(WORLD);
    CHECK(rank == 0 || values[0] == 0);

    if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);
    MPI_Comm_free(&comm);
}

static size_t get_heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/* Prints the heap that a communicator takes beyond what it takes with the native MPI's collectives alone. */
static void many_live_communicators(void)
{
    constexpr int COMM_COUNT = 400;
    static MPI_Comm comms[2][COMM_COUNT];
    size_t growth_bytes[2];
    for (int uses_tutti = 0; uses_tutti < 2; uses_tutti++) {
        size_t initial_bytes = get_heap_bytes();
        for (MPI_Comm *comm = comms[uses_tutti]; comm < comms[uses_tutti] + COMM_COUNT; comm++) {
            (uses_tutti ? MPI_Comm_dup : PMPI_Comm_dup)(WORLD, comm);
            double term = 1, sum;
            for (int call = 0; call < 16; call++)
                (uses_tutti ? MPI_Allreduce : PMPI_Allreduce)(&term, &sum, 1, MPI_DOUBLE, MPI_SUM, *comm);
            CHECK(sum == rank_count);
        }
        growth_bytes[uses_tutti] = get_heap_bytes() - initial_bytes;
    }

    if (rank == 0) printf("%ld bytes a communicator\n", (long)(growth_bytes[1] - growth_bytes[0]) / COMM_COUNT);
    for (int i = 0; i < 2 * COMM_COUNT; i++) MPI_Comm_free(&comms[i % 2][i / 2]);
}

/* Plans, tries and runs each family of collectives, with sums of each method and with derived datatypes. */
static void *make_calls_of_each_size(void *)
{
    constexpr int MAX_COUNT = 20000;
    static double input[2 * MAX_RANKS * MAX_COUNT];
    static double output[2 * MAX_RANKS * MAX_COUNT];
    for (int i = 0; i < TUTTI_COUNT(input); i++) input[i] = 1;
    MPI_Datatype padded;
    MPI_Type_create_resized(MPI_DOUBLE, 0, 2 * sizeof(double), &padded);
    MPI_Type_commit(&padded);

    static const int counts[] = {2, 100, 6000, MAX_COUNT};
    for (int call = 0; call < 20 * TUTTI_COUNT(counts); call++) {
        int count = counts[call % TUTTI_COUNT(counts)];
        MPI_Allreduce(input, output, count, MPI_DOUBLE, MPI_SUM, WORLD);
        CHECK(output[count - 1] == rank_count);
        MPI_Reduce(input, output, count, MPI_DOUBLE, MPI_SUM, 0, WORLD);
        MPI_Bcast(output, count, padded, 0, WORLD);
        MPI_Allgather(input, count, padded, output, count, padded, WORLD);
        MPI_Alltoall(input, count, padded, output, count, padded, WORLD);
        CHECK(output[2 * (rank_count * count - 1)] == 1);
    }
    MPI_Type_free(&padded);
    return nullptr;
}

static void thread_with_a_small_stack(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, MAX(32 << 10, PTHREAD_STACK_MIN)) == 0);
    CHECK(pthread_create(&thread, &attributes, make_calls_of_each_size, nullptr) == 0);
    pthread_join(thread, nullptr);
    pthread_attr_destroy(&attributes);
}

int main(int argc, char **argv)
{
    static const scenario scenarios[] = {
        SCENARIO(persistent_call_behind_a_profiler),
        SCENARIO(handle_after_a_failure),
        SCENARIO(many_live_communicators),
        SCENARIO(thread_with_a_small_stack),
    };
    return run_scenarios(scenarios, TUTTI_COUNT(scenarios), argc, argv);
}
