/* Finding the endpoints that share a bottleneck. Under load, a round trip is the sum of the queueing times on its path.
 * If all endpoints are on one switch, it is therefore the sum of one term for each end. Endpoints whose round trips are
 * clearly shorter than the fitted terms predict have a queue between them and the rest. */
#include "topology/inference/inference_state.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

constexpr int FIT_ITERATIONS = 60;
constexpr int MAX_LABEL_ITERATIONS = 12;
constexpr double MARGIN_DEVIATIONS = 3;

/* These are natural logarithms of a ratio of times. */
constexpr double MIN_MARGIN = 0.15;
constexpr double MAX_MARGIN = 0.7;
constexpr double MAX_AFFINITY = 1.3;

/* The endpoints and delays form a graph. Half-edge 2 * i + e is end e of delay i. */
typedef struct {
    const tutti_delay *delays;
    int delay_count, endpoint_count;
    double *affinities;   /* by delay: positive if it indicates that its endpoints are in one group */
    double *scratch;      /* three values for each endpoint, or one for each delay */
    int *first_half_edge; /* by endpoint, with one entry past the end: an index into `half_edges` */
    int *half_edges;
    int *label_sizes; /* by label: the endpoints that have it */
} clustering_state;

/* Fits the terms for the least relative error. Sets each affinity to the logarithm of fitted over measured time. */
static void fit_single_switch(clustering_state *state)
{
    double *terms = state->scratch;
    double *measured_sums = terms + state->endpoint_count;
    double *fitted_sums = measured_sums + state->endpoint_count;
    for (int i = 0; i < state->endpoint_count; i++) terms[i] = state->delays[0].seconds;

    for (int iteration = 0; iteration < FIT_ITERATIONS; iteration++) {
        memset(measured_sums, 0, state->endpoint_count * sizeof *measured_sums);
        memset(fitted_sums, 0, state->endpoint_count * sizeof *fitted_sums);
        for (int i = 0; i < state->delay_count; i++) {
            const tutti_delay *delay = &state->delays[i];
            double weight = 1 / (terms[delay->endpoints[0]] + terms[delay->endpoints[1]]);
            for (int end = 0; end < 2; end++) {
                measured_sums[delay->endpoints[end]] += delay->seconds * weight * weight;
                fitted_sums[delay->endpoints[end]] += weight;
            }
        }
        for (int i = 0; i < state->endpoint_count; i++)
            if (fitted_sums[i] > 0) terms[i] *= measured_sums[i] / fitted_sums[i];
    }

    for (int i = 0; i < state->delay_count; i++) {
        const tutti_delay *delay = &state->delays[i];
        state->affinities[i] = log((terms[delay->endpoints[0]] + terms[delay->endpoints[1]]) / delay->seconds);
    }
}

/* Subtracts what a pair may reach by chance, which grows with the number of endpoints and with the noise. Groups affect
 * the high affinities, so the noise is estimated from the low ones. */
static void subtract_margin(clustering_state *state)
{
    double *sorted = memcpy(state->scratch, state->affinities, state->delay_count * sizeof *sorted);
    tutti_sort_doubles(sorted, state->delay_count);
    double deviation = sorted[state->delay_count / 2] - sorted[state->delay_count / 6];
    double margin = MIN_MARGIN * MAX(1, log2(2.0 * state->endpoint_count / TUTTI_MESH_PEERS));
    margin = MIN(MAX_MARGIN, MAX(margin, MARGIN_DEVIATIONS * deviation));

    /* After a partial mesh a wrong group is hard to undo. Accept only the clearest; the next mesh finds the others. */
    bool is_mesh_partial = state->endpoint_count > TUTTI_MESH_PEERS + 1;
    if (is_mesh_partial) margin = MAX(margin, sorted[state->delay_count - 1] / 2);

    for (int i = 0; i < state->delay_count; i++)
        state->affinities[i] = MIN(MAX_AFFINITY, state->affinities[i] - margin);
}

static int get_endpoint(const clustering_state *state, int half_edge)
{
    return state->delays[half_edge / 2].endpoints[half_edge % 2];
}

/* A counting sort of the half-edges by endpoint. */
static void sort_half_edges(clustering_state *state)
{
    int *first = state->first_half_edge;
    for (int half_edge = 0; half_edge < 2 * state->delay_count; half_edge++) first[get_endpoint(state, half_edge)]++;
    for (int i = 0; i < state->endpoint_count; i++) first[i + 1] += first[i];

    for (int half_edge = 0; half_edge < 2 * state->delay_count; half_edge++) {
        int endpoint = get_endpoint(state, half_edge);
        first[endpoint]--;
        state->half_edges[first[endpoint]] = half_edge;
    }
}

/* Returns the lowest label with the highest total affinity to `endpoint`, or -1 if no total is positive. Takes time in
 * proportion to the endpoint's delays. */
static int find_best_label(const clustering_state *state, const int *labels, int endpoint)
{
    const int *half_edges = state->half_edges + state->first_half_edge[endpoint];
    int degree = state->first_half_edge[endpoint + 1] - state->first_half_edge[endpoint];
    double *scores = state->scratch; /* by label */
    for (int i = 0; i < degree; i++) scores[labels[get_endpoint(state, half_edges[i] ^ 1)]] = 0;
    for (int i = 0; i < degree; i++)
        scores[labels[get_endpoint(state, half_edges[i] ^ 1)]] += state->affinities[half_edges[i] / 2];

    int best_label = -1;
    double best_score = 0;
    for (int i = 0; i < degree; i++) {
        int label = labels[get_endpoint(state, half_edges[i] ^ 1)];
        if (scores[label] > best_score || (scores[label] == best_score && label < best_label)) {
            best_label = label;
            best_score = scores[label];
        }
    }
    return best_label;
}

static int find_unused_label(const clustering_state *state, int first_candidate)
{
    int label = first_candidate;
    while (state->label_sizes[label] > 0) label = (label + 1) % state->endpoint_count;
    return label;
}

/* Each endpoint in turn takes its best label, or else one of its own, until no label changes. */
static void propagate_labels(const clustering_state *state, int *labels)
{
    for (int endpoint = 0; endpoint < state->endpoint_count; endpoint++) {
        labels[endpoint] = endpoint;
        state->label_sizes[endpoint] = 1;
    }

    bool has_changed = true;
    for (int iteration = 0; has_changed && iteration < MAX_LABEL_ITERATIONS; iteration++) {
        has_changed = false;
        for (int endpoint = 0; endpoint < state->endpoint_count; endpoint++) {
            int label = find_best_label(state, labels, endpoint);
            state->label_sizes[labels[endpoint]]--;
            if (label < 0) label = find_unused_label(state, labels[endpoint]);

            has_changed |= label != labels[endpoint];
            labels[endpoint] = label;
            state->label_sizes[label]++;
        }
    }
}

bool tutti_bottlenecks_find_groups(const tutti_delay *delays, int delay_count, int *labels, int endpoint_count)
{
    clustering_state state = {.delays = delays,
                              .delay_count = delay_count,
                              .endpoint_count = endpoint_count,
                              .affinities = tutti_allocate(delay_count, sizeof(double)),
                              .scratch = tutti_allocate(MAX(delay_count, 3 * endpoint_count), sizeof(double)),
                              .first_half_edge = tutti_allocate(endpoint_count + 1, sizeof(int)),
                              .half_edges = tutti_allocate(delay_count, 2 * sizeof(int)),
                              .label_sizes = tutti_allocate(endpoint_count, sizeof(int))};
    bool is_allocated =
        state.affinities && state.scratch && state.first_half_edge && state.half_edges && state.label_sizes;
    if (is_allocated) {
        fit_single_switch(&state);
        subtract_margin(&state);
        sort_half_edges(&state);
        propagate_labels(&state, labels);
    }

    free(state.affinities);
    free(state.scratch);
    free(state.first_half_edge);
    free(state.half_edges);
    free(state.label_sizes);
    return is_allocated;
}
