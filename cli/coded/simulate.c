/* tutti simulate: what each code costs and saves under stragglers, as tables and plots. */
#include "coded/file_product.h"
#include "coded/math/matmul_selection.h"
#include "coded/math/scheme.h"
#include "coded/math/straggler_model.h"
#include "coded/tradeoff.h"
#include "common/command.h"
#include "common/plot.h"
#include "util/atomic_file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

tutti_command tutti_command_simulate;

enum { OPTION_STORAGE = 0x200, OPTION_RATE, OPTION_MODEL, OPTION_TRIALS, OPTION_STRAGGLERS, OPTION_SPLIT, OPTION_SVG };

constexpr int MAX_SCHEME_COUNT = 8;
constexpr int MAX_POINT_COUNT = 16;
constexpr int MAX_TRIAL_COUNT = 1000000;
constexpr size_t MATRIX_SIZE = 8192; /* rows and columns of the simulated operands */

typedef struct {
    int worker_count, trial_count, stragglers, split[3];
    double storage;
    tutti_delay_model model;
    const char *svg_path;
} simulation_options;

typedef struct {
    double storage, closed_form;
    tutti_delay_sample simulated;
    int survives;
} code_result;

typedef struct {
    double x[MAX_POINT_COUNT], y[MAX_POINT_COUNT], closed_form[MAX_POINT_COUNT];
    int count;
} plot_curve;

/* Work stealing can beat neither an MDS code nor the slowest worker's uncopied chunks, so its form is a lower bound. */
static double compute_closed_form(const simulation_options *options, const tutti_scheme *scheme, const tutti_code *code,
                                  const code_result *row)
{
    int worker_count = options->worker_count;
    if (!code->encode && code->chunk_count == 1)
        return tutti_delay_predict_replication(options->model, code->source_count, worker_count / code->source_count,
                                               row->storage);

    double partial = tutti_delay_predict_partial_work(options->model, row->storage, 1 + row->simulated.overhead);
    if (scheme->build != tutti_build_steal || row->storage >= 2) return partial;
    return fmax(partial,
                tutti_delay_predict_order_statistic(options->model, worker_count, worker_count, 2 - row->storage));
}

static tutti_status evaluate_scheme(const simulation_options *options, const tutti_scheme *scheme, double storage,
                                    code_result *row, tutti_error *error)
{
    tutti_matrix shape = {scheme->build == tutti_build_walsh ? TUTTI_GF65536 : TUTTI_REAL, MATRIX_SIZE, MATRIX_SIZE,
                          nullptr};
    tutti_code code;
    tutti_status status = tutti_scheme_build(scheme, &shape, options->worker_count, storage, &code, error);
    if (status) return status;

    *row = (code_result){.storage = (double)tutti_code_get_block_count(&code) / code.source_count,
                         .survives = code.spare_worker_count};
    if (tutti_delay_simulate(options->model, &code, (double)options->worker_count / code.source_count,
                             options->trial_count, &row->simulated))
        status = tutti_fail_memory(error);
    row->closed_form = compute_closed_form(options, scheme, &code, row);
    tutti_code_free(&code);
    return status;
}

static void print_result(const char *name, code_result row)
{
    printf("%-17s %7.2f %8d %8.1f%% %11.2f %9.2f\n", name, row.storage, row.survives, 100 * row.simulated.overhead,
           row.closed_form, row.simulated.delay);
}

/* The classic scheme, for comparison: one block for each worker, so that partial work is lost. */
static tutti_status print_whole_share_code(const simulation_options *options, tutti_error *error)
{
    int worker_count = options->worker_count;
    int threshold = (int)ceil(worker_count / (options->storage * TUTTI_STORAGE_SLACK));
    double load = (double)worker_count / threshold;
    tutti_code code = {.worker_count = worker_count, .chunk_count = 1, .source_count = threshold};
    tutti_delay_sample sample;
    bool is_out_of_memory =
        tutti_build_mds(&code) || tutti_delay_simulate(options->model, &code, load, options->trial_count, &sample);
    if (!is_out_of_memory)
        print_result("mds, whole shares",
                     (code_result){load,
                                   tutti_delay_predict_order_statistic(options->model, worker_count, threshold, load),
                                   sample, code.spare_worker_count});
    tutti_code_free(&code);
    return is_out_of_memory ? tutti_fail_memory(error) : TUTTI_OK;
}

static tutti_status print_vector_codes(const simulation_options *options, tutti_error *error)
{
    printf("Matrix-vector products\n%-17s %7s %8s %9s %11s %9s\n", "code", "storage", "survives", "overhead",
           "closed form", "simulated");
    for (const tutti_scheme *scheme = tutti_schemes; scheme < tutti_schemes + tutti_scheme_count; scheme++) {
        code_result row;
        double storage =
            scheme->partitioning == TUTTI_PARTITION_REPLICATED ? fmax(2, options->storage) : options->storage;
        tutti_status status = evaluate_scheme(options, scheme, storage, &row, error);
        if (status == TUTTI_INVALID)
            printf("%-17s %s\n", scheme->name, error->message);
        else if (status)
            return status;
        else
            print_result(scheme->name, row);
    }

    tutti_status status = print_whole_share_code(options, error);
    puts("Storage: what all workers hold, over the matrix. Overhead: blocks received beyond the sources (median).\n"
         "Closed forms with spare chunks are limits for many workers; that of steal is a lower bound.\n");
    return status;
}

/* Prints the row of a code for square matrices, with loads in units of one matrix. Unless `curve` is nullptr, it also
 * sets the point at `curve->count` to the threshold and the returned load. */
static tutti_status print_product_code(const simulation_options *options, const char *name, tutti_split split,
                                       plot_curve *curve, tutti_error *error)
{
    tutti_product_request request = {MATRIX_SIZE,
                                     MATRIX_SIZE,
                                     MATRIX_SIZE,
                                     TUTTI_INTEGER,
                                     .bound = UINT32_MAX / 2,
                                     .worker_count = options->worker_count,
                                     .straggler_count = options->stragglers,
                                     .name = name,
                                     .split = split};
    tutti_bilinear code = {};
    if (tutti_bilinear_choose(&request, &code, error)) {
        printf("%-11s %s\n", name, error->message);
        return TUTTI_OK;
    }

    split = code.split;
    int used_count;
    int threshold = code.scheme->get_threshold(split, options->worker_count, &used_count);
    double load = (double)options->worker_count / (split.a * split.p * split.b);
    double storage = 1.0 / (split.a * split.p) + 1.0 / (split.p * split.b);
    double returned_load = (double)threshold / (split.a * split.b);

    tutti_delay_sample sample;
    tutti_status status = tutti_bilinear_build(&code);
    if (!status) status = tutti_delay_simulate(options->model, &code.product, load, options->trial_count, &sample);
    tutti_bilinear_free(&code);
    if (status) return tutti_fail_memory(error);

    printf("%-11s %3d,%3d,%3d %9d %8.3f %7.2f %8.2f %11.2f %9.2f\n", name, split.a, split.p, split.b, threshold,
           storage, used_count * storage, returned_load,
           tutti_delay_predict_order_statistic(options->model, used_count, threshold, load), sample.delay);
    if (curve) {
        curve->x[curve->count] = threshold;
        curve->y[curve->count] = returned_load;
    }
    return TUTTI_OK;
}

/* Returns into how many parts each operand is split for PolyDot's curve. With p = 1, the code needs the square of that
 * many workers. An even count is preferred, since it has more divisors. */
static int choose_part_count(int worker_count)
{
    int part_count = 2;
    for (int candidate = 3; candidate * candidate <= worker_count; candidate++)
        if (candidate % 2 == 0 || part_count == 2) part_count = candidate;
    return part_count;
}

static tutti_status print_product_codes(const simulation_options *options, plot_curve *polydot_curve,
                                        tutti_error *error)
{
    printf("Matrix products\n%-11s %11s %9s %8s %7s %8s %11s %9s\n", "code", "a,  p,  b", "threshold", "storage",
           "sent", "returned", "closed form", "simulated");
    tutti_split split = {options->split[0], options->split[1], options->split[2]};
    tutti_status status = TUTTI_OK;
    for (int i = 0; !status && i < TUTTI_PRODUCT_SCHEME_COUNT; i++)
        status = print_product_code(options, tutti_product_schemes[i].name, split, nullptr, error);

    int part_count = choose_part_count(options->worker_count);
    printf("\nPolyDot's trade between threshold and communication, with 1/%d of each operand on a worker\n",
           part_count);
    simulation_options without_stragglers = *options;
    without_stragglers.stragglers = TUTTI_NO_STRAGGLERS;
    for (int p = part_count; !status && p >= 1; p--) {
        if (part_count % p) continue;
        polydot_curve->x[polydot_curve->count] = NAN;
        polydot_curve->y[polydot_curve->count] = NAN;
        split = (tutti_split){part_count / p, p, part_count / p};
        status = print_product_code(&without_stragglers, "polydot", split, polydot_curve, error);
        polydot_curve->count++;
    }

    puts("For square matrices, in units of one: storage on each worker, all that the root sends, and what it needs "
         "back.\n"
         "The product code's threshold and closed form are its worst case. Packed is split for results below 2^31.");
    return status;
}

static tutti_status compute_curve(const simulation_options *options, const tutti_scheme *scheme, plot_curve *curve,
                                  tutti_error *error)
{
    static const double storages[] = {1, 1.09, 1.17, 1.25, 1.33, 1.5, 1.75, 2, 2.5, 3};
    for (int i = 0; i < TUTTI_COUNT(storages); i++) {
        code_result row;
        tutti_status status = evaluate_scheme(options, scheme, storages[i], &row, error);
        if (status == TUTTI_INVALID) continue;
        if (status) return status;
        if (curve->count > 0 && row.storage == curve->x[curve->count - 1]) continue;

        curve->x[curve->count] = row.storage;
        curve->y[curve->count] = row.simulated.delay;
        curve->closed_form[curve->count] = row.closed_form;
        curve->count++;
    }
    return TUTTI_OK;
}

static tutti_status write_plots(const simulation_options *options, const plot_curve *polydot_curve, tutti_error *error)
{
    plot_curve curves[MAX_SCHEME_COUNT] = {};
    tutti_series series[2 * MAX_SCHEME_COUNT];
    int count = 0;
    for (int i = 0; i < MIN(tutti_scheme_count, MAX_SCHEME_COUNT); i++) {
        if (tutti_schemes[i].build == tutti_build_walsh) continue; /* the same curve as mds */
        tutti_status status = compute_curve(options, &tutti_schemes[i], &curves[i], error);
        if (status) return status;
        series[count] =
            (tutti_series){tutti_schemes[i].name, curves[i].x, curves[i].y, curves[i].count, count / 2, false};
        series[count + 1] =
            (tutti_series){nullptr, curves[i].x, curves[i].closed_form, curves[i].count, count / 2, true};
        count += 2;
    }

    char title[128];
    snprintf(title, sizeof title, "Delay of a matrix-vector product on %d workers: simulated, and closed form (dashed)",
             options->worker_count);
    tutti_tradeoff_curves tradeoff_curves;
    const tutti_plot plots[] = {
        {title,
         {"storage over the size of the matrix", TUTTI_NUMBER, false},
         {"mean delay over one uncoded share", TUTTI_NUMBER, false},
         series,
         count},
        {"PolyDot at equal storage",
         {"recovery threshold", TUTTI_NUMBER, false},
         {"returned over the size of the product", TUTTI_NUMBER, false},
         &(tutti_series){"polydot", polydot_curve->x, polydot_curve->y, polydot_curve->count, 0, false},
         1},
        tutti_tradeoff_create_plot(options->model, options->worker_count, options->storage, &tradeoff_curves),
    };
    return tutti_plot_write(options->svg_path, plots, TUTTI_COUNT(plots), error);
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    simulation_options *options = state->input;
    switch (key) {
    case 'n': options->worker_count = tutti_option_parse_count(state, "workers", text, 2, TUTTI_MAX_WORKERS); break;
    case OPTION_TRIALS:
        options->trial_count = tutti_option_parse_count(state, "trials", text, 1, MAX_TRIAL_COUNT);
        break;
    case OPTION_RATE: options->model.rate = tutti_option_parse_number(state, "rate", text); break;
    case OPTION_SPLIT: tutti_option_parse_split(state, text, options->split); break;
    case OPTION_SVG: options->svg_path = text; break;
    case OPTION_STORAGE:
        options->storage = tutti_option_parse_number(state, "storage", text);
        if (options->storage < 1 || options->storage > TUTTI_MAX_STORAGE)
            argp_error(state, "--storage takes a factor from 1 to %g, not '%.60s'", TUTTI_MAX_STORAGE, text);
        break;
    case OPTION_STRAGGLERS:
        options->stragglers = tutti_option_parse_count(state, "stragglers", text, 0, TUTTI_MAX_WORKERS - 1);
        if (!options->stragglers) options->stragglers = TUTTI_NO_STRAGGLERS;
        break;
    case OPTION_MODEL:
        options->model.is_multiplicative = !strcasecmp(text, "rate");
        if (!options->model.is_multiplicative && strcasecmp(text, "start") != 0)
            argp_error(state, "--model takes start or rate, not '%.60s'", text);
        break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

int tutti_command_simulate(int argc, char **argv)
{
    static const struct argp_option option_table[] = {
        {"workers", 'n', "N", 0, "Simulate N workers (default: 12)", 0},
        {"storage", OPTION_STORAGE, "FACTOR", 0,
         "Give the codes for vectors this multiple of the matrix's size (default: 1.33)", 0},
        {"model", OPTION_MODEL, "start|rate", 0,
         "Let a load w take the time E + w ('start') or w (1 + E) ('rate'), where E is exponentially distributed "
         "(default: start)",
         0},
        {"rate", OPTION_RATE, "MU", 0, "Give E the mean 1/MU, so that a larger MU means shorter delays (default: 1)",
         0},
        {"stragglers", OPTION_STRAGGLERS, "S", 0, "Make the codes for matrices survive S stalled workers (default: 1)",
         0},
        {"split", OPTION_SPLIT, "a,p,b", 0, "Use this split in the codes for matrices (default: each one's fastest)",
         0},
        {"trials", OPTION_TRIALS, "N", 0, "Simulate N products for each figure (default: 2000)", 0},
        {"svg", OPTION_SVG, "FILE", 0,
         "Also plot delay against storage, and the trade-offs of PolyDot and the unified scheme", 0},
        {},
    };
    const struct argp parser = {
        .options = option_table,
        .parser = parse_option,
        .doc = "Compare the codes' storage and delay when workers take a random time. This command needs no MPI job.\v"
               "Example:\n  tutti simulate --workers 48 --storage 1.5 --rate 4 --svg codes.svg",
    };

    simulation_options options = {.worker_count = 12, .trial_count = 2000, .storage = 4.0 / 3, .model.rate = 1};
    argp_parse(&parser, argc, argv, 0, nullptr, &options);
    printf("%d workers, on which a load w takes %s, with E exponential of rate %g; %d trials.\n"
           "Delays are means, in units of one worker's uncoded share. Messages and decoding count as free.\n\n",
           options.worker_count, options.model.is_multiplicative ? "w (1 + E)" : "E + w", options.model.rate,
           options.trial_count);

    tutti_error error;
    plot_curve polydot_curve = {};
    tutti_status status = print_vector_codes(&options, &error);
    if (!status) status = print_product_codes(&options, &polydot_curve, &error);
    if (!status) tutti_tradeoff_print_table(options.model, options.worker_count, options.storage);
    if (!status && options.svg_path) status = write_plots(&options, &polydot_curve, &error);

    status = tutti_output_close(&(tutti_output){.file = stdout}, status, &error);
    return tutti_command_exit(status, &error);
}
