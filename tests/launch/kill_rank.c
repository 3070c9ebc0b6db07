/* kill_rank SIGNAL RANK CODE [init|dup|barrier]: RANK raises SIGNAL, before the named call or else after all of them.
 * In the latter case, rank 0 still receives a message from rank 1, and returns CODE. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void raise_before(const char *call, int argc, char **argv)
{
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    const char *selected_call = argc > 4 ? argv[4] : "send";
    if (rank && !strcmp(rank, argv[2]) && !strcmp(call, selected_call)) raise((int)strtol(argv[1], nullptr, 10));
}

int main(int argc, char **argv)
{
    int rank, answer = 42;
    MPI_Comm copy;
    raise_before("init", argc, argv);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    raise_before("dup", argc, argv);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    raise_before("barrier", argc, argv);
    MPI_Barrier(MPI_COMM_WORLD);

    raise_before("send", argc, argv);
    usleep(300000);
    if (rank == 1) MPI_Send(&answer, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    if (rank == 0) MPI_Recv(&answer, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 0) fprintf(stderr, "answer %d, with no line end", answer);
#if OMPI_MAJOR_VERSION < 5 /* from then on, it waits for the lost rank */
    MPI_Finalize();
#endif
    return rank ? 0 : (int)strtol(argv[3], nullptr, 10);
}
