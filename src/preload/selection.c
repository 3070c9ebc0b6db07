/* The selection depends only on the installation and on the MPI library, so it is the same on all ranks. If it fails on
 * only some of them, the handshake in pmpi/init.c ends the job. */
#include "preload/selection.h"

#include "pmpi/watchdog_client.h"
#include "preload/absent_functions.h"
#include "preload/builds.h"
#include "preload/libraries.h"
#include "profile/root_state.h"
#include "util/settings.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

constexpr int EXIT_UNDEFINED_SYMBOL = 127; /* as in the dynamic loader */

static void *wrappers; /* null if the process runs without tutti */

/* A bad setting is left to MPI_Init, where one rank reports it for all. */
static bool needs_profile(void)
{
    tutti_settings settings;
    tutti_settings_read(&settings, nullptr);

    bool uses_traffic = settings.record || settings.reorder || settings.report || settings.learn;
    return uses_traffic || settings.hang_seconds > 0 || getenv(TUTTI_ROOT_STATE_VARIABLE);
}

/* The wrappers link to no MPI, and so bind to the one in the global scope. They stay out of that scope themselves, or
 * they would be found as their own next definitions. RTLD_NOW rejects an MPI that lacks a function that they need. */
static tutti_status load_wrappers(const tutti_build *build, const tutti_mpi_library *mpi, tutti_error *error)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/libtutti_%s.so.0", build->directory, needs_profile() ? "profile" : "wrappers");

    if (dlopen(mpi->path, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL)) wrappers = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (wrappers) return TUTTI_OK;
    return tutti_fail(error, TUTTI_IO, "its build does not load with %s: %s", mpi->path, dlerror());
}

static tutti_status load_build(const tutti_mpi_library *mpi, tutti_error *error)
{
    char directory[PATH_MAX] = ".";
    dlinfo(tutti_library_get_own(), RTLD_DI_ORIGIN, directory);

    tutti_build_list builds = tutti_builds_list(directory);
    const tutti_build *build = tutti_builds_select(&builds, mpi->abi, mpi->file_name);
    tutti_status status;
    if (build)
        status = load_wrappers(build, mpi, error);
    else
        status = tutti_fail(error, TUTTI_LIMIT,
                            "this installation has no build for %s; add one with -DMPI_C_COMPILER= set to the "
                            "program's mpicc",
                            mpi->path);
    free(builds.items);
    return status;
}

/* With another family's launcher, every rank would run as a job of its own. */
static void check_guessed_launcher(const tutti_mpi_library *mpi)
{
    const char *guessed_family = getenv(TUTTI_GUESSED_FAMILY_VARIABLE);
    if (!guessed_family) return;

    if (mpi->family && strcmp(guessed_family, mpi->family) != 0) {
        tutti_watchdog_cancel();
        fprintf(stderr, "tutti: 'tutti launch' has started the job for %s, but the program uses %s; give --launcher\n",
                guessed_family, mpi->path);
        _exit(EXIT_FAILURE);
    }
    unsetenv(TUTTI_GUESSED_FAMILY_VARIABLE);
}

/* A process without an MPI library gets no message: serial programs define stubs of MPI functions. */
static void select_build(void)
{
    tutti_mpi_library mpis[2];
    int mpi_count = tutti_mpi_libraries_find(mpis, TUTTI_COUNT(mpis));
    if (mpi_count == 0) return;

    tutti_absent_functions_hide(mpis[0].handle);
    check_guessed_launcher(&mpis[0]);

    tutti_error error;
    tutti_status status;
    if (mpi_count == 1)
        status = load_build(&mpis[0], &error);
    else
        status = tutti_fail(&error, TUTTI_LIMIT, "the program has loaded two MPI libraries, %s and %s", mpis[0].path,
                            mpis[1].path);
    if (!status) return;

    tutti_watchdog_cancel();
    if (tutti_is_first_rank()) fprintf(stderr, TUTTI_INACTIVE_PREFIX "%s\n", error.message);
}

/* Threads that race here store the same value in `cache`. */
void *tutti_selection_resolve(void *_Atomic *cache, const char *name, const void *caller)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, select_build);

    void *target = wrappers ? dlsym(wrappers, name) : nullptr;
    if (!target) target = tutti_libraries_find_next(name, caller);
    if (!target) {
        fprintf(stderr, "tutti: the program calls %s, which none of its libraries defines\n", name);
        _exit(EXIT_UNDEFINED_SYMBOL);
    }

    dlerror(); /* clears the error of a failed lookup */
    atomic_store_explicit(cache, target, memory_order_release);
    return target;
}
