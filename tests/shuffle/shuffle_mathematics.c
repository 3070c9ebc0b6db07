/* Tests subsets, packet lengths, caches and bins without MPI. */
#include "coded/math/shuffle/bins.h"
#include "coded/math/shuffle/subsets.h"
#include "coded/math/shuffle/xor.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void subset_indices_follow_the_enumeration(void **)
{
    for (int size = 0; size <= 9; size++) {
        int members[9], count = 0;
        tutti_subset_init(members, size);
        do {
            assert_int_equal(tutti_subset_get_index(members, size, -1), count);
            count++;
        } while (tutti_subset_advance(members, size, 9));
        assert_int_equal(count, tutti_binomial(9, size));
    }

    assert_int_equal(tutti_binomial(20, 6), 38760);
    assert_int_equal(tutti_binomial(100000, 50000), INT_MAX);
}

static void check_packet_lengths(const size_t *required_bytes, int member_count)
{
    size_t lengths[8];
    tutti_xor_compute_lengths(required_bytes, member_count, lengths);
    size_t total_bytes = 0;
    for (int k = 0; k < member_count; k++) total_bytes += lengths[k];
    for (int k = 0; k < member_count; k++) assert_true(total_bytes - lengths[k] >= required_bytes[k]);
    if (total_bytes == 0) return;

    /* With one byte fewer in all, member k could send at most shorter_total - required_bytes[k]. */
    size_t shorter_total = total_bytes - 1;
    size_t capacity = 0;
    bool covers_each_member = true;
    for (int k = 0; k < member_count; k++) {
        covers_each_member &= shorter_total >= required_bytes[k];
        capacity += shorter_total - required_bytes[k];
    }
    assert_false(covers_each_member && capacity >= shorter_total);
}

static void packet_lengths_are_sufficient_and_minimal(void **)
{
    size_t lengths[3];
    tutti_xor_compute_lengths((size_t[]){100, 100, 10}, 3, lengths);
    assert_memory_equal(lengths, ((size_t[]){5, 5, 95}), sizeof lengths);

    tutti_random random = {1};
    for (int trial = 0; trial < 20000; trial++) {
        int member_count = 2 + tutti_random_below(&random, 7);
        size_t required_bytes[8];
        for (int k = 0; k < member_count; k++) required_bytes[k] = tutti_random_below(&random, 1 + trial % 40);
        check_packet_lengths(required_bytes, member_count);
    }
}

static tutti_caches simulate_epochs(int row_count, int worker_count, int capacity, int epoch_count)
{
    tutti_caches caches;
    assert_true(tutti_caches_create(&caches, row_count, worker_count, capacity, 7));
    for (int epoch = 0; epoch < epoch_count; epoch++) {
        tutti_caches_shuffle(&caches);
        tutti_caches_update(&caches);
    }
    return caches;
}

static void caches_fill_up_and_contain_the_batch(void **)
{
    tutti_caches caches = simulate_epochs(1000, 130, 50, 12);
    for (int worker = 0; worker < caches.worker_count; worker++) {
        int cached_count = 0;
        for (int row = 0; row < caches.row_count; row++) cached_count += tutti_caches_has_row(&caches, worker, row);
        assert_int_equal(cached_count, 50);

        for (int position = tutti_caches_get_batch_start(&caches, worker);
             position < tutti_caches_get_batch_start(&caches, worker + 1); position++)
            assert_true(tutti_caches_has_row(&caches, worker, caches.order[position]));
    }
    tutti_caches_free(&caches);
}

/* The closed form is the limit for many rows. With 4,000 rows, padding the bins would add about 50%. */
static void bins_approach_the_closed_form(void **)
{
    constexpr int ROW_COUNT = 4000;
    constexpr int WORKER_COUNT = 8;
    static tutti_team_bins bins;
    static int next[ROW_COUNT];
    tutti_caches caches = simulate_epochs(ROW_COUNT, WORKER_COUNT, ROW_COUNT * 2 / 5, 20);
    tutti_caches_shuffle(&caches);
    tutti_bins_fill(bins, next, &caches, 0, WORKER_COUNT);

    double sent_count = 0;
    for (int set = 0; set < 1 << WORKER_COUNT; set++) {
        int max_count = 0;
        for (int member = 0; member < WORKER_COUNT; member++) {
            max_count = MAX(max_count, bins[set][member].count);
            while (bins[set][member].count) {
                int row = caches.order[tutti_bin_pop(&bins[set][member], next)];
                for (int i = 0; i < WORKER_COUNT; i++)
                    if ((set >> i) & 1) assert_int_equal(tutti_caches_has_row(&caches, i, row), i != member);
            }
        }
        sent_count += max_count;
    }

    double n = WORKER_COUNT;
    double h = (0.4 - 1 / n) / (1 - 1 / n); /* the probability that a worker caches a row of another's batch */
    double ideal_count = ROW_COUNT / pow(n * h, 2) * (pow(1 - h, n + 1) + (n - 1) * h * (1 - h) - pow(1 - h, 2));
    assert_in_range(100 * sent_count / ideal_count, 95, 125);
    tutti_caches_free(&caches);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(subset_indices_follow_the_enumeration),
        cmocka_unit_test(packet_lengths_are_sufficient_and_minimal),
        cmocka_unit_test(caches_fill_up_and_contain_the_batch),
        cmocka_unit_test(bins_approach_the_closed_form),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
