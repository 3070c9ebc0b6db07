/* Usage: back_to_back CALLS
 * Times short calls with nothing between them, in batches that alternate between the native MPI and tutti. Run it under
 * `tutti run`. Prints the median microseconds per call for both. */
#include "batches.h"

#include <stdio.h>

constexpr int MAX_RANKS = 64;

#define CALL_MPI(Name, ...) (uses_tutti ? MPI_##Name : PMPI_##Name)(__VA_ARGS__)

static long input[MAX_RANKS], output[MAX_RANKS];
static int counts[MAX_RANKS], displacements[MAX_RANKS];

static void call_bcast(bool uses_tutti)
{
    CALL_MPI(Bcast, input, 1, MPI_LONG, 0, MPI_COMM_WORLD);
}

static void call_reduce(bool uses_tutti)
{
    CALL_MPI(Reduce, input, output, 1, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
}

static void call_reduce_double(bool uses_tutti)
{
    CALL_MPI(Reduce, input, output, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
}

static void call_allreduce(bool uses_tutti)
{
    CALL_MPI(Allreduce, input, output, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
}

static void call_allreduce_double(bool uses_tutti)
{
    CALL_MPI(Allreduce, input, output, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void call_alltoallv_on_duplicate(bool uses_tutti)
{
    MPI_Comm comm;
    CALL_MPI(Comm_dup, MPI_COMM_WORLD, &comm);
    CALL_MPI(Alltoallv, input, counts, displacements, MPI_LONG, output, counts, displacements, MPI_LONG, comm);
    CALL_MPI(Comm_free, &comm);
}

static void time_and_print(const char *name, void (*call)(bool), int call_count)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    call_microseconds times = time_batches(call, MAX_BATCHES, call_count);
    if (rank == 0) printf("%s %.3f %.3f\n", name, times.native, times.tutti);
}

int main(int argc, char **argv)
{
    int rank_count;
    int call_count = argc > 1 ? (int)strtol(argv[1], nullptr, 10) : 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
    if (call_count < 1 || rank_count > MAX_RANKS) MPI_Abort(MPI_COMM_WORLD, 2);

    for (int i = 0; i < rank_count; i++) {
        counts[i] = 1;
        displacements[i] = i;
    }

    time_and_print("bcast", call_bcast, call_count);
    time_and_print("reduce", call_reduce, call_count);
    time_and_print("reduce+f64", call_reduce_double, call_count);
    time_and_print("allreduce", call_allreduce, call_count);
    time_and_print("allreduce+f64", call_allreduce_double, call_count);
    time_and_print("dup,alltoallv,free", call_alltoallv_on_duplicate, call_count / 10 + 1);
    return MPI_Finalize();
}
