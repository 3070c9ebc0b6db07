/* The passes of a reduction of one vector whose schedule reads its input after it has begun to write its output. */
#pragma once

#include "collectives/task.h"

/* Stores the result of the previous pass, and binds the next one, of at most `max_bytes`. The binding's input and
 * output are dense, aligned like the program's buffers or to a cache line, and never the same memory. Returns nullptr
 * after the last pass, or if the operation has failed. */
tutti_binding *tutti_task_bind_vector_pass(tutti_task *task, size_t max_bytes);
