/* Assembling the flows of a round. Each flow has one message in flight, so an endpoint's window is the sum of its
 * message sizes. The window is what its link carries in the queueing time: enough to saturate the link, and too little
 * to overflow a switch. */
#include "topology/inference/inference_state.h"

#include "util/random.h"

#include <math.h>
#include <stdlib.h>

constexpr int ENDPOINT_FLOWS = 12;    /* the minimum for an endpoint, over all its peers */
constexpr int HOST_FLOWS = 3;         /* the minimum for each host of an endpoint, likewise */
constexpr int MAX_PAIR_FLOWS = 32;    /* that a large window adds between two endpoints */
constexpr int MAX_EAGER_FLOWS = 1024; /* that it adds for one endpoint in a latency-bound round */

constexpr int MIN_MESSAGE_BYTES = 4 << 10;
constexpr int LATENCY_BOUND_MIN_MESSAGE_BYTES = 8 << 10;
constexpr int EFFICIENT_MESSAGE_BYTES = 32 << 10;
constexpr int DEFAULT_MESSAGE_BYTES = 128 << 10;
constexpr int MAX_MESSAGE_BYTES = 1 << 20;

constexpr double MAX_QUEUE_SECONDS = 5e-3; /* unless latency requires more */
constexpr double MIN_ROUND_SECONDS = 4e-3;
constexpr double QUEUES_PER_ROUND = 10;
constexpr double LATENCY_BOUND_QUEUES_PER_ROUND = 5;
constexpr double ROUND_TRIPS_PER_QUEUE = 2;

constexpr int MAX_SWITCH_HOSTS = 256; /* no single switch has more */
constexpr int SAMPLE_HOSTS = 32;

/* The queueing time that suits the hosts' rates. */
static double get_rate_bound_queue_seconds(const tutti_inference_state *state)
{
    /* One direction is loaded where CPUs are the limit, and long messages cost them least. */
    double message_bytes = state->is_one_way ? MAX_MESSAGE_BYTES / 2 : DEFAULT_MESSAGE_BYTES;
    double window_seconds = ENDPOINT_FLOWS * message_bytes / MAX(state->mean_host_rate, 1);
    return MIN(MAX_QUEUE_SECONDS, window_seconds);
}

bool tutti_traffic_is_latency_bound(const tutti_inference_state *state)
{
    return ROUND_TRIPS_PER_QUEUE * state->idle_round_trip > MAX_QUEUE_SECONDS;
}

double tutti_traffic_get_queue_seconds(const tutti_inference_state *state)
{
    double rate_bound_seconds = get_rate_bound_queue_seconds(state);
    return MAX(rate_bound_seconds, ROUND_TRIPS_PER_QUEUE * state->idle_round_trip);
}

double tutti_traffic_get_round_seconds(const tutti_inference_state *state)
{
    double queue_seconds = tutti_traffic_get_queue_seconds(state);
    if (tutti_traffic_is_latency_bound(state))
        return MAX(QUEUES_PER_ROUND * MAX_QUEUE_SECONDS, LATENCY_BOUND_QUEUES_PER_ROUND * queue_seconds);
    return MAX(MIN_ROUND_SECONDS, QUEUES_PER_ROUND * queue_seconds);
}

double tutti_traffic_get_min_rate(const tutti_inference_state *state)
{
    return ENDPOINT_FLOWS * MIN_MESSAGE_BYTES / tutti_traffic_get_queue_seconds(state);
}

/* Returns n if only every n-th host of the switch `node` takes part. Traffic among all hosts of an unknown fabric would
 * collide, and so measure its routes rather than the hosts' links. */
static int get_sample_stride(const tutti_inference_state *state, int node)
{
    if (state->host_count <= TUTTI_MAX_CLUSTERED_HOSTS) return 1;

    const tutti_node *nodes = state->layout.node;
    int host_count = 0;
    for (int child = nodes[node].first_child; child >= 0; child = nodes[child].next_sibling)
        host_count += child < state->host_count;
    return host_count > MAX_SWITCH_HOSTS ? host_count / SAMPLE_HOSTS : 1;
}

int tutti_traffic_get_endpoints(const tutti_inference_state *state, int node, tutti_probe_endpoint *endpoints)
{
    const tutti_node *nodes = state->layout.node;
    int stride = get_sample_stride(state, node);
    int endpoint_count = 0;
    for (int child = nodes[node].first_child; child >= 0; child = nodes[child].next_sibling) {
        /* The order of the children changes with their rates, so the sample depends on a hash of the vertex. */
        tutti_random random = {nodes[child].host_vertex};
        if (stride > 1 && child < state->host_count && tutti_random_below(&random, stride) != 0) continue;

        int vertex = nodes[child].vertex;
        endpoints[endpoint_count++] =
            (tutti_probe_endpoint){.node = child, .vertex = vertex, .rate = state->tree.vertices[vertex].link.rate};
    }
    return endpoint_count;
}

/* Divides [0, 1) among the children of `node` in proportion to their rates. Returns the child that contains
 * `*fraction`, and rescales `*fraction` to that child's interval. */
static int select_child(const tutti_node *nodes, int node, double *fraction)
{
    double rate_sum = 0;
    for (int child = nodes[node].first_child; child >= 0; child = nodes[child].next_sibling)
        rate_sum += nodes[child].link.rate;

    double position = *fraction * rate_sum;
    int child = nodes[node].first_child;
    while (nodes[child].next_sibling >= 0 && position >= nodes[child].link.rate) {
        position -= nodes[child].link.rate;
        child = nodes[child].next_sibling;
    }
    *fraction = position / nodes[child].link.rate;
    return child;
}

int tutti_traffic_pick_host(const tutti_inference_state *state, tutti_probe_endpoint *endpoint)
{
    constexpr double GOLDEN_RATIO_STEP = 0.6180339887; /* distributes any number of picks evenly */
    endpoint->cursor += GOLDEN_RATIO_STEP;
    if (endpoint->cursor >= 1) endpoint->cursor -= 1;

    const tutti_node *nodes = state->layout.node;
    double fraction = endpoint->cursor;
    int node = endpoint->node;
    while (nodes[node].first_child >= 0) node = select_child(nodes, node, &fraction);
    return nodes[node].host_vertex;
}

/* These determine the number and size of the flows at one switch in one round. */
typedef struct {
    int peer_count;      /* of each endpoint */
    int host_flow_count; /* for each host of the smaller endpoint of a pair, over all its peers */
    double queue_seconds;
    double max_message_bytes;
} load_parameters;

static void swap_ints(int *a, int *b)
{
    int old_a = *a;
    *a = *b;
    *b = old_a;
}

/* Permutes the destinations of the flows from `first_flow` on. A fabric with several paths routes by pairs of hosts, so
 * only many different pairs use all of a rack's uplinks. */
static void shuffle_destinations(tutti_inference_state *state, int first_flow)
{
    tutti_random random = {first_flow};
    tutti_probe_flow *flows = state->flows + first_flow;
    for (int i = 1; i < state->flow_count - first_flow; i++)
        swap_ints(&flows[i].to, &flows[tutti_random_below(&random, i + 1)].to);
}

static void add_endpoint_pair(tutti_inference_state *state, tutti_probe_endpoint *a, tutti_probe_endpoint *b,
                              load_parameters load)
{
    int host_count = MIN(state->layout.node[a->node].host_count, state->layout.node[b->node].host_count);
    host_count = MIN(host_count, TUTTI_MAX_CLUSTERED_HOSTS);
    int min_total_flows = state->uses_all_ranks ? TUTTI_MAX_PROBE_RANKS : ENDPOINT_FLOWS;
    int total_flows = MAX(min_total_flows, load.host_flow_count * host_count);
    int flow_count = MAX(1, (total_flows + load.peer_count / 2) / load.peer_count);

    double window_bytes = MIN(a->rate, b->rate) * load.queue_seconds / load.peer_count;
    double min_message_bytes = MIN_MESSAGE_BYTES;
    if (tutti_traffic_is_latency_bound(state)) {
        /* Only a long queue shows beside a long round trip, and the same load in fewer packets delays the CPUs less. */
        min_message_bytes = LATENCY_BOUND_MIN_MESSAGE_BYTES;

        /* MPI sends a large message only after a handshake, which would cost further long round trips. */
        double eager_flow_count =
            MIN(window_bytes / EFFICIENT_MESSAGE_BYTES, MAX_EAGER_FLOWS / (double)load.peer_count);
        flow_count = MAX(flow_count, (int)ceil(eager_flow_count));
    }
    double message_bytes = MAX(min_message_bytes, MIN(load.max_message_bytes, window_bytes / flow_count));
    int window_flow_count = (int)MIN(MAX_PAIR_FLOWS, window_bytes / load.max_message_bytes + 0.5);
    flow_count = MAX(flow_count, window_flow_count);

    int first_flow = state->flow_count;
    for (int i = 0; i < flow_count; i++) {
        int from = tutti_traffic_pick_host(state, a);
        int to = tutti_traffic_pick_host(state, b);
        tutti_inference_add_flow(state, from, to, message_bytes);
    }
    if (state->status) return;
    if (host_count > 1) shuffle_destinations(state, first_flow);

    /* Every other flow starts at `b`, so that both directions are loaded from the start. */
    for (int i = first_flow; !state->is_one_way && i < state->flow_count; i++)
        if (i % 2 == 1) swap_ints(&state->flows[i].from, &state->flows[i].to);
}

static load_parameters get_single_pair_load(const tutti_inference_state *state)
{
    return (load_parameters){.peer_count = 1,
                             .host_flow_count = HOST_FLOWS,
                             .queue_seconds = tutti_traffic_get_queue_seconds(state),
                             .max_message_bytes = MAX_MESSAGE_BYTES};
}

void tutti_traffic_add_pair(tutti_inference_state *state, int from, int to, double rate)
{
    tutti_probe_endpoint a = {.node = state->layout.host_of[from], .rate = rate};
    tutti_probe_endpoint b = {.node = state->layout.host_of[to], .rate = rate};
    add_endpoint_pair(state, &a, &b, get_single_pair_load(state));
}

void tutti_traffic_add_mesh(tutti_inference_state *state, tutti_probe_endpoint *endpoints, int endpoint_count,
                            int mesh_index)
{
    int *ring = tutti_inference_allocate(state, endpoint_count, sizeof *ring);
    if (!ring) return;
    tutti_random random = {state->round_count - mesh_index}; /* the same seed for each `mesh_index` */
    tutti_random_permutation(&random, ring, endpoint_count);

    /* On links that share by flow, a larger message takes longer. Fast endpoints get more messages, not larger ones. */
    load_parameters load = get_single_pair_load(state);
    load.peer_count = MIN(endpoint_count - 1, TUTTI_MESH_PEERS);
    for (int i = 0; i < endpoint_count; i++) {
        double message_bytes = endpoints[i].rate * load.queue_seconds / MAX(load.peer_count, ENDPOINT_FLOWS);
        load.max_message_bytes = MIN(load.max_message_bytes, MAX(EFFICIENT_MESSAGE_BYTES, message_bytes));
    }

    /* Each distance on the ring gives an endpoint two peers, except that half the ring gives it one. */
    for (int i = 0; 2 * i < load.peer_count; i++) {
        int distance = 1 + (mesh_index * TUTTI_MESH_PEERS / 2 + i) % (endpoint_count / 2);
        int pair_count = 2 * distance == endpoint_count ? distance : endpoint_count;
        for (int position = 0; position < pair_count; position++) {
            int peer = ring[(position + distance) % endpoint_count];
            add_endpoint_pair(state, &endpoints[ring[position]], &endpoints[peer], load);
        }
    }
    free(ring);
}

void tutti_traffic_add_star(tutti_inference_state *state, tutti_probe_endpoint *endpoints, int endpoint_count)
{
    load_parameters load = get_single_pair_load(state);
    load.peer_count = MIN(endpoint_count - 1, TUTTI_MESH_PEERS);
    load.host_flow_count *= load.peer_count;

    double peer_rate_sum = 1; /* positive even if no rate is known */
    for (int i = 1; i <= load.peer_count; i++) peer_rate_sum += endpoints[i].rate;

    /* The center's window is divided in proportion to the peers' rates. */
    tutti_probe_endpoint center = endpoints[0];
    for (int i = 1; i <= load.peer_count; i++) {
        tutti_probe_endpoint peer = endpoints[i];
        peer.rate *= load.peer_count * MIN(1, endpoints[0].rate / peer_rate_sum);
        center.rate = peer.rate;
        add_endpoint_pair(state, &center, &peer, load);
    }
}

void tutti_traffic_select_depth(tutti_inference_state *state, int depth)
{
    state->idle_round_trip = 0;
    for (int node = state->layout.host_count; node < state->layout.node_count; node++) {
        if (state->layout.node[node].depth != depth) continue;
        double round_trip = tutti_inference_get_round_trip(state, node);
        state->idle_round_trip = MAX(state->idle_round_trip, round_trip);
    }
}

/* Shuffles each run of endpoints with equal rates, in the same way on every call. */
static void shuffle_equal_rates(tutti_probe_endpoint *endpoints, int endpoint_count)
{
    tutti_random random = {};
    int run_start = 0;
    for (int i = 1; i < endpoint_count; i++) {
        if (endpoints[i].rate != endpoints[run_start].rate) run_start = i;

        int other = run_start + tutti_random_below(&random, i - run_start + 1);
        tutti_probe_endpoint moved = endpoints[i];
        endpoints[i] = endpoints[other];
        endpoints[other] = moved;
    }
}

void tutti_traffic_add_sibling_pairs(tutti_inference_state *state, int depth, int offset, tutti_pair_filter *filter,
                                     void *context)
{
    tutti_probe_endpoint *endpoints = tutti_inference_allocate(state, state->host_count, sizeof *endpoints);
    if (!endpoints) return;

    load_parameters load = get_single_pair_load(state);
    for (int node = state->layout.host_count; node < state->layout.node_count; node++) {
        if (state->layout.node[node].depth != depth) continue;

        int endpoint_count = tutti_traffic_get_endpoints(state, node, endpoints);
        shuffle_equal_rates(endpoints, endpoint_count);
        for (int i = offset; i + 1 < endpoint_count; i += 2)
            if (filter(context, &endpoints[i], &endpoints[i + 1]))
                add_endpoint_pair(state, &endpoints[i], &endpoints[i + 1], load);
    }
    free(endpoints);
}
