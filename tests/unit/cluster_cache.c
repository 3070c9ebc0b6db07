/* The file cache and the measurement cache. */
#include "clusters.h"
#include "topology/file_cache.h"
#include "topology/measurement_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char cache_directory[] = "/tmp/tutti-cache-XXXXXX";

static int create_cache_directory(void **)
{
    return !mkdtemp(cache_directory) || chdir(cache_directory) || setenv("XDG_CACHE_HOME", cache_directory, 1);
}

static int remove_cache_directory(void **)
{
    return remove_directory(cache_directory);
}

static void assert_loads(const char *kind, uint64_t key, const char *expected)
{
    char *text = tutti_file_cache_load(kind, key);
    assert_string_equal(text ? text : "nothing", expected);
    free(text);
}

static void a_corrupt_file_reads_as_missing(void **)
{
    tutti_file_cache_save("job", 1, "NodeName=n1\n");
    assert_loads("job", 1, "NodeName=n1\n");
    assert_loads("job", 1 + (1 << 20), "nothing");
    int descriptor = open("tutti/job-001", O_RDWR);
    if (descriptor < 0) abort();
    off_t bytes = lseek(descriptor, 0, SEEK_END);
    for (off_t offset = 0; offset < bytes; offset++) {
        char byte;
        assert_true(pread(descriptor, &byte, 1, offset) == 1 && pwrite(descriptor, "?", 1, offset) == 1);
        assert_loads("job", 1, "nothing");
        assert_int_equal(pwrite(descriptor, &byte, 1, offset), 1);
    }
    while (bytes--) {
        assert_int_equal(ftruncate(descriptor, bytes), 0);
        assert_loads("job", 1, "nothing");
    }
    close(descriptor);
    assert_false(mkfifo("tutti/job-002", 0600) || mkdir("tutti/job-003", 0700));
    for (int key = 1; key <= 3; key++) {
        tutti_file_cache_save("job", key, "new");
        assert_loads("job", key, key == 1 ? "new" : "nothing");
    }
}

static void concurrent_writes_are_atomic(void **)
{
    static char texts[2][50000];
    pid_t child = fork();
    for (int i = 0; i < 2; i++) memset(texts[i], 'a' + i, sizeof texts[i] - 1);
    bool is_intact = true;
    for (int i = 0; i < 100; i++) {
        tutti_file_cache_save("race", 0, texts[!child]);
        char *text = tutti_file_cache_load("race", 0);
        is_intact &= text && !strcmp(text, texts[*text == 'b']);
        free(text);
    }
    if (!child) _exit(!is_intact);
    int child_status;
    assert_true(waitpid(child, &child_status, 0) == child && !child_status && is_intact);
}

static void works_with_or_without_a_home(void **)
{
    assert_false(setenv("XDG_CACHE_HOME", "relative", 1) || setenv("HOME", cache_directory, 1));
    tutti_file_cache_save("job", 5, "at home");
    assert_int_equal(access(".cache/tutti/job-005", R_OK), 0);
    assert_false(unsetenv("XDG_CACHE_HOME") || unsetenv("HOME"));
    tutti_file_cache_save("job", 5, "without a home");
    assert_loads("job", 5, "nothing");
}

static void merge_tree(tutti_cluster *cache, const char *text)
{
    int host_count;
    tutti_cluster whole = parse_cluster(text), job = extract_placement(&whole, "block:1", &host_count);
    assert_int_equal(tutti_measurement_cache_merge_tree(cache, &job, host_count, nullptr), TUTTI_OK);
    tutti_cluster_free(&job);
    tutti_cluster_free(&whole);
}

/* Returns Mbit/s, or 0 if the cache lacks a host. */
static int get_rate_between(const tutti_cluster *cache, const char *two_hosts)
{
    tutti_cluster job = parse_cluster(two_hosts), part = {};
    tutti_layout layout = {};
    if (tutti_measurement_cache_extract(cache, &job, 2, &part))
        tutti_layout_create(&layout, &part, (int[]){0, 1}, 2, nullptr);
    double rate = layout.host_count ? tutti_layout_get_path(&layout, 0, 1).rate : 0;
    tutti_layout_free(&layout);
    tutti_cluster_free(&part);
    tutti_cluster_free(&job);
    return (int)(rate / 125e3);
}

static void the_cache_joins_what_jobs_measured(void **)
{
    tutti_cluster cache = {};
    merge_tree(&cache, "SwitchName=s0 Switches=s1,s2\nSwitchName=s1 Nodes=a[1-3] Rate=10Mbit\n"
                       "SwitchName=s2 Nodes=b[1-3] Rate=20Mbit\nNodeName=a[1-3],b[1-3] Rate=100Mbit");
    assert_int_equal(get_rate_between(&cache, "NodeName=a1,a4"), 0);
    merge_tree(&cache, "SwitchName=s0 Nodes=a[2-4]\nNodeName=a[2-4] Rate=90Mbit"); /* within a rack, with a new host */
    assert_int_equal(get_rate_between(&cache, "NodeName=a1,a4"), 90);
    assert_int_equal(get_rate_between(&cache, "NodeName=a4,b1"), 10);
    merge_tree(&cache, "SwitchName=s0 Switches=s1 Nodes=b1,c1\nSwitchName=s1 Nodes=a[1-2] Rate=50Mbit\n"
                       "NodeName=a[1-2],b1,c1 Rate=100Mbit"); /* the uplinks have changed */
    assert_int_equal(get_rate_between(&cache, "NodeName=a4,b3"), 50);
    assert_int_equal(get_rate_between(&cache, "NodeName=a4,a1"), 90);
    assert_int_equal(get_rate_between(&cache, "NodeName=b2,c1"), 100);
    merge_tree(&cache, "SwitchName=s0 Nodes=d[1-2]\nNodeName=d[1-2] Rate=70Mbit"); /* no host in common */
    assert_int_equal(get_rate_between(&cache, "NodeName=d1,d2"), 70);
    merge_tree(&cache, "SwitchName=s0 Nodes=d1,b2\nNodeName=d1,b2 Rate=70Mbit");
    assert_int_equal(get_rate_between(&cache, "NodeName=d2,a3"), 50);
    tutti_cluster_free(&cache);
}

static void named_switches_keep_their_rates(void **)
{
    tutti_cluster cache = {}, wide = parse_cluster("SwitchName=a Nodes=n1 Rate=2Gbit\nNodeName=n1 Rate=1Gbit");
    tutti_cluster narrow = parse_cluster("SwitchName=a Nodes=n2\nNodeName=n2 Rate=1Gbit");
    assert_false(tutti_measurement_cache_merge_links(&cache, &wide, nullptr) ||
                 tutti_measurement_cache_merge_links(&cache, &narrow, nullptr));
    tutti_cluster_overlay(&narrow, &cache);
    assert_cluster_text(&narrow, "SwitchName=a Nodes=n2 Rate=2Gbit\nNodeName=n2 Rate=1Gbit\n");
    tutti_cluster_free(&cache);
    tutti_cluster_free(&wide);
    tutti_cluster_free(&narrow);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_corrupt_file_reads_as_missing),    cmocka_unit_test(concurrent_writes_are_atomic),
        cmocka_unit_test(works_with_or_without_a_home),       cmocka_unit_test(named_switches_keep_their_rates),
        cmocka_unit_test(the_cache_joins_what_jobs_measured),
    };
    return cmocka_run_group_tests(tests, create_cache_directory, remove_cache_directory);
}
