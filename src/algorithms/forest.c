/* Assigns the data to its owners, splits it into stripes, and builds the owners' trees. */
#include "algorithms/forest.h"

#include <stdlib.h>

constexpr int MIN_STRIPE_BYTES = 32 << 10; /* if a host's share of a vector is split at all */

void *tutti_tree_allocate(tutti_tree_builder *tree, size_t count, size_t item_bytes)
{
    void *items = tutti_allocate(count, item_bytes);
    tree->failed |= !items;
    return items;
}

/* Returns the root's host. An Allreduce's chain starts at the slowest host instead, because the ends of a chain
 * carry half as much as the hosts between them. */
static int choose_single_owner(const tutti_forest *forest)
{
    const tutti_problem *problem = forest->tree.problem;
    const tutti_node *nodes = problem->layout->node;
    int owner = problem->layout->host_of[problem->root];
    bool can_move_source = !tutti_problem_get_traits(problem)->is_rooted &&
                           forest->choice->algorithm->build_tree == tutti_chain_build_tree;

    for (int host = 0; can_move_source && host < problem->layout->host_count; host++)
        if (nodes[host].link.rate < nodes[owner].link.rate) owner = host;
    return owner;
}

/* Hosts own their shares in the order of their lowest ranks. A program that assembles a vector from its ranks' pieces
 * then has each nonzero term at its owner already. */
static void assign_shares(tutti_forest *forest, const double *shares)
{
    const tutti_problem *problem = forest->tree.problem;
    const tutti_layout *layout = problem->layout;
    for (int host = 0; host < layout->host_count; host++) forest->offsets[host] = SIZE_MAX;

    size_t element_count = problem->bytes / problem->element_bytes;
    size_t offset = 0;
    double cumulative_share = 0;
    for (int rank = 0, remaining_count = layout->host_count; remaining_count > 0; rank++) {
        int host = layout->host_of[rank];
        if (forest->offsets[host] != SIZE_MAX) continue;

        remaining_count--;
        cumulative_share += shares[host];
        size_t end_index = MIN((size_t)(cumulative_share * element_count + 0.5), element_count);
        size_t end = remaining_count > 0 ? end_index * problem->element_bytes : problem->bytes;
        forest->offsets[host] = offset;
        forest->owned_bytes[host] = end - offset;
        offset = end;
    }
}

static void split_vector(tutti_forest *forest)
{
    const tutti_layout *layout = forest->tree.layout;
    double *shares = forest->tree.node_state;
    if (forest->tree.scatter_host >= 0) {
        for (int host = 0; host < layout->host_count; host++)
            shares[host] = host == forest->tree.scatter_host ? 0 : 1.0 / (layout->host_count - 1);
    } else {
        tutti_shares_compute(layout, !forest->choice->algorithm->serializes_stripes, shares);
    }
    assign_shares(forest, shares);
}

static void split_blocks(tutti_forest *forest)
{
    const tutti_problem *problem = forest->tree.problem;
    const tutti_layout *layout = problem->layout;
    size_t offset = 0;
    for (int host = 0; host < layout->host_count; host++) {
        forest->offsets[host] = offset;
        for (int position = layout->first_rank[host]; position < layout->first_rank[host + 1]; position++)
            offset += tutti_problem_get_block_bytes(problem, layout->order[position]);
        forest->owned_bytes[host] = offset - forest->offsets[host];
    }
}

void tutti_forest_create(tutti_forest *forest, const tutti_problem *problem, const tutti_choice *choice,
                         bool has_single_owner)
{
    const tutti_layout *layout = problem->layout;
    *forest = (tutti_forest){
        {problem, layout, choice->parameters, .is_first_tree = true}, choice, .has_single_owner = has_single_owner};

    tutti_tree_builder *tree = &forest->tree;
    bool scatters = !has_single_owner && tutti_problem_get_traits(problem)->is_rooted && layout->host_count > 1;
    tree->scatter_host = scatters ? layout->host_of[problem->root] : -1;

    forest->owned_bytes = tutti_tree_allocate(tree, layout->node_count, 2 * sizeof(double));
    forest->offsets = tutti_tree_allocate(tree, layout->host_count, sizeof(size_t));
    tree->order = tutti_tree_allocate(tree, layout->host_count, 2 * sizeof(int));
    if (!forest->owned_bytes || !forest->offsets || !tree->order) return;

    tree->parent = tree->order + layout->host_count;
    tree->owned_bytes = forest->owned_bytes;
    tree->node_state = forest->owned_bytes + layout->node_count;

    if (has_single_owner)
        forest->owned_bytes[choose_single_owner(forest)] = problem->bytes;
    else if (tutti_problem_get_traits(problem)->shape == TUTTI_VECTOR)
        split_vector(forest);
    else
        split_blocks(forest);

    for (int node = 0; node < layout->node_count - 1; node++)
        forest->owned_bytes[layout->node[node].parent] += forest->owned_bytes[node];
}

void tutti_forest_free(tutti_forest *forest)
{
    free(forest->tree.order);
    free(forest->owned_bytes);
    free(forest->offsets);
}

/* Returns the owner after the current tree's, or -1. Owners come by descending size, because a large one is the hardest
 * to fit, and then by host. */
static int find_next_owner(const tutti_forest *forest)
{
    const tutti_tree_builder *tree = &forest->tree;
    int owner = -1;
    double max_bytes = 0;

    for (int host = 0; host < tree->layout->host_count; host++) {
        double bytes = forest->owned_bytes[host];
        bool is_pending = tree->is_first_tree || bytes < tree->bytes || (bytes == tree->bytes && host > tree->source);
        if (is_pending && bytes > max_bytes) {
            owner = host;
            max_bytes = bytes;
        }
    }
    return owner;
}

bool tutti_forest_build_next_tree(tutti_forest *forest)
{
    tutti_tree_builder *tree = &forest->tree;
    const tutti_layout *layout = tree->layout;
    int source = tree->failed ? -1 : find_next_owner(forest);
    if (source < 0) return false;

    tree->source = source;
    tree->bytes = forest->owned_bytes[source];

    double fill_seconds_per_byte =
        (32 - __builtin_clz(layout->host_count)) / layout->node[layout->host_count - 1].link.rate;
    tree->message_bytes =
        MIN(tree->bytes, tutti_choose_pipeline_segment_bytes(layout, tree->bytes, fill_seconds_per_byte, 1));
    tree->count = 0;
    if (tree->scatter_host >= 0) tutti_tree_add_child(tree, -1, tree->scatter_host);
    tutti_tree_add_child(tree, tree->scatter_host, source);
    if (layout->host_count > 1) forest->choice->algorithm->build_tree(tree);
    tree->is_first_tree = false;
    return !tree->declined && !tree->failed;
}

int tutti_forest_get_stripe_count(const tutti_forest *forest, int host)
{
    int rank_count = tutti_layout_count_ranks(forest->tree.layout, host);
    if (forest->has_single_owner) return forest->choice->stripe_count;
    if (tutti_problem_get_traits(forest->tree.problem)->shape == TUTTI_BLOCKS) return rank_count;
    return (int)MIN(rank_count, MAX(forest->owned_bytes[host] / MIN_STRIPE_BYTES, 1));
}
