/* Sends in every way that is recorded, on three or more ranks. Each rank counts what it has sent, and
 * writes it to expected.RANK: a line of bytes and messages for each rank of the world. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

constexpr int MAX_RANKS = 16;
constexpr int BUFFER_LENGTH = 1 << 15;

static _Atomic long expected_bytes[MAX_RANKS], expected_message_counts[MAX_RANKS];
static int send_buffer[BUFFER_LENGTH], receive_buffer[BUFFER_LENGTH], world_rank, rank_count;

/* The ranks in reverse, so that a missing translation shows. */
static MPI_Comm reversed;
static int rank, next, previous;

static void expect_message(int to, long message_bytes)
{
    if (to == rank) return;

    int row = rank_count - 1 - to;
    if (row < 0 || row >= MAX_RANKS) abort();
    expected_bytes[row] += message_bytes;
    expected_message_counts[row]++;
}

/* Returns once all ranks have posted their receives, as ready mode demands. */
static MPI_Request post_receive(int count)
{
    MPI_Request request;
    MPI_Irecv(receive_buffer, count, MPI_INT, previous, 0, reversed, &request);
    MPI_Barrier(reversed);
    expect_message(next, 4L * count);
    return request;
}

static void send_in_all_modes(void)
{
    typeof(&MPI_Send) blocking[] = {MPI_Send, MPI_Bsend, MPI_Ssend, MPI_Rsend};
    typeof(&MPI_Isend) nonblocking[] = {MPI_Isend, MPI_Ibsend, MPI_Issend, MPI_Irsend};
    typeof(&MPI_Isend) persistent[] = {MPI_Send_init, MPI_Bsend_init, MPI_Ssend_init, MPI_Rsend_init};
    for (int mode = 0; mode < 4; mode++) {
        MPI_Request receive = post_receive(mode), send;
        blocking[mode](send_buffer, mode, MPI_INT, next, 0, reversed);
        MPI_Wait(&receive, MPI_STATUS_IGNORE);

        receive = post_receive(10 + mode);
        nonblocking[mode](send_buffer, 10 + mode, MPI_INT, next, 0, reversed, &send);
        MPI_Wait(&receive, MPI_STATUS_IGNORE);
        MPI_Wait(&send, MPI_STATUS_IGNORE);

        persistent[mode](send_buffer, 100 + mode, MPI_INT, next, 0, reversed, &send);
        for (int start = 0; start < 3; start++) {
            receive = post_receive(100 + mode);
            if (start == 0)
                MPI_Startall(1, &send);
            else
                MPI_Start(&send);
            MPI_Wait(&receive, MPI_STATUS_IGNORE);
            MPI_Wait(&send, MPI_STATUS_IGNORE);
        }
        MPI_Request_free(&send);
    }

    MPI_Sendrecv_replace(receive_buffer, 7, MPI_INT, previous, 0, next, 0, reversed, MPI_STATUS_IGNORE);
    expect_message(previous, 28);
    MPI_Send(send_buffer, 5, MPI_INT, MPI_PROC_NULL, 0, reversed);
}

/* A buffered send is restarted while it is still under way, and then its handle is reused for a receive. */
static void restart_persistent_requests(void)
{
    MPI_Request request;
    MPI_Bsend_init(send_buffer, BUFFER_LENGTH, MPI_INT, next, 0, reversed, &request);
    for (int start = 0; start < 4; start++) {
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        expect_message(next, sizeof send_buffer);
    }
    MPI_Request_free(&request);

    MPI_Recv_init(receive_buffer, BUFFER_LENGTH, MPI_INT, previous, 0, reversed, &request);
    for (int start = 0; start < 4; start++) {
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&request);
}

static void send_to_all(void)
{
    int counts[MAX_RANKS], offsets[MAX_RANKS];
    MPI_Datatype types[MAX_RANKS], gapped;
    MPI_Request request;
    MPI_Type_vector(2, 1, 3, MPI_INT, &gapped);
    MPI_Type_commit(&gapped);

    for (int to = 0; to < rank_count; to++) {
        counts[to] = (rank + to) % 3;
        offsets[to] = 64 * to;
        types[to] = (rank + to) % 2 ? gapped : MPI_INT;
        expect_message(to, 24);
        expect_message(to, 20);
        if (counts[to] == 0) continue;

        long type_bytes = types[to] == gapped ? 8 : 4;
        expect_message(to, 4L * counts[to]);
        expect_message(to, type_bytes * counts[to]);
    }

    MPI_Alltoall(send_buffer, 3, gapped, receive_buffer, 6, MPI_INT, reversed);
    MPI_Ialltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, receive_buffer, 5, MPI_INT, reversed, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Alltoallv(MPI_IN_PLACE, nullptr, nullptr, MPI_DATATYPE_NULL, receive_buffer, counts, offsets, MPI_INT,
                  reversed);
    MPI_Alltoallw(send_buffer, counts, offsets, types, receive_buffer, counts, offsets, types, reversed);
    MPI_Type_free(&gapped);
}

static void send_to_neighbors(void)
{
    MPI_Comm line, ring;
    MPI_Cart_create(reversed, 1, &rank_count, (int[]){0}, 0, &line);
    MPI_Neighbor_alltoallv(send_buffer, (int[]){1, 2}, (int[]){0, 1}, MPI_INT, receive_buffer, (int[]){2, 1},
                           (int[]){0, 2}, MPI_INT, line);
    if (rank > 0) expect_message(previous, 4);
    if (rank < rank_count - 1) expect_message(next, 8);

    MPI_Dist_graph_create_adjacent(reversed, 1, &previous, send_buffer, 1, &next, send_buffer, MPI_INFO_NULL, 0, &ring);
    MPI_Neighbor_allgatherv(send_buffer, 9, MPI_INT, receive_buffer, (int[]){9}, (int[]){0}, MPI_INT, ring);
    expect_message(next, 36);

    MPI_Comm_free(&line);
    MPI_Comm_free(&ring);
}

/* The intercommunicator is between rank 0 and all others. */
static void send_over_intercommunicator(void)
{
    MPI_Comm local_group, intercommunicator;
    MPI_Comm_split(reversed, rank > 0, rank, &local_group);
    MPI_Intercomm_create(local_group, 0, reversed, rank == 0 ? 1 : 0, 1, &intercommunicator);
    MPI_Alltoall(send_buffer, 2, MPI_INT, receive_buffer, 2, MPI_INT, intercommunicator);
    for (int to = 0; to < rank_count; to++)
        if ((to == 0) != (rank == 0)) expect_message(to, 8);

    if (rank == 0) {
        MPI_Send(send_buffer, 1, MPI_INT, 1, 0, intercommunicator);
        expect_message(2, 4);
    }
    if (rank == 2) MPI_Recv(receive_buffer, 1, MPI_INT, 0, 0, intercommunicator, MPI_STATUS_IGNORE);
    MPI_Comm_free(&intercommunicator);
    MPI_Comm_free(&local_group);
}

static void send_with_mpi_4_calls(void)
{
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    MPI_Request requests[3];
    MPI_Alltoall_init(send_buffer, 5, MPI_INT, receive_buffer, 5, MPI_INT, reversed, MPI_INFO_NULL, requests);
    for (int to = 0; to < rank_count; to++) expect_message(to, 20);
    MPI_Psend_init(send_buffer, 2, 3, MPI_INT, next, 0, reversed, MPI_INFO_NULL, requests + 1);
    MPI_Precv_init(receive_buffer + BUFFER_LENGTH / 2, 2, 3, MPI_INT, previous, 0, reversed, MPI_INFO_NULL,
                   requests + 2);
    for (int i = 0; i < 3; i++) MPI_Start(requests + i);
    MPI_Pready_range(0, 1, requests[1]);
    for (int i = 0; i < 3; i++) MPI_Wait(requests + i, MPI_STATUS_IGNORE);
    for (int i = 0; i < 3; i++) MPI_Request_free(requests + i);
    expect_message(next, 24);

    MPI_Isendrecv(send_buffer, 7, MPI_INT, next, 0, receive_buffer, 7, MPI_INT, previous, 0, reversed, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    expect_message(next, 28);
#endif
#if MPI_VERSION >= 4
    MPI_Count counts[MAX_RANKS];
    MPI_Aint offsets[MAX_RANKS];
    for (int to = 0; to < rank_count; to++) {
        counts[to] = rank + to;
        offsets[to] = 64L * to;
        expect_message(to, 4 * counts[to]);
    }

    MPI_Alltoallv_init_c(send_buffer, counts, offsets, MPI_INT, receive_buffer, counts, offsets, MPI_INT, reversed,
                         MPI_INFO_NULL, requests);
    MPI_Start(requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    MPI_Request_free(requests);

    MPI_Sendrecv_c(send_buffer, 11, MPI_INT, next, 0, receive_buffer, 11, MPI_INT, previous, 0, reversed,
                   MPI_STATUS_IGNORE);
    expect_message(next, 44);
#endif
}

static void *send_from_thread(void *comm)
{
    for (int i = 0, received; i < 50; i++) {
        MPI_Sendrecv(send_buffer, 1, MPI_INT, next, 0, &received, 1, MPI_INT, previous, 0, *(MPI_Comm *)comm,
                     MPI_STATUS_IGNORE);
        expect_message(next, 4);
    }
    return nullptr;
}

static void send_from_threads(void)
{
    MPI_Comm duplicate;
    pthread_t other_thread;
    MPI_Comm_dup(reversed, &duplicate);
    pthread_create(&other_thread, nullptr, send_from_thread, &duplicate);
    send_from_thread(&duplicate);
    pthread_join(other_thread, nullptr);
    MPI_Comm_free(&duplicate);
}

int main(int argc, char **argv)
{
    static char buffer[8 * sizeof send_buffer];
    int thread_level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &thread_level);
    MPI_Buffer_attach(buffer, sizeof buffer);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);

    rank = rank_count - 1 - world_rank;
    next = (rank + 1) % rank_count;
    previous = (rank + rank_count - 1) % rank_count;
    MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &reversed);

    send_in_all_modes();
    restart_persistent_requests();
    send_to_all();
    send_to_neighbors();
    send_over_intercommunicator();
    send_with_mpi_4_calls();
    send_from_threads();
    MPI_Finalize();

    char path[32];
    snprintf(path, sizeof path, "expected.%d", world_rank);
    FILE *file = fopen(path, "w");
    if (!file) return EXIT_FAILURE;

    for (int to = 0; to < rank_count; to++) fprintf(file, "%ld %ld\n", expected_bytes[to], expected_message_counts[to]);
    return fclose(file) ? EXIT_FAILURE : EXIT_SUCCESS;
}
