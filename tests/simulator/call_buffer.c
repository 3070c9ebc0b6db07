/* Drawing a buffer's kind of memory, and copying between its two locations. */
#include "simulator/call_buffer.h"

#include "device/gpu_memory.h"
#include "util/base.h"

void call_buffer_add_device_memory(call_buffer *buffer, size_t bytes, tutti_random *random)
{
    static const memory_kind kinds[] = {MEMORY_DEVICE, MEMORY_MANAGED, MEMORY_POOLED};
    buffer->device = gpu_allocate(kinds[tutti_random_below(random, TUTTI_COUNT(kinds))], bytes);
    if (tutti_random_below(random, 2)) gpu_pin(buffer->host, bytes);
}

void call_buffer_draw_address(call_buffer *buffer, tutti_random *random)
{
    bool is_on_device = buffer->device && tutti_random_below(random, 2);
    buffer->address = is_on_device ? buffer->device : buffer->host;
}

void call_buffer_store(const call_buffer *buffer, size_t bytes)
{
    if (buffer->address != buffer->host && bytes > 0) gpu_start_copy(buffer->address, buffer->host, bytes);
}

void call_buffer_load(const call_buffer *buffer, size_t bytes)
{
    if (buffer->address != buffer->host) gpu_copy(buffer->host, buffer->address, bytes);
}
