/* Renumbering the ranks of a topology for the cluster. Reordering starts from the communicator that the native MPI has
 * created without it, so the arguments are checked, and one implementation serves every constructor and language.
 * Rank 0 computes the order. */
#include "mapping/map.h"
#include "pmpi/observer.h"
#include "profile/placement.h"

#include <stdlib.h>

constexpr int UNCHANGED_ORDER = -1;

static bool is_within_world(MPI_Comm comm)
{
    MPI_Group group, world_group, non_world_group;
    PMPI_Comm_group(comm, &group);
    PMPI_Comm_group(MPI_COMM_WORLD, &world_group);
    PMPI_Group_difference(group, world_group, &non_world_group);

    int non_world_count;
    PMPI_Group_size(non_world_group, &non_world_count);
    if (non_world_count) PMPI_Group_free(&non_world_group);
    PMPI_Group_free(&world_group);
    PMPI_Group_free(&group);
    return !non_world_count;
}

/* Members from another job may run without tutti. */
bool tutti_reorder_is_enabled(MPI_Comm parent)
{
    const tutti_context *world = tutti_context_get();
    return world && world->settings.reorder && parent != MPI_COMM_NULL && is_within_world(parent);
}

/* Returns this rank's outgoing edges, or null. The caller frees the array. The edges of a grid have equal weights,
 * since MPI is not told the sizes of faces. */
static tutti_flow *get_local_flows(MPI_Comm comm, bool is_grid, int *count)
{
    int rank;
    PMPI_Comm_rank(comm, &rank);

    tutti_neighbor_list neighbors;
    tutti_adjacency edges = {};
    bool has_edges = tutti_neighbors_get(comm, &neighbors) && (is_grid || tutti_adjacency_get(comm, &edges));
    tutti_flow *flows = has_edges ? tutti_allocate(neighbors.count, sizeof *flows) : nullptr;

    *count = 0;
    for (int i = 0; flows && i < neighbors.count; i++) {
        if (neighbors.ranks[i] == MPI_PROC_NULL) continue;
        int weight = edges.is_weighted ? tutti_adjacency_get_destination_weights(&edges)[i] : 1;
        flows[(*count)++] = (tutti_flow){rank, neighbors.ranks[i], weight};
    }
    free(neighbors.ranks);
    free(edges.values);
    return flows;
}

/* Collective. Returns true on rank 0, if it has received the whole graph. */
static bool gather_graph(MPI_Comm comm, int rank_count, const tutti_flow *local_flows, int local_count,
                         tutti_traffic_graph *graph)
{
    size_t total_count;
    tutti_flow *flows = tutti_flows_gather(comm, local_flows, local_count, &total_count);
    bool is_created = flows && !tutti_traffic_graph_create(graph, rank_count, flows, total_count, nullptr);
    free(flows);
    return is_created;
}

/* Gives each process the number of a vertex that is mapped to its host, and its old number where possible. Returns
 * whether any number changes. */
static bool renumber_processes(const tutti_traffic_graph *graph, const tutti_layout *layout, int *new_ranks)
{
    int *host_of = tutti_allocate(layout->rank_count + layout->host_count, sizeof *host_of);
    if (!host_of) return false;

    int *numbered_counts = host_of + layout->rank_count; /* by host: the processes that have their number */
    for (int rank = 0; rank < layout->rank_count; rank++) {
        host_of[rank] = layout->host_of[rank];
        new_ranks[rank] = rank;
    }

    bool is_mapped = !tutti_map_improve((tutti_mapping){.graph = graph, .slots = layout}, host_of, nullptr);
    bool has_moved = false;
    for (int vertex = 0; is_mapped && vertex < layout->rank_count; vertex++) {
        int host = host_of[vertex];
        if (host == layout->host_of[vertex]) continue;

        /* Take the next process on `host` whose own vertex has left that host. */
        int process;
        do {
            process = tutti_layout_get_rank(layout, host, numbered_counts[host]);
            numbered_counts[host]++;
        } while (host_of[process] == host);
        new_ranks[process] = vertex;
        has_moved = true;
    }
    free(host_of);
    return has_moved;
}

/* Collective. Returns this process's new rank, or UNCHANGED_ORDER on all ranks. */
static int choose_rank(MPI_Comm comm, bool is_grid)
{
    int rank, rank_count, flow_count;
    PMPI_Comm_rank(comm, &rank);
    PMPI_Comm_size(comm, &rank_count);
    tutti_flow *flows = get_local_flows(comm, is_grid, &flow_count);

    tutti_layout layout = {};
    int *new_ranks = rank == 0 ? tutti_allocate(rank_count, sizeof *new_ranks) : nullptr;
    bool is_ready = flows;
    if (is_ready && rank == 0)
        is_ready = new_ranks && !tutti_comm_create_layout(comm, &layout, nullptr) && layout.host_count > 1;

    tutti_traffic_graph graph = {};
    int new_rank = UNCHANGED_ORDER;
    if (tutti_is_true_on_all_ranks(comm, is_ready)) {
        bool has_graph = gather_graph(comm, rank_count, flows, flow_count, &graph);
        int has_moved = has_graph && new_ranks && renumber_processes(&graph, &layout, new_ranks);
        PMPI_Bcast(&has_moved, 1, MPI_INT, 0, comm);
        if (has_moved) PMPI_Scatter(new_ranks, 1, MPI_INT, &new_rank, 1, MPI_INT, 0, comm);
    }

    tutti_traffic_graph_free(&graph);
    tutti_layout_free(&layout);
    free(new_ranks);
    free(flows);
    return new_rank;
}

static void copy_grid(MPI_Comm original, MPI_Comm renumbered, MPI_Comm *copy)
{
    int axis_count;
    PMPI_Cartdim_get(original, &axis_count);

    int *sizes = tutti_allocate(3 * axis_count, sizeof *sizes);
    if (tutti_is_true_on_all_ranks(original, sizes)) {
        int *periods = sizes + axis_count, *coordinates = periods + axis_count;
        PMPI_Cart_get(original, axis_count, sizes, periods, coordinates);
        PMPI_Cart_create(renumbered, axis_count, sizes, periods, false, copy);
    }
    free(sizes);
}

static void create_graph(MPI_Comm comm, const tutti_adjacency *edges, MPI_Info info, MPI_Comm *graph)
{
    const int *source_weights = MPI_UNWEIGHTED, *destination_weights = MPI_UNWEIGHTED;
    if (edges->is_weighted) {
        source_weights = tutti_adjacency_get_source_weights(edges);
        destination_weights = tutti_adjacency_get_destination_weights(edges);
    }
    PMPI_Dist_graph_create_adjacent(comm, edges->source_count, edges->values, source_weights, edges->destination_count,
                                    tutti_adjacency_get_destinations(edges), destination_weights, info, false, graph);
}

/* A vertex keeps its edges, in their order: they pass from the process that had its number to the one that has it. */
static void copy_graph(MPI_Comm original, MPI_Comm renumbered, MPI_Info info, MPI_Comm *copy)
{
    enum { COUNTS_TAG, VALUES_TAG };
    int old_rank;
    PMPI_Comm_rank(original, &old_rank);

    tutti_adjacency old_edges = {}, new_edges;
    bool has_old_edges = tutti_adjacency_get(original, &old_edges);
    MPI_Status status;
    PMPI_Sendrecv(&old_edges, sizeof old_edges, MPI_BYTE, old_rank, COUNTS_TAG, &new_edges, sizeof new_edges, MPI_BYTE,
                  MPI_ANY_SOURCE, COUNTS_TAG, renumbered, &status);

    int new_length = tutti_adjacency_get_length(&new_edges);
    new_edges.values = tutti_allocate(new_length, sizeof *new_edges.values);
    if (tutti_is_true_on_all_ranks(original, has_old_edges && new_edges.values)) {
        PMPI_Sendrecv(old_edges.values, tutti_adjacency_get_length(&old_edges), MPI_INT, old_rank, VALUES_TAG,
                      new_edges.values, new_length, MPI_INT, status.MPI_SOURCE, VALUES_TAG, renumbered,
                      MPI_STATUS_IGNORE);
        create_graph(renumbered, &new_edges, info, copy);
    }
    free(old_edges.values);
    free(new_edges.values);
}

void tutti_reorder_topology(MPI_Comm *comm, MPI_Info info)
{
    if (*comm == MPI_COMM_NULL) return;

    int topology;
    PMPI_Topo_test(*comm, &topology);
    int new_rank = choose_rank(*comm, topology == MPI_CART);
    MPI_Comm renumbered;
    if (new_rank == UNCHANGED_ORDER || PMPI_Comm_split(*comm, 0, new_rank, &renumbered) != MPI_SUCCESS) return;

    MPI_Comm copy = MPI_COMM_NULL;
    if (topology == MPI_CART)
        copy_grid(*comm, renumbered, &copy);
    else
        copy_graph(*comm, renumbered, info, &copy);
    PMPI_Comm_free(&renumbered);
    if (copy == MPI_COMM_NULL) return;

    PMPI_Comm_free(comm);
    *comm = copy;
}
