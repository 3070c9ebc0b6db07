/* Chooses a route by the load that it puts on the cluster's busiest link, and runs it. */
#include "coded/runtime/shuffle/shuffle.h"

#include "coded/runtime/shuffle/exchange.h"
#include "util/assertion.h"

#include <math.h>
#include <string.h>

/* The cost omits encoding and relaying, so a later route must cost less than this fraction of the best earlier one. */
constexpr double MAX_COST_RATIO = 0.95;

enum { UP, DOWN }; /* the indices of tutti_link_bytes */

static void add_loads(const tutti_multicast_plan *plan, tutti_link_bytes *loads)
{
    const tutti_layout *layout = &plan->peers->layout;
    for (size_t i = 0; i < plan->packet_count; i++) {
        const tutti_multicast_packet *packet = &plan->packets[i];
        loads[layout->node_count + plan->peers->rank][UP] += packet->send_bytes;
        loads[layout->node_count + packet->next_rank][DOWN] += packet->send_bytes;

        /* Climb from both hosts to their common ancestor. */
        int nodes[] = {[UP] = layout->host_of[plan->peers->rank], [DOWN] = layout->host_of[packet->next_rank]};
        while (nodes[UP] != nodes[DOWN]) {
            int direction = nodes[DOWN] < nodes[UP] ? DOWN : UP;
            loads[nodes[direction]][direction] += packet->send_bytes;
            nodes[direction] = layout->node[nodes[direction]].parent;
        }
    }
}

/* Returns the seconds of the busiest link, or of the rank that copies most. */
static double estimate_cost(const tutti_layout *layout, tutti_link_bytes *loads)
{
    double memory_rate = tutti_layout_get_path(layout, 0, 0).rate;
    double seconds = 0;
    for (int i = 0; i < layout->node_count + layout->rank_count; i++) {
        double bytes = MAX(loads[i][UP], loads[i][DOWN]);
        double rate = i < layout->node_count ? layout->node[i].link.rate : memory_rate;
        if (bytes > 0) seconds = fmax(seconds, bytes / rate);
    }
    return seconds;
}

/* Collective. Fills `plans[route]` for each candidate route, and returns the cheapest. Choosing costs one reduction. */
static tutti_route choose_route(const tutti_peers *peers, const tutti_shuffle *shuffle, tutti_multicast_plan *plans)
{
    bool is_automatic = shuffle->route == TUTTI_ROUTE_AUTO;
    tutti_route first_route = is_automatic ? TUTTI_ROUTE_PLAIN : shuffle->route;
    int route_count = is_automatic ? shuffle->last_route - first_route + 1 : 1;
    for (tutti_route route = first_route; route < first_route + route_count; route++) {
        plans[route].peers = peers;
        shuffle->plan(shuffle->context, route, &plans[route]);
    }
    if (route_count == 1) return first_route;

    tutti_link_bytes *loads = peers->loads;
    int stride = peers->layout.node_count + peers->rank_count;
    memset(loads, 0, route_count * stride * sizeof *loads);
    for (int i = 0; i < route_count; i++) add_loads(&plans[first_route + i], loads + i * stride);
    MPI_Allreduce(MPI_IN_PLACE, loads, 2 * route_count * stride, MPI_UINT64_T, MPI_SUM, peers->comm);

    int best = 0;
    for (int i = 1; i < route_count; i++) {
        double best_cost = estimate_cost(&peers->layout, loads + best * stride);
        if (estimate_cost(&peers->layout, loads + i * stride) < MAX_COST_RATIO * best_cost) best = i;
    }
    return first_route + best;
}

/* Returns the bytes of the terms whose receiver is this rank. */
static uint64_t count_missing_bytes(const tutti_multicast_plan *plan)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < plan->packet_count; i++) {
        const tutti_multicast_packet *packet = &plan->packets[i];
        if (packet->chain_index > 0) bytes += plan->terms[packet->first_term + packet->chain_index - 1].bytes;
    }
    return bytes;
}

tutti_status tutti_shuffle_run(const tutti_peers *peers, const tutti_shuffle *shuffle, tutti_shuffle_report *report,
                               tutti_error *error)
{
    tutti_multicast_plan plans[TUTTI_ROUTE_SERVER + 1] = {};
    tutti_shuffle_report result = {.route = choose_route(peers, shuffle, plans)};
    TUTTI_ASSERT(result.route >= TUTTI_ROUTE_PLAIN && result.route <= TUTTI_ROUTE_SERVER);
    for (tutti_route route = TUTTI_ROUTE_PLAIN; route <= TUTTI_ROUTE_SERVER; route++)
        if (route != result.route) tutti_multicast_plan_free(&plans[route]);

    tutti_multicast_plan *plan = &plans[result.route];
    tutti_status status = tutti_multicast_plan_execute(plan, &result, error);
    uint64_t sums[] = {shuffle->local_bytes, count_missing_bytes(plan)};
    tutti_multicast_plan_free(plan);
    if (status) return status;

    result.seconds = tutti_now() - shuffle->start;
    MPI_Allreduce(MPI_IN_PLACE, &result.seconds, 1, MPI_DOUBLE, MPI_MAX, peers->comm);
    MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_UINT64_T, MPI_SUM, peers->comm);
    result.total_bytes = sums[0] + sums[1];
    result.missing_bytes = sums[1];
    if (report) *report = result;
    return TUTTI_OK;
}
