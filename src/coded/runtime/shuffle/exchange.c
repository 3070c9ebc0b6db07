/* All multicasts run concurrently, as a series of all-to-all steps of which PIPELINE_DEPTH are in flight. Every packet
 * is split into the same number of slices, and slice s makes hop h in step s + h PIPELINE_DEPTH. So coding overlaps
 * with sending, the hops of a chain overlap, and a rank needs buffers for only a few slices of each packet. */
#include "coded/runtime/shuffle/exchange.h"

#include "coded/runtime/shuffle/alltoall_step.h"

#include <stdlib.h>
#include <string.h>

/* The busiest rank moves MIN_STEP_BYTES in a step, or more if its messages or its slices would be short. */
constexpr size_t MIN_STEP_BYTES = TUTTI_MIB;
constexpr size_t MIN_MESSAGE_BYTES = 64 * TUTTI_KIB;
constexpr size_t MIN_SLICE_BYTES = TUTTI_KIB;
constexpr size_t MAX_STEP_BYTES = 256 * TUTTI_MIB;
constexpr int PIPELINE_DEPTH = 3;

typedef struct {
    tutti_multicast_plan *plan;
    int slice_count, max_hop_count;
    tutti_alltoall_step steps[PIPELINE_DEPTH]; /* by step index modulo PIPELINE_DEPTH */
    int *cursors;                              /* by rank: the offset of its next slice in a buffer */
    uint64_t multicast_bytes, sent_bytes, received_bytes;
} exchange_state;

typedef struct {
    size_t start, end; /* in the packet */
    int peer;
} packet_slice;

/* Returns the part of `packet` that this rank receives or sends in step `step_index`. It is often empty. */
static packet_slice get_slice(const exchange_state *state, const tutti_multicast_packet *packet,
                              tutti_alltoall_direction direction, int step_index)
{
    bool is_receive = direction == TUTTI_ALLTOALL_RECEIVE;
    int hop = is_receive ? packet->chain_index - 1 : packet->chain_index;
    int slice_index = step_index - hop * PIPELINE_DEPTH;
    size_t hop_bytes = is_receive ? packet->receive_bytes : packet->send_bytes;
    if (slice_index < 0 || slice_index >= state->slice_count || hop_bytes == 0) return (packet_slice){};

    size_t start = tutti_partition_get_offset(packet->bytes, state->slice_count, slice_index);
    size_t end = tutti_partition_get_offset(packet->bytes, state->slice_count, slice_index + 1);
    return (packet_slice){MIN(start, hop_bytes), MIN(end, hop_bytes),
                          is_receive ? packet->previous_rank : packet->next_rank};
}

static tutti_xor get_terms(const tutti_multicast_plan *plan, const tutti_multicast_packet *packet)
{
    return (tutti_xor){plan->terms + packet->first_term, packet->term_count, plan->row_bytes};
}

/* A buffer holds the slices ordered by peer, and for each peer in the order of the plan. */
static void compute_buffer_layout(exchange_state *state, tutti_alltoall_direction direction, int step_index)
{
    tutti_alltoall_buffer *buffer = &state->steps[step_index % PIPELINE_DEPTH].buffers[direction];
    int rank_count = state->plan->peers->rank_count;
    memset(buffer->counts, 0, rank_count * sizeof(int));
    for (size_t i = 0; i < state->plan->packet_count; i++) {
        packet_slice slice = get_slice(state, &state->plan->packets[i], direction, step_index);
        buffer->counts[slice.peer] += slice.end - slice.start;
    }

    int offset = 0;
    for (int rank = 0; rank < rank_count; rank++) {
        buffer->offsets[rank] = offset;
        offset += buffer->counts[rank];
    }
}

/* Encodes the slices that this rank originates. Those that it relays are still in the step's receive buffer, from
 * step `step_index - PIPELINE_DEPTH`. */
static void start_step(exchange_state *state, int step_index)
{
    tutti_alltoall_step *step = &state->steps[step_index % PIPELINE_DEPTH];
    tutti_alltoall_buffer *buffer = &step->buffers[TUTTI_ALLTOALL_SEND];
    compute_buffer_layout(state, TUTTI_ALLTOALL_SEND, step_index);
    memcpy(state->cursors, buffer->offsets, state->plan->peers->rank_count * sizeof(int));

    for (size_t i = 0; i < state->plan->packet_count; i++) {
        const tutti_multicast_packet *packet = &state->plan->packets[i];
        packet_slice slice = get_slice(state, packet, TUTTI_ALLTOALL_SEND, step_index);
        size_t bytes = slice.end - slice.start;
        char *destination = buffer->data + state->cursors[slice.peer];
        if (packet->chain_index > 0) {
            memcpy(destination, step->buffers[TUTTI_ALLTOALL_RECEIVE].data + packet->receive_offset, bytes);
        } else {
            tutti_xor_encode(get_terms(state->plan, packet), slice.start, slice.end, destination);
            state->multicast_bytes += bytes;
        }
        state->cursors[slice.peer] += bytes;
        state->sent_bytes += bytes;
    }

    compute_buffer_layout(state, TUTTI_ALLTOALL_RECEIVE, step_index);
    tutti_alltoall_step_start(step, state->plan->peers);
}

static void finish_step(exchange_state *state, int step_index)
{
    tutti_alltoall_step *step = &state->steps[step_index % PIPELINE_DEPTH];
    const tutti_alltoall_buffer *buffer = &step->buffers[TUTTI_ALLTOALL_RECEIVE];
    tutti_alltoall_step_wait(step);
    memcpy(state->cursors, buffer->offsets, state->plan->peers->rank_count * sizeof(int));

    for (size_t i = 0; i < state->plan->packet_count; i++) {
        tutti_multicast_packet *packet = &state->plan->packets[i];
        packet_slice slice = get_slice(state, packet, TUTTI_ALLTOALL_RECEIVE, step_index);
        size_t bytes = slice.end - slice.start;
        if (bytes == 0) continue;

        packet->receive_offset = state->cursors[slice.peer];
        tutti_xor_decode(get_terms(state->plan, packet), packet->chain_index - 1, slice.start, slice.end,
                         buffer->data + packet->receive_offset);
        state->cursors[slice.peer] += bytes;
        state->received_bytes += bytes;
    }
}

/* Collective. Agrees on `slice_count` and `max_hop_count`, and allocates the buffers. The status is local. */
static tutti_status prepare_exchange(exchange_state *state, tutti_error *error)
{
    const tutti_multicast_plan *plan = state->plan;
    size_t rank_count = plan->peers->rank_count;
    size_t receive_bytes = 0;
    size_t send_bytes = 0;
    int max_hop_count = 0;
    for (size_t i = 0; i < plan->packet_count; i++) {
        const tutti_multicast_packet *packet = &plan->packets[i];
        if (packet->receive_bytes) receive_bytes += packet->bytes;
        if (packet->send_bytes) send_bytes += packet->bytes;
        max_hop_count = MAX(max_hop_count, packet->term_count);
    }

    size_t step_bytes = MAX(MIN_STEP_BYTES, rank_count * MIN_MESSAGE_BYTES);
    step_bytes = MAX(step_bytes, plan->packet_count * MIN_SLICE_BYTES);
    step_bytes = MIN(step_bytes, MAX_STEP_BYTES);
    int maxima[] = {howmany(MAX(receive_bytes, send_bytes), step_bytes), max_hop_count};
    MPI_Allreduce(MPI_IN_PLACE, maxima, 2, MPI_INT, MPI_MAX, plan->peers->comm);
    state->slice_count = MAX(maxima[0], 1);
    state->max_hop_count = maxima[1];

    /* Each slice may be rounded up by one byte. */
    size_t receive_capacity = receive_bytes / state->slice_count + plan->packet_count;
    size_t send_capacity = send_bytes / state->slice_count + plan->packet_count;
    state->cursors = tutti_allocate(rank_count, sizeof(int));
    bool has_memory = state->cursors && !plan->is_out_of_memory;
    for (int i = 0; i < PIPELINE_DEPTH; i++)
        has_memory &= tutti_alltoall_step_create(&state->steps[i], rank_count, receive_capacity, send_capacity);
    return has_memory ? TUTTI_OK : tutti_fail_memory(error);
}

tutti_status tutti_multicast_plan_execute(tutti_multicast_plan *plan, tutti_shuffle_report *report, tutti_error *error)
{
    MPI_Comm comm = plan->peers->comm;
    exchange_state state = {.plan = plan};
    tutti_status status = tutti_status_agree(comm, prepare_exchange(&state, error), error);

    int step_count = state.slice_count + (state.max_hop_count - 1) * PIPELINE_DEPTH;
    for (int step_index = 0; !status && step_index < step_count + PIPELINE_DEPTH; step_index++) {
        if (step_index >= PIPELINE_DEPTH) finish_step(&state, step_index - PIPELINE_DEPTH);
        if (step_index < step_count) start_step(&state, step_index);
    }

    for (int i = 0; i < PIPELINE_DEPTH; i++) tutti_alltoall_step_free(&state.steps[i]);
    free(state.cursors);
    if (status) return status;

    uint64_t sums[] = {state.multicast_bytes, state.sent_bytes};
    MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_UINT64_T, MPI_SUM, comm);
    MPI_Allreduce(&state.received_bytes, &report->most_received_bytes, 1, MPI_INT64_T, MPI_MAX, comm);
    report->multicast_bytes = sums[0];
    report->wire_bytes = sums[1];
    return TUTTI_OK;
}
