/* The algorithm registry, selection by estimated cost, and schedule construction. All are pure functions of the
 * problem, so ranks agree without communication. registry.c explains how to add an algorithm. */
#pragma once

#include "cost/cost_model.h"
#include "schedule/builder.h"

#include <stdlib.h>

typedef struct tutti_algorithm tutti_algorithm;
typedef struct tutti_tree_builder tutti_tree_builder;

constexpr int TUTTI_MAX_VARIANTS = 10;
constexpr int TUTTI_MAX_ALGORITHMS = 40;

/* Up to this size, a call's data takes less time than one more hop, inside a host and on any fast network. */
constexpr int TUTTI_SHORT_BYTES = 4 << 10;

/* On a fast network, a start-up takes about as long as this many bytes. It serves the decisions that affect a result's
 * bits, which must not depend on the actual network. */
constexpr size_t TUTTI_BYTES_PER_STARTUP = 32 << 10;

/* A link that is slower than its layout says. */
typedef struct {
    int node;   /* below the link */
    float rate; /* zero if there is no such link */
} tutti_slow_link;

/* An algorithm with its parameters. A choice for one problem is valid for those with a similar size or root. */
typedef struct {
    const tutti_algorithm *algorithm; /* null for the native MPI */
    int parameters[2];                /* 0 where unused */
    size_t segment_bytes, lead_bytes; /* as in tutti_schedule */
    size_t max_segment_bytes;         /* if positive, any segment_bytes up to this gives a valid schedule */
    int stripe_count;                 /* trees with one owner: how many stripes the vector is split into */
    int fanout;                       /* trees: the children of a rank inside its host */
    tutti_slow_link slow_link;        /* that the schedules are planned for */
    double seconds;                   /* the estimated cost; INFINITY if the algorithm does not apply */
    double lower_bound_seconds;       /* the part of `seconds` that no algorithm avoids */
    double timeout_seconds;           /* the part of `seconds` that is spent in retransmission timeouts */
    size_t revisit_call_count;        /* if positive, the call_count at which a skipped algorithm fits the budget */
} tutti_choice;

/* Limits the segment size so that `segment_count` segments fit in a rank's staging memory. */
static inline void tutti_choice_limit_staging(tutti_choice *choice, size_t segment_count)
{
    size_t max_bytes = TUTTI_MAX_SEGMENT_BYTES;
    while (max_bytes > 512 && max_bytes * segment_count > TUTTI_MAX_STAGING_BYTES) max_bytes /= 2;

    choice->max_segment_bytes = max_bytes;
    choice->segment_bytes = MIN(choice->segment_bytes, max_bytes);
}

/* Returns whether two choices give the same schedules. */
static inline bool tutti_choice_equals(const tutti_choice *a, const tutti_choice *b)
{
    return a->algorithm == b->algorithm && a->segment_bytes == b->segment_bytes && a->lead_bytes == b->lead_bytes &&
           a->stripe_count == b->stripe_count && a->fanout == b->fanout && a->parameters[0] == b->parameters[0] &&
           a->parameters[1] == b->parameters[1] && a->slow_link.node == b->slow_link.node &&
           a->slow_link.rate == b->slow_link.rate;
}

/* For qsort: by ascending cost, then by registry order. */
static inline int tutti_choice_compare(const void *left, const void *right)
{
    const tutti_choice *a = left, *b = right;
    if (a->seconds != b->seconds) return a->seconds < b->seconds ? -1 : 1;
    return ((uintptr_t)a->algorithm > (uintptr_t)b->algorithm) - ((uintptr_t)a->algorithm < (uintptr_t)b->algorithm);
}

/* Returns the time of the algorithm's rounds, or INFINITY if it does not apply. `choice` arrives with its algorithm,
 * its parameters and the bulk segment size; the function may set the other fields that shape the schedule.
 * Unlike the schedule, the cost is not reversed for it: it adds the traffic of `reduces` and of `distributes` itself.
 */
typedef double tutti_cost_function(tutti_cost_model *model, tutti_choice *choice);

/* Adds the steps of plan->rank. For a reduction, these distribute the data from its owners and the caller reverses
 * them, unless the algorithm has `builds_reduction`. */
typedef void tutti_build_function(tutti_builder *plan, const tutti_choice *choice);

/* What an algorithm with a special purpose requires. Neither the cost model nor an override selects such an algorithm;
 * only a caller that asks for its constraint gets it. */
typedef enum : unsigned {
    TUTTI_CONSTRAINT_FIXED_ORDER = 1 << 0, /* the caller wants additions along the fixed tree of fixed_order.h */
    TUTTI_CONSTRAINT_TERM_BUFFER = 1 << 1, /* the binding has a buffer for all terms of the elements that a rank owns */
    TUTTI_CONSTRAINT_USER_OPERATION = 1 << 2, /* the caller wants an order of ordered.h */
} tutti_algorithm_constraint;

/* For the algorithms of host_tree.h. */
typedef enum { TUTTI_ROUTE_SUBTREES, TUTTI_ROUTE_EXCHANGE, TUTTI_ROUTE_SITES } tutti_route_kind;

struct tutti_algorithm {
    const char *name;
    uint64_t collectives; /* bit c is set if it supports tutti_collective c */
    tutti_cost_function *estimate_cost;
    tutti_build_function *build;
    void (*build_tree)(tutti_tree_builder *tree); /* for tree algorithms: see forest.h */
    int variants[TUTTI_MAX_VARIANTS][2];          /* the parameter values to try */
    const char *summary;
    tutti_route_kind route;
    unsigned constraints;     /* a mask of tutti_algorithm_constraint */
    bool is_unaggregated;     /* each block between two ranks has its own stream, so its size needs no agreement */
    bool maps_roles;          /* ranks take the roles that keep large exchanges local */
    bool serializes_stripes;  /* stripes between two ranks are sequential, so an Allreduce's halves do not overlap */
    bool builds_reduction;    /* `build` adds a reduction's final steps, which are not reversed */
    bool reorders_terms;      /* if its first parameter exceeds 2, ranks add the same terms in different orders */
    bool is_paced;            /* it assumes exclusive use of the links */
    bool paces_without_clock; /* it paces by grants alone */
    bool is_forced_only;      /* it does not compete with the others, but an override may select it */
};

extern const tutti_algorithm tutti_algorithms[];
extern const int tutti_algorithm_count;

/* Returns the first row of the registry with `build`. */
const tutti_algorithm *tutti_algorithm_find(tutti_build_function *build);

/* Returns whether the cost model or an override may select `algorithm` for `collective`. */
static inline bool tutti_algorithm_supports(const tutti_algorithm *algorithm, tutti_collective collective)
{
    return !algorithm->constraints && (algorithm->collectives >> collective & 1);
}

/* The algorithm that the user has named for a collective. */
typedef struct {
    bool is_forced;
    const tutti_algorithm *algorithm; /* null for the native MPI */
    int parameters[2];                /* 0 lets the cost model choose that parameter */
} tutti_override;

/* Parses a list such as "bcast=chain,alltoall=bruck:4,barrier=host". A null `text` is an empty list. */
tutti_status tutti_overrides_parse(const char *text, tutti_override overrides[TUTTI_COLLECTIVE_COUNT],
                                   tutti_error *error);

typedef struct {
    char text[48];
} tutti_choice_name;

/* Returns "host", or the algorithm's name and parameters in the syntax of tutti_overrides_parse. */
tutti_choice_name tutti_choice_format(const tutti_choice *choice);

/* All candidates of one selection. */
typedef struct {
    tutti_lower_bound lower_bound;
    tutti_choice native;
    tutti_choice plan; /* the preferred choice other than `native`; its algorithm is null if none applies */
    /* The best variant of each algorithm in registry order, followed by the second best of each. */
    tutti_choice candidates[2 * TUTTI_MAX_ALGORITHMS];
} tutti_comparison;

/* For [[gnu::cleanup]]. A comparison is too large for the stack of an application's thread. */
static inline void tutti_comparison_free(tutti_comparison **comparison)
{
    free(*comparison);
}

/* Returns `algorithm` with `parameters`, and its cost for the model's problem. */
tutti_choice tutti_choice_estimate(tutti_cost_model *model, const tutti_algorithm *algorithm, const int parameters[2]);

/* Chooses the override if it applies, and otherwise the cheapest of the algorithms and the native MPI.
 * `override` and `comparison` may be null. */
tutti_status tutti_algorithm_choose(const tutti_problem *problem, const tutti_override *override, tutti_choice *choice,
                                    tutti_comparison *comparison, tutti_error *error);

/* Returns the problem that represents `problem` in a selection. Its size is truncated to two significant bits, its
 * root is on the first host that is symmetric to the root's, and its variable blocks are made equal unless they are
 * large enough to affect the cost. */
tutti_problem tutti_problem_canonicalize(const tutti_problem *problem);

/* Returns the choice that sends every block directly to its receiver, without pacing. It has no cost estimate. */
tutti_choice tutti_choose_unaggregated(const tutti_layout *layout);

/* Builds the schedule of `rank`. choice->algorithm must not be null. */
tutti_status tutti_schedule_build(const tutti_problem *problem, const tutti_choice *choice, int rank,
                                  tutti_schedule *schedule, tutti_error *error);

/* Returns the estimated time of an MPI library that does not know the topology. */
double tutti_native_estimate_cost(tutti_cost_model *model);
