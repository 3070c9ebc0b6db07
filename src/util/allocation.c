/* Allocating and growing arrays. */
#include "util/allocation.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

constexpr size_t MIN_CAPACITY = 16;

void *tutti_allocate(size_t count, size_t item_bytes)
{
    return calloc(MAX(count, 1), MAX(item_bytes, 1));
}

bool tutti_reserve(void *array, size_t *capacity, size_t count, size_t item_bytes)
{
    if (count <= *capacity) return true;

    size_t new_capacity = MAX(MAX(count, MIN_CAPACITY), 2 * *capacity);
    void *items;
    memcpy(&items, array,
           sizeof items); /* the pointer may have any object type, so a cast would break aliasing rules */
    items = reallocarray(items, new_capacity, item_bytes);
    if (!items) return false;

    memcpy(array, &items, sizeof items);
    *capacity = new_capacity;
    return true;
}
