/* Querying a communicator's topology for this rank's neighbors. */
#include "profile/placement.h"

#include <string.h>

bool tutti_adjacency_get(MPI_Comm comm, tutti_adjacency *edges)
{
    PMPI_Dist_graph_neighbors_count(comm, &edges->source_count, &edges->destination_count, &edges->is_weighted);
    edges->values = tutti_allocate(tutti_adjacency_get_length(edges), sizeof *edges->values);
    if (!edges->values) return false;

    PMPI_Dist_graph_neighbors(comm, edges->source_count, edges->values, tutti_adjacency_get_source_weights(edges),
                              edges->destination_count, tutti_adjacency_get_destinations(edges),
                              tutti_adjacency_get_destination_weights(edges));
    return true;
}

static tutti_neighbor_list get_grid_neighbors(MPI_Comm comm)
{
    int axis_count;
    PMPI_Cartdim_get(comm, &axis_count);

    int *ranks = tutti_allocate(2 * axis_count, sizeof *ranks);
    for (int axis = 0; ranks && axis < axis_count; axis++)
        PMPI_Cart_shift(comm, axis, 1, &ranks[2 * axis], &ranks[2 * axis + 1]);
    return (tutti_neighbor_list){2 * axis_count, ranks};
}

static tutti_neighbor_list get_graph_neighbors(MPI_Comm comm)
{
    int rank, count;
    PMPI_Comm_rank(comm, &rank);
    PMPI_Graph_neighbors_count(comm, rank, &count);

    int *ranks = tutti_allocate(count, sizeof *ranks);
    if (ranks) PMPI_Graph_neighbors(comm, rank, count, ranks);
    return (tutti_neighbor_list){count, ranks};
}

static tutti_neighbor_list get_distributed_graph_neighbors(MPI_Comm comm)
{
    tutti_adjacency edges;
    if (tutti_adjacency_get(comm, &edges))
        memmove(edges.values, tutti_adjacency_get_destinations(&edges), edges.destination_count * sizeof(int));
    return (tutti_neighbor_list){edges.destination_count, edges.values};
}

bool tutti_neighbors_get(MPI_Comm comm, tutti_neighbor_list *neighbors)
{
    int topology;
    PMPI_Topo_test(comm, &topology);
    if (topology == MPI_CART)
        *neighbors = get_grid_neighbors(comm);
    else if (topology == MPI_GRAPH)
        *neighbors = get_graph_neighbors(comm);
    else
        *neighbors = get_distributed_graph_neighbors(comm);
    return neighbors->ranks;
}
