/* Prints the report as JSON; docs/report.md lists the keys. libtutti brings no JSON library into the program. */
#include "report/report_summary.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(clang-analyzer-security.ArrayBound): the terminating zero is no continuation byte, so it ends both loops
/* Returns the length of the well-formed UTF-8 sequence of two to four bytes at `text`, or zero. */
static int get_multibyte_length(const unsigned char *text)
{
    static const unsigned min_code_points[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    int length = 0;
    while (*text & (0x80 >> length)) length++;
    if (length < 2 || length > 4) return 0;

    unsigned code_point = *text & (0x7fU >> length);
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        code_point = code_point << 6 | (text[i] & 0x3f);
    }

    bool is_surrogate = code_point >= 0xd800 && code_point <= 0xdfff;
    return code_point >= min_code_points[length] && code_point <= 0x10ffff && !is_surrogate ? length : 0;
}

/* A byte that is not part of valid UTF-8 is read as Latin-1. */
static void print_string(const char *text, FILE *out)
{
    fputc('"', out);
    for (const unsigned char *cursor = (const unsigned char *)text; *cursor;) {
        int multibyte_length = get_multibyte_length(cursor);
        if (multibyte_length)
            fwrite(cursor, 1, multibyte_length, out);
        else if (*cursor < ' ' || *cursor > '~' || *cursor == '"' || *cursor == '\\')
            fprintf(out, "\\u%04x", *cursor);
        else
            fputc(*cursor, out);
        cursor += MAX(multibyte_length, 1);
    }
    fputc('"', out);
}
// NOLINTEND(clang-analyzer-security.ArrayBound)

/* Starts element `index` of an array of objects, with a first member that is a string. */
static void begin_element(int index, const char *key, const char *value, FILE *out)
{
    fprintf(out, "%s\n  {\"%s\": ", index ? "," : "", key);
    print_string(value, out);
}

static void print_string_member(const char *key, const char *value, FILE *out)
{
    fprintf(out, ", \"%s\": ", key);
    print_string(value, out);
}

/* Prints null for a `value` that is zero or infinite. */
static void print_optional_member(const char *key, double value, FILE *out)
{
    if (value > 0 && isfinite(value))
        fprintf(out, ", \"%s\": %.12g", key, value);
    else
        fprintf(out, ", \"%s\": null", key);
}

/* Returns what `print` prints, for free(), or null. */
static char *print_to_string(void (*print)(const tutti_summary *, FILE *), const tutti_summary *summary)
{
    char *text = nullptr;
    size_t bytes;
    FILE *stream = open_memstream(&text, &bytes);
    if (!stream) return nullptr;

    print(summary, stream);
    fclose(stream);
    return text;
}

static void print_advice(const tutti_summary *summary, FILE *out)
{
    char *findings = print_to_string(tutti_summary_print_findings, summary);
    fputs(",\n \"findings\": [", out);
    for (char *cursor = findings; cursor && *cursor;) {
        fputs(cursor == findings ? "\n  " : ",\n  ", out);
        print_string(strsep(&cursor, "\n"), out);
    }
    free(findings);

    char *next_step = print_to_string(tutti_summary_print_next_step, summary);
    fputs("],\n \"next\": ", out);
    print_string(next_step ? next_step : "", out);
    free(next_step);
}

static void print_times(const tutti_summary *summary, FILE *out)
{
    static const char *const limit_names[] = {
        [TUTTI_LIMIT_COMPUTATION] = "computation",   [TUTTI_LIMIT_FILES] = "file I/O",
        [TUTTI_LIMIT_LATE_PARTNER] = "late partner", [TUTTI_LIMIT_TRANSFER] = "transfer",
        [TUTTI_LIMIT_LATENCY] = "latency",           [TUTTI_LIMIT_PROCESSORS] = "processors",
    };
    fprintf(out, ",\n \"mpi_seconds\": %g, \"communication_seconds\": %g, \"limit\": \"%s\"", summary->mpi_seconds,
            summary->communication_seconds, limit_names[summary->limit]);
    fprintf(out, ", \"processor_wait_seconds\": %g", summary->profile.processor_wait_seconds);
    fprintf(out, ",\n \"waiting_seconds\": {\"transfer\": %g, \"latency\": %g, \"late_partner\": %g}",
            summary->transfer_seconds, summary->latency_seconds, summary->late_partner_seconds);

    fputs(",\n \"calls\": [", out);
    for (int kind = 0; kind < TUTTI_CALL_KINDS; kind++) {
        const tutti_call_time *time = &summary->profile.times[kind];
        begin_element(kind, "kind", tutti_call_kind_names[kind], out);
        fprintf(out, ", \"calls\": %.0f, \"seconds\": %g}", time->call_count, time->seconds);
    }
    fputc(']', out);
}

static void print_late_ranks(const tutti_summary *summary, FILE *out)
{
    fputs(",\n \"late\": [", out);
    for (int i = 0; i < summary->late_rank_count; i++) {
        const tutti_late_rank *late = &summary->late_ranks[i];
        begin_element(i, "host", summary->ranks[late->rank].host, out);
        fprintf(out, ", \"rank\": %d, \"seconds\": %g}", late->rank, late->seconds);
    }
    fputc(']', out);
}

static void print_traffic(const tutti_traffic_report *traffic, FILE *out)
{
    fputs(",\n \"busiest_link\": {\"name\": ", out);
    print_string(traffic->link, out);
    fprintf(out, ", \"direction\": \"%s\", \"bytes_per_second\": %g, \"bytes\": %.0f, \"seconds\": %g}",
            traffic->down ? "in" : "out", traffic->rate, traffic->bytes, traffic->seconds);
    fprintf(out, ",\n \"placement_saves_seconds\": {\"by_rack\": %g, \"by_hosts\": %g, \"by_ranks\": %g}",
            traffic->saved_by_rack, traffic->saved_by_hosts, traffic->saved_by_ranks);

    fputs(",\n \"links\": [", out);
    for (int i = 0; i < traffic->link_count; i++) {
        const tutti_link_totals *link = &traffic->links[i];
        begin_element(i, "name", link->name, out);
        print_optional_member("bytes_per_second", link->rate, out);
        fprintf(out, ", \"parent\": %d, \"host\": %s, \"bytes_out\": %.0f, \"bytes_in\": %.0f}", link->parent,
                link->is_host ? "true" : "false", link->bytes_out, link->bytes_in);
    }
    fputc(']', out);
}

static void print_trials(const tutti_summary *summary, FILE *out)
{
    fprintf(out, ",\n \"trials\": {\"calls\": %" PRIu64 ", \"lost_seconds\": %g, \"verdicts\": [",
            summary->trial_call_count, summary->trial_lost_seconds);
    for (int i = 0; i < summary->trial_count; i++) {
        const tutti_trial_outcome *trial = &summary->trials[i];
        begin_element(i, "collective", trial->collective, out);
        fprintf(out, ", \"bytes\": %zu, \"ranks\": %d", trial->bytes, trial->rank_count);
        print_string_member("priced", trial->predicted, out);
        print_string_member("winner", trial->winner, out);
        fprintf(out, ", \"segment_bytes\": %zu", trial->segment_bytes);
        print_optional_member("speed_up", round(trial->speedup * 1000) / 1000, out);
        fputc('}', out);
    }
    fputs("]}", out);
}

/* Each rank adds its fraction of a call, so a count carries rounding errors. */
static double round_call_count(double call_count)
{
    return round(call_count * 100) / 100;
}

static void begin_row(int index, const tutti_collective_row *row, FILE *out)
{
    begin_element(index, "collective", row->function, out);
    fprintf(out, ", \"min_bytes\": %.0f", row->min_bytes);
    print_optional_member("max_bytes", row->max_bytes, out);
    print_string_member("served_by", row->served_by, out);
    fprintf(out, ", \"calls\": %.12g, \"bytes\": %.0f, \"seconds\": %g, \"floor_seconds\": %g",
            round_call_count(row->call_count), row->bytes, row->seconds, row->lower_bound_seconds);
}

static void print_collectives(const tutti_summary *summary, FILE *out)
{
    fputs(",\n \"collectives\": [", out);
    for (int i = 0; i < summary->profile.row_count; i++) {
        begin_row(i, &summary->profile.rows[i], out);
        fputc('}', out);
    }

    fputs("],\n \"collective_sizes\": [", out);
    for (int i = 0; i < summary->size_row_count; i++) {
        const tutti_size_row *row = &summary->size_rows[i];
        begin_row(i, &row->totals, out);
        fprintf(out, ", \"served_calls\": %.12g", round_call_count(row->main_call_count));
        print_optional_member("over_floor", round(tutti_summary_get_bound_ratio(summary, row) * 100) / 100, out);
        fputc('}', out);
    }
    fputc(']', out);
}

static void print_messages(const tutti_job_profile *profile, FILE *out)
{
    const char *separator = "";
    fputs(",\n \"messages\": [", out);
    for (int i = 0; i < TUTTI_MESSAGE_CLASS_COUNT; i++) {
        const tutti_message_totals *totals = &profile->message_classes[i];
        if (totals->message_count == 0) continue;

        bool is_last = i == TUTTI_MESSAGE_CLASS_COUNT - 1;
        fprintf(out, "%s\n  {\"min_bytes\": %.0f", separator, i > 0 ? tutti_message_class_get_limit(i - 1) + 1 : 0);
        print_optional_member("max_bytes", is_last ? INFINITY : tutti_message_class_get_limit(i), out);
        fprintf(out, ", \"messages\": %.0f, \"bytes\": %.0f}", totals->message_count, totals->bytes);
        separator = ",";
    }

    fputs("],\n \"pairs\": [", out);
    for (int i = 0; i < profile->pair_count; i++) {
        const tutti_rank_pair *pair = &profile->pairs[i];
        fprintf(out, "%s\n  {\"from\": %d, \"to\": %d, \"messages\": %.0f, \"bytes\": %.0f}", i ? "," : "", pair->from,
                pair->to, pair->totals.message_count, pair->totals.bytes);
    }
    fputc(']', out);
}

static void print_sites(const tutti_summary *summary, FILE *out)
{
    fputs(",\n \"call_sites\": [", out);
    for (int i = 0; i < tutti_summary_count_sites(summary); i++) {
        const tutti_site_totals *site = &summary->profile.sites[i];
        const tutti_site_source *source = &summary->sources[i];
        begin_element(i, "call", site->call, out);
        fprintf(out, ", \"calls\": %.0f, \"seconds\": %g, \"max_seconds\": %g, \"max_rank\": %d", site->call_count,
                site->seconds, site->max_rank_seconds, site->max_rank);
        print_string_member("object", tutti_job_profile_get_object_path(&summary->profile, site->object_key), out);
        fprintf(out, ", \"offset\": %" PRIu64, site->offset);
        print_string_member("function", source->function, out);
        print_string_member("file", source->file, out);
        print_optional_member("line", source->line, out);
        fputc('}', out);
    }
    fputc(']', out);
}

static void print_regions(const tutti_job_profile *profile, FILE *out)
{
    fputs(",\n \"regions\": [", out);
    for (int i = 0; i < profile->region_count; i++) {
        const tutti_region_totals *region = &profile->regions[i];
        begin_element(i, "name", region->name, out);
        fprintf(out, ", \"entries\": %.0f, \"seconds\": %g, \"mpi_seconds\": %g}", region->entry_count, region->seconds,
                region->mpi_seconds);
    }
    fputc(']', out);
}

static void print_ranks(const tutti_summary *summary, FILE *out)
{
    fputs(",\n \"by_rank\": [", out);
    for (int rank = 0; rank < summary->job.rank_count; rank++) {
        const tutti_rank_totals *totals = &summary->ranks[rank];
        begin_element(rank, "host", totals->host, out);
        fprintf(out, ", \"run_seconds\": %g, \"mpi_seconds\": %g}", totals->run_seconds, totals->mpi_seconds);
    }
    fputc(']', out);
}

static void print_traffic_matrix(const tutti_summary *summary, FILE *out)
{
    int rank_count = summary->job.rank_count;
    int group_size = tutti_rank_group_get_size(rank_count);
    fprintf(out, ",\n \"traffic\": {\"ranks_per_group\": %d, \"bytes\": [", group_size);

    for (int first_rank = 0; first_rank < rank_count; first_rank += group_size) {
        fputs(first_rank ? ",\n  [" : "\n  [", out);
        for (int column = 0; column < howmany(rank_count, group_size); column++) {
            double bytes = 0;
            for (int rank = first_rank; rank < MIN(first_rank + group_size, rank_count); rank++)
                bytes += summary->ranks[rank].sent_bytes[column];
            fprintf(out, "%s%.0f", column ? "," : "", bytes);
        }
        fputc(']', out);
    }
    fputs("]}", out);
}

void tutti_summary_print_json(const tutti_summary *summary, FILE *out)
{
    fprintf(out, "{\"ranks\": %d, \"job_seconds\": %g, \"collective_seconds\": %g, \"partial\": %s",
            summary->job.rank_count, summary->job_seconds, summary->collective_seconds,
            summary->is_partial ? "true" : "false");
    print_string_member("command", summary->job.command, out);
    print_advice(summary, out);

    if (summary->job.covers_all_calls) print_times(summary, out);
    print_late_ranks(summary, out);
    print_trials(summary, out);
    print_collectives(summary, out);
    print_messages(&summary->profile, out);
    print_sites(summary, out);
    print_regions(&summary->profile, out);

    if (summary->traffic.link) print_traffic(&summary->traffic, out);
    print_ranks(summary, out);
    print_traffic_matrix(summary, out);
    fputs("}\n", out);
}
