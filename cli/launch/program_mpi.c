/* The dynamic loader lists a program's libraries, so indirect dependencies and LD_LIBRARY_PATH count. */
#include "launch/program_mpi.h"

#include "common/command.h"
#include "common/program.h"
#include "launch/process.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

constexpr double LIST_TIMEOUT_SECONDS = 30;

/* Returns the loader's lines "NAME => PATH (ADDRESS)" for free(), or null unless `name` is a dynamic executable. */
static char *list_libraries(const char *name)
{
    if (!tutti_program_is_executable(name)) return nullptr;

    TUTTI_AUTO_FREE char *interpreter = tutti_program_get_interpreter(name);
    TUTTI_AUTO_FREE char *loader = tutti_program_get_interpreter("/proc/self/exe");
    TUTTI_AUTO_FREE char *path = tutti_program_find(name);
    TUTTI_AUTO_FREE char *real_path = path ? realpath(path, nullptr) : nullptr; /* for $ORIGIN */
    if (!interpreter || !loader || !real_path) return nullptr;

    TUTTI_AUTO_ARGUMENTS command = {};
    tutti_argument_list_append(&command, (char *[]){loader, "--list", real_path, nullptr});
    char *output;
    tutti_process_capture(&command, LIST_TIMEOUT_SECONDS, nullptr, &output, nullptr);
    return output;
}

/* Returns the path of the MPI library that the program `name` loads, for free(), or null. */
static char *find_mpi_library(const char *name, tutti_launcher_kind *kind)
{
    TUTTI_AUTO_FREE char *listing = list_libraries(name);
    if (!listing) return nullptr;

    char *rest;
    for (char *line = strtok_r(listing, "\n", &rest); line; line = strtok_r(nullptr, "\n", &rest)) {
        char *path = strstr(line, "=> /");
        char *end = path ? strstr(path, " (0x") : nullptr;
        if (!end) continue;
        path += strlen("=> ");
        *end = 0;

        if (!strstr(basename(path), "mpi")) continue;
        bool is_open_mpi = tutti_library_has_export(path, TUTTI_OPEN_MPI_SYMBOL);
        if (!is_open_mpi && !tutti_library_has_export(path, TUTTI_MPICH_SYMBOL)) continue;

        *kind = is_open_mpi ? TUTTI_OPEN_MPI : TUTTI_HYDRA;
        return tutti_require_memory(strdup(path));
    }
    return nullptr;
}

static tutti_launcher_kind identify_kind(const char *mpiexec)
{
    tutti_launcher launcher;
    tutti_launcher_identify(&launcher, (char *[]){(char *)mpiexec, nullptr}, 1);
    tutti_argument_list_free(&launcher.command);
    return launcher.kind;
}

/* Open MPI takes an absolute path as a request to put its directory first on the ranks' PATH, which would hide a
 * virtual environment. So the launcher goes by its bare name if PATH leads to the same file. */
static void set_mpiexec(tutti_program_mpi *mpi, const char *path)
{
    const char *name = basename(path);
    TUTTI_AUTO_FREE char *found_path = tutti_program_is_on_path(name) ? tutti_program_find(name) : nullptr;

    struct stat given, found;
    bool is_same = found_path && !stat(found_path, &found) && !stat(path, &given) && found.st_dev == given.st_dev &&
                   found.st_ino == given.st_ino;
    snprintf(mpi->mpiexec, sizeof mpi->mpiexec, "%s", is_same ? name : path);
}

/* Returns whether `path` is an mpiexec of `mpi->kind`, and then chooses it. */
static bool try_mpiexec(tutti_program_mpi *mpi, const char *path)
{
    if (!tutti_program_is_on_path(path) || identify_kind(path) != mpi->kind) return false;

    set_mpiexec(mpi, path);
    return true;
}

/* Prefers the mpiexec in the library's own prefix. Debian has none there, but gives each MPI's a suffix. */
static void find_mpiexec(tutti_program_mpi *mpi, const char *library)
{
    char relative_path[PATH_MAX], path[2 * PATH_MAX];
    snprintf(relative_path, sizeof relative_path, "%.*s../bin", (int)(basename(library) - library), library);
    TUTTI_AUTO_FREE char *directory = realpath(relative_path, nullptr);
    if (directory) {
        snprintf(path, sizeof path, "%s/mpiexec", directory);
        if (try_mpiexec(mpi, path)) return;
    }

    if (mpi->kind == tutti_build_launcher_kind && tutti_program_is_on_path(TUTTI_MPIEXEC))
        set_mpiexec(mpi, TUTTI_MPIEXEC);
    else if (!try_mpiexec(mpi, mpi->kind == TUTTI_OPEN_MPI ? "mpiexec.openmpi" : "mpiexec.mpich"))
        try_mpiexec(mpi, "mpiexec");
}

static tutti_program_mpi guess_mpi(void)
{
    tutti_build_list builds = tutti_installation_list_builds();
    free(builds.items);

    tutti_program_mpi mpi = {.kind = tutti_build_launcher_kind, .is_guess = true, .mpiexec = "mpiexec"};
    if (builds.count > 1 && tutti_program_is_on_path(mpi.mpiexec))
        mpi.kind = identify_kind(mpi.mpiexec);
    else if (tutti_program_is_on_path(TUTTI_MPIEXEC))
        set_mpiexec(&mpi, TUTTI_MPIEXEC);
    return mpi;
}

tutti_program_mpi tutti_program_mpi_find(char *const *arguments)
{
    for (; *arguments; arguments++) {
        tutti_program_mpi mpi = {};
        TUTTI_AUTO_FREE char *library = find_mpi_library(*arguments, &mpi.kind);
        if (!library) continue;

        find_mpiexec(&mpi, library);
        return mpi;
    }
    return guess_mpi();
}
