/* Credit for each pair of ranks, and the streams that wait for it. */
#include "engine/flow_control.h"

#include "engine/lock.h"
#include "engine/stream.h"
#include "util/log.h"

#include <stdlib.h>

/* All senders of one receiver share TOTAL_CREDIT_BYTES, but each has at least the minimum. */
constexpr size_t TOTAL_CREDIT_BYTES = 32 << 20;
constexpr size_t MIN_CREDIT_BYTES = 16 << 10;
constexpr size_t MAX_CREDIT_BYTES = 2 << 20;

/* The memory that a buffered packet takes beside its data. */
constexpr size_t STREAM_OVERHEAD_BYTES = 256;

constexpr double PROBE_TIMEOUT_SECONDS = 0.5;

typedef struct peer_state {
    size_t spent_bytes;       /* on streams to the peer, and not yet returned */
    size_t unreturned_bytes;  /* of streams from the peer whose stages this rank has begun */
    unsigned extension_count; /* probes that have completed since credit last returned */
    int unsent_probe_count;

    /* Valid while `suspended` is not empty: */
    TAILQ_HEAD(, tutti_stream_state) suspended; /* the oldest first */
    LIST_ENTRY(peer_state) link;                /* in `blocked_peers` */
    double probe_time;
    bool is_probing;
} peer_state;

static peer_state *peers; /* by rank in the world */
static LIST_HEAD(, peer_state) blocked_peers;
static size_t credit_bytes;
static int local_rank;

bool tutti_flow_start(int world_rank, int world_size)
{
    local_rank = world_rank;
    credit_bytes = MIN(MAX(TOTAL_CREDIT_BYTES / (size_t)world_size, MIN_CREDIT_BYTES), MAX_CREDIT_BYTES);
    LIST_INIT(&blocked_peers);
    peers = tutti_allocate(world_size, sizeof *peers);
    return peers;
}

void tutti_flow_end(void)
{
    free(peers);
    peers = nullptr;
}

/* Within a call, a long stream has its own window. The cap lets the next call start while its credit is under way. */
static size_t get_cost(size_t stream_bytes)
{
    return MIN(STREAM_OVERHEAD_BYTES + stream_bytes, credit_bytes / 2);
}

/* The limit grows with the square of the time without credit. So a program that needs much buffering gets it within
 * seconds, and a receiver that is slow but steady still holds a bounded amount. */
static size_t get_credit_limit(const peer_state *peer)
{
    size_t factor = 1 + (size_t)peer->extension_count;
    return credit_bytes * factor * factor;
}

static bool has_credit(const peer_state *peer)
{
    return peer->spent_bytes < get_credit_limit(peer);
}

bool tutti_flow_has_credit(int rank)
{
    return has_credit(&peers[rank]);
}

void tutti_flow_spend_credit(int rank, size_t stream_bytes)
{
    TUTTI_ASSERT_LOCKED();
    peers[rank].spent_bytes += get_cost(stream_bytes);
}

int tutti_flow_return_credit(int rank, size_t stream_bytes)
{
    TUTTI_ASSERT_LOCKED();
    peer_state *peer = &peers[rank];
    peer->unreturned_bytes += get_cost(stream_bytes);
    if (peer->unreturned_bytes < credit_bytes / 2) return MPI_SUCCESS;

    tutti_packet credit = {.position = peer->unreturned_bytes, .source = local_rank, .kind = TUTTI_PACKET_CREDIT};
    peer->unreturned_bytes = 0;
    return tutti_packet_send_header(rank, &credit, nullptr);
}

static void restart_timeout(peer_state *peer)
{
    peer->probe_time = tutti_now() + PROBE_TIMEOUT_SECONDS;
    peer->is_probing = false;
}

static void send_request(tutti_stream_state *stream, int probe_tag)
{
    tutti_packet request = tutti_stream_get_header(stream, TUTTI_PACKET_REQUEST_TO_SEND);
    request.position = stream->length;
    request.tag = probe_tag;
    tutti_execution_record_error(stream->execution, tutti_packet_send_header(stream->world_peer, &request, nullptr));
}

static void suspend_stream(tutti_stream_state *stream)
{
    peer_state *peer = &peers[stream->world_peer];
    if (TAILQ_EMPTY(&peer->suspended)) {
        TUTTI_LOG(DEBUG, "waiting for credit: world rank %d has not returned %zu bytes", stream->world_peer,
                  peer->spent_bytes);
        TAILQ_INIT(&peer->suspended);
        LIST_INSERT_HEAD(&blocked_peers, peer, link);
        restart_timeout(peer);
    }

    stream->credit_state = TUTTI_STREAM_SUSPENDED;
    TAILQ_INSERT_TAIL(&peer->suspended, stream, credit_link);
    send_request(stream, 0);
}

static void charge_stream(tutti_stream_state *stream)
{
    stream->credit_state = TUTTI_STREAM_CHARGED;
    tutti_flow_spend_credit(stream->world_peer, stream->length);
}

bool tutti_flow_admit(tutti_stream_state *stream)
{
    TUTTI_ASSERT(stream->is_send && !stream->is_open);
    if (stream->credit_state == TUTTI_STREAM_NEEDS_CREDIT) {
        if (tutti_flow_has_credit(stream->world_peer))
            charge_stream(stream);
        else
            suspend_stream(stream);
    }
    return stream->credit_state != TUTTI_STREAM_SUSPENDED;
}

void tutti_flow_resume(tutti_stream_state *stream)
{
    if (stream->credit_state != TUTTI_STREAM_SUSPENDED) return;

    peer_state *peer = &peers[stream->world_peer];
    TAILQ_REMOVE(&peer->suspended, stream, credit_link);
    if (TAILQ_EMPTY(&peer->suspended)) LIST_REMOVE(peer, link);

    charge_stream(stream);
    tutti_stream_wake(stream);
}

static void resume_within_credit(peer_state *peer)
{
    while (!TAILQ_EMPTY(&peer->suspended) && has_credit(peer)) tutti_flow_resume(TAILQ_FIRST(&peer->suspended));
    if (!TAILQ_EMPTY(&peer->suspended)) restart_timeout(peer);
}

void tutti_flow_receive_credit(const tutti_packet *packet)
{
    TUTTI_ASSERT_LOCKED();
    peer_state *peer = &peers[packet->source];
    TUTTI_ASSERT(packet->position <= peer->spent_bytes);
    peer->spent_bytes -= packet->position;
    peer->extension_count = 0;
    resume_within_credit(peer);
}

void tutti_flow_reply(tutti_execution *execution, const tutti_packet *request)
{
    int sender = execution->binding.world_ranks[request->source];
    if (request->tag)
        tutti_execution_record_error(execution, tutti_channel_discard_probe(sender, request->tag, request->position));

    tutti_packet reply = {
        .call_id = request->call_id,
        .source = execution->binding.rank,
        .kind = TUTTI_PACKET_CLEAR_TO_SEND,
        .phase = request->phase,
    };
    tutti_execution_record_error(execution, tutti_packet_send_header(sender, &reply, nullptr));
}

/* No MPI buffers a message above TUTTI_EAGER_BYTES, so such a stream needs no probe. */
static void send_probe(peer_state *peer)
{
    tutti_stream_state *stream = TAILQ_FIRST(&peer->suspended);
    if (stream->length > TUTTI_EAGER_BYTES || peer->unsent_probe_count > 0) return;

    int tag = tutti_channel_allocate_tag(stream->world_peer);
    int mpi_error = tutti_channel_send_probe(stream->world_peer, tag, stream->length, &peer->unsent_probe_count);
    if (mpi_error) return;

    send_request(stream, tag);
    peer->is_probing = true;
}

void tutti_flow_poll(void)
{
    if (LIST_EMPTY(&blocked_peers)) return;

    double now = tutti_now();
    for (peer_state *peer = LIST_FIRST(&blocked_peers), *next; peer; peer = next) {
        next = LIST_NEXT(peer, link);
        if (!peer->is_probing && now >= peer->probe_time) send_probe(peer);
        if (!peer->is_probing || peer->unsent_probe_count > 0) continue;

        peer->extension_count++;
        TUTTI_LOG(INFO, "world rank %td has returned no credit for %g s; raising its limit to %zu bytes", peer - peers,
                  PROBE_TIMEOUT_SECONDS, get_credit_limit(peer));
        resume_within_credit(peer);
    }
}
