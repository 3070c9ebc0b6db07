/* Evaluating a round: the statistics of its candidates, the change of incumbent, and what the round has lost. */
#include "autotune/tuner.h"

#include "util/assertion.h"

constexpr double MIN_RELATIVE_VARIANCE = 0.05 * 0.05; /* calls vary this much, even if the first few do not show it */

/* To take over, a challenger must lead by MIN_GAIN plus SIGNIFICANT_ERRORS standard errors. */
constexpr double MIN_GAIN = 0.02;
constexpr double SIGNIFICANT_ERRORS = 2.5;
constexpr int MIN_WIN_COUNT = 2;

/* The weight that earlier samples keep in each round, normally and if they are out of date. */
constexpr double DECAY_FACTOR = 0.85;
constexpr double INCUMBENT_DECAY_FACTOR = 0.75;
constexpr double STALE_DECAY_FACTOR = 0.1;

int tutti_tuner_add_candidate(tutti_tuner *tuner, double relative_cost, double timeout_seconds)
{
    if (tuner->candidate_count == TUTTI_MAX_CANDIDATES) return TUTTI_NO_CANDIDATE;

    int index = tuner->candidate_count++;
    tuner->candidates[index] = (tutti_candidate_statistics){relative_cost, .timeout_seconds = timeout_seconds};
    return index;
}

static double get_error(const tutti_tuner *tuner, const tutti_timing_statistics *times)
{
    double prior_variance = tutti_statistics_get_relative_variance(&tuner->incumbent_times);
    return tutti_statistics_get_error(times, MAX(prior_variance, MIN_RELATIVE_VARIANCE));
}

/* The standard error of the difference between a candidate's mean and its baseline's. */
static double get_difference_error(const tutti_tuner *tuner, const tutti_candidate_statistics *candidate)
{
    double error = get_error(tuner, &candidate->times);
    double baseline_error = get_error(tuner, &candidate->baseline);
    return sqrt(error * error + baseline_error * baseline_error);
}

static double get_min_mean(const tutti_timing_statistics *times, double error)
{
    double mean = tutti_statistics_get_mean(times);
    return MAX(mean - error, mean / TUTTI_MAX_ROUND_CALLS);
}

double tutti_tuner_get_min_incumbent_mean(const tutti_tuner *tuner)
{
    return get_min_mean(&tuner->incumbent_times, get_error(tuner, &tuner->incumbent_times));
}

double tutti_tuner_get_time_ratio(const tutti_tuner *tuner, int index)
{
    const tutti_candidate_statistics *candidate = &tuner->candidates[index];
    if (index == tuner->incumbent) return 1;
    if (candidate->round_count == 0) return 0;
    return tutti_statistics_get_mean(&candidate->times) / tutti_statistics_get_mean(&candidate->baseline);
}

double tutti_tuner_get_min_time_ratio(const tutti_tuner *tuner, int index)
{
    const tutti_candidate_statistics *candidate = &tuner->candidates[index];
    TUTTI_ASSERT(candidate->round_count > 0);
    double min_mean = get_min_mean(&candidate->times, get_difference_error(tuner, candidate));
    return min_mean / tutti_statistics_get_mean(&candidate->baseline);
}

/* Leaves out the first of several calls, which the change of candidate still slows down. */
static tutti_timing_statistics summarize_samples(const tutti_timing *samples, int count)
{
    int skipped_count = count > 2 ? 1 + count / 6 : 0;
    tutti_timing_statistics statistics = {};
    for (int i = skipped_count; i < count; i++) tutti_statistics_add(&statistics, samples[i]);
    return statistics;
}

static void forget_times(tutti_candidate_statistics *candidate)
{
    *candidate = (tutti_candidate_statistics){candidate->relative_cost, candidate->timeout_seconds,
                                              .last_trial_call = candidate->last_trial_call};
}

/* Returns 1 if `times` are significantly slower than the reference, -1 if they are significantly faster, or else 0. */
static int compare_with_reference(const tutti_tuner *tuner, const tutti_timing_statistics *times)
{
    double mean = tutti_statistics_get_mean(times);
    double error = get_error(tuner, times);
    if (mean - error >= TUTTI_SIGNIFICANT_RATIO * tuner->reference_mean) return 1;
    return TUTTI_SIGNIFICANT_RATIO * (mean + error) <= tuner->reference_mean ? -1 : 0;
}

/* Starts all comparisons again, from the incumbent's `times`. */
static void reset_comparisons(tutti_tuner *tuner, const tutti_timing_statistics *times)
{
    tuner->incumbent_times = *times;
    tuner->reference_mean = tutti_statistics_get_mean(times);
    tuner->last_deviation = 0;
    tuner->next_challenger = TUTTI_NO_CANDIDATE;
    for (int i = 0; i < tuner->candidate_count; i++) {
        forget_times(&tuner->candidates[i]);
        tuner->candidates[i].last_trial_call = MIN(tuner->candidates[i].last_trial_call, 1);
    }
}

/* If the incumbent is significantly slower or faster in two rounds in a row, the network has changed. */
static void add_incumbent_times(tutti_tuner *tuner, const tutti_timing_statistics *times)
{
    bool is_first = tutti_statistics_is_empty(&tuner->incumbent_times);
    int deviation = is_first ? 0 : compare_with_reference(tuner, times);
    if (is_first || (deviation != 0 && deviation == tuner->last_deviation)) {
        reset_comparisons(tuner, times);
        return;
    }

    tuner->last_deviation = deviation;
    tutti_statistics_merge(&tuner->incumbent_times, INCUMBENT_DECAY_FACTOR, times);
}

/* A first round may have been lost to a cold start. Later, a clear win after losses shows that the network has changed.
 */
static bool are_times_stale(const tutti_tuner *tuner, int index, double fresh_ratio)
{
    const tutti_candidate_statistics *candidate = &tuner->candidates[index];
    if (candidate->round_count == 0 || candidate->win_count > 0) return false;
    if (candidate->round_count == 1) return true;
    return TUTTI_SIGNIFICANT_RATIO * fresh_ratio < MIN(tutti_tuner_get_min_time_ratio(tuner, index), 1);
}

static void add_comparison(tutti_tuner *tuner, int index, const tutti_timing_statistics *times,
                           const tutti_timing_statistics *baseline)
{
    tutti_candidate_statistics *candidate = &tuner->candidates[index];
    double ratio = tutti_statistics_get_mean(times) / tutti_statistics_get_mean(baseline);
    double decay = are_times_stale(tuner, index, ratio) ? STALE_DECAY_FACTOR : DECAY_FACTOR;

    tutti_statistics_merge(&candidate->times, decay, times);
    tutti_statistics_merge(&candidate->baseline, decay, baseline);
    candidate->round_count++;
    candidate->win_count = ratio < 1 ? candidate->win_count + 1 : 0;
}

static bool has_significant_lead(const tutti_tuner *tuner, const tutti_candidate_statistics *challenger)
{
    double margin = SIGNIFICANT_ERRORS * get_difference_error(tuner, challenger);
    double limit = (1 - MIN_GAIN) * tutti_statistics_get_mean(&challenger->baseline);
    return challenger->win_count >= MIN_WIN_COUNT && tutti_statistics_get_mean(&challenger->times) + margin < limit;
}

/* An incumbent keeps its position only while it measures faster than what it has replaced. */
static bool should_switch(const tutti_tuner *tuner, int challenger)
{
    if (tuner->always_switches || has_significant_lead(tuner, &tuner->candidates[challenger])) return true;

    bool was_replaced = challenger == 0 || challenger == tuner->replaced;
    return was_replaced && tutti_tuner_get_time_ratio(tuner, challenger) < 1;
}

/* The two candidates exchange their roles in the comparison, and all other baselines are converted to the winner. */
static void switch_incumbent(tutti_tuner *tuner, int challenger)
{
    tutti_candidate_statistics *winner = &tuner->candidates[challenger];
    tutti_candidate_statistics *loser = &tuner->candidates[tuner->incumbent];
    double ratio = tutti_tuner_get_time_ratio(tuner, challenger);
    for (int i = 0; i < tuner->candidate_count; i++) {
        if (i != challenger) tutti_statistics_scale(&tuner->candidates[i].baseline, ratio);
        tuner->candidates[i].win_count = 0;
    }

    loser->times = winner->baseline;
    loser->baseline = winner->times;
    loser->round_count = winner->round_count;
    loser->last_trial_call = winner->last_trial_call;

    bool is_reverted = challenger == tuner->replaced;
    tuner->replaced = is_reverted ? 0 : tuner->incumbent;
    tuner->incumbent = challenger;
    tuner->incumbent_times = winner->times;
    tuner->last_deviation = 0;
    tuner->reference_mean = tutti_statistics_get_mean(&winner->times);
    forget_times(winner);
}

/* Nothing is compared if no call of the incumbent fell into the round, or if those calls were unusually slow, since
 * the cause may have begun after the challenger's calls. */
static void evaluate_challenger(tutti_tuner *tuner, const tutti_timing *samples,
                                const tutti_timing_statistics *baseline)
{
    int challenger = tuner->round.challenger;
    tuner->candidates[challenger].last_trial_call = tuner->round.start + 1;
    tuner->next_challenger = TUTTI_NO_CANDIDATE;
    if (tutti_statistics_is_empty(baseline) || (tuner->last_deviation > 0 && !tuner->always_switches)) return;

    tutti_timing_statistics times = summarize_samples(samples, tuner->round.challenger_call_count);
    add_comparison(tuner, challenger, &times, baseline);
    if (should_switch(tuner, challenger)) switch_incumbent(tuner, challenger);
}

static double compute_challenger_loss(const tutti_tuner *tuner, const tutti_timing *samples)
{
    double incumbent_mean = tutti_statistics_get_mean(&tuner->incumbent_times);
    double seconds = 0;
    for (int i = 0; i < tuner->round.challenger_call_count; i++)
        seconds += samples[i].seconds - samples[i].predicted_seconds * incumbent_mean;
    return MAX(seconds, 0);
}

void tutti_tuner_evaluate_round(tutti_tuner *tuner, const tutti_timing *samples, double sync_seconds)
{
    const tutti_trial_round *round = &tuner->round;
    TUTTI_ASSERT(round->call_count > 0 && round->challenger != tuner->incumbent);

    int incumbent_call_count = round->call_count - round->challenger_call_count;
    tutti_timing_statistics baseline = summarize_samples(samples + round->challenger_call_count, incumbent_call_count);
    if (incumbent_call_count > 0) add_incumbent_times(tuner, &baseline);

    double budget = tutti_trial_get_budget(tuner, round->challenger);
    double lost_seconds = compute_challenger_loss(tuner, samples) + sync_seconds;
    if (round->challenger != TUTTI_NO_CANDIDATE) evaluate_challenger(tuner, samples, &baseline);

    tuner->predicted_seconds = 0;
    for (int i = 0; i < round->call_count; i++)
        tuner->predicted_seconds += samples[i].predicted_seconds / round->call_count;
    tuner->call_seconds = tuner->predicted_seconds * tutti_tuner_get_min_incumbent_mean(tuner);
    tuner->sync_seconds = sync_seconds;

    tuner->lost_seconds += lost_seconds;
    tuner->amortized_until_call += lost_seconds / tuner->call_seconds / budget;
}
