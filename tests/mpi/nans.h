/* Seeded terms with NaNs of any sign and payload, and the bits that every reduction of them must give. The other terms
 * are infinities and small integers, whose sums are exact. All bits are those of a real of `size` bytes. */
#pragma once

#include "util/random.h"

#include <math.h>
#include <string.h>

enum { EXPECT_SUM, EXPECT_MAX, EXPECT_MIN };

static inline uint64_t get_number_bits(double value, size_t size)
{
    if (size == sizeof(float)) {
        uint32_t narrow_bits;
        memcpy(&narrow_bits, &(float){(float)value}, sizeof narrow_bits);
        return narrow_bits;
    }

    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline void store_bits(void *reals, size_t index, size_t size, uint64_t bits)
{
    uint32_t narrow_bits = (uint32_t)bits;
    memcpy((char *)reals + index * size, size == sizeof(float) ? (void *)&narrow_bits : &bits, size);
}

typedef struct {
    bool is_nan, is_negative, is_quiet;
    uint64_t payload; /* of a NaN, without the quiet bit */
    double number;
} drawn_term;

static inline uint64_t get_quiet_bit(size_t size)
{
    return get_number_bits(NAN, size) ^ get_number_bits(INFINITY, size);
}

/* An element has 0 to 3 NaNs and 0 to 2 infinities on average. */
static inline drawn_term draw_term(uint64_t seed, int element, int term, int term_count, size_t size)
{
    tutti_random random = {seed + ((uint64_t)element << 32) + term};
    if (tutti_random_below(&random, term_count) < element % 4) {
        uint64_t payload = tutti_random_next(&random) % get_quiet_bit(size);
        payload >>= 20 * tutti_random_below(&random, 2);
        bool is_negative = tutti_random_below(&random, 2);
        bool is_quiet = !payload || tutti_random_below(&random, 2);
        return (drawn_term){true, is_negative, is_quiet, payload, 0};
    }

    double sign = tutti_random_below(&random, 2) ? 1 : -1;
    if (tutti_random_below(&random, term_count) < element % 3) return (drawn_term){.number = sign * INFINITY};
    return (drawn_term){.number = sign * (1 + tutti_random_below(&random, 100))};
}

static inline uint64_t draw_term_bits(uint64_t seed, int element, int term, int term_count, size_t size)
{
    drawn_term drawn = draw_term(seed, element, term, term_count, size);
    if (!drawn.is_nan) return get_number_bits(drawn.number, size);

    uint64_t sign_and_exponent = get_number_bits(drawn.is_negative ? -INFINITY : INFINITY, size);
    return sign_and_exponent | (drawn.is_quiet ? get_quiet_bit(size) : 0) | drawn.payload;
}

static inline uint64_t get_expected_bits(uint64_t seed, int element, int term_count, size_t size, int operation)
{
    double results[] = {[EXPECT_SUM] = 0, [EXPECT_MAX] = -INFINITY, [EXPECT_MIN] = INFINITY};
    uint64_t max_payload = 0;
    bool has_nan = false;
    for (int term = 0; term < term_count; term++) {
        drawn_term drawn = draw_term(seed, element, term, term_count, size);
        has_nan |= drawn.is_nan;
        if (drawn.payload > max_payload) max_payload = drawn.payload;
        results[EXPECT_SUM] += drawn.number;
        results[EXPECT_MAX] = fmax(results[EXPECT_MAX], drawn.number);
        results[EXPECT_MIN] = fmin(results[EXPECT_MIN], drawn.number);
    }

    if (has_nan || isnan(results[operation])) return get_number_bits(NAN, size) | max_payload;
    return get_number_bits(results[operation], size);
}
