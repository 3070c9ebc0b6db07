/* Encoding uses only integer instructions. A finite term's magnitude is its biased exponent, rounded up to an even
 * number. If the terms include an infinity or a NaN, the two halves of the integer count the infinities of each sign.
 */
#include "reduction/fixed_point.h"

#include "reduction/ieee.h"

#include <string.h>

/* The magnitudes that are not exponents. */
enum { NEGATIVE_ZERO, POSITIVE_ZERO, INFINITE = 0x7FFE, NOT_A_NUMBER = 0x7FFF };

/* The one-byte codes that are not exponents. The zeros keep their magnitudes, and a NaN is INFINITE_CODE + 1. */
enum { UNDERFLOW_CODE = 2, OVERFLOW_CODE = 253, INFINITE_CODE = 254 };

constexpr size_t CHUNK_SIZE = 512;

/* The longest integer is split into two that are added separately, each with space for the carries of 2^22 terms. */
constexpr int SPLIT_INTEGER_BITS = 80;
constexpr int HALF_BITS = SPLIT_INTEGER_BITS / 2;
typedef struct [[gnu::packed]] {
    int64_t low, high;
} split_integer;

__extension__ typedef __int128 int128_t;
__extension__ typedef unsigned __int128 uint128_t;

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define MEASURE(set, real) \
    TUTTI_TARGET_##set static void measure_##real##_##set(tutti_magnitude *magnitudes, const void *terms, \
                                                          size_t count) \
    { \
        _Pragma("omp simd") for (size_t i = 0; i < count; i++) { \
            tutti_##real##_bits term = ((const tutti_##real##_bits *)terms)[i]; \
            int sign_and_exponent = (int)(term >> (tutti_##real##_digits - 1)); \
            int exponent = sign_and_exponent & tutti_##real##_special_exponent; \
            \
            /* The exponent, plus one if the fraction is not zero. Only a zero has the ceiling 0. */ \
            tutti_##real##_bits rounded_up = tutti_##real##_clear_sign(term) + (tutti_##real##_implicit_bit - 1); \
            int ceiling = (int)(rounded_up >> (tutti_##real##_digits - 1)); \
            \
            int magnitude = (MAX(exponent, 1) + 1) & ~1; \
            magnitude = exponent == tutti_##real##_special_exponent ? INFINITE + ceiling - exponent : magnitude; \
            int zero_magnitude = sign_and_exponent ? NEGATIVE_ZERO : POSITIVE_ZERO; \
            magnitude = ceiling ? magnitude : zero_magnitude; \
            magnitudes[i] = (tutti_magnitude)MAX(magnitudes[i], magnitude); \
        } \
    }

/* Conversions between a real and an integer of `width` bits. Negative infinities are counted from bit `half_bits` up.
 * Scaling keeps one extra bit, to round to the nearest. */
#define CONVERSIONS(real, width) \
    static inline int##width##_t scale_##real##width(tutti_##real##_bits term, int magnitude, int bits, int half_bits) \
    { \
        int##width##_t exponent = tutti_##real##_get_exponent(term); \
        int##width##_t shift = magnitude - MAX(exponent, 1); \
        uint##width##_t mantissa = tutti_##real##_get_mantissa(term); \
        uint##width##_t widened = mantissa << (bits + 1 - tutti_##real##_digits); \
        int##width##_t absolute = (int##width##_t)((widened >> MIN(MAX(shift, 0), width - 1)) + 1) >> 1; \
        int##width##_t finite = tutti_##real##_is_negative(term) ? -absolute : absolute; \
        \
        int##width##_t infinity_counts = tutti_##real##_is_plus_infinity(term) + \
                                         ((int##width##_t)tutti_##real##_is_minus_infinity(term) << half_bits); \
        return magnitude >= INFINITE ? infinity_counts : finite; \
    } \
    \
    static inline real unscale_##real##width(int##width##_t sum, int magnitude, real unit, int half_bits) \
    { \
        int exponent = MIN(MAX(magnitude, 1), tutti_##real##_special_exponent - 1); \
        real finite = (real)sum * unit * tutti_##real##_from_exponent(exponent); \
        finite = magnitude == NEGATIVE_ZERO ? (real)-0.0 : finite; \
        \
        real infinite = tutti_##real##_add_infinities(sum & (((int##width##_t)1 << half_bits) - 1), sum >> half_bits); \
        return magnitude >= INFINITE ? infinite : finite; \
    }

#define CODEC(set, real, width) \
    TUTTI_TARGET_##set static void encode_##real##width##_##set( \
        void *integers, const void *terms, const tutti_magnitude *magnitudes, size_t count, int bits) \
    { \
        _Pragma("omp simd") for (size_t i = 0; i < count; i++) \
            ((int##width##_t *)integers)[i] += \
                scale_##real##width(((const tutti_##real##_bits *)terms)[i], magnitudes[i], bits, width / 2); \
    } \
    \
    TUTTI_TARGET_##set static void decode_##real##width##_##set( \
        void *sums, const void *integers, const tutti_magnitude *magnitudes, size_t count, int bits) \
    { \
        TUTTI_USE_DEFAULT_VECTOR_MODE(); \
        real unit = tutti_##real##_from_exponent(tutti_##real##_bias + 1 - bits); \
        _Pragma("omp simd") for (size_t i = 0; i < count; i++) \
            ((tutti_unaligned_##real *)sums)[i] = \
                unscale_##real##width(((const int##width##_t *)integers)[i], magnitudes[i], unit, width / 2); \
    }

#define NAN_FUNCTIONS(real) \
    static void gather_nans_##real(void *nans, const void *terms, const tutti_magnitude *magnitudes, size_t count) \
    { \
        tutti_##real##_bits *next = nans; \
        for (size_t i = 0; i < count; i++) { \
            if (magnitudes[i] != NOT_A_NUMBER) continue; \
            \
            tutti_##real##_bits quiet_nan = tutti_##real##_to_quiet_nan(((const tutti_##real##_bits *)terms)[i]); \
            *next = MAX(*next, quiet_nan); \
            next++; \
        } \
    } \
    \
    static void scatter_nans_##real(void *sums, const void *nans, const tutti_magnitude *magnitudes, size_t count) \
    { \
        const tutti_##real##_bits *next = nans; \
        for (size_t i = 0; i < count; i++) { \
            if (magnitudes[i] != NOT_A_NUMBER) continue; \
            \
            ((tutti_##real##_bits *)sums)[i] = *next; \
            next++; \
        } \
    }

NAN_FUNCTIONS(float)
NAN_FUNCTIONS(double)
CONVERSIONS(float, 32)
CONVERSIONS(float, 64)
CONVERSIONS(double, 64)
CONVERSIONS(double, 128)

static void encode_split(void *integers, const void *terms, const tutti_magnitude *magnitudes, size_t count, int bits)
{
    split_integer *sums = integers;
    for (size_t i = 0; i < count; i++) {
        int128_t scaled = scale_double128(((const tutti_double_bits *)terms)[i], magnitudes[i], bits, HALF_BITS);
        sums[i].low += (int64_t)(scaled & (((int64_t)1 << HALF_BITS) - 1));
        sums[i].high += (int64_t)(scaled >> HALF_BITS);
    }
}

static void decode_split(void *sums, const void *integers, const tutti_magnitude *magnitudes, size_t count, int bits)
{
    TUTTI_USE_DEFAULT_VECTOR_MODE();
    const split_integer *halves = integers;
    double unit = tutti_double_from_exponent(tutti_double_bias + 1 - bits);
    for (size_t i = 0; i < count; i++) {
        int128_t sum = halves[i].high * ((int128_t)1 << HALF_BITS) + halves[i].low;
        ((tutti_unaligned_double *)sums)[i] = unscale_double128(sum, magnitudes[i], unit, HALF_BITS);
    }
}

#define FORMAT(set, real, width, encode_function, decode_function) \
    {.real_bytes = sizeof(real), \
     .integer_bytes = width / 8, \
     .measure = measure_##real##_##set, \
     .encode = encode_function, \
     .decode = decode_function, \
     .gather_nans = gather_nans_##real, \
     .scatter_nans = scatter_nans_##real}
#define VECTOR_FORMAT(set, real, width) \
    FORMAT(set, real, width, encode_##real##width##_##set, decode_##real##width##_##set)

/* By whether the real is a double, and by whether the integer is twice as long. */
typedef tutti_fixed_point format_table[2][2];
#define FORMATS(set) \
    MEASURE(set, float) \
    MEASURE(set, double) \
    CODEC(set, float, 32) \
    CODEC(set, float, 64) \
    CODEC(set, double, 64) \
    static const format_table set##_formats = { \
        {VECTOR_FORMAT(set, float, 32), VECTOR_FORMAT(set, float, 64)}, \
        {VECTOR_FORMAT(set, double, 64), FORMAT(set, double, 128, encode_split, decode_split)}, \
    };

FORMATS(portable)
FORMATS(avx2)
FORMATS(avx512)
// NOLINTEND(bugprone-macro-parentheses)

tutti_fixed_point tutti_fixed_point_get_format(size_t real_bytes, int term_count, tutti_instruction_set instructions)
// clang-format on
{
    static const format_table *const tables[] = {&portable_formats, &avx2_formats, &avx512_formats};
    bool is_double = real_bytes == sizeof(double);
    int digits = is_double ? tutti_double_digits : tutti_float_digits;
    int carry_bits = 32 - __builtin_clz(term_count - 1);
    int required_bits = digits + 2; /* one extra digit, and one because a magnitude may be one too high */
    bool is_doubled = 8 * (int)real_bytes - 1 - carry_bits < required_bits;

    tutti_fixed_point format = (*tables[instructions])[is_double][is_doubled];
    bool is_split = format.integer_bytes == sizeof(split_integer);
    format.bits = is_split ? SPLIT_INTEGER_BITS : 8 * (int)format.integer_bytes - 1 - carry_bits;

    int width_index = __builtin_ctzll(MIN(format.integer_bytes, sizeof(int64_t)));
    format.add = tutti_kernel_set_get(instructions)->sum[width_index];
    return format;
}

size_t tutti_magnitudes_count_nans(const tutti_magnitude *magnitudes, size_t count)
{
    size_t nan_count = 0;
    for (size_t start = 0; start < count; start += CHUNK_SIZE) {
        uint16_t chunk_nan_count = 0; /* as narrow as a magnitude, so that a vector holds as many */
        size_t end = MIN(start + CHUNK_SIZE, count);
#pragma omp simd reduction(+ : chunk_nan_count)
        for (size_t i = start; i < end; i++) chunk_nan_count += magnitudes[i] == NOT_A_NUMBER;
        nan_count += chunk_nan_count;
    }
    return nan_count;
}

static void sum_chunk(const tutti_fixed_point *format, char *sums, const char *terms, size_t stride, int term_count,
                      size_t count)
{
    /* These are too large for a small thread's stack. */
    static tutti_magnitude magnitudes[CHUNK_SIZE];
    alignas(64) static char integers[CHUNK_SIZE * sizeof(split_integer)];
    static char nans[CHUNK_SIZE * sizeof(double)];

    memset(magnitudes, 0, count * sizeof *magnitudes);
    for (int term = 0; term < term_count; term++) format->measure(magnitudes, terms + term * stride, count);

    memset(integers, 0, count * format->integer_bytes);
    for (int term = 0; term < term_count; term++)
        format->encode(integers, terms + term * stride, magnitudes, count, format->bits);

    /* `sums` may be one of the arrays of terms, so the NaNs are read before it is written. */
    size_t nan_count = tutti_magnitudes_count_nans(magnitudes, count);
    memset(nans, 0, nan_count * format->real_bytes);
    for (int term = 0; nan_count > 0 && term < term_count; term++)
        format->gather_nans(nans, terms + term * stride, magnitudes, count);

    format->decode(sums, integers, magnitudes, count, format->bits);
    if (nan_count > 0) format->scatter_nans(sums, nans, magnitudes, count);
}

void tutti_fixed_point_sum(const tutti_fixed_point *format, char *sums, const char *terms, size_t stride,
                           int term_count, size_t bytes)
{
    for (size_t offset = 0; offset < bytes; offset += CHUNK_SIZE * format->real_bytes) {
        size_t count = MIN((bytes - offset) / format->real_bytes, CHUNK_SIZE);
        sum_chunk(format, sums + offset, terms + offset, stride, term_count, count);
    }
}

/* The integer of a sum of zeros is valid at any scale. */
static void add_last_chunk(const tutti_fixed_point *format, char *sums, char *integers, tutti_magnitude *magnitudes,
                           const char *terms, size_t count)
{
    static tutti_magnitude last_magnitudes[CHUNK_SIZE];
    memset(last_magnitudes, 0, count * sizeof *last_magnitudes);
    format->measure(last_magnitudes, terms, count);
    for (size_t i = 0; i < count; i++) {
        if (last_magnitudes[i] <= magnitudes[i]) continue;
        magnitudes[i] = magnitudes[i] <= POSITIVE_ZERO ? last_magnitudes[i] : NOT_A_NUMBER;
    }

    format->encode(integers, terms, magnitudes, count, format->bits);
    format->decode(sums, integers, magnitudes, count, format->bits);
    for (size_t i = 0; i < count; i++)
        if (magnitudes[i] == NOT_A_NUMBER) memset(sums + i * format->real_bytes, UINT8_MAX, format->real_bytes);
}

void tutti_fixed_point_add_last_terms(const tutti_fixed_point *format, char *sums, char *integers,
                                      tutti_magnitude *magnitudes, const char *terms, size_t count)
{
    for (size_t first = 0; first < count; first += CHUNK_SIZE) {
        size_t offset = first * format->real_bytes;
        add_last_chunk(format, sums + offset, integers + first * format->integer_bytes, magnitudes + first,
                       terms + offset, MIN(count - first, CHUNK_SIZE));
    }
}

/* An unresolved element has all bits set. That is a negative NaN, and the NaNs of sums are positive. */
static bool is_unresolved(const tutti_fixed_point *format, const char *sums, size_t index)
{
    if (format->real_bytes == sizeof(double)) return ((const tutti_double_bits *)sums)[index] == (tutti_double_bits)-1;
    return ((const tutti_float_bits *)sums)[index] == (tutti_float_bits)-1;
}

size_t tutti_fixed_point_count_unresolved(const tutti_fixed_point *format, const char *sums, size_t count)
{
    size_t unresolved_count = 0;
    for (size_t i = 0; i < count; i++) unresolved_count += is_unresolved(format, sums, i);
    return unresolved_count;
}

void tutti_fixed_point_gather_unresolved(const tutti_fixed_point *format, char *unresolved, const char *terms,
                                         const char *sums, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!is_unresolved(format, sums, i)) continue;
        memcpy(unresolved, terms + i * format->real_bytes, format->real_bytes);
        unresolved += format->real_bytes;
    }
}

void tutti_fixed_point_scatter_unresolved(const tutti_fixed_point *format, char *sums, const char *unresolved,
                                          size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!is_unresolved(format, sums, i)) continue;
        memcpy(sums + i * format->real_bytes, unresolved, format->real_bytes);
        unresolved += format->real_bytes;
    }
}

/* The code of a finite, nonzero magnitude is `magnitude / 2 - offset`. */
static int get_code_offset(size_t real_bytes)
{
    int min_magnitude = real_bytes == sizeof(double) ? tutti_double_bias - 300 : 0;
    return min_magnitude / 2 - UNDERFLOW_CODE;
}

void tutti_magnitudes_narrow(uint8_t *codes, const tutti_magnitude *magnitudes, size_t count, size_t real_bytes)
{
    int16_t offset = (int16_t)get_code_offset(real_bytes);
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        int16_t magnitude = (int16_t)magnitudes[i];
        int16_t code = (int16_t)(magnitude / 2 - offset);
        code = MIN(MAX(code, UNDERFLOW_CODE), OVERFLOW_CODE);
        code = magnitude >= INFINITE ? magnitude - INFINITE + INFINITE_CODE : code;
        codes[i] = (uint8_t)((magnitude <= POSITIVE_ZERO ? magnitude : code) ^ POSITIVE_ZERO);
    }
}

void tutti_magnitudes_merge_codes(void *output, const void *left, const void *right, size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        uint8_t left_code = ((const uint8_t *)left)[i] ^ POSITIVE_ZERO;
        uint8_t right_code = ((const uint8_t *)right)[i] ^ POSITIVE_ZERO;
        ((uint8_t *)output)[i] = MAX(left_code, right_code) ^ POSITIVE_ZERO;
    }
}

bool tutti_magnitudes_widen(tutti_magnitude *magnitudes, const uint8_t *codes, size_t count, size_t real_bytes)
{
    int offset = get_code_offset(real_bytes);
    uint8_t is_out_of_range = 0;
#pragma omp simd reduction(| : is_out_of_range)
    for (size_t i = 0; i < count; i++) {
        uint8_t code = codes[i] ^ POSITIVE_ZERO;
        is_out_of_range |= (code == UNDERFLOW_CODE) | (code == OVERFLOW_CODE);
        tutti_magnitude nonzero = code >= INFINITE_CODE ? code - INFINITE_CODE + INFINITE : 2 * (code + offset);
        magnitudes[i] = code <= POSITIVE_ZERO ? code : nonzero;
    }
    return !is_out_of_range;
}
