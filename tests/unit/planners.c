/* Verifies every algorithm's schedules on seeded random clusters, placements, roots and sizes. */
#include "unit/planning.h"

constexpr int CLUSTER_COUNT = 2000;
constexpr int SMALL_RANK_COUNT = 14;
constexpr int MAX_RANKS = 600;

typedef struct {
    size_t blocks[MAX_RANKS];
    size_t matrix[MAX_RANKS][2 * MAX_RANKS];
    const size_t *rows[MAX_RANKS];
} block_sizes;

static size_t draw_block_bytes(tutti_random *random, size_t element_bytes)
{
    int octile = tutti_random_below(random, 8);
    if (octile < 2) return 0;
    return element_bytes * (1 + tutti_random_below(random, octile == 7 ? 40 : 4));
}

static tutti_problem create_random_problem(tutti_random *random, const tutti_layout *layout,
                                           tutti_collective collective, block_sizes *sizes)
{
    const tutti_collective_traits *traits = &tutti_collectives[collective];
    size_t element_bytes = 1, element_count = 1;
    if (collective != TUTTI_BARRIER) {
        element_bytes = (size_t[]){4, 12, 100, 8192}[tutti_random_below(random, 4)];
        element_count = 1 + tutti_random_below(random, traits->shape == TUTTI_VECTOR ? 90 : 4);
    }

    int rank_count = layout->rank_count;
    int root = traits->is_rooted ? tutti_random_below(random, rank_count) : 0;
    tutti_problem problem = {collective, layout, root, element_count * element_bytes, .element_bytes = element_bytes};
    if (traits->has_variable_blocks && traits->shape == TUTTI_BLOCKS) {
        for (int rank = 0; rank < rank_count; rank++) sizes->blocks[rank] = draw_block_bytes(random, element_bytes);
        sizes->blocks[tutti_random_below(random, rank_count)] += element_bytes;
        problem.block_bytes = sizes->blocks;
    } else if (traits->has_variable_blocks) {
        for (int from = 0; from < rank_count; from++) {
            sizes->rows[from] = sizes->matrix[from];
            for (int to = 0; to < rank_count; to++) {
                size_t bytes =
                    tutti_problem_get_pair_bytes(&problem, from, to) ? draw_block_bytes(random, element_bytes) : 0;
                sizes->matrix[from][to] = bytes;
                sizes->matrix[to][rank_count + from] = bytes;
            }
        }
        problem.rows = sizes->rows;
    }
    return problem;
}

/* A rank is given only its own row, as in a job. */
static tutti_schedule build_rank_schedule(tutti_problem problem, const tutti_choice *choice, int rank)
{
    const size_t *known_rows[MAX_RANKS] = {0};
    if (problem.rows) {
        known_rows[rank] = problem.rows[rank];
        problem.rows = known_rows;
    }

    tutti_schedule schedule;
    assert_ok(tutti_schedule_build(&problem, choice, rank, &schedule, &error));

    size_t staging_bytes = 0;
    for (int i = 0; i < schedule.stream_count; i++)
        if (!tutti_layout_is_same_host(problem.layout, rank, schedule.steps[schedule.streams[i].first_step].peer))
            staging_bytes += schedule.streams[i].reduces * schedule.window * schedule.streams[i].segment_bytes;

    assert_true(staging_bytes <= TUTTI_MAX_STAGING_BYTES && schedule.scratch_bytes <= TUTTI_MAX_SCRATCH_BYTES);
    return schedule;
}

/* Verifies `algorithm` on one random problem. Returns false if it does not apply. */
static bool verify_algorithm(tutti_random *random, const tutti_layout *layout, const tutti_algorithm *algorithm,
                             int seed)
{
    if (algorithm->constraints) return false; /* no override selects it; tests/mpi/sums.c covers those */

    tutti_collective collective;
    do collective = tutti_random_below(random, TUTTI_COLLECTIVE_COUNT);
    while (!tutti_algorithm_supports(algorithm, collective));

    static block_sizes sizes;
    tutti_problem problem = create_random_problem(random, layout, collective, &sizes);
    if (!algorithm->is_unaggregated) problem.rows = nullptr; /* the caller then uses slots of one size */
    tutti_override override = {true, algorithm, {0}};
    for (int i = 0; i < 2; i++) override.parameters[i] = algorithm->variants[0][i] ? tutti_random_below(random, 6) : 0;
    tutti_problem canonical = tutti_problem_canonicalize(&problem);
    tutti_choice choice;
    assert_ok(tutti_algorithm_choose(&canonical, &override, &choice, nullptr, &error));
    if (choice.algorithm != algorithm) return false;

    /* Any tree inside the hosts must be correct, not only the cheapest. */
    if (tutti_random_below(random, 2)) {
        choice.fanout = 1 + tutti_random_below(random, 4);
        choice.stripe_count =
            1 + tutti_random_below(random, tutti_layout_count_ranks(layout, layout->largest_host) + 1);
    }

    tutti_schedule *schedules = calloc(layout->rank_count, sizeof *schedules);
    for (int rank = 0; rank < layout->rank_count; rank++) schedules[rank] = build_rank_schedule(problem, &choice, rank);
    tutti_error error;
    if (tutti_schedules_verify(&problem, schedules, &error))
        fail_msg("seed %d, %s=%s on %d ranks: %s", seed, tutti_problem_get_traits(&problem)->name,
                 tutti_choice_format(&choice).text, layout->rank_count, error.message);
    free_schedules(schedules, layout->rank_count);
    return true;
}

static void test_schedules_are_correct(void **)
{
    int verified_counts[TUTTI_MAX_ALGORITHMS] = {0};
    for (int seed = 0; seed < CLUSTER_COUNT; seed++) {
        tutti_random random = {seed};
        tutti_layout layout = create_random_layout(&random, SMALL_RANK_COUNT);
        bind_ranks(&layout, 1 + seed % 2, 1 + seed % 3, &random);
        for (int i = 0; i < tutti_algorithm_count; i++)
            verified_counts[i] += verify_algorithm(&random, &layout, &tutti_algorithms[i], seed);
        tutti_layout_free(&layout);
    }

    for (int i = 0; i < tutti_algorithm_count; i++)
        if (!tutti_algorithms[i].constraints && verified_counts[i] < CLUSTER_COUNT / 2)
            fail_msg("%s applied only %d times", tutti_algorithms[i].name, verified_counts[i]);
}

/* At this scale, phases wrap around and costs come from a sample of the ranks. */
static void test_schedules_are_correct_on_hundreds_of_ranks(void **)
{
    static const int shapes[][2] = {{1, 128}, {1, 97}, {2, 256}, {3, 200}, {4, 530}, {7, 130}, {40, 160}, {150, 180}};

    int verified_counts[TUTTI_MAX_ALGORITHMS] = {0};
    for (int seed = 0; seed < TUTTI_COUNT(shapes); seed++) {
        tutti_random random = {seed};
        tutti_layout layout = create_random_layout_with(&random, shapes[seed][0], shapes[seed][1]);
        bind_ranks(&layout, 2, 1 + seed % 8, seed % 2 ? &random : nullptr);
        for (int i = 0; i < tutti_algorithm_count; i++)
            verified_counts[i] += verify_algorithm(&random, &layout, &tutti_algorithms[i], seed);
        tutti_layout_free(&layout);
    }

    for (int i = 0; i < tutti_algorithm_count; i++)
        if (!tutti_algorithms[i].constraints && !verified_counts[i])
            fail_msg("%s never applied", tutti_algorithms[i].name);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_schedules_are_correct),
                                       cmocka_unit_test(test_schedules_are_correct_on_hundreds_of_ranks)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
