/* A copy of a test's host buffer in some kind of memory, for a collective call to work on.
 *
 *   STRESS_MEMORY=random   each buffer draws its kind
 *   STRESS_MEMORY=device   all are in device memory; without the variable, the call gets the host buffer itself
 *   STRESS_LATE_WRITES=1   a buffer's content is still on its way in the default stream when the call is made */
#pragma once

#include "device/gpu_memory.h"

#include <stdint.h>

typedef struct {
    memory_kind kind;
    char *host, *address;
    char *pinned_source; /* for late writes; or nullptr */
    size_t bytes;
} placed_buffer;

/* Both copy the host buffer to `address`. */
placed_buffer placed_buffer_create(void *host, size_t bytes, uint64_t seed);
void placed_buffer_store(const placed_buffer *buffer);

/* Copies `address` to the host buffer. */
void placed_buffer_load(const placed_buffer *buffer);

/* What corresponds to an address in the host buffer, which may be nullptr. */
void *placed_buffer_translate(const placed_buffer *buffer, void *host_address);

/* Accepts a zeroed buffer. */
void placed_buffer_free(placed_buffer *buffer);
