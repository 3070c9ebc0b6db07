/* Host memory for staging: from a bounded pool of pinned blocks where possible, and else pageable. Not thread-safe. */
#pragma once

#include "device/queue.h"

constexpr size_t TUTTI_PINNED_POOL_BYTES = (size_t)1 << 30;
constexpr size_t TUTTI_MAX_PINNED_BLOCK_BYTES = (size_t)256 << 20;

typedef struct tutti_host_block {
    struct tutti_host_block *next;
    tutti_device *owner; /* nullptr if the block is not in the pool */
    char *address;       /* aligned to a page */
    size_t bytes;
    bool is_pinned;
} tutti_host_block;

/* A block of at least `bytes`, or nullptr if memory runs out. `device` may be nullptr, which gives pageable memory.
 * Pageable memory is backed only where it is touched. */
[[nodiscard]] tutti_host_block *tutti_host_block_acquire(tutti_device *device, size_t bytes);

/* Makes the first access to a pageable block cheaper. For a block of which most will be touched. */
void tutti_host_block_use_huge_pages(const tutti_host_block *block);

/* No copy may still be using the block. Accepts nullptr. */
void tutti_host_block_release(tutti_host_block *block);
