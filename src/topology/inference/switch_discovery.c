/* Exploring the tree switch by switch. A trial loads all endpoints of a switch against each other. If some turn out to
 * share a bottleneck, they get a new switch, and both switches are tried again. Otherwise the switch advances to its
 * next stage. Trials that share no host run in the same rounds, which keeps the rounds few. */
#include "topology/inference/inference_state.h"

#include <stdlib.h>
#include <string.h>

constexpr int MAX_PASSES = 3;
constexpr int MAX_CLUSTERING_MESHES = 8; /* rounds of a trial that looks for switches */
constexpr int MAX_RATE_MESHES = 2;       /* rounds of a trial that only measures rates */

/* A link that carries more than this multiple of its expected rate may have been limited by its window. A latency-bound
 * window allows at most twice the expected rate, so there the limit is lower, and the next window is enlarged. */
constexpr double WINDOW_LIMITED_RATIO = 2;
constexpr double LATENCY_BOUND_WINDOW_LIMITED_RATIO = 1.4;
constexpr double LATENCY_BOUND_WINDOW_GROWTH = 2;
constexpr double LONG_LINK_FIRST_WINDOW = 8; /* in multiples of the minimum window */

/* A mesh saturates the links of all endpoints except perhaps the fastest, which a star then saturates. */
typedef enum { NEEDS_MESH, NEEDS_STAR, EXPLORED } switch_stage;

typedef struct {
    switch_stage stage;
    bool was_window_limited; /* in its last trial */
} switch_progress;

typedef struct {
    int vertex;
    /* The switch's children, and then a sibling that represents the rest of the cluster. The root has no sibling, and
     * neither has a switch with a long uplink, because the round would have to be as long as that link requires. */
    tutti_probe_endpoint *endpoints;
    int child_count, endpoint_count;
    bool can_split;
    bool has_split;
} switch_trial;

typedef struct {
    tutti_inference_state *inference;
    bool finds_switches;
    switch_progress *progress; /* by vertex */

    /* The trials that run together. */
    switch_trial *trials;
    int trial_count;
    tutti_probe_endpoint *endpoints;
    int endpoint_count;
    int *endpoint_of_host; /* by vertex: an index into `endpoints`, or -1 if the host is idle */
} exploration_state;

static bool is_idle(const exploration_state *state, int node)
{
    const tutti_node *nodes = state->inference->layout.node;
    for (int host = nodes[node].first_host; tutti_node_has_host(&nodes[node], host); host++)
        if (state->endpoint_of_host[nodes[host].host_vertex] >= 0) return false;
    return true;
}

/* Returns the first idle sibling of `node`, or -1. */
static int find_idle_sibling(const exploration_state *state, int node)
{
    const tutti_node *nodes = state->inference->layout.node;
    for (int sibling = nodes[nodes[node].parent].first_child; sibling >= 0; sibling = nodes[sibling].next_sibling)
        if (sibling != node && is_idle(state, sibling)) return sibling;
    return -1;
}

static bool has_long_child_link(const tutti_inference_state *inference, int node)
{
    const tutti_node *nodes = inference->layout.node;
    for (int child = nodes[node].first_child; child >= 0; child = nodes[child].next_sibling)
        if (tutti_inference_has_long_uplink(inference, child)) return true;
    return false;
}

/* Marks the hosts of the trial's endpoints as busy. */
static void reserve_hosts(exploration_state *state, const switch_trial *trial)
{
    const tutti_node *nodes = state->inference->layout.node;
    for (int i = 0; i < trial->endpoint_count; i++) {
        const tutti_node *subtree = &nodes[trial->endpoints[i].node];
        for (int host = subtree->first_host; tutti_node_has_host(subtree, host); host++)
            state->endpoint_of_host[nodes[host].host_vertex] = state->endpoint_count;
        state->endpoint_count++;
    }
}

/* Adds a trial of the switch `node`, unless it needs hosts that are busy. */
static void try_add_trial(exploration_state *state, int node)
{
    tutti_inference_state *inference = state->inference;
    const tutti_node *nodes = inference->layout.node;
    if (!is_idle(state, node)) return;
    bool needs_sibling = nodes[node].parent >= 0 && !tutti_inference_has_long_uplink(inference, node);
    int sibling = needs_sibling ? find_idle_sibling(state, node) : -1;
    if (needs_sibling && sibling < 0) return;

    switch_trial *trial = &state->trials[state->trial_count++];
    *trial = (switch_trial){.vertex = nodes[node].vertex, .endpoints = state->endpoints + state->endpoint_count};
    trial->child_count = tutti_traffic_get_endpoints(inference, node, trial->endpoints);
    trial->endpoint_count = trial->child_count;
    if (needs_sibling)
        trial->endpoints[trial->endpoint_count++] =
            (tutti_probe_endpoint){.node = sibling, .rate = inference->tree.vertices[trial->vertex].link.rate};
    trial->can_split = state->finds_switches && state->progress[trial->vertex].stage == NEEDS_MESH &&
                       trial->endpoint_count > 3 && !has_long_child_link(inference, node);
    reserve_hosts(state, trial);

    double round_trip = tutti_inference_get_round_trip(inference, needs_sibling ? nodes[node].parent : node);
    inference->idle_round_trip = MAX(inference->idle_round_trip, round_trip);
}

/* Latency-bound rounds are expensive, so their windows must reach the bandwidth-delay product in few steps. */
static void enlarge_windows(exploration_state *state, switch_trial *trial)
{
    double first_rate = LONG_LINK_FIRST_WINDOW * tutti_traffic_get_min_rate(state->inference);
    for (int i = 0; i < trial->endpoint_count; i++) {
        tutti_probe_endpoint *endpoint = &trial->endpoints[i];
        if (state->progress[trial->vertex].was_window_limited) endpoint->rate *= LATENCY_BOUND_WINDOW_GROWTH;
        if (endpoint->rate == 0 && tutti_inference_has_long_uplink(state->inference, endpoint->node))
            endpoint->rate = first_rate;
    }
}

/* Switches that need a mesh come first, so that a lack of time costs precision rather than switches. */
static void choose_trials(exploration_state *state)
{
    const tutti_layout *layout = &state->inference->layout;
    state->trial_count = 0;
    state->endpoint_count = 0;
    state->inference->idle_round_trip = 0;
    memset(state->endpoint_of_host, -1, layout->host_count * sizeof *state->endpoint_of_host);

    for (switch_stage stage = NEEDS_MESH; stage < EXPLORED; stage++)
        for (int node = layout->node_count - 1; node >= layout->host_count; node--)
            if (state->progress[layout->node[node].vertex].stage == stage) try_add_trial(state, node);

    if (!tutti_traffic_is_latency_bound(state->inference)) return;
    for (int i = 0; i < state->trial_count; i++) enlarge_windows(state, &state->trials[i]);
}

static int count_rounds(const exploration_state *state)
{
    int max_mesh_count = state->finds_switches ? MAX_CLUSTERING_MESHES : MAX_RATE_MESHES;
    int round_count = 1;
    for (int i = 0; i < state->trial_count; i++) {
        const switch_trial *trial = &state->trials[i];
        if (state->progress[trial->vertex].stage != NEEDS_MESH) continue;
        int full_mesh_count = howmany(trial->endpoint_count - 1, TUTTI_MESH_PEERS);
        round_count = MAX(round_count, MIN(full_mesh_count, max_mesh_count));
    }
    return round_count;
}

/* Returns whether there was time for at least one round. */
static bool run_trials(exploration_state *state)
{
    tutti_inference_state *inference = state->inference;
    int round_count = count_rounds(state);
    for (int round = 0; round < round_count; round++) {
        for (int i = 0; i < state->trial_count; i++) {
            switch_trial *trial = &state->trials[i];
            if (state->progress[trial->vertex].stage == NEEDS_MESH)
                tutti_traffic_add_mesh(inference, trial->endpoints, trial->endpoint_count, round);
            else if (round == 0)
                tutti_traffic_add_star(inference, trial->endpoints, trial->endpoint_count);
        }
        if (!tutti_inference_run_round(inference, "loading links", tutti_traffic_get_round_seconds(inference)))
            return round > 0;
    }
    return true;
}

/* Labels the trial's endpoints by the round trips of the flows from `first_flow` on. Returns false on failure. */
static bool label_endpoints(const exploration_state *state, const switch_trial *trial, int first_flow, int *labels)
{
    tutti_inference_state *inference = state->inference;
    tutti_delay *delays = tutti_inference_allocate(inference, inference->flow_count - first_flow, sizeof *delays);
    if (!delays) return false;

    int first_endpoint = (int)(trial->endpoints - state->endpoints);
    int delay_count = 0;
    for (int i = first_flow; i < inference->flow_count; i++) {
        int from = state->endpoint_of_host[inference->flows[i].from] - first_endpoint;
        int to = state->endpoint_of_host[inference->flows[i].to] - first_endpoint;
        if (from >= 0 && from < trial->endpoint_count)
            delays[delay_count++] = (tutti_delay){{from, to}, inference->samples[i].mean_round_trip};
    }

    if (!tutti_bottlenecks_find_groups(delays, delay_count, labels, trial->endpoint_count))
        inference->status = tutti_fail_memory(inference->error);
    free(delays);
    return !inference->status;
}

/* The children of a trial that have `label`, or with `is_complement` those that do not. */
typedef struct {
    const int *labels;
    int label;
    bool is_complement;
} child_set;

static bool is_in_set(child_set set, int child)
{
    return (set.labels[child] == set.label) != set.is_complement;
}

/* Moves `set` below a new switch. Both switches must keep three links, or the new link would be in series with another.
 * `*link_count` is that of the old switch. */
static void try_add_switch(tutti_inference_state *inference, switch_trial *trial, child_set set, int *link_count)
{
    int member_count = 0;
    for (int child = 0; child < trial->child_count; child++) member_count += is_in_set(set, child);
    if (inference->status || member_count < 2 || *link_count - member_count < 2) return;

    int new_switch;
    inference->status = tutti_cluster_add_switch(&inference->tree, trial->vertex, &new_switch, inference->error);
    if (inference->status) return;

    for (int child = 0; child < trial->child_count; child++)
        if (is_in_set(set, child)) inference->tree.vertices[trial->endpoints[child].vertex].parent = new_switch;
    *link_count -= member_count - 1;
    trial->has_split = true;
}

static void split_switch(exploration_state *state, switch_trial *trial, int first_flow)
{
    int *labels = tutti_inference_allocate(state->inference, trial->endpoint_count, sizeof *labels);
    if (labels && label_endpoints(state, trial, first_flow, labels)) {
        int link_count = trial->endpoint_count;
        int sibling_label = trial->endpoint_count > trial->child_count ? labels[trial->child_count] : -1;
        for (int label = 0; label < trial->endpoint_count; label++)
            if (label != sibling_label)
                try_add_switch(state->inference, trial, (child_set){labels, label, false}, &link_count);

        /* Children that group with the sibling are above the bottleneck, so all others are below it. */
        if (!trial->has_split && sibling_label >= 0)
            try_add_switch(state->inference, trial, (child_set){labels, sibling_label, true}, &link_count);
    }
    free(labels);
}

/* Returns whether a child's link carried so much more than expected that its window may have been the limit. Over long
 * links, a window that was chosen without a rate may also have been too small to show a bottleneck. */
static bool is_window_limited(const exploration_state *state, const switch_trial *trial, double min_rate)
{
    bool is_latency_bound = tutti_traffic_is_latency_bound(state->inference);
    double max_ratio = is_latency_bound ? LATENCY_BOUND_WINDOW_LIMITED_RATIO : WINDOW_LIMITED_RATIO;
    for (int child = 0; child < trial->child_count; child++) {
        const tutti_probe_endpoint *endpoint = &trial->endpoints[child];
        double rate = state->inference->tree.vertices[endpoint->vertex].link.rate;
        if (rate > max_ratio * MAX(endpoint->rate, min_rate)) return true;
        if (is_latency_bound && trial->can_split && endpoint->rate == 0 && rate > 0) return true;
    }
    return false;
}

static void evaluate_trials(exploration_state *state, int first_flow)
{
    tutti_inference_state *inference = state->inference;
    double min_rate = tutti_traffic_get_min_rate(inference); /* as in the rounds, before the rates change */

    bool has_new_switches = false;
    for (int i = 0; i < state->trial_count; i++) {
        if (state->trials[i].can_split) split_switch(state, &state->trials[i], first_flow);
        has_new_switches |= state->trials[i].has_split;
    }
    if (has_new_switches)
        tutti_rates_recompute(inference);
    else
        tutti_rates_update(inference);

    for (int i = 0; i < state->trial_count; i++) {
        const switch_trial *trial = &state->trials[i];
        switch_progress *progress = &state->progress[trial->vertex];
        progress->was_window_limited = !trial->has_split && is_window_limited(state, trial, min_rate);
        if (!trial->has_split && !progress->was_window_limited) progress->stage++;
    }
}

/* Runs trials until all switches are explored. Returns false if the time runs out first. */
static bool explore_switches(exploration_state *state)
{
    while (!state->inference->status) {
        int first_flow = state->inference->flow_count;
        choose_trials(state);
        if (state->trial_count == 0) return true;
        if (!run_trials(state)) return false;
        evaluate_trials(state, first_flow);
    }
    return false;
}

/* A switch that inherits the children of a redundant one is tried again: that one may have hidden another child, and
 * partial meshes may have cut a rack into pieces. */
static void prune_switches(exploration_state *state)
{
    tutti_inference_state *inference = state->inference;
    bool *inherits_children = tutti_inference_allocate(inference, inference->tree.vertex_count, sizeof(bool));
    if (!inherits_children) return;
    tutti_switches_remove_redundant(inference, inherits_children);

    for (int node = inference->host_count; node < inference->layout.node_count; node++) {
        const tutti_node *parent = &inference->layout.node[node];
        if (!inherits_children[parent->vertex] || tutti_inference_get_height(inference, node) <= 1) continue;
        state->progress[parent->vertex].stage = parent->host_count > 4 * TUTTI_MESH_PEERS ? NEEDS_MESH : NEEDS_STAR;
    }
    free(inherits_children);
}

/* Returns whether the root has been split after partial meshes, but not yet confirmed by a mesh without a split. Its
 * switches may then be fragments of racks. */
static bool has_unconfirmed_switches(const exploration_state *state)
{
    const tutti_inference_state *inference = state->inference;
    if (inference->status || !state->finds_switches || inference->host_count <= TUTTI_MESH_PEERS + 1) return false;
    return state->progress[inference->layout.node[tutti_inference_get_root(inference)].vertex].stage == NEEDS_MESH;
}

static bool run_passes(exploration_state *state)
{
    bool is_complete = explore_switches(state);
    if (has_unconfirmed_switches(state)) tutti_switches_flatten(state->inference);
    tutti_rates_refine(state->inference);
    if (!state->finds_switches) return is_complete;

    prune_switches(state);
    for (int pass = 1; pass < MAX_PASSES; pass++) {
        is_complete = explore_switches(state);
        prune_switches(state);
    }

    /* With long links, latency has determined the root. */
    if (!state->inference->has_long_links) tutti_switches_center_root(state->inference);
    return is_complete;
}

bool tutti_switches_explore(tutti_inference_state *inference, bool finds_switches)
{
    size_t host_count = inference->host_count;
    size_t max_vertex_count = inference->tree.vertex_count + MAX_PASSES * host_count; /* a pass adds fewer switches */
    exploration_state state = {
        .inference = inference,
        .finds_switches = finds_switches,
        .progress = tutti_inference_allocate(inference, max_vertex_count, sizeof(switch_progress)),
        .trials = tutti_inference_allocate(inference, host_count, sizeof(switch_trial)),
        .endpoints = tutti_inference_allocate(inference, host_count, sizeof(tutti_probe_endpoint)),
        .endpoint_of_host = tutti_inference_allocate(inference, host_count, sizeof(int))};
    bool is_allocated = state.progress && state.trials && state.endpoints && state.endpoint_of_host;
    bool is_complete = is_allocated && run_passes(&state);

    free(state.progress);
    free(state.trials);
    free(state.endpoints);
    free(state.endpoint_of_host);
    return is_complete;
}
