/* The lower bound on a collective's time: what the links and the hosts' memories need if each byte crosses each link
 * once, and each rank reads its input and writes its result once. It ignores latency and caches. */
#pragma once

#include "schedule/problem.h"

/* The traffic that must cross one node's link, indexed by TUTTI_UP and TUTTI_DOWN. */
typedef struct {
    double bytes[2];
    double pair_counts[2]; /* non-empty blocks; counted for TUTTI_PAIRS only */
} tutti_load;

typedef struct {
    double seconds;
    int node; /* the bottleneck; -1 for none */
    enum {
        TUTTI_BOUND_BY_LINK,
        TUTTI_BOUND_BY_LINKS_BELOW, /* the links below the switch `node`, together */
        TUTTI_BOUND_BY_MEMORY,
    } cause;
} tutti_lower_bound;

/* Returns the load of each node, or null if out of memory. The caller frees it. Unknown `rows` count as empty. */
tutti_load *tutti_loads_compute(const tutti_problem *problem);

/* For TUTTI_PAIRS: returns how many blocks stay inside `host`, assuming that none is empty. */
double tutti_problem_count_local_pairs(const tutti_problem *problem, int host);

tutti_lower_bound tutti_lower_bound_compute(const tutti_problem *problem, const tutti_load *loads);
