/* Measuring the latency of links with small messages on the idle network. */
#include "topology/inference/inference_state.h"

#include <math.h>

constexpr int HOST_PAIR_COUNT = 3;
constexpr int ATTEMPT_COUNT = 2;
constexpr double PING_SECONDS = 2e-3;
constexpr double MAX_SEQUENTIAL_SECONDS = 0.05;
constexpr double SIGNIFICANT_RATIO = 4; /* of a path's latency to that between neighbouring hosts */
constexpr double VALIDATION_TOLERANCE = 1.5;

static const tutti_sample *run_pings(tutti_inference_state *state, double seconds)
{
    return tutti_inference_run_unrecorded_round(state, "timing small messages", seconds, false);
}

const tutti_sample *tutti_latency_run_pings(tutti_inference_state *state)
{
    return run_pings(state, PING_SECONDS + state->max_round_trip);
}

/* A chain through all hosts crosses every link. A long link delays every attempt, but a busy CPU seldom does. */
void tutti_latency_measure_idle(tutti_inference_state *state)
{
    for (int attempt = 0; attempt < ATTEMPT_COUNT; attempt++) {
        for (int host = 1; host < state->host_count; host++)
            tutti_inference_add_flow(state, host - 1, host, TUTTI_PING_BYTES);
        const tutti_sample *samples = tutti_latency_run_pings(state);
        if (!samples) return;

        double max_round_trip = 0;
        for (int i = 0; i < state->host_count - 1; i++) max_round_trip = MAX(max_round_trip, samples[i].min_round_trip);
        if (attempt == 0 || max_round_trip < state->max_round_trip) state->max_round_trip = max_round_trip;
    }
}

/* Returns the first host from `start` on that shares a switch with the next host, or else `start`. */
static int find_sibling_pair(const tutti_inference_state *state, int start)
{
    const tutti_node *nodes = state->layout.node;
    for (int host = start; host + 1 < state->host_count; host++)
        if (nodes[host].parent == nodes[host + 1].parent) return host;
    return start;
}

/* Gives all hosts the latency and overhead of the fastest of a few pairs of neighbours, each of which runs alone.
 * Returns false if no time is left. */
static bool measure_hosts(tutti_inference_state *state)
{
    const tutti_node *nodes = state->layout.node;
    tutti_sample best = {.min_round_trip = INFINITY};
    for (int i = 0; i < HOST_PAIR_COUNT; i++) {
        int host = find_sibling_pair(state, (state->host_count - 1) * i / HOST_PAIR_COUNT);
        tutti_inference_add_flow(state, nodes[host].host_vertex, nodes[host + 1].host_vertex, TUTTI_PING_BYTES);
        const tutti_sample *sample = run_pings(state, PING_SECONDS);
        if (sample && sample->min_round_trip < best.min_round_trip) best = *sample;
    }
    if (isinf(best.min_round_trip)) return false;

    for (int host = 0; host < state->host_count; host++) {
        state->tree.vertices[host].link.latency = tutti_round_to_two_digits(best.min_round_trip / 4);
        state->tree.vertices[host].link.overhead = tutti_round_to_two_digits(best.send_seconds);
    }
    return true;
}

/* Returns the sibling after `node`, in cyclic order. */
static int get_next_sibling(const tutti_node *nodes, int node)
{
    return nodes[node].next_sibling >= 0 ? nodes[node].next_sibling : nodes[nodes[node].parent].first_child;
}

/* A switch and its next two siblings. Ping i of its three runs between corners i and i + 1, cyclically. If there is
 * only one sibling, it takes both corners, and ping 1 is a repetition of ping 0. */
typedef struct {
    int corners[3];
} triangle;

static triangle get_triangle(const tutti_node *nodes, int node)
{
    int second = get_next_sibling(nodes, node);
    int third = get_next_sibling(nodes, second);
    return (triangle){{node, second, third == node ? second : third}};
}

/* Sets `ends` to the corners that ping `index` runs between. */
static void get_ping_ends(const triangle *shape, int index, int ends[2])
{
    ends[0] = shape->corners[index];
    ends[1] = shape->corners[(index + 1) % 3];
    if (ends[0] == ends[1]) ends[0] = shape->corners[0];
}

/* Pings between the first hosts of the corners of each triangle. Returns three samples for each switch below the root.
 */
static const tutti_sample *ping_triangles(tutti_inference_state *state)
{
    const tutti_node *nodes = state->layout.node;
    for (int node = state->host_count; node < tutti_inference_get_root(state); node++) {
        triangle shape = get_triangle(nodes, node);
        for (int index = 0; index < 3; index++) {
            int ends[2];
            get_ping_ends(&shape, index, ends);
            tutti_inference_add_flow(state, nodes[nodes[ends[0]].first_host].host_vertex,
                                     nodes[nodes[ends[1]].first_host].host_vertex, TUTTI_PING_BYTES);
        }
    }

    /* Concurrent pings delay each other at a host, which would pass for the latency of a short link. */
    int ping_count = 3 * (tutti_inference_get_root(state) - state->host_count);
    double sequential_seconds = ping_count * TUTTI_SEQUENTIAL_TRIPS * 4 * state->tree.vertices[0].link.latency;
    if (state->max_round_trip < TUTTI_LONG_ROUND_TRIP && sequential_seconds < MAX_SEQUENTIAL_SECONDS)
        return tutti_inference_run_unrecorded_round(state, "timing small messages", sequential_seconds, true);
    return run_pings(state, 2 * PING_SECONDS + state->max_round_trip);
}

/* Returns the latency, as far as it is known, from the first host of `node` up to `node`. */
static double get_latency_below(const tutti_inference_state *state, int node)
{
    const tutti_node *nodes = state->layout.node;
    double latency = 0;
    for (int lower = nodes[node].first_host; lower != node; lower = nodes[lower].parent) {
        int vertex = lower < state->host_count ? nodes[lower].host_vertex : nodes[lower].vertex;
        latency += state->tree.vertices[vertex].link.latency;
    }
    return latency;
}

/* Returns the latency of the uplink of `node` from the three samples of its triangle, or 0 if it is insignificant. */
static double solve_triangle(const tutti_inference_state *state, int node, const tutti_sample *samples)
{
    triangle shape = get_triangle(state->layout.node, node);
    double min_one_way = INFINITY;
    double sides[3]; /* the sums of two corners' uplink latencies */
    for (int index = 0; index < 3; index++) {
        int ends[2];
        get_ping_ends(&shape, index, ends);
        double one_way = MIN(samples[index].min_round_trip, state->max_round_trip) / 2;
        sides[index] = one_way - get_latency_below(state, ends[0]) - get_latency_below(state, ends[1]);
        if (index != 1) min_one_way = MIN(min_one_way, one_way);
    }

    double neighbour_latency = 2 * state->tree.vertices[0].link.latency;
    if (min_one_way <= SIGNIFICANT_RATIO * neighbour_latency) return 0;

    /* With a single sibling only the sum is known, and each link gets half. */
    bool has_one_sibling = shape.corners[1] == shape.corners[2];
    double latency =
        has_one_sibling ? MIN(sides[0], MIN(sides[1], sides[2])) / 2 : (sides[0] + sides[2] - sides[1]) / 2;
    return latency > neighbour_latency ? tutti_round_to_two_digits(latency) : 0;
}

void tutti_latency_measure(tutti_inference_state *state)
{
    if (state->status || !measure_hosts(state)) return;

    /* The deepest switches come first, because a triangle needs the latencies below its corners. */
    const tutti_sample *samples = ping_triangles(state);
    int max_depth = tutti_inference_get_height(state, tutti_inference_get_root(state));
    for (int depth = max_depth; samples && depth > 0; depth--)
        for (int node = state->host_count; node < tutti_inference_get_root(state); node++) {
            const tutti_node *lower_end = &state->layout.node[node];
            if (lower_end->depth != depth) continue;
            double latency = solve_triangle(state, node, samples + 3 * (size_t)(node - state->host_count));
            state->tree.vertices[lower_end->vertex].link.latency = latency;
        }
    tutti_inference_update_layout(state);
}

/* Returns whether the first ping of each long uplink's triangle took the time that the tree predicts. */
static bool has_expected_round_trips(const tutti_inference_state *state, const tutti_sample *samples)
{
    const tutti_node *nodes = state->layout.node;
    for (int node = state->host_count; node < tutti_inference_get_root(state); node++) {
        if (!tutti_inference_has_long_uplink(state, node)) continue;

        int peer = nodes[get_next_sibling(nodes, node)].first_host;
        double expected = 2 * tutti_layout_get_path(&state->layout, nodes[node].first_host, peer).latency;
        double measured = samples[3 * (size_t)(node - state->host_count)].min_round_trip;
        if (measured > VALIDATION_TOLERANCE * expected || expected > VALIDATION_TOLERANCE * measured) return false;
    }
    return true;
}

bool tutti_latency_validate(tutti_inference_state *state)
{
    if (!state->has_long_links) return true;

    for (int attempt = 0; attempt < ATTEMPT_COUNT; attempt++) {
        const tutti_sample *samples = ping_triangles(state);
        if (!samples || has_expected_round_trips(state, samples)) return true;
    }
    return false;
}
