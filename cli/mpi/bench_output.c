/* Writing the results of `tutti bench` as a table with a summary, as JSON and as plots. */
#include "comm/comm_state.h"
#include "common/plot.h"
#include "mpi/bench.h"
#include "mpi/bench_system.h"
#include "report/report.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

constexpr int SERIES_PER_PLOT = 3;

static const char *get_name(const tutti_bench_case *bench_case)
{
    return tutti_collectives[bench_case->collective].name;
}

static double get_speedup(const tutti_bench_case *bench_case)
{
    return bench_case->seconds[TUTTI_BENCH_NATIVE] / bench_case->seconds[TUTTI_BENCH_TUTTI];
}

static tutti_short_string format_cell(double value, tutti_dimension dimension)
{
    return value > 0 ? tutti_quantity_format(value, dimension) : (tutti_short_string){"-"};
}

static void print_summary(const tutti_bench_case *cases, int count)
{
    const tutti_bench_case *best = nullptr, *worst = nullptr;
    int measured_count = 0, handled_count = 0;
    double log_speedup_sum = 0;
    for (const tutti_bench_case *bench_case = cases; bench_case < cases + count; bench_case++) {
        if (bench_case->skip_reason) continue;
        measured_count++;
        if (!tutti_bench_is_handled(bench_case)) continue;
        handled_count++;

        double speedup = get_speedup(bench_case);
        log_speedup_sum += log(speedup);
        if (!best || speedup > get_speedup(best)) best = bench_case;
        if (!worst || speedup < get_speedup(worst)) worst = bench_case;
    }

    if (measured_count == 0) return;
    if (handled_count == 0) {
        puts("\ntutti leaves all of these to the native MPI here, so it would change nothing.");
        return;
    }
    printf("\ntutti takes %d of %d cases. On those it is %.2f times as fast as the host (geometric mean),\n"
           "from %.2f for %s to %.2f for %s.\n"
           "That ratio is for these collectives alone, not for whole programs. 'tutti launch --report' shows how much\n"
           "of your program's time they take.\n",
           handled_count, measured_count, exp(log_speedup_sum / handled_count), get_speedup(worst), get_name(worst),
           get_speedup(best), get_name(best));
}

static void print_row(const tutti_bench_case *bench_case)
{
    printf("%-20s %8s %9s %9s %9s ", get_name(bench_case), format_cell(bench_case->bytes, TUTTI_BYTES).text,
           format_cell(bench_case->seconds[TUTTI_BENCH_NATIVE], TUTTI_SECONDS).text,
           format_cell(bench_case->seconds[TUTTI_BENCH_TUTTI], TUTTI_SECONDS).text,
           format_cell(bench_case->lower_bound_seconds, TUTTI_SECONDS).text);

    if (bench_case->skip_reason)
        printf("%8s  skipped: %s\n", "-", bench_case->skip_reason);
    else
        printf("%8.2f  %s%s\n", get_speedup(bench_case), tutti_dispatch_reason_get_name(bench_case->reason),
               tutti_bench_has_wrong_values(bench_case) ? "; WRONG VALUES" : "");
}

void tutti_bench_print_table(const tutti_bench_case *cases, int count)
{
    const tutti_layout *layout = &tutti_comm_state_get(MPI_COMM_WORLD)->group->layout;
    printf("%d rank%s on %d host%s\n\n", layout->rank_count, layout->rank_count > 1 ? "s" : "", layout->host_count,
           layout->host_count > 1 ? "s" : "");

    printf("%-20s %8s %9s %9s %9s %8s  %s\n", "collective", "size", "host", "tutti", "floor", "speed-up", "served by");
    for (int i = 0; i < count; i++) print_row(&cases[i]);
    print_summary(cases, count);
}

static json_t *pack_measurements(const tutti_bench_case *bench_case)
{
    if (bench_case->skip_reason) return json_pack("{ss}", "skipped", bench_case->skip_reason);

    /* clang-format off */
    return json_pack("{sf sf ss si sb sb}",
                     "host_seconds", bench_case->seconds[TUTTI_BENCH_NATIVE],
                     "tutti_seconds", bench_case->seconds[TUTTI_BENCH_TUTTI],
                     "served_by", tutti_dispatch_reason_get_name(bench_case->reason),
                     "repetitions", bench_case->repetition_count,
                     "host_right", !bench_case->has_wrong_values[TUTTI_BENCH_NATIVE],
                     "tutti_right", !bench_case->has_wrong_values[TUTTI_BENCH_TUTTI]);
    /* clang-format on */
}

/* Returns null if memory runs out. */
static json_t *pack_case(const tutti_bench_case *bench_case)
{
    json_t *object = json_pack("{ss sI sf}", "collective", get_name(bench_case), "bytes", (json_int_t)bench_case->bytes,
                               "floor_seconds", bench_case->lower_bound_seconds);
    if (json_object_update_new(object, pack_measurements(bench_case)) == 0) return object;

    json_decref(object);
    return nullptr;
}

tutti_status tutti_bench_print_json(const tutti_bench_case *cases, int count, tutti_error *error)
{
    bool has_failed = false;
    json_t *case_array = json_array();
    for (int i = 0; i < count; i++) has_failed |= json_array_append_new(case_array, pack_case(&cases[i])) != 0;

    const tutti_layout *layout = &tutti_comm_state_get(MPI_COMM_WORLD)->group->layout;
    /* clang-format off */
    json_t *document = json_pack("{ss so so so si si so}",
                                 "version", TUTTI_VERSION,
                                 "machine", tutti_bench_describe_machine(),
                                 "mpi", tutti_bench_describe_mpi(),
                                 "layout", tutti_bench_describe_layout(layout),
                                 "ranks", layout->rank_count,
                                 "hosts", layout->host_count,
                                 "cases", case_array);
    /* clang-format on */

    if (!has_failed) has_failed = json_dumpf(document, stdout, JSON_INDENT(1) | JSON_REAL_PRECISION(6)) != 0;
    if (!has_failed) has_failed = putchar('\n') == EOF;
    json_decref(document);
    return has_failed ? tutti_fail(error, TUTTI_IO, "cannot write the results") : TUTTI_OK;
}

/* Draws a plot for each collective that has a size and was measured. */
tutti_status tutti_bench_draw(const char *path, const tutti_bench_case *cases, int count, tutti_error *error)
{
    double *bytes = tutti_allocate(count, (1 + SERIES_PER_PLOT) * sizeof *bytes);
    if (!bytes) return tutti_fail_memory(error);
    double *native_seconds = bytes + count;
    double *tutti_seconds = native_seconds + count;
    double *bound_seconds = tutti_seconds + count;

    for (int i = 0; i < count; i++) {
        bytes[i] = cases[i].bytes;
        native_seconds[i] = cases[i].seconds[TUTTI_BENCH_NATIVE];
        tutti_seconds[i] = cases[i].seconds[TUTTI_BENCH_TUTTI];
        bound_seconds[i] = cases[i].lower_bound_seconds;
    }

    tutti_series all_series[TUTTI_COLLECTIVE_COUNT][SERIES_PER_PLOT];
    tutti_plot plots[TUTTI_COLLECTIVE_COUNT];
    int plot_count = 0;
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && cases[end].collective == cases[first].collective) end++;
        if (cases[first].bytes == 0 || cases[first].skip_reason) continue;

        tutti_series *series = all_series[plot_count];
        series[0] = (tutti_series){"native MPI", bytes + first, native_seconds + first, end - first, .colour = 1};
        series[1] = (tutti_series){"tutti", bytes + first, tutti_seconds + first, end - first, .colour = 0};
        series[2] =
            (tutti_series){"floor", bytes + first, bound_seconds + first, end - first, .colour = 2, .is_dashed = true};
        plots[plot_count] = (tutti_plot){.title = get_name(&cases[first]),
                                         .x = {"size", TUTTI_BYTES, .is_logarithmic = true},
                                         .y = {"time", TUTTI_SECONDS, .is_logarithmic = true},
                                         .series = series,
                                         .count = SERIES_PER_PLOT};
        plot_count++;
    }

    tutti_status status;
    if (plot_count > 0)
        status = tutti_plot_write(path, plots, plot_count, error);
    else
        status = tutti_fail(error, TUTTI_INVALID, "there is nothing to plot: no case with a size was measured");
    free(bytes);
    return status;
}
