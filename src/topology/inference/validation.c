/* The quick check of a cached cluster. The children of each switch are paired with siblings of similar rate, and each
 * pair must carry the rate of its slower link: no less, as it would behind a new bottleneck, and no more.
 *
 * In a fabric with many paths, what two switches carry depends on their routes and on the other traffic. In a large
 * job, uplinks that fail in pairs are therefore also tried in the pattern that measured them, a mesh, and judged by
 * their median. Two pairs of hosts may also have routes that collide, so a few that fail are tried one by one. */
#include "topology/inference/inference_state.h"

#include <math.h>
#include <stdlib.h>

constexpr double RATE_TOLERANCE = 1.2;
constexpr double MESH_TOLERANCE = 1.6; /* for each uplink in a mesh; RATE_TOLERANCE applies to their median */
constexpr int MAX_ATTEMPTS = 3;
constexpr int MAX_ISOLATED_PAIRS = 4;        /* more failures than this are taken for a new bottleneck */
constexpr double FIRST_ROUND_FRACTION = 0.3; /* of an ordinary round's duration */
constexpr int MIN_LINK_BYTES = 80 << 10; /* in a round, so that counting whole messages stays within the tolerance */

typedef struct {
    tutti_inference_state inference;
    double *expected_rates; /* by vertex; 0 for a link that is not being checked, or has passed */
    double *loads;          /* see tutti_rates_compute_loads() */
    int attempt;
    int selected_switch; /* the node whose children are tried, or -1 for all */
    int selected_host;   /* the vertex whose pair is tried, or -1 for all */

    /* Over the pairs of the current round. */
    double min_expected_rate;
    double max_pair_rate;
    int fastest_hosts[2]; /* the vertices of the first hosts of the pair with that rate */
} validation_state;

/* Returns the least that `endpoint` carries if connections are capped: there is one for each rank of a host. */
static double get_capped_rate(const tutti_inference_state *inference, const tutti_probe_endpoint *endpoint)
{
    const tutti_node *nodes = inference->layout.node;
    const tutti_node *host = &nodes[nodes[endpoint->node].first_host];
    return MIN(endpoint->rate, host->link.flow_rate * inference->network->rank_counts[host->host_vertex]);
}

/* A tutti_pair_filter that accepts all pairs in the first attempt, and then those that have not passed. */
static bool select_pair(void *context, const tutti_probe_endpoint *faster, const tutti_probe_endpoint *slower)
{
    validation_state *state = context;
    int parent = state->inference.layout.node[slower->node].parent;
    if (state->selected_switch >= 0 && parent != state->selected_switch) return false;
    if (state->selected_host >= 0 && slower->vertex != state->selected_host) return false;

    double *expected_rate = &state->expected_rates[slower->vertex];
    if (state->attempt == 0) *expected_rate = get_capped_rate(&state->inference, slower);
    if (*expected_rate == 0) return false;

    state->min_expected_rate = MIN(state->min_expected_rate, *expected_rate);
    if (slower->rate > state->max_pair_rate) {
        const tutti_node *nodes = state->inference.layout.node;
        state->fastest_hosts[0] = nodes[nodes[faster->node].first_host].host_vertex;
        state->fastest_hosts[1] = nodes[nodes[slower->node].first_host].host_vertex;
        state->max_pair_rate = slower->rate;
    }
    return true;
}

/* Returns the mean of both directions in the last evaluated round. */
static double get_load(const validation_state *state, int vertex)
{
    return (state->loads[2 * vertex] + state->loads[2 * vertex + 1]) / 2;
}

/* Clears the expected rate of each link that carried it in the last round. Returns whether all links have passed. */
static bool evaluate_round(validation_state *state)
{
    const tutti_inference_state *inference = &state->inference;
    tutti_rates_compute_loads(inference, inference->round_count - 1, state->loads);

    bool has_all_passed = true;
    for (int vertex = 0; vertex < inference->tree.vertex_count; vertex++) {
        double load = get_load(state, vertex);
        bool is_enough = load * RATE_TOLERANCE >= state->expected_rates[vertex];
        bool is_too_much = load > inference->tree.vertices[vertex].link.rate * RATE_TOLERANCE;
        if (is_enough && !is_too_much) state->expected_rates[vertex] = 0;
        has_all_passed &= state->expected_rates[vertex] == 0;
    }
    return has_all_passed;
}

static double get_attempt_seconds(const validation_state *state)
{
    double seconds = tutti_traffic_get_round_seconds(&state->inference);
    if (!tutti_traffic_is_latency_bound(&state->inference)) seconds *= FIRST_ROUND_FRACTION * (1 << state->attempt);
    return MAX(seconds, MIN_LINK_BYTES / state->min_expected_rate);
}

/* Runs the selected pairs. Returns whether all links have passed; those that there is no time to check count as valid.
 */
static bool run_attempt(validation_state *state, int depth, int offset)
{
    tutti_inference_state *inference = &state->inference;
    state->min_expected_rate = INFINITY;
    state->max_pair_rate = 0;
    tutti_traffic_select_depth(inference, depth);
    tutti_traffic_add_sibling_pairs(inference, depth, offset, select_pair, state);

    bool has_pairs = isfinite(state->min_expected_rate);
    if (!has_pairs) return state->attempt == 0;
    return !tutti_inference_run_round(inference, "checking", get_attempt_seconds(state)) || evaluate_round(state);
}

/* Pairs at different sites cannot share a link, so if they interfere, it is through something that the tree does not
 * describe, such as the CPUs of virtual machines. In a small job, each switch is then retried alone. */
static bool retry_pairs(validation_state *state, int depth, int offset)
{
    const tutti_layout *layout = &state->inference.layout;
    bool retries_separately =
        state->inference.has_long_links && depth == 1 && layout->host_count < TUTTI_MIN_FABRIC_HOSTS;
    if (!retries_separately) return run_attempt(state, depth, offset);

    bool has_all_passed = false;
    for (int node = layout->host_count; !has_all_passed && node < layout->node_count; node++) {
        if (layout->node[node].depth != depth) continue;
        state->selected_switch = node;
        has_all_passed = run_attempt(state, depth, offset);
    }
    state->selected_switch = -1;
    return has_all_passed;
}

/* A brief disturbance must not invalidate the cache, so the pairs that fail are tried again, for longer, and in one
 * direction if the hosts cannot sustain both. */
static bool validate_pairs(validation_state *state, int depth, int offset)
{
    tutti_inference_state *inference = &state->inference;
    state->attempt = 0;
    if (run_attempt(state, depth, offset)) return true;

    if (!inference->is_one_way && !tutti_traffic_is_latency_bound(inference))
        inference->is_one_way = tutti_connections_is_one_way_faster(inference, state->fastest_hosts[0],
                                                                    state->fastest_hosts[1], state->max_pair_rate);
    for (state->attempt = 1; state->attempt < MAX_ATTEMPTS; state->attempt++)
        if (retry_pairs(state, depth, offset)) return true;
    return false;
}

static int count_failed_hosts(const validation_state *state)
{
    int failed_count = 0;
    for (int host = 0; host < state->inference.host_count; host++) failed_count += state->expected_rates[host] > 0;
    return failed_count;
}

/* Tries each pair of hosts that has failed without other traffic. Returns whether all hosts have passed. */
static bool validate_hosts_in_isolation(validation_state *state, int depth, int offset)
{
    if (count_failed_hosts(state) > MAX_ISOLATED_PAIRS) return false;

    state->attempt = MAX_ATTEMPTS - 1;
    for (int host = 0; host < state->inference.host_count; host++) {
        if (state->expected_rates[host] == 0) continue;

        state->selected_host = host;
        run_attempt(state, depth, offset);
    }
    state->selected_host = -1;
    return count_failed_hosts(state) == 0;
}

static bool has_failed_uplink(const validation_state *state)
{
    for (int vertex = state->inference.host_count; vertex < state->inference.tree.vertex_count; vertex++)
        if (state->expected_rates[vertex] > 0) return true;
    return false;
}

/* Adds a mesh among the children of each switch at `depth` that is the parent of other switches. */
static void add_uplink_meshes(tutti_inference_state *inference, int depth)
{
    tutti_probe_endpoint *endpoints = tutti_inference_allocate(inference, inference->host_count, sizeof *endpoints);
    for (int node = inference->host_count; endpoints && node < inference->layout.node_count; node++) {
        if (inference->layout.node[node].depth != depth || tutti_inference_get_height(inference, node) == 1) continue;
        int endpoint_count = tutti_traffic_get_endpoints(inference, node, endpoints);
        tutti_traffic_add_mesh(inference, endpoints, endpoint_count, 0);
    }
    free(endpoints);
}

/* Evaluates a mesh for the uplinks of the switches at `depth`. `scratch` has two elements for each switch. */
static bool evaluate_mesh(validation_state *state, int depth, double *scratch)
{
    const tutti_layout *layout = &state->inference.layout;
    double *loads = scratch;
    double *rates = scratch + layout->node_count - layout->host_count;
    int uplink_count = 0;
    for (int node = layout->host_count; node < layout->node_count; node++) {
        if (layout->node[node].depth != depth) continue;
        loads[uplink_count] = get_load(state, layout->node[node].vertex);
        rates[uplink_count] = layout->node[node].link.rate;
        uplink_count++;
    }
    tutti_sort_doubles(loads, uplink_count);
    tutti_sort_doubles(rates, uplink_count);

    double median_load = loads[uplink_count / 2], median_rate = rates[uplink_count / 2];
    bool is_valid = median_load * RATE_TOLERANCE >= median_rate && median_load <= median_rate * RATE_TOLERANCE;

    /* A mesh cannot saturate an uplink that is faster than its peers. */
    for (int node = layout->host_count; node < layout->node_count; node++) {
        if (layout->node[node].depth != depth) continue;
        double *expected_rate = &state->expected_rates[layout->node[node].vertex];
        is_valid &= get_load(state, layout->node[node].vertex) * MESH_TOLERANCE >= MIN(*expected_rate, median_rate);
        *expected_rate = 0;
    }
    return is_valid;
}

/* Returns whether the uplinks below the switches at `depth` carry their rates in a mesh. */
static bool validate_uplinks_in_mesh(validation_state *state, int depth)
{
    tutti_inference_state *inference = &state->inference;
    tutti_traffic_select_depth(inference, depth);
    add_uplink_meshes(inference, depth);
    if (!tutti_inference_run_round(inference, "checking", tutti_traffic_get_round_seconds(inference))) return true;
    tutti_rates_compute_loads(inference, inference->round_count - 1, state->loads);

    double *scratch = tutti_inference_allocate(inference, inference->layout.node_count, 2 * sizeof *scratch);
    bool is_valid = scratch && evaluate_mesh(state, depth + 1, scratch);
    free(scratch);
    return is_valid;
}

static bool validate_depth(validation_state *state, int depth)
{
    bool is_fabric = state->inference.host_count >= TUTTI_MIN_FABRIC_HOSTS;
    bool needs_mesh = false;
    for (int offset = 0; offset < 2; offset++) {
        if (validate_pairs(state, depth, offset)) continue;
        if (!is_fabric || !validate_hosts_in_isolation(state, depth, offset)) return false;
        if (has_failed_uplink(state)) needs_mesh = true;
    }
    return !needs_mesh || validate_uplinks_in_mesh(state, depth);
}

static bool validate_tree(validation_state *state)
{
    tutti_inference_state *inference = &state->inference;
    for (int host = 0; host < inference->host_count; host++) {
        double round_trip = 2 * tutti_layout_get_path(&inference->layout, 0, host).latency;
        inference->max_round_trip = MAX(inference->max_round_trip, round_trip);
        inference->uses_all_ranks |= inference->tree.vertices[host].link.flow_rate > 0;
    }
    if (!tutti_latency_validate(inference)) return false;

    int height = tutti_inference_get_height(inference, tutti_inference_get_root(inference));
    for (int depth = 0; depth < height; depth++)
        if (!validate_depth(state, depth)) return false;
    return !tutti_buffers_detect_packet_loss(inference);
}

tutti_status tutti_inference_validate(const tutti_cluster *cluster, int host_count, tutti_network *network,
                                      bool *is_valid, tutti_error *error)
{
    validation_state state = {.selected_switch = -1, .selected_host = -1};
    tutti_inference_state *inference = &state.inference;
    tutti_inference_begin(inference, cluster, host_count, network, error);
    state.expected_rates = tutti_inference_allocate(inference, inference->tree.vertex_count, sizeof(double));
    state.loads = tutti_inference_allocate(inference, inference->tree.vertex_count, 2 * sizeof(double));

    *is_valid = state.expected_rates && state.loads && validate_tree(&state);

    free(state.expected_rates);
    free(state.loads);
    return tutti_inference_end(inference);
}
