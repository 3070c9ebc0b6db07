/* Parses the shared options of a product of two files, and runs it. */
#include "coded/file_product.h"

#include "coded/math/code.h"
#include "common/job.h"
#include "util/units.h"

#include <string.h>

enum { OPTION_CODE = 0x100, OPTION_STALL, OPTION_TOLERANCE };
constexpr double MAX_STALL_SECONDS = 86400;

double tutti_option_parse_number(struct argp_state *state, const char *option, const char *text)
{
    double value = 0;
    tutti_error error;
    if (tutti_quantity_parse(text, TUTTI_NUMBER, &value, &error) || !value)
        argp_error(state, "--%s takes a number above zero, not '%.60s'", option, text);
    return value;
}

int tutti_option_parse_count(struct argp_state *state, const char *option, const char *text, int min, int max)
{
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < min || value > max)
        argp_error(state, "--%s takes a whole number from %d to %d, not '%.60s'", option, min, max, text);
    return (int)value;
}

void tutti_option_parse_split(struct argp_state *state, const char *text, int split[3])
{
    const char *cursor = text;
    for (int i = 0; i < 3; i++) {
        char *end;
        long value = strtol(cursor, &end, 10);
        char separator = i < 2 ? ',' : '\0';
        if (value < 1 || value > TUTTI_MAX_WORKERS || *end != separator)
            argp_error(state, "--split takes three numbers from 1 to %d, such as 2,1,4, not '%.60s'", TUTTI_MAX_WORKERS,
                       text);

        split[i] = (int)value;
        cursor = end + 1;
    }
}

/* Parses RANKS:SECONDS, and sets `job->stall_seconds` if RANKS includes this rank. */
static void parse_stall(struct argp_state *state, const char *text, tutti_file_product *job)
{
    int rank, rank_count;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);

    const char *colon = strchr(text, ':');
    double seconds = 0;
    if (!colon || tutti_quantity_parse(colon + 1, TUTTI_SECONDS, &seconds, nullptr) || seconds > MAX_STALL_SECONDS)
        argp_error(state, "--stall takes RANKS:SECONDS, such as 2,5-7:1.5, for a day at most, not '%.60s'", text);

    const char *cursor = text;
    while (cursor <= colon) {
        char *end;
        long first_rank = strtol(cursor, &end, 10);
        long last_rank = first_rank;
        if (*end == '-') last_rank = strtol(end + 1, &end, 10);

        bool has_separator = *end == ',' || *end == ':';
        if (!has_separator || first_rank < 1 || last_rank < first_rank || last_rank >= rank_count)
            argp_error(state, "--stall %.60s: only workers can stall; rank 0 is the root, and this job has %d rank%s",
                       text, rank_count, rank_count == 1 ? "" : "s");

        if (first_rank <= rank && rank <= last_rank) job->stall_seconds = seconds;
        cursor = end + 1;
    }
}

bool tutti_report_would_corrupt_output([[maybe_unused]] const char *path)
{
#if defined OMPI_MAJOR_VERSION && OMPI_MAJOR_VERSION >= 5
    return !strcmp(path, "-") || !strcmp(path, "/dev/stdout");
#else
    return false;
#endif
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    tutti_file_product *job = state->input;
    switch (key) {
    case 'o': job->output = text; break;
    case 'q': job->is_quiet = true; break;
    case OPTION_CODE: job->code = text; break;
    case OPTION_STALL: parse_stall(state, text, job); break;
    case OPTION_TOLERANCE: job->tolerance = tutti_option_parse_number(state, "tolerance", text); break;
    case ARGP_KEY_ARG:
        if (job->inputs[1]) argp_error(state, "'%.60s' is one file too many; name the output with -o", text);
        job->inputs[job->inputs[0] != nullptr] = text;
        break;
    case ARGP_KEY_END:
        if (!job->inputs[1] || !job->output) argp_error(state, "two input files and -o FILE are needed");
        if (job->output && tutti_report_would_corrupt_output(job->output)) job->is_quiet = true;
        break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_option shared_options[] = {
    {"output", 'o', "FILE", 0, "Write the product to this .npy file, or in Matrix Market format to this .mtx file", 0},
    {"code", OPTION_CODE, "NAME", 0, "Use this code from the list below", 0},
    {"tolerance", OPTION_TOLERANCE, "ERROR", 0,
     "Limit each entry's error to this multiple of that entry of |A| |B| (default: 1e-10, or 1e-3 for float32)", 0},
    {"stall", OPTION_STALL, "RANKS:SECONDS", 0,
     "For a test, make these workers (such as 2,5-7) sleep when the product starts", 0},
    {"quiet", 'q', nullptr, 0, "Show no progress and no report", 0},
    {},
};

const struct argp tutti_file_product_parser = {.options = shared_options, .parser = parse_option};

/* Promotes types as NumPy does, but single precision becomes double if the tolerance or the code requires it. */
static tutti_element get_common_element(const tutti_file_product *job)
{
    constexpr double min_single_tolerance = 1e-5;
    tutti_element a = job->a.matrix.element;
    tutti_element b = job->b.matrix.element;
    if (tutti_element_is_exact(a) && a == b) return a;

    bool is_single = tutti_element_is_single(a) && tutti_element_is_single(b);
    if (job->tolerance && job->tolerance < min_single_tolerance) is_single = false;
    if (job->code && !strcasecmp(job->code, "unified")) is_single = false;
    if (tutti_element_get_part_count(a) == 1 && tutti_element_get_part_count(b) == 1)
        return is_single ? TUTTI_FLOAT : TUTTI_REAL;
    return is_single ? TUTTI_FLOAT_COMPLEX : TUTTI_COMPLEX;
}

tutti_status tutti_file_product_read(tutti_file_product *job, tutti_error *error)
{
    tutti_matrix *a = &job->a.matrix;
    tutti_matrix *b = &job->b.matrix;
    bool is_galois = job->code && !strcasecmp(job->code, "walsh");
    tutti_array_source left = {.name = job->inputs[0], .is_galois = is_galois, .allows_sparse = job->allows_sparse};
    tutti_status status = tutti_array_load(&job->a, left, error);
    if (!status)
        status = tutti_array_load(&job->b, (tutti_array_source){.name = job->inputs[1], .is_galois = is_galois}, error);
    if (status) return status;

    if (job->a.is_vector)
        *a = (tutti_matrix){a->element, 1, a->rows, a->data}; /* as in NumPy, it is a row on the left */
    if (a->columns != b->rows)
        return tutti_fail(error, TUTTI_INVALID, "the shapes do not match: %s is %zu x %zu, but %s is %zu x %zu",
                          job->inputs[0], a->rows, a->columns, job->inputs[1], b->rows, b->columns);

    tutti_element element = get_common_element(job);
    status = tutti_array_promote(&job->a, element, error);
    if (!status) status = tutti_array_promote(&job->b, element, error);
    if (status) return status;

    job->c = (tutti_array){{element, a->rows, b->columns, nullptr}, .is_vector = job->a.is_vector || job->b.is_vector};
    if (job->a.is_vector) job->c.matrix = (tutti_matrix){element, b->columns, 1, nullptr};
    return tutti_array_allocate(&job->c, "the product", tutti_array_get_max_bytes(), error);
}

void tutti_file_product_free(tutti_file_product *job)
{
    tutti_array_free(&job->a);
    tutti_array_free(&job->b);
    tutti_array_free(&job->c);
}

tutti_status tutti_file_product_apply(tutti_team *team, const tutti_file_product *job,
                                      const tutti_operator_options *options, tutti_error *error)
{
    tutti_operator *a;
    tutti_status status = job->a.sparse.row_starts
                              ? tutti_operator_create_sparse(team, &job->a.sparse, options, &a, error)
                              : tutti_operator_create(team, &job->a.matrix, options, &a, error);
    if (!status) status = tutti_operator_apply(a, job->b.matrix.data, job->c.matrix.data, job->b.matrix.columns, error);
    tutti_operator_free(a);
    return status;
}

static void print_late_ranks(const tutti_progress *progress)
{
    bool has_late_rank = false;
    for (int rank = 1; rank <= progress->workers; rank++) {
        if (!progress->late[rank]) continue;
        fprintf(stderr, has_late_rank ? ", %d" : "late ranks: %d", rank);
        has_late_rank = true;
    }
    fputs(has_late_rank ? "\n" : "no rank late\n", stderr);
}

static void print_progress(void *context, const tutti_progress *progress)
{
    if (((const tutti_file_product *)context)->is_quiet) return;
    if (progress->handed_out < 1)
        fprintf(stderr, "%4.0f s: %.0f%% of an operand handed out; ", progress->seconds, 100 * progress->handed_out);
    else
        fprintf(stderr, "%4.0f s: %d of %d blocks in; ", progress->seconds, progress->received, progress->needed);
    print_late_ranks(progress);
}

/* The team's `pace` callback. It delays the first chunk of each product. */
static double get_stall_seconds(void *context, long, int chunk, double)
{
    const tutti_file_product *job = context;
    return chunk == 0 ? job->stall_seconds : 0;
}

static void print_report(const tutti_file_product *job, const tutti_progress *progress)
{
    fprintf(stderr, "wrote %s: %zu x %zu, multiplied in %s with the code %s", job->output, job->a.matrix.rows,
            job->b.matrix.columns, tutti_quantity_format(progress->seconds, TUTTI_SECONDS).text, progress->code);
    if (progress->split[0])
        fprintf(stderr, ", split %d,%d,%d", progress->split[0], progress->split[1], progress->split[2]);
    fprintf(stderr, "\n%d worker%s, storage %.2f, sure to survive %d stalled; %d blocks in, %d needed; ",
            progress->workers, progress->workers == 1 ? "" : "s", progress->storage, progress->survives,
            progress->received, progress->needed);
    if (progress->lost) fprintf(stderr, "%d lost; ", progress->lost);
    print_late_ranks(progress);
}

int tutti_file_product_run(tutti_file_product *job, tutti_file_multiply *multiply, void *context)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    tutti_error error;
    tutti_team *team;
    tutti_status status =
        tutti_team_create(MPI_COMM_WORLD, &(tutti_team_options){print_progress, get_stall_seconds, job}, &team, &error);
    if (status) return tutti_job_end(status, &error);

    if (!rank) {
        status = tutti_array_check_output_path(job->output, &error);
        if (!status) status = tutti_file_product_read(job, &error);
        if (!status) status = multiply(team, job, context, &error);
        if (!status) status = tutti_array_save(&job->c, job->output, &error);
        if (!status && !job->is_quiet) print_report(job, tutti_team_progress(team));
        tutti_file_product_free(job);
    }

    int exit_code = tutti_command_exit(status, &error);
    tutti_team_free(team);
    tutti_end_if_lost(exit_code);
    tutti_job_finalize();
    return exit_code;
}
