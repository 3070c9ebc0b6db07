/* tutti run: turns options into TUTTI_* variables, preloads the library and becomes the program. */
#include "common/command.h"
#include "common/program.h"
#include "common/run_options.h"
#include "common/setting_options.h"
#include "hang/monitor.h"
#include "offline/rank_monitor.h"
#include "offline/report_sidecar.h"
#include "offline/watchdog.h"
#include "pmpi/watchdog_client.h"
#include "topology/yaml.h"
#include "util/preload_variable.h"
#include "util/settings.h"
#include "util/text.h"

#include <argp.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NOTICE = 256, ENVIRONMENT, SUPERVISOR };

/* `tutti launch` gives these; see common/run_options.h. --environment takes NAME=VALUE to set, or NAME to unset. */
static const struct argp_option hidden_options[] = {
    {"notice", NOTICE, "TEXT", OPTION_HIDDEN, nullptr, 0},
    {"environment", ENVIRONMENT, "VARIABLE", OPTION_HIDDEN, nullptr, 0},
    {"supervisor", SUPERVISOR, "TOKEN", OPTION_HIDDEN, nullptr, 0},
    {},
};

static bool has_several_hosts(void)
{
    static const char *const variables[][2] = {{"OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE"},
                                               {"MPI_LOCALNRANKS", "PMI_SIZE"}};
    for (int i = 0; i < TUTTI_COUNT(variables); i++) {
        const char *local_rank_count = getenv(variables[i][0]), *rank_count = getenv(variables[i][1]);
        if (local_rank_count && rank_count) return strcmp(local_rank_count, rank_count) != 0;
    }

    /* The components of a heterogeneous step count only their own nodes. */
    const char *node_count = getenv("SLURM_STEP_NUM_NODES");
    return getenv("SLURM_HET_SIZE") || (node_count && strcmp(node_count, "1") != 0);
}

static void print_notice(const char *notice)
{
    if (!tutti_is_first_rank() || !has_several_hosts()) return;

    char text[2 * sizeof(tutti_error)];
    snprintf(text, sizeof text, "%s", notice);
    for (char *blank = strchr(text, TUTTI_NOTICE_BLANK); blank; blank = strchr(blank, TUTTI_NOTICE_BLANK)) *blank = ' ';
    fprintf(stderr, "tutti: %s\n", text);
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    const char **supervisor_token = state->input;
    switch (key) {
    case NOTICE: print_notice(text); return 0;
    case ENVIRONMENT: return strchr(text, '=') ? putenv(text) : unsetenv(text);
    case SUPERVISOR: *supervisor_token = text; return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

/* Replaces any other installation's library, as a site's module may have set it. */
static tutti_status preload_library(tutti_error *error)
{
    static const char file[] = "libtutti_preload.so.0";
    char *path = tutti_library_get_path(file), *real_path = path ? realpath(path, nullptr) : nullptr;
    free(path);
    if (!real_path)
        return tutti_fail(error, TUTTI_IO, "%s is not part of this installation: %s", file, strerror(errno));

    tutti_preload_variable_remove();
    if (!strchr(real_path, ' ')) {
        tutti_variable_extend("LD_PRELOAD", real_path, ':', true);
    } else { /* LD_PRELOAD takes a blank for a separator, but the search path does not */
        *strrchr(real_path, '/') = 0;
        tutti_variable_extend("LD_LIBRARY_PATH", real_path, ':', true);
        tutti_variable_extend("LD_PRELOAD", file, ':', true);
    }
    free(real_path);

    /* AddressSanitizer insists on being loaded first, lest something replace malloc. tutti does not. */
    tutti_variable_extend("ASAN_OPTIONS", "verify_asan_link_order=0", ':', true);
    return TUTTI_OK;
}

/* On the first rank. Makes sure that one line says why, if tutti does not start in `program`. */
static void watch_program(const char *program, bool expects_report)
{
    tutti_program_traits traits = tutti_program_inspect(program);
    if (traits.has_static_mpi)
        fprintf(stderr,
                TUTTI_INACTIVE_PREFIX "'%s' is statically linked with its MPI; link it to the shared MPI library\n",
                program);
    else
        tutti_watchdog_start(program, traits.inactivity_cause, expects_report);
}

static tutti_status start_monitor(const char *token, tutti_error *error)
{
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    return tutti_rank_monitor_start(token, rank ? (int)strtol(rank, nullptr, 10) : 0, error);
}

/* Leaves the translation of a topology.yaml where the library will look for it; see topology/yaml.h. Any error is left
 * to MPI_Init, where one rank reports it for all. A pipe must stay unread. */
static void translate_cluster_file(const char *path)
{
    struct stat file_status;
    char *yaml = nullptr, *translation = nullptr;
    unsetenv(TUTTI_YAML_TRANSLATION_VARIABLE);
    if (stat(path, &file_status) || !S_ISREG(file_status.st_mode)) return;
    if (tutti_text_read(path, "cluster file", TUTTI_MAX_CLUSTER_FILE_BYTES, &yaml, nullptr)) return;

    tutti_error error;
    tutti_descriptor_path translation_path;
    int descriptor = tutti_yaml_is_yaml(yaml) ? tutti_memory_descriptor_create(&translation_path) : -1;
    if (descriptor >= 0) {
        if (tutti_yaml_translate(yaml, path, &translation, &error))
            dprintf(descriptor, TUTTI_YAML_ERROR_PREFIX "%s", error.message);
        else
            dprintf(descriptor, "%s", translation);
        fcntl(descriptor, F_SETFD, 0);
        setenv(TUTTI_YAML_TRANSLATION_VARIABLE, translation_path.text, true);
    }
    free(yaml);
    free(translation);
}

/* Returns what follows the first word of `text`, and the blank after that word. */
static const char *skip_word(const char *text)
{
    while (*text == ' ') text++;
    const char *end = strchrnul(text, ' ');
    return *end ? end + 1 : end;
}

/* Open MPI fills MPI_INFO_ENV from OMPI_COMMAND and OMPI_ARGV, which now describe the tutti command. Open MPI 5 gives
 * all ranks those of the first program, so this removes "run" and `options` from them and does not use `program`. */
static void restore_open_mpi_command(char **options, char **program)
{
    const char *command = getenv("OMPI_COMMAND"), *arguments = getenv("OMPI_ARGV");
    if (!command || !arguments || strcmp(basename(command), "tutti") != 0) return;

    arguments = skip_word(arguments);
    for (char **option = options; option < program; option++)
        for (const char *word = *option; *word; word = skip_word(word)) arguments = skip_word(arguments);

    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s", (int)strcspn(arguments, " "), arguments);
    bool keeps_directories = strchr(command, '/'); /* Open MPI 5 does */
    setenv("OMPI_COMMAND", keeps_directories ? path : basename(path), true);

    arguments = skip_word(arguments);
    if (*arguments)
        setenv("OMPI_ARGV", arguments, true);
    else
        unsetenv("OMPI_ARGV");
}

tutti_command tutti_command_run;

int tutti_command_run(int argc, char **argv)
{
    const struct argp parser = {
        .options = hidden_options,
        .parser = parse_option,
        .children = tutti_setting_options_get(nullptr),
        .args_doc = "PROGRAM [ARG...]",
        .doc = "Run an unchanged MPI program with tutti's collectives. Start it with mpiexec or srun.\v"
               "Example:\n  mpiexec -n 64 tutti run --report ./app input.dat"};
    const char *supervisor_token = nullptr;
    char **program = tutti_parse_up_to_program(&parser, argc, argv, &supervisor_token);

    /* A bad setting is left to MPI_Init, where one rank reports it for all. */
    tutti_settings settings;
    tutti_settings_read(&settings, nullptr);

    tutti_error error;
    tutti_status status = supervisor_token ? start_monitor(supervisor_token, &error) : TUTTI_OK;
    if (!status) status = preload_library(&error);
    if (status) return tutti_command_exit(status, &error);

    restore_open_mpi_command(argv + 1, program);
    if (settings.cluster && tutti_is_first_rank()) translate_cluster_file(settings.cluster);
    if (settings.report && tutti_is_first_rank()) tutti_report_sidecar_start();
    if (tutti_is_first_rank()) watch_program(program[0], settings.report);
    if (settings.hang_seconds > 0)
        tutti_monitor_start(&(tutti_monitor_options){.program = program[0],
                                                     .hang_seconds = settings.hang_seconds,
                                                     .is_first_rank = tutti_is_first_rank(),
                                                     .has_several_hosts = has_several_hosts()});

    char *path = tutti_program_find(program[0]);
    execvp(path ? path : program[0], program);
    int exec_errno = errno;
    free(path);
    tutti_watchdog_cancel();
    return tutti_program_report_exec_failure(program[0], exec_errno);
}
