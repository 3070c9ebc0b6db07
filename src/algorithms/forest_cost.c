/* Estimates the cost of a forest. The first message of each stripe fills its tree, and the rest follows at the rate
 * of the busiest link, CPU or memory. */
#include "algorithms/forest.h"
#include "algorithms/intra_host.h"

#include <math.h>
#include <stdlib.h>

/* By this factor, a kernel's scheduling can lengthen the path of a segment. */
constexpr double KERNEL_DELAY_FACTOR = 3;

/* The totals over the trees so far. */
typedef struct {
    tutti_forest forest;
    double *ready_seconds;     /* by host: when it can next send the stripes' first messages */
    double *child_counts;      /* by host, in the current tree */
    double fill_seconds;       /* the longest time until a tree's last host has those messages */
    double remaining_fraction; /* the largest fraction of the work that remains after that */
    int max_stripe_count;      /* over the trees */
    tutti_local_traffic local; /* inside each host */
} forest_estimate;

/* Returns when the last host has the first message of each stripe, if each host sends to one child at a time. The
 * stripes of a single tree do not wait for each other, so there a host sends to all its children concurrently. */
static double estimate_fill_seconds(const forest_estimate *estimate, double message_bytes, int stripe_count)
{
    const tutti_tree_builder *tree = &estimate->forest.tree;
    const tutti_layout *layout = tree->layout;
    double last_arrival = 0;
    double bytes = message_bytes * stripe_count;
    bool is_concurrent = estimate->forest.has_single_owner && stripe_count > 1;

    /* A root that scatters may serve all other owners first. */
    const tutti_link *first_link = &layout->node[tree->order[0]].link;
    int earlier_count = tree->scatter_host >= 0 ? layout->host_count - 2 : 0;
    estimate->ready_seconds[tree->order[0]] = earlier_count * (first_link->overhead + bytes / first_link->rate);

    for (int i = 0; is_concurrent && i < tree->count; i++) {
        estimate->child_counts[tree->order[i]] = 0;
        if (i) estimate->child_counts[tree->parent[tree->order[i]]]++;
    }

    for (int i = 1; i < tree->count; i++) {
        int host = tree->order[i];
        int parent = tree->parent[host];
        tutti_link path = tutti_layout_get_path(layout, parent, host);
        double send_seconds = path.overhead + bytes / layout->node[parent].link.rate;
        double start =
            estimate->ready_seconds[parent] + (is_concurrent ? (estimate->child_counts[parent] - 1) * send_seconds : 0);
        estimate->ready_seconds[host] =
            start + path.overhead + path.latency + bytes / tutti_link_get_throughput(&path, stripe_count);
        if (!is_concurrent) estimate->ready_seconds[parent] += send_seconds;
        last_arrival = MAX(last_arrival, estimate->ready_seconds[host]);
    }
    return last_arrival;
}

/* Estimates from the first tree the maximum number of streams that a rank has with other hosts. */
static size_t count_network_streams(const tutti_forest *forest)
{
    const tutti_tree_builder *tree = &forest->tree;
    const tutti_layout *layout = tree->layout;
    int stripe_count = forest->has_single_owner ? forest->choice->stripe_count
                                                : tutti_layout_count_ranks(layout, layout->largest_host);
    int min_rank_count = stripe_count;
    for (int host = 0; host < layout->host_count; host++)
        min_rank_count = MIN(min_rank_count, tutti_layout_count_ranks(layout, host));

    bool has_concurrent_trees = !forest->has_single_owner && !forest->choice->algorithm->serializes_stripes;
    size_t peer_count = has_concurrent_trees ? layout->host_count : 0;
    size_t child_count = 0;
    for (int i = 1; i < tree->count; i++) child_count += tree->parent[tree->order[i]] == tree->source;
    return (peer_count + child_count + 8) * howmany(stripe_count, min_rank_count);
}

/* A scatter has a stream between most pairs of hosts, where segments below a full packet only add messages. */
static void choose_segment(const forest_estimate *estimate, tutti_choice *choice)
{
    const tutti_problem *problem = estimate->forest.tree.problem;
    int stripe_count = estimate->forest.has_single_owner ? choice->stripe_count : 1;
    tutti_local_traffic local = estimate->local;

    local.message_bytes = TUTTI_MAX_SEGMENT_BYTES;
    double fill_seconds = estimate_fill_seconds(estimate, local.message_bytes, stripe_count) -
                          estimate_fill_seconds(estimate, 0, stripe_count) +
                          tutti_local_estimate_fill_seconds(problem, &local);

    choice->segment_bytes = tutti_choose_pipeline_segment_bytes(problem->layout, estimate->local.bytes,
                                                                fill_seconds / local.message_bytes, stripe_count);
    if (estimate->forest.tree.scatter_host >= 0) choice->segment_bytes = MAX(choice->segment_bytes, TUTTI_JUMBO_BYTES);
    tutti_choice_limit_staging(choice, 2 * count_network_streams(&estimate->forest));
}

static void add_tree(tutti_cost_model *model, forest_estimate *estimate, bool distributes, bool reduces)
{
    const tutti_forest *forest = &estimate->forest;
    const tutti_tree_builder *tree = &forest->tree;
    int stripe_count = tutti_forest_get_stripe_count(forest, tree->source);
    double stripe_bytes = tree->bytes / stripe_count;
    double message_bytes = MIN(stripe_bytes, forest->choice->segment_bytes);
    double message_count = stripe_count * ceil(stripe_bytes / message_bytes);
    double local_message_bytes = tutti_local_get_message_bytes(tree->layout, stripe_bytes, message_bytes);

    for (int i = 1; i < tree->count; i++) {
        int host = tree->order[i];
        int parent = tree->parent[host];
        if (distributes) tutti_cost_model_add_streams(model, parent, host, tree->bytes, message_count, stripe_count);
        if (reduces) tutti_cost_model_add_streams(model, host, parent, tree->bytes, message_count, stripe_count);
    }

    double share = !forest->choice->algorithm->serializes_stripes ? 1 : tree->bytes / estimate->local.bytes;
    double fill_seconds = estimate_fill_seconds(estimate, message_bytes, stripe_count);
    estimate->fill_seconds = MAX(estimate->fill_seconds, fill_seconds);

    double first_bytes = tree->count > 1 ? message_bytes : local_message_bytes;
    estimate->remaining_fraction =
        MAX(estimate->remaining_fraction, (stripe_bytes - first_bytes) / stripe_bytes * share);
    estimate->max_stripe_count = MAX(estimate->max_stripe_count, stripe_count);
    estimate->local.message_count += stripe_count * ceil(stripe_bytes / local_message_bytes);
    estimate->local.message_bytes = MAX(estimate->local.message_bytes, local_message_bytes);
}

/* If the two halves of an Allreduce do not overlap, one of them is estimated and counted twice. */
static double estimate_trees(tutti_cost_model *model, forest_estimate *estimate, tutti_choice *choice)
{
    const tutti_problem *problem = estimate->forest.tree.problem;
    const tutti_collective_traits *traits = tutti_problem_get_traits(problem);
    bool is_allreduce = traits->reduces && traits->distributes;
    bool is_overlapped = is_allreduce && !choice->algorithm->serializes_stripes;
    int pass_count = is_allreduce && !is_overlapped ? 2 : 1;

    while (tutti_forest_build_next_tree(&estimate->forest)) {
        if (!estimate->max_stripe_count) choose_segment(estimate, choice);
        add_tree(model, estimate, traits->distributes, traits->reduces && pass_count == 1);
    }

    tutti_local_add_cost(model, problem, &estimate->local, 1.0 / pass_count);
    tutti_cost_model_set_stripe_count(model, MAX(estimate->max_stripe_count, 1));

    tutti_round_cost round = tutti_cost_model_end_round(model);
    double fill_seconds = estimate->fill_seconds + tutti_local_estimate_fill_seconds(problem, &estimate->local);
    double total_bytes = estimate->local.bytes;
    double busy_seconds = tutti_round_get_busy_seconds(round);

    /* Partial sums that ran far ahead from fast hosts would displace those from the slowest. With a single stripe, a
     * segment's result needs no later segment, so any lead is safe; this one covers the path to the root and back. */
    bool has_single_stripe = estimate->forest.has_single_owner && choice->stripe_count == 1;
    if (is_overlapped && has_single_stripe && problem->layout->host_count > 1 && busy_seconds > 0) {
        double lead_seconds = 2 * fill_seconds * (tutti_layout_uses_kernel(problem->layout) ? KERNEL_DELAY_FACTOR : 1);
        choice->lead_bytes = (size_t)(MIN(lead_seconds / busy_seconds, 1) * total_bytes) + 4 * choice->segment_bytes;
    }

    return pass_count * MAX((1 + is_overlapped) * fill_seconds + estimate->remaining_fraction * busy_seconds,
                            busy_seconds + round.latency);
}

static double estimate_forest(tutti_cost_model *model, const tutti_problem *problem, tutti_choice *choice,
                              bool has_single_owner)
{
    forest_estimate estimate = {.local.bytes = tutti_problem_get_total_bytes(problem)};
    tutti_forest_create(&estimate.forest, problem, choice, has_single_owner);

    tutti_tree_builder *tree = &estimate.forest.tree;
    tree->model = model;
    estimate.ready_seconds = tutti_tree_allocate(tree, problem->layout->host_count, 2 * sizeof(double));

    double seconds = INFINITY;
    if (estimate.ready_seconds && !tree->failed) {
        estimate.child_counts = estimate.ready_seconds + problem->layout->host_count;
        for (int host = 0; host < problem->layout->host_count; host++)
            if (estimate.forest.owned_bytes[host] > 0)
                estimate.local.stripe_count += tutti_forest_get_stripe_count(&estimate.forest, host);
        estimate.local.stripe_count = MAX(estimate.local.stripe_count, 1);
        if (!has_single_owner) tutti_local_choose_fanout(problem, estimate.local.stripe_count, choice);
        estimate.local.fanout = choice->fanout;
        seconds = estimate_trees(model, &estimate, choice);
    }

    free(estimate.ready_seconds);
    tutti_forest_free(&estimate.forest);
    if (tree->failed) return tutti_cost_model_fail(model);
    return tree->declined ? INFINITY : seconds;
}

double tutti_tree_estimate_subproblem(tutti_cost_model *model, const tutti_problem *problem, tutti_choice *choice)
{
    return estimate_forest(model, problem, choice, true);
}

double tutti_tree_estimate_cost(tutti_cost_model *model, tutti_choice *choice)
{
    /* Between two hosts, a tree moves as many bytes as a ring but leaves all additions to one host. So only an override
     * selects it for a long Allreduce. */
    const tutti_problem *problem = model->problem;
    bool is_unbalanced = problem->collective == TUTTI_ALLREDUCE && problem->layout->host_count == 2 &&
                         problem->bytes > TUTTI_EAGER_BYTES;
    if (is_unbalanced && !tutti_cost_model_check_budget(model, INFINITY)) return INFINITY;

    tutti_local_choose_stripes(problem, choice);
    return estimate_forest(model, problem, choice, true);
}

double tutti_forest_estimate_cost(tutti_cost_model *model, tutti_choice *choice)
{
    const tutti_layout *layout = model->problem->layout;
    if (!tutti_cost_model_check_budget(model,
                                       24.0 * layout->host_count * layout->host_count + 400.0 * layout->rank_count))
        return INFINITY;
    return estimate_forest(model, model->problem, choice, false);
}
