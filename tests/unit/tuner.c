/* The tuner on simulated times. Candidate 0 is predicted to take one second. */
#include "autotune/tuner.h"
#include "autotune/trial_window.h"
#include "util/random.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

constexpr int NATIVE = 1;
constexpr int SEED_COUNT = 200;

typedef struct {
    int candidate_count;
    double costs[TUTTI_MAX_CANDIDATES], seconds[TUTTI_MAX_CANDIDATES];
    double lower_bound_fraction, sync_seconds;
    double noise;                                 /* calls take up to this fraction longer or shorter */
    double stall_fractions[TUTTI_MAX_CANDIDATES]; /* of the calls, which take 200 times as long */
} network;

typedef struct {
    tutti_tuner tuner;
    tutti_timing samples[TUTTI_MAX_ROUND_CALLS];
    tutti_random random;
    uint64_t call_count;
    double load; /* a factor on the times of all candidates */
} job;

static job create_job(const network *truth, int seed)
{
    job created = {
        .tuner = {truth->lower_bound_fraction, .next_challenger = TUTTI_NO_CANDIDATE,
                  .round = tutti_trial_get_first_round(truth->sync_seconds)},
        .random = {seed},
        .load = 1,
    };
    for (int i = 0; i < truth->candidate_count; i++) tutti_tuner_add_candidate(&created.tuner, truth->costs[i], 0);
    return created;
}

static void sync_tuner(job *simulated, const network *truth)
{
    tutti_tuner *tuner = &simulated->tuner;
    tutti_tuner_evaluate_round(tuner, simulated->samples, truth->sync_seconds);
    tutti_trial_schedule_round(tuner, simulated->call_count, true);
    assert_true(tuner->round.start >= simulated->call_count);
    assert_in_range(tuner->round.call_count, tuner->round.challenger_call_count + 1, TUTTI_MAX_ROUND_CALLS);

    double gain = tutti_tuner_get_time_ratio(tuner, 0);
    assert_true(gain == 0 || gain >= 1);
}

/* Returns the mean time of `call_count` further calls, including their syncs. */
static double run_calls(job *simulated, const network *truth, int call_count)
{
    const tutti_trial_round *round = &simulated->tuner.round;
    double total_seconds = 0;
    for (int i = 0; i < call_count; i++) {
        if (simulated->call_count == round->start + round->call_count) {
            total_seconds += truth->sync_seconds;
            sync_tuner(simulated, truth);
        }

        uint64_t index = simulated->call_count - round->start;
        int candidate = index < (uint64_t)round->challenger_call_count ? round->challenger : simulated->tuner.incumbent;
        double deviation = truth->noise * (2 * tutti_random_unit(&simulated->random) - 1);
        double seconds = simulated->load * truth->seconds[candidate] * (1 + deviation);
        if (tutti_random_unit(&simulated->random) < truth->stall_fractions[candidate]) seconds *= 200;

        if (index < (uint64_t)round->call_count) simulated->samples[index] = (tutti_timing){seconds, 1};
        total_seconds += seconds;
        simulated->call_count++;
    }
    return total_seconds / call_count;
}

static const network WELL_MODELLED = {
    7, {1, 3, 1.02, 1.1, 1.5, 2, 1}, {1, 6, 1.1, 1.3, 1.6, 3, 1.05}, 0.95, 0.02, .noise = 0.05};

static void test_trials_cost_little_if_the_model_is_right(void **)
{
    for (int seed = 0; seed < SEED_COUNT; seed++) {
        job simulated = create_job(&WELL_MODELLED, seed);
        assert_true(run_calls(&simulated, &WELL_MODELLED, 100) < 1.05);
        run_calls(&simulated, &WELL_MODELLED, 900);
        assert_true(run_calls(&simulated, &WELL_MODELLED, 10000) < 1.02);
    }
}

static void test_a_wrong_model_is_soon_overruled(void **)
{
    for (int seed = 0; seed < SEED_COUNT; seed++) {
        double scale = seed % 2 ? 0.01 : 100; /* the rates in the file are too low, or too high */
        network truth = {6, {1, 9, 1.1, 1.2, 1.5, 2}, {3.7, 1, 3, 4, 0.8, 2}, 0.9, 0.02 * scale, .noise = 0.05};
        for (int i = 0; i < truth.candidate_count; i++) truth.seconds[i] *= scale;

        job simulated = create_job(&truth, seed);
        simulated.tuner.has_given_rates = true;
        assert_true(run_calls(&simulated, &truth, 300) < 1.15 * truth.seconds[NATIVE]);
        assert_int_equal(simulated.tuner.incumbent, 4);
    }
}

/* A call beats its lower bound if it omits zeros, and misses it by far if its ranks share cores. */
static void test_far_slower_candidates_wait_although_the_prediction_is_off(void **)
{
    static const double scales[] = {0.5, 2};
    for (int seed = 0; seed < SEED_COUNT; seed++) {
        network truth = {3, {1, 8, 5}, {1, 10, 5}, 0.95, 0.02, .noise = 0.05};
        for (int i = 0; i < truth.candidate_count; i++) truth.seconds[i] *= scales[seed % 2];

        job simulated = create_job(&truth, seed);
        assert_true(run_calls(&simulated, &truth, 50) < 1.05 * truth.seconds[0]);
    }
}

static void test_a_change_of_the_network_is_followed(void **)
{
    for (int seed = 0; seed < SEED_COUNT; seed++) {
        network changed = WELL_MODELLED;
        changed.seconds[0] = changed.seconds[2] = changed.seconds[6] = 2.5;

        job simulated = create_job(&WELL_MODELLED, seed);
        run_calls(&simulated, &WELL_MODELLED, 1000);
        run_calls(&simulated, &changed, 400);
        assert_int_equal(simulated.tuner.incumbent, 3);
        run_calls(&simulated, &WELL_MODELLED, 3000);
        assert_true(WELL_MODELLED.seconds[simulated.tuner.incumbent] < 1.06);
    }
}

static void test_short_noisy_calls_end_with_a_fast_candidate(void **)
{
    static const network truth = {5, {1, 1.2, 1.1, 1.3, 2}, {1.5, 1.3, 2, 1, 3}, 0.05, 3, .noise = 0.6};
    for (int seed = 0; seed < SEED_COUNT; seed++) {
        job simulated = create_job(&truth, seed);
        assert_true(run_calls(&simulated, &truth, 100) < 1.2 * truth.seconds[0]);
        run_calls(&simulated, &truth, 5000);
        assert_true(run_calls(&simulated, &truth, 5000) < 1.1);
    }
}

static void test_frequent_stalls_count_and_rare_ones_do_not(void **)
{
    network frequent = {2, {1, 1.3}, {1, 1.5}, 0.05, 3, 0.1, .stall_fractions = {0.2}};
    network rare = frequent;
    rare.stall_fractions[0] = rare.stall_fractions[1] = 0.002;

    int right_count = 0;
    for (int seed = 0; seed < SEED_COUNT; seed++) {
        job first = create_job(&frequent, seed), second = create_job(&rare, seed);
        run_calls(&first, &frequent, 3000);
        run_calls(&second, &rare, 3000);
        right_count += (first.tuner.incumbent == NATIVE) + (second.tuner.incumbent == 0);
    }
    assert_true(right_count > 0.97 * 2 * SEED_COUNT);
}

/* All candidates are equally fast, on a machine whose load changes fivefold in phases. */
static void test_noise_and_changing_load_seldom_cause_a_switch(void **)
{
    network truth = {6, {1, 1.1, 1.1, 1.2, 1.2, 1.3}, {1, 1, 1, 1, 1, 1}, 0.05, 3, .noise = 0.8};
    for (int i = 0; i < truth.candidate_count; i++) truth.stall_fractions[i] = 0.005;

    int switched_count = 0;
    for (int seed = 0; seed < SEED_COUNT; seed++) {
        job simulated = create_job(&truth, seed);
        for (int phase = 0; phase < 20; phase++) {
            simulated.load = 1 + 4 * tutti_random_unit(&simulated.random);
            run_calls(&simulated, &truth, 1 + tutti_random_below(&simulated.random, 500));
        }
        if (simulated.tuner.incumbent != 0) switched_count++;
    }
    assert_true(switched_count < 0.05 * SEED_COUNT);
}

/* The model is refuted, and the fallback is as slow as a trial is assumed to be at worst. */
static void test_a_short_job_loses_only_a_share_of_its_time(void **)
{
    static const network truth = {2, {1, 1.5}, {3, 3.75}, 0.9, 3, .noise = 0};
    for (int call_count = 1; call_count < 100; call_count++) {
        job simulated = create_job(&truth, 0);
        assert_true(run_calls(&simulated, &truth, call_count) <= 1.2 * truth.seconds[0]);
    }
}

/* One call in a hundred is of the class, and the next round is to start ten of those later. */
static void test_a_window_follows_a_rare_call_and_bounds_its_challenger(void **)
{
    tutti_trial_window window = {};
    for (uint64_t call_count = 20; call_count <= 200; call_count += 20)
        tutti_trial_window_move(&window, &(tutti_trial_round){call_count + 10, NATIVE, 3, 6}, 100 * call_count,
                                call_count, false);
    assert_int_equal(window.start, 21000);
    assert_int_equal(window.change, 21000 + TUTTI_MAX_ROUND_CALLS / 2);
    assert_int_equal(window.end, 21600);

    tutti_trial_window_move(&window, &(tutti_trial_round){230, NATIVE, 3, 6}, 20020, 220, false);
    assert_int_equal(window.start, 20030);
    assert_int_equal(window.change, 20033);

    window.stride = 100;
    tutti_trial_window_move(&window, &(tutti_trial_round){230, NATIVE, 3, 6}, 21020, 230, true);
    assert_in_range(window.change - window.start, 100, 101);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_trials_cost_little_if_the_model_is_right),
        cmocka_unit_test(test_a_wrong_model_is_soon_overruled),
        cmocka_unit_test(test_far_slower_candidates_wait_although_the_prediction_is_off),
        cmocka_unit_test(test_a_change_of_the_network_is_followed),
        cmocka_unit_test(test_short_noisy_calls_end_with_a_fast_candidate),
        cmocka_unit_test(test_frequent_stalls_count_and_rare_ones_do_not),
        cmocka_unit_test(test_noise_and_changing_load_seldom_cause_a_switch),
        cmocka_unit_test(test_a_short_job_loses_only_a_share_of_its_time),
        cmocka_unit_test(test_a_window_follows_a_rare_call_and_bounds_its_challenger),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
