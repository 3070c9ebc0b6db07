/* Prints the report's tables as text: the time by call, the messages, the call sites and the regions. */
#include "report/report_summary.h"

#include "util/units.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

constexpr int MAX_COLLECTIVE_ROWS = 12;
constexpr int MAX_PAIRS = 3;
constexpr int MAX_SITES = 5;
constexpr int MAX_REGIONS = 8;

#define CALL_COLUMNS "%-20s %8s %9.0f %10s %9s %7s  %s"

static tutti_short_string format_bytes(double bytes)
{
    return tutti_quantity_format(bytes, TUTTI_BYTES);
}

static tutti_short_string format_seconds(double seconds)
{
    return tutti_quantity_format(seconds, TUTTI_SECONDS);
}

static tutti_short_string format_size_class(double min_bytes, double max_bytes)
{
    tutti_short_string size;
    if (isinf(max_bytes))
        snprintf(size.text, sizeof size.text, ">%.20s", format_bytes(min_bytes - 1).text);
    else
        snprintf(size.text, sizeof size.text, "<=%.20s", format_bytes(max_bytes).text);
    return size;
}

/* Far above the lower bound, the time is spent waiting for other ranks, and the exact ratio means nothing. */
static tutti_short_string format_bound_ratio(double ratio)
{
    constexpr double MAX_RATIO = 10;
    tutti_short_string string = {"-"};
    if (ratio > MAX_RATIO)
        snprintf(string.text, sizeof string.text, ">%.0f", MAX_RATIO);
    else if (ratio > 0)
        snprintf(string.text, sizeof string.text, "%.2f", ratio);
    return string;
}

static void print_collective(const tutti_summary *summary, const tutti_size_row *row, FILE *out)
{
    const tutti_collective_row *totals = &row->totals;
    fprintf(out, CALL_COLUMNS, totals->function, format_size_class(totals->min_bytes, totals->max_bytes).text,
            MAX(totals->call_count, 1), format_bytes(totals->bytes).text, format_seconds(totals->seconds).text,
            format_bound_ratio(tutti_summary_get_bound_ratio(summary, row)).text, totals->served_by);

    if (row->main_call_count < totals->call_count)
        fprintf(out, " (%.0f%%)", MIN(100 * row->main_call_count / totals->call_count, 99));
    fputc('\n', out);
}

/* Returns the costliest kind that has calls and is not yet printed, or -1. */
static int find_next_kind(const tutti_call_time *times, const bool *is_printed)
{
    int next_kind = -1;
    for (int kind = 0; kind < TUTTI_CALL_KINDS; kind++) {
        if (is_printed[kind] || times[kind].call_count == 0) continue;
        if (next_kind < 0 || times[kind].seconds > times[next_kind].seconds) next_kind = kind;
    }
    return next_kind;
}

/* Interleaves the collectives and the other kinds of call, the costliest first. */
static void print_calls(const tutti_summary *summary, FILE *out)
{
    const tutti_call_time *times = summary->profile.times;
    bool is_printed[TUTTI_CALL_KINDS] = {[TUTTI_CALLS_COLLECTIVES] = true};
    const tutti_size_row *row = summary->size_rows;
    const tutti_size_row *row_end = row + MIN(summary->size_row_count, MAX_COLLECTIVE_ROWS);
    for (;;) {
        int kind = find_next_kind(times, is_printed);
        for (; row < row_end && (kind < 0 || row->totals.seconds > times[kind].seconds); row++)
            print_collective(summary, row, out);
        if (kind < 0) break;

        fprintf(out, CALL_COLUMNS "\n", tutti_call_kind_names[kind], "-", times[kind].call_count, "-",
                format_seconds(times[kind].seconds).text, "-", "-");
        is_printed[kind] = true;
    }

    if (summary->size_row_count > MAX_COLLECTIVE_ROWS)
        fprintf(out, "(%d shorter rows: --report=FILE has all)\n", summary->size_row_count - MAX_COLLECTIVE_ROWS);
}

static void print_messages(const tutti_job_profile *profile, FILE *out)
{
    for (int i = 0; i < TUTTI_MESSAGE_CLASS_COUNT; i++) {
        const tutti_message_totals *totals = &profile->message_classes[i];
        if (totals->message_count == 0) continue;

        double min_bytes = i > 0 ? tutti_message_class_get_limit(i - 1) + 1 : 0;
        double max_bytes = i < TUTTI_MESSAGE_CLASS_COUNT - 1 ? tutti_message_class_get_limit(i) : INFINITY;
        fprintf(out, CALL_COLUMNS "\n", "messages sent", format_size_class(min_bytes, max_bytes).text,
                totals->message_count, format_bytes(totals->bytes).text, "-", "-", "-");
    }

    for (int i = 0; i < MIN(profile->pair_count, MAX_PAIRS); i++) {
        const tutti_rank_pair *pair = &profile->pairs[i];
        fprintf(out, "%s %d to %d (%s)", i ? "," : "heaviest pairs of ranks:", pair->from, pair->to,
                format_bytes(pair->totals.bytes).text);
    }
    if (profile->pair_count) fputc('\n', out);
}

/* Without line numbers, the function is only the nearest symbol before the call. */
static void print_location(const tutti_site_totals *site, const tutti_site_source *source, const char *object_path,
                           FILE *out)
{
    constexpr int MAX_NAME_LENGTH = 60;
    const char *parameters = strrchr(source->function, '(');
    int name_length = parameters ? (int)MIN(parameters - source->function, MAX_NAME_LENGTH) : MAX_NAME_LENGTH;
    if (source->line > 0) {
        fprintf(out, "%.*s at %s:%d", name_length, source->function, basename(source->file), source->line);
        return;
    }

    fprintf(out, "%s+0x%" PRIx64, basename(object_path), site->offset);
    if (*source->function) fprintf(out, ", near %.*s", name_length, source->function);
}

static void print_sites(const tutti_summary *summary, FILE *out)
{
    const tutti_job_profile *profile = &summary->profile;
    if (profile->site_count) fprintf(out, "\n%-29s %9s %10s  %s\n", "costliest call sites", "calls", "time", "from");

    for (int i = 0; i < MIN(profile->site_count, MAX_SITES); i++) {
        const tutti_site_totals *site = &profile->sites[i];
        const tutti_site_source *source = &summary->sources[i];
        fprintf(out, "%-29s %9.0f %10s  ", site->call, site->call_count, format_seconds(site->seconds).text);
        print_location(site, source, tutti_job_profile_get_object_path(profile, site->object_key), out);
        fputc('\n', out);
    }
}

static void print_regions(const tutti_job_profile *profile, FILE *out)
{
    if (profile->region_count) fprintf(out, "\n%-29s %9s %10s %9s\n", "region", "entries", "time", "in MPI");

    for (int i = 0; i < MIN(profile->region_count, MAX_REGIONS); i++) {
        const tutti_region_totals *region = &profile->regions[i];
        fprintf(out, "%-29s %9.0f %10s %9s\n", region->name, region->entry_count, format_seconds(region->seconds).text,
                format_seconds(region->mpi_seconds).text);
    }
}

void tutti_summary_print_table(const tutti_summary *summary, FILE *out)
{
    fprintf(out, "tutti: %s took %.3g s of %.3g s (mean over %d ranks)\n",
            summary->job.covers_all_calls ? "MPI" : "collectives", summary->mpi_seconds, summary->job_seconds,
            summary->recorded_rank_count);
    fprintf(out, "%-20s %8s %9s %10s %9s %7s  %s\n", "call", "size", "calls", "bytes", "time", "/floor", "served by");

    print_calls(summary, out);
    print_messages(&summary->profile, out);
    print_sites(summary, out);
    print_regions(&summary->profile, out);
}
