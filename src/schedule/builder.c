/* Adds steps to a schedule, and reorders them. */
#include "schedule/builder.h"

#include <stdlib.h>

static bool reserve_steps(tutti_builder *plan, size_t step_count)
{
    if (!tutti_reserve(&plan->schedule.steps, &plan->capacity, step_count, sizeof(tutti_step))) plan->failed = true;
    return !plan->failed;
}

/* Returns the pace of a step with `peer`. Segments inside a host are short and unpaced, because there is no latency
 * to hide and a rank may have a stream from each other rank. */
static tutti_pace get_pace(const tutti_builder *plan, int peer)
{
    const tutti_problem *problem = plan->problem;
    if (!tutti_layout_is_same_host(problem->layout, plan->rank, peer)) return plan->pace;
    size_t max_bytes = MAX(TUTTI_LOCAL_SEGMENT_BYTES / problem->element_bytes, 1) * problem->element_bytes;
    return (tutti_pace){.segment_bytes = (uint32_t)MIN(plan->schedule.segment_bytes, max_bytes)};
}

static void add_step(tutti_builder *plan, tutti_action action, int peer, tutti_region region, tutti_region source)
{
    tutti_schedule *schedule = &plan->schedule;
    if (!region.bytes && !(plan->problem->sends_empty_blocks && schedule->is_open_ended)) return;
    if (!reserve_steps(plan, schedule->step_count + 1)) return;

    schedule->steps[schedule->step_count++] = (tutti_step){.region = region,
                                                           .source_offset = source.offset,
                                                           .source = source.buffer,
                                                           .action = action,
                                                           .peer = peer,
                                                           .phase = plan->phase,
                                                           .round = plan->round,
                                                           .pace = get_pace(plan, peer)};
}

void tutti_send(tutti_builder *plan, int peer, tutti_region region)
{
    add_step(plan, TUTTI_SEND, peer, region, region);
}

void tutti_receive(tutti_builder *plan, int peer, tutti_region region)
{
    add_step(plan, TUTTI_RECEIVE, peer, region, region);
}

void tutti_receive_reduce(tutti_builder *plan, int peer, tutti_region region)
{
    add_step(plan, TUTTI_RECEIVE_REDUCE, peer, region, region);
}

/* Extends the previous step if it is a copy that ends where this one starts, in both buffers. */
void tutti_copy(tutti_builder *plan, tutti_region destination, tutti_region source)
{
    tutti_schedule *schedule = &plan->schedule;
    tutti_step *last = schedule->step_count ? &schedule->steps[schedule->step_count - 1] : nullptr;
    bool extends_last = last && last->action == TUTTI_COPY && !last->combines &&
                        last->region.buffer == destination.buffer && last->source == source.buffer &&
                        last->region.offset + last->region.bytes == destination.offset &&
                        last->source_offset + last->region.bytes == source.offset;

    if (extends_last)
        last->region.bytes += destination.bytes;
    else
        add_step(plan, TUTTI_COPY, plan->rank, destination, source);
}

void tutti_combine(tutti_builder *plan, tutti_region destination, tutti_region source)
{
    int index = plan->schedule.step_count;
    add_step(plan, TUTTI_COPY, plan->rank, destination, source);
    if (plan->schedule.step_count > index) plan->schedule.steps[index].combines = true;
}

tutti_region tutti_builder_reserve_scratch(tutti_builder *plan, size_t bytes)
{
    plan->schedule.scratch_bytes += bytes;
    return (tutti_region){TUTTI_SCRATCH, plan->schedule.scratch_bytes - bytes, bytes};
}

void *tutti_builder_allocate(tutti_builder *plan, size_t count, size_t item_bytes)
{
    void *items = tutti_allocate(count, item_bytes);
    plan->failed |= !items;
    return items;
}

static int compare_steps(const void *left, const void *right)
{
    const tutti_step *a = left;
    const tutti_step *b = right;
    if (a->round != b->round) return a->round < b->round ? -1 : 1;
    if (a->region.offset != b->region.offset) return a->region.offset < b->region.offset ? -1 : 1;
    return a->next - b->next;
}

void tutti_builder_sort(tutti_builder *plan)
{
    tutti_schedule *schedule = &plan->schedule;
    for (int i = 0; i < schedule->step_count; i++) schedule->steps[i].next = i; /* makes the sort stable */
    if (schedule->step_count) qsort(schedule->steps, schedule->step_count, sizeof(tutti_step), compare_steps);
}

/* Appends a duplicate of each transfer in the upper half of the phases, and links the two through `mirror`. The links
 * assume that the original steps are reversed afterwards. */
static void append_mirror_steps(tutti_schedule *schedule)
{
    int count = schedule->step_count;
    for (int i = 0; i < count; i++) {
        tutti_step *original = &schedule->steps[i];
        if (original->action == TUTTI_COPY) continue;

        tutti_step *mirror = &schedule->steps[schedule->step_count];
        schedule->step_count++;
        *mirror = *original;
        mirror->phase += TUTTI_PLANNER_PHASE_COUNT;
        mirror->mirror = count - i;
        original->mirror = schedule->step_count;
    }
}

void tutti_builder_reverse(tutti_builder *plan, bool then_distribute)
{
    int count = plan->schedule.step_count;
    if (!reserve_steps(plan, (1 + then_distribute) * (size_t)count)) return;
    if (then_distribute) append_mirror_steps(&plan->schedule);

    tutti_step *steps = plan->schedule.steps;
    for (int i = 0; i < count / 2; i++) {
        tutti_step step = steps[i];
        steps[i] = steps[count - 1 - i];
        steps[count - 1 - i] = step;
    }

    for (int i = 0; i < count; i++) {
        if (steps[i].action == TUTTI_COPY) continue;
        steps[i].action = steps[i].action == TUTTI_SEND ? TUTTI_RECEIVE_REDUCE : TUTTI_SEND;
    }
}

static bool is_mirror(const tutti_step *operand, const tutti_step *result)
{
    bool is_opposite = (operand->action == TUTTI_RECEIVE_REDUCE && result->action == TUTTI_SEND) ||
                       (operand->action == TUTTI_SEND && result->action == TUTTI_RECEIVE);
    return is_opposite && operand->peer == result->peer && operand->region.buffer == result->region.buffer &&
           operand->region.offset == result->region.offset && operand->region.bytes == result->region.bytes;
}

void tutti_builder_link_mirrors(tutti_builder *plan, int first_result)
{
    tutti_step *steps = plan->schedule.steps;
    int operand = 0;
    for (int result = first_result; !plan->failed && result < plan->schedule.step_count; result++) {
        operand = MAX(operand - 1, 0);
        while (operand < first_result && !is_mirror(&steps[operand], &steps[result])) operand++;
        if (operand == first_result) return;

        steps[operand].mirror = result + 1;
        steps[result].mirror = operand + 1;
    }
}

void tutti_schedule_free(tutti_schedule *schedule)
{
    free(schedule->steps);
    free(schedule->waits);
    free(schedule->dependents);
    free(schedule->streams);
    free(schedule->order);
    *schedule = (tutti_schedule){0};
}

size_t tutti_schedule_get_footprint(const tutti_schedule *schedule, int rank_count)
{
    return schedule->step_count * sizeof(tutti_step) + schedule->wait_count * (sizeof(tutti_wait) + sizeof(int)) +
           schedule->stream_count * sizeof(tutti_stream) + (schedule->order ? rank_count * sizeof(int) : 0);
}
