/* Checks the two summation methods against exact arithmetic, for up to 4,096 terms and every instruction set. */
#include "mpi/nans.h"
#include "reduction/fixed_point.h"
#include "util/random.h"

#include <float.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

constexpr int ELEMENT_COUNT = 43;
constexpr int MAX_TERMS = 4096;
constexpr int DIGIT_COUNT = 72;
constexpr int DIGIT_BITS = 32;
constexpr int LOWEST_BIT = -1152;
enum {
    GAUSSIAN,
    SIMILAR,
    DECADES,
    CANCELLING,
    HIDDEN,
    SINGLE_TERM,
    INTEGERS,
    SUBNORMAL,
    LARGEST,
    ANY_BITS,
    SPECIAL,
    ZEROS,
    DISTRIBUTION_COUNT
};
enum { IN_TREE, IN_FIXED_POINT, METHOD_COUNT };

/* A fixed-point number that holds any sum of doubles exactly. */
typedef struct {
    int64_t digit[DIGIT_COUNT];
} exact_sum;

static void add_exactly(exact_sum *sum, double term)
{
    int exponent;
    int64_t mantissa = (int64_t)ldexp(frexp(term, &exponent), DBL_MANT_DIG);
    int bit_index = exponent - DBL_MANT_DIG - LOWEST_BIT;

    __extension__ __int128 shifted = mantissa * ((__int128)1 << bit_index % DIGIT_BITS);
    for (int i = 0; i < 3; i++) {
        sum->digit[bit_index / DIGIT_BITS + i] += (int64_t)(i < 2 ? shifted & UINT32_MAX : shifted);
        shifted >>= DIGIT_BITS;
    }
}

/* Adds the digits from the most significant down, so that any cancellation is exact. */
static long double get_exact_value(const exact_sum *sum)
{
    long double value = 0;
    for (int i = DIGIT_COUNT - 1; i >= 0; i--) value += ldexpl(sum->digit[i], LOWEST_BIT + i * DIGIT_BITS);
    return value;
}

static double draw_value(tutti_random *random, int distribution, int term, int element, int term_count, bool is_double)
{
    double unit = tutti_random_unit(random);
    double sign = tutti_random_below(random, 2) ? 1 : -1;
    int lowest = is_double ? DBL_MIN_EXP : FLT_MIN_EXP;
    int highest = is_double ? DBL_MAX_EXP : FLT_MAX_EXP;
    double any_magnitude =
        sign * ldexp(0.5 + unit / 4, lowest - 20 + tutti_random_below(random, highest - lowest + 20));

    switch (distribution) {
    case GAUSSIAN: return sqrt(-2 * log(1 - unit)) * cos(2 * M_PI * tutti_random_unit(random));
    case SIMILAR: return ldexp(element % 3 ? 2 - unit / 1024 : unit / 1024 - 2, element); /* nearly fills each bin */
    case DECADES: return sign * pow(10, 16 * unit - 8);
    case CANCELLING: return (term % 2 ? -1 : 1) * (1000 + unit / 100);
    case HIDDEN: /* the two largest terms cancel exactly, and leave only the rounding errors */
        return term == 0 || term == term_count - 1 ? ldexp(term ? -1 : 1, 10 + 2 * element) : 1 + unit;
    case SINGLE_TERM: return term == element % term_count ? any_magnitude : 0;
    case INTEGERS: return sign * tutti_random_below(random, 4000);
    case SUBNORMAL: return sign * ldexp(unit, lowest - 8);
    case LARGEST: return ldexp(0.5 + unit / 4, highest - element % 16);
    case ANY_BITS: return ldexp(any_magnitude, -13);
    case SPECIAL: return term < 2 ? (double[]){INFINITY, -INFINITY, NAN, 1}[element >> 2 * term & 3] : unit;
    default: return term == element ? 0.0 : -0.0;
    }
}

static double get_real(const char *reals, size_t index, size_t size)
{
    return size == sizeof(double) ? ((const double *)reals)[index] : ((const float *)reals)[index];
}

/* The bound of docs/sums.md. `absolute` is the sum of the terms' absolute values, and `largest` the greatest. */
static long double get_error_bound(int method, size_t size, int term_count, long double absolute, double largest,
                                   double actual)
{
    long double roundoff = (size == sizeof(double) ? DBL_EPSILON : FLT_EPSILON) / 2;
    long double depth = ceill(log2l(term_count));
    if (method == IN_TREE) return depth * roundoff / (1 - depth * roundoff) * absolute;
    return roundoff * (fabs(actual) + (term_count - 1) * (long double)largest / 2);
}

static void check_sums(const char *sums, const char *terms, size_t size, int term_count, int distribution, int method)
{
    for (int element = 0; element < ELEMENT_COUNT; element++) {
        double actual = get_real(sums, element, size);
        double naive_sum = -0.0;
        double largest = 0;
        long double absolute = 0;
        exact_sum error = {{0}};
        for (size_t term = 0; term < (size_t)term_count; term++) {
            double value = get_real(terms, term * ELEMENT_COUNT + element, size);
            naive_sum += value;
            absolute += fabs(value);
            largest = fmax(largest, fabs(value));
            if (isfinite(value)) add_exactly(&error, value);
        }
        bool overflows = fabsl(get_exact_value(&error)) > (size == sizeof(double) ? DBL_MAX : FLT_MAX);
        if (overflows || !isfinite(naive_sum) || distribution == ZEROS) {
            assert_true(isnan(naive_sum)
                            ? isnan(actual)
                            : actual == (overflows ? INFINITY : naive_sum) && !signbit(actual) == !signbit(naive_sum));
            continue;
        }
        assert_true(isfinite(actual));
        add_exactly(&error, -actual);
        long double bound = (term_count - 1) * absolute * (size == sizeof(double) ? DBL_EPSILON : FLT_EPSILON) / 2;
        assert_true(fabsl(get_exact_value(&error)) <=
                    (distribution == SINGLE_TERM || distribution == INTEGERS ? 0 : bound));
        assert_true(fabsl(get_exact_value(&error)) <=
                    get_error_bound(method, size, term_count, absolute, largest, actual));
    }
}

/* Merges random pairs until one is left. */
static void merge_all(tutti_random *random, tutti_kernel *merge, char *parts, size_t bytes, int term_count)
{
    for (size_t last = term_count - 1; last > 0; last--) {
        char *other = parts + tutti_random_below(random, (int)last) * bytes;
        merge(other, parts + last * bytes, other, bytes);
    }
}

/* Adds neighbours, then those sums in pairs, and so on. Which operand comes first is random. */
static void sum_in_tree(tutti_random *random, char *sums, const char *terms, size_t size, int term_count,
                        int instructions)
{
    tutti_kernel *add = tutti_kernel_set_get(instructions)->real_sum[__builtin_ctzl(size)];
    size_t bytes = ELEMENT_COUNT * size;
    char *parts = malloc(term_count * bytes);

    memcpy(parts, terms, term_count * bytes);
    for (int distance = 1; distance < term_count; distance *= 2)
        for (int term = 0; term + distance < term_count; term += 2 * distance) {
            char *operands[] = {parts + term * bytes, parts + (term + distance) * bytes};
            int first = tutti_random_below(random, 2);
            add(operands[0], operands[first], operands[!first], bytes);
        }

    memcpy(sums, parts, bytes);
    free(parts);
}

/* Sums as hosts do that first agree on the magnitudes. A single host with all terms must get the same bits. */
static void sum_in_fixed_point(tutti_random *random, char *sums, const char *terms, size_t size, int term_count,
                               int instructions)
{
    tutti_fixed_point format = tutti_fixed_point_get_format(size, term_count, instructions);
    size_t bytes = ELEMENT_COUNT * format.integer_bytes;
    char *parts = calloc(term_count, bytes);
    tutti_magnitude magnitudes[ELEMENT_COUNT] = {0};
    tutti_magnitude widened[ELEMENT_COUNT];
    static uint8_t codes[MAX_TERMS * ELEMENT_COUNT];
    for (size_t term = 0; term < (size_t)term_count; term++) {
        tutti_magnitude term_magnitudes[ELEMENT_COUNT] = {};
        format.measure(term_magnitudes, terms + term * ELEMENT_COUNT * size, ELEMENT_COUNT);
        tutti_magnitudes_narrow(codes + term * ELEMENT_COUNT, term_magnitudes, ELEMENT_COUNT, size);
        format.measure(magnitudes, terms + term * ELEMENT_COUNT * size, ELEMENT_COUNT);
    }

    merge_all(random, tutti_magnitudes_merge_codes, (char *)codes, ELEMENT_COUNT, term_count);
    if (tutti_magnitudes_widen(widened, codes, ELEMENT_COUNT, size))
        assert_memory_equal(widened, magnitudes, sizeof widened);
    else
        assert_int_equal(size, sizeof(double));
    for (size_t term = 0; term < (size_t)term_count; term++)
        format.encode(parts + term * bytes, terms + term * ELEMENT_COUNT * size, magnitudes, ELEMENT_COUNT,
                      format.bits);
    merge_all(random, format.add, parts, bytes, term_count);
    format.decode(sums, parts, magnitudes, ELEMENT_COUNT, format.bits);

    uint64_t nans[ELEMENT_COUNT] = {};
    for (size_t term = 0; term < (size_t)term_count; term++)
        format.gather_nans(nans, terms + term * ELEMENT_COUNT * size, magnitudes, ELEMENT_COUNT);
    format.scatter_nans(sums, nans, magnitudes, ELEMENT_COUNT);

    tutti_fixed_point_sum(&format, parts, terms, ELEMENT_COUNT * size, term_count, ELEMENT_COUNT * size);
    assert_memory_equal(parts, sums, ELEMENT_COUNT * size);
    free(parts);
}

static void (*const sum_by[METHOD_COUNT])(tutti_random *, char *, const char *, size_t, int,
                                          int) = {sum_in_tree, sum_in_fixed_point};

static void check_distribution(tutti_random *random, size_t size, int term_count, int distribution)
{
    static double terms[MAX_TERMS * ELEMENT_COUNT];
    for (int i = 0; i < term_count * ELEMENT_COUNT; i++) {
        double value =
            draw_value(random, distribution, i / ELEMENT_COUNT, i % ELEMENT_COUNT, term_count, size == sizeof(double));
        float narrow = (float)value;
        memcpy((char *)terms + i * size, size == sizeof(double) ? (void *)&value : &narrow, size);
    }

    for (int method = 0; method < METHOD_COUNT; method++) {
        double sums[TUTTI_INSTRUCTION_SET_COUNT][ELEMENT_COUNT];
        for (int set = 0; set <= (int)tutti_instruction_set_detect(); set++) {
            sum_by[method](random, (char *)sums[set], (char *)terms, size, term_count, set);
            assert_memory_equal(sums[set], sums[0], ELEMENT_COUNT * size);
        }
        check_sums((char *)sums[0], (char *)terms, size, term_count, distribution, method);
    }
}

static void test_sums_are_accurate_in_any_order(void **)
{
    static const int counts[] = {3, 4, 5, 12, 32, 33, 256, 257, 512, 513, MAX_TERMS};
    tutti_random random = {1};
    for (int i = 0; i < TUTTI_COUNT(counts); i++)
        for (int distribution = 0; distribution < DISTRIBUTION_COUNT; distribution++)
            for (int repetition = 0; repetition < 1 + 100 / counts[i]; repetition++) {
                check_distribution(&random, sizeof(float), counts[i], distribution);
                check_distribution(&random, sizeof(double), counts[i], distribution);
            }
}

/* A sender can then omit them. */
static void test_zeros_stay_zeros_in_fixed_point(void **)
{
    tutti_fixed_point format = tutti_fixed_point_get_format(sizeof(double), 3, tutti_instruction_set_detect());
    double term = 0;
    tutti_magnitude magnitude = 0;
    uint8_t code;
    format.measure(&magnitude, &term, 1);
    tutti_magnitudes_narrow(&code, &magnitude, 1, sizeof term);
    assert_int_equal(code, 0);

    int64_t integer = 0;
    format.measure(&magnitude, &(double){1}, 1);
    format.encode(&integer, &term, &magnitude, 1, format.bits);
    assert_int_equal(integer, 0);
}

static void check_nan_payloads(tutti_random *random, size_t size, int term_count)
{
    static uint64_t terms[MAX_TERMS * ELEMENT_COUNT];
    uint64_t expected_sums[ELEMENT_COUNT];
    uint64_t actual[ELEMENT_COUNT];
    uint64_t seed = tutti_random_next(random);
    for (int element = 0; element < ELEMENT_COUNT; element++) {
        for (int term = 0; term < term_count; term++)
            store_bits(terms, term * ELEMENT_COUNT + element, size,
                       draw_term_bits(seed, element, term, term_count, size));
        store_bits(expected_sums, element, size, get_expected_bits(seed, element, term_count, size, EXPECT_SUM));
    }

    for (int set = 0; set <= (int)tutti_instruction_set_detect(); set++) {
        for (int method = 0; method < METHOD_COUNT; method++) {
            sum_by[method](random, (char *)actual, (char *)terms, size, term_count, set);
            assert_memory_equal(actual, expected_sums, ELEMENT_COUNT * size);
        }
        for (int operation = EXPECT_MAX; operation <= EXPECT_MIN; operation++) {
            static uint64_t parts[MAX_TERMS * ELEMENT_COUNT];
            tutti_kernel *kernel =
                tutti_kernel_set_get(set)->real_extreme[operation == EXPECT_MIN][__builtin_ctzl(size)];
            memcpy(parts, terms, term_count * ELEMENT_COUNT * size);
            merge_all(random, kernel, (char *)parts, ELEMENT_COUNT * size, term_count);
            for (int element = 0; element < ELEMENT_COUNT; element++)
                store_bits(actual, element, size, get_expected_bits(seed, element, term_count, size, operation));
            assert_memory_equal(parts, actual, ELEMENT_COUNT * size);
        }
    }
}

static void test_max_nan_payload_is_kept_in_any_order(void **)
{
    static const int counts[] = {2, 3, 4, 5, 12, 33, 257, 513, MAX_TERMS};
    tutti_random random = {3};
    for (int i = 0; i < TUTTI_COUNT(counts); i++)
        for (int repetition = 0; repetition < 1 + 200 / counts[i]; repetition++) {
            check_nan_payloads(&random, sizeof(float), counts[i]);
            check_nan_payloads(&random, sizeof(double), counts[i]);
        }
}

/* Addition works in blocks up to the first NaN, so that NaN takes every index in turn. */
static void test_addition_in_place_keeps_nan_at_any_index(void **)
{
    constexpr int LENGTH = 300;
    for (int set = 0; set <= (int)tutti_instruction_set_detect(); set++)
        for (size_t size = sizeof(float); size <= sizeof(double); size *= 2)
            for (int nan_index = 0; nan_index < LENGTH; nan_index++) {
                uint64_t left[LENGTH], right[LENGTH], expected[LENGTH];
                for (int i = 0; i < LENGTH; i++) {
                    store_bits(left, i, size, get_number_bits(i, size));
                    store_bits(right, i, size, get_number_bits(1, size));
                    store_bits(expected, i, size, get_number_bits(i + 1, size));
                }
                uint64_t signalling = get_number_bits(-INFINITY, size) | 1954;
                store_bits(nan_index % 2 ? left : right, nan_index, size, signalling);
                store_bits(expected, nan_index, size, get_number_bits(NAN, size) | 1954);

                tutti_kernel_set_get(set)->real_sum[__builtin_ctzl(size)](left, left, right, LENGTH * size);
                assert_memory_equal(left, expected, LENGTH * size);
            }
}

/* Treats a tutti_kernel_set as an array of kernels. */
static void test_all_instruction_sets_give_same_bits_in_either_order(void **)
{
    enum { WORD_COUNT = 203, KERNEL_COUNT = sizeof(tutti_kernel_set) / sizeof(tutti_kernel *) };
    static const uint64_t edge_cases[] = {
        0, 1, UINT64_MAX, UINT64_C(1) << 63, UINT64_C(0x7FF) << 52, UINT64_C(0xFFF1) << 48};

    uint64_t operands[2][WORD_COUNT], results[2][WORD_COUNT];
    tutti_random random = {2};
    for (int i = 0; i < 2 * WORD_COUNT; i++)
        operands[i % 2][i / 2] = tutti_random_below(&random, 2)
                                     ? tutti_random_next(&random)
                                     : edge_cases[tutti_random_below(&random, TUTTI_COUNT(edge_cases))];

    for (int set = 0; set <= (int)tutti_instruction_set_detect(); set++) {
        tutti_kernel *portable[KERNEL_COUNT], *kernels[KERNEL_COUNT];
        memcpy(portable, tutti_kernel_set_get(TUTTI_PORTABLE), sizeof portable);
        memcpy(kernels, tutti_kernel_set_get(set), sizeof kernels);
        for (size_t i = 0; i < KERNEL_COUNT; i++) {
            /* Fortran's logical operations return one operand's representation of true, so their order matters. */
            bool is_commutative = i < offsetof(tutti_kernel_set, logical) / sizeof(tutti_kernel *);
            if (!kernels[i]) continue;
            portable[i](results[0], operands[0], operands[1], sizeof results[0]);
            kernels[i](results[1], operands[is_commutative], operands[!is_commutative], sizeof results[0]);
            assert_memory_equal(results[0], results[1], sizeof results[0]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_sums_are_accurate_in_any_order),
                                       cmocka_unit_test(test_zeros_stay_zeros_in_fixed_point),
                                       cmocka_unit_test(test_max_nan_payload_is_kept_in_any_order),
                                       cmocka_unit_test(test_addition_in_place_keeps_nan_at_any_index),
                                       cmocka_unit_test(test_all_instruction_sets_give_same_bits_in_either_order)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
