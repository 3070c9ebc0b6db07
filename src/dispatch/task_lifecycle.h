/* Preparing and destroying a dispatched task, whose stages may be wrapped in the staging of device buffers. */
#pragma once

#include "dispatch/gpu/device_task.h"
#include "dispatch/gpu/native_staging.h"

static inline void tutti_dispatched_task_prepare(tutti_task *task)
{
    tutti_task_prepare(task);
    if (task->device) tutti_device_task_prepare(task);
    if (task->native) task->operation.next_stage = tutti_native_task_next_stage;
}

static inline void tutti_dispatched_task_destroy(tutti_task *task)
{
    if (task->device) tutti_device_task_free(task->device);
    if (task->native) tutti_native_task_free(task->native);
    tutti_task_destroy(task);
}
