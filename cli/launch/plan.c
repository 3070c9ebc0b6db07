/* The steps of a plan: ask the launcher for its job, order the hosts, and find an edit that gives that order. */
#include "launch/plan.h"

#include "common/run_options.h"
#include "launch/learning.h"
#include "launch/network.h"
#include "launch/order.h"
#include "launch/rewrite.h"
#include "topology/hostlist.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

constexpr double QUERY_TIMEOUT_SECONDS = 60;
static const char GIVEN_ORDER[] = "in the given order";

typedef struct {
    tutti_launch_plan *plan;
    tutti_launch_job *job;
    const tutti_launch_options *options;
    const tutti_recording *traffic;
} plan_state;

static void print_reason(const char *description, const tutti_error *reason)
{
    fprintf(stderr, "tutti: placing the ranks %s, because %s\n", description, reason->message);
}

/* Without a job map, it is unknown whether the job starts at all, or has several hosts. So its first rank prints the
 * reason, and a line that the launcher refuses gets only the launcher's message. */
static void defer_reason(const plan_state *state, const tutti_error *reason)
{
    char notice[sizeof reason->message + 64];
    snprintf(notice, sizeof notice, "placing the ranks %s, because %s", GIVEN_ORDER, reason->message);
    tutti_notice_encode(notice);
    tutti_argument_list_add(&state->plan->run_options, "--notice=%s", notice);
}

static int get_allocated_node_count(void)
{
    const char *text = getenv("SLURM_JOB_NUM_NODES");
    if (!text) text = getenv("SLURM_NNODES");
    return text ? (int)strtol(text, nullptr, 10) : 0;
}

/* Whether a step on `node_count` nodes gets the same nodes whatever other steps are running. */
static bool has_fixed_nodes(const tutti_launch_line *line, int node_count)
{
    if (node_count >= get_allocated_node_count()) return true;
    if (line->roles & (TUTTI_ROLE_HOSTFILE | TUTTI_ROLE_NODE_OFFSET) || getenv("SLURM_HOSTFILE")) return true;

    const tutti_launcher_option *list = tutti_launch_line_find_option(line, TUTTI_ROLE_HOST_LIST);
    if (!list) return false;
    int listed_count = 0;
    tutti_hostlist_count(list->value, &listed_count, nullptr);
    return strchr(list->value, '/') || listed_count >= node_count;
}

/* Naming the nodes would make steps wait for each other that Slurm runs side by side. */
static tutti_status check_step_nodes(const tutti_launch_line *line, int node_count, tutti_error *reason)
{
    if (line->launcher.kind != TUTTI_SRUN || !node_count || has_fixed_nodes(line, node_count)) return TUTTI_OK;
    return tutti_fail(reason, TUTTI_INVALID,
                      "Slurm picks the nodes of a step that uses part of the allocation; name them with -w or -r");
}

static tutti_status check_srun_line(const tutti_launch_line *line, tutti_error *reason)
{
    if (!getenv("SLURM_JOB_ID"))
        return tutti_fail(reason, TUTTI_INVALID, "srun has no allocation yet; run it under sbatch or salloc");
    if (!line->program_file && line->segment_count > 1)
        return tutti_fail(reason, TUTTI_INVALID, "each component of a heterogeneous step has nodes of its own");

    const tutti_launcher_option *nodes = tutti_launch_line_find_option(line, TUTTI_ROLE_NODE_COUNT);
    bool has_node_count = nodes && !strchr(nodes->value, '-');
    int max_node_count =
        tutti_launch_line_get_number(line, has_node_count ? TUTTI_ROLE_NODE_COUNT : TUTTI_ROLE_RANK_COUNT);
    return check_step_nodes(line, max_node_count, reason);
}

/* A helper job would consume the pipe's contents. */
static bool is_pipe(const char *path)
{
    struct stat file_status;
    return !stat(path, &file_status) && S_ISFIFO(file_status.st_mode);
}

static tutti_status check_options(const tutti_launch_line *line, tutti_error *reason)
{
    for (size_t i = 0; i < line->segment_count; i++) {
        for (size_t k = 0; k < line->segments[i].options.count; k++) {
            const tutti_launcher_option *option = &line->segments[i].options.items[k];
            const char *name = option->arguments.items[0];
            bool is_consumed = !(option->roles & (TUTTI_ROLE_SIDE_EFFECT | TUTTI_ROLE_PROGRAM_FILE));
            if (is_consumed && is_pipe(option->value))
                return tutti_fail(reason, TUTTI_INVALID, "the file of %s is a pipe, which can be read only once", name);
            if (option->roles & TUTTI_ROLE_FIXED_PLACEMENT || (i > 0 && option->roles & TUTTI_ROLE_HOSTS))
                return tutti_fail(reason, TUTTI_INVALID, "%s ties ranks to hosts", name);
        }
    }
    return TUTTI_OK;
}

static tutti_status find_host_list(tutti_launch_job *job, tutti_error *reason)
{
    tutti_status status = tutti_host_list_find(&job->hosts, &job->line, reason);
    if (status) return status;
    if (!job->hosts.entry_count)
        return tutti_fail(reason, TUTTI_INVALID,
                          "mpiexec takes its hosts from a scheduler or a file that tutti does not know");

    if (job->line.launcher.kind == TUTTI_OPEN_MPI && !(job->line.roles & TUTTI_ROLE_HOST_LIST))
        tutti_host_list_merge(&job->hosts, false);
    return TUTTI_OK;
}

static tutti_status find_job_map(const plan_state *state, tutti_error *reason)
{
    tutti_launch_job *job = state->job;
    const tutti_launch_line *line = &job->line;
    bool is_srun = line->launcher.kind == TUTTI_SRUN;

    tutti_status status = check_options(line, reason);
    if (!status && !job->hosts.entry_count)
        status = is_srun ? check_srun_line(line, reason) : find_host_list(job, reason);
    if (status) return status;

    /* A dry run may be made where the hosts of a host file cannot be reached. */
    state->plan->is_estimate = state->options->is_dry_run && job->hosts.entry_count && !job->hosts.is_allocation;
    if (state->plan->is_estimate) {
        bool fills_slots = !(line->roles & TUTTI_ROLE_MAPPING) || is_srun;
        int rank_count = tutti_launch_line_get_number(line, TUTTI_ROLE_RANK_COUNT);
        tutti_job_map_estimate(&job->map, &job->hosts, fills_slots && line->segment_count == 1 ? rank_count : 0);
        return TUTTI_OK;
    }

    if (is_srun && !getenv("SLURM_JOB_ID")) return check_srun_line(line, reason);
    status = tutti_job_map_query(&job->map, line, &(tutti_line_edit){}, job->self, QUERY_TIMEOUT_SECONDS, reason);
    if (!status) return TUTTI_OK;
    tutti_job_map_free(&job->map);
    return tutti_fail(reason, status, "asking %s for its placement did not work: %s",
                      tutti_launcher_get_name(&line->launcher), reason->message);
}

static int *copy_placement(const tutti_job_map *map, const int *host_of)
{
    return memcpy(tutti_allocate_integers(map->rank_count), host_of, map->rank_count * sizeof *host_of);
}

/* Returns the host of each rank before tutti orders anything, for free(): the launcher's, or that of a rank list. */
static int *get_given_placement(const tutti_launch_job *job)
{
    const tutti_job_map *map = &job->map;
    int *host_of = copy_placement(map, map->host_of);
    bool follows_list = job->requested_host && map->rank_count == job->hosts.slot_count &&
                        map->hosts.vertex_count == job->hosts.names.vertex_count;
    if (!follows_list) return host_of;

    TUTTI_AUTO_FREE int *map_hosts = tutti_allocate_integers(map->hosts.vertex_count);
    for (int host = 0; host < map->hosts.vertex_count; host++) map_hosts[job->listed_host[host]] = host;
    for (int rank = 0; rank < map->rank_count; rank++) host_of[rank] = map_hosts[job->requested_host[rank]];
    return host_of;
}

static tutti_status order_on_layout(const plan_state *state, const tutti_layout *layout, const int *given,
                                    tutti_host_order *order, tutti_error *reason)
{
    const tutti_launch_job *job = state->job;
    if (state->traffic) {
        tutti_order_hosts(job, layout, state->traffic, order, nullptr); /* only a starting point */
        return tutti_order_ranks(layout, given, &state->traffic->graph, order, reason);
    }

    tutti_recording learned = {};
    bool has_learned = state->options->learns && tutti_learning_load(&job->line, job->map.rank_count, &learned);
    tutti_status status = tutti_order_hosts(job, layout, has_learned ? &learned : nullptr, order, reason);
    tutti_recording_free(&learned);
    return status;
}

static tutti_status apply_order(const plan_state *state, tutti_host_order order, tutti_error *reason)
{
    const tutti_launch_job *job = state->job;
    tutti_launch_plan *plan = state->plan;

    if (memcmp(order.host_of, job->map.host_of, job->map.rank_count * sizeof(int)) != 0) {
        tutti_status status =
            tutti_rewrite_find(job, order.host_of, plan->is_estimate, &plan->edit, &plan->run_options, reason);
        if (status) return status;
    }

    plan->description = order.description;
    tutti_launch_job_add_aliases(job, order.host_of, &plan->run_options);
    return TUTTI_OK;
}

static tutti_status reorder_hosts(const plan_state *state, const int *given, tutti_error *reason)
{
    const tutti_launch_job *job = state->job;
    TUTTI_AUTO_FREE int *host_of = copy_placement(&job->map, given);
    tutti_host_order order = {host_of, GIVEN_ORDER};
    tutti_layout layout = {};

    tutti_status status = check_step_nodes(&job->line, job->map.hosts.vertex_count, reason);
    if (!status) status = tutti_rewrite_check(job, reason);
    if (!status) status = tutti_network_find(job, given, state->options, &layout, reason);
    if (!status) status = order_on_layout(state, &layout, given, &order, reason);
    if (!status) status = apply_order(state, order, reason);
    tutti_layout_free(&layout);
    return status;
}

static void place_ranks(const plan_state *state, bool reorders)
{
    tutti_launch_job_match_hosts(state->job);
    TUTTI_AUTO_FREE int *given = get_given_placement(state->job);

    tutti_error reason;
    if (reorders && !reorder_hosts(state, given, &reason)) return;

    tutti_error given_order_reason;
    if (apply_order(state, (tutti_host_order){given, GIVEN_ORDER}, &given_order_reason)) {
        state->plan->description = "as the launcher fills the hosts";
        print_reason(state->plan->description, &given_order_reason);
    } else if (reorders) {
        print_reason(GIVEN_ORDER, &reason);
    }
}

static tutti_status check_traffic(const plan_state *state, int rank_count, tutti_error *error)
{
    if (!state->traffic || !rank_count || state->traffic->graph.rank_count == rank_count) return TUTTI_OK;
    return tutti_fail(error, TUTTI_INVALID, "%s has the traffic of %d ranks, but the job has %d",
                      state->options->traffic, state->traffic->graph.rank_count, rank_count);
}

tutti_status tutti_launch_plan_create(tutti_launch_plan *plan, tutti_launch_job *job,
                                      const tutti_launch_options *options, const tutti_recording *traffic,
                                      tutti_error *error)
{
    *plan = (tutti_launch_plan){.description = GIVEN_ORDER};
    plan_state state = {plan, job, options, traffic};
    bool reorders = !options->keeps_order && !options->settings.hosts;
    if (!reorders && !job->requested_host) return TUTTI_OK;

    tutti_error reason;
    if (find_job_map(&state, &reason)) {
        defer_reason(&state, &reason);
        return check_traffic(&state, options->rank_count, error);
    }

    plan->is_on_one_host = job->map.hosts.vertex_count == 1;
    tutti_status status = check_traffic(&state, job->map.rank_count, error);
    if (!status && !plan->is_on_one_host && !job->map.lacks_program) place_ranks(&state, reorders);
    return status;
}

void tutti_launch_plan_free(tutti_launch_plan *plan)
{
    tutti_line_edit_free(&plan->edit);
    tutti_argument_list_free(&plan->run_options);
}
