/* Two reductions over the same binary tree of ranks, whose subtrees at level k have up to 2^k consecutive ranks.
 *   butterfly  All ranks of two sibling subtrees exchange the whole vector.
 *              Cost: log2 p start-ups and log2 p vectors. Best for short Allreduces.
 *   halving    One of two sibling subtrees keeps each slice, until the slice has reached its owner.
 *              Cost: log2 p start-ups and about one vector per rank, twice in an Allreduce. Best for long vectors.
 *              With the parameter 1, an Allreduce has a single slice, which minimises the number of messages. */
#include "algorithms/fixed_order.h"
#include "algorithms/planners.h"
#include "algorithms/tree_route.h"

#include <stdlib.h>

/* If the last subtree is incomplete, each of its ranks sends to several ranks of its sibling. */
void tutti_butterfly_build(tutti_builder *plan, const tutti_choice *)
{
    int rank_count = plan->problem->layout->rank_count;
    tutti_region whole = {TUTTI_OUTPUT, 0, plan->problem->bytes};
    for (int size = 1; size < rank_count; size *= 2) {
        int subtree = plan->rank & -size; /* a subtree is identified by its first rank */
        int sibling = subtree ^ size;
        if (sibling >= rank_count) continue;

        int index = plan->rank - subtree;
        int subtree_size = MIN(size, rank_count - subtree);
        int sibling_size = MIN(size, rank_count - sibling);
        for (int other = index; other < sibling_size; other += subtree_size) tutti_send(plan, sibling + other, whole);
        tutti_receive_reduce(plan, sibling + index % sibling_size, whole);
    }
}

typedef struct {
    int peer;
    bool keeps_sum; /* this rank holds the sum at the next level */
    tutti_region region;
} transfer;

/* Adds the step in the direction of distribution, which the caller reverses. */
static void add_transfer(tutti_builder *plan, transfer step)
{
    if (step.keeps_sum)
        tutti_send(plan, step.peer, step.region);
    else
        tutti_receive(plan, step.peer, step.region);
}

/* Slices are in bit-reversed order of their owners, so those with the same path merge into one step. */
static void add_level(tutti_builder *plan, int level, const int *owners, const size_t *offsets, int slice_count)
{
    int rank_count = plan->problem->layout->rank_count;
    int subtree = plan->rank >> level << level;
    int sibling = subtree ^ 1 << level;
    transfer pending = {.region.buffer = TUTTI_OUTPUT};

    for (int slice = 0; sibling < rank_count && slice < slice_count; slice++) {
        tutti_region region = {TUTTI_OUTPUT, offsets[slice], offsets[slice + 1] - offsets[slice]};
        if (!region.bytes || tutti_tree_find_holder(owners[slice], subtree, level, rank_count) != plan->rank) continue;

        int peer = tutti_tree_find_holder(owners[slice], sibling, level, rank_count);
        bool keeps_sum =
            tutti_tree_find_holder(owners[slice], MIN(subtree, sibling), level + 1, rank_count) == plan->rank;
        transfer next = {peer, keeps_sum, region};
        if (next.peer == pending.peer && next.keeps_sum == pending.keeps_sum &&
            pending.region.offset + pending.region.bytes == region.offset) {
            pending.region.bytes += region.bytes;
            continue;
        }
        add_transfer(plan, pending);
        pending = next;
    }

    add_transfer(plan, pending);
}

void tutti_halving_build(tutti_builder *plan, const tutti_choice *choice)
{
    const tutti_problem *problem = plan->problem;
    int rank_count = problem->layout->rank_count;
    int level_count = tutti_tree_count_levels(rank_count);
    int *owners = tutti_builder_allocate(plan, rank_count, sizeof *owners);

    plan->schedule.order = owners;
    if (owners) tutti_tree_order_owners(owners, rank_count);

    size_t *offsets = owners ? tutti_blocks_compute_offsets(problem, owners) : nullptr;
    plan->failed |= !offsets;
    for (int level = level_count - 1; offsets && level >= 0; level--) {
        if (tutti_problem_get_traits(problem)->to_root || choice->parameters[0])
            add_level(plan, level, &problem->root, (size_t[]){0, problem->bytes}, 1);
        else
            add_level(plan, level, owners, offsets, rank_count);
    }

    free(offsets);
}

/* `vector_count` is how many times the busiest rank sends or receives the data. */
static tutti_choice create_choice(const tutti_problem *problem, tutti_build_function *build, int hop_count,
                                  double vector_count)
{
    const tutti_layout *layout = problem->layout;
    tutti_link path = tutti_layout_get_path(layout, 0, layout->host_count - 1);
    double vector_seconds = (double)tutti_problem_get_total_bytes(problem) / path.rate;
    tutti_choice choice = {tutti_algorithm_find(build), .segment_bytes = tutti_choose_bulk_segment_bytes(layout),
                           .seconds = hop_count * (path.latency + 2 * path.overhead) + vector_count * vector_seconds,
                           .lower_bound_seconds = MIN(vector_count, 1) * vector_seconds};

    tutti_choice_limit_staging(&choice, 2 * (size_t)hop_count);
    return choice;
}

int tutti_fixed_order_list_choices(const tutti_problem *problem, tutti_choice choices[TUTTI_MAX_FIXED_ORDER_CHOICES])
{
    const tutti_collective_traits *traits = tutti_problem_get_traits(problem);
    int rank_count = problem->layout->rank_count;
    int level_count = tutti_tree_count_levels(rank_count);
    int pass_count = 1 + traits->distributes;
    double vector_count = traits->to_root ? level_count : pass_count * (rank_count - 1.0) / rank_count;

    choices[0] = create_choice(problem, tutti_halving_build, pass_count * level_count, vector_count);
    if (!traits->distributes) return 1;

    choices[1] = create_choice(problem, tutti_butterfly_build, level_count, level_count);
    choices[2] = create_choice(problem, tutti_halving_build, 2 * level_count, 2 * level_count);
    choices[2].parameters[0] = 1;
    return TUTTI_MAX_FIXED_ORDER_CHOICES;
}

tutti_choice tutti_fixed_order_choose(const tutti_problem *problem)
{
    tutti_choice choices[TUTTI_MAX_FIXED_ORDER_CHOICES];
    int count = tutti_fixed_order_list_choices(problem, choices);
    if (count == 1) return choices[0];

    /* Between two hosts, a vector of several segments hides halving's second hop, and halving adds half as much. */
    bool is_pair = problem->layout->rank_count == 2 &&
                   (problem->layout->host_count == 1 || problem->bytes <= TUTTI_EAGER_BYTES / 2);
    bool is_cheaper = problem->layout->host_count > 2 && choices[1].seconds <= choices[0].seconds;
    bool uses_butterfly = is_pair || is_cheaper || problem->bytes <= TUTTI_SHORT_BYTES;
    return choices[uses_butterfly ? 1 : 0];
}
