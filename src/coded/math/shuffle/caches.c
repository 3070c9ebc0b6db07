/* Assigns rows to workers, and evicts cached rows at random. */
#include "coded/math/shuffle/caches.h"

#include <stdlib.h>

bool tutti_caches_create(tutti_caches *caches, int row_count, int worker_count, int capacity, uint64_t seed)
{
    int word_count = howmany(worker_count, 64);
    *caches = (tutti_caches){.row_count = row_count,
                             .worker_count = worker_count,
                             .capacity = capacity,
                             .order = tutti_allocate(row_count, sizeof(int)),
                             .word_count = word_count,
                             .owners = tutti_allocate(row_count, word_count * sizeof(uint64_t)),
                             .cache = tutti_allocate(worker_count, sizeof *caches->cache),
                             .worker_of_row = tutti_allocate(row_count, sizeof(int)),
                             .shuffle_random = {seed}};
    caches->eviction_random.state = tutti_random_next(&caches->shuffle_random);
    return caches->order && caches->owners && caches->cache && caches->worker_of_row;
}

void tutti_caches_free(tutti_caches *caches)
{
    free(caches->order);
    free(caches->owners);
    free(caches->cache);
    free(caches->worker_of_row);
}

void tutti_caches_shuffle(tutti_caches *caches)
{
    tutti_random_permutation(&caches->shuffle_random, caches->order, caches->row_count);
}

/* Adds the batch of `worker` to its cache, and counts the rows that it must evict. */
static void insert_batch(tutti_caches *caches, int worker)
{
    tutti_worker_cache *cache = &caches->cache[worker];
    int begin = tutti_caches_get_batch_start(caches, worker);
    int end = tutti_caches_get_batch_start(caches, worker + 1);
    for (int position = begin; position < end; position++) {
        int row = caches->order[position];
        cache->row_count += !tutti_caches_has_row(caches, worker, row);
        *tutti_caches_get_owner_word(caches, worker, row) |= (uint64_t)1 << (worker % 64);
        caches->worker_of_row[row] = worker;
    }

    cache->candidate_count = cache->row_count - (end - begin);
    cache->excess_count = MAX(cache->row_count - caches->capacity, 0);
    cache->row_count -= cache->excess_count;
}

/* Selection sampling: evicts `row` with probability excess_count / candidate_count, so that exactly the excess is
 * evicted. Has no branch, which would be unpredictable. */
static void sample_eviction(tutti_caches *caches, int worker, int row)
{
    tutti_worker_cache *cache = &caches->cache[worker];
    bool is_evicted = tutti_random_below(&caches->eviction_random, cache->candidate_count) < cache->excess_count;
    cache->candidate_count--;
    cache->excess_count -= is_evicted;
    *tutti_caches_get_owner_word(caches, worker, row) ^= (uint64_t)is_evicted << (worker % 64);
}

void tutti_caches_update(tutti_caches *caches)
{
    for (int worker = 0; worker < caches->worker_count; worker++) insert_batch(caches, worker);

    for (int row = 0; row < caches->row_count; row++) {
        int worker = tutti_caches_find_next_owner(caches, row, -1);
        while (worker >= 0) {
            if (worker != caches->worker_of_row[row]) sample_eviction(caches, worker, row);
            worker = tutti_caches_find_next_owner(caches, row, worker);
        }
    }
}
