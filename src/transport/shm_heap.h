/* Allocating runs of blocks in the shared memory that one process writes. All bookkeeping is private to that process.
 *
 * A run is free once it has no references. It keeps its content until its blocks are allocated again, and until then it
 * can be retained again. */
#pragma once

#include "util/base.h"
#include "util/processor.h"

/* A block has a cache line more than 1 KiB, so that data whose length is a power of two fits with a header. */
constexpr size_t TUTTI_HEAP_BLOCK_BYTES = 1024 + TUTTI_CACHE_LINE_BYTES;

/* A run lies within one slab. */
constexpr int TUTTI_HEAP_BLOCKS_PER_SLAB = 32;
constexpr int TUTTI_HEAP_SLAB_COUNT = 16;
constexpr int TUTTI_HEAP_BLOCK_COUNT = TUTTI_HEAP_SLAB_COUNT * TUTTI_HEAP_BLOCKS_PER_SLAB;
constexpr size_t TUTTI_HEAP_BYTES = TUTTI_HEAP_BLOCK_COUNT * TUTTI_HEAP_BLOCK_BYTES;

/* Names one allocation. A zeroed handle names none. */
typedef struct {
    uint64_t id;
    int first_block;
} tutti_heap_handle;

typedef struct {
    uint64_t id;
    uint64_t slab_latest_id; /* when the run became free */
    int block_count, reference_count;
} tutti_heap_run;

typedef struct {
    char *memory;
    tutti_heap_run *runs; /* by first block */
    int free_block_count;
    uint64_t latest_id;
    uint64_t slab_latest_ids[TUTTI_HEAP_SLAB_COUNT];
    uint32_t used_blocks[TUTTI_HEAP_SLAB_COUNT]; /* by slab, one bit for each block */
} tutti_heap;

/* `memory` has TUTTI_HEAP_BYTES. Returns false if private memory runs out. */
[[nodiscard]] bool tutti_heap_init(tutti_heap *heap, char *memory);
void tutti_heap_destroy(tutti_heap *heap);

/* Sets `*handle` to a new run of at least `bytes` with one reference. Returns false if no free run is that long. */
[[nodiscard]] bool tutti_heap_allocate(tutti_heap *heap, size_t bytes, tutti_heap_handle *handle);

/* Adds a reference to the run of `handle`. Returns false if that run may have been overwritten. */
[[nodiscard]] bool tutti_heap_retain(tutti_heap *heap, tutti_heap_handle handle);

/* Removes a reference from the run that starts at `first_block`. */
void tutti_heap_release(tutti_heap *heap, int first_block);

static inline char *tutti_heap_get_address(const tutti_heap *heap, tutti_heap_handle handle)
{
    return heap->memory + handle.first_block * TUTTI_HEAP_BLOCK_BYTES;
}
