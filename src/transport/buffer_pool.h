/* Working memory that is cached between calls, so that later calls take no page faults. Needs the engine's lock. */
#pragma once

#include "util/base.h"

/* Returns uninitialised memory that is aligned to a cache line, or nullptr on failure. */
[[nodiscard]] void *tutti_pool_allocate(size_t bytes);

/* Accepts nullptr. */
void tutti_pool_free(void *memory);

/* Returns the cached memory to the C library. */
void tutti_pool_clear(void);
