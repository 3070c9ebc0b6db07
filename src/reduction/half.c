/* The terms are added as floats. A float has more than twice their digits, so rounding twice equals rounding once.
 * The conversions use integers and exact float arithmetic, which the compiler vectorises on any processor. */
#include "reduction/half.h"

#include "reduction/ieee.h"

typedef uint16_t unaligned_half [[gnu::may_alias, gnu::aligned(1)]];
typedef union {
    uint32_t bits;
    float value;
} single;

constexpr uint32_t SIGN_BIT = 0x8000;
constexpr uint32_t SINGLE_INFINITY = 0x7F800000;
constexpr uint32_t FLOAT16_INFINITY = 0x7C00;
constexpr uint32_t FLOAT16_QUIET_NAN = 0x7E00;
constexpr uint32_t BFLOAT16_INFINITY = 0x7F80;
constexpr uint32_t BFLOAT16_QUIET_NAN = 0x7FC0;

/* The differences between a float and a float16: in fraction bits, and in the exponent's bias, as float bits. */
constexpr int EXTRA_BITS = 13;
constexpr uint32_t EXTRA_BIAS = 112 << 23;

static inline uint32_t shift_to_nearest_even(uint32_t bits, int count)
{
    return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

/* A NaN becomes an infinity. */
static inline float widen_float16(uint32_t bits)
{
    uint32_t magnitude = bits & ~SIGN_BIT;
    single wide = {(magnitude << EXTRA_BITS) + EXTRA_BIAS};
    single subnormal = {.value = (float)(int32_t)magnitude * 0x1p-24f};
    if (magnitude < 0x400) wide = subnormal;
    if (magnitude >= FLOAT16_INFINITY) wide.bits = SINGLE_INFINITY;
    return (single){wide.bits | (bits & SIGN_BIT) << 16}.value;
}

/* A sum below the smallest normal float16 is exact, and adding 0.5 moves it to the lowest bits. */
static inline uint32_t narrow_float16(float sum)
{
    uint32_t sign = (single){.value = sum}.bits >> 16 & SIGN_BIT;
    single magnitude = {.value = fabsf(sum)};
    uint32_t normal = MIN(shift_to_nearest_even(magnitude.bits - EXTRA_BIAS, EXTRA_BITS), FLOAT16_INFINITY);
    uint32_t subnormal = (single){.value = magnitude.value + 0.5f}.bits & 0x3FF;
    uint32_t narrow = sign | (magnitude.bits < EXTRA_BIAS + (1 << 23) ? subnormal : normal);
    return magnitude.bits > SINGLE_INFINITY ? FLOAT16_QUIET_NAN : narrow;
}

static inline uint32_t select_nan(uint32_t sum, uint32_t left, uint32_t right, uint32_t infinity, uint32_t quiet_nan)
{
    uint32_t left_nan = (left & ~SIGN_BIT) > infinity ? (left & ~SIGN_BIT) | quiet_nan : 0;
    uint32_t right_nan = (right & ~SIGN_BIT) > infinity ? (right & ~SIGN_BIT) | quiet_nan : 0;
    return (left_nan | right_nan) ? MAX(left_nan, right_nan) : sum;
}

static inline uint32_t add_float16(uint32_t left, uint32_t right)
{
    uint32_t sum = narrow_float16(widen_float16(left) + widen_float16(right));
    return select_nan(sum, left, right, FLOAT16_INFINITY, FLOAT16_QUIET_NAN);
}

static inline uint32_t add_bfloat16(uint32_t left, uint32_t right)
{
    single wide = {.value = (single){left << 16}.value + (single){right << 16}.value};
    bool is_nan = (wide.bits & ~(SIGN_BIT << 16)) > SINGLE_INFINITY;
    uint32_t sum = is_nan ? BFLOAT16_QUIET_NAN : shift_to_nearest_even(wide.bits, 16);
    return select_nan(sum, left, right, BFLOAT16_INFINITY, BFLOAT16_QUIET_NAN);
}

// clang-format off
#define SUM_KERNEL(set, type) \
    TUTTI_TARGET_##set static void sum_##type##_##set(void *out, const void *left, const void *right, size_t bytes) \
    { \
        TUTTI_USE_DEFAULT_VECTOR_MODE(); \
        _Pragma("omp simd") for (size_t i = 0; i < bytes / sizeof(uint16_t); i++) \
            ((unaligned_half *)out)[i] = \
                (uint16_t)add_##type(((const unaligned_half *)left)[i], ((const unaligned_half *)right)[i]); \
    }
#define SUM_KERNELS(type) \
    SUM_KERNEL(portable, type) SUM_KERNEL(avx2, type) SUM_KERNEL(avx512, type) \
    static tutti_kernel *const type##_kernels[] = {sum_##type##_portable, sum_##type##_avx2, sum_##type##_avx512};

SUM_KERNELS(float16)
SUM_KERNELS(bfloat16)
// clang-format on

tutti_kernel *tutti_half_get_sum_kernel(bool is_bfloat16, tutti_instruction_set instructions)
{
    return is_bfloat16 ? bfloat16_kernels[instructions] : float16_kernels[instructions];
}
