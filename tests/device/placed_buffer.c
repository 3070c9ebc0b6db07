/* A pageable buffer is the host buffer itself. */
#include "device/placed_buffer.h"

#include "util/random.h"

#include <stdlib.h>
#include <string.h>

placed_buffer placed_buffer_create(void *host, size_t bytes, uint64_t seed)
{
    placed_buffer buffer = {.host = host, .address = host, .bytes = bytes};
    const char *setting = getenv("STRESS_MEMORY");
    if (!setting || !host) return buffer;

    buffer.kind = strcmp(setting, "device") ? tutti_random_below(&(tutti_random){seed}, MEMORY_KINDS) : MEMORY_DEVICE;
    if (buffer.kind == MEMORY_PAGEABLE) return buffer;

    buffer.address = gpu_allocate(buffer.kind, bytes);
    if (buffer.kind != MEMORY_PINNED && getenv("STRESS_LATE_WRITES"))
        buffer.pinned_source = gpu_allocate(MEMORY_PINNED, bytes);
    placed_buffer_store(&buffer);
    return buffer;
}

void placed_buffer_store(const placed_buffer *buffer)
{
    if (buffer->pinned_source) {
        memcpy(buffer->pinned_source, buffer->host, buffer->bytes);
        gpu_start_copy(buffer->address, buffer->pinned_source, buffer->bytes);
    } else if (buffer->kind != MEMORY_PAGEABLE) {
        gpu_copy(buffer->address, buffer->host, buffer->bytes);
    }
}

void placed_buffer_load(const placed_buffer *buffer)
{
    if (buffer->kind != MEMORY_PAGEABLE) gpu_copy(buffer->host, buffer->address, buffer->bytes);
}

void *placed_buffer_translate(const placed_buffer *buffer, void *host_address)
{
    return host_address ? buffer->address + ((char *)host_address - buffer->host) : nullptr;
}

void placed_buffer_free(placed_buffer *buffer)
{
    if (buffer->pinned_source) gpu_free(MEMORY_PINNED, buffer->pinned_source);
    if (buffer->kind != MEMORY_PAGEABLE) gpu_free(buffer->kind, buffer->address);
}
