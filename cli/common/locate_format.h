/* The lines with which `tutti locate` tells `tutti launch` where a launcher starts its ranks. */
#pragma once

#include <string.h>

/* Each rank prints: RANK RANK_COUNT SEGMENT HAS_PROGRAM SIGNATURE CPUS HOST_NAME NODE_NAME END.
 * RANK_COUNT is 0 if the launcher does not give it. SIGNATURE is a hash of the rank's local rank, memory binding and
 * visible GPUs. NODE_NAME is Slurm's name for the host, or else HOST_NAME. */
#define TUTTI_LOCATE_RANK "tutti-rank "
#define TUTTI_LOCATE_END "."

/* Rank 0 also prints NAME=VALUE for each variable that describes the layout, or only NAME if VALUE is long. */
#define TUTTI_LOCATE_VARIABLE "tutti-variable "

/* The prefixes of the variables that record how a layout was requested, and so change when tutti edits a line. */
#define TUTTI_LAYOUT_VARIABLES                                                                                         \
    "SLURM_DIST", "SLURM_ARBITRARY_NODELIST", "OMPI_MCA_rmaps", "OMPI_MCA_hwloc", "OMPI_MCA_orte_num_nodes",           \
        "OMPI_MCA_orte_default_hostfile", "PRTE_MCA_rmaps", "PRTE_MCA_hwloc"

/* The variables from which `tutti launch` learns how the launcher works. */
#define TUTTI_LAUNCHER_VARIABLES "OMPI_UNIVERSE_SIZE", "OMPI_MCA_orte_bound_at_launch", "PMI_FD", "SLURM_STEP_ID"

static inline bool tutti_has_any_prefix(const char *text, const char *const *prefixes, int prefix_count)
{
    for (int i = 0; i < prefix_count; i++)
        if (!strncmp(text, prefixes[i], strlen(prefixes[i]))) return true;
    return false;
}
