/* Local search on the true objective. Scotch minimises the sum of the cuts, and ignores link rates and the maximum. */
#include "mapping/internal.h"

#include <stdlib.h>

constexpr int EMPTY = -1;
constexpr int PERTURBATION_ATTEMPTS = 12;

typedef struct {
    const tutti_traffic_graph *graph;
    const tutti_layout *slots;
    const int *host_class;
    tutti_random *random;
    int *host_of;
    int *rank_in;                /* by slot, host by host */
    double *bytes;               /* by link */
    tutti_bottleneck bottleneck; /* at the start of the current round */
    double edge_budget;          /* the edges that may still be examined */
    int forced_count;            /* the remaining attempts that are accepted whatever they cost */

    /* The effect of the current swap on the links. */
    double *change;
    bool *is_changed;
    int *changed_nodes, changed_count;
} refinement_state;

static void change_link(refinement_state *state, int node, double up, double down)
{
    if (!state->is_changed[node]) state->changed_nodes[state->changed_count++] = node;
    state->is_changed[node] = true;
    state->change[2 * node] += up;
    state->change[2 * node + 1] += down;
}

static void change_path(refinement_state *state, int from, int to, double forward_bytes, double reverse_bytes)
{
    while (from != to)
        if (from < to) {
            change_link(state, from, forward_bytes, reverse_bytes);
            from = state->slots->node[from].parent;
        } else {
            change_link(state, to, reverse_bytes, forward_bytes);
            to = state->slots->node[to].parent;
        }
}

static void move_rank(refinement_state *state, int rank, int host)
{
    const tutti_traffic_graph *graph = state->graph;
    for (int i = graph->first_edge[rank]; i < graph->first_edge[rank + 1]; i++) {
        const tutti_traffic_edge *edge = &graph->edges[i];
        change_path(state, state->host_of[rank], state->host_of[edge->peer], -edge->sent_bytes, -edge->received_bytes);
        change_path(state, host, state->host_of[edge->peer], edge->sent_bytes, edge->received_bytes);
    }

    state->edge_budget -= graph->first_edge[rank + 1] - graph->first_edge[rank];
    state->host_of[rank] = host;
}

/* Applies the pending changes if they do not raise the norm or take any link above the bottleneck, and returns
 * whether it did. Clears them in either case. */
static bool apply_if_better(refinement_state *state)
{
    double norm_increase = 0;
    bool is_accepted = true;
    for (int i = 0; i < state->changed_count; i++) {
        int node = state->changed_nodes[i];
        double max_bytes = state->bottleneck.seconds * state->slots->node[node].link.rate;
        for (int link = 2 * node; link < 2 * node + 2; link++) {
            double before = state->bytes[link] / max_bytes;
            double after = before + state->change[link] / max_bytes;
            norm_increase += tutti_map_get_norm_term(after) - tutti_map_get_norm_term(before);
            is_accepted &= after <= 1 + 1e-12;
        }
    }
    is_accepted = state->forced_count || (is_accepted && norm_increase <= 1e-12);

    while (state->changed_count) {
        state->changed_count--;
        int node = state->changed_nodes[state->changed_count];
        state->is_changed[node] = false;
        for (int link = 2 * node; link < 2 * node + 2; link++) {
            if (is_accepted) state->bytes[link] += state->change[link];
            state->change[link] = 0;
        }
    }
    return is_accepted;
}

/* Tries to swap the ranks in `count` consecutive slots from slot[0], on host[0], with those from slot[1], on
 * host[1]. */
static void try_swap(refinement_state *state, const int host[2], const int slot[2], int count)
{
    int *rank[2] = {state->rank_in + slot[0], state->rank_in + slot[1]};
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < count; i++)
            if (rank[side][i] != EMPTY) move_rank(state, rank[side][i], host[!side]);

    /* Swap the slots' contents, or restore `host_of` if the swap is rejected. */
    bool is_accepted = apply_if_better(state);
    for (int i = 0; i < count; i++) {
        int pair[2] = {rank[is_accepted][i], rank[!is_accepted][i]};
        for (int side = 0; side < 2; side++) {
            rank[side][i] = pair[side];
            if (pair[side] != EMPTY) state->host_of[pair[side]] = host[side];
        }
    }
    state->edge_budget -= count;
}

static int choose_random_slot(refinement_state *state, int host)
{
    return state->slots->first_rank[host] +
           tutti_random_below(state->random, tutti_layout_count_ranks(state->slots, host));
}

static int choose_random_host(refinement_state *state, int node)
{
    const tutti_node *subtree = &state->slots->node[node];
    return subtree->first_host + tutti_random_below(state->random, subtree->host_count);
}

/* Usually returns the host of one of the peers of `rank`; otherwise a host on that one's switch, or any host. */
static int choose_target_host(refinement_state *state, int rank)
{
    const tutti_traffic_graph *graph = state->graph;
    int peer_count = rank == EMPTY ? 0 : graph->first_edge[rank + 1] - graph->first_edge[rank];
    int choice = tutti_random_below(state->random, 8);
    if (!peer_count || choice == 0) return choose_random_host(state, state->slots->node_count - 1);

    int edge = graph->first_edge[rank] + tutti_random_below(state->random, peer_count);
    int host = state->host_of[graph->edges[edge].peer];
    return choice == 1 ? choose_random_host(state, state->slots->node[host].parent) : host;
}

/* Tries to swap one rank of host `from`, or occasionally all its ranks, with another host's. */
static void try_swap_from(refinement_state *state, int from)
{
    const tutti_layout *slots = state->slots;
    int slot = choose_random_slot(state, from);
    int to = choose_target_host(state, state->rank_in[slot]);
    int slot_count = MIN(tutti_layout_count_ranks(slots, from), tutti_layout_count_ranks(slots, to));

    state->edge_budget--;
    if (to == from || (state->host_class && state->host_class[to] != state->host_class[from])) return;

    if (tutti_random_below(state->random, 8 * slot_count))
        try_swap(state, (int[]){from, to}, (int[]){slot, choose_random_slot(state, to)}, 1);
    else
        try_swap(state, (int[]){from, to}, (int[]){slots->first_rank[from], slots->first_rank[to]}, slot_count);
}

/* Half of all attempts start below the busiest link. A round is long enough to amortise the search for that link. */
static void run_local_search(refinement_state *state)
{
    while (state->edge_budget > 0) {
        state->bottleneck = tutti_map_find_bottleneck(state->slots, state->bytes);
        if (!(state->bottleneck.seconds > 0)) return;

        for (int attempt = 0; attempt < state->slots->node_count && state->edge_budget > 0; attempt++) {
            int host = attempt % 2 ? choose_random_host(state, state->bottleneck.node)
                                   : state->host_of[tutti_random_below(state->random, state->graph->rank_count)];
            try_swap_from(state, host);
            if (!state->forced_count) continue;

            /* The perturbation has moved the bottleneck, so its end starts a new round. */
            state->forced_count--;
            if (!state->forced_count) break;
        }
    }
}

tutti_status tutti_map_refine(tutti_mapping problem, bool should_perturb, double edge_budget, tutti_random *random,
                              int *host_of, tutti_error *error)
{
    const tutti_layout *slots = problem.slots;
    refinement_state state = {.graph = problem.graph,
                              .slots = slots,
                              .host_class = problem.host_class,
                              .random = random,
                              .host_of = host_of,
                              .edge_budget = edge_budget,
                              .forced_count = should_perturb ? PERTURBATION_ATTEMPTS : 0,
                              .rank_in = tutti_allocate(slots->rank_count, sizeof(int)),
                              .bytes = tutti_map_route_traffic(problem, host_of),
                              .change = tutti_allocate(2 * slots->node_count, sizeof(double)),
                              .is_changed = tutti_allocate(slots->node_count, sizeof(bool)),
                              .changed_nodes = tutti_allocate(slots->node_count, sizeof(int))};
    int *used_slot_counts = tutti_allocate(slots->host_count, sizeof *used_slot_counts);
    bool is_allocated =
        state.rank_in && state.bytes && state.change && state.is_changed && state.changed_nodes && used_slot_counts;

    if (is_allocated) {
        for (int slot = 0; slot < slots->rank_count; slot++) state.rank_in[slot] = EMPTY;
        for (int rank = 0; rank < problem.graph->rank_count; rank++) {
            int host = host_of[rank];
            state.rank_in[slots->first_rank[host] + used_slot_counts[host]] = rank;
            used_slot_counts[host]++;
        }
        run_local_search(&state);
    }

    free(state.rank_in);
    free(state.bytes);
    free(state.change);
    free(state.is_changed);
    free(state.changed_nodes);
    free(used_slot_counts);
    return is_allocated ? TUTTI_OK : tutti_fail_memory(error);
}
