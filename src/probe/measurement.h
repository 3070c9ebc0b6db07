/* The inputs and results of discovering a job's cluster. */
#pragma once

#include "topology/cluster.h"
#include "transport/consensus.h"
#include "util/settings.h"

#include <stdio.h>

typedef struct {
    MPI_Comm comm; /* all ranks of the job; reserved for the measurement while it runs */
    const tutti_settings *settings;
    bool is_requested; /* by the user: ignore the cache, and overflow buffers on any transport */
    FILE *progress;    /* or null */

    /* Results. */
    int rank, rank_count;
    tutti_cluster cluster;
    int *vertex_of_rank;
    uint64_t cache_key; /* on rank 0, if the network was measured */
} tutti_measurement;
