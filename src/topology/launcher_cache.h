/* The network as the latest jobs measured it, under the host names that their launchers use. The commands that order
 * hosts read it without MPI. Each job that measures or validates its network updates it, so a stale entry affects one
 * launch at most. */
#pragma once

#include "topology/cluster.h"

/* Copies the first `host_count` vertices of `job`, and their ancestors, into the empty cluster `copy`. `aliases` is
 * null, or a host list with the launcher's name for each host; a list of another length is ignored. */
tutti_status tutti_launcher_cache_extract(tutti_cluster *copy, const tutti_cluster *job, int host_count,
                                          const char *aliases, tutti_error *error);

/* Merges such a copy into the cache. Errors are ignored. */
void tutti_launcher_cache_save(const tutti_cluster *job, int host_count, const char *aliases);

/* Reads the whole cache into the empty `cluster`, which stays empty if there is no cache. */
void tutti_launcher_cache_load(tutti_cluster *cluster);
