/* Allgather as a gather to one rank and a broadcast from it, over a k-nomial tree whose subtrees have adjacent
 * blocks.
 * Cost: 2 log_k N start-ups and only 2 (p - 1) messages, but each host receives the whole result and the first sends
 * it many times. Best for short blocks. */
#include "algorithms/forest.h"
#include "algorithms/intra_host.h"
#include "algorithms/planners.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    tutti_tree_builder tree;
    size_t *offsets; /* of each block in the layout's order, followed by the total size */
    int *end;        /* by host: the first host after its subtree */
} funnel_state;

/* Returns false if out of memory. The caller frees `tree.order` and `offsets` in either case. */
static bool create_funnel(funnel_state *state, const tutti_problem *problem, const tutti_choice *choice)
{
    const tutti_layout *layout = problem->layout;
    *state = (funnel_state){.tree = {.problem = problem, .layout = layout, .parameters = choice->parameters},
                            .offsets = tutti_blocks_compute_offsets(problem, layout->order)};

    tutti_tree_builder *tree = &state->tree;
    tree->order = tutti_allocate(layout->host_count, 3 * sizeof(int));
    if (!tree->order || !state->offsets) return false;

    tree->parent = tree->order + layout->host_count;
    state->end = tree->parent + layout->host_count;
    tutti_tree_add_child(tree, -1, 0);
    tutti_knomial_build_tree(tree);

    for (int i = tree->count - 1; i >= 0; i--) {
        int host = tree->order[i];
        state->end[host] = MAX(state->end[host], host + 1);
        if (i) state->end[tree->parent[host]] = MAX(state->end[tree->parent[host]], state->end[host]);
    }
    return !tree->failed;
}

/* Returns the blocks of the positions [first, end). */
static tutti_region get_blocks(const funnel_state *state, int first, int end)
{
    return (tutti_region){TUTTI_OUTPUT, state->offsets[first], state->offsets[end] - state->offsets[first]};
}

double tutti_funnel_estimate_cost(tutti_cost_model *model, tutti_choice *choice)
{
    const tutti_layout *layout = model->problem->layout;
    tutti_problem broadcast = {TUTTI_BCAST, layout, .bytes = tutti_problem_get_total_bytes(model->problem),
                               .element_bytes = 1};

    choice->stripe_count = 1;
    tutti_local_choose_fanout(&broadcast, 1, choice);

    double seconds = tutti_tree_estimate_subproblem(model, &broadcast, choice);
    /* The gather has as many start-ups, but is flat inside a host. Each block reaches the first rank once. */
    tutti_problem gather = {TUTTI_BCAST, layout, .bytes = 1, .element_bytes = 1};
    tutti_choice flat = *choice;

    flat.fanout = layout->rank_count;
    seconds += tutti_tree_estimate_subproblem(model, &gather, &flat);
    if (layout->host_count > 1) tutti_cost_model_add_link_traffic(model, 0, TUTTI_DOWN, broadcast.bytes, 0, false);
    tutti_cost_model_end_round(model);

    double gather_seconds = broadcast.bytes / layout->node[0].link.rate;
    return broadcast.bytes ? seconds + MAX(gather_seconds, model->lower_bound.seconds) : INFINITY;
}

/* Adds the steps between hosts, and the gather inside the host, for the first rank of `host`. */
static void add_leader_steps(tutti_builder *plan, const funnel_state *state, int host)
{
    const tutti_layout *layout = plan->problem->layout;
    const tutti_tree_builder *tree = &state->tree;
    const int *first = layout->first_rank;
    for (int position = first[host] + 1; position < first[host + 1]; position++)
        tutti_receive(plan, layout->order[position], get_blocks(state, position, position + 1));
    for (int child = host + 1; child < state->end[host]; child = state->end[child])
        tutti_receive(plan, layout->order[first[child]], get_blocks(state, first[child], first[state->end[child]]));

    tutti_region whole = get_blocks(state, 0, layout->rank_count);
    if (host != 0) {
        int parent_rank = layout->order[first[tree->parent[host]]];
        tutti_send(plan, parent_rank, get_blocks(state, first[host], first[state->end[host]]));
        tutti_receive(plan, parent_rank, whole);
    }

    for (int i = 1; i < tree->count; i++) {
        int child = tree->order[i];
        if (tree->parent[child] == host) tutti_send(plan, layout->order[first[child]], whole);
    }
}

void tutti_funnel_build(tutti_builder *plan, const tutti_choice *choice)
{
    const tutti_layout *layout = plan->problem->layout;
    int host = layout->host_of[plan->rank];
    int position = layout->position[plan->rank];
    int leader = tutti_layout_get_rank(layout, host, 0);

    funnel_state state;
    if (create_funnel(&state, plan->problem, choice)) {
        if (plan->rank == leader)
            add_leader_steps(plan, &state, host);
        else
            tutti_send(plan, leader, get_blocks(&state, position, position + 1));
        tutti_local_distribute(plan, choice->fanout, leader, get_blocks(&state, 0, layout->rank_count));
    } else {
        plan->failed = true;
    }

    free(state.tree.order);
    free(state.offsets);
}
