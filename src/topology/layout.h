/* The part of a cluster that a group of ranks occupies, in the form that planners read. */
#pragma once

#include "topology/cluster.h"
#include "topology/cpu_topology.h"

/* A host, or a switch with at least two children. Links in series are merged into one. */
typedef struct {
    int parent, first_child, next_sibling; /* -1 for none; children are in descending order of link rate */
    int depth;                             /* 0 at the root */
    int first_host, host_count;            /* the range of hosts in this node's subtree */
    int vertex;             /* the cluster's vertex with the slowest of the merged links; -1 for an implicit root */
    int host_vertex;        /* the cluster's vertex for this host; -1 for a switch */
    tutti_link link;        /* to the parent. No parameter is unknown, and one that sets no limit is INFINITY. */
    uint64_t symmetry_hash; /* equal for nodes that a symmetry of the layout exchanges */
} tutti_node;

/* One level of the hierarchy inside the hosts: a partition of consecutive members into groups. */
typedef struct {
    int *group_of; /* by member */
    int *first;    /* by group, with one entry past the end: its first member */
} tutti_level;

/* The levels group the positions of a layout's `order` into caches, those into NUMA nodes, those into sockets, and
 * those into hosts. A cache that spans several NUMA nodes counts as one group in each. */
constexpr int TUTTI_LEVEL_COUNT = 4;

/* Nodes 0 .. host_count - 1 are the hosts, in depth-first order. A node precedes its parent, so the root is last. */
typedef struct {
    int rank_count, host_count, node_count;
    tutti_node *node;
    int *host_of;    /* by rank */
    int *order;      /* the ranks, sorted by host, then by the groups of `levels`, then by rank */
    int *position;   /* by rank: its index in `order` */
    int *first_rank; /* by host, with one entry past the end: the index in `order` of its first rank */
    tutti_level levels[TUTTI_LEVEL_COUNT];
    tutti_link memory;        /* between two ranks of a host; `rate` and `overhead` are those of a copy at either end */
    int largest_host;         /* the first host with the most ranks */
    int ranks_per_cpu;        /* the maximum over all hosts */
    bool has_shallow_buffers; /* some link's `buffer` is finite */
} tutti_layout;

/* Takes time linear in `rank_count` and in the cluster's vertices. The layout holds no pointer into `cluster`. */
tutti_status tutti_layout_create(tutti_layout *layout, const tutti_cluster *cluster, const int *vertex_of_rank,
                                 int rank_count, tutti_error *error);
void tutti_layout_free(tutti_layout *layout);

/* Fills the `levels` of a new layout, in which each host is still a single group. Rank r of the layout runs at
 * localities[members[r]]. Does nothing if `localities` is null. */
void tutti_layout_set_localities(tutti_layout *layout, const tutti_locality *localities, const int *members);

static inline bool tutti_node_has_host(const tutti_node *node, int host)
{
    return host >= node->first_host && host < node->first_host + node->host_count;
}

/* Returns the number of ranks in the subtree of `node`. */
static inline int tutti_layout_count_ranks(const tutti_layout *layout, int node)
{
    const tutti_node *subtree = &layout->node[node];
    return layout->first_rank[subtree->first_host + subtree->host_count] - layout->first_rank[subtree->first_host];
}

static inline bool tutti_layout_is_same_host(const tutti_layout *layout, int rank, int other_rank)
{
    return layout->host_of[rank] == layout->host_of[other_rank];
}

/* Returns the rank at `local_index` on `host`. The index wraps around in both directions. */
static inline int tutti_layout_get_rank(const tutti_layout *layout, int host, int local_index)
{
    return layout->order[layout->first_rank[host] + tutti_modulo(local_index, tutti_layout_count_ranks(layout, host))];
}

/* Returns the index of `rank` among the ranks of its host. */
static inline int tutti_layout_get_local_index(const tutti_layout *layout, int rank)
{
    return layout->position[rank] - layout->first_rank[layout->host_of[rank]];
}

/* The directions of a link. */
enum { TUTTI_UP, TUTTI_DOWN };

/* An iterator over the links between two hosts, from both ends towards their lowest common ancestor:
 *     for (tutti_walk walk = tutti_walk_begin(from, to); tutti_walk_next(layout, &walk);) */
typedef struct {
    int node;      /* the lower end of the current link */
    int direction; /* in which a message from `from` to `to` crosses that link */
    int ends[2];   /* by direction: the node whose link comes next */
} tutti_walk;

static inline tutti_walk tutti_walk_begin(int from, int to)
{
    return (tutti_walk){.ends = {from, to}};
}

static inline bool tutti_walk_next(const tutti_layout *layout, tutti_walk *walk)
{
    if (walk->ends[TUTTI_UP] == walk->ends[TUTTI_DOWN]) return false;

    walk->direction = walk->ends[TUTTI_UP] < walk->ends[TUTTI_DOWN] ? TUTTI_UP : TUTTI_DOWN;
    walk->node = walk->ends[walk->direction];
    walk->ends[walk->direction] = layout->node[walk->node].parent;
    return true;
}

/* Returns the path between two hosts as one link: the minimum rates and buffer, the summed latency, and the overhead of
 * `from`. If `from` equals `to`, returns the layout's `memory`. */
tutti_link tutti_layout_get_path(const tutti_layout *layout, int from, int to);

/* Returns whether the latency between hosts is so high that messages must pass through the kernel's TCP, which drops
 * packets when a buffer overflows. Kernel-bypass networks have lower latency, and use link-level flow control. */
bool tutti_layout_uses_kernel(const tutti_layout *layout);

/* Returns a hash of the ranks' hosts, the tree, its link parameters and `ranks_per_cpu`. */
uint64_t tutti_layout_hash(const tutti_layout *layout);

/* Returns the bytes per second that a link or path carries over `connection_count` connections. */
static inline double tutti_link_get_throughput(const tutti_link *link, double connection_count)
{
    return MIN(link->rate, connection_count * link->flow_rate);
}
