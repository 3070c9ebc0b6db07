/* The concatenation algorithm of Bruck, Ho, Kipnis, Upfal and Weathersby, with k ports: a role that has h blocks
 * receives the next k h from the roles ahead of it.
 * Cost: ceil(log_(k+1) p) rounds and (p - 1) / k blocks on each port, both minimal. Best for many ranks. */
#include "algorithms/allgather_graph.h"
#include "algorithms/planners.h"
#include "util/assertion.h"

#include <stdlib.h>

constexpr int MAX_PORTS = 63;

/* A round's new blocks are split evenly among the ports, with the longer parts first. */
static tutti_exchange_edge get_edge(const tutti_exchange_graph *graph, int role, int round, int port, bool is_send)
{
    int held_count = graph->held_counts[round];
    int new_count = graph->held_counts[round + 1] - held_count;
    bool is_last_round = graph->held_counts[round + 1] == graph->role_count;
    int port_count = is_last_round ? graph->port_count : howmany(new_count, held_count);
    if (port >= port_count) return (tutti_exchange_edge){0};

    int blocks_per_port = new_count / port_count;
    int remainder = new_count % port_count;
    int first = held_count + port * blocks_per_port + MIN(port, remainder);

    int peer = is_send ? role - first : role + first;
    if (peer < 0) peer += graph->role_count;
    if (peer >= graph->role_count) peer -= graph->role_count;
    return (tutti_exchange_edge){peer, is_send ? 0 : first, blocks_per_port + (port < remainder)};
}

/* Returns the later round whose held count is the next modulus by which list_roles groups: a multiple of that of
 * `round`. A value of round_count or more means that there is none. */
static int find_next_modulus_round(const tutti_exchange_graph *graph, int round)
{
    const int *held = graph->held_counts;
    int next = round + 1;
    while (next < graph->round_count && (held[next] % held[round] || held[next] < 2 * held[round])) next++;

    /* Do not break up a later modulus that divides the roles evenly. */
    for (int later = graph->round_count - 1; later > next; later--) {
        bool divides_evenly = graph->role_count % held[later] == 0 && held[later] % held[round] == 0;
        if (divides_evenly && held[later] % held[next]) next = later;
    }
    return next;
}

/* Appends to `roles` those congruent to `first` modulo held_counts[round], grouped by their remainder for the next
 * modulus. Returns the new end of `roles`. */
static int *list_roles(const tutti_exchange_graph *graph, int round, int first, int *roles)
{
    TUTTI_ASSERT(round >= 0 && round <= graph->round_count && graph->round_count < TUTTI_COUNT(graph->held_counts));
    int next = find_next_modulus_round(graph, round);
    int end = MIN(graph->role_count, graph->held_counts[MIN(next, graph->round_count)]);

    for (int role = first; role < end; role += graph->held_counts[round]) {
        if (next < graph->round_count)
            roles = list_roles(graph, next, role, roles);
        else
            *roles++ = role;
    }
    return roles;
}

static void order_roles(const tutti_exchange_graph *graph, int *roles)
{
    list_roles(graph, 0, 0, roles);
}

/* Returns the number of subtrees at `depth` if all have the same rank count, and otherwise 0. */
static int count_equal_subtrees(const tutti_layout *layout, int depth)
{
    int subtree_count = 0, rank_count = 0;
    for (int node = 0; node < layout->node_count; node++) {
        bool is_shallower_host = node < layout->host_count && layout->node[node].depth < depth;
        if (layout->node[node].depth != depth && !is_shallower_host) continue;
        if (subtree_count && rank_count != tutti_layout_count_ranks(layout, node)) return 0;
        subtree_count++;
        rank_count = tutti_layout_count_ranks(layout, node);
    }
    return subtree_count;
}

/* Adds rounds until each role has `target_count` blocks. */
static void add_rounds(tutti_exchange_graph *graph, int target_count)
{
    while (graph->held_counts[graph->round_count] < target_count) {
        long max_count = (long)graph->held_counts[graph->round_count] * (graph->port_count + 1);
        graph->round_count++;
        graph->held_counts[graph->round_count] = (int)MIN(max_count, target_count);
    }
}

tutti_exchange_graph tutti_bruck_create_graph(int role_count, int port_count, const tutti_layout *layout)
{
    tutti_exchange_graph graph = {.role_count = role_count,
                                  .port_count = MIN(port_count, MAX_PORTS),
                                  .is_rotated = true,
                                  .held_counts = {1},
                                  .get_edge = get_edge,
                                  .order_roles = order_roles};

    for (int depth = 1; layout && depth <= layout->node[0].depth; depth++) {
        int subtree_count = count_equal_subtrees(layout, depth);
        if (subtree_count % graph.held_counts[graph.round_count] == 0) add_rounds(&graph, subtree_count);
    }

    add_rounds(&graph, role_count);
    return graph;
}

static tutti_exchange_graph create_graph(const tutti_layout *layout, const tutti_choice *choice)
{
    return tutti_bruck_create_graph(layout->rank_count, choice->parameters[0],
                                    choice->algorithm->maps_roles ? layout : nullptr);
}

double tutti_bruck_allgather_estimate_cost(tutti_cost_model *model, tutti_choice *choice)
{
    tutti_exchange_graph graph = create_graph(model->problem->layout, choice);
    return tutti_exchange_estimate_cost(model, choice, &graph);
}

void tutti_bruck_allgather_build(tutti_builder *plan, const tutti_choice *choice)
{
    tutti_exchange_graph graph = create_graph(plan->problem->layout, choice);
    tutti_exchange_build(plan, choice, &graph);
}
