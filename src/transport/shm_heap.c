/* First fit over one bit mask for each slab. */
#include "transport/shm_heap.h"

#include "util/assertion.h"

#include <stdlib.h>

bool tutti_heap_init(tutti_heap *heap, char *memory)
{
    *heap = (tutti_heap){.free_block_count = TUTTI_HEAP_BLOCK_COUNT};
    heap->memory = memory;
    heap->runs = tutti_allocate(TUTTI_HEAP_BLOCK_COUNT, sizeof *heap->runs);
    return heap->runs;
}

void tutti_heap_destroy(tutti_heap *heap)
{
    free(heap->runs);
    *heap = (tutti_heap){};
}

static int get_slab_index(int block)
{
    return block / TUTTI_HEAP_BLOCKS_PER_SLAB;
}

static uint32_t get_block_mask(int first_block, int block_count)
{
    return UINT32_MAX >> (TUTTI_HEAP_BLOCKS_PER_SLAB - block_count) << first_block % TUTTI_HEAP_BLOCKS_PER_SLAB;
}

static void add_reference(tutti_heap *heap, int first_block)
{
    tutti_heap_run *run = &heap->runs[first_block];
    run->reference_count++;
    if (run->reference_count > 1) return;

    uint32_t *used_blocks = &heap->used_blocks[get_slab_index(first_block)];
    uint32_t block_mask = get_block_mask(first_block, run->block_count);
    TUTTI_ASSERT((*used_blocks & block_mask) == 0);
    *used_blocks |= block_mask;
    heap->free_block_count -= run->block_count;
}

/* Returns the index of the first of `block_count` adjacent free blocks in a slab, or -1. */
static int find_free_blocks(uint32_t used_blocks, int block_count)
{
    uint32_t run_starts = ~used_blocks;
    for (int length = 1; length < block_count && run_starts;) {
        int shift = MIN(length, block_count - length);
        run_starts &= run_starts >> shift;
        length += shift;
    }
    return run_starts ? __builtin_ctz(run_starts) : -1;
}

bool tutti_heap_allocate(tutti_heap *heap, size_t bytes, tutti_heap_handle *handle)
{
    int block_count = (int)howmany(bytes, TUTTI_HEAP_BLOCK_BYTES);
    TUTTI_ASSERT(block_count > 0 && block_count <= TUTTI_HEAP_BLOCKS_PER_SLAB);
    for (int slab_index = 0; slab_index < TUTTI_HEAP_SLAB_COUNT; slab_index++) {
        int index_in_slab = find_free_blocks(heap->used_blocks[slab_index], block_count);
        if (index_in_slab < 0) continue;

        heap->latest_id++;
        heap->slab_latest_ids[slab_index] = heap->latest_id;
        *handle = (tutti_heap_handle){heap->latest_id, slab_index * TUTTI_HEAP_BLOCKS_PER_SLAB + index_in_slab};
        heap->runs[handle->first_block] = (tutti_heap_run){.id = handle->id, .block_count = block_count};
        add_reference(heap, handle->first_block);
        return true;
    }
    return false;
}

/* A free run is intact if nothing has been allocated in its slab since it became free. */
bool tutti_heap_retain(tutti_heap *heap, tutti_heap_handle handle)
{
    const tutti_heap_run *run = &heap->runs[handle.first_block];
    if (handle.id == 0 || run->id != handle.id) return false;

    uint64_t slab_latest_id = heap->slab_latest_ids[get_slab_index(handle.first_block)];
    if (run->reference_count == 0 && run->slab_latest_id != slab_latest_id) return false;

    add_reference(heap, handle.first_block);
    return true;
}

void tutti_heap_release(tutti_heap *heap, int first_block)
{
    tutti_heap_run *run = &heap->runs[first_block];
    TUTTI_ASSERT(run->reference_count > 0);
    run->reference_count--;
    if (run->reference_count > 0) return;

    int slab_index = get_slab_index(first_block);
    run->slab_latest_id = heap->slab_latest_ids[slab_index];
    heap->used_blocks[slab_index] &= ~get_block_mask(first_block, run->block_count);
    heap->free_block_count += run->block_count;
}
