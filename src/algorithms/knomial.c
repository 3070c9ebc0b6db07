/* Trees that split the depth-first order of the hosts into ranges, at the highest switches first, so that data enters
 * each rack once.
 *   chain      Cost: N - 1 start-ups, and every link carries the vector once. Best for long vectors on few hosts.
 *   tree:k     Cost: about log_k N start-ups, and a host sends k copies. Best for long vectors on many hosts.
 *   knomial:k  Cost: log_k N rounds, in which each informed host sends to k - 1 more. Best for short vectors. */
#include "algorithms/forest.h"

#include <stdlib.h>

typedef struct {
    tutti_tree_builder *tree;
    int *hosts; /* in depth-first order from the source */
    int *depth; /* by index: of the switch between that host and the previous one */
    int count, radix;
    bool is_knomial;
} host_list;

/* Appends the hosts below node `index`, starting with the child that has the source. `depth` is that of the switch
 * between its first host and the previous one. */
static void append_subtree(host_list *list, int index, int depth)
{
    const tutti_node *nodes = list->tree->layout->node;
    if (nodes[index].first_child < 0) {
        list->depth[list->count] = depth;
        list->hosts[list->count++] = index;
    }

    for (int with_source = 1; with_source >= 0; with_source--)
        for (int child = nodes[index].first_child; child >= 0; child = nodes[child].next_sibling)
            if (tutti_node_has_host(&nodes[child], list->tree->source) == with_source) {
                append_subtree(list, child, depth);
                depth = nodes[index].depth;
            }
}

/* Builds the subtree over the indices [head, end), whose first host has the data. It sends to the farthest part first.
 */
static void split_range(host_list *list, int head, int end)
{
    if (end - head < 2) return;

    /* The highest switches in the range separate it into groups. */
    int first = list->is_knomial ? head : head + 1;
    int min_depth = INT_MAX;
    int group_count = 1;
    for (int i = first + 1; i < end; i++) {
        if (list->depth[i] < min_depth) {
            min_depth = list->depth[i];
            group_count = 1;
        }
        if (list->depth[i] == min_depth) group_count++;
    }

    /* Each part gets an equal number of groups. */
    int part_count = MIN(list->radix, group_count);
    int part = part_count - 1;
    int group = group_count;
    for (int i = end - 1; i >= first; i--) {
        bool starts_group = i == first || list->depth[i] == min_depth;
        if (!starts_group) continue;
        group--;
        if (group != howmany(part * (long)group_count, part_count)) continue;

        if (i > head) tutti_tree_add_child(list->tree, list->hosts[head], list->hosts[i]);
        split_range(list, i, end);
        end = i;
        part--;
    }
}

static void build_range_tree(tutti_tree_builder *tree, int radix, bool is_knomial)
{
    const tutti_layout *layout = tree->layout;
    host_list list = {tree, tutti_tree_allocate(tree, layout->host_count, 2 * sizeof(int)), .radix = radix,
                      .is_knomial = is_knomial};
    if (!list.hosts) return;

    list.depth = list.hosts + layout->host_count;
    append_subtree(&list, layout->node_count - 1, 0);

    if (radix == 1) {
        for (int i = 1; i < list.count; i++) tutti_tree_add_child(tree, list.hosts[i - 1], list.hosts[i]);
    } else {
        split_range(&list, 0, list.count);
    }

    free(list.hosts);
}

void tutti_chain_build_tree(tutti_tree_builder *tree)
{
    build_range_tree(tree, 1, false);
}

void tutti_kary_build_tree(tutti_tree_builder *tree)
{
    build_range_tree(tree, tree->parameters[0], false);
}

void tutti_knomial_build_tree(tutti_tree_builder *tree)
{
    build_range_tree(tree, tree->parameters[0], true);
}
