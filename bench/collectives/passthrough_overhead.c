/* Prints the nanoseconds per call that tutti passes to the native MPI. Run it on two ranks with null_mpi preloaded. */
#include <mpi.h>
#include <stdio.h>

constexpr int CALL_COUNT = 200000;
constexpr int REPEAT_COUNT = 15;

typedef enum { ALLREDUCE, BCAST, ALLTOALL, ALLGATHERV, COLLECTIVE_COUNT } collective_kind;

static void run_calls(collective_kind collective, MPI_Comm comm)
{
    static const int counts[] = {1, 1}, displacements[] = {0, 1};
    long input[2] = {}, output[2];
    if (collective == ALLREDUCE)
        for (int i = 0; i < CALL_COUNT; i++) MPI_Allreduce(input, output, 1, MPI_LONG, MPI_SUM, comm);
    else if (collective == BCAST)
        for (int i = 0; i < CALL_COUNT; i++) MPI_Bcast(input, 1, MPI_LONG, 1, comm);
    else if (collective == ALLTOALL)
        for (int i = 0; i < CALL_COUNT; i++) MPI_Alltoall(input, 1, MPI_LONG, output, 1, MPI_LONG, comm);
    else
        for (int i = 0; i < CALL_COUNT; i++)
            MPI_Allgatherv(input, 1, MPI_LONG, output, counts, displacements, MPI_LONG, comm);
}

static double measure_nanoseconds(collective_kind collective, MPI_Comm comm)
{
    double min_seconds = 1;
    for (int repeat = 0; repeat < REPEAT_COUNT; repeat++) {
        double start = MPI_Wtime();
        run_calls(collective, comm);
        double seconds = (MPI_Wtime() - start) / CALL_COUNT;
        if (seconds < min_seconds) min_seconds = seconds;
    }
    return 1e9 * min_seconds;
}

int main(int argc, char **argv)
{
    static const char *const names[COLLECTIVE_COUNT] = {"allreduce", "bcast", "alltoall", "allgatherv"};
    int rank;
    MPI_Comm duplicate;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &duplicate);

    for (collective_kind collective = 0; collective < COLLECTIVE_COUNT; collective++) {
        double on_world = measure_nanoseconds(collective, MPI_COMM_WORLD);
        double on_duplicate = measure_nanoseconds(collective, duplicate);
        if (rank == 0)
            printf("%-10s %5.1f ns on MPI_COMM_WORLD, %5.1f ns on a duplicate\n", names[collective], on_world,
                   on_duplicate);
    }
    return MPI_Finalize();
}
