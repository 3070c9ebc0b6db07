/* Turning --launcher, --hostfile and -n into the launcher's own line. */
#include "launch/job.h"

#include "common/program.h"
#include "launch/program_mpi.h"
#include "preload/builds.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <wordexp.h>

static tutti_status split_launcher(const char *text, tutti_argument_list *arguments, tutti_error *error)
{
    wordexp_t words;
    if (wordexp(text, &words, WRDE_NOCMD))
        return tutti_fail(error, TUTTI_INVALID,
                          "--launcher '%.200s' is not a simple command; close its quotes, and quote any of |&;<>(){}`",
                          text);

    tutti_argument_list_append(arguments, words.we_wordv);
    wordfree(&words);
    return arguments->count ? TUTTI_OK : tutti_fail(error, TUTTI_INVALID, "--launcher names no command");
}

static tutti_status check_launcher(const char *name, tutti_error *error)
{
    if (tutti_program_is_on_path(name)) return TUTTI_OK;
    return tutti_fail(error, TUTTI_IO, "cannot find the launcher '%s'; add its directory to PATH, or give its path",
                      name);
}

/* `launcher` has the launcher and its options. */
static tutti_status parse_line(tutti_launch_line *line, char *const *launcher, char *const *program, tutti_error *error)
{
    tutti_status status = check_launcher(launcher[0], error);
    if (status) return status;

    TUTTI_AUTO_ARGUMENTS arguments = {};
    tutti_argument_list_append(&arguments, launcher);
    size_t program_index = arguments.count;
    tutti_argument_list_append(&arguments, program);
    tutti_launch_line_parse(line, arguments.items, program_index);
    return TUTTI_OK;
}

static bool add_plugin(tutti_launch_line *line, tutti_launcher_kind kind)
{
    TUTTI_AUTO_ARGUMENTS options = {};
    bool has_plugin = tutti_launch_line_select_plugin(line, kind, &options);
    tutti_launch_line_add_options(line, options.items);
    return has_plugin;
}

static tutti_status create_default_line(tutti_launch_job *job, const tutti_launch_options *options, tutti_error *error)
{
    tutti_launch_line *line = &job->line;
    tutti_program_mpi mpi = tutti_program_mpi_find(options->arguments);
    if (mpi.is_guess) job->guessed_family = mpi.kind == TUTTI_OPEN_MPI ? TUTTI_ABI_OPEN_MPI : TUTTI_ABI_MPICH;

    bool tries_srun = getenv("SLURM_JOB_ID") && !options->survives;
    if (tries_srun && !parse_line(line, (char *[]){"srun", nullptr}, options->arguments, nullptr)) {
        if (getenv("SLURM_MPI_TYPE")) job->guessed_family = nullptr; /* the user has chosen the plugin */
        if (add_plugin(line, mpi.kind)) return TUTTI_OK;
        tutti_launch_line_free(line);
    }

    if (!*mpi.mpiexec)
        return tutti_fail(error, TUTTI_IO, "cannot find the mpiexec of the program's MPI; name it with --launcher");
    return parse_line(line, (char *[]){mpi.mpiexec, nullptr}, options->arguments, error);
}

static tutti_status create_line(tutti_launch_job *job, const tutti_launch_options *options, tutti_error *error)
{
    tutti_launch_line *line = &job->line;
    if (tutti_program_is_launcher(options->arguments[0])) {
        if (options->launcher)
            return tutti_fail(error, TUTTI_INVALID, "both --launcher and '%s' name a launcher; drop one of them",
                              options->arguments[0]);
        tutti_status status = check_launcher(options->arguments[0], error);
        if (!status) tutti_launch_line_parse(line, options->arguments, 0);
        return status;
    }
    if (!options->launcher) return create_default_line(job, options, error);

    TUTTI_AUTO_ARGUMENTS launcher = {};
    tutti_status status = split_launcher(options->launcher, &launcher, error);
    if (!status) status = parse_line(line, launcher.items, options->arguments, error);
    if (!status && line->launcher.kind == TUTTI_SRUN) add_plugin(line, tutti_program_mpi_find(options->arguments).kind);
    return status;
}

static void add_rank_count(tutti_launch_line *line, int rank_count)
{
    char text[16];
    snprintf(text, sizeof text, "%d", rank_count);
    tutti_launch_line_add_options(line, (char *[]){"-n", text, nullptr});
}

/* Whether the file has only bare names, and nothing else says how many ranks a host gets. */
static bool is_rank_list(const tutti_launch_job *job)
{
    if (job->line.roles & (TUTTI_ROLE_RANK_COUNT | TUTTI_ROLE_MAPPING)) return false;

    for (int i = 0; i < job->hosts.entry_count; i++) {
        tutti_host_entry entry = job->hosts.entries[i];
        bool is_exclusion = tutti_host_list_get_name(&job->hosts, entry.host)[0] == '^';
        if (entry.slot_count != TUTTI_UNSPECIFIED || entry.max_slot_count != TUTTI_UNSPECIFIED || is_exclusion)
            return false;
    }
    return true;
}

static void add_hostfile(tutti_launch_job *job)
{
    static const char *const option_names[] = {
        [TUTTI_OPEN_MPI] = "--hostfile", [TUTTI_HYDRA] = "-machinefile", [TUTTI_SRUN] = "--nodelist"};
    tutti_launcher_kind kind = job->line.launcher.kind;

    TUTTI_AUTO_ARGUMENTS arguments = {};
    FILE *file = tutti_hostfile_create(&arguments, option_names[kind]);
    for (int i = 0; i < job->hosts.entry_count; i++)
        tutti_host_entry_write(&job->hosts, job->hosts.entries[i], job->hosts.entries[i].host, kind, file);
    fflush(file);

    if (kind == TUTTI_SRUN) tutti_argument_list_add(&arguments, "--distribution=arbitrary");
    tutti_launch_line_add_options(&job->line, arguments.items);
}

/* srun has no host file with slots, so it gets a host for each task. */
static void add_hostfile_for_srun(tutti_launch_job *job)
{
    add_hostfile(job);
    if (!(job->line.roles & TUTTI_ROLE_RANK_COUNT)) add_rank_count(&job->line, job->hosts.slot_count);

    const tutti_launcher_option *plugin = tutti_launch_line_find_option(&job->line, TUTTI_ROLE_PLUGIN);
    bool shares_hosts = job->hosts.names.vertex_count < job->hosts.slot_count;
    if (shares_hosts && plugin && !strcmp(plugin->value, "pmi2") &&
        !tutti_srun_maps_arbitrary_layouts(&job->line.launcher))
        fputs("tutti: with a host file, the PMI-2 of Slurm before 24.05 does not tell ranks that they share a host; "
              "--launcher=mpiexec avoids that\n",
              stderr);
}

static tutti_status use_hostfile(tutti_launch_job *job, const char *path, tutti_error *error)
{
    if (job->line.roles & (TUTTI_ROLE_HOST_SELECTION | TUTTI_ROLE_FIXED_PLACEMENT))
        return tutti_fail(error, TUTTI_INVALID,
                          "both --hostfile and options of the launcher choose the hosts; drop one of them");

    tutti_status status = tutti_hostfile_read(&job->hosts, path, error);
    if (status) return status;
    if (job->line.launcher.kind == TUTTI_SRUN) {
        add_hostfile_for_srun(job);
        return TUTTI_OK;
    }

    if (is_rank_list(job)) job->requested_host = tutti_host_list_expand(&job->hosts);
    if (job->requested_host || job->line.launcher.kind == TUTTI_OPEN_MPI)
        tutti_host_list_merge(&job->hosts, job->requested_host);
    add_hostfile(job);
    return TUTTI_OK;
}

/* Many builds of Open MPI lack support for PBS and LSF, and would start every rank on this host. */
static tutti_status use_scheduler_file(tutti_launch_job *job, tutti_error *error)
{
    const char *path = getenv("PBS_NODEFILE");
    if (!path) path = getenv("LSB_DJOB_HOSTFILE");
    bool chooses_hosts = job->line.roles & (TUTTI_ROLE_HOSTS | TUTTI_ROLE_FIXED_PLACEMENT);
    if (!path || chooses_hosts || job->line.launcher.kind != TUTTI_OPEN_MPI || getenv("SLURM_JOB_ID")) return TUTTI_OK;

    tutti_status status = tutti_hostfile_read(&job->hosts, path, error);
    if (status) return status;
    tutti_host_list_merge(&job->hosts, true);
    add_hostfile(job);
    return TUTTI_OK;
}

/* The launcher would look for tutti in that directory, and tutti would not look for the program there. */
static void resolve_search_path(tutti_launch_segment *segment)
{
    for (size_t i = 0; segment->program.count && i < segment->options.count; i++) {
        char **name = &segment->program.items[0], *path;
        const tutti_launcher_option *option = &segment->options.items[i];
        if (!(option->roles & TUTTI_ROLE_SEARCH_PATH) || strchr(*name, '/')) continue;
        if (asprintf(&path, "%s/%s", option->value, *name) < 0) tutti_require_memory(nullptr);

        bool is_found = tutti_program_is_on_path(path);
        free(is_found ? *name : path);
        if (is_found) *name = path;
    }
}

tutti_status tutti_launch_job_create(tutti_launch_job *job, const tutti_launch_options *options, tutti_error *error)
{
    *job = (tutti_launch_job){.self = tutti_require_memory(realpath("/proc/self/exe", nullptr))};
    tutti_status status = create_line(job, options, error);
    if (status) return status;
    for (size_t i = 0; i < job->line.segment_count; i++) resolve_search_path(&job->line.segments[i]);

    if (options->rank_count) {
        if (tutti_launch_line_find_option(&job->line, TUTTI_ROLE_RANK_COUNT))
            return tutti_fail(error, TUTTI_INVALID,
                              "both -n and options of the launcher give the number of ranks; drop one of them");
        add_rank_count(&job->line, options->rank_count);
    }

    if (options->hostfile) return use_hostfile(job, options->hostfile, error);
    return tutti_program_is_launcher(options->arguments[0]) ? TUTTI_OK : use_scheduler_file(job, error);
}

void tutti_launch_job_free(tutti_launch_job *job)
{
    tutti_launch_line_free(&job->line);
    tutti_host_list_free(&job->hosts);
    tutti_job_map_free(&job->map);
    free(job->self);
    free(job->requested_host);
    free(job->listed_host);
    free(job->names);
}
