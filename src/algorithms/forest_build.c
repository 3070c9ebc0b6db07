/* Builds a rank's steps in a forest. A step's round is its receiver's distance from the tree's first host. So both ends
 * of a stream order it identically, no step waits for a later round, and a ring forwards its blocks as they arrive. */
#include "algorithms/forest.h"
#include "algorithms/intra_host.h"

#include <stdlib.h>

constexpr int MAX_LOCAL_STREAMS = 128; /* that a rank receives from the other ranks of its host */
constexpr int MAX_HOP_LENGTH = 32;

/* A hop over a long link counts as the hops that a host's data could take during its latency. Otherwise a stream would
 * wait for data from a distant site while data from its own site is ready. */
static int get_hop_length(const tutti_forest *forest, int from, int to)
{
    const tutti_layout *layout = forest->tree.layout;
    tutti_link path = tutti_layout_get_path(layout, from, to);
    double mean_bytes = forest->owned_bytes[layout->node_count - 1] / layout->host_count;
    double hop_seconds = tutti_estimate_startup_seconds(layout) + mean_bytes / layout->node[from].link.rate;
    return (int)MIN(1 + path.latency / hop_seconds, MAX_HOP_LENGTH);
}

/* Returns the rank of `host` that carries stripe `index` of the current tree. If an owner has fewer stripes than the
 * host has ranks, other owners' stripes use the ranks in between. */
static int get_stripe_rank(const tutti_forest *forest, int host, int index)
{
    const tutti_tree_builder *tree = &forest->tree;
    int rank_count = tutti_layout_count_ranks(tree->layout, host);
    int stripe_count = tutti_forest_get_stripe_count(forest, tree->source);
    if (forest->has_single_owner) return tutti_stripe_get_rank(tree->problem, host, stripe_count, index);

    if (stripe_count < rank_count && tutti_problem_get_traits(tree->problem)->shape == TUTTI_VECTOR)
        index = (int)tutti_partition_get_offset(rank_count, stripe_count, index) +
                tree->source % (rank_count / stripe_count);
    return tutti_layout_get_rank(tree->layout, host, index);
}

/* Stripes in different phases flow concurrently, and those in one phase sequentially. */
static int get_phase(const tutti_forest *forest, int index, int phase_count)
{
    if (forest->has_single_owner) return index % TUTTI_PLANNER_PHASE_COUNT;
    if (forest->choice->algorithm->serializes_stripes) return 0;
    return (forest->tree.layout->first_rank[forest->tree.source] + index) % phase_count;
}

static void build_stripe(tutti_builder *plan, const tutti_forest *forest, int depth, int index, tutti_region region)
{
    const tutti_tree_builder *tree = &forest->tree;
    const tutti_layout *layout = tree->layout;
    int host = layout->host_of[plan->rank];
    int stripe_rank = get_stripe_rank(forest, host, index);
    int parent = tree->parent[host];
    int rounds_per_hop = tutti_layout_count_ranks(layout, layout->largest_host) + 1;

    plan->phase = get_phase(forest, index, TUTTI_PLANNER_PHASE_COUNT);
    plan->round = depth * rounds_per_hop;
    tutti_stripe_send_from_root(plan, stripe_rank, region);

    if (plan->rank == stripe_rank) {
        if (parent >= 0) tutti_receive(plan, get_stripe_rank(forest, parent, index), region);
        for (int i = 1; i < tree->count; i++) {
            int child = tree->order[i];
            if (tree->parent[child] != host) continue;

            plan->round = (depth + get_hop_length(forest, host, child)) * rounds_per_hop;
            tutti_send(plan, get_stripe_rank(forest, child, index), region);
        }
    }

    int local_phase_count = MAX(MAX_LOCAL_STREAMS / tutti_layout_count_ranks(layout, host), 1);
    plan->phase = get_phase(forest, index, MIN(local_phase_count, TUTTI_PLANNER_PHASE_COUNT));
    plan->round = depth * rounds_per_hop;
    tutti_local_distribute(plan, forest->choice->fanout, stripe_rank, region);
}

static void build_tree_steps(tutti_builder *plan, const tutti_forest *forest)
{
    const tutti_problem *problem = plan->problem;
    const tutti_tree_builder *tree = &forest->tree;
    int depth = 0;
    int stripe_count = tutti_forest_get_stripe_count(forest, tree->source);

    for (int host = problem->layout->host_of[plan->rank]; tree->parent[host] >= 0; host = tree->parent[host])
        depth += get_hop_length(forest, tree->parent[host], host);

    tutti_region owned = {TUTTI_OUTPUT, forest->offsets[tree->source], (size_t)tree->bytes};
    tutti_region stripe = tutti_region_slice(owned, 0, 0);

    for (int index = 0; index < stripe_count; index++) {
        if (tutti_problem_get_traits(problem)->shape == TUTTI_VECTOR)
            stripe = tutti_region_split(owned, problem->element_bytes, stripe_count, index);
        else
            stripe = tutti_region_slice(
                stripe, stripe.bytes,
                tutti_problem_get_block_bytes(problem, get_stripe_rank(forest, tree->source, index)));
        build_stripe(plan, forest, depth, index, stripe);
    }
}

static void build_forest(tutti_builder *plan, const tutti_choice *choice, bool has_single_owner)
{
    tutti_forest forest;
    tutti_forest_create(&forest, plan->problem, choice, has_single_owner);
    while (tutti_forest_build_next_tree(&forest)) build_tree_steps(plan, &forest);
    plan->failed |= forest.tree.failed || forest.tree.declined;
    tutti_forest_free(&forest);
    if (!has_single_owner || choice->stripe_count > 1) tutti_builder_sort(plan);
}

void tutti_tree_build(tutti_builder *plan, const tutti_choice *choice)
{
    build_forest(plan, choice, true);
}

void tutti_forest_build(tutti_builder *plan, const tutti_choice *choice)
{
    build_forest(plan, choice, false);
}
