/* Validates, converts, partitions and multiplies matrices in compressed sparse row (CSR) format. */
#include "coded/math/sparse.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The distance at which a product prefetches entries of x, and so the padding after a packed block's column indices. */
constexpr int PREFETCH_ENTRIES = 48;

/* `indices` is one of the two index arrays of `a`. */
static int64_t get_index(const tutti_sparse_matrix *a, const void *indices, size_t position)
{
    if (a->index_bytes == sizeof(int32_t)) return ((const int32_t *)indices)[position];
    return ((const int64_t *)indices)[position];
}

static void set_index(const tutti_sparse_matrix *a, void *indices, size_t position, size_t value)
{
    if (a->index_bytes == sizeof(int32_t))
        ((int32_t *)indices)[position] = (int32_t)value;
    else
        ((int64_t *)indices)[position] = (int64_t)value;
}

static size_t get_row_start(const tutti_sparse_matrix *a, size_t row)
{
    return get_index(a, a->row_starts, row);
}

static void *get_value_address(const tutti_sparse_matrix *a, size_t entry)
{
    return (char *)a->values + entry * tutti_element_get_bytes(a->element);
}

static tutti_status check_entry(const tutti_sparse_matrix *a, size_t row, size_t entry, tutti_error *error)
{
    int64_t column = get_index(a, a->column_indices, entry);
    if ((uint64_t)column >= a->columns)
        return tutti_fail(error, TUTTI_INVALID,
                          "row %zu of the sparse matrix has the column index %" PRId64
                          ", which is out of range for %zu columns, counting from 0",
                          row, column, a->columns);

    const void *value = get_value_address(a, entry);
    if (a->element == TUTTI_INTEGER || isfinite(tutti_element_get_magnitude(a->element, value))) return TUTTI_OK;
    return tutti_finite_check(a->element, value, row, column, "the matrix", error);
}

static tutti_status check_row(const tutti_sparse_matrix *a, size_t row, tutti_norms *norms, tutti_error *error)
{
    int64_t first = get_index(a, a->row_starts, row);
    int64_t end = get_index(a, a->row_starts, row + 1);
    if (end < first || (uint64_t)end > a->entries)
        return tutti_fail(error, TUTTI_INVALID,
                          "row %zu of the sparse matrix goes from entry %" PRId64 " to %" PRId64
                          ", but row starts must not fall, or pass the %zu entries",
                          row, first, end, a->entries);

    for (int64_t entry = first; entry < end; entry++) {
        tutti_status status = check_entry(a, row, entry, error);
        if (status) return status;
    }

    if (a->element == TUTTI_INTEGER && end > first)
        tutti_norms_add_integers(norms, get_value_address(a, first), end - first, 1);
    return TUTTI_OK;
}

tutti_status tutti_sparse_check(const tutti_sparse_matrix *a, tutti_norms *norms, tutti_error *error)
{
    *norms = (tutti_norms){.max_magnitude = 1, .max_row_sum = 1};
    tutti_status status = tutti_shape_check(a->element, a->rows, a->columns, "the matrix", error);
    if (status) return status;

    if (a->element == TUTTI_GF65536) return tutti_fail(error, TUTTI_INVALID, "a matrix over GF(2^16) must be dense");
    if (a->index_bytes != sizeof(int32_t) && a->index_bytes != sizeof(int64_t))
        return tutti_fail(error, TUTTI_INVALID, "a sparse matrix's indices have 4 or 8 bytes, not %zu", a->index_bytes);
    if (!a->row_starts || (a->entries && (!a->column_indices || !a->values)))
        return tutti_fail(error, TUTTI_INVALID, "the sparse matrix lacks one of its three arrays");
    if (get_row_start(a, 0) != 0)
        return tutti_fail(error, TUTTI_INVALID, "a sparse matrix's first row starts at entry 0");

    for (size_t row = 0; !status && row < a->rows; row++) status = check_row(a, row, norms, error);
    return status;
}

void tutti_sparse_free(tutti_sparse_matrix *a)
{
    free(a->row_starts);
    free(a->column_indices);
    free(a->values);
    *a = (tutti_sparse_matrix){};
}

/* A stable counting sort by row. */
tutti_status tutti_sparse_compress(tutti_sparse_matrix *a, const int32_t *rows, const int32_t *columns,
                                   const void *values)
{
    a->index_bytes = a->entries > INT32_MAX ? sizeof(int64_t) : sizeof(int32_t);
    a->row_starts = tutti_allocate(a->rows + 1, a->index_bytes);
    a->column_indices = tutti_allocate(a->entries, a->index_bytes);
    a->values = tutti_matrix_allocate(a->element, a->entries, 1);
    if (!a->row_starts || !a->column_indices || !a->values) return TUTTI_NO_MEMORY;

    /* Set `row_starts` to the end of each row. */
    for (size_t entry = 0; entry < a->entries; entry++)
        set_index(a, a->row_starts, rows[entry], get_row_start(a, rows[entry]) + 1);
    for (size_t row = 1; row <= a->rows; row++)
        set_index(a, a->row_starts, row, get_row_start(a, row) + get_row_start(a, row - 1));

    /* Fill each row backwards, which moves its offset to its start. */
    size_t bytes = tutti_element_get_bytes(a->element);
    for (size_t remaining = a->entries; remaining > 0; remaining--) {
        size_t entry = remaining - 1;
        size_t destination = get_row_start(a, rows[entry]) - 1;
        set_index(a, a->row_starts, rows[entry], destination);
        set_index(a, a->column_indices, destination, columns[entry]);
        memcpy(get_value_address(a, destination), (const char *)values + entry * bytes, bytes);
    }
    return TUTTI_OK;
}

tutti_status tutti_sparse_transpose(const tutti_sparse_matrix *a, tutti_sparse_matrix *transposed)
{
    size_t entry_count = get_row_start(a, a->rows);
    *transposed = (tutti_sparse_matrix){a->element, .rows = a->columns, .columns = a->rows, .entries = entry_count};
    int32_t *rows = tutti_allocate(entry_count, 2 * sizeof *rows);
    if (!rows) return TUTTI_NO_MEMORY;

    int32_t *columns = rows + entry_count;
    for (size_t row = 0; row < a->rows; row++) {
        for (size_t entry = get_row_start(a, row); entry < get_row_start(a, row + 1); entry++) {
            rows[entry] = (int32_t)get_index(a, a->column_indices, entry);
            columns[entry] = (int32_t)row;
        }
    }

    tutti_status status = tutti_sparse_compress(transposed, rows, columns, a->values);
    free(rows);
    return status;
}

/* The work of a block is its number of entries plus its number of rows. */
size_t *tutti_sparse_partition(const tutti_sparse_matrix *a, int block_count)
{
    size_t *first_rows = tutti_allocate(block_count + 1, sizeof *first_rows);
    if (!first_rows) return nullptr;

    size_t total_work = get_row_start(a, a->rows) + a->rows;
    size_t row = 0;
    for (int block = 1; block <= block_count; block++) {
        while (get_row_start(a, row) + row < tutti_partition_get_offset(total_work, block_count, block)) row++;
        first_rows[block] = row;
    }
    return first_rows;
}

size_t tutti_sparse_get_packed_bytes(const tutti_sparse_matrix *a, size_t first_row, size_t row_count)
{
    size_t entry_count = get_row_start(a, first_row + row_count) - get_row_start(a, first_row);
    return (row_count + 1) * sizeof(int64_t) + entry_count * tutti_element_get_bytes(a->element) +
           (entry_count + PREFETCH_ENTRIES) * sizeof(int32_t);
}

void tutti_sparse_pack(const tutti_sparse_matrix *a, size_t first_row, size_t row_count, void *packed)
{
    int64_t *row_starts = packed;
    size_t first_entry = get_row_start(a, first_row);
    for (size_t row = 0; row <= row_count; row++)
        row_starts[row] = (int64_t)(get_row_start(a, first_row + row) - first_entry);

    size_t entry_count = row_starts[row_count];
    if (!entry_count) return;

    size_t value_bytes = entry_count * tutti_element_get_bytes(a->element);
    int32_t *columns = mempcpy(row_starts + row_count + 1, get_value_address(a, first_entry), value_bytes);
    for (size_t entry = 0; entry < entry_count; entry++)
        columns[entry] = (int32_t)get_index(a, a->column_indices, first_entry + entry);
    memset(columns + entry_count, 0, PREFETCH_ENTRIES * sizeof *columns);
}

typedef struct {
    const int64_t *row_starts;
    const void *values;
    const int32_t *columns;
} packed_block;

/* Defines a function that computes y = a x, where x and y have `width` columns. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type */
#define DEFINE_KERNEL(name, type)                                                                                      \
    static void name(packed_block a, const type *restrict x, type *restrict y, size_t row_count, size_t width)         \
    {                                                                                                                  \
        const type *values = a.values;                                                                                 \
        if (width == 1) {                                                                                              \
            for (size_t i = 0; i < row_count; i++) {                                                                   \
                type sum = 0;                                                                                          \
                for (int64_t entry = a.row_starts[i]; entry < a.row_starts[i + 1]; entry++) {                          \
                    __builtin_prefetch(x + a.columns[entry + PREFETCH_ENTRIES]);                                       \
                    sum += values[entry] * x[a.columns[entry]];                                                        \
                }                                                                                                      \
                y[i] = sum;                                                                                            \
            }                                                                                                          \
        } else if (width > 1) {                                                                                        \
            for (size_t i = 0; i < row_count; i++) {                                                                   \
                memset(y + i * width, 0, width * sizeof *y);                                                           \
                for (int64_t entry = a.row_starts[i]; entry < a.row_starts[i + 1]; entry++)                            \
                    for (size_t j = 0; j < width; j++)                                                                 \
                        y[i * width + j] += values[entry] * x[a.columns[entry] * width + j];                           \
            }                                                                                                          \
        }                                                                                                              \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_KERNEL(multiply_integers, int64_t)
DEFINE_KERNEL(multiply_doubles, double)
DEFINE_KERNEL(multiply_floats, float)
DEFINE_KERNEL(multiply_double_complex, double _Complex)
DEFINE_KERNEL(multiply_float_complex, float _Complex)

void tutti_sparse_multiply(const void *packed, size_t row_count, size_t first_row, tutti_strided_matrix x,
                           tutti_strided_matrix y)
{
    const int64_t *row_starts = packed;
    const char *values = (const char *)(row_starts + row_count + 1);
    size_t value_bytes = row_starts[row_count] * tutti_element_get_bytes(x.element);
    packed_block a = {row_starts + first_row, values, (const int32_t *)(values + value_bytes)};

    switch (x.element) {
    case TUTTI_INTEGER: multiply_integers(a, x.data, y.data, y.row_count, y.column_count); break;
    case TUTTI_REAL: multiply_doubles(a, x.data, y.data, y.row_count, y.column_count); break;
    case TUTTI_FLOAT: multiply_floats(a, x.data, y.data, y.row_count, y.column_count); break;
    case TUTTI_COMPLEX: multiply_double_complex(a, x.data, y.data, y.row_count, y.column_count); break;
    case TUTTI_FLOAT_COMPLEX: multiply_float_complex(a, x.data, y.data, y.row_count, y.column_count); break;
    case TUTTI_GF65536: break; /* rejected by tutti_sparse_check */
    }
}
