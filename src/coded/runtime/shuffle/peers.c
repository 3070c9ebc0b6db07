/* Sets up the ranks of a shuffle, and checks that they agree. */
#include "coded/runtime/shuffle/peers.h"

#include "util/assertion.h"

#include <stdlib.h>
#include <string.h>
#include <tutti/shuffle.h>

static tutti_status create_single_host_layout(tutti_peers *peers, tutti_error *error)
{
    tutti_vertex host = {.name = "host", .parent = -1, .is_host = true};
    int *vertex_of_rank = tutti_allocate(peers->rank_count, sizeof(int));
    if (!vertex_of_rank) return tutti_fail_memory(error);

    tutti_cluster cluster = {.vertices = &host, .vertex_count = 1};
    tutti_status status = tutti_layout_create(&peers->layout, &cluster, vertex_of_rank, peers->rank_count, error);
    free(vertex_of_rank);
    return status;
}

tutti_status tutti_peers_create(tutti_peers *peers, MPI_Comm comm, tutti_error *error)
{
    *peers = (tutti_peers){.comm = MPI_COMM_NULL};
    int is_inter = 0;
    if (comm == MPI_COMM_NULL || MPI_Comm_test_inter(comm, &is_inter) || is_inter)
        return tutti_fail(error, TUTTI_INVALID, "a shuffle needs an intracommunicator");

    if (MPI_Comm_dup(comm, &peers->comm)) return tutti_fail(error, TUTTI_MPI, "cannot copy the communicator");
    MPI_Comm_set_errhandler(peers->comm, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(comm, &peers->rank);
    MPI_Comm_size(comm, &peers->rank_count);

    tutti_status status = tutti_comm_create_layout(comm, &peers->layout, error);
    if (status == TUTTI_INVALID) status = create_single_host_layout(peers, error);
    peers->loads =
        tutti_allocate(peers->layout.node_count + peers->rank_count, TUTTI_ROUTE_SERVER * sizeof *peers->loads);
    if (!status && !peers->loads) status = tutti_fail_memory(error);
    return tutti_status_agree(peers->comm, status, error);
}

void tutti_peers_free(tutti_peers *peers)
{
    if (peers->comm != MPI_COMM_NULL) MPI_Comm_free(&peers->comm);
    tutti_layout_free(&peers->layout);
    free(peers->loads);
}

int tutti_peers_get_distance(const tutti_peers *peers, int source_rank, int destination_rank)
{
    /* A parent has a higher index than its children, so the lower node is never the common ancestor. */
    int a = peers->layout.host_of[source_rank];
    int b = peers->layout.host_of[destination_rank];
    int link_count = 0;
    while (a != b) {
        int *lower = a < b ? &a : &b;
        *lower = peers->layout.node[*lower].parent;
        link_count++;
    }
    return link_count;
}

double tutti_peers_get_rate(const tutti_peers *peers, int source_rank, int destination_rank)
{
    return tutti_layout_get_path(&peers->layout, peers->layout.host_of[source_rank],
                                 peers->layout.host_of[destination_rank])
        .rate;
}

int tutti_peers_find_mismatch(const tutti_peers *peers, tutti_replica_hash *hashes, int count)
{
    MPI_Allreduce(MPI_IN_PLACE, hashes, 2 * count, MPI_UINT64_T, MPI_BOR, peers->comm);
    for (int i = 0; i < count; i++)
        if (hashes[i].ones & hashes[i].zeros) return i;
    return -1;
}

tutti_status tutti_peers_check_equal(const tutti_peers *peers, const uint64_t *values, int count,
                                     const char *description, tutti_error *error)
{
    uint64_t root_values[8];
    TUTTI_ASSERT(count <= TUTTI_COUNT(root_values));
    memcpy(root_values, values, count * sizeof *values);
    MPI_Bcast(root_values, count, MPI_UINT64_T, 0, peers->comm);

    bool is_equal = !memcmp(root_values, values, count * sizeof *values);
    tutti_status status = TUTTI_OK;
    if (!is_equal) status = tutti_fail(error, TUTTI_INVALID, "all ranks must pass the same %s", description);
    return tutti_status_agree(peers->comm, status, error);
}
