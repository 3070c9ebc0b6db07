/* A job's cluster before any measurement: from its ranks' host names, and a cluster file or Slurm's variables. */
#pragma once

#include "topology/cluster.h"
#include "topology/hostlist.h"
#include "util/settings.h"

constexpr int TUTTI_ADDRESS_BYTES = 1024;

/* Writes this rank's address from `host_name` and Slurm's variables. An address has the host's switches from the root
 * down, each followed by a comma; then `host_name`; then, if Slurm's node name differs, '=' and that name. */
void tutti_job_hosts_get_address(char address[TUTTI_ADDRESS_BYTES], const char *host_name);

/* Fills the empty `cluster`, whose first vertices become the job's hosts in the order of their first ranks. `addresses`
 * has one null-terminated string for each rank. A cluster file or host list in `settings` overrides them. */
tutti_status tutti_job_hosts_build_cluster(tutti_cluster *cluster, int *vertex_of_rank, int rank_count,
                                           const char *addresses, const tutti_settings *settings, tutti_error *error);

/* Returns the number of hosts in a `vertex_of_rank` that tutti_job_hosts_build_cluster() has filled. */
int tutti_job_hosts_count(const int *vertex_of_rank, int rank_count);

/* Returns whether some link between the hosts has no rate. */
bool tutti_job_hosts_has_unknown_rates(const tutti_cluster *cluster);
