/* The schedules of one rank in one group. They are pure functions of their problems and choices, so the content of a
 * cache changes no message. All functions need the engine's lock. */
#pragma once

#include "algorithms/plan.h"

/* A zeroed cache is empty. */
typedef struct {
    struct tutti_cached_plan *plans; /* the most recently used first */
} tutti_plan_cache;

/* A schedule that the cache and running operations hold together. */
typedef struct {
    tutti_schedule schedule;
    uint32_t digest; /* equal on ranks whose schedules fit together */
    int reference_count;
} tutti_shared_plan;

/* Returns a new reference, or nullptr if memory runs out. A new plan displaces the oldest ones beyond 64 in `cache`, or
 * beyond 4 MiB in the process. */
tutti_shared_plan *tutti_plan_cache_acquire(tutti_plan_cache *cache, const tutti_problem *problem,
                                            const tutti_choice *choice, int rank);

/* Accepts nullptr. */
void tutti_shared_plan_release(tutti_shared_plan *plan);

void tutti_plan_cache_clear(tutti_plan_cache *cache);
