/* tutti place: turns recorded traffic into a host file. */
#include "common/command.h"
#include "launch/launcher_formats.h"
#include "launch/memory_file.h"
#include "launch/slots.h"
#include "mapping/map.h"
#include "topology/launcher_cache.h"
#include "util/atomic_file.h"
#include "util/settings.h"
#include "util/text.h"
#include "util/units.h"

#include <argp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
    const char *recording, *cluster, *hosts, *output;
    int slots;
} place_options;

static const struct argp_option option_table[] = {
    {"cluster", 'c', "CONF", 0, "Read this cluster file (default: the cached measurement)", 0},
    {"output", 'o', "HOSTFILE", 0, "Write a host name for each rank to this file", 0},
    {"slots", 's', "N", 0, "Put at most N ranks on each host (default: as recorded, or else 1)", 0},
    {"hosts", 'H', "HOSTLIST", 0, "Use these hosts (default: the recorded ones, or with --slots all of CONF)", 0},
    {},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    place_options *options = state->input;
    char *end;
    switch (key) {
    case 'c': options->cluster = text; return 0;
    case 'o': options->output = text; return 0;
    case 'H': options->hosts = text; return 0;
    case 's': {
        long slots = strtol(text, &end, 10);
        if (*end || slots < 1 || slots > TUTTI_MAX_SLOTS)
            argp_error(state, "--slots must be a whole number from 1 to %d, not '%s'", TUTTI_MAX_SLOTS, text);
        options->slots = (int)slots;
        return 0;
    }
    case ARGP_KEY_ARG:
        if (options->recording) argp_error(state, "give only one recording");
        options->recording = text;
        return 0;
    case ARGP_KEY_END:
        if (!options->recording || !options->output) argp_error(state, "a recording and -o are both needed");
        return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static bool is_same_file(const char *path, const char *other)
{
    struct stat a, b;
    return other && !stat(path, &a) && !stat(other, &b) && S_ISREG(a.st_mode) && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static tutti_status check_output_path(const place_options *options, tutti_error *error)
{
    if (!is_same_file(options->output, options->recording) && !is_same_file(options->output, options->cluster))
        return TUTTI_OK;
    return tutti_fail(error, TUTTI_INVALID, "-o %s would overwrite an input", options->output);
}

static void print_load(FILE *out, const char *title, tutti_bottleneck load, const tutti_cluster *cluster,
                       const tutti_layout *layout)
{
    const tutti_node *node = &layout->node[load.node];
    fprintf(out, "%-24s", title);
    if (load.seconds == 0)
        fputs("no traffic between hosts\n", out);
    else
        fprintf(out, "%s %s %s at %s: %s\n", tutti_quantity_format(load.bytes, TUTTI_BYTES).text,
                load.is_downward ? "into" : "out of", cluster->vertices[node->vertex].name,
                tutti_quantity_format(node->link.rate, TUTTI_RATE).text,
                tutti_quantity_format(load.seconds, TUTTI_SECONDS).text);
}

static void print_loads(FILE *out, const tutti_cluster *cluster, const tutti_slots *slots, int rank_count,
                        tutti_bottleneck before, tutti_bottleneck after)
{
    const tutti_layout *layout = &slots->layout;
    if (*slots->note.message) fprintf(out, "Note: %s.\n", slots->note.message);
    fprintf(out, "%d ranks, %d slots on %d hosts. Predicted load of the busiest link:\n", rank_count,
            layout->rank_count, layout->host_count);
    print_load(out, slots->is_as_recorded ? "  before (as recorded)" : "  before (in order)", before, cluster, layout);
    print_load(out, "  after", after, cluster, layout);
    if (!tutti_map_is_worthwhile(before, after, 0))
        fputs("The placement is already good: moving ranks would gain little or nothing.\n", out);
}

/* `options` has the launcher and the options that place the ranks. It is freed. */
static void print_command(FILE *out, const char *title, tutti_argument_list *options, int rank_count)
{
    tutti_argument_list_add(options, "-n");
    tutti_argument_list_add(options, "%d", rank_count);
    tutti_argument_list_append(options, (char *[]){"tutti", "run", "PROGRAM", nullptr});

    fprintf(out, "  %-10s", title);
    tutti_command_print(options, out);
    tutti_argument_list_free(options);
}

/* Inside a Slurm job, Hydra does not follow a file's order. */
static void print_commands(FILE *out, char *path, tutti_placement placement)
{
    bool is_blocked = tutti_placement_count_first_round(placement) == placement.rank_count;
    bool uses_machinefile = is_blocked && !getenv("SLURM_JOB_ID");
    fputs("Start the program with:\n  tutti launch --keep-order --hostfile ", out);
    tutti_text_quote(out, path);
    fprintf(out, " PROGRAM\nor by hand%s:\n", uses_machinefile ? "" : " (MPICH has -rankmap since 4.1)");
    const char *plugin = tutti_slurm_plugin_get(tutti_build_launcher_kind);
    if (!strcmp(plugin, "pmi2") && placement.host_count < placement.rank_count)
        fputs("  (Under srun before Slurm 24.05, MPICH's ranks then use no shared memory.)\n", out);

    tutti_argument_list options = {};
    tutti_argument_list_append(&options, (char *[]){"mpiexec", "--hostfile", path, "--map-by", "seq", nullptr});
    print_command(out, "Open MPI", &options, placement.rank_count);

    tutti_argument_list_add(&options, "mpiexec");
    if (uses_machinefile)
        tutti_argument_list_append(&options, (char *[]){"-machinefile", path, nullptr});
    else
        tutti_placement_add_rankmap(placement, &options);
    print_command(out, "MPICH", &options, placement.rank_count);

    tutti_argument_list_add(&options, "srun");
    if (*plugin) tutti_argument_list_add(&options, "--mpi=%s", plugin);
    tutti_argument_list_add(&options, "--nodelist=%s%s", strchr(path, '/') ? "" : "./", path); /* a file has a slash */
    tutti_argument_list_add(&options, "--distribution=arbitrary");
    print_command(out, "Slurm", &options, placement.rank_count);
}

static int compare_names(const void *left, const void *right)
{
    return strverscmp(*(const char *const *)left, *(const char *const *)right);
}

/* Numbers the hosts in use in Slurm's order, which is that of their names. `names` has an entry for every host of the
 * layout, and `host_of` for every rank. */
static tutti_placement create_placement(const tutti_cluster *cluster, const tutti_slots *slots, int rank_count,
                                        const char **names, int *host_of)
{
    const tutti_layout *layout = &slots->layout;
    TUTTI_AUTO_FREE int *is_used = tutti_allocate_integers(layout->host_count);
    for (int rank = 0; rank < rank_count; rank++) is_used[slots->host_of[rank]] = true;

    int host_count = 0;
    for (int host = 0; host < layout->host_count; host++)
        if (is_used[host]) names[host_count++] = cluster->vertices[layout->node[host].host_vertex].name;
    qsort(names, host_count, sizeof *names, compare_names);

    for (int rank = 0; rank < rank_count; rank++) {
        const char *name = cluster->vertices[layout->node[slots->host_of[rank]].host_vertex].name;
        host_of[rank] = (int)((const char **)bsearch(&name, names, host_count, sizeof *names, compare_names) - names);
    }
    return (tutti_placement){names, host_count, host_of, rank_count};
}

static tutti_status read_cluster(const place_options *options, tutti_cluster *cluster, tutti_error *error)
{
    if (options->cluster) return tutti_cluster_read(cluster, options->cluster, error);
    tutti_launcher_cache_load(cluster);
    if (cluster->vertex_count) return TUTTI_OK;
    return tutti_fail(error, TUTTI_INVALID,
                      "no measurement of the network is kept; give --cluster, or run 'tutti probe' on the hosts first");
}

static tutti_status place_ranks(const place_options *options, const tutti_cluster *cluster,
                                const tutti_traffic_graph *graph, tutti_slots *slots, tutti_error *error)
{
    tutti_mapping problem = {.graph = graph, .slots = &slots->layout};
    tutti_bottleneck before = {}, after = {};
    tutti_output output;
    tutti_status status = tutti_output_open(&output, options->output, error);
    bool is_piped = output.file == stdout;
    if (!status) status = tutti_map_evaluate(problem, slots->host_of, &before, error);
    if (!status) status = tutti_map_improve(problem, slots->host_of, error);
    if (!status) status = tutti_map_evaluate(problem, slots->host_of, &after, error);

    TUTTI_AUTO_FREE const char **names = tutti_require_memory(tutti_allocate(slots->layout.host_count, sizeof *names));
    TUTTI_AUTO_FREE int *host_of = tutti_allocate_integers(graph->rank_count);
    tutti_placement placement = create_placement(cluster, slots, graph->rank_count, names, host_of);
    if (!status) tutti_placement_write_ranks(placement, nullptr, output.file);
    status = tutti_output_close(&output, status, error);
    if (status) return status;

    FILE *out = is_piped ? stderr : stdout;
    print_loads(out, cluster, slots, graph->rank_count, before, after);
    print_commands(out, is_piped ? "HOSTFILE" : (char *)options->output, placement);
    return TUTTI_OK;
}

tutti_command tutti_command_place;

int tutti_command_place(int argc, char **argv)
{
    const struct argp parser = {.options = option_table,
                                .parser = parse_option,
                                .args_doc = "FILE -o HOSTFILE",
                                .doc = "Map ranks to hosts so that the busiest link takes the least time. "
                                       "FILE is a Matrix Market file of the bytes between ranks.\v"
                                       "Example:\n  mpiexec -n 64 tutti run --record traffic.mtx ./app\n"
                                       "  tutti place traffic.mtx -o hosts.txt"};
    tutti_settings settings;
    place_options options = {.cluster = tutti_settings_read(&settings, nullptr) ? nullptr : settings.cluster};
    argp_parse(&parser, argc, argv, 0, nullptr, &options);

    tutti_error error;
    tutti_cluster cluster = {};
    tutti_recording recording = {};
    tutti_slots slots = {};
    tutti_status status = check_output_path(&options, &error);
    if (!status) status = read_cluster(&options, &cluster, &error);
    if (!status) status = tutti_recording_read(&recording, options.recording, &error);
    if (!status) status = tutti_slots_create(&slots, &cluster, &recording, options.hosts, options.slots, &error);
    if (!status && !options.cluster && *slots.note.message && !options.hosts && !options.slots)
        status = tutti_fail(&error, TUTTI_INVALID, "the kept measurement lacks hosts of %s; give --cluster, or --hosts",
                            options.recording);
    if (!status) status = place_ranks(&options, &cluster, &recording.graph, &slots, &error);

    tutti_slots_free(&slots);
    tutti_recording_free(&recording);
    tutti_cluster_free(&cluster);
    return tutti_command_exit(status, &error);
}
