/* A stream between hosts. A short first segment travels in the opening packet. All others are raw messages, directly
 * from and to their regions where those are contiguous, with up to the schedule's `window` of them in flight. */
#include "engine/stream.h"

#include "engine/flow_control.h"
#include "transport/buffer_pool.h"
#include "transport/zero_runs.h"
#include "util/assertion.h"

constexpr size_t SYNCHRONOUS_SEND_INTERVAL_BYTES = 2 << 20;

/* `index` counts from the oldest segment in flight. */
static tutti_segment_request *get_request(const tutti_stream_state *stream, int index)
{
    return &stream->requests[(stream->oldest_index + index) % stream->execution->binding.schedule->window];
}

static void on_segment_complete(tutti_pending_request *pending, int mpi_error)
{
    tutti_stream_state *stream = (tutti_stream_state *)pending;
    stream->is_pending = false;

    /* After a failure, the receive may have been cancelled. */
    if (!stream->is_send && !mpi_error && !stream->execution->error) {
        const tutti_segment_request *segment = get_request(stream, 0);
        mpi_error = tutti_channel_decode(pending, 0, segment->address, segment->bytes);
    }
    tutti_execution_record_error(stream->execution, mpi_error);
    tutti_stream_wake(stream);
}

static void track_oldest_segment(tutti_stream_state *stream)
{
    stream->pending.on_complete = on_segment_complete;
    stream->is_pending = tutti_request_set_add(&stream->pending, get_request(stream, 0)->request);
    if (!stream->is_pending) tutti_execution_record_error(stream->execution, MPI_ERR_NO_MEM);
}

static void remove_oldest_segment(tutti_stream_state *stream)
{
    tutti_execution *execution = stream->execution;
    const tutti_segment_request *segment = get_request(stream, 0);
    if (segment->is_staged) {
        tutti_pool_free(segment->address);
        execution->staged_bytes[stream->is_send] -= segment->bytes;
    }

    stream->activity_seconds = execution->elapsed_seconds;
    stream->oldest_index = (stream->oldest_index + 1) % execution->binding.schedule->window;
    stream->in_flight_count--;
    if (stream->in_flight_count > 0) track_oldest_segment(stream);
}

/* Finishes the oldest segment if it has completed and its step is ready for it. After a failure it is only dropped. */
static bool finish_oldest_segment(tutti_stream_state *stream)
{
    if (stream->in_flight_count == 0 || stream->is_pending) return false;

    tutti_execution *execution = stream->execution;
    const tutti_segment_request *segment = get_request(stream, 0);
    if (!execution->error) {
        size_t end = execution->steps[segment->step_index].done_bytes + segment->bytes;
        if (tutti_step_get_ready_bytes(execution, segment->step_index) < end) return false;

        if (stream->is_send)
            tutti_step_add_done_bytes(execution, segment->step_index, segment->bytes);
        else
            tutti_step_write(execution, segment->step_index, segment->address, segment->bytes);
    }

    remove_oldest_segment(stream);
    return true;
}

/* Planners bound what their streams stage, but an open-ended schedule may have a stream for every rank. Beyond the
 * bound, only its first unfinished step in each direction advances. All ranks order those steps alike, so some pair of
 * ranks always advances. */
static bool can_stage(const tutti_stream_state *stream)
{
    const tutti_execution *execution = stream->execution;
    if (!execution->binding.schedule->is_open_ended || stream->needs_grants) return true;
    if (execution->staged_bytes[stream->is_send] < TUTTI_MAX_STAGING_BYTES) return true;

    for (int earlier = stream->step_index - 1; earlier >= 0; earlier--) {
        const tutti_stream_state *other = &execution->streams[tutti_execution_get_step(execution, earlier)->stream];
        bool is_unfinished = other->step_index >= 0 || other->in_flight_count > 0;
        if (other->is_send == stream->is_send && is_unfinished) return false;
    }
    return stream->in_flight_count == 0;
}

/* Omits runs of zeros where that pays, and returns the length of the message. A segment that would be sent directly
 * from its region becomes staged, as long as that takes at most half of the staging memory. */
static size_t encode_segment(tutti_stream_state *stream, tutti_segment_request *segment)
{
    const char *data = segment->address;
    double link_rate = tutti_channel_get_path_rate(stream->world_peer);
    if (!tutti_zero_runs_should_encode(data, segment->bytes, link_rate)) return segment->bytes;

    if (!segment->is_staged) {
        size_t *staged_bytes = &stream->execution->staged_bytes[true];
        if (*staged_bytes + segment->bytes > TUTTI_MAX_STAGING_BYTES / 2) return segment->bytes;

        char *staging_buffer = tutti_pool_allocate(segment->bytes);
        if (!staging_buffer) return segment->bytes;

        segment->address = staging_buffer;
        segment->is_staged = true;
        *staged_bytes += segment->bytes;
    }
    return tutti_zero_runs_encode(segment->address, data, segment->bytes);
}

/* If the segments may be short enough to be sent eagerly, a send is periodically synchronous. Otherwise the receiver's
 * MPI might buffer the whole stream. */
static int post_send(tutti_stream_state *stream, tutti_segment_request *segment)
{
    tutti_execution *execution = stream->execution;
    if (segment->is_staged)
        tutti_step_read(execution, stream->step_index, stream->step_offset, segment->address, segment->bytes);
    size_t message_bytes = encode_segment(stream, segment);

    bool may_be_eager = execution->binding.schedule->uses_synchronous_sends || message_bytes < segment->bytes;
    bool is_synchronous =
        may_be_eager && stream->position >= stream->acknowledged_position + SYNCHRONOUS_SEND_INTERVAL_BYTES;
    if (is_synchronous) stream->acknowledged_position = stream->position;
    return tutti_channel_send(stream->world_peer, stream->tag, segment->address, message_bytes, is_synchronous,
                              &segment->request);
}

static int post_receive(const tutti_stream_state *stream, tutti_segment_request *segment)
{
    return tutti_channel_receive(stream->world_peer, stream->tag, segment->address, segment->bytes, &segment->request);
}

/* Stages the segment if `direct_address` is nullptr. Returns an MPI error code. */
static int post_segment(tutti_stream_state *stream, char *direct_address, size_t bytes)
{
    tutti_execution *execution = stream->execution;
    TUTTI_ASSERT(stream->in_flight_count < execution->binding.schedule->window);
    tutti_segment_request *segment = get_request(stream, stream->in_flight_count);
    *segment = (tutti_segment_request){
        .request = MPI_REQUEST_NULL,
        .step_index = stream->step_index,
        .is_staged = !direct_address,
        .bytes = bytes,
        .address = direct_address ? direct_address : tutti_pool_allocate(bytes),
    };
    if (!segment->address) return MPI_ERR_NO_MEM;
    if (segment->is_staged) execution->staged_bytes[stream->is_send] += bytes;

    int mpi_error = stream->is_send ? post_send(stream, segment) : post_receive(stream, segment);
    if (mpi_error) return mpi_error;

    tutti_stream_advance_cursor(stream, bytes);
    stream->in_flight_count++;
    if (stream->in_flight_count == 1) {
        stream->activity_seconds = execution->elapsed_seconds;
        track_oldest_segment(stream);
    }
    return MPI_SUCCESS;
}

static bool admit_segment(tutti_stream_state *stream)
{
    return !stream->execution->is_paced || tutti_pacing_admit_segment(stream);
}

/* Returns whether the stream's next segment has begun. */
static bool begin_segment(tutti_stream_state *stream)
{
    tutti_execution *execution = stream->execution;
    int step_index = stream->step_index;
    size_t bytes = MIN(execution->steps[step_index].bytes - stream->step_offset, stream->segment_bytes);
    bool is_ready = tutti_step_get_ready_bytes(execution, step_index) >= stream->step_offset + bytes;
    if (stream->is_send && (!is_ready || tutti_stream_is_ahead(stream))) return false;

    if (!stream->is_open) {
        if (!tutti_flow_admit(stream)) return false;
        if (tutti_stream_can_inline(stream, bytes))
            return admit_segment(stream) && tutti_stream_send_packet(stream, bytes);
    }

    /* An operand may arrive before its step is ready, but only outside the region. It is still reduced in order. */
    if (!is_ready && tutti_execution_get_step(execution, step_index)->action != TUTTI_RECEIVE_REDUCE) return false;
    char *direct_address = nullptr;
    if (is_ready || execution->binding.term_buffer)
        direct_address = tutti_step_get_direct_address(execution, step_index, stream->step_offset, bytes);

    if (!direct_address && !can_stage(stream)) {
        execution->needs_retry = true;
        return false;
    }
    if (!admit_segment(stream)) return false;

    if (!stream->is_open) tutti_stream_send_header(stream, TUTTI_PACKET_OPEN);
    stream->is_open = true;
    tutti_execution_record_error(execution, post_segment(stream, direct_address, bytes));
    return true;
}

void tutti_stream_advance_network(tutti_stream_state *stream)
{
    while (finish_oldest_segment(stream)) continue;

    if (stream->is_send && stream->needs_grants && !stream->is_open) {
        if (!tutti_flow_admit(stream)) return;
        tutti_stream_send_header(stream, TUTTI_PACKET_OPEN_WITH_GRANTS);
        stream->is_open = true;
    }

    /* A receiver's raw messages follow the data of the opening packet. */
    if (!stream->is_send && (!stream->is_open || stream->buffered_packets)) return;

    const tutti_execution *execution = stream->execution;
    int window = execution->binding.schedule->window;
    while (stream->step_index >= 0 && stream->in_flight_count < window && !execution->error)
        if (!begin_segment(stream)) return;
}

/* The request of the oldest segment is already freed unless it is pending. */
static int get_first_active_index(const tutti_stream_state *stream)
{
    return stream->is_pending ? 0 : 1;
}

void tutti_stream_cancel(tutti_stream_state *stream)
{
    if (stream->is_send) return;

    for (int i = get_first_active_index(stream); i < stream->in_flight_count; i++)
        PMPI_Cancel(&get_request(stream, i)->request);
}

/* Staged segments keep their memory, which the native MPI may still access. */
void tutti_stream_abandon(tutti_stream_state *stream)
{
    if (stream->is_pending) tutti_request_set_remove(&stream->pending);

    for (int i = get_first_active_index(stream); i < stream->in_flight_count; i++)
        PMPI_Request_free(&get_request(stream, i)->request);
}
