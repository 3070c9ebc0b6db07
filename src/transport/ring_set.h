/* Queues of records between the members of a group that share memory, with one ring for each ordered pair.
 *
 * A ring has one writer and one reader. So no operation needs an atomic read-modify-write instruction, and a writer
 * that is descheduled delays only its own records. The rings that a member reads divide a fixed amount of memory, so
 * the total is linear in the members. A record that is too long for its ring lies in its writer's heap instead, and the
 * ring holds its offset. The heap also holds shared data, which is written once for the records to several readers.
 *
 * A tutti_ring_set is one member's private state. It is not thread-safe. A `peer` is the index of another member among
 * all members except this one. */
#pragma once

#include "transport/shm_heap.h"
#include "util/assertion.h"
#include "util/base.h"
#include "util/processor.h"

#include <stdatomic.h>

/* A record starts this far into a cache line, after its stamp, so a short record arrives with a single cache miss. */
constexpr size_t TUTTI_RECORD_OFFSET = 8;
constexpr size_t TUTTI_MAX_RECORD_BYTES = (32 << 10) + 64;

/* The capacity of all rings that one member reads. */
constexpr size_t TUTTI_RING_BYTES = 512 << 10;

/* A record that refers to shared data has at most this size. */
constexpr size_t TUTTI_MAX_REFERRING_BYTES = TUTTI_CACHE_LINE_BYTES - TUTTI_RECORD_OFFSET;

/* In shared memory. The control fields have two cache lines, because processors fetch lines in pairs. */
typedef struct {
    _Atomic uint64_t read_position;
    atomic_bool has_overflowed;
    alignas(2 * TUTTI_CACHE_LINE_BYTES) char records[];
} tutti_ring;

typedef struct {
    tutti_ring *ring;
    uint64_t position;
    uint64_t known_read_position; /* reloaded only when the ring looks full, since the reader owns that cache line */
    int heap_block_count;         /* that records to this peer refer to */
} tutti_ring_writer;

typedef struct {
    tutti_ring *ring;
    uint64_t position;
    const char *heap; /* the peer's */
} tutti_ring_reader;

typedef struct {
    int member_count;
    size_t ring_bytes;       /* a power of two */
    size_t max_inline_bytes; /* of a record that lies in its ring */
    uint64_t token;
    tutti_ring_writer *writers; /* by peer */
    tutti_ring_reader *readers; /* by peer */
    int last_read_peer;

    /* Of the record that is reserved but not published: */
    _Atomic uint64_t *stamp_address;
    uint64_t stamp;

    tutti_heap heap; /* has no memory in a set of two members */
    struct tutti_heap_reference *references;
    int reference_count;
} tutti_ring_set;

/* The shared memory that each of `member_count` members contributes. It is bounded up to 1,025 members. */
size_t tutti_ring_set_get_part_bytes(int member_count);

/* The size of a tutti_ring, including its records. */
size_t tutti_ring_set_get_ring_stride(int member_count);

/* `memory` is zeroed, aligned like a tutti_ring, and has one part every `part_stride` bytes. `token` is random, odd and
 * equal on all members. Returns false if memory runs out. In either case, the set must be destroyed. */
[[nodiscard]] bool tutti_ring_set_init(tutti_ring_set *set, char *memory, size_t part_stride, int member_count,
                                       int member_index, uint64_t token);
void tutti_ring_set_destroy(tutti_ring_set *set);

/* The `peer` under which member `member_index` knows member `other_index`. */
static inline int tutti_ring_set_get_peer(int member_index, int other_index)
{
    return other_index < member_index ? other_index : other_index - 1;
}

// NOLINTBEGIN(clang-analyzer-core.NullPointerArithm): it takes a null result for a null base address

/* Private. What follows the stamp in a slot: the record itself, or its offset in the writer's heap. */
enum : uint64_t { TUTTI_SLOT_INLINE, TUTTI_SLOT_INDIRECT };

static inline char *tutti_ring_get_slot(const tutti_ring_set *set, tutti_ring *ring, uint64_t position)
{
    return ring->records + (position & (set->ring_bytes - 1));
}

static inline size_t tutti_ring_get_slot_bytes(const tutti_ring_set *set, size_t record_bytes)
{
    if (record_bytes > set->max_inline_bytes) return TUTTI_CACHE_LINE_BYTES;
    return roundup(TUTTI_RECORD_OFFSET + record_bytes, TUTTI_CACHE_LINE_BYTES);
}

static inline bool tutti_ring_has_reader_reached(tutti_ring_writer *writer, uint64_t position)
{
    if (writer->known_read_position >= position) return true;

    writer->known_read_position = atomic_load_explicit(&writer->ring->read_position, memory_order_acquire);
    return writer->known_read_position >= position;
}

static inline bool tutti_ring_has_space(const tutti_ring_set *set, tutti_ring_writer *writer, size_t slot_bytes)
{
    uint64_t end_position = writer->position + slot_bytes;
    return end_position <= set->ring_bytes || tutti_ring_has_reader_reached(writer, end_position - set->ring_bytes);
}

/* Private. Takes the next slot, for which there must be space, and returns the memory after its stamp. Stale data
 * cannot equal a stamp, because no program knows the token. */
static inline char *tutti_ring_take_slot(tutti_ring_set *set, tutti_ring_writer *writer, size_t slot_bytes,
                                         uint64_t slot_kind)
{
    constexpr size_t PREFETCH_BYTES = 4 * TUTTI_CACHE_LINE_BYTES;
    char *slot = tutti_ring_get_slot(set, writer->ring, writer->position);
    uint64_t end_position = writer->position + slot_bytes;

    /* The writer's next atomic instruction waits for this record's stores, so later slots are fetched in advance. */
    if (slot_bytes <= PREFETCH_BYTES)
        tutti_processor_prefetch_exclusive(tutti_ring_get_slot(set, writer->ring, end_position + PREFETCH_BYTES));

    set->stamp_address = (_Atomic uint64_t *)slot;
    set->stamp = writer->position ^ set->token ^ slot_kind;
    writer->position = end_position;
    return slot + TUTTI_RECORD_OFFSET;
}

/* Private. */
void *tutti_ring_reserve_in_heap(tutti_ring_set *set, int peer, size_t bytes);

/* Returns memory for a record to `peer`, or nullptr until more has been consumed. The record must be published before
 * the next one is reserved. */
[[nodiscard]] static inline void *tutti_ring_reserve(tutti_ring_set *set, int peer, size_t bytes)
{
    TUTTI_ASSERT(peer >= 0 && peer < set->member_count - 1 && bytes <= TUTTI_MAX_RECORD_BYTES);
    if (bytes > set->max_inline_bytes) return tutti_ring_reserve_in_heap(set, peer, bytes);

    tutti_ring_writer *writer = &set->writers[peer];
    size_t slot_bytes = tutti_ring_get_slot_bytes(set, bytes);
    if (!tutti_ring_has_space(set, writer, slot_bytes)) return nullptr;
    return tutti_ring_take_slot(set, writer, slot_bytes, TUTTI_SLOT_INLINE);
}

/* Data for several readers. Its user sets `bytes`, zeroes the rest, and may drop it at any time. */
typedef struct {
    size_t bytes;
    char *address;
    bool needs_writing;
    tutti_heap_handle handle;
} tutti_shared_data;

/* Like tutti_ring_reserve, for a record of up to TUTTI_MAX_REFERRING_BYTES. Also sets data->address to memory that
 * stays unchanged until that record is consumed. Sets data->needs_writing unless the memory still has what was written
 * for an earlier record. So no reader waits for another: one that is far behind costs a second copy. */
[[nodiscard]] void *tutti_ring_reserve_shared(tutti_ring_set *set, int peer, tutti_shared_data *data);

static inline void tutti_ring_publish(tutti_ring_set *set)
{
    atomic_store_explicit(set->stamp_address, set->stamp, memory_order_release);
}

/* Returns the oldest record from `peer`, or nullptr. It is valid until it is consumed. */
static inline const void *tutti_ring_peek(const tutti_ring_set *set, int peer)
{
    const tutti_ring_reader *reader = &set->readers[peer];
    char *slot = tutti_ring_get_slot(set, reader->ring, reader->position);
    uint64_t stamp = atomic_load_explicit((_Atomic uint64_t *)slot, memory_order_acquire);
    uint64_t slot_kind = stamp ^ reader->position ^ set->token;

    const char *payload = slot + TUTTI_RECORD_OFFSET;
    if (slot_kind == TUTTI_SLOT_INLINE) return payload;
    return slot_kind == TUTTI_SLOT_INDIRECT ? reader->heap + *(const uint64_t *)payload : nullptr;
}

// NOLINTEND(clang-analyzer-core.NullPointerArithm)

/* The same, but spins up to `spin_count` times for a record, which is expected to have `bytes`. */
const void *tutti_ring_wait(const tutti_ring_set *set, int peer, unsigned spin_count, size_t bytes);

/* Returns the oldest record from any peer and sets `*peer`, or returns nullptr. Peers are served round-robin. */
const void *tutti_ring_peek_any(tutti_ring_set *set, int *peer);

/* Removes the oldest record from `peer`, which was reserved with `bytes`. */
static inline void tutti_ring_consume(tutti_ring_set *set, int peer, size_t bytes)
{
    TUTTI_ASSERT(tutti_ring_peek(set, peer));
    tutti_ring_reader *reader = &set->readers[peer];
    reader->position += tutti_ring_get_slot_bytes(set, bytes);
    atomic_store_explicit(&reader->ring->read_position, reader->position, memory_order_release);
}

/* A flag from the writer to the reader, which is never cleared: a record has taken another route. */
void tutti_ring_mark_overflowed(tutti_ring_set *set, int peer);
bool tutti_ring_has_overflowed(const tutti_ring_set *set, int peer);
