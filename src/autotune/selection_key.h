/* Everything that the selection of an algorithm for a call rests on. It is equal on all ranks of a valid program. */
#pragma once

#include "algorithms/plan.h"

/* Which candidates compete. The last three sets give the same floating-point bits with every candidate. */
typedef enum {
    TUTTI_CANDIDATES_ALL,         /* tutti's algorithms and the native MPI */
    TUTTI_CANDIDATES_PLANS,       /* tutti's algorithms */
    TUTTI_CANDIDATES_FIXED_ORDER, /* those that add along the fixed tree of the ranks */
    TUTTI_CANDIDATES_HOST_TREE,   /* those that add along the fixed trees within and between the hosts */
    TUTTI_CANDIDATES_SUM_ROUTES,  /* between hosts: owners get all terms, or any algorithm reduces encoded terms */
} tutti_candidate_set;

typedef struct {
    tutti_collective collective;
    int root;
    size_t bytes;
    tutti_problem problem; /* whose cost is estimated; of a hierarchical sum, its first pass between hosts */
    size_t pass_count;     /* how many such problems the call consists of */

    tutti_candidate_set candidate_set;
    tutti_override required; /* if it is forced, it replaces the user's override */
    bool is_blocking;
    bool is_eager;          /* a rank may rely on finishing before the others have arrived */
    bool is_skippable;      /* a rank with nothing to exchange may leave the call out */
    bool is_static;         /* the call always gets the cost model's choice, and belongs to no class */
    bool has_private_sizes; /* no rank knows the others' sizes, so `bytes` is a nominal size */
    bool may_diverge;       /* a program can continue after a call in which its ranks passed different sizes */
    bool may_aggregate;     /* candidate 0 may send an Alltoallv's short blocks together */
    /* Trials never move the call between tutti and the native MPI. */
    bool has_fixed_library;
    bool is_reproducible; /* the result must have the same floating-point bits in every run, so tutti always runs the
                             call */

    /* For TUTTI_CANDIDATES_SUM_ROUTES: */
    bool allows_owner_reduce;
    bool uses_fixed_point;
    bool has_doubled_terms; /* an integer is twice as long as a real */
} tutti_selection_key;

/* Makes every call with `key` run `algorithm`, because that defines its result; nullptr is the native MPI. A
 * `parameter` of zero lets the cost model choose among the variants. */
static inline void tutti_selection_key_require(tutti_selection_key *key, const tutti_algorithm *algorithm,
                                               int parameter)
{
    key->required = (tutti_override){true, algorithm, {parameter}};
    key->is_static = true;
    key->is_reproducible = algorithm != nullptr;
}

/* Returns whether the call may wait for all ranks, so that they can exchange timings before it. */
static inline bool tutti_selection_key_can_sync(const tutti_selection_key *key)
{
    return key->is_blocking && !key->is_eager;
}

/* Returns the problem that the algorithms solve, which for a sum's routes has the encoded terms. */
static inline tutti_problem tutti_selection_key_get_encoded_problem(const tutti_selection_key *key)
{
    tutti_problem problem = key->problem;
    if (key->has_doubled_terms) problem.bytes *= 2;
    return problem;
}
