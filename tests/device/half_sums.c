/* The CPU's sums of 16-bit reals, in every instruction set, against the reference. */
#include "device/reference_fold.h"
#include "reduction/half.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

/* Every value meets its own negative, and a sample of the others that varies with it. */
static void check_sums(bool is_bfloat16)
{
    constexpr int COUNT = 1 << 16;
    static uint16_t left[COUNT], right[COUNT], expected[COUNT], actual[COUNT];
    for (unsigned round = 0; round < 40; round++) {
        for (unsigned i = 0; i < COUNT; i++) {
            left[i] = (uint16_t)i;
            right[i] = (uint16_t)(round < 8 ? (i ^ 0x8000) + round * round * round : i * (2 * round + 1) + 997 * round);
        }
        const char *sources[] = {(char *)left, (char *)right};
        compute_reference_fold(is_bfloat16 ? "sum_bfloat16" : "sum_float16", (char *)expected, sources, 2, sizeof left);

        for (tutti_instruction_set set = TUTTI_PORTABLE; set <= tutti_instruction_set_detect(); set++) {
            tutti_half_get_sum_kernel(is_bfloat16, set)(actual, left, right, sizeof left);
            assert_memory_equal(actual, expected, sizeof expected);
        }
    }
}

static void test_float16(void **)
{
    check_sums(false);
}

static void test_bfloat16(void **)
{
    check_sums(true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_float16), cmocka_unit_test(test_bfloat16)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
