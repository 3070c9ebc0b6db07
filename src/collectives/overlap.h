/* Calls whose send and receive buffers overlap. MPI forbids them, but the native MPIs often give the result that
 * separate buffers would, and programs rely on that. Such a call sends from a copy of its input. */
#pragma once

#include "collectives/task.h"

/* For a task with both sides. It compares bounds, so it finds every overlap, and may also return true for sides that
 * are only interleaved. */
bool tutti_task_has_overlap(const tutti_task *task);

/* Replaces the task's send side by a packed copy. False if memory runs out. Needs the engine's lock. */
bool tutti_task_copy_input(tutti_task *task);

/* Undoes that, if it was done. */
void tutti_task_restore_input(tutti_task *task);
