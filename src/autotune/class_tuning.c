/* Between a class and its tuner: predictions, the list of candidates, and the records of results. */
#include "autotune/class_tuning.h"

#include "autotune/candidates.h"
#include "autotune/tuning_cache.h"
#include "util/fp_environment.h"
#include "util/log.h"
#include "util/settings.h"

#include <string.h>

constexpr double MIN_SECONDS = 1e-9;

constexpr size_t SEGMENT_FACTOR = 4;
constexpr double MIN_SIZE_DIVISOR = 8;
constexpr uint64_t FIRST_AGGREGATION_SYNC = 1;

/* A plan for a slow link is tried after this many slow rounds, if it is predicted to be this much faster. */
constexpr int MIN_SLOW_ROUND_COUNT = 2;
constexpr double MIN_SLOW_LINK_GAIN = 1.1;
constexpr int MAX_LINKS_PER_SYNC = 4;

static int count_sync_rounds(const tutti_layout *layout)
{
    return TUTTI_REDUCTIONS_PER_SYNC * (32 - __builtin_clz(layout->rank_count));
}

/* The native MPI may cross the uplinks in every round. */
static double predict_uplink_seconds(const tutti_layout *layout)
{
    if (layout->host_count == 1) return 0;

    int last_host = layout->host_count - 1;
    double host_latency = layout->node[0].link.latency + layout->node[last_host].link.latency;
    return count_sync_rounds(layout) * MAX(tutti_layout_get_path(layout, 0, last_host).latency - host_latency, 0);
}

double tutti_class_tuning_predict_sync_seconds(const tutti_layout *layout)
{
    return count_sync_rounds(layout) * tutti_estimate_startup_seconds(layout) + predict_uplink_seconds(layout);
}

static tutti_trial_round get_first_round(const tutti_selection_table *table, const tutti_call_class *call_class)
{
    if (table->policy.trials == TUTTI_TRIALS_ALWAYS) return (tutti_trial_round){0, TUTTI_NO_CANDIDATE, .call_count = 1};

    TUTTI_USE_DEFAULT_FP_ENVIRONMENT();
    const tutti_layout *layout = call_class->key.problem.layout;
    double call_seconds = call_class->model_choice.seconds;
    double sync_calls = tutti_class_tuning_predict_sync_seconds(layout) / call_seconds;

    /* A call is much faster than one of the reductions only if it crosses long uplinks less often. */
    double max_sync_calls = TUTTI_REDUCTIONS_PER_SYNC + predict_uplink_seconds(layout) / call_seconds;
    return tutti_trial_get_first_round(MIN(sync_calls, max_sync_calls));
}

/* The part of candidate 0's cost that does not grow with the size. */
static double get_fixed_seconds(const tutti_call_class *call_class)
{
    const tutti_layout *layout = call_class->key.problem.layout;
    const tutti_choice *choice = &call_class->model_choice;
    double startups = tutti_estimate_startup_seconds(layout) + layout->rank_count * layout->node[0].link.overhead;
    return MIN(startups, (choice->seconds - choice->lower_bound_seconds) / 2);
}

double tutti_call_class_predict_seconds(const tutti_call_class *call_class, size_t bytes)
{
    double scale = (double)bytes / (double)tutti_problem_canonicalize(&call_class->key.problem).bytes;
    double fixed_seconds = get_fixed_seconds(call_class);
    double pass_seconds = fixed_seconds + (call_class->model_choice.seconds - fixed_seconds) * scale;
    return MAX(pass_seconds * (double)call_class->key.pass_count, MIN_SECONDS);
}

static double get_lower_bound_fraction(const tutti_call_class *call_class, double predicted_seconds)
{
    const tutti_choice *choice = &call_class->model_choice;
    double fixed_seconds = get_fixed_seconds(call_class);
    double variable_fraction = 1 - fixed_seconds * (double)call_class->key.pass_count / predicted_seconds;
    return variable_fraction * choice->lower_bound_seconds / (choice->seconds - fixed_seconds);
}

/* Leaves empty samples for the tuner's round. A pending non-blocking call points into them, so those never move. */
static bool reset_samples(tutti_trial_state *trials, bool is_blocking)
{
    int capacity = is_blocking ? trials->tuner.round.call_count : TUTTI_MAX_ROUND_CALLS;
    if (capacity > trials->sample_capacity) {
        tutti_call_timestamps *samples = tutti_allocate(capacity, sizeof *samples);
        if (!samples) return false;
        free(trials->samples);
        trials->samples = samples;
        trials->sample_capacity = capacity;
    }

    memset(trials->sample_counts, 0, sizeof trials->sample_counts);
    for (int i = 0; i < capacity; i++) {
        trials->samples[i].entry = 0;
        trials->samples[i].exit = INFINITY;
    }
    return true;
}

/* After memory has run out: the class returns to the cost model's choice. Returns false. */
static bool abandon_tuning(tutti_call_class *call_class)
{
    free(call_class->trials->samples);
    free(call_class->trials);
    call_class->trials = nullptr;
    return false;
}

static int add_candidate(tutti_call_class *call_class, const tutti_choice *choice)
{
    tutti_trial_state *trials = call_class->trials;
    double relative_cost = choice->seconds / call_class->model_choice.seconds;
    int index = tutti_tuner_add_candidate(&trials->tuner, relative_cost, choice->timeout_seconds);
    if (index != TUTTI_NO_CANDIDATE) trials->choices[index] = *choice;
    return index;
}

/* Leaves the tuner with the cost model's choice as its only candidate. */
static void reset_tuner(const tutti_selection_table *table, tutti_call_class *call_class, tutti_trial_round round)
{
    const tutti_algorithm *algorithm = call_class->model_choice.algorithm;
    call_class->trials->tuner = (tutti_tuner){
        .has_given_rates = table->policy.has_given_rates,
        .is_paced = algorithm && algorithm->is_paced,
        .always_switches = table->policy.trials == TUTTI_TRIALS_ALWAYS,
        .next_challenger = TUTTI_NO_CANDIDATE,
        .round = round,
    };
    call_class->trials->has_alternatives = false;
    add_candidate(call_class, &call_class->model_choice);
}

bool tutti_class_tuning_create_state(const tutti_selection_table *table, tutti_call_class *call_class)
{
    if (call_class->trials) return true;
    call_class->trials = tutti_allocate(1, sizeof *call_class->trials);
    if (!call_class->trials) return false;

    TUTTI_USE_DEFAULT_FP_ENVIRONMENT();
    reset_tuner(table, call_class, get_first_round(table, call_class));
    return reset_samples(call_class->trials, call_class->key.is_blocking) || abandon_tuning(call_class);
}

static bool add_alternatives(const tutti_selection_table *table, tutti_call_class *call_class, uint64_t call_count)
{
    if (call_class->trials->has_alternatives) return true;
    call_class->trials->has_alternatives = true;

    tutti_choice alternatives[TUTTI_MAX_ALTERNATIVES];
    int count = tutti_candidates_list_alternatives(table->choices, &call_class->key, &call_class->model_choice,
                                                   call_count, alternatives);
    for (int i = 0; i < count; i++) add_candidate(call_class, &alternatives[i]);
    return count >= 0;
}

/* Returns the candidate that is `original` with `segment_bytes`, which is added if necessary, or TUTTI_NO_CANDIDATE. */
static int add_resized_candidate(tutti_call_class *call_class, int original, size_t segment_bytes)
{
    const tutti_trial_state *trials = call_class->trials;
    tutti_choice choice = trials->choices[original];
    if (segment_bytes == choice.segment_bytes) return original;
    if (!tutti_candidates_resize_segments(&call_class->key, segment_bytes, &choice)) return TUTTI_NO_CANDIDATE;

    for (int i = 0; i < trials->tuner.candidate_count; i++) {
        tutti_choice other = trials->choices[i];
        other.lead_bytes = choice.lead_bytes;
        if (tutti_choice_equals(&other, &choice)) return i;
    }
    return add_candidate(call_class, &choice);
}

/* Adds the incumbent with longer and with shorter segments. Over TCP, a segment that is just too long to be sent
 * eagerly is the slowest, so the step across that limit is larger. */
static void add_segment_variants(tutti_call_class *call_class)
{
    constexpr size_t EAGER_SEGMENT_BYTES = TUTTI_EAGER_BYTES / 2;

    int incumbent = call_class->trials->tuner.incumbent;
    const tutti_choice *choice = &call_class->trials->choices[incumbent];
    size_t longer_bytes = choice->segment_bytes * SEGMENT_FACTOR;
    size_t shorter_bytes = choice->segment_bytes / SEGMENT_FACTOR;
    if (tutti_layout_uses_kernel(call_class->key.problem.layout)) {
        shorter_bytes = MIN(shorter_bytes, EAGER_SEGMENT_BYTES);
        if (choice->segment_bytes >= EAGER_SEGMENT_BYTES)
            longer_bytes = choice->max_segment_bytes;
        else
            longer_bytes = MIN(longer_bytes, EAGER_SEGMENT_BYTES);
    }

    add_resized_candidate(call_class, incumbent, longer_bytes);
    add_resized_candidate(call_class, incumbent, shorter_bytes);
}

/* Returns the factor by which calls that the links bound have stayed slower than predicted, or zero. */
static double detect_slowdown(const tutti_call_class *call_class)
{
    tutti_trial_state *trials = call_class->trials;
    const tutti_tuner *tuner = &trials->tuner;
    double mean = tutti_tuner_get_min_incumbent_mean(tuner);
    if (tuner->always_switches) return 2;
    if (mean < TUTTI_SIGNIFICANT_RATIO || 2 * tuner->lower_bound_fraction < 1) {
        trials->slow_round_count = 0;
        trials->tested_link_count = 0;
        return 0;
    }

    trials->slow_round_count++;
    return trials->slow_round_count >= MIN_SLOW_ROUND_COUNT ? mean : 0;
}

static int find_slow_link_candidate(const tutti_trial_state *trials)
{
    for (int i = 0; i < trials->tuner.candidate_count; i++)
        if (trials->choices[i].slow_link.rate > 0) return i;
    return TUTTI_NO_CANDIDATE;
}

/* The time of a call does not show which link is slow. So one candidate is planned for each link in turn, from the top
 * of the tree down, and trials decide. It alternates with the other challengers. */
static bool add_slow_link_candidate(tutti_call_class *call_class, uint64_t call_count)
{
    tutti_trial_state *trials = call_class->trials;
    tutti_tuner *tuner = &trials->tuner;
    const tutti_selection_key *key = &call_class->key;
    if (key->candidate_set == TUTTI_CANDIDATES_FIXED_ORDER || key->has_private_sizes) return true;
    if (key->candidate_set == TUTTI_CANDIDATES_HOST_TREE) return true;
    if (key->has_fixed_library && !call_class->model_choice.algorithm) return true;
    if (key->collective == TUTTI_BCAST && key->is_eager) return true; /* an opening cannot name a slow link */

    double slowdown = detect_slowdown(call_class);
    if (slowdown == 0) return true;

    int index = find_slow_link_candidate(trials);
    if (index != TUTTI_NO_CANDIDATE) {
        const tutti_candidate_statistics *current = &tuner->candidates[index];
        bool is_undecided = current->last_trial_call == 0 || current->win_count > 0;
        if (index == tuner->incumbent || index == tuner->round.challenger || is_undecided) return true;
    }

    int link_count = key->problem.layout->node_count - 1;
    for (int i = 0; i < MAX_LINKS_PER_SYNC && trials->tested_link_count < link_count; i++) {
        trials->tested_link_count++;
        int node = link_count - trials->tested_link_count;
        tutti_choice choice;
        if (!tutti_candidates_plan_for_slow_link(key, node, slowdown, call_count, &choice)) return false;

        double relative_cost = choice.seconds / call_class->model_choice.seconds;
        if (!choice.algorithm || MIN_SLOW_LINK_GAIN * relative_cost > slowdown) continue;

        if (index == TUTTI_NO_CANDIDATE) index = add_candidate(call_class, &choice);
        if (index == TUTTI_NO_CANDIDATE) return true;

        trials->choices[index] = choice;
        tuner->candidates[index] = (tutti_candidate_statistics){.relative_cost = relative_cost};
        if (tuner->replaced == index) tuner->replaced = 0;
        if (!tuner->always_switches) tuner->next_challenger = index;
        return true;
    }
    return true;
}

static uint64_t get_record_key(tutti_selection_table *table, const tutti_call_class *call_class)
{
    if (table->layout_hash == 0) table->layout_hash = tutti_layout_hash(table->layout);
    return table->layout_hash ^ call_class->entry.key;
}

/* A record only picks among today's candidates, so an old one can do no harm that trials would not repair. */
static bool load_cached_winner(tutti_selection_table *table, tutti_call_class *call_class)
{
    if (tutti_tuning_records_get()->count == 0) return true;
    const tutti_tuning_record *record = tutti_tuning_records_find(get_record_key(table, call_class));
    if (!record) return true;

    TUTTI_USE_DEFAULT_FP_ENVIRONMENT();
    if (!tutti_class_tuning_create_state(table, call_class) || !add_alternatives(table, call_class, 0)) return false;

    tutti_trial_state *trials = call_class->trials;
    for (int i = trials->tuner.candidate_count - 1; i >= 0; i--) {
        if (strcmp(tutti_choice_format(&trials->choices[i]).text, record->winner.text) != 0) continue;

        int index = add_resized_candidate(call_class, i, record->segment_bytes);
        if (index != TUTTI_NO_CANDIDATE) trials->tuner.incumbent = index;
        break;
    }
    return true;
}

bool tutti_class_tuning_start(tutti_selection_table *table, tutti_call_class *call_class)
{
    if (call_class->is_tuned) {
        tutti_trial_round round = get_first_round(table, call_class);
        call_class->window = tutti_trial_window_create(&round);
    }
    call_class->own_counter.next_sync = call_class->key.may_aggregate ? FIRST_AGGREGATION_SYNC : call_class->window.end;
    if (table->policy.trials == TUTTI_TRIALS_ALWAYS) call_class->own_counter.next_sync = 0;
    return !call_class->is_tuned || load_cached_winner(table, call_class);
}

static void record_result(tutti_selection_table *table, const tutti_call_class *call_class, uint64_t trial_call_count,
                          double lost_seconds)
{
    const tutti_selection_key *key = &call_class->key;
    const tutti_tuner *tuner = &call_class->trials->tuner;
    const tutti_choice *winner = &call_class->trials->choices[tuner->incumbent];
    bool has_size = !key->has_private_sizes && key->collective != TUTTI_BARRIER;
    tutti_tuning_result result = {
        .record = {get_record_key(table, call_class), tutti_choice_format(winner), winner->segment_bytes},
        .model_choice = tutti_choice_format(&call_class->model_choice),
        .collective = key->collective,
        .bytes = has_size ? key->bytes : 0,
        .rank_count = table->layout->rank_count,
        .is_changed = tuner->incumbent != 0,
        .avoids_slow_link = winner->slow_link.rate > 0,
        .gain = tutti_tuner_get_time_ratio(tuner, 0),
    };
    tutti_tuning_results_add(&result, trial_call_count, lost_seconds);
}

/* Copies the timings of the calls that all ranks have timed, and shortens the round to those. */
static void collect_samples(tutti_trial_round *round, const tutti_timing *timings, tutti_timing *samples)
{
    tutti_trial_round timed = {round->start, TUTTI_NO_CANDIDATE, .call_count = 0};
    for (int i = 0; i < round->call_count; i++) {
        if (timings[i].seconds == INFINITY) continue;

        samples[timed.call_count++] =
            (tutti_timing){MAX(timings[i].seconds, MIN_SECONDS), timings[i].predicted_seconds};
        if (i >= round->challenger_call_count) continue;
        timed.challenger = round->challenger;
        timed.challenger_call_count++;
    }
    *round = timed;
}

static void evaluate_round(tutti_selection_table *table, tutti_call_class *call_class, const tutti_timing *samples,
                           double sync_seconds)
{
    tutti_tuner *tuner = &call_class->trials->tuner;
    double predicted_seconds = 0;
    for (int i = 0; i < tuner->round.call_count; i++)
        predicted_seconds += samples[i].predicted_seconds / tuner->round.call_count;
    tuner->lower_bound_fraction = get_lower_bound_fraction(call_class, predicted_seconds);

    int old_incumbent = tuner->incumbent;
    double old_lost_seconds = tuner->lost_seconds;
    tutti_tuner_evaluate_round(tuner, samples, sync_seconds);
    if (table->policy.records_results)
        record_result(table, call_class, tuner->round.challenger_call_count, tuner->lost_seconds - old_lost_seconds);

    const tutti_choice *choices = call_class->trials->choices;
    uintmax_t id = call_class->entry.key;
    int challenger = tuner->round.challenger;
    if (tuner->incumbent != old_incumbent)
        TUTTI_LOG(INFO, "class %016jx: %s of %zu bytes changes from %s to %s, which is %.2f times as fast", id,
                  tutti_collectives[call_class->key.collective].name, call_class->key.bytes,
                  tutti_choice_format(&choices[old_incumbent]).text, tutti_choice_format(&choices[challenger]).text,
                  tutti_tuner_get_time_ratio(tuner, old_incumbent));
    else if (challenger != TUTTI_NO_CANDIDATE)
        TUTTI_LOG(DEBUG, "class %016jx: %s with segments of %zu bytes takes %.2f times the incumbent's %.3g s", id,
                  tutti_choice_format(&choices[challenger]).text, choices[challenger].segment_bytes,
                  tutti_tuner_get_time_ratio(tuner, challenger), tuner->call_seconds);
}

/* Pacing is for long blocks. If sizes are private, calls with short blocks say nothing about doing without it. */
static bool are_sizes_representative(const tutti_call_class *call_class)
{
    const tutti_choice *choice = &call_class->model_choice;
    if (!call_class->key.has_private_sizes || !choice->algorithm || !choice->algorithm->is_paced) return true;
    return call_class->trials->tuner.predicted_seconds > choice->seconds / MIN_SIZE_DIVISOR;
}

/* Sets `*has_changed` if the planning budget now covers a better algorithm, with which tuning starts again. */
static bool refresh_model_choice(const tutti_selection_table *table, tutti_call_class *call_class, bool *has_changed)
{
    tutti_choice old_choice = call_class->model_choice;
    uint64_t position = call_class->counter->call_count;
    *has_changed = false;
    if (old_choice.revisit_call_count == 0 || position < old_choice.revisit_call_count) return true;

    tutti_choice *choice = &call_class->model_choice;
    if (!tutti_candidates_get_model_choice(table->choices, &call_class->key, nullptr, position, choice)) return false;
    *has_changed = !tutti_choice_equals(&old_choice, choice);
    return true;
}

static bool schedule_next_round(tutti_selection_table *table, tutti_call_class *call_class, const tutti_timing *timings,
                                uint64_t call_count, double sync_seconds)
{
    tutti_tuner *tuner = &call_class->trials->tuner;
    bool has_new_model_choice;
    if (!refresh_model_choice(table, call_class, &has_new_model_choice)) return false;
    if (has_new_model_choice) {
        tutti_trial_round round = get_first_round(table, call_class);
        round.start += call_count;
        reset_tuner(table, call_class, round);
        return true;
    }

    tutti_timing samples[TUTTI_MAX_ROUND_CALLS];
    tutti_trial_round planned = tuner->round;
    collect_samples(&tuner->round, timings, samples);
    if (tuner->round.call_count == 0) {
        tuner->round = planned;
        tuner->round.start = call_count;
        return true;
    }

    tuner->round.start = MIN(tuner->round.start, call_count - 1);
    evaluate_round(table, call_class, samples, sync_seconds);
    if (!add_alternatives(table, call_class, call_count) || !add_slow_link_candidate(call_class, call_count))
        return false;

    if (tuner->candidate_count + 2 < TUTTI_MAX_CANDIDATES) add_segment_variants(call_class); /* one stays free */
    tutti_trial_schedule_round(tuner, call_count, tuner->always_switches || are_sizes_representative(call_class));
    return true;
}

bool tutti_class_tuning_update(tutti_selection_table *table, tutti_call_class *call_class, const tutti_timing *timings,
                               uint64_t call_count, double sync_seconds)
{
    TUTTI_USE_DEFAULT_FP_ENVIRONMENT();
    call_class->own_counter.call_count = call_count;
    const tutti_trial_round *round = &call_class->trials->tuner.round;
    bool has_missed_challenger = round->challenger != TUTTI_NO_CANDIDATE && timings[0].seconds == INFINITY;
    if (!schedule_next_round(table, call_class, timings, call_count, sync_seconds))
        return call_class->key.is_blocking && abandon_tuning(call_class); /* the samples may be too few for the round */

    call_class->window_position = &call_class->counter->call_count;
    tutti_trial_window_move(&call_class->window, round, *call_class->window_position, call_count,
                            has_missed_challenger && round->challenger != TUTTI_NO_CANDIDATE);
    return reset_samples(call_class->trials, call_class->key.is_blocking) || abandon_tuning(call_class);
}
