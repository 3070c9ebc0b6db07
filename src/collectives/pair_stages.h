/* What Alltoall, Gather and Scatter have in common: a block for each pair of sender and receiver. */
#pragma once

#include "collectives/task.h"

/* Sets the problem's size once both buffers are described. That is the sender's where this rank has a send buffer,
 * since receive counts may exceed what arrives. */
void tutti_pairs_set_size(tutti_task *task);

/* Returns whether an override selects an algorithm that forwards blocks, for which all ranks must pass one size. */
bool tutti_pairs_is_forwarding_forced(const tutti_task *task);

/* Adapts `key` to a call in which no rank knows the others' sizes. The choice is then that for `collective`, with
 * blocks that are long enough to collide. */
void tutti_pairs_use_private_sizes(tutti_selection_key *key, tutti_collective collective);

/* Binds the blocks of `problem` to `send`, and to `receive` from `receive_offset` on. */
bool tutti_pairs_bind(tutti_task *task, const tutti_problem *problem, const tutti_choice *choice,
                      const tutti_blocks *send, const tutti_blocks *receive, size_t receive_offset);

/* Binds the current pass of the task's problem, with its input in `send`. */
bool tutti_pairs_bind_pass(tutti_task *task, const tutti_blocks *send);

/* A `bind_next_stage` that moves all blocks in one stage. */
bool tutti_pairs_bind_single_stage(tutti_task *task);

/* This rank's blocks in total. */
typedef struct {
    size_t sent_bytes, received_bytes, nonempty_count;
} tutti_block_totals;
tutti_block_totals tutti_pairs_sum_blocks(const tutti_task *task);
