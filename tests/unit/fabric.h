/* A fluid model of fabrics with many paths, for testing the inference at scale: two-level fat trees and a dragonfly.
 * Each flow has a fixed path in each direction. Its round trip is its idle latency plus the queueing times on both
 * paths, and a link's queueing time adapts until its flows fit its rate. */
#pragma once

#include "topology/inference/inference.h"
#include "util/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

constexpr double FABRIC_LINK_RATE = 100e9 / 8;
constexpr double FABRIC_BUDGET_SECONDS = 2.4;   /* what a job has by default */
constexpr double FABRIC_CONTROL_SECONDS = 2e-3; /* to distribute and collect a round */
constexpr double FABRIC_HOST_LATENCY = 0.45e-6; /* of software and card */
constexpr double FABRIC_HOST_VARIATION = 0.04;  /* each host's latency differs by up to this fraction */
constexpr double FABRIC_SWITCH_LATENCY = 0.13e-6;
constexpr double FABRIC_DRAGONFLY_SWITCH_LATENCY = 0.3e-6;
constexpr double FABRIC_MEAN_JITTER = 0.01;      /* the mean relative excess of a minimum round trip */
constexpr double FABRIC_OUTLIER_FRACTION = 0.01; /* of the round trips, which are up to 50% longer */
constexpr double FABRIC_RATE_NOISE = 0.1;        /* each flow's rate is off by up to this fraction */
constexpr int FABRIC_ITERATIONS = 40;
constexpr int FABRIC_MAX_PATH_LINKS = 7;
constexpr int FABRIC_DETOUR_CANDIDATES = 4;

typedef enum {
    FABRIC_STATIC,    /* a fat tree whose spine depends on the destination, as is usual with InfiniBand */
    FABRIC_HASHED,    /* a fat tree whose spine is a hash of the connection, which changes from job to job */
    FABRIC_ADAPTIVE,  /* a fat tree in which each flow takes the least used spine */
    FABRIC_DRAGONFLY, /* each flow takes the cheapest of a minimal path and some random detours */
    FABRIC_KIND_COUNT,
} fabric_kind;

/* What the job knows about the racks. Its ranks are always in random order. */
typedef enum {
    FABRIC_SCHEDULER_TOPOLOGY,
    FABRIC_ORDERED_NAMES, /* the hosts of a rack have consecutive names */
    FABRIC_RANDOM_NAMES,
    FABRIC_KNOWLEDGE_COUNT,
} fabric_knowledge;

typedef struct {
    fabric_kind kind;
    int host_count;
    int rack_hosts;  /* a rack is the hosts of one switch, and has half as many uplinks or global links */
    int group_racks; /* dragonfly: the switches of a group, which are all connected to each other */
} fabric_shape;

typedef struct {
    tutti_network network; /* the first member, so that its callback can cast it */
    fabric_shape shape;
    int link_count;
    int *positions;         /* by host of the job: its index in the fabric, where racks are consecutive */
    double *host_latencies; /* by position */
    int *rank_counts;
    int *flow_counts; /* by link, in the current round */
    uint64_t route_seed;
    tutti_random random;
    int round_count;
    double model_cpu_seconds; /* spent in this model rather than in the inference */
} fabric;

typedef struct {
    int links[FABRIC_MAX_PATH_LINKS];
    int link_count;
} fabric_path;

typedef struct {
    fabric_path paths[2]; /* forward and back */
    double idle_seconds, seconds;
} fabric_flow;

static inline double get_cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

static inline void *allocate_or_abort(size_t count, size_t item_bytes)
{
    void *memory = tutti_allocate(count, item_bytes);
    if (!memory) abort();
    return memory;
}

static inline void append_link(fabric_path *path, int link)
{
    path->links[path->link_count++] = link;
}

/* Links are directed. The hosts' come first, and then each rack has a block of this many. */
static inline int count_rack_links(const fabric_shape *shape)
{
    return shape->rack_hosts + shape->group_racks;
}

static inline int get_rack_link(const fabric_shape *shape, int rack, int index)
{
    return 2 * shape->host_count + rack * count_rack_links(shape) + index;
}

static inline int get_path_cost(const fabric *model, const fabric_path *path)
{
    int cost = 0;
    for (int i = 0; i < path->link_count; i++) cost += 1 + model->flow_counts[path->links[i]];
    return cost;
}

static inline fabric_path get_spine_path(const fabric_shape *shape, int from, int to, int spine)
{
    fabric_path path = {};
    append_link(&path, get_rack_link(shape, from / shape->rack_hosts, 2 * spine));
    append_link(&path, get_rack_link(shape, to / shape->rack_hosts, 2 * spine + 1));
    return path;
}

static inline fabric_path route_in_fat_tree(const fabric *model, int from, int to, tutti_random *hash)
{
    const fabric_shape *shape = &model->shape;
    int spine_count = shape->rack_hosts / 2;
    if (shape->kind == FABRIC_STATIC) return get_spine_path(shape, from, to, to % spine_count);

    fabric_path best = get_spine_path(shape, from, to, tutti_random_below(hash, spine_count));
    for (int spine = 0; shape->kind == FABRIC_ADAPTIVE && spine < spine_count; spine++) {
        fabric_path path = get_spine_path(shape, from, to, spine);
        if (get_path_cost(model, &path) < get_path_cost(model, &best)) best = path;
    }
    return best;
}

static inline void append_local_hop(const fabric_shape *shape, fabric_path *path, int from_rack, int to_rack)
{
    if (from_rack == to_rack) return;
    append_link(path, get_rack_link(shape, from_rack, shape->rack_hosts + to_rack % shape->group_racks));
}

/* Appends the hops from `rack` over a random global link into `to_group`, and returns the rack at which it arrives. */
static inline int append_global_hop(const fabric_shape *shape, fabric_path *path, int rack, int to_group,
                                    tutti_random *hash)
{
    int group_count = shape->host_count / shape->rack_hosts / shape->group_racks;
    int from_group = rack / shape->group_racks;
    int parallel_count = shape->group_racks * (shape->rack_hosts / 2) / (group_count - 1);
    int parallel_index = tutti_random_below(hash, parallel_count);
    int exit_port = (to_group - (to_group > from_group)) * parallel_count + parallel_index;
    int entry_port = (from_group - (from_group > to_group)) * parallel_count + parallel_index;

    int exit_rack = from_group * shape->group_racks + exit_port % shape->group_racks;
    append_local_hop(shape, path, rack, exit_rack);
    append_link(path, get_rack_link(shape, exit_rack, exit_port / shape->group_racks));
    return to_group * shape->group_racks + entry_port % shape->group_racks;
}

/* The path passes through the group of `via_rack`, or within a group through that rack itself. */
static inline fabric_path get_dragonfly_path(const fabric_shape *shape, int rack, int via_rack, int to_rack,
                                             tutti_random *hash)
{
    int group = rack / shape->group_racks;
    int via_group = via_rack / shape->group_racks;
    int to_group = to_rack / shape->group_racks;
    fabric_path path = {};
    if (group == via_group && group == to_group) {
        append_local_hop(shape, &path, rack, via_rack);
        rack = via_rack;
    }
    if (via_group != group) rack = append_global_hop(shape, &path, rack, via_group, hash);
    if (to_group != via_group) rack = append_global_hop(shape, &path, rack, to_group, hash);
    append_local_hop(shape, &path, rack, to_rack);
    return path;
}

static inline fabric_path route_in_dragonfly(const fabric *model, int from, int to, tutti_random *hash)
{
    const fabric_shape *shape = &model->shape;
    int from_rack = from / shape->rack_hosts, to_rack = to / shape->rack_hosts;
    int first_rack_of_group = from_rack - from_rack % shape->group_racks;
    bool is_local = from_rack / shape->group_racks == to_rack / shape->group_racks;

    fabric_path best = get_dragonfly_path(shape, from_rack, to_rack, to_rack, hash);
    for (int i = 0; i < FABRIC_DETOUR_CANDIDATES; i++) {
        int via_rack = is_local ? first_rack_of_group + tutti_random_below(hash, shape->group_racks)
                                : tutti_random_below(hash, shape->host_count / shape->rack_hosts);
        fabric_path path = get_dragonfly_path(shape, from_rack, via_rack, to_rack, hash);
        if (get_path_cost(model, &path) < get_path_cost(model, &best)) best = path;
    }
    return best;
}

/* `from` and `to` are positions. */
static inline fabric_path route_message(const fabric *model, int from, int to)
{
    const fabric_shape *shape = &model->shape;
    tutti_random hash = {model->route_seed + (uint64_t)from * shape->host_count + to};
    fabric_path path = {};
    if (from / shape->rack_hosts != to / shape->rack_hosts)
        path = shape->kind == FABRIC_DRAGONFLY ? route_in_dragonfly(model, from, to, &hash)
                                               : route_in_fat_tree(model, from, to, &hash);
    append_link(&path, 2 * from);
    append_link(&path, 2 * to + 1);
    return path;
}

/* `direction_count` is the number of directions in which the flow loads its paths. */
static inline fabric_flow route_flow(fabric *model, const tutti_probe_flow *flow, int direction_count)
{
    int from = model->positions[flow->from], to = model->positions[flow->to];
    fabric_flow routed = {.paths = {route_message(model, from, to), route_message(model, to, from)}};
    for (const fabric_path *path = routed.paths; path < routed.paths + direction_count; path++)
        for (int i = 0; i < path->link_count; i++) model->flow_counts[path->links[i]]++;

    int switch_count = routed.paths[0].link_count + routed.paths[1].link_count - 2;
    bool is_dragonfly = model->shape.kind == FABRIC_DRAGONFLY;
    routed.idle_seconds = 2 * (model->host_latencies[from] + model->host_latencies[to]) +
                          switch_count * (is_dragonfly ? FABRIC_DRAGONFLY_SWITCH_LATENCY : FABRIC_SWITCH_LATENCY);
    routed.seconds = routed.idle_seconds;
    return routed;
}

/* Sets each flow's `seconds` to its round trip in the steady state. */
static inline void solve_steady_state(const fabric *model, const tutti_round *round, fabric_flow *flows,
                                      int direction_count)
{
    double *queue_seconds = allocate_or_abort(model->link_count, sizeof *queue_seconds);
    double *loads = allocate_or_abort(model->link_count, sizeof *loads);
    for (int link = 0; link < model->link_count; link++) queue_seconds[link] = 1e-5;

    for (int iteration = 0; iteration < FABRIC_ITERATIONS; iteration++) {
        memset(loads, 0, model->link_count * sizeof *loads);
        for (int index = 0; index < round->flow_count; index++) {
            fabric_flow *flow = &flows[index];
            flow->seconds = flow->idle_seconds;
            for (const fabric_path *path = flow->paths; path < flow->paths + direction_count; path++)
                for (int i = 0; i < path->link_count; i++) flow->seconds += queue_seconds[path->links[i]];

            double rate = round->flows[index].bytes / flow->seconds;
            for (const fabric_path *path = flow->paths; path < flow->paths + direction_count; path++)
                for (int i = 0; i < path->link_count; i++) loads[path->links[i]] += rate;
        }
        for (int link = 0; link < model->link_count; link++)
            queue_seconds[link] = MAX(1e-9, queue_seconds[link] * loads[link] / FABRIC_LINK_RATE);
    }
    free(queue_seconds);
    free(loads);
}

/* Returns a random factor within `fraction` of 1. */
static inline double draw_variation(fabric *model, double fraction)
{
    return 1 + fraction * (2 * tutti_random_unit(&model->random) - 1);
}

static inline tutti_sample draw_sample(fabric *model, int bytes, double seconds)
{
    double delay_factor = 1 - FABRIC_MEAN_JITTER * log(1 - tutti_random_unit(&model->random));
    if (tutti_random_unit(&model->random) < FABRIC_OUTLIER_FRACTION)
        delay_factor += tutti_random_unit(&model->random) / 2;

    tutti_sample sample = {.min_round_trip = seconds * delay_factor, .send_seconds = FABRIC_HOST_LATENCY / 4};
    sample.mean_round_trip = seconds * draw_variation(model, FABRIC_RATE_NOISE);
    for (int i = 0; i < 2; i++) sample.rate[i] = bytes / seconds * draw_variation(model, FABRIC_RATE_NOISE);
    return sample;
}

static inline tutti_status run_fabric_round(tutti_network *network, const tutti_round *round, tutti_sample *samples,
                                            tutti_error *)
{
    double start_cpu_seconds = get_cpu_seconds();
    fabric *model = (fabric *)network;
    bool is_ping = round->flows[0].bytes < 1024;
    int direction_count = round->flows[0].is_one_way ? 1 : 2;

    fabric_flow *flows = allocate_or_abort(round->flow_count, sizeof *flows);
    memset(model->flow_counts, 0, model->link_count * sizeof *model->flow_counts);
    for (int i = 0; i < round->flow_count; i++)
        flows[i] = route_flow(model, &round->flows[i], is_ping ? 0 : direction_count);
    if (!is_ping) solve_steady_state(model, round, flows, direction_count);
    for (int i = 0; i < round->flow_count; i++)
        samples[i] = draw_sample(model, round->flows[i].bytes, flows[i].seconds);
    free(flows);

    model->round_count++;
    network->seconds_left -= round->seconds + FABRIC_CONTROL_SECONDS;
    model->model_cpu_seconds += get_cpu_seconds() - start_cpu_seconds;
    return TUTTI_OK;
}

/* Resets the time budget, the counters and the hashed routes. */
static inline void start_fabric_job(fabric *model)
{
    model->network = (tutti_network){
        .run_round = run_fabric_round, .seconds_left = FABRIC_BUDGET_SECONDS, .rank_counts = model->rank_counts};
    model->route_seed = tutti_random_next(&model->random);
    model->round_count = 0;
    model->model_cpu_seconds = 0;
}

static inline fabric create_fabric(fabric_shape shape, uint64_t seed)
{
    int link_count = get_rack_link(&shape, shape.host_count / shape.rack_hosts, 0);
    fabric model = {.shape = shape,
                    .link_count = link_count,
                    .positions = allocate_or_abort(shape.host_count, sizeof(int)),
                    .host_latencies = allocate_or_abort(shape.host_count, sizeof(double)),
                    .rank_counts = allocate_or_abort(shape.host_count, sizeof(int)),
                    .flow_counts = allocate_or_abort(link_count, sizeof(int)),
                    .random = {seed}};
    tutti_random_permutation(&model.random, model.positions, shape.host_count);
    for (int host = 0; host < shape.host_count; host++) {
        model.host_latencies[host] = FABRIC_HOST_LATENCY * draw_variation(&model, FABRIC_HOST_VARIATION);
        model.rank_counts[host] = 1;
    }
    start_fabric_job(&model);
    return model;
}

static inline void free_fabric(fabric *model)
{
    free(model->positions);
    free(model->host_latencies);
    free(model->rank_counts);
    free(model->flow_counts);
}

static inline int add_numbered_vertex(tutti_cluster *cluster, const char *prefix, int number, bool is_host)
{
    char name[32];
    snprintf(name, sizeof name, "%s%d", prefix, number);
    int vertex;
    if (tutti_cluster_add(cluster, name, is_host, &vertex, nullptr)) abort();
    return vertex;
}

/* Returns the cluster that a job on the fabric starts with. */
static inline tutti_cluster describe_fabric(const fabric *model, fabric_knowledge knowledge)
{
    const fabric_shape *shape = &model->shape;
    tutti_cluster cluster = {};
    for (int host = 0; host < shape->host_count; host++)
        add_numbered_vertex(&cluster, "n", knowledge == FABRIC_RANDOM_NAMES ? host : model->positions[host], true);

    for (int host = 0; knowledge == FABRIC_SCHEDULER_TOPOLOGY && host < shape->host_count; host++) {
        int rack = model->positions[host] / shape->rack_hosts;
        int rack_vertex = add_numbered_vertex(&cluster, "rack", rack, false);
        cluster.vertices[host].parent = rack_vertex;
        if (shape->kind != FABRIC_DRAGONFLY) continue;

        int group_vertex = add_numbered_vertex(&cluster, "group", rack / shape->group_racks, false);
        cluster.vertices[rack_vertex].parent = group_vertex;
    }
    return cluster;
}

/* Counts the hosts whose switch in `found` has only hosts of their rack, and more than half of them. */
static inline int count_hosts_in_true_rack(const fabric *model, const tutti_cluster *found)
{
    const fabric_shape *shape = &model->shape;
    int *racks = allocate_or_abort(found->vertex_count, sizeof *racks); /* by switch; -1 if there are several */
    int *host_counts = allocate_or_abort(found->vertex_count, sizeof *host_counts);
    for (int host = 0; host < shape->host_count; host++) {
        int parent = found->vertices[host].parent;
        int rack = model->positions[host] / shape->rack_hosts;
        racks[parent] = host_counts[parent] == 0 || racks[parent] == rack ? rack : -1;
        host_counts[parent]++;
    }

    int correct_count = 0;
    for (int vertex = shape->host_count; vertex < found->vertex_count; vertex++)
        if (racks[vertex] >= 0 && 2 * host_counts[vertex] > shape->rack_hosts) correct_count += host_counts[vertex];
    free(racks);
    free(host_counts);
    return correct_count;
}

typedef struct {
    bool is_complete;
    int switch_count, round_count;
    int true_rack_host_count;
    int true_rate_host_count; /* within 10% */
    int valid_rerun_count;
    double cpu_seconds; /* of the measurement, without the model */
} fabric_result;

/* Measures the fabric, and then validates the result in `rerun_count` further jobs. */
static inline fabric_result measure_fabric(fabric_shape shape, fabric_knowledge knowledge, uint64_t seed,
                                           int rerun_count)
{
    fabric model = create_fabric(shape, seed);
    tutti_cluster cluster = describe_fabric(&model, knowledge);
    fabric_result result = {};

    double start_cpu_seconds = get_cpu_seconds();
    if (tutti_inference_measure(&cluster, shape.host_count, &model.network, &result.is_complete, nullptr)) abort();
    result.cpu_seconds = get_cpu_seconds() - start_cpu_seconds - model.model_cpu_seconds;
    result.round_count = model.round_count;
    result.switch_count = cluster.vertex_count - shape.host_count;
    result.true_rack_host_count = count_hosts_in_true_rack(&model, &cluster);
    for (int host = 0; host < shape.host_count; host++)
        result.true_rate_host_count += fabs(cluster.vertices[host].link.rate / FABRIC_LINK_RATE - 1) < 0.1;

    for (int rerun = 0; rerun < rerun_count; rerun++) {
        start_fabric_job(&model);
        bool is_valid;
        if (tutti_inference_validate(&cluster, shape.host_count, &model.network, &is_valid, nullptr)) abort();
        result.valid_rerun_count += is_valid;
    }

    tutti_cluster_free(&cluster);
    free_fabric(&model);
    return result;
}
