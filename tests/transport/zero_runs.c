/* The encoding of zero runs: round trips, the choice by link rate, and messages that are no encoding. */
#include "transport/zero_runs.h"
#include "util/random.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

constexpr double GIGABIT_RATE = 1.25e8;

/* Alternating runs of zero and nonzero bytes, in a block of exactly `bytes`, so that sanitizers see any overrun. */
static char *create_data(tutti_random *random, size_t bytes, int max_run_bytes)
{
    char *data = malloc(bytes);
    assert_non_null(data);

    bool is_zero = tutti_random_below(random, 2);
    for (size_t offset = 0; offset < bytes; is_zero = !is_zero) {
        size_t run_bytes = 1 + tutti_random_below(random, max_run_bytes);
        for (size_t end = MIN(offset + run_bytes, bytes); offset < end; offset++)
            data[offset] = is_zero ? 0 : (char)tutti_random_next(random);
    }
    return data;
}

static void check_round_trip(const char *data, size_t bytes, bool is_in_place)
{
    char *buffer = malloc(bytes);
    assert_non_null(buffer);
    memcpy(buffer, data, bytes);

    size_t encoded_bytes = tutti_zero_runs_encode(buffer, is_in_place ? buffer : data, bytes);
    assert_true(encoded_bytes < bytes);
    memset(buffer + encoded_bytes, 0xA5, bytes - encoded_bytes);
    assert_true(tutti_zero_runs_decode(buffer, encoded_bytes, bytes));
    assert_memory_equal(buffer, data, bytes);
    free(buffer);
}

static void decoding_restores_every_bit(void **)
{
    tutti_random random = {1};
    int encoded_count = 0;
    for (int i = 0; i < 2000; i++) {
        size_t bytes = 1024 + tutti_random_below(&random, 4096);
        char *data = create_data(&random, bytes, 64 << i % 8);
        if (tutti_zero_runs_should_encode(data, bytes, GIGABIT_RATE)) {
            check_round_trip(data, bytes, false);
            check_round_trip(data, bytes, true);
            encoded_count++;
        }
        free(data);
    }
    assert_true(encoded_count > 1000);
}

static void only_zeros_on_slow_links_are_encoded(void **)
{
    double values[1024] = {};
    const char *data = (const char *)values;
    assert_true(tutti_zero_runs_should_encode(data, sizeof values, GIGABIT_RATE));
    assert_false(tutti_zero_runs_should_encode(data, sizeof values, 100 * GIGABIT_RATE));

    char encoded[sizeof values];
    assert_int_equal(tutti_zero_runs_encode(encoded, data, sizeof values), 8);

    for (int i = 0; i < TUTTI_COUNT(values); i++) values[i] = -0.0;
    assert_false(tutti_zero_runs_should_encode(data, sizeof values, GIGABIT_RATE));
    assert_int_equal(tutti_zero_runs_encode(encoded, data, sizeof values), sizeof values);
    assert_memory_equal(encoded, data, sizeof values);
}

static void other_messages_are_rejected(void **)
{
    char zeros[2048] = {}, buffer[4096];
    size_t encoded_bytes = tutti_zero_runs_encode(buffer, zeros, sizeof zeros);
    assert_false(tutti_zero_runs_decode(buffer, encoded_bytes, sizeof zeros - 1));
    assert_false(tutti_zero_runs_decode(buffer, encoded_bytes, sizeof zeros + 1));
    assert_false(tutti_zero_runs_decode(buffer, 0, sizeof zeros));

    tutti_random random = {2};
    for (int i = 0; i < 1000; i++) {
        char *data = create_data(&random, 4096, 1 + i % 40);
        assert_false(tutti_zero_runs_decode(data, tutti_random_below(&random, 4096), 4096));
        free(data);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decoding_restores_every_bit),
        cmocka_unit_test(only_zeros_on_slow_links_are_encoded),
        cmocka_unit_test(other_messages_are_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
