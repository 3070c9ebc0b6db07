/* tutti bench: compares the native MPI, tutti and the lower bound on the job's cluster. */
#include "mpi/bench.h"
#include "common/job.h"
#include "mpi/bench_device.h"
#include "util/assertion.h"
#include "util/atomic_file.h"
#include "util/units.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <tutti/tutti.h>

enum { KEY_SIZES = 256, KEY_SECONDS, KEY_CLUSTER, KEY_ALGORITHM, KEY_SVG, KEY_JSON, KEY_DEVICE };

constexpr int MAX_SIZES = 64;

typedef struct {
    bool is_requested[TUTTI_COLLECTIVE_COUNT];
    bool has_collectives; /* some collective is requested */
    size_t sizes[MAX_SIZES];
    int size_count;
    double budget_seconds;
    const char *svg_path;
    bool prints_json, is_on_device;
} bench_options;

static const struct argp_option option_table[] = {
    {"sizes", KEY_SIZES, "SIZE,...", 0,
     "Use these sizes for the vector, or for each rank's block (default: 8B,1KiB,32KiB,1MiB)", 0},
    {"seconds", KEY_SECONDS, "SECONDS", 0, "Skip the cases that would not finish within this time (default: 40)", 0},
    {"cluster", KEY_CLUSTER, "FILE", 0, "Read this cluster file. Without one, tutti measures the network", 0},
    {"algorithm", KEY_ALGORITHM, "COLLECTIVE=NAME", 0, "Force an algorithm. Separate several with commas", 0},
    {"device", KEY_DEVICE, nullptr, 0, "Put the buffers in CUDA device memory", 0},
    {"svg", KEY_SVG, "FILE", 0, "Also plot the times", 0},
    {"json", KEY_JSON, nullptr, 0, "Print JSON, which also describes the machine, the MPI and the layout", 0},
    {},
};

/* Rounds the size up to whole doubles, and ignores a duplicate. */
static tutti_status add_size(bench_options *options, const char *text, tutti_error *error)
{
    double bytes;
    tutti_status status = tutti_quantity_parse(text, TUTTI_BYTES, &bytes, error);
    if (status) return status;
    if (bytes < 1 || bytes > 0x1p33) return tutti_fail(error, TUTTI_LIMIT, "a size must be from 1 byte to 8 GiB");

    size_t size = (size_t)ceil(bytes / sizeof(double)) * sizeof(double);
    TUTTI_ASSERT(options->size_count >= 0 && options->size_count <= MAX_SIZES);
    for (int i = 0; i < options->size_count; i++)
        if (options->sizes[i] == size) return TUTTI_OK;
    if (options->size_count >= MAX_SIZES) return tutti_fail(error, TUTTI_LIMIT, "give %d sizes at most", MAX_SIZES);

    options->sizes[options->size_count] = size;
    options->size_count++;
    return TUTTI_OK;
}

/* argp passes positional arguments after all options. One that starts with a digit continues --sizes. */
static tutti_status add_positional_argument(bench_options *options, const char *argument, tutti_error *error)
{
    if (options->size_count > 0 && isdigit((unsigned char)*argument)) return add_size(options, argument, error);

    tutti_collective collective;
    tutti_status status = tutti_collective_find(argument, &collective, error);
    if (status) return status;

    options->is_requested[collective] = true;
    options->has_collectives = true;
    return TUTTI_OK;
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    bench_options *options = state->input;
    tutti_error error;
    switch (key) {
    case KEY_SIZES:
        while (argument) {
            const char *size = strsep(&argument, ",");
            if (add_size(options, size, &error)) argp_error(state, "--sizes: %s", error.message);
        }
        return 0;
    case KEY_SECONDS:
        if (tutti_quantity_parse(argument, TUTTI_SECONDS, &options->budget_seconds, &error))
            argp_error(state, "--seconds: %s", error.message);
        return 0;
    case KEY_CLUSTER: return setenv("TUTTI_CLUSTER", argument, true) ? ENOMEM : 0;
    case KEY_ALGORITHM: return setenv("TUTTI_ALGORITHM", argument, true) ? ENOMEM : 0;
    case KEY_SVG: options->svg_path = argument; return 0;
    case KEY_JSON: options->prints_json = true; return 0;
    case KEY_DEVICE: options->is_on_device = true; return 0;
    case ARGP_KEY_ARG:
        if (add_positional_argument(options, argument, &error)) argp_error(state, "%s", error.message);
        return 0;
    case ARGP_KEY_END:
        if (options->svg_path && !strcmp(options->svg_path, "-"))
            argp_error(state, "--svg needs a file: the results go to standard output");
        return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static int compare_by_size(const void *left, const void *right)
{
    const tutti_bench_case *a = left, *b = right;
    if (a->bytes != b->bytes) return a->bytes < b->bytes ? -1 : 1;
    return (int)a->collective - (int)b->collective;
}

static int compare_by_collective(const void *left, const void *right)
{
    const tutti_bench_case *a = left, *b = right;
    if (a->collective != b->collective) return (int)a->collective - (int)b->collective;
    return compare_by_size(left, right);
}

/* By default, the collectives whose blocks all have one size are selected. */
static bool is_selected(const bench_options *options, tutti_collective collective)
{
    if (options->has_collectives) return options->is_requested[collective];
    return !tutti_collectives[collective].has_variable_blocks;
}

/* Fills `cases` and returns their number. */
static int list_cases(const bench_options *options, tutti_bench_case *cases)
{
    static const size_t default_sizes[] = {8, TUTTI_KIB, 32 * TUTTI_KIB, TUTTI_MIB};
    const size_t *sizes = options->size_count ? options->sizes : default_sizes;
    int size_count = options->size_count ? options->size_count : TUTTI_COUNT(default_sizes);

    int count = 0;
    for (tutti_collective collective = 0; collective < TUTTI_COLLECTIVE_COUNT; collective++) {
        if (!is_selected(options, collective)) continue;

        bool has_size = collective != TUTTI_BARRIER;
        for (int i = 0; i < (has_size ? size_count : 1); i++) {
            cases[count] = (tutti_bench_case){.collective = collective,
                                              .bytes = has_size ? sizes[i] : 0,
                                              .is_on_device = options->is_on_device,
                                              .reason = TUTTI_NATIVE_FORCED};
            count++;
        }
    }
    return count;
}

/* Collective. Checks the output path before any time is spent on measuring, and starts tutti and the GPU. */
static tutti_status prepare_job(const bench_options *options, int rank, tutti_error *error)
{
    tutti_status status = TUTTI_OK;
    if (rank == 0 && options->svg_path) {
        char *absolute_path = nullptr;
        status = tutti_output_check_writable(options->svg_path, &absolute_path, error);
        free(absolute_path);
    }
    status = tutti_status_agree(MPI_COMM_WORLD, status, error);
    if (!status) status = tutti_start(error);
    if (status || !options->is_on_device) return status;

    status = tutti_bench_device_open(error);
    return tutti_status_agree(MPI_COMM_WORLD, status, error);
}

static tutti_status check_values(const tutti_bench_case *cases, int count, tutti_error *error)
{
    for (const tutti_bench_case *bench_case = cases; bench_case < cases + count; bench_case++) {
        if (!tutti_bench_has_wrong_values(bench_case)) continue;

        bool is_tutti_wrong = bench_case->has_wrong_values[TUTTI_BENCH_TUTTI] && tutti_bench_is_handled(bench_case);
        return tutti_fail(error, TUTTI_INACCURATE, "%s gave wrong values for %s of %zu bytes",
                          is_tutti_wrong ? "tutti" : "the native MPI", tutti_collectives[bench_case->collective].name,
                          bench_case->bytes);
    }
    return TUTTI_OK;
}

/* Wrong values take precedence over a failure to write the results. */
static tutti_status write_results(const bench_options *options, const tutti_bench_case *cases, int count,
                                  tutti_error *error)
{
    tutti_status status = TUTTI_OK;
    if (options->prints_json)
        status = tutti_bench_print_json(cases, count, error);
    else
        tutti_bench_print_table(cases, count);
    if (!status && options->svg_path) status = tutti_bench_draw(options->svg_path, cases, count, error);

    tutti_status values_status = check_values(cases, count, error);
    return values_status ? values_status : status;
}

tutti_command tutti_command_bench;

int tutti_command_bench(int argc, char **argv)
{
    const struct argp parser = {
        option_table, parse_option, "[COLLECTIVE...]",
        .doc = "Time the collectives of the native MPI and of tutti, and check every value. The floor is the least "
               "time that the links allow. The TUTTI_* settings apply.\v"
               "Example:\n  mpiexec -n 64 tutti bench allreduce bcast --sizes 1KiB,4MiB --svg bench.svg"};
    bench_options options = {.budget_seconds = 40};
    int rank = tutti_job_begin(&parser, argc, argv, &options);

    static tutti_bench_case cases[TUTTI_COLLECTIVE_COUNT * MAX_SIZES];
    int count = list_cases(&options, cases);
    double deadline = tutti_now() + options.budget_seconds;

    tutti_error error;
    tutti_status status = prepare_job(&options, rank, &error);

    /* Small cases run first, so that the large ones get their unused time. */
    qsort(cases, count, sizeof *cases, compare_by_size);
    if (!status) status = tutti_bench_measure(cases, count, deadline, &error);

    qsort(cases, count, sizeof *cases, compare_by_collective);
    if (!status && rank == 0) status = write_results(&options, cases, count, &error);
    return tutti_job_end(status, &error);
}
