/* Device buffers in a call that the native MPI serves but could not access: it is given their mirrors. */
#pragma once

#include "collectives/task.h"
#include "dispatch/gpu/footprint.h"

/* Whether the native MPI must not be given the device buffers of this call. Local; ranks may differ. */
bool tutti_native_needs_staging(const tutti_call *call);

/* Makes the call, or its request, and returns an MPI error code. Sets `*is_reported` if that came from the native MPI,
 * which has then called the error handler. A non-blocking call waits for its downloads, since it must start in order.
 */
int tutti_native_call_staged(const tutti_call *call, tutti_comm_state *comm, const tutti_footprint *footprint,
                             bool *is_reported);

/* For the request's task, which has `native` set and nothing to plan. */

/* Without the engine's lock: downloads the buffers of a persistent request, and starts the native one. */
void tutti_native_task_start(struct tutti_native_task *native);

/* The operation's `next_stage`: waits for the native request, and uploads the results. */
tutti_stage_status tutti_native_task_next_stage(tutti_operation *operation);

/* Needs the engine's lock. Accepts nullptr. */
void tutti_native_task_free(struct tutti_native_task *native);
