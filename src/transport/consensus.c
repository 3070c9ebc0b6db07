/* Agreement through the native MPI's collectives. */
#include "transport/consensus.h"

#include "util/assertion.h"

tutti_status tutti_status_agree(MPI_Comm comm, tutti_status status, tutti_error *error)
{
    int rank;
    PMPI_Comm_rank(comm, &rank);

    int failed_rank = status ? rank : INT_MAX;
    int first_failed_rank;
    PMPI_Allreduce(&failed_rank, &first_failed_rank, 1, MPI_INT, MPI_MIN, comm);
    if (first_failed_rank == INT_MAX) return status;

    struct {
        tutti_status status;
        tutti_error error;
    } failure = {.status = status};
    if (rank == first_failed_rank && error) tutti_error_set(&failure.error, "%s", error->message);
    PMPI_Bcast(&failure, sizeof failure, MPI_BYTE, first_failed_rank, comm);
    return tutti_fail(error, failure.status, "%s", failure.error.message);
}

/* A value is equal on all ranks if no bit is set both in the OR of the values and in the OR of their complements. */
int tutti_values_compare(MPI_Comm comm, const uint64_t *values, int count, int *differing_index)
{
    TUTTI_ASSERT(count <= TUTTI_MAX_COMPARED_VALUES);
    uint64_t unions[TUTTI_MAX_COMPARED_VALUES][2];
    for (int i = 0; i < count; i++) {
        unions[i][0] = values[i];
        unions[i][1] = ~values[i];
    }
    int mpi_error = PMPI_Allreduce(MPI_IN_PLACE, unions, 2 * count, MPI_UINT64_T, MPI_BOR, comm);

    *differing_index = -1;
    for (int i = 0; i < count && *differing_index < 0; i++)
        if (unions[i][0] & unions[i][1]) *differing_index = i;
    return mpi_error;
}
