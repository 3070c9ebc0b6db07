/* Derives a schedule's dependencies from the bytes that its steps access, and its streams from their peers. */
#include "schedule/builder.h"

#include "util/assertion.h"

#include <stdlib.h>

/* A stream's key is sorted together with a step's index, which takes this many low bits. */
constexpr int STEP_INDEX_BITS = 28;

/* A read or write by one step. */
typedef struct {
    uint64_t start; /* from get_address */
    int step;       /* 1 + its index; 0 for none */
    int next;       /* for a read: 1 + the index in `readers` of the interval's previous read; 0 for none */
} step_access;

/* The bytes between two adjacent region boundaries. */
typedef struct {
    step_access writer; /* the latest write */
    int last_reader;    /* 1 + the index in `readers` of the latest read since that write; 0 for none */
} interval;

typedef struct {
    tutti_builder *plan;
    uint64_t *boundaries; /* the distinct addresses at which regions start or end, ascending */
    interval *intervals;  /* interval i starts at boundaries[i] */
    step_access *readers;
    size_t boundary_count, reader_count, reader_capacity, wait_capacity;
} analysis_state;

/* Maps all buffers into one address space. */
static uint64_t get_address(tutti_buffer buffer, size_t offset)
{
    return (uint64_t)buffer << 60 | offset;
}

static int compare_uint64(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void find_boundaries(analysis_state *state)
{
    const tutti_schedule *schedule = &state->plan->schedule;
    size_t count = 0;
    for (const tutti_step *step = schedule->steps; step < schedule->steps + schedule->step_count; step++)
        for (size_t end = 0; end < 2; end++) {
            state->boundaries[count++] =
                get_address(step->region.buffer, step->region.offset + end * step->region.bytes);
            if (step->action == TUTTI_COPY)
                state->boundaries[count++] = get_address(step->source, step->source_offset + end * step->region.bytes);
        }

    qsort(state->boundaries, count, sizeof *state->boundaries, compare_uint64);
    for (size_t i = 0; i < count; i++)
        if (!i || state->boundaries[i] != state->boundaries[i - 1])
            state->boundaries[state->boundary_count++] = state->boundaries[i];
}

/* Makes `current` wait for `earlier` on the interval [boundary[0], boundary[1]). Extends the step's previous wait if
 * the two are contiguous. */
static void add_wait(analysis_state *state, step_access current, step_access earlier, const uint64_t *boundary)
{
    tutti_schedule *schedule = &state->plan->schedule;
    tutti_step *step = &schedule->steps[current.step - 1];
    tutti_wait wait = {boundary[0] - current.start, boundary[1] - current.start, boundary[0] - earlier.start,
                       earlier.step - 1};
    tutti_wait *last = step->wait_count ? &schedule->waits[schedule->wait_count - 1] : nullptr;

    if (last && last->step == wait.step && last->to == wait.from &&
        last->offset + last->to - last->from == wait.offset) {
        last->to = wait.to;
    } else if (tutti_reserve(&schedule->waits, &state->wait_capacity, schedule->wait_count + 1, sizeof wait)) {
        schedule->waits[schedule->wait_count++] = wait;
        step->wait_count++;
        schedule->steps[wait.step].dependent_count++;
    } else {
        state->plan->failed = true;
    }
}

/* Makes the step wait for every earlier access that conflicts with `current`.
 * Returns whether no earlier step has written any of those bytes. */
static bool record_access(analysis_state *state, step_access current, size_t bytes, bool is_write)
{
    bool is_unwritten = true;
    const uint64_t *boundary =
        bsearch(&current.start, state->boundaries, state->boundary_count, sizeof *boundary, compare_uint64);
    for (; boundary && *boundary < current.start + bytes && !state->plan->failed; boundary++) {
        interval *entry = &state->intervals[boundary - state->boundaries];
        if (entry->writer.step) {
            is_unwritten = false;
            add_wait(state, current, entry->writer, boundary);
        }

        if (is_write) {
            TUTTI_ASSERT(!entry->last_reader || state->readers);
            for (int reader = entry->last_reader; reader; reader = state->readers[reader - 1].next)
                add_wait(state, current, state->readers[reader - 1], boundary);
            *entry = (interval){.writer = current};
        } else if (tutti_reserve(&state->readers, &state->reader_capacity, state->reader_count + 1, sizeof current)) {
            state->readers[state->reader_count++] = (step_access){current.start, current.step, entry->last_reader};
            entry->last_reader = (int)state->reader_count;
        } else {
            state->plan->failed = true;
        }
    }
    return is_unwritten;
}

static int compare_waits(const void *left, const void *right)
{
    const tutti_wait *a = left;
    const tutti_wait *b = right;
    return (a->from > b->from) - (a->from < b->from);
}

static void find_waits(tutti_builder *plan)
{
    tutti_schedule *schedule = &plan->schedule;
    analysis_state state = {.plan = plan,
                            .boundaries = tutti_builder_allocate(plan, schedule->step_count, 4 * sizeof(uint64_t))};

    if (state.boundaries) find_boundaries(&state);
    state.intervals = tutti_builder_allocate(plan, state.boundary_count, sizeof(interval));
    for (int i = 0; i < schedule->step_count && state.boundaries && state.intervals; i++) {
        tutti_step *step = &schedule->steps[i];
        step_access current = {get_address(step->region.buffer, step->region.offset), i + 1, 0};
        step->first_wait = schedule->wait_count;
        step->is_unwritten = record_access(&state, current, step->region.bytes, step->action != TUTTI_SEND);
        if (step->action != TUTTI_COPY) continue;

        current.start = get_address(step->source, step->source_offset);
        bool is_source_unwritten = record_access(&state, current, step->region.bytes, false);
        if (is_source_unwritten && step->source == TUTTI_OUTPUT && tutti_problem_get_traits(plan->problem)->reduces)
            step->source = TUTTI_INPUT;
        if (step->wait_count > 1)
            qsort(schedule->waits + step->first_wait, step->wait_count, sizeof(tutti_wait), compare_waits);
    }

    free(state.boundaries);
    free(state.intervals);
    free(state.readers);
}

static void find_dependents(tutti_schedule *schedule)
{
    int count = 0;
    for (int i = 0; i < schedule->step_count; i++) {
        tutti_step *step = &schedule->steps[i];
        step->first_dependent = count;
        count += step->dependent_count;
        step->dependent_count = 0;
        for (int wait = step->first_wait; wait < step->first_wait + step->wait_count; wait++) {
            tutti_step *earlier = &schedule->steps[schedule->waits[wait].step];
            schedule->dependents[earlier->first_dependent + earlier->dependent_count] = i;
            earlier->dependent_count++;
        }
    }
}

/* `keys` is scratch with one entry for each step. Sorting it groups the steps by stream, in their order. */
static void find_streams(tutti_schedule *schedule, uint64_t *keys)
{
    size_t count = 0;
    for (int i = 0; i < schedule->step_count; i++) {
        tutti_step *step = &schedule->steps[i];
        step->stream = -1;
        step->next = -1;
        uint64_t stream = tutti_stream_compute_key(step->peer, step->phase, step->action == TUTTI_SEND);
        if (step->action != TUTTI_COPY) keys[count++] = stream << STEP_INDEX_BITS | i;
    }

    qsort(keys, count, sizeof *keys, compare_uint64);
    tutti_step *previous = nullptr;
    for (size_t i = 0; i < count; i++) {
        int index = (int)(keys[i] & ((1 << STEP_INDEX_BITS) - 1));
        tutti_step *step = &schedule->steps[index];
        uint64_t key = keys[i] >> STEP_INDEX_BITS;
        if (previous && key == keys[i - 1] >> STEP_INDEX_BITS)
            previous->next = index;
        else
            schedule->streams[schedule->stream_count++].first_step = index;
        step->stream = schedule->stream_count - 1;

        tutti_stream *stream = &schedule->streams[step->stream];
        stream->key = key;
        stream->bytes += step->region.bytes;
        stream->reduces |= step->action == TUTTI_RECEIVE_REDUCE;
        stream->segment_bytes =
            MAX(stream->segment_bytes, MIN(step->region.bytes, tutti_step_get_segment_bytes(schedule, step)));
        previous = step;
    }
}

static bool is_local_send(const tutti_builder *plan, const tutti_step *step)
{
    return step->action == TUTTI_SEND && tutti_layout_is_same_host(plan->problem->layout, plan->rank, step->peer);
}

/* Adjacent sends of one region send the same bytes, because a write to it precedes all of them or waits for all. */
static void find_shared_sends(tutti_builder *plan)
{
    for (int i = 1; i < plan->schedule.step_count; i++) {
        tutti_step *previous = &plan->schedule.steps[i - 1];
        tutti_step *step = previous + 1;
        bool is_same_region = step->region.buffer == previous->region.buffer &&
                              step->region.offset == previous->region.offset &&
                              step->region.bytes == previous->region.bytes;
        if (!is_same_region || !is_local_send(plan, previous) || !is_local_send(plan, step)) continue;
        if (previous->share_index == UINT16_MAX) continue;

        previous->is_shared = true;
        step->is_shared = true;
        step->share_index = previous->share_index + 1;
    }
}

static size_t count_segments(const tutti_schedule *schedule, const tutti_stream *stream)
{
    size_t count = 0;
    for (int i = stream->first_step; i >= 0; i = schedule->steps[i].next) {
        const tutti_step *step = &schedule->steps[i];
        count += howmany(step->region.bytes, tutti_step_get_segment_bytes(schedule, step));
    }
    return count;
}

/* Limits `window` and `inline_bytes` so that the segments in flight fit in the engine's staging memory. Streams inside
 * a host are not counted: they are staged only if the host has no shared memory. */
static void limit_window(tutti_builder *plan)
{
    tutti_schedule *schedule = &plan->schedule;
    size_t bytes_per_slot = 1; /* one segment of every stream between hosts */
    size_t max_segment_count = 1;
    for (int i = 0; i < schedule->stream_count; i++) {
        const tutti_stream *stream = &schedule->streams[i];
        int peer = schedule->steps[stream->first_step].peer;
        if (!tutti_layout_is_same_host(plan->problem->layout, plan->rank, peer))
            bytes_per_slot += stream->segment_bytes;

        size_t segment_count = count_segments(schedule, stream);
        max_segment_count = MAX(max_segment_count, segment_count);
    }

    size_t max_window = MAX(TUTTI_MAX_STAGING_BYTES / bytes_per_slot, 1);
    schedule->window = (int)MIN((size_t)schedule->window, MIN(max_window, max_segment_count));
    schedule->inline_bytes = MIN(schedule->inline_bytes, TUTTI_MAX_STAGING_BYTES / (schedule->stream_count + 1u));
}

/* Schedules are cached for each communicator, so they give back the spare capacity of their arrays. */
static void *shrink_array(void *items, size_t count, size_t item_bytes)
{
    void *shrunk = items ? reallocarray(items, MAX(count, 1), item_bytes) : nullptr;
    return shrunk ? shrunk : items;
}

tutti_status tutti_builder_finish(tutti_builder *plan, tutti_schedule *schedule, tutti_error *error)
{
    tutti_schedule *result = &plan->schedule;
    if (!result->is_open_ended) find_waits(plan);
    result->dependents = tutti_builder_allocate(plan, result->wait_count, sizeof(int));
    result->streams = tutti_builder_allocate(plan, result->step_count, sizeof(tutti_stream));

    uint64_t *keys = tutti_builder_allocate(plan, result->step_count, sizeof *keys);
    if (plan->failed) {
        tutti_schedule_free(result);
    } else {
        find_dependents(result);
        find_streams(result, keys);
        find_shared_sends(plan);
        limit_window(plan);
        result->steps = shrink_array(result->steps, result->step_count, sizeof *result->steps);
        result->waits = shrink_array(result->waits, result->wait_count, sizeof *result->waits);
    }

    free(keys);
    *schedule = *result;
    return plan->failed ? tutti_fail_memory(error) : TUTTI_OK;
}
