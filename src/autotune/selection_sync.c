/* A sync has two reductions. In the first, rank 0 lists the classes whose rounds have finished. The second has their
 * samples, and is left out if there are none.
 *
 * A call takes from the last rank's entry to the last rank's exit, so lateness is no part of its time. Ranks share no
 * clock, so each counts from the moment at which it left the first reduction. Whatever that is off by, the result lies
 * between the times that two of the ranks spent in the call. If the clocks agreed at that moment in the previous sync,
 * as they do within a host, they are taken as they are. */
#include "autotune/selection_sync.h"

#include "autotune/class_tuning.h"
#include "util/assertion.h"
#include "util/fp_environment.h"
#include "util/log.h"
#include "util/settings.h"

constexpr int MAX_SYNCED_CLASSES = 6;
constexpr int MAX_SYNCED_SAMPLES = 2 * TUTTI_MAX_ROUND_CALLS;

constexpr double SYNC_WORK_SECONDS = 2e-6; /* beside the reductions */

constexpr double POLL_BUDGET = 0.001; /* the share of the elapsed time that syncs without a finished round may take */
constexpr double MAX_POLL_INTERVAL = UINT32_MAX;
constexpr uint64_t MAX_AGGREGATION_INTERVAL = 64;

/* Summed over the ranks. All but rank 0 set only the first field. */
typedef struct {
    tutti_size_histogram block_sizes;
    uint64_t dependent_class_count;         /* classes that cannot sync themselves */
    uint64_t elapsed_nanoseconds;           /* since the previous sync on the trigger's counter */
    uint64_t class_ids[MAX_SYNCED_CLASSES]; /* zero after the last */
    uint64_t sample_counts[MAX_SYNCED_CLASSES];
} sync_agenda;

/* The greatest value of each field over the ranks. */
typedef struct {
    double negated_wait_seconds; /* in the first reduction */
    double origin, negated_origin;
    struct {
        double is_missing;
        double call_count;
        double position, negated_position; /* of the class's counter */
    } classes[MAX_SYNCED_CLASSES];
    struct {
        double entry, exit, predicted_seconds;
    } samples[MAX_SYNCED_SAMPLES];
} sync_timings;

static tutti_call_class *get_next_class(const tutti_selection_table *table, const tutti_call_class *previous)
{
    tutti_hash_entry *entry = tutti_hash_table_get_next(&table->classes, previous ? &previous->entry : nullptr);
    return entry ? TUTTI_CONTAINER_OF(entry, tutti_call_class, entry) : nullptr;
}

static tutti_call_class *find_class(const tutti_selection_table *table, uint64_t id)
{
    tutti_hash_entry *entry = tutti_hash_table_find(&table->classes, id);
    return entry ? TUTTI_CONTAINER_OF(entry, tutti_call_class, entry) : nullptr;
}

/* A class that has not been called since its last sync has nothing to show. */
static bool has_finished_round(const tutti_call_class *call_class)
{
    return call_class->trials && *call_class->window_position >= call_class->window.end &&
           call_class->own_counter.call_count >
               MAX(call_class->window.class_call_count, call_class->min_agenda_call_count);
}

static void add_to_agenda(sync_agenda *agenda, const tutti_call_class *call_class)
{
    uint64_t sample_count = call_class->trials->tuner.round.call_count;
    uint64_t total_count = sample_count;
    for (int i = 0; i < MAX_SYNCED_CLASSES; i++) {
        total_count += agenda->sample_counts[i];
        if (total_count > MAX_SYNCED_SAMPLES) return;
        if (agenda->class_ids[i] != 0) continue;

        agenda->class_ids[i] = call_class->entry.key;
        agenda->sample_counts[i] = sample_count;
        return;
    }
}

static void write_agenda(const tutti_selection_table *table, const tutti_call_class *trigger, double now,
                         sync_agenda *agenda)
{
    if (has_finished_round(trigger)) add_to_agenda(agenda, trigger);
    for (tutti_call_class *other = get_next_class(table, nullptr); other; other = get_next_class(table, other)) {
        if (other->is_tuned && !other->can_sync) agenda->dependent_class_count++;
        if (other != trigger && has_finished_round(other)) add_to_agenda(agenda, other);
    }

    double last_sync_time = trigger->counter->last_sync_time;
    if (last_sync_time > 0 && now > last_sync_time)
        agenda->elapsed_nanoseconds = (uint64_t)(1e9 * (now - last_sync_time));
}

static int count_classes(const sync_agenda *agenda)
{
    int count = 0;
    while (count < MAX_SYNCED_CLASSES && agenda->class_ids[count] != 0) count++;
    return count;
}

/* Returns the number of samples. `zero_time` is subtracted from this rank's times. */
static int write_timings(const tutti_selection_table *table, const sync_agenda *agenda, double zero_time,
                         sync_timings *timings)
{
    int sample_count = 0;
    for (int i = 0; i < count_classes(agenda); i++) {
        int first_sample = sample_count;
        sample_count += (int)agenda->sample_counts[i];

        tutti_call_class *call_class = find_class(table, agenda->class_ids[i]);
        if (!call_class || !tutti_class_tuning_create_state(table, call_class) ||
            (uint64_t)call_class->trials->tuner.round.call_count != agenda->sample_counts[i]) {
            timings->classes[i].is_missing = true;
            continue;
        }

        timings->classes[i].call_count = (double)call_class->own_counter.call_count;
        timings->classes[i].position = (double)call_class->counter->call_count;
        timings->classes[i].negated_position = -timings->classes[i].position;
        for (int index = first_sample; index < sample_count; index++) {
            const tutti_call_timestamps *sample = &call_class->trials->samples[index - first_sample];
            timings->samples[index].entry = sample->entry - zero_time;
            timings->samples[index].exit = sample->exit - zero_time;
            timings->samples[index].predicted_seconds = sample->predicted_seconds;
        }
    }
    return sample_count;
}

/* Sets the counter's next sync: the next poll, or the end of the first round that its own calls can sync. */
static void schedule_sync(const tutti_selection_table *table, const tutti_call_class *call_class)
{
    tutti_call_counter *counter = call_class->counter;
    counter->next_sync = counter->next_poll > counter->call_count ? counter->next_poll : UINT64_MAX;

    bool is_shared = counter != &call_class->own_counter;
    const tutti_call_class *other = is_shared ? get_next_class(table, nullptr) : call_class;
    for (; other; other = is_shared ? get_next_class(table, other) : nullptr) {
        bool has_pending_round =
            other->window_position == &counter->call_count && other->window.end > counter->call_count;
        if (other->can_sync && has_pending_round) counter->next_sync = MIN(counter->next_sync, other->window.end);
    }
}

/* Returns the number of updated classes whose syncs were not scheduled, or -1 if memory runs out.
 *
 * A class stays as it is if some rank lacks it, or if the ranks' counters differ. They do between a call that one rank
 * has refused and its repetition, which must still get the selection that the other ranks have used. */
static int update_classes(tutti_selection_table *table, const sync_agenda *agenda, const sync_timings *timings)
{
    int class_count = count_classes(agenda);
    int unscheduled_count = 0;
    for (int i = 0, first_sample = 0; i < class_count; first_sample += (int)agenda->sample_counts[i], i++) {
        tutti_call_class *call_class = find_class(table, agenda->class_ids[i]);
        if (timings->classes[i].is_missing > 0 && call_class)
            call_class->min_agenda_call_count = 2 * call_class->own_counter.call_count;
        if (timings->classes[i].is_missing > 0 ||
            timings->classes[i].position != -timings->classes[i].negated_position) {
            TUTTI_LOG(DEBUG, "class %016jx: the ranks have not made the same calls", (uintmax_t)agenda->class_ids[i]);
            continue;
        }

        tutti_timing call_timings[TUTTI_MAX_ROUND_CALLS];
        for (uint64_t index = 0; index < agenda->sample_counts[i]; index++) {
            auto sample = &timings->samples[first_sample + index];
            call_timings[index] = (tutti_timing){sample->exit - sample->entry, sample->predicted_seconds};
        }

        TUTTI_ASSERT(call_class);
        if (!call_class->can_sync || call_class->window_position != &call_class->counter->call_count)
            unscheduled_count++;

        uint64_t call_count = (uint64_t)timings->classes[i].call_count;
        if (!tutti_class_tuning_update(table, call_class, call_timings, call_count, table->sync_seconds / class_count))
            return -1;

        /* A collective's counter is never left without a sync, since its next call may be of a new class. */
        uint64_t next_sync = call_class->counter->next_sync;
        schedule_sync(table, call_class);
        if (call_class->counter != &call_class->own_counter)
            call_class->counter->next_sync = MIN(call_class->counter->next_sync, next_sync);
    }
    return unscheduled_count;
}

/* Polls become rarer while they find nothing, and never take more than their share of the elapsed time. */
static uint64_t compute_poll_interval(const tutti_selection_table *table, const tutti_call_counter *counter,
                                      const sync_agenda *agenda, bool has_found_class)
{
    if (table->policy.trials == TUTTI_TRIALS_ALWAYS) return 1;
    if (agenda->elapsed_nanoseconds == 0) return counter->call_count;

    double sync_seconds = table->sync_seconds;
    if (sync_seconds == 0) sync_seconds = tutti_class_tuning_predict_sync_seconds(table->layout);
    double call_count = (double)MAX(counter->call_count - counter->last_sync_call_count, 1);
    double seconds_per_call = 1e-9 * (double)agenda->elapsed_nanoseconds / call_count;
    double min_interval = sync_seconds / TUTTI_REDUCTIONS_PER_SYNC / POLL_BUDGET / seconds_per_call;

    double interval = (double)counter->poll_interval * (has_found_class ? 0.25 : 2);
    return (uint64_t)MIN(MAX(interval, min_interval) + 1, MAX_POLL_INTERVAL);
}

/* Polls look for the classes that cannot sync themselves, and for new classes on a collective's counter. */
static void schedule_poll(const tutti_selection_table *table, const tutti_call_class *trigger,
                          const sync_agenda *agenda, bool has_found_class, double now)
{
    tutti_call_counter *counter = trigger->counter;
    uint64_t interval = compute_poll_interval(table, counter, agenda, has_found_class);
    if (has_found_class || counter->call_count >= counter->next_poll) counter->poll_interval = interval;

    bool has_pending_round =
        trigger->window_position == &counter->call_count && trigger->window.end > counter->call_count;
    bool is_needed = agenda->dependent_class_count > 0 || counter != &trigger->own_counter || !has_pending_round;
    if (!is_needed) interval = (uint64_t)MAX_POLL_INTERVAL;
    if (trigger->key.may_aggregate)
        interval = MIN(MIN(interval, MAX_AGGREGATION_INTERVAL), 4 * (counter->call_count + 1));

    counter->next_poll = counter->call_count + MAX(interval, 1);
    counter->last_sync_call_count = counter->call_count;
    counter->last_sync_time = now;
}

/* Returns as update_classes does, and -1 too if `channel` fails. */
[[gnu::noinline]] static int exchange_timings(tutti_selection_table *table, const sync_agenda *agenda,
                                              double arrival_time, double origin, tutti_sync_channel channel)
{
    sync_timings timings = {arrival_time - origin, origin, .negated_origin = -origin};
    int sample_count = write_timings(table, agenda, table->shares_clock ? 0 : origin, &timings);
    size_t bytes = offsetof(sync_timings, samples) + sample_count * sizeof *timings.samples;
    if (!channel.reduce(channel.context, &timings, (int)(bytes / sizeof(double)), TUTTI_MAX_OF_DOUBLES)) return -1;

    table->sync_seconds = TUTTI_REDUCTIONS_PER_SYNC * MAX(-timings.negated_wait_seconds, 0) + SYNC_WORK_SECONDS;
    table->shares_clock = timings.origin + timings.negated_origin < table->sync_seconds;
    return update_classes(table, agenda, &timings);
}

bool tutti_selection_sync(tutti_selection_table *table, tutti_call_class *trigger,
                          const tutti_size_histogram *block_sizes, tutti_sync_channel channel)
{
    TUTTI_ASSERT(tutti_call_class_is_sync_due(trigger));
    TUTTI_USE_DEFAULT_FP_ENVIRONMENT();
    table->generation++;

    sync_agenda agenda = {.block_sizes = *block_sizes};
    if (channel.is_first_rank) write_agenda(table, trigger, tutti_now(), &agenda);
    double arrival_time = tutti_now();
    if (!channel.reduce(channel.context, &agenda, sizeof agenda / sizeof(uint64_t), TUTTI_SUM_OF_INTEGERS))
        return false;
    double origin = tutti_now();

    int unscheduled_count = 0;
    if (count_classes(&agenda) > 0) unscheduled_count = exchange_timings(table, &agenda, arrival_time, origin, channel);
    if (unscheduled_count < 0) return false;

    if (trigger->key.may_aggregate) {
        trigger->has_long_blocks = false;
        if (!tutti_aggregation_choose(table->choices, table->layout, &agenda.block_sizes, &trigger->aggregation))
            return false;
    }

    schedule_poll(table, trigger, &agenda, unscheduled_count > 0, origin);
    schedule_sync(table, trigger);
    TUTTI_LOG(TRACE, "sync %ju covered %d classes; the next is due after %ju calls", (uintmax_t)table->generation,
              count_classes(&agenda), (uintmax_t)(trigger->counter->next_sync - trigger->counter->call_count));
    return true;
}
