/* Prints the milliseconds that tutti_start takes on the slowest rank. */
#include "util/base.h"

#include <stdio.h>
#include <tutti/tutti.h>

int main(int argc, char **argv)
{
    int rank;
    tutti_error error;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = tutti_now();
    tutti_status status = tutti_start(&error);
    double milliseconds = 1e3 * (tutti_now() - start);
    MPI_Allreduce(MPI_IN_PLACE, &milliseconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (!rank && status) fprintf(stderr, "%s\n", error.message);
    if (!rank && !status) printf("%.1f\n", milliseconds);
    MPI_Finalize();
    return status != TUTTI_OK;
}
