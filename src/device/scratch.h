/* One buffer of device memory for each context, which the other processes of the host can map. The program's own
 * allocations are never exported, so their kind and lifetime do not matter. Not thread-safe. */
#pragma once

#include "device/queue.h"

constexpr size_t TUTTI_SCRATCH_BYTES = (size_t)32 << 20;

/* What another process needs to map a scratch buffer. Plain bytes. */
typedef struct {
    uint64_t token; /* random; identifies the buffer */
    char handle[64];
} tutti_scratch_export;

/* Reserves the buffer, which is allocated on first use. nullptr if it is reserved already, or cannot be shared. */
[[nodiscard]] char *tutti_scratch_acquire(tutti_device *device, tutti_scratch_export *exported);
void tutti_scratch_release(tutti_device *device);

/* Maps another process's buffer; mappings are cached. nullptr if the driver refuses. The local buffer must be reserved.
 */
char *tutti_scratch_import(tutti_device *device, const tutti_scratch_export *exported);
