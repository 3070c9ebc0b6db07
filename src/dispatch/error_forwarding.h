/* Bringing the error of a pending operation to its communicator's handler. The native MPI reports the failed wait to
 * the handler of tutti's own communicator, or in MPICH to that of the world. So from the failure until that wait, tutti
 * replaces those handlers with a proxy. */
#pragma once

#include "collectives/call.h"
#include "comm/comm_state.h"

/* Must be called just before the request of an operation on `comm` is made to fail. */
void tutti_failure_expect(tutti_comm_state *comm, tutti_collective collective, tutti_form form);

/* Where a handler may not call MPI, the proxy only returns the error, and the wrappers of the waits then forward it.
 * Those wrappers set the flag. Without them, the native MPI reports the error as it would its own. */
extern bool tutti_waits_are_wrapped;
void tutti_failure_forward(int mpi_error);

/* The latest error that went through tutti's own proxy. MPICH 5 returns success from a call whose handler has returned,
 * so the same wrappers return this instead. MPICH gets that proxy only without threads. */
extern int tutti_handled_error;

/* Returns whether MPI runs with threads, and a request of tutti's has failed or still can. */
bool tutti_failure_is_possible(void);

void tutti_failures_end(void);
