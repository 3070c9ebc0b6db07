/* Deciding whether tutti or the native MPI runs a call, and with which algorithm. */
#pragma once

#include "collectives/task.h"

/* Describes the call's buffers in `task`. Returns TUTTI_HANDLED, or why the native MPI gets the call. This is local and
 * changes no shared state, since one rank may make an invalid or empty call alone. If the call cannot run at all, also
 * sets `*mpi_error`. */
tutti_dispatch_reason tutti_task_screen(tutti_task *task, const tutti_call *call, int *mpi_error);

/* For a task that has passed screening: classifies the call, syncs if that is due, selects the algorithm, and counts
 * the call. Returns as tutti_task_screen does, and the same on all ranks. Collective for a blocking call that may wait
 * for all ranks, and otherwise local. */
tutti_dispatch_reason tutti_task_select(tutti_task *task, const tutti_call *call, tutti_selection *selection,
                                        int *mpi_error);

/* Returns the predicted time of the task, with which a sample of its class is compared. */
double tutti_task_predict_seconds(const tutti_task *task, const tutti_selection *selection);
