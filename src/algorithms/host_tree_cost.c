/* Estimates the cost of the routes of host_tree.h, whose rounds do not overlap, and compares them. */
#include "algorithms/intra_host.h"
#include "algorithms/planners.h"
#include "algorithms/tree_route.h"

#include <math.h>

/* Beyond this many hosts, the busiest host stands for all, and uplinks count only by their rate and latency. */
constexpr int MAX_MODELLED_HOSTS = 64;

/* A collector has a stream from each host of its site, and from each other site. */
constexpr int MAX_SITE_COUNT = 8;
constexpr int MAX_HOSTS_PER_SITE = 32;

/* Returns a bound on how many vectors a rank keeps in scratch memory, or INFINITY if the route does not apply. */
static double count_scratch_vectors(const tutti_tree_route *route)
{
    if (route->levels_per_round > 0) return route->round_count * ((1 << route->levels_per_round) - 1);
    if (route->site_count > MAX_SITE_COUNT || route->max_site_host_count > MAX_HOSTS_PER_SITE) return INFINITY;
    return route->leaf_count + route->site_count * route->max_site_host_count;
}

static bool fits_scratch(const tutti_tree_route *route, const tutti_problem *problem, const tutti_choice *choice)
{
    tutti_tree_route local;
    tutti_tree_route_create_local(&local, problem, choice, problem->layout->largest_host);
    double vector_count = count_scratch_vectors(route) + (local.failed ? 0 : count_scratch_vectors(&local));
    tutti_tree_route_free(&local);
    return tutti_fits_scratch(vector_count * (double)tutti_problem_get_total_bytes(problem));
}

static int get_host(const tutti_tree_route *route, int leaf)
{
    return route->layout->host_of[route->rank_of_leaf[leaf]];
}

/* The next two return the time of the listed transfers or, with `is_result`, of the results that return along them. */

static double estimate_all_transfers(tutti_cost_model *model, const tutti_tree_route *route, size_t segment_bytes,
                                     bool is_result)
{
    for (int i = 0; i < route->transfer_count; i++) {
        const tutti_tree_transfer *transfer = &route->transfers[i];
        int from = get_host(route, is_result ? transfer->to : transfer->from);
        int to = get_host(route, is_result ? transfer->from : transfer->to);
        size_t bytes = transfer->bytes * (is_result ? 1 : transfer->subtree_count);
        tutti_cost_model_add_stream(model, from, to, (double)bytes, (double)howmany(bytes, segment_bytes));
    }
    return tutti_cost_model_end_lockstep_round(model);
}

static double estimate_own_transfers(const tutti_tree_route *route, int leaf, bool is_result)
{
    double link_seconds[2] = {};
    double overhead = 0, latency = 0;
    for (int i = 0; i < route->transfer_count; i++) {
        const tutti_tree_transfer *transfer = &route->transfers[i];
        tutti_link path =
            tutti_layout_get_path(route->layout, get_host(route, transfer->from), get_host(route, transfer->to));
        size_t bytes = transfer->bytes * (is_result ? 1 : transfer->subtree_count);
        link_seconds[transfer->from == leaf] += (double)bytes / path.rate;
        overhead += path.overhead;
        latency = MAX(latency, path.latency + path.overhead);
    }
    return MAX(link_seconds[false], link_seconds[true]) + overhead + latency;
}

/* In an exchange, the last leaf may have no partner, and then sends to all leaves of the sibling subtree. */
static double estimate_sampled_round(tutti_tree_route *route, int round, int direction_count)
{
    int first_leaf = route->levels_per_round > 0 ? route->owners[0] : route->leaf_of_host[0];
    int leaves[] = {first_leaf, route->leaf_count - 1};
    double max_seconds = 0;
    for (int i = 0; i < TUTTI_COUNT(leaves); i++) {
        tutti_tree_route_list_round(route, round, leaves[i]);
        double seconds = 0;
        for (int is_result = 0; is_result < direction_count; is_result++)
            seconds += estimate_own_transfers(route, leaves[i], is_result);
        max_seconds = MAX(max_seconds, seconds);
    }
    return max_seconds;
}

static double estimate_rounds(tutti_cost_model *model, tutti_tree_route *route, const tutti_choice *choice)
{
    bool is_sampled = route->leaf_count > MAX_MODELLED_HOSTS;
    bool distributes = tutti_problem_get_traits(model->problem)->distributes;

    double seconds = 0;
    for (int round = 0; round < route->round_count; round++) {
        int direction_count = distributes && round < route->first_exchange_round ? 2 : 1;
        if (is_sampled) {
            seconds += estimate_sampled_round(route, round, direction_count);
            continue;
        }

        tutti_tree_route_list_round(route, round, TUTTI_ALL_LEAVES);
        for (int is_result = 0; is_result < direction_count; is_result++)
            seconds += estimate_all_transfers(model, route, choice->segment_bytes, is_result);
    }
    return seconds;
}

static double estimate_local_seconds(const tutti_problem *problem, const tutti_choice *choice)
{
    double bytes = (double)tutti_problem_get_total_bytes(problem);
    tutti_local_traffic traffic = {bytes, 1, bytes, 1, choice->fanout};
    return (1 + tutti_problem_get_traits(problem)->distributes) * tutti_local_estimate_fill_seconds(problem, &traffic);
}

double tutti_host_tree_estimate_cost(tutti_cost_model *model, tutti_choice *choice)
{
    const tutti_problem *problem = model->problem;
    tutti_local_choose_fanout(problem, 1, choice);
    choice->fanout = MAX(choice->fanout, 2);

    tutti_tree_route route;
    tutti_tree_route_create(&route, problem, choice);
    double seconds = INFINITY;
    if (!route.failed && fits_scratch(&route, problem, choice))
        seconds = estimate_local_seconds(problem, choice) + estimate_rounds(model, &route, choice);

    tutti_tree_route_free(&route);
    return route.failed ? tutti_cost_model_fail(model) : seconds;
}

/* Inserts `choice` by ascending cost, and returns the new count. Parameters beyond the number of hosts give one route
 * under several names, so a choice whose cost is already listed is dropped. */
static int insert_choice(tutti_choice *choices, int count, int max_count, const tutti_choice *choice)
{
    int index = 0;
    while (index < count && choices[index].seconds < choice->seconds) index++;
    if (index == max_count || (index < count && choices[index].seconds == choice->seconds)) return count;

    count = MIN(count + 1, max_count);
    for (int later = count - 1; later > index; later--) choices[later] = choices[later - 1];
    choices[index] = *choice;
    return count;
}

/* Lists the routes of `only_algorithm`, or all if that is nullptr. */
static int list_choices(const tutti_problem *problem, const tutti_algorithm *only_algorithm, tutti_choice *choices,
                        int max_count)
{
    tutti_cost_model model;
    if (tutti_cost_model_create(&model, problem, nullptr)) return -1;

    int count = 0;
    for (const tutti_algorithm *algorithm = tutti_algorithms; algorithm < tutti_algorithms + tutti_algorithm_count;
         algorithm++) {
        if (algorithm->build != tutti_host_tree_build || !tutti_algorithm_supports(algorithm, problem->collective))
            continue;
        if (only_algorithm && algorithm != only_algorithm) continue;

        for (int i = 0; i < TUTTI_MAX_VARIANTS && algorithm->variants[i][0] > 0; i++) {
            tutti_choice choice = tutti_choice_estimate(&model, algorithm, algorithm->variants[i]);
            if (isfinite(choice.seconds)) count = insert_choice(choices, count, max_count, &choice);
        }
    }

    if (model.failed) count = -1;
    tutti_cost_model_free(&model);
    return count;
}

int tutti_host_tree_list_choices(const tutti_problem *problem, tutti_choice *choices, int max_count)
{
    return list_choices(problem, nullptr, choices, max_count);
}

/* As in tutti_algorithm_choose, a short call starts with the algorithm that is best for the minimum size. */
bool tutti_host_tree_choose(const tutti_problem *problem, tutti_choice *choice)
{
    if (problem->collective == TUTTI_ALLREDUCE && problem->bytes <= TUTTI_SHORT_BYTES) {
        tutti_problem shortest = *problem;
        shortest.bytes = problem->element_bytes;
        if (list_choices(&shortest, nullptr, choice, 1) < 1) return false;

        int count = list_choices(problem, choice->algorithm, choice, 1);
        if (count != 0) return count > 0;
    }
    return list_choices(problem, nullptr, choice, 1) > 0;
}
