/* A callback from the native MPI's progress loop, which runs inside any MPI call that waits or tests. */
#pragma once

#include "util/base.h"

#include <mpi.h>

/* Returns whether it must be called again. The MPI calls that it makes may re-enter it. */
typedef bool tutti_hook_function(void);

/* Returns whether the native MPI has a hook that works at `thread_level`. If so, the hook will call `function`. */
bool tutti_hook_open(tutti_hook_function *function, int thread_level);

/* Has the function called until it returns false. Does nothing without a hook. Needs the engine's lock. */
void tutti_hook_arm(void);

/* Whether the function may pass `request` to MPI_Testsome. MPICH allows that only once the request is complete. */
bool tutti_hook_may_test(MPI_Request request);

void tutti_hook_close(void);
