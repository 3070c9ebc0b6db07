/* loose_arguments [NAME...]
 * Calls with overlapping buffers, or with counts that differ between ranks. Needs three to eight ranks. */
#include "mpi/scenario.h"
#include "util/random.h"

#include <unistd.h>

constexpr int MAX_COUNT = 70000;
constexpr int UNTOUCHED = -1;

static int buffer[(MAX_RANKS + 1) * MAX_COUNT], output[MAX_RANKS * MAX_COUNT];

/* Counts on both sides of each size threshold: one packet, a broadcast's first message, eager and long. */
static const int COUNTS[] = {1, 3, 64, 1024, 1025, 5000, 16384, 16385, MAX_COUNT};

static int get_value(int source, int index)
{
    return index * MAX_RANKS + source;
}

static void fill_buffer(int *start, int count)
{
    for (int i = 0; i < count; i++) start[i] = get_value(rank, i);
}

static void check_block(const int *start, int source, int first_index, int count)
{
    for (int i = 0; i < count; i++) CHECK(start[i] == get_value(source, first_index + i));
}

/* With a count above one, the offset of one element keeps every MPI from refusing the two buffers as aliases. */
static void overlap_in_each_collective(int count)
{
    int counts[MAX_RANKS];
    int offsets[MAX_RANKS] = {};
    int root = rank_count - 1;
    int *shifted = buffer + 1;
    for (int peer = 0; peer < rank_count; peer++) {
        counts[peer] = count;
        offsets[peer] = peer * count;
    }

    for (int variant = 0; variant < 4; variant++) {
        fill_buffer(shifted, count);
        if (variant == 0) MPI_Allgather(shifted, count, MPI_INT, buffer, count, MPI_INT, WORLD);
        if (variant == 1) MPI_Allgatherv(shifted, count, MPI_INT, buffer, counts, offsets, MPI_INT, WORLD);
        if (variant == 2) MPI_Gather(shifted, count, MPI_INT, buffer, count, MPI_INT, root, WORLD);
        if (variant == 3) MPI_Gatherv(shifted, count, MPI_INT, buffer, counts, offsets, MPI_INT, root, WORLD);
        for (int peer = 0; (variant < 2 || rank == root) && peer < rank_count; peer++)
            check_block(buffer + offsets[peer], peer, 0, count);
    }

    for (int variant = 0; variant < 2; variant++) {
        fill_buffer(buffer, rank_count * count);
        if (variant == 0) MPI_Scatter(buffer, count, MPI_INT, shifted, count, MPI_INT, root, WORLD);
        if (variant == 1) MPI_Scatterv(buffer, counts, offsets, MPI_INT, shifted, count, MPI_INT, root, WORLD);
        check_block(shifted, root, offsets[rank], count);
    }

    for (int variant = 0; variant < 2; variant++) {
        fill_buffer(buffer, rank_count * count);
        if (variant == 0) MPI_Alltoall(buffer, count, MPI_INT, shifted, count, MPI_INT, WORLD);
        if (variant == 1) MPI_Alltoallv(buffer, counts, offsets, MPI_INT, shifted, counts, offsets, MPI_INT, WORLD);
        for (int peer = 0; peer < rank_count; peer++) check_block(shifted + offsets[peer], peer, offsets[rank], count);
    }

    fill_buffer(buffer, count);
    MPI_Allreduce(buffer, shifted, count, MPI_INT, MPI_MAX, WORLD);
    check_block(shifted, rank_count - 1, 0, count);
    fill_buffer(buffer, rank_count * count);
    MPI_Reduce_scatter_block(buffer, shifted, count, MPI_INT, MPI_MAX, WORLD);
    check_block(shifted, rank_count - 1, offsets[rank], count);
}

/* Returns a type with one int, at a distance of `stride` ints from the next. The int is `offset` ints from its base. */
static MPI_Datatype create_strided_type(int offset, int stride)
{
    MPI_Datatype shifted, strided;
    MPI_Type_create_indexed_block(1, 1, &offset, MPI_INT, &shifted);
    MPI_Type_create_resized(shifted, 0, stride * (MPI_Aint)sizeof(int), &strided);
    MPI_Type_commit(&strided);
    MPI_Type_free(&shifted);
    return strided;
}

/* Each Alltoall has one of its sides spread over every second int of the other, upwards or downwards. */
static void overlap_through_datatypes(int count)
{
    int total_count = rank_count * count;
    MPI_Datatype ascending = create_strided_type(1, 2);
    MPI_Datatype descending = create_strided_type(2 * total_count, -2);

    fill_buffer(buffer, total_count);
    MPI_Alltoall(buffer, count, MPI_INT, buffer, count, ascending, WORLD);
    for (int i = 0; i < total_count; i++) CHECK(buffer[1 + 2 * i] == get_value(i / count, rank * count + i % count));

    for (int i = 0; i < total_count; i++) buffer[2 * (total_count - i)] = get_value(rank, i);
    MPI_Alltoall(buffer, count, descending, buffer, count, MPI_INT, WORLD);
    for (int peer = 0; peer < rank_count; peer++) check_block(buffer + peer * count, peer, rank * count, count);

    MPI_Type_free(&ascending);
    MPI_Type_free(&descending);
}

/* Both sides have gaps, and each block arrives where the block for another rank was. */
static void overlap_between_gaps(int count)
{
    int counts[MAX_RANKS], send_offsets[MAX_RANKS], receive_offsets[MAX_RANKS];
    for (int peer = 0; peer < rank_count; peer++) {
        counts[peer] = count;
        send_offsets[peer] = peer * (count + 1);
        receive_offsets[peer] = (peer + 1) % rank_count * (count + 1);
    }

    fill_buffer(buffer, rank_count * (count + 1));
    MPI_Alltoallv(buffer, counts, send_offsets, MPI_INT, buffer + 1, counts, receive_offsets, MPI_INT, WORLD);
    for (int peer = 0; peer < rank_count; peer++)
        check_block(buffer + 1 + receive_offsets[peer], peer, send_offsets[rank], count);
}

/* MPI_DOUBLE_INT has padding, so it is copied like a derived type. */
static void overlap_in_padded_pairs(int count)
{
    static struct {
        double value;
        int index;
    } pairs[MAX_COUNT + 1];
    for (int i = 0; i < count; i++) pairs[i] = (typeof(*pairs)){get_value(rank, i), rank};

    MPI_Allreduce(pairs, pairs + 1, count, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
    for (int i = 0; i < count; i++)
        CHECK(pairs[i + 1].value == get_value(rank_count - 1, i) && pairs[i + 1].index == rank_count - 1);
}

static void overlapping_buffers(void)
{
    for (int i = 1; i < TUTTI_COUNT(COUNTS); i++) {
        overlap_through_datatypes(COUNTS[i]);
        overlap_between_gaps(COUNTS[i]);
        overlap_in_padded_pairs(COUNTS[i]);
    }

    for (int i = 1; i < TUTTI_COUNT(COUNTS); i++)
        for (int repetition = 0; repetition < (COUNTS[i] == 3 ? 12 : 1); repetition++)
            overlap_in_each_collective(COUNTS[i]);
}

/* Whether the native MPI accepts a Bcast whose receivers pass a greater count than its root. */
static bool native_accepts_capacity(void)
{
    MPI_Comm pair;
    PMPI_Comm_split(WORLD, rank < 2 ? 0 : MPI_UNDEFINED, rank, &pair);

    int is_accepted = true;
    if (rank < 2) {
        MPI_Comm_set_errhandler(pair, MPI_ERRORS_RETURN);
        is_accepted = PMPI_Bcast(buffer, 1 + rank, MPI_INT, 0, pair) == MPI_SUCCESS;
        MPI_Comm_free(&pair);
    }

    PMPI_Allreduce(MPI_IN_PLACE, &is_accepted, 1, MPI_INT, MPI_LAND, WORLD);
    return is_accepted;
}

/* Each rank draws its own count, but most agree with the root. Only the others may fail. */
static void broadcast_with_any_counts(bool is_blocking)
{
    bool accepts_capacity = native_accepts_capacity();
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    tutti_random shared = {5};
    tutti_random local = {6 + rank};
    for (int call = 0; call < 600; call++) {
        int root = call / 100 % rank_count;
        int root_count = COUNTS[tutti_random_below(&shared, TUTTI_COUNT(COUNTS))];
        bool differs = rank != root && call % 100 >= 40 && tutti_random_below(&local, 3) == 0;
        int count = differs ? COUNTS[tutti_random_below(&local, TUTTI_COUNT(COUNTS))] : root_count;
        for (int i = 0; i <= count; i++) buffer[i] = rank == root && i < count ? get_value(root, call + i) : UNTOUCHED;

        MPI_Request request;
        int error = is_blocking ? MPI_Bcast(buffer, count, MPI_INT, root, comm)
                                : MPI_Ibcast(buffer, count, MPI_INT, root, comm, &request);
        if (!is_blocking && !error) error = MPI_Wait(&request, MPI_STATUS_IGNORE);

        bool should_succeed = count == root_count || (count > root_count && accepts_capacity);
        CHECK(get_error_class(error) == (should_succeed ? MPI_SUCCESS : MPI_ERR_TRUNCATE));
        check_block(buffer, root, call, MIN(count, root_count));
        for (int i = MIN(count, root_count); i <= count; i++) CHECK(buffer[i] == UNTOUCHED);
        if (call % 10 == 0) MPI_Barrier(comm);
    }
    MPI_Comm_free(&comm);
}

static void broadcast_follows_its_root(void)
{
    broadcast_with_any_counts(true);
}

static void nonblocking_broadcast_follows_its_root(void)
{
    broadcast_with_any_counts(false);
}

/* The root overflows the rings, so packets arrive out of order. The receivers' count is too short for every call. */
static void broadcast_to_late_ranks(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);

    for (int call = 0; call < 400; call++) {
        if (rank != 0 && call % 100 == 0) usleep(50000);
        for (int i = 0; i < 5000; i++) buffer[i] = rank == 0 ? get_value(0, call + i) : UNTOUCHED;
        int error = MPI_Bcast(buffer, rank == 0 ? 5000 : 4000, MPI_INT, 0, comm);
        CHECK(get_error_class(error) == (rank == 0 ? MPI_SUCCESS : MPI_ERR_TRUNCATE));
        check_block(buffer, 0, call, 4000);
    }

    MPI_Comm_free(&comm);
}

/* Rank 0 sends more than it can receive itself: first alone, and then because its receive count is short. */
static void excess_count_in_alltoall(void)
{
    for (int variant = 0; variant < 2; variant++) {
        MPI_Comm comm = create_error_counting_comm();
        int send_count = rank == 0 && variant == 0 ? 16 : 8;
        int receive_count = rank == 0 && variant == 1 ? 4 : 8;
        int error = consume_error(MPI_Alltoall(buffer, send_count, MPI_INT, output, receive_count, MPI_INT, comm));
        CHECK(rank != 0 || get_error_class(error) == MPI_ERR_TRUNCATE);

        fill_buffer(buffer, rank_count * 8);
        CHECK(!consume_error(MPI_Alltoall(buffer, 8, MPI_INT, output, 8, MPI_INT, comm)));
        for (int peer = 0; peer < rank_count; peer++) check_block(output + peer * 8, peer, rank * 8, 8);
        MPI_Comm_free(&comm);
    }
}

/* The native MPI's tree would put these blocks at wrong offsets. */
static void excess_capacity_in_repeated_gathers(void)
{
    for (int call = 0; call < 200; call++) {
        fill_buffer(buffer, rank_count * 2);
        MPI_Gather(buffer, 2, MPI_INT, output, 5, MPI_INT, 0, WORLD);
        for (int peer = 0; rank == 0 && peer < rank_count; peer++) check_block(output + peer * 5, peer, 0, 2);
        MPI_Scatter(buffer, 2, MPI_INT, output, 5, MPI_INT, 0, WORLD);
        check_block(output, 0, rank * 2, 2);
        MPI_Barrier(WORLD);
    }
}

/* A short string for a long buffer is the communicator's first call, and many calls with trials follow. */
static void capacity_in_the_first_broadcast(void)
{
    MPI_Comm comm = create_error_counting_comm();
    MPI_Bcast(buffer, rank == 0 ? 3 : MAX_COUNT, MPI_INT, 0, comm);
    for (int call = 0; call < 200; call++) {
        int value = rank == 0 ? call : -1;
        int sum = 0;
        MPI_Bcast(&value, 1, MPI_INT, 0, comm);
        MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, comm);
        CHECK(sum == call * rank_count);
    }

    MPI_Comm_free(&comm);
}

static void empty_blocks_with_excess_capacity(void)
{
    for (int call = 0; call < 3; call++) {
        output[0] = UNTOUCHED;
        MPI_Gather(buffer, 0, MPI_INT, output, 4, MPI_INT, 0, WORLD);
        MPI_Scatter(buffer, 0, MPI_INT, output, 4, MPI_INT, 0, WORLD);
        CHECK(output[0] == UNTOUCHED);

        fill_buffer(buffer, rank_count);
        MPI_Gather(buffer, 1, MPI_INT, output, 1, MPI_INT, 0, WORLD);
        if (rank == 0) check_block(output + rank_count - 1, rank_count - 1, 0, 1);
        MPI_Scatter(buffer, 1, MPI_INT, output, 1, MPI_INT, 0, WORLD);
        check_block(output, 0, rank, 1);
    }
}

static void fatal_broadcast(void)
{
    MPI_Bcast(buffer, rank == 0 ? 2 : 1, MPI_INT, 0, WORLD);
}

static void fatal_nonblocking_gatherv(void)
{
    int counts[MAX_RANKS] = {2, 1, 1};
    int offsets[MAX_RANKS] = {0, 2, 4};
    MPI_Request request;
    MPI_Igatherv(buffer, rank < 3 ? 2 : 0, MPI_INT, output, counts, offsets, MPI_INT, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    static const scenario scenarios[] = {
        SCENARIO(overlapping_buffers),
        SCENARIO(broadcast_follows_its_root),
        SCENARIO(nonblocking_broadcast_follows_its_root),
        SCENARIO(excess_count_in_alltoall),
        SCENARIO(excess_capacity_in_repeated_gathers),
        SCENARIO(capacity_in_the_first_broadcast),
        SCENARIO(empty_blocks_with_excess_capacity),
        SCENARIO(fatal_broadcast),
        SCENARIO(broadcast_to_late_ranks),
        SCENARIO(fatal_nonblocking_gatherv),
    };
    return run_scenarios(scenarios, TUTTI_COUNT(scenarios), argc, argv);
}
