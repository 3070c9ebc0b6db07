/* One stack of free blocks for each power of two. */
#include "transport/buffer_pool.h"

#include "util/processor.h"

#include <stdlib.h>

constexpr int SIZE_CLASS_COUNT = 64;
constexpr size_t MAX_CACHED_BYTES = 24 << 20;

typedef struct pool_block {
    struct pool_block *next;
    int size_class; /* `memory` has 2^size_class bytes */
    alignas(TUTTI_CACHE_LINE_BYTES) char memory[];
} pool_block;

static pool_block *free_blocks[SIZE_CLASS_COUNT];
static size_t cached_bytes;

static size_t get_class_bytes(int size_class)
{
    return (size_t)1 << size_class;
}

static pool_block *pop_block(int size_class)
{
    pool_block *block = free_blocks[size_class];
    free_blocks[size_class] = block->next;
    cached_bytes -= get_class_bytes(size_class);
    return block;
}

void *tutti_pool_allocate(size_t bytes)
{
    if (bytes > SIZE_MAX / 4) return nullptr;

    int size_class = 64 - __builtin_clzll(MAX(bytes, TUTTI_CACHE_LINE_BYTES) - 1);
    if (free_blocks[size_class]) return pop_block(size_class)->memory;

    pool_block *block = aligned_alloc(TUTTI_CACHE_LINE_BYTES, sizeof *block + get_class_bytes(size_class));
    if (!block) return nullptr;
    block->size_class = size_class;
    return block->memory;
}

void tutti_pool_free(void *memory)
{
    if (!memory) return;

    pool_block *block = (pool_block *)memory - 1;
    size_t bytes = get_class_bytes(block->size_class);
    if (cached_bytes + bytes > MAX_CACHED_BYTES) {
        free(block);
        return;
    }

    block->next = free_blocks[block->size_class];
    free_blocks[block->size_class] = block;
    cached_bytes += bytes;
}

void tutti_pool_clear(void)
{
    for (int size_class = 0; size_class < SIZE_CLASS_COUNT; size_class++)
        while (free_blocks[size_class]) free(pop_block(size_class));
}
