/* Builds the tree for an order of receivers, and the order of Fastest-Node-First (Banikazemi, Moorthy and Panda). */
#include "algorithms/optimal_broadcast/model.h"

#include <stdlib.h>

typedef struct {
    double end; /* of the host's next send */
    int host;
} next_send;

static bool is_earlier(next_send a, next_send b)
{
    return a.end < b.end || (a.end == b.end && a.host < b.host);
}

static void replace_heap_top(next_send *heap, int count, next_send item)
{
    int index = 0;
    while (2 * index + 1 < count) {
        int child = 2 * index + 1;
        if (child + 1 < count && is_earlier(heap[child + 1], heap[child])) child++;
        if (!is_earlier(heap[child], item)) break;
        heap[index] = heap[child];
        index = child;
    }

    heap[index] = item;
}

static void push_heap(next_send *heap, int index, next_send item)
{
    while (index > 0 && is_earlier(item, heap[(index - 1) / 2])) {
        heap[index] = heap[(index - 1) / 2];
        index = (index - 1) / 2;
    }
    heap[index] = item;
}

tutti_status tutti_model_complete_tree(const tutti_node_model *model, tutti_model_tree *tree, tutti_error *error)
{
    next_send *heap = tutti_allocate(model->host_count, sizeof *heap);
    if (!heap) return tutti_fail_memory(error);

    heap[0] = (next_send){model->cost[0], 0};
    tree->parent[0] = -1;
    tree->time = 0;

    for (int informed_count = 1; informed_count < model->host_count; informed_count++) {
        next_send send = heap[0];
        int host = tree->order[informed_count];
        tree->parent[host] = send.host;
        tree->time = send.end + model->latency;
        tree->arrival[host] = tree->time;
        replace_heap_top(heap, informed_count, (next_send){send.end + model->cost[send.host], send.host});
        push_heap(heap, informed_count, (next_send){tree->time + model->cost[host], host});
    }

    free(heap);
    return TUTTI_OK;
}

static int compare_costs(const void *left, const void *right, void *costs)
{
    int a = *(const int *)left;
    int b = *(const int *)right;
    const double *cost = costs;
    if (cost[a] != cost[b]) return cost[a] < cost[b] ? -1 : 1;
    return a - b;
}

tutti_status tutti_model_build_fnf(const tutti_node_model *model, tutti_model_tree *tree, tutti_error *error)
{
    *tree = (tutti_model_tree){.order = tutti_allocate(model->host_count, sizeof(int)),
                               .parent = tutti_allocate(model->host_count, sizeof(int)),
                               .arrival = tutti_allocate(model->host_count, sizeof(double))};
    if (!tree->order || !tree->parent || !tree->arrival) return tutti_fail_memory(error);

    for (int host = 0; host < model->host_count; host++) tree->order[host] = host;
    qsort_r(tree->order + 1, model->host_count - 1, sizeof(int), compare_costs, (void *)model->cost);
    return tutti_model_complete_tree(model, tree, error);
}

void tutti_model_tree_free(tutti_model_tree *tree)
{
    free(tree->order);
    free(tree->parent);
    free(tree->arrival);
    *tree = (tutti_model_tree){0};
}
