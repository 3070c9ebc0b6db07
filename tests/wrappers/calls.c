/* Usage: calls [LATE_RANK]
 * Calls every collective, from every root, in place and from MPI_BOTTOM, and checks the results. calls.F90 and calls.py
 * make the same calls in the same order, so one job can mix them. With WIDE, these are the large-count functions. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#if defined WIDE && MPI_VERSION >= 4
#define WRAPPER(name) MPI_##name##_c
static MPI_Count counts[8];
static MPI_Aint offsets[8], reversed_offsets[8];
#else
#define WRAPPER(name) MPI_##name
static int counts[8], offsets[8], reversed_offsets[8];
#endif

enum { MAX_RANKS = 8, BLOCK_LENGTH = 4 }; /* tests also compile this file with the default options of mpicc */
typedef int block[BLOCK_LENGTH];

static int rank, rank_count;
static MPI_Comm comm;
static block send_blocks[MAX_RANKS], receive_blocks[MAX_RANKS];

/* The values of the block from rank `from` to rank `to` count up from this one. */
static int get_first_value(int from, int to)
{
    return 100 * from + 10 * to;
}

static void expect_block(const char *call, int index, int value, int step)
{
    for (int i = 0; i < BLOCK_LENGTH; i++) {
        if (receive_blocks[index][i] != value + step * i) {
            fprintf(stderr, "%s is wrong on rank %d\n", call, rank);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
        receive_blocks[index][i] = -1;
    }
}

static void expect_sum(const char *call, int to)
{
    expect_block(call, 0, (get_first_value(0, to) + get_first_value(rank_count - 1, to)) * rank_count / 2, rank_count);
}

static void expect_all(const char *call, int to, int reversed)
{
    for (int from = 0; from < rank_count; from++)
        expect_block(call, reversed ? rank_count - 1 - from : from, get_first_value(from, to), 1);
}

static void add_integers(void *from, void *into, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++) ((int *)into)[i] += ((int *)from)[i];
}

static void call_rooted(int root, MPI_Datatype absolute_type)
{
    memcpy(receive_blocks, send_blocks, sizeof(block));
    WRAPPER(Bcast)(receive_blocks, BLOCK_LENGTH, MPI_INTEGER, root, comm);
    expect_block("bcast", 0, get_first_value(root, 0), 1);

    memcpy(receive_blocks, send_blocks, sizeof(block));
    WRAPPER(Bcast)(MPI_BOTTOM, 1, absolute_type, root, comm);
    expect_block("bcast from the bottom", 0, get_first_value(root, 0), 1);

    WRAPPER(Reduce)(send_blocks, receive_blocks, BLOCK_LENGTH, MPI_INTEGER, MPI_SUM, root, comm);
    if (rank == root) expect_sum("reduce", 0);

    WRAPPER(Gather)(send_blocks[root], BLOCK_LENGTH, MPI_INTEGER, receive_blocks, BLOCK_LENGTH, MPI_INTEGER, root,
                    comm);
    if (rank == root) expect_all("gather", root, 0);

    WRAPPER(Gatherv)(send_blocks[root], BLOCK_LENGTH, MPI_INTEGER, receive_blocks, counts, reversed_offsets,
                     MPI_INTEGER, root, comm);
    if (rank == root) expect_all("gatherv", root, 1);

    WRAPPER(Scatter)(send_blocks, BLOCK_LENGTH, MPI_INTEGER, rank == root ? MPI_IN_PLACE : receive_blocks, BLOCK_LENGTH,
                     MPI_INTEGER, root, comm);
    if (rank != root) expect_block("scatter in place", 0, get_first_value(root, rank), 1);

    WRAPPER(Scatterv)(send_blocks, counts, reversed_offsets, MPI_INTEGER, receive_blocks, BLOCK_LENGTH, MPI_INTEGER,
                      root, comm);
    expect_block("scatterv", 0, get_first_value(root, rank_count - 1 - rank), 1);
}

static void call_rootless(MPI_Op user_sum)
{
    WRAPPER(Allreduce)(send_blocks, receive_blocks, BLOCK_LENGTH, MPI_INTEGER, user_sum, comm);
    expect_sum("allreduce", 0);

    memcpy(receive_blocks, send_blocks, sizeof(block));
    WRAPPER(Allreduce)(MPI_IN_PLACE, receive_blocks, BLOCK_LENGTH, MPI_INTEGER, MPI_SUM, comm);
    expect_sum("allreduce in place", 0);

    memcpy(receive_blocks[rank], send_blocks, sizeof(block));
    WRAPPER(Allgather)(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, receive_blocks, BLOCK_LENGTH, MPI_INTEGER, comm);
    expect_all("allgather in place", 0, 0);

    WRAPPER(Allgatherv)(send_blocks, BLOCK_LENGTH, MPI_INTEGER, receive_blocks, counts, reversed_offsets, MPI_INTEGER,
                        comm);
    expect_all("allgatherv", 0, 1);

    WRAPPER(Reduce_scatter_block)(send_blocks, receive_blocks, BLOCK_LENGTH, MPI_INTEGER, MPI_SUM, comm);
    expect_sum("reduce_scatter_block", rank);

    WRAPPER(Reduce_scatter)(send_blocks, receive_blocks, counts, MPI_INTEGER, MPI_SUM, comm);
    expect_sum("reduce_scatter", rank);

    WRAPPER(Scan)(send_blocks, receive_blocks, BLOCK_LENGTH, MPI_INTEGER, MPI_SUM, comm);
    expect_block("scan", 0, get_first_value(rank, 0) * (rank + 1) / 2, rank + 1);

    WRAPPER(Exscan)(send_blocks, receive_blocks, BLOCK_LENGTH, MPI_INTEGER, MPI_SUM, comm);
    if (rank > 0) expect_block("exscan", 0, get_first_value(rank - 1, 0) * rank / 2, rank);

    WRAPPER(Alltoall)(send_blocks, BLOCK_LENGTH, MPI_INTEGER, receive_blocks, BLOCK_LENGTH, MPI_INTEGER, comm);
    expect_all("alltoall", rank, 0);

    WRAPPER(Alltoallv)(send_blocks, counts, offsets, MPI_INTEGER, receive_blocks, counts, reversed_offsets, MPI_INTEGER,
                       comm);
    expect_all("alltoallv", rank, 1);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &rank_count);
    if (rank_count > MAX_RANKS) MPI_Abort(comm, 2);

    for (int to = 0; to < rank_count; to++) {
        counts[to] = BLOCK_LENGTH;
        offsets[to] = to * BLOCK_LENGTH;
        reversed_offsets[to] = (rank_count - 1 - to) * BLOCK_LENGTH;
        for (int i = 0; i < BLOCK_LENGTH; i++) send_blocks[to][i] = get_first_value(rank, to) + i;
    }

    MPI_Aint address;
    MPI_Datatype absolute_type;
    MPI_Op user_sum;
    MPI_Get_address(receive_blocks, &address);
    MPI_Type_create_hindexed(1, (int[]){BLOCK_LENGTH}, &address, MPI_INTEGER, &absolute_type);
    MPI_Type_commit(&absolute_type);
    MPI_Op_create(add_integers, 1, &user_sum);

    if (argc > 1 && rank == strtol(argv[1], NULL, 10)) sleep(1);
    MPI_Barrier(MPI_COMM_WORLD);
    call_rootless(user_sum);
    for (int root = 0; root < rank_count; root++) call_rooted(root, absolute_type);

    MPI_Op_free(&user_sum);
    MPI_Type_free(&absolute_type);

    /* The report must still be written to the original working directory. */
    mkdir("elsewhere", 0700);
    if (chdir("elsewhere")) MPI_Abort(comm, 2);
    MPI_Finalize();
    return 0;
}
