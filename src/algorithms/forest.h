/* Tree algorithms. Data flows from the host that owns it down a tree of hosts, and each host forwards it to its ranks.
 * An algorithm only builds the trees; cost estimation, pipelining and reversal are shared.
 *
 * A registry row with tutti_tree_estimate_cost and tutti_tree_build has one owner of the whole vector, the root's host,
 * and so supports Bcast, Reduce, Allreduce and Barrier. With tutti_forest_estimate_cost and tutti_forest_build, every
 * host owns its ranks' blocks, or a share of the vector. If such a call has a root, its host owns nothing, and precedes
 * the owner in every tree.
 *
 * A host's data is split into stripes. They use the same tree of hosts, but each passes through different ranks. So a
 * host's ranks share its traffic, and two hosts have one connection for each stripe. */
#pragma once

#include "algorithms/plan.h"

struct tutti_tree_builder {
    const tutti_problem *problem;
    const tutti_layout *layout;
    const int *parameters;
    int source;              /* the host that owns the tree's data */
    double bytes;            /* that flow down this tree */
    double message_bytes;    /* the approximate size of one message */
    tutti_cost_model *model; /* null while a schedule is built */
    /* The result: `count` hosts in the order in which they receive, and each host's parent. The algorithm finds
     * `source` as the last of them. */
    int *order, *parent, count;
    bool declined; /* set by the algorithm if it does not apply */
    bool failed;   /* out of memory */
    /* For a forest: */
    const double *owned_bytes; /* by node: the bytes that start at or below it */
    double *node_state;        /* by node: the algorithm's own values, preserved from one tree to the next */
    bool is_first_tree;
    int scatter_host; /* the root's host, which sends each owner its share; or -1 */
};

/* Appends `host` to the children of `parent`, which must be in the tree. */
static inline void tutti_tree_add_child(tutti_tree_builder *tree, int parent, int host)
{
    tree->parent[host] = parent;
    tree->order[tree->count++] = host;
}

/* Returns whether `steps` fit in the planning budget. If not, sets tree->declined. */
static inline bool tutti_tree_check_budget(tutti_tree_builder *tree, double steps)
{
    if (tree->model && !tutti_cost_model_check_budget(tree->model, steps)) tree->declined = true;
    return !tree->declined;
}

/* Like tutti_allocate, but a failure also sets tree->failed. */
void *tutti_tree_allocate(tutti_tree_builder *tree, size_t count, size_t item_bytes);

void tutti_chain_build_tree(tutti_tree_builder *tree);
void tutti_kary_build_tree(tutti_tree_builder *tree);
void tutti_knomial_build_tree(tutti_tree_builder *tree);
void tutti_ring_build_tree(tutti_tree_builder *tree);
void tutti_direct_build_tree(tutti_tree_builder *tree);
void tutti_scatter_allgather_build_tree(tutti_tree_builder *tree);

/* Sets shares[node] to the node's fraction of a vector that is reduced and distributed again, so that slow links carry
 * least. `is_overlapped` says that those two halves run concurrently. */
void tutti_shares_compute(const tutti_layout *layout, bool is_overlapped, double *shares);

tutti_cost_function tutti_tree_estimate_cost, tutti_forest_estimate_cost;
tutti_build_function tutti_tree_build, tutti_forest_build;

/* Returns the cost of one tree for another `problem` on the model's layout, with the choice's stripes and fan-out. */
double tutti_tree_estimate_subproblem(tutti_cost_model *model, const tutti_problem *problem, tutti_choice *choice);

/* An iterator over the trees of a choice. */
typedef struct {
    tutti_tree_builder tree; /* the current tree */
    const tutti_choice *choice;
    bool has_single_owner;
    double *owned_bytes; /* by node */
    size_t *offsets;     /* by host: where its bytes start */
} tutti_forest;

/* Sets forest->tree.failed if out of memory. Call tutti_forest_free in either case. */
void tutti_forest_create(tutti_forest *forest, const tutti_problem *problem, const tutti_choice *choice,
                         bool has_single_owner);
void tutti_forest_free(tutti_forest *forest);

/* Builds the next tree in forest->tree. Returns false after the last tree, or if the algorithm declines or fails. */
bool tutti_forest_build_next_tree(tutti_forest *forest);

/* Returns how many stripes the data of `host` is split into. */
int tutti_forest_get_stripe_count(const tutti_forest *forest, int host);
