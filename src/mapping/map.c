/* Evaluates a placement, and searches for the best one: several initial placements, each refined. */
#include "mapping/internal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

double *tutti_map_route_traffic(tutti_mapping problem, const int *host_of)
{
    const tutti_traffic_graph *graph = problem.graph;
    double *bytes = tutti_allocate(2 * problem.slots->node_count, sizeof *bytes);
    for (int rank = 0; bytes && rank < graph->rank_count; rank++)
        for (int i = graph->first_edge[rank]; i < graph->first_edge[rank + 1]; i++)
            for (tutti_walk walk = tutti_walk_begin(host_of[rank], host_of[graph->edges[i].peer]);
                 tutti_walk_next(problem.slots, &walk);)
                bytes[2 * walk.node + walk.direction] += graph->edges[i].sent_bytes;
    return bytes;
}

tutti_bottleneck tutti_map_find_bottleneck(const tutti_layout *slots, const double *link_bytes)
{
    tutti_bottleneck bottleneck = {0};
    for (int link = 0; link < 2 * slots->node_count; link++) {
        double seconds = link_bytes[link] / tutti_map_get_link_rate(slots, link);
        if (seconds > bottleneck.seconds)
            bottleneck = (tutti_bottleneck){link / 2, link % 2, link_bytes[link], seconds, 0};
    }

    for (int link = 0; bottleneck.seconds > 0 && link < 2 * slots->node_count; link++)
        bottleneck.norm +=
            tutti_map_get_norm_term(link_bytes[link] / tutti_map_get_link_rate(slots, link) / bottleneck.seconds);

    bottleneck.norm = bottleneck.seconds * sqrt(sqrt(sqrt(bottleneck.norm)));
    return bottleneck;
}

tutti_status tutti_map_evaluate(tutti_mapping problem, const int *host_of, tutti_bottleneck *bottleneck,
                                tutti_error *error)
{
    double *bytes = tutti_map_route_traffic(problem, host_of);
    if (!bytes) return tutti_fail_memory(error);
    *bottleneck = tutti_map_find_bottleneck(problem.slots, bytes);
    free(bytes);
    return TUTTI_OK;
}

bool tutti_map_is_worthwhile(tutti_bottleneck before, tutti_bottleneck after, double job_seconds)
{
    return before.seconds - after.seconds > MAX(0.1 * before.seconds, 0.02 * job_seconds);
}

/* A gain within rounding error does not justify moving ranks. */
static bool has_lower_load(tutti_bottleneck a, tutti_bottleneck b)
{
    return a.seconds < b.seconds * (1 - 1e-9) || (a.seconds <= b.seconds && a.norm < b.norm * (1 - 1e-3));
}

/* Round 0 refines the given placement. The next rounds each start from a new bisection, and the last ones perturb
 * the best so far to leave its local optimum. Smaller graphs get more rounds, for about the same total work. */
tutti_status tutti_map_improve(tutti_mapping problem, int *host_of, tutti_error *error)
{
    int rank_count = problem.graph->rank_count;
    int edge_count = problem.graph->first_edge[rank_count];
    int restart_count = MAX(2, MIN(4, 500000 / (edge_count + rank_count)));
    int perturbation_count = MIN(40, 20000 / (edge_count + rank_count));
    double edge_budget = MIN(2e7, 400.0 * edge_count);
    bool has_spare_slots = problem.slots->rank_count > rank_count;
    int *candidate = tutti_allocate(rank_count, sizeof *candidate);
    if (!candidate) return tutti_fail_memory(error);

    tutti_random random = {0};
    tutti_bottleneck best, bottleneck;
    tutti_status status = tutti_map_evaluate(problem, host_of, &best, error);

    for (int round = 0; !status && round <= restart_count + perturbation_count && best.seconds > 0; round++) {
        bool is_restart = round > 0 && round <= restart_count;
        memcpy(candidate, host_of, rank_count * sizeof *candidate);
        if (is_restart)
            status = tutti_map_bisect_recursively(problem, has_spare_slots && round % 2, &random, candidate, error);
        if (!status && is_restart && problem.host_class) status = tutti_map_conform(problem, host_of, candidate, error);
        double round_budget = is_restart ? edge_budget : edge_budget / 4;
        if (!status) status = tutti_map_refine(problem, round > restart_count, round_budget, &random, candidate, error);
        if (!status) status = tutti_map_evaluate(problem, candidate, &bottleneck, error);
        if (status || !has_lower_load(bottleneck, best)) continue;
        best = bottleneck;
        memcpy(host_of, candidate, rank_count * sizeof *candidate);
    }

    free(candidate);
    return status;
}
