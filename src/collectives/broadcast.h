/* Bcast, which the root's size governs. Programs pass their buffer's capacity on the receivers, so a choice by each
 * rank's own size could send ranks different ways and hang the job.
 *
 * Every Bcast therefore begins with an *opening* along one tree, which the native MPI never serves. It holds the data
 * if that is short and its plan is such a tree, and otherwise a header that announces the *body*. The digest of its
 * packets names the tree, so a receiver that expected another opening plans again. The body is a second stage, whose
 * plan the header names. Only the body of a long blocking call is dispatched as a call of its own, now that all ranks
 * know its size, and so may synchronise or go to the native MPI. */
#pragma once

#include "collectives/task.h"

/* Returns whether a receiver that passes `capacity_bytes` succeeds on the native MPI. */
bool tutti_broadcast_accepts(size_t root_bytes, size_t capacity_bytes);

/* The native Bcast of plain bytes. Returns an MPI error code. */
int tutti_broadcast_call_native(void *buffer, size_t bytes, int root, MPI_Comm comm);
