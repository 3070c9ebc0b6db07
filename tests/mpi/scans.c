/* Scan and Exscan: the bits of floating-point results, passes, types with gaps, and who waits for whom. */
#include "mpi/scenario.h"

#include "util/random.h"

#include <math.h>

constexpr int LONG_COUNT = 600000; /* of doubles; it takes two passes */
constexpr double UNTOUCHED = -7;

static double terms[LONG_COUNT], results[LONG_COUNT];

/* The magnitudes differ so much that another order of additions gives other bits. */
static double get_term(int source, int index)
{
    tutti_random random = {(uint64_t)source * LONG_COUNT + index};
    double fraction = tutti_random_unit(&random) - 0.5;
    return ldexp(fraction, (int)tutti_random_below(&random, 40));
}

static void check_sequential_sums(int count, bool is_exclusive, bool is_in_place, bool is_blocking)
{
    for (int i = 0; i < count; i++) {
        terms[i] = get_term(rank, i);
        results[i] = is_in_place ? terms[i] : UNTOUCHED;
    }

    const void *input = is_in_place ? MPI_IN_PLACE : terms;
    MPI_Request request = MPI_REQUEST_NULL;
    if (is_blocking)
        (is_exclusive ? MPI_Exscan : MPI_Scan)(input, results, count, MPI_DOUBLE, MPI_SUM, WORLD);
    else
        (is_exclusive ? MPI_Iexscan : MPI_Iscan)(input, results, count, MPI_DOUBLE, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker): it may be null

    for (int i = 0; i < count; i += 7) {
        double expected = is_exclusive && rank == 0 && !is_in_place ? UNTOUCHED : get_term(0, i);
        for (int source = 1; source < rank + !is_exclusive; source++) expected += get_term(source, i);
        CHECK(results[i] == expected);
    }
}

static void sequential_sums(void)
{
    for (int variant = 0; variant < 8; variant++) check_sequential_sums(20000, variant & 1, variant & 2, variant & 4);
    check_sequential_sums(LONG_COUNT, false, false, true);
    check_sequential_sums(LONG_COUNT, true, true, true);
}

static void padded_pairs(void)
{
    constexpr int COUNT = 1000;
    struct {
        short value, padding;
        int rank;
    } pairs[COUNT];

    for (int is_exclusive = 0; is_exclusive < 2; is_exclusive++) {
        for (int i = 0; i < COUNT; i++)
            pairs[i] = (typeof(*pairs)){(short)(i % rank_count == rank), (short)-rank, rank};
        (is_exclusive ? MPI_Exscan : MPI_Scan)(MPI_IN_PLACE, pairs, COUNT, MPI_SHORT_INT, MPI_MAXLOC, WORLD);

        int last_rank = MAX(rank - is_exclusive, 0);
        for (int i = 0; i < COUNT; i++) {
            bool has_maximum = i % rank_count <= last_rank;
            CHECK(pairs[i].value == has_maximum && pairs[i].padding == -rank);
            CHECK(pairs[i].rank == (has_maximum ? i % rank_count : 0));
        }
    }
}

/* Each rank enters only after its predecessor has returned. */
static void no_rank_waits_for_a_higher_one(void)
{
    for (int call = 0; call < 20; call++) {
        int term = rank + call, sum = 0;
        if (rank > 0) MPI_Recv(nullptr, 0, MPI_INT, rank - 1, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Scan(&term, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        if (rank + 1 < rank_count) MPI_Send(nullptr, 0, MPI_INT, rank + 1, 0, WORLD);
        CHECK(sum == (rank + 1) * call + rank * (rank + 1) / 2);
    }
}

static void short_sum_of_reals(void)
{
    double term = 1, sum = 0;
    MPI_Scan(&term, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    CHECK(sum == rank + 1);
}

/* The calls repeat, so that they take the fast path. */
static void repeated_short_calls(void)
{
    static double term, sum;
    for (int variant = 0; variant < 4; variant++)
        for (int call = 0; call < 100; call++) {
            bool is_exclusive = variant & 1, is_in_place = variant & 2;
            term = rank + call;
            sum = is_in_place ? term : UNTOUCHED;
            (is_exclusive ? MPI_Exscan : MPI_Scan)(is_in_place ? MPI_IN_PLACE : &term, &sum, 1, MPI_DOUBLE, MPI_SUM,
                                                   WORLD);

            int term_count = rank + !is_exclusive;
            double expected = term_count * (call + (term_count - 1) / 2.0);
            if (term_count == 0) expected = is_in_place ? term : UNTOUCHED;
            CHECK(sum == expected);
        }
}

int main(int argc, char **argv)
{
    static const scenario scenarios[] = {SCENARIO(sequential_sums), SCENARIO(padded_pairs),
                                         SCENARIO(no_rank_waits_for_a_higher_one), SCENARIO(short_sum_of_reals),
                                         SCENARIO(repeated_short_calls)};
    return run_scenarios(scenarios, TUTTI_COUNT(scenarios), argc, argv);
}
