/* Finding the launcher that a program's MPI library needs. */
#pragma once

#include "launch/launcher.h"

#include <limits.h>

typedef struct {
    tutti_launcher_kind kind; /* TUTTI_OPEN_MPI or TUTTI_HYDRA */
    bool is_guess;            /* no argument is linked with an MPI, as with a script or with Python */
    char mpiexec[PATH_MAX];   /* empty if there is none of that kind */
} tutti_program_mpi;

/* Takes the MPI of the first of `arguments` that is a program linked with one, so `env` or `taskset` may come first.
 * Without one, it guesses the MPI of the only build, or with several builds that of the mpiexec on PATH. */
tutti_program_mpi tutti_program_mpi_find(char *const *arguments);
