/* The ids of communicators and of their calls. A packet names its call by the communicator's id plus the call's number.
 * A communicator whose creation a wrapper has seen derives its id from its parent's, without any message. For any other
 * communicator, rank 0 broadcasts an id. */
#pragma once

#include "comm/comm_state.h"

/* A call's stages take the numbers that follow its own. */
constexpr uint64_t TUTTI_NUMBERS_PER_CALL = 1 << 20;

static inline bool tutti_comm_id_is_agreed(const tutti_comm_state *state)
{
    return state->id_state >= TUTTI_ID_AGREED;
}

/* Returns whether every call can have an id, including those that do not wait for all ranks. */
static inline bool tutti_comm_id_covers_all_calls(const tutti_comm_state *state)
{
    return state->eager_state == TUTTI_EAGER_ALLOWED;
}

/* Returns the number of the next call of `collective`. As in the native MPIs, each collective has its own sequence, so
 * a rooted call that only its root has refused leaves the other collectives in step. */
static inline uint64_t tutti_comm_get_call_number(const tutti_comm_state *state, tutti_collective collective)
{
    uint64_t call_count = state->selection.counters[collective].call_count;
    return (call_count * TUTTI_COLLECTIVE_COUNT + collective) * TUTTI_NUMBERS_PER_CALL;
}

/* Returns whether the call with `key` can have an id. All ranks call this for every valid call until the id
 * covers all calls. If `is_handled` says that tutti is to run the call, and the call may wait for all ranks, it starts
 * the broadcast. */
bool tutti_comm_id_request(tutti_comm_state *state, const tutti_selection_key *key, bool is_handled);

/* Waits for the broadcast of the id, if one has been started. */
void tutti_comm_id_wait(tutti_comm_state *state);

/* Returns nullptr if memory runs out. */
uint64_t *tutti_comm_get_pair_numbers(tutti_comm_state *state);
