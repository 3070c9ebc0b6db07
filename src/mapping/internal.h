/* The stages of the mapper. */
#pragma once

#include "mapping/map.h"
#include "util/random.h"

/* `link` is 2 * node for the direction up to the parent, and 2 * node + 1 for the direction down. */
static inline double tutti_map_get_link_rate(const tutti_layout *slots, int link)
{
    return slots->node[link / 2].link.rate;
}

/* Returns a link's term in the 8-norm. `ratio` is its time divided by that of the busiest link. */
static inline double tutti_map_get_norm_term(double ratio)
{
    ratio *= ratio;
    ratio *= ratio;
    return ratio * ratio;
}

/* Computes a placement by bisecting the graph recursively down the tree. If there are spare slots, `is_packed` fills
 * the fastest hosts first; otherwise ranks are distributed in proportion to the slots. */
tutti_status tutti_map_bisect_recursively(tutti_mapping problem, bool is_packed, tutti_random *random, int *host_of,
                                          tutti_error *error);

/* Changes `host_of` as little as possible so that each rank is on a host of the same class as in `reference`. */
tutti_status tutti_map_conform(tutti_mapping problem, const int *reference, int *host_of, tutti_error *error);

/* Swaps ranks, and whole hosts' ranks, while that unloads the busy links, until it has examined about `edge_budget`
 * edges. With `should_perturb`, it starts with a few random swaps. */
tutti_status tutti_map_refine(tutti_mapping problem, bool should_perturb, double edge_budget, tutti_random *random,
                              int *host_of, tutti_error *error);
