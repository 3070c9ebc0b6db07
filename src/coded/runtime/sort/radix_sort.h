/* A stable sort of records in memory, by keys of any length. */
#pragma once

#include "coded/runtime/sort/record.h"

#include <tutti/shuffle.h>

/* `digits` caches part of the key, so that most steps need not touch the record: seven bytes, padded with zeros, and
 * then how many the key has from there on, up to eight. Such numbers order as the keys do. */
typedef struct {
    uint64_t digits;
    const char *record;
} tutti_sort_entry;

/* Returns `*count` entries, for free(): the records of all parts, in order. Returns nullptr without memory. */
tutti_sort_entry *tutti_radix_sort(const tutti_record_format *format, const tutti_bytes *parts, int part_count,
                                   size_t *count);

/* Call it before reading the record of entry `index`, when going through them in order. */
static inline void tutti_sort_prefetch(const tutti_sort_entry *entries, size_t count, size_t index)
{
    constexpr size_t distance = 16;
    constexpr size_t cache_line_bytes = 64;
    const char *record = entries[MIN(index + distance, count - 1)].record;
    for (size_t line = 0; line < 3; line++) __builtin_prefetch(record + line * cache_line_bytes);
}
