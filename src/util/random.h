/* A seeded pseudo-random generator (SplitMix64) that gives the same sequence on every rank and machine. */
#pragma once

#include <stdint.h>

typedef struct {
    uint64_t state;
} tutti_random;

static inline uint64_t tutti_random_next(tutti_random *random)
{
    random->state += 0x9E3779B97F4A7C15u;

    uint64_t x = random->state;
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9u;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBu;
    return x ^ (x >> 31);
}

/* Returns an integer in 0 .. bound - 1. */
static inline int tutti_random_below(tutti_random *random, int bound)
{
    uint64_t high_bits = tutti_random_next(random) >> 32;
    return (int)((high_bits * (uint64_t)bound) >> 32);
}

/* Returns a uniform value in [0, 1). */
static inline double tutti_random_unit(tutti_random *random)
{
    return (double)(tutti_random_next(random) >> 11) * 0x1p-53;
}

/* Fills `order` with a random permutation of 0 .. count - 1, by the inside-out Fisher-Yates shuffle. */
static inline void tutti_random_permutation(tutti_random *random, int *order, int count)
{
    for (int i = 0; i < count; i++) {
        int other = tutti_random_below(random, i + 1);
        order[i] = other == i ? i : order[other];
        order[other] = i;
    }
}

/* Returns a hash in which every bit depends on every bit of `value`. Different values have different hashes. */
static inline uint64_t tutti_hash_mix(uint64_t value)
{
    return tutti_random_next(&(tutti_random){value});
}
