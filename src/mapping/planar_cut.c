/* Planar cuts. A partitioner leaves steps in the cut of a grid, and every later cut inherits them. In any grid or
 * torus, the members that are closer to one end of an edge than to the other are on one side of a plane, and growing
 * that side layer by layer moves the plane. This needs no coordinates. In other graphs, such a cut is heavier and is
 * discarded. */
#include "mapping/cut.h"

#include <string.h>

constexpr int UNREACHED = -1;
constexpr int MAX_ATTEMPTS = 8;

typedef struct {
    const tutti_cut_graph *graph;
    tutti_cut_integer min_weight; /* lighter edges, such as a stencil's diagonals, are not followed */
    tutti_cut_integer *queue;
} search_state;

/* Continues a breadth-first search from the first `queue_length` members of the queue, until `target_count` members are
 * reached. Returns how many are. */
static int run_search(const search_state *search, tutti_cut_integer *distance, int queue_length, int target_count)
{
    const tutti_cut_graph *graph = search->graph;
    for (int head = 0; head < queue_length; head++) {
        tutti_cut_integer from = search->queue[head];
        for (tutti_cut_integer edge = graph->first[from]; edge < graph->first[from + 1] && queue_length < target_count;
             edge++) {
            tutti_cut_integer peer = graph->peer[edge];
            if (graph->weight[edge] < search->min_weight || distance[peer] != UNREACHED) continue;
            distance[peer] = distance[from] + 1;
            search->queue[queue_length++] = peer;
        }
    }
    return queue_length;
}

static void compute_distances(const search_state *search, tutti_cut_integer start, tutti_cut_integer *distance)
{
    for (int i = 0; i < search->graph->count; i++) distance[i] = UNREACHED;
    distance[start] = 0;
    search->queue[0] = start;
    run_search(search, distance, 1, search->graph->count);
}

/* Grows the smaller side until `left_count` members are on side 0. Returns false if too few are reachable. */
static bool resize_cut(const search_state *search, tutti_cut_integer *side, int left_count, tutti_cut_integer *distance)
{
    int count = search->graph->count;
    int right_count = 0;
    int queue_length = 0;

    for (int i = 0; i < count; i++) right_count += (int)side[i];
    int growing_side = right_count < count - left_count;
    int target_count = growing_side ? count - left_count : left_count;

    for (int i = 0; i < count; i++) {
        distance[i] = side[i] == growing_side ? 0 : UNREACHED;
        if (side[i] == growing_side) search->queue[queue_length++] = i;
    }

    if (run_search(search, distance, queue_length, target_count) < target_count) return false;

    for (int i = queue_length; i < target_count; i++) side[search->queue[i]] = growing_side;
    return true;
}

static int64_t compute_cut_weight(const tutti_cut_graph *graph, const tutti_cut_integer *side)
{
    int64_t sum = 0;
    for (int i = 0; i < graph->count; i++)
        for (tutti_cut_integer edge = graph->first[i]; !side[i] && edge < graph->first[i + 1]; edge++)
            sum += side[graph->peer[edge]] * graph->weight[edge];
    return sum;
}

void tutti_cut_flatten(const tutti_cut_graph *graph, int left_count, tutti_random *random, tutti_cut_integer *scratch)
{
    int count = graph->count;
    int start = tutti_random_below(random, count);
    int attempt_count = 0;
    int64_t total_weight = 0;
    int64_t best_weight = compute_cut_weight(graph, graph->side);

    for (tutti_cut_integer edge = 0; edge < graph->first[count]; edge++) total_weight += graph->weight[edge];
    search_state search = {graph, (tutti_cut_integer)(total_weight / graph->first[count] / 4), scratch};
    tutti_cut_integer *start_distance = scratch + count;
    tutti_cut_integer *peer_distance = start_distance + count;
    tutti_cut_integer *side = peer_distance + count;

    compute_distances(&search, start, start_distance);
    for (tutti_cut_integer edge = graph->first[start]; edge < graph->first[start + 1] && attempt_count < MAX_ATTEMPTS;
         edge++) {
        if (graph->weight[edge] < search.min_weight) continue;
        attempt_count++;
        compute_distances(&search, graph->peer[edge], peer_distance);
        for (int i = 0; i < count; i++) side[i] = peer_distance[i] < start_distance[i];
        int64_t weight =
            resize_cut(&search, side, left_count, peer_distance) ? compute_cut_weight(graph, side) : INT64_MAX;
        if (weight > best_weight) continue;
        best_weight = weight;
        memcpy(graph->side, side, count * sizeof *side);
    }
}
