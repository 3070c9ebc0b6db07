/* A profiler like most: its wrappers go straight to the PMPI names. Rank 0 says what it saw. */
#include <mpi.h>
#include <stdio.h>

static int init_count, broadcast_count;

int MPI_Init(int *argc, char ***argv)
{
    init_count++;
    return PMPI_Init(argc, argv);
}

int MPI_Bcast(void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm)
{
    broadcast_count++;
    return PMPI_Bcast(buffer, count, datatype, root, comm);
}

int MPI_Finalize(void)
{
    int rank;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (!rank) printf("starts %d, broadcasts %d\n", init_count, broadcast_count);
    return PMPI_Finalize();
}
