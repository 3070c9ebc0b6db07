/* Matrix products: both operands are encoded, distributed and multiplied once. */
#include "coded/math/matmul_selection.h"
#include "coded/runtime/reply_collection.h"

typedef struct {
    tutti_team *team;
    tutti_matrix_operand a, b;
    tutti_bilinear code;
    tutti_freivalds_check check;
    tutti_distribution left, right;
} matmul_state;

static tutti_status measure_operands(matmul_state *self, tutti_strided_matrix a, tutti_strided_matrix b,
                                     tutti_error *error)
{
    if (a.element != b.element) return tutti_fail(error, TUTTI_INVALID, "A and B have different element types");
    if (a.column_count != b.row_count)
        return tutti_fail(error, TUTTI_INVALID, "the shapes do not match: A is %zu x %zu and B is %zu x %zu",
                          a.row_count, a.column_count, b.row_count, b.column_count);
    if (a.element == TUTTI_GF65536) return tutti_fail(error, TUTTI_INVALID, "over GF(2^16), use an operator");

    tutti_status status = tutti_norms_measure(&self->a.norms, a, TUTTI_ROWS, true, "A", error);
    return status ? status : tutti_norms_measure(&self->b.norms, b, TUTTI_COLUMNS, true, "B", error);
}

static tutti_status build_code(matmul_state *self, tutti_strided_matrix a, tutti_strided_matrix b,
                               const tutti_matmul_options *options, tutti_error *error)
{
    tutti_product_request request = {a.row_count,
                                     a.column_count,
                                     b.column_count,
                                     a.element,
                                     .has_negative = self->a.norms.has_negative || self->b.norms.has_negative,
                                     .worker_count = MAX(1, self->team->worker_count),
                                     .straggler_count = options->stragglers,
                                     .name = options->code,
                                     .split = {options->split[0], options->split[1], options->split[2]}};

    tutti_status status = tutti_norms_bound_product(&self->a.norms, &self->b.norms, &request.bound, error);
    if (!status)
        status = tutti_bilinear_choose_among(&request, tutti_team_count_live_workers(self->team), &self->code, error);
    if (status) return status;
    if (tutti_bilinear_build(&self->code) || tutti_freivalds_create(&self->check, a)) return tutti_fail_memory(error);

    tutti_split split = self->code.split;
    tutti_operand_partition(&self->a, a, TUTTI_ROWS, split.a, split.p);
    tutti_operand_partition(&self->b, b, TUTTI_COLUMNS, split.p, split.b);
    return TUTTI_OK;
}

static tutti_status distribute_operands(matmul_state *self, tutti_error *error)
{
    int max_late_count = self->code.product.worker_count - self->code.product.threshold;

    tutti_status status = tutti_distribution_store(&self->left, nullptr, max_late_count, 0, error);
    if (!status) status = tutti_distribution_store(&self->right, &self->left, max_late_count, 0, error);

    /* A worker that was lost between the two transfers has only its left block. */
    for (int worker = 0; !status && worker < self->team->worker_count; worker++)
        if (self->left.first_block[worker] >= 0 && self->right.first_block[worker] < 0)
            tutti_distribution_evict(&self->left, worker);
    return status;
}

/* Marks the blocks after the first `threshold` owned ones as spare. In a code that is not MDS, none is spare. */
static void start_workers(const matmul_state *self, tutti_worker_command command)
{
    const tutti_code *code = &self->code.product;
    int started_count = 0;
    for (int block = 0; block < tutti_code_get_block_count(&self->code.left); block++) {
        if (self->left.owner[block] == TUTTI_NO_WORKER) continue;
        command.is_spare = code->is_mds && started_count >= code->threshold;
        tutti_mailbox_post_command(self->team->mailbox, self->left.owner[block], command);
        started_count++;
    }
}

static tutti_status run_product(matmul_state *self, void *c, double tolerance, tutti_error *error)
{
    tutti_team *team = self->team;
    tutti_strided_matrix a = self->a.grid.matrix;
    tutti_strided_matrix b = self->b.grid.matrix;
    const tutti_bilinear *code = &self->code;
    tutti_assembly assembly = {
        .product = {&code->product, &self->a, &self->b, tutti_strided_create(a.element, a.row_count, b.column_count, c),
                    .tolerance = tolerance},
        .check = &self->check,
        .bilinear = code,
        .has_plain_copies = !tutti_element_is_exact(a.element) && code->split.p == 1,
    };

    tutti_team_begin_bilinear_call(team, code);
    if (!team->worker_count || !a.row_count || !a.column_count || !b.column_count)
        return tutti_collection_run_locally(team, &assembly, error);

    const int *plain_source = assembly.has_plain_copies ? code->product.source_of_block : nullptr;
    self->left = (tutti_distribution){team, TUTTI_SLOT_LEFT, &code->left, &self->a, .plain_source = plain_source};
    self->right = (tutti_distribution){team, TUTTI_SLOT_RIGHT, &code->right, &self->b, .plain_source = plain_source};

    tutti_worker_command command;
    tutti_status status = tutti_collection_create_command(&self->left, &assembly, 0, &command, error);
    if (!status) status = distribute_operands(self, error);
    if (status) return status;

    command.factor /= code->split.p;
    start_workers(self, command);
    return tutti_collection_run(&self->left, &assembly, &command, error);
}

tutti_status tutti_matmul_ordered(tutti_team *team, const tutti_matrix *a, tutti_order_in_memory a_order,
                                  const tutti_matrix *b, tutti_order_in_memory b_order, void *c,
                                  const tutti_matmul_options *options, tutti_error *error)
{
    tutti_matmul_options resolved_options = options ? *options : (tutti_matmul_options){};
    tutti_strided_matrix left = tutti_strided_from_matrix(a, a_order == TUTTI_BY_COLUMNS);
    tutti_strided_matrix right = tutti_strided_from_matrix(b, b_order == TUTTI_BY_COLUMNS);
    matmul_state self = {.team = team};

    tutti_status status = tutti_team_prepare_call(team, a->element, &resolved_options.tolerance, error);
    if (!status) status = measure_operands(&self, left, right, error);
    if (!status) status = build_code(&self, left, right, &resolved_options, error);
    if (!status) status = run_product(&self, c, resolved_options.tolerance, error);

    tutti_distribution_free(&self.left);
    tutti_distribution_free(&self.right);
    tutti_bilinear_free(&self.code);
    tutti_freivalds_free(&self.check);
    tutti_operand_free(&self.a);
    tutti_operand_free(&self.b);
    return status;
}

tutti_status tutti_matmul(tutti_team *team, const tutti_matrix *a, const tutti_matrix *b, void *c,
                          const tutti_matmul_options *options, tutti_error *error)
{
    return tutti_matmul_ordered(team, a, TUTTI_BY_ROWS, b, TUTTI_BY_ROWS, c, options, error);
}
