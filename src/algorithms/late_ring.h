/* The end of an Allreduce in which all ranks but one, the problem's root, have already added their terms. The root
 * sends its terms to the next host, which has that partial sum, and the results go on through all hosts in depth-first
 * order and back to the root. For layouts with one rank on each host.
 * Cost: N start-ups, and each link carries the vector once in each direction. */
#pragma once

#include "algorithms/plan.h"

/* Returns the rank that adds the terms of `late_rank`, in a TUTTI_RECEIVE_REDUCE step. */
static inline int tutti_late_ring_get_adding_rank(const tutti_layout *layout, int late_rank)
{
    return layout->order[(layout->position[late_rank] + 1) % layout->rank_count];
}

/* Returns the choice, with its cost, for `stripe_count` rings that share the links and have `bytes` together. Its
 * algorithm is not in the registry, since it solves no collective on its own. */
tutti_choice tutti_late_ring_choose(const tutti_layout *layout, size_t bytes, int stripe_count);
