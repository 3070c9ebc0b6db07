/* The formats in which launchers are told where ranks go. */
#pragma once

#include "launch/host_list.h"

typedef struct {
    const char *const *names; /* by host, as the launcher knows them */
    int host_count;
    const int *host_of; /* by rank; every host has a rank */
    int rank_count;
} tutti_placement;

/* Returns the number of ranks before the first one whose host had earlier ranks, but not the preceding one. */
int tutti_placement_count_first_round(tutti_placement placement);

/* Whether the placement repeats that first round. */
bool tutti_placement_is_periodic(tutti_placement placement);

/* Returns the hosts in the order of their first ranks, as a Slurm host list, for free(). */
char *tutti_placement_format_hosts(tutti_placement placement);

/* Writes a line for each rank, as srun's arbitrary distribution and Open MPI's sequential mapper read them. `cpus` is
 * null, or has a CPU list for each rank. */
void tutti_placement_write_ranks(tutti_placement placement, const char *const *cpus, FILE *out);

/* Writes NAME:N for each run of ranks. Hydra starts again at the end, so a periodic placement needs only one round. */
void tutti_placement_write_runs(tutti_placement placement, FILE *out);

/* Adds -hosts and -rankmap for Hydra 4.1. Where Hydra starts its proxies with srun, they take the hosts in Slurm's
 * order whatever -hosts says, so the hosts must be numbered in that order. */
void tutti_placement_add_rankmap(tutti_placement placement, tutti_argument_list *options);

/* Writes `entry` with the name and the options of `host`, as a line of the launcher's host file. */
void tutti_host_entry_write(const tutti_host_list *list, tutti_host_entry entry, int host, tutti_launcher_kind kind,
                            FILE *out);

/* Creates a memory file for a launcher's hosts, and adds `option` and its path. Flush the stream before use. */
FILE *tutti_hostfile_create(tutti_argument_list *options, const char *option);
