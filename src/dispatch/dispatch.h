/* The entry point of every collective call, from any wrapper. */
#pragma once

#include "autotune/selection_table.h"
#include "collectives/call.h"

typedef struct {
    int error; /* of a call that tutti has handled; the communicator's error handler has been called */
    tutti_dispatch_reason reason;
    tutti_call_timestamps *timestamps; /* of a timed blocking call; otherwise nullptr */

    /* For the report. A Bcast always has its `bytes`. */
    int rank_count;
    double bytes, lower_bound_seconds, start_time;
} tutti_dispatch_result;

typedef enum {
    TUTTI_UNSTARTED,
    TUTTI_IDLE, /* the native MPI gets every call, and none is counted */
    TUTTI_ACTIVE,
    TUTTI_REPORTING,
} tutti_mode;
extern tutti_mode tutti_current_mode;

/* Runs `call` or creates its request, and returns true; or returns false, and the caller gives it to the native MPI.
 * All ranks of the call do the same. */
bool tutti_call_dispatch(const tutti_call *call, tutti_dispatch_result *result);

/* For a call that has returned `mpi_error`, whoever ran it, if it has timestamps or the mode is TUTTI_REPORTING. */
void tutti_call_finish(const tutti_call *call, const tutti_dispatch_result *result, int mpi_error);

/* The body of a wrapper. Sets `mpi_error` from tutti or from the expression `native_call`. The other arguments
 * initialise a tutti_call. */
#define TUTTI_DISPATCH(mpi_error, native_call, ...)                                                                    \
    do {                                                                                                               \
        tutti_mode mode = tutti_current_mode;                                                                          \
        if (mode < TUTTI_ACTIVE) {                                                                                     \
            (mpi_error) = (native_call);                                                                               \
            break;                                                                                                     \
        }                                                                                                              \
        tutti_call call = {__VA_ARGS__};                                                                               \
        tutti_dispatch_result dispatched;                                                                              \
        (mpi_error) = tutti_call_dispatch(&call, &dispatched) ? dispatched.error : (native_call);                      \
        if (dispatched.timestamps || mode == TUTTI_REPORTING) tutti_call_finish(&call, &dispatched, (mpi_error));      \
    } while (0)
