/* Expanding and writing host lists. A list consists of items such as rack[1-2]node[01-16]. Expansion makes two passes:
 * one validates the list and counts its names, and the other visits them. */
#include "topology/hostlist.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATORS ", \t\r\n"
#define DIGITS "0123456789"

constexpr size_t MAX_DIGITS = 18;

typedef struct {
    unsigned long long first, last;
    int width; /* the digits of `first` as written, so that leading zeros are kept */
} number_range;

/* Returns the end of the number at `text`, or null if there is none or it is too long. */
static const char *parse_number(const char *text, unsigned long long *number)
{
    size_t digit_count = strspn(text, DIGITS);
    *number = strtoull(text, nullptr, 10);
    return digit_count > 0 && digit_count <= MAX_DIGITS ? text + digit_count : nullptr;
}

/* Parses "7" or "01-16". Returns the comma or bracket after it, or null if it is malformed. */
static const char *parse_range(const char *text, number_range *range)
{
    text += strspn(text, " \t");
    const char *end = parse_number(text, &range->first);
    if (!end) return nullptr;
    range->width = (int)(end - text);
    range->last = range->first;

    if (*end == '-') end = parse_number(end + 1, &range->last);
    if (!end || range->first > range->last) return nullptr;
    return *end == ',' || *end == ']' ? end : nullptr;
}

/* Counts the numbers in the brackets that open at `text`, and raises `*max_width` to the digits of the longest.
 * Returns the closing bracket, or null if the brackets are malformed. */
static const char *count_numbers(const char *text, double *number_count, int *max_width)
{
    *number_count = 0;
    while (*text != ']') {
        number_range range;
        text = parse_range(text + 1, &range);
        if (!text) return nullptr;

        int width = snprintf(nullptr, 0, "%0*llu", range.width, range.last);
        *max_width = MAX(*max_width, width);
        *number_count += (double)(range.last - range.first + 1);
    }
    return text;
}

static bool is_item_end(char character)
{
    return character == '\0' || strchr(SEPARATORS, character);
}

/* Counts the names of the item at `*cursor`, and advances past the item and one separator. */
static tutti_status count_item(const char **cursor, double *name_count, tutti_error *error)
{
    const char *item = *cursor;
    const char *position = item;
    size_t max_name_length = 0;
    *name_count = is_item_end(*item) ? 0 : 1;
    for (; !is_item_end(*position); position++) {
        bool is_unmatched_bracket = *position == ']';
        double number_count = 1;
        int max_width = 1;
        if (*position == '[') position = count_numbers(position, &number_count, &max_width);
        if (!position || is_unmatched_bracket)
            return tutti_fail(error, TUTTI_INVALID, "'%.60s' is not a host list such as n[0-3,7],gate", item);

        *name_count *= number_count;
        max_name_length += max_width;
        if (max_name_length > TUTTI_MAX_NAME_BYTES)
            return tutti_fail(error, TUTTI_LIMIT, "a name in '%.60s' is longer than %d bytes", item,
                              TUTTI_MAX_NAME_BYTES);
    }

    *cursor = *position ? position + 1 : position;
    return TUTTI_OK;
}

typedef struct {
    char name[TUTTI_MAX_NAME_BYTES + 1];
    tutti_name_visitor *visit;
    void *context;
} expansion_state;

/* Visits each name that consists of the first `length` bytes of `state->name` and an expansion of `rest`, which is the
 * remainder of a validated item. */
static tutti_status expand_item(expansion_state *state, size_t length, const char *rest, tutti_error *error)
{
    size_t literal_length = strcspn(rest, "[" SEPARATORS);
    memcpy(state->name + length, rest, literal_length);
    length += literal_length;
    rest += literal_length;
    state->name[length] = '\0';
    if (*rest != '[') return length > 0 ? state->visit(state->context, state->name, error) : TUTTI_OK;

    const char *after_brackets = strchr(rest, ']') + 1;
    while (*rest != ']') {
        number_range range;
        rest = parse_range(rest + 1, &range);
        if (!rest) break;

        for (unsigned long long number = range.first; number <= range.last; number++) {
            int width = snprintf(state->name + length, sizeof state->name - length, "%0*llu", range.width, number);
            tutti_status status = expand_item(state, length + width, after_brackets, error);
            if (status) return status;
        }
    }
    return TUTTI_OK;
}

tutti_status tutti_hostlist_count(const char *list, int *name_count, tutti_error *error)
{
    double total = 0;
    for (const char *cursor = list; *cursor;) {
        double item_name_count;
        tutti_status status = count_item(&cursor, &item_name_count, error);
        if (status) return status;
        total += item_name_count;
    }

    if (total > TUTTI_MAX_NAMES)
        return tutti_fail(error, TUTTI_LIMIT, "'%.60s' has %.0f names; the limit is %d", list, total, TUTTI_MAX_NAMES);
    *name_count = (int)total;
    return TUTTI_OK;
}

tutti_status tutti_hostlist_expand(const char *list, tutti_name_visitor *visit, void *context, tutti_error *error)
{
    int name_count;
    tutti_status status = tutti_hostlist_count(list, &name_count, error);

    expansion_state state = {.visit = visit, .context = context};
    for (const char *cursor = list; !status && *cursor;) {
        status = expand_item(&state, 0, cursor, error);

        double item_name_count;
        count_item(&cursor, &item_name_count, nullptr); /* advances to the next item */
    }
    return status;
}

tutti_name tutti_name_escape(const char *name)
{
    tutti_name escaped = {};
    size_t length = 0;
    for (; *name; name++) {
        unsigned char byte = *name;
        bool is_literal = byte > ' ' && byte != 0x7F && !strchr("#,=[]\"\\", byte);
        if (length + (is_literal ? 1 : 3) > TUTTI_MAX_NAME_BYTES) break;
        length += snprintf(escaped.text + length, sizeof escaped.text - length, is_literal ? "%c" : "%%%02X", byte);
    }
    return escaped;
}

/* Returns the length of `name` without its numeric suffix. */
static size_t get_prefix_length(const char *name)
{
    size_t length = strlen(name);
    size_t prefix_length = length;
    while (prefix_length > 0 && length - prefix_length < MAX_DIGITS && strchr(DIGITS, name[prefix_length - 1]))
        prefix_length--;
    return prefix_length;
}

/* Returns how many of `names`, from the first on, have consecutive suffixes that one range expands to. */
static int count_consecutive_names(const char *const *names, int name_count, size_t prefix_length)
{
    const char *first_suffix = names[0] + prefix_length;
    unsigned long long first_number = strtoull(first_suffix, nullptr, 10);
    for (int i = 1; i < name_count; i++) {
        char expected_suffix[32];
        snprintf(expected_suffix, sizeof expected_suffix, "%0*llu", (int)strlen(first_suffix), first_number + i);
        if (strcmp(expected_suffix, names[i] + prefix_length) != 0) return i;
    }
    return name_count;
}

/* Writes the numeric suffixes of `names`, as in "[1-3,07]". */
static void write_ranges(FILE *stream, const char *const *names, int name_count, size_t prefix_length)
{
    for (int first = 0; first < name_count;) {
        int range_size = count_consecutive_names(names + first, name_count - first, prefix_length);
        fprintf(stream, "%c%s", first == 0 ? '[' : ',', names[first] + prefix_length);
        if (range_size > 1) fprintf(stream, "-%s", names[first + range_size - 1] + prefix_length);
        first += range_size;
    }
    fputc(']', stream);
}

/* Returns how many of `names`, from the first on, differ only in a numeric suffix and need no escaping; at least 1. */
static int count_names_with_prefix(const char *const *names, int name_count, size_t prefix_length)
{
    bool has_suffix = names[0][prefix_length] != '\0';
    if (!has_suffix || strcmp(tutti_name_escape(names[0]).text, names[0]) != 0) return 1;

    for (int i = 1; i < name_count; i++) {
        bool matches = get_prefix_length(names[i]) == prefix_length && names[i][prefix_length] != '\0' &&
                       strncmp(names[i], names[0], prefix_length) == 0;
        if (!matches) return i;
    }
    return name_count;
}

void tutti_hostlist_write(FILE *stream, const char *const *names, int name_count)
{
    for (int first = 0; first < name_count;) {
        if (first > 0) fputc(',', stream);

        size_t prefix_length = get_prefix_length(names[first]);
        int item_size = count_names_with_prefix(names + first, name_count - first, prefix_length);
        if (item_size == 1) {
            fputs(tutti_name_escape(names[first]).text, stream);
        } else {
            fwrite(names[first], 1, prefix_length, stream);
            write_ranges(stream, names + first, item_size, prefix_length);
        }
        first += item_size;
    }
}
