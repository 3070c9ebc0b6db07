/* The choice of stores, with given durations in place of a clock. */
#include "transport/store_policy.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

constexpr int COPY_COUNT = 1000;

/* Returns how many of `copy_count` copies were non-temporal. */
static int run_copies(tutti_store_policy *policy, int copy_count, double ordinary_seconds, double nontemporal_seconds)
{
    int nontemporal_count = 0;
    for (int i = 0; i < copy_count; i++) {
        bool is_nontemporal = tutti_store_policy_selects_nontemporal(policy);
        double seconds = is_nontemporal ? nontemporal_seconds : ordinary_seconds;
        tutti_store_policy_count_copy(policy, tutti_store_policy_is_timing(policy) ? seconds : 0);
        nontemporal_count += is_nontemporal;
    }
    return nontemporal_count;
}

static void the_policy_follows_a_reader_that_moves(void **)
{
    tutti_store_policy policy = {};
    assert_in_range(run_copies(&policy, COPY_COUNT, 1.2, 1), 1, COPY_COUNT / 20);
    assert_in_range(run_copies(&policy, COPY_COUNT, 4, 1), COPY_COUNT * 9 / 10, COPY_COUNT - 1);
    assert_in_range(run_copies(&policy, COPY_COUNT, 1, 1), 1, COPY_COUNT / 10);
}

static void one_slow_copy_does_not_change_the_policy(void **)
{
    tutti_store_policy policy = {};
    run_copies(&policy, 2, 100, 1);
    assert_false(policy.prefers_nontemporal);
    assert_in_range(run_copies(&policy, COPY_COUNT, 1, 1), 1, COPY_COUNT / 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_policy_follows_a_reader_that_moves),
        cmocka_unit_test(one_slow_copy_does_not_change_the_policy),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
