/* One rank's part of a collective, as data: steps on regions of buffers, and the dependencies between the steps.
 *
 * Buffers are addressed as packed bytes.
 *   A vector is rotated so that its byte `origin` comes first. Blocks are contiguous, in the `order` of their ranks.
 *   Vectors and blocks are processed in TUTTI_OUTPUT, which initially holds the root's vector or this rank's block.
 *   In a reduction, bytes of TUTTI_OUTPUT that no step has written are read from this rank's contribution in
 *   TUTTI_INPUT.
 *   For TUTTI_PAIRS, TUTTI_INPUT holds the blocks that this rank sends and TUTTI_OUTPUT those that it receives. The
 *   block from a rank to itself has an offset in both, but the schedule does not copy it.
 *
 * Steps with the same direction, peer and phase form a stream, and match the peer's steps in order. Apart from that, a
 * step waits only for earlier steps that access the same bytes, and only for the bytes of its next segment. */
#pragma once

#include "schedule/problem.h"

constexpr int TUTTI_PLANNER_PHASE_COUNT = 29;
constexpr int TUTTI_PHASE_COUNT = 2 * TUTTI_PLANNER_PHASE_COUNT; /* tutti_builder_reverse uses the upper half */
constexpr int TUTTI_LOCAL_SEGMENT_BYTES = 32 << 10;              /* the maximum between two ranks of one host */
constexpr int TUTTI_MIN_SHARED_BYTES = 512; /* a shorter segment is copied for each receiver, next to its header */
constexpr int TUTTI_MAX_SCRATCH_BYTES = 8 << 20;
constexpr int TUTTI_MAX_STAGING_BYTES = 8 << 20; /* for segments in flight that pass through the engine's buffers */

typedef enum { TUTTI_INPUT, TUTTI_OUTPUT, TUTTI_SCRATCH, TUTTI_BUFFER_COUNT } tutti_buffer;
typedef enum { TUTTI_SEND, TUTTI_RECEIVE, TUTTI_RECEIVE_REDUCE, TUTTI_COPY } tutti_action;

typedef struct {
    tutti_buffer buffer;
    size_t offset, bytes;
} tutti_region;

/* When the segments of a stream may be sent. */
typedef struct {
    /* The segment at offset x is not sent before delay_seconds + x * seconds_per_byte. */
    float delay_seconds, seconds_per_byte;
    /* Sender: if positive, each segment needs a grant. Receiver: the fraction of its budget that one grant takes. */
    float credit;
    float grant_timeout_seconds; /* sender: if positive, it sends after waiting this long for a grant */
    uint32_t segment_bytes;      /* if positive, replaces the schedule's segment_bytes, which it must not exceed */
} tutti_pace;

typedef struct {
    tutti_region region;
    size_t source_offset; /* TUTTI_COPY only, like `source` */
    tutti_buffer source;
    tutti_action action;
    int peer, phase;
    int round;  /* the sort key of tutti_builder_sort */
    int mirror; /* in an Allreduce, 1 + the index of the step that moves `region` in the other direction; else 0 */
    tutti_pace pace;
    bool combines; /* TUTTI_COPY only: it reduces the source into `region` */
    /* Set by tutti_builder_finish: */
    bool is_unwritten; /* no earlier step writes `region`, so in a reduction its content is still in TUTTI_INPUT */
    bool is_shared;    /* one of several adjacent sends of `region` within the host, which can share one copy of it */
    uint16_t share_index;                 /* its index among those */
    int stream, next;                     /* the index of its stream, and of that stream's next step; -1 for none */
    int first_wait, wait_count;           /* its range in the schedule's `waits` */
    int first_dependent, dependent_count; /* its range in the schedule's `dependents` */
} tutti_step;

/* Bytes [from, to) of a step wait for the bytes of the earlier `step` that start at `offset` in that step. */
typedef struct {
    size_t from, to, offset;
    int step;
} tutti_wait;

typedef struct {
    uint64_t key; /* from tutti_stream_compute_key */
    int first_step;
    bool reduces; /* it has a TUTTI_RECEIVE_REDUCE step */
    size_t bytes;
    size_t segment_bytes; /* of its longest segment */
} tutti_stream;

typedef struct {
    tutti_step *steps;
    tutti_wait *waits;     /* grouped by step, and sorted by `from` within a step */
    int *dependents;       /* grouped by step: the indices of the steps that wait for it */
    tutti_stream *streams; /* sorted by key */
    int step_count, wait_count, stream_count;
    int *order; /* the ranks in the order of their blocks; null for the layout's order */
    size_t origin;
    size_t scratch_bytes, segment_bytes;
    int window;          /* the maximum number of segments in flight in one stream */
    size_t lead_bytes;   /* if positive, how far a partial sum may be sent ahead of the result that returns */
    size_t inline_bytes; /* a stream's first segment up to this size is worth copying, to save a message */
    bool is_open_ended;  /* each stream is one step, and its sender may have fewer bytes than the receiver's capacity */
    bool reorders_terms; /* ranks add the same terms in different orders */
    bool keeps_rank_order;       /* what is received or combined into a region has the ranks just before those in it */
    bool combines_whole_regions; /* a user's operation must get each step's region in one piece */
    /* A sender periodically waits for its receiver, whose MPI would otherwise buffer the whole stream. */
    bool uses_synchronous_sends;
    double grant_expiry_seconds; /* a grant that is unused for this long returns to the receiver's budget */
    double max_catch_up_seconds; /* if positive, a longer gap between two polls delays all remaining segments */
} tutti_schedule;

static inline uint64_t tutti_stream_compute_key(int peer, int phase, bool is_send)
{
    return ((uint64_t)peer * TUTTI_PHASE_COUNT + phase) * 2 + is_send;
}

/* Returns the index of the stream with `key`, or -1. */
static inline int tutti_schedule_find_stream(const tutti_schedule *schedule, uint64_t key)
{
    int low = 0, high = schedule->stream_count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (schedule->streams[middle].key == key) return middle;
        if (schedule->streams[middle].key < key)
            low = middle + 1;
        else
            high = middle;
    }
    return -1;
}

void tutti_schedule_free(tutti_schedule *schedule);

/* Returns the bytes that the schedule's arrays occupy. */
size_t tutti_schedule_get_footprint(const tutti_schedule *schedule, int rank_count);

static inline size_t tutti_step_get_segment_bytes(const tutti_schedule *schedule, const tutti_step *step)
{
    return step->pace.segment_bytes ? step->pace.segment_bytes : schedule->segment_bytes;
}

static inline const int *tutti_schedule_get_order(const tutti_schedule *schedule, const tutti_layout *layout)
{
    return schedule->order ? schedule->order : layout->order;
}
