/* An MPI library is known by the symbols that it defines, since sites and vendors choose their own file names. */
#include "preload/libraries.h"

#include "preload/preload.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct link_map *tutti_library_get_own(void)
{
    static const char anchor;
    return tutti_library_find_by_address(&anchor);
}

static bool is_wrapper_library(const struct link_map *library)
{
    return library && !strncmp(basename(library->l_name), "libtutti_", strlen("libtutti_"));
}

/* Returns the definition of `name` among `library` and its dependencies, or null. */
static void *find_in_scope(const struct link_map *library, const char *name)
{
    void *handle = dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD);
    if (!handle) return nullptr;

    void *definition = dlsym(handle, name);
    dlclose(handle);
    return definition;
}

/* Returns the definition of `name` in `library` itself, or null. */
static void *find_in_library(const struct link_map *library, const char *name)
{
    void *definition = find_in_scope(library, name);
    return tutti_library_find_by_address(definition) == library ? definition : nullptr;
}

static tutti_mpi_library describe_mpi(const struct link_map *library)
{
    tutti_mpi_library mpi = {.handle = dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD), .path = library->l_name};
    char *real_path = realpath(mpi.path, nullptr);
    snprintf(mpi.file_name, sizeof mpi.file_name, "%s", basename(real_path ? real_path : mpi.path));
    free(real_path);

    if (dlsym(mpi.handle, TUTTI_OPEN_MPI_SYMBOL))
        mpi.family = TUTTI_ABI_OPEN_MPI;
    else if (dlsym(mpi.handle, TUTTI_MPICH_SYMBOL))
        mpi.family = TUTTI_ABI_MPICH;

    /* The standard fixes this name. A renamed copy of MPICH's library for it lacks a callback of MPICH's own ABI. */
    if (!strncmp(basename(mpi.path), "libmpi_abi.so", strlen("libmpi_abi.so")))
        mpi.abi = TUTTI_ABI_STANDARD;
    else if (dlsym(mpi.handle, TUTTI_OPEN_MPI_SYMBOL) || dlsym(mpi.handle, "MPIR_Dup_fn"))
        mpi.abi = mpi.family;
    return mpi;
}

int tutti_mpi_libraries_find(tutti_mpi_library *mpis, int capacity)
{
    const struct link_map *program = tutti_library_get_own();
    while (program->l_prev) program = program->l_prev;

    int count = 0;
    for (const struct link_map *library = program->l_next; library && count < capacity; library = library->l_next)
        if (find_in_library(library, TUTTI_MPI_SYMBOL)) mpis[count++] = describe_mpi(library);
    return count;
}

static void *find_in_later_libraries(const char *name)
{
    for (const struct link_map *library = tutti_library_get_own()->l_next; library; library = library->l_next) {
        void *definition = is_wrapper_library(library) ? nullptr : find_in_library(library, name);
        if (definition) return definition;
    }
    return nullptr;
}

void *tutti_libraries_find_next(const char *name, const void *caller)
{
    void *definition = dlsym(RTLD_NEXT, name);
    if (definition) return definition;

    const struct link_map *calling_library = tutti_library_find_by_address(caller);
    if (calling_library && *calling_library->l_name) definition = find_in_scope(calling_library, name);
    if (!definition || is_wrapper_library(tutti_library_find_by_address(definition)))
        definition = find_in_later_libraries(name);

    /* The address is cached, so its library must stay loaded. */
    if (definition) dlopen(tutti_library_find_by_address(definition)->l_name, RTLD_LAZY | RTLD_NOLOAD);
    return definition;
}

void *tutti_preload_find_next(const char *name)
{
    return tutti_libraries_find_next(name, nullptr);
}
