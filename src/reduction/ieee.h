/* The bit fields of floats and doubles, and isolating arithmetic from the program's floating-point environment. */
#pragma once

#include "util/fp_environment.h"

#include <math.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

/* TUTTI_USE_DEFAULT_VECTOR_MODE() is like TUTTI_USE_DEFAULT_FP_ENVIRONMENT(), but covers only floats and doubles,
 * and is cheap enough for each segment. */
#ifdef __x86_64__
#include <xmmintrin.h>

static inline unsigned tutti_vector_mode_reset(void)
{
    unsigned saved_mode = _mm_getcsr();
    if ((saved_mode & ~(unsigned)_MM_EXCEPT_MASK) != _MM_MASK_MASK) _mm_setcsr(_MM_MASK_MASK);
    __asm__ volatile("" ::: "memory");
    return saved_mode;
}

static inline void tutti_vector_mode_restore(const unsigned *saved_mode)
{
    __asm__ volatile("" ::: "memory");
    if (_mm_getcsr() != *saved_mode) _mm_setcsr(*saved_mode);
}

#define TUTTI_USE_DEFAULT_VECTOR_MODE()                                                                                \
    [[gnu::cleanup(tutti_vector_mode_restore), maybe_unused]] unsigned saved_mode = tutti_vector_mode_reset()
#else
#define TUTTI_USE_DEFAULT_VECTOR_MODE TUTTI_USE_DEFAULT_FP_ENVIRONMENT
#endif

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types

/* Defines tutti_float_* or tutti_double_*. Each `x` is the bit pattern of a real. `digits` counts the mantissa's bits,
 * including the implicit one, and `special` is the biased exponent of infinities and NaNs.
 * may_alias must precede aligned: in the other order, GCC 15 for aarch64 crashes on an argument of these types. */
#define TUTTI_DEFINE_REAL_FIELDS(real, word, signed_word, digits, special) \
    typedef word tutti_##real##_bits [[gnu::may_alias, gnu::aligned(1)]]; \
    typedef real tutti_unaligned_##real [[gnu::may_alias, gnu::aligned(1)]]; \
    constexpr int tutti_##real##_digits = (digits); \
    constexpr int tutti_##real##_special_exponent = (special); \
    constexpr int tutti_##real##_bias = (special) / 2; \
    constexpr word tutti_##real##_implicit_bit = (word)1 << (digits - 1); \
    constexpr word tutti_##real##_sign_bit = (word)1 << (8 * sizeof(word) - 1); \
    constexpr word tutti_##real##_infinity = (word)(special) << (digits - 1); \
    \
    static inline real tutti_##real##_from_bits(word x) { return (union { word bits; real value; }){x}.value; } \
    static inline word tutti_##real##_to_bits(real value) { return (union { real value; word bits; }){value}.bits; } \
    \
    /* The power of two with the biased `exponent`. */ \
    static inline real tutti_##real##_from_exponent(word exponent) \
    { \
        return tutti_##real##_from_bits(exponent << (digits - 1)); \
    } \
    \
    static inline word tutti_##real##_get_exponent(word x) { return x >> (digits - 1) & (special); } \
    static inline word tutti_##real##_get_fraction(word x) { return x & (tutti_##real##_implicit_bit - 1); } \
    static inline word tutti_##real##_get_mantissa(word x) \
    { \
        return tutti_##real##_get_fraction(x) | (tutti_##real##_get_exponent(x) ? tutti_##real##_implicit_bit : 0); \
    } \
    static inline word tutti_##real##_clear_sign(word x) { return x & ~tutti_##real##_sign_bit; } \
    \
    static inline bool tutti_##real##_is_negative(word x) { return x >> (8 * sizeof x - 1); } \
    static inline bool tutti_##real##_is_nan(word x) \
    { \
        return (signed_word)tutti_##real##_clear_sign(x) > (signed_word)tutti_##real##_infinity; \
    } \
    static inline bool tutti_##real##_is_plus_infinity(word x) { return x == tutti_##real##_infinity; } \
    static inline bool tutti_##real##_is_minus_infinity(word x) \
    { \
        return x == (tutti_##real##_sign_bit | tutti_##real##_infinity); \
    } \
    \
    /* Also clears the sign. */ \
    static inline signed_word tutti_##real##_set_quiet_bit(word x) \
    { \
        return (signed_word)(tutti_##real##_clear_sign(x) | tutti_##real##_implicit_bit >> 1); \
    } \
    \
    /* The positive quiet NaN with the payload of `x`, or with payload zero if `x` is a number. A reduction with NaN \
     * terms gives the greatest of these, compared as integers, which no order of the terms changes. */ \
    static inline signed_word tutti_##real##_to_quiet_nan(word x) \
    { \
        return MAX(tutti_##real##_set_quiet_bit(x), tutti_##real##_set_quiet_bit(tutti_##real##_infinity)); \
    } \
    \
    /* The sum of terms that include an infinity and no NaN. */ \
    static inline real tutti_##real##_add_infinities(bool has_plus, bool has_minus) \
    { \
        real infinity = has_plus ? (real)INFINITY : (real)-INFINITY; \
        return (has_plus & has_minus) ? (real)NAN : infinity; \
    }

TUTTI_DEFINE_REAL_FIELDS(float, uint32_t, int32_t, 24, 0xFF)
TUTTI_DEFINE_REAL_FIELDS(double, uint64_t, int64_t, 53, 0x7FF)
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on
