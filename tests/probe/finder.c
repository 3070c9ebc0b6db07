/* Reusing and replacing stored measurements from job to job, on simulated samples. */
#include "probe/finder.h"

#include "unit/network.h"

#include <xxhash.h>

#define RACKS(first, second)                                                                                           \
    "SwitchName=core Switches=a,b,c\nSwitchName=a Nodes=" first "\nSwitchName=b Nodes=" second "\n"                    \
    "SwitchName=c Nodes=n[2,5]\nSwitchName=a,b,c Rate=25Mbit\nNodeName=n[0-5] Rate=50Mbit\n"

static const char ORIGINAL[] = RACKS("n[0,3]", "n[1,4]"), RECABLED[] = RACKS("n[0,1]", "n[3,4]");
static char cache_directory[] = "/tmp/tutti-cache-XXXXXX";

typedef struct {
    tutti_probe_result source;
    uint64_t key; /* the hash of the cluster's text */
    int round_count;
} job_result;

/* Finds the cluster of a job on `placement` in the network `text`, and asserts that it has the true racks. */
static job_result run_job_with_budget(const char *text, const char *placement, uint64_t seed, double budget_seconds)
{
    tutti_cluster whole = parse_cluster(text), found = {};
    tutti_finder finder = {.found = &found, .job_key = XXH64(placement, strlen(placement), 0)};
    tutti_cluster truth = extract_placement(&whole, placement, &finder.host_count);
    for (int host = 0, vertex; host < finder.host_count; host++)
        assert_int_equal(tutti_cluster_add(&finder.given, truth.vertices[host].name, true, &vertex, nullptr), TUTTI_OK);
    simulation simulated = create_simulation(&truth, finder.host_count, 0.03);
    simulated.random.state = seed;
    simulated.network.seconds_left = budget_seconds;

    job_result result;
    assert_int_equal(tutti_finder_find(&finder, &simulated.network, true, &result.source, nullptr), TUTTI_OK);
    assert_int_equal(tutti_finder_save(&finder, result.source, &result.key, nullptr), TUTTI_OK);
    result.round_count = simulated.round_count;

    for (int host = 0; host < finder.host_count; host++)
        for (int other = 0; other < host; other++)
            assert_int_equal(found.vertices[host].parent == found.vertices[other].parent,
                             truth.vertices[host].parent == truth.vertices[other].parent);

    tutti_layout_free(&simulated.truth);
    tutti_cluster_free(&finder.given);
    tutti_cluster_free(&found);
    tutti_cluster_free(&truth);
    tutti_cluster_free(&whole);
    return result;
}

static job_result run_job(const char *text, const char *placement, uint64_t seed)
{
    return run_job_with_budget(text, placement, seed, DEFAULT_BUDGET_SECONDS);
}

static void a_truncated_measurement_is_not_cached(void **)
{
    static const char FLAT[] = "SwitchName=core Nodes=m[0-3]\nNodeName=m[0-3] Rate=50Mbit\n";
    assert_int_equal(run_job_with_budget(FLAT, "m[0-3]", 1, 0.1).source, TUTTI_PROBE_TRUNCATED);

    job_result measured = run_job(FLAT, "m[0-3]", 2);
    job_result cached = run_job(FLAT, "m[0-3]", 3);
    assert_int_equal(measured.source, TUTTI_PROBE_MEASURED);
    assert_int_equal(cached.source, TUTTI_PROBE_CACHED);
    assert_true(measured.round_count >
                2 * cached.round_count); /* so the second job has not used the shared cache either */
}

static void a_rejected_entry_is_not_validated_again(void **)
{
    static const char BEFORE[] = "SwitchName=core Nodes=k[0-3]\nNodeName=k[0-3] Rate=50Mbit\n";
    static const char AFTER[] = "SwitchName=core Nodes=k[0-3]\nNodeName=k[0-3] Rate=25Mbit\n";
    run_job(BEFORE, "k[0-3]", 1);
    assert_in_range(run_job_with_budget(AFTER, "k[0-3]", 2, 0.35).source, TUTTI_PROBE_TRUNCATED,
                    TUTTI_PROBE_INCOMPLETE);
    assert_int_equal(run_job_with_budget(AFTER, "k[0-3]", 3, 0.35).source, TUTTI_PROBE_MEASURED);
}

static void racks_are_found_reused_and_forgotten_when_they_change(void **)
{
    job_result first = run_job(ORIGINAL, "n0,n1,n2,n3,n4,n5", 1);
    assert_int_equal(first.source, TUTTI_PROBE_MEASURED);

    job_result subset = run_job(ORIGINAL, "n0,n3,n1,n4", 2);
    job_result again = run_job(ORIGINAL, "n0,n1,n2,n3,n4,n5", 3);
    assert_int_equal(again.source, TUTTI_PROBE_CACHED);
    assert_int_equal(again.key, first.key);
    assert_true(again.round_count < first.round_count);
    assert_true(subset.round_count <= again.round_count); /* only validation */

    job_result changed = run_job(RECABLED, "n0,n1,n2,n3,n4,n5", 4);
    assert_int_equal(changed.source, TUTTI_PROBE_MEASURED);
    assert_int_equal(run_job(RECABLED, "n0,n1,n2,n3,n4,n5", 5).key, changed.key);
}

static int create_cache(void **)
{
    return !mkdtemp(cache_directory) || setenv("XDG_CACHE_HOME", cache_directory, 1);
}

static int remove_cache(void **)
{
    return remove_directory(cache_directory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(racks_are_found_reused_and_forgotten_when_they_change),
        cmocka_unit_test(a_truncated_measurement_is_not_cached),
        cmocka_unit_test(a_rejected_entry_is_not_validated_again),
    };
    return cmocka_run_group_tests(tests, create_cache, remove_cache);
}
