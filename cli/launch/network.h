/* The network between a job's hosts, before the job starts. */
#pragma once

#include "launch/job.h"
#include "topology/layout.h"

/* Lays out the ranks, on the hosts in `host_of`, on the cluster file if that has switches or all rates. Otherwise runs
 * `tutti probe` as a helper job, which checks the cached measurement or measures anew. A dry run takes the cache
 * unchecked. */
tutti_status tutti_network_find(const tutti_launch_job *job, const int *host_of, const tutti_launch_options *options,
                                tutti_layout *layout, tutti_error *error);
