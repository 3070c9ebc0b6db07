/* Kurnosov's mapping of roles to ranks, reconstructed from the abstract of his paper: partition an algorithm's graph
 * over hosts and racks so that the cut has little weight. On regular clusters, it is best to assign the graph's
 * order of roles to the ranks in tree order. On others, roles are then swapped while that reduces the cost of the
 * cut. */
#include "algorithms/allgather_graph.h"

#include <stdlib.h>

typedef struct {
    int peer, block_count;
} neighbour;

typedef struct {
    const tutti_layout *layout;
    neighbour *neighbours; /* `degree` for each role */
    double *distance;      /* by pair of hosts: seconds per byte, summed over the links between them */
    int *host;             /* by role */
    int degree;
} partition_state;

static void initialize_partition(partition_state *state, const tutti_exchange_graph *graph, const int *rank_of)
{
    const tutti_layout *layout = state->layout;
    neighbour *next = state->neighbours;
    for (int role = 0; role < graph->role_count; role++) {
        state->host[role] = layout->host_of[rank_of[role]];
        for (int i = 0; i < state->degree; i++) {
            int round = i / 2 / graph->port_count;
            int port = i / 2 % graph->port_count;
            tutti_exchange_edge edge = graph->get_edge(graph, role, round, port, i % 2);
            *next++ = (neighbour){edge.peer, edge.count};
        }
    }

    for (int from = 0; from < layout->host_count; from++)
        for (int to = 0; to < layout->host_count; to++)
            for (tutti_walk walk = tutti_walk_begin(from, to); tutti_walk_next(layout, &walk);)
                state->distance[from * layout->host_count + to] += 1 / layout->node[walk.node].link.rate;
}

static double compute_role_cost(const partition_state *state, int role)
{
    const double *distance = state->distance + state->host[role] * state->layout->host_count;
    const neighbour *neighbours = state->neighbours + role * state->degree;
    double sum = 0;
    for (int i = 0; i < state->degree; i++)
        sum += neighbours[i].block_count * distance[state->host[neighbours[i].peer]];
    return sum;
}

static void swap_items(int *items, int a, int b)
{
    int first = items[a];
    items[a] = items[b];
    items[b] = first;
}

/* Tries to swap each pair of roles once. Returns whether any swap was kept. */
static bool run_swap_pass(partition_state *state, int role_count, int *rank_of)
{
    bool has_improved = false;
    for (int a = 0; a < role_count; a++)
        for (int b = a + 1; b < role_count; b++) {
            if (state->host[a] == state->host[b]) continue;
            double previous_cost = compute_role_cost(state, a) + compute_role_cost(state, b);
            swap_items(state->host, a, b);
            if (compute_role_cost(state, a) + compute_role_cost(state, b) < previous_cost * (1 - 1e-9)) {
                swap_items(rank_of, a, b);
                has_improved = true;
            } else {
                swap_items(state->host, a, b);
            }
        }
    return has_improved;
}

/* Returns false if out of memory. */
static bool refine_mapping(const tutti_exchange_graph *graph, const tutti_layout *layout, double budget_steps,
                           int *rank_of)
{
    partition_state state = {layout, .degree = 2 * graph->round_count * graph->port_count};
    double pass_steps = 0.5 * graph->role_count * graph->role_count * state.degree;
    if (pass_steps > budget_steps || layout->host_count == 1 || layout->node_count - 1 == layout->rank_count)
        return true;

    state.neighbours = tutti_allocate((size_t)graph->role_count * state.degree, sizeof(neighbour));
    state.distance = tutti_allocate((size_t)layout->host_count * layout->host_count, sizeof(double));
    state.host = tutti_allocate(graph->role_count, sizeof(int));

    bool is_allocated = state.neighbours && state.distance && state.host;
    if (is_allocated) initialize_partition(&state, graph, rank_of);

    bool has_improved = is_allocated;
    for (int remaining_passes = (int)(budget_steps / MAX(pass_steps, 1)); has_improved && remaining_passes > 0;
         remaining_passes--)
        has_improved = run_swap_pass(&state, graph->role_count, rank_of);

    free(state.neighbours);
    free(state.distance);
    free(state.host);
    return is_allocated;
}

bool tutti_roles_map(const tutti_exchange_graph *graph, const tutti_layout *layout, double budget_steps, int *rank_of)
{
    int *roles = tutti_allocate(graph->role_count, sizeof *roles);
    if (!roles) return false;
    graph->order_roles(graph, roles);
    for (int position = 0; position < graph->role_count; position++) rank_of[roles[position]] = layout->order[position];
    free(roles);
    return refine_mapping(graph, layout, budget_steps, rank_of);
}
