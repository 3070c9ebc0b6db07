/* Simulates when each transfer of a plan runs, with a fluid model in short time steps. A transfer moves the segments
 * whose inputs have arrived, and the active transfers on a link share its rate equally. The model ignores pacing and
 * processors, so it serves only for display. */
#include "offline/explain.h"
#include "schedule/verify.h"

#include <math.h>
#include <stdlib.h>

constexpr int MAX_RANKS = 4096;
constexpr int MAX_STEPS = 200000;
constexpr int TICK_COUNT = 2000; /* in the predicted time */

enum { SENDER, RECEIVER };

typedef struct transfer {
    int rank[2], step_index[2];      /* by SENDER and RECEIVER */
    const struct transfer *previous; /* in the same stream */
    double bytes;
    double ready_bytes; /* the prefix whose inputs have arrived */
    double done_bytes;
    double start_time; /* negative until the transfer starts */
    double end_time;
} transfer;

typedef struct {
    const tutti_layout *layout;
    tutti_schedule *schedules;   /* by rank */
    int *first_step;             /* by rank: the index of its step 0 in `transfer_of_step` */
    transfer **transfer_of_step; /* for a step that has not been replayed yet, the previous transfer of its stream */
    transfer *transfers;
    int transfer_count;
    double (*active_counts)[2]; /* by node and direction: the transfers on that link in the current tick */
} simulation_state;

static transfer **get_transfer_slot(const simulation_state *state, int rank, int step_index)
{
    return &state->transfer_of_step[state->first_step[rank] + step_index];
}

/* The callback of tutti_schedules_replay. */
static void add_transfer(void *context, int source, int send_index, int destination, int receive_index)
{
    simulation_state *state = context;
    const tutti_step *step = &state->schedules[source].steps[send_index];

    transfer *item = &state->transfers[state->transfer_count];
    state->transfer_count++;
    *item = (transfer){.rank = {source, destination},
                       .step_index = {send_index, receive_index},
                       .previous = *get_transfer_slot(state, source, send_index),
                       .bytes = step->region.bytes,
                       .start_time = -1};

    *get_transfer_slot(state, source, send_index) = item;
    *get_transfer_slot(state, destination, receive_index) = item;
    if (step->next >= 0) *get_transfer_slot(state, source, step->next) = item;
}

static bool is_complete(const transfer *item)
{
    return item->done_bytes >= item->bytes;
}

static double compute_ready_bytes(const simulation_state *state, const transfer *item)
{
    if (item->previous && !is_complete(item->previous)) return 0;

    double ready_bytes = item->bytes;
    for (int side = SENDER; side <= RECEIVER && ready_bytes > 0; side++) {
        const tutti_schedule *schedule = &state->schedules[item->rank[side]];
        const tutti_step *step = &schedule->steps[item->step_index[side]];

        for (int i = 0; i < step->wait_count; i++) {
            const tutti_wait *wait = &schedule->waits[step->first_wait + i];
            const transfer *input = *get_transfer_slot(state, item->rank[side], wait->step);
            if (is_complete(input)) continue;

            double whole_segment_bytes = input->done_bytes - fmod(input->done_bytes, schedule->segment_bytes);
            double available_bytes = wait->from + MAX(0, whole_segment_bytes - wait->offset);
            if (available_bytes < wait->to) ready_bytes = MIN(ready_bytes, available_bytes);
        }
    }
    return ready_bytes;
}

static int get_host(const tutti_layout *layout, const transfer *item, int side)
{
    return layout->host_of[item->rank[side]];
}

static tutti_walk begin_walk(const tutti_layout *layout, const transfer *item)
{
    return tutti_walk_begin(get_host(layout, item, SENDER), get_host(layout, item, RECEIVER));
}

/* Adds `amount` to the entry of `totals`, by node and direction, for each link on the path of `item`. */
static void add_along_path(const tutti_layout *layout, const transfer *item, double (*totals)[2], double amount)
{
    tutti_walk walk = begin_walk(layout, item);
    while (tutti_walk_next(layout, &walk)) totals[walk.node][walk.direction] += amount;
}

/* Returns the minimum, over the links on the path of `item`, of an equal share of the link's rate. */
static double compute_fair_rate(const simulation_state *state, const transfer *item)
{
    const tutti_layout *layout = state->layout;
    double rate = INFINITY;
    tutti_walk walk = begin_walk(layout, item);
    while (tutti_walk_next(layout, &walk))
        rate = MIN(rate, layout->node[walk.node].link.rate / state->active_counts[walk.node][walk.direction]);
    return rate;
}

static void advance_transfer(const simulation_state *state, transfer *item, double now, double tick_seconds)
{
    if (item->start_time < 0) item->start_time = now;
    item->end_time = now + tick_seconds;

    const tutti_layout *layout = state->layout;
    tutti_link path = tutti_layout_get_path(layout, get_host(layout, item, SENDER), get_host(layout, item, RECEIVER));
    double seconds_after_startup = item->end_time - item->start_time - path.overhead - path.latency;
    double moving_seconds = MAX(MIN(tick_seconds, seconds_after_startup), 0);
    double rate = fmin(tutti_link_get_throughput(&path, 1), compute_fair_rate(state, item));
    item->done_bytes = MIN(item->ready_bytes, item->done_bytes + moving_seconds * rate);
}

/* Returns false if all transfers were already complete. */
static bool run_tick(simulation_state *state, double now, double tick_seconds)
{
    for (int node = 0; node < state->layout->node_count; node++) {
        state->active_counts[node][TUTTI_UP] = 0;
        state->active_counts[node][TUTTI_DOWN] = 0;
    }

    bool has_incomplete = false;
    transfer *end = state->transfers + state->transfer_count;
    for (transfer *item = state->transfers; item < end; item++) {
        if (!is_complete(item)) has_incomplete = true;
        if (item->ready_bytes < item->bytes) item->ready_bytes = compute_ready_bytes(state, item);
        if (item->done_bytes < item->ready_bytes) add_along_path(state->layout, item, state->active_counts, 1);
    }

    for (transfer *item = state->transfers; item < end; item++)
        if (item->done_bytes < item->ready_bytes) advance_transfer(state, item, now, tick_seconds);
    return has_incomplete;
}

/* Ticks grow after `predicted_seconds`, so that a prediction that is far too low costs few additional ticks. */
static void run_simulation(simulation_state *state, double predicted_seconds)
{
    double now = 0;
    for (;;) {
        double tick_seconds = MAX(predicted_seconds, now) / TICK_COUNT;
        if (!run_tick(state, now, tick_seconds)) return;
        now += tick_seconds;
    }
}

static void fill_timeline(const simulation_state *state, tutti_timeline *timeline)
{
    const tutti_layout *layout = state->layout;
    for (const transfer *item = state->transfers; item < state->transfers + state->transfer_count; item++) {
        timeline->seconds = MAX(timeline->seconds, item->end_time);
        if (get_host(layout, item, SENDER) == get_host(layout, item, RECEIVER)) continue;

        add_along_path(layout, item, timeline->link_bytes, item->bytes);
        timeline->sends[timeline->send_count] = (tutti_timed_send){
            item->rank[SENDER], item->rank[RECEIVER], (size_t)item->bytes, item->start_time, item->end_time};
        timeline->send_count++;
    }
}

/* Builds every rank's schedule, and sets `*step_count` to the sum of their steps. */
static tutti_status build_schedules(simulation_state *state, const tutti_problem *problem, const tutti_choice *choice,
                                    int *step_count, tutti_error *error)
{
    int rank_count = state->layout->rank_count;
    state->schedules = tutti_allocate(rank_count, sizeof *state->schedules);
    state->first_step = tutti_allocate(rank_count, sizeof *state->first_step);
    if (!state->schedules || !state->first_step) return tutti_fail_memory(error);

    *step_count = 0;
    for (int rank = 0; rank < rank_count; rank++) {
        tutti_status status = tutti_schedule_build(problem, choice, rank, &state->schedules[rank], error);
        if (status) return status;

        state->first_step[rank] = *step_count;
        *step_count += state->schedules[rank].step_count;
        if (*step_count > MAX_STEPS || rank_count > MAX_RANKS)
            return tutti_fail(error, TUTTI_LIMIT,
                              "a timeline has room for %d ranks and %d steps; try fewer with --place", MAX_RANKS,
                              MAX_STEPS);
    }
    return TUTTI_OK;
}

static tutti_status simulate_schedules(simulation_state *state, int step_count, double predicted_seconds,
                                       tutti_timeline *timeline, tutti_error *error)
{
    const tutti_layout *layout = state->layout;
    state->transfer_of_step = tutti_allocate(step_count, sizeof *state->transfer_of_step);
    state->transfers = tutti_allocate(step_count, sizeof *state->transfers);
    state->active_counts = tutti_allocate(layout->node_count, sizeof *state->active_counts);
    if (!state->transfer_of_step || !state->transfers || !state->active_counts) return tutti_fail_memory(error);

    timeline->sends = tutti_allocate(step_count, sizeof *timeline->sends);
    timeline->link_bytes = tutti_allocate(layout->node_count, sizeof *timeline->link_bytes);
    if (!timeline->sends || !timeline->link_bytes) return tutti_fail_memory(error);

    tutti_status status = tutti_schedules_replay(state->schedules, layout->rank_count, add_transfer, state, error);
    if (status) return status;

    run_simulation(state, predicted_seconds);
    fill_timeline(state, timeline);
    return TUTTI_OK;
}

static void free_simulation(simulation_state *state)
{
    for (int rank = 0; state->schedules && rank < state->layout->rank_count; rank++)
        tutti_schedule_free(&state->schedules[rank]);
    free(state->schedules);
    free(state->first_step);
    free(state->transfer_of_step);
    free(state->transfers);
    free(state->active_counts);
}

tutti_status tutti_timeline_create(tutti_timeline *timeline, const tutti_problem *problem, const tutti_choice *choice,
                                   tutti_error *error)
{
    *timeline = (tutti_timeline){};
    simulation_state state = {.layout = problem->layout};

    int step_count;
    tutti_status status = build_schedules(&state, problem, choice, &step_count, error);
    if (!status) status = simulate_schedules(&state, step_count, choice->seconds, timeline, error);

    free_simulation(&state);
    return status;
}

void tutti_timeline_free(tutti_timeline *timeline)
{
    free(timeline->sends);
    free(timeline->link_bytes);
    *timeline = (tutti_timeline){};
}
