/* The schedule and the cost of the ring. */
#include "algorithms/late_ring.h"

#include <math.h>

static void build_ring(tutti_builder *plan, const tutti_choice *)
{
    const tutti_problem *problem = plan->problem;
    const tutti_layout *layout = problem->layout;
    int next = tutti_late_ring_get_adding_rank(layout, plan->rank);
    int previous = layout->order[tutti_modulo(layout->position[plan->rank] - 1, layout->rank_count)];
    tutti_region whole = {TUTTI_OUTPUT, 0, problem->bytes};

    if (plan->rank == problem->root) tutti_send(plan, next, whole);
    if (previous == problem->root)
        tutti_receive_reduce(plan, previous, whole);
    else
        tutti_receive(plan, previous, whole);
    if (plan->rank != problem->root) tutti_send(plan, next, whole);
}

static const tutti_algorithm ring_algorithm = {.name = "late ring", .build = build_ring, .builds_reduction = true};

tutti_choice tutti_late_ring_choose(const tutti_layout *layout, size_t bytes, int stripe_count)
{
    double min_rate = INFINITY;
    double latency = 0;
    double fill_seconds_per_byte = 0;
    for (int host = 0; host < layout->host_count; host++) {
        tutti_link path = tutti_layout_get_path(layout, host, (host + 1) % layout->host_count);
        double rate = tutti_link_get_throughput(&path, stripe_count);
        min_rate = MIN(min_rate, rate);
        latency += path.latency + 2 * path.overhead;
        fill_seconds_per_byte += stripe_count / rate;
    }

    size_t segment_bytes =
        tutti_choose_pipeline_segment_bytes(layout, (double)bytes, fill_seconds_per_byte, stripe_count);
    double seconds = (double)bytes / min_rate + latency + (double)segment_bytes * fill_seconds_per_byte;
    return (tutti_choice){&ring_algorithm, .segment_bytes = segment_bytes, .seconds = seconds};
}
