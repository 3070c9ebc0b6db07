/* Reading or measuring the network for `tutti launch`. */
#include "launch/network.h"

#include "launch/process.h"
#include "launch/rewrite.h"
#include "topology/job_hosts.h"
#include "topology/launcher_cache.h"

#include <stdlib.h>
#include <string.h>

constexpr int STARTUP_SECONDS = 60; /* for the launcher and MPI_Init, beside the time to measure */

/* Hosts with more cores have faster links, which one rank may not fill. The probe uses 16 ranks of a host at most. */
constexpr int JOB_RANKS_PER_PROBE_RANK = 8;
constexpr int MAX_PROBE_RANKS_PER_HOST = 16;

static tutti_status find_vertex(const tutti_launch_job *job, const tutti_cluster *cluster, int host, int *vertex)
{
    if (!tutti_cluster_find_host(cluster, tutti_name_escape(job->names[host]).text, vertex, nullptr)) return TUTTI_OK;
    return tutti_cluster_find_host(cluster, job->map.host_names.items[host], vertex, nullptr);
}

/* Copies the job's hosts, which become the vertices of the same numbers, and the switches above them. */
static bool extract_hosts(const tutti_launch_job *job, const tutti_cluster *cluster, tutti_cluster *part)
{
    int host_count = job->map.hosts.vertex_count;
    TUTTI_AUTO_FREE int *vertices = tutti_allocate_integers(host_count);
    for (int host = 0; host < host_count; host++)
        if (find_vertex(job, cluster, host, &vertices[host])) return false;

    if (tutti_cluster_restrict(part, cluster, vertices, host_count, nullptr)) return false;
    return vertices[host_count - 1] == host_count - 1; /* unless two names matched one vertex */
}

/* With `accepts_switches`, the switches suffice; otherwise every link needs a rate. */
static bool create_layout(const tutti_launch_job *job, const int *host_of, const tutti_cluster *cluster,
                          bool accepts_switches, tutti_layout *layout)
{
    tutti_cluster part = {};
    bool is_usable = extract_hosts(job, cluster, &part);
    bool has_switches = part.vertex_count > job->map.hosts.vertex_count;
    is_usable = is_usable && ((accepts_switches && has_switches) || !tutti_job_hosts_has_unknown_rates(&part));
    is_usable = is_usable && !tutti_layout_create(layout, &part, host_of, job->map.rank_count, nullptr);
    tutti_cluster_free(&part);
    return is_usable;
}

/* Keeps only the cluster file's lines, since launchers add lines and labels of their own. */
static void parse_output(char *output, tutti_cluster *cluster)
{
    char *end = output;
    for (char *cursor = output; cursor;) {
        char *line = strsep(&cursor, "\n"), *start = strstr(line, "SwitchName=");
        if (!start) start = strstr(line, "NodeName=");
        if (!start) continue;

        size_t length = strlen(start);
        memmove(end, start, length + 1);
        end[length] = '\n';
        end += length + 1;
    }
    tutti_cluster_parse(cluster, output, end - output, "the measurement", nullptr);
}

static int count_probe_ranks_per_host(const tutti_job_map *map)
{
    TUTTI_AUTO_FREE int *rank_counts = tutti_allocate_integers(map->hosts.vertex_count);
    for (int rank = 0; rank < map->rank_count; rank++) rank_counts[map->host_of[rank]]++;

    int count = MAX_PROBE_RANKS_PER_HOST;
    for (int host = 0; host < map->hosts.vertex_count; host++)
        count = MIN(count, howmany(rank_counts[host], JOB_RANKS_PER_PROBE_RANK));
    return count;
}

static tutti_status run_probe(const tutti_launch_job *job, const tutti_settings *settings, tutti_cluster *cluster,
                              tutti_error *error)
{
    TUTTI_AUTO_ARGUMENTS probe = {};
    tutti_argument_list_append(&probe, (char *[]){job->self, "probe", "--recall", nullptr});
    tutti_argument_list_add(&probe, "--probe-seconds=%.17g", settings->probe_seconds);
    if (settings->cluster) tutti_argument_list_add(&probe, "--cluster=%s", settings->cluster);
    tutti_launch_job_add_aliases(job, job->map.host_of, &probe);

    tutti_line_edit edit = {};
    TUTTI_AUTO_ARGUMENTS command = {};
    tutti_rewrite_for_probe(job, count_probe_ranks_per_host(&job->map), &edit);
    tutti_status status = tutti_launch_line_build(&job->line, &edit, &probe, TUTTI_RUN_WRAPPER, &command, error);
    tutti_line_edit_free(&edit);

    TUTTI_AUTO_FREE char *output = nullptr;
    if (!status)
        status = tutti_process_capture(&command, settings->probe_seconds + STARTUP_SECONDS, nullptr, &output, error);
    if (status) return tutti_fail(error, status, "measuring the network did not work: %s", error->message);
    parse_output(output, cluster);
    return TUTTI_OK;
}

/* For dry runs and `tutti place`, in case rank 0 has another cache. */
static void save_measurement(const tutti_launch_job *job, const tutti_cluster *cluster)
{
    tutti_cluster part = {};
    if (extract_hosts(job, cluster, &part)) tutti_launcher_cache_save(&part, job->map.hosts.vertex_count, nullptr);
    tutti_cluster_free(&part);
}

static tutti_status measure_network(const tutti_launch_job *job, const int *host_of, const tutti_settings *settings,
                                    tutti_layout *layout, tutti_error *error)
{
    if (settings->probe_seconds == 0)
        return tutti_fail(error, TUTTI_INVALID, "--probe-seconds is 0, and no cluster file has the hosts' switches");

    tutti_cluster cluster = {};
    tutti_status status = run_probe(job, settings, &cluster, error);
    if (!status && !create_layout(job, host_of, &cluster, true, layout))
        status = tutti_fail(error, TUTTI_INVALID, "the measurement does not cover the %d hosts",
                            job->map.hosts.vertex_count);
    if (!status && !settings->cluster) save_measurement(job, &cluster);
    tutti_cluster_free(&cluster);
    return status;
}

tutti_status tutti_network_find(const tutti_launch_job *job, const int *host_of, const tutti_launch_options *options,
                                tutti_layout *layout, tutti_error *error)
{
    tutti_cluster cluster = {};
    const char *path = options->settings.cluster;
    tutti_status status = path ? tutti_cluster_read(&cluster, path, error) : TUTTI_OK;
    bool is_found = !status && create_layout(job, host_of, &cluster, true, layout);
    tutti_cluster_free(&cluster);
    if (status || is_found) return status;
    if (!options->is_dry_run) return measure_network(job, host_of, &options->settings, layout, error);

    tutti_launcher_cache_load(&cluster);
    is_found = create_layout(job, host_of, &cluster, false, layout);
    tutti_cluster_free(&cluster);
    if (is_found) return TUTTI_OK;
    return tutti_fail(error, TUTTI_INVALID, "the network between these hosts has not been measured yet");
}
