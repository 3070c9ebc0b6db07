/* For the report: the busiest link, and how much less it would carry under the placements that tutti can make. */
#include "mapping/map.h"
#include "profile/record.h"
#include "profile/traffic_summary.h"
#include "report/report.h"
#include "util/assertion.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    tutti_mapping problem;
    int *destination; /* by host: where its ranks move */
    int *host_of;     /* by rank: the placement being evaluated */
    double current_seconds;
} estimate_state;

/* Returns the bytes of this rank's traffic on each link, or null. The caller frees the array. */
static double *route_local_traffic(const tutti_context *world, const tutti_layout *layout)
{
    int count;
    tutti_flow *flows = tutti_record_get_flows(world, 0, &count);

    tutti_traffic_graph graph;
    double *link_bytes = nullptr;
    if (flows && !tutti_traffic_graph_create(&graph, world->rank_count, flows, count, nullptr)) {
        link_bytes = tutti_map_route_traffic((tutti_mapping){.graph = &graph, .slots = layout}, layout->host_of);
        tutti_traffic_graph_free(&graph);
    }
    free(flows);
    return link_bytes;
}

static void report_busiest_link(const tutti_context *world, const tutti_layout *layout, const double *link_bytes)
{
    tutti_bottleneck bottleneck = tutti_map_find_bottleneck(layout, link_bytes);
    if (bottleneck.seconds == 0) return;

    const tutti_node *node = &layout->node[bottleneck.node];
    tutti_report_traffic = (tutti_traffic_report){.link = world->cluster.vertices[node->vertex].name,
                                                  .down = bottleneck.is_downward,
                                                  .rate = node->link.rate,
                                                  .bytes = bottleneck.bytes,
                                                  .seconds = bottleneck.seconds};
}

static void report_link_loads(const tutti_context *world, const tutti_layout *layout, const double *link_bytes)
{
    tutti_link_totals *links = tutti_allocate(layout->node_count, sizeof *links);
    if (!links) return;

    for (int i = 0; i < layout->node_count; i++) {
        const tutti_node *node = &layout->node[i];
        bool has_name = node->vertex >= 0;
        links[i] = (tutti_link_totals){.name = has_name ? world->cluster.vertices[node->vertex].name : "",
                                       .parent = node->parent,
                                       .is_host = has_name && node->vertex == node->host_vertex,
                                       .rate = node->link.rate,
                                       .bytes_out = link_bytes[2 * i + TUTTI_UP],
                                       .bytes_in = link_bytes[2 * i + TUTTI_DOWN]};
    }
    tutti_report_traffic.links = links;
    tutti_report_traffic.link_count = layout->node_count;
}

/* Returns the seconds that `state->host_of` saves. */
static double evaluate_placement(const estimate_state *state)
{
    tutti_bottleneck bottleneck;
    if (tutti_map_evaluate(state->problem, state->host_of, &bottleneck, nullptr)) return 0;
    return MAX(state->current_seconds - bottleneck.seconds, 0);
}

/* Sets `state->host_of` from `state->destination`, and returns the seconds that it saves. */
static double evaluate_host_order(const estimate_state *state)
{
    const tutti_layout *layout = state->problem.slots;
    for (int rank = 0; rank < layout->rank_count; rank++)
        state->host_of[rank] = state->destination[layout->host_of[rank]];
    return evaluate_placement(state);
}

/* Each placement starts from the previous one. */
static void estimate_savings(estimate_state *state, tutti_traffic_report *report)
{
    const tutti_layout *layout = state->problem.slots;
    tutti_bottleneck current;
    if (tutti_map_evaluate(state->problem, layout->host_of, &current, nullptr)) return;
    state->current_seconds = current.seconds;

    if (tutti_map_group_by_rack(layout, nullptr, state->destination, nullptr)) return;
    report->saved_by_rack = evaluate_host_order(state);

    tutti_bottleneck before, after;
    if (tutti_map_hosts(layout, nullptr, state->problem.graph, state->destination, &before, &after, nullptr)) return;
    report->saved_by_hosts = evaluate_host_order(state);

    report->saved_by_ranks = report->saved_by_hosts;
    if (layout->rank_count > layout->host_count && !tutti_map_improve(state->problem, state->host_of, nullptr))
        report->saved_by_ranks = evaluate_placement(state);
}

static void report_savings(tutti_traffic_summary summary, const tutti_layout *layout)
{
    tutti_traffic_graph graph;
    if (!summary.flows || tutti_traffic_graph_create(&graph, layout->rank_count, summary.flows, summary.count, nullptr))
        return;

    estimate_state state = {.problem = {.graph = &graph, .slots = layout},
                            .destination = tutti_allocate(layout->host_count, sizeof(int)),
                            .host_of = tutti_allocate(layout->rank_count, sizeof(int))};
    if (state.destination && state.host_of) estimate_savings(&state, &tutti_report_traffic);

    free(state.destination);
    free(state.host_of);
    tutti_traffic_graph_free(&graph);
}

void tutti_traffic_summary_report(const tutti_context *world, MPI_Comm comm)
{
    tutti_traffic_summary summary = tutti_traffic_summary_gather(world, comm, 0);
    tutti_layout layout = {};
    double *link_bytes = nullptr;
    if (!tutti_comm_create_layout(MPI_COMM_WORLD, &layout, nullptr)) link_bytes = route_local_traffic(world, &layout);

    if (tutti_is_true_on_all_ranks(comm, link_bytes)) {
        TUTTI_ASSERT(link_bytes);
        bool is_root = world->rank == 0;
        PMPI_Reduce(is_root ? MPI_IN_PLACE : (void *)link_bytes, is_root ? link_bytes : nullptr, 2 * layout.node_count,
                    MPI_DOUBLE, MPI_SUM, 0, comm);
        if (is_root) report_busiest_link(world, &layout, link_bytes);
        if (tutti_report_traffic.link) {
            report_link_loads(world, &layout, link_bytes);
            report_savings(summary, &layout);
        }
    }
    free(link_bytes);
    free(summary.flows);
    tutti_layout_free(&layout);
}
