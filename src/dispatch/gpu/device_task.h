/* Device buffers in a call that tutti serves. The task's own stages run unchanged, on mirrors, unless all its ranks
 * agree to work on their devices instead (device_ipc.h).
 * `footprint` is nullptr if all buffers of this rank are in host memory. Functions return an MPI error code. */
#pragma once

#include "collectives/task.h"
#include "dispatch/gpu/footprint.h"

/* For a task that tutti has taken, before it is prepared. Sets `task->device` if the task needs one. */
int tutti_device_task_attach(tutti_task *task, const tutti_call *call, const tutti_footprint *footprint);

/* Runs the task of a blocking call that has `task->device` set. Changes `*reason` if IPC has served it. */
int tutti_device_task_run(tutti_task *task, tutti_dispatch_reason *reason);

/* Copies `data` to the device buffer of a Bcast's task, which has been sized but not attached. Blocks. */
int tutti_device_task_write(tutti_task *task, const tutti_call *call, const tutti_footprint *footprint,
                            tutti_span data);

/* Puts itself in front of the `next_stage` of the task's prepared operation. */
void tutti_device_task_prepare(tutti_task *task);

/* Needs no lock once the operation has ended, unless it is persistent. Accepts nullptr. */
void tutti_device_task_free(struct tutti_device_task *device);
