/* The command that starts the ranks: Open MPI's mpiexec, Hydra (of MPICH, MVAPICH and Intel MPI), or srun. */
#pragma once

#include "launch/argument_list.h"

typedef enum { TUTTI_OPEN_MPI, TUTTI_HYDRA, TUTTI_SRUN } tutti_launcher_kind;

typedef struct {
    tutti_argument_list command; /* up to the launcher's name, which a command such as env or timeout may precede */
    tutti_launcher_kind kind;
    int version; /* of an mpiexec, as 100 * major + minor; 0 for Intel's Hydra and for srun */
} tutti_launcher;

/* Fills `launcher` from the first of `arguments`, and returns how many of them it took. The first `search_count` may
 * hold the launcher's name. A launcher with an unknown name counts as the mpiexec of the MPI that tutti was built for.
 */
size_t tutti_launcher_identify(tutti_launcher *launcher, char *const *arguments, size_t search_count);

/* Whether srun lists `plugin` among the values of --mpi. */
bool tutti_srun_has_plugin(const tutti_launcher *srun, const char *plugin);

/* Whether srun's PMI-2 plugin tells ranks which of them share a host under --distribution=arbitrary. */
bool tutti_srun_maps_arbitrary_layouts(const tutti_launcher *srun);

static inline const char *tutti_launcher_get_name(const tutti_launcher *launcher)
{
    return launcher->kind == TUTTI_SRUN ? "srun" : "mpiexec";
}

static inline bool tutti_launcher_is_open_mpi_4(const tutti_launcher *launcher)
{
    return launcher->kind == TUTTI_OPEN_MPI && launcher->version < 500;
}

/* The kind of mpiexec that the default build's MPI has. */
extern const tutti_launcher_kind tutti_build_launcher_kind;

/* Returns srun's --mpi for an MPI whose own mpiexec is of `kind`. Empty for Cray's, which needs the site's default. */
const char *tutti_slurm_plugin_get(tutti_launcher_kind kind);
