/* The life cycle of an execution: set-up, passing packets to streams, and aborting on all ranks after a failure. */
#include "engine/stream.h"

#include "engine/flow_control.h"
#include "engine/lock.h"
#include "engine/mirrored.h"
#include "engine/shared_segments.h"
#include "transport/buffer_pool.h"
#include "util/log.h"

#include <inttypes.h>

/* After a failure, segments in flight get this long to complete. Those whose peer has left the call never will. */
constexpr double ABORT_TIMEOUT_SECONDS = 1;

static tutti_stream_state *find_stream(const tutti_execution *execution, const tutti_packet *packet, bool is_send)
{
    uint64_t key = tutti_stream_compute_key(packet->source, packet->phase, is_send);
    int index = tutti_schedule_find_stream(execution->binding.schedule, key);
    return index < 0 ? nullptr : &execution->streams[index];
}

/* Puts all arrays and the scratch buffer into one block, which starts at `streams`. Returns the segment requests of all
 * streams, or nullptr if memory runs out. */
static tutti_segment_request *allocate_state(tutti_execution *execution)
{
    const tutti_schedule *schedule = execution->binding.schedule;
    size_t step_count = schedule->step_count;
    size_t stream_count = schedule->stream_count;
    size_t request_count = stream_count * schedule->window;
    execution->route_count = execution->binding.call_id.pair_numbers ? schedule->stream_count : 1;

    size_t state_bytes = stream_count * sizeof(tutti_stream_state) + step_count * sizeof(tutti_step_state) +
                         request_count * sizeof(tutti_segment_request) +
                         execution->route_count * sizeof(tutti_packet_route) + step_count * sizeof(int);
    state_bytes = roundup(state_bytes, TUTTI_CACHE_LINE_BYTES);
    char *memory = tutti_pool_allocate(state_bytes + schedule->scratch_bytes);
    if (!memory) return nullptr;

    execution->streams = (tutti_stream_state *)memory;
    execution->steps = (tutti_step_state *)(execution->streams + stream_count);
    tutti_segment_request *requests = (tutti_segment_request *)(execution->steps + step_count);
    execution->routes = (tutti_packet_route *)(requests + request_count);
    execution->ready_steps = (int *)(execution->routes + execution->route_count);

    tutti_span scratch = tutti_span_from_address(memory + state_bytes, schedule->scratch_bytes);
    execution->scratch = (tutti_view_extent){scratch, scratch.bytes};
    execution->binding.views[TUTTI_SCRATCH] = (tutti_buffer_view){&execution->scratch, 1};
    return requests;
}

static void reset_progress(tutti_execution *execution)
{
    tutti_latest_run_number++;
    execution->run_number = tutti_latest_run_number;
    execution->ready_count = 0;
    execution->unfinished_count = execution->binding.schedule->step_count;
    execution->error = MPI_SUCCESS;
    execution->is_truncated = false;
    execution->has_remote_peer = false;
    execution->is_paced = false;
    execution->needs_retry = false;
    execution->is_aborted = false;
    execution->is_in_user_operation = false;
    execution->elapsed_seconds = 0;
    execution->staged_bytes[false] = 0;
    execution->staged_bytes[true] = 0;
}

static void init_network_sender(tutti_stream_state *stream, const tutti_step *first_step)
{
    stream->needs_grants = first_step->pace.credit > 0;
    if (stream->needs_grants || first_step->pace.seconds_per_byte > 0) tutti_pacing_start(stream->execution);

    bool is_one_segment = first_step->next < 0 && stream->length <= stream->segment_bytes;
    bool is_one_packet = is_one_segment && !stream->needs_grants && tutti_stream_can_inline(stream, stream->length);
    if (!is_one_packet) stream->tag = tutti_channel_allocate_tag(stream->world_peer);
}

static void init_stream(tutti_execution *execution, int stream_index, tutti_segment_request *requests)
{
    const tutti_binding *binding = &execution->binding;
    const tutti_stream *planned = &binding->schedule->streams[stream_index];
    const tutti_step *step = tutti_execution_get_step(execution, planned->first_step);
    int world_peer = binding->world_ranks[step->peer];
    TUTTI_ASSERT(step->peer != binding->rank);

    tutti_stream_state *stream = &execution->streams[stream_index];
    *stream = (tutti_stream_state){
        .execution = execution,
        .call_id = tutti_call_id_get(&binding->call_id, binding->rank, step->peer),
        .first_step = planned->first_step,
        .world_peer = world_peer,
        .is_send = step->action == TUTTI_SEND,
        .is_intra_host = tutti_channel_shares_memory(world_peer),
        .length = planned->bytes,
        .segment_bytes = tutti_step_get_segment_bytes(binding->schedule, step),
        .step_index = planned->first_step,
        .requests = requests,
    };
    if (tutti_binding_is_charged(binding, step)) stream->credit_state = TUTTI_STREAM_NEEDS_CREDIT;
    if (stream->is_intra_host) return;

    execution->has_remote_peer = true;
    if (!tutti_channel_expect_sender(world_peer)) tutti_execution_record_error(execution, MPI_ERR_NO_MEM);
    if (stream->is_send) init_network_sender(stream, step);
}

static void add_routes(tutti_execution *execution)
{
    const tutti_call_id *id = &execution->binding.call_id;
    for (int i = 0; i < execution->route_count; i++) {
        uint64_t call_id = id->pair_numbers ? execution->streams[i].call_id : id->value;
        tutti_route_add(&execution->routes[i], call_id, execution);
    }
}

/* Wakes the copies and the sending streams, so that the first is on top of the stack. Receives wait for a packet. */
static void init_steps(tutti_execution *execution)
{
    const tutti_schedule *schedule = execution->binding.schedule;
    for (int i = 0; i < schedule->step_count; i++)
        execution->steps[i] = (tutti_step_state){.bytes = schedule->steps[i].region.bytes};

    for (int i = schedule->step_count - 1; i >= 0; i--) {
        const tutti_step *step = &schedule->steps[i];
        bool is_first_send = step->action == TUTTI_SEND && execution->streams[step->stream].first_step == i;
        if (step->stream < 0 || is_first_send) tutti_step_wake(execution, i);
    }
}

static void apply_fast_path_progress(tutti_execution *execution)
{
    const tutti_binding *binding = &execution->binding;
    const tutti_schedule *schedule = binding->schedule;
    const char *scratch = binding->progress->scratch;
    if (scratch) {
        tutti_span_copy(execution->scratch.span, tutti_span_from_address(scratch, schedule->scratch_bytes));
        tutti_span_copy(binding->temporary,
                        tutti_span_from_address(scratch + schedule->scratch_bytes, binding->temporary.bytes));
    }

    for (int i = 0; i < schedule->step_count; i++) {
        size_t done_bytes = binding->progress->done_bytes[i];
        if (done_bytes == 0) continue;

        if (schedule->steps[i].stream >= 0) {
            tutti_stream_state *stream = &execution->streams[schedule->steps[i].stream];
            stream->is_open = true;
            tutti_stream_advance_cursor(stream, done_bytes);
        }
        tutti_step_add_done_bytes(execution, i, done_bytes);
    }
}

bool tutti_execution_start(tutti_execution *execution)
{
    TUTTI_ASSERT_LOCKED();
    if (execution->binding.term_buffer && !tutti_term_buffer_prepare(execution)) return false;

    tutti_segment_request *requests = allocate_state(execution);
    if (!requests) return false;

    const tutti_schedule *schedule = execution->binding.schedule;
    reset_progress(execution);
    for (int i = 0; i < schedule->stream_count; i++) init_stream(execution, i, requests + (size_t)i * schedule->window);
    add_routes(execution);
    init_steps(execution);
    tutti_deltas_prepare(execution);
    if (execution->binding.progress) apply_fast_path_progress(execution);
    return true;
}

/* Returns why `packet` fails the execution, or nullptr. Like the native MPIs, an open-ended schedule ignores a block
 * for which the receiver's count is zero, and which therefore has no `stream`. */
static const char *find_mismatch(const tutti_execution *execution, const tutti_packet *packet,
                                 const tutti_stream_state *stream)
{
    if (packet->kind == TUTTI_PACKET_ABORT) return "has aborted the call";
    if (packet->digest != execution->binding.digest) return "has passed other arguments";
    if (!stream && !execution->binding.schedule->is_open_ended)
        return "has sent a stream that this rank does not expect";
    return nullptr;
}

static void receive_grant(tutti_stream_state *stream, const tutti_packet *grant)
{
    stream->grant_count++;
    if (stream->is_intra_host) stream->acknowledged_position = MAX(stream->acknowledged_position, grant->position);
    tutti_step_wake(stream->execution, stream->first_step);
}

static void deliver_to_stream(tutti_execution *execution, const tutti_packet *packet)
{
    if (execution->error) return;

    bool is_grant = packet->kind == TUTTI_PACKET_GRANT;
    tutti_stream_state *stream = find_stream(execution, packet, is_grant);
    const char *mismatch = find_mismatch(execution, packet, stream);
    if (mismatch) {
        TUTTI_LOG(WARNING, "call %016" PRIx64 ": rank %d %s", packet->call_id, packet->source, mismatch);
        tutti_execution_record_error(execution, MPI_ERR_TRUNCATE);
        return;
    }
    if (!stream) return;

    if (is_grant)
        receive_grant(stream, packet);
    else
        tutti_stream_receive_packet(stream, packet);
}

void tutti_execution_deliver(tutti_execution *execution, const tutti_packet *packet)
{
    TUTTI_ASSERT_LOCKED();
    if (packet->is_charged) {
        int sender = execution->binding.world_ranks[packet->source];
        tutti_execution_record_error(execution, tutti_flow_return_credit(sender, packet->position));
    }

    if (packet->kind == TUTTI_PACKET_REQUEST_TO_SEND) {
        tutti_flow_reply(execution, packet);
    } else if (packet->kind == TUTTI_PACKET_CLEAR_TO_SEND) {
        tutti_stream_state *stream = find_stream(execution, packet, true);
        if (stream) tutti_flow_resume(stream);
    } else {
        deliver_to_stream(execution, packet);
    }
}

static void advance_stream(tutti_stream_state *stream)
{
    if (stream->buffered_packets) tutti_stream_consume_buffered(stream);

    if (!stream->is_intra_host)
        tutti_stream_advance_network(stream);
    else if (stream->is_send)
        tutti_stream_send_intra_host(stream);
}

static void run_ready_steps(tutti_execution *execution)
{
    while (execution->ready_count > 0 && !execution->error) {
        execution->ready_count--;
        int step_index = execution->ready_steps[execution->ready_count];
        execution->steps[step_index].is_ready = false;

        int stream_index = tutti_execution_get_step(execution, step_index)->stream;
        if (stream_index >= 0)
            advance_stream(&execution->streams[stream_index]);
        else if (execution->binding.user_operation && tutti_execution_get_step(execution, step_index)->combines)
            execution->has_deferred_steps = true;
        else
            tutti_step_copy(execution, step_index);
    }
}

static void issue_grants(tutti_execution *execution)
{
    while (!execution->error) {
        tutti_stream_state *stream = tutti_pacing_find_next_grant(execution);
        if (!stream) return;

        stream->grant_count = 1;
        tutti_stream_advance_network(stream);
        if (stream->grant_count == 0) continue;

        /* The segment's memory still waits for a download from the device, which only a later poll completes. */
        stream->grant_count = 0;
        return;
    }
}

/* For the conditions that no event announces: elapsed time, and space in a ring. */
static void retry_all_streams(tutti_execution *execution)
{
    execution->needs_retry = false;
    if (execution->is_paced) {
        tutti_pacing_update_clock(execution);
        issue_grants(execution);
    }

    for (int i = 0; i < execution->binding.schedule->stream_count && !execution->error; i++)
        advance_stream(&execution->streams[i]);
}

/* Notifies the peers that would otherwise wait forever, and cancels the receives. */
static void begin_abort(tutti_execution *execution)
{
    TUTTI_LOG(WARNING, "call %016" PRIx64 ": aborting with MPI error %d and %d unfinished steps",
              execution->binding.call_id.value, execution->error, execution->unfinished_count);
    execution->is_aborted = true;
    execution->start_time = tutti_now();

    for (int i = 0; i < execution->binding.schedule->stream_count; i++) {
        tutti_stream_state *stream = &execution->streams[i];
        if (stream->step_index >= 0 || stream->in_flight_count > 0)
            tutti_stream_send_header(stream, TUTTI_PACKET_ABORT);
        tutti_stream_cancel(stream);
    }
}

/* Returns whether no segment is in flight any more, or ABORT_TIMEOUT_SECONDS have passed. */
static bool advance_abort(tutti_execution *execution)
{
    if (!execution->is_aborted) begin_abort(execution);

    bool is_drained = true;
    for (int i = 0; i < execution->binding.schedule->stream_count; i++) {
        tutti_stream_state *stream = &execution->streams[i];
        tutti_flow_resume(stream);
        if (stream->in_flight_count > 0) tutti_stream_advance_network(stream);
        if (stream->in_flight_count > 0) is_drained = false;
    }
    return is_drained || tutti_now() - execution->start_time > ABORT_TIMEOUT_SECONDS;
}

bool tutti_execution_advance(tutti_execution *execution)
{
    TUTTI_ASSERT_LOCKED();
    if (execution->binding.mirrors) tutti_mirrored_poll(execution);

    run_ready_steps(execution);
    if (execution->is_paced || execution->needs_retry) {
        retry_all_streams(execution);
        run_ready_steps(execution);
    }

    if (execution->error) return advance_abort(execution) && !execution->is_in_user_operation;
    return execution->unfinished_count == 0;
}

/* Returns whether the native MPI may still access the execution's memory. */
static bool abandon_streams(tutti_execution *execution)
{
    bool is_in_use = false;
    for (int i = 0; i < execution->binding.schedule->stream_count; i++) {
        tutti_stream_state *stream = &execution->streams[i];
        if (stream->in_flight_count > 0) is_in_use = true;
        tutti_stream_abandon(stream);

        while (stream->buffered_packets) {
            tutti_buffered_packet *buffered = stream->buffered_packets;
            stream->buffered_packets = buffered->next;
            tutti_pool_free(buffered);
        }
    }
    return is_in_use;
}

int tutti_execution_end(tutti_execution *execution)
{
    TUTTI_ASSERT_LOCKED();
    execution->has_deferred_steps = false;
    for (int i = 0; i < execution->route_count; i++) tutti_route_remove(&execution->routes[i]);

    const tutti_call_id *id = &execution->binding.call_id;
    for (int i = 0; id->pair_numbers && i < execution->binding.schedule->stream_count; i++)
        tutti_call_id_advance(id, tutti_execution_get_step(execution, execution->streams[i].first_step)->peer);

    if (execution->retained_operands) tutti_pool_free(execution->retained_operands);

    bool is_in_use = execution->error && abandon_streams(execution);
    if (!is_in_use) tutti_pool_free(execution->streams);
    return execution->error;
}
