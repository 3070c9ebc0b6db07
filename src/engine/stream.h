/* The state of an execution's steps and streams. Internal to this directory. */
#pragma once

#include "engine/execution.h"

#include <sys/queue.h>

struct tutti_step_state {
    size_t bytes; /* of its region, or in an open-ended schedule of the sender's block */
    size_t done_bytes;
    char *retained_operand;   /* for a copy of what a TUTTI_RECEIVE_REDUCE step receives; or nullptr */
    int satisfied_wait_count; /* its leading waits that need no further check */
    bool is_ready;            /* it is in `ready_steps` */
};

/* A segment in flight in a raw message. */
typedef struct {
    MPI_Request request;
    int step_index;
    bool is_staged; /* `address` is in the pool's memory, and not in the step's region */
    size_t bytes;
    char *address;
} tutti_segment_request;

typedef enum : uint8_t {
    TUTTI_STREAM_UNCHARGED, /* needs no credit */
    TUTTI_STREAM_NEEDS_CREDIT,
    TUTTI_STREAM_SUSPENDED,
    TUTTI_STREAM_CHARGED,
} tutti_credit_state;

/* A stream's segments begin in order, and finish in order. */
struct tutti_stream_state {
    tutti_pending_request pending; /* of the oldest segment in flight; must be first */
    tutti_execution *execution;
    uint64_t call_id;
    int first_step, world_peer, tag;
    bool is_send;
    bool is_intra_host;
    bool is_open; /* its first packet has been sent or received */
    bool needs_grants;
    bool has_deltas; /* see deltas.c */
    size_t length, segment_bytes;

    tutti_credit_state credit_state;
    TAILQ_ENTRY(tutti_stream_state) credit_link; /* while it is suspended */

    /* The cursor, which counts the bytes that have begun: */
    int step_index;     /* of the first step that has not wholly begun, or -1 */
    size_t step_offset; /* in that step */
    size_t position;    /* in the stream */

    size_t acknowledged_position;            /* the sender knows that the receiver has reached it */
    tutti_buffered_packet *buffered_packets; /* sorted by position */

    tutti_segment_request *requests; /* a circular queue with the schedule's `window` entries */
    int oldest_index, in_flight_count;
    bool is_pending; /* the oldest segment in flight has not completed, and is in the request set */

    /* If it needs grants: */
    int grant_count;         /* of segments that may begin */
    double activity_seconds; /* the elapsed time when the receiver last heard from the sender, or began to wait */
};

/* Keeps the first error. */
static inline void tutti_execution_record_error(tutti_execution *execution, int mpi_error)
{
    if (!execution->error) execution->error = mpi_error;
}

static inline const tutti_step *tutti_execution_get_step(const tutti_execution *execution, int step_index)
{
    return &execution->binding.schedule->steps[step_index];
}

/* steps.c: the dependencies and the data of steps. */

/* Puts the step, or the first step of its stream, into `ready_steps`. */
void tutti_step_wake(tutti_execution *execution, int step_index);

/* Returns how many of the step's first bytes have no unsatisfied dependency. */
size_t tutti_step_get_ready_bytes(tutti_execution *execution, int step_index);

/* Counts further bytes as done, and wakes the dependent steps. */
void tutti_step_add_done_bytes(tutti_execution *execution, int step_index, size_t bytes);

/* Returns the view that holds the bytes of the step's region before the step. A rank's contribution to a reduction
 * stays in TUTTI_INPUT until a step writes its range of TUTTI_OUTPUT. */
const tutti_buffer_view *tutti_step_get_source_view(const tutti_binding *binding, const tutti_step *step);

/* Returns the address from which a range of the step can be sent, or at which it can be received, without a copy.
 * Returns nullptr if the range must be staged. */
char *tutti_step_get_direct_address(const tutti_execution *execution, int step_index, size_t offset, size_t bytes);

/* Packs a range of a TUTTI_SEND step. */
void tutti_step_read(const tutti_execution *execution, int step_index, size_t offset, char *destination, size_t bytes);

/* Stores or reduces the next bytes of a receiving step, and counts them as done. */
void tutti_step_write(tutti_execution *execution, int step_index, const char *source, size_t bytes);

/* Copies or reduces the bytes of a TUTTI_COPY step that are ready. */
void tutti_step_copy(tutti_execution *execution, int step_index);

/* Allocates the binding's term buffer, and stores this rank's terms in it. Returns false if memory runs out. */
[[nodiscard]] bool tutti_term_buffer_prepare(tutti_execution *execution);

/* packet_stream.c: every stream's first packet, and the whole of a stream within a host. */

/* Returns the length of the packets into which a step is cut. */
size_t tutti_intra_host_get_segment_bytes(size_t step_bytes, size_t element_bytes);

/* Returns how far a sender may be ahead of its receiver. */
size_t tutti_intra_host_get_window_bytes(void);

/* Returns the header of the stream's next packet of `kind`, without data. */
tutti_packet tutti_stream_get_header(const tutti_stream_state *stream, tutti_packet_kind kind);

/* Sends a packet without data to the stream's peer. */
void tutti_stream_send_header(tutti_stream_state *stream, tutti_packet_kind kind);

/* Sends the stream's next `bytes`, which may be zero, in a packet. Returns false if it must be retried. */
bool tutti_stream_send_packet(tutti_stream_state *stream, size_t bytes);

/* Sends as many packets as the dependencies, the window and the ring allow. */
void tutti_stream_send_intra_host(tutti_stream_state *stream);

/* Consumes a packet, or buffers it until tutti_stream_consume_buffered can. */
void tutti_stream_receive_packet(tutti_stream_state *stream, const tutti_packet *packet);
void tutti_stream_consume_buffered(tutti_stream_state *stream);

/* network_stream.c: the rest of a stream between hosts. */

/* Finishes the segments that have completed, and begins those that may begin. */
void tutti_stream_advance_network(tutti_stream_state *stream);

/* After a failure. The first cancels the receives. The second leaves the incomplete requests to the native MPI. */
void tutti_stream_cancel(tutti_stream_state *stream);
void tutti_stream_abandon(tutti_stream_state *stream);

/* deltas.c: results as their XOR with the receiver's operand. `offset` counts from the start of the step's region. */

/* Whether deltas are expected to save time for `result_bytes` to or from `world_peer`. */
bool tutti_deltas_are_worthwhile(const tutti_binding *binding, int world_peer, size_t result_bytes);

/* Chooses the streams that send deltas, and allocates the memory for their peers' operands. */
void tutti_deltas_prepare(tutti_execution *execution);

/* Turns `results`, which a TUTTI_SEND step has packed, into deltas. */
void tutti_deltas_encode(const tutti_execution *execution, int step_index, size_t offset, char *results, size_t bytes);

/* Stores the results for `deltas`, which a TUTTI_RECEIVE step has received. */
void tutti_deltas_decode(const tutti_execution *execution, int step_index, size_t offset, const char *deltas,
                         size_t bytes);

/* pacing.c: delays and grants. */

/* Starts the execution's clock if it is not running. */
void tutti_pacing_start(tutti_execution *execution);
void tutti_pacing_update_clock(tutti_execution *execution);

/* Returns whether the stream's next segment may begin. If so, its grant is spent, and the caller must begin it. */
bool tutti_pacing_admit_segment(tutti_stream_state *stream);

/* Returns the receiving stream that gets the next grant, or nullptr if the budget is spent or no stream needs one. */
tutti_stream_state *tutti_pacing_find_next_grant(tutti_execution *execution);

/* Whether a packet's header could make `bytes` of data too long for the native MPI to send eagerly. The eager limits
 * lie just below powers of two. */
static inline bool tutti_is_near_eager_limit(size_t bytes)
{
    constexpr size_t MIN_LIMIT_BYTES = 4 << 10;
    constexpr size_t MARGIN_BYTES = 256;
    size_t limit = (size_t)2 << (63 - __builtin_clzll(bytes | 1)); /* the next power above `bytes` */
    return limit >= MIN_LIMIT_BYTES && bytes + MARGIN_BYTES > limit;
}

/* Whether the stream's sender could then wait where it otherwise does not. */
static inline bool tutti_stream_is_near_eager_limit(const tutti_stream_state *stream)
{
    return tutti_is_near_eager_limit(stream->length) && stream->credit_state != TUTTI_STREAM_UNCHARGED;
}

/* Between hosts: whether a first segment of `bytes` travels in the opening packet. */
static inline bool tutti_stream_can_inline(const tutti_stream_state *stream, size_t bytes)
{
    return bytes <= stream->execution->binding.schedule->inline_bytes && !tutti_stream_is_near_eager_limit(stream);
}

/* For an event from outside the execution. */
static inline void tutti_stream_wake(tutti_stream_state *stream)
{
    tutti_step_wake(stream->execution, stream->first_step);
    tutti_execution_schedule(stream->execution);
}

static inline void tutti_stream_advance_cursor(tutti_stream_state *stream, size_t bytes)
{
    stream->position += bytes;
    stream->step_offset += bytes;
    if (stream->step_offset < stream->execution->steps[stream->step_index].bytes) return;

    stream->step_index = tutti_execution_get_step(stream->execution, stream->step_index)->next;
    stream->step_offset = 0;
}

/* Whether a send is more than the schedule's `lead_bytes` ahead of the results, which would then queue behind it. */
static inline bool tutti_stream_is_ahead(const tutti_stream_state *stream)
{
    tutti_execution *execution = stream->execution;
    size_t lead_bytes = execution->binding.schedule->lead_bytes;
    if (lead_bytes == 0 || stream->step_offset <= lead_bytes) return false;

    const tutti_term_buffer *term_buffer = execution->binding.term_buffer;
    const tutti_step *step = tutti_execution_get_step(execution, stream->step_index);
    int result_index = term_buffer ? term_buffer->last_step : step->mirror - 1;
    if (result_index < stream->step_index) return false;

    /* A partial sum is compared with the result that returns for the same region. */
    const tutti_step_state *result = &execution->steps[result_index];
    size_t required_bytes = stream->step_offset - lead_bytes;
    if (!term_buffer) return required_bytes > result->done_bytes;

    /* Terms for another owner are compared with the fraction of its own region that this rank has summed. */
    size_t step_bytes = execution->steps[stream->step_index].bytes;
    bool is_ahead = required_bytes * result->bytes > result->done_bytes * step_bytes;
    if (is_ahead) execution->needs_retry = true;
    return is_ahead;
}
