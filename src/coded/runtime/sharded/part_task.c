/* The worker's side of measuring a sharded matrix, and of recomputing rows of a product from its source. */
#include "coded/runtime/sharded/part_task.h"

#include <string.h>

static tutti_status measure_part(const tutti_source_part *part, tutti_strided_matrix rows, tutti_matrix_axis axis,
                                 tutti_norms *norms, tutti_error *error)
{
    tutti_error name = tutti_part_get_name(part, (const char *)(part + 1));
    if (part->row_in_block) tutti_error_set(&name, "%s, from row %zu on,", name.message, part->row_in_block);

    tutti_status status = tutti_norms_measure(norms, rows, axis, false, name.message, error);
    if (status || axis == TUTTI_ROWS || rows.element != TUTTI_INTEGER) return status;

    /* Integers are always measured along rows. */
    return tutti_norms_measure(norms, tutti_strided_transpose(rows), TUTTI_ROWS, false, name.message, error);
}

static tutti_status write_result(tutti_invocation *call, const tutti_part_request *request,
                                 const tutti_loaded_part *loaded, const tutti_norms *norms, tutti_error *error)
{
    tutti_strided_matrix rows = loaded->rows;
    tutti_strided_matrix a = request->is_transposed ? tutti_strided_transpose(rows) : rows;
    size_t line_count = norms->lines ? a.column_count : 0;
    size_t line_bytes = line_count * sizeof(tutti_line_norm);
    size_t product_bytes = a.row_count * request->vector_count * tutti_element_get_bytes(a.element);
    tutti_part_result *result = tutti_invocation_allocate(call, sizeof *result + line_bytes + product_bytes);
    if (!result) return tutti_fail_memory(error);

    *result = (tutti_part_result){
        {rows.element, rows.row_count, rows.column_count, nullptr}, loaded->checksum, *norms, line_count};
    result->norms.lines = nullptr;
    if (norms->lines) memcpy(result + 1, norms->lines, line_bytes);

    tutti_strided_matrix x = tutti_strided_create(a.element, a.column_count, request->vector_count, request + 1);
    tutti_strided_matrix y =
        tutti_strided_create(a.element, a.row_count, request->vector_count, (char *)(result + 1) + line_bytes);
    tutti_strided_multiply(TUTTI_LARGEST_PRIME, y, a, x);
    return TUTTI_OK;
}

static tutti_status run_task(void *loaders, tutti_invocation *call, tutti_error *error)
{
    const tutti_source_part *part = call->argument.data;
    const tutti_part_request *request = tutti_part_get_end(part);
    tutti_loaded_part loaded;
    tutti_response *failure = tutti_part_load(part, loaders, &loaded);
    if (!loaded.allocation) {
        tutti_status status =
            failure ? tutti_invocation_forward_failure(call, failure, error) : tutti_fail_memory(error);
        free(failure);
        return status;
    }

    tutti_norms norms = {};
    tutti_matrix_axis axis = request->is_transposed ? TUTTI_ROWS : TUTTI_COLUMNS;
    tutti_status status = request->measures ? measure_part(part, loaded.rows, axis, &norms, error) : TUTTI_OK;
    if (!status) status = write_result(call, request, &loaded, &norms, error);

    tutti_norms_free(&norms);
    free(loaded.allocation);
    return status;
}

tutti_status tutti_part_register_task(tutti_registry *registry, tutti_registry *loaders, tutti_error *error)
{
    return tutti_registry_add(registry, TUTTI_PART_TASK, &(tutti_function){.run = run_task, .context = loaders}, error);
}
