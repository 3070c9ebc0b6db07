/* Running one rank's schedule incrementally. No function here waits, and all need the engine's lock. */
#pragma once

#include "datatype/view.h"
#include "engine/call_id.h"
#include "engine/routing.h"
#include "reduction/fixed_point.h"
#include "reduction/user_operation.h"
#include "schedule/schedule.h"
#include "transport/channel.h"

/* For a schedule whose TUTTI_RECEIVE_REDUCE steps all have one region: they only store their terms, and the last of
 * them computes the sum. */
typedef struct {
    const tutti_fixed_point *fixed_point;
    int term_count;
    /* Set by the execution: */
    char *terms; /* a copy of the region for each rank; the owner passes it to tutti_pool_free */
    int last_step;
} tutti_term_buffer;

/* Computes the output of a TUTTI_RECEIVE_REDUCE step from a received segment, in place of the kernel. `offset` counts
 * from the start of the step's region, and `segment` may be that range of the output. */
typedef struct {
    void (*reduce)(void *context, size_t offset, const char *segment, size_t bytes);
    void *context;
} tutti_segment_reducer;

constexpr int TUTTI_FAST_PATH_MAX_STEPS = 64;

/* What the fast path has done of a call that it could not finish. */
typedef struct {
    uint32_t done_bytes[TUTTI_FAST_PATH_MAX_STEPS]; /* by step */
    const char *scratch; /* the content of TUTTI_SCRATCH, followed by that of the binding's `temporary`; or nullptr */
} tutti_fast_path_progress;

/* The buffers and parameters with which a schedule runs. */
typedef struct {
    const tutti_schedule *schedule;
    tutti_buffer_view views[TUTTI_BUFFER_COUNT]; /* the execution sets the view of TUTTI_SCRATCH */
    tutti_kernel *kernel; /* nullptr unless the call reduces, in which case all views are dense */
    tutti_user_operation
        *user_operation; /* or nullptr; in place of `kernel`, in a blocking call with one extent in each view */
    tutti_term_buffer *term_buffer;               /* or nullptr */
    const tutti_segment_reducer *segment_reducer; /* or nullptr */
    struct tutti_mirrors *mirrors;                /* nullptr unless a view lies in the mirror of a device buffer */
    tutti_span temporary;                         /* the memory in the other two views that lasts only for this call */
    size_t element_bytes;
    bool is_in_place; /* a reduction's input is its output */
    int rank;
    const int *world_ranks; /* by rank */
    tutti_call_id call_id;
    bool may_run_ahead; /* a rank can finish before all others have begun */
    uint32_t digest;    /* of the call's arguments; ranks whose digests differ are in mismatched calls */
    const tutti_fast_path_progress *progress; /* or nullptr */
    int *unsent_count;                        /* counts the packets that the native MPI has not sent yet */
} tutti_binding;

/* Whether the stream of `step` is subject to flow control across calls. A rank that also receives from the peer
 * cannot finish before that peer has begun. */
static inline bool tutti_binding_is_charged(const tutti_binding *binding, const tutti_step *step)
{
    if (!binding->may_run_ahead || step->action != TUTTI_SEND) return false;

    uint64_t receive_key = tutti_stream_compute_key(step->peer, step->phase, false);
    return tutti_schedule_find_stream(binding->schedule, receive_key) < 0;
}

typedef struct tutti_step_state tutti_step_state;
typedef struct tutti_stream_state tutti_stream_state;

typedef struct tutti_execution {
    tutti_binding binding;
    uint64_t run_number;        /* see engine/shared_segments.h */
    tutti_packet_route *routes; /* one, or with ids by pair one for each stream */
    int route_count;
    tutti_step_state *steps;
    tutti_stream_state *streams;
    tutti_view_extent scratch;
    char *retained_operands; /* from the pool, or nullptr; see deltas.c */
    int *ready_steps;        /* a stack of the indices of steps that may be able to advance */
    int ready_count;
    int unfinished_count; /* of steps */
    int error;            /* an MPI error code, which ends the execution on this rank and its peers */
    bool is_truncated;    /* a block was longer than its receive capacity; the execution continues */
    bool has_remote_peer; /* some peer is reached through the native MPI */
    bool is_paced;        /* some stream waits for the clock or for grants */
    bool needs_retry;     /* some stream waits for a condition that no event announces, such as space in a ring */
    bool is_aborted;
    bool has_deferred_steps;   /* a step may be waiting for tutti_execution_run_deferred_step */
    bool is_in_user_operation; /* that function is using the buffers, without the lock */
    double start_time;         /* of pacing, or of the abort */
    double elapsed_seconds;    /* since `start_time`; updated only if `is_paced` */
    size_t staged_bytes[2];    /* indexed by a stream's `is_send` */
} tutti_execution;

/* `execution->binding` must be set. Returns false if memory runs out; otherwise the execution must be ended. */
[[nodiscard]] bool tutti_execution_start(tutti_execution *execution);

/* Handles a packet that has one of the execution's call ids. */
void tutti_execution_deliver(tutti_execution *execution, const tutti_packet *packet);

/* Does all work that is possible now, and returns whether this rank's part is finished. */
bool tutti_execution_advance(tutti_execution *execution);

/* For the thread that has made the call. Applies the user's operation to the ready bytes of one step, and releases the
 * lock meanwhile. Clears `has_deferred_steps` if there are none. */
void tutti_execution_run_deferred_step(tutti_execution *execution);

/* Whether tutti_execution_advance must be called again even if no event concerns the execution. */
static inline bool tutti_execution_needs_polling(const tutti_execution *execution)
{
    return execution->is_paced || execution->needs_retry || execution->error || execution->binding.mirrors;
}

/* Returns an MPI error code. */
int tutti_execution_end(tutti_execution *execution);

/* Provided by operation.c: has tutti_execution_advance called, after an event that concerns `execution`. */
void tutti_execution_schedule(tutti_execution *execution);
