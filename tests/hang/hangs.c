/* Four ranks hang in the way that the first argument names. hangs.F90 and hangs.py do the same, and diagnosis.py finds
 * each call's line by its "@" label. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int rank, value;

static void sleep_forever(void)
{
    for (;;) pause();
}

static void hang_in_collective(const char *kind)
{
    if (!strcmp(kind, "missing")) {
        MPI_Barrier(MPI_COMM_WORLD); // @before_computing
        if (rank == 2) sleep_forever();
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); // @missing
    } else if (!strcmp(kind, "mismatch")) {
        if (rank == 0)
            MPI_Barrier(MPI_COMM_WORLD); // @mismatch_barrier
        else
            MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); // @mismatch_allreduce
    } else if (!strcmp(kind, "roots")) {
        MPI_Bcast(&value, 1, MPI_INT, rank == 0, MPI_COMM_WORLD); // @roots
    } else if (!strcmp(kind, "finalized")) {
        MPI_Comm half;
        MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
        if (rank != 3) MPI_Barrier(half); // @finalized
        MPI_Comm_free(&half);
    } else if (!strcmp(kind, "stopped")) {
        if (rank == 1) raise(SIGSTOP);
        MPI_Barrier(MPI_COMM_WORLD); // @stopped
    }
}

static void hang_in_message(const char *kind)
{
    if (!strcmp(kind, "receives")) {
        MPI_Recv(&value, 1, MPI_INT, (rank + 1) % 4, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // @receives
    } else if (!strcmp(kind, "sends")) {
        if (rank >= 2) MPI_Ssend(&value, 1, MPI_INT, 5 - rank, 7, MPI_COMM_WORLD); // @sends
        MPI_Barrier(MPI_COMM_WORLD);                                               // @sends_barrier
    } else if (!strcmp(kind, "tags")) {
        if (rank == 0) MPI_Ssend(&value, 1, MPI_INT, 1, 7, MPI_COMM_WORLD);                   // @tags_send
        if (rank == 1) MPI_Recv(&value, 1, MPI_INT, 0, 8, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // @tags_receive
    } else if (!strcmp(kind, "wildcard")) {
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // @wildcard
    } else if (!strcmp(kind, "dead")) {
        if (rank == 3) raise(SIGKILL);
        MPI_Recv(&value, 1, MPI_INT, 3, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // @dead
    }
}

static void hang_in_request(const char *kind)
{
    MPI_Request request;
    if (!strcmp(kind, "waits")) {
        MPI_Comm reversed;
        MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
        if (rank < 2) return;

        MPI_Irecv(&value, 1, MPI_INT, rank - 2, 7, reversed, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE); // @waits
    } else if (!strcmp(kind, "polling") && rank == 1) {
        MPI_Irecv(&value, 1, MPI_INT, 2, 7, MPI_COMM_WORLD, &request);
        for (int is_complete = 0; !is_complete;) MPI_Test(&request, &is_complete, MPI_STATUS_IGNORE); // @polling
    }
}

/* Not a hang: rank 0 computes until each of the files "first" and "second" exists, and the job then ends. */
static void compute_twice(void)
{
    static const char *const paths[] = {"first", "second"};
    for (int i = 0; i < 2; i++) {
        while (rank == 0 && access(paths[i], F_OK)) usleep(10000);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    if (rank == 0) puts("done");
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    hang_in_collective(argv[1]);
    hang_in_message(argv[1]);
    hang_in_request(argv[1]);
    if (!strcmp(argv[1], "computing")) compute_twice();
    MPI_Finalize(); // @finalize
    return 0;
}
