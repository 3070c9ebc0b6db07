/* Low priority for the redundant blocks of a matrix product. On a host with more workers than CPUs, they take CPU time
 * from the blocks that are needed, so they wait for an idle CPU. Elsewhere they start at once. */
#pragma once

#include <mpi.h>

typedef struct {
    bool is_enabled;
    double deadline; /* from then on the next slice runs in any case, so that other programs cannot starve it */
} tutti_throttle;

/* Collective over a team's communicator. */
tutti_throttle tutti_throttle_create(MPI_Comm comm);

bool tutti_throttle_should_wait(const tutti_throttle *throttle);

/* Call it after a slice that began at `start`. */
void tutti_throttle_record_slice(tutti_throttle *throttle, double start);
