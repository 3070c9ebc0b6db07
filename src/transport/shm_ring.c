/* Setting up a ring set in a shared segment. */
#include "transport/shm_ring.h"

#include "transport/shm_segment.h"

#include <stdlib.h>
#include <unistd.h>

tutti_ring_set tutti_host_rings;
int *tutti_ring_of_rank;
static tutti_shm_mapping mapping;

static bool index_peers(MPI_Comm comm, const int *host_of_rank)
{
    int rank, rank_count;
    PMPI_Comm_rank(comm, &rank);
    PMPI_Comm_size(comm, &rank_count);
    tutti_ring_of_rank = tutti_allocate(rank_count, sizeof *tutti_ring_of_rank);
    if (!tutti_ring_of_rank) return false;

    int peer_count = 0;
    for (int other = 0; other < rank_count; other++) {
        bool is_peer = other != rank && host_of_rank[other] == host_of_rank[rank];
        tutti_ring_of_rank[other] = is_peer ? peer_count : -1;
        if (is_peer) peer_count++;
    }
    return true;
}

/* Maps this rank's own part and the rings that it writes, whose total size does not grow with the number of ranks. The
 * peers' heaps are only read, and for a read fault the kernel maps many pages at once. */
static void prefault_rings(int member_index, size_t part_bytes)
{
    int member_count = tutti_host_rings.member_count;
    size_t ring_stride = tutti_ring_set_get_ring_stride(member_count);
    tutti_shm_segment_prefault((char *)mapping.memory + member_index * part_bytes, part_bytes);
    for (int peer = 0; peer < member_count - 1; peer++)
        tutti_shm_segment_prefault(tutti_host_rings.writers[peer].ring, ring_stride);
}

bool tutti_rings_open(MPI_Comm comm, const int *host_of_rank)
{
    int rank, member_index, member_count;
    MPI_Comm host_comm;
    PMPI_Comm_rank(comm, &rank);
    PMPI_Comm_split(comm, host_of_rank[rank], rank, &host_comm);
    PMPI_Comm_rank(host_comm, &member_index);
    PMPI_Comm_size(host_comm, &member_count);

    size_t page_bytes = (size_t)getpagesize();
    size_t part_bytes = roundup(tutti_ring_set_get_part_bytes(member_count), page_bytes);
    int is_open = tutti_shm_segment_map(&mapping, host_comm, part_bytes) && index_peers(comm, host_of_rank);
    PMPI_Comm_free(&host_comm);
    if (is_open && member_count > 1)
        is_open = tutti_ring_set_init(&tutti_host_rings, mapping.memory, part_bytes, member_count, member_index,
                                      mapping.token);

    PMPI_Allreduce(MPI_IN_PLACE, &is_open, 1, MPI_INT, MPI_LAND, comm);
    if (!is_open)
        tutti_rings_close();
    else if (member_count > 1)
        prefault_rings(member_index, part_bytes);
    return is_open;
}

void tutti_rings_close(void)
{
    tutti_ring_set_destroy(&tutti_host_rings);
    tutti_shm_segment_unmap(&mapping);
    free(tutti_ring_of_rank);
    tutti_ring_of_rank = nullptr;
}
