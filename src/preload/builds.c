/* Listing the builds of an installation, and matching them to an MPI library. The command uses this file too. */
#include "preload/builds.h"

#include "util/allocation.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Does nothing unless `directory` has the libraries of a build of this version. */
static void add_build(tutti_build_list *builds, const char *directory)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/tutti/mpi.txt", directory);
    FILE *file = fopen(path, "re");
    if (!file) return;

    tutti_build build = {};
    bool is_valid = fscanf(file, TUTTI_VERSION "%*[ ]%15s %255s", build.abi, build.file_name) >= 1 &&
                    realpath(directory, build.directory);
    fclose(file);

    if (is_valid && tutti_reserve(&builds->items, &builds->capacity, builds->count + 1, sizeof build))
        builds->items[builds->count++] = build;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* Unlike alphasort, versionsort ignores the locale, which may differ between ranks. */
tutti_build_list tutti_builds_list(const char *directory)
{
    tutti_build_list builds = {};
    add_build(&builds, directory);

    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/tutti", directory);
    struct dirent **entries = nullptr;
    int entry_count = scandir(path, &entries, is_visible, versionsort);
    for (int i = 0; i < entry_count; i++) {
        snprintf(path, sizeof path, "%s/tutti/%s/%s", directory, entries[i]->d_name, TUTTI_LIBDIR);
        add_build(&builds, path);
        free(entries[i]);
    }
    free((void *)entries);
    return builds;
}

/* Returns the length of "libmpi.so.40" in "libmpi.so.40.30.4". */
static size_t get_soname_length(const char *file_name)
{
    const char *suffix = strstr(file_name, ".so.");
    if (!suffix) return strlen(file_name);
    return (size_t)(strchrnul(suffix + strlen(".so."), '.') - file_name);
}

/* MPICH's relatives share their ABI under many sonames. In the other ABIs, a new soname marks an incompatible change.
 */
static bool is_compatible(const tutti_build *build, const char *file_name)
{
    if (!file_name || !*build->file_name || !strcmp(build->abi, TUTTI_ABI_MPICH)) return true;

    size_t length = get_soname_length(file_name);
    return length == get_soname_length(build->file_name) && !strncmp(file_name, build->file_name, length);
}

const tutti_build *tutti_builds_select(const tutti_build_list *builds, const char *abi, const char *file_name)
{
    const tutti_build *selected = nullptr;
    for (size_t i = 0; abi && i < builds->count; i++) {
        const tutti_build *build = &builds->items[i];
        if (strcmp(build->abi, abi) != 0) continue;

        if (file_name && !strcmp(build->file_name, file_name)) return build;
        if (!selected && is_compatible(build, file_name)) selected = build;
    }
    return selected;
}
