/* Packets and raw messages, over the rings and the native MPI's point-to-point calls. */
#include "transport/channel.h"

#include "transport/abort.h"
#include "transport/buffer_pool.h"
#include "transport/nontemporal_copy.h"
#include "transport/quirks.h"
#include "transport/store_policy.h"
#include "transport/zero_runs.h"
#include "util/assertion.h"
#include "util/log.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

constexpr int PACKET_TAG = TUTTI_FIRST_STREAM_TAG - 1;
constexpr int WILDCARD_RECEIVE_COUNT = 8;
constexpr size_t RECEIVE_BYTES = TUTTI_MAX_PACKET_BYTES + TUTTI_CACHE_LINE_BYTES;
static_assert(RECEIVE_BYTES <= TUTTI_MAX_RECORD_BYTES, "a packet must fit a record");

/* If a ring stays full for this long, its reader is busy elsewhere, and may even be waiting for this rank. Packets then
 * overflow into native messages. */
constexpr double FULL_RING_TIMEOUT_SECONDS = 0.02;

/* A packet in private memory, which the native MPI sends or receives. */
typedef struct message {
    tutti_pending_request pending; /* must be first */
    LIST_ENTRY(message) link;
    int *unsent_count;
    int peer_rank;
    bool is_incoming;
    tutti_packet packet; /* followed by its data */
} message;

typedef struct {
    int last_tag;
    bool has_receive;      /* a receive that names this peer is posted */
    double path_rate;      /* of the slowest link to this peer, in bytes per second; zero until it is needed */
    double ring_full_time; /* when the ring to this peer was first found full, or zero */
} peer_state;

typedef struct {
    MPI_Comm comm;
    tutti_packet_handler *handler;
    const tutti_cluster *cluster; /* or nullptr */
    const int *vertex_of_rank;
    int rank, max_tag;
    bool names_sources;                 /* receives cannot use MPI_ANY_SOURCE */
    peer_state *peers;                  /* by rank */
    int *rank_of_ring;                  /* the inverse of tutti_ring_of_rank */
    tutti_store_policy *store_policies; /* by ring */
    LIST_HEAD(, message) messages;
    message *begun_message; /* of the packet that was begun, or nullptr if that lies in a ring */
} channel_state;

static channel_state channel;

static message *create_message(size_t packet_bytes, int peer_rank, bool is_incoming,
                               void (*on_complete)(tutti_pending_request *, int))
{
    message *created = tutti_pool_allocate(offsetof(message, packet) + MAX(packet_bytes, sizeof(tutti_packet)));
    if (!created) return nullptr;

    *created = (message){.pending.on_complete = on_complete, .peer_rank = peer_rank, .is_incoming = is_incoming};
    LIST_INSERT_HEAD(&channel.messages, created, link);
    return created;
}

static void destroy_message(message *finished)
{
    LIST_REMOVE(finished, link);
    tutti_pool_free(finished);
}

void tutti_channel_abort(const char *action, int mpi_error)
{
    tutti_abort_job(mpi_error, "%s failed with MPI error %d", action, mpi_error);
}

static bool post_receive(message *incoming)
{
    MPI_Request request;
    int mpi_error = tutti_channel_receive(incoming->peer_rank, PACKET_TAG, &incoming->packet, RECEIVE_BYTES, &request);
    return !mpi_error && tutti_request_set_add(&incoming->pending, request);
}

static void on_packet_received(tutti_pending_request *pending, int mpi_error)
{
    message *incoming = (message *)pending;
    const tutti_packet *packet = &incoming->packet;
    if (!mpi_error && packet->bytes > 0) {
        size_t header_bytes = tutti_packet_get_data_offset(packet->bytes);
        mpi_error = tutti_channel_decode(pending, header_bytes, tutti_packet_get_data(packet), packet->bytes);
    }
    if (mpi_error) tutti_channel_abort("receiving a packet", mpi_error);

    channel.handler(packet);
    if (!post_receive(incoming)) tutti_channel_abort("posting a receive for packets", MPI_ERR_INTERN);
}

static void on_message_complete(tutti_pending_request *pending, int mpi_error)
{
    if (mpi_error) tutti_channel_abort("transferring a packet", mpi_error);

    message *finished = (message *)pending;
    if (finished->unsent_count) *finished->unsent_count -= 1;
    destroy_message(finished);
}

/* Adds `request`, whose start returned `mpi_error`, to the request set. After a failure the message is not freed,
 * because the native MPI may still access it. */
static int track_message(message *started, int mpi_error, MPI_Request request, int *unsent_count)
{
    if (!mpi_error && !tutti_request_set_add(&started->pending, request)) mpi_error = MPI_ERR_NO_MEM;
    if (mpi_error) {
        LIST_REMOVE(started, link);
        return mpi_error;
    }

    started->unsent_count = unsent_count;
    if (unsent_count) *unsent_count += 1;
    return MPI_SUCCESS;
}

/* Posts a receive for packets from `source`, which is posted again whenever it completes. */
static bool add_packet_receive(int source)
{
    message *incoming = create_message(RECEIVE_BYTES, source, true, on_packet_received);
    if (!incoming) return false;
    if (post_receive(incoming)) return true;

    destroy_message(incoming);
    return false;
}

static bool ensure_receive_from(int rank)
{
    peer_state *peer = &channel.peers[rank];
    if (!peer->has_receive) peer->has_receive = add_packet_receive(rank);
    return peer->has_receive;
}

bool tutti_channel_open(MPI_Comm comm, tutti_packet_handler *handler)
{
    int local_rank, rank_count, *max_tag, has_max_tag;
    PMPI_Comm_rank(comm, &local_rank);
    PMPI_Comm_size(comm, &rank_count);
    PMPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &max_tag, &has_max_tag);
    channel = (channel_state){
        .comm = comm,
        .handler = handler,
        .rank = local_rank,
        .max_tag = *max_tag,
        .names_sources = tutti_quirks_get()->loses_wildcard_receives,
        .peers = tutti_allocate(rank_count, sizeof(peer_state)),
        .rank_of_ring = tutti_allocate(tutti_ring_get_count(), sizeof(int)),
        .store_policies = tutti_allocate(tutti_ring_get_count(), sizeof(tutti_store_policy)),
    };
    if (!channel.peers || !channel.rank_of_ring || !channel.store_policies) return false;

    for (int rank = 0; rank < rank_count; rank++)
        if (tutti_channel_shares_memory(rank)) channel.rank_of_ring[tutti_ring_of_rank[rank]] = rank;

    /* Testing an empty request set would not drive the native MPI's progress, so one receive is always posted. */
    if (channel.names_sources) return ensure_receive_from(local_rank);

    for (int i = 0; i < WILDCARD_RECEIVE_COUNT; i++)
        if (!add_packet_receive(MPI_ANY_SOURCE)) return false;
    return true;
}

/* A rank on this host needs a receive only after its ring has overflowed, which tutti_channel_poll_native detects. */
bool tutti_channel_expect_sender(int rank)
{
    return !channel.names_sources || tutti_channel_shares_memory(rank) || ensure_receive_from(rank);
}

void tutti_channel_find_unexpected_sender(void)
{
    if (!channel.names_sources) return;

    int is_found = false;
    MPI_Status status;
    PMPI_Iprobe(MPI_ANY_SOURCE, PACKET_TAG, channel.comm, &is_found, &status);
    if (is_found) ensure_receive_from(status.MPI_SOURCE);
}

/* Some MPIs warn in MPI_Finalize about messages that were never received, such as a grant that came too late. */
static void discard_unreceived_packets(void)
{
    for (;;) {
        MPI_Message unreceived;
        MPI_Status status;
        int is_found = false;
        PMPI_Improbe(MPI_ANY_SOURCE, PACKET_TAG, channel.comm, &is_found, &unreceived, &status);
        if (!is_found) return;

        int bytes;
        PMPI_Get_count(&status, MPI_BYTE, &bytes);
        char *scratch = tutti_pool_allocate(bytes);
        if (scratch) PMPI_Mrecv(scratch, bytes, MPI_BYTE, &unreceived, MPI_STATUS_IGNORE);
        tutti_pool_free(scratch);
    }
}

/* An incomplete send keeps its memory, which the native MPI may still read. */
static void close_message(message *open)
{
    MPI_Request request = tutti_request_set_remove(&open->pending);
    int is_complete = true;
    if (open->is_incoming) {
        PMPI_Cancel(&request);
        PMPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        PMPI_Test(&request, &is_complete, MPI_STATUS_IGNORE);
    }

    if (is_complete) {
        destroy_message(open);
    } else {
        LIST_REMOVE(open, link);
        PMPI_Request_free(&request);
    }
}

void tutti_channel_close(void)
{
    while (!LIST_EMPTY(&channel.messages)) close_message(LIST_FIRST(&channel.messages));
    if (channel.peers) discard_unreceived_packets();

    free(channel.peers);
    free(channel.rank_of_ring);
    free(channel.store_policies);
    channel.peers = nullptr;
    channel.rank_of_ring = nullptr;
    channel.store_policies = nullptr;
}

void tutti_channel_set_cluster(const tutti_cluster *cluster, const int *vertex_of_rank)
{
    channel.cluster = cluster;
    channel.vertex_of_rank = vertex_of_rank;
}

static int get_depth(int vertex)
{
    int depth = 0;
    for (; vertex >= 0; vertex = channel.cluster->vertices[vertex].parent) depth++;
    return depth;
}

/* Returns the lowest known rate of the links between two hosts, or INFINITY. */
static double compute_path_rate(int first_host, int second_host)
{
    double rate = INFINITY;
    int ends[] = {first_host, second_host};
    while (ends[0] != ends[1]) {
        int deeper = get_depth(ends[0]) >= get_depth(ends[1]) ? 0 : 1;
        const tutti_vertex *vertex = &channel.cluster->vertices[ends[deeper]];
        if (vertex->link.rate > 0) rate = MIN(rate, vertex->link.rate);
        ends[deeper] = vertex->parent;
    }
    return rate;
}

double tutti_channel_get_path_rate(int rank)
{
    if (!channel.cluster) return INFINITY;

    peer_state *peer = &channel.peers[rank];
    if (peer->path_rate == 0)
        peer->path_rate = compute_path_rate(channel.vertex_of_rank[channel.rank], channel.vertex_of_rank[rank]);
    return peer->path_rate;
}

int tutti_channel_decode(const tutti_pending_request *receive, size_t header_bytes, char *data, size_t bytes)
{
    int message_bytes;
    PMPI_Get_count(&receive->status, MPI_BYTE, &message_bytes);
    size_t received_bytes = (size_t)message_bytes - header_bytes;
    if (received_bytes == bytes || tutti_zero_runs_decode(data, received_bytes, bytes)) return MPI_SUCCESS;

    TUTTI_LOG(WARNING, "received a segment of %zu bytes; expected %zu", received_bytes, bytes);
    return MPI_ERR_TRUNCATE;
}

MPI_Comm tutti_channel_get_comm(void)
{
    return channel.comm;
}

bool tutti_channel_is_ring_full(int rank)
{
    return channel.peers[rank].ring_full_time != 0;
}

/* Starts the timer if it is not running. */
static bool has_full_ring_timed_out(peer_state *peer)
{
    double now = tutti_now();
    if (peer->ring_full_time == 0) peer->ring_full_time = now;
    return now - peer->ring_full_time > FULL_RING_TIMEOUT_SECONDS;
}

tutti_packet *tutti_packet_begin(int rank, const tutti_packet *header, int *mpi_error)
{
    size_t packet_bytes = tutti_packet_get_size(header);
    channel.begun_message = nullptr;

    if (tutti_channel_shares_memory(rank)) {
        tutti_packet *packet = tutti_ring_reserve(&tutti_host_rings, tutti_ring_of_rank[rank], packet_bytes);
        if (packet) {
            channel.peers[rank].ring_full_time = 0;
            *packet = *header;
            return packet;
        }

        if (header->bytes > 0 && !has_full_ring_timed_out(&channel.peers[rank])) return nullptr;
        TUTTI_LOG(TRACE, "the ring to world rank %d is full; sending %zu bytes natively", rank, packet_bytes);
        tutti_ring_mark_overflowed(&tutti_host_rings, tutti_ring_of_rank[rank]);
    }

    channel.begun_message = create_message(packet_bytes, rank, false, on_message_complete);
    if (!channel.begun_message) {
        *mpi_error = MPI_ERR_NO_MEM;
        return nullptr;
    }
    channel.begun_message->packet = *header;
    return &channel.begun_message->packet;
}

bool tutti_packet_begin_shared(int rank, const tutti_packet *header, tutti_shared_data *data)
{
    TUTTI_ASSERT(tutti_channel_shares_memory(rank) && header->bytes == data->bytes);
    tutti_packet *packet = tutti_ring_reserve_shared(&tutti_host_rings, tutti_ring_of_rank[rank], data);
    if (!packet) return false;

    channel.begun_message = nullptr;
    channel.peers[rank].ring_full_time = 0;
    *packet = *header;
    packet->is_shared = true;
    *(ptrdiff_t *)(packet + 1) = data->address - (char *)packet;
    return true;
}

void tutti_packet_store_data(int rank, char *destination, const char *source, size_t bytes)
{
    if (bytes < TUTTI_MIN_POLICY_BYTES) {
        memcpy(destination, source, bytes);
        return;
    }

    tutti_store_policy *policy = &channel.store_policies[tutti_ring_of_rank[rank]];
    bool is_timed = tutti_store_policy_is_timing(policy);
    double start_time = is_timed ? tutti_now() : 0;
    if (tutti_store_policy_selects_nontemporal(policy))
        tutti_copy_nontemporal(destination, source, bytes);
    else
        memcpy(destination, source, bytes);
    tutti_store_policy_count_copy(policy, is_timed ? (tutti_now() - start_time) / (double)bytes : 0);
}

int tutti_packet_send(int *unsent_count)
{
    message *outgoing = channel.begun_message;
    if (!outgoing) {
        tutti_ring_publish(&tutti_host_rings);
        return MPI_SUCCESS;
    }

    char *data = tutti_packet_get_data(&outgoing->packet);
    size_t data_bytes = outgoing->packet.bytes;
    if (tutti_zero_runs_should_encode(data, data_bytes, tutti_channel_get_path_rate(outgoing->peer_rank)))
        data_bytes = tutti_zero_runs_encode(data, data, data_bytes);

    MPI_Request request;
    size_t bytes = tutti_packet_get_data_offset(outgoing->packet.bytes) + data_bytes;
    int mpi_error = tutti_channel_send(outgoing->peer_rank, PACKET_TAG, &outgoing->packet, bytes, false, &request);
    return track_message(outgoing, mpi_error, request, unsent_count);
}

int tutti_packet_send_header(int rank, const tutti_packet *header, int *unsent_count)
{
    TUTTI_ASSERT(header->bytes == 0);
    int mpi_error = MPI_SUCCESS;
    if (!tutti_packet_begin(rank, header, &mpi_error)) return mpi_error;
    return tutti_packet_send(unsent_count);
}

void tutti_channel_detach_counter(int *unsent_count)
{
    *unsent_count = 0;
    for (message *entry = LIST_FIRST(&channel.messages); entry; entry = LIST_NEXT(entry, link))
        if (entry->unsent_count == unsent_count) entry->unsent_count = nullptr;
}

/* Handles only one packet, so that a call which has finished leaves the packets of later calls in the rings. */
bool tutti_channel_poll_ring(void)
{
    int peer;
    const tutti_packet *packet = tutti_ring_peek_any(&tutti_host_rings, &peer);
    if (!packet) return false;

    channel.handler(packet);
    tutti_ring_consume(&tutti_host_rings, peer, tutti_packet_get_size(packet));
    return true;
}

bool tutti_channel_poll_native(bool from_hook)
{
    for (int peer = 0; channel.names_sources && peer < tutti_ring_get_count() - 1; peer++)
        if (tutti_ring_has_overflowed(&tutti_host_rings, peer)) ensure_receive_from(channel.rank_of_ring[peer]);
    return tutti_request_set_poll(from_hook);
}

int tutti_channel_allocate_tag(int rank)
{
    peer_state *peer = &channel.peers[rank];
    if (peer->last_tag < TUTTI_FIRST_STREAM_TAG || peer->last_tag == channel.max_tag)
        peer->last_tag = TUTTI_FIRST_STREAM_TAG;
    else
        peer->last_tag++;
    return peer->last_tag;
}

int tutti_channel_send(int rank, int tag, const void *data, size_t bytes, bool is_synchronous, MPI_Request *request)
{
    if (is_synchronous) return PMPI_Issend(data, (int)bytes, MPI_BYTE, rank, tag, channel.comm, request);
    return PMPI_Isend(data, (int)bytes, MPI_BYTE, rank, tag, channel.comm, request);
}

int tutti_channel_receive(int rank, int tag, void *data, size_t bytes, MPI_Request *request)
{
    return PMPI_Irecv(data, (int)bytes, MPI_BYTE, rank, tag, channel.comm, request);
}

int tutti_channel_send_probe(int rank, int tag, size_t bytes, int *unsent_count)
{
    message *probe = create_message(bytes, rank, false, on_message_complete);
    if (!probe) return MPI_ERR_NO_MEM;

    char *data = (char *)probe + offsetof(message, packet);
    memset(data, 0, bytes);
    MPI_Request request;
    int mpi_error = tutti_channel_send(rank, tag, data, bytes, false, &request);
    return track_message(probe, mpi_error, request, unsent_count);
}

int tutti_channel_discard_probe(int rank, int tag, size_t bytes)
{
    message *probe = create_message(bytes, rank, true, on_message_complete);
    if (!probe) return MPI_ERR_NO_MEM;

    MPI_Request request;
    int mpi_error = tutti_channel_receive(rank, tag, &probe->packet, bytes, &request);
    return track_message(probe, mpi_error, request, nullptr);
}
