/* Running the inference's rounds over MPI. Rank 0 is the coordinator, and the other ranks are workers. Most rounds
 * involve only the first rank of each host; the others sleep until a round has flows for them. */
#pragma once

#include "probe/control_tree.h"

#include <mpi.h>

/* The ranks that take part in a measurement. */
typedef struct {
    MPI_Comm comm; /* numbers them host by host; MPI_COMM_NULL on other ranks */
    int host_count;
    int *rank_counts;        /* by host */
    int *first_ranks;        /* by host, with one entry past the end */
    bool *is_connected;      /* by rank: whether this rank has had a flow with it */
    tutti_control_node node; /* this rank's */
} tutti_probe_ranks;

typedef struct {
    tutti_network network; /* the first member, so that its callback can cast it to the coordinator */
    const tutti_probe_ranks *ranks;
    double deadline; /* on the clock of tutti_now() */
    FILE *progress;  /* or null */
    int round_count;
} tutti_probe_coordinator;

/* Initializes `network` from the other fields. If `can_overflow` is false, the network sets it once its traffic is seen
 * to use TCP. */
void tutti_ping_pong_start(tutti_probe_coordinator *coordinator, bool can_overflow);

/* Makes the workers return. */
void tutti_ping_pong_stop(tutti_probe_coordinator *coordinator);

/* Takes part in rounds until the coordinator stops. Only the coordinator learns of failures. */
void tutti_ping_pong_run_worker(const tutti_probe_ranks *ranks);

/* A broadcast from rank 0 in which the other ranks sleep, which leaves their CPUs to the ranks that measure. */
void tutti_ping_pong_broadcast(MPI_Comm comm, void *data, int bytes);
