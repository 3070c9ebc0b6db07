/* A simulated network for the inference: flows in their steady state on a known tree, with noise on every sample. */
#pragma once

#include "clusters.h"
#include "topology/inference/inference.h"
#include "util/random.h"

#include <math.h>

constexpr int MAX_SIMULATED_HOSTS = 1024;
constexpr int MAX_ROUTE_LINKS = 8;
constexpr int STEADY_STATE_ITERATIONS = 60;
constexpr double DEFAULT_BUDGET_SECONDS = 3;
constexpr double RETRANSMISSION_TIMEOUT_SECONDS = 0.2;

typedef struct {
    tutti_network network;    /* the first member, so that its callback can cast it */
    tutti_layout truth;       /* a rank is a host's index in the inference */
    bool has_fair_queueing;   /* links give each flow an equal share, instead of one queue for all */
    bool has_fast_retransmit; /* lost packets are sent again without a timeout */
    double duplex_rate;       /* if positive, what a host can send and receive at once */
    double control_seconds;   /* that each round takes besides its traffic */
    double noise;             /* the relative deviation of each time; that of a rate is half as large */
    int ranks_per_host;
    tutti_random random;

    int round_count, overflow_count;
    double elapsed_seconds;
} simulation;

typedef struct {
    int links[MAX_ROUTE_LINKS];
    int link_count;
    /* Round trips: on the idle network, the least that the connection's cap allows, and the result. */
    double idle_seconds, capped_seconds, seconds;
} flow_route;

static inline double add_noise(simulation *state, double value, double noise_fraction)
{
    double normal = -6;
    for (int i = 0; i < 12; i++) normal += tutti_random_unit(&state->random);
    return value * exp(noise_fraction * state->noise * normal);
}

static inline flow_route find_route(const tutti_layout *truth, const tutti_probe_flow *flow)
{
    int from = truth->host_of[flow->from], to = truth->host_of[flow->to];
    assert_int_not_equal(from, to);

    flow_route route = {.idle_seconds = 2 * tutti_layout_get_path(truth, from, to).latency};
    for (tutti_walk walk = tutti_walk_begin(from, to); tutti_walk_next(truth, &walk);)
        route.links[route.link_count++] = walk.node;
    return route;
}

static inline bool is_same_connection(const simulation *state, const tutti_probe_flow *a, const tutti_probe_flow *b)
{
    return MIN(a->from, a->to) == MIN(b->from, b->to) && MAX(a->from, a->to) == MAX(b->from, b->to) &&
           a->connection_index % state->ranks_per_host == b->connection_index % state->ranks_per_host;
}

/* All messages of a connection wait in one queue for its cap. */
static inline double get_capped_seconds(const simulation *state, const tutti_round *round, const tutti_probe_flow *flow)
{
    double flow_rate = state->truth.node[state->truth.host_of[flow->from]].link.flow_rate;
    if (isinf(flow_rate)) return 0;

    double bytes = 0;
    for (int i = 0; i < round->flow_count; i++)
        if (is_same_connection(state, flow, &round->flows[i])) bytes += round->flows[i].bytes;
    return bytes / flow_rate;
}

static inline double get_round_trip(const simulation *state, const flow_route *route, int bytes, const double *costs)
{
    double seconds = route->idle_seconds;
    for (int i = 0; i < route->link_count; i++) {
        double cost = costs[route->links[i]];
        seconds = state->has_fair_queueing ? MAX(seconds, bytes * cost) : seconds + cost;
    }
    return MAX(seconds, route->capped_seconds);
}

/* Raises the cost of each overloaded link and lowers that of the others. A cost is the time in the link's queue, or
 * with fair queueing the time for one byte of a flow. */
static inline void solve_steady_state(const simulation *state, const tutti_round *round, flow_route *routes)
{
    int link_count = state->truth.node_count;
    double *costs = tutti_allocate(link_count, 2 * sizeof *costs);
    double *loads = costs + link_count;
    for (int link = 0; link < link_count; link++) costs[link] = state->has_fair_queueing ? 1e-9 : 1e-4;

    for (int iteration = 0; iteration < STEADY_STATE_ITERATIONS; iteration++) {
        memset(loads, 0, link_count * sizeof *loads);
        for (int index = 0; index < round->flow_count; index++) {
            flow_route *route = &routes[index];
            int bytes = round->flows[index].bytes;
            route->seconds = get_round_trip(state, route, bytes, costs);
            for (int i = 0; i < route->link_count; i++) loads[route->links[i]] += bytes / route->seconds;
        }

        for (int link = 0; link < link_count; link++) {
            bool is_duplex_bound =
                state->duplex_rate > 0 && link < state->truth.host_count && !round->flows[0].is_one_way;
            double rate = is_duplex_bound ? state->duplex_rate : state->truth.node[link].link.rate;
            costs[link] = MAX(1e-15, costs[link] * loads[link] / rate);
        }
    }
    free(costs);
}

/* A burst arrives when its busiest link has passed it, plus a timeout if it does not fit that link's buffer. */
static inline void simulate_burst(simulation *state, const tutti_round *round, flow_route *routes)
{
    double *link_bytes = tutti_allocate(state->truth.node_count, sizeof *link_bytes);
    for (int index = 0; index < round->flow_count; index++)
        for (int i = 0; i < routes[index].link_count; i++)
            link_bytes[routes[index].links[i]] += round->flows[index].bytes;

    const tutti_node *nodes = state->truth.node;
    int earlier_overflow_count = state->overflow_count;
    for (flow_route *route = routes; route < routes + round->flow_count; route++) {
        int busiest = route->links[0];
        for (int i = 1; i < route->link_count; i++) {
            int link = route->links[i];
            if (link_bytes[link] / nodes[link].link.rate > link_bytes[busiest] / nodes[busiest].link.rate)
                busiest = link;
        }

        bool has_overflow = link_bytes[busiest] > nodes[busiest].link.buffer;
        state->overflow_count += has_overflow;
        route->seconds = route->idle_seconds + link_bytes[busiest] / nodes[busiest].link.rate;
        if (has_overflow && !state->has_fast_retransmit) route->seconds += RETRANSMISSION_TIMEOUT_SECONDS;
    }
    state->network.lossy_round_count += state->overflow_count > earlier_overflow_count;
    free(link_bytes);
}

static inline tutti_status simulate_round(tutti_network *network, const tutti_round *round, tutti_sample *samples,
                                          tutti_error *)
{
    simulation *state = (simulation *)network;
    flow_route *routes = tutti_allocate(round->flow_count, sizeof *routes);
    for (int i = 0; i < round->flow_count; i++) {
        routes[i] = find_route(&state->truth, &round->flows[i]);
        routes[i].capped_seconds = get_capped_seconds(state, round, &round->flows[i]);
        routes[i].seconds = routes[i].idle_seconds;
    }
    if (round->seconds == 0)
        simulate_burst(state, round, routes);
    else if (!round->is_sequential)
        solve_steady_state(state, round, routes);

    double max_round_trip = 0;
    for (int i = 0; i < round->flow_count; i++) {
        double rate = round->seconds > 0 ? round->flows[i].bytes / routes[i].seconds : 0;
        double round_trip = add_noise(state, routes[i].seconds, 1);
        samples[i] = (tutti_sample){.mean_round_trip = round_trip, .min_round_trip = round_trip};
        for (int direction = 0; direction < 2; direction++) samples[i].rate[direction] = add_noise(state, rate, 0.5);
        samples[i].send_seconds = add_noise(state, 1e-6, 1);
        max_round_trip = MAX(max_round_trip, round_trip);
    }
    free(routes);

    double seconds = round->seconds + max_round_trip + state->control_seconds;
    state->round_count++;
    state->elapsed_seconds += seconds;
    network->seconds_left -= seconds;
    return TUTTI_OK;
}

/* All simulations share `rank_counts`, so this affects every one that runs before the next call. */
static inline void set_ranks_per_host(simulation *state, int ranks_per_host)
{
    static int rank_counts[MAX_SIMULATED_HOSTS];
    for (int host = 0; host < MAX_SIMULATED_HOSTS; host++) rank_counts[host] = ranks_per_host;
    state->network.rank_counts = rank_counts;
    state->ranks_per_host = ranks_per_host;
}

/* Returns the layout with one rank on each of the first `host_count` vertices of `cluster`. */
static inline tutti_layout create_host_layout(const tutti_cluster *cluster, int host_count)
{
    int *vertices = tutti_allocate(host_count, sizeof *vertices);
    for (int host = 0; host < host_count; host++) vertices[host] = host;

    tutti_layout layout;
    assert_int_equal(tutti_layout_create(&layout, cluster, vertices, host_count, nullptr), TUTTI_OK);
    free(vertices);
    return layout;
}

/* The caller frees the simulation's `truth`. */
static inline simulation create_simulation(const tutti_cluster *cluster, int host_count, double noise)
{
    simulation state = {
        .network = {.run_round = simulate_round, .seconds_left = DEFAULT_BUDGET_SECONDS, .can_overflow = true},
        .truth = create_host_layout(cluster, host_count),
        .noise = noise};
    set_ranks_per_host(&state, 1);
    return state;
}
