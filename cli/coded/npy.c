/* Whole arrays in NumPy's .npy format. */
#include "coded/array.h"

#include "coded/math/npy_format.h"

#include <sys/mman.h>

/* Maps the file, which avoids a copy. Returns false for a pipe, or if the elements need conversion or alignment. */
static bool map_elements(tutti_array *array, const tutti_array_source *source, tutti_npy_type type)
{
    tutti_element element = tutti_npy_get_element(type);
    if (source->is_galois || type.is_column_major || !tutti_npy_is_native(type, element)) return false;

    off_t start = ftello(source->file);
    if (start < 0 || start % type.bytes) return false;
    size_t bytes = start + array->matrix.rows * array->matrix.columns * type.bytes;
    if (bytes > source->max_bytes) return false;
    char *mapping = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fileno(source->file), 0);
    if (mapping == MAP_FAILED) return false;

    array->mapping = mapping;
    array->mapped_bytes = bytes;
    array->matrix.element = element;
    array->matrix.data = mapping + start;
    return true;
}

tutti_status tutti_npy_read(tutti_array *array, const tutti_array_source *source, tutti_error *error)
{
    tutti_npy_reader reader = {.file = source->file, .name = source->name};
    tutti_status status = tutti_npy_read_header(&reader, error);
    if (status) return status;

    tutti_matrix *matrix = &array->matrix;
    matrix->rows = reader.row_count;
    matrix->columns = reader.column_count;
    array->is_vector = reader.is_vector;
    if (map_elements(array, source, reader.type)) return TUTTI_OK;

    status = tutti_array_allocate_for_source(array, source, tutti_npy_get_element(reader.type), error);
    if (status) return status;
    if (!reader.type.is_column_major)
        return tutti_npy_read_elements(&reader, matrix->element, matrix->data, matrix->rows * matrix->columns, 1,
                                       error);

    for (size_t column = 0; !status && matrix->rows && column < matrix->columns; column++) {
        char *column_start = (char *)matrix->data + column * tutti_element_get_bytes(matrix->element);
        status = tutti_npy_read_elements(&reader, matrix->element, column_start, matrix->rows, matrix->columns, error);
    }
    return status;
}

void tutti_npy_write(const tutti_array *array, FILE *file)
{
    constexpr int HEADER_BYTES = 118; /* so that the elements start at 128 */
    const tutti_matrix *matrix = &array->matrix;
    size_t bytes = tutti_element_get_bytes(matrix->element);

    char columns[32] = "";
    char header[HEADER_BYTES];
    if (!array->is_vector) snprintf(columns, sizeof columns, " %zu", matrix->columns);
    snprintf(header, sizeof header, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (%zu,%s), }",
             TUTTI_NPY_NATIVE_ORDER, tutti_npy_get_kind(matrix->element), bytes, matrix->rows, columns);

    fprintf(file, "%s%c%c%c%c%-*s\n", TUTTI_NPY_MAGIC, 1, 0, HEADER_BYTES, 0, HEADER_BYTES - 1, header);
    fwrite(matrix->data, bytes, matrix->rows * matrix->columns, file);
}
