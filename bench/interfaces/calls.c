/* Prints the microseconds of an Allreduce, a Bcast and an Iallreduce of doubles, at three sizes. With -DAPI the calls
 * are those of tutti's C API. calls.F90 and calls.py do the same. */
#include <mpi.h>
#include <stdio.h>

#ifdef API
#include <tutti/tutti.h>
#define MPI_Allreduce tutti_allreduce
#define MPI_Bcast tutti_bcast
#define MPI_Iallreduce tutti_iallreduce
#endif

enum { MAX_COUNT = 700001, SIZE_COUNT = 3 };
enum { ALLREDUCE, BCAST, IALLREDUCE, KIND_COUNT };

static double terms[MAX_COUNT], sums[MAX_COUNT];

static void call_collective(int kind, int count)
{
    if (kind == ALLREDUCE) {
        MPI_Allreduce(terms, sums, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    } else if (kind == BCAST) {
        MPI_Bcast(sums, count, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    } else {
        MPI_Request request;
        MPI_Iallreduce(terms, sums, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv)
{
    static const int counts[SIZE_COUNT] = {3, 1500, MAX_COUNT};
    static const int call_counts[SIZE_COUNT] = {20000, 5000, 40};
    int rank;
    MPI_Init(&argc, &argv);
#ifdef API
    if (tutti_start(NULL)) return MPI_Abort(MPI_COMM_WORLD, 1);
#endif
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < MAX_COUNT; i++) terms[i] = sums[i] = i + rank;

    for (int kind = 0; kind < KIND_COUNT; kind++)
        for (int size = 0; size < SIZE_COUNT; size++) {
            call_collective(kind, counts[size]);
            MPI_Barrier(MPI_COMM_WORLD);
            double start = MPI_Wtime();
            for (int i = 0; i < call_counts[size]; i++) call_collective(kind, counts[size]);
            MPI_Barrier(MPI_COMM_WORLD);
            if (rank == 0) printf("%.3f\n", 1e6 * (MPI_Wtime() - start) / call_counts[size]);
        }
    return MPI_Finalize();
}
