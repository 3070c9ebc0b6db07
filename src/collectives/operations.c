/* The family of each collective. */
#include "collectives/operations.h"

const tutti_collective_operations *const tutti_operations_table[TUTTI_COLLECTIVE_COUNT] = {
    [TUTTI_BCAST] = &tutti_broadcast_operations,
    [TUTTI_BARRIER] = &tutti_barrier_operations,
    [TUTTI_REDUCE] = &tutti_reduction_operations,
    [TUTTI_ALLREDUCE] = &tutti_reduction_operations,
    [TUTTI_REDUCE_SCATTER_BLOCK] = &tutti_reduction_operations,
    [TUTTI_REDUCE_SCATTER] = &tutti_reduction_operations,
    [TUTTI_SCAN] = &tutti_scan_operations,
    [TUTTI_EXSCAN] = &tutti_scan_operations,
    [TUTTI_ALLGATHER] = &tutti_allgather_operations,
    [TUTTI_ALLGATHERV] = &tutti_allgather_operations,
    [TUTTI_ALLTOALL] = &tutti_alltoall_operations,
    [TUTTI_ALLTOALLV] = &tutti_alltoall_operations,
    [TUTTI_ALLTOALLW] = &tutti_alltoall_operations,
    [TUTTI_GATHER] = &tutti_gather_operations,
    [TUTTI_GATHERV] = &tutti_gather_operations,
    [TUTTI_SCATTER] = &tutti_scatter_operations,
    [TUTTI_SCATTERV] = &tutti_scatter_operations,
};
