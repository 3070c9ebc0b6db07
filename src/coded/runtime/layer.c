/* A PolyDot-coded dense layer (Dutta, Bai, Jeong, Low and Grover). A worker at the point (x, y) holds the sum of
 * W_ij x^i y^j. The forward pass is a coded product whose inner variable is y; the backward pass is the same with x and
 * y swapped. The outer product of a worker's two coded operands is its coded update.
 *
 * The root also stores W. It uses that copy to recompute the entries that miss the tolerance, and to encode W again
 * when the set of workers changes or the rounding errors of many updates have accumulated. */
#include "coded/math/matmul_selection.h"
#include "coded/runtime/reply_collection.h"

#include <stdlib.h>
#include <string.h>

constexpr size_t MAX_BACKLOG_BYTES = 256 * TUTTI_MIB;
constexpr double STORE_TIMEOUT_SECONDS = 1.0; /* for a slow worker, when the layer is created */
constexpr int MAX_DRIFT_FACTOR = 8;           /* times the rounding error of one product */

/* The forward or the backward pass. `code.right` encodes its input. */
typedef struct {
    tutti_bilinear code;
    tutti_matrix_operand weights; /* W, or its transpose */
    tutti_freivalds_check check;
    double drift; /* as in tutti_product */
    const char *input_name;
} layer_pass;

struct tutti_layer {
    tutti_team *team;
    tutti_product_request request;
    double tolerance;
    tutti_strided_matrix weights;
    tutti_distribution distribution;
    bool is_encoded; /* the codes and the distribution are complete */
    layer_pass forward, backward;
};

static tutti_status set_request(tutti_layer *layer, const tutti_matrix *weights, tutti_layer_options options,
                                tutti_error *error)
{
    bool is_coded = !options.code || !strcasecmp(options.code, "polydot");
    if (!is_coded && strcasecmp(options.code, "none") != 0)
        return tutti_fail(error, TUTTI_INVALID, "'%.40s' is not a code for a layer; choose polydot or none",
                          options.code);
    if (weights->element != TUTTI_REAL || !weights->rows || !weights->columns || !weights->data)
        return tutti_fail(error, TUTTI_INVALID, "a layer's weights are doubles, in at least one row and one column");
    if (!layer->team->worker_count)
        return tutti_fail(error, TUTTI_INVALID, "a layer needs 2 ranks or more: the root and a worker");

    layer->request =
        (tutti_product_request){weights->rows,
                                weights->columns,
                                1,
                                TUTTI_REAL,
                                .worker_count = layer->team->worker_count,
                                .straggler_count = options.stragglers,
                                .name = is_coded ? "polydot" : "none",
                                .is_layer = true,
                                .split = {options.split[0], options.split[1], options.split[0] || options.split[1]}};
    return tutti_shape_check(TUTTI_REAL, weights->rows, weights->columns, "the matrix of weights", error);
}

static tutti_status measure_weights(tutti_layer *layer, tutti_error *error)
{
    const char *name = "the matrix of weights";
    tutti_norms *rows = &layer->forward.weights.norms;
    tutti_norms *columns = &layer->backward.weights.norms;
    tutti_norms_free(rows);
    tutti_norms_free(columns);
    tutti_status status = tutti_norms_measure(rows, layer->weights, TUTTI_ROWS, false, name, error);
    return status ? status : tutti_norms_measure(columns, layer->weights, TUTTI_COLUMNS, false, name, error);
}

static void discard_encoding(tutti_layer *layer)
{
    tutti_distribution_free(&layer->distribution);
    tutti_bilinear_free(&layer->forward.code);
    tutti_bilinear_free(&layer->backward.code);
    tutti_freivalds_free(&layer->forward.check);
    tutti_freivalds_free(&layer->backward.check);
    layer->is_encoded = false;
}

static tutti_status begin_pass(layer_pass *pass, tutti_strided_matrix weights)
{
    pass->drift = 0;
    tutti_operand_partition(&pass->weights, weights, TUTTI_ROWS, pass->code.split.a, pass->code.split.p);
    tutti_status status = tutti_bilinear_build(&pass->code);
    return status ? status : tutti_freivalds_create(&pass->check, weights);
}

/* Encodes W for the workers that are not lost. */
static tutti_status encode_weights(tutti_layer *layer, double timeout_seconds, tutti_error *error)
{
    tutti_team *team = layer->team;
    tutti_bilinear *forward = &layer->forward.code;
    tutti_bilinear *backward = &layer->backward.code;
    discard_encoding(layer);
    tutti_status status = measure_weights(layer, error);
    if (!status)
        status = tutti_bilinear_choose_among(&layer->request, tutti_team_count_live_workers(team), forward, error);
    if (status) return status;

    forward->is_bivariate = true;
    *backward = *forward;
    backward->split = (tutti_split){forward->split.p, forward->split.a, 1};
    backward->is_transposed = true;
    if (begin_pass(&layer->forward, layer->weights) ||
        begin_pass(&layer->backward, tutti_strided_transpose(layer->weights)))
        return tutti_fail_memory(error);

    tutti_team_begin_bilinear_call(team, forward);
    layer->distribution =
        (tutti_distribution){team, team->next_slot, &forward->left, .operand = &layer->forward.weights};
    team->next_slot++;
    status = tutti_distribution_store(&layer->distribution, nullptr, forward->product.spare_worker_count,
                                      timeout_seconds, error);
    layer->is_encoded = !status;
    return status;
}

static tutti_status copy_weights(tutti_layer *layer, const tutti_matrix *weights, tutti_error *error)
{
    void *data = tutti_matrix_allocate(TUTTI_REAL, weights->rows, weights->columns);
    if (!data) return tutti_fail_memory(error);

    memcpy(data, weights->data, weights->rows * weights->columns * sizeof(double));
    layer->weights = tutti_strided_create(TUTTI_REAL, weights->rows, weights->columns, data);
    return TUTTI_OK;
}

tutti_status tutti_layer_create(tutti_team *team, const tutti_matrix *weights, const tutti_layer_options *options,
                                tutti_layer **created, tutti_error *error)
{
    *created = nullptr;
    tutti_layer *layer = tutti_allocate(1, sizeof *layer);
    if (!layer) return tutti_fail_memory(error);

    tutti_layer_options resolved_options = options ? *options : (tutti_layer_options){};
    *layer = (tutti_layer){.team = team,
                           .tolerance = resolved_options.tolerance,
                           .forward.input_name = "the input",
                           .backward.input_name = "the gradient"};

    tutti_status status = tutti_team_prepare_call(team, TUTTI_REAL, &layer->tolerance, error);
    if (!status) status = set_request(layer, weights, resolved_options, error);
    if (!status) status = copy_weights(layer, weights, error);
    if (!status) status = encode_weights(layer, STORE_TIMEOUT_SECONDS, error);

    if (status)
        tutti_layer_free(layer);
    else
        *created = layer;
    return status;
}

static bool has_drifted(const layer_pass *pass)
{
    return pass->drift > MAX_DRIFT_FACTOR * tutti_sum_estimate_error(pass->weights.grid.matrix.column_count) *
                             pass->weights.norms.max_norm;
}

/* Encodes W again if the set of workers has changed or rounding errors have accumulated. A worker whose backlog exceeds
 * MAX_BACKLOG_BYTES is evicted like a lost one, and receives the current weights once it has caught up. */
static tutti_status refresh_encoding(tutti_layer *layer, tutti_error *error)
{
    tutti_team *team = layer->team;
    tutti_distribution *distribution = &layer->distribution;
    tutti_team_poll(team);
    if (!layer->is_encoded) return encode_weights(layer, 0, error);

    tutti_distribution_update_liveness(distribution);
    for (int worker = 0; worker < team->worker_count; worker++)
        if (distribution->first_block[worker] >= 0 &&
            tutti_mailbox_get_backlog_bytes(team->mailbox, worker) > MAX_BACKLOG_BYTES)
            tutti_distribution_evict(distribution, worker);

    bool is_stale = distribution->needs_rebalancing || has_drifted(&layer->forward) || has_drifted(&layer->backward);
    return is_stale ? encode_weights(layer, 0, error) : TUTTI_OK;
}

/* The input of a pass, with one coded block for each worker. */
typedef struct {
    tutti_matrix_operand operand;
    const tutti_code *code;
    size_t length;
    double *sources, *blocks;
} coded_input;

static void free_input(coded_input *input)
{
    tutti_operand_free(&input->operand);
    free(input->sources);
}

static tutti_status encode_input(const layer_pass *pass, const double *data, size_t batch_size, coded_input *input,
                                 tutti_error *error)
{
    const tutti_code *code = &pass->code.right;
    tutti_strided_matrix matrix =
        tutti_strided_create(TUTTI_REAL, pass->weights.grid.matrix.column_count, batch_size, data);
    tutti_status status =
        tutti_norms_measure(&input->operand.norms, matrix, TUTTI_COLUMNS, false, pass->input_name, error);
    if (status) return status;

    tutti_operand_partition(&input->operand, matrix, TUTTI_COLUMNS, code->source_count, 1);
    input->code = code;
    input->length = tutti_grid_get_block_length(&input->operand.grid);
    if (input->length > TUTTI_MAX_MESSAGE_WORDS / 2)
        return tutti_fail(error, TUTTI_LIMIT, "a batch of %zu is too large", batch_size);

    input->sources = tutti_elements_allocate(code->algebra, code->source_count + code->worker_count, input->length);
    if (!input->sources) return tutti_fail_memory(error);
    input->blocks = input->sources + code->source_count * input->length;
    memcpy(input->sources, data, matrix.row_count * batch_size * sizeof *data);
    return tutti_code_encode(code, input->sources, input->blocks, input->length);
}

/* Posts `command` to each worker, followed by that worker's coded block of each input. */
static void post_inputs(const tutti_layer *layer, tutti_worker_command command, const coded_input *inputs,
                        int input_count)
{
    size_t total_length = 0;
    for (int i = 0; i < input_count; i++) total_length += inputs[i].length;

    tutti_mailbox *mailbox = layer->team->mailbox;
    for (int block = 0; block < inputs->code->worker_count; block++) {
        int worker = layer->distribution.owner[block];
        if (worker == TUTTI_NO_WORKER) continue;
        tutti_queued_message *message = tutti_queued_message_create(mailbox, command, total_length * sizeof(double));
        if (!message) return;

        void *destination = tutti_queued_message_get_data(message);
        for (const coded_input *input = inputs; input < inputs + input_count; input++) {
            const void *data = tutti_code_get_block(input->code, input->sources, input->blocks, input->length, block);
            destination = mempcpy(destination, data, input->length * sizeof(double));
        }
        tutti_mailbox_post(mailbox, worker, message);
        tutti_queued_message_release(message);
    }
}

static tutti_status run_pass(tutti_layer *layer, const layer_pass *pass, const double *input_data, double *output,
                             size_t batch_size, tutti_error *error)
{
    if (!batch_size) return TUTTI_OK;
    tutti_status status = refresh_encoding(layer, error);
    if (status) return status;

    coded_input input = {};
    tutti_assembly assembly = {
        .product = {&pass->code.product, &pass->weights, &input.operand,
                    tutti_strided_create(TUTTI_REAL, pass->weights.grid.matrix.row_count, batch_size, output),
                    layer->tolerance, pass->drift},
        .check = &pass->check,
    };

    tutti_team_begin_bilinear_call(layer->team, &pass->code);
    tutti_worker_command command;
    status = encode_input(pass, input_data, batch_size, &input, error);
    if (!status)
        status = tutti_collection_create_command(&layer->distribution, &assembly, input.operand.grid.block_height,
                                                 &command, error);
    if (!status) {
        command.is_transposed = pass->code.is_transposed;
        command.factor /= pass->code.split.p;
        post_inputs(layer, command, &input, 1);
        status = tutti_collection_run(&layer->distribution, &assembly, &command, error);
    }

    free_input(&input);
    return status;
}

tutti_status tutti_layer_forward(tutti_layer *layer, const double *input, double *output, size_t batch_size,
                                 tutti_error *error)
{
    return run_pass(layer, &layer->forward, input, output, batch_size, error);
}

tutti_status tutti_layer_backward(tutti_layer *layer, const double *output_gradient, double *input_gradient,
                                  size_t batch_size, tutti_error *error)
{
    return run_pass(layer, &layer->backward, output_gradient, input_gradient, batch_size, error);
}

/* Updates the drift and the check of `pass` after its matrix has changed by `factor` u v'. The rounding error of each
 * row is one unit of its norm, plus that of the terms of its step. */
static tutti_status track_update(layer_pass *pass, double factor, const tutti_matrix_operand *u,
                                 const tutti_matrix_operand *v)
{
    tutti_strided_matrix left = u->grid.matrix;
    double max_step = 0;
    for (size_t i = 0; i < left.row_count; i++) {
        const double *row = tutti_strided_get_address(left, i, 0);
        double step = 0;
        for (size_t j = 0; j < left.column_count; j++) step += fabs(factor * row[j]) * v->norms.lines[j].norm;
        max_step = fmax(max_step, step);
    }

    pass->drift += pass->weights.norms.max_norm + tutti_sum_estimate_error(left.column_count) * max_step;
    return tutti_freivalds_update(&pass->check, factor, left, tutti_strided_transpose(v->grid.matrix));
}

static tutti_status update_root_weights(tutti_layer *layer, double factor, const tutti_matrix_operand *gradient,
                                        const tutti_matrix_operand *input, tutti_error *error)
{
    tutti_strided_add_product(layer->weights, factor, gradient->grid.matrix,
                              tutti_strided_transpose(input->grid.matrix));

    bool is_tracked = !track_update(&layer->forward, factor, gradient, input) &&
                      !track_update(&layer->backward, factor, input, gradient);
    tutti_status status = is_tracked ? measure_weights(layer, error) : tutti_fail_memory(error);
    if (status) layer->is_encoded = false;
    return status;
}

tutti_status tutti_layer_update(tutti_layer *layer, double rate, const double *output_gradient, const double *input,
                                size_t batch_size, tutti_error *error)
{
    if (!isfinite(rate)) return tutti_fail(error, TUTTI_INVALID, "the learning rate is not finite");
    if (!batch_size) return TUTTI_OK;
    tutti_status status = refresh_encoding(layer, error);
    if (status) return status;

    tutti_team_begin_bilinear_call(layer->team, &layer->forward.code);
    coded_input inputs[2] = {};
    status = encode_input(&layer->backward, output_gradient, batch_size, &inputs[0], error);
    if (!status) status = encode_input(&layer->forward, input, batch_size, &inputs[1], error);
    if (!status) {
        tutti_worker_command command = {
            .kind = TUTTI_COMMAND_UPDATE, .slot = layer->distribution.slot, .width = batch_size, .factor = -rate};
        post_inputs(layer, command, inputs, 2);
        tutti_team_poll(layer->team);
        status = update_root_weights(layer, -rate, &inputs[0].operand, &inputs[1].operand, error);
    }

    free_input(&inputs[0]);
    free_input(&inputs[1]);
    tutti_team_update_progress(layer->team);
    return status ? status : tutti_mailbox_get_status(layer->team->mailbox, error);
}

tutti_status tutti_layer_weights(tutti_layer *layer, double *weights, tutti_error *)
{
    memcpy(weights, layer->weights.data, layer->weights.row_count * layer->weights.column_count * sizeof *weights);
    return TUTTI_OK;
}

void tutti_layer_free(tutti_layer *layer)
{
    if (!layer) return;
    discard_encoding(layer);
    tutti_operand_free(&layer->forward.weights);
    tutti_operand_free(&layer->backward.weights);
    free(layer->weights.data);
    free(layer);
}
