/* MPICH 4.0 over UCX's TCP transport closes a connection by asking the peer to confirm what it was sent. A rank that
 * has all its answers stops listening, and whoever asks it later waits for ever. So the ranks end with an empty message
 * to each other, which makes every rank wait for every other's answer, and by a pause, so that none answers before it
 * asks. */
#include "runtime/finalize_workaround.h"

#include "transport/quirks.h"

#include <mpi.h>
#include <stdlib.h>
#include <time.h>

constexpr int MAX_CONNECTED_RANKS = 256;
constexpr long PAUSE_NANOSECONDS = 50000000;

static bool is_guard_enabled;

/* On a communicator of its own, since the program may have left receives on the world. */
static void exchange_empty_messages(void)
{
    MPI_Comm comm;
    MPI_Request requests[2 * MAX_CONNECTED_RANKS];
    int rank_count;
    PMPI_Comm_size(MPI_COMM_WORLD, &rank_count);
    PMPI_Comm_set_errhandler(MPI_COMM_WORLD, tutti_quirks_get()->errors_return);
    if (PMPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comm) != MPI_SUCCESS) return;
    int peer_count = rank_count <= MAX_CONNECTED_RANKS ? rank_count : 0;
    for (int peer = 0; peer < peer_count; peer++) {
        PMPI_Irecv(nullptr, 0, MPI_BYTE, peer, 0, comm, &requests[2 * peer]);
        PMPI_Isend(nullptr, 0, MPI_BYTE, peer, 0, comm, &requests[2 * peer + 1]);
    }
    for (int i = 0; i < 2 * peer_count; i++) PMPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    PMPI_Comm_free(&comm);
}

static int synchronize_finalize(MPI_Comm, int, void *, void *)
{
    if (!is_guard_enabled) return MPI_SUCCESS;
    exchange_empty_messages();
    nanosleep(&(struct timespec){.tv_nsec = PAUSE_NANOSECONDS}, nullptr);
    return MPI_SUCCESS;
}

void tutti_finalize_prepare(void)
{
    int key;
    if (!tutti_quirks_get()->hangs_in_finalize) return;
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, synchronize_finalize, &key, nullptr);
    PMPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
    PMPI_Comm_free_keyval(&key);
}

void tutti_finalize_guard(void)
{
    is_guard_enabled = true;
}
