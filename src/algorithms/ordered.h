/* Reductions for the program's own operations, which may be neither associative to the last bit nor commutative.
 * The order of their terms depends on the ranks, on which of them share a host and on the size, but not on the network.
 * They reduce only in tutti_combine steps, which the engine can leave to the thread that has made the call. */
#pragma once

#include "algorithms/plan.h"
#include "topology/rank_partition.h"

/* Returns the *site* of `host`, which is the child of the layout's root that has it. Sites decide the routes of the
 * operands, but never their order. */
static inline int tutti_layout_get_site(const tutti_layout *layout, int host)
{
    int node = host;
    while (layout->node[node].depth > 1) node = layout->node[node].parent;
    return node;
}

/* A Reduce that combines only whole vectors. Its parameter is the kind of its groups of ranks. */
tutti_cost_function tutti_ordered_tree_estimate_cost;
tutti_build_function tutti_ordered_tree_build;

/* An Allreduce that combines slices, for an operation that commutes. Its scratch buffer has about two vectors. */
tutti_cost_function tutti_ordered_ring_estimate_cost;
tutti_build_function tutti_ordered_ring_build;
