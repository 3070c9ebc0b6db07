/* Elements are handled as their zero-extended bits. */
#include "device/reference_fold.h"

#include "util/base.h"
#include "util/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void fill_with_test_values(char *elements, size_t bytes, size_t element_bytes, uint64_t seed)
{
    static const uint16_t special[] = {0, 0x7C00, 0x7E00, 0x7F80, 0x7FC0, 0x7FF0, 0x7FF8, 0x7BFF, 0x7F7F, 0x7FEF};
    tutti_random generator = {seed};
    generator.state = tutti_random_next(&generator);
    for (char *element = elements; element + element_bytes <= elements + bytes; element += element_bytes) {
        uint64_t draw = tutti_random_next(&generator);
        uint64_t bits = draw & 1 ? tutti_random_next(&generator) : 0;
        memcpy(element, &bits, element_bytes);

        uint16_t high_word = 0x3F00 | (draw >> 8 & 0xFF);
        if (!(draw >> 16 & 7)) high_word = special[(draw >> 32) % TUTTI_COUNT(special)];
        high_word |= draw >> 8 & 0x8000;
        if (draw >> 24 & 7) memcpy(element + element_bytes - 2, &high_word, 2);
    }
}

typedef struct {
    bool adds, takes_maximum, is_signed;
    int bits, fraction_bits; /* the latter is zero for an integer */
} reduction;

static uint64_t get_sign_bit(const reduction *kind)
{
    return (uint64_t)1 << (kind->bits - 1);
}

static uint64_t get_infinity(const reduction *kind)
{
    return get_sign_bit(kind) - ((uint64_t)1 << kind->fraction_bits);
}

static int get_bias(const reduction *kind)
{
    return (int)(get_infinity(kind) >> kind->fraction_bits) / 2;
}

/* `bits` is not a NaN. */
static double decode(const reduction *kind, uint64_t bits)
{
    uint64_t magnitude = bits & ~get_sign_bit(kind);
    int exponent = MAX((int)(magnitude >> kind->fraction_bits), 1);
    uint64_t significand = magnitude - ((uint64_t)(exponent - 1) << kind->fraction_bits);
    double value = ldexp((double)significand, exponent - get_bias(kind) - kind->fraction_bits);
    if (magnitude == get_infinity(kind)) value = INFINITY;
    return bits == magnitude ? value : -value;
}

/* Rounds to nearest even. `value` is not a NaN. */
static uint64_t encode(const reduction *kind, double value)
{
    uint64_t sign = signbit(value) ? get_sign_bit(kind) : 0;
    if (isinf(value)) return sign | get_infinity(kind);
    if (value == 0) return sign;

    int exponent = MAX(ilogb(value) + get_bias(kind), 1);
    uint64_t significand = (uint64_t)nearbyint(ldexp(fabs(value), kind->fraction_bits + get_bias(kind) - exponent));
    return sign | MIN(((uint64_t)(exponent - 1) << kind->fraction_bits) + significand, get_infinity(kind));
}

static uint64_t combine_reals(const reduction *kind, uint64_t left, uint64_t right)
{
    uint64_t quiet_nan = get_infinity(kind) | (uint64_t)1 << (kind->fraction_bits - 1);
    uint64_t magnitudes[] = {left & ~get_sign_bit(kind), right & ~get_sign_bit(kind)};
    uint64_t greatest_nan = 0;
    for (int i = 0; i < 2; i++)
        if (magnitudes[i] > get_infinity(kind)) greatest_nan = MAX(greatest_nan, magnitudes[i] | quiet_nan);
    if (greatest_nan) return greatest_nan;

    double a = decode(kind, left);
    double b = decode(kind, right);
    if (kind->adds) return isnan(a + b) ? quiet_nan : encode(kind, a + b);
    bool is_left_greater = a == b ? !signbit(a) : a > b;
    return is_left_greater == kind->takes_maximum ? left : right;
}

static uint64_t combine(const reduction *kind, uint64_t left, uint64_t right)
{
    if (kind->fraction_bits) return combine_reals(kind, left, right);
    if (kind->adds) return left + right;
    uint64_t flip = kind->is_signed ? get_sign_bit(kind) : 0;
    return ((left ^ flip) > (right ^ flip)) == kind->takes_maximum ? left : right;
}

static reduction parse_name(const char *name)
{
    const char *type = strchr(name, '_') + 1;
    reduction kind = {.adds = !strncmp(name, "sum", 3), .takes_maximum = !strncmp(name, "max", 3)};
    kind.is_signed = type[0] == 'i';
    kind.bits = (int)strtol(type + strlen(type) - 2, nullptr, 10);
    if (!strcmp(type, "bfloat16")) kind.fraction_bits = 7;
    if (!strcmp(type, "float16")) kind.fraction_bits = 10;
    if (!strcmp(type, "float32")) kind.fraction_bits = 23;
    if (!strcmp(type, "float64")) kind.fraction_bits = 52;
    return kind;
}

void compute_reference_fold(const char *kernel_name, char *destination, const char *const *sources, int source_count,
                            size_t bytes)
{
    reduction kind = parse_name(kernel_name);
    size_t element_bytes = (size_t)kind.bits / 8;
    for (size_t offset = 0; offset < bytes; offset += element_bytes) {
        uint64_t values[MAX_REFERENCE_SOURCES] = {};
        for (int i = 0; i < source_count; i++) memcpy(&values[i], sources[i] + offset, element_bytes);
        for (int count = source_count; count > 1; count = (count + 1) / 2)
            for (int i = 0; i < count; i += 2)
                values[i / 2] = i + 1 < count ? combine(&kind, values[i], values[i + 1]) : values[i];
        memcpy(destination + offset, values, element_bytes);
    }
}
