/* The policy of the measurement cache. A job that has run before gets exactly the same cluster again, whatever has run
 * in between. Any other job looks for its hosts in the merged measurements of all jobs. */
#include "probe/finder.h"

#include "topology/file_cache.h"
#include "topology/job_hosts.h"
#include "topology/measurement_cache.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static const char JOB_KIND[] = "job";
static const char SHARED_KIND[] = "measurements";

/* A job entry that has none of the job's hosts, so that the job measures without validating either cache. */
static const char REJECTED_ENTRY[] = "NodeName=rejected\n";

/* Fills `found` from the merged measurements `cache`. Returns whether it has all hosts and rates. */
static bool extract_from_shared_cache(tutti_finder *finder, const tutti_cluster *cache)
{
    tutti_cluster *found = finder->found;
    if (!tutti_measurement_cache_extract(cache, &finder->given, finder->host_count, found)) return false;

    if (tutti_finder_has_switches(finder)) {
        tutti_cluster_free(found);
        if (tutti_cluster_restrict(found, &finder->given, nullptr, finder->host_count, nullptr)) return false;
        tutti_cluster_overlay(found, cache);
    }
    return !tutti_job_hosts_has_unknown_rates(found) && !tutti_rates_equalize(found, nullptr);
}

/* Fills `found` from the caches, and returns whether it is valid. If not, `found` is empty. A rejection is recorded,
 * because validation may leave too little time for a complete measurement, which the next job then has. */
static bool load_cached_cluster(tutti_finder *finder, tutti_network *network, tutti_probe_result *result)
{
    tutti_cluster cache = {};
    tutti_file_cache_load_cluster(JOB_KIND, finder->job_key, &cache);

    bool is_extracted;
    if (cache.vertex_count > 0) {
        *result = TUTTI_PROBE_CACHED;
        is_extracted = tutti_measurement_cache_extract(&cache, &finder->given, finder->host_count, finder->found);
    } else {
        *result = TUTTI_PROBE_MEASURED;
        tutti_file_cache_load_cluster(SHARED_KIND, finder->shared_key, &cache);
        is_extracted = extract_from_shared_cache(finder, &cache);
    }
    tutti_cluster_free(&cache);

    bool is_valid = false;
    if (is_extracted) tutti_inference_validate(finder->found, finder->host_count, network, &is_valid, nullptr);
    if (is_extracted && !is_valid) tutti_file_cache_save(JOB_KIND, finder->job_key, REJECTED_ENTRY);
    if (!is_valid) tutti_cluster_free(finder->found);
    return is_valid;
}

static void merge_into_shared_cache(const tutti_finder *finder)
{
    tutti_cluster cache = {};
    tutti_file_cache_load_cluster(SHARED_KIND, finder->shared_key, &cache);

    tutti_status status;
    if (tutti_finder_has_switches(finder))
        status = tutti_measurement_cache_merge_links(&cache, finder->found, nullptr);
    else
        status = tutti_measurement_cache_merge_tree(&cache, finder->found, finder->host_count, nullptr);

    if (!status) tutti_file_cache_save_cluster(SHARED_KIND, finder->shared_key, &cache);
    tutti_cluster_free(&cache);
}

static tutti_status measure_cluster(tutti_finder *finder, tutti_network *network, tutti_probe_result *result,
                                    tutti_error *error)
{
    *result = TUTTI_PROBE_INCOMPLETE;
    bool is_complete = false;
    tutti_status status = tutti_cluster_restrict(finder->found, &finder->given, nullptr, finder->host_count, error);
    if (!status) status = tutti_inference_measure(finder->found, finder->host_count, network, &is_complete, error);
    if (status || tutti_job_hosts_has_unknown_rates(finder->found)) return status;

    *result = is_complete ? TUTTI_PROBE_MEASURED : TUTTI_PROBE_TRUNCATED;
    if (is_complete) merge_into_shared_cache(finder);
    return TUTTI_OK;
}

tutti_status tutti_finder_find(tutti_finder *finder, tutti_network *network, bool can_use_cache,
                               tutti_probe_result *result, tutti_error *error)
{
    if (can_use_cache && load_cached_cluster(finder, network, result)) return TUTTI_OK;
    return measure_cluster(finder, network, result, error);
}

tutti_status tutti_finder_save(tutti_finder *finder, tutti_probe_result result, uint64_t *key, tutti_error *error)
{
    char *text = tutti_cluster_format(finder->found);
    if (!text) return tutti_fail_memory(error);
    *key = XXH64(text, strlen(text), finder->job_key);
    if (result == TUTTI_PROBE_MEASURED) tutti_file_cache_save(JOB_KIND, finder->job_key, text);

    tutti_cluster parsed = {};
    tutti_status status = tutti_cluster_parse(&parsed, text, strlen(text), "the measurement", error);
    tutti_cluster_overlay(finder->found, &parsed);
    tutti_cluster_free(&parsed);
    free(text);
    return status;
}
