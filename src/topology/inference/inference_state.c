/* Maintaining the tree of an inference and its record of rounds. */
#include "topology/inference/inference_state.h"

#include <stdlib.h>

constexpr double LONG_LATENCY = TUTTI_LONG_ROUND_TRIP / 5; /* a round trip crosses two uplinks twice */
constexpr double ROUND_OVERRUN = 1.5;                      /* a round's duration with draining, over its `seconds` */
constexpr double CONTROL_ROUND_TRIPS = 3;                  /* to distribute a round, start it and collect its samples */

void tutti_inference_begin(tutti_inference_state *state, const tutti_cluster *cluster, int host_count,
                           tutti_network *network, tutti_error *error)
{
    *state = (tutti_inference_state){.host_count = host_count, .network = network, .error = error};
    state->status = tutti_cluster_restrict(&state->tree, cluster, nullptr, host_count, error);
    if (!state->status) state->status = tutti_cluster_join_roots(&state->tree, error);
    tutti_inference_update_layout(state);
}

tutti_status tutti_inference_end(tutti_inference_state *state)
{
    tutti_cluster_free(&state->tree);
    tutti_layout_free(&state->layout);
    free(state->flows);
    free(state->samples);
    free(state->round_ends);
    return state->status;
}

void *tutti_inference_allocate(tutti_inference_state *state, size_t count, size_t item_bytes)
{
    if (state->status) return nullptr;
    void *memory = tutti_allocate(count, item_bytes);
    if (!memory) state->status = tutti_fail_memory(state->error);
    return memory;
}

void tutti_inference_update_layout(tutti_inference_state *state)
{
    int *vertex_of_rank = tutti_inference_allocate(state, state->host_count, sizeof *vertex_of_rank);
    if (!vertex_of_rank) return;
    for (int host = 0; host < state->host_count; host++) vertex_of_rank[host] = host;

    tutti_layout layout;
    state->status = tutti_layout_create(&layout, &state->tree, vertex_of_rank, state->host_count, state->error);
    free(vertex_of_rank);
    if (state->status) return;
    tutti_layout_free(&state->layout);
    state->layout = layout;

    double rate_sum = 0;
    int measured_count = 0;
    for (int host = 0; host < state->host_count; host++) {
        rate_sum += state->tree.vertices[host].link.rate;
        measured_count += state->tree.vertices[host].link.rate > 0;
    }
    state->mean_host_rate = rate_sum / MAX(measured_count, 1);

    state->has_long_links = false;
    for (int node = layout.host_count; node < layout.node_count; node++)
        state->has_long_links |= tutti_inference_has_long_uplink(state, node);
}

int tutti_inference_get_height(const tutti_inference_state *state, int node)
{
    const tutti_node *nodes = state->layout.node;
    int max_depth = 0;
    for (int host = nodes[node].first_host; tutti_node_has_host(&nodes[node], host); host++)
        max_depth = MAX(max_depth, nodes[host].depth);
    return max_depth - nodes[node].depth;
}

bool tutti_inference_has_long_uplink(const tutti_inference_state *state, int node)
{
    const tutti_node *lower_end = &state->layout.node[node];
    return lower_end->first_child >= 0 && lower_end->parent >= 0 && lower_end->link.latency >= LONG_LATENCY;
}

/* Returns the maximum latency from `node` to a host below it. */
static double get_max_latency(const tutti_node *nodes, int node)
{
    double max_latency = 0;
    for (int child = nodes[node].first_child; child >= 0; child = nodes[child].next_sibling) {
        double latency = nodes[child].link.latency + get_max_latency(nodes, child);
        max_latency = MAX(max_latency, latency);
    }
    return max_latency;
}

double tutti_inference_get_round_trip(const tutti_inference_state *state, int node)
{
    if (!state->has_long_links) return state->max_round_trip;

    double round_trip = 4 * get_max_latency(state->layout.node, node);
    return MIN(round_trip, state->max_round_trip);
}

void tutti_inference_add_flow(tutti_inference_state *state, int from, int to, double bytes)
{
    size_t flow_count = state->flow_count + 1;
    bool has_capacity = tutti_reserve(&state->flows, &state->flow_capacity, flow_count, sizeof *state->flows) &&
                        tutti_reserve(&state->samples, &state->sample_capacity, flow_count, sizeof *state->samples) &&
                        tutti_reserve(&state->round_ends, &state->round_capacity, state->round_count + 1, sizeof(int));
    if (!has_capacity) {
        state->status = tutti_fail_memory(state->error);
        return;
    }

    state->flows[state->flow_count] =
        (tutti_probe_flow){.from = from,
                           .to = to,
                           .bytes = (int)bytes,
                           .connection_index = state->uses_all_ranks ? state->flow_count : 0,
                           .is_one_way = state->is_one_way};
    state->flow_count++;
}

/* Runs the flows that have been added since the last round, and removes them from `flow_count`. Returns their number,
 * or 0 if they have not run. */
static int run_pending_flows(tutti_inference_state *state, tutti_round round)
{
    int first_flow = tutti_inference_get_first_flow(state, state->round_count);
    round.flow_count = state->flow_count - first_flow;
    state->flow_count = first_flow;

    double expected_seconds = ROUND_OVERRUN * round.seconds + CONTROL_ROUND_TRIPS * state->max_round_trip;
    if (state->status || round.flow_count == 0 || state->network->seconds_left <= expected_seconds) return 0;

    round.flows = state->flows + first_flow;
    tutti_sample *samples = state->samples + first_flow;
    state->status = state->network->run_round(state->network, &round, samples, state->error);
    if (state->status) return 0;

    for (int i = 0; i < round.flow_count; i++)
        if (round.flows[i].is_one_way) samples[i].rate[1] = samples[i].rate[0];
    return round.flow_count;
}

bool tutti_inference_run_round(tutti_inference_state *state, const char *purpose, double seconds)
{
    int flow_count = run_pending_flows(state, (tutti_round){.purpose = purpose, .seconds = seconds});
    if (flow_count == 0) return false;

    state->flow_count += flow_count;
    state->round_ends[state->round_count] = state->flow_count;
    state->round_count++;
    return true;
}

const tutti_sample *tutti_inference_run_unrecorded_round(tutti_inference_state *state, const char *purpose,
                                                         double seconds, bool is_sequential)
{
    tutti_round round = {.purpose = purpose, .seconds = seconds, .is_sequential = is_sequential};
    if (run_pending_flows(state, round) == 0) return nullptr;
    return state->samples + state->flow_count;
}
