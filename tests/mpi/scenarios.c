/* scenarios NAME...
 * Calls that other collective libraries have mishandled, each with an independently computed result. All ranks of
 * MPI_COMM_WORLD take part. The test that starts this program forces tutti's algorithms. */
#include "mpi/scenario.h"

#include <fenv.h>
#include <math.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr int LENGTH = 40000;

static int buffers[2][LENGTH];

static void same_bits(void)
{
    static double in[LENGTH], out[3][LENGTH];
    for (int op = 0; op < 2; op++) {
        for (int i = 0; i < LENGTH; i++)
            in[i] = (double[][4]){{1e16, 1, -1e16, 0.1}, {NAN, 0.0, -0.0, -1}}[op][(rank * (i / 4 + 1) + i) % 4];
        for (int call = 0; call < 2; call++) {
            if (rank == call) usleep(5000);
            MPI_Allreduce(in, out[call], LENGTH, MPI_DOUBLE, op ? MPI_MAX : MPI_SUM, WORLD);
        }
        memcpy(out[2], out[0], sizeof out[0]);
        PMPI_Bcast(out[2], LENGTH, MPI_DOUBLE, 0, WORLD);
        CHECK(!memcmp((char *)out[0], (char *)out[1], sizeof out[0]) &&
              !memcmp((char *)out[0], (char *)out[2], sizeof out[0]));
    }
}

static void integer_limits(void)
{
    unsigned long value = rank ? 0 : ~0UL, maximum, minimum;
    MPI_Allreduce(&value, &maximum, 1, MPI_UNSIGNED_LONG, MPI_MAX, WORLD);
    MPI_Allreduce(&value, &minimum, 1, MPI_UNSIGNED_LONG, MPI_MIN, WORLD);
    CHECK(maximum == ~0UL && minimum == 0);

    uint16_t values[100];
    for (int i = 0; i < 100; i++) values[i] = 40000;
    MPI_Allreduce(MPI_IN_PLACE, values, 100, MPI_UINT16_T, MPI_SUM, WORLD);
    for (int i = 0; i < 100; i++) CHECK(values[i] == (uint16_t)(40000 * rank_count));
}

static void padded_pairs(void)
{
    static struct {
        double value;
        int rank, padding;
    } pairs[LENGTH];

    for (int i = 0; i < LENGTH; i++) {
        pairs[i].value = rank >= i % rank_count;
        pairs[i].rank = rank;
        pairs[i].padding = -rank;
    }

    MPI_Allreduce(MPI_IN_PLACE, pairs, LENGTH, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
    for (int i = 0; i < LENGTH; i++)
        CHECK(pairs[i].value == 1 && pairs[i].rank == i % rank_count && pairs[i].padding == -rank);
}

static void append_digit(void *input, void *accumulator, int *count, MPI_Datatype *)
{
    for (int i = 0, *left = input, *right = accumulator; i < *count; i++) {
        int shift = 10;
        while (shift <= right[i]) shift *= 10;
        right[i] += left[i] * shift;
    }
}

static void non_commutative(void)
{
    MPI_Op op;
    MPI_Op_create(append_digit, 0, &op);

    int expected = 0;
    for (int i = 0; i < rank_count; i++) expected = 10 * expected + i + 1;
    for (int i = 0; i < LENGTH; i++) buffers[0][i] = rank + 1;
    MPI_Allreduce(buffers[0], buffers[1], LENGTH, MPI_INT, op, WORLD);
    for (int i = 0; i < LENGTH; i++) CHECK(buffers[1][i] == expected);

    MPI_Op_free(&op);
}

static void in_place_at_every_root(void)
{
    for (int root = 0; root < rank_count; root++) {
        for (int i = 0; i < LENGTH; i++) buffers[0][i] = i + rank;
        MPI_Reduce(rank == root ? MPI_IN_PLACE : buffers[0], rank == root ? buffers[0] : nullptr, LENGTH, MPI_INT,
                   MPI_SUM, root, WORLD);
        for (int i = 0; i < LENGTH; i++)
            CHECK(buffers[0][i] == (rank == root ? rank_count * i + rank_count * (rank_count - 1) / 2 : i + rank));
    }
}

/* Rank 0 passes one element at an absolute address, with a negative stride. The other ranks pass plain ints. */
static void one_derived_type(void)
{
    MPI_Datatype backwards, absolute;
    MPI_Aint last;
    MPI_Get_address(&buffers[0][LENGTH - 1], &last);
    MPI_Type_vector(LENGTH, 1, -1, MPI_INT, &backwards);
    MPI_Type_create_struct(1, (int[]){1}, &last, &backwards, &absolute);
    MPI_Type_commit(&absolute);

    for (int root = 0; root < 2; root++) {
        for (int i = 0; i < LENGTH; i++) buffers[0][i] = rank == root ? i : -1;
        MPI_Bcast(rank ? buffers[0] : MPI_BOTTOM, rank ? LENGTH : 1, rank ? MPI_INT : absolute, root, WORLD);
        for (int i = 0; i < LENGTH; i++) CHECK(buffers[0][i] == (!rank == !root ? i : LENGTH - 1 - i));
    }

    MPI_Type_free(&backwards);
    MPI_Type_free(&absolute);
}

/* Rank 0 sends five elements of size 0 to receives of count 0. The second call would receive any stray messages. */
static void empty_elements(void)
{
    MPI_Datatype empty_type;
    MPI_Type_contiguous(0, MPI_INT, &empty_type);
    MPI_Type_commit(&empty_type);

    int send_counts[MAX_RANKS], receive_counts[MAX_RANKS], displacements[MAX_RANKS];
    for (int call = 0; call < 2; call++) {
        bool sends_empty = !call && !rank;
        for (int i = 0; i < rank_count; i++)
            send_counts[i] = sends_empty ? 5 : 1, receive_counts[i] = call || i, displacements[i] = i,
            buffers[0][i] = call + rank, buffers[1][i] = -1;
        MPI_Alltoallv(buffers[0], send_counts, displacements, sends_empty ? empty_type : MPI_INT, buffers[1],
                      receive_counts, displacements, MPI_INT, WORLD);
        for (int i = 0; i < rank_count; i++) CHECK(buffers[1][i] == (receive_counts[i] ? call + i : -1));
    }

    MPI_Type_free(&empty_type);
}

/* Receivers enter each rooted call only after its senders have left it. */
static void eager_senders(void)
{
    int counts[MAX_RANKS], displacements[MAX_RANKS], count = 500;
    for (int i = 0; i < rank_count; i++) {
        counts[i] = count;
        displacements[i] = i * count;
    }

    for (int call = 0; call < 6; call++) {
        bool root_sends = call < 3;
        bool is_sender = root_sends == !rank;
        for (int i = 0; i < rank_count * count; i++) {
            buffers[0][i] = call;
            buffers[1][i] = -1;
        }
        for (int peer = 0; !is_sender && peer < rank_count; peer++)
            if (!peer != !rank) MPI_Recv(nullptr, 0, MPI_INT, peer, 0, WORLD, MPI_STATUS_IGNORE);
        if (call == 0) MPI_Bcast(buffers[!!rank], count, MPI_INT, 0, WORLD);
        if (call == 1) MPI_Scatter(buffers[0], count, MPI_INT, buffers[1], count, MPI_INT, 0, WORLD);
        if (call == 2) MPI_Scatterv(buffers[0], counts, displacements, MPI_INT, buffers[1], count, MPI_INT, 0, WORLD);
        if (call == 3) MPI_Reduce(buffers[0], buffers[1], count, MPI_INT, MPI_MAX, 0, WORLD);
        if (call == 4) MPI_Gather(buffers[0], count, MPI_INT, buffers[1], count, MPI_INT, 0, WORLD);
        if (call == 5) MPI_Gatherv(buffers[0], count, MPI_INT, buffers[1], counts, displacements, MPI_INT, 0, WORLD);
        for (int peer = 0; is_sender && peer < rank_count; peer++)
            if (!peer != !rank) MPI_Send(nullptr, 0, MPI_INT, peer, 0, WORLD);
        CHECK(is_sender || buffers[1][(call > 3 ? rank_count : 1) * count - 1] == call);
    }
}

/* The Barrier before each burst lets the ranks exchange their timings. */
static void eager_senders_far_ahead(void)
{
    enum { BURST_COUNT = 30, CALL_COUNT = 20 };
    for (int burst = 0; burst < 2 * BURST_COUNT; burst++) {
        bool root_sends = burst % 2;
        bool is_sender = root_sends == !rank;
        MPI_Barrier(WORLD);
        for (int peer = 0; !is_sender && peer < rank_count; peer++)
            if (!peer != !rank) MPI_Recv(nullptr, 0, MPI_INT, peer, 0, WORLD, MPI_STATUS_IGNORE);
        for (int call = 0; call < CALL_COUNT; call++) {
            int value = is_sender ? call : -1;
            int maximum = -1;
            if (root_sends) MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
            if (!root_sends) MPI_Reduce(&value, &maximum, 1, MPI_INT, MPI_MAX, 0, WORLD);
            CHECK(is_sender || (root_sends ? value : maximum) == call);
        }
        for (int peer = 0; is_sender && peer < rank_count; peer++)
            if (!peer != !rank) MPI_Send(nullptr, 0, MPI_INT, peer, 0, WORLD);
    }
}

static void reduce_before_the_root(int count)
{
    static double terms[LENGTH], sums[LENGTH];
    for (int root = 0; root < rank_count; root++) {
        for (int i = 0; i < count; i++) terms[i] = i;
        for (int peer = 1; rank == root && peer < rank_count; peer++)
            MPI_Recv(nullptr, 0, MPI_INT, MPI_ANY_SOURCE, root, WORLD, MPI_STATUS_IGNORE);
        MPI_Reduce(terms, sums, count, MPI_DOUBLE, MPI_SUM, root, WORLD);
        if (rank != root) MPI_Send(nullptr, 0, MPI_INT, root, root, WORLD);
        CHECK(rank != root || sums[count - 1] == rank_count * (count - 1));
    }
}

/* The sum uses the fixed tree over the hosts. */
static void eager_senders_of_short_sums(void)
{
    reduce_before_the_root(100);
}

/* Of the native transports, only TCP sends the second sum eagerly. */
static void eager_senders_of_sums(void)
{
    eager_senders_of_short_sums();
    reduce_before_the_root(4200);
}

/* The count and displacement arrays keep their addresses but change their contents, between identical calls. */
static void counts_that_change_in_place(void)
{
    int counts[MAX_RANKS], displacements[MAX_RANKS];
    for (int call = 0; call < 200; call++) {
        int count = 1 + call / 20 % 2;
        int gap = call / 10 % 2;
        for (int i = 0; i < rank_count; i++) {
            counts[i] = count;
            displacements[i] = i * (count + gap);
        }
        for (int i = 0; i < 3 * rank_count; i++) {
            buffers[0][i] = call + rank;
            buffers[1][i] = -1;
        }
        if (call < 100)
            MPI_Alltoallv(buffers[0], counts, displacements, MPI_INT, buffers[1], counts, displacements, MPI_INT,
                          WORLD);
        else
            MPI_Allgatherv(buffers[0], count, MPI_INT, buffers[1], counts, displacements, MPI_INT, WORLD);
        for (int i = 0; i < rank_count * (count + gap); i++)
            CHECK(buffers[1][i] == (i % (count + gap) < count ? call + i / (count + gap) : -1));
    }
}

/* Repeated calls on the same buffers, with lengths of one packet and of several. Each rank is late in turn. */
static void repeats_that_stop_halfway(void)
{
    enum { MAX_COUNT = 30000 };
    static int in[MAX_RANKS * MAX_COUNT];
    static int out[MAX_RANKS * MAX_COUNT];

    for (int count = 3; count <= MAX_COUNT; count *= 10)
        for (int call = 0; call < 60; call++) {
            for (int i = 0; i < rank_count * count; i++) in[i] = call + rank + i;
            if (call % 5 == 4 && call / 5 % rank_count == rank) usleep(300);
            MPI_Alltoall(in, count, MPI_INT, out, count, MPI_INT, WORLD);
            for (int i = 0; i < rank_count * count; i++) CHECK(out[i] == call + i / count + rank * count + i % count);
            MPI_Allreduce(MPI_IN_PLACE, in, count, MPI_INT, MPI_SUM, WORLD);
            for (int i = 0; i < count; i++) CHECK(in[i] == rank_count * (call + i) + rank_count * (rank_count - 1) / 2);
            MPI_Bcast(out, count, MPI_INT, 0, WORLD);
            for (int i = 0; i < count; i++) CHECK(out[i] == call + i);
        }
}

/* The last Allreduce belongs to a call class that does not fit in the table, and only rank 0 repeats its arguments
 * exactly. */
static void more_kinds_than_are_kept(void)
{
    static int64_t terms[1 << 18];
    const MPI_Datatype types[] = {MPI_INT8_T, MPI_INT16_T, MPI_INT32_T, MPI_INT64_T};
    for (int type = 0; type < TUTTI_COUNT(types); type++)
        for (int count = 2; count < TUTTI_COUNT(terms); count += count / 4 + 1)
            MPI_Allreduce(MPI_IN_PLACE, terms, count, types[type], MPI_BOR, WORLD);

    for (int call = 0; call < 300; call++) {
        int *value = &buffers[0][rank ? call : 0];
        *value = call;
        MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_INT, MPI_SUM, WORLD);
        MPI_Bcast(value, 1, MPI_INT, 0, WORLD);
        CHECK(*value == call * rank_count);
    }
}

/* With LATE set, rank 1 delays its calls by varying times. */
static void repeated_allreduce(void)
{
    MPI_Comm half;
    MPI_Comm_split(WORLD, rank % 2, rank, &half);
    for (int call = 0; call < 100; call++) {
        int sum, half_size;
        if (rank == 1 && getenv("LATE")) usleep(call % 7 * 10000);
        MPI_Allreduce(&(int){call}, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK(sum == call * rank_count);
        MPI_Comm_size(half, &half_size);
        MPI_Allreduce(&(int){call}, &sum, 1, MPI_INT, MPI_SUM, half);
        CHECK(sum == call * half_size);
    }

    MPI_Comm_free(&half);
}

/* The synchronous send completes only if the rank that waits in the Barrier drives the native MPI's progress. */
static void progress(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    buffers[0][0] = rank;
    if (rank == 0) MPI_Irecv(buffers[0], LENGTH, MPI_INT, 1, 0, WORLD, &request);

    if (rank == 1) {
        usleep(20000);
        MPI_Ssend(buffers[0], LENGTH, MPI_INT, 0, 0, WORLD);
    }

    MPI_Barrier(WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(rank || buffers[0][0] == 1);
}

static void barrier_waits(void)
{
    MPI_Request request;
    int arrived = 0;
    for (int peer = 0; rank == rank_count - 1 && peer < rank; peer++) {
        usleep(5000);
        MPI_Ssend(nullptr, 0, MPI_INT, peer, 0, WORLD);
    }

    if (rank < rank_count - 1) MPI_Irecv(nullptr, 0, MPI_INT, rank_count - 1, 0, WORLD, &request);
    MPI_Barrier(WORLD);
    if (rank < rank_count - 1) MPI_Test(&request, &arrived, MPI_STATUS_IGNORE);
    CHECK(arrived || rank == rank_count - 1);
}

static void invalid_arguments(void)
{
    MPI_Comm comm = create_error_counting_comm();
    MPI_Datatype uncommitted;
    MPI_Type_contiguous(2, MPI_INT, &uncommitted);
    MPI_Barrier(comm);
    CHECK(consume_error(MPI_Bcast(buffers, 1, MPI_INT, rank_count, comm)));
    CHECK(consume_error(MPI_Bcast(buffers, -1, MPI_INT, 0, comm)));
    CHECK(consume_error(MPI_Bcast(buffers, 1, MPI_DATATYPE_NULL, 0, comm)));
    CHECK(consume_error(MPI_Bcast(buffers, 1, uncommitted, 0, comm)));
    CHECK(consume_error(MPI_Allreduce(buffers[0], buffers[1], 9, MPI_DOUBLE, MPI_BAND, comm)));
    CHECK(consume_error(MPI_Allreduce(buffers[0], buffers[1], 9, MPI_INT, MPI_OP_NULL, comm)));
    CHECK(consume_error(MPI_Allgather(buffers[0], -1, MPI_INT, buffers[1], 1, MPI_INT, comm)) && error_count == 7);
    CHECK(!MPI_Allreduce(&(int){1}, buffers[1], 1, MPI_INT, MPI_SUM, comm) && buffers[1][0] == rank_count);

    MPI_Type_free(&uncommitted);
    MPI_Comm_free(&comm);
}

static void other_communicators(void)
{
    MPI_Comm half, intercomm, merged;
    int sum;
    int parity = rank % 2;

    MPI_Comm_split(WORLD, parity, rank, &half);
    MPI_Intercomm_create(half, 0, WORLD, !parity, 0, &intercomm);
    MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, intercomm);
    CHECK(sum == (rank_count + parity) / 2);
    MPI_Intercomm_merge(intercomm, parity, &merged);
    MPI_Allgather(&rank, 1, MPI_INT, buffers[0], 1, MPI_INT, merged);
    for (int i = 0, even_count = (rank_count + 1) / 2; i < rank_count; i++)
        CHECK(buffers[0][i] == (i < even_count ? 2 * i : 2 * (i - even_count) + 1));

    MPI_Comm_free(&half);
    MPI_Comm_free(&intercomm);
    MPI_Comm_free(&merged);
}

static int sum_at_finalize(MPI_Comm, int, void *, void *)
{
    MPI_Allreduce(&(int){1}, buffers[1], 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(buffers[1][0] == rank_count);
    return MPI_SUCCESS;
}

static void during_finalize(void)
{
    int keyval;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, sum_at_finalize, &keyval, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, keyval, nullptr);
}

static int barrier_when_freed(MPI_Comm comm, int, void *, void *)
{
    return MPI_Barrier(comm);
}

/* Each communicator reuses the handle of the previous one, with its ranks reversed. Some ranks are in the callback's
 * Barrier while others are still in the Allgather. */
static void during_free(void)
{
    int keyval;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, barrier_when_freed, &keyval, nullptr);
    for (int round = 0; round < 60; round++) {
        int reversed = round % 2;
        MPI_Comm comm;
        MPI_Comm_split(WORLD, 0, reversed ? -rank : rank, &comm);
        MPI_Comm_set_attr(comm, keyval, nullptr);
        MPI_Allgather(&rank, 1, MPI_INT, buffers[0], 1, MPI_INT, comm);
        CHECK(buffers[0][0] == reversed * (rank_count - 1));
        MPI_Comm_free(&comm);
    }

    MPI_Comm_free_keyval(&keyval);
}

/* No other scenario has these sizes, so they are planned with floating-point traps on and a non-default rounding
 * mode. */
static void nondefault_fp_environment(void)
{
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW);
    fesetround(rank % 2 ? FE_DOWNWARD : FE_UPWARD);

    for (int count = 3001; count < 3031; count++) {
        for (int i = 0; i < count; i++) buffers[0][i] = i;
        MPI_Allreduce(buffers[0], buffers[1], count, MPI_INT, MPI_SUM, WORLD);
        for (int i = 0; i < count; i++) CHECK(buffers[1][i] == i * rank_count);
        MPI_Alltoall(buffers[0], count / 10, MPI_INT, buffers[1], count / 10, MPI_INT, WORLD);
    }

    CHECK(fegetround() != FE_TONEAREST);
    fesetenv(FE_DFL_ENV);
}

/* A rank with a receive count of 0 passes its send buffer as a dummy receive buffer. */
static void dummy_result(void)
{
    int counts[MAX_RANKS] = {LENGTH / 2, 0, LENGTH / 2};
    for (int i = 0; i < LENGTH; i++) buffers[0][i] = 1;
    MPI_Reduce_scatter(buffers[0], buffers[counts[rank] > 0], counts, MPI_INT, MPI_SUM, WORLD);
    for (int i = 0; i < LENGTH; i++) CHECK(buffers[0][i] == 1 && (i >= counts[rank] || buffers[1][i] == rank_count));
}

/* Runs reductions of `count` ints per rank, which take several passes, and prints the growth of peak memory. */
static void run_long_reductions(int count)
{
    size_t total = (size_t)count * rank_count;
    int *in = malloc(total * sizeof *in);
    int *out = malloc(total * sizeof *out);
    int counts[MAX_RANKS];

    for (size_t i = 0; i < total; i++) {
        in[i] = (int)(i % 1000003);
        out[i] = -1;
    }

    long initial_kib = get_peak_kib();
    MPI_Reduce(in, out, (int)total, MPI_INT, MPI_SUM, 1, WORLD);
    for (size_t i = 0; rank == 1 && i < total; i++) CHECK(out[i] == rank_count * in[i]);
    MPI_Allreduce(in, out, (int)total, MPI_INT, MPI_SUM, WORLD);
    for (size_t i = 0; i < total; i++) CHECK(out[i] == rank_count * in[i]);

    size_t start = 0;
    for (int i = 0; i < rank_count; i++) {
        counts[i] = i ? count - i : 3;
        start += i < rank ? counts[i] : 0;
    }

    MPI_Reduce_scatter(in, out, counts, MPI_INT, MPI_SUM, WORLD);
    MPI_Reduce_scatter(MPI_IN_PLACE, in, counts, MPI_INT, MPI_SUM, WORLD);
    for (int i = 0; i < counts[rank]; i++)
        // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): every count is below `total`
        CHECK(out[i] == rank_count * (int)((start + i) % 1000003) && in[i] == out[i]);
    for (size_t i = counts[rank]; i < total; i++) CHECK(in[i] == (int)(i % 1000003));
    MPI_Alltoall(in, count, MPI_INT, out, count, MPI_INT, WORLD);
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, in, count, MPI_INT, WORLD);
    CHECK(!memcmp(in, out, total * sizeof *in));
    if (!rank) printf("peak memory grew by %ld KiB\n", get_peak_kib() - initial_kib);

    free(in);
    free(out);
}

static void several_passes(void)
{
    run_long_reductions(2000003);
}

/* Needs 5 GiB of memory for each rank. */
static void over_two_gib(void)
{
    run_long_reductions(560000000 / rank_count);
    size_t count = 560000000;
    int *data = malloc(count * sizeof *data);
    MPI_Datatype pair, whole;

    MPI_Type_create_indexed_block(2, 1, (int[]){1, 0}, MPI_INT, &pair);
    MPI_Type_contiguous((int)(count / 2), pair, &whole);
    MPI_Type_commit(&whole);
    for (size_t i = 0; i < count; i++) data[i] = rank ? -1 : (int)i;
    MPI_Bcast(data, rank ? (int)count : 1, rank ? MPI_INT : whole, 0, WORLD);
    for (size_t i = 0; rank && i < count; i++) CHECK(data[i] == (int)(i ^ 1));

    free(data);
}

/* Blocks are more than 2 GiB apart, in a mapping that is mostly untouched. */
static void far_displacements(void)
{
    int counts[MAX_RANKS], displacements[MAX_RANKS];
    for (int i = 0; i < rank_count; i++) {
        counts[i] = 1;
        displacements[i] = (1 << 30) / rank_count * (rank_count - 1 - i);
    }

    long *mapping =
        mmap(nullptr, sizeof(long) << 30, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(mapping != MAP_FAILED);
    MPI_Allgatherv(&(long){rank + 1}, 1, MPI_LONG, mapping, counts, displacements, MPI_LONG, WORLD);
    for (int i = 0; i < rank_count; i++) CHECK(mapping[displacements[i]] == i + 1);
    munmap(mapping, sizeof(long) << 30);
}

/* Repeats the same short calls. Occasionally a rank is late, or a receive count exceeds the send count. */
static void repeats(void)
{
    for (int round = 0; round < 800; round++) {
        int *in = buffers[0];
        int *out = buffers[1];
        int count = round / 200 % 2 ? 3 : 1000;
        int root = round / 50 % rank_count;
        if (round % 211 == rank) usleep(300);
        for (int i = 0; i < rank_count * count; i++) in[i] = round + rank * i;
        int sum = rank_count * (rank_count - 1) / 2;
        int last = count - 1;
        int block_end = rank * count + last;
        MPI_Allreduce(in, out, count, MPI_INT, MPI_SUM, WORLD);
        CHECK(out[last] == rank_count * round + sum * last);
        MPI_Allreduce(MPI_IN_PLACE, out, count, MPI_INT, MPI_SUM, WORLD);
        CHECK(out[last] == rank_count * (rank_count * round + sum * last));
        MPI_Reduce_scatter_block(in, out, count, MPI_INT, MPI_SUM, WORLD);
        CHECK(out[last] == rank_count * round + sum * block_end);
        MPI_Reduce(in, out, count, MPI_INT, MPI_MAX, root, WORLD);
        CHECK(rank != root || out[last] == round + (rank_count - 1) * last);
        MPI_Alltoall(in, count, MPI_INT, out, count, MPI_INT, WORLD);
        for (int from = 0; from < rank_count; from++) CHECK(out[from * count + last] == round + from * block_end);
        MPI_Allgather(in, count, MPI_INT, out, count, MPI_INT, WORLD);
        for (int from = 0; from < rank_count; from++) CHECK(out[from * count + last] == round + from * last);
        MPI_Gather(in, count - (round % 7 == rank), MPI_INT, out, count, MPI_INT, root, WORLD);
        for (int from = 0; rank == root && from < rank_count; from++) CHECK(out[from * count + 1] == round + from);
        MPI_Scatter(in, count, MPI_INT, out, count, MPI_INT, root, WORLD);
        CHECK(out[last] == round + root * block_end);
        MPI_Bcast(in, count, MPI_INT, root, WORLD);
        CHECK(in[last] == round + root * last);
        if (round % 3) MPI_Barrier(WORLD);
    }
}

/* Linux lists a file that never had a name as "#INODE (deleted)". */
static void show_segment(void)
{
    int mapping_count = 0;
    char line[512], path[600] = "";
    FILE *maps = fopen("/proc/self/maps", "re");

    CHECK(maps);
    while (fgets(line, sizeof line, maps)) {
        if (!strstr(line, " /dev/shm/#")) continue;
        mapping_count++;
        snprintf(path, sizeof path, "/proc/self/map_files/%.*s", (int)strcspn(line, " "), line);
    }

    fclose(maps);
    struct stat file_status = {.st_mode = S_IRUSR | S_IWUSR}; /* only root may stat the entries of map_files */
    CHECK(geteuid() || !stat(path, &file_status));

    if (!rank)
        printf("mode %o, %d links, %d mapping\n", file_status.st_mode & ALLPERMS, (int)file_status.st_nlink,
               mapping_count);
}

int main(int argc, char **argv)
{
    static const scenario scenarios[] = {SCENARIO(same_bits),
                                         SCENARIO(integer_limits),
                                         SCENARIO(padded_pairs),
                                         SCENARIO(non_commutative),
                                         SCENARIO(in_place_at_every_root),
                                         SCENARIO(one_derived_type),
                                         SCENARIO(empty_elements),
                                         SCENARIO(eager_senders),
                                         SCENARIO(eager_senders_far_ahead),
                                         SCENARIO(eager_senders_of_short_sums),
                                         SCENARIO(eager_senders_of_sums),
                                         SCENARIO(repeated_allreduce),
                                         SCENARIO(counts_that_change_in_place),
                                         SCENARIO(repeats_that_stop_halfway),
                                         SCENARIO(more_kinds_than_are_kept),
                                         SCENARIO(progress),
                                         SCENARIO(barrier_waits),
                                         SCENARIO(invalid_arguments),
                                         SCENARIO(other_communicators),
                                         SCENARIO(during_finalize),
                                         SCENARIO(during_free),
                                         SCENARIO(nondefault_fp_environment),
                                         SCENARIO(dummy_result),
                                         SCENARIO(several_passes),
                                         SCENARIO(over_two_gib),
                                         SCENARIO(far_displacements),
                                         SCENARIO(repeats),
                                         SCENARIO(show_segment)};
    return run_scenarios(scenarios, TUTTI_COUNT(scenarios), argc, argv);
}
