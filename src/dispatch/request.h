/* Non-blocking and persistent calls. The program gets a real request of the native MPI: a receive from this rank
 * itself, whose message is sent when the operation ends. So it can wait and test in any way, and in mixed arrays. */
#pragma once

#include "collectives/task.h"

/* Takes ownership of `task`, also on failure, and starts it unless it is persistent. Sets the exit time in
 * `timestamps`, which may be nullptr, when it has succeeded. Returns an MPI error code. */
int tutti_request_create(tutti_task *task, tutti_form form, tutti_call_timestamps *timestamps, MPI_Request *handle);

/* The number of tutti's persistent requests. While it is zero, the next three functions have nothing to do. */
extern atomic_int tutti_persistent_request_count;

/* These two bracket each forwarded call that starts requests. A call may pass several wrappers, of which the outermost
 * begins tutti's operations. `count` is zero if the native MPI has failed. */
void tutti_requests_enter_start(void);
void tutti_requests_leave_start(int count, MPI_Request *handles);

/* Must be called before the native MPI frees `handle`. Handles other than tutti's are ignored. */
void tutti_request_forget(MPI_Request handle);

void tutti_requests_end(void);
