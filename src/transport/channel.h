/* Communication between ranks, which are addressed by their world ranks. Except for opening, the functions need the
 * engine's lock.
 *
 * A packet's header names its call, so packets need no tags and no order. A packet goes through a ring in shared
 * memory, or else as a native message to a receive that stays posted. The bulk of a stream between hosts goes in raw
 * messages, which have no header and need no copy, under a tag that the stream's first packet names.
 * On a slow link, the sender of a native message may omit runs of zeros from its data (transport/zero_runs.h). */
#pragma once

#include "topology/cluster.h"
#include "transport/request_set.h"
#include "transport/shm_ring.h"

typedef enum : uint8_t {
    TUTTI_PACKET_OPEN,             /* the first of a stream, perhaps with its first segment */
    TUTTI_PACKET_OPEN_WITH_GRANTS, /* the same without data, from a sender that waits for a grant for each segment */
    TUTTI_PACKET_DATA,             /* a further segment, within a host */
    TUTTI_PACKET_GRANT,            /* from the stream's receiver */
    TUTTI_PACKET_ABORT,            /* the call has failed at the sender */
    /* Flow control across calls; see engine/flow_control.h: */
    TUTTI_PACKET_CREDIT,          /* belongs to no call; returns `position` bytes of credit from world rank `source` */
    TUTTI_PACKET_REQUEST_TO_SEND, /* the stream's sender has no credit; a nonzero `tag` announces a probe */
    TUTTI_PACKET_CLEAR_TO_SEND,   /* the reply, once the receiver has begun the stream's stage */
} tutti_packet_kind;

/* A packet's header. */
typedef struct {
    uint64_t call_id;
    uint64_t position; /* in a first packet, the stream's length; else the bytes that were sent or consumed before */
    uint32_t digest;   /* of the call's arguments at the sender */
    int32_t source;    /* the sender's rank in the call's communicator */
    int32_t tag;       /* of the stream's raw messages */
    uint32_t segment_bytes;
    uint32_t bytes; /* of the data that follows */
    tutti_packet_kind kind;
    uint8_t phase;
    bool is_charged;     /* in a first packet: the sender has spent credit on the stream, which the receiver returns */
    bool has_deltas : 1; /* in a first packet: the stream has the XOR of results and operands; see engine/deltas.c */
    bool is_shared : 1;  /* in a ring: in place of the data follows its distance from the packet, as a ptrdiff_t */
} tutti_packet;
static_assert(sizeof(tutti_packet) + sizeof(ptrdiff_t) <= TUTTI_MAX_REFERRING_BYTES);

constexpr size_t TUTTI_MAX_PACKET_BYTES = 32 << 10; /* of data */

/* Tags from this one on name streams, and are also free for a rank's messages to itself. */
constexpr int TUTTI_FIRST_STREAM_TAG = 1001;

/* In a ring, short data shares the header's cache line, and longer data starts on the next line. */
static inline size_t tutti_packet_get_data_offset(size_t data_bytes)
{
    constexpr size_t FIRST_LINE_BYTES = TUTTI_CACHE_LINE_BYTES - TUTTI_RECORD_OFFSET;
    return data_bytes <= FIRST_LINE_BYTES - sizeof(tutti_packet) ? sizeof(tutti_packet) : FIRST_LINE_BYTES;
}

static inline char *tutti_packet_get_data(const tutti_packet *packet)
{
    // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): only a packet in a ring is shared
    if (packet->is_shared) return (char *)packet + *(const ptrdiff_t *)(packet + 1);
    return (char *)packet + tutti_packet_get_data_offset(packet->bytes);
}

static inline size_t tutti_packet_get_size(const tutti_packet *packet)
{
    if (packet->is_shared) return sizeof *packet + sizeof(ptrdiff_t);
    return tutti_packet_get_data_offset(packet->bytes) + packet->bytes;
}

/* Called for each packet that arrives. `packet` is valid only during the call. */
typedef void tutti_packet_handler(const tutti_packet *packet);

/* Local; call it after tutti_rings_open. `comm` has the world's ranks. Only its collectives and its tags below 1,000
 * remain free for other uses. Returns false if memory runs out. */
[[nodiscard]] bool tutti_channel_open(MPI_Comm comm, tutti_packet_handler *handler);
void tutti_channel_close(void);

/* Gives the link rates, without which no message is encoded. Both arguments must last until the channel is closed. */
void tutti_channel_set_cluster(const tutti_cluster *cluster, const int *vertex_of_rank);

MPI_Comm tutti_channel_get_comm(void);

/* Ends the job after an error in `action` that belongs to no call, so that no caller could be told. */
[[noreturn, gnu::cold]] void tutti_channel_abort(const char *action, int mpi_error);

static inline bool tutti_channel_shares_memory(int rank)
{
    return tutti_ring_of_rank && tutti_ring_of_rank[rank] >= 0;
}

/* Whether the latest packet to `rank` found its ring full. */
bool tutti_channel_is_ring_full(int rank);

/* Ensures that packets from `rank` will be received. Returns false if memory runs out. */
bool tutti_channel_expect_sender(int rank);

/* Where receives must name their source, posts one for a rank whose packet is waiting unreceived. Drives the native
 * MPI's progress, so it must not be called from the hook. */
void tutti_channel_find_unexpected_sender(void);

/* Returns a copy of `header` with space for its data. It must be sent before the next packet is begun. Returns nullptr
 * if the ring to `rank` is full, which never delays a packet without data and delays others only until a timeout. Also
 * returns nullptr on failure, and then sets `*mpi_error`. */
tutti_packet *tutti_packet_begin(int rank, const tutti_packet *header, int *mpi_error);

/* Begins a packet to a rank of this host that refers to `data`, as tutti_ring_reserve_shared does. Returns false if
 * there is no space for it now, in which case tutti_packet_begin may still succeed. */
bool tutti_packet_begin_shared(int rank, const tutti_packet *header, tutti_shared_data *data);

/* Copies the data of a packet to `rank` on this host, with the kind of stores that suits that peer. */
void tutti_packet_store_data(int rank, char *destination, const char *source, size_t bytes);

/* Sends the packet that was begun. `*unsent_count`, unless that is nullptr, counts it until the native MPI has sent
 * it. Returns an MPI error code. */
int tutti_packet_send(int *unsent_count);

/* Begins and sends a packet without data. */
int tutti_packet_send_header(int rank, const tutti_packet *header, int *unsent_count);

/* Sets `*unsent_count` to zero, and stops the packets in flight from updating it. */
void tutti_channel_detach_counter(int *unsent_count);

/* Passes one packet from the rings to the handler, and returns whether there was one. */
bool tutti_channel_poll_ring(void);

/* Like tutti_request_set_poll, through which the packets in native messages reach the handler. */
bool tutti_channel_poll_native(bool from_hook);

/* Returns the tag that has been unused for the longest time in streams to `rank`. */
int tutti_channel_allocate_tag(int rank);

/* Raw messages. A synchronous send completes only once the peer has begun to receive it. Both return an MPI error code.
 */
int tutti_channel_send(int rank, int tag, const void *data, size_t bytes, bool is_synchronous, MPI_Request *request);
int tutti_channel_receive(int rank, int tag, void *data, size_t bytes, MPI_Request *request);

/* Returns the lowest known rate of the links to `rank` in bytes per second, or INFINITY. */
double tutti_channel_get_path_rate(int rank);

/* Restores the `bytes` of data that a completed receive has put at `data`, if its sender has encoded them. The message
 * has `header_bytes` before the data. Returns an MPI error code. */
int tutti_channel_decode(const tutti_pending_request *receive, size_t header_bytes, char *data, size_t bytes);

/* A raw message of `bytes` zeros, which its receiver discards. `*unsent_count` counts it like a packet. Both return an
 * MPI error code. */
int tutti_channel_send_probe(int rank, int tag, size_t bytes, int *unsent_count);
int tutti_channel_discard_probe(int rank, int tag, size_t bytes);
