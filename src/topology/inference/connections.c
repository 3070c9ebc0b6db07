/* What one connection carries, compared with its host's link. Clouds cap each connection, one CPU may be too slow for a
 * fast card, and each rank may use only one of several rails. Two ranks have one connection, so only more ranks or more
 * peers saturate such a link. A CPU may also be too slow to send and receive at the link's rate at once. */
#include "topology/inference/inference_state.h"

constexpr int MAX_GROWTH_ROUNDS = 4;
constexpr int MAX_CAP_ATTEMPTS = 3;
constexpr int MIN_AVAILABLE_ROUNDS = 10; /* with less time left, several ranks are not tried */
constexpr double CLEAR_RATIO = 1.3;
constexpr double NOTICEABLE_RATIO = 1.1;
constexpr double ROUND_FRACTION = 0.7; /* of an ordinary round's duration */

/* Two hosts, as vertices. */
typedef struct {
    int from, to;
} host_pair;

/* Sets `idle_round_trip` for traffic between the pair. */
static void select_pair(tutti_inference_state *state, host_pair pair)
{
    const tutti_node *nodes = state->layout.node;
    int ancestor = state->layout.host_of[pair.from];
    while (!tutti_node_has_host(&nodes[ancestor], state->layout.host_of[pair.to])) ancestor = nodes[ancestor].parent;
    state->idle_round_trip = tutti_inference_get_round_trip(state, ancestor);
}

/* Returns what the pair carries alone, with a window for `expected_rate`, or 0 if no time is left. */
static double measure_pair(tutti_inference_state *state, host_pair pair, double expected_rate)
{
    select_pair(state, pair);
    int first_flow = state->flow_count;
    tutti_traffic_add_pair(state, pair.from, pair.to, expected_rate);
    int flow_count = state->flow_count - first_flow;

    double seconds = ROUND_FRACTION * tutti_traffic_get_round_seconds(state);
    const tutti_sample *samples = tutti_inference_run_unrecorded_round(state, "loading connections", seconds, false);
    if (!samples) return 0;

    double rate = 0;
    for (int i = 0; i < flow_count; i++) rate += (samples[i].rate[0] + samples[i].rate[1]) / 2;
    return rate;
}

/* Returns the first host with the most ranks, and the first other one with the most, preferably on the same switch.
 * Neighbours in a job tend to be neighbours in the network. */
static host_pair find_largest_pair(const tutti_inference_state *state)
{
    const int *rank_counts = state->network->rank_counts;
    const tutti_vertex *hosts = state->tree.vertices;
    host_pair pair = {};
    for (int host = 1; host < state->host_count; host++)
        if (rank_counts[host] > rank_counts[pair.from]) pair.from = host;

    int best_score = -1;
    for (int host = 0; host < state->host_count; host++) {
        bool is_sibling = hosts[host].parent == hosts[pair.from].parent;
        int score = 2 * rank_counts[host] + is_sibling;
        if (host == pair.from || score <= best_score) continue;
        pair.to = host;
        best_score = score;
    }
    return pair;
}

void tutti_connections_try_all_ranks(tutti_inference_state *state)
{
    if (state->status) return;
    host_pair pair = find_largest_pair(state);
    select_pair(state, pair);
    bool has_time = state->network->seconds_left >= MIN_AVAILABLE_ROUNDS * tutti_traffic_get_round_seconds(state);
    if (state->network->rank_counts[pair.to] < 2 || !has_time) return;

    double one_rank_rate = 0, expected_rate = 0;
    for (int round = 0; round < MAX_GROWTH_ROUNDS; round++) {
        double min_rate = tutti_traffic_get_min_rate(state);
        expected_rate = MAX(one_rank_rate, min_rate);
        one_rank_rate = measure_pair(state, pair, expected_rate);
        if (one_rank_rate <= 2 * expected_rate) break;
        state->mean_host_rate = one_rank_rate;
    }

    state->uses_all_ranks = true;
    double all_ranks_rate = measure_pair(state, pair, MAX(one_rank_rate, expected_rate));
    state->uses_all_ranks = all_ranks_rate > CLEAR_RATIO * one_rank_rate;
    state->mean_host_rate = 0;
}

/* Finds the two fastest hosts that share a switch; `to` is the slower one. Returns false if there are none. */
static bool find_fastest_pair(const tutti_inference_state *state, host_pair *pair)
{
    if (state->status) return false;

    const tutti_node *nodes = state->layout.node;
    double max_rate = 0;
    for (int host = 1; host < state->host_count; host++) {
        double rate = state->tree.vertices[nodes[host].host_vertex].link.rate;
        if (nodes[host - 1].parent != nodes[host].parent || rate <= max_rate) continue;
        max_rate = rate;
        *pair = (host_pair){nodes[host - 1].host_vertex, nodes[host].host_vertex};
    }
    return max_rate > 0;
}

bool tutti_connections_is_one_way_faster(tutti_inference_state *state, int from, int to, double rate)
{
    host_pair pair = {from, to};
    double two_way_rate = measure_pair(state, pair, rate);

    state->is_one_way = true;
    double one_way_rate = measure_pair(state, pair, rate);
    state->is_one_way = false;
    return two_way_rate > 0 && one_way_rate > NOTICEABLE_RATIO * two_way_rate;
}

void tutti_connections_try_one_way(tutti_inference_state *state)
{
    host_pair pair = {};
    if (!find_fastest_pair(state, &pair)) return;
    double two_way_rate = state->tree.vertices[pair.to].link.rate;

    state->is_one_way = true;
    double one_way_rate = measure_pair(state, pair, two_way_rate);
    state->is_one_way = one_way_rate > NOTICEABLE_RATIO * two_way_rate;
    if (state->is_one_way) tutti_rates_refine(state);
}

void tutti_connections_find_cap(tutti_inference_state *state)
{
    bool used_several_connections = state->uses_all_ranks || state->host_count > 2;
    state->uses_all_ranks = false;
    host_pair pair = {};
    if (!used_several_connections || !find_fastest_pair(state, &pair)) return;

    double link_rate = state->tree.vertices[pair.to].link.rate;
    double connection_rate = 0;
    for (int attempt = 0; attempt < MAX_CAP_ATTEMPTS; attempt++) {
        double rate = measure_pair(state, pair, attempt == 0 ? link_rate : CLEAR_RATIO * connection_rate);
        connection_rate = MAX(connection_rate, rate);
        if (rate == 0 || CLEAR_RATIO * connection_rate >= link_rate) return;
    }

    for (int host = 0; host < state->host_count; host++)
        state->tree.vertices[host].link.flow_rate = tutti_rate_round(connection_rate);
}
