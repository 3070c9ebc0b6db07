/* A long call within a host, done by copies and kernels on the ranks' scratch buffers (device/scratch.h).
 * It opens with a vote in which every rank takes part, whatever its memory. Unless all can, the task's own stages run.
 * Both ways give the same bits. */
#pragma once

#include "collectives/task.h"
#include "dispatch/gpu/staging.h"

typedef struct tutti_device_ipc tutti_device_ipc;

/* Whether the ranks vote in this call. Rests only on what they share, and must be asked once for each served call. */
bool tutti_device_ipc_is_due(const tutti_task *task, const tutti_call *call);

/* For free(). nullptr if memory runs out. */
[[nodiscard]] tutti_device_ipc *tutti_device_ipc_create(const tutti_task *task, const tutti_call *call);

/* These two need the engine's lock. `staging` is nullptr for host buffers; otherwise its round is ordered. */
void tutti_device_ipc_begin(tutti_device_ipc *ipc, tutti_task *task, tutti_staging *staging);
tutti_stage_status tutti_device_ipc_next_stage(tutti_device_ipc *ipc);

/* Once there is no next stage, and the operation has not failed. The answer is the same on all ranks. */
bool tutti_device_ipc_has_result(const tutti_device_ipc *ipc);

/* After a blocking call, so at the same point on all ranks: makes votes rarer while none has ever been won. */
void tutti_device_ipc_update_backoff(const tutti_device_ipc *ipc);
