/* The fast path for short calls. A schedule of a few packets is recorded with its addresses as a flat list, and when
 * the same call repeats, that list runs without any set-up. It sends the same packets as an operation, so each rank
 * decides alone. At the first unexpected condition it stops, and an operation does the rest. */
#pragma once

#include "engine/execution.h"

constexpr int TUTTI_FAST_PATH_MAX_STEP_BYTES = 128 << 10;
constexpr size_t TUTTI_FAST_PATH_SCRATCH_BYTES = 64 << 10;

/* Sending or receiving one packet, or a TUTTI_COPY step. */
typedef struct {
    tutti_packet header; /* that is sent or expected, except for its `call_id`; a copy has only `bytes` */
    tutti_action action;
    int step_index;        /* in the schedule */
    int first_shared_step; /* of a send that shares its data, the first schedule step that does so; otherwise -1 */
    uint32_t offset;       /* in the schedule step */
    uint32_t record_bytes; /* of the packet, unless its data is shared */
    int ring_index;        /* negative if the peer is reached through the native MPI */
    int peer, world_peer;
    char *destination;
    const char *source;  /* of a send or a copy */
    const char *operand; /* the local one if the step reduces; otherwise nullptr */
} tutti_fast_path_step;

typedef struct {
    int step_count; /* zero if nothing is recorded */
    int rank;
    bool has_remote_peer;
    tutti_kernel *kernel;
    const char *scratch;                        /* as in tutti_fast_path_progress */
    tutti_span local_source, local_destination; /* this rank's block for itself, which the caller sets */
    tutti_fast_path_step steps[TUTTI_FAST_PATH_MAX_STEPS];
} tutti_fast_path;

/* Records the steps of `binding`, or none if its schedule is not eligible. If they need scratch memory and `*scratch`
 * is nullptr, it is set to memory for free(). Paths that never run at the same time can share that memory. */
void tutti_fast_path_record(tutti_fast_path *path, const tutti_binding *binding, char **scratch);

/* Takes the engine's lock. Returns whether the call is finished. If not, sets `*progress`. */
bool tutti_fast_path_run(const tutti_fast_path *path, const tutti_call_id *id, tutti_fast_path_progress *progress);
