/* The pool maps its own memory and registers it, so a block stays valid, though pageable, if registration fails or the
 * program resets the device. It never shrinks, because unregistering can wait for the program's kernels. */
#include "device/pinned.h"

#include "device/context.h"

#include <stdlib.h>
#include <sys/mman.h>

constexpr size_t MIN_BLOCK_BYTES = 16 << 10;

static size_t pool_bytes;

static tutti_host_block *map_block(size_t bytes)
{
    tutti_host_block *block = tutti_allocate(1, sizeof *block);
    if (!block) return nullptr;

    char *address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (address == MAP_FAILED) {
        free(block);
        return nullptr;
    }
    *block = (tutti_host_block){.address = address, .bytes = bytes};
    return block;
}

/* Removes the shortest idle block whose size is in the range, or returns nullptr. */
static tutti_host_block *remove_idle_block(tutti_device *device, size_t min_bytes, size_t max_bytes)
{
    tutti_host_block **shortest = nullptr;
    for (tutti_host_block **link = &device->idle_blocks; *link; link = &(*link)->next) {
        size_t bytes = (*link)->bytes;
        if (bytes < min_bytes || bytes > max_bytes) continue;
        shortest = link;
        max_bytes = bytes - 1;
    }
    if (!shortest) return nullptr;

    tutti_host_block *block = *shortest;
    *shortest = block->next;
    return block;
}

/* After a fork, copy-on-write could otherwise separate the parent's addresses from the pinned pages. */
static void pin_block(tutti_device *device, tutti_host_block *block)
{
    madvise(block->address, block->bytes, MADV_DONTFORK);
    tutti_host_block_use_huge_pages(block);

    tutti_fault fault = {};
    TUTTI_IN_CONTEXT(device, &fault);
    block->is_pinned =
        TUTTI_CUDA_CALL(&fault, cuMemHostRegister, block->address, block->bytes, TUTTI_CUDA_REGISTER_PORTABLE);
    block->owner = device;
}

tutti_host_block *tutti_host_block_acquire(tutti_device *device, size_t bytes)
{
    if (!device || bytes > TUTTI_MAX_PINNED_BLOCK_BYTES) return map_block(bytes);

    size_t class_bytes = MIN_BLOCK_BYTES;
    while (class_bytes < bytes) class_bytes *= 2;
    bool can_grow = pool_bytes + class_bytes <= TUTTI_PINNED_POOL_BYTES;
    tutti_host_block *block = remove_idle_block(device, class_bytes, can_grow ? class_bytes : SIZE_MAX);
    if (!block) {
        block = map_block(class_bytes);
        if (!block || !can_grow) return block;
        pool_bytes += class_bytes;
    }

    if (block->owner != device) pin_block(device, block);
    return block;
}

void tutti_host_block_use_huge_pages(const tutti_host_block *block)
{
    madvise(block->address, block->bytes, MADV_HUGEPAGE);
}

void tutti_host_block_release(tutti_host_block *block)
{
    if (!block) return;
    if (block->owner) {
        block->next = block->owner->idle_blocks;
        block->owner->idle_blocks = block;
        return;
    }
    munmap(block->address, block->bytes);
    free(block);
}
