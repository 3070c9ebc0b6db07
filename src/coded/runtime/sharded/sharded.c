/* Combining the workers' results for the parts of a sharded matrix. A part has some rows of the operator and all of its
 * columns or, if the operator is transposed, some columns and all rows. */
#include "coded/runtime/sharded/sharded.h"

#include "util/assertion.h"

#include <string.h>

/* y = S x, or S' x, for the source S, summed over parts. */
typedef struct {
    const tutti_source *source;
    bool is_transposed;
    tutti_strided_matrix y;
    void *numbers;      /* scratch for one part's product, as codes hold it */
    tutti_norms *norms; /* along the columns of the matrix that multiplies x; nullptr if they are not needed */
} partial_products;

static void merge_norms(const partial_products *sum, const tutti_source_part *part, const tutti_part_result *result)
{
    tutti_norms norms = result->norms;
    norms.lines = (tutti_line_norm *)(result + 1);
    if (sum->is_transposed)
        tutti_norms_merge(sum->norms, &norms, part->first_row, part->row_count, 1);
    else
        tutti_norms_merge(sum->norms, &norms, 0, sum->source->shape.columns,
                          (double)part->row_count / (double)sum->source->shape.rows);
}

static void receive_product(void *context, tutti_source_part *part, const tutti_part_result *result)
{
    const partial_products *sum = context;
    part->checksum = result->checksum;
    part->has_checksum = true;
    if (sum->norms) merge_norms(sum, part, result);

    tutti_element element = sum->y.element;
    const tutti_line_norm *product = (const tutti_line_norm *)(result + 1) + result->line_count;
    if (!sum->is_transposed) {
        memcpy(tutti_strided_get_address(sum->y, part->first_row, 0), product,
               part->row_count * sum->y.column_count * tutti_element_get_bytes(element));
        return;
    }

    size_t count = sum->y.row_count * sum->y.column_count;
    tutti_elements_widen(element, sum->numbers, product, count);
    tutti_elements_add_scaled(element, sum->y.data, tutti_scalar_from_sign(tutti_algebra_select(element), 1),
                              sum->numbers, count);
}

/* x and y are contiguous and row-major. A transposed product needs all parts, so `marked_rows` is ignored. */
static tutti_status multiply_source(tutti_team *team, partial_products sum, tutti_strided_matrix x,
                                    const bool *marked_rows, tutti_error *error)
{
    tutti_source_scan scan = {.request = {x.column_count, sum.is_transposed, sum.norms != nullptr},
                              .x = x,
                              .marked_rows = sum.is_transposed ? nullptr : marked_rows,
                              .receive = receive_product,
                              .context = &sum};
    if (sum.is_transposed) {
        size_t count = sum.y.row_count * sum.y.column_count;
        sum.numbers = tutti_allocate(count * tutti_element_get_part_count(x.element), sizeof(double));
        if (!sum.numbers) return tutti_fail_memory(error);
        memset(sum.y.data, 0, count * tutti_element_get_bytes(x.element));
    }

    tutti_status status = tutti_source_run_scan(team, sum.source, &scan, error);
    free(sum.numbers);
    return status;
}

static void compute_marked_rows(void *context, tutti_strided_matrix x, tutti_strided_matrix y)
{
    tutti_sharded *sharded = context;
    partial_products sum = {.source = sharded->source, .is_transposed = sharded->is_transposed, .y = y};
    tutti_error error;
    tutti_status status = multiply_source(sharded->team, sum, x, sharded->remote.marked_rows, &error);
    if (status && !sharded->failure)
        sharded->remote.status = tutti_fail(&sharded->remote.error, status, "%s", error.message);
}

static void copy_transposed(tutti_strided_matrix source, void *destination)
{
    tutti_grid grid = tutti_grid_create(tutti_strided_transpose(source), 1, 1);
    tutti_grid_gather(&grid, 0, 0, source.row_count * source.column_count, TUTTI_PLAIN, destination);
}

/* The image R A of the check is the transpose of A' R', so one pass gives it together with the norms. */
static tutti_status compute_image(const tutti_sharded *sharded, tutti_norms *norms, tutti_freivalds_check *check,
                                  tutti_error *error)
{
    tutti_strided_matrix probes = check->probes;
    tutti_strided_matrix image = check->image;
    tutti_strided_matrix x = tutti_strided_create(probes.element, probes.column_count, probes.row_count, nullptr);
    tutti_strided_matrix y = tutti_strided_create(image.element, image.column_count, image.row_count, nullptr);
    x.data = tutti_matrix_allocate(x.element, x.row_count, x.column_count);
    y.data = tutti_matrix_allocate(y.element, y.row_count, y.column_count);

    tutti_status status = x.data && y.data ? TUTTI_OK : tutti_fail_memory(error);
    if (!status) {
        partial_products sum = {sharded->source, !sharded->is_transposed, y, .norms = norms};
        copy_transposed(probes, x.data);
        status = multiply_source(sharded->team, sum, x, nullptr, error);
        copy_transposed(y, image.data);
    }

    free(x.data);
    free(y.data);
    return status;
}

tutti_status tutti_sharded_measure(tutti_sharded *sharded, tutti_team *team, const tutti_source *source,
                                   tutti_matrix_operand *operand, tutti_freivalds_check *check, tutti_error *error)
{
    tutti_strided_matrix a = operand->grid.matrix;
    *sharded = (tutti_sharded){.team = team, .source = source, .is_transposed = a.is_column_major};
    sharded->remote = (tutti_remote_rows){.compute = compute_marked_rows, .context = sharded};
    sharded->remote.marked_rows = tutti_allocate(a.row_count, sizeof(bool));
    operand->remote = &sharded->remote;
    if (!sharded->remote.marked_rows || tutti_freivalds_begin(check, a)) return tutti_fail_memory(error);

    double start = tutti_now();
    tutti_status status = tutti_norms_begin(&operand->norms, a.element, a.row_count, error);
    if (!status) status = compute_image(sharded, &operand->norms, check, error);
    if (status) return status;

    sharded->remote.seconds = tutti_now() - start;
    tutti_norms_end(&operand->norms, a.row_count);
    return tutti_freivalds_end(check) ? tutti_fail_memory(error) : TUTTI_OK;
}

static void receive_failure(void *context, int, tutti_response *failure)
{
    tutti_sharded *sharded = context;
    TUTTI_ASSERT(failure->status);
    if (sharded->failure) {
        free(failure);
        return;
    }

    sharded->failure = failure;
    sharded->remote.status =
        tutti_fail(&sharded->remote.error, failure->status, "%s", tutti_response_get_text(failure));
}

void tutti_sharded_listen(tutti_sharded *sharded, long slot)
{
    sharded->listener = (tutti_listener){.slot = slot, .receive = receive_failure, .context = sharded};
    tutti_mailbox_add_listener(sharded->team->mailbox, &sharded->listener);
}

tutti_status tutti_sharded_check(const tutti_sharded *sharded, tutti_error *error)
{
    return sharded->failure ? tutti_fail(error, sharded->remote.status, "%s", sharded->remote.error.message) : TUTTI_OK;
}

void tutti_sharded_end_call(tutti_sharded *sharded, tutti_status status)
{
    const tutti_response *failure = sharded->failure;
    if (!failure)
        sharded->remote.status = TUTTI_OK;
    else if (status == failure->status)
        tutti_team_publish_failure(sharded->team, (tutti_bytes){tutti_response_get_data(failure), failure->data_bytes});
}

void tutti_sharded_free(tutti_sharded *sharded)
{
    if (sharded->listener.receive) tutti_mailbox_remove_listener(sharded->team->mailbox, &sharded->listener);
    free(sharded->remote.marked_rows);
    free(sharded->failure);
}
