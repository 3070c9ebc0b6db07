/* Parses the header of a .npy file, and converts its elements. */
#include "coded/math/npy_format.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#define BLANKS " \t\r\n"

constexpr int MAX_HEADER_BYTES = 1 << 16;
constexpr size_t BUFFER_BYTES = 1 << 16;

/* Returns the text after `'key':`, or an empty string. */
static const char *find_value(const char *header, const char *key)
{
    const char *match = strstr(header, key);
    const char *colon = match ? strchr(match, ':') : nullptr;
    return colon ? colon + 1 + strspn(colon + 1, BLANKS) : "";
}

static bool is_supported_type(tutti_npy_type type)
{
    size_t bytes = type.bytes;
    if (type.kind == 'c') return bytes == 8 || bytes == 16;
    if (type.kind == 'f') return bytes == 2 || bytes == 4 || bytes == 8 || bytes == sizeof(long double);
    return strchr("iub", type.kind) && (bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8);
}

/* Parses a quoted dtype, such as '<f8'. Returns false if it is malformed or unsupported. */
static bool parse_type(const char *text, tutti_npy_type *type)
{
    char quote = *text;
    if (quote != '\'' && quote != '"') return false;
    text++;

    type->is_swapped = (*text == '<' || *text == '>') && *text != TUTTI_NPY_NATIVE_ORDER;
    if (*text && strchr("<>|=", *text)) text++;
    type->kind = *text;
    if (!type->kind) return false;

    char *end;
    type->bytes = strtoul(text + 1, &end, 10);
    return *end == quote && is_supported_type(*type);
}

/* Returns the number of dimensions, or -1. Python 2 wrote an L after each extent. */
static int parse_shape(const char *text, tutti_npy_reader *reader)
{
    reader->row_count = 1;
    reader->column_count = 1;
    if (*text != '(') return -1;
    text++;

    for (int dimension_count = 0;; dimension_count++) {
        text += strspn(text, BLANKS ",L");
        if (*text == ')') return dimension_count;
        if (*text < '0' || *text > '9') return -1;

        char *end;
        size_t extent = strtoull(text, &end, 10);
        if (dimension_count == 0)
            reader->row_count = extent;
        else
            reader->column_count = extent;
        text = end;
    }
}

static tutti_status parse_header(const char *header, tutti_npy_reader *reader, tutti_error *error)
{
    const char *descr = find_value(header, "descr");
    const char *order = find_value(header, "fortran_order");
    int dimension_count = parse_shape(find_value(header, "shape"), reader);
    reader->type.is_column_major = strncmp(order, "True", 4) == 0;

    if (!*descr || dimension_count < 0 || (!reader->type.is_column_major && strncmp(order, "False", 5) != 0))
        return tutti_fail(error, TUTTI_INVALID, "%s has a damaged .npy header", reader->name);
    if (!parse_type(descr, &reader->type))
        return tutti_fail(error, TUTTI_INVALID,
                          "%s has the type %.*s, but only floating-point, complex and integer types can be multiplied",
                          reader->name, (int)MIN(24, strcspn(descr, ",}\n")), descr);
    if (dimension_count != 1 && dimension_count != 2)
        return tutti_fail(error, TUTTI_INVALID, "%s has %d dimensions; a vector has 1 and a matrix 2", reader->name,
                          dimension_count);

    reader->is_vector = dimension_count == 1;
    return TUTTI_OK;
}

static tutti_status read_exactly(const tutti_npy_reader *reader, void *destination, size_t bytes, tutti_error *error)
{
    if (fread(destination, 1, bytes, reader->file) == bytes) return TUTTI_OK;
    if (ferror(reader->file)) return tutti_fail(error, TUTTI_IO, "cannot read %s: %s", reader->name, strerror(errno));
    return tutti_fail(error, TUTTI_INVALID, "%s is truncated", reader->name);
}

static tutti_status check_size(const tutti_npy_reader *reader, tutti_error *error)
{
    struct stat file_status;
    double expected_bytes = (double)reader->row_count * (double)reader->column_count * (double)reader->type.bytes;
    if (!fstat(fileno(reader->file), &file_status) && S_ISREG(file_status.st_mode) &&
        expected_bytes > file_status.st_size - ftello(reader->file))
        return tutti_fail(error, TUTTI_INVALID,
                          "%s is truncated: its header promises %zu x %zu elements, more than the file holds",
                          reader->name, reader->row_count, reader->column_count);
    if (reader->row_count > INT_MAX || reader->column_count > INT_MAX)
        return tutti_fail(error, TUTTI_LIMIT, "%s has more than %d rows or columns", reader->name, INT_MAX);
    return TUTTI_OK;
}

tutti_status tutti_npy_read_header(tutti_npy_reader *reader, tutti_error *error)
{
    /* The magic string, two version bytes, and the header's length: 2 bytes in version 1, otherwise 4. */
    unsigned char start[12] = {};
    tutti_status status = read_exactly(reader, start, 10, error);
    if (status) return status;
    if (memcmp(start, TUTTI_NPY_MAGIC, 6) != 0 || start[6] < 1 || start[6] > 3)
        return tutti_fail(error, TUTTI_INVALID, "%s is no .npy file of version 1, 2 or 3", reader->name);

    if (start[6] > 1) status = read_exactly(reader, start + 10, 2, error);
    if (status) return status;
    size_t length = start[8] | start[9] << 8 | start[10] << 16 | (size_t)start[11] << 24;
    if (length > MAX_HEADER_BYTES)
        return tutti_fail(error, TUTTI_LIMIT, "%s has a header of %zu bytes; the limit is %d", reader->name, length,
                          MAX_HEADER_BYTES);

    char *header = tutti_allocate(length + 1, 1);
    status = header ? read_exactly(reader, header, length, error) : tutti_fail_memory(error);
    if (!status) status = parse_header(header, reader, error);
    free(header);
    return status ? status : check_size(reader, error);
}

typedef union {
    unsigned char bytes[sizeof(long double)];
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    float f32;
    double f64;
    long double extended;
} raw_element;

static raw_element load_element(tutti_npy_type type, const unsigned char *from)
{
    raw_element value = {};
    if (type.is_swapped)
        for (size_t i = 0; i < type.bytes; i++) value.bytes[i] = from[type.bytes - 1 - i];
    else if (type.bytes == 4) /* with a constant size, the copy is one instruction */
        memcpy(&value, from, 4);
    else
        memcpy(&value, from, type.bytes);
    return value;
}

/* Converts IEEE 754 binary16. */
static double convert_half(uint16_t bits)
{
    int exponent = (bits >> 10) & 31;
    int fraction = bits & 1023;
    double magnitude;
    if (exponent == 31)
        magnitude = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        magnitude = ldexp(fraction, -24);
    else
        magnitude = ldexp(1024 + fraction, exponent - 25);
    return bits >> 15 ? -magnitude : magnitude;
}

static double convert_to_real(raw_element value, size_t bytes)
{
    if (bytes <= 2) return convert_half(value.u16);
    if (bytes == 4) return value.f32;
    if (bytes == 8) return value.f64;
    return (double)value.extended;
}

static uint64_t convert_to_unsigned(raw_element value, size_t bytes)
{
    switch (bytes) {
    case 1: return value.u8;
    case 2: return value.u16;
    case 4: return value.u32;
    default: return value.u64;
    }
}

static int64_t convert_to_integer(raw_element value, tutti_npy_type type)
{
    uint64_t bits = convert_to_unsigned(value, type.bytes);
    if (type.kind == 'b') return bits != 0;
    if (type.kind != 'i') return (int64_t)bits;

    int unused_bits = 64 - 8 * (int)type.bytes;
    return (int64_t)(bits << unused_bits) >> unused_bits; /* sign-extended */
}

tutti_status tutti_elements_store_integer(tutti_element element, void *array, size_t index, int64_t value,
                                          const char *name, tutti_error *error)
{
    if (element != TUTTI_GF65536)
        ((int64_t *)array)[index] = value;
    else if (value >= 0 && value <= UINT16_MAX)
        ((uint16_t *)array)[index] = (uint16_t)value;
    else
        return tutti_fail(error, TUTTI_INVALID, "%s holds %" PRId64 ", which is no element of GF(2^16)", name, value);
    return TUTTI_OK;
}

static tutti_status convert_element(const tutti_npy_reader *reader, const unsigned char *source, tutti_element element,
                                    void *destination, size_t index, tutti_error *error)
{
    tutti_npy_type type = reader->type;
    if (!tutti_element_is_exact(element)) {
        size_t part_count = tutti_element_get_part_count(element);
        type.bytes /= part_count;
        for (size_t part = 0; part < part_count; part++)
            tutti_part_set(element, destination, index * part_count + part,
                           convert_to_real(load_element(type, source + part * type.bytes), type.bytes));
        return TUTTI_OK;
    }

    raw_element value = load_element(type, source);
    int64_t integer = convert_to_integer(value, type);
    if (type.kind == 'u' && integer < 0)
        return tutti_fail(error, TUTTI_LIMIT, "%s holds %ju, which overflows a signed 64-bit integer", reader->name,
                          (uintmax_t)value.u64);
    return tutti_elements_store_integer(element, destination, index, integer, reader->name, error);
}

tutti_status tutti_npy_read_elements(const tutti_npy_reader *reader, tutti_element element, void *destination,
                                     size_t count, size_t step, tutti_error *error)
{
    size_t bytes = reader->type.bytes;
    if (step == 1 && tutti_npy_is_native(reader->type, element))
        return read_exactly(reader, destination, count * bytes, error);

    unsigned char buffer[BUFFER_BYTES];
    tutti_status status = TUTTI_OK;
    for (size_t first = 0; !status && first < count; first += BUFFER_BYTES / bytes) {
        size_t buffered_count = MIN(count - first, BUFFER_BYTES / bytes);
        status = read_exactly(reader, buffer, buffered_count * bytes, error);
        for (size_t i = 0; !status && i < buffered_count; i++)
            status = convert_element(reader, buffer + i * bytes, element, destination, (first + i) * step, error);
    }
    return status;
}

char tutti_npy_get_kind(tutti_element element)
{
    if (tutti_element_is_exact(element)) return element == TUTTI_INTEGER ? 'i' : 'u';
    return tutti_element_get_part_count(element) == 2 ? 'c' : 'f';
}

tutti_element tutti_npy_get_element(tutti_npy_type type)
{
    if (type.kind == 'c') return type.bytes == 8 ? TUTTI_FLOAT_COMPLEX : TUTTI_COMPLEX;
    if (type.kind == 'f') return type.bytes == 4 ? TUTTI_FLOAT : TUTTI_REAL;
    return TUTTI_INTEGER;
}

bool tutti_npy_is_native(tutti_npy_type type, tutti_element element)
{
    return !type.is_swapped && type.kind == tutti_npy_get_kind(element) &&
           type.bytes == tutti_element_get_bytes(element);
}
