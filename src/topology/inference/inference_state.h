/* What the steps of the inference share: the tree so far, the rounds so far, and the round that is being assembled. */
#pragma once

#include "topology/inference/inference.h"
#include "topology/layout.h"

constexpr int TUTTI_MESH_PEERS = 16; /* an endpoint exchanges traffic with at most this many others in one round */
constexpr int TUTTI_PING_BYTES = 8;
constexpr double TUTTI_LONG_ROUND_TRIP = 1e-3;

/* A job with this many hosts is assumed to span a fabric with many paths between its switches. */
constexpr int TUTTI_MIN_FABRIC_HOSTS = 33;

/* Among more hosts than this, queueing delays no longer identify the switches reliably. */
constexpr int TUTTI_MAX_CLUSTERED_HOSTS = 1024;

/* Like a builder, the state keeps its first error, after which nothing more is measured. */
typedef struct {
    tutti_cluster tree;  /* a link's rate is the most that it has carried */
    tutti_layout layout; /* of `tree`, with one rank on each host; the rank is the host's vertex */
    int host_count;
    double mean_host_rate; /* determines the length of a round */
    bool has_long_links;
    tutti_network *network;
    double max_round_trip; /* between any two hosts, on the idle network */

    /* Settings for the next round. */
    double idle_round_trip; /* the longest of its flows' */
    bool uses_all_ranks;    /* flows are distributed over all ranks of a host, and not only to its first */
    bool is_one_way;        /* flows load one direction, and the other is assumed to carry as much */

    /* All flows so far. Round i ends at index round_ends[i]; the flows after the last round have not run yet. */
    tutti_probe_flow *flows;
    tutti_sample *samples;
    int *round_ends;
    int flow_count, round_count;
    int rated_round_count; /* the rounds that the rates of `tree` include */
    size_t flow_capacity, sample_capacity, round_capacity;

    tutti_status status;
    tutti_error *error;
} tutti_inference_state;

/* A node of the layout that takes part in a round as one party, through any of its hosts. */
typedef struct {
    int node, vertex;
    double rate;   /* that its link is expected to carry */
    double cursor; /* in [0, 1); selects its next host */
} tutti_probe_endpoint;

/* A round trip between two endpoints. */
typedef struct {
    int endpoints[2];
    double seconds;
} tutti_delay;

/* inference_state.c */

void tutti_inference_begin(tutti_inference_state *state, const tutti_cluster *cluster, int host_count,
                           tutti_network *network, tutti_error *error);

/* Frees `state` and returns its status. */
tutti_status tutti_inference_end(tutti_inference_state *state);

/* Like tutti_allocate(), but records a failure in `state`. Also returns null after an earlier failure. */
void *tutti_inference_allocate(tutti_inference_state *state, size_t count, size_t item_bytes);

/* Rebuilds `layout` and the fields that derive from it, after `tree` has changed. */
void tutti_inference_update_layout(tutti_inference_state *state);

/* Returns the maximum number of links between `node` and a host below it. */
int tutti_inference_get_height(const tutti_inference_state *state, int node);

/* Returns whether `node` is a switch whose uplink has a long latency. */
bool tutti_inference_has_long_uplink(const tutti_inference_state *state, int node);

/* Returns the longest idle round trip between the hosts below `node`. */
double tutti_inference_get_round_trip(const tutti_inference_state *state, int node);

void tutti_inference_add_flow(tutti_inference_state *state, int from, int to, double bytes);

/* Runs the flows added since the last round. Returns false, and discards them, if there are none or no time is left. */
bool tutti_inference_run_round(tutti_inference_state *state, const char *purpose, double seconds);

/* The same for a round that must not count towards the rates. Returns its samples, which are valid until the next flow
 * is added, or null. */
const tutti_sample *tutti_inference_run_unrecorded_round(tutti_inference_state *state, const char *purpose,
                                                         double seconds, bool is_sequential);

static inline int tutti_inference_get_first_flow(const tutti_inference_state *state, int round)
{
    return round > 0 ? state->round_ends[round - 1] : 0;
}

static inline int tutti_inference_get_root(const tutti_inference_state *state)
{
    return state->layout.node_count - 1;
}

/* traffic_patterns.c */

/* These return the queueing time that a round builds up on a saturated link, and the duration of a round. Both shrink
 * as the links get faster, down to a multiple of `idle_round_trip`. */
double tutti_traffic_get_queue_seconds(const tutti_inference_state *state);
double tutti_traffic_get_round_seconds(const tutti_inference_state *state);

/* Returns whether `idle_round_trip` determines the queueing time. */
bool tutti_traffic_is_latency_bound(const tutti_inference_state *state);

/* Returns the expected rate below which a round's messages get no smaller. */
double tutti_traffic_get_min_rate(const tutti_inference_state *state);

/* Writes an endpoint for each child of the switch `node`, the fastest first, and returns their number. If the switch
 * has so many hosts that it must stand for an unknown fabric, only a fixed sample of them is included. */
int tutti_traffic_get_endpoints(const tutti_inference_state *state, int node, tutti_probe_endpoint *endpoints);

/* Returns the vertex of the endpoint's next host. Hosts are picked in proportion to their rates. */
int tutti_traffic_pick_host(const tutti_inference_state *state, tutti_probe_endpoint *endpoint);

/* Adds flows between two hosts, given as vertices, that are expected to carry `rate`. */
void tutti_traffic_add_pair(tutti_inference_state *state, int from, int to, double rate);

/* Adds flows between each endpoint and up to TUTTI_MESH_PEERS others. Consecutive rounds with `mesh_index` 0, 1, ...
 * use different peers. */
void tutti_traffic_add_mesh(tutti_inference_state *state, tutti_probe_endpoint *endpoints, int endpoint_count,
                            int mesh_index);

/* Adds flows between the first endpoint and up to TUTTI_MESH_PEERS others. */
void tutti_traffic_add_star(tutti_inference_state *state, tutti_probe_endpoint *endpoints, int endpoint_count);

/* Sets `idle_round_trip` for traffic between the children of the switches at `depth`. */
void tutti_traffic_select_depth(tutti_inference_state *state, int depth);

/* At each switch at `depth`, pairs the children in order of their rates, skipping the first `offset`, and adds flows
 * for the pairs that `filter` accepts. */
typedef bool tutti_pair_filter(void *context, const tutti_probe_endpoint *faster, const tutti_probe_endpoint *slower);
void tutti_traffic_add_sibling_pairs(tutti_inference_state *state, int depth, int offset, tutti_pair_filter *filter,
                                     void *context);

/* bottleneck_clustering.c */

/* Gives the endpoints that share a bottleneck the same label, which is below `endpoint_count`. Returns false if
 * allocation fails. */
bool tutti_bottlenecks_find_groups(const tutti_delay *delays, int delay_count, int *labels, int endpoint_count);

/* latency_clustering.c: both functions need a tree in which all hosts are children of the root. They return whether
 * they have added switches. */

/* Adds a switch for each site, that is, for each set of hosts with long round trips to all others. */
bool tutti_latency_find_sites(tutti_inference_state *state);

/* Adds the switches that show in the idle round trips, each of which grows by a step with every hop. */
bool tutti_latency_find_racks(tutti_inference_state *state);

/* rates.c */

/* Computes the rate on each vertex's link in `round`: loads[2 * vertex] upward, and loads[2 * vertex + 1] downward. */
void tutti_rates_compute_loads(const tutti_inference_state *state, int round, double *loads);

/* Raises the links' rates to their loads in the new rounds, and updates the layout. */
void tutti_rates_update(tutti_inference_state *state);

/* The same from all rounds so far, after switches have been added or moved. */
void tutti_rates_recompute(tutti_inference_state *state);

/* Saturates the links that meshes cannot: those of fast endpoints among slow ones. */
void tutti_rates_refine(tutti_inference_state *state);

/* Gives the hosts that were left out of a sample the median rate of the measured hosts. */
void tutti_rates_extend_sample(tutti_inference_state *state);

double tutti_round_to_two_digits(double value);
void tutti_sort_doubles(double *values, int count);

/* switch_discovery.c */

/* Measures every link's rate. With `finds_switches`, also adds a switch for each shared bottleneck. Returns false if
 * the time ran out first. */
bool tutti_switches_explore(tutti_inference_state *inference, bool finds_switches);

/* simplify.c */

/* Removes the switches whose uplinks are neither long nor a bottleneck. Sets `inherits_children`, by vertex, for their
 * parents. */
void tutti_switches_remove_redundant(tutti_inference_state *state, bool *inherits_children);

/* Removes all switches between the hosts and the root, except those with long uplinks. */
void tutti_switches_flatten(tutti_inference_state *state);

/* Makes the switch in the middle of the tree its root. */
void tutti_switches_center_root(tutti_inference_state *state);

/* connections.c */

/* Sets `uses_all_ranks` if several ranks of a host carry clearly more than one. */
void tutti_connections_try_all_ranks(tutti_inference_state *state);

/* Returns whether two hosts alone, given as vertices, carry clearly more in one direction than in both at once. */
bool tutti_connections_is_one_way_faster(tutti_inference_state *state, int from, int to, double rate);

/* If that holds for the fastest hosts, sets `is_one_way` and measures the rates again. */
void tutti_connections_try_one_way(tutti_inference_state *state);

/* Sets the hosts' `flow_rate` if one connection carries clearly less than their links have. */
void tutti_connections_find_cap(tutti_inference_state *state);

/* latency.c */

/* Runs the flows added since the last round as concurrent pings. Returns their samples, or null. */
const tutti_sample *tutti_latency_run_pings(tutti_inference_state *state);

/* Sets `max_round_trip`. */
void tutti_latency_measure_idle(tutti_inference_state *state);

/* Sets the latency and overhead of the hosts, and the latency of the uplinks that have a significant one. */
void tutti_latency_measure(tutti_inference_state *state);

/* Returns whether round trips over the long links are still what the tree says. */
bool tutti_latency_validate(tutti_inference_state *state);

/* buffers.c */

void tutti_buffers_measure(tutti_inference_state *state);

/* Returns whether a short burst loses packets at a host whose buffer is assumed to be deep. */
bool tutti_buffers_detect_packet_loss(tutti_inference_state *state);
