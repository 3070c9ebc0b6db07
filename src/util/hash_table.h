/* A hash table with 64-bit keys whose entries are embedded in the caller's structures. Insertion cannot fail: without
 * memory to grow, the table only becomes slower. Several entries may have one key. It has no lock. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct tutti_hash_entry {
    struct tutti_hash_entry *next;
    uint64_t key; /* set by the caller before insertion; it need not be random */
} tutti_hash_entry;

/* A zeroed table is empty. */
typedef struct {
    tutti_hash_entry **buckets; /* nullptr while `only_bucket` holds all entries */
    tutti_hash_entry *only_bucket;
    size_t count;
    int bucket_bits;
} tutti_hash_table;

/* The structure of type `type` that has the entry `entry` as its `member`. */
#define TUTTI_CONTAINER_OF(entry, type, member) ((type *)((char *)(entry) - offsetof(type, member)))

/* Spreads consecutive numbers evenly over the high bits. */
static inline uint64_t tutti_hash_fibonacci(uint64_t value)
{
    return value * 0x9E3779B97F4A7C15u;
}

static inline size_t tutti_hash_table_get_bucket_index(const tutti_hash_table *table, uint64_t key)
{
    return tutti_hash_fibonacci(key) >> (64 - table->bucket_bits);
}

/* Returns the entry with `key` that was inserted last, or nullptr. */
static inline tutti_hash_entry *tutti_hash_table_find(const tutti_hash_table *table, uint64_t key)
{
    tutti_hash_entry *entry = table->only_bucket;
    if (table->buckets) entry = table->buckets[tutti_hash_table_get_bucket_index(table, key)];

    while (entry && entry->key != key) entry = entry->next;
    return entry;
}

/* Returns the entry with the same key that was inserted before `entry`, or nullptr. */
static inline tutti_hash_entry *tutti_hash_entry_find_next(const tutti_hash_entry *entry)
{
    tutti_hash_entry *next = entry->next;
    while (next && next->key != entry->key) next = next->next;
    return next;
}

void tutti_hash_table_insert(tutti_hash_table *table, tutti_hash_entry *entry);

/* `entry` must be in `table`. */
void tutti_hash_table_remove(tutti_hash_table *table, tutti_hash_entry *entry);

/* Returns the entry after `entry` in an unspecified order, the first if `entry` is nullptr, and nullptr at the end. */
tutti_hash_entry *tutti_hash_table_get_next(const tutti_hash_table *table, const tutti_hash_entry *entry);

/* Calls `destroy`, which may be nullptr, for each entry, and leaves `table` zeroed. */
void tutti_hash_table_clear(tutti_hash_table *table, void (*destroy)(tutti_hash_entry *entry));
