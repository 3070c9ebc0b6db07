/* Finding a call's class, and reading its selection. */
#include "autotune/selection_table.h"

#include "autotune/candidates.h"
#include "autotune/class_tuning.h"
#include "util/assertion.h"
#include "util/log.h"
#include "util/random.h"
#include "util/settings.h"

/* For each collective. Calls of further classes get the cost model's choice. Classes that cannot sync, or have no
 * counter of their own, may exist on some ranks only, so each kind is limited separately. */
constexpr int MAX_CLASS_COUNT = 128;

/* A collective's counter serves calls of all sizes, so its first sync cannot depend on their cost. */
constexpr uint64_t FIRST_SHARED_SYNC = 8;

/* A long Bcast counts as two calls. */
constexpr uint64_t MIN_CALLS_FOR_CLASSES = 2;

void tutti_selection_table_init(tutti_selection_table *table, const tutti_layout *layout, tutti_choice_cache *choices,
                                tutti_selection_policy policy, bool is_long_lived)
{
    bool is_for_tests = policy.trials == TUTTI_TRIALS_ALWAYS;
    *table = (tutti_selection_table){layout, choices, policy, .is_long_lived = is_long_lived || is_for_tests};
    for (int collective = 0; collective < TUTTI_COLLECTIVE_COUNT; collective++)
        table->counters[collective].next_sync = is_for_tests ? 0 : FIRST_SHARED_SYNC;
}

static void free_class(tutti_hash_entry *entry)
{
    tutti_call_class *call_class = TUTTI_CONTAINER_OF(entry, tutti_call_class, entry);
    if (call_class->trials) free(call_class->trials->samples);
    free(call_class->trials);
    free(call_class);
}

void tutti_selection_table_destroy(tutti_selection_table *table)
{
    tutti_hash_table_clear(&table->classes, free_class);
}

static uint64_t pack_traits(const tutti_selection_key *key)
{
    const bool flags[] = {key->is_blocking,   key->is_eager,          key->has_private_sizes,   key->may_diverge,
                          key->may_aggregate, key->has_fixed_library, key->allows_owner_reduce, key->uses_fixed_point};
    uint64_t traits = key->pass_count << 24 | key->problem.element_bytes << 4 | key->candidate_set;
    for (int i = 0; i < TUTTI_COUNT(flags); i++) traits = 2 * traits + flags[i];
    return traits;
}

/* The id covers all rounded sizes that the class's candidates depend on. It is never zero. */
static uint64_t compute_class_id(const tutti_layout *layout, const tutti_selection_key *key)
{
    tutti_problem call = {key->collective, layout, key->root, .bytes = key->bytes};
    tutti_problem canonical = tutti_problem_canonicalize(&call);

    uint64_t id = tutti_hash_mix(tutti_problem_hash(&canonical) + pack_traits(key));
    return tutti_hash_mix(id + tutti_problem_canonicalize(&key->problem).bytes) | 1;
}

static bool is_equal_key(const tutti_selection_key *a, const tutti_selection_key *b)
{
    return a->bytes == b->bytes && a->problem.bytes == b->problem.bytes && a->root == b->root &&
           pack_traits(a) == pack_traits(b);
}

static bool has_own_counter(const tutti_selection_key *key)
{
    return key->is_blocking && !key->may_diverge;
}

static tutti_call_class *create_class(tutti_selection_table *table, const tutti_selection_key *key, uint64_t id)
{
    tutti_call_class *call_class = tutti_allocate(1, sizeof *call_class);
    if (!call_class) return nullptr;

    call_class->entry.key = id;
    call_class->key = *key;
    call_class->key.problem.block_bytes = nullptr;
    call_class->is_tuned = table->policy.trials != TUTTI_TRIALS_NO;
    call_class->can_sync = tutti_selection_key_can_sync(key) && (call_class->is_tuned || key->may_aggregate);
    call_class->counter = has_own_counter(key) ? &call_class->own_counter : &table->counters[key->collective];
    call_class->window_position = &call_class->own_counter.call_count;

    if (!tutti_candidates_get_model_choice(table->choices, &call_class->key, nullptr, 0, &call_class->model_choice) ||
        !tutti_class_tuning_start(table, call_class)) {
        free_class(&call_class->entry);
        return nullptr;
    }

    TUTTI_LOG(DEBUG, "class %016jx: %s of %zu bytes on %d ranks; the cost model chooses %s at %.3g s", (uintmax_t)id,
              tutti_collectives[key->collective].name, key->bytes, table->layout->rank_count,
              tutti_choice_format(&call_class->model_choice).text, call_class->model_choice.seconds);
    return call_class;
}

bool tutti_selection_find_class(tutti_selection_table *table, const tutti_selection_key *key,
                                tutti_call_class **call_class)
{
    *call_class = nullptr;
    if (key->is_static) return true;
    if (!table->is_long_lived && table->counters[key->collective].call_count < MIN_CALLS_FOR_CLASSES) return true;

    tutti_call_class **last = &table->last_classes[key->collective];
    if (*last && is_equal_key(&(*last)->key, key)) {
        *call_class = *last;
        return true;
    }

    uint64_t id = compute_class_id(table->layout, key);
    tutti_hash_entry *found = tutti_hash_table_find(&table->classes, id);
    uint8_t *class_count =
        &table->class_counts[key->collective][2 * tutti_selection_key_can_sync(key) + has_own_counter(key)];
    if (found) {
        *call_class = TUTTI_CONTAINER_OF(found, tutti_call_class, entry);
    } else if (*class_count < MAX_CLASS_COUNT) {
        *call_class = create_class(table, key, id);
        if (!*call_class) return false;
        tutti_hash_table_insert(&table->classes, &(*call_class)->entry);
        ++*class_count;
    }

    *last = *call_class;
    return true;
}

/* Candidate 0 is the cost model's choice for the counter's value, and with variable blocks for the call's own sizes. */
static bool select_model_choice(const tutti_selection_table *table, const tutti_selection_key *key,
                                const tutti_call_class *call_class, tutti_choice *choice)
{
    uint64_t call_count = call_class->counter->call_count;
    uint64_t revisit_call_count = call_class->model_choice.revisit_call_count;
    bool is_outdated = revisit_call_count > 0 && call_count >= revisit_call_count;
    if (is_outdated || key->problem.block_bytes)
        return tutti_candidates_get_model_choice(table->choices, key, nullptr, call_count, choice);

    *choice = call_class->model_choice;
    return true;
}

bool tutti_selection_select(const tutti_selection_table *table, const tutti_selection_key *key,
                            tutti_call_class *call_class, const tutti_override *override, bool may_be_timed,
                            tutti_selection *selection)
{
    selection->call_class = call_class;
    selection->phase = TUTTI_UNTIMED_PHASE;
    selection->candidate = 0;
    selection->problem_bytes = key->problem.bytes;
    selection->aggregation.slot_bytes = 0;
    if (!call_class) {
        selection->is_repeatable =
            key->is_static || table->counters[key->collective].call_count >= MIN_CALLS_FOR_CLASSES;
        return tutti_candidates_get_model_choice(table->choices, key, override, 0, &selection->choice);
    }

    TUTTI_ASSERT(!tutti_call_class_is_sync_due(call_class));
    if (may_be_timed) selection->phase = tutti_call_class_get_phase(call_class);
    selection->candidate = tutti_call_class_get_candidate(call_class, selection->phase);
    if (selection->candidate != 0) {
        selection->choice = call_class->trials->choices[selection->candidate];
        selection->is_repeatable = true;
        return true;
    }

    if (key->may_aggregate && !call_class->has_long_blocks) selection->aggregation = call_class->aggregation;
    if (!select_model_choice(table, key, call_class, &selection->choice)) return false;
    selection->is_repeatable = selection->choice.revisit_call_count == 0;
    return true;
}

void tutti_call_class_uncount_call(tutti_call_class *call_class)
{
    const tutti_selection_key *key = &call_class->key;
    bool has_failed_on_all_ranks = !tutti_collectives[key->collective].is_rooted && !key->has_private_sizes;
    if (has_own_counter(key) && has_failed_on_all_ranks) call_class->own_counter.call_count--;
}

tutti_call_timestamps *tutti_call_class_add_sample(const tutti_selection_table *table, tutti_call_class *call_class,
                                                   tutti_trial_phase phase, double entry_time, double predicted_seconds)
{
    TUTTI_ASSERT(phase != TUTTI_UNTIMED_PHASE);
    if (!tutti_class_tuning_create_state(table, call_class)) return nullptr;

    tutti_trial_state *trials = call_class->trials;
    const tutti_trial_round *round = &trials->tuner.round;
    bool is_challenger = phase == TUTTI_CHALLENGER_PHASE;
    int index = (is_challenger ? 0 : round->challenger_call_count) + trials->sample_counts[phase];
    if (index >= (is_challenger ? round->challenger_call_count : round->call_count)) return nullptr;

    trials->sample_counts[phase]++;
    tutti_call_timestamps *sample = &trials->samples[index];
    sample->predicted_seconds = predicted_seconds;
    sample->entry = entry_time;
    return sample;
}
