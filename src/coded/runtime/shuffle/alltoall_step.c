/* Blocks are sent in segments that MPI over TCP sends eagerly. A longer message waits for a handshake, which queues
 * behind the data of the other direction. With such blocks, MPI_Alltoallv takes nearly twice the time that the links'
 * rate allows. */
#include "coded/runtime/shuffle/alltoall_step.h"

#include "util/large_allocation.h"

#include <tutti/tutti.h>

constexpr int SEGMENT_BYTES = 60 * 1024;
constexpr double MIN_SEGMENT_SECONDS = 20e-6; /* on the fastest links, segments grow to last this long */
constexpr double MAX_SEGMENT_BYTES = 1e8;

bool tutti_alltoall_step_create(tutti_alltoall_step *step, int rank_count, size_t receive_bytes, size_t send_bytes)
{
    size_t max_request_count = (receive_bytes + send_bytes) / SEGMENT_BYTES + 2 * rank_count;
    *step = (tutti_alltoall_step){.requests = tutti_allocate(max_request_count, sizeof(MPI_Request))};

    bool has_memory = step->requests != nullptr;
    for (tutti_alltoall_direction direction = TUTTI_ALLTOALL_RECEIVE; direction <= TUTTI_ALLTOALL_SEND; direction++) {
        tutti_alltoall_buffer *buffer = &step->buffers[direction];
        buffer->data = tutti_allocate_large(direction == TUTTI_ALLTOALL_RECEIVE ? receive_bytes : send_bytes);
        buffer->counts = tutti_allocate(rank_count, sizeof(int));
        buffer->offsets = tutti_allocate(rank_count, sizeof(int));
        has_memory &= buffer->data && buffer->counts && buffer->offsets;
    }
    return has_memory;
}

void tutti_alltoall_step_free(tutti_alltoall_step *step)
{
    for (tutti_alltoall_direction direction = TUTTI_ALLTOALL_RECEIVE; direction <= TUTTI_ALLTOALL_SEND; direction++) {
        free(step->buffers[direction].data);
        free(step->buffers[direction].counts);
        free(step->buffers[direction].offsets);
    }
    free(step->requests);
}

static void post_block(tutti_alltoall_step *step, const tutti_peers *peers, tutti_alltoall_direction direction,
                       int peer)
{
    const tutti_alltoall_buffer *buffer = &step->buffers[direction];
    double rate = tutti_peers_get_rate(peers, peers->rank, peer);
    int segment_bytes = (int)MAX(SEGMENT_BYTES, MIN(MIN_SEGMENT_SECONDS * rate, MAX_SEGMENT_BYTES));

    for (int offset = 0; offset < buffer->counts[peer]; offset += segment_bytes) {
        char *data = buffer->data + buffer->offsets[peer] + offset;
        int bytes = MIN(segment_bytes, buffer->counts[peer] - offset);
        MPI_Request *request = &step->requests[step->request_count];
        step->request_count++;

        if (direction == TUTTI_ALLTOALL_RECEIVE)
            MPI_Irecv(data, bytes, MPI_BYTE, peer, 0, peers->comm, request);
        else
            MPI_Isend(data, bytes, MPI_BYTE, peer, 0, peers->comm, request);
    }
}

void tutti_alltoall_step_start(tutti_alltoall_step *step, const tutti_peers *peers)
{
    if (peers->layout.has_shallow_buffers) { /* without pacing, the blocks would overflow the switch's buffers */
        const tutti_alltoall_buffer *receive = &step->buffers[TUTTI_ALLTOALL_RECEIVE];
        const tutti_alltoall_buffer *send = &step->buffers[TUTTI_ALLTOALL_SEND];
        tutti_alltoallv(send->data, send->counts, send->offsets, MPI_BYTE, receive->data, receive->counts,
                        receive->offsets, MPI_BYTE, peers->comm);
        return;
    }

    for (int shift = 1; shift < peers->rank_count; shift++)
        post_block(step, peers, TUTTI_ALLTOALL_RECEIVE, tutti_modulo(peers->rank - shift, peers->rank_count));

    for (int shift = 1; shift < peers->rank_count; shift++)
        post_block(step, peers, TUTTI_ALLTOALL_SEND, tutti_modulo(peers->rank + shift, peers->rank_count));
}

void tutti_alltoall_step_wait(tutti_alltoall_step *step)
{
    for (int i = 0; i < step->request_count; i++) MPI_Wait(&step->requests[i], MPI_STATUS_IGNORE);
    step->request_count = 0;
}
