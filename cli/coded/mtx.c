/* Arrays in Matrix Market files: read as dense or as sparse, and written as dense. */
#include "coded/array.h"

#include "coded/math/sparse.h"
#include "common/matrix_market.h"
#include "util/units.h"

#include <inttypes.h>
#include <stdlib.h>

static tutti_element get_element(const tutti_matrix_market_reader *reader)
{
    if (reader->field == TUTTI_MARKET_COMPLEX) return TUTTI_COMPLEX;
    return reader->field == TUTTI_MARKET_REAL ? TUTTI_REAL : TUTTI_INTEGER;
}

static int64_t get_integer(const tutti_matrix *matrix, size_t index)
{
    return tutti_scalar_get(tutti_algebra_select(matrix->element), matrix->data, index).integer;
}

/* Adds an entry to an element that is not of GF(2^16). Returns false if an integer overflows. */
static bool add_entry(tutti_element element, void *data, size_t index, tutti_market_entry entry)
{
    if (element == TUTTI_INTEGER) {
        int64_t *integer = (int64_t *)data + index;
        return !__builtin_add_overflow(*integer, entry.integer, integer);
    }

    double *parts = (double *)data + index * tutti_element_get_part_count(element);
    parts[0] += entry.real;
    if (element == TUTTI_COMPLEX) parts[1] += entry.imaginary;
    return true;
}

static tutti_status read_dense(tutti_array *array, const tutti_array_source *source, tutti_matrix_market_reader *reader,
                               tutti_error *error)
{
    tutti_matrix *matrix = &array->matrix;
    tutti_status status = tutti_array_allocate_for_source(array, source, get_element(reader), error);

    tutti_market_entry entry;
    while (!status && tutti_market_read_entry(reader, &entry, &status, error)) {
        size_t index = entry.row * matrix->columns + entry.column;
        if (source->is_galois)
            status = tutti_array_set_integer(array, source, index, get_integer(matrix, index) ^ entry.integer, error);
        else if (!add_entry(matrix->element, matrix->data, index, entry))
            status = tutti_fail(error, TUTTI_LIMIT, "%s, line %zu: repeated entries overflow 64 bits", source->name,
                                reader->line_number);
    }
    return status;
}

static tutti_status read_sparse(tutti_array *array, const tutti_array_source *source,
                                tutti_matrix_market_reader *reader, tutti_error *error)
{
    tutti_element element = get_element(reader);
    size_t max_entry_count = reader->entry_count * (reader->symmetry ? 2 : 1);
    double bytes = 2.0 * (double)max_entry_count * (double)(tutti_element_get_bytes(element) + 8) +
                   8.0 * (double)reader->row_count;
    if (bytes > (double)source->max_bytes)
        return tutti_fail(error, TUTTI_LIMIT, "%s has %zu rows and %zu entries, which take %s; the memory holds %s",
                          source->name, reader->row_count, max_entry_count,
                          tutti_quantity_format(bytes, TUTTI_BYTES).text,
                          tutti_quantity_format((double)source->max_bytes, TUTTI_BYTES).text);

    array->matrix.element = element;
    tutti_sparse_matrix *sparse = &array->sparse;
    *sparse = (tutti_sparse_matrix){element, reader->row_count, .columns = reader->column_count};
    int32_t *rows = tutti_allocate(max_entry_count, sizeof *rows);
    int32_t *columns = tutti_allocate(max_entry_count, sizeof *columns);
    void *values = tutti_matrix_allocate(element, max_entry_count, 1);
    tutti_status status = rows && columns && values ? TUTTI_OK : tutti_fail_memory(error);

    tutti_market_entry entry;
    while (!status && tutti_market_read_entry(reader, &entry, &status, error)) {
        rows[sparse->entries] = (int32_t)entry.row;
        columns[sparse->entries] = (int32_t)entry.column;
        add_entry(element, values, sparse->entries, entry);
        sparse->entries++;
    }
    if (!status && tutti_sparse_compress(sparse, rows, columns, values)) status = tutti_fail_memory(error);

    free(rows);
    free(columns);
    free(values);
    return status;
}

tutti_status tutti_mtx_read(tutti_array *array, const tutti_array_source *source, tutti_error *error)
{
    tutti_matrix_market_reader reader;
    tutti_status status = tutti_market_open_any(&reader, source->file, source->name, error);
    if (status) return status;

    array->matrix = (tutti_matrix){.rows = reader.row_count, .columns = reader.column_count};
    bool is_sparse = reader.is_coordinate && source->allows_sparse && !source->is_galois;
    return is_sparse ? read_sparse(array, source, &reader, error) : read_dense(array, source, &reader, error);
}

static void write_element(const tutti_matrix *matrix, size_t index, FILE *file)
{
    tutti_element element = matrix->element;
    if (tutti_element_is_exact(element)) {
        fprintf(file, "%" PRId64 "\n", get_integer(matrix, index));
        return;
    }

    size_t part_count = tutti_element_get_part_count(element);
    int digit_count = tutti_element_is_single(element) ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG;
    for (size_t part = 0; part < part_count; part++) {
        double value = tutti_part_get(element, matrix->data, index * part_count + part);
        fprintf(file, "%.*g%c", digit_count, value, part + 1 < part_count ? ' ' : '\n');
    }
}

void tutti_mtx_write(const tutti_array *array, FILE *file)
{
    const tutti_matrix *matrix = &array->matrix;
    const char *field = "real";
    if (tutti_element_is_exact(matrix->element)) field = "integer";
    if (tutti_element_get_part_count(matrix->element) == 2) field = "complex";

    fprintf(file, "%%%%MatrixMarket matrix array %s general\n%zu %zu\n", field, matrix->rows, matrix->columns);
    for (size_t column = 0; column < matrix->columns; column++)
        for (size_t row = 0; row < matrix->rows; row++) write_element(matrix, row * matrix->columns + column, file);
}
