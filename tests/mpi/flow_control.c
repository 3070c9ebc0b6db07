/* flow_control [NAME...]
 * Memory and progress when some ranks run ahead of others. Needs at least three ranks. */
#include "mpi/scenario.h"

#include <unistd.h>

constexpr int MAX_COUNT = 16384;

static int input[MAX_RANKS * MAX_COUNT], output[MAX_RANKS * MAX_COUNT];
static int counts[MAX_RANKS], offsets[MAX_RANKS];

static void set_counts(int count)
{
    for (int peer = 0; peer < rank_count; peer++) {
        counts[peer] = count;
        offsets[peer] = peer * count;
    }
}

typedef enum { GATHER, GATHERV, REDUCE, ALLTOALLV, BCAST, SCATTER, IBCAST, PATTERN_COUNT } call_pattern;

/* Only rank 0 receives, so the other ranks never wait for it. */
static void gather_with_alltoallv(int count)
{
    int send_counts[MAX_RANKS] = {count};
    int receive_counts[MAX_RANKS] = {};
    for (int peer = 0; rank == 0 && peer < rank_count; peer++) receive_counts[peer] = count;

    MPI_Request request;
    MPI_Ialltoallv(input, send_counts, offsets, MPI_INT, output, receive_counts, offsets, MPI_INT, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Rank 0 is the root. Checks that the data is that of call number `call`. */
static void make_rooted_call(call_pattern pattern, int count, int call)
{
    CHECK(rank_count > 0 && rank_count <= MAX_RANKS);
    for (int peer = 0; peer < rank_count; peer++) input[peer * count] = call;
    int *vector = rank == 0 ? input : output;
    MPI_Request request = MPI_REQUEST_NULL;
    switch (pattern) {
    case GATHER: MPI_Gather(input, count, MPI_INT, output, count, MPI_INT, 0, WORLD); break;
    case GATHERV: MPI_Gatherv(input, count, MPI_INT, output, counts, offsets, MPI_INT, 0, WORLD); break;
    case REDUCE: MPI_Reduce(input, output, count, MPI_INT, MPI_MIN, 0, WORLD); break;
    case ALLTOALLV: gather_with_alltoallv(count); break;
    case BCAST: MPI_Bcast(vector, count, MPI_INT, 0, WORLD); break;
    case SCATTER: MPI_Scatter(input, count, MPI_INT, output, count, MPI_INT, 0, WORLD); break;
    default: MPI_Ibcast(vector, count, MPI_INT, 0, WORLD, &request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    bool receives = (pattern >= BCAST) == (rank != 0);
    int last_offset = pattern >= BCAST || pattern == REDUCE ? 0 : offsets[rank_count - 1];
    CHECK(last_offset >= 0 && last_offset < TUTTI_COUNT(output));
    CHECK(!receives || output[last_offset] == call);
}

/* The last rank is late. Another rank waits for it inside a collective, while a third could send 64 MB to that one. */
static void late_rank_in_rooted_calls(void)
{
    MPI_Comm workers;
    MPI_Comm_split(WORLD, rank > 0, rank, &workers);
    memset(input, 0, sizeof input);
    memset(output, 0, sizeof output);
    long initial_kib = get_peak_kib();

    for (call_pattern pattern = 0; pattern < PATTERN_COUNT; pattern++) {
        int count = pattern % 2 ? 1000 : MAX_COUNT;
        set_counts(count);
        PMPI_Barrier(WORLD);
        if (rank == rank_count - 1) usleep(150000);
        for (int call = 0; call < 16000000 / count; call++) {
            make_rooted_call(pattern, count, call);
            if (call == 0 && pattern >= BCAST) MPI_Barrier(workers);
        }
    }

    long growth_kib = get_peak_kib() - initial_kib;
    PMPI_Allreduce(MPI_IN_PLACE, &growth_kib, 1, MPI_LONG, MPI_MAX, WORLD);
    if (rank == 0) printf("peak memory grew by %ld KiB\n", growth_kib);
    MPI_Comm_free(&workers);
}

/* The root uses up its credit on one communicator, whose calls the others start only after a call on another. */
static void credit_held_by_another_communicator(void)
{
    constexpr int CALL_COUNT = 12000;
    static MPI_Request requests[CALL_COUNT];
    static MPI_Status statuses[CALL_COUNT];
    static int values[CALL_COUNT];
    MPI_Comm other;
    MPI_Comm_dup(WORLD, &other);

    int value = rank == 0 ? 7 : 0;
    if (rank != 0) MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
    for (int call = 0; call < CALL_COUNT; call++) {
        values[call] = rank == 0 ? call : -1;
        MPI_Ibcast(&values[call], 1, MPI_INT, 0, other, &requests[call]);
    }
    if (rank == 0) MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);

    MPI_Waitall(CALL_COUNT, requests, statuses);
    CHECK(value == 7);
    for (int call = 0; call < CALL_COUNT; call++) CHECK(values[call] == call);
    MPI_Comm_free(&other);
}

/* The native MPI buffers any number of short messages, so the root may get further ahead than its credit. */
static void short_calls_beyond_the_credit(void)
{
    constexpr int CALL_COUNT = 12000;
    if (rank != 0) MPI_Recv(nullptr, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    set_counts(1);
    for (int call = 0; call < CALL_COUNT; call++) make_rooted_call(SCATTER, 1, call);
    for (int peer = 1; rank == 0 && peer < rank_count; peer++) MPI_Send(nullptr, 0, MPI_INT, peer, 0, WORLD);
}

/* Open MPI buffers blocks of this size, but not with a packet header. There are more than a ring holds. */
static void calls_just_below_the_eager_limit(void)
{
    if (rank != 0) MPI_Recv(nullptr, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    set_counts(1000);
    for (int call = 0; call < 300; call++) make_rooted_call(SCATTER, 1000, call);
    for (int peer = 1; rank == 0 && peer < rank_count; peer++) MPI_Send(nullptr, 0, MPI_INT, peer, 0, WORLD);
}

/* The root overflows the late ranks' rings, and then waits outside MPI until they have finished. */
static void root_leaves_mpi(void)
{
    char path[32];
    snprintf(path, sizeof path, "finished.%d", rank);
    unlink(path);
    PMPI_Barrier(WORLD);

    if (rank != 0) usleep(300000);
    set_counts(8192);
    for (int call = 0; call < 20; call++) make_rooted_call(BCAST, 8192, call);

    FILE *file = fopen(path, "we");
    CHECK(file);
    fclose(file);
    for (int peer = 1; rank == 0 && peer < rank_count; peer++) {
        snprintf(path, sizeof path, "finished.%d", peer);
        while (access(path, F_OK) != 0) usleep(1000);
    }
}

/* Rank 0 always finds the others' terms waiting, and its strided send needs its help for each fragment. */
static void send_progresses_in_short_calls(void)
{
    MPI_Datatype column;
    MPI_Type_vector(MAX_RANKS * MAX_COUNT / 2, 1, 2, MPI_INT, &column);
    MPI_Type_commit(&column);
    int is_received = false, is_done = false;
    for (int call = 0; call < 200; call++) MPI_Allreduce(&is_received, &is_done, 1, MPI_INT, MPI_MAX, WORLD);

    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) MPI_Isend(input, 1, column, 1, 0, WORLD, &request);
    if (rank == 1) MPI_Irecv(output, 1, column, 0, 0, WORLD, &request);
    for (int call = 0; !is_done; call++) {
        CHECK(call < 1000);
        if (rank == 0) usleep(1000);
        if (rank == 1 && !is_received) MPI_Test(&request, &is_received, MPI_STATUS_IGNORE);
        MPI_Allreduce(&is_received, &is_done, 1, MPI_INT, MPI_MAX, WORLD);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Type_free(&column);
}

/* Rank 2 starts its calls only once rank 1 has finished the last ones, which do not need rank 2. */
static void later_calls_overtake_waiting_ones(void)
{
    constexpr int EARLIER_COUNT = 80;
    MPI_Request earlier[EARLIER_COUNT], later[2];
    MPI_Status statuses[EARLIER_COUNT];
    int (*sums)[MAX_COUNT] = calloc(EARLIER_COUNT, sizeof *sums);
    CHECK(sums);
    if (rank == 2) MPI_Recv(nullptr, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < EARLIER_COUNT; i++)
        MPI_Iallreduce(MPI_IN_PLACE, sums[i], MAX_COUNT, MPI_INT, MPI_SUM, WORLD, &earlier[i]);

    int pair_counts[MAX_RANKS] = {0, 1};
    int exchange_counts[MAX_RANKS] = {};
    int zeros[MAX_RANKS] = {};
    if (rank < 2) exchange_counts[1 - rank] = 1;
    int sent = rank + 5;
    int scattered = 0;
    int exchanged = 0;
    MPI_Iscatterv(&sent, pair_counts, zeros, MPI_INT, &scattered, pair_counts[rank], MPI_INT, 0, WORLD, &later[0]);
    MPI_Ialltoallv(&sent, exchange_counts, zeros, MPI_INT, &exchanged, exchange_counts, zeros, MPI_INT, WORLD,
                   &later[1]);
    MPI_Waitall(2, later, statuses);
    CHECK(rank != 1 || (scattered == 5 && exchanged == 5));

    if (rank == 1) MPI_Send(nullptr, 0, MPI_INT, 2, 0, WORLD);
    MPI_Waitall(EARLIER_COUNT, earlier, statuses);
    free(sums);
}

/* Rank 0 is in a receive that ends only after the collective has on rank 1. */
static int sum_in_callback(MPI_Comm, int, void *, void *)
{
    MPI_Request request;
    for (int i = 0; i < MAX_COUNT; i++) input[i] = 1;
    MPI_Iallreduce(input, output, MAX_COUNT, MPI_INT, MPI_SUM, WORLD, &request);
    if (rank == 0) MPI_Recv(nullptr, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(nullptr, 0, MPI_INT, 0, 0, WORLD);

    CHECK(output[MAX_COUNT - 1] == rank_count);
    if (rank == 0) puts("callback passed");
    return MPI_SUCCESS;
}

/* Both keys are freed early, and the second attribute is deleted before MPI_Finalize. */
static void nonblocking_call_during_finalize(void)
{
    int keys[2];
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, sum_in_callback, &keys[0], nullptr);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &keys[1], nullptr);
    for (int i = 0; i < 2; i++) MPI_Comm_set_attr(MPI_COMM_SELF, keys[i], nullptr);
    MPI_Comm_delete_attr(MPI_COMM_SELF, keys[1]);
    for (int i = 0; i < 2; i++) MPI_Comm_free_keyval(&keys[i]);
}

int main(int argc, char **argv)
{
    static const scenario scenarios[] = {
        SCENARIO(late_rank_in_rooted_calls),
        SCENARIO(credit_held_by_another_communicator),
        SCENARIO(short_calls_beyond_the_credit),
        SCENARIO(calls_just_below_the_eager_limit),
        SCENARIO(root_leaves_mpi),
        SCENARIO(send_progresses_in_short_calls),
        SCENARIO(later_calls_overtake_waiting_ones),
        SCENARIO(nonblocking_call_during_finalize),
    };
    return run_scenarios(scenarios, TUTTI_COUNT(scenarios), argc, argv);
}
