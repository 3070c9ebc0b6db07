/* An Alltoallv whose short blocks travel together. No rank knows the others' sizes, so each block gets a slot of one
 * size with its length in front, and the first stage is an Alltoall of the slots. A second stage sends the blocks that
 * are too long for a slot. */
#pragma once

#include "collectives/task.h"

/* Returns the sizes of the blocks that this rank sends to others. */
tutti_size_histogram tutti_aggregation_count_blocks(const tutti_task *task);

/* The `bind_next_stage` of a task whose aggregation has slots. */
bool tutti_aggregation_bind_next_stage(tutti_task *task);
