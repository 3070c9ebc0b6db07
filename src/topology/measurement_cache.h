/* The measurement cache is one cluster with the results of all earlier jobs, by host and switch. It may join their
 * trees wrongly, so whatever is read from it must be validated. The first vertices of `job` are the job's hosts. */
#pragma once

#include "topology/cluster.h"

/* Copies the job's hosts and their ancestors from `cache` into the empty `part`. Returns false if a host is missing. */
bool tutti_measurement_cache_extract(const tutti_cluster *cache, const tutti_cluster *job, int host_count,
                                     tutti_cluster *part);

/* Replaces the entries for the job's hosts by the measured tree `job`, whose switch names are arbitrary. The other
 * hosts of `cache` keep their former siblings. */
tutti_status tutti_measurement_cache_merge_tree(tutti_cluster *cache, const tutti_cluster *job, int host_count,
                                                tutti_error *error);

/* Stores the link parameters of `job`, whose switches have the site's names. tutti_cluster_overlay() retrieves them. */
tutti_status tutti_measurement_cache_merge_links(tutti_cluster *cache, const tutti_cluster *job, tutti_error *error);
