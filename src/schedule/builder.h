/* Builds a schedule step by step. A builder records an allocation failure, so planners need not check each call. */
#pragma once

#include "schedule/schedule.h"

typedef struct {
    const tutti_problem *problem;
    int rank;
    tutti_schedule schedule;
    size_t capacity; /* of schedule.steps */
    bool failed;     /* out of memory */
    /* A planner sets these for the steps that it adds next: */
    int phase; /* below TUTTI_PLANNER_PHASE_COUNT */
    int round;
    tutti_pace pace;
} tutti_builder;

/* Each adds one step. An empty region adds none, unless the problem has `sends_empty_blocks`. */
void tutti_send(tutti_builder *plan, int peer, tutti_region region);
void tutti_receive(tutti_builder *plan, int peer, tutti_region region);
void tutti_receive_reduce(tutti_builder *plan, int peer, tutti_region region);
void tutti_copy(tutti_builder *plan, tutti_region destination, tutti_region source);

/* Adds a step that computes destination = source (op) destination. An earlier step must write a scratch region. */
void tutti_combine(tutti_builder *plan, tutti_region destination, tutti_region source);

/* Returns a new region of TUTTI_SCRATCH that overlaps no other. */
tutti_region tutti_builder_reserve_scratch(tutti_builder *plan, size_t bytes);

static inline tutti_region tutti_region_slice(tutti_region whole, size_t offset, size_t bytes)
{
    return (tutti_region){whole.buffer, whole.offset + offset, bytes};
}

/* Like tutti_allocate, but a failure also sets plan->failed. */
void *tutti_builder_allocate(tutti_builder *plan, size_t count, size_t item_bytes);

/* Sorts the steps by round, then by offset. The sort is stable. */
void tutti_builder_sort(tutti_builder *plan);

/* Reverses time: steps that distribute data from its owners become steps that reduce it to them.
 * With `then_distribute`, the original transfers follow in separate phases, which makes an Allreduce. */
void tutti_builder_reverse(tutti_builder *plan, bool then_distribute);

/* For a reduction that is not built by reversal: makes each step from `first_result` on the mirror of the earlier step
 * that moves its region in the other direction. Both parts must have the peers in the same order, with at most two
 * steps for each. No step may write a region between its send and that send's mirror. */
void tutti_builder_link_mirrors(tutti_builder *plan, int first_result);

/* Derives the streams and dependencies, and moves the result to `schedule`. On failure, frees it instead. */
tutti_status tutti_builder_finish(tutti_builder *plan, tutti_schedule *schedule, tutti_error *error);
