/* Gathering all ranks' flows on rank 0. */
#include "profile/placement.h"

#include <stdlib.h>

bool tutti_is_true_on_all_ranks(MPI_Comm comm, bool condition)
{
    return !tutti_status_agree(comm, condition ? TUTTI_OK : TUTTI_NO_MEMORY, nullptr) && condition;
}

/* On rank 0, `counts` has 2 * rank_count entries, for the counts and the offsets. On other ranks it is null. */
static tutti_flow *gather_flows(MPI_Comm comm, int rank_count, const tutti_flow *local_flows, int local_count,
                                int *counts, size_t *total_count)
{
    PMPI_Gather(&local_count, 1, MPI_INT, counts, 1, MPI_INT, 0, comm);
    int *offsets = counts ? counts + rank_count : nullptr;
    for (int rank = 0; counts && rank < rank_count; rank++) {
        offsets[rank] = (int)*total_count;
        *total_count += counts[rank];
    }

    tutti_flow *flows = *total_count <= TUTTI_MAX_FLOWS ? tutti_allocate(*total_count, sizeof *flows) : nullptr;
    bool is_allocated = tutti_is_true_on_all_ranks(comm, flows);
    if (is_allocated) {
        MPI_Datatype type;
        PMPI_Type_contiguous(sizeof *flows, MPI_BYTE, &type);
        PMPI_Type_commit(&type);
        PMPI_Gatherv(local_flows, local_count, type, flows, counts, offsets, type, 0, comm);
        PMPI_Type_free(&type);
    }
    if (is_allocated && counts) return flows;

    free(flows);
    return nullptr;
}

tutti_flow *tutti_flows_gather(MPI_Comm comm, const tutti_flow *local_flows, int local_count, size_t *total_count)
{
    int rank, rank_count;
    PMPI_Comm_rank(comm, &rank);
    PMPI_Comm_size(comm, &rank_count);
    *total_count = 0;

    int *counts = rank == 0 ? tutti_allocate(2 * rank_count, sizeof *counts) : nullptr;
    bool is_ready = local_flows && (rank != 0 || counts);
    tutti_flow *flows = nullptr;
    if (tutti_is_true_on_all_ranks(comm, is_ready))
        flows = gather_flows(comm, rank_count, local_flows, local_count, counts, total_count);
    free(counts);
    return flows;
}
