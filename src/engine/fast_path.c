/* Running the fast path's list. */
#include "engine/fast_path.h"

#include "engine/backoff.h"
#include "engine/flow_control.h"
#include "engine/operation.h"
#include "engine/shared_segments.h"
#include "transport/store_policy.h"

#include <string.h>

/* A peer may be waiting for something that only an operation does, so each wait ends after this many polls of the
 * native MPI. Before each poll, a wait for a ring spins for some microseconds. */
constexpr int MAX_NETWORK_WAIT_POLLS = 1024;
constexpr int MAX_RING_WAIT_POLLS = 16;

/* The functions that are not inlined handle the rare and the slow cases, so that short calls need few registers. */

/* Handles the credits at the front of a ring. Returns the first other packet, or nullptr. */
static const tutti_packet *consume_credits(int ring_index)
{
    for (;;) {
        const tutti_packet *packet = tutti_ring_peek(&tutti_host_rings, ring_index);
        if (!packet || packet->kind != TUTTI_PACKET_CREDIT) return packet;

        tutti_flow_receive_credit(packet);
        tutti_ring_consume(&tutti_host_rings, ring_index, tutti_packet_get_size(packet));
    }
}

static bool has_credit(const tutti_fast_path_step *step)
{
    if (tutti_flow_has_credit(step->world_peer)) return true;
    if (step->ring_index < 0) return false;

    consume_credits(step->ring_index);
    return tutti_flow_has_credit(step->world_peer);
}

[[gnu::noinline]] static bool write_shared_packet(const tutti_fast_path_step *step, uint64_t call_id)
{
    tutti_packet header = step->header;
    header.call_id = call_id;
    tutti_segment_key key = {tutti_latest_run_number, step->first_shared_step, step->offset, header.bytes};
    char *unwritten_data;
    if (!tutti_shared_segment_begin_packet(&key, step->world_peer, &header, &unwritten_data)) return false;

    if (unwritten_data) tutti_packet_store_data(step->world_peer, unwritten_data, step->source, header.bytes);
    return true;
}

[[gnu::always_inline]] static inline bool write_private_packet(const tutti_fast_path_step *step, uint64_t call_id)
{
    tutti_packet *packet = tutti_ring_reserve(&tutti_host_rings, step->ring_index, step->record_bytes);
    if (!packet) return false;

    size_t bytes = step->header.bytes;
    char *data = (char *)packet + (step->record_bytes - bytes);
    if (bytes < TUTTI_MIN_POLICY_BYTES)
        memcpy(data, step->source, bytes);
    else
        tutti_packet_store_data(step->world_peer, data, step->source, bytes);

    /* The header shares the cache line that the receiver polls, so it is written last. */
    *packet = step->header;
    packet->call_id = call_id;
    return true;
}

[[gnu::noinline]] static bool send_network_packet(const tutti_fast_path_step *step, uint64_t call_id)
{
    int mpi_error = MPI_SUCCESS;
    tutti_packet *packet = tutti_packet_begin(step->world_peer, &step->header, &mpi_error);
    if (!packet) return false;

    packet->call_id = call_id;
    memcpy(tutti_packet_get_data(packet), step->source, packet->bytes);
    return tutti_packet_send(&tutti_fast_path_unsent_count) == MPI_SUCCESS;
}

[[gnu::always_inline]] static inline bool send_packet(const tutti_fast_path_step *step, uint64_t call_id)
{
    const tutti_packet *header = &step->header;
    if (header->is_charged && !has_credit(step)) return false;

    if (step->ring_index >= 0) {
        bool is_shared = step->first_shared_step >= 0 && write_shared_packet(step, call_id);
        if (!is_shared && !write_private_packet(step, call_id)) return false;
        tutti_ring_publish(&tutti_host_rings);
    } else if (!send_network_packet(step, call_id)) {
        return false;
    }

    if (header->is_charged) tutti_flow_spend_credit(step->world_peer, header->position);
    return true;
}

/* Spins, or yields if the CPU is oversubscribed. Returns nullptr once the native MPI should be polled. */
[[gnu::noinline]] static const tutti_packet *wait_for_ring(const tutti_fast_path_step *step)
{
    for (unsigned idle_poll_count = 1;; idle_poll_count++) {
        unsigned spin_count = tutti_backoff_get_spin_count();
        const tutti_packet *packet =
            tutti_ring_wait(&tutti_host_rings, step->ring_index, spin_count, step->record_bytes);
        if (packet) return packet->kind == TUTTI_PACKET_CREDIT ? consume_credits(step->ring_index) : packet;
        if (spin_count > 0) tutti_backoff_yield();
        if (spin_count > 0 || tutti_backoff_wait(idle_poll_count)) return nullptr;
    }
}

/* Returns false if the operation should take over instead. */
static bool poll_native(int poll_count, int max_poll_count)
{
    if (poll_count == max_poll_count || tutti_lock_is_contended()) return false;

    tutti_channel_poll_native(false);
    return true;
}

static bool is_same_stream(const tutti_packet *packet, const tutti_packet *expected)
{
    return packet->source == expected->source && packet->phase == expected->phase;
}

static bool matches_header(const tutti_packet *packet, const tutti_packet *expected)
{
    return is_same_stream(packet, expected) && packet->kind == expected->kind && packet->digest == expected->digest &&
           packet->position == expected->position && packet->bytes == expected->bytes && !packet->has_deltas;
}

[[gnu::always_inline]] static inline void store_data(const tutti_fast_path_step *step, const char *data,
                                                     tutti_kernel *kernel)
{
    if (step->operand)
        kernel(step->destination, step->operand, data, step->header.bytes);
    else
        memcpy(step->destination, data, step->header.bytes);
}

static void return_credit(const tutti_fast_path_step *step)
{
    int mpi_error = tutti_flow_return_credit(step->world_peer, step->header.position);
    if (mpi_error) tutti_channel_abort("returning credit", mpi_error);
}

typedef enum { PACKET_ABSENT, PACKET_RECEIVED, PACKET_UNEXPECTED } receive_result;

/* The packets that the native MPI delivers have no route, so they are buffered like those that arrive early. */
static receive_result receive_buffered_packet(const tutti_fast_path_step *step, uint64_t call_id, tutti_kernel *kernel)
{
    tutti_buffered_packet *found = nullptr;
    for (tutti_buffered_packet *buffered = tutti_early_packet_find_next(call_id, nullptr); buffered;
         buffered = tutti_early_packet_find_next(call_id, buffered)) {
        if (buffered->packet.kind != TUTTI_PACKET_OPEN) return PACKET_UNEXPECTED;
        if (is_same_stream(&buffered->packet, &step->header)) found = buffered;
    }
    if (!found) return PACKET_ABSENT;
    if (!matches_header(&found->packet, &step->header)) return PACKET_UNEXPECTED;

    store_data(step, tutti_packet_get_data(&found->packet), kernel);
    if (found->packet.is_charged) return_credit(step);
    tutti_early_packet_destroy(found);
    return PACKET_RECEIVED;
}

[[gnu::always_inline]] static inline receive_result receive_ring_packet(const tutti_fast_path_step *step,
                                                                        uint64_t call_id, tutti_kernel *kernel)
{
    /* Only a wait prefetches the later cache lines of a packet. */
    bool is_one_line = step->record_bytes <= TUTTI_CACHE_LINE_BYTES - TUTTI_RECORD_OFFSET;
    const tutti_packet *packet = is_one_line ? tutti_ring_peek(&tutti_host_rings, step->ring_index) : nullptr;
    if (!packet || packet->kind == TUTTI_PACKET_CREDIT) packet = wait_for_ring(step);
    if (!packet) return PACKET_ABSENT;
    if (packet->call_id != call_id || !matches_header(packet, &step->header)) return PACKET_UNEXPECTED;

    store_data(step, tutti_packet_get_data(packet), kernel);
    bool is_charged = packet->is_charged;
    tutti_ring_consume(&tutti_host_rings, step->ring_index, tutti_packet_get_size(packet));
    if (is_charged) return_credit(step);
    return PACKET_RECEIVED;
}

[[gnu::always_inline]] static inline bool receive_packet(const tutti_fast_path_step *step, uint64_t call_id,
                                                         tutti_kernel *kernel)
{
    bool has_ring = step->ring_index >= 0;
    for (int poll_count = 0;; poll_count++) {
        receive_result result = receive_buffered_packet(step, call_id, kernel);
        if (result == PACKET_ABSENT && has_ring) result = receive_ring_packet(step, call_id, kernel);
        if (result != PACKET_ABSENT) return result == PACKET_RECEIVED;
        if (!poll_native(poll_count, has_ring ? MAX_RING_WAIT_POLLS : MAX_NETWORK_WAIT_POLLS)) return false;
    }
}

static void do_local_work(const tutti_fast_path *path)
{
    if (path->local_source.bytes > 0) tutti_span_copy(path->local_destination, path->local_source);
    if (!path->has_remote_peer) tutti_engine_drive_native_progress();
}

/* Returns the number of steps that are done. The local work overlaps the transfer of the first sends. */
static int run_steps(const tutti_fast_path *path, const tutti_call_id *id)
{
    tutti_latest_run_number++;
    const tutti_fast_path_step *step = path->steps;
    const tutti_fast_path_step *end = step + path->step_count;
    while (step < end && step->action == TUTTI_SEND && send_packet(step, tutti_call_id_get(id, path->rank, step->peer)))
        step++;

    do_local_work(path);

    for (; step < end; step++) {
        uint64_t call_id = tutti_call_id_get(id, path->rank, step->peer);
        if (step->action == TUTTI_COPY)
            store_data(step, step->source, path->kernel);
        else if (step->action == TUTTI_SEND ? !send_packet(step, call_id)
                                            : !receive_packet(step, call_id, path->kernel))
            break;
    }
    return (int)(step - path->steps);
}

/* Returns whether the native MPI has sent all packets. */
static bool flush_packets(void)
{
    for (int poll_count = 0; tutti_fast_path_unsent_count > 0; poll_count++)
        if (!poll_native(poll_count, MAX_NETWORK_WAIT_POLLS)) return false;
    return true;
}

bool tutti_fast_path_run(const tutti_fast_path *path, const tutti_call_id *id, tutti_fast_path_progress *progress)
{
    int done_count = 0;
    bool is_finished = false;
    if (tutti_lock_try_acquire()) {
        if (tutti_engine_is_idle()) done_count = run_steps(path, id);
        is_finished = done_count == path->step_count && flush_packets();
        tutti_lock_release();
    }

    if (!is_finished) {
        *progress = (tutti_fast_path_progress){.scratch = path->scratch};
        for (int i = 0; i < done_count; i++)
            progress->done_bytes[path->steps[i].step_index] += path->steps[i].header.bytes;
        return false;
    }

    for (int i = 0; id->pair_numbers && i < path->step_count; i++) {
        const tutti_fast_path_step *step = &path->steps[i];
        if (step->action != TUTTI_COPY && step->header.kind == TUTTI_PACKET_OPEN) tutti_call_id_advance(id, step->peer);
    }
    return true;
}
