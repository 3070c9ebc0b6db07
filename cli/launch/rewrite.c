/* The edits for each launcher, from the least intrusive on, and their verification. */
#include "launch/rewrite.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

constexpr int HYDRA_RANKMAP_VERSION = 401;
constexpr int INTEL_HYDRA_VERSION = 0;

/* An edited line gets this long, and this multiple of the time that the original took. */
constexpr double MIN_TIMEOUT_SECONDS = 15;
constexpr double TIMEOUT_FACTOR = 3;

typedef struct {
    const tutti_launch_job *job;
    tutti_placement placement;
    const int *destination; /* by host: where its ranks go; null if some host's ranks are split up */
} rewrite_state;

/* Fills a zeroed `edit`, or returns false if the format does not suit the job. */
typedef bool edit_function(const rewrite_state *state, tutti_line_edit *edit);

/* Whether Hydra starts its proxies with srun, which gives them the hosts in Slurm's order. */
static bool uses_srun_proxies(const tutti_launch_job *job)
{
    const char *step = tutti_job_map_get_variable(&job->map, "SLURM_STEP_ID"), *own_step = getenv("SLURM_STEP_ID");
    return job->line.launcher.kind == TUTTI_HYDRA && step && (!own_step || strcmp(step, own_step) != 0);
}

/* Replaces the options that place ranks. The segments of a job with several programs keep their own counts. */
static void replace_placement(const rewrite_state *state, tutti_line_edit *edit)
{
    edit->dropped_roles |= TUTTI_ROLE_HOST_SELECTION | TUTTI_ROLE_MAPPING;
    const tutti_launch_line *line = &state->job->line;
    if (line->launcher.kind != TUTTI_SRUN && line->segment_count > 1) return;

    edit->dropped_roles |= TUTTI_ROLE_RANK_COUNT;
    tutti_argument_list_add(&edit->options, "-n");
    tutti_argument_list_add(&edit->options, "%d", state->placement.rank_count);
}

/* Returns, for each host of the list, the host whose name takes its position, for free(); or null. */
static int *find_substitutes(const rewrite_state *state)
{
    const tutti_launch_job *job = state->job;
    for (int host = 0; host < job->map.hosts.vertex_count; host++)
        if (job->listed_host[host] < 0) return nullptr;

    int *substitutes = tutti_allocate_integers(job->hosts.names.vertex_count);
    for (int host = 0; host < job->hosts.names.vertex_count; host++) substitutes[host] = host;
    for (int host = 0; host < job->map.hosts.vertex_count; host++)
        substitutes[job->listed_host[host]] = job->listed_host[state->destination[host]];
    return substitutes;
}

static void add_inline_list(const tutti_launch_job *job, const int *substitutes, tutti_line_edit *edit)
{
    TUTTI_AUTO_FREE char *text = nullptr;
    size_t bytes;
    FILE *out = tutti_require_memory(open_memstream(&text, &bytes));
    for (int i = 0; i < job->hosts.entry_count; i++) {
        tutti_host_entry entry = job->hosts.entries[i];
        fprintf(out, "%s%s", i ? "," : "", tutti_host_list_get_name(&job->hosts, substitutes[entry.host]));
        if (entry.slot_count != TUTTI_UNSPECIFIED) fprintf(out, ":%d", entry.slot_count);
    }
    fclose(out);

    char *option = job->line.launcher.kind == TUTTI_OPEN_MPI ? "--host" : "-hosts";
    tutti_argument_list_append(&edit->options, (char *[]){option, text, nullptr});
    edit->dropped_roles = TUTTI_ROLE_HOST_LIST;
}

/* Open MPI's default host file serves all programs, and Intel's -machinefile counts ranks where its -f does not. */
static const char *select_hostfile_option(const tutti_launch_job *job)
{
    const tutti_launcher_option *option = tutti_launch_line_find_option(&job->line, TUTTI_ROLE_HOSTFILE);
    const char *spelling = option ? option->arguments.items[0] : "";
    if (job->line.launcher.kind == TUTTI_HYDRA)
        return job->hosts.is_allocation || strstr(spelling, "-machine") ? "-machinefile" : "-f";

    bool is_default_file = !option || strstr(spelling, "default") || strstr(spelling, "mca");
    return is_default_file && !job->hosts.is_allocation ? "--default-hostfile" : "--hostfile";
}

/* Exchanges names in the launcher's host list, and leaves the mapping and the binding to the launcher. */
static bool permute_host_list(const rewrite_state *state, tutti_line_edit *edit)
{
    const tutti_launch_job *job = state->job;
    tutti_launcher_kind kind = job->line.launcher.kind;
    bool follows_slurm = tutti_launcher_is_open_mpi_4(&job->line.launcher) && getenv("SLURM_JOB_ID");
    if (kind == TUTTI_SRUN || !state->destination || follows_slurm || uses_srun_proxies(job)) return false;

    TUTTI_AUTO_FREE int *substitutes = find_substitutes(state);
    if (!substitutes) return false;
    if (job->line.roles & TUTTI_ROLE_HOST_LIST) {
        add_inline_list(job, substitutes, edit);
        return true;
    }

    edit->dropped_roles = TUTTI_ROLE_HOSTFILE;
    FILE *file = tutti_hostfile_create(&edit->options, select_hostfile_option(job));
    for (int i = 0; i < job->hosts.entry_count; i++) {
        tutti_host_entry entry = job->hosts.entries[i];
        tutti_host_entry_write(&job->hosts, entry, substitutes[entry.host], kind, file);
    }
    fflush(file);
    return true;
}

static bool is_bound_by_open_mpi_4(const tutti_launch_job *job)
{
    return tutti_job_map_get_variable(&job->map, "OMPI_MCA_orte_bound_at_launch");
}

static bool allows_oversubscription(const tutti_launch_line *line)
{
    const tutti_launcher_option *mapping = tutti_launch_line_find_option(line, TUTTI_ROLE_MAPPING);
    return mapping && strcasestr(mapping->value, ":oversubscribe");
}

/* Open MPI starts a daemon only on the hosts in the file, and the program may spawn processes on any. */
static void write_unused_hosts(const tutti_launch_job *job, FILE *file)
{
    TUTTI_AUTO_FREE int *is_written = tutti_allocate_integers(job->hosts.names.vertex_count);
    for (int host = 0; host < job->map.hosts.vertex_count; host++)
        if (job->listed_host[host] >= 0) is_written[job->listed_host[host]] = true;

    for (int i = 0; i < job->hosts.entry_count; i++) {
        tutti_host_entry entry = job->hosts.entries[i];
        if (is_written[entry.host] || !tutti_host_entry_count_slots(entry)) continue;
        is_written[entry.host] = true;
        fprintf(file, "%s\n", tutti_host_list_get_name(&job->hosts, entry.host));
    }
}

/* Open MPI 4's sequential mapper knows its own host only by its host name, and takes the programs of a job from one
 * sequence only if that is the default host file. */
static void add_sequence(const rewrite_state *state, const char *const *cpus, tutti_line_edit *edit)
{
    const tutti_launch_job *job = state->job;
    char own_name[HOST_NAME_MAX + 1] = "";
    gethostname(own_name, sizeof own_name - 1);

    tutti_placement placement = state->placement;
    TUTTI_AUTO_FREE const char **names = tutti_require_memory(tutti_allocate(placement.host_count, sizeof *names));
    for (int host = 0; host < placement.host_count; host++)
        names[host] = strcmp(job->map.host_names.items[host], own_name) ? placement.names[host] : own_name;
    placement.names = names;

    const char *option = job->line.segment_count > 1 ? "--default-hostfile" : "--hostfile";
    FILE *file = tutti_hostfile_create(&edit->options, option);
    tutti_placement_write_ranks(placement, cpus, file);
    write_unused_hosts(job, file);
    fflush(file);

    char *policy = allows_oversubscription(&job->line) ? "seq:oversubscribe" : "seq";
    tutti_argument_list_append(&edit->options, (char *[]){"--map-by", policy, nullptr});
    replace_placement(state, edit);
}

/* Open MPI 5 loses the binding in a sequence for several programs. */
static bool can_use_sequence(const tutti_launch_job *job)
{
    if (job->line.segment_count > 1 && !tutti_launcher_is_open_mpi_4(&job->line.launcher)) return false;
    return job->line.launcher.kind == TUTTI_OPEN_MPI && !tutti_host_list_has_options(&job->hosts);
}

static bool use_sequence(const rewrite_state *state, tutti_line_edit *edit)
{
    if (!can_use_sequence(state->job) || is_bound_by_open_mpi_4(state->job)) return false;
    add_sequence(state, nullptr, edit);
    return true;
}

/* Open MPI 4's sequential mapper ignores --bind-to, but with these options it copies a CPU list from each line. A rank
 * file would do that too, and would make MPI_Comm_spawn fail. */
static bool use_sequence_with_cpus(const rewrite_state *state, tutti_line_edit *edit)
{
    const tutti_job_map *map = &state->job->map;
    if (!can_use_sequence(state->job) || !is_bound_by_open_mpi_4(state->job)) return false;

    TUTTI_AUTO_FREE int *counterparts = tutti_job_map_find_counterparts(map, state->placement.host_of);
    TUTTI_AUTO_FREE const char **cpus = tutti_require_memory(tutti_allocate(map->rank_count, sizeof *cpus));
    if (!counterparts) return false;
    for (int rank = 0; rank < map->rank_count; rank++) cpus[rank] = map->ranks[counterparts[rank]].cpus;

    add_sequence(state, cpus, edit);
    tutti_argument_list_append(&edit->options, (char *[]){"--use-hwthread-cpus", "--bind-to", "hwthread", nullptr});
    edit->dropped_roles |= TUTTI_ROLE_BINDING;
    return true;
}

/* Open MPI 5's default binding depends on the mapper, so the sequence may need it spelled out. */
static bool use_sequence_with_binding(const rewrite_state *state, char *binding, tutti_line_edit *edit)
{
    const tutti_launch_line *line = &state->job->line;
    if (!can_use_sequence(state->job) || tutti_launcher_is_open_mpi_4(&line->launcher)) return false;
    if (line->roles & TUTTI_ROLE_BINDING) return false;

    add_sequence(state, nullptr, edit);
    tutti_argument_list_append(&edit->options, (char *[]){"--bind-to", binding, nullptr});
    return true;
}

static bool use_sequence_with_cores(const rewrite_state *state, tutti_line_edit *edit)
{
    return use_sequence_with_binding(state, "core", edit);
}

static bool use_unbound_sequence(const rewrite_state *state, tutti_line_edit *edit)
{
    return use_sequence_with_binding(state, "none", edit);
}

/* To MPICH's Hydra, a host on two lines is two nodes. Intel's joins them. */
static bool use_machinefile(const rewrite_state *state, tutti_line_edit *edit)
{
    const tutti_launch_job *job = state->job;
    if (job->line.launcher.kind != TUTTI_HYDRA || uses_srun_proxies(job)) return false;
    if (tutti_host_list_has_options(&job->hosts)) return false;
    if (job->line.launcher.version != INTEL_HYDRA_VERSION && !tutti_placement_is_periodic(state->placement))
        return false;

    FILE *file = tutti_hostfile_create(&edit->options, "-machinefile");
    tutti_placement_write_runs(state->placement, file);
    fflush(file);
    replace_placement(state, edit);
    return true;
}

static bool use_rankmap(const rewrite_state *state, tutti_line_edit *edit)
{
    const tutti_launch_job *job = state->job;
    if (job->line.launcher.kind != TUTTI_HYDRA || job->line.launcher.version < HYDRA_RANKMAP_VERSION) return false;
    if (tutti_host_list_has_options(&job->hosts)) return false;

    tutti_placement_add_rankmap(state->placement, &edit->options);
    replace_placement(state, edit);
    return true;
}

static bool use_arbitrary_distribution(const rewrite_state *state, tutti_line_edit *edit)
{
    if (state->job->line.launcher.kind != TUTTI_SRUN) return false;

    FILE *file = tutti_hostfile_create(&edit->options, "--nodelist");
    tutti_placement_write_ranks(state->placement, nullptr, file);
    fflush(file);
    tutti_argument_list_add(&edit->options, "--distribution=arbitrary");
    replace_placement(state, edit);
    return true;
}

/* Returns the host that each host's ranks go to, for free(); or null if they go to several. */
static int *find_destinations(const tutti_job_map *map, const int *host_of)
{
    int *destination = tutti_allocate_integers(map->hosts.vertex_count);
    for (int rank = 0; rank < map->rank_count; rank++) destination[map->host_of[rank]] = host_of[rank];

    for (int rank = 0; rank < map->rank_count; rank++) {
        if (destination[map->host_of[rank]] == host_of[rank]) continue;
        free(destination);
        return nullptr;
    }
    return destination;
}

/* A sequence may have other slots than the host list. That is accepted where the user has asked to place single ranks.
 */
static tutti_status compare_universes(const rewrite_state *state, const tutti_job_map *actual, tutti_error *error)
{
    const char *expected = tutti_job_map_get_variable(&state->job->map, "OMPI_UNIVERSE_SIZE");
    const char *size = tutti_job_map_get_variable(actual, "OMPI_UNIVERSE_SIZE");
    bool places_single_ranks = !state->destination || state->job->requested_host;
    if (places_single_ranks || !expected || (size && !strcmp(size, expected))) return TUTTI_OK;
    return tutti_fail(error, TUTTI_INVALID, "MPI_UNIVERSE_SIZE would change");
}

static tutti_status verify_edit(const rewrite_state *state, const tutti_line_edit *edit,
                                tutti_argument_list *run_options, tutti_error *error)
{
    const tutti_launch_job *job = state->job;
    tutti_job_map actual = {};
    double timeout_seconds = MIN_TIMEOUT_SECONDS + TIMEOUT_FACTOR * job->map.query_seconds;
    tutti_status status = tutti_job_map_query(&actual, &job->line, edit, job->self, timeout_seconds, error);
    if (!status) status = tutti_job_map_compare(&job->map, state->placement.host_of, &actual, error);
    if (!status) status = compare_universes(state, &actual, error);

    if (status)
        tutti_error_set(error, "in another order, %s", error->message);
    else
        tutti_job_map_restore_variables(&job->map, &actual, run_options);
    tutti_job_map_free(&actual);
    return status;
}

tutti_status tutti_rewrite_find(const tutti_launch_job *job, const int *host_of, bool is_estimate,
                                tutti_line_edit *edit, tutti_argument_list *run_options, tutti_error *error)
{
    static edit_function *const formats[] = {
        permute_host_list, use_sequence, use_sequence_with_cpus,    use_sequence_with_cores, use_unbound_sequence,
        use_machinefile,   use_rankmap,  use_arbitrary_distribution};

    TUTTI_AUTO_FREE int *destination = find_destinations(&job->map, host_of);
    rewrite_state state = {job, tutti_launch_job_get_placement(job, host_of), destination};
    const char *obstacle = "that order needs the mpiexec of MPICH 4.1 or later";
    if (job->line.launcher.kind == TUTTI_OPEN_MPI) obstacle = "Open MPI takes that order only for a single program";
    if (tutti_host_list_has_options(&job->hosts))
        obstacle = "the options in the host file cannot be kept in that order";
    tutti_status status = tutti_fail(error, TUTTI_INVALID, "%s", obstacle);

    for (int i = 0; status && status != TUTTI_LIMIT && i < TUTTI_COUNT(formats); i++) {
        if (!formats[i](&state, edit)) continue;
        status = is_estimate ? TUTTI_OK : verify_edit(&state, edit, run_options, error);
        if (status) tutti_line_edit_free(edit);
    }
    return status;
}

static bool loses_shared_memory(const tutti_launch_job *job)
{
    const tutti_job_map *map = &job->map;
    const char *distribution = tutti_job_map_get_variable(map, "SLURM_DISTRIBUTION");
    if (job->line.launcher.kind != TUTTI_SRUN || (distribution && !strcmp(distribution, "arbitrary"))) return false;

    bool uses_pmi2 = tutti_job_map_get_variable(map, "PMI_FD");
    return uses_pmi2 && map->hosts.vertex_count < map->rank_count &&
           !tutti_srun_maps_arbitrary_layouts(&job->line.launcher);
}

tutti_status tutti_rewrite_check(const tutti_launch_job *job, tutti_error *error)
{
    if (loses_shared_memory(job))
        return tutti_fail(
            error, TUTTI_INVALID,
            "in another order, the PMI-2 of Slurm before 24.05 does not tell ranks that they share a host");
    if (uses_srun_proxies(job) && job->line.launcher.version < HYDRA_RANKMAP_VERSION)
        return tutti_fail(error, TUTTI_INVALID, "under Slurm, another order needs the mpiexec of MPICH 4.1 or later");
    return TUTTI_OK;
}

static void add_probe_hostfile(const tutti_launch_job *job, int ranks_per_host, tutti_line_edit *edit)
{
    tutti_launcher_kind kind = job->line.launcher.kind;
    tutti_host_entry entry = {.slot_count = ranks_per_host, .max_slot_count = TUTTI_UNSPECIFIED};

    FILE *file = tutti_hostfile_create(&edit->options, kind == TUTTI_HYDRA ? "-machinefile" : "--hostfile");
    for (int host = 0; host < job->map.hosts.vertex_count; host++)
        if (job->listed_host[host] >= 0) tutti_host_entry_write(&job->hosts, entry, job->listed_host[host], kind, file);
    fflush(file);
}

void tutti_rewrite_for_probe(const tutti_launch_job *job, int ranks_per_host, tutti_line_edit *edit)
{
    int host_count = job->map.hosts.vertex_count;
    edit->dropped_roles = TUTTI_ROLE_RANK_COUNT | TUTTI_ROLE_HOST_SELECTION | TUTTI_ROLE_TASK_LIMIT |
                          TUTTI_ROLE_MAPPING | TUTTI_ROLE_BINDING;
    tutti_argument_list_add(&edit->options, "-n");
    tutti_argument_list_add(&edit->options, "%d", host_count * ranks_per_host);

    if (job->line.launcher.kind == TUTTI_SRUN) {
        TUTTI_AUTO_FREE char *hosts =
            tutti_placement_format_hosts(tutti_launch_job_get_placement(job, job->map.host_of));
        tutti_argument_list_add(&edit->options, "--nodelist=%s", hosts);
        tutti_argument_list_add(&edit->options, "--nodes=%d", host_count);
        tutti_argument_list_add(&edit->options, "--ntasks-per-node=%d", ranks_per_host);
        tutti_argument_list_add(&edit->options, "--distribution=block");

        /* The job's program may use no MPI, or reach Slurm without a plugin. */
        tutti_launch_line_select_plugin(&job->line, tutti_build_launcher_kind, &edit->options);
        return;
    }

    add_probe_hostfile(job, ranks_per_host, edit);
    if (job->line.launcher.kind == TUTTI_OPEN_MPI) {
        tutti_argument_list_append(&edit->options, (char *[]){"--bind-to", "none", "--map-by", nullptr});
        tutti_argument_list_add(&edit->options, "ppr:%d:node", ranks_per_host);
    }
}
