/* Matrix-vector products: one matrix, encoded once and applied many times. */
#include "coded/math/scheme.h"
#include "coded/math/sparse.h"
#include "coded/runtime/reply_collection.h"
#include "coded/runtime/sharded/sharded.h"
#include "coded/runtime/shuffle/unified.h"

#include <stdlib.h>
#include <string.h>

/* After this long, the root leaves a slow worker's blocks in its queue and stops waiting. */
constexpr double STORE_TIMEOUT_SECONDS = 1.0;

struct tutti_operator {
    tutti_team *team;
    tutti_operator_options options; /* without the name of the code, and with the tolerance filled in */
    const tutti_scheme *scheme;
    tutti_code code;
    tutti_matrix_operand matrix;
    tutti_freivalds_check check;
    tutti_distribution distribution; /* zeros if the root multiplies locally */
    tutti_unified unified;           /* zeros for other codes */

    tutti_sparse_matrix sparse;
    bool owns_sparse, owns_source;
    tutti_source *source;      /* nullptr unless it is sharded; the transpose borrows it */
    tutti_sharded sharded;     /* zeros unless it is sharded */
    tutti_operator *transpose; /* created by the first transposed product */
};

static const tutti_scheme unified_scheme = {.name = "unified"};

static tutti_status build_unified_code(tutti_operator *self, tutti_element element, tutti_error *error)
{
    const tutti_operator_options *options = &self->options;
    self->scheme = &unified_scheme;
    if ((unsigned)options->route > TUTTI_ROUTE_XOR)
        return tutti_fail(error, TUTTI_INVALID, "the route is auto, plain or XOR");
    if (self->matrix.sparse || tutti_algebra_select(element).element != element)
        return tutti_fail(error, TUTTI_INVALID, "the code 'unified' takes dense matrices of doubles or integers");

    tutti_status status = tutti_unified_init(&self->unified, MAX(1, self->team->worker_count), options->wait_for,
                                             options->storage, error);
    if (!status && tutti_unified_build_worker_code(&self->unified, tutti_algebra_select(element), &self->code))
        return tutti_fail_memory(error);
    return status;
}

/* Workers encode a sharded matrix by the rows of a generator matrix, which the other codes lack. */
static tutti_status check_sharded_code(const char *name, tutti_error *error)
{
    static const char *const names[] = {"mds", "steal", "replicate", "none"};
    for (int i = 0; i < TUTTI_COUNT(names); i++)
        if (!name || !strcasecmp(name, names[i])) return TUTTI_OK;
    return tutti_fail(error, TUTTI_INVALID,
                      "the code of a sharded operator is mds, steal, replicate or none, not '%.40s'", name);
}

static tutti_status build_code(tutti_operator *self, const char *name, tutti_error *error)
{
    tutti_strided_matrix a = self->matrix.grid.matrix;
    if (name && !strcasecmp(name, unified_scheme.name)) return build_unified_code(self, a.element, error);
    if (self->options.wait_for) return tutti_fail(error, TUTTI_INVALID, "wait_for is only for the code 'unified'");

    tutti_matrix shape = {a.element, a.row_count, a.column_count, nullptr};
    double storage = self->options.storage;
    if (self->matrix.sparse) {
        if (!name) name = "steal";
        if (storage == 0) storage = 2;
        shape.columns = howmany(self->sparse.entries, MAX(1, a.row_count));
    }
    if (self->source) shape.columns = 0; /* for the fewest chunks, since each parity chunk is a pass over the matrix */

    tutti_status status = tutti_scheme_find(name, a.element, &self->scheme, error);
    if (status) return status;
    if (self->matrix.sparse && !self->scheme->has_only_copies)
        return tutti_fail(error, TUTTI_INVALID,
                          "the code '%s' adds up blocks, which fills a sparse matrix in; use steal, replicate or none",
                          self->scheme->name);
    return tutti_scheme_build(self->scheme, &shape, MAX(1, tutti_team_count_live_workers(self->team)), storage,
                              &self->code, error);
}

/* Copies of floating-point and sparse blocks skip the decoder. */
static bool has_plain_copies(const tutti_operator *self)
{
    return self->matrix.sparse ||
           (!tutti_element_is_exact(self->matrix.grid.matrix.element) && !self->unified.reducer_count);
}

static tutti_status measure_matrix(tutti_operator *self, tutti_error *error)
{
    tutti_matrix_operand *matrix = &self->matrix;
    if (self->source)
        return tutti_sharded_measure(&self->sharded, self->team, self->source, matrix, &self->check, error);
    if (matrix->sparse) return tutti_sparse_check(matrix->sparse, &matrix->norms, error);

    tutti_strided_matrix a = matrix->grid.matrix;
    tutti_status status = tutti_norms_measure(&matrix->norms, a, TUTTI_ROWS, true, "the matrix", error);
    if (status) return status;
    return tutti_freivalds_create(&self->check, a) ? tutti_fail_memory(error) : TUTTI_OK;
}

static tutti_status initialize_operator(tutti_operator *self, const char *code, tutti_error *error)
{
    tutti_team *team = self->team;
    tutti_strided_matrix a = self->matrix.grid.matrix;

    tutti_status status = tutti_team_prepare_call(team, a.element, &self->options.tolerance, error);
    if (!status) status = measure_matrix(self, error);
    if (!status) status = build_code(self, code, error);
    if (status) return status;

    tutti_operand_partition(&self->matrix, a, TUTTI_ROWS, self->code.source_count, 1);
    if (self->matrix.sparse) {
        self->matrix.first_rows = tutti_sparse_partition(self->matrix.sparse, self->code.source_count);
        if (!self->matrix.first_rows) return tutti_fail_memory(error);
    }

    tutti_team_begin_coded_call(team, self->scheme->name, &self->code);
    if (!team->worker_count || !a.row_count || !a.column_count) return TUTTI_OK;

    self->distribution =
        (tutti_distribution){.team = team,
                             .slot = team->next_slot,
                             .code = &self->code,
                             .operand = &self->matrix,
                             .plain_source = has_plain_copies(self) ? self->code.source_of_block : nullptr,
                             .can_migrate = !self->unified.reducer_count,
                             .source = self->source};
    team->next_slot++;

    double timeout_seconds = STORE_TIMEOUT_SECONDS;
    if (self->source) {
        tutti_sharded_listen(&self->sharded, self->distribution.slot);
        timeout_seconds += 2 * team->worker_count * self->sharded.remote.seconds;
    }
    status =
        tutti_distribution_store(&self->distribution, nullptr, self->code.spare_worker_count, timeout_seconds, error);

    /* Waiting for a lost worker may cost a pass over the source in every product, so it is replaced sooner. */
    if (self->source) self->distribution.store_seconds = self->sharded.remote.seconds;
    tutti_team_update_progress(team);
    return status;
}

/* For a sparse or sharded matrix, `a` has no data. It gives the element type, the shape and the transposition. */
static tutti_status create_operator(tutti_team *team, tutti_strided_matrix a, const tutti_sparse_matrix *sparse,
                                    tutti_source *source, const tutti_operator_options *options,
                                    tutti_operator **created, tutti_error *error)
{
    *created = nullptr;
    tutti_operator *self = tutti_allocate(1, sizeof *self);
    if (!self) return tutti_fail_memory(error);

    self->team = team;
    self->source = source;
    self->matrix.grid.matrix = a;
    if (options) self->options = *options;
    self->options.code = nullptr;
    if (sparse) {
        self->sparse = *sparse;
        self->matrix.sparse = &self->sparse;
    }

    tutti_status status = initialize_operator(self, options ? options->code : nullptr, error);
    tutti_sharded_end_call(&self->sharded, status);
    if (status)
        tutti_operator_free(self);
    else
        *created = self;
    return status;
}

tutti_status tutti_operator_create(tutti_team *team, const tutti_matrix *a, const tutti_operator_options *options,
                                   tutti_operator **created, tutti_error *error)
{
    return tutti_operator_create_ordered(team, a, TUTTI_BY_ROWS, options, created, error);
}

tutti_status tutti_operator_create_ordered(tutti_team *team, const tutti_matrix *a, tutti_order_in_memory order,
                                           const tutti_operator_options *options, tutti_operator **created,
                                           tutti_error *error)
{
    return create_operator(team, tutti_strided_from_matrix(a, order == TUTTI_BY_COLUMNS), nullptr, nullptr, options,
                           created, error);
}

tutti_status tutti_operator_create_sparse(tutti_team *team, const tutti_sparse_matrix *a,
                                          const tutti_operator_options *options, tutti_operator **created,
                                          tutti_error *error)
{
    return create_operator(team, tutti_strided_create(a->element, a->rows, a->columns, nullptr), a, nullptr, options,
                           created, error);
}

/* Takes ownership of `source`, whose opening gave `status`. */
static tutti_status create_sharded(tutti_team *team, tutti_status status, tutti_source *source,
                                   const tutti_operator_options *options, tutti_operator **created, tutti_error *error)
{
    *created = nullptr;
    if (!status && !source->part_count)
        status = tutti_fail(error, TUTTI_INVALID, "the sharded matrix is %zu x %zu, and so has no entries",
                            source->shape.rows, source->shape.columns);
    if (!status) status = check_sharded_code(options ? options->code : nullptr, error);
    if (!status)
        status = create_operator(team, tutti_strided_from_matrix(&source->shape, false), nullptr, source, options,
                                 created, error);
    if (status)
        tutti_source_free(source);
    else
        (*created)->owns_source = true;
    return status;
}

tutti_status tutti_operator_create_from_files(tutti_team *team, const char *const *paths, size_t path_count,
                                              const tutti_operator_options *options, tutti_operator **created,
                                              tutti_error *error)
{
    tutti_source *source = nullptr;
    tutti_status status = tutti_team_check_root(team, error);
    if (!status) status = tutti_source_open_files(paths, path_count, &source, error);
    return create_sharded(team, status, source, options, created, error);
}

tutti_status tutti_operator_create_from_function(tutti_team *team, const char *function, const tutti_input *argument,
                                                 size_t block_count, const tutti_operator_options *options,
                                                 tutti_operator **created, tutti_error *error)
{
    tutti_source *source = nullptr;
    tutti_status status = tutti_client_check_team(team, error);
    if (!status) status = tutti_source_open_function(team, function, argument, block_count, &source, error);
    return create_sharded(team, status, source, options, created, error);
}

tutti_matrix tutti_operator_get_shape(const tutti_operator *a)
{
    tutti_strided_matrix matrix = a->matrix.grid.matrix;
    return (tutti_matrix){matrix.element, matrix.row_count, matrix.column_count, nullptr};
}

/* All workers share one copy of x, which is freed once the slowest has received it. */
static void post_operand(const tutti_operator *self, tutti_worker_command command, tutti_strided_matrix x)
{
    size_t bytes = x.row_count * x.column_count * tutti_element_get_bytes(x.element);
    tutti_queued_message *message = tutti_queued_message_create(self->team->mailbox, command, bytes);
    if (message) memcpy(tutti_queued_message_get_data(message), x.data, bytes);
    tutti_distribution_broadcast(&self->distribution, message);
}

static tutti_status run_product(tutti_operator *self, const tutti_matrix_operand *x, void *y, tutti_error *error)
{
    tutti_strided_matrix a = self->matrix.grid.matrix;
    tutti_strided_matrix vectors = x->grid.matrix;
    tutti_assembly assembly = {
        .product = {&self->code, &self->matrix, x,
                    tutti_strided_create(a.element, a.row_count, vectors.column_count, y),
                    .tolerance = self->options.tolerance},
        .check = self->matrix.sparse ? nullptr : &self->check,
        .has_plain_copies = has_plain_copies(self),
    };
    /* Workers round a sharded matrix's parity blocks once for each source that they add. */
    if (self->source) assembly.product.drift = sqrt(self->code.source_count) * self->matrix.norms.max_norm;

    if (!self->distribution.team || !vectors.column_count)
        return tutti_collection_run_locally(self->team, &assembly, error);

    tutti_worker_command command;
    tutti_status status = tutti_distribution_repair(&self->distribution, error);
    if (!status)
        status = tutti_collection_create_command(&self->distribution, &assembly, a.column_count, &command, error);
    if (status) return status;

    command.retains_results = self->unified.reducer_count > 0;
    post_operand(self, command, vectors);
    if (command.retains_results)
        return tutti_unified_collect(&self->distribution, &assembly, &self->unified, self->options.route, error);
    return tutti_collection_run(&self->distribution, &assembly, &command, error);
}

tutti_status tutti_operator_apply(tutti_operator *a, const void *x, void *y, size_t vector_count, tutti_error *error)
{
    tutti_strided_matrix matrix = a->matrix.grid.matrix;
    tutti_strided_matrix columns = tutti_strided_create(matrix.element, matrix.column_count, vector_count, x);
    tutti_team_begin_coded_call(a->team, a->scheme->name, &a->code);
    tutti_team_poll(a->team);

    tutti_matrix_operand operand = {};
    uint64_t bound;
    tutti_status status = tutti_norms_measure(&operand.norms, columns, TUTTI_COLUMNS, false, "x", error);
    tutti_operand_partition(&operand, columns, TUTTI_COLUMNS, 1, 1);
    if (!status) status = tutti_norms_bound_product(&a->matrix.norms, &operand.norms, &bound, error);
    if (!status && a->source) status = tutti_sharded_check(&a->sharded, error);
    if (!status) status = run_product(a, &operand, y, error);

    tutti_sharded_end_call(&a->sharded, status);
    tutti_operand_free(&operand);
    return status;
}

/* A code over blocks of rows cannot decode the transposed product, so the transpose is encoded separately. */
static tutti_status create_transpose(tutti_operator *self, tutti_error *error)
{
    tutti_operator_options options = self->options;
    options.code = self->scheme->name;
    tutti_strided_matrix transposed = tutti_strided_transpose(self->matrix.grid.matrix);
    if (!self->matrix.sparse)
        return create_operator(self->team, transposed, nullptr, self->source, &options, &self->transpose, error);

    tutti_sparse_matrix sparse;
    tutti_status status = tutti_sparse_transpose(&self->sparse, &sparse) ? tutti_fail_memory(error) : TUTTI_OK;
    if (!status) status = create_operator(self->team, transposed, &sparse, nullptr, &options, &self->transpose, error);
    if (status)
        tutti_sparse_free(&sparse);
    else
        self->transpose->owns_sparse = true;
    return status;
}

tutti_status tutti_operator_apply_transposed(tutti_operator *a, const void *x, void *y, size_t vector_count,
                                             tutti_error *error)
{
    tutti_status status = a->transpose ? TUTTI_OK : create_transpose(a, error);
    return status ? status : tutti_operator_apply(a->transpose, x, y, vector_count, error);
}

void tutti_operator_free(tutti_operator *a)
{
    if (!a) return;
    tutti_operator_free(a->transpose);
    tutti_distribution_free(&a->distribution);
    tutti_code_free(&a->code);
    tutti_freivalds_free(&a->check);
    tutti_operand_free(&a->matrix);
    tutti_sharded_free(&a->sharded);
    if (a->owns_source) tutti_source_free(a->source);
    if (a->owns_sparse) tutti_sparse_free(&a->sparse);
    free(a);
}
