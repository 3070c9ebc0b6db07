/* Adds up every rank's histogram through tutti's C API, which needs no `tutti run`.
 *
 *     cc histogram.c $(pkg-config --cflags --libs tutti) -o histogram
 *     TUTTI_REPORT=- mpiexec -n 8 ./histogram */
#include <stdio.h>
#include <stdlib.h>
#include <tutti/tutti.h>

enum { BIN_COUNT = 1 << 18, SAMPLE_COUNT = 1000000 };

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    tutti_error error;
    if (tutti_start(&error) != TUTTI_OK) {
        if (rank == 0) fprintf(stderr, "histogram: %s\n", error.message);
        MPI_Finalize();
        return EXIT_FAILURE;
    }

    static int counts[BIN_COUNT];
    srand(rank + 1);
    for (int i = 0; i < SAMPLE_COUNT; i++) counts[rand() % BIN_COUNT]++;
    tutti_allreduce(MPI_IN_PLACE, counts, BIN_COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);

    long total = 0;
    for (int bin = 0; bin < BIN_COUNT; bin++) total += counts[bin];
    if (rank == 0) printf("%ld samples in %d bins\n", total, BIN_COUNT);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
