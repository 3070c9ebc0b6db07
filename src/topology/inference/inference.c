/* The steps of a measurement, in order of importance, since the time may run out at any point. */
#include "topology/inference/inference_state.h"

static void clear_links(tutti_inference_state *state)
{
    for (int vertex = 0; vertex < state->tree.vertex_count; vertex++)
        state->tree.vertices[vertex].link = (tutti_link){};
    tutti_inference_update_layout(state);
}

/* Long links come first: their latency matters most to the planners, and rounds that avoid them can be much shorter. */
static void measure_long_links(tutti_inference_state *state, bool finds_switches)
{
    bool has_sites = finds_switches && tutti_latency_find_sites(state);
    tutti_latency_measure(state);
    if (has_sites && !state->has_long_links) tutti_switches_flatten(state);
}

/* Replaces `cluster` by the used part of the tree, unless there has been an error. */
static void store_result(tutti_inference_state *state, tutti_cluster *cluster)
{
    tutti_cluster result = {};
    if (!state->status)
        state->status = tutti_cluster_restrict(&result, &state->tree, nullptr, state->host_count, state->error);
    if (!state->status) state->status = tutti_rates_equalize(&result, state->error);
    if (state->status) {
        tutti_cluster_free(&result);
        return;
    }

    tutti_cluster_free(cluster);
    *cluster = result;
}

tutti_status tutti_inference_measure(tutti_cluster *cluster, int host_count, tutti_network *network, bool *is_complete,
                                     tutti_error *error)
{
    tutti_inference_state state;
    tutti_inference_begin(&state, cluster, host_count, network, error);
    clear_links(&state);

    bool finds_switches = cluster->vertex_count == host_count;
    tutti_latency_measure_idle(&state);
    if (state.max_round_trip >= TUTTI_LONG_ROUND_TRIP) measure_long_links(&state, finds_switches);
    if (finds_switches && !state.has_long_links && tutti_latency_find_racks(&state)) finds_switches = false;

    tutti_connections_try_all_ranks(&state);
    *is_complete = tutti_switches_explore(&state, finds_switches && host_count <= TUTTI_MAX_CLUSTERED_HOSTS);
    tutti_connections_try_one_way(&state);
    tutti_connections_find_cap(&state);
    tutti_rates_extend_sample(&state);

    state.is_one_way = false;
    if (!state.has_long_links) tutti_latency_measure(&state);
    if (state.round_count > 0) tutti_buffers_measure(&state);

    store_result(&state, cluster);
    return tutti_inference_end(&state);
}
