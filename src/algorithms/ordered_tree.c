/* A binary tree over the ranks of each group, and then one over the groups. The tree fixes the order of the terms, and
 * any of a subtree's leaves may be the *holder* that computes its result. The root holds the subtrees that it is in.
 * Cost: about log2 p rounds of one whole vector, of which log2 G cross the network for G groups. */
#include "algorithms/ordered.h"
#include "algorithms/tree_route.h"

/* The leaves of a tree. */
typedef struct {
    const tutti_layout *layout;
    const int *ranks;
    int count;
} leaf_list;

/* One bit for each site. Beyond 64 sites some share a bit, which only makes the choice of holders worse. */
typedef uint64_t site_set;

/* A subtree is given by its `first` leaf and its `size`, which is a power of two and may reach beyond the leaves. */

/* Returns the sites at which the subtree's result needs the fewest transfers between sites, as in Fitch's algorithm for
 * parsimony. */
static site_set find_best_sites(leaf_list leaves, int first, int size)
{
    if (first >= leaves.count) return 0;
    if (size == 1)
        return (site_set)1 << tutti_layout_get_site(leaves.layout, leaves.layout->host_of[leaves.ranks[first]]) % 64;

    site_set left = find_best_sites(leaves, first, size / 2);
    site_set right = find_best_sites(leaves, first + size / 2, size / 2);
    return left & right ? left & right : left | right;
}

/* Returns the holder of a subtree whose result goes to the leaf `receiver`. */
static int choose_holder(leaf_list leaves, int first, int size, int receiver)
{
    site_set sites = find_best_sites(leaves, first, size);
    site_set receiver_site = find_best_sites(leaves, receiver, 1);
    if (sites & receiver_site) sites = receiver_site;

    for (int half = size / 2; half > 0; half /= 2) {
        if (!(sites & find_best_sites(leaves, first, half))) first += half;
        sites &= find_best_sites(leaves, first, half);
    }
    return first;
}

/* Returns the index in `group` of the rank that holds its result. */
static int find_leader(const tutti_rank_partition *partition, int group, int root)
{
    const int *ranks = tutti_rank_partition_get_ranks(partition, group);
    for (int i = 0; i < tutti_rank_partition_get_size(partition, group); i++)
        if (ranks[i] == root) return i;
    return 0;
}

/* Receives the result of the sibling subtree from `peer`, and combines it with the one in `*partial`. The operation
 * overwrites its right operand, so the result alternates between the output and the scratch buffer. It may also
 * change its left operand, so it never gets the program's send buffer. */
static void merge_sibling(tutti_builder *plan, tutti_region *partial, int peer, bool is_left_sibling)
{
    tutti_region output = {TUTTI_OUTPUT, 0, partial->bytes};
    if (partial->buffer == TUTTI_INPUT) {
        tutti_copy(plan, output, *partial);
        *partial = output;
    }

    tutti_region received = output;
    if (partial->buffer == TUTTI_OUTPUT) {
        received.buffer = TUTTI_SCRATCH;
        plan->schedule.scratch_bytes = received.bytes;
    }
    tutti_receive(plan, peer, received);

    if (is_left_sibling) {
        tutti_combine(plan, *partial, received);
    } else {
        tutti_combine(plan, received, *partial);
        *partial = received;
    }
}

/* Adds the steps of the leaf with `index` in its subtree of `size`. `holder` ends with the result in `*partial`. */
static void add_subtree_steps(tutti_builder *plan, leaf_list leaves, int index, int size, int holder,
                              tutti_region *partial)
{
    if (size == 1) return;

    int half = size / 2;
    int sender_first = (holder & -half) ^ half;
    int sender = sender_first < leaves.count ? choose_holder(leaves, sender_first, half, holder) : -1;
    add_subtree_steps(plan, leaves, index, half, (index & -half) == sender_first ? sender : holder, partial);

    if (index == sender) tutti_send(plan, leaves.ranks[holder], *partial);
    if (index == holder && sender >= 0) merge_sibling(plan, partial, leaves.ranks[sender], sender < holder);
}

static void add_tree_steps(tutti_builder *plan, leaf_list leaves, int index, int holder, tutti_region *partial)
{
    add_subtree_steps(plan, leaves, index, 1 << tutti_tree_count_levels(leaves.count), holder, partial);
}

/* For the leader of a group. */
static void add_inter_group_steps(tutti_builder *plan, const tutti_rank_partition *partition, tutti_region *partial)
{
    const tutti_problem *problem = plan->problem;
    int *ranks = tutti_builder_allocate(plan, partition->count, sizeof *ranks);
    if (!ranks) return;

    int root_group = 0;
    for (int group = 0; group < partition->count; group++) {
        ranks[group] = tutti_rank_partition_get_ranks(partition, group)[find_leader(partition, group, problem->root)];
        if (ranks[group] == problem->root) root_group = group;
    }

    leaf_list leaders = {problem->layout, ranks, partition->count};
    add_tree_steps(plan, leaders, partition->local_group, root_group, partial);
    free(ranks);
}

void tutti_ordered_tree_build(tutti_builder *plan, const tutti_choice *choice)
{
    const tutti_problem *problem = plan->problem;
    plan->schedule.combines_whole_regions = true;
    plan->schedule.keeps_rank_order = choice->parameters[0] == TUTTI_GROUP_CONSECUTIVE_RANKS;

    tutti_rank_partition partition;
    if (!tutti_rank_partition_create(&partition, problem->layout, choice->parameters[0], plan->rank)) {
        plan->failed = true;
        return;
    }

    tutti_region partial = {TUTTI_INPUT, 0, problem->bytes};
    leaf_list members = {problem->layout, tutti_rank_partition_get_ranks(&partition, partition.local_group),
                         tutti_rank_partition_get_size(&partition, partition.local_group)};
    int leader = find_leader(&partition, partition.local_group, problem->root);
    add_tree_steps(plan, members, partition.local_index, leader, &partial);
    if (partition.local_index == leader) add_inter_group_steps(plan, &partition, &partial);

    if (plan->rank == problem->root && partial.buffer != TUTTI_OUTPUT)
        tutti_copy(plan, (tutti_region){TUTTI_OUTPUT, 0, problem->bytes}, partial);
    free(partition.ranks);
}

/* No other algorithm competes with this one, so the estimate ignores shared links. */
double tutti_ordered_tree_estimate_cost(tutti_cost_model *model, tutti_choice *)
{
    const tutti_layout *layout = model->problem->layout;
    tutti_link path = tutti_layout_get_path(layout, 0, layout->host_count - 1);
    int round_count = MAX(tutti_tree_count_levels(layout->host_count), 1);
    return round_count * (path.latency + 2 * path.overhead + (double)model->problem->bytes / path.rate);
}
