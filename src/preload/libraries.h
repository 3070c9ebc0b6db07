/* Searching the libraries that the process has loaded, including those in a scope of their own, as Python loads them.
 */
#pragma once

#include "preload/builds.h"

#include <dlfcn.h>
#include <link.h>

typedef struct {
    void *handle; /* never closed */
    const char *path;
    char file_name[NAME_MAX + 1]; /* after resolving symbolic links, so it has the full version */
    const char *abi;              /* one of the TUTTI_ABI_* names, or null if unknown */
    const char *family;           /* whose launcher it needs: TUTTI_ABI_OPEN_MPI, TUTTI_ABI_MPICH or null */
} tutti_mpi_library;

/* Describes up to `capacity` MPI libraries in the order in which they were loaded, and returns how many. */
int tutti_mpi_libraries_find(tutti_mpi_library *mpis, int capacity);

/* Returns libtutti_preload. */
struct link_map *tutti_library_get_own(void);

/* Returns the definition of `name` to which the code at `caller` would bind without libtutti_preload, or null. If
 * `caller` is null or has no definition in its scope, any library's is taken. */
void *tutti_libraries_find_next(const char *name, const void *caller);
