/* GPU memory for tutti bench --device. Unlike the library, the command initialises the CUDA driver. */
#pragma once

#include "util/base.h"

/* Local, after tutti_start. Makes a GPU current; consecutive ranks get different ones. */
tutti_status tutti_bench_device_open(tutti_error *error);

/* Returns null if memory runs out. */
[[nodiscard]] void *tutti_bench_device_allocate(size_t bytes);
void tutti_bench_device_free(void *address);

/* Copies in either direction, and returns whether that succeeded. */
bool tutti_bench_device_copy(void *destination, const void *source, size_t bytes);
