/* The tree over which rank 0 distributes the rounds of a measurement and collects their samples. */
#pragma once

#include "topology/inference/inference.h"

constexpr int TUTTI_CONTROL_FANOUT = 32; /* hosts; a job with one more host than this has a tree of depth 1 */

/* A subtree consists of consecutive ranks, starting with its root. */
typedef struct {
    int rank;
    int end_rank;      /* one past the last rank of its subtree */
    bool is_same_host; /* as its parent */
} tutti_control_child;

/* One rank's part of the tree. The first ranks of the hosts form a tree, and each also has its host's other ranks. */
typedef struct {
    int parent; /* -1 for rank 0 */
    bool is_first_of_host;
    int child_count;
    tutti_control_child children[TUTTI_MAX_PROBE_RANKS - 1 + TUTTI_CONTROL_FANOUT]; /* in ascending order */
} tutti_control_node;

/* The ranks are numbered host by host. `first_ranks` has each host's first, and one entry past the end. */
tutti_control_node tutti_control_tree_get_node(const int *first_ranks, int host_count, int rank);

/* Returns whether the rank with `local_index` among the `rank_count` ranks of its host takes part in measurements. At
 * most TUTTI_MAX_PROBE_RANKS do, among them the first. They are chosen so as to include every socket, and so every
 * rail, whether the ranks are bound to the sockets in blocks or cyclically. */
bool tutti_is_probe_rank(int local_index, int rank_count);
