/* Splits files and a function's blocks into parts, and runs a task on each. */
#include "coded/runtime/sharded/source.h"

#include "coded/runtime/functions/executor.h"

#include <errno.h>
#include <string.h>

constexpr size_t PART_BYTES = 8 << 20; /* of a file */
constexpr size_t MIN_PART_ROWS = 8;    /* a task also moves four vectors as long as a row */

static const char *get_locator(const tutti_source *source, const tutti_source_part *part)
{
    return source->locators[*part->function ? 0 : part->block_index];
}

void tutti_source_describe_part(const tutti_source *source, const tutti_source_part *part, const tutti_input *next,
                                tutti_input buffers[static 2])
{
    buffers[0] = (tutti_input){part, sizeof *part, &buffers[1]};
    buffers[1] = (tutti_input){get_locator(source, part), roundup(part->locator_bytes, TUTTI_WORD_BYTES), next};
}

static tutti_status submit_part(tutti_executor *executor, const tutti_source *source, const tutti_source_scan *scan,
                                const tutti_source_part *part, tutti_error *error)
{
    tutti_strided_matrix x = scan->x;
    if (scan->request.is_transposed) x = tutti_strided_slice_rows(x, part->first_row, part->row_count);

    tutti_input vectors = {x.data, x.row_count * x.column_count * tutti_element_get_bytes(x.element), nullptr};
    tutti_input request = {&scan->request, sizeof scan->request, &vectors};
    tutti_input argument[2];
    tutti_source_describe_part(source, part, &request, argument);
    return tutti_executor_submit(executor, TUTTI_PART_TASK, argument, nullptr, error);
}

static tutti_status receive_part(tutti_team *team, const tutti_source *source, const tutti_source_scan *scan,
                                 tutti_source_part *part, const tutti_task_result *result, tutti_error *error)
{
    if (!result->status) {
        scan->receive(scan->context, part, result->value.data);
        return TUTTI_OK;
    }

    tutti_team_publish_failure(team, result->value);
    if (result->rank >= 0) return tutti_fail(error, result->status, "%s", result->message);
    return tutti_fail(error, result->status, "loading %s: %s",
                      tutti_part_get_name(part, get_locator(source, part)).message, result->message);
}

/* Tasks are submitted only as workers need them, since each has a copy of x. */
static tutti_status run_tasks(tutti_team *team, const tutti_source *source, const tutti_source_scan *scan,
                              tutti_source_part **parts, size_t count, tutti_error *error)
{
    tutti_executor *executor = nullptr;
    tutti_status status = tutti_executor_open(team, (tutti_executor_options){}, &executor, error);
    size_t submitted_count = 0;
    size_t received_count = 0;
    while (!status && received_count < count) {
        tutti_task_result result;
        if (tutti_executor_take_result(executor, &result)) {
            status = receive_part(team, source, scan, parts[result.id], &result, error);
            received_count++;
        } else if (submitted_count < count && !tutti_executor_is_saturated(executor)) {
            status = submit_part(executor, source, scan, parts[submitted_count], error);
            submitted_count++;
        } else {
            status = tutti_executor_wait(executor, INFINITY, error);
        }
    }

    tutti_executor_free(executor);
    return status;
}

tutti_status tutti_source_run_scan(tutti_team *team, const tutti_source *source, const tutti_source_scan *scan,
                                   tutti_error *error)
{
    tutti_source_part **parts = tutti_allocate(source->part_count, sizeof *parts);
    if (!parts) return tutti_fail_memory(error);

    size_t count = 0;
    for (size_t index = 0; index < source->part_count; index++) {
        tutti_source_part *part = &source->parts[index];
        if (scan->marked_rows && !memchr(scan->marked_rows + part->first_row, true, part->row_count)) continue;
        parts[count] = part;
        count++;
    }

    tutti_status status = run_tasks(team, source, scan, parts, count, error);
    free(parts);
    return status;
}

static tutti_status create_source(size_t block_count, size_t locator_count, tutti_source **created, tutti_error *error)
{
    if (!block_count) return tutti_fail(error, TUTTI_INVALID, "a sharded operator needs at least one block");

    *created = tutti_allocate(1, sizeof **created);
    if (!*created) return tutti_fail_memory(error);

    (*created)->locators = tutti_allocate(locator_count, sizeof(char *));
    if (!(*created)->locators) return tutti_fail_memory(error);
    (*created)->locator_count = locator_count;
    return TUTTI_OK;
}

static tutti_status set_locator(tutti_source *source, tutti_source_part *block, const tutti_input *locator,
                                tutti_error *error)
{
    block->locator_bytes = tutti_input_count_bytes(locator);
    char *copy = tutti_allocate(howmany(block->locator_bytes, TUTTI_WORD_BYTES), TUTTI_WORD_BYTES);
    if (!copy) return tutti_fail_memory(error);

    tutti_input_copy(copy, locator);
    source->locators[block->block_index] = copy;
    return TUTTI_OK;
}

static const char *get_type_name(tutti_element element)
{
    return (const char *[]){"float64", "int64", "GF(2^16)", "float32", "complex128", "complex64"}[element];
}

static tutti_status check_block(const tutti_source *source, const tutti_source_part *block, tutti_error *error)
{
    tutti_matrix shape = block->block_shape;
    tutti_error name = tutti_part_get_name(block, get_locator(source, block));
    if (shape.element == TUTTI_GF65536)
        return tutti_fail(error, TUTTI_INVALID, "%s is over GF(2^16), which cannot be sharded", name.message);

    tutti_error first_name =
        tutti_part_get_name(&(tutti_source_part){.function = {*block->function}}, source->locators[0]);
    if (shape.columns != source->shape.columns)
        return tutti_fail(error, TUTTI_INVALID, "%s has %zu columns, but %s has %zu", name.message, shape.columns,
                          first_name.message, source->shape.columns);
    if (shape.element != source->shape.element)
        return tutti_fail(error, TUTTI_INVALID, "%s holds %s, but %s holds %s", name.message,
                          get_type_name(shape.element), first_name.message, get_type_name(source->shape.element));
    return tutti_shape_check(shape.element, source->shape.rows + shape.rows, shape.columns, "the matrix", error);
}

/* Appends the rows of a block, whose shape is set, as parts of up to `part_row_count` rows. */
static tutti_status append_block(tutti_source *source, tutti_source_part block, size_t part_row_count,
                                 tutti_error *error)
{
    tutti_matrix shape = block.block_shape;
    if (!block.block_index) source->shape = (tutti_matrix){shape.element, 0, shape.columns, nullptr};
    tutti_status status = check_block(source, &block, error);
    if (status) return status;

    for (; shape.columns && block.row_in_block < shape.rows; block.row_in_block += part_row_count) {
        if (!tutti_reserve(&source->parts, &source->part_capacity, source->part_count + 1, sizeof block))
            return tutti_fail_memory(error);

        block.first_row = source->shape.rows + block.row_in_block;
        block.row_count = MIN(part_row_count, shape.rows - block.row_in_block);
        source->parts[source->part_count] = block;
        source->part_count++;
    }

    source->shape.rows += shape.rows;
    return TUTTI_OK;
}

/* Workers get an absolute path, since their working directory may differ. */
static tutti_status append_file(tutti_source *source, size_t index, const char *path, tutti_error *error)
{
    tutti_source_part block = {.block_index = index, .has_shape = true};
    tutti_status status = tutti_part_read_file_shape(path, &block.block_shape, error);
    if (status) return status;

    char *directory = *path == '/' ? strdup("") : getcwd(nullptr, 0);
    if (!directory) return tutti_fail(error, TUTTI_IO, "cannot find the directory of %s: %s", path, strerror(errno));
    tutti_input file_name = {path, strlen(path) + 1, nullptr};
    tutti_input separator = {"/", *directory ? 1 : 0, &file_name};
    status = set_locator(source, &block, &(tutti_input){directory, strlen(directory), &separator}, error);
    free(directory);
    if (status) return status;

    size_t row_bytes = MAX(1, block.block_shape.columns) * tutti_element_get_bytes(block.block_shape.element);
    return append_block(source, block, MAX(MIN_PART_ROWS, PART_BYTES / row_bytes), error);
}

tutti_status tutti_source_open_files(const char *const *paths, size_t path_count, tutti_source **source,
                                     tutti_error *error)
{
    tutti_status status = create_source(path_count, path_count, source, error);
    for (size_t index = 0; !status && index < path_count; index++)
        status = append_file(*source, index, paths[index], error);
    return status;
}

static void record_shape(void *, tutti_source_part *block, const tutti_part_result *result)
{
    block->block_shape = result->shape;
    block->checksum = result->checksum;
    block->has_shape = true;
    block->has_checksum = true;
}

tutti_status tutti_source_open_function(tutti_team *team, const char *function, const tutti_input *argument,
                                        size_t block_count, tutti_source **source, tutti_error *error)
{
    tutti_source_part block = {};
    tutti_status status = create_source(block_count, 1, source, error);
    if (!status) status = tutti_function_copy_name(block.function, function, error);
    if (!status) status = set_locator(*source, &block, argument, error);
    if (status) return status;

    tutti_source blocks = {.part_count = block_count, .locators = (*source)->locators};
    blocks.parts = tutti_allocate(block_count, sizeof block);
    if (!blocks.parts) return tutti_fail_memory(error);
    for (; block.block_index < block_count; block.block_index++) blocks.parts[block.block_index] = block;

    status = tutti_source_run_scan(team, &blocks, &(tutti_source_scan){.receive = record_shape}, error);
    for (size_t index = 0; !status && index < block_count; index++)
        status = append_block(*source, blocks.parts[index], INT_MAX, error);
    free(blocks.parts);
    return status;
}

void tutti_source_free(tutti_source *source)
{
    if (!source) return;

    for (size_t index = 0; index < source->locator_count; index++) free(source->locators[index]);
    free(source->locators);
    free(source->parts);
    free(source);
}
