/* Tracks which rows of a data set each worker caches and is assigned. All ranks derive this state from one seed. */
#pragma once

#include "util/base.h"
#include "util/random.h"

typedef struct {
    int row_count;
    int candidate_count; /* during eviction: evictable rows not yet visited */
    int excess_count;    /* during eviction: how many of those must be evicted */
} tutti_worker_cache;

typedef struct {
    int row_count, worker_count, capacity;
    int *order;                /* this epoch's rows, batch after batch */
    int word_count;            /* in each row's set of owners */
    uint64_t *owners;          /* for each row, one bit for each worker that caches it */
    tutti_worker_cache *cache; /* for each worker */
    int *worker_of_row;        /* for each row, the worker whose batch contains it */
    tutti_random shuffle_random, eviction_random;
} tutti_caches;

/* Creates empty caches, whose `capacity` must be at least one batch. The caller frees them after a failure too. */
bool tutti_caches_create(tutti_caches *caches, int row_count, int worker_count, int capacity, uint64_t seed);
void tutti_caches_free(tutti_caches *caches);

/* Draws the next epoch's `order`. */
void tutti_caches_shuffle(tutti_caches *caches);

/* Adds each worker's batch to its cache, and evicts older rows at random down to `capacity`. */
void tutti_caches_update(tutti_caches *caches);

/* Returns the offset in `order` of the batch of `worker`. */
static inline int tutti_caches_get_batch_start(const tutti_caches *caches, int worker)
{
    return (int)tutti_partition_get_offset(caches->row_count, caches->worker_count, worker);
}

/* Returns the word of `owners` whose bit worker % 64 belongs to `worker` and `row`. */
static inline uint64_t *tutti_caches_get_owner_word(const tutti_caches *caches, int worker, int row)
{
    return &caches->owners[(size_t)row * caches->word_count + worker / 64];
}

static inline bool tutti_caches_has_row(const tutti_caches *caches, int worker, int row)
{
    return (*tutti_caches_get_owner_word(caches, worker, row) >> (worker % 64)) & 1;
}

/* Returns the first worker after `worker` that caches `row`, or -1. Pass -1 to find the first. */
static inline int tutti_caches_find_next_owner(const tutti_caches *caches, int row, int worker)
{
    for (int first = worker + 1; first < caches->worker_count; first = (first | 63) + 1) {
        uint64_t bits = *tutti_caches_get_owner_word(caches, first, row) >> (first % 64);
        if (bits) return first + __builtin_ctzll(bits);
    }
    return -1;
}
