/* Host files: "NAME slots=N" as for Open MPI, "NAME:N" as for Hydra, "NAME*N" as for srun, or bare names. */
#include "launch/host_list.h"
#include "launch/memory_file.h"
#include "topology/hostlist.h"
#include "util/text.h"

#include <stdlib.h>
#include <string.h>

static const char BLANKS[] = " \t\f\v";
static const char LINE_SYNTAX[] = "a line has one host, as NAME, NAME:N or NAME slots=N";

typedef struct {
    tutti_host_entry entry;
    char options[1024];
} host_line;

/* `keys` has each key between blanks, with '_' where a file may also have '-'. */
static bool is_listed(const char *key, const char *keys)
{
    char pattern[32];
    if (snprintf(pattern, sizeof pattern, " %s ", key) >= (int)sizeof pattern) return false;
    for (char *dash = strchr(pattern, '-'); dash; dash = strchr(dash, '-')) *dash = '_';
    return strcasestr(keys, pattern);
}

static tutti_status parse_count(const char *text, int *count, tutti_error *error)
{
    char *end;
    long number = strtol(text, &end, 10);
    if (end == text || *end || number < 0 || number > TUTTI_MAX_SLOTS)
        return tutti_fail(error, TUTTI_INVALID, "'%.60s' is not a number of slots from 0 to %d", text, TUTTI_MAX_SLOTS);
    if (*count != TUTTI_UNSPECIFIED)
        return tutti_fail(error, TUTTI_INVALID, "the number of slots stands twice on the line");

    *count = (int)number;
    return TUTTI_OK;
}

static tutti_status parse_pair(host_line *line, const char *key, const char *value, tutti_error *error)
{
    if (is_listed(key, " slots count cpu cpus ")) return parse_count(value, &line->entry.slot_count, error);
    if (is_listed(key, " max_slots slots_max max_cpu cpu_max max_count count_max "))
        return parse_count(value, &line->entry.max_slot_count, error);
    if (!is_listed(key, " username user_name port user ifhn binding boards sockets sockets_per_board cores "
                        "cores_per_socket "))
        return tutti_fail(error, TUTTI_INVALID, "unknown key '%.60s'; did you mean slots?", key);

    size_t length = strlen(line->options), capacity = sizeof line->options - length;
    if ((size_t)snprintf(line->options + length, capacity, " %s=%s", key, value) < capacity) return TUTTI_OK;
    return tutti_fail(error, TUTTI_LIMIT, "the line is longer than %zu bytes", sizeof line->options);
}

/* Terminates the word at `*cursor`, returns it, and moves the cursor to the next word. */
static char *cut_word(char **cursor)
{
    char *word = *cursor, *end = word + strcspn(word, BLANKS);
    *cursor = end + strspn(end, BLANKS);
    *end = 0;
    return word;
}

/* Open MPI allows blanks around the sign. */
static tutti_status parse_pairs(host_line *line, char *cursor, tutti_error *error)
{
    tutti_status status = TUTTI_OK;
    while (!status && *cursor) {
        char *key = cursor, *key_end = key + strcspn(key, "= \t"), *sign = key_end + strspn(key_end, BLANKS);
        bool is_pair = *sign == '=';
        *key_end = 0;
        if (!is_pair) return tutti_fail(error, TUTTI_INVALID, "'%.60s' is not KEY=VALUE; %s", key, LINE_SYNTAX);

        cursor = sign + 1 + strspn(sign + 1, BLANKS);
        status = parse_pair(line, key, cut_word(&cursor), error);
    }
    return status;
}

/* A name that starts with a dash would reach ssh as an option. */
static tutti_status check_name(const char *name, tutti_error *error)
{
    if (strlen(name) > TUTTI_MAX_NAME_BYTES)
        return tutti_fail(error, TUTTI_LIMIT, "the name '%.60s...' is longer than %d bytes", name,
                          TUTTI_MAX_NAME_BYTES);
    if (!*name || *name == '-' || strpbrk(name, "=,\""))
        return tutti_fail(error, TUTTI_INVALID, "'%.60s' is not a host's name; %s", name, LINE_SYNTAX);
    return TUTTI_OK;
}

/* Returns the ':' or '*' before the count that follows a name, or null. An IPv6 address has several colons. */
static char *find_count_separator(char *word)
{
    char *colon = strchr(word, ':');
    return colon && colon == strrchr(word, ':') ? colon : strchr(word, '*');
}

static tutti_status parse_line(tutti_host_list *list, char *cursor, tutti_error *error)
{
    host_line line = {.entry = {.slot_count = TUTTI_UNSPECIFIED, .max_slot_count = TUTTI_UNSPECIFIED}};
    char *name = cut_word(&cursor), *separator = find_count_separator(name);
    if (separator) *separator = 0;

    tutti_status status = check_name(name, error);
    if (!status && separator) status = parse_count(separator + 1, &line.entry.slot_count, error);
    if (!status) status = parse_pairs(&line, cursor, error);
    if (status) return status;

    tutti_host_entry entry = line.entry;
    if (entry.max_slot_count != TUTTI_UNSPECIFIED && entry.slot_count > entry.max_slot_count)
        return tutti_fail(error, TUTTI_INVALID, "slots=%d is more than max_slots=%d", entry.slot_count,
                          entry.max_slot_count);
    return tutti_host_list_add(list, name, entry, line.options, error);
}

/* Open MPI also takes the comments of C. This overwrites them with blanks, and keeps the line ends. */
static void erase_comments(char *text)
{
    for (text = strpbrk(text, "#/"); text; text = strpbrk(text, "#/")) {
        char *end = text + strcspn(text, "\r\n");
        if (!strncmp(text, "/*", 2)) {
            char *closer = strstr(text + 2, "*/");
            end = closer ? closer + 2 : strchr(text, 0);
        } else if (text[0] == '/' && text[1] != '/') {
            text++;
            continue;
        }

        for (; text < end; text++)
            if (!strchr("\r\n", *text)) *text = ' ';
    }
}

tutti_status tutti_hostfile_parse(tutti_host_list *list, char *text, const char *origin, tutti_error *error)
{
    erase_comments(text);
    for (int line_number = 1; *text; line_number++) {
        char *line = tutti_text_next_line(&text);
        line += strspn(line, BLANKS);

        tutti_error cause;
        tutti_status status = *line ? parse_line(list, line, &cause) : TUTTI_OK;
        if (status) return tutti_fail(error, status, "%s:%d: %s", origin, line_number, cause.message);
    }
    return list->slot_count ? TUTTI_OK : tutti_fail(error, TUTTI_INVALID, "%s names no hosts with slots", origin);
}

tutti_status tutti_hostfile_read(tutti_host_list *list, const char *path, tutti_error *error)
{
    TUTTI_AUTO_FREE char *text = nullptr;
    tutti_status status = tutti_text_read(path, "host file", TUTTI_MAX_LAUNCHER_FILE_BYTES, &text, error);
    return status ? status : tutti_hostfile_parse(list, text, path, error);
}
