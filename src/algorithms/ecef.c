/* Earliest completing edge first, with look-ahead (Bhat, Raghavendra and Prasanna). Of all sends from a host that
 * has the data to one that does not, it takes the one that ends first, including the receiver's cheapest next send.
 * Costs per pair cannot express a shared uplink, so each link is reserved for one send at a time.
 * Cost: O(N^3) to plan. Best for short vectors on small, irregular networks. */
#include "algorithms/heterogeneous.h"

#include <math.h>
#include <stdlib.h>

constexpr int MAX_HOSTS = 256;

typedef struct {
    tutti_tree_builder *tree;
    double *free_time;   /* by node and direction: when its link is free */
    double *hop_seconds; /* by sender and receiver: the time of one hop */
} link_reservations;

/* Returns when all links between the hosts `from` and `to` are free. */
static double get_start_time(const link_reservations *links, int from, int to)
{
    double start = 0;
    for (tutti_walk walk = tutti_walk_begin(from, to); tutti_walk_next(links->tree->layout, &walk);)
        start = MAX(start, links->free_time[2 * walk.node + walk.direction]);
    return start;
}

static void reserve_path(const link_reservations *links, int from, int to, double start)
{
    for (tutti_walk walk = tutti_walk_begin(from, to); tutti_walk_next(links->tree->layout, &walk);)
        links->free_time[2 * walk.node + walk.direction] = start + tutti_tree_get_send_seconds(links->tree, walk.node);
}

/* Adds one host to the tree. The hosts that are still waiting follow the tree's hosts in tree->order. */
static void add_earliest_edge(const link_reservations *links)
{
    tutti_tree_builder *tree = links->tree;
    int host_count = tree->layout->host_count;
    int *order = tree->order;
    int sender = tree->source;
    int best_index = tree->count;
    double best_end = INFINITY;

    for (int index = tree->count; index < host_count; index++) {
        int to = order[index];
        double lookahead = tree->count + 1 < host_count ? INFINITY : 0;
        for (int next = tree->count; next < host_count; next++)
            if (next != index) lookahead = MIN(lookahead, links->hop_seconds[to * host_count + order[next]]);
        for (int i = 0; i < tree->count; i++) {
            double end =
                get_start_time(links, order[i], to) + links->hop_seconds[order[i] * host_count + to] + lookahead;
            if (end >= best_end) continue;
            best_end = end;
            sender = order[i];
            best_index = index;
        }
    }

    int receiver = order[best_index];
    double start = get_start_time(links, sender, receiver);
    reserve_path(links, sender, receiver, start);
    links->free_time[2 * receiver + TUTTI_UP] = start + links->hop_seconds[sender * host_count + receiver];
    order[best_index] = order[tree->count];
    tutti_tree_add_child(tree, sender, receiver);
}

void tutti_ecef_build_tree(tutti_tree_builder *tree)
{
    int host_count = tree->layout->host_count;
    int link_count = 2 * tree->layout->node_count;
    tree->declined = host_count > MAX_HOSTS;
    if (!tutti_tree_check_budget(tree, 2.0 * host_count * host_count * host_count)) return;

    link_reservations state = {tree, tutti_tree_allocate(tree, link_count + host_count * host_count, sizeof(double)),
                               nullptr};
    if (!state.free_time) return;

    state.hop_seconds = state.free_time + link_count;
    for (int from = 0, next_index = 1; from < host_count; from++) {
        if (from != tree->source) tree->order[next_index++] = from;
        for (int to = 0; to < host_count; to++)
            state.hop_seconds[from * host_count + to] = tutti_tree_get_hop_seconds(tree, from, to);
    }

    while (tree->count < host_count) add_earliest_edge(&state);
    free(state.free_time);
    tutti_tree_sort_children(tree);
}
