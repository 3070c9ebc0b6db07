/* What recording and reordering share. */
#pragma once

#include "comm/context.h"
#include "mapping/graph.h"

/* Collective. Returns whether `condition` is true on all ranks of `comm`. */
bool tutti_is_true_on_all_ranks(MPI_Comm comm, bool condition);

/* Collective. Returns all ranks' flows on rank 0, which frees them. Returns null on other ranks, and also if any rank's
 * `local_flows` is null or memory runs out. */
tutti_flow *tutti_flows_gather(MPI_Comm comm, const tutti_flow *local_flows, int local_count, size_t *total_count);

/* The destinations of a neighborhood collective, in MPI's order. They may include MPI_PROC_NULL. */
typedef struct {
    int count;
    int *ranks; /* the caller frees it */
} tutti_neighbor_list;

/* Returns false if out of memory. */
bool tutti_neighbors_get(MPI_Comm comm, tutti_neighbor_list *neighbors);

/* A rank's edges in a distributed graph. */
typedef struct {
    int source_count, destination_count, is_weighted;
    int *values; /* the sources, the destinations, and then the weights of both; the caller frees it */
} tutti_adjacency;

static inline int tutti_adjacency_get_length(const tutti_adjacency *edges)
{
    return 2 * (edges->source_count + edges->destination_count);
}

static inline int *tutti_adjacency_get_destinations(const tutti_adjacency *edges)
{
    return edges->values + edges->source_count;
}

static inline int *tutti_adjacency_get_source_weights(const tutti_adjacency *edges)
{
    return tutti_adjacency_get_destinations(edges) + edges->destination_count;
}

static inline int *tutti_adjacency_get_destination_weights(const tutti_adjacency *edges)
{
    return tutti_adjacency_get_source_weights(edges) + edges->source_count;
}

/* Returns false if out of memory. The counts are valid even then. */
bool tutti_adjacency_get(MPI_Comm comm, tutti_adjacency *edges);
