/* Discovering at start-up which cluster the job runs on. */
#pragma once

#include "probe/measurement.h"
#include "topology/cpu_topology.h"

/* Collective. Fills in the results of `job`, equally on all ranks, and returns the same status on all. The job's hosts
 * are the cluster's first vertices, in the order of their first ranks. The caller frees the results, even on failure.
 */
tutti_status tutti_discover_cluster(tutti_measurement *job, tutti_error *error);

/* Collective, after tutti_discover_cluster(). Sets `*localities`, which the caller frees, to each rank's position
 * inside its host, or to null if the settings assign fictitious hosts. */
tutti_status tutti_discover_localities(const tutti_measurement *job, tutti_locality **localities, tutti_error *error);
