/* A route of host_tree.h as rounds of transfers between the leaves of one binary tree. The cost function and the build
 * function both read it. */
#pragma once

#include "algorithms/host_tree.h"

/* A node of the tree, as its range of leaves. */
typedef struct {
    int first, end;
} tutti_subtree;

/* Leaf `from` sends to leaf `to` the sums of some subtrees, for one range of the vector. */
typedef struct {
    int from, to;
    int shift; /* from `from` to `to`, cyclically */
    size_t offset, bytes;
    int first_subtree, subtree_count; /* its range in the route's `subtrees` */
} tutti_tree_transfer;

typedef struct {
    const tutti_layout *layout;
    int leaf_count;
    int *rank_of_leaf;
    int *leaf_of_host; /* not set for the tree within a host */

    int round_count;
    int first_exchange_round; /* from this round on, both directions have a transfer, so no result has to return */
    int levels_per_round;     /* zero if the route follows the sites */
    int site_count, max_site_host_count;

    int slice_count;
    int *owners;     /* by slice: a leaf; not set if the route follows the sites */
    size_t *offsets; /* by slice, followed by the total size */

    /* Set by tutti_tree_route_list_round: */
    tutti_tree_transfer *transfers;
    tutti_subtree *subtrees;
    int transfer_count, subtree_count;
    size_t transfer_capacity, subtree_capacity;

    bool failed; /* out of memory */
} tutti_tree_route;

/* Both set route->failed if memory runs out. Call tutti_tree_route_free in either case. */

/* Creates the route between the hosts. Its leaves are their leaders. */
void tutti_tree_route_create(tutti_tree_route *route, const tutti_problem *problem, const tutti_choice *choice);

/* Creates the route from the ranks of `host` to its leader. */
void tutti_tree_route_create_local(tutti_tree_route *route, const tutti_problem *problem, const tutti_choice *choice,
                                   int host);

void tutti_tree_route_free(tutti_tree_route *route);

constexpr int TUTTI_ALL_LEAVES = -1;

/* Lists the transfers of `round` from and to `leaf`, by ascending `shift` and `offset`. In that order, different
 * senders begin with different receivers. */
void tutti_tree_route_list_round(tutti_tree_route *route, int round, int leaf);

/* Returns the rank of `host` that communicates with other hosts. No other rank of a Reduce waits for its root. */
static inline int tutti_host_tree_get_leader(const tutti_problem *problem, int host)
{
    bool is_root_host = tutti_problem_get_traits(problem)->is_rooted && problem->layout->host_of[problem->root] == host;
    return is_root_host ? problem->root : tutti_layout_get_rank(problem->layout, host, 0);
}

/* Returns the height of a tree with `leaf_count` leaves. */
static inline int tutti_tree_count_levels(int leaf_count)
{
    return leaf_count > 1 ? 32 - __builtin_clz(leaf_count - 1) : 0;
}

/* Returns the leaf that holds a slice's sum over the subtree at `level` that starts at leaf `first`. The bits of the
 * slice's `owner` select the path down. */
static inline int tutti_tree_find_holder(int owner, int first, int level, int leaf_count)
{
    for (int bit = level - 1; bit >= 0; bit--)
        if (owner >> bit & 1 && first + (1 << bit) < leaf_count) first += 1 << bit;
    return first;
}

/* Stores the numbers below `count` in bit-reversed order, in which slices with the same path are adjacent. */
void tutti_tree_order_owners(int *owners, int count);
