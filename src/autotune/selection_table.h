/* A communicator's selection table. The algorithm for a call is chosen in three steps:
 *
 *   classify   The call's arguments give a selection key, and keys that differ a little in size or root share a class.
 *   sync       If the call's counter says so, the ranks exchange timings and update the table (selection_sync.h).
 *              That is the only step that communicates, and the only one that changes a class's choice.
 *   select     Reads the class's choice for the counter's value.
 *
 * Ranks agree because a selection depends only on the key, on what syncs have written, and on one counter. That is the
 * number of calls of the collective, which is equal on all ranks even after a call in which they passed different
 * sizes. Where ranks cannot differ about a blocking call's class, it is the number of calls of the class, so that a
 * rare expensive call is tuned as quickly as a frequent one. */
#pragma once

#include "autotune/aggregation.h"
#include "autotune/selection_key.h"
#include "autotune/trial_window.h"

typedef struct {
    uint64_t call_count;
    uint64_t next_sync; /* the first call that can sync does so once `call_count` has reached this */

    /* Syncs that only look for classes with a finished round: */
    uint64_t next_poll, poll_interval;
    uint64_t last_sync_call_count;
    double last_sync_time; /* on this rank's clock */
} tutti_call_counter;

/* A timed call, on this rank's clock. Another thread may set `exit` for a non-blocking call. */
typedef struct {
    _Atomic double entry;
    _Atomic double exit; /* INFINITY until the call has succeeded */
    double predicted_seconds;
} tutti_call_timestamps;

typedef enum { TUTTI_CHALLENGER_PHASE, TUTTI_INCUMBENT_PHASE, TUTTI_UNTIMED_PHASE } tutti_trial_phase;

/* The part of a class that exists once one of its calls has been timed. */
typedef struct {
    tutti_tuner tuner;
    tutti_choice choices[TUTTI_MAX_CANDIDATES]; /* by candidate */
    bool has_alternatives;
    int slow_round_count;  /* the latest rounds, in a row, in which the incumbent was slower than predicted */
    int tested_link_count; /* hypotheses about the cause of that so far */

    /* This rank's observations in the current round. The challenger's samples come first. */
    int sample_counts[TUTTI_UNTIMED_PHASE]; /* by phase */
    int sample_capacity;
    tutti_call_timestamps *samples;
} tutti_trial_state;

typedef struct {
    tutti_hash_entry entry;    /* its key is the class's id, which is equal on all ranks */
    tutti_selection_key key;   /* of its first call, without the sizes of single blocks */
    tutti_choice model_choice; /* candidate 0 */
    bool is_tuned;             /* its calls are timed */
    bool can_sync;

    tutti_call_counter own_counter;
    tutti_call_counter *counter;     /* `own_counter`, or the collective's */
    const uint64_t *window_position; /* the `call_count` of `counter`; before the first sync, that of `own_counter` */
    tutti_trial_window window;
    uint64_t min_agenda_call_count; /* of its own calls, before rank 0 proposes it for a sync again */
    tutti_trial_state *trials;      /* or nullptr */

    tutti_aggregation aggregation;
    bool has_long_blocks; /* since the last sync, all ranks have seen a call that rules out aggregation */
} tutti_call_class;

typedef struct {
    int trials;           /* the value of that setting */
    bool has_given_rates; /* the cluster was read from a file, and not measured */
    bool records_results; /* this rank keeps the results for the report and for the next job */
} tutti_selection_policy;

typedef struct {
    const tutti_layout *layout;
    tutti_choice_cache *choices;
    tutti_selection_policy policy;
    bool is_long_lived;

    tutti_call_counter counters[TUTTI_COLLECTIVE_COUNT];
    tutti_hash_table classes;
    uint8_t class_counts[TUTTI_COLLECTIVE_COUNT][4];        /* by whether they can sync, and have their own counter */
    tutti_call_class *last_classes[TUTTI_COLLECTIVE_COUNT]; /* speeds up the lookup */
    uint64_t generation;                                    /* the number of syncs so far */

    uint64_t layout_hash; /* zero until it is needed */
    double sync_seconds;  /* as last measured; zero before that */
    bool shares_clock;    /* as far as the last sync could tell */
} tutti_selection_table;

/* How one call is run. */
typedef struct {
    tutti_choice choice;
    tutti_aggregation aggregation;
    tutti_call_class *call_class; /* or nullptr */
    tutti_trial_phase phase;
    int candidate;
    size_t problem_bytes; /* of the key */
    bool is_repeatable; /* an equal call gets an equal selection while the class's candidate and the generation stay */
} tutti_selection;

/* `layout` and `choices` must outlive the table, which must not move. A table that is not `is_long_lived` creates no
 * classes for the first calls of a collective, since many communicators make no more than those. */
void tutti_selection_table_init(tutti_selection_table *table, const tutti_layout *layout, tutti_choice_cache *choices,
                                tutti_selection_policy policy, bool is_long_lived);
void tutti_selection_table_destroy(tutti_selection_table *table);

/* Sets `*call_class` to the class of `key`, which is created if necessary, or to nullptr if the call has none. Returns
 * false if memory runs out. */
[[nodiscard]] bool tutti_selection_find_class(tutti_selection_table *table, const tutti_selection_key *key,
                                              tutti_call_class **call_class);

/* Selects the algorithm for a call with `key`. `call_class` and `override` may be nullptr. A call that is not
 * `may_be_timed` gets the incumbent. Returns false if memory runs out. */
[[nodiscard]] bool tutti_selection_select(const tutti_selection_table *table, const tutti_selection_key *key,
                                          tutti_call_class *call_class, const tutti_override *override,
                                          bool may_be_timed, tutti_selection *selection);

static inline bool tutti_call_class_is_sync_due(const tutti_call_class *call_class)
{
    return call_class->can_sync && call_class->counter->call_count >= call_class->counter->next_sync;
}

/* The phase of the class's next call. */
static inline tutti_trial_phase tutti_call_class_get_phase(const tutti_call_class *call_class)
{
    uint64_t position = *call_class->window_position;
    if (position < call_class->window.start || position >= call_class->window.end) return TUTTI_UNTIMED_PHASE;
    return position < call_class->window.change ? TUTTI_CHALLENGER_PHASE : TUTTI_INCUMBENT_PHASE;
}

static inline int tutti_call_class_get_candidate(const tutti_call_class *call_class, tutti_trial_phase phase)
{
    if (!call_class->trials) return 0;
    const tutti_tuner *tuner = &call_class->trials->tuner;
    return phase == TUTTI_CHALLENGER_PHASE ? tuner->round.challenger : tuner->incumbent;
}

/* Counts a call that all ranks make, after its selection. `call_class` may be nullptr. */
static inline void tutti_selection_count_call(tutti_selection_table *table, tutti_collective collective,
                                              tutti_call_class *call_class)
{
    table->counters[collective].call_count++;
    if (call_class) call_class->own_counter.call_count++;
}

/* For a blocking call that has failed because its ranks differ. A call without a root then fails on all ranks, but they
 * may have counted it in different classes, so the class forgets it. */
void tutti_call_class_uncount_call(tutti_call_class *call_class);

/* Returns the time that candidate 0 is predicted to take for a call of the class whose problem has `bytes`. */
double tutti_call_class_predict_seconds(const tutti_call_class *call_class, size_t bytes);

/* Returns the sample for a call in a timed `phase`, whose `exit` the caller sets, or nullptr if there are enough. */
tutti_call_timestamps *tutti_call_class_add_sample(const tutti_selection_table *table, tutti_call_class *call_class,
                                                   tutti_trial_phase phase, double entry_time,
                                                   double predicted_seconds);
