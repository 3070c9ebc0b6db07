/* Link rates from samples. However flows share a link, their sum cannot exceed its rate, and some round saturates it.
 */
#include "topology/inference/inference_state.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

constexpr int REFINEMENT_PASSES = 6;
constexpr int UNCONDITIONAL_PASSES = 2;
constexpr int SLOW_HOST_PASSES = 4; /* up to this pass, a slow host is tried again, since it may have had one sample */
constexpr double REFINEMENT_ROUND_FRACTION = 0.7; /* of an ordinary round's duration */
constexpr int LONG_LINK_RESERVE_ROUNDS = 10;      /* long links are refined only if there is time for this many */
constexpr double MAX_EQUAL_RATIO = 1.15;          /* two measured rates within this ratio are considered equal */

/* A ratio of rates in this range may be that of equal links, of which one was disturbed. */
constexpr double MIN_SUSPECT_RATIO = 0.68;
constexpr double MAX_SUSPECT_RATIO = 0.92;

static int get_depth(const tutti_vertex *vertices, int vertex)
{
    int depth = 0;
    for (int ancestor = vertices[vertex].parent; ancestor >= 0; ancestor = vertices[ancestor].parent) depth++;
    return depth;
}

void tutti_rates_compute_loads(const tutti_inference_state *state, int round, double *loads)
{
    const tutti_vertex *vertices = state->tree.vertices;
    memset(loads, 0, 2 * sizeof *loads * state->tree.vertex_count);
    for (int i = tutti_inference_get_first_flow(state, round); i < state->round_ends[round]; i++) {
        int ends[] = {state->flows[i].from, state->flows[i].to};
        int depths[] = {get_depth(vertices, ends[0]), get_depth(vertices, ends[1])};
        while (ends[0] != ends[1]) {
            int deeper = depths[1] > depths[0];
            int vertex = ends[deeper];
            loads[2 * vertex] += state->samples[i].rate[deeper];
            loads[2 * vertex + 1] += state->samples[i].rate[!deeper];
            ends[deeper] = vertices[vertex].parent;
            depths[deeper]--;
        }
    }
}

void tutti_rates_update(tutti_inference_state *state)
{
    tutti_cluster *tree = &state->tree;
    double *loads = tutti_inference_allocate(state, tree->vertex_count, 2 * sizeof *loads);
    if (!loads) return;

    for (int round = state->rated_round_count; round < state->round_count; round++) {
        tutti_rates_compute_loads(state, round, loads);
        for (int vertex = 0; vertex < tree->vertex_count; vertex++) {
            tutti_link *link = &tree->vertices[vertex].link;
            link->rate = MAX(link->rate, (loads[2 * vertex] + loads[2 * vertex + 1]) / 2);
        }
    }
    state->rated_round_count = state->round_count;

    free(loads);
    tutti_inference_update_layout(state);
}

void tutti_rates_recompute(tutti_inference_state *state)
{
    for (int vertex = 0; vertex < state->tree.vertex_count; vertex++) state->tree.vertices[vertex].link.rate = 0;
    state->rated_round_count = 0;
    tutti_rates_update(state);
}

typedef struct {
    int index;
    /* If the previous pass raised a host's rate, pairs have interfered with each other. All hosts below this rate are
     * then tried again, with less traffic around them. Otherwise it is 0. */
    double retry_rate;
    int host_count;
} refinement_pass;

static bool needs_refinement(void *context, const tutti_probe_endpoint *faster, const tutti_probe_endpoint *slower)
{
    const refinement_pass *pass = context;
    if (pass->index < UNCONDITIONAL_PASSES) return true;
    if (slower->node < pass->host_count && slower->rate < pass->retry_rate) return true;

    bool may_retry_any_ratio = slower->node < pass->host_count && pass->index < SLOW_HOST_PASSES;
    double min_ratio = may_retry_any_ratio ? 0 : MIN_SUSPECT_RATIO;
    return slower->rate > min_ratio * faster->rate && slower->rate < MAX_SUSPECT_RATIO * faster->rate;
}

static void refine_depth(tutti_inference_state *state, int depth, refinement_pass *pass)
{
    tutti_traffic_select_depth(state, depth);
    double seconds = tutti_traffic_get_round_seconds(state);
    if (!tutti_traffic_is_latency_bound(state))
        seconds *= REFINEMENT_ROUND_FRACTION;
    else if (state->has_long_links && state->network->seconds_left < LONG_LINK_RESERVE_ROUNDS * seconds)
        return;

    tutti_traffic_add_sibling_pairs(state, depth, pass->index % 2, needs_refinement, pass);
    tutti_inference_run_round(state, "measuring rates", seconds);
}

/* Updates the rates, and returns the next pass's `retry_rate`. `old_rates` is scratch space for each host. */
static double finish_pass(tutti_inference_state *state, double *old_rates)
{
    const tutti_vertex *hosts = state->tree.vertices;
    for (int host = 0; host < state->host_count; host++) old_rates[host] = hosts[host].link.rate;
    tutti_rates_update(state);

    bool has_raised_rate = false;
    double max_rate = 0;
    for (int host = 0; host < state->host_count; host++) {
        has_raised_rate |= hosts[host].link.rate > MAX_EQUAL_RATIO * old_rates[host];
        max_rate = MAX(max_rate, hosts[host].link.rate);
    }
    return has_raised_rate ? max_rate / MAX_EQUAL_RATIO : 0;
}

void tutti_rates_refine(tutti_inference_state *state)
{
    double *old_rates = tutti_inference_allocate(state, state->host_count, sizeof *old_rates);
    refinement_pass pass = {.host_count = state->host_count};
    for (; old_rates && !state->status && pass.index < REFINEMENT_PASSES; pass.index++) {
        int height = tutti_inference_get_height(state, tutti_inference_get_root(state));
        for (int depth = height - 1; depth >= 0; depth--) refine_depth(state, depth, &pass);
        pass.retry_rate = finish_pass(state, old_rates);
    }
    free(old_rates);
}

void tutti_rates_extend_sample(tutti_inference_state *state)
{
    if (state->host_count <= TUTTI_MAX_CLUSTERED_HOSTS) return;
    double *rates = tutti_inference_allocate(state, state->host_count, sizeof *rates);
    if (!rates) return;

    tutti_vertex *hosts = state->tree.vertices;
    int rate_count = 0;
    for (int host = 0; host < state->host_count; host++)
        if (hosts[host].link.rate > 0) rates[rate_count++] = hosts[host].link.rate;
    tutti_sort_doubles(rates, rate_count);

    for (int host = 0; host < state->host_count; host++)
        if (hosts[host].link.rate == 0) hosts[host].link.rate = rates[rate_count / 2];
    free(rates);
    tutti_inference_update_layout(state);
}

double tutti_round_to_two_digits(double value)
{
    if (value <= 0) return 0;
    double unit = pow(10, floor(log10(value)) - 1);
    return round(value / unit) * unit;
}

double tutti_rate_round(double rate)
{
    return tutti_round_to_two_digits(8 * rate) / 8;
}

/* Splits `sorted` at its widest gap until each part is narrow, and writes each part's rounded median to `equalized`. */
static void equalize_range(const double *sorted, double *equalized, int count)
{
    int gap_end = 1;
    for (int i = 2; i < count; i++)
        if (sorted[i] / sorted[i - 1] > sorted[gap_end] / sorted[gap_end - 1]) gap_end = i;

    double median = sorted[count / 2];
    bool is_narrow = sorted[count - 1] <= MAX_EQUAL_RATIO * median && median <= MAX_EQUAL_RATIO * sorted[0];
    if (count == 1 || (is_narrow && sorted[gap_end] <= MAX_EQUAL_RATIO * sorted[gap_end - 1])) {
        double rate = tutti_rate_round(median);
        for (int i = 0; i < count; i++) equalized[i] = rate;
        return;
    }

    equalize_range(sorted, equalized, gap_end);
    equalize_range(sorted + gap_end, equalized + gap_end, count - gap_end);
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

void tutti_sort_doubles(double *values, int count)
{
    qsort(values, count, sizeof *values, compare_doubles);
}

tutti_status tutti_rates_equalize(tutti_cluster *cluster, tutti_error *error)
{
    double *sorted = tutti_allocate(cluster->vertex_count, 2 * sizeof *sorted);
    if (!sorted) return tutti_fail_memory(error);
    double *equalized = sorted + cluster->vertex_count;

    int rate_count = 0;
    for (int vertex = 0; vertex < cluster->vertex_count; vertex++)
        if (cluster->vertices[vertex].link.rate > 0) sorted[rate_count++] = cluster->vertices[vertex].link.rate;
    tutti_sort_doubles(sorted, rate_count);
    if (rate_count > 0) equalize_range(sorted, equalized, rate_count);

    for (int vertex = 0; vertex < cluster->vertex_count; vertex++) {
        double *rate = &cluster->vertices[vertex].link.rate;
        const double *match = bsearch(rate, sorted, rate_count, sizeof *sorted, compare_doubles);
        if (match) *rate = equalized[match - sorted];
    }
    free(sorted);
    return TUTTI_OK;
}
