/* The prelude of every layer: errors, allocation, the clock, and helpers for sizes and indices. */
#pragma once

#include "util/allocation.h"
#include "util/clock.h"
#include "util/error.h"

#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN, MAX, howmany, roundup */

#define TUTTI_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define TUTTI_KIB ((size_t)1 << 10)
#define TUTTI_MIB ((size_t)1 << 20)

/* Returns the offset of part `index` when `total` is split into `part_count` parts whose sizes differ by at most one.
 * It equals total * index / part_count, but that product could overflow. */
static inline size_t tutti_partition_get_offset(size_t total, size_t part_count, size_t index)
{
    return total / part_count * index + total % part_count * index / part_count;
}

/* Returns `value` modulo `modulus`, in 0 .. modulus - 1 even if `value` is negative. */
static inline int tutti_modulo(int value, int modulus)
{
    int remainder = value % modulus;
    return remainder < 0 ? remainder + modulus : remainder;
}
