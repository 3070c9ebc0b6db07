/* Trees from the node model, in which a send costs its sender's overhead plus the message size divided by its rate.
 * They ignore switches. Best for short vectors on unequal hosts.
 *   fnf      Fastest-Node-First. Cost: O(N log N) to plan.
 *   optimal  The best tree that a bounded search finds; never worse than fnf in the model. */
#include "algorithms/heterogeneous.h"
#include "algorithms/optimal_broadcast/model.h"

#include <math.h>
#include <stdlib.h>

constexpr int SEARCH_WORK = 100000; /* search nodes times hosts */
constexpr int MAX_SEARCH_HOSTS = 128;

/* Converts between the hosts of the layout and those of the model, whose source is host 0, in either direction. */
static int renumber_host(const tutti_tree_builder *tree, int host)
{
    if (host == 0) return tree->source;
    return host == tree->source ? 0 : host;
}

static void build_from_model(tutti_tree_builder *tree, bool uses_search)
{
    const tutti_layout *layout = tree->layout;
    double *cost = tutti_tree_allocate(tree, layout->host_count, sizeof *cost);
    if (!cost) return;

    for (int host = 0; host < layout->host_count; host++)
        cost[host] = tutti_tree_get_send_seconds(tree, renumber_host(tree, host));
    tutti_node_model model = {layout->host_count, cost,
                              tutti_layout_get_path(layout, 0, layout->host_count - 1).latency};
    tutti_model_tree model_tree;
    tutti_search search = {.max_nodes = SEARCH_WORK / layout->host_count};
    tutti_status status = tutti_model_build_fnf(&model, &model_tree, nullptr);
    if (!status && uses_search) status = tutti_model_search(&model, &model_tree, &search, nullptr);

    if (status) {
        tree->failed = true;
    } else {
        for (int i = 1; i < layout->host_count; i++) {
            int host = model_tree.order[i];
            tutti_tree_add_child(tree, renumber_host(tree, model_tree.parent[host]), renumber_host(tree, host));
        }
        tutti_tree_sort_children(tree);
    }

    tutti_model_tree_free(&model_tree);
    free(cost);
}

void tutti_fnf_build_tree(tutti_tree_builder *tree)
{
    if (tutti_tree_check_budget(tree, 50.0 * tree->layout->host_count)) build_from_model(tree, false);
}

void tutti_optimal_build_tree(tutti_tree_builder *tree)
{
    double steps = tree->layout->host_count > MAX_SEARCH_HOSTS ? INFINITY : 4 * SEARCH_WORK;
    if (tutti_tree_check_budget(tree, steps)) build_from_model(tree, true);
}
