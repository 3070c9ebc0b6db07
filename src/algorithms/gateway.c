/* Wide-area scheduling on a split graph (a reconstruction). The children of a switch are sites, which communicate
 * only through one gateway host each. Fastest-Node-First ignores the work that remains behind a gateway, so the
 * order "longest tail first" is tried too. Switches are planned from the bottom up.
 * Cost: data enters each site once; O(N log N) to plan. Best for short vectors across distant or unequal sites. */
#include "algorithms/heterogeneous.h"
#include "algorithms/optimal_broadcast/model.h"

#include <stdlib.h>

typedef struct {
    tutti_tree_builder *tree;
    double *tail;     /* by node: the time that its gateway needs to reach all its hosts */
    int *site;        /* the children of the current switch, starting with the one that has the data */
    double *cost;     /* of a send, by index in `site` */
    double *finish;   /* when a site is complete, by index in `site` */
    int first_filled; /* the tree's order is filled from its end down to this index */
} gateway_state;

/* Returns the source if it is below `node`, and otherwise the fastest host. */
static int get_gateway(const tutti_tree_builder *tree, int node)
{
    const tutti_node *site = &tree->layout->node[node];
    return tutti_node_has_host(site, tree->source) ? tree->source : site->first_host;
}

static int compare_tails(const void *left, const void *right, void *context)
{
    const gateway_state *state = context;
    int a = *(const int *)left;
    int b = *(const int *)right;
    double difference = state->tail[state->site[b]] - state->tail[state->site[a]];

    if (difference == 0) difference = state->cost[a] - state->cost[b];
    if (difference == 0) return a - b;
    return difference > 0 ? 1 : -1;
}

/* Returns when the last site is complete, if each gateway sends to the other gateways before its own site. */
static double compute_finish_time(gateway_state *state, const tutti_node_model *model,
                                  const tutti_model_tree *site_tree)
{
    double finish_time = 0;
    for (int i = 0; i < model->host_count; i++) state->finish[i] = site_tree->arrival[i] + state->tail[state->site[i]];
    for (int i = 1; i < model->host_count; i++)
        state->finish[site_tree->parent[i]] +=
            tutti_tree_get_send_seconds(state->tree, get_gateway(state->tree, state->site[site_tree->parent[i]]));

    for (int i = 0; i < model->host_count; i++) finish_time = MAX(finish_time, state->finish[i]);
    return finish_time;
}

/* Stores `site_tree`, a tree over the gateways below the switch `node`, if it is the first or the fastest so far. */
static void apply_if_better(gateway_state *state, int node, const tutti_node_model *model,
                            const tutti_model_tree *site_tree)
{
    tutti_tree_builder *tree = state->tree;
    double seconds = compute_finish_time(state, model, site_tree);
    if (state->tail[node] > 0 && seconds >= state->tail[node]) return;

    state->tail[node] = seconds;
    for (int i = 1; i < model->host_count; i++) {
        int gateway = get_gateway(tree, state->site[site_tree->order[i]]);
        tree->order[state->first_filled + i - 1] = gateway;
        tree->parent[gateway] = get_gateway(tree, state->site[site_tree->parent[site_tree->order[i]]]);
    }
}

/* Returns false if out of memory. */
static bool plan_switch(gateway_state *state, int node)
{
    const tutti_tree_builder *tree = state->tree;
    const tutti_node *nodes = tree->layout->node;
    tutti_node_model model = {.host_count = 1, .cost = state->cost};

    for (int child = nodes[node].first_child; child >= 0; child = nodes[child].next_sibling) {
        int gateway = get_gateway(tree, child);
        int index = 0;
        if (gateway != get_gateway(tree, node)) {
            index = model.host_count;
            model.host_count++;
        }
        state->site[index] = child;
        state->cost[index] = MAX(tutti_tree_get_send_seconds(tree, gateway), tutti_tree_get_send_seconds(tree, child));
    }

    model.latency =
        tutti_layout_get_path(tree->layout, get_gateway(tree, node), get_gateway(tree, state->site[1])).latency;
    state->first_filled -= model.host_count - 1;

    tutti_model_tree site_tree;
    bool has_succeeded = !tutti_model_build_fnf(&model, &site_tree, nullptr);
    if (has_succeeded) apply_if_better(state, node, &model, &site_tree);

    if (has_succeeded && nodes[node].host_count > model.host_count) {
        qsort_r(site_tree.order + 1, model.host_count - 1, sizeof(int), compare_tails, state);
        has_succeeded = !tutti_model_complete_tree(&model, &site_tree, nullptr);
        if (has_succeeded) apply_if_better(state, node, &model, &site_tree);
    }

    tutti_model_tree_free(&site_tree);
    return has_succeeded;
}

void tutti_gateway_build_tree(tutti_tree_builder *tree)
{
    const tutti_layout *layout = tree->layout;
    if (!tutti_tree_check_budget(tree, 80.0 * layout->host_count)) return;

    gateway_state state = {tree, tutti_tree_allocate(tree, layout->node_count, 3 * sizeof(double)),
                           tutti_tree_allocate(tree, layout->host_count, sizeof(int)),
                           .first_filled = layout->host_count};
    if (state.tail && state.site) {
        state.cost = state.tail + layout->node_count;
        state.finish = state.cost + layout->node_count;
        for (int node = layout->host_count; !tree->failed && node < layout->node_count; node++)
            tree->failed = !plan_switch(&state, node);
    }

    free(state.tail);
    free(state.site);
    if (tree->failed) return;

    tree->count = layout->host_count;
    tutti_tree_sort_children(tree);
}
