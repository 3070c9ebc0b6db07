/* Broadcasts for heterogeneous hosts and distant sites: their registry entries and shared helpers. */
#pragma once

#include "algorithms/forest.h"

void tutti_fnf_build_tree(tutti_tree_builder *tree);
void tutti_optimal_build_tree(tutti_tree_builder *tree);
void tutti_gateway_build_tree(tutti_tree_builder *tree);
void tutti_ecef_build_tree(tutti_tree_builder *tree);
void tutti_throughput_build_tree(tutti_tree_builder *tree);

tutti_cost_function tutti_circulant_estimate_cost;
tutti_build_function tutti_circulant_build;

/* Returns how long one message occupies the link of `node`, and its CPU if it is a host. */
static inline double tutti_tree_get_send_seconds(const tutti_tree_builder *tree, int node)
{
    const tutti_link *link = &tree->layout->node[node].link;
    double overhead = node < tree->layout->host_count ? link->overhead : 0;
    return overhead + tree->message_bytes / link->rate;
}

/* Returns the time from the start of a send on host `from` until host `to` has the message. */
static inline double tutti_tree_get_hop_seconds(const tutti_tree_builder *tree, int from, int to)
{
    tutti_link path = tutti_layout_get_path(tree->layout, from, to);
    return path.overhead + path.latency + tree->message_bytes / path.rate;
}

/* Sorts each host's children in a complete tree by descending time of their subtrees. No other order ends earlier. */
void tutti_tree_sort_children(tutti_tree_builder *tree);
