/* Permutes whole hosts: by rack, or for known traffic, with each host's ranks merged into one vertex. */
#include "mapping/internal.h"

#include <stdlib.h>

constexpr int PINNED = -1; /* the class of rank 0's host */

static int get_class(const tutti_layout *layout, const int *classes, int host)
{
    if (host == layout->host_of[0]) return PINNED;
    return classes ? classes[host] : tutti_layout_count_ranks(layout, host);
}

typedef struct {
    const tutti_layout *layout;
    const int *classes;
    const int *lowest_rank; /* by node */
} sort_context;

static int compare_classes(const sort_context *state, int a, int b)
{
    return get_class(state->layout, state->classes, a) - get_class(state->layout, state->classes, b);
}

static int compare_by_rank(const void *left, const void *right, void *context)
{
    const sort_context *state = context;
    int a = *(const int *)left;
    int b = *(const int *)right;
    int class_order = compare_classes(state, a, b);
    return class_order ? class_order : state->lowest_rank[a] - state->lowest_rank[b];
}

/* Orders two hosts by class, then by the lowest ranks of their branches below their common switch. */
static int compare_by_rack(const void *left, const void *right, void *context)
{
    const sort_context *state = context;
    const tutti_node *nodes = state->layout->node;
    int a = *(const int *)left;
    int b = *(const int *)right;
    int class_order = compare_classes(state, a, b);
    if (class_order) return class_order;

    while (nodes[a].parent != nodes[b].parent)
        if (nodes[a].depth > nodes[b].depth)
            a = nodes[a].parent;
        else
            b = nodes[b].parent;
    return state->lowest_rank[a] - state->lowest_rank[b];
}

tutti_status tutti_map_group_by_rack(const tutti_layout *layout, const int *classes, int *destination,
                                     tutti_error *error)
{
    int host_count = layout->host_count;
    int *lowest_rank = tutti_allocate(layout->node_count + 2 * host_count, sizeof(int));
    if (!lowest_rank) return tutti_fail_memory(error);

    int *by_rank = lowest_rank + layout->node_count;
    int *by_rack = by_rank + host_count;
    for (int rank = layout->rank_count - 1; rank >= 0; rank--)
        for (int node = layout->host_of[rank]; node >= 0; node = layout->node[node].parent) lowest_rank[node] = rank;

    for (int host = 0; host < host_count; host++) {
        by_rank[host] = host;
        by_rack[host] = host;
    }

    sort_context state = {layout, classes, lowest_rank};
    qsort_r(by_rank, host_count, sizeof(int), compare_by_rank, &state);
    qsort_r(by_rack, host_count, sizeof(int), compare_by_rack, &state);
    for (int i = 0; i < host_count; i++) destination[by_rank[i]] = by_rack[i];

    free(lowest_rank);
    return TUTTI_OK;
}

static void swap_hosts(int *host_of, int *rank_on, int a, int b)
{
    int first = rank_on[a];
    int second = rank_on[b];
    host_of[first] = b;
    host_of[second] = a;
    rank_on[a] = second;
    rank_on[b] = first;
}

/* Moves `rank` to host `target` together with its neighbours, by swapping whole branches from the top down. */
static void move_branch(const tutti_layout *slots, int rank, int target, int *host_of, int *rank_on)
{
    while (host_of[rank] != target) {
        const tutti_node *from = &slots->node[host_of[rank]];
        const tutti_node *to = &slots->node[target];
        while (!tutti_node_has_host(&slots->node[from->parent], target)) from = &slots->node[from->parent];
        while (to->parent != from->parent) to = &slots->node[to->parent];
        int count = MIN(from->host_count, to->host_count);
        int first = MAX(from->first_host, host_of[rank] - count + 1);
        for (int i = 0; i < count; i++) swap_hosts(host_of, rank_on, first + i, to->first_host + i);
    }
}

tutti_status tutti_map_conform(tutti_mapping problem, const int *reference, int *host_of, tutti_error *error)
{
    const int *host_class = problem.host_class;
    int host_count = problem.slots->host_count;
    int *rank_on = tutti_allocate(host_count, sizeof(int));
    if (!rank_on) return tutti_fail_memory(error);

    for (int rank = 0; rank < host_count; rank++) rank_on[host_of[rank]] = rank;
    for (int rank = 0; rank < host_count; rank++)
        if (host_class[reference[rank]] == PINNED) move_branch(problem.slots, rank, reference[rank], host_of, rank_on);

    for (int host = 0; host < host_count; host++)
        for (int other = host + 1; host_class[reference[rank_on[host]]] != host_class[host]; other++) {
            int required_class = host_class[reference[rank_on[other]]];
            if (required_class == host_class[host] && required_class != host_class[other])
                swap_hosts(host_of, rank_on, host, other);
        }

    free(rank_on);
    return TUTTI_OK;
}

static tutti_status merge_by_host(const tutti_traffic_graph *graph, const int *host_of, int host_count,
                                  tutti_traffic_graph *merged, tutti_error *error)
{
    tutti_flow *flows = tutti_allocate(graph->first_edge[graph->rank_count], sizeof *flows);
    if (!flows) return tutti_fail_memory(error);

    for (int rank = 0; rank < graph->rank_count; rank++)
        for (int i = graph->first_edge[rank]; i < graph->first_edge[rank + 1]; i++)
            flows[i] = (tutti_flow){host_of[rank], host_of[graph->edges[i].peer], graph->edges[i].sent_bytes};

    tutti_status status =
        tutti_traffic_graph_create(merged, host_count, flows, graph->first_edge[graph->rank_count], error);

    free(flows);
    return status;
}

tutti_status tutti_map_hosts(const tutti_layout *layout, const int *classes, const tutti_traffic_graph *graph,
                             int *destination, tutti_bottleneck *before, tutti_bottleneck *after, tutti_error *error)
{
    int host_count = layout->host_count;
    int *host_class = tutti_allocate(2 * host_count + 1, sizeof(int));
    if (!host_class) return tutti_fail_memory(error);

    tutti_layout host_slots = *layout;
    host_slots.rank_count = host_count;
    host_slots.first_rank = host_class + host_count;

    for (int host = 0; host < host_count; host++) {
        host_class[host] = get_class(layout, classes, host);
        host_slots.first_rank[host + 1] = host + 1;
    }

    tutti_traffic_graph merged = {0};
    tutti_status status = merge_by_host(graph, layout->host_of, host_count, &merged, error);
    tutti_mapping problem = {&merged, &host_slots, host_class};

    if (!status) status = tutti_map_evaluate(problem, destination, before, error);
    if (!status) status = tutti_map_improve(problem, destination, error);
    if (!status) status = tutti_map_evaluate(problem, destination, after, error);

    tutti_traffic_graph_free(&merged);
    free(host_class);
    return status;
}
