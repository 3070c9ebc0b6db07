/* Reading a recording: its matrix, and the metadata in its comment lines. */
#include "launch/recording.h"

#include "common/matrix_market.h"
#include "profile/format.h"
#include "topology/hostlist.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

constexpr double MAX_ENTRY_BYTES = 1e30;

typedef struct {
    const char *path;
    char *text;
    size_t length;

    int rank_count;
    tutti_flow *flows;
    size_t flow_count, flow_capacity;

    bool has_mark;         /* the file is marked as a recording; otherwise its comments are ignored */
    double declared_bytes; /* the total that the comments give */
    double seconds;
    char **host_names; /* by rank */
    int named_rank_count;
} reader_state;

/* Reads the whole file into memory, because it is parsed twice and may be a pipe. */
static tutti_status load_text(reader_state *state, tutti_error *error)
{
    size_t capacity = 0;
    FILE *file = fopen(state->path, "re");
    ssize_t length = file ? getdelim(&state->text, &capacity, '\0', file) : -1;
    int read_errno = errno;
    bool is_at_end = file && feof(file);
    if (file) fclose(file);

    if (length < 0)
        return tutti_fail(error, TUTTI_IO, "cannot read %s: %s", state->path,
                          is_at_end ? "it is empty" : strerror(read_errno));
    if (state->text[length - 1] == '\0')
        return tutti_fail(error, TUTTI_INVALID, "%s is not plain text; unpack it, or save it as UTF-8", state->path);

    state->length = length;
    return TUTTI_OK;
}

static tutti_status read_matrix(reader_state *state, FILE *file, tutti_error *error)
{
    tutti_matrix_market_reader matrix;
    tutti_status status = tutti_market_open(&matrix, file, state->path, error);
    if (status) return status;

    if (matrix.row_count != matrix.column_count || matrix.row_count == 0)
        return tutti_fail(error, TUTTI_INVALID, "%s is %zu x %zu, but traffic has a row and a column for each rank",
                          state->path, matrix.row_count, matrix.column_count);
    if (matrix.row_count > TUTTI_MAX_NAMES || matrix.entry_count > TUTTI_MAX_FLOWS)
        return tutti_fail(error, TUTTI_LIMIT, "%s has %zu ranks and %zu entries; the limits are %d and %d", state->path,
                          matrix.row_count, matrix.entry_count, TUTTI_MAX_NAMES, TUTTI_MAX_FLOWS);
    state->rank_count = (int)matrix.row_count;

    tutti_market_entry entry;
    while (tutti_market_read_entry(&matrix, &entry, &status, error)) {
        if (fabs(entry.real) > MAX_ENTRY_BYTES)
            return tutti_fail(error, TUTTI_LIMIT, "%s, line %zu: %g is past the limit of %g bytes", state->path,
                              matrix.line_number, entry.real, MAX_ENTRY_BYTES);
        if (!tutti_reserve(&state->flows, &state->flow_capacity, state->flow_count + 1, sizeof *state->flows))
            return tutti_fail_memory(error);

        state->flows[state->flow_count] = (tutti_flow){(int)entry.row, (int)entry.column, fabs(entry.real)};
        state->flow_count++;
    }
    return status;
}

/* `row` is one-based. `name` is null if the line has none. */
static tutti_status set_host_name(reader_state *state, double row, const char *name, tutti_error *error)
{
    bool is_valid_row = row >= 1 && row <= state->rank_count;
    char **host_name = is_valid_row ? &state->host_names[(int)row - 1] : nullptr;
    if (!name || !host_name || *host_name)
        return tutti_fail(error, TUTTI_INVALID,
                          "%s: the line for host %g should give a new row from 1 to %d, and a name", state->path, row,
                          state->rank_count);

    state->named_rank_count++;
    *host_name = strdup(name);
    return *host_name ? TUTTI_OK : tutti_fail_memory(error);
}

/* Metadata has the form "% KEY NUMBER [NAME]". Other comments are ignored. */
static tutti_status parse_comment(reader_state *state, char *line, tutti_error *error)
{
    char *remainder;
    const char *key = strtok_r(line, "% \t", &remainder);
    const char *number_text = strtok_r(nullptr, " \t", &remainder);
    if (!number_text) return TUTTI_OK;

    char *end;
    double number = strtod(number_text, &end);
    if (*end) return TUTTI_OK;

    if (!strcasecmp(key, TUTTI_TRAFFIC_MARK)) {
        state->has_mark = true;
        if (number != TUTTI_TRAFFIC_VERSION)
            return tutti_fail(error, TUTTI_INVALID, "%s is a recording of version %g, and this tutti reads version %d",
                              state->path, number, TUTTI_TRAFFIC_VERSION);
    }
    if (!state->has_mark) return TUTTI_OK;

    if (!strcasecmp(key, TUTTI_TRAFFIC_TOTAL)) state->declared_bytes = number;
    if (!strcasecmp(key, TUTTI_TRAFFIC_SECONDS)) state->seconds = number;
    if (!strcasecmp(key, TUTTI_TRAFFIC_HOST))
        return set_host_name(state, number, strtok_r(nullptr, " \t", &remainder), error);
    return TUTTI_OK;
}

/* Splits `state->text` in place. */
static tutti_status parse_comments(reader_state *state, tutti_error *error)
{
    state->host_names = tutti_allocate(state->rank_count, sizeof *state->host_names);
    if (!state->host_names) return tutti_fail_memory(error);

    char *remainder;
    for (char *line = strtok_r(state->text, "\r\n", &remainder); line; line = strtok_r(nullptr, "\r\n", &remainder)) {
        if (line[strspn(line, " \t")] != '%') continue;

        tutti_status status = parse_comment(state, line, error);
        if (status) return status;
    }

    if (state->named_rank_count == 0 || state->named_rank_count == state->rank_count) return TUTTI_OK;
    return tutti_fail(error, TUTTI_INVALID, "%s names the hosts of only %d of its %d ranks", state->path,
                      state->named_rank_count, state->rank_count);
}

/* A file that is truncated inside its last number still has all its entries, so only the total reveals it. */
static tutti_status check_total(const reader_state *state, tutti_error *error)
{
    double total_bytes = 0;
    for (size_t i = 0; i < state->flow_count; i++) total_bytes += state->flows[i].bytes;

    if (total_bytes >= state->declared_bytes * (1 - 1e-15)) return TUTTI_OK;
    return tutti_fail(error, TUTTI_INVALID, "%s is truncated in its last line: it holds %.0f of %.0f bytes",
                      state->path, total_bytes, state->declared_bytes);
}

static tutti_status parse_text(reader_state *state, tutti_recording *recording, tutti_error *error)
{
    FILE *file = fmemopen(state->text, state->length, "r");
    if (!file) return tutti_fail_memory(error);
    tutti_status status = read_matrix(state, file, error);
    fclose(file);

    bool has_final_newline = state->length > 0 && strchr("\r\n", state->text[state->length - 1]);
    if (!status)
        status =
            tutti_traffic_graph_create(&recording->graph, state->rank_count, state->flows, state->flow_count, error);
    if (!status) status = parse_comments(state, error);
    if (!status && !has_final_newline) status = check_total(state, error);

    recording->seconds = state->seconds;
    if (state->named_rank_count > 0)
        recording->host = state->host_names;
    else
        free(state->host_names);
    free(state->flows);
    return status;
}

tutti_status tutti_recording_parse(tutti_recording *recording, char *text, const char *origin, tutti_error *error)
{
    *recording = (tutti_recording){};
    reader_state state = {.path = origin, .text = text, .length = strlen(text)};
    return parse_text(&state, recording, error);
}

tutti_status tutti_recording_read(tutti_recording *recording, const char *path, tutti_error *error)
{
    *recording = (tutti_recording){};
    reader_state state = {.path = path};
    tutti_status status = load_text(&state, error);
    if (!status) status = parse_text(&state, recording, error);

    free(state.text);
    return status;
}

void tutti_recording_free(tutti_recording *recording)
{
    for (int rank = 0; recording->host && rank < recording->graph.rank_count; rank++) free(recording->host[rank]);
    free(recording->host);
    tutti_traffic_graph_free(&recording->graph);
}
