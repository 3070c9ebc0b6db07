/* The hash table, against an array that holds the same entries. */
#include "util/hash_table.h"
#include "util/random.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

constexpr int ITEM_COUNT = 500;

typedef struct {
    int insertion_step; /* zero while the item is not in the table */
    tutti_hash_entry entry;
} item;

static item items[ITEM_COUNT];

static const tutti_hash_entry *find_latest_entry(uint64_t key)
{
    const item *latest = nullptr;
    for (const item *other = items; other < items + ITEM_COUNT; other++) {
        if (other->insertion_step == 0 || other->entry.key != key) continue;
        if (!latest || other->insertion_step > latest->insertion_step) latest = other;
    }
    return latest ? &latest->entry : nullptr;
}

static size_t count_entries(const tutti_hash_table *table)
{
    size_t count = 0;
    const tutti_hash_entry *entry = tutti_hash_table_get_next(table, nullptr);
    for (; entry; entry = tutti_hash_table_get_next(table, entry)) count++;
    return count;
}

static void release_item(tutti_hash_entry *entry)
{
    TUTTI_CONTAINER_OF(entry, item, entry)->insertion_step = 0;
}

static void test_random_insertions_and_removals(void **)
{
    tutti_random random = {1};
    for (int key_count = 1; key_count < 10000; key_count *= 7) {
        tutti_hash_table table = {};
        for (int step = 1; step <= 2000; step++) {
            item *chosen = &items[tutti_random_below(&random, ITEM_COUNT)];
            if (chosen->insertion_step > 0) {
                tutti_hash_table_remove(&table, &chosen->entry);
                chosen->insertion_step = 0;
            } else {
                *chosen = (item){step, {.key = tutti_random_below(&random, key_count)}};
                tutti_hash_table_insert(&table, &chosen->entry);
            }

            uint64_t key = tutti_random_below(&random, key_count);
            assert_ptr_equal(tutti_hash_table_find(&table, key), find_latest_entry(key));
            assert_int_equal(count_entries(&table), table.count);
        }

        tutti_hash_table_clear(&table, release_item);
        for (int i = 0; i < ITEM_COUNT; i++) assert_int_equal(items[i].insertion_step, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_random_insertions_and_removals)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
