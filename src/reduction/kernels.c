/* Each kernel is one expression in a loop that the compiler vectorises. The native MPIs' kernels are not used:
 * released ones compare unsigned integers as signed, and saturate narrow sums in their vector code but not in their
 * scalar code. */
#include "reduction/kernels.h"

#include "reduction/ieee.h"

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
/* Defines the kernel name_set, which evaluates `expression` on each pair of elements `a` and `b`. */
#define KERNEL(set, name, type, expression) \
    TUTTI_TARGET_##set static void name##_##set(void *out, const void *left, const void *right, size_t bytes) \
    { \
        typedef type element [[gnu::aligned(1)]]; \
        _Pragma("omp simd") for (size_t i = 0; i < bytes / sizeof(type); i++) { \
            type a = ((const element *)left)[i], b = ((const element *)right)[i]; \
            ((element *)out)[i] = (type)(expression); \
        } \
    }

#define INTEGER_KERNELS(set, bits) \
    KERNEL(set, sum##bits, uint##bits##_t, a + b) \
    KERNEL(set, product##bits, uint##bits##_t, 1u * a * b) \
    KERNEL(set, signed_max##bits, int##bits##_t, MAX(a, b)) \
    KERNEL(set, signed_min##bits, int##bits##_t, MIN(a, b)) \
    KERNEL(set, unsigned_max##bits, uint##bits##_t, MAX(a, b)) \
    KERNEL(set, unsigned_min##bits, uint##bits##_t, MIN(a, b)) \
    KERNEL(set, c_and##bits, uint##bits##_t, (a != 0) & (b != 0)) \
    KERNEL(set, c_or##bits, uint##bits##_t, (a | b) != 0) \
    KERNEL(set, c_xor##bits, uint##bits##_t, (a != 0) ^ (b != 0)) \
    KERNEL(set, logical_and##bits, uint##bits##_t, a ? b : 0) \
    KERNEL(set, logical_or##bits, uint##bits##_t, a | b) \
    KERNEL(set, logical_xor##bits, uint##bits##_t, ((a != 0) & (b != 0)) ? 0 : a | b)

/* Selecting among NaNs costs more than adding, so it starts only at the first block of vectors with a NaN sum. */
constexpr int BLOCK_VECTORS = 8;
/* Not constexpr, which GCC accepts as a vector size only when it optimises. */
enum { VECTOR_BYTES_portable = 16, VECTOR_BYTES_avx2 = 32, VECTOR_BYTES_avx512 = 64 };

#define REAL_SUM(real, a, b) (tutti_##real##_from_bits(a) + tutti_##real##_from_bits(b))
#define SUM_KERNEL(set, real, bits) \
    KERNEL(set, sum_with_nans##bits, int##bits##_t, \
           isnan(REAL_SUM(real, a, b)) ? MAX(tutti_##real##_to_quiet_nan(a), tutti_##real##_to_quiet_nan(b)) \
                                       : (int##bits##_t)tutti_##real##_to_bits(REAL_SUM(real, a, b))) \
    TUTTI_TARGET_##set static void real_sum##bits##_##set(void *out, const void *left, const void *right, size_t bytes) \
    { \
        typedef real vector __attribute__((vector_size(VECTOR_BYTES_##set), aligned(1), may_alias)); \
        typedef int64_t mask __attribute__((vector_size(sizeof(vector)))); \
        TUTTI_USE_DEFAULT_VECTOR_MODE(); \
        const vector *a = left, *b = right; \
        vector *next = out, sums[BLOCK_VECTORS]; \
        for (; bytes >= sizeof sums; bytes -= sizeof sums) { \
            mask nan_lanes = {}; \
            _Pragma("GCC unroll 8") for (int i = 0; i < BLOCK_VECTORS; i++) { \
                sums[i] = a[i] + b[i]; \
                nan_lanes |= (mask)(sums[i] != sums[i]); \
            } \
            int64_t has_nan = 0; \
            for (size_t lane = 0; lane < sizeof(mask) / sizeof(int64_t); lane++) has_nan |= nan_lanes[lane]; \
            if (has_nan) break; \
            \
            _Pragma("GCC unroll 8") for (int i = 0; i < BLOCK_VECTORS; i++) next[i] = sums[i]; \
            next += BLOCK_VECTORS; \
            a += BLOCK_VECTORS; \
            b += BLOCK_VECTORS; \
        } \
        sum_with_nans##bits##_##set(next, a, b, bytes); \
    }

/* Reals are compared as integers, which raises no flag and puts -0 below +0. That order is reversed between two
 * negative reals. With the quiet bit set, no number exceeds a NaN, so the choice among NaNs is that of
 * tutti_*_to_quiet_nan. */
#define EXTREME_NUMBER(compare) ((a compare b) ^ ((a & b) < 0) ? a : b)
#define EXTREME(real, compare) \
    (tutti_##real##_is_nan(a) | tutti_##real##_is_nan(b)) \
        ? MAX(tutti_##real##_set_quiet_bit(a), tutti_##real##_set_quiet_bit(b)) \
        : EXTREME_NUMBER(compare)
#define REAL_KERNELS(set, real, bits) \
    SUM_KERNEL(set, real, bits) \
    KERNEL(set, real_max##bits, int##bits##_t, EXTREME(real, >)) \
    KERNEL(set, real_min##bits, int##bits##_t, EXTREME(real, <))

#define INTEGERS(name, set) {name##8_##set, name##16_##set, name##32_##set, name##64_##set}
#define REALS(name, set) {nullptr, nullptr, name##32_##set, name##64_##set}

#define KERNEL_SET(set) \
    INTEGER_KERNELS(set, 8) INTEGER_KERNELS(set, 16) INTEGER_KERNELS(set, 32) INTEGER_KERNELS(set, 64) \
    REAL_KERNELS(set, float, 32) REAL_KERNELS(set, double, 64) \
    KERNEL(set, bit_and, uint8_t, a & b) \
    KERNEL(set, bit_xor, uint8_t, a ^ b) \
    static const tutti_kernel_set set##_kernels = { \
        .sum = INTEGERS(sum, set), \
        .product = INTEGERS(product, set), \
        .signed_extreme = {INTEGERS(signed_max, set), INTEGERS(signed_min, set)}, \
        .unsigned_extreme = {INTEGERS(unsigned_max, set), INTEGERS(unsigned_min, set)}, \
        .real_sum = REALS(real_sum, set), \
        .real_extreme = {REALS(real_max, set), REALS(real_min, set)}, \
        .bitwise = {bit_and_##set, logical_or8_##set, bit_xor_##set}, \
        .c_logical = {INTEGERS(c_and, set), INTEGERS(c_or, set), INTEGERS(c_xor, set)}, \
        .logical = {INTEGERS(logical_and, set), INTEGERS(logical_or, set), INTEGERS(logical_xor, set)}, \
    };

KERNEL_SET(portable)
KERNEL_SET(avx2)
KERNEL_SET(avx512)

#define IS_NEVER_NAN(value) false
#define PAIR_KERNEL(name, value_type, index_type, is_nan, compare) \
    static void name(void *out, const void *left, const void *right, size_t bytes) \
    { \
        typedef struct [[gnu::packed]] { value_type value; index_type index; } pair; \
        for (size_t i = 0; i < bytes / sizeof(pair); i++) { \
            pair a = ((const pair *)left)[i], b = ((const pair *)right)[i]; \
            bool a_is_nan = is_nan(a.value), b_is_nan = is_nan(b.value); \
            bool is_tie = a_is_nan || b_is_nan ? a_is_nan == b_is_nan : a.value == b.value; \
            bool a_wins = is_tie ? a.index < b.index : a_is_nan || (!b_is_nan && a.value compare b.value); \
            \
            /* Two NaNs or two real zeros with equal indices may still differ in their bits. */ \
            bool is_real = (value_type)0.5 != 0; \
            if (is_real && is_tie && a.index == b.index && (a_is_nan || a.value == 0)) \
                a_wins = memcmp((char *)&a, (char *)&b, sizeof a) < 0; \
            ((pair *)out)[i] = a_wins ? a : b; \
        } \
    }
#define PAIR_KERNELS(name, ...) PAIR_KERNEL(max_##name, __VA_ARGS__, >) PAIR_KERNEL(min_##name, __VA_ARGS__, <)

PAIR_KERNELS(short, int16_t, int, IS_NEVER_NAN)
PAIR_KERNELS(int, int32_t, int, IS_NEVER_NAN)
PAIR_KERNELS(long, int64_t, int, IS_NEVER_NAN)
PAIR_KERNELS(float, float, int, isnan)
PAIR_KERNELS(double, double, int, isnan)
PAIR_KERNELS(floats, float, float, isnan)
PAIR_KERNELS(doubles, double, double, isnan)

tutti_kernel *const tutti_integer_and_index_kernels[TUTTI_EXTREME_COUNT][TUTTI_WIDTH_COUNT] = {
    {nullptr, max_short, max_int, max_long}, {nullptr, min_short, min_int, min_long}};
tutti_kernel *const tutti_real_and_index_kernels[TUTTI_EXTREME_COUNT][TUTTI_WIDTH_COUNT] = {
    {nullptr, nullptr, max_float, max_double}, {nullptr, nullptr, min_float, min_double}};
tutti_kernel *const tutti_two_reals_kernels[TUTTI_EXTREME_COUNT][TUTTI_WIDTH_COUNT] = {
    {nullptr, nullptr, max_floats, max_doubles}, {nullptr, nullptr, min_floats, min_doubles}};
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

tutti_instruction_set tutti_instruction_set_detect(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512cd"))
        return TUTTI_AVX512;
    if (__builtin_cpu_supports("avx2")) return TUTTI_AVX2;
#endif
    return TUTTI_PORTABLE;
}

const tutti_kernel_set *tutti_kernel_set_get(tutti_instruction_set instructions)
{
    static const tutti_kernel_set *const sets[] = {&portable_kernels, &avx2_kernels, &avx512_kernels};
    return sets[instructions];
}
