/* The report's analysis, merging and checkpoint file, on made-up measurements of four ranks that run for 16 seconds. */
#include "report/checkpoint.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

constexpr int RANK_COUNT = 4;
constexpr double RUN_SECONDS = 16;
constexpr double SLICE_SECONDS = RUN_SECONDS / TUTTI_TIME_SLICE_COUNT;
static const tutti_job_description JOB = {.rank_count = RANK_COUNT,
                                          .covers_all_calls = true,
                                          .collective_latency = 1e-5,
                                          .collective_rate = 1e7,
                                          .command = "./app"};

typedef struct {
    double begin, end;
} interval;

/* Each rank computes during its interval, and communicates for the rest of the run. */
static tutti_summary *create_summary(const interval compute[RANK_COUNT])
{
    tutti_summary *summary = tutti_summary_create(&JOB);
    assert_non_null(summary);
    for (int rank = 0; rank < RANK_COUNT; rank++) {
        double seconds = RUN_SECONDS - (compute[rank].end - compute[rank].begin);
        summary->ranks[rank] = (tutti_rank_totals){"host", RUN_SECONDS, seconds, seconds, {}};
        for (int i = (int)(compute[rank].begin / SLICE_SECONDS); i * SLICE_SECONDS < compute[rank].end; i++)
            summary->profile.max_compute_seconds[i] = SLICE_SECONDS;
    }
    return summary;
}

static void set_busiest_link(tutti_summary *summary, double seconds)
{
    summary->traffic = (tutti_traffic_report){.link = "s1", .rate = 1e6, .bytes = 1e6 * seconds, .seconds = seconds};
}

static void assert_prints(const tutti_summary *summary, const char *expected)
{
    char *text;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    assert_int_equal(tutti_summary_write(summary, nullptr, out, nullptr), TUTTI_OK);
    fclose(out);
    if (!strstr(text, expected)) fail_msg("'%s' is not in\n%s", expected, text);
    free(text);
}

/* Analyses and frees `summary`. `late_rank` is -1 for none. */
static void assert_advice(tutti_summary *summary, tutti_job_limit limit, int late_rank, const char *next_step)
{
    tutti_summary_analyze(summary);
    assert_prints(summary, next_step);
    assert_int_equal(summary->limit, limit);
    assert_int_equal(summary->late_rank_count ? summary->late_ranks[0].rank : -1, late_rank);
    assert_float_equal(summary->transfer_seconds + summary->latency_seconds + summary->late_partner_seconds,
                       summary->communication_seconds, 1e-4);
    tutti_summary_free(summary);
}

static void test_overloaded_rank_is_late(void **)
{
    tutti_summary *summary = create_summary((interval[]){{0, 2}, {0, 2}, {0, 15}, {0, 2}});
    set_busiest_link(summary, 1);
    assert_advice(summary, TUTTI_LIMIT_LATE_PARTNER, 2, "Next: balance the work");
}

static void test_full_link_blames_no_rank(void **)
{
    tutti_summary *summary = create_summary((interval[]){{0, 2}, {0, 2}, {0, 15}, {0, 2}});
    set_busiest_link(summary, 15.5);
    assert_advice(summary, TUTTI_LIMIT_TRANSFER, -1, "The busiest one is full for 97% of the run");
}

static void test_impossible_link_rate_hides_no_late_rank(void **)
{
    tutti_summary *summary = create_summary((interval[]){{0, 2}, {0, 2}, {0, 15}, {0, 2}});
    set_busiest_link(summary, 100);
    assert_advice(summary, TUTTI_LIMIT_LATE_PARTNER, 2, "Next: balance the work");
}

/* The link needs only 3 s by its rate, but no rank computes for the last 15 s. */
static void test_mostly_idle_link_is_transfer(void **)
{
    tutti_summary *summary = create_summary((interval[]){{0, 1}, {0, 1}, {0, 1}, {0, 1}});
    set_busiest_link(summary, 3);
    assert_advice(summary, TUTTI_LIMIT_TRANSFER, -1, "Next: overlap messages");
}

static void test_short_messages_are_latency(void **)
{
    tutti_summary *summary = create_summary((interval[]){{0, 1}, {0, 1}, {0, 1}, {0, 1}});
    set_busiest_link(summary, 1);
    summary->profile.model_latency_seconds = 12 * RANK_COUNT;
    assert_advice(summary, TUTTI_LIMIT_LATENCY, -1, "Next: combine short messages");
}

static void test_long_nonblocking_collectives_are_transfer(void **)
{
    tutti_summary *summary = create_summary((interval[]){{0, 1}, {0, 1}, {0, 1}, {0, 1}});
    tutti_job_profile_add_row(&summary->profile,
                              &(tutti_collective_row){"iallreduce", "ring", 262145, 2097152, 50, 5e7, 0.1, 0});
    assert_advice(summary, TUTTI_LIMIT_TRANSFER, -1, "Next: send fewer bytes");
}

static void test_one_sided_calls_are_not_taken_for_short_messages(void **)
{
    tutti_summary *summary = create_summary((interval[]){{0, 1}, {0, 1}, {0, 1}, {0, 1}});
    summary->profile.times[TUTTI_CALLS_ONE_SIDED] = (tutti_call_time){100, 15 * RANK_COUNT};
    assert_advice(summary, TUTTI_LIMIT_LATENCY, -1, "Next: look at the one-sided calls");
}

static void test_long_turns_are_late_partners(void **)
{
    tutti_summary *summary = create_summary((interval[]){{0, 4}, {4, 8}, {8, 12}, {12, 16}});
    assert_advice(summary, TUTTI_LIMIT_LATE_PARTNER, -1, "Next: let the ranks compute at the same time");
}

/* Every rank computes for a quarter of every slice. */
static void test_turns_within_slices_are_late_partners(void **)
{
    tutti_summary *summary = create_summary((interval[]){{0, 4}, {0, 4}, {0, 4}, {0, 4}});
    for (int i = 0; i < TUTTI_TIME_SLICE_COUNT; i++) summary->profile.max_compute_seconds[i] = SLICE_SECONDS / 4;
    summary->profile.short_call_seconds = 12 * RANK_COUNT;
    summary->profile.model_latency_seconds = 0.1 * RANK_COUNT;
    assert_advice(summary, TUTTI_LIMIT_LATE_PARTNER, -1, "Next: let the ranks compute at the same time");
}

static void test_little_communication_needs_nothing(void **)
{
    tutti_summary *summary = create_summary((interval[]){{0, 15}, {0, 15}, {0, 15}, {0, 15}});
    assert_advice(summary, TUTTI_LIMIT_COMPUTATION, -1, "Next: nothing");
}

static void test_shared_processors_count_if_they_cost_more_than_the_network(void **)
{
    tutti_summary *summary = create_summary((interval[]){{0, 4}, {0, 4}, {0, 4}, {0, 4}});
    set_busiest_link(summary, 3);
    summary->profile.processor_wait_seconds = 8 * RANK_COUNT;
    assert_advice(summary, TUTTI_LIMIT_TRANSFER, -1, "Next: overlap messages");

    summary = create_summary((interval[]){{0, 12}, {0, 12}, {0, 12}, {0, 12}});
    set_busiest_link(summary, 3);
    summary->traffic.saved_by_hosts = 2;
    summary->traffic.saved_by_ranks = 2;
    summary->profile.processor_wait_seconds = 8 * RANK_COUNT;
    assert_advice(summary, TUTTI_LIMIT_PROCESSORS, -1, "Sharing them takes about 50% of the run");
}

static void test_one_row_for_each_collective_and_size(void **)
{
    static const tutti_collective_row rows[] = {
        {"allreduce", "knomial", 0, 64, 25, 200, 8, 1e-6},
        {"allreduce", "butterfly", 0, 64, 75, 600, 4, 1e-6},
        {"bcast", "chain", 513, 4096, 1, 4096, 8, 4},
        {"gather", "pairwise", 513, 4096, 1, 4096, 4, 0.01},
        {"iallgather", "ring", 513, 4096, 1, 4096, 0.004, 0.008},
    };
    tutti_summary *summary = create_summary((interval[]){{0, 1}, {0, 1}, {0, 1}, {0, 1}});
    for (int i = 0; i < TUTTI_COUNT(rows); i++) tutti_job_profile_add_row(&summary->profile, &rows[i]);
    tutti_summary_analyze(summary);

    assert_int_equal(summary->size_row_count, 4);
    assert_prints(summary, "allreduce               <=64B       100       800B        3s       -  butterfly (75%)\n");
    assert_prints(summary, " 2.00  chain\n");
    assert_prints(summary, " >10  pairwise\n");
    assert_prints(summary, " -  ring\n");
    tutti_summary_free(summary);
}

static void test_full_list_keeps_costliest_sites(void **)
{
    static tutti_job_profile profile;
    for (int i = 1; i <= 2 * TUTTI_MAX_PROFILE_SITES; i++)
        tutti_job_profile_add_site(&profile, &(tutti_site_totals){1, i, "MPI_Recv", 1, i, i, 0});
    tutti_job_profile_add_site(&profile, &(tutti_site_totals){1, 200, "MPI_Recv", 2, 100, 100, 3});

    assert_int_equal(profile.site_count, TUTTI_MAX_PROFILE_SITES);
    assert_int_equal(profile.sites[0].offset, 200);
    assert_int_equal(profile.sites[0].max_rank, 0);
    assert_true(profile.sites[0].call_count == 3 && profile.sites[0].seconds == 300);
    assert_int_equal(profile.sites[TUTTI_MAX_PROFILE_SITES - 1].offset, TUTTI_MAX_PROFILE_SITES + 1);
}

static void write_checkpoint(const tutti_checkpoint_file *file, int rank, double slice_seconds)
{
    static tutti_report_snapshot snapshot;
    snapshot = (tutti_report_snapshot){.slice_seconds = slice_seconds, .totals = {"host", 2, 1, 1, {}}};
    snapshot.profile.max_compute_seconds[0] = snapshot.profile.max_compute_seconds[1] = (float)slice_seconds;
    for (int i = 0; i < TUTTI_MAX_PROFILE_ROWS; i++)
        snapshot.profile.rows[snapshot.profile.row_count++] =
            (tutti_collective_row){"bcast", "chain", i, i, 1, 1, i, 0};
    tutti_checkpoint_write(file, rank, &snapshot);
}

static void test_checkpoint_skips_foreign_and_damaged_slots(void **)
{
    tutti_checkpoint_file file = {.path = "/tmp/tutti-test-XXXXXX"};
    close(mkstemp(file.path));
    assert_false(tutti_checkpoint_create(&file, &JOB)); /* the existing file is no checkpoint */
    assert_int_equal(unlink(file.path), 0);
    assert_true(tutti_checkpoint_create(&file, &JOB));

    tutti_summary *summary;
    assert_int_equal(tutti_checkpoint_read(file.path, &summary, nullptr), TUTTI_INVALID);

    tutti_checkpoint_file other_job = file;
    other_job.job_id++;
    for (int rank = 0; rank < RANK_COUNT; rank++)
        write_checkpoint(rank == 2 ? &other_job : &file, rank, rank ? 0.25 : 0.5);
    int descriptor = open(file.path, O_WRONLY);
    assert_int_equal(pwrite(descriptor, "torn", 4, lseek(descriptor, -4, SEEK_END)), 4);
    close(descriptor);

    assert_int_equal(tutti_checkpoint_read(file.path, &summary, nullptr), TUTTI_OK);
    unlink(file.path);
    assert_prints(summary, "covers its first 2 s, on 2 of 4 ranks");
    assert_true(summary->profile.max_compute_seconds[0] == 0.5 && summary->profile.max_compute_seconds[2] == 0);
    assert_true(summary->profile.rows[0].seconds == TUTTI_MAX_PROFILE_ROWS - 1 &&
                summary->profile.rows[0].call_count == 2);
    tutti_summary_free(summary);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_overloaded_rank_is_late),
        cmocka_unit_test(test_full_link_blames_no_rank),
        cmocka_unit_test(test_impossible_link_rate_hides_no_late_rank),
        cmocka_unit_test(test_mostly_idle_link_is_transfer),
        cmocka_unit_test(test_short_messages_are_latency),
        cmocka_unit_test(test_long_nonblocking_collectives_are_transfer),
        cmocka_unit_test(test_one_sided_calls_are_not_taken_for_short_messages),
        cmocka_unit_test(test_shared_processors_count_if_they_cost_more_than_the_network),
        cmocka_unit_test(test_long_turns_are_late_partners),
        cmocka_unit_test(test_turns_within_slices_are_late_partners),
        cmocka_unit_test(test_little_communication_needs_nothing),
        cmocka_unit_test(test_one_row_for_each_collective_and_size),
        cmocka_unit_test(test_full_list_keeps_costliest_sites),
        cmocka_unit_test(test_checkpoint_skips_foreign_and_damaged_slots),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
