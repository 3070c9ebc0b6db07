/* Starting tutti from a collective's wrapper, when a tool in front of tutti has hidden MPI_Init. */
#pragma once

#include "dispatch/dispatch.h"

/* Collective over MPI_COMM_WORLD. */
void tutti_start_late(void);

/* Starts tutti in a blocking call that already waits for all ranks, if it has not started. */
static inline void tutti_start_if_hidden(tutti_collective collective, MPI_Comm comm)
{
    bool synchronizes = collective == TUTTI_BARRIER || collective == TUTTI_ALLREDUCE;
    if (synchronizes && tutti_current_mode == TUTTI_UNSTARTED && comm == MPI_COMM_WORLD) tutti_start_late();
}
