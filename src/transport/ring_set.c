/* Positions count the bytes that have passed through a ring, and never wrap. The writer fills the slot at its position
 * and then stores a stamp, which is derived from that position, in the slot's first word. The reader polls for the
 * stamp of its own position. A slot that crosses the end of the ring continues into padding, so it is contiguous.
 *
 * A member's part of the shared memory has the rings that it reads, followed by the heap that it writes. A run
 * in the heap has one reference for each slot that points to it, until the reader's position has passed that slot. So
 * every word of shared memory has one writer, also if a run has many readers. */
#include "transport/ring_set.h"

#include <stdlib.h>

constexpr size_t MIN_RING_BYTES = 512;
constexpr size_t MIN_SLOTS_PER_RING = 4;

constexpr size_t MAX_READ_PREFETCH_BYTES = 16 * TUTTI_CACHE_LINE_BYTES;
static_assert(TUTTI_RECORD_OFFSET + TUTTI_MAX_RECORD_BYTES <= TUTTI_HEAP_BLOCKS_PER_SLAB * TUTTI_HEAP_BLOCK_BYTES);

/* From the slot that ends at `end_position` in the ring to `peer`, to a run in the heap. */
typedef struct tutti_heap_reference {
    uint64_t end_position;
    int peer, first_block;
} heap_reference;

static size_t get_ring_bytes(int member_count)
{
    size_t bytes = TUTTI_RING_BYTES;
    while (bytes > MIN_RING_BYTES && bytes * (member_count - 1) > TUTTI_RING_BYTES) bytes /= 2;
    return bytes;
}

static size_t get_max_inline_bytes(int member_count)
{
    return MIN(get_ring_bytes(member_count) / MIN_SLOTS_PER_RING - TUTTI_RECORD_OFFSET, TUTTI_MAX_RECORD_BYTES);
}

size_t tutti_ring_set_get_ring_stride(int member_count)
{
    size_t padding_bytes = roundup(TUTTI_RECORD_OFFSET + get_max_inline_bytes(member_count), TUTTI_CACHE_LINE_BYTES);
    return roundup(sizeof(tutti_ring) + get_ring_bytes(member_count) + padding_bytes, alignof(tutti_ring));
}

static size_t get_heap_offset(int member_count)
{
    return (member_count - 1) * tutti_ring_set_get_ring_stride(member_count);
}

/* Two members share no data, and their rings hold the longest record. */
static bool needs_heap(int member_count)
{
    static_assert(TUTTI_RECORD_OFFSET + TUTTI_MAX_RECORD_BYTES <= TUTTI_RING_BYTES / MIN_SLOTS_PER_RING);
    return member_count > 2;
}

size_t tutti_ring_set_get_part_bytes(int member_count)
{
    return get_heap_offset(member_count) + (needs_heap(member_count) ? TUTTI_HEAP_BYTES : 0);
}

/* Each slot that has not been consumed may hold a reference. */
static int get_max_reference_count(const tutti_ring_set *set)
{
    return (set->member_count - 1) * (int)(set->ring_bytes / TUTTI_CACHE_LINE_BYTES);
}

bool tutti_ring_set_init(tutti_ring_set *set, char *memory, size_t part_stride, int member_count, int member_index,
                         uint64_t token)
{
    TUTTI_ASSERT(member_count > 1 && token % 2 == 1 && part_stride >= tutti_ring_set_get_part_bytes(member_count));
    size_t ring_stride = tutti_ring_set_get_ring_stride(member_count);
    size_t heap_offset = get_heap_offset(member_count);
    char *local_part = memory + member_index * part_stride;
    *set = (tutti_ring_set){
        .member_count = member_count,
        .ring_bytes = get_ring_bytes(member_count),
        .max_inline_bytes = get_max_inline_bytes(member_count),
        .token = token,
        .writers = tutti_allocate(member_count - 1, sizeof(tutti_ring_writer)),
        .readers = tutti_allocate(member_count - 1, sizeof(tutti_ring_reader)),
    };
    if (!set->writers || !set->readers) return false;

    if (needs_heap(member_count)) {
        set->references = tutti_allocate(get_max_reference_count(set), sizeof(heap_reference));
        if (!set->references || !tutti_heap_init(&set->heap, local_part + heap_offset)) return false;
    }

    for (int other_index = 0; other_index < member_count; other_index++) {
        if (other_index == member_index) continue;

        int peer = tutti_ring_set_get_peer(member_index, other_index);
        int index_at_peer = tutti_ring_set_get_peer(other_index, member_index);
        char *peer_part = memory + other_index * part_stride;
        set->writers[peer].ring = (tutti_ring *)(peer_part + index_at_peer * ring_stride);
        set->readers[peer].ring = (tutti_ring *)(local_part + peer * ring_stride);
        set->readers[peer].heap = peer_part + heap_offset;
    }
    return true;
}

void tutti_ring_set_destroy(tutti_ring_set *set)
{
    free(set->writers);
    free(set->readers);
    free(set->references);
    tutti_heap_destroy(&set->heap);
    *set = (tutti_ring_set){};
}

static void release_consumed_references(tutti_ring_set *set)
{
    int retained_count = 0;
    for (int i = 0; i < set->reference_count; i++) {
        heap_reference reference = set->references[i];
        tutti_ring_writer *writer = &set->writers[reference.peer];
        if (tutti_ring_has_reader_reached(writer, reference.end_position)) {
            writer->heap_block_count -= set->heap.runs[reference.first_block].block_count;
            tutti_heap_release(&set->heap, reference.first_block);
        } else {
            set->references[retained_count] = reference;
            retained_count++;
        }
    }
    set->reference_count = retained_count;
}

/* Gives the next slot to `peer` a reference to the run of `data`, or to a new one. A peer that holds more blocks than
 * are free gets no more, so readers that are late leave a share of the heap to the others. */
static bool add_reference(tutti_ring_set *set, int peer, tutti_shared_data *data)
{
    tutti_ring_writer *writer = &set->writers[peer];
    if (writer->heap_block_count > set->heap.free_block_count) return false;
    if (set->reference_count == get_max_reference_count(set)) return false;

    data->needs_writing = !tutti_heap_retain(&set->heap, data->handle);
    if (data->needs_writing && !tutti_heap_allocate(&set->heap, data->bytes, &data->handle)) return false;
    data->address = tutti_heap_get_address(&set->heap, data->handle);

    int first_block = data->handle.first_block;
    writer->heap_block_count += set->heap.runs[first_block].block_count;
    set->references[set->reference_count] =
        (heap_reference){writer->position + TUTTI_CACHE_LINE_BYTES, peer, first_block};
    set->reference_count++;
    return true;
}

/* Returns the memory after the stamp of a slot of one cache line that refers to `data`, or nullptr. */
static char *reserve_referring_slot(tutti_ring_set *set, int peer, tutti_shared_data *data, uint64_t slot_kind)
{
    tutti_ring_writer *writer = &set->writers[peer];
    if (!tutti_ring_has_space(set, writer, TUTTI_CACHE_LINE_BYTES)) return nullptr;

    if (!add_reference(set, peer, data)) {
        release_consumed_references(set);
        if (!add_reference(set, peer, data)) return nullptr;
    }
    return tutti_ring_take_slot(set, writer, TUTTI_CACHE_LINE_BYTES, slot_kind);
}

void *tutti_ring_reserve_in_heap(tutti_ring_set *set, int peer, size_t bytes)
{
    tutti_shared_data run = {.bytes = TUTTI_RECORD_OFFSET + bytes};
    uint64_t *offset_address = (uint64_t *)reserve_referring_slot(set, peer, &run, TUTTI_SLOT_INDIRECT);
    if (!offset_address) return nullptr;

    char *record = run.address + TUTTI_RECORD_OFFSET;
    *offset_address = (uint64_t)(record - set->heap.memory);
    return record;
}

void *tutti_ring_reserve_shared(tutti_ring_set *set, int peer, tutti_shared_data *data)
{
    TUTTI_ASSERT(peer >= 0 && peer < set->member_count - 1 && data->bytes <= TUTTI_MAX_RECORD_BYTES);
    return needs_heap(set->member_count) ? reserve_referring_slot(set, peer, data, TUTTI_SLOT_INLINE) : nullptr;
}

/* The later cache lines of a short record are requested together with the first, so that their misses overlap. */
const void *tutti_ring_wait(const tutti_ring_set *set, int peer, unsigned spin_count, size_t bytes)
{
    const tutti_ring_reader *reader = &set->readers[peer];
    const char *slot = tutti_ring_get_slot(set, reader->ring, reader->position);
    size_t slot_bytes = tutti_ring_get_slot_bytes(set, bytes);
    size_t prefetch_bytes = slot_bytes <= MAX_READ_PREFETCH_BYTES ? slot_bytes : 0;

    for (unsigned spin = 0;; spin++) {
        for (size_t offset = TUTTI_CACHE_LINE_BYTES; offset < prefetch_bytes; offset += TUTTI_CACHE_LINE_BYTES)
            __builtin_prefetch(slot + offset); // NOLINT(clang-analyzer-core.NullPointerArithm): no slot is null

        const void *record = tutti_ring_peek(set, peer);
        if (record || spin == spin_count) return record;
        tutti_processor_pause();
    }
}

const void *tutti_ring_peek_any(tutti_ring_set *set, int *peer)
{
    int peer_count = set->member_count - 1;
    int candidate = set->last_read_peer;
    for (int i = 0; i < peer_count; i++) {
        candidate = candidate + 1 < peer_count ? candidate + 1 : 0;
        const void *record = tutti_ring_peek(set, candidate);
        if (!record) continue;

        set->last_read_peer = candidate;
        *peer = candidate;
        return record;
    }
    return nullptr;
}

void tutti_ring_mark_overflowed(tutti_ring_set *set, int peer)
{
    atomic_store_explicit(&set->writers[peer].ring->has_overflowed, true, memory_order_relaxed);
}

bool tutti_ring_has_overflowed(const tutti_ring_set *set, int peer)
{
    return atomic_load_explicit(&set->readers[peer].ring->has_overflowed, memory_order_relaxed);
}
