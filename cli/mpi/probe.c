/* tutti probe: measures the network, and writes a cluster file and a picture of it. */
#include "common/job.h"
#include "common/svg.h"
#include "common/topology_svg.h"
#include "probe/discovery.h"
#include "runtime/finalize_workaround.h"
#include "topology/job_hosts.h"
#include "topology/launcher_cache.h"
#include "util/atomic_file.h"
#include "util/units.h"

#include <math.h>

enum { OPTION_SVG = 256, OPTION_CLUSTER, OPTION_SECONDS, OPTION_PROGRESS, OPTION_RECALL, OPTION_ALIASES };

constexpr double DEFAULT_SECONDS = 20;
constexpr double SLOW_HOST_FRACTION = 0.6; /* of the median rate of its siblings */
constexpr int SVG_MARGIN = 16;

typedef struct {
    const char *output_path, *svg_path, *cluster_path, *aliases;
    double seconds; /* negative if the setting applies */
    bool shows_progress, uses_cache;
} probe_options;

static const struct argp_option OPTIONS[] = {
    {"output", 'o', "FILE", 0, "Write the cluster file here, not to standard output", 0},
    {"svg", OPTION_SVG, "FILE", 0, "Also draw the tree", 0},
    {"cluster", OPTION_CLUSTER, "FILE", 0, "Take the switches from this file, and measure the values that it lacks", 0},
    {"probe-seconds", OPTION_SECONDS, "SECONDS", 0, "Measure for at most this long (default: 20)", 0},
    {"progress", OPTION_PROGRESS, nullptr, 0, "Show progress on standard error, even without a terminal", 0},
    {"recall", OPTION_RECALL, nullptr, 0, "Do as 'tutti run' does: use the cached measurement if a check confirms it",
     0},
    {"aliases", OPTION_ALIASES, "HOSTLIST", 0, "Write these names for the hosts, in the order of their first ranks", 0},
    {},
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    probe_options *options = state->input;
    tutti_error error;
    switch (key) {
    case 'o': options->output_path = argument; return 0;
    case OPTION_SVG: options->svg_path = argument; return 0;
    case OPTION_CLUSTER: options->cluster_path = argument; return 0;
    case OPTION_PROGRESS: options->shows_progress = true; return 0;
    case OPTION_RECALL: options->uses_cache = true; return 0;
    case OPTION_ALIASES: options->aliases = argument; return 0;
    case OPTION_SECONDS:
        if (tutti_quantity_parse(argument, TUTTI_SECONDS, &options->seconds, &error))
            argp_error(state, "--probe-seconds: %s", error.message);
        return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

/* Returns the median rate of the hosts that are children of the switch `node`, or 0 if there are none. */
static double get_median_host_rate(const tutti_layout *layout, int node)
{
    const tutti_node *nodes = layout->node;
    int host_count = 0;
    for (int child = nodes[node].first_child; child >= 0; child = nodes[child].next_sibling)
        host_count += child < layout->host_count;

    /* Children are in descending order of rate. */
    int index = 0;
    for (int child = nodes[node].first_child; child >= 0; child = nodes[child].next_sibling) {
        if (child >= layout->host_count) continue;
        if (index == (host_count - 1) / 2) return nodes[child].link.rate;
        index++;
    }
    return 0;
}

static void annotate_shallow_buffers(const tutti_layout *layout, tutti_link_note *notes)
{
    for (int node = 0; node < layout->node_count; node++) {
        double buffer_bytes = layout->node[node].link.buffer;
        if (!isfinite(buffer_bytes)) continue;
        snprintf(notes[node].label, sizeof notes->label, "buffer %s",
                 tutti_quantity_format(buffer_bytes, TUTTI_BYTES).text);
    }
}

/* Annotates the slow hosts among the children of the switch `node`, and names them on standard error. */
static void report_slow_hosts(const tutti_cluster *cluster, const tutti_layout *layout, int node,
                              tutti_link_note *notes)
{
    double median_rate = get_median_host_rate(layout, node);
    for (int child = layout->node[node].first_child; child >= 0; child = layout->node[child].next_sibling) {
        const tutti_node *host = &layout->node[child];
        if (child >= layout->host_count || host->link.rate >= SLOW_HOST_FRACTION * median_rate) continue;

        notes[child] = (tutti_link_note){"slower than its siblings", 1};
        fprintf(stderr, "tutti: %s is much slower than its siblings: %s against %s\n",
                cluster->vertices[host->host_vertex].name, tutti_quantity_format(host->link.rate, TUTTI_RATE).text,
                tutti_quantity_format(median_rate, TUTTI_RATE).text);
    }
}

static void draw_cluster(FILE *svg, const tutti_cluster *cluster, const tutti_layout *layout,
                         const tutti_link_note *notes)
{
    double width, height;
    tutti_topology_svg_get_size(cluster, layout, &width, &height);
    tutti_svg_begin(svg, width + 2 * SVG_MARGIN, height + 2 * SVG_MARGIN, "The network, as tutti measured it");
    tutti_topology_svg_draw(svg, SVG_MARGIN, SVG_MARGIN, cluster, layout, notes);
    tutti_svg_end(svg);
}

/* `svg` may be null. */
static tutti_status write_results(const tutti_measurement *job, FILE *cluster_file, FILE *svg, tutti_error *error)
{
    const tutti_cluster *cluster = &job->cluster;
    tutti_layout layout;
    tutti_status status = tutti_layout_create(&layout, cluster, job->vertex_of_rank, job->rank_count, error);
    if (status) return status;

    if (layout.host_count == 1)
        fputs("tutti: there is no network to measure on one host; start this with mpiexec on several\n", stderr);
    else if (cluster->vertices[0].link.rate == 0)
        fputs("tutti: the time was too short to measure rates; raise --probe-seconds\n", stderr);

    fputs("# Written by 'tutti probe'.\n", cluster_file);
    tutti_link_note *notes = tutti_allocate(layout.node_count, sizeof *notes);
    status = notes ? tutti_cluster_write(cluster, cluster_file, error) : tutti_fail_memory(error);
    if (!status) {
        annotate_shallow_buffers(&layout, notes);
        for (int node = layout.host_count; node < layout.node_count; node++)
            report_slow_hosts(cluster, &layout, node, notes);
        if (svg) draw_cluster(svg, cluster, &layout, notes);
    }

    free(notes);
    tutti_layout_free(&layout);
    return status;
}

/* On rank 0: updates the launcher's cache, and renames the hosts to `aliases`, if any. Their vertex indices stay. */
static tutti_status apply_aliases(tutti_measurement *job, const char *aliases, tutti_error *error)
{
    int host_count = tutti_job_hosts_count(job->vertex_of_rank, job->rank_count);
    if (job->cache_key && !job->settings->hosts) tutti_launcher_cache_save(&job->cluster, host_count, aliases);
    if (!aliases) return TUTTI_OK;

    tutti_cluster renamed = {};
    tutti_status status = tutti_launcher_cache_extract(&renamed, &job->cluster, host_count, aliases, error);
    tutti_cluster_free(&job->cluster);
    job->cluster = renamed;
    return status;
}

static tutti_status read_settings(tutti_settings *settings, const probe_options *options, tutti_error *error)
{
    tutti_status status = tutti_settings_read(settings, error);
    if (options->cluster_path) settings->cluster = *options->cluster_path ? options->cluster_path : nullptr;
    if (options->seconds >= 0) settings->probe_seconds = options->seconds;
    return status;
}

/* Collective. Launchers redirect standard error, so by default rank 0 shows its progress on the terminal itself. */
static tutti_status discover_with_progress(tutti_measurement *job, const probe_options *options, tutti_error *error)
{
    bool uses_terminal = job->rank == 0 && !options->shows_progress && !options->uses_cache;
    FILE *terminal = uses_terminal ? fopen("/dev/tty", "we") : nullptr;
    job->progress = options->shows_progress ? stderr : terminal;

    tutti_status status = tutti_discover_cluster(job, error);
    if (terminal) fclose(terminal);
    return status;
}

tutti_command tutti_command_probe;

int tutti_command_probe(int argc, char **argv)
{
    const struct argp parser = {.options = OPTIONS,
                                .parser = parse_option,
                                .doc = "Measure the network between the job's hosts, and write a cluster file.\v"
                                       "Example:\n  mpiexec -n 64 tutti probe -o my.conf --svg my.svg"};
    probe_options options = {.seconds = getenv("TUTTI_PROBE_SECONDS") ? -1 : DEFAULT_SECONDS};
    int rank = tutti_job_begin(&parser, argc, argv, &options);

    /* The files are opened first, so that a bad path does not waste a measurement. */
    tutti_settings settings;
    tutti_error error;
    tutti_output cluster_file = {}, svg = {};
    tutti_status status = read_settings(&settings, &options, &error);
    if (!status && rank == 0) status = tutti_output_open(&cluster_file, options.output_path, &error);
    if (!status && rank == 0 && options.svg_path) status = tutti_output_open(&svg, options.svg_path, &error);
    status = tutti_status_agree(MPI_COMM_WORLD, status, &error);

    tutti_measurement job = {
        .comm = MPI_COMM_WORLD, .settings = &settings, .is_requested = !options.uses_cache, .rank = rank};
    if (!status) status = discover_with_progress(&job, &options, &error);
    tutti_finalize_prepare();
    if (!status && tutti_job_hosts_count(job.vertex_of_rank, job.rank_count) > 1) tutti_finalize_guard();

    if (!status && cluster_file.file) status = apply_aliases(&job, options.aliases, &error);
    if (!status && cluster_file.file) status = write_results(&job, cluster_file.file, svg.file, &error);
    status = tutti_output_close(&cluster_file, status, &error);
    status = tutti_output_close(&svg, status, &error);

    tutti_cluster_free(&job.cluster);
    free(job.vertex_of_rank);
    return tutti_job_end(status, &error);
}
