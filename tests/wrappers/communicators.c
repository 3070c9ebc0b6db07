/* communicators churn COUNT   creates, uses and frees that many, and prints by how many KiB any rank's memory grew
 * communicators live COUNT    keeps that many, or as many as the native MPI allows, and prints how many
 * communicators foreign       makes a call on an intercommunicator */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static int rank, rank_count;

static void check_allreduce(MPI_Comm comm, int value)
{
    int sum;
    MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, comm);
    if (sum != value * rank_count) MPI_Abort(MPI_COMM_WORLD, 1);
}

static long get_peak_kib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static long create_and_free(int count)
{
    long initial_kib = 0;
    for (int i = 0; i < count; i++) {
        if (i == count / 10) initial_kib = get_peak_kib();
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        check_allreduce(comm, i);
        MPI_Comm_free(&comm);
    }

    long growth_kib;
    PMPI_Allreduce(&(long){get_peak_kib() - initial_kib}, &growth_kib, 1, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
    return growth_kib;
}

static long create_and_keep(int max_count)
{
    MPI_Comm *comms = max_count > 0 ? calloc(max_count, sizeof *comms) : nullptr;
    if (!comms) return 0;

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int count = 0;
    for (; count < max_count; count++) {
        if (MPI_Comm_dup(MPI_COMM_WORLD, &comms[count]) != MPI_SUCCESS) break;
        check_allreduce(comms[count], count);
    }

    for (int i = 0; i < count; i += 2) MPI_Comm_free(&comms[i]); /* the others are left to MPI_Finalize */
    free(comms);
    return count;
}

static long reduce_on_intercommunicator(void)
{
    MPI_Comm half, intercommunicator;
    int remote_sum;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - rank % 2, 0, &intercommunicator);
    MPI_Allreduce(&rank, &remote_sum, 1, MPI_INT, MPI_SUM, intercommunicator);
    return remote_sum;
}

int main(int argc, char **argv)
{
    if (argc < 2) return 2;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);

    int count = argc > 2 ? (int)strtol(argv[2], nullptr, 10) : 0;
    long result = 0;
    if (!strcmp(argv[1], "churn")) result = create_and_free(count);
    if (!strcmp(argv[1], "live")) result = create_and_keep(count);
    if (!strcmp(argv[1], "foreign")) result = reduce_on_intercommunicator();

    if (rank == 0) printf("%ld\n", result);
    fflush(stdout);
    MPI_Finalize();
    return 0;
}
