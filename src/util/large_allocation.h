/* Allocation of bulk data in huge pages. A shuffle touches each buffer only once or twice, so page faults are a large
 * part of its cost. */
#pragma once

#include "util/base.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Requests huge pages for `block`, which comes from malloc(). The advice covers the block's whole mapping, because
 * realloc() cannot move a mapping that madvise() has split. */
static inline void tutti_prefer_huge_pages(void *block)
{
    size_t bytes = malloc_usable_size(block);
    size_t page_offset = (uintptr_t)block % getpagesize();
    if (bytes >= 2 * TUTTI_MIB) madvise((char *)block - page_offset, page_offset + bytes, MADV_HUGEPAGE);
}

/* Returns uninitialised memory, which the caller frees. Returns null only on failure, even if `bytes` is zero. */
static inline void *tutti_allocate_large(size_t bytes)
{
    void *block = malloc(MAX(bytes, 1));
    tutti_prefer_huge_pages(block);
    return block;
}
