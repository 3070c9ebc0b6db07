/* Remembers which segments lie in shared memory, so that the sends of one region to several ranks of the host copy it
 * once. Needs the engine's lock. */
#pragma once

#include "schedule/schedule.h"
#include "transport/channel.h"

/* The number of the latest execution or run of the fast path. Each of those increments it. */
extern uint64_t tutti_latest_run_number;

typedef struct {
    uint64_t run_number;
    int first_step; /* the first of the sends that share the segment */
    size_t offset;  /* in their region */
    size_t bytes;
} tutti_segment_key;

static inline bool tutti_step_shares_segment(const tutti_step *step, size_t segment_bytes)
{
    return step->is_shared && segment_bytes >= TUTTI_MIN_SHARED_BYTES;
}

/* Begins a packet to `world_peer` that refers to the segment of `key`, or returns false. Sets `*unwritten_data` to the
 * address at which the caller must write the segment, or to nullptr if it is in shared memory already. */
bool tutti_shared_segment_begin_packet(const tutti_segment_key *key, int world_peer, const tutti_packet *header,
                                       char **unwritten_data);
