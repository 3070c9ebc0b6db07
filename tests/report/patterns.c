/* Jobs with a known report. Each argument names a step, and all ranks run the steps in order. */
#include "report/rendezvous.h"

#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

static int rank, rank_count;
static double start_time;
static char send_buffer[1 << 20], receive_buffer[1 << 20];

/* Rank 1 is late by several times the run so far, so it dominates the report on a machine of any speed. */
static void wait_for_late_rank(void)
{
    meet_late_rank(rank == 1, rank_count);
    if (rank == 1) usleep((useconds_t)(1e6 * (0.3 + 4 * (MPI_Wtime() - start_time))));
    MPI_Barrier(MPI_COMM_WORLD); /* the late barrier */
}

/* Ranks 0 and 1 exchange 1 MiB, as do ranks 2 and 3. */
static void exchange_with_partner(void)
{
    MPI_Sendrecv(send_buffer, sizeof send_buffer, MPI_BYTE, rank ^ 1, 0, receive_buffer, sizeof receive_buffer,
                 MPI_BYTE, rank ^ 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Rank 0 sends the last rank three messages of 100 bytes. The blocks of the all-to-all have 4 bytes. */
static void send_short_messages(void)
{
    for (int i = 0; i < 3; i++) {
        if (rank == 0) MPI_Send(send_buffer, 100, MPI_BYTE, rank_count - 1, 0, MPI_COMM_WORLD);
        if (rank == rank_count - 1) MPI_Recv(receive_buffer, 100, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Alltoall(send_buffer, 1, MPI_INT, receive_buffer, 1, MPI_INT, MPI_COMM_WORLD);
}

// NOLINTNEXTLINE(readability-non-const-parameter): an MPI_User_function
static void keep_second_operand(void *, void *, int *, MPI_Datatype *)
{
}

/* Three calls that tutti serves, and one of the same size that it leaves to the native MPI. */
static void reduce_in_two_ways(void)
{
    MPI_Op operation;
    MPI_Op_create(keep_second_operand, true, &operation);
    for (int i = 0; i < 4; i++)
        MPI_Allreduce(send_buffer, receive_buffer, 1, MPI_INT, i < 3 ? MPI_SUM : operation, MPI_COMM_WORLD);
    MPI_Op_free(&operation);
}

static void compute(void)
{
    for (int i = 0; i < 4; i++) {
        clock_t end = clock() + CLOCKS_PER_SEC / 20;
        while (clock() < end) continue;
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

static void mark_regions(void)
{
    MPI_Pcontrol(1, (const char *)8); /* what a register may hold when the program passes no name */
    MPI_Pcontrol(1, "never left");
    MPI_Pcontrol(7);
    for (int i = 0; i < 2; i++) {
        MPI_Pcontrol(1, "<b>solve</b> é");
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Pcontrol(-1, "<b>solve</b> é");
    }

    MPI_Pcontrol(1, "no calls");
    MPI_Pcontrol(-1, "no calls");
    MPI_Pcontrol(-7);
    MPI_Pcontrol(0);
}

/* The barrier is not counted, and ensures that all ranks have written their checkpoints. */
static void flush_checkpoints(void)
{
    MPI_Pcontrol(2);
    PMPI_Barrier(MPI_COMM_WORLD);
}

static void limit_file_size(void)
{
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, 100});
}

static void sleep_forever(void)
{
    if (rank == 0) close(creat("sleeping", 0600));
    for (;;) pause();
}

static void run_step(const char *step)
{
    if (!strcmp(step, "late")) wait_for_late_rank();
    if (!strcmp(step, "exchange")) exchange_with_partner();
    if (!strcmp(step, "messages")) send_short_messages();
    if (!strcmp(step, "reduce")) reduce_in_two_ways();
    if (!strcmp(step, "compute")) compute();
    if (!strcmp(step, "regions")) mark_regions();
    if (!strcmp(step, "flush")) flush_checkpoints();
    if (!strcmp(step, "sync")) PMPI_Barrier(MPI_COMM_WORLD);
    if (!strcmp(step, "limit-file-size")) limit_file_size();
    if (!strcmp(step, "move-output") && rank == 0) rename("output", "moved");
    if (!strcmp(step, "abort") && rank == 1) MPI_Abort(MPI_COMM_WORLD, 3);
    if (!strcmp(step, "crash") && rank == 1) raise(SIGKILL);
    if (!strcmp(step, "sleep")) sleep_forever();
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    start_time = MPI_Wtime();
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);

    for (int i = 1; i < argc; i++) run_step(argv[i]);
    return MPI_Finalize();
}
