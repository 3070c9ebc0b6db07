/* Computes an initial placement: bisects the ranks between two halves of a switch's children, down to single hosts. */
#include "mapping/cut.h"
#include "mapping/internal.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    tutti_mapping problem;
    bool is_packed;
    int *host_of;
    int *index; /* by rank: its index in the group being cut, or -1 */
    tutti_random *random;
    tutti_cut_graph subgraph; /* of the group being cut */
    tutti_cut_integer *scratch;
} bisection_state;

/* Copies the edges within `group` to state->subgraph, with integer weights whose sum is far from overflow. The first
 * pass finds the scale of the weights, and the second applies it. */
static void extract_subgraph(bisection_state *state, const int *group, int count)
{
    const tutti_traffic_graph *graph = state->problem.graph;
    state->subgraph.count = count;

    double total_bytes = 0, min_bytes = INFINITY;
    for (int i = 0; i < count; i++) state->index[group[i]] = i;
    for (int pass = 0; pass < 2; pass++) {
        double bytes_per_weight = MAX(min_bytes / 16, total_bytes / 0x1p28);
        tutti_cut_integer edge_count = 0;
        for (int i = 0; i < count; i++) {
            for (int edge_index = graph->first_edge[group[i]]; edge_index < graph->first_edge[group[i] + 1];
                 edge_index++) {
                const tutti_traffic_edge *edge = &graph->edges[edge_index];
                double bytes = edge->sent_bytes + edge->received_bytes;
                if (state->index[edge->peer] < 0) continue;
                total_bytes += bytes;
                min_bytes = MIN(min_bytes, bytes);
                state->subgraph.peer[edge_count] = state->index[edge->peer];
                state->subgraph.weight[edge_count++] = (tutti_cut_integer)MAX(1, bytes / bytes_per_weight);
            }
            state->subgraph.first[i + 1] = edge_count;
        }
    }

    for (int i = 0; i < count; i++) state->index[group[i]] = -1;
}

/* Slot counts are exact and Scotch's balance is not, so this moves the ranks with the weakest connection to the
 * overfull side. */
static void balance_cut(const tutti_cut_graph *subgraph, int left_count)
{
    int excess = -left_count;
    for (int i = 0; i < subgraph->count; i++) excess += !subgraph->side[i];

    int overfull_side = excess < 0;
    for (int remaining_moves = abs(excess); remaining_moves; remaining_moves--) {
        int weakest = 0;
        int64_t min_affinity = INT64_MAX;
        for (int i = 0; i < subgraph->count; i++) {
            if (subgraph->side[i] != overfull_side) continue;
            int64_t affinity = 0;
            for (tutti_cut_integer edge = subgraph->first[i]; edge < subgraph->first[i + 1]; edge++)
                affinity += subgraph->side[subgraph->peer[edge]] == overfull_side ? subgraph->weight[edge]
                                                                                  : -subgraph->weight[edge];
            if (affinity < min_affinity) {
                min_affinity = affinity;
                weakest = i;
            }
        }
        subgraph->side[weakest] = !overfull_side;
    }
}

/* Reorders `group` so that its first `left_count` ranks have little traffic with the rest. Returns false if out of
 * memory. */
static bool bisect_group(bisection_state *state, int *group, int count, int left_count)
{
    if (left_count == 0 || left_count == count) return true;

    extract_subgraph(state, group, count);
    if (!state->subgraph.first[count]) return true;
    if (!tutti_cut_bisect(&state->subgraph, left_count, state->random)) return false;

    balance_cut(&state->subgraph, left_count);
    tutti_cut_flatten(&state->subgraph, left_count, state->random, state->scratch);
    for (int low = 0, high = left_count; low < left_count; low++) {
        if (!state->subgraph.side[low]) continue;
        while (state->subgraph.side[high]) high++;
        int rank = group[low];
        group[low] = group[high];
        group[high] = rank;
        high++;
    }
    return true;
}

/* Places `group` below `sibling_count` siblings that start with `node`; 0 means all of them. Returns false if out of
 * memory. */
static bool place_group(bisection_state *state, int *group, int count, int node, int sibling_count)
{
    const tutti_layout *slots = state->problem.slots;
    if (!count) return true;

    if (!sibling_count)
        for (int sibling = node; sibling >= 0; sibling = slots->node[sibling].next_sibling) sibling_count++;
    if (sibling_count == 1 && node >= slots->host_count)
        return place_group(state, group, count, slots->node[node].first_child, 0);

    if (sibling_count == 1) {
        for (int i = 0; i < count; i++) state->host_of[group[i]] = node;
        return true;
    }

    int slot_counts[2] = {0};
    int middle = node;
    for (int i = 0, sibling = node; i < sibling_count; i++, sibling = slots->node[sibling].next_sibling) {
        slot_counts[i >= sibling_count / 2] += tutti_layout_count_ranks(slots, sibling);
        if (i == sibling_count / 2) middle = sibling;
    }

    int proportional_count = (int)howmany((int64_t)count * slot_counts[0], MAX(1, slot_counts[0] + slot_counts[1]));
    int left_count = state->is_packed ? MIN(count, slot_counts[0]) : proportional_count;
    return bisect_group(state, group, count, left_count) &&
           place_group(state, group, left_count, node, sibling_count / 2) &&
           place_group(state, group + left_count, count - left_count, middle, sibling_count - sibling_count / 2);
}

tutti_status tutti_map_bisect_recursively(tutti_mapping problem, bool is_packed, tutti_random *random, int *host_of,
                                          tutti_error *error)
{
    size_t rank_count = problem.graph->rank_count;
    size_t edge_count = problem.graph->first_edge[rank_count];
    bisection_state state = {.problem = problem, .is_packed = is_packed, .host_of = host_of, .random = random};
    int *group = tutti_allocate(2 * rank_count, sizeof *group);

    state.subgraph.first = tutti_allocate(6 * rank_count + 2 * edge_count + 1, sizeof *state.subgraph.first);
    bool has_succeeded = group && state.subgraph.first;
    if (has_succeeded) {
        state.index = group + rank_count;
        state.subgraph.side = state.subgraph.first + rank_count + 1;
        state.subgraph.peer = state.subgraph.side + rank_count;
        state.subgraph.weight = state.subgraph.peer + edge_count;
        state.scratch = state.subgraph.weight + edge_count;
        for (size_t rank = 0; rank < rank_count; rank++) {
            group[rank] = (int)rank;
            state.index[rank] = -1;
        }
        has_succeeded = place_group(&state, group, (int)rank_count, problem.slots->node_count - 1, 1);
    }

    free(group);
    free(state.subgraph.first);
    return has_succeeded ? TUTTI_OK : tutti_fail_memory(error);
}
