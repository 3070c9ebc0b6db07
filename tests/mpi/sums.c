/* Prints a digest of floating-point reductions of every type, form and length, which must be the same in every run with
 * the same ranks sharing hosts. It checks each sum against one in long doubles, and that Reduce, Reduce_scatter and the
 * non-blocking and in-place forms give the bits of the Allreduce. With SUMS_AGAIN set, each sum repeats. With
 * SUMS_LATE set, another rank is late for each Allreduce.
 * Reductions with NaN payloads have known bits, which are checked and stay out of the digest. */
#include "mpi/nans.h"
#include "mpi/scenario.h"
#include "util/assertion.h"
#include "util/random.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <unistd.h>
#include <xxhash.h>

/* Returns the term of rank `from` for element `index`. Most have mixed magnitudes; some are tiny, huge, infinite,
 * NaN, or the only non-zero term. */
static double get_term(int from, int index, bool is_double, bool has_extremes)
{
    tutti_random random = {index * 64u + from};
    double value = tutti_random_unit(&random) - 0.5;
    value *= 1 << tutti_random_below(&random, 30);
    switch (index % 23) {
    case 1: return from == index % rank_count ? value : 0;
    case 2: return -0.0;
    case 3: return from == 1 ? INFINITY : value;
    case 4:
        if (from == 0) return -INFINITY;
        return from == 1 ? INFINITY : value;
    case 5: return from == 2 % rank_count ? NAN : value;
    case 6: return from % 2 ? 0.0 : -0.0;
    case 7: return has_extremes ? value * (is_double ? 0x1p-1060 : 0x1p-150) : value;
    case 8: return has_extremes ? value * (is_double ? 0x1p900 : 0x1p80) : value;
    default: return value;
    }
}

static double get_real(const void *reals, int index, bool is_double)
{
    return is_double ? ((const double *)reals)[index] : ((const float *)reals)[index];
}

static void check_sums(const void *sums, int count, bool is_double, bool has_extremes)
{
    for (int i = 0; i < count; i += count > 50000 ? 7 : 1) {
        long double sum = -0.0, absolute_sum = 0;
        for (int from = 0; from < rank_count; from++) {
            double value = get_term(from, i, is_double, has_extremes);
            sum += is_double ? value : (float)value;
            absolute_sum += fabs(value);
        }
        double actual = get_real(sums, i, is_double);
        double tolerance = (rank_count - 0.9) * (is_double ? DBL_EPSILON : FLT_EPSILON) / 2;
        if (isnan(sum) || isinf(sum) || i % 23 <= 6)
            CHECK(i % 23 == 0 || actual == sum || (isnan(actual) && isnan(sum)));
        if (sum == 0) CHECK(!signbit(actual) == !signbit(sum));
        if (isfinite(sum)) CHECK(fabsl(actual - sum) <= tolerance * absolute_sum);
    }
}

static void check_other_calls(char *terms, const char *sums, int count, MPI_Datatype type, MPI_Op op)
{
    int size;
    int counts[MAX_RANKS];
    int start = 0;
    int root = count % rank_count;

    TUTTI_ASSERT(rank >= 0 && rank < rank_count && rank_count <= MAX_RANKS);
    MPI_Request request;
    MPI_Type_size(type, &size);

    size_t bytes = (size_t)count * size;
    char *actual = malloc(bytes);
    MPI_Reduce(terms, actual, count, type, op, root, WORLD);
    CHECK(rank != root || !memcmp(actual, sums, bytes));

    for (int other = 0, remaining = count; other < rank_count; other++) {
        counts[other] = other == 1 ? 0 : remaining / 3;
        if (other + 1 == rank_count) counts[other] = remaining;
        remaining -= counts[other];
        start += other < rank ? counts[other] : 0;
    }

    memcpy(actual, terms, bytes);
    MPI_Reduce_scatter(MPI_IN_PLACE, actual, counts, type, op, WORLD);
    CHECK(!memcmp(actual, sums + (size_t)start * size, (size_t)counts[rank] * size));

    size_t block_bytes = bytes / rank_count;
    if (count % rank_count == 0) MPI_Reduce_scatter_block(terms, actual, count / rank_count, type, op, WORLD);
    CHECK(count % rank_count || !memcmp(actual, sums + rank * block_bytes, block_bytes));

    if (!getenv("SUMS_BLOCKING")) {
        memcpy(actual, terms, bytes);
        MPI_Iallreduce(MPI_IN_PLACE, actual, count, type, op, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(!memcmp(actual, sums, bytes));
    }

    free(actual);
}

static void delay_one_rank(void)
{
    static int call_count;
    call_count++;
    if (getenv("SUMS_LATE") && rank == call_count % rank_count) usleep(30000);
}

/* Returns `digest` updated with the result. The floating-point traps, flags and rounding mode differ between ranks,
 * and must neither affect the result nor change. */
static uint64_t run_reduction(int real_count, bool is_double, bool is_complex, MPI_Op op, uint64_t digest)
{
    MPI_Datatype types[] = {MPI_FLOAT, MPI_DOUBLE, MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX};
    size_t bytes = real_count * (is_double ? sizeof(double) : sizeof(float));
    char *terms = malloc(2 * bytes);
    char *sums = terms + bytes;
    bool has_extremes = real_count % 4;

    for (int i = 0; i < real_count; i++) {
        if (is_double)
            ((double *)terms)[i] = get_term(rank, i, is_double, has_extremes);
        else
            ((float *)terms)[i] = (float)get_term(rank, i, is_double, has_extremes);
    }

    int count = real_count / (1 + is_complex);
    int traps = FE_INVALID | FE_OVERFLOW | FE_UNDERFLOW | FE_DIVBYZERO;
    feclearexcept(FE_ALL_EXCEPT);
    fesetround(rank % 2 ? FE_UPWARD : FE_TONEAREST);
    feenableexcept(rank ? traps : 0);
    delay_one_rank();
    MPI_Allreduce(terms, sums, count, types[2 * is_complex + is_double], op, WORLD);
    check_other_calls(terms, sums, count, types[2 * is_complex + is_double], op);
    CHECK(!fetestexcept(traps));
    fesetenv(FE_DFL_ENV);
    if (op == MPI_SUM) check_sums(sums, real_count, is_double, has_extremes);
    digest = XXH64(sums, bytes, digest);

    free(terms);
    return digest;
}

/* Each rank computes one slice of `expected`, because an element needs the terms of all ranks. */
static void compute_expected_bits(char *expected, uint64_t seed, int real_count, size_t size, int operation)
{
    TUTTI_ASSERT(rank >= 0 && rank < rank_count && rank_count <= MAX_RANKS);
    int counts[MAX_RANKS] = {};
    int starts[MAX_RANKS] = {};
    for (int other = 0; other < rank_count; other++) {
        starts[other] = real_count * other / rank_count;
        counts[other] = real_count * (other + 1) / rank_count - starts[other];
    }

    for (int i = starts[rank]; i < starts[rank] + counts[rank]; i++)
        store_bits(expected, i, size, get_expected_bits(seed, i, rank_count, size, operation));

    MPI_Datatype type = size == sizeof(uint64_t) ? MPI_UINT64_T : MPI_UINT32_T;
    PMPI_Allgatherv(MPI_IN_PLACE, 0, type, expected, counts, starts, type, WORLD);
}

static void check_nan_payloads(int real_count, bool is_double, bool is_complex, int operation)
{
    MPI_Datatype types[] = {MPI_FLOAT, MPI_DOUBLE, MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX};
    MPI_Op ops[] = {[EXPECT_SUM] = MPI_SUM, [EXPECT_MAX] = MPI_MAX, [EXPECT_MIN] = MPI_MIN};
    size_t size = is_double ? sizeof(double) : sizeof(float);
    size_t bytes = real_count * size;
    char *terms = malloc(3 * bytes);
    char *results = terms + bytes;
    char *expected = results + bytes;
    uint64_t seed = real_count;
    for (int i = 0; i < real_count; i++) store_bits(terms, i, size, draw_term_bits(seed, i, rank, rank_count, size));
    compute_expected_bits(expected, seed, real_count, size, operation);

    int count = real_count / (1 + is_complex);
    feenableexcept(FE_INVALID);
    delay_one_rank();
    MPI_Allreduce(terms, results, count, types[2 * is_complex + is_double], ops[operation], WORLD);
    CHECK(!memcmp(results, expected, bytes));
    check_other_calls(terms, expected, count, types[2 * is_complex + is_double], ops[operation]);
    fesetenv(FE_DFL_ENV);
    free(terms);
}

int main(int argc, char **argv)
{
    static const int lengths[] = {2, 50, 330, 1680, 8190, 16800, 67202, 840000};
    enum { REPEAT_COUNT = 20 };

    uint64_t digest = 0, root_digest;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &rank_count);

    for (int i = 0; i < TUTTI_COUNT(lengths) - (argc < 2); i++)
        for (int is_double = 0; is_double < 2; is_double++) {
            uint64_t previous_digest = digest;
            digest = run_reduction(lengths[i], is_double, i % 3 == 1, MPI_SUM, previous_digest);
            for (int remaining = getenv("SUMS_AGAIN") ? REPEAT_COUNT : 0; remaining; remaining--)
                CHECK(run_reduction(lengths[i], is_double, i % 3 == 1, MPI_SUM, previous_digest) == digest);
            if (i % 2) digest = run_reduction(lengths[i], is_double, false, is_double ? MPI_MIN : MPI_MAX, digest);
            check_nan_payloads(lengths[i], is_double, i % 3 == 0, EXPECT_SUM);
            if (i % 3 == 0) check_nan_payloads(lengths[i], is_double, false, is_double ? EXPECT_MAX : EXPECT_MIN);
        }

    root_digest = digest;
    PMPI_Bcast(&root_digest, 1, MPI_UINT64_T, 0, WORLD);
    CHECK(root_digest == digest);
    if (!rank) printf("%016llx\n", (unsigned long long)digest);
    return MPI_Finalize();
}
