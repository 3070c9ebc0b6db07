/* A buffer of the simulated program. The program fills and checks it in host memory, and a call may get a copy of it in
 * the mock driver's device memory. */
#pragma once

#include "util/random.h"

#include <stddef.h>

typedef struct {
    char *host;
    char *device;  /* device, managed or pooled memory; or nullptr */
    char *address; /* that the current call gets: `host` or `device` */
} call_buffer;

/* Allocates `bytes` of a random kind on the device, and may pin the host memory. */
void call_buffer_add_device_memory(call_buffer *buffer, size_t bytes, tutti_random *random);

/* Draws the memory of the next call. */
void call_buffer_draw_address(call_buffer *buffer, tutti_random *random);

/* Starts copying the first `bytes` from `host` to `address`. From pinned memory, the copy is still pending on return.
 */
void call_buffer_store(const call_buffer *buffer, size_t bytes);

/* Copies the first `bytes` from `address` to `host`. */
void call_buffer_load(const call_buffer *buffer, size_t bytes);
