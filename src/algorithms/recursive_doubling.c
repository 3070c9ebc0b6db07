/* Recursive doubling for any number of ranks: the two halves of a range of roles exchange their blocks. If the lower
 * half has one more role, the last role of the upper half sends to two.
 * Cost: ceil(log2 p) rounds and p - 1 blocks. Best for short and medium blocks if p is a power of two. */
#include "algorithms/allgather_graph.h"
#include "algorithms/planners.h"

static tutti_exchange_edge get_edge(const tutti_exchange_graph *graph, int role, int round, int port, bool is_send)
{
    int first = 0;
    int end = graph->role_count;
    int middle = (end + 1) / 2;
    for (int level = graph->round_count - 1; level > round; level--) {
        if (role < middle)
            end = middle;
        else
            first = middle;
        middle = (first + end + 1) / 2;
    }

    int lower_count = middle - first;
    int upper_count = end - middle;
    bool is_lower = role < middle;
    bool sends_twice = is_send && role == end - 1 && lower_count > upper_count;
    bool is_unpaired_sender = is_send && is_lower && role - first == upper_count;
    if (!upper_count || port > sends_twice || is_unpaired_sender) return (tutti_exchange_edge){0};

    int peer = is_lower ? MIN(role + lower_count, end - 1) : role - lower_count + port;
    bool carries_lower_half = is_lower == is_send;
    if (carries_lower_half) return (tutti_exchange_edge){peer, first, lower_count};
    return (tutti_exchange_edge){peer, middle, upper_count};
}

/* Orders the roles by their reversed path through the halves, so that the partners of the last round are adjacent. */
static void order_roles(const tutti_exchange_graph *graph, int *roles)
{
    for (long path = 0; path < 1L << graph->round_count; path++) {
        int first = 0;
        int end = graph->role_count;
        for (int level = 0; level < graph->round_count; level++)
            if (path >> level & 1)
                first = (first + end + 1) / 2;
            else
                end = (first + end + 1) / 2;
        if (first < end) *roles++ = first;
    }
}

tutti_exchange_graph tutti_doubling_create_graph(int role_count)
{
    tutti_exchange_graph graph = {.role_count = role_count,
                                  .port_count = role_count & (role_count - 1) ? 2 : 1,
                                  .get_edge = get_edge,
                                  .order_roles = order_roles};
    while (1L << graph.round_count < role_count) graph.round_count++;
    return graph;
}

double tutti_doubling_estimate_cost(tutti_cost_model *model, tutti_choice *choice)
{
    tutti_exchange_graph graph = tutti_doubling_create_graph(model->problem->layout->rank_count);
    return tutti_exchange_estimate_cost(model, choice, &graph);
}

void tutti_doubling_build(tutti_builder *plan, const tutti_choice *choice)
{
    tutti_exchange_graph graph = tutti_doubling_create_graph(plan->problem->layout->rank_count);
    tutti_exchange_build(plan, choice, &graph);
}
