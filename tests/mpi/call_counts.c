/* call_counts [NAME...]
 * Programs whose ranks do not all make the same calls in the same state: refused calls, calls that idle ranks leave
 * out, and calls from delete callbacks. Needs at least three ranks. */
#include "mpi/scenario.h"
#include "util/random.h"

#include <unistd.h>

constexpr int MAX_COUNT = 20000;

static int input[MAX_RANKS * MAX_COUNT], output[MAX_RANKS * MAX_COUNT];

static void check_allreduce(MPI_Comm comm, int term)
{
    double sum;
    CHECK(MPI_Allreduce(&(double){term}, &sum, 1, MPI_DOUBLE, MPI_SUM, comm) == MPI_SUCCESS);
    CHECK(sum == term * rank_count);
}

/* Each of these is invalid on the calling rank, and is refused before any communication. */
static int make_invalid_call(int variant, int count, int root, MPI_Comm comm)
{
    MPI_Request request;
    switch (variant % 6) {
    case 0: return MPI_Bcast(input, -1, MPI_INT, root, comm);
    case 1: return MPI_Reduce(input, output, count, MPI_INT, MPI_OP_NULL, root, comm);
    case 2: return MPI_Reduce(input, input, count, MPI_INT, MPI_SUM, root, comm);
    case 3: return MPI_Bcast(input, count, MPI_INT, rank_count, comm);
    case 4: return MPI_Allgather(input, -1, MPI_INT, output, count, MPI_INT, comm);
    default: return MPI_Ibcast(input, count, MPI_DATATYPE_NULL, root, comm, &request);
    }
}

static void retry_after_refusal(void)
{
    MPI_Comm comm = create_error_counting_comm();
    for (int call = 0; call < 300; call++) {
        int count = call % 5 ? 2 : MAX_COUNT;
        int root = call / 7 % rank_count;
        input[count - 1] = call;
        if (rank == root && call % 7 < 3) CHECK(consume_error(make_invalid_call(call, count, root, comm)));

        CHECK(!consume_error(MPI_Reduce(input, output, count, MPI_INT, MPI_SUM, root, comm)));
        CHECK(rank != root || output[count - 1] == call * rank_count);
        if (call % 4 == 0) check_allreduce(comm, call);
    }
    MPI_Comm_free(&comm);
}

/* The other ranks learn of the refusal through an Allreduce, and only then does the root repeat its call. */
static void allreduce_between_refusal_and_retry(void)
{
    MPI_Comm comm = create_error_counting_comm();
    input[1] = 5;
    int error = consume_error(MPI_Reduce(input, rank == 0 ? input : output, 2, MPI_INT, MPI_SUM, 0, comm));
    CHECK((error != MPI_SUCCESS) == (rank == 0));

    check_allreduce(comm, 1);
    if (rank == 0)
        CHECK(!consume_error(MPI_Reduce(input, output, 2, MPI_INT, MPI_SUM, 0, comm)) && output[1] == 5 * rank_count);
    check_allreduce(comm, 2);
    MPI_Comm_free(&comm);
}

/* The same on a communicator whose id is agreed in the Allreduce, when the native MPI already has the others' data. */
static void refusal_before_an_id_is_agreed(void)
{
    int counts[MAX_RANKS], offsets[MAX_RANKS];
    for (int peer = 0; peer < rank_count; peer++) {
        counts[peer] = 1;
        offsets[peer] = peer;
    }

    for (int is_gatherv = 0; is_gatherv < 2; is_gatherv++) {
        MPI_Comm comm;
        MPI_Request request;
        MPI_Comm_idup(WORLD, &comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);

        if (rank == 0 && is_gatherv) CHECK(MPI_Gatherv(input, -1, MPI_INT, output, counts, offsets, MPI_INT, 0, comm));
        if (rank == 0 && !is_gatherv) CHECK(MPI_Reduce(input, output, 1, MPI_INT, MPI_OP_NULL, 0, comm));
        for (int call = 0; call < 3; call++) {
            if (rank == 0) check_allreduce(comm, call);

            input[0] = rank == 1 ? call : call + 10;
            if (is_gatherv)
                CHECK(!MPI_Gatherv(input, 1, MPI_INT, output, counts, offsets, MPI_INT, 0, comm));
            else
                CHECK(!MPI_Reduce(input, &output[1], 1, MPI_INT, MPI_MIN, 0, comm));
            CHECK(rank != 0 || output[1] == call);

            if (rank != 0) check_allreduce(comm, call);
        }
        MPI_Comm_free(&comm);
    }
}

/* A rank calls only if it has something to exchange. The counts repeat often enough for the fast path. */
static void exchange_with_some_ranks(int call, tutti_random *random, MPI_Comm comm)
{
    static int counts[MAX_RANKS], offsets[MAX_RANKS], root;
    if (call % 20 == 0) {
        root = tutti_random_below(random, rank_count);
        int count = tutti_random_below(random, 4) ? 3 : MAX_COUNT;
        for (int peer = 0; peer < rank_count; peer++) {
            counts[peer] = tutti_random_below(random, 2) * count;
            offsets[peer] = peer * count;
        }
    }
    if (rank != root && counts[rank] == 0) return;

    for (int peer = 0; peer < rank_count; peer++) input[offsets[peer]] = call + rank;
    if (call % 3) {
        MPI_Gatherv(input, counts[rank], MPI_INT, output, counts, offsets, MPI_INT, root, comm);
        for (int peer = 0; rank == root && peer < rank_count; peer++)
            CHECK(counts[peer] == 0 || output[offsets[peer]] == call + peer);
    } else {
        MPI_Scatterv(input, counts, offsets, MPI_INT, output, counts[rank], MPI_INT, root, comm);
        CHECK(counts[rank] == 0 || output[0] == call + root);
    }
}

/* The Alltoallv of Open MPI 4 exchanges empty blocks too. */
static bool has_waiting_alltoallv(void)
{
    static char version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(version, &(int){});
    return strstr(version, "Open MPI v4");
}

/* Each rank sends to its successor if it is active. It calls only if it sends or receives. */
static void exchange_with_successor(int call, const bool *is_active, int count, MPI_Comm comm)
{
    int successor = (rank + 1) % rank_count;
    int predecessor = (rank + rank_count - 1) % rank_count;
    if (!is_active[rank] && !is_active[predecessor]) return;

    int send_counts[MAX_RANKS] = {}, receive_counts[MAX_RANKS] = {}, offsets[MAX_RANKS] = {};
    MPI_Datatype types[MAX_RANKS];
    for (int peer = 0; peer < rank_count; peer++) types[peer] = MPI_INT;
    send_counts[successor] = is_active[rank] * count;
    receive_counts[predecessor] = is_active[predecessor] * count;

    input[count - 1] = call + rank;
    if (has_waiting_alltoallv() || call % 3 == 0)
        MPI_Alltoallw(input, send_counts, offsets, types, output, receive_counts, offsets, types, comm);
    else
        MPI_Alltoallv(input, send_counts, offsets, MPI_INT, output, receive_counts, offsets, MPI_INT, comm);
    CHECK(!is_active[predecessor] || output[count - 1] == call + predecessor);
}

static void idle_ranks_omit_alltoalls(void)
{
    tutti_random random = {2};
    bool is_active[MAX_RANKS] = {};
    int count = 1;
    for (int call = 0; call < 600; call++) {
        if (call % 20 == 0) {
            count = tutti_random_below(&random, 4) ? 3 : MAX_COUNT;
            for (int peer = 0; peer < rank_count; peer++) is_active[peer] = tutti_random_below(&random, 2);
        }

        exchange_with_successor(call, is_active, count, WORLD);
        if (call % 7 == 0) exchange_with_some_ranks(call / 7, &random, WORLD);
        if (call % 50 == 49) check_allreduce(WORLD, call);
    }
}

static void idle_ranks_omit_calls(void)
{
    MPI_Comm comms[2] = {WORLD};
    PMPI_Comm_dup(WORLD, &comms[1]);

    tutti_random random = {1};
    for (int call = 0; call < 1200; call++) {
        MPI_Comm comm = comms[call / 600];
        exchange_with_some_ranks(call, &random, comm);
        if (call % 50 == 49) check_allreduce(comm, call);
    }

    MPI_Comm_free(&comms[1]);
}

static void empty_calls_on_one_rank(void)
{
    for (int call = 0; call < 100; call++) {
        if (rank == call % rank_count) {
            MPI_Bcast(input, 0, MPI_INT, 0, WORLD);
            MPI_Reduce(input, output, 0, MPI_INT, MPI_SUM, 0, WORLD);
            MPI_Gather(input, 0, MPI_INT, output, 0, MPI_INT, 0, WORLD);
            MPI_Scatter(input, 0, MPI_INT, output, 0, MPI_INT, 0, WORLD);
        }
        check_allreduce(WORLD, call);
    }
}

constexpr int INNER_COUNT = 100;
static MPI_Comm inner_comms[INNER_COUNT];

static int free_inner_and_sum(MPI_Comm comm, int, void *, void *)
{
    for (int i = 0; rank == 0 && i < INNER_COUNT; i++) MPI_Comm_free(&inner_comms[i]);
    check_allreduce(comm, 3);
    return MPI_SUCCESS;
}

/* Rank 0 sets the attribute before the communicator's first collective, and rank 1 after it. The other ranks set none,
 * and make the callback's call directly. */
static void collective_in_delete_callback(void)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_inner_and_sum, &key, nullptr);
    for (int is_wrapped = 0; is_wrapped < 2; is_wrapped++) {
        for (int i = 0; rank == 0 && i < INNER_COUNT; i++) {
            MPI_Comm_dup(MPI_COMM_SELF, &inner_comms[i]);
            MPI_Barrier(inner_comms[i]);
        }

        MPI_Comm comm;
        (is_wrapped ? MPI_Comm_dup : PMPI_Comm_dup)(WORLD, &comm);
        if (rank == 0) MPI_Comm_set_attr(comm, key, nullptr);
        check_allreduce(comm, 2);
        if (rank == 1) MPI_Comm_set_attr(comm, key, nullptr);
        if (rank > 1) check_allreduce(comm, 3);
        MPI_Comm_free(&comm);
    }
    MPI_Comm_free_keyval(&key);
}

/* Rank 0 advances the duplicate before the parent's first collective, and the others do not. */
static void first_collective_during_idup(void)
{
    for (int round = 0; round < 5; round++) {
        MPI_Comm parent, child;
        MPI_Request request;
        PMPI_Comm_dup(WORLD, &parent);
        MPI_Comm_idup(parent, &child, &request);
        int is_done = false;
        for (int poll = 0; rank == 0 && !is_done && poll < 200; poll++) {
            MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
            usleep(50);
        }

        check_allreduce(parent, round);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        check_allreduce(child, round);
        MPI_Comm_free(&child);
        MPI_Comm_free(&parent);
    }
}

int main(int argc, char **argv)
{
    static const scenario scenarios[] = {
        SCENARIO(retry_after_refusal),          SCENARIO(allreduce_between_refusal_and_retry),
        SCENARIO(idle_ranks_omit_calls),        SCENARIO(idle_ranks_omit_alltoalls),
        SCENARIO(empty_calls_on_one_rank),      SCENARIO(collective_in_delete_callback),
        SCENARIO(first_collective_during_idup), SCENARIO(refusal_before_an_id_is_agreed),
    };
    return run_scenarios(scenarios, TUTTI_COUNT(scenarios), argc, argv);
}
