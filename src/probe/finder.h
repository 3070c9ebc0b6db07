/* Finding a job's cluster on rank 0: from the cache if validation confirms it, and otherwise by measurement. There is
 * no MPI or clock here. */
#pragma once

#include "topology/inference/inference.h"

typedef enum {
    TUTTI_PROBE_CACHED,     /* the same job has stored it, and validation has confirmed it */
    TUTTI_PROBE_MEASURED,   /* just now, or by other jobs and then validated */
    TUTTI_PROBE_TRUNCATED,  /* every link has a rate, but the time ran out, so it is not cached */
    TUTTI_PROBE_INCOMPLETE, /* some links have no rate */
} tutti_probe_result;

typedef struct {
    tutti_cluster given;  /* by the cluster file or Slurm; its first `host_count` vertices are the job's hosts */
    tutti_cluster *found; /* initially empty */
    int host_count;
    uint64_t shared_key; /* in the file cache, of the merged measurements of all jobs */
    uint64_t job_key;    /* in the file cache, of this job's cluster */
} tutti_finder;

static inline bool tutti_finder_has_switches(const tutti_finder *finder)
{
    return finder->given.vertex_count > finder->host_count;
}

/* Fills `found`. Without `can_use_cache`, it always measures. */
tutti_status tutti_finder_find(tutti_finder *finder, tutti_network *network, bool can_use_cache,
                               tutti_probe_result *result, tutti_error *error);

/* Caches `found` if `result` is TUTTI_PROBE_MEASURED. Rounds its parameters to exactly those that a later job would
 * read, and sets `*key` to their hash. */
tutti_status tutti_finder_save(tutti_finder *finder, tutti_probe_result result, uint64_t *key, tutti_error *error);
