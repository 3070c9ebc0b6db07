/* Finds the fastest of a few candidates for a class of calls, from the times of the program's own calls.
 *
 * One candidate, the incumbent, runs the calls. In a round, a challenger runs a few calls, the incumbent runs at least
 * as many, and the ranks agree on their times. A round without a challenger only monitors the incumbent. A challenger
 * is compared only with the incumbent's calls of the same rounds. It takes over after it has won two rounds in a row,
 * if its lead is significant. A round starts only when its expected loss is a small share of the time that the calls
 * have already taken.
 *
 * All functions are pure functions of the agreed times, so all ranks reach the same state. tuner.c evaluates rounds,
 * and trial_schedule.c plans them. */
#pragma once

#include "autotune/statistics.h"

constexpr int TUTTI_MAX_CANDIDATES = 12;
constexpr int TUTTI_MAX_ROUND_CALLS = 64;
constexpr int TUTTI_NO_CANDIDATE = -1;

/* Two times that differ by this factor do not differ by accident. */
constexpr double TUTTI_SIGNIFICANT_RATIO = 1.25;

typedef struct {
    uint64_t start; /* the number of calls before the round */
    int challenger; /* or TUTTI_NO_CANDIDATE */
    int challenger_call_count;
    int call_count; /* the challenger's calls come first, and are included */
} tutti_trial_round;

typedef struct {
    double relative_cost;             /* its estimated cost, divided by that of candidate 0 */
    double timeout_seconds;           /* that retransmissions are predicted to add to each call */
    tutti_timing_statistics times;    /* of its calls as the challenger */
    tutti_timing_statistics baseline; /* of the incumbent's calls in the same rounds */
    int round_count;                  /* in those statistics */
    int win_count;                    /* of its latest rounds, in a row */
    uint64_t last_trial_call;         /* zero if it has never been tried */
} tutti_candidate_statistics;

typedef struct {
    /* Set by the caller: */
    double lower_bound_fraction; /* of candidate 0's predicted time */
    bool has_given_rates;        /* they are from a cluster file, and not measured */
    bool is_paced;               /* candidate 0 paces itself by the rates, so its time cannot refute them */
    bool always_switches;        /* for tests: every round has a challenger, which wins */
    int next_challenger;         /* or TUTTI_NO_CANDIDATE, which leaves it to the tuner */

    tutti_candidate_statistics candidates[TUTTI_MAX_CANDIDATES];
    int candidate_count;
    int incumbent;
    int replaced; /* the incumbent's predecessor; 0 if there is none */
    tutti_timing_statistics incumbent_times;
    double reference_mean;   /* of `incumbent_times`, when the other candidates were first tried */
    int last_deviation;      /* the sign of the latest round's difference from that, if it was significant */
    tutti_trial_round round; /* the current or next one */

    double call_seconds, predicted_seconds, sync_seconds; /* in the latest round */
    double lost_seconds;
    double amortized_until_call; /* the number of calls whose budget covers `lost_seconds` */
} tutti_tuner;

/* Returns the index of a new candidate, or TUTTI_NO_CANDIDATE if the tuner is full. Candidate 0 is the first incumbent,
 * and the next ones are the fallbacks that are tried first. */
int tutti_tuner_add_candidate(tutti_tuner *tuner, double relative_cost, double timeout_seconds);

/* Evaluates `tuner->round`, given a sample for each of its calls and the time that agreeing on them took. */
void tutti_tuner_evaluate_round(tutti_tuner *tuner, const tutti_timing *samples, double sync_seconds);

/* Returns the time of candidate `index` divided by the incumbent's, or zero if they have not been compared. */
double tutti_tuner_get_time_ratio(const tutti_tuner *tuner, int index);

/* These two subtract one standard error. One stalled call raises the mean and its error alike, and so has little
 * effect on them. */
double tutti_tuner_get_min_time_ratio(const tutti_tuner *tuner, int index);
double tutti_tuner_get_min_incumbent_mean(const tutti_tuner *tuner);

/* Returns the first round, which has no challenger. `sync_calls` is the predicted cost of a sync, in calls. */
tutti_trial_round tutti_trial_get_first_round(double sync_calls);

/* Returns the share of the calls' time that a round with `challenger` may lose. */
double tutti_trial_get_budget(const tutti_tuner *tuner, int challenger);

/* Sets `tuner->round` to the next round, after `call_count` calls so far. */
void tutti_trial_schedule_round(tutti_tuner *tuner, uint64_t call_count, bool may_challenge);
