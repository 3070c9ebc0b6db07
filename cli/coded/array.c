/* Loads, converts and saves arrays of any file format. */
#include "coded/array.h"

#include "coded/math/npy_format.h"
#include "coded/math/sparse.h"
#include "util/atomic_file.h"
#include "util/units.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

size_t tutti_array_get_max_bytes(void)
{
    return (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
}

tutti_status tutti_array_allocate(tutti_array *array, const char *name, size_t max_bytes, tutti_error *error)
{
    tutti_matrix *matrix = &array->matrix;
    double bytes = (double)matrix->rows * (double)matrix->columns * (double)tutti_element_get_bytes(matrix->element);
    if (bytes > (double)max_bytes)
        return tutti_fail(error, TUTTI_LIMIT, "%s is %zu x %zu, which as a dense matrix takes %s; the memory holds %s",
                          name, matrix->rows, matrix->columns, tutti_quantity_format(bytes, TUTTI_BYTES).text,
                          tutti_quantity_format((double)max_bytes, TUTTI_BYTES).text);

    matrix->data = tutti_matrix_allocate(matrix->element, matrix->rows, matrix->columns);
    return matrix->data ? TUTTI_OK : tutti_fail_memory(error);
}

tutti_status tutti_array_allocate_for_source(tutti_array *array, const tutti_array_source *source,
                                             tutti_element element, tutti_error *error)
{
    if (element != TUTTI_INTEGER && source->is_galois)
        return tutti_fail(error, TUTTI_INVALID,
                          "%s holds floating-point numbers, but the code 'walsh' works over GF(2^16) "
                          "and takes uint16; use 'mds'",
                          source->name);

    array->matrix.element = source->is_galois ? TUTTI_GF65536 : element;
    return tutti_array_allocate(array, source->name, source->max_bytes, error);
}

tutti_status tutti_array_set_integer(tutti_array *array, const tutti_array_source *source, size_t index, int64_t value,
                                     tutti_error *error)
{
    return tutti_elements_store_integer(array->matrix.element, array->matrix.data, index, value, source->name, error);
}

tutti_status tutti_array_read(tutti_array *array, const tutti_array_source *source, tutti_error *error)
{
    *array = (tutti_array){};
    int first_byte = getc(source->file);
    if (first_byte == EOF)
        return tutti_fail(error, TUTTI_IO, "cannot read %s: %s", source->name,
                          ferror(source->file) ? strerror(errno) : "it is empty");

    ungetc(first_byte, source->file);
    if (first_byte == 0x93) return tutti_npy_read(array, source, error);
    if (first_byte && strchr("%\xEF \t\r\n", first_byte)) return tutti_mtx_read(array, source, error);
    return tutti_fail(error, TUTTI_INVALID,
                      "%s is neither a .npy file nor Matrix Market text; unpack a .npz or .gz first", source->name);
}

tutti_status tutti_array_load(tutti_array *array, tutti_array_source source, tutti_error *error)
{
    *array = (tutti_array){};
    source.max_bytes = tutti_array_get_max_bytes();
    source.file = fopen(source.name, "rbe");
    if (!source.file) return tutti_fail(error, TUTTI_IO, "cannot read %s: %s", source.name, strerror(errno));

    tutti_status status = tutti_array_read(array, &source, error);
    fclose(source.file);
    return status;
}

static void free_dense(tutti_array *array)
{
    if (array->mapping)
        munmap(array->mapping, array->mapped_bytes);
    else
        free(array->matrix.data);
    array->mapping = nullptr;
}

void tutti_array_free(tutti_array *array)
{
    free_dense(array);
    tutti_sparse_free(&array->sparse);
    *array = (tutti_array){};
}

static bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && !strcasecmp(dot + 1, extension);
}

tutti_status tutti_array_check_output_path(const char *path, tutti_error *error)
{
    static const char *const unsupported_extensions[] = {
        "csv",  "tsv", "tab", "txt",  "text", "json",  "jsonl",   "yaml",  "yml",    "xml",        "html", "xls",
        "xlsx", "ods", "npz", "mat",  "m",    "h5",    "hdf",     "hdf5",  "he5",    "nc",         "nc4",  "cdf",
        "fits", "pkl", "pt",  "pth",  "rds",  "rdata", "parquet", "arrow", "pickle", "jld",        "jld2", "zarr",
        "gz",   "bz2", "xz",  "zst",  "lz4",  "zip",   "tar",     "tgz",   "7z",     "hb",         "rb",   "feather",
        "png",  "jpg", "tif", "tiff", "pdf",  "svg",   "vtk",     "db",    "sqlite", "safetensors"};

    for (int i = 0; i < TUTTI_COUNT(unsupported_extensions); i++)
        if (has_extension(path, unsupported_extensions[i]))
            return tutti_fail(error, TUTTI_INVALID,
                              "cannot write %s: tutti writes no .%s files; end the name in .npy, or in .mtx for text",
                              path, unsupported_extensions[i]);
    return TUTTI_OK;
}

tutti_status tutti_array_save(const tutti_array *array, const char *path, tutti_error *error)
{
    tutti_output output;
    tutti_status status = tutti_array_check_output_path(path, error);
    if (!status) status = tutti_output_open(&output, path, error);
    if (status) return status;

    if (has_extension(path, "mtx") || has_extension(path, "mm"))
        tutti_mtx_write(array, output.file);
    else
        tutti_npy_write(array, output.file);
    return tutti_output_close(&output, TUTTI_OK, error);
}

/* `source` and `destination` may be equal if their element types have the same size. */
static void convert_elements(tutti_element source_element, const void *source, tutti_element element, void *destination,
                             size_t count)
{
    size_t source_part_count = tutti_element_get_part_count(source_element);
    for (size_t i = 0; i < count; i++) {
        for (size_t part = 0; part < source_part_count; part++) {
            double value = source_element == TUTTI_INTEGER
                               ? (double)tutti_scalar_get(tutti_algebra_select(source_element), source, i).integer
                               : tutti_part_get(source_element, source, i * source_part_count + part);
            tutti_part_set(element, destination, i * tutti_element_get_part_count(element) + part, value);
        }
    }
}

tutti_status tutti_array_promote(tutti_array *array, tutti_element element, tutti_error *error)
{
    tutti_element old_element = array->matrix.element;
    if (old_element == element) return TUTTI_OK;

    bool is_sparse = array->sparse.row_starts != nullptr;
    void **data = is_sparse ? &array->sparse.values : &array->matrix.data;
    size_t count = is_sparse ? array->sparse.entries : array->matrix.rows * array->matrix.columns;
    bool is_in_place = old_element == TUTTI_INTEGER &&
                       tutti_element_get_bytes(old_element) == tutti_element_get_bytes(element) && !array->mapping;
    void *converted = is_in_place ? *data : tutti_matrix_allocate(element, count, 1);
    if (!converted) return tutti_fail_memory(error);

    convert_elements(old_element, *data, element, converted, count);
    if (!is_in_place && is_sparse) free(*data);
    if (!is_in_place && !is_sparse) free_dense(array);

    *data = converted;
    array->matrix.element = element;
    array->sparse.element = element;
    return TUTTI_OK;
}
