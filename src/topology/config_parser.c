/* Parsing cluster files into statements. Every limit on a file's size is checked here, before any list is expanded. */
#include "topology/config_parser.h"

#include "topology/hostlist.h"
#include "topology/yaml.h"
#include "util/text.h"
#include "util/units.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

constexpr int MAX_NAME_OCCURRENCES = 4 * TUTTI_MAX_NAMES;
constexpr int MAX_QUOTED_BYTES = 60; /* of the input, in an error message */
constexpr double MAX_SECONDS = 60;
constexpr double MAX_QUANTITY = 1e18; /* of a rate or a size */
static const char BLANKS[] = " \t\f\v";

/* Indices into KEYS. The keys up to NODE_NAME give a line's subjects. Those after LEVEL are Slurm's, and are ignored.
 */
enum {
    SWITCH_NAME,
    BLOCK_NAME,
    RING_NAME,
    TORUS_NAME,
    NODE_NAME,
    SWITCHES,
    NODES,
    RATE,
    FLOW_RATE,
    COPY_RATE,
    MEMORY_RATE,
    LATENCY,
    BUFFER,
    OVERHEAD,
    LEVEL,
    AGGREGATED_BLOCK
};
static const char *const KEYS[] = {
    "SwitchName", "BlockName",  "RingName",   "TorusName",  "NodeName", "Switches", "Nodes",         "Rate",
    "FlowRate",   "CopyRate",   "MemoryRate", "Latency",    "Buffer",   "Overhead", "Level",         "AggregatedBlock",
    "LinkSpeed",  "BlockSizes", "BlockSize",  "BlockIndex", "RingSize", "Dims",     "PlacementDims", "Anchors"};

static const struct {
    int key;
    tutti_dimension dimension;
    size_t offset; /* in tutti_link */
} LINK_PARAMETERS[] = {
    {RATE, TUTTI_RATE, offsetof(tutti_link, rate)},
    {FLOW_RATE, TUTTI_RATE, offsetof(tutti_link, flow_rate)},
    {COPY_RATE, TUTTI_RATE, offsetof(tutti_link, copy_rate)},
    {MEMORY_RATE, TUTTI_RATE, offsetof(tutti_link, memory_rate)},
    {LATENCY, TUTTI_SECONDS, offsetof(tutti_link, latency)},
    {BUFFER, TUTTI_BYTES, offsetof(tutti_link, buffer)},
    {OVERHEAD, TUTTI_SECONDS, offsetof(tutti_link, overhead)},
};

typedef struct {
    tutti_statements *list;
    size_t total_bytes;      /* in all files so far */
    double name_occurrences; /* in all files so far, if their host lists were expanded */
} parser_state;

/* A file that is being parsed. The `includer` pointers form the include stack. */
typedef struct source_file {
    const char *origin;
    struct stat status;
    const struct source_file *includer;
    int line_number;
} source_file;

static tutti_status parse_source(parser_state *state, source_file *file, const char *text, size_t bytes,
                                 tutti_error *error);

static double *get_parameter(tutti_link *link, int index)
{
    return (double *)((char *)link + LINK_PARAMETERS[index].offset);
}

void tutti_statement_apply(const tutti_statement *statement, tutti_link *link)
{
    tutti_link given = statement->link;
    for (int i = 0; i < TUTTI_COUNT(LINK_PARAMETERS); i++) {
        double value = *get_parameter(&given, i);
        if (value >= 0) *get_parameter(link, i) = value;
    }
}

/* `values` is indexed by key, here and below. */
static tutti_status parse_link(const char *const *values, tutti_link *link, tutti_error *error)
{
    for (int i = 0; i < TUTTI_COUNT(LINK_PARAMETERS); i++) {
        const char *key = KEYS[LINK_PARAMETERS[i].key];
        const char *text = values[LINK_PARAMETERS[i].key];
        double *value = get_parameter(link, i);
        *value = -1;
        if (!text) continue;

        if (tutti_quantity_parse(text, LINK_PARAMETERS[i].dimension, value, error))
            return tutti_fail(error, TUTTI_INVALID, "%s: %s", key, error->message);

        bool is_time = LINK_PARAMETERS[i].dimension == TUTTI_SECONDS;
        bool is_out_of_range = is_time ? *value > MAX_SECONDS : *value < 1 || *value > MAX_QUANTITY;
        if (is_out_of_range)
            return tutti_fail(error, TUTTI_INVALID, "%s=%.*s is out of range; leave the key out if it is not known%s",
                              key, MAX_QUOTED_BYTES, text, is_time ? ", or give a unit such as us" : "");
    }
    return TUTTI_OK;
}

/* Returns the index in KEYS of the first `length` bytes of `word`, or -1. */
static int find_key(const char *word, size_t length)
{
    for (int key = 0; key < TUTTI_COUNT(KEYS); key++)
        if (strlen(KEYS[key]) == length && strncasecmp(word, KEYS[key], length) == 0) return key;
    return -1;
}

/* Null-terminates the value at `*cursor`, and advances past it. Slurm allows a quoted value, and "" for a list. */
static tutti_status parse_value(char **cursor, int key, const char **value, tutti_error *error)
{
    bool is_quoted = **cursor == '"';
    char *start = *cursor + is_quoted;
    char *end = start + strcspn(start, is_quoted ? "\"" : BLANKS);
    if (is_quoted && !*end) return tutti_fail(error, TUTTI_INVALID, "the quote after %s= is not closed", KEYS[key]);

    bool can_be_empty = is_quoted && (key == NODES || key == SWITCHES);
    if ((end == start && !can_be_empty) || memchr(start, '=', end - start))
        return tutti_fail(error, TUTTI_INVALID, "%s has no value, or no plain blank ends it", KEYS[key]);

    *cursor = *end ? end + 1 : end;
    *end = '\0';
    *value = start;
    return TUTTI_OK;
}

/* Splits `line` in place into Key=value pairs. Slurm allows blanks around the '='. */
static tutti_status parse_pairs(char *line, const char **values, tutti_error *error)
{
    for (char *cursor = line; *cursor; cursor += strspn(cursor, BLANKS)) {
        size_t key_length = strcspn(cursor, "= \t");
        int key = find_key(cursor, key_length);
        int quoted_length = MIN((int)key_length, MAX_QUOTED_BYTES);
        char *equals_sign = cursor + key_length + strspn(cursor + key_length, BLANKS);
        if (*equals_sign != '=')
            return tutti_fail(error, TUTTI_INVALID, "'%.*s' is not Key=value", quoted_length, cursor);
        if (key < 0) return tutti_fail(error, TUTTI_INVALID, "unknown key '%.*s'", quoted_length, cursor);
        if (values[key]) return tutti_fail(error, TUTTI_INVALID, "%s occurs twice on the line", KEYS[key]);

        cursor = equals_sign + 1 + strspn(equals_sign + 1, BLANKS);
        tutti_status status = parse_value(&cursor, key, &values[key], error);
        if (status) return status;
    }
    return TUTTI_OK;
}

/* Validates the statement's host lists, and adds their sizes to `name_occurrences`. */
static tutti_status count_names(parser_state *state, const tutti_statement *statement, tutti_error *error)
{
    int subject_count = 0, switch_count = 0, node_count = 0;
    tutti_status status = tutti_hostlist_count(statement->subjects, &subject_count, error);
    if (!status && statement->switches) status = tutti_hostlist_count(statement->switches, &switch_count, error);
    if (!status && statement->nodes) status = tutti_hostlist_count(statement->nodes, &node_count, error);
    if (status) return status;

    state->name_occurrences += MAX(subject_count, 1) * (1.0 + switch_count + node_count);
    if (state->name_occurrences <= MAX_NAME_OCCURRENCES) return TUTTI_OK;
    return tutti_fail(error, TUTTI_LIMIT, "the lists up to here have more than %d names in all", MAX_NAME_OCCURRENCES);
}

static int count_values(const char *const *values, int first_key, int last_key)
{
    int value_count = 0;
    for (int key = first_key; key <= last_key; key++) value_count += values[key] != nullptr;
    return value_count;
}

/* Leaves `statement->subjects` null if the line does not describe the tree. */
static tutti_status build_statement(const char *const *values, tutti_statement *statement, tutti_error *error)
{
    if (values[AGGREGATED_BLOCK] || count_values(values, SWITCH_NAME, LEVEL) == 0) return TUTTI_OK;
    if (count_values(values, SWITCH_NAME, NODE_NAME) != 1)
        return tutti_fail(error, TUTTI_INVALID,
                          "a line needs one of SwitchName, BlockName, RingName, TorusName and NodeName");

    statement->describes_hosts = values[NODE_NAME];
    if (statement->describes_hosts && (values[NODES] || values[SWITCHES]))
        return tutti_fail(error, TUTTI_INVALID, "a NodeName line has no Nodes or Switches");
    for (int key = FLOW_RATE; key <= MEMORY_RATE; key++)
        if (values[key] && !statement->describes_hosts)
            return tutti_fail(error, TUTTI_INVALID, "%s belongs to hosts; put it on a NodeName line", KEYS[key]);

    for (int key = SWITCH_NAME; key <= NODE_NAME; key++)
        if (values[key]) statement->subjects = values[key];
    statement->switches = values[SWITCHES];
    /* For a switch of switches, scontrol (which prints Level) lists all descendants under Nodes. */
    statement->nodes = values[LEVEL] && values[SWITCHES] ? nullptr : values[NODES];
    return parse_link(values, &statement->link, error);
}

static tutti_status parse_statement(parser_state *state, const source_file *file, char *line, tutti_error *error)
{
    const char *values[TUTTI_COUNT(KEYS)] = {};
    tutti_statement statement = {.origin = file->origin, .line_number = file->line_number};
    tutti_status status = parse_pairs(line, values, error);
    if (!status) status = build_statement(values, &statement, error);
    if (status || !statement.subjects) return status;

    status = count_names(state, &statement, error);
    if (status) return status;

    tutti_statements *list = state->list;
    if (!tutti_reserve(&list->items, &list->capacity, list->count + 1, sizeof statement))
        return tutti_fail_memory(error);
    list->items[list->count++] = statement;
    return TUTTI_OK;
}

static bool is_on_include_stack(const source_file *file)
{
    for (const source_file *outer = file->includer; outer; outer = outer->includer)
        if (outer->status.st_dev == file->status.st_dev && outer->status.st_ino == file->status.st_ino) return true;
    return false;
}

/* A relative `name` starts from the directory of `includer`. */
static tutti_status parse_included_file(parser_state *state, const source_file *includer, const char *name,
                                        tutti_error *error)
{
    if (state->list->file_count > TUTTI_MAX_INCLUDES)
        return tutti_fail(error, TUTTI_LIMIT, "more than %d Includes", TUTTI_MAX_INCLUDES);

    const char *last_slash = strrchr(includer->origin, '/');
    int directory_length = last_slash && *name != '/' ? (int)(last_slash + 1 - includer->origin) : 0;
    char *path;
    if (asprintf(&path, "%.*s%s", directory_length, includer->origin, name) < 0) return tutti_fail_memory(error);

    source_file file = {.origin = path, .includer = includer};
    tutti_status status;
    if (stat(path, &file.status) == 0 && is_on_include_stack(&file))
        status = tutti_fail(error, TUTTI_INVALID, "%s includes itself", path);
    else
        status = parse_source(state, &file, nullptr, 0, error);
    free(path);
    return status;
}

/* Joins the next line and its continuation lines in place, and adds their number to `*line_count`. */
static char *read_logical_line(char **cursor, int *line_count)
{
    char *start = *cursor;
    char *end = start;
    bool is_continued;
    do {
        const char *line = tutti_text_next_line(cursor);
        size_t length = strlen(line);
        is_continued = length > 0 && line[length - 1] == '\\';
        if (is_continued) length--;

        memmove(end, line, length);
        end += length;
        ++*line_count;
    } while (is_continued);

    *end = '\0';
    return start + strspn(start, BLANKS);
}

/* Returns the path on an Include line, or null for any other line. */
static const char *get_included_path(const char *line)
{
    static const char KEYWORD[] = "Include";
    if (strncasecmp(line, KEYWORD, strlen(KEYWORD)) != 0) return nullptr;

    const char *rest = line + strlen(KEYWORD);
    size_t blank_count = strspn(rest, BLANKS);
    return blank_count > 0 ? rest + blank_count : nullptr;
}

static tutti_status parse_lines(parser_state *state, source_file *file, char *cursor, tutti_error *error)
{
    int line_count = 0;
    while (*cursor) {
        file->line_number = line_count + 1;
        char *line = read_logical_line(&cursor, &line_count);
        const char *included_path = get_included_path(line);
        int earlier_file_count = state->list->file_count;
        tutti_status status = included_path ? parse_included_file(state, file, included_path, error)
                                            : parse_statement(state, file, line, error);
        if (!status) continue;

        /* An error inside an included file has that file's location already. */
        bool has_location = state->list->file_count != earlier_file_count;
        if (!has_location) tutti_error_set(error, "%s:%d: %s", file->origin, file->line_number, error->message);
        return status;
    }
    return TUTTI_OK;
}

/* Sets `*content`, which the caller frees, to a copy of `text` or of the file, in the syntax of topology.conf. */
static tutti_status load_source(const source_file *file, const char *text, size_t bytes, char **content,
                                tutti_error *error)
{
    tutti_status status;
    if (text)
        status = tutti_text_copy(text, bytes, file->origin, content, error);
    else
        status = tutti_text_read(file->origin, "cluster file", TUTTI_MAX_CLUSTER_FILE_BYTES, content, error);
    if (status) return status;

    bool is_yaml = !file->includer && tutti_yaml_is_yaml(*content);
    return is_yaml ? tutti_yaml_replace(content, file->origin, error) : TUTTI_OK;
}

static tutti_status parse_source(parser_state *state, source_file *file, const char *text, size_t bytes,
                                 tutti_error *error)
{
    char *content;
    tutti_status status = load_source(file, text, bytes, &content, error);
    if (status) return status;

    tutti_statements *list = state->list;
    char *origin = strdup(file->origin);
    list->files[list->file_count].origin = origin;
    list->files[list->file_count].text = content;
    list->file_count++;
    if (!origin) return tutti_fail_memory(error);
    file->origin = origin;

    state->total_bytes += strlen(content);
    if (state->total_bytes > TUTTI_MAX_CLUSTER_FILE_BYTES)
        return tutti_fail(error, TUTTI_LIMIT, "with %s, the cluster files are larger than the limit of %zu MiB", origin,
                          TUTTI_MAX_CLUSTER_FILE_BYTES / TUTTI_MIB);
    return parse_lines(state, file, content, error);
}

tutti_status tutti_statements_read(tutti_statements *list, const char *text, size_t bytes, const char *origin,
                                   tutti_error *error)
{
    parser_state state = {.list = list};
    source_file file = {.origin = origin};
    if (!text) stat(origin, &file.status);
    return parse_source(&state, &file, text, bytes, error);
}

void tutti_statements_free(tutti_statements *list)
{
    for (int i = 0; i < list->file_count; i++) {
        free(list->files[i].origin);
        free(list->files[i].text);
    }
    free(list->items);
}
