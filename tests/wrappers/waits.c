/* Two ranks. Rank 1 comes late to one call of each kind, so that rank 0 spends time in it. */
#include "report/rendezvous.h"

#include <mpi.h>
#include <unistd.h>

static int rank;

static void delay_late_rank(void)
{
    meet_late_rank(rank == 1, 2);
    if (rank == 1) usleep(40000);
}

static void send_messages(void)
{
    int value = 0;
    MPI_Request request;
    delay_late_rank();
    if (rank == 1) MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    if (rank == 0) MPI_Recv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 0) MPI_Irecv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
    delay_late_rank();
    if (rank == 1) MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    if (rank == 0) MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void use_window_and_file(void)
{
    int *memory;
    MPI_Win window;
    delay_late_rank();
    MPI_Win_allocate(sizeof *memory, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&rank, 1, MPI_INT, !rank, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    MPI_File file;
    delay_late_rank();
    MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, rank * (MPI_Offset)sizeof rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    double start_time = MPI_Wtime();
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    send_messages();
    use_window_and_file();
    MPI_Comm line;
    int neighbor_ranks[2];
    delay_late_rank();
    MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){2}, (int[]){0}, 0, &line);
    delay_late_rank();
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, neighbor_ranks, 1, MPI_INT, line);
    delay_late_rank();
    if (rank == 1) usleep((useconds_t)(2e6 * (MPI_Wtime() - start_time))); /* outweighs any stall so far */
    MPI_Barrier(line);
    MPI_Comm_free(&line);
    return MPI_Finalize();
}
