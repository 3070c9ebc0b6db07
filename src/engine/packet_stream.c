/* Every stream begins with a packet that gives its length, so a receiver never waits for bytes that will not come, and
 * never posts a receive that is too short. Within a host the rest goes in packets too: the sender copies a segment into
 * shared memory, and the receiver copies or reduces it directly from there. Receivers of the same segment
 * read one copy. */
#include "engine/stream.h"

#include "engine/flow_control.h"
#include "engine/shared_segments.h"
#include "transport/buffer_pool.h"
#include "util/log.h"

#include <inttypes.h>

/* A longer step is cut into segments, so that the sender's copy overlaps the receiver's. Two segments suffice for two
 * ranks. With more ranks, a receiver may forward the step. */
constexpr size_t MIN_SEGMENT_BYTES = 4 << 10;
constexpr size_t SEGMENTS_PER_STEP = 2;
constexpr size_t SEGMENTS_PER_FORWARDED_STEP = 4;

/* A receiver may have to buffer one window from each sender of its host. */
constexpr size_t MAX_BUFFERED_BYTES = 8 << 20;

size_t tutti_intra_host_get_window_bytes(void)
{
    size_t share_bytes = MAX_BUFFERED_BYTES / tutti_ring_get_count();
    return MAX(MIN(share_bytes, TUTTI_RING_BYTES / 2), (size_t)TUTTI_EAGER_BYTES);
}

size_t tutti_intra_host_get_segment_bytes(size_t step_bytes, size_t element_bytes)
{
    if (step_bytes <= MIN_SEGMENT_BYTES) return step_bytes;

    size_t segment_count = tutti_ring_get_count() > 2 ? SEGMENTS_PER_FORWARDED_STEP : SEGMENTS_PER_STEP;
    size_t bytes = MAX(howmany(step_bytes, segment_count), MIN_SEGMENT_BYTES);
    bytes = MIN(roundup(bytes, TUTTI_CACHE_LINE_BYTES), TUTTI_MAX_PACKET_BYTES);

    bool is_power_of_two = (element_bytes & (element_bytes - 1)) == 0;
    return is_power_of_two ? bytes : bytes - bytes % element_bytes;
}

tutti_packet tutti_stream_get_header(const tutti_stream_state *stream, tutti_packet_kind kind)
{
    const tutti_binding *binding = &stream->execution->binding;
    bool is_first = kind == TUTTI_PACKET_OPEN || kind == TUTTI_PACKET_OPEN_WITH_GRANTS;
    return (tutti_packet){
        .call_id = stream->call_id,
        .position = is_first ? stream->length : stream->position,
        .digest = binding->digest,
        .source = binding->rank,
        .tag = stream->tag,
        .segment_bytes = (uint32_t)stream->segment_bytes,
        .kind = kind,
        .phase = (uint8_t)binding->schedule->steps[stream->first_step].phase,
        .is_charged = is_first && stream->credit_state == TUTTI_STREAM_CHARGED,
        .has_deltas = stream->has_deltas,
    };
}

/* An operation does not wait until its grants are sent, because the peer may finish without receiving them. */
void tutti_stream_send_header(tutti_stream_state *stream, tutti_packet_kind kind)
{
    tutti_packet header = tutti_stream_get_header(stream, kind);
    int *unsent_count = kind == TUTTI_PACKET_GRANT ? nullptr : stream->execution->binding.unsent_count;
    int mpi_error = tutti_packet_send_header(stream->world_peer, &header, unsent_count);
    tutti_execution_record_error(stream->execution, mpi_error);
}

static void write_segment(const tutti_stream_state *stream, char *destination, size_t bytes)
{
    const tutti_execution *execution = stream->execution;
    const char *source = nullptr;
    if (stream->is_intra_host && bytes > 0)
        source = tutti_step_get_direct_address(execution, stream->step_index, stream->step_offset, bytes);

    if (source)
        tutti_packet_store_data(stream->world_peer, destination, source, bytes);
    else
        tutti_step_read(execution, stream->step_index, stream->step_offset, destination, bytes);
}

/* Both begin the packet of `header` and write its data, or return false. */

static bool begin_shared_packet(const tutti_stream_state *stream, const tutti_packet *header)
{
    const tutti_step *step = tutti_execution_get_step(stream->execution, stream->step_index);
    if (!stream->is_intra_host || !tutti_step_shares_segment(step, header->bytes)) return false;

    tutti_segment_key key = {stream->execution->run_number, stream->step_index - step->share_index, stream->step_offset,
                             header->bytes};
    char *unwritten_data;
    if (!tutti_shared_segment_begin_packet(&key, stream->world_peer, header, &unwritten_data)) return false;

    if (unwritten_data) write_segment(stream, unwritten_data, header->bytes);
    return true;
}

static bool begin_private_packet(const tutti_stream_state *stream, const tutti_packet *header)
{
    tutti_packet *packet = tutti_packet_begin(stream->world_peer, header, &stream->execution->error);
    if (!packet) return false;

    write_segment(stream, (char *)packet + tutti_packet_get_data_offset(header->bytes), header->bytes);
    return true;
}

bool tutti_stream_send_packet(tutti_stream_state *stream, size_t bytes)
{
    tutti_execution *execution = stream->execution;
    tutti_packet header = tutti_stream_get_header(stream, stream->is_open ? TUTTI_PACKET_DATA : TUTTI_PACKET_OPEN);
    header.bytes = (uint32_t)bytes;
    if (!begin_shared_packet(stream, &header) && !begin_private_packet(stream, &header)) {
        execution->needs_retry = true;
        return false;
    }
    tutti_execution_record_error(execution, tutti_packet_send(execution->binding.unsent_count));

    stream->is_open = true;
    tutti_step_add_done_bytes(execution, stream->step_index, bytes);
    tutti_stream_advance_cursor(stream, bytes);
    return true;
}

static size_t get_next_packet_bytes(const tutti_stream_state *stream)
{
    tutti_execution *execution = stream->execution;
    size_t element_bytes = execution->binding.element_bytes;
    size_t ready_bytes = tutti_step_get_ready_bytes(execution, stream->step_index) - stream->step_offset;
    size_t segment_bytes =
        tutti_intra_host_get_segment_bytes(execution->steps[stream->step_index].bytes, element_bytes);
    size_t bytes = MIN(ready_bytes, segment_bytes);

    /* A packet that overflows into a native message must remain eager. */
    bool may_overflow = bytes == stream->length && tutti_channel_is_ring_full(stream->world_peer);
    if (may_overflow && tutti_stream_is_near_eager_limit(stream)) return roundup(bytes / 2, element_bytes);
    return bytes;
}

/* The window is at least TUTTI_EAGER_BYTES, so short streams need no division. */
static bool exceeds_window(const tutti_stream_state *stream, size_t bytes)
{
    size_t unacknowledged_bytes = stream->position + bytes - stream->acknowledged_position;
    return unacknowledged_bytes > TUTTI_EAGER_BYTES && unacknowledged_bytes > tutti_intra_host_get_window_bytes();
}

void tutti_stream_send_intra_host(tutti_stream_state *stream)
{
    while (stream->step_index >= 0 && !tutti_stream_is_ahead(stream)) {
        size_t bytes = get_next_packet_bytes(stream);
        if (bytes == 0 && stream->length > 0) return;
        if (exceeds_window(stream, bytes)) return;
        if (!stream->is_open && !tutti_flow_admit(stream)) return;
        if (!tutti_stream_send_packet(stream, bytes)) return;
    }
}

/* Returns the stream position of the packet's data. */
static size_t get_data_position(const tutti_packet *packet)
{
    return packet->kind == TUTTI_PACKET_DATA ? packet->position : 0;
}

/* Sends a grant after each half window, until the sender's window reaches the end of the stream. */
static void acknowledge_if_due(tutti_stream_state *stream)
{
    size_t unacknowledged_bytes = stream->position - stream->acknowledged_position;
    if (!stream->is_intra_host || unacknowledged_bytes < TUTTI_EAGER_BYTES / 2) return;

    size_t window_bytes = tutti_intra_host_get_window_bytes();
    if (unacknowledged_bytes < window_bytes / 2) return;
    if (stream->acknowledged_position + window_bytes >= stream->length) return;

    stream->acknowledged_position = stream->position;
    tutti_stream_send_header(stream, TUTTI_PACKET_GRANT);
}

/* Returns false if the packet is out of order, or its step is not ready for it. */
static bool consume_packet(tutti_stream_state *stream, const tutti_packet *packet)
{
    tutti_execution *execution = stream->execution;
    if (get_data_position(packet) != stream->position) return false;
    if (tutti_step_get_ready_bytes(execution, stream->step_index) < stream->step_offset + packet->bytes) return false;

    tutti_step_write(execution, stream->step_index, tutti_packet_get_data(packet), packet->bytes);
    tutti_stream_advance_cursor(stream, packet->bytes);
    acknowledge_if_due(stream);
    return true;
}

void tutti_stream_consume_buffered(tutti_stream_state *stream)
{
    while (stream->buffered_packets && consume_packet(stream, &stream->buffered_packets->packet)) {
        tutti_buffered_packet *consumed = stream->buffered_packets;
        stream->buffered_packets = consumed->next;
        tutti_pool_free(consumed);
    }
}

static void buffer_packet(tutti_stream_state *stream, const tutti_packet *packet)
{
    tutti_buffered_packet *buffered = tutti_packet_clone(packet);
    if (!buffered) {
        tutti_execution_record_error(stream->execution, MPI_ERR_NO_MEM);
        return;
    }

    tutti_buffered_packet **link = &stream->buffered_packets;
    while (*link && get_data_position(&(*link)->packet) < get_data_position(packet)) link = &(*link)->next;
    buffered->next = *link;
    *link = buffered;
}

static void open_stream(tutti_stream_state *stream, const tutti_packet *packet)
{
    tutti_execution *execution = stream->execution;
    size_t sender_length = packet->position;
    if (execution->binding.schedule->is_open_ended) {
        if (sender_length > stream->length) execution->is_truncated = true;
        stream->length = sender_length;
        execution->steps[stream->first_step].bytes = sender_length;
    }
    if (stream->is_open || sender_length != stream->length) {
        TUTTI_LOG(WARNING, "call %016" PRIx64 ": rank %d has opened a stream of %zu bytes; expected one of %zu",
                  packet->call_id, packet->source, sender_length, stream->length);
        tutti_execution_record_error(execution, MPI_ERR_TRUNCATE);
    }

    stream->is_open = true;
    stream->has_deltas = packet->has_deltas;
    stream->tag = packet->tag;
    stream->segment_bytes = packet->segment_bytes;
    stream->needs_grants = packet->kind == TUTTI_PACKET_OPEN_WITH_GRANTS;
    if (stream->needs_grants) tutti_pacing_start(execution);
}

void tutti_stream_receive_packet(tutti_stream_state *stream, const tutti_packet *packet)
{
    if (packet->kind != TUTTI_PACKET_DATA) open_stream(stream, packet);
    if (stream->execution->error) return;

    if (!stream->is_intra_host || stream->buffered_packets) tutti_step_wake(stream->execution, stream->first_step);

    /* Only in an empty stream does a packet without data finish the step. */
    if (packet->bytes == 0 && stream->length > 0) return;
    if (!consume_packet(stream, packet)) buffer_packet(stream, packet);
}
