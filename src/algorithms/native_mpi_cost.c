/* Estimates the time of the native MPI: the best of the classic algorithms, over the ranks in their own order. */
#include "algorithms/planners.h"

#include <math.h>

/* Each round doubles the ranks that are reached. A message is the whole vector, or else its subtree's blocks. */
static double estimate_binomial(tutti_cost_model *model, bool sends_whole_vector)
{
    const tutti_problem *problem = model->problem;
    const tutti_layout *layout = problem->layout;
    bool is_inward = tutti_problem_get_traits(problem)->to_root;
    double seconds = 0;

    tutti_cost_model_begin(model, TUTTI_STRIPE_PER_RANK, false);
    for (int distance = 1; distance < layout->rank_count; distance *= 2) {
        for (int offset = distance; offset < layout->rank_count; offset += 2 * distance) {
            int child = layout->host_of[(problem->root + offset) % layout->rank_count];
            int parent = layout->host_of[(problem->root + offset - distance) % layout->rank_count];
            double bytes =
                (double)problem->bytes * (sends_whole_vector ? 1 : MIN(distance, layout->rank_count - offset));
            tutti_cost_model_add_stream(model, is_inward ? child : parent, is_inward ? parent : child, bytes, 1);
        }
        seconds += tutti_cost_model_end_lockstep_round(model);

        /* In shared memory, the receiver's copy of a segment follows the sender's. */
        double segment_bytes = (double)MIN(problem->bytes, (size_t)TUTTI_LOCAL_SEGMENT_BYTES);
        if (layout->host_count == 1) seconds += segment_bytes / layout->memory.rate;
    }
    return tutti_cost_model_get_total_seconds(model, seconds);
}

/* Returns the time of a round in which each rank receives from rank + distance, or with `is_xor` from rank ^
 * distance. */
static double estimate_shift(tutti_cost_model *model, int distance, bool is_xor, double bytes)
{
    const tutti_layout *layout = model->problem->layout;
    for (int position = 0, sample_size = tutti_cost_model_get_sample_size(model); position < sample_size; position++) {
        int rank = layout->order[position];
        int from = is_xor ? rank ^ distance : (rank + distance) % layout->rank_count;
        if (from < layout->rank_count)
            tutti_cost_model_add_stream(model, layout->host_of[from], layout->host_of[rank], bytes, 1);
    }
    return tutti_cost_model_end_lockstep_round(model);
}

typedef enum { CONSTANT_SIZE, DOUBLING_SIZE, HALVING_SIZE } size_rule;

/* Recursive doubling. Messages have `bytes` in the first round. */
static double estimate_doubling(tutti_cost_model *model, double bytes, size_rule rule, int pass_count)
{
    double seconds = 0;
    tutti_cost_model_begin(model, TUTTI_STRIPE_PER_RANK, true);
    for (int distance = 1; distance < model->problem->layout->rank_count; distance *= 2) {
        seconds += estimate_shift(model, distance, true, bytes);
        if (rule == DOUBLING_SIZE) bytes *= 2;
        if (rule == HALVING_SIZE) bytes /= 2;
    }
    return tutti_cost_model_get_total_seconds(model, pass_count * seconds);
}

/* Recursive halving, then doubling. Ranks beyond a power of two hand their vector to another and get the result back.
 * Between hosts that may be hidden by a slower link, so it is counted only on one host. */
static double estimate_halving(tutti_cost_model *model, double bytes)
{
    const tutti_layout *layout = model->problem->layout;
    double seconds = estimate_doubling(model, bytes / 2, HALVING_SIZE, 2);
    bool has_extra_ranks = (layout->rank_count & (layout->rank_count - 1)) != 0;
    if (layout->host_count > 1 || !has_extra_ranks) return seconds;
    return seconds + 2 * (layout->memory.latency + tutti_estimate_copy_seconds(layout, bytes, 1));
}

static double estimate_ring(tutti_cost_model *model, double bytes, int pass_count)
{
    double round_count = pass_count * (model->problem->layout->rank_count - 1.0);
    tutti_cost_model_begin(model, TUTTI_STRIPE_PER_RANK, true);
    double seconds = estimate_shift(model, 1, false, bytes);
    return tutti_cost_model_get_total_seconds(model, round_count * seconds);
}

/* Each rank receives the whole vector from its predecessor before it sends. */
static double estimate_linear_scan(const tutti_problem *problem)
{
    const tutti_layout *layout = problem->layout;
    double seconds = 0;
    for (int rank = 1; rank < layout->rank_count; rank++) {
        tutti_link path = tutti_layout_get_path(layout, layout->host_of[rank - 1], layout->host_of[rank]);
        seconds += path.latency + 2 * path.overhead + (double)problem->bytes / path.rate;
    }
    return seconds;
}

/* Returns the round trip for which a long block waits before it is sent, if tutti's segments avoid that. */
static double estimate_rendezvous_seconds(const tutti_problem *problem)
{
    const tutti_layout *layout = problem->layout;
    bool has_eager_segments = layout->host_count > 1 && tutti_choose_bulk_segment_bytes(layout) < TUTTI_EAGER_BYTES;
    if (problem->bytes < TUTTI_EAGER_BYTES || !has_eager_segments) return 0;
    return 2 * tutti_layout_get_path(layout, 0, layout->host_count - 1).latency;
}

static double estimate_pairs(tutti_cost_model *model)
{
    const tutti_problem *problem = model->problem;
    double round_seconds = tutti_pairs_estimate_cost(model, SIZE_MAX, false) + estimate_rendezvous_seconds(problem);
    double direct_seconds = tutti_cost_model_get_total_seconds(model, round_seconds);

    /* Libraries send long blocks directly, even if they overflow a buffer. */
    if (tutti_problem_get_traits(problem)->has_variable_blocks || model->has_overflow) return direct_seconds;
    if (tutti_problem_get_traits(problem)->is_rooted) return fmin(direct_seconds, estimate_binomial(model, false));
    return fmin(direct_seconds,
                estimate_doubling(model, problem->bytes * (problem->layout->rank_count / 2.0), CONSTANT_SIZE, 1));
}

double tutti_native_estimate_cost(tutti_cost_model *model)
{
    const tutti_problem *problem = model->problem;
    const tutti_collective_traits *traits = tutti_problem_get_traits(problem);
    double rank_count = problem->layout->rank_count;
    double bytes = problem->bytes;
    if (traits->shape == TUTTI_PAIRS) return estimate_pairs(model);
    if (traits->is_rooted) return estimate_binomial(model, true);
    if (traits->is_prefix)
        return fmin(estimate_doubling(model, bytes, CONSTANT_SIZE, 1), estimate_linear_scan(problem));

    if (traits->shape == TUTTI_VECTOR)
        return fmin(estimate_doubling(model, bytes, CONSTANT_SIZE, 1),
                    fmin(estimate_halving(model, bytes), estimate_ring(model, bytes / rank_count, 2)));

    /* Without segments, the largest block determines the time of every round. */
    double max_bytes = bytes;
    for (int rank = 0; problem->block_bytes && rank < rank_count; rank++)
        max_bytes = MAX(max_bytes, problem->block_bytes[rank]);
    return fmin(estimate_doubling(model, (bytes + max_bytes) / 2, DOUBLING_SIZE, 1),
                estimate_ring(model, max_bytes, 1));
}
