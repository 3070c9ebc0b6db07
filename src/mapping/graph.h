/* The traffic between ranks, as a graph. */
#pragma once

#include "util/base.h"

/* Scotch counts edges, and sums their weights, in 32 bits. */
constexpr int TUTTI_MAX_FLOWS = 1 << 27;

typedef struct {
    int from, to;
    double bytes;
} tutti_flow;

typedef struct {
    int peer;
    double sent_bytes, received_bytes;
} tutti_traffic_edge;

/* Compressed adjacency lists. Each pair of ranks that communicates has one edge at either end. */
typedef struct {
    int rank_count;
    int *first_edge; /* rank r has the edges [first_edge[r], first_edge[r + 1]) */
    tutti_traffic_edge *edges;
} tutti_traffic_graph;

/* Adds up the flows between the same two ranks. Omits empty flows and those from a rank to itself. */
tutti_status tutti_traffic_graph_create(tutti_traffic_graph *graph, int rank_count, const tutti_flow *flows,
                                        size_t flow_count, tutti_error *error);
void tutti_traffic_graph_free(tutti_traffic_graph *graph);
