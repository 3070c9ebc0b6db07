/* Random data and erasure patterns for the decoder tests, and the error between two results. */
#pragma once

#include "coded/math/code.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static inline void *create_random_elements(tutti_algebra algebra, tutti_random *random, size_t count)
{
    void *elements = tutti_elements_allocate(algebra, count, 1);
    for (size_t i = 0; i < count; i++) tutti_scalar_set(algebra, elements, i, tutti_scalar_draw(algebra, random, 1));
    return elements;
}

/* Returns the relative error for reals, and 0 or 1 in exact arithmetic. */
static inline double compute_error(tutti_algebra algebra, const void *actual, const void *expected, size_t count)
{
    if (algebra.element != TUTTI_REAL)
        return memcmp(actual, expected, count * tutti_element_get_bytes(algebra.element)) != 0;

    const double *actual_reals = actual, *expected_reals = expected;
    double squared_error = 0, squared_norm = 0;
    for (size_t i = 0; i < count; i++) {
        squared_error += pow(actual_reals[i] - expected_reals[i], 2);
        squared_norm += pow(expected_reals[i], 2);
    }
    return sqrt(squared_error / squared_norm);
}

/* Erases 30% of the workers: consecutive ones in the first `worker_count` trials, and random sets in later ones. */
static inline void erase_workers(bool *is_present, int worker_count, int trial)
{
    int permutation[TUTTI_MAX_WORKERS] = {};
    tutti_random_permutation(&(tutti_random){trial}, permutation, worker_count);

    long erased_count = lround(0.3 * worker_count);
    for (int i = 0; i < worker_count; i++) {
        int worker = trial < worker_count ? (trial + i) % worker_count : permutation[i];
        is_present[worker] = i >= erased_count;
    }
}
