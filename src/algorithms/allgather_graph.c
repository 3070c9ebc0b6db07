/* Estimates and builds an allgather, a reduce-scatter or both from a graph over roles. */
#include "algorithms/allgather_graph.h"

#include "algorithms/planners.h"
#include "util/assertion.h"

#include <math.h>
#include <stdlib.h>

constexpr double MAX_MAPPING_STEPS = 3e5;

typedef struct {
    int *rank_of, *role_of;
    size_t *offsets; /* of each role's block, followed by the total size */
} role_map;

/* Returns false if out of memory. The caller frees `rank_of` and `offsets` in either case. */
static bool create_role_map(role_map *roles, const tutti_problem *problem, const tutti_exchange_graph *graph,
                            bool maps_roles, double budget_steps)
{
    int count = graph->role_count;
    *roles = (role_map){.rank_of = tutti_allocate(count, 2 * sizeof(int))};
    if (!roles->rank_of) return false;
    roles->role_of = roles->rank_of + count;

    if (maps_roles) {
        if (!tutti_roles_map(graph, problem->layout, budget_steps, roles->rank_of)) return false;
    } else {
        for (int role = 0; role < count; role++) roles->rank_of[role] = role;
    }

    for (int role = 0; role < count; role++) roles->role_of[roles->rank_of[role]] = role;
    roles->offsets = tutti_blocks_compute_offsets(problem, roles->rank_of);
    return roles->offsets;
}

/* Returns the offset of block `index` in the buffer of `role`. */
static size_t get_offset(const role_map *roles, const tutti_exchange_graph *graph, int role, int index)
{
    int origin = graph->is_rotated ? role : 0;
    int block = origin + index;
    if (block <= graph->role_count) return roles->offsets[block] - roles->offsets[origin];
    return roles->offsets[graph->role_count] - roles->offsets[origin] + roles->offsets[block - graph->role_count];
}

static tutti_region get_region(const role_map *roles, const tutti_exchange_graph *graph, int role,
                               tutti_exchange_edge edge)
{
    size_t offset = get_offset(roles, graph, role, edge.first);
    return (tutti_region){TUTTI_OUTPUT, offset, get_offset(roles, graph, role, edge.first + edge.count) - offset};
}

double tutti_exchange_estimate_cost(tutti_cost_model *model, tutti_choice *choice, const tutti_exchange_graph *graph)
{
    const tutti_problem *problem = model->problem;
    const tutti_layout *layout = problem->layout;
    int sample_size = tutti_cost_model_get_sample_size(model);
    /* If most blocks are empty, a sample is not representative, and a tree does as well with less planning. */
    bool is_sparse = tutti_problem_get_traits(problem)->shape == TUTTI_VECTOR && sample_size < layout->rank_count &&
                     problem->bytes < (size_t)layout->rank_count;
    double steps = is_sparse ? INFINITY : 3.0 * sample_size * graph->round_count * graph->port_count;
    if (!tutti_cost_model_check_budget(model, steps)) return INFINITY;

    tutti_choice_limit_staging(choice, (size_t)4 * graph->round_count * graph->port_count);
    role_map roles;
    double seconds = 0;
    double mapping_steps = MIN(model->budget_steps / 8, MAX_MAPPING_STEPS);
    if (!create_role_map(&roles, problem, graph, choice->algorithm->maps_roles, mapping_steps))
        seconds = tutti_cost_model_fail(model);

    tutti_cost_model_begin(model, TUTTI_STRIPE_PER_RANK, true);
    for (int round = 0; roles.offsets && round < graph->round_count; round++) {
        for (int position = 0; position < sample_size; position++)
            for (int port = 0, rank = layout->order[position]; port < graph->port_count; port++) {
                tutti_exchange_edge edge = graph->get_edge(graph, roles.role_of[rank], round, port, false);
                if (!edge.count) break;
                size_t bytes = get_region(&roles, graph, roles.role_of[rank], edge).bytes;
                tutti_cost_model_add_stream(model, layout->host_of[roles.rank_of[edge.peer]], layout->host_of[rank],
                                            bytes, howmany(bytes, choice->segment_bytes));
            }
        seconds += tutti_cost_model_end_lockstep_round(model);
    }

    free(roles.rank_of);
    free(roles.offsets);
    int pass_count = tutti_problem_get_traits(problem)->reduces + tutti_problem_get_traits(problem)->distributes;
    return seconds * pass_count;
}

static void add_rounds(tutti_builder *plan, const role_map *roles, const tutti_exchange_graph *graph, int role)
{
    for (int round = 0; round < graph->round_count; round++) {
        plan->phase = round % TUTTI_PLANNER_PHASE_COUNT;
        for (int port = graph->port_count - 1; port >= 0; port--) {
            tutti_exchange_edge edge = graph->get_edge(graph, role, round, port, false);
            if (edge.count) tutti_receive(plan, roles->rank_of[edge.peer], get_region(roles, graph, role, edge));
        }
        for (int port = graph->port_count - 1; port >= 0; port--) {
            tutti_exchange_edge edge = graph->get_edge(graph, role, round, port, true);
            if (edge.count) tutti_send(plan, roles->rank_of[edge.peer], get_region(roles, graph, role, edge));
        }
    }
}

/* In a reduction the last round runs first, and may not write all blocks that the role retains. Copies the others from
 * the input. */
static void copy_unwritten_blocks(tutti_builder *plan, const role_map *roles, const tutti_exchange_graph *graph,
                                  int role)
{
    int last_round = graph->round_count - 1;
    TUTTI_ASSERT(last_round >= 0 && last_round < TUTTI_MAX_ROUNDS);

    int written_count = graph->get_edge(graph, role, last_round, 0, true).count;
    tutti_exchange_edge unwritten = {role, written_count, graph->held_counts[last_round] - written_count};
    tutti_region region = get_region(roles, graph, role, unwritten);
    tutti_copy(plan, region, (tutti_region){TUTTI_INPUT, region.offset, region.bytes});
}

void tutti_exchange_build(tutti_builder *plan, const tutti_choice *choice, const tutti_exchange_graph *graph)
{
    const tutti_collective_traits *traits = tutti_problem_get_traits(plan->problem);
    bool is_vector = traits->shape == TUTTI_VECTOR;
    role_map roles;
    if (!create_role_map(&roles, plan->problem, graph, choice->algorithm->maps_roles, MAX_MAPPING_STEPS))
        plan->failed = true;
    if (!is_vector) plan->schedule.order = tutti_builder_allocate(plan, graph->role_count, sizeof(int));

    if (!plan->failed && roles.offsets) {
        int role = roles.role_of[plan->rank];
        int origin = graph->is_rotated ? role : 0;
        if (is_vector) {
            plan->schedule.origin = roles.offsets[origin];
        } else {
            for (int i = 0; i < graph->role_count; i++)
                plan->schedule.order[i] = roles.rank_of[(origin + i) % graph->role_count];
        }

        add_rounds(plan, &roles, graph, role);
        if (graph->is_rotated && graph->round_count && traits->reduces)
            copy_unwritten_blocks(plan, &roles, graph, role);
    }

    free(roles.rank_of);
    free(roles.offsets);
}
