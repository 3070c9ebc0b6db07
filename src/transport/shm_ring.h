/* The rings between the ranks of this host. Using them needs the engine's lock. */
#pragma once

#include "transport/ring_set.h"

#include <mpi.h>

/* Has no members if this rank shares memory with no other. */
extern tutti_ring_set tutti_host_rings;

/* By rank in the communicator of tutti_rings_open: its peer index in tutti_host_rings, or -1 if it has none. nullptr
 * without shared memory. */
extern int *tutti_ring_of_rank;

/* Collective. Maps one segment on each host; `host_of_rank` is equal for the ranks of a host. Returns whether that
 * worked on all hosts. The segment never has a name, so a crash cannot leave it behind. */
bool tutti_rings_open(MPI_Comm comm, const int *host_of_rank);
void tutti_rings_close(void);

/* The number of ranks that share memory with this one, including itself. */
static inline int tutti_ring_get_count(void)
{
    return MAX(tutti_host_rings.member_count, 1);
}
