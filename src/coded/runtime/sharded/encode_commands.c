/* Creates the commands of sharded/encode.h. */
#include "coded/runtime/sharded/encode_commands.h"

#include "coded/math/dense.h"
#include "coded/runtime/sharded/encode.h"

static tutti_encode_weight get_weight(const tutti_distribution *distribution, int block, int source)
{
    const tutti_code *code = distribution->code;
    if (code->source_of_block[block] < 0)
        return (tutti_encode_weight){.value =
                                         tutti_scalar_get(code->algebra, tutti_dense_get_row(code, block), source)};
    if (code->source_of_block[block] != source) return (tutti_encode_weight){};
    return (tutti_encode_weight){.value = tutti_scalar_from_sign(code->algebra, 1), .is_plain = true};
}

/* `tail` is the data after the weights. */
static void post_command(const tutti_distribution *distribution, int worker, tutti_worker_command command,
                         tutti_encode_request request, const tutti_input *tail)
{
    size_t bytes_per_block = sizeof(long) + request.source_count * sizeof(tutti_encode_weight);
    size_t bytes = sizeof request + command.block_count * bytes_per_block + tutti_input_count_bytes(tail);
    tutti_mailbox *mailbox = distribution->team->mailbox;
    tutti_queued_message *message = tutti_queued_message_create(mailbox, command, bytes);
    if (!message) return;

    tutti_encode_request *header = tutti_queued_message_get_data(message);
    long *number = (long *)(header + 1);
    tutti_encode_weight *weights = (tutti_encode_weight *)(number + command.block_count);
    *header = request;
    for (int block = 0; block < tutti_code_get_block_count(distribution->code); block++) {
        if (distribution->target[block] != worker) continue;
        *number = block;
        number++;
        for (int source = 0; source < distribution->code->source_count; source++)
            weights[source] = get_weight(distribution, block, source);
        weights += request.source_count;
    }
    tutti_input_copy(weights, tail);

    tutti_mailbox_post(mailbox, worker, message);
    tutti_queued_message_release(message);

    /* A worker receives a command only after it has finished the previous one, so an empty backlog means it is done. */
    if (request.is_last)
        tutti_mailbox_post_command(mailbox, worker,
                                   (tutti_worker_command){.kind = TUTTI_COMMAND_HEARTBEAT, .slot = command.slot});
}

tutti_status tutti_encode_post_part(tutti_distribution *distribution, tutti_error *error)
{
    const tutti_source *source = distribution->source;
    const tutti_source_part *part = &source->parts[distribution->offset];
    const tutti_grid *grid = &distribution->operand->grid;
    tutti_worker_command command = {.kind = TUTTI_COMMAND_ENCODE,
                                    .slot = distribution->slot,
                                    .element = grid->matrix.element,
                                    .modulus = distribution->code->algebra.modulus,
                                    .row_count = grid->block_height,
                                    .column_count = grid->block_width,
                                    .block_bytes = grid->block_height * grid->block_width *
                                                   tutti_element_get_bytes(grid->matrix.element),
                                    .offset = distribution->offset};
    tutti_encode_request request = {.source_count = distribution->code->source_count,
                                    .is_transposed = grid->matrix.is_column_major,
                                    .is_last = distribution->offset + 1 == source->part_count};

    tutti_input description[2];
    tutti_source_describe_part(source, part, nullptr, description);
    tutti_input scales = {.next = description};
    if (grid->row_scales) {
        request.scale_count = request.is_transposed ? grid->matrix.row_count : part->row_count;
        scales.data = grid->row_scales + (request.is_transposed ? 0 : part->first_row);
        scales.bytes = request.scale_count * sizeof(double);
    }

    int block_counts[TUTTI_MAX_WORKERS] = {};
    for (int block = 0; block < tutti_code_get_block_count(distribution->code); block++)
        if (distribution->target[block] != TUTTI_NO_WORKER) block_counts[distribution->target[block]]++;
    for (int worker = 0; worker < distribution->team->worker_count; worker++) {
        command.block_count = block_counts[worker];
        if (command.block_count) post_command(distribution, worker, command, request, &scales);
    }

    distribution->offset++;
    return tutti_mailbox_get_status(distribution->team->mailbox, error);
}
