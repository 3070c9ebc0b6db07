/* Allocating and growing arrays, with overflow checks. */
#pragma once

#include <stddef.h>

/* Returns a zeroed array of `count` items, which the caller frees. Returns null only if the allocation fails or its
 * size overflows, never because `count` is zero. */
[[gnu::malloc]] void *tutti_allocate(size_t count, size_t item_bytes);

/* Grows an array until `*capacity` is at least `count`. `array` is the address of the pointer to the array's items.
 * On failure, returns false and leaves the array and `*capacity` unchanged. */
bool tutti_reserve(void *array, size_t *capacity, size_t count, size_t item_bytes);
