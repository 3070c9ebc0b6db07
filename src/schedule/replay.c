/* Matches all ranks' sends with their receives, and visits them in an order that their dependencies allow. */
#include "schedule/verify.h"

#include <stdlib.h>

typedef struct {
    int rank, step;
    int partner;       /* 1 + the index of the matching task; 0 for none */
    int blocker_count; /* its unfinished waits and stream predecessor, plus 1 until the replay starts */
} task;

typedef struct {
    const tutti_schedule *schedules;
    task *tasks;
    int *first_task; /* by rank */
    int *queue;      /* one task of each pair that is ready */
    int queue_length;
} replay_state;

/* Returns the first step of the stream that receives from `peer` in `phase`, or -1. Streams are sorted by peer. */
static int find_receive_stream(const tutti_schedule *schedule, int peer, int phase)
{
    int low = 0;
    for (int high = schedule->stream_count; low < high;) {
        int middle = (low + high) / 2;
        if (schedule->steps[schedule->streams[middle].first_step].peer < peer)
            low = middle + 1;
        else
            high = middle;
    }

    for (int i = low; i < schedule->stream_count; i++) {
        const tutti_step *step = &schedule->steps[schedule->streams[i].first_step];
        if (step->peer == peer && step->phase == phase && step->action != TUTTI_SEND)
            return schedule->streams[i].first_step;
    }
    return -1;
}

static void match_stream(replay_state *state, int from, int send, int rank_count)
{
    const tutti_schedule *sender = &state->schedules[from];
    int to = sender->steps[send].peer;
    if (sender->steps[send].action != TUTTI_SEND || to < 0 || to >= rank_count) return;

    const tutti_schedule *receiver = &state->schedules[to];
    int receive = find_receive_stream(receiver, from, sender->steps[send].phase);
    for (; send >= 0 && receive >= 0; send = sender->steps[send].next, receive = receiver->steps[receive].next) {
        const tutti_step *send_step = &sender->steps[send];
        const tutti_step *receive_step = &receiver->steps[receive];
        /* The sender chooses the segments and whether to use credit, for which the receiver needs a budget. */
        if (send_step->region.bytes != receive_step->region.bytes ||
            (send_step->pace.credit > 0 && receive_step->pace.credit == 0))
            return;
        state->tasks[state->first_task[from] + send].partner = state->first_task[to] + receive + 1;
        state->tasks[state->first_task[to] + receive].partner = state->first_task[from] + send + 1;
    }
}

static void add_tasks(replay_state *state, int rank)
{
    const tutti_schedule *schedule = &state->schedules[rank];
    task *tasks = state->tasks + state->first_task[rank];
    for (int i = 0; i < schedule->step_count; i++) {
        const tutti_step *step = &schedule->steps[i];
        tasks[i].rank = rank;
        tasks[i].step = i;
        tasks[i].blocker_count += step->wait_count + 1;
        if (step->next >= 0) tasks[step->next].blocker_count++;
        if (step->action == TUTTI_COPY) tasks[i].partner = state->first_task[rank] + i + 1;
    }
}

static void unblock_task(replay_state *state, int index)
{
    task *entry = &state->tasks[index];
    entry->blocker_count--;
    if (!entry->blocker_count && !state->tasks[entry->partner - 1].blocker_count)
        state->queue[state->queue_length++] = index;
}

static void complete_task(replay_state *state, const task *completed)
{
    const tutti_schedule *schedule = &state->schedules[completed->rank];
    const tutti_step *step = &schedule->steps[completed->step];
    int first = state->first_task[completed->rank];
    for (int i = 0; i < step->dependent_count; i++)
        unblock_task(state, first + schedule->dependents[step->first_dependent + i]);
    if (step->next >= 0) unblock_task(state, first + step->next);
}

static tutti_status run_tasks(replay_state *state, int task_count, tutti_transfer_visitor *visit, void *context,
                              tutti_error *error)
{
    for (const task *entry = state->tasks; entry < state->tasks + task_count; entry++)
        if (!entry->partner)
            return tutti_fail(error, TUTTI_INVALID, "step %d of rank %d matches no step of its size at rank %d",
                              entry->step, entry->rank, state->schedules[entry->rank].steps[entry->step].peer);

    for (int i = 0; i < task_count; i++) unblock_task(state, i);
    for (int i = 0; i < state->queue_length; i++) {
        const task *ready = &state->tasks[state->queue[i]], *partner = &state->tasks[ready->partner - 1];
        bool is_send = state->schedules[ready->rank].steps[ready->step].action == TUTTI_SEND;
        const task *from = is_send ? ready : partner, *to = is_send ? partner : ready;
        visit(context, from->rank, from->step, to->rank, to->step);
        complete_task(state, from);
        if (to != from) complete_task(state, to);
    }

    for (const task *entry = state->tasks; entry < state->tasks + task_count; entry++)
        if (entry->blocker_count)
            return tutti_fail(error, TUTTI_INVALID, "deadlock: step %d of rank %d never starts", entry->step,
                              entry->rank);
    return TUTTI_OK;
}

tutti_status tutti_schedules_replay(const tutti_schedule *schedules, int rank_count, tutti_transfer_visitor *visit,
                                    void *context, tutti_error *error)
{
    int task_count = 0;
    for (int rank = 0; rank < rank_count; rank++) task_count += schedules[rank].step_count;

    replay_state state = {schedules, tutti_allocate(task_count, sizeof(task)),
                          tutti_allocate(rank_count + 1, sizeof(int)), tutti_allocate(task_count, sizeof(int)), 0};
    tutti_status status = state.tasks && state.first_task && state.queue ? TUTTI_OK : tutti_fail_memory(error);

    for (int rank = 0; !status && rank < rank_count; rank++) {
        state.first_task[rank + 1] = state.first_task[rank] + schedules[rank].step_count;
        add_tasks(&state, rank);
    }

    for (int rank = 0; !status && rank < rank_count; rank++)
        for (int i = 0; i < schedules[rank].stream_count; i++)
            match_stream(&state, rank, schedules[rank].streams[i].first_step, rank_count);

    if (!status) status = run_tasks(&state, task_count, visit, context, error);
    free(state.tasks);
    free(state.first_task);
    free(state.queue);
    return status;
}
