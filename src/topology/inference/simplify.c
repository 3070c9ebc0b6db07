/* Choosing the simplest of the trees that carry traffic equally. */
#include "topology/inference/inference_state.h"

/* A link that has carried this fraction of its offered rate is no bottleneck. */
constexpr double MIN_UNCONSTRAINED_FRACTION = 0.8;

/* Returns the most that one side of the uplink of `node` can send into it. */
typedef double offered_rate_function(const tutti_node *nodes, int node);

static double get_rate_from_below(const tutti_node *nodes, int node)
{
    double rate = 0;
    for (int child = nodes[node].first_child; child >= 0; child = nodes[child].next_sibling)
        rate += nodes[child].link.rate;
    return rate;
}

static double get_rate_from_above(const tutti_node *nodes, int node)
{
    int parent = nodes[node].parent;
    double sibling_rate = get_rate_from_below(nodes, parent) - nodes[node].link.rate;
    return sibling_rate + (nodes[parent].parent < 0 ? 0 : nodes[parent].link.rate);
}

/* Returns the first switch whose uplink is neither long nor a bottleneck, or -1. */
static int find_redundant_switch(const tutti_inference_state *state, offered_rate_function *get_offered_rate)
{
    const tutti_node *nodes = state->layout.node;
    for (int node = state->host_count; node < tutti_inference_get_root(state); node++) {
        bool is_bottleneck = nodes[node].link.rate < MIN_UNCONSTRAINED_FRACTION * get_offered_rate(nodes, node);
        if (!is_bottleneck && !tutti_inference_has_long_uplink(state, node)) return node;
    }
    return -1;
}

static void remove_switches(tutti_inference_state *state, offered_rate_function *get_offered_rate,
                            bool *inherits_children)
{
    while (!state->status) {
        int node = find_redundant_switch(state, get_offered_rate);
        if (node < 0) return;

        const tutti_node *nodes = state->layout.node;
        int parent_vertex = nodes[nodes[node].parent].vertex;
        for (int child = nodes[node].first_child; child >= 0; child = nodes[child].next_sibling)
            state->tree.vertices[nodes[child].vertex].parent = parent_vertex;
        inherits_children[parent_vertex] = true;
        tutti_inference_update_layout(state);
    }
}

void tutti_switches_remove_redundant(tutti_inference_state *state, bool *inherits_children)
{
    remove_switches(state, get_rate_from_below, inherits_children);
    remove_switches(state, get_rate_from_above, inherits_children);
}

void tutti_switches_flatten(tutti_inference_state *state)
{
    if (state->status) return;

    const tutti_node *nodes = state->layout.node;
    int root = tutti_inference_get_root(state);
    for (int node = 0; node < root; node++) {
        int ancestor = nodes[node].parent;
        while (ancestor != root && !tutti_inference_has_long_uplink(state, ancestor)) ancestor = nodes[ancestor].parent;
        state->tree.vertices[nodes[node].vertex].parent = nodes[ancestor].vertex;
    }
    tutti_rates_recompute(state);
}

/* Traffic cannot show which switch is the root. Makes the root's tallest child the root, if that lowers the tree. */
static bool try_lower_tree(tutti_inference_state *state)
{
    const tutti_node *nodes = state->layout.node;
    const tutti_node *root = &nodes[tutti_inference_get_root(state)];
    int tallest_child = root->first_child;
    int max_height = tutti_inference_get_height(state, tallest_child);
    int second_height = 0;
    for (int child = nodes[tallest_child].next_sibling; child >= 0; child = nodes[child].next_sibling) {
        int height = tutti_inference_get_height(state, child);
        second_height = MAX(second_height, MIN(height, max_height));
        if (height > max_height) {
            tallest_child = child;
            max_height = height;
        }
    }
    if (max_height < second_height + 2) return false;

    state->tree.vertices[nodes[tallest_child].vertex].parent = -1;
    state->tree.vertices[root->vertex].parent = nodes[tallest_child].vertex;
    tutti_rates_recompute(state);
    return true;
}

/* If the tree has exactly two switches, they are peers, and a new root goes into the middle of the link between them.
 */
static void split_central_link(tutti_inference_state *state)
{
    const tutti_layout *layout = &state->layout;
    if (layout->node_count != layout->host_count + 2) return;
    const tutti_node *root = &layout->node[layout->node_count - 1];
    const tutti_node *other = &layout->node[layout->node_count - 2];
    if (root->host_count - other->host_count < 2) return;

    int new_root;
    state->status = tutti_cluster_add_switch(&state->tree, -1, &new_root, state->error);
    if (state->status) return;

    state->tree.vertices[root->vertex].parent = new_root;
    state->tree.vertices[other->vertex].parent = new_root;
    tutti_rates_recompute(state);
}

void tutti_switches_center_root(tutti_inference_state *state)
{
    bool is_lowered = true;
    while (is_lowered && !state->status) is_lowered = try_lower_tree(state);
    if (!state->status) split_central_link(state);
}
