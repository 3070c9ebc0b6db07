/* Separate chaining. A chain has its latest entry first. */
#include "util/hash_table.h"

#include "util/assertion.h"

#include <stdlib.h>

constexpr size_t MAX_ENTRIES_IN_ONLY_BUCKET = 4;
constexpr int GROWTH_BITS = 2;
constexpr int MIN_BUCKET_BITS = 4;

static size_t get_bucket_count(const tutti_hash_table *table)
{
    return (size_t)1 << table->bucket_bits;
}

static tutti_hash_entry *get_chain(const tutti_hash_table *table, size_t bucket_index)
{
    return table->buckets ? table->buckets[bucket_index] : table->only_bucket;
}

static tutti_hash_entry **get_bucket(tutti_hash_table *table, uint64_t key)
{
    if (!table->buckets) return &table->only_bucket;
    return &table->buckets[tutti_hash_table_get_bucket_index(table, key)];
}

static void push_entry(tutti_hash_entry **chain, tutti_hash_entry *entry)
{
    entry->next = *chain;
    *chain = entry;
}

/* Each chain is reversed twice, so entries with one key keep their order. */
static void grow_table(tutti_hash_table *table)
{
    tutti_hash_table grown = {.count = table->count};
    grown.bucket_bits = table->buckets ? table->bucket_bits + GROWTH_BITS : MIN_BUCKET_BITS;
    grown.buckets = calloc(get_bucket_count(&grown), sizeof *grown.buckets);
    if (!grown.buckets) return;

    tutti_hash_entry *reversed = nullptr;
    for (size_t i = 0; i < get_bucket_count(table); i++) {
        for (tutti_hash_entry *entry = get_chain(table, i), *next; entry; entry = next) {
            next = entry->next;
            push_entry(&reversed, entry);
        }
    }
    for (tutti_hash_entry *entry = reversed, *next; entry; entry = next) {
        next = entry->next;
        push_entry(get_bucket(&grown, entry->key), entry);
    }

    free(table->buckets);
    *table = grown;
}

void tutti_hash_table_insert(tutti_hash_table *table, tutti_hash_entry *entry)
{
    size_t max_count = table->buckets ? get_bucket_count(table) : MAX_ENTRIES_IN_ONLY_BUCKET;
    if (table->count >= max_count) grow_table(table);

    push_entry(get_bucket(table, entry->key), entry);
    table->count++;
}

void tutti_hash_table_remove(tutti_hash_table *table, tutti_hash_entry *entry)
{
    tutti_hash_entry **link = get_bucket(table, entry->key);
    while (*link && *link != entry) link = &(*link)->next;
    TUTTI_ASSERT(*link == entry);

    *link = entry->next;
    table->count--;
}

tutti_hash_entry *tutti_hash_table_get_next(const tutti_hash_table *table, const tutti_hash_entry *entry)
{
    if (entry && (entry->next || !table->buckets)) return entry->next;

    size_t first_index = entry ? tutti_hash_table_get_bucket_index(table, entry->key) + 1 : 0;
    for (size_t i = first_index; i < get_bucket_count(table); i++)
        if (get_chain(table, i)) return get_chain(table, i);
    return nullptr;
}

void tutti_hash_table_clear(tutti_hash_table *table, void (*destroy)(tutti_hash_entry *entry))
{
    for (size_t i = 0; destroy && i < get_bucket_count(table); i++) {
        for (tutti_hash_entry *entry = get_chain(table, i), *next; entry; entry = next) {
            next = entry->next;
            destroy(entry);
        }
    }

    free(table->buckets);
    *table = (tutti_hash_table){};
}
