/* Builds the traffic graph from a list of flows. */
#include "mapping/graph.h"

#include <stdlib.h>

static bool is_edge(const tutti_flow *flow)
{
    return flow->from != flow->to && flow->bytes > 0;
}

static int compare_peers(const void *left, const void *right)
{
    return ((const tutti_traffic_edge *)left)->peer - ((const tutti_traffic_edge *)right)->peer;
}

static void merge_parallel_edges(tutti_traffic_graph *graph)
{
    tutti_traffic_edge *edges = graph->edges;
    int edge_count = 0;
    for (int rank = 0; rank < graph->rank_count; rank++) {
        int begin = graph->first_edge[rank];
        int end = graph->first_edge[rank + 1];
        qsort(edges + begin, end - begin, sizeof *edges, compare_peers);
        graph->first_edge[rank] = edge_count;
        for (int i = begin; i < end; i++)
            if (i > begin && edges[i].peer == edges[edge_count - 1].peer) {
                edges[edge_count - 1].sent_bytes += edges[i].sent_bytes;
                edges[edge_count - 1].received_bytes += edges[i].received_bytes;
            } else {
                edges[edge_count++] = edges[i];
            }
    }

    graph->first_edge[graph->rank_count] = edge_count;
}

tutti_status tutti_traffic_graph_create(tutti_traffic_graph *graph, int rank_count, const tutti_flow *flows,
                                        size_t flow_count, tutti_error *error)
{
    *graph = (tutti_traffic_graph){0};
    if (flow_count > TUTTI_MAX_FLOWS)
        return tutti_fail(error, TUTTI_LIMIT, "%zu pairs of ranks are more than the limit of %d", flow_count,
                          TUTTI_MAX_FLOWS);
    *graph = (tutti_traffic_graph){rank_count, tutti_allocate(rank_count + 1, sizeof(int)),
                                   tutti_allocate(2 * flow_count, sizeof(tutti_traffic_edge))};
    if (!graph->first_edge || !graph->edges) {
        tutti_traffic_graph_free(graph);
        return tutti_fail_memory(error);
    }

    int *first = graph->first_edge;
    for (size_t i = 0; i < flow_count; i++) {
        if (!is_edge(&flows[i])) continue;
        first[flows[i].from]++;
        first[flows[i].to]++;
    }
    for (int rank = 0; rank < rank_count; rank++) first[rank + 1] += first[rank];

    /* Each entry of `first` is now the end of a rank's edges, and moves down to their start as they are stored. */
    for (size_t i = 0; i < flow_count; i++) {
        const tutti_flow *flow = &flows[i];
        if (!is_edge(flow)) continue;
        first[flow->from]--;
        first[flow->to]--;
        graph->edges[first[flow->from]] = (tutti_traffic_edge){.peer = flow->to, .sent_bytes = flow->bytes};
        graph->edges[first[flow->to]] = (tutti_traffic_edge){.peer = flow->from, .received_bytes = flow->bytes};
    }

    merge_parallel_edges(graph);
    return TUTTI_OK;
}

void tutti_traffic_graph_free(tutti_traffic_graph *graph)
{
    free(graph->first_edge);
    free(graph->edges);
    *graph = (tutti_traffic_graph){0};
}
