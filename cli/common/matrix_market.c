/* Parsing the Matrix Market format: the banner, the size line and the entries. */
#include "common/matrix_market.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define fail_at_line(reader, error, format, ...)                                                                       \
    tutti_fail(error, TUTTI_INVALID, "%s, line %zu: " format, (reader)->name, (reader)->line_number, __VA_ARGS__)

static const char BLANKS[] = " \t\r\n";
static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";
constexpr int MAX_TOKENS = 6; /* one more than a valid line has, so that excess tokens are detected */

typedef struct {
    char *items[MAX_TOKENS];
    int count; /* 0 at the end of the file */
} token_list;

/* Reads a line that ends with LF, CR or CRLF into `reader->text`, truncating it if necessary.
 * Returns the untruncated length, or -1 at the end of the file. */
static long read_line(tutti_matrix_market_reader *reader)
{
    constexpr long capacity = sizeof reader->text - 1;
    long length = 0;
    int byte = getc_unlocked(reader->file);
    while (byte != EOF && byte != '\n' && byte != '\r') {
        if (length < capacity) reader->text[length] = byte ? (char)byte : '?';
        length++;
        byte = getc_unlocked(reader->file);
    }
    reader->text[MIN(length, capacity)] = '\0';

    if (byte == '\r') {
        byte = getc_unlocked(reader->file);
        if (byte != '\n') ungetc(byte, reader->file);
    }
    if (byte == EOF && length == 0) return -1;

    reader->line_number++;
    return length;
}

static void split_tokens(char *text, token_list *tokens)
{
    char *remainder;
    for (char *token = strtok_r(text, BLANKS, &remainder); token && tokens->count < MAX_TOKENS;
         token = strtok_r(nullptr, BLANKS, &remainder)) {
        tokens->items[tokens->count] = token;
        tokens->count++;
    }
}

/* Reads the tokens of the next line that has any. '%' starts a comment, except in the banner. */
static tutti_status read_tokens(tutti_matrix_market_reader *reader, bool is_banner, token_list *tokens,
                                tutti_error *error)
{
    tokens->count = 0;
    while (tokens->count == 0) {
        long length = read_line(reader);
        if (length < 0) break;

        char *text = reader->text;
        if (is_banner && !strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK))) text += strlen(BYTE_ORDER_MARK);

        char *comment = is_banner ? nullptr : strchr(text, '%');
        if (comment)
            *comment = '\0';
        else if (length >= (long)sizeof reader->text)
            return fail_at_line(reader, error, "longer than %zu characters", sizeof reader->text - 1);
        split_tokens(text, tokens);
    }

    if (ferror(reader->file)) return tutti_fail(error, TUTTI_IO, "cannot read %s: %s", reader->name, strerror(errno));
    return TUTTI_OK;
}

static bool parse_integer(const char *token, int64_t min_value, int64_t max_value, int64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoll(token, &end, 10);
    return !*end && !errno && *value >= min_value && *value <= max_value;
}

static bool is_keyword(const char *token, const char *keyword)
{
    return !strcasecmp(token, keyword);
}

static tutti_status parse_format(tutti_matrix_market_reader *reader, const char *format, tutti_error *error)
{
    reader->is_coordinate = is_keyword(format, "coordinate");
    if (reader->is_coordinate || is_keyword(format, "array")) return TUTTI_OK;
    return fail_at_line(reader, error, "the format is '%.40s', not array or coordinate", format);
}

static tutti_status parse_field(tutti_matrix_market_reader *reader, const char *field, tutti_error *error)
{
    if (is_keyword(field, "real") || is_keyword(field, "double"))
        reader->field = TUTTI_MARKET_REAL;
    else if (is_keyword(field, "integer") || is_keyword(field, "unsigned-integer"))
        reader->field = TUTTI_MARKET_INTEGER;
    else if (is_keyword(field, "pattern") && reader->is_coordinate)
        reader->field = TUTTI_MARKET_PATTERN;
    else if (is_keyword(field, "complex") && reader->accepts_complex)
        reader->field = TUTTI_MARKET_COMPLEX;
    else
        return fail_at_line(reader, error, "the field is '%.40s', not real, %sinteger or (with coordinates) pattern",
                            field, reader->accepts_complex ? "complex, " : "");
    return TUTTI_OK;
}

static tutti_status parse_symmetry(tutti_matrix_market_reader *reader, const char *symmetry, tutti_error *error)
{
    reader->is_hermitian = is_keyword(symmetry, "hermitian");
    if (is_keyword(symmetry, "general"))
        reader->symmetry = 0;
    else if (is_keyword(symmetry, "symmetric") || reader->is_hermitian)
        reader->symmetry = 1;
    else if (is_keyword(symmetry, "skew-symmetric"))
        reader->symmetry = -1;
    else
        return fail_at_line(reader, error, "the symmetry is '%.40s', not general, symmetric or skew-symmetric",
                            symmetry);
    return TUTTI_OK;
}

static tutti_status read_banner(tutti_matrix_market_reader *reader, tutti_error *error)
{
    token_list tokens;
    tutti_status status = read_tokens(reader, true, &tokens, error);
    if (status) return status;

    bool is_banner = tokens.count == 5 && is_keyword(tokens.items[0] + strspn(tokens.items[0], "%"), "MatrixMarket") &&
                     is_keyword(tokens.items[1], "matrix");
    if (!is_banner)
        return tutti_fail(error, TUTTI_INVALID,
                          "%s does not start with '%%%%MatrixMarket matrix FORMAT FIELD SYMMETRY'", reader->name);

    status = parse_format(reader, tokens.items[2], error);
    if (!status) status = parse_field(reader, tokens.items[3], error);
    if (!status) status = parse_symmetry(reader, tokens.items[4], error);
    return status;
}

/* An entry takes at least two bytes. A pipe has no size, so any count passes. */
static bool can_file_hold(FILE *file, int64_t entry_count)
{
    struct stat file_status;
    if (fstat(fileno(file), &file_status) || !S_ISREG(file_status.st_mode)) return true;
    return entry_count <= file_status.st_size / 2;
}

static tutti_status read_sizes(tutti_matrix_market_reader *reader, tutti_error *error)
{
    token_list tokens;
    tutti_status status = read_tokens(reader, false, &tokens, error);
    if (status) return status;

    int64_t row_count, column_count, entry_count = 0;
    bool is_valid = tokens.count == (reader->is_coordinate ? 3 : 2) &&
                    parse_integer(tokens.items[0], 0, INT_MAX, &row_count) &&
                    parse_integer(tokens.items[1], 0, INT_MAX, &column_count) &&
                    (!reader->is_coordinate || parse_integer(tokens.items[2], 0, INT64_MAX, &entry_count));
    if (!is_valid)
        return fail_at_line(reader, error, "expected 'ROWS COLUMNS%s', with at most %d rows and columns",
                            reader->is_coordinate ? " ENTRIES" : "", INT_MAX);
    if (reader->symmetry && row_count != column_count)
        return fail_at_line(reader, error, "a symmetric matrix cannot be %jd x %jd", (intmax_t)row_count,
                            (intmax_t)column_count);

    if (!reader->is_coordinate)
        entry_count = reader->symmetry ? row_count * (row_count + reader->symmetry) / 2 : row_count * column_count;
    reader->row_count = row_count;
    reader->column_count = column_count;
    reader->entry_count = entry_count;

    if (can_file_hold(reader->file, entry_count)) return TUTTI_OK;
    return fail_at_line(reader, error, "the header promises %zu entries, more than the file holds",
                        reader->entry_count);
}

static tutti_status read_header(tutti_matrix_market_reader *reader, tutti_error *error)
{
    tutti_status status = read_banner(reader, error);
    return status ? status : read_sizes(reader, error);
}

tutti_status tutti_market_open(tutti_matrix_market_reader *reader, FILE *file, const char *name, tutti_error *error)
{
    *reader = (tutti_matrix_market_reader){.file = file, .name = name};
    return read_header(reader, error);
}

tutti_status tutti_market_open_any(tutti_matrix_market_reader *reader, FILE *file, const char *name, tutti_error *error)
{
    *reader = (tutti_matrix_market_reader){.file = file, .name = name, .accepts_complex = true};
    return read_header(reader, error);
}

/* Moves `reader->last_entry` to the next position of an array file, which is in column-major order. A column of a
 * symmetric matrix starts on the diagonal, and one of a skew-symmetric matrix below it. */
static void advance_array_position(tutti_matrix_market_reader *reader)
{
    tutti_market_entry *entry = &reader->last_entry;
    if (reader->read_count > 0) {
        entry->row++;
        if (entry->row < reader->row_count) return;
        entry->column++;
    }

    entry->row = reader->symmetry ? entry->column : 0;
    if (reader->symmetry < 0) entry->row++;
}

/* Sets `reader->last_entry` to the position in `tokens`, with the value 1 that a pattern file implies. */
static tutti_status parse_position(tutti_matrix_market_reader *reader, char *const *tokens, tutti_error *error)
{
    int64_t row, column;
    if (!parse_integer(tokens[0], 1, (int64_t)reader->row_count, &row) ||
        !parse_integer(tokens[1], 1, (int64_t)reader->column_count, &column))
        return fail_at_line(reader, error,
                            "'%.20s %.20s' is no place in a %zu x %zu matrix; rows and columns count from 1", tokens[0],
                            tokens[1], reader->row_count, reader->column_count);

    reader->last_entry = (tutti_market_entry){.row = row - 1, .column = column - 1, .real = 1, .integer = 1};
    return TUTTI_OK;
}

static tutti_status parse_real(const tutti_matrix_market_reader *reader, char *token, double *value, tutti_error *error)
{
    char *end;
    *value = strtod(token, &end);

    bool has_fortran_exponent = end > token && (*end == 'D' || *end == 'd');
    if (has_fortran_exponent) {
        *end = 'e';
        *value = strtod(token, &end);
    }

    if (*end || !isfinite(*value)) return fail_at_line(reader, error, "'%.40s' is not a finite number", token);
    return TUTTI_OK;
}

static tutti_status parse_value(tutti_matrix_market_reader *reader, char *const *tokens, tutti_error *error)
{
    tutti_market_entry *entry = &reader->last_entry;
    if (reader->field == TUTTI_MARKET_INTEGER) {
        if (!parse_integer(tokens[0], -INT64_MAX, INT64_MAX, &entry->integer))
            return fail_at_line(reader, error, "'%.40s' is not an integer of 64 bits", tokens[0]);
        entry->real = (double)entry->integer;
        return TUTTI_OK;
    }

    tutti_status status = parse_real(reader, tokens[0], &entry->real, error);
    if (status || reader->field != TUTTI_MARKET_COMPLEX) return status;
    return parse_real(reader, tokens[1], &entry->imaginary, error);
}

static int count_value_tokens(tutti_market_field field)
{
    switch (field) {
    case TUTTI_MARKET_PATTERN: return 0;
    case TUTTI_MARKET_COMPLEX: return 2;
    default: return 1;
    }
}

static tutti_status parse_entry(tutti_matrix_market_reader *reader, const token_list *tokens, tutti_error *error)
{
    static const char *const expected_forms[2][3] = {{"", "VALUE", "REAL IMAGINARY"},
                                                     {"ROW COLUMN", "ROW COLUMN VALUE", "ROW COLUMN REAL IMAGINARY"}};
    int index_count = reader->is_coordinate ? 2 : 0;
    int value_count = count_value_tokens(reader->field);
    if (reader->read_count == reader->entry_count)
        return fail_at_line(reader, error, "more than the %zu entries that the header promises", reader->entry_count);
    if (tokens->count != index_count + value_count)
        return fail_at_line(reader, error, "expected '%s'", expected_forms[reader->is_coordinate][value_count]);

    if (reader->is_coordinate) {
        tutti_status status = parse_position(reader, tokens->items, error);
        if (status) return status;
    } else {
        advance_array_position(reader);
    }

    reader->read_count++;
    return value_count ? parse_value(reader, tokens->items + index_count, error) : TUTTI_OK;
}

static tutti_market_entry transpose_last_entry(const tutti_matrix_market_reader *reader)
{
    const tutti_market_entry *entry = &reader->last_entry;
    int imaginary_sign = reader->is_hermitian ? -1 : reader->symmetry;
    return (tutti_market_entry){.row = entry->column,
                                .column = entry->row,
                                .real = reader->symmetry * entry->real,
                                .integer = reader->symmetry * entry->integer,
                                .imaginary = imaginary_sign * entry->imaginary};
}

bool tutti_market_read_entry(tutti_matrix_market_reader *reader, tutti_market_entry *entry, tutti_status *status,
                             tutti_error *error)
{
    *status = TUTTI_OK;
    if (reader->is_transpose_pending) {
        *entry = transpose_last_entry(reader);
        reader->is_transpose_pending = false;
        return true;
    }

    token_list tokens;
    *status = read_tokens(reader, false, &tokens, error);
    if (*status) return false;

    if (tokens.count == 0) {
        if (reader->read_count < reader->entry_count)
            *status = tutti_fail(error, TUTTI_INVALID, "%s is truncated: it ends after %zu of %zu entries",
                                 reader->name, reader->read_count, reader->entry_count);
        return false;
    }

    *status = parse_entry(reader, &tokens, error);
    if (*status) return false;

    *entry = reader->last_entry;
    reader->is_transpose_pending = reader->symmetry && entry->row != entry->column;
    return true;
}
