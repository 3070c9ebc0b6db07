/* The test programs' own use of the CUDA driver, real or mock. Any failure ends the process. */
#pragma once

#include <stddef.h>

typedef enum {
    MEMORY_PAGEABLE,
    MEMORY_PINNED,
    MEMORY_DEVICE,
    MEMORY_MANAGED,
    MEMORY_POOLED,
    MEMORY_KINDS,
} memory_kind;

/* The first call of any function here initialises the driver. None leaves a context current. */
void *gpu_allocate(memory_kind kind, size_t bytes);
void gpu_free(memory_kind kind, void *address);

/* Pins host memory until the process exits. */
void gpu_pin(void *address, size_t bytes);

/* Both copy in the default stream. The second returns before the copy is complete, if `source` is pinned. */
void gpu_copy(void *destination, const void *source, size_t bytes);
void gpu_start_copy(void *destination, const void *source, size_t bytes);

/* Destroys all allocations, streams and events of the process. */
void gpu_reset(void);
