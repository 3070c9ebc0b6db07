/* Planning a tuner's next round: its challenger, its length, and the call at which the budget covers it. */
#include "autotune/tuner.h"

/* The share of the calls' time so far that rounds may lose. The early budget is for the first sync, the first fallback
 * and the confirmation of a large gain. The others apply while the cost model is uncertain, while it holds, and once
 * every candidate has lost. */
constexpr double TRIAL_BUDGET_EARLY = 0.2;
constexpr double TRIAL_BUDGET_UNCERTAIN = 0.05;
constexpr double TRIAL_BUDGET_DEFAULT = 0.02;
constexpr double TRIAL_BUDGET_CONVERGED = 0.005;

/* The expected loss of a challenger's call, in calls. The minimum keeps equal candidates from alternating for ever. */
constexpr double MIN_EXPECTED_LOSS = 0.1;
constexpr double MAX_FALLBACK_LOSS = 1;

constexpr double MAX_STARTUP_ERROR = 3; /* the factor by which the estimated cost of start-ups may be wrong */
constexpr double MAX_UNCONFIRMED_RATIO = 0.9;
constexpr double MAX_CONTENDING_RATIO = 0.96;

constexpr int MIN_FIRST_SYNC_CALL = 3;
constexpr int MIN_MONITOR_INTERVAL = 16;
constexpr int MAX_MONITOR_INTERVAL = 256;
constexpr int MAX_FIRST_TRIAL_CALLS = 4; /* a challenger that has not been tried may be far slower */

/* The very first call creates plans and connections, and is not timed. */
tutti_trial_round tutti_trial_get_first_round(double sync_calls)
{
    int sync_call = (int)MAX(sync_calls / TRIAL_BUDGET_EARLY, MIN_FIRST_SYNC_CALL);
    int call_count = MIN(MAX(sync_call / 2, MIN_FIRST_SYNC_CALL - 1), TUTTI_MAX_ROUND_CALLS);
    return (tutti_trial_round){(uint64_t)(sync_call - call_count), TUTTI_NO_CANDIDATE, .call_count = call_count};
}

static double get_incumbent_cost(const tutti_tuner *tuner)
{
    return tuner->candidates[tuner->incumbent].relative_cost;
}

static bool uses_unmeasured_rates(const tutti_tuner *tuner)
{
    return tuner->has_given_rates && tuner->is_paced;
}

static double get_sync_calls(const tutti_tuner *tuner)
{
    return tuner->sync_seconds / tuner->call_seconds;
}

/* Returns whether the incumbent is faster than the rates of a cluster file allow. Measured rates get no such doubt,
 * because a call also beats its lower bound if it omits zeros, or moves data before its last rank has arrived. */
static bool are_rates_refuted(const tutti_tuner *tuner)
{
    double mean = tutti_statistics_get_mean(&tuner->incumbent_times);
    return tuner->has_given_rates && TUTTI_SIGNIFICANT_RATIO * mean < tuner->lower_bound_fraction;
}

/* Returns whether the rates are refuted, or the incumbent is slower than wrong start-up costs can explain. */
static bool is_model_refuted(const tutti_tuner *tuner)
{
    if (are_rates_refuted(tuner)) return true;

    double bound = tuner->lower_bound_fraction;
    double startups = MAX(get_incumbent_cost(tuner) - bound, 0);
    return tutti_tuner_get_min_incumbent_mean(tuner) > TUTTI_SIGNIFICANT_RATIO * bound + MAX_STARTUP_ERROR * startups;
}

/* Returns the time of a candidate that has not been tried, divided by the incumbent's. */
static double predict_time_ratio(const tutti_tuner *tuner, int index)
{
    if (are_rates_refuted(tuner)) return 1;

    double cost = is_model_refuted(tuner) ? tutti_tuner_get_min_incumbent_mean(tuner) : get_incumbent_cost(tuner);
    return tuner->candidates[index].relative_cost / cost;
}

static bool is_model_uncertain(const tutti_tuner *tuner)
{
    bool is_bound_by_startups = 2 * tuner->lower_bound_fraction < get_incumbent_cost(tuner);
    return uses_unmeasured_rates(tuner) || is_bound_by_startups || is_model_refuted(tuner);
}

/* Returns whether candidate `index` could still prove faster than the incumbent. */
static bool is_contending(const tutti_tuner *tuner, int index)
{
    int round_count = tuner->candidates[index].round_count;
    if (round_count == 0) return true;

    double cold_start_factor = round_count == 1 ? TUTTI_SIGNIFICANT_RATIO : 1;
    return tutti_tuner_get_min_time_ratio(tuner, index) / cold_start_factor < MAX_CONTENDING_RATIO;
}

double tutti_trial_get_budget(const tutti_tuner *tuner, int challenger)
{
    if (challenger == TUTTI_NO_CANDIDATE) return TRIAL_BUDGET_UNCERTAIN;
    if (!is_contending(tuner, challenger)) return TRIAL_BUDGET_CONVERGED;
    return is_model_uncertain(tuner) ? TRIAL_BUDGET_UNCERTAIN : TRIAL_BUDGET_DEFAULT;
}

/* Estimated costs are best cases, so the loss that they predict is doubled. */
static double predict_loss_per_call(const tutti_tuner *tuner, int index)
{
    const tutti_candidate_statistics *candidate = &tuner->candidates[index];
    if (candidate->round_count > 0) return MAX(tutti_tuner_get_min_time_ratio(tuner, index) - 1, MIN_EXPECTED_LOSS);

    double model_loss = 2 * (predict_time_ratio(tuner, index) - 1);
    double timeout_loss = candidate->timeout_seconds / tuner->call_seconds;
    return TUTTI_SIGNIFICANT_RATIO - 1 + MAX(model_loss, timeout_loss);
}

static int limit_call_count(double calls)
{
    return (int)MIN(calls + 1, TUTTI_MAX_ROUND_CALLS / 2.0);
}

/* Enough calls to be worth a sync. */
static double get_base_calls(const tutti_tuner *tuner)
{
    return 4 * get_sync_calls(tuner);
}

/* A close comparison gets more calls as the job goes on, and a challenger that is far behind gets fewer. */
static int count_challenger_calls(const tutti_tuner *tuner, int index, uint64_t past_call_count)
{
    const tutti_candidate_statistics *candidate = &tuner->candidates[index];
    double calls = get_base_calls(tuner);
    if (candidate->round_count == 0)
        return limit_call_count(MIN(calls / MAX(predict_time_ratio(tuner, index), 1), MAX_FIRST_TRIAL_CALLS - 1));

    if (candidate->round_count > 1 && is_contending(tuner, index))
        return limit_call_count(MAX(calls, (double)past_call_count * TRIAL_BUDGET_DEFAULT));
    return limit_call_count(calls / (1 + predict_loss_per_call(tuner, index)));
}

/* The challenger that has waited longest, relative to its expected loss and its budget. */
static int find_next_challenger(const tutti_tuner *tuner, uint64_t call_count)
{
    int best = TUTTI_NO_CANDIDATE;
    double best_score = INFINITY;
    for (int i = 0; i < tuner->candidate_count; i++) {
        if (i == tuner->incumbent) continue;

        double waited_calls = (double)(call_count + 1 - tuner->candidates[i].last_trial_call);
        double loss = tuner->always_switches ? 1 : predict_loss_per_call(tuner, i);
        double score = loss / (waited_calls * tutti_trial_get_budget(tuner, i));
        if (score >= best_score) continue;

        best_score = score;
        best = i;
    }
    return best;
}

/* Returns whether to try `candidate` although the cost model predicts retransmission timeouts for it. That prediction
 * rests on the cluster file, which may be wrong. It is ignored once the incumbent is faster than the lower bound, or
 * has spent more than two timeouts above that bound. */
static bool should_risk_timeout(const tutti_tuner *tuner, const tutti_candidate_statistics *candidate,
                                uint64_t call_count)
{
    if (!uses_unmeasured_rates(tuner)) return false;

    double bound_ratio = tuner->lower_bound_fraction / tutti_statistics_get_mean(&tuner->incumbent_times);
    double excess_seconds = (double)call_count * (1 - bound_ratio) * tuner->call_seconds;
    return bound_ratio > TUTTI_SIGNIFICANT_RATIO || excess_seconds > 2 * candidate->timeout_seconds;
}

/* The first fallback that is safe to try, if the cost model is uncertain and it has not been tried. */
static int find_untried_fallback(const tutti_tuner *tuner, uint64_t call_count)
{
    const tutti_candidate_statistics *first = &tuner->candidates[1];
    bool is_first_untried = tuner->candidate_count > 1 && tuner->incumbent != 1 && first->last_trial_call == 0;
    if (is_first_untried && first->timeout_seconds > 0 && should_risk_timeout(tuner, first, call_count)) return 1;

    int index = 1;
    while (index < tuner->candidate_count && tuner->candidates[index].timeout_seconds > 0) index++;
    if (index >= tuner->candidate_count || tuner->incumbent != 0) return TUTTI_NO_CANDIDATE;

    const tutti_candidate_statistics *fallback = &tuner->candidates[index];
    if (fallback->last_trial_call > 0) return TUTTI_NO_CANDIDATE;

    bool could_win = is_model_uncertain(tuner) && predict_time_ratio(tuner, index) < MAX_STARTUP_ERROR;
    return could_win ? index : TUTTI_NO_CANDIDATE;
}

/* A challenger that has won all its rounds by far, and needs only their confirmation. */
static int find_unconfirmed_winner(const tutti_tuner *tuner)
{
    for (int i = 0; i < tuner->candidate_count; i++) {
        const tutti_candidate_statistics *candidate = &tuner->candidates[i];
        if (candidate->win_count == 0 || candidate->win_count < candidate->round_count) continue;
        if (tutti_tuner_get_time_ratio(tuner, i) < MAX_UNCONFIRMED_RATIO) return i;
    }
    return TUTTI_NO_CANDIDATE;
}

/* Returns the number of calls whose budget covers all earlier rounds and this one. */
static double find_affordable_start(const tutti_tuner *tuner, int challenger, int challenger_call_count, bool is_early)
{
    double loss_per_call = predict_loss_per_call(tuner, challenger);
    if (is_early) loss_per_call = MIN(loss_per_call, MAX_FALLBACK_LOSS);
    double loss = loss_per_call * challenger_call_count + get_sync_calls(tuner);

    double start = tuner->amortized_until_call + loss / tutti_trial_get_budget(tuner, challenger);
    if (!is_early) return start;
    return MIN(start, (tuner->lost_seconds / tuner->call_seconds + loss) / TRIAL_BUDGET_EARLY);
}

void tutti_trial_schedule_round(tutti_tuner *tuner, uint64_t call_count, bool may_challenge)
{
    double interval = MIN(MAX((double)call_count / 8, MIN_MONITOR_INTERVAL), MAX_MONITOR_INTERVAL);
    if (tuner->last_deviation != 0) interval = MIN_MONITOR_INTERVAL;
    interval = MIN(MAX(interval, get_sync_calls(tuner) / TRIAL_BUDGET_CONVERGED), UINT32_MAX);
    int monitored_call_count = limit_call_count(get_base_calls(tuner));
    tuner->round = (tutti_trial_round){call_count + (uint64_t)interval, TUTTI_NO_CANDIDATE, 0, monitored_call_count};

    int early = find_unconfirmed_winner(tuner);
    if (early == TUTTI_NO_CANDIDATE) early = find_untried_fallback(tuner, call_count);
    if (early != TUTTI_NO_CANDIDATE) tuner->next_challenger = early;
    if (tuner->next_challenger == TUTTI_NO_CANDIDATE) tuner->next_challenger = find_next_challenger(tuner, call_count);

    int challenger = tuner->next_challenger;
    if (!may_challenge || challenger == TUTTI_NO_CANDIDATE) return;
    if (tuner->always_switches) {
        tuner->round = (tutti_trial_round){call_count, challenger, 1, 2};
        return;
    }

    int challenger_call_count = count_challenger_calls(tuner, challenger, call_count);
    double start = find_affordable_start(tuner, challenger, challenger_call_count, challenger == early);
    if (start >= (double)call_count + 2 * interval) return;

    int round_call_count = challenger_call_count + MAX(challenger_call_count, monitored_call_count);
    tuner->round =
        (tutti_trial_round){MAX((uint64_t)start, call_count), challenger, challenger_call_count, round_call_count};
}
