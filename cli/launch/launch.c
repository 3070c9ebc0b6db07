/* tutti launch, tutti srun and tutti mpiexec: order a job's hosts, and become the launcher, which starts each program
 * under `tutti run`. */
#include "common/command.h"
#include "common/program.h"
#include "common/setting_options.h"
#include "launch/learning.h"
#include "launch/memory_file.h"
#include "launch/plan.h"
#include "launch/supervisor.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HOSTFILE = 256, LAUNCHER, TRAFFIC, KEEP_ORDER, NO_LEARNING, SURVIVE, DRY_RUN };

constexpr int DEFAULT_HANG_SECONDS = 300;

static const struct argp_option option_table[] = {
    {"np", 'n', "N", 0, "Start N ranks (default: the launcher decides)", 0},
    {"hostfile", HOSTFILE, "FILE", 0,
     "Use the hosts and slots of this host file, in the format of Open MPI, MPICH or PBS (default: those of the batch "
     "job, or this machine)",
     0},
    {"launcher", LAUNCHER, "COMMAND", 0,
     "Start the ranks with this launcher and its options, quoted as one word (default: srun in a Slurm job, and "
     "otherwise mpiexec)",
     0},
    {"traffic", TRAFFIC, "FILE", 0, "Move single ranks instead of whole hosts, to suit this recording from --record",
     0},
    {"keep-order", KEEP_ORDER, nullptr, 0, "Keep the launcher's order of the hosts", 0},
    {"no-learning", NO_LEARNING, nullptr, 0, "Neither record this launch's traffic nor use an earlier one's", 0},
    {"survive", SURVIVE, nullptr, 0,
     "Continue when ranks other than rank 0 die, and end with the exit code of rank 0. This needs Open MPI", 0},
    {"dry-run", DRY_RUN, nullptr, 0, "Print the host file and the command, and do not start the program", 0},
    {},
};

static int parse_rank_count(const char *text, struct argp_state *state)
{
    if (!strcmp(text, "p") && state->next < state->argc) text = state->argv[state->next++]; /* mpiexec's -np N */

    char *end;
    long rank_count = strtol(text, &end, 10);
    if (*end || rank_count < 1 || rank_count > TUTTI_MAX_SLOTS)
        argp_error(state, "-n must be a whole number from 1 to %d, not '%s'", TUTTI_MAX_SLOTS, text);
    return (int)rank_count;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    tutti_launch_options *options = state->input;
    switch (key) {
    case 'n': options->rank_count = parse_rank_count(text, state); return 0;
    case HOSTFILE: options->hostfile = text; return 0;
    case LAUNCHER: options->launcher = text; return 0;
    case TRAFFIC: options->traffic = text; return 0;
    case KEEP_ORDER: options->keeps_order = true; return 0;
    case NO_LEARNING: options->learns = false; return 0;
    case SURVIVE: options->survives = true; return 0;
    case DRY_RUN: options->is_dry_run = true; return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static bool is_one_of_many_ranks(void)
{
    const char *rank_count = getenv("OMPI_COMM_WORLD_SIZE");
    if (!rank_count && getenv("MPI_LOCALNRANKS")) rank_count = getenv("PMI_SIZE");
    return rank_count && strtol(rank_count, nullptr, 10) > 1;
}

static tutti_status check_options(tutti_launch_options *options, tutti_error *error)
{
    if (is_one_of_many_ranks() && !tutti_program_is_launcher(options->arguments[0]))
        return tutti_fail(error, TUTTI_INVALID,
                          "'tutti launch' takes the place of mpiexec; under mpiexec, use 'tutti run'");
    if (options->traffic && options->keeps_order)
        return tutti_fail(error, TUTTI_INVALID,
                          "--traffic moves ranks, and --keep-order forbids that; drop one of them");

    const tutti_settings *settings = &options->settings;
    tutti_status status = tutti_settings_read(&options->settings, error);
    if (!status && options->survives && (settings->report || settings->record))
        return tutti_fail(error, TUTTI_INVALID,
                          "--report and --record wait for every rank at the end, so --survive rules them out");

    tutti_cluster cluster = {};
    if (!status && settings->cluster) status = tutti_cluster_read(&cluster, settings->cluster, error);
    tutti_cluster_free(&cluster);
    return status;
}

/* Returns a program that cannot be run on this host, or null. */
static const char *find_missing_program(const tutti_launch_line *line)
{
    if (line->roles & TUTTI_ROLE_DIRECTORY || line->program_file) return nullptr;

    for (size_t i = 0; i < line->segment_count; i++) {
        const tutti_argument_list *program = &line->segments[i].program;
        if (program->count && !tutti_program_is_executable(program->items[0])) return program->items[0];
    }
    return nullptr;
}

/* Launchers pass on different parts of the environment, so the settings also travel as options. */
static void add_settings(tutti_argument_list *wrapper)
{
    for (int i = 0; i < tutti_setting_count; i++) {
        const tutti_setting *setting = &tutti_setting_table[i];
        const char *value = getenv(setting->variable);
        if (value && *value) tutti_argument_list_add(wrapper, "--%s=%s", setting->option, value);
    }

    const char *hang_seconds = getenv("TUTTI_HANG_SECONDS");
    if (!hang_seconds || !*hang_seconds) tutti_argument_list_add(wrapper, "--hang-seconds=%d", DEFAULT_HANG_SECONDS);
}

static int execute_command(const tutti_argument_list *command, const tutti_launch_options *options)
{
    if (options->is_dry_run) {
        tutti_command_print(command, stdout);
        return EXIT_SUCCESS;
    }

    tutti_memory_files_retain(command);
    execvp(command->items[0], command->items);
    return tutti_program_report_exec_failure(command->items[0], errno);
}

/* `reason` is null if the launcher will not start a job, but print its help or its own error message. */
static int start_without_tutti(const tutti_launch_line *line, const tutti_launch_options *options, const char *reason)
{
    if (reason) fprintf(stderr, "tutti: starting the job without tutti, because %s\n", reason);

    TUTTI_AUTO_ARGUMENTS command = {};
    tutti_argument_list_append(&command, line->launcher.command.items);
    tutti_argument_list_append(&command, line->verbatim.items);
    return execute_command(&command, options);
}

static int start_job(const tutti_launch_job *job, const tutti_launch_options *options, tutti_launch_plan *plan)
{
    TUTTI_AUTO_ARGUMENTS wrapper = {};
    tutti_argument_list_append(&wrapper, (char *[]){job->self, "run", nullptr});
    add_settings(&wrapper);
    if (job->guessed_family)
        tutti_argument_list_add(&wrapper, "--environment=%s=%s", TUTTI_GUESSED_FAMILY_VARIABLE, job->guessed_family);
    tutti_argument_list_append(&wrapper, plan->run_options.items);
    if (options->learns && !options->survives && !plan->is_on_one_host) tutti_learning_add_option(&job->line, &wrapper);

    tutti_supervisor_token token = {};
    if (options->survives) token = tutti_supervisor_add_options(&plan->edit.options, &wrapper);

    tutti_error reason;
    TUTTI_AUTO_ARGUMENTS command = {};
    if (tutti_launch_line_build(&job->line, &plan->edit, &wrapper, TUTTI_WRAP_PROGRAMS, &command, &reason))
        return start_without_tutti(&job->line, options, reason.message);

    if (options->is_dry_run)
        printf("# The ranks are placed %s%s.\n", plan->description,
               plan->is_estimate ? ", if they fill the slots in order; a launch asks the launcher" : "");
    if (options->is_dry_run || !options->survives) return execute_command(&command, options);
    return tutti_supervisor_run(&command, token, options->settings.handshake_seconds);
}

/* A program may exist only on the hosts of the job, which a job map shows. Without one, srun has yet to get them. */
static bool lacks_program(const tutti_launch_job *job, const tutti_launch_plan *plan)
{
    if (job->map.rank_count && !plan->is_estimate) return job->map.lacks_program;
    return job->line.launcher.kind != TUTTI_SRUN && !job->hosts.entry_count && find_missing_program(&job->line);
}

static int plan_and_start(tutti_launch_job *job, const tutti_launch_options *options)
{
    tutti_error error;
    tutti_recording traffic = {};
    tutti_launch_plan plan = {};

    tutti_status status = options->survives ? tutti_supervisor_check(&job->line.launcher, &error) : TUTTI_OK;
    if (!status && options->traffic) status = tutti_recording_read(&traffic, options->traffic, &error);
    if (!status) status = tutti_launch_plan_create(&plan, job, options, options->traffic ? &traffic : nullptr, &error);
    tutti_recording_free(&traffic);

    int exit_code;
    if (status)
        exit_code = tutti_command_exit(status, &error);
    else if (lacks_program(job, &plan))
        exit_code = start_without_tutti(&job->line, options, nullptr);
    else
        exit_code = start_job(job, options, &plan);
    tutti_launch_plan_free(&plan);
    return exit_code;
}

static int launch_job(tutti_launch_job *job, const tutti_launch_options *options)
{
    const tutti_launch_line *line = &job->line;
    if (!line->program_count) return start_without_tutti(line, options, nullptr);
    if (line->roles & TUTTI_ROLE_STAGING)
        return start_without_tutti(line, options, "the launcher would copy tutti to the hosts, and not the program");

    const char *missing_program = find_missing_program(line);
    if (missing_program && !tutti_program_is_launcher(options->arguments[0]))
        return tutti_program_report_exec_failure(missing_program, tutti_program_get_errno(missing_program));
    return plan_and_start(job, options);
}

static int parse_and_launch(int argc, char **argv, bool requires_launcher)
{
    const struct argp parser = {
        .options = option_table,
        .parser = parse_option,
        .args_doc = requires_launcher ? "srun|mpiexec|mpirun [ARG...]" : "PROGRAM [ARG...]",
        .doc = "Start an unchanged MPI program in place of mpiexec or srun: on hosts that are ordered for the network "
               "and for the program's traffic, and with tutti's collectives. The same options may stand between "
               "'tutti' and a line of srun, mpiexec or mpirun.\v"
               "Examples:\n  tutti launch ./app input.dat\n  tutti launch -n 64 --hostfile hosts --report ./app\n"
               "  tutti --report srun -c2 --cpu-bind=cores ./app",
        .children = tutti_setting_options_get("Options of 'tutti run':")};

    tutti_launch_options options = {.learns = true};
    options.arguments = tutti_parse_up_to_program(&parser, argc, argv, &options);
    unsetenv("TUTTI_LEARN"); /* those of a job that started this one */
    unsetenv("TUTTI_ALIASES");

    tutti_error error;
    tutti_launch_job job = {};
    tutti_status status = TUTTI_OK;
    if (requires_launcher && !tutti_program_is_launcher(options.arguments[0]))
        status = tutti_fail(&error, TUTTI_INVALID,
                            "'%s' is not srun, mpiexec or mpirun; the options of a command go after its name",
                            options.arguments[0]);
    if (!status) status = check_options(&options, &error);
    if (!status) status = tutti_launch_job_create(&job, &options, &error);

    int exit_code = status ? tutti_command_exit(status, &error) : launch_job(&job, &options);
    tutti_launch_job_free(&job);
    return exit_code;
}

tutti_command tutti_command_launch, tutti_command_launch_line;

int tutti_command_launch(int argc, char **argv)
{
    return parse_and_launch(argc, argv, false);
}

int tutti_command_launch_line(int argc, char **argv)
{
    return parse_and_launch(argc, argv, true);
}
