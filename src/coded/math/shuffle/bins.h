/* Sorts the rows that workers lack into bins, so that one XOR packet serves a whole set of workers. */
#pragma once

#include "coded/math/shuffle/caches.h"

/* A team of n workers has 2^n sets. In larger teams most bins would be empty. */
constexpr int TUTTI_MAX_TEAM = 10;

/* A stack of positions in the epoch's `order`, linked through an array `next` that all bins share. */
typedef struct {
    int top, count;
} tutti_bin;

/* bins[set][member] has the rows that `member` lacks and the rest of `set`, a bit mask of members, has cached. */
typedef tutti_bin tutti_team_bins[1 << TUTTI_MAX_TEAM][TUTTI_MAX_TEAM];

static inline void tutti_bin_push(tutti_bin *bin, int *next, int position)
{
    next[position] = bin->top;
    bin->top = position;
    bin->count++;
}

static inline int tutti_bin_pop(tutti_bin *bin, const int *next)
{
    int position = bin->top;
    bin->top = next[position];
    bin->count--;
    return position;
}

/* For the team of `member_count` workers from `first_worker` on, puts each uncached row of a batch into one bin. */
void tutti_bins_fill(tutti_team_bins bins, int *next, const tutti_caches *caches, int first_worker, int member_count);
