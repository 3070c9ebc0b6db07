/* Loads a part, and detects changes to it. Files are read, not mapped, so a truncation cannot raise SIGBUS. */
#include "coded/runtime/sharded/part.h"

#include "coded/math/norms.h"
#include "coded/math/npy_format.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

tutti_error tutti_part_get_name(const tutti_source_part *part, const char *locator)
{
    tutti_error name;
    if (*part->function)
        tutti_error_set(&name, "block %zu", part->block_index);
    else
        tutti_error_set(&name, "%s", locator);
    return name;
}

static void close_reader(const tutti_npy_reader *reader)
{
    if (reader->file) fclose(reader->file);
}

/* Close the reader after a failure too. */
static tutti_status open_reader(tutti_npy_reader *reader, const char *path, tutti_matrix *shape, tutti_error *error)
{
    struct stat file_status;
    if (!stat(path, &file_status) && !S_ISREG(file_status.st_mode))
        return tutti_fail(error, TUTTI_INVALID, "%s is not a regular file, which every worker could read", path);

    *reader = (tutti_npy_reader){.file = fopen(path, "rbe"), .name = path};
    if (!reader->file) return tutti_fail(error, TUTTI_IO, "cannot read %s: %s", path, strerror(errno));

    tutti_status status = tutti_npy_read_header(reader, error);
    if (status) return status;
    if (reader->is_vector) return tutti_fail(error, TUTTI_INVALID, "%s has 1 dimension, but a matrix has 2", path);

    *shape = (tutti_matrix){tutti_npy_get_element(reader->type), reader->row_count, reader->column_count, nullptr};
    return TUTTI_OK;
}

tutti_status tutti_part_read_file_shape(const char *path, tutti_matrix *shape, tutti_error *error)
{
    [[gnu::cleanup(close_reader)]] tutti_npy_reader reader = {};
    return open_reader(&reader, path, shape, error);
}

static tutti_status check_shape(const tutti_source_part *part, tutti_matrix shape, const char *name, tutti_error *error)
{
    tutti_matrix expected = part->block_shape;
    if (!part->has_shape) return tutti_shape_check(shape.element, shape.rows, shape.columns, name, error);
    if (shape.rows != expected.rows || shape.columns != expected.columns)
        return tutti_fail(error, TUTTI_INVALID, "%s has changed: it was %zu x %zu, and is now %zu x %zu", name,
                          expected.rows, expected.columns, shape.rows, shape.columns);
    if (shape.element != expected.element) return tutti_fail(error, TUTTI_INVALID, "%s has changed its type", name);
    return TUTTI_OK;
}

/* Reads `count` elements from element `index` on. */
static tutti_status read_run(const tutti_npy_reader *reader, off_t data_offset, size_t index, size_t count,
                             void *destination, tutti_error *error)
{
    if (fseeko(reader->file, data_offset + (off_t)(index * reader->type.bytes), SEEK_SET))
        return tutti_fail(error, TUTTI_IO, "cannot read %s: %s", reader->name, strerror(errno));
    return tutti_npy_read_elements(reader, tutti_npy_get_element(reader->type), destination, count, 1, error);
}

static tutti_status read_part(const tutti_source_part *part, const char *path, tutti_loaded_part *loaded,
                              tutti_error *error)
{
    [[gnu::cleanup(close_reader)]] tutti_npy_reader reader = {};
    tutti_matrix shape;
    tutti_status status = open_reader(&reader, path, &shape, error);
    if (!status) status = check_shape(part, shape, path, error);
    if (status) return status;

    loaded->allocation = tutti_allocate_large(part->row_count * shape.columns * tutti_element_get_bytes(shape.element));
    if (!loaded->allocation) return tutti_fail(error, TUTTI_NO_MEMORY, "out of memory for rows of %s", path);

    off_t data_offset = ftello(reader.file);
    tutti_matrix rows = {shape.element, part->row_count, shape.columns, loaded->allocation};
    loaded->rows = tutti_strided_from_matrix(&rows, reader.type.is_column_major);
    if (!reader.type.is_column_major)
        return read_run(&reader, data_offset, part->row_in_block * rows.columns, rows.rows * rows.columns, rows.data,
                        error);

    for (size_t column = 0; !status && column < rows.columns; column++)
        status = read_run(&reader, data_offset, column * shape.rows + part->row_in_block, rows.rows,
                          tutti_strided_get_address(loaded->rows, 0, column), error);
    return status;
}

/* `loaded->allocation` is the function's response, which has the details of a failure. */
static tutti_status call_loader(const tutti_source_part *part, const tutti_registry *registry, const char *name,
                                tutti_loaded_part *loaded, tutti_error *error)
{
    tutti_invocation call = {.argument = {part + 1, part->locator_bytes}, .index = part->block_index};
    tutti_response *response = tutti_registry_call(registry, part->function, TUTTI_INVOCATION_RUN, &call);
    loaded->allocation = response;
    if (!response) return tutti_fail(error, TUTTI_NO_MEMORY, "out of memory for %s", name);
    if (response->status) return tutti_fail(error, response->status, "%s: %s", name, tutti_response_get_text(response));
    if (!response->is_block)
        return tutti_fail(error, TUTTI_INVALID, "%s: the function did not call tutti_invocation_allocate_block", name);

    response->block.data = tutti_response_get_data(response);
    loaded->rows = tutti_strided_from_matrix(&response->block, false);
    return check_shape(part, response->block, name, error);
}

tutti_response *tutti_part_load(const tutti_source_part *part, const tutti_registry *registry,
                                tutti_loaded_part *loaded)
{
    *loaded = (tutti_loaded_part){};
    tutti_error name = tutti_part_get_name(part, (const char *)(part + 1));
    tutti_error error;
    tutti_status status = *part->function ? call_loader(part, registry, name.message, loaded, &error)
                                          : read_part(part, (const char *)(part + 1), loaded, &error);
    if (!status) {
        tutti_strided_matrix rows = loaded->rows;
        size_t bytes = rows.row_count * rows.column_count * tutti_element_get_bytes(rows.element);
        loaded->checksum = XXH3_64bits_withSeed(rows.data, bytes, rows.is_column_major);
        if (!part->has_checksum || loaded->checksum == part->checksum) return nullptr;
        status = tutti_fail(&error, TUTTI_INVALID, "%s has changed since it was first loaded", name.message);
    }

    tutti_response *details = *part->function ? loaded->allocation : nullptr;
    if (!details) free(loaded->allocation);
    *loaded = (tutti_loaded_part){};
    return tutti_response_fail(details, status, error.message);
}
