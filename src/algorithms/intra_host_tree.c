/* Builds the tree inside a host. At each level, the members of a group form a k-ary heap whose root is the member at
 * which the data enters. That member depends on the stripe rank, so that different stripes load different ranks. */
#include "algorithms/intra_host.h"

typedef struct {
    const tutti_level *levels;
    int source[TUTTI_LEVEL_COUNT]; /* the stripe rank's position, cache, NUMA node and socket */
} local_tree;

static int get_group_size(const tutti_level *level, int group)
{
    return level->first[group + 1] - level->first[group];
}

/* Returns the index within its group of the member at which data enters. All groups use that of the source. */
static int get_entry_index(const local_tree *tree, int level)
{
    const tutti_level *grouping = &tree->levels[level];
    return tree->source[level] - grouping->first[grouping->group_of[tree->source[level]]];
}

/* Returns the layout position at which data enters member `index` of a group's heap. */
static int get_entry_position(const local_tree *tree, int level, int group, int index)
{
    const tutti_level *grouping = &tree->levels[level];
    int member = grouping->first[group] + (get_entry_index(tree, level) + index) % get_group_size(grouping, group);
    return level ? get_entry_position(tree, level - 1, member, 0) : member;
}

/* Sets group[level] and index[level] to the group that contains `position` and its index in that group's heap.
 * Returns its depth in the tree. */
static int locate_position(const local_tree *tree, int fanout, int position, int *group, int *index)
{
    int depth = 0;
    for (int level = 0, member = position; level < TUTTI_LEVEL_COUNT; level++) {
        const tutti_level *grouping = &tree->levels[level];
        group[level] = grouping->group_of[member];
        index[level] = tutti_modulo(member - grouping->first[group[level]] - get_entry_index(tree, level),
                                    get_group_size(grouping, group[level]));
        for (int ancestor = index[level]; ancestor; ancestor = (ancestor - 1) / fanout) depth++;
        member = group[level];
    }
    return depth;
}

/* `source` is the stripe rank's position. `root` already has the data; it is -1 for none. */
static void distribute_by_levels(tutti_builder *plan, int fanout, int source, int root, tutti_region region)
{
    const tutti_layout *layout = plan->problem->layout;
    local_tree tree = {layout->levels, {source}};
    for (int level = 1; level < TUTTI_LEVEL_COUNT; level++)
        tree.source[level] = layout->levels[level - 1].group_of[tree.source[level - 1]];
    int group[TUTTI_LEVEL_COUNT], index[TUTTI_LEVEL_COUNT], top = 0;
    plan->round += locate_position(&tree, fanout, layout->position[plan->rank], group, index);

    /* Below level `top`, data enters each group at this rank. */
    while (top + 1 < TUTTI_LEVEL_COUNT && !index[top]) top++;
    if (index[top] && plan->rank != root) {
        int parent = get_entry_position(&tree, top, group[top], (index[top] - 1) / fanout);
        tutti_receive(plan, layout->order[parent], region);
    }

    plan->round++;
    for (int level = top; level >= 0; level--) {
        long first = (long)index[level] * fanout + 1;
        long end = MIN(first + fanout, get_group_size(&tree.levels[level], group[level]));
        for (long child = first; child < end; child++) {
            int rank = layout->order[get_entry_position(&tree, level, group[level], (int)child)];
            if (rank != root) tutti_send(plan, rank, region);
        }
    }
}

static void distribute_by_chain(tutti_builder *plan, int source_index, int root, tutti_region region)
{
    const tutti_layout *layout = plan->problem->layout;
    int host = layout->host_of[plan->rank];
    int rank_count = tutti_layout_count_ranks(layout, host);
    int local_index = tutti_layout_get_local_index(layout, plan->rank);
    int depth = tutti_modulo(local_index - source_index, rank_count);
    int next = tutti_layout_get_rank(layout, host, local_index + 1);

    plan->round += depth;
    if (depth && plan->rank != root) tutti_receive(plan, tutti_layout_get_rank(layout, host, local_index - 1), region);
    plan->round++;
    if (depth + 1 < rank_count && next != root) tutti_send(plan, next, region);
}

/* Returns the root if the collective has one and it is on this rank's host, and otherwise -1. */
static int get_local_root(const tutti_builder *plan)
{
    const tutti_problem *problem = plan->problem;
    bool is_local = problem->layout->host_of[problem->root] == problem->layout->host_of[plan->rank];
    return is_local && tutti_problem_get_traits(problem)->is_rooted ? problem->root : -1;
}

void tutti_local_distribute(tutti_builder *plan, int fanout, int stripe_rank, tutti_region region)
{
    const tutti_layout *layout = plan->problem->layout;
    if (fanout > 1)
        distribute_by_levels(plan, fanout, layout->position[stripe_rank], get_local_root(plan), region);
    else
        distribute_by_chain(plan, tutti_layout_get_local_index(layout, stripe_rank), get_local_root(plan), region);
}

int tutti_stripe_get_rank(const tutti_problem *problem, int host, int stripe_count, int stripe_index)
{
    const tutti_layout *layout = problem->layout;
    int rank_count = tutti_layout_count_ranks(layout, host);
    if (stripe_count == 1 && host == layout->host_of[problem->root]) return problem->root;
    if (stripe_count < rank_count)
        stripe_index = (int)tutti_partition_get_offset(rank_count, stripe_count, stripe_index);
    return tutti_layout_get_rank(layout, host, stripe_index);
}

void tutti_stripe_send_from_root(tutti_builder *plan, int stripe_rank, tutti_region region)
{
    int root = get_local_root(plan);
    if (root < 0 || root == stripe_rank) return;
    if (plan->rank == root) tutti_send(plan, stripe_rank, region);
    if (plan->rank == stripe_rank) tutti_receive(plan, root, region);
}
