/* Computes the link loads that no algorithm can avoid, and the time that they take. */
#include "cost/lower_bound.h"

#include <math.h>
#include <stdlib.h>

static void add_pair_load(const tutti_problem *problem, int from, int to, size_t bytes, tutti_load *loads)
{
    for (tutti_walk walk = tutti_walk_begin(from, to); bytes && tutti_walk_next(problem->layout, &walk);) {
        loads[walk.node].bytes[walk.direction] += bytes;
        loads[walk.node].pair_counts[walk.direction]++;
    }
}

static void add_row_loads(const tutti_problem *problem, tutti_load *loads)
{
    const tutti_layout *layout = problem->layout;
    for (int from = 0; from < layout->rank_count; from++)
        for (int to = 0; problem->rows[from] && to < layout->rank_count; to++)
            add_pair_load(problem, layout->host_of[from], layout->host_of[to], problem->rows[from][to], loads);
}

/* One partial result passes from each rank to the next. */
static void add_prefix_loads(const tutti_problem *problem, tutti_load *loads)
{
    const tutti_layout *layout = problem->layout;
    for (int rank = 1; rank < layout->rank_count; rank++)
        add_pair_load(problem, layout->host_of[rank - 1], layout->host_of[rank], problem->bytes, loads);
}

/* Each block crosses the links above its owner in one direction, and all other links in the other. */
static void add_block_loads(const tutti_problem *problem, tutti_load *loads)
{
    const tutti_layout *layout = problem->layout;
    int owner_direction = tutti_problem_get_traits(problem)->distributes ? TUTTI_UP : TUTTI_DOWN;
    for (int host = 0; !problem->block_bytes && host < layout->host_count; host++)
        loads[host].bytes[owner_direction] = (double)problem->bytes * tutti_layout_count_ranks(layout, host);
    for (int rank = 0; problem->block_bytes && rank < layout->rank_count; rank++)
        loads[layout->host_of[rank]].bytes[owner_direction] += problem->block_bytes[rank];
    for (int node = 0; node < layout->node_count - 1; node++)
        loads[layout->node[node].parent].bytes[owner_direction] += loads[node].bytes[owner_direction];

    for (int node = 0; node < layout->node_count; node++)
        loads[node].bytes[!owner_direction] =
            loads[layout->node_count - 1].bytes[owner_direction] - loads[node].bytes[owner_direction];
}

/* For a vector, or for pairs whose blocks all have the same size. */
static void add_uniform_loads(const tutti_problem *problem, tutti_load *loads)
{
    const tutti_layout *layout = problem->layout;
    const tutti_collective_traits *traits = tutti_problem_get_traits(problem);
    for (int node = 0; node < layout->node_count - 1; node++) {
        bool has_root = tutti_node_has_host(&layout->node[node], layout->host_of[problem->root]);
        double ranks_below = tutti_layout_count_ranks(layout, node);

        for (int direction = TUTTI_UP; direction <= TUTTI_DOWN; direction++) {
            bool is_root_upstream = has_root == (direction == TUTTI_UP);
            double upstream_ranks = direction == TUTTI_UP ? ranks_below : layout->rank_count - ranks_below;
            double sender_count = traits->from_root ? is_root_upstream : upstream_ranks;
            double receiver_count = traits->to_root ? !is_root_upstream : layout->rank_count - upstream_ranks;
            double pair_count = sender_count * receiver_count;

            if (traits->shape == TUTTI_PAIRS) {
                loads[node].bytes[direction] = pair_count * problem->bytes;
                loads[node].pair_counts[direction] = pair_count;
            } else if (pair_count > 0) {
                loads[node].bytes[direction] = problem->bytes;
            }
        }
    }
}

tutti_load *tutti_loads_compute(const tutti_problem *problem)
{
    tutti_load *loads = tutti_allocate(problem->layout->node_count, sizeof *loads);
    if (!loads) return nullptr;

    if (problem->rows)
        add_row_loads(problem, loads);
    else if (tutti_problem_get_traits(problem)->shape == TUTTI_BLOCKS)
        add_block_loads(problem, loads);
    else if (tutti_problem_get_traits(problem)->is_prefix)
        add_prefix_loads(problem, loads);
    else
        add_uniform_loads(problem, loads);
    return loads;
}

/* Partitions the hosts below `parent` into subtrees so as to maximise the sum of (2 - seconds * rate) over the
 * subtrees' links. Adds the number of subtrees to `*group_count` and their link rates to `*rate`. */
static void find_best_cut(const tutti_layout *layout, int parent, double seconds, double *group_count, double *rate)
{
    for (int child = layout->node[parent].first_child; child >= 0; child = layout->node[child].next_sibling) {
        double child_rate = layout->node[child].link.rate;
        double finer_group_count = 0;
        double finer_rate = 0;
        find_best_cut(layout, child, seconds, &finer_group_count, &finer_rate);
        bool is_finer_better =
            finer_group_count > 0 && 2 * finer_group_count - seconds * finer_rate > 2 - seconds * child_rate;
        *group_count += is_finer_better ? finer_group_count : 1;
        *rate += is_finer_better ? finer_rate : child_rate;
    }
}

/* For any partition of the ranks into G groups, an Allreduce passes 2 (G - 1) vectors between the groups. Returns
 * the largest resulting time per byte around the switch `node`, by Dinkelbach's iteration. */
static double bound_allreduce_cut(const tutti_layout *layout, int node)
{
    bool has_uplink = layout->node[node].parent >= 0;
    for (double seconds = 0;;) {
        double group_count = has_uplink;
        double rate = has_uplink ? layout->node[node].link.rate : 0;
        find_best_cut(layout, node, seconds, &group_count, &rate);
        if (!(2 * (group_count - 1) / rate > seconds)) return seconds;
        seconds = 2 * (group_count - 1) / rate;
    }
}

/* Returns the bytes that the ranks of `host` must read and write. Of variable pairs, only the bytes that cross its
 * link are known. */
static double count_memory_bytes(const tutti_problem *problem, const tutti_load *loads, int host, double total_bytes)
{
    const tutti_layout *layout = problem->layout;
    const tutti_collective_traits *traits = tutti_problem_get_traits(problem);
    double rank_count = tutti_layout_count_ranks(layout, host);
    if (traits->shape != TUTTI_PAIRS) return (traits->reduces + traits->distributes) * rank_count * total_bytes;

    double link_bytes = loads[host].bytes[TUTTI_UP] + loads[host].bytes[TUTTI_DOWN];
    return link_bytes +
           2 * tutti_problem_count_local_pairs(problem, host) * (traits->has_variable_blocks ? 0 : problem->bytes);
}

double tutti_problem_count_local_pairs(const tutti_problem *problem, int host)
{
    const tutti_collective_traits *traits = tutti_problem_get_traits(problem);
    double rank_count = tutti_layout_count_ranks(problem->layout, host);
    if (!traits->is_rooted) return rank_count * (rank_count - 1);
    return host == problem->layout->host_of[problem->root] ? rank_count - 1 : 0;
}

tutti_lower_bound tutti_lower_bound_compute(const tutti_problem *problem, const tutti_load *loads)
{
    const tutti_layout *layout = problem->layout;
    tutti_lower_bound bound = {.node = -1};
    for (int node = 0; node < layout->node_count - 1; node++) {
        double seconds = MAX(loads[node].bytes[TUTTI_UP], loads[node].bytes[TUTTI_DOWN]) / layout->node[node].link.rate;
        if (seconds > bound.seconds) bound = (tutti_lower_bound){seconds, node, TUTTI_BOUND_BY_LINK};
    }

    for (int node = layout->host_count; problem->collective == TUTTI_ALLREDUCE && node < layout->node_count; node++) {
        double seconds = problem->bytes * bound_allreduce_cut(layout, node);
        if (seconds > bound.seconds * (1 + 1e-9))
            bound = (tutti_lower_bound){seconds, node, TUTTI_BOUND_BY_LINKS_BELOW};
    }

    double total_bytes =
        tutti_problem_get_traits(problem)->shape == TUTTI_PAIRS ? 0 : tutti_problem_get_total_bytes(problem);
    for (int host = 0; host < layout->host_count; host++) {
        double seconds = count_memory_bytes(problem, loads, host, total_bytes) / layout->node[host].link.memory_rate;
        if (seconds > bound.seconds) bound = (tutti_lower_bound){seconds, host, TUTTI_BOUND_BY_MEMORY};
    }
    return bound;
}
