/* The cost model's choices for one communicator. They are pure functions of their problems, so the content of a cache
 * changes no message. MPI starts one collective at a time on a communicator, so a cache needs no lock. */
#pragma once

#include "algorithms/plan.h"
#include "util/hash_table.h"

/* A zeroed cache is empty. */
typedef struct {
    tutti_hash_table entries;
} tutti_choice_cache;

typedef enum {
    TUTTI_ANY_CHOICE,
    TUTTI_BEST_PLAN,         /* the best algorithm, even if the native MPI would be faster */
    TUTTI_BEST_LEADER_PLAN,  /* the same, for a problem on the layout of the hosts' leaders */
    TUTTI_OWNER_REDUCE_PLAN, /* that one algorithm, in place of the override */
    TUTTI_HOST_TREE_PLAN,    /* the best route of algorithms/host_tree.h; only an override with such a route applies */
} tutti_choice_constraint;

/* Returns the choice for the canonical form of `problem`, which is valid until the next lookup, or nullptr if memory
 * runs out. `override` may be nullptr. */
const tutti_choice *tutti_choice_cache_lookup(tutti_choice_cache *cache, const tutti_problem *problem,
                                              const tutti_override *override, tutti_choice_constraint constraint);

void tutti_choice_cache_clear(tutti_choice_cache *cache);

/* Returns a hash of every field of `problem` that its schedules depend on, apart from its layout. */
uint64_t tutti_problem_hash(const tutti_problem *problem);
