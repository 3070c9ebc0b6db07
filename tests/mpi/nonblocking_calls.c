/* A few non-blocking and persistent calls, through MPI or, if API is defined, through tutti's C API. The Fortran and
 * Python programs of this name make the same calls, so one job can mix them. */
#include "collectives/signatures.h"
#include "mpi/scenario.h"

#include <tutti/tutti.h>

#ifdef API
#define CALL(mpi, api) api
#else
#define CALL(mpi, api) mpi
#endif
#ifdef TUTTI_HAS_BCAST_INIT
#define BCAST_INIT MPI_Bcast_init
#else
#define BCAST_INIT MPIX_Bcast_init
#endif

/* Any argument omits the persistent call, which older versions of mpi4py lack. */
int main(int argc, char **argv)
{
    int total = 1, value, sent[MAX_RANKS], received[MAX_RANKS], counts[MAX_RANKS], displacements[MAX_RANKS];
    MPI_Comm comm;
    MPI_Datatype types[MAX_RANKS];
    MPI_Request requests[3];
    MPI_Status statuses[3];

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &rank_count);
#ifdef API
    CHECK(!tutti_start(nullptr));
    comm = WORLD;
#else
    MPI_Comm_split(WORLD, 0, rank, &comm);
#endif
    for (int i = 0; i < rank_count; i++) {
        counts[i] = 1;
        types[i] = MPI_INTEGER;
        displacements[i] = 4 * i;
        sent[i] = 10 * rank + i;
    }
    CALL(MPI_Iallreduce, tutti_iallreduce)(MPI_IN_PLACE, &total, 1, MPI_INTEGER, MPI_SUM, comm, &requests[0]);
    CALL(MPI_Ialltoallw, tutti_ialltoallw)(sent, counts, displacements, types, received, counts, displacements, types,
                                           comm, &requests[1]);
    CALL(MPI_Ibarrier, tutti_ibarrier)(comm, &requests[2]);
    MPI_Waitall(3, requests, statuses);
    for (int i = 0; i < rank_count; i++) CHECK(total == rank_count && received[i] == 10 * i + rank);
    if (argc > 1) return MPI_Finalize();

    CALL(BCAST_INIT, tutti_bcast_init)(&value, 1, MPI_INTEGER, 0, comm, MPI_INFO_NULL, requests);
    for (int round = 1; round <= 2; round++) {
        value = rank + round;
        CALL(MPI_Start, tutti_request_start)(requests);
        MPI_Wait(requests, statuses);
        CHECK(value == round);
    }

    CALL(MPI_Request_free, tutti_request_free)(requests);
    return MPI_Finalize();
}
