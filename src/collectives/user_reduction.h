/* Long blocking Reduces and Allreduces with an operation of the program's. These functions take the place of the
 * family's for such a call. Timing never selects the library or the algorithm, since that would change the order. */
#pragma once

#include "collectives/task.h"

/* For a task whose buffers are described, and whose operation has no kernel. Sets `task->user_operation` if it returns
 * TUTTI_HANDLED. */
tutti_dispatch_reason tutti_user_reduction_describe(tutti_task *task, const tutti_call *call, int *mpi_error);

/* May wait for all ranks. */
bool tutti_user_reduction_classify(tutti_task *task, const tutti_call *call, tutti_selection_key *key);

bool tutti_user_reduction_bind_next_pass(tutti_task *task);
