/* Finding a program, and checking that a preloaded library can intercept its MPI calls. */
#pragma once

#include "util/base.h"

#include <fnmatch.h>
#include <string.h>

/* Returns the path that a launcher would run, from PATH or else from the working directory, or null. The caller frees
 * it. A `name` with a slash is returned unchanged. */
char *tutti_program_find(const char *name);

/* Returns 0 if that file can be executed, and otherwise the errno of the failure. */
int tutti_program_get_errno(const char *name);

static inline bool tutti_program_is_executable(const char *name)
{
    return !tutti_program_get_errno(name);
}

/* Returns whether execvp() would find `name`; it ignores the working directory. */
bool tutti_program_is_on_path(const char *name);

/* Returns whether the last component of `path` is srun, or mpiexec or one of its other names. */
static inline bool tutti_program_is_launcher(const char *path)
{
    static const char *const patterns[] = {"srun", "mpiexec", "mpiexec.*", "mpirun", "mpirun.*", "orterun"};
    for (int i = 0; i < TUTTI_COUNT(patterns); i++)
        if (!fnmatch(patterns[i], basename(path), 0)) return true;
    return false;
}

typedef struct {
    bool has_static_mpi;
    const char *inactivity_cause; /* why tutti may never start in it, as the end of a sentence about it, or null */
} tutti_program_traits;

/* A script, or a program that is not found, has none of the traits. */
tutti_program_traits tutti_program_inspect(const char *name);

/* Returns the path of the program's dynamic loader, or null. The caller frees it. */
char *tutti_program_get_interpreter(const char *name);

/* Returns whether the shared library at `path` defines `symbol`. */
bool tutti_library_has_export(const char *path, const char *symbol);

/* Prints why exec failed with `exec_errno`, and returns the exit code that a shell would. */
int tutti_program_report_exec_failure(const char *name, int exec_errno);
