/* print_placement [DISTANCE [OTHER]]: each rank exchanges a megabyte with the one whose number differs by DISTANCE, a
 * power of two, and many empty messages with the one whose number differs by OTHER. Then rank 0 prints, for each rank,
 * its host and the lowest rank that MPI lets it share memory with. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

constexpr int MESSAGE_BYTES = 1 << 20;
constexpr int EMPTY_MESSAGE_COUNT = 50;
constexpr int MAX_RANKS = 16;
constexpr int ENTRY_BYTES = 96;

static int find_lowest_local_rank(int rank)
{
    MPI_Comm local_comm;
    int lowest_rank;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &local_comm);
    MPI_Allreduce(&rank, &lowest_rank, 1, MPI_INT, MPI_MIN, local_comm);
    MPI_Comm_free(&local_comm);
    return lowest_rank;
}

int main(int argc, char **argv)
{
    int rank, rank_count;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);

    static char message[MESSAGE_BYTES];
    int peer = argc > 1 ? rank ^ (int)strtol(argv[1], nullptr, 10) : MPI_PROC_NULL;
    MPI_Sendrecv_replace(message, MESSAGE_BYTES, MPI_BYTE, peer, 0, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    int other = argc > 2 ? rank ^ (int)strtol(argv[2], nullptr, 10) : rank;
    for (int i = 0; other != rank && i < EMPTY_MESSAGE_COUNT; i++)
        MPI_Sendrecv_replace(message, 0, MPI_BYTE, other, 0, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    char host[64] = "", entry[ENTRY_BYTES] = "";
    gethostname(host, sizeof host - 1);
    snprintf(entry, sizeof entry, "%s/%d", host, find_lowest_local_rank(rank));

    static char entries[MAX_RANKS][ENTRY_BYTES];
    MPI_Gather(entry, ENTRY_BYTES, MPI_CHAR, entries, ENTRY_BYTES, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (rank == 0) {
        fputs("where:", stdout);
        for (int i = 0; i < rank_count; i++) printf(" %s", entries[i]);
        putchar('\n');
    }
    return MPI_Finalize();
}
