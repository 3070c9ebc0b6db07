/* Asking a launcher for its kind, its version and its plugins. */
#include "launch/launcher.h"

#include "common/program.h"
#include "launch/process.h"

#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#ifndef MPICH_NUMVERSION
#define MPICH_NUMVERSION 50000000 /* the first with the standard ABI, whose header names no implementation */
#endif

#ifdef OPEN_MPI
const tutti_launcher_kind tutti_build_launcher_kind = TUTTI_OPEN_MPI;
constexpr int BUILD_VERSION = 100 * OMPI_MAJOR_VERSION + OMPI_MINOR_VERSION;
#else
const tutti_launcher_kind tutti_build_launcher_kind = TUTTI_HYDRA;
constexpr int BUILD_VERSION = MPICH_NUMVERSION / 100000;
#endif

constexpr double REPLY_TIMEOUT_SECONDS = 10;

/* Returns what the launcher prints for `option`, for free(). */
static char *query_launcher(const tutti_launcher *launcher, const char *option)
{
    TUTTI_AUTO_ARGUMENTS command = {};
    tutti_argument_list_append(&command, launcher->command.items);
    tutti_argument_list_add(&command, "%s", option);

    char *output;
    tutti_process_capture(&command, REPLY_TIMEOUT_SECONDS, nullptr, &output, nullptr);
    return output;
}

/* Returns the first MAJOR.MINOR after `label` in `text` as 100 * MAJOR + MINOR, or 0. */
static int parse_version(const char *text, const char *label)
{
    const char *start = strstr(text, label);
    if (!start) return 0;

    char *end;
    long major = strtol(start + strcspn(start, "0123456789"), &end, 10);
    long minor = *end == '.' ? strtol(end + 1, nullptr, 10) : 0;
    return (int)(100 * MIN(major, 9999) + MIN(minor, 99));
}

static void identify_mpiexec(tutti_launcher *launcher)
{
    static const struct {
        const char *product, *version_label;
        tutti_launcher_kind kind;
    } products[] = {
        {"(OpenRTE)", "(OpenRTE)", TUTTI_OPEN_MPI},
        {"(Open MPI)", "(Open MPI)", TUTTI_OPEN_MPI},
        {"HYDRA", "Version:", TUTTI_HYDRA},
        {"Intel(R) MPI", nullptr, TUTTI_HYDRA},
    };

    TUTTI_AUTO_FREE char *output = query_launcher(launcher, "--version");
    for (int i = 0; i < TUTTI_COUNT(products); i++) {
        if (!strstr(output, products[i].product)) continue;
        launcher->kind = products[i].kind;
        launcher->version = products[i].version_label ? parse_version(output, products[i].version_label) : 0;
    }
}

size_t tutti_launcher_identify(tutti_launcher *launcher, char *const *arguments, size_t search_count)
{
    size_t name_index = 0;
    while (name_index < search_count && !tutti_program_is_launcher(arguments[name_index])) name_index++;
    bool has_known_name = name_index < search_count;
    if (!has_known_name) name_index = 0;

    *launcher = (tutti_launcher){.kind = tutti_build_launcher_kind, .version = BUILD_VERSION};
    for (size_t i = 0; i <= name_index; i++) tutti_argument_list_add(&launcher->command, "%s", arguments[i]);

    if (!strcmp(basename(arguments[name_index]), "srun")) {
        launcher->kind = TUTTI_SRUN;
        launcher->version = 0;
    } else if (has_known_name) {
        identify_mpiexec(launcher);
    }
    return name_index + 1;
}

const char *tutti_slurm_plugin_get(tutti_launcher_kind kind)
{
    if (kind == TUTTI_OPEN_MPI) return "pmix";
#ifdef CRAY_MPICH_VERSION
    return "";
#else
    return "pmi2";
#endif
}

bool tutti_srun_has_plugin(const tutti_launcher *srun, const char *plugin)
{
    TUTTI_AUTO_FREE char *plugins = query_launcher(srun, "--mpi=list");
    return strstr(plugins, plugin);
}

bool tutti_srun_maps_arbitrary_layouts(const tutti_launcher *srun)
{
    TUTTI_AUTO_FREE char *output = query_launcher(srun, "--version");
    return parse_version(output, "slurm") >= 2405;
}
