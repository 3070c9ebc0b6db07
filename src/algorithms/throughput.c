/* A pipelined tree built for throughput (after Beaumont, Marchal and Robert). Its period is the time that the
 * busiest link needs for each message. A chain has the minimum period, that of the slowest link, but faster links
 * can carry several copies within it. So each host, in the chain's order, is attached to the sender that reaches it
 * first among those that keep the period within k times the minimum.
 * Cost: a chain's throughput at a smaller depth; O(N^2) to plan. Best for long vectors on unequal links. */
#include "algorithms/heterogeneous.h"

#include <math.h>
#include <stdlib.h>

constexpr int MAX_HOSTS = 4096;

/* Returns the period of the busiest link on a path with one more copy. With `should_commit`, adds that copy to
 * `busy`, which is indexed by node and direction. */
static double compute_period(const tutti_tree_builder *tree, double *busy, int from, int to, bool should_commit)
{
    double period = 0;
    for (tutti_walk walk = tutti_walk_begin(from, to); tutti_walk_next(tree->layout, &walk);) {
        double *link = &busy[2 * walk.node + walk.direction];
        double link_period = *link + tutti_tree_get_send_seconds(tree, walk.node);
        if (should_commit) *link = link_period;
        period = MAX(period, link_period);
    }
    return period;
}

/* Chooses the parent of tree->order[index] among the earlier hosts. `arrival` is that of the first message, by host. */
static void attach_host(tutti_tree_builder *tree, int index, double max_period, double *busy, double *arrival)
{
    int host = tree->order[index];
    double best_period = INFINITY;
    for (const int *sender = tree->order; sender < tree->order + index; sender++) {
        double period = compute_period(tree, busy, *sender, host, false);
        period = MAX(period, max_period);
        if (period > best_period) continue;
        double new_arrival =
            arrival[*sender] + busy[2 * *sender + TUTTI_UP] + tutti_tree_get_hop_seconds(tree, *sender, host);
        if (period == best_period && new_arrival >= arrival[host]) continue;
        best_period = period;
        arrival[host] = new_arrival;
        tree->parent[host] = *sender;
    }

    compute_period(tree, busy, tree->parent[host], host, true);
}

void tutti_throughput_build_tree(tutti_tree_builder *tree)
{
    const tutti_layout *layout = tree->layout;
    tree->declined = layout->host_count > MAX_HOSTS;
    if (!tutti_tree_check_budget(tree, 16.0 * layout->host_count * layout->host_count)) return;
    tutti_chain_build_tree(tree);
    if (tree->failed) return;
    double *busy = tutti_tree_allocate(tree, layout->node_count, 3 * sizeof *busy);
    double chain_period = 0;
    if (!busy) return;
    for (int node = 0; node < layout->node_count - 1; node++)
        chain_period = MAX(chain_period, tutti_tree_get_send_seconds(tree, node));

    double max_period = tree->parameters[0] * chain_period * (1 + 1e-9);
    double *arrival = busy + 2 * layout->node_count;
    for (int index = 1; index < layout->host_count; index++) attach_host(tree, index, max_period, busy, arrival);

    free(busy);
    tutti_tree_sort_children(tree);
}
