/* The native MPI requests that tutti is waiting for, which are tested together. Needs the engine's lock. */
#pragma once

#include "util/base.h"

#include <mpi.h>

/* Embedded in the structure that waits for a request. */
typedef struct tutti_pending_request {
    /* Set by the owner. It may add requests to the set, but must not remove any. */
    void (*on_complete)(struct tutti_pending_request *pending, int mpi_error);

    MPI_Status status; /* valid in `on_complete` */

    /* Private to the set: */
    int index, mpi_error;
    struct tutti_pending_request *next_completed;
} tutti_pending_request;

/* Takes ownership of `request`. Returns false if memory runs out. */
[[nodiscard]] bool tutti_request_set_add(tutti_pending_request *pending, MPI_Request request);

/* Returns ownership of a request whose `on_complete` has not been called. */
MPI_Request tutti_request_set_remove(tutti_pending_request *pending);

/* Calls `on_complete` for the completed requests, and returns whether there were any. If there are none, it drives the
 * native MPI's progress, unless `from_hook` is set and the native MPI forbids that in its hook. */
bool tutti_request_set_poll(bool from_hook);

/* Frees the set's memory. */
void tutti_request_set_clear(void);
