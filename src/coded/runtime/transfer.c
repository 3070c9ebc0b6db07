/* Sends dense blocks in strips, and sparse blocks whole. A strip is the same range of elements of every block. */
#include "coded/runtime/transfer.h"

#include "coded/math/sparse.h"
#include "coded/runtime/sharded/encode_commands.h"

#include <stdlib.h>

/* The size of one strip of all coded blocks, which is the root's memory use beside the matrix. */
constexpr size_t STRIP_BYTES = 4 * TUTTI_MIB;
constexpr size_t WINDOW_MESSAGE_COUNT = 2;

static tutti_element get_element(const tutti_distribution *self)
{
    return self->operand->grid.matrix.element;
}

static size_t count_block_elements(const tutti_distribution *self)
{
    return self->operand->grid.block_height * self->operand->grid.block_width;
}

/* Returns the number of elements of each block in one strip. */
static size_t get_strip_width(const tutti_distribution *self)
{
    size_t block_count = MAX(4, MAX(tutti_code_get_block_count(self->code), self->code->source_count));
    size_t element_bytes =
        tutti_element_get_part_count(get_element(self)) * tutti_element_get_bytes(self->code->algebra.element);
    return MIN(count_block_elements(self), MAX(64, STRIP_BYTES / element_bytes / block_count));
}

size_t tutti_transfer_get_window_bytes(const tutti_distribution *self)
{
    if (self->operand->sparse || self->source) return STRIP_BYTES;

    size_t piece_bytes = get_strip_width(self) * tutti_element_get_bytes(get_element(self));
    size_t data_bytes = self->code->chunk_count * (sizeof(long) + piece_bytes);
    return WINDOW_MESSAGE_COUNT * (sizeof(tutti_queued_message) + MAX(data_bytes, STRIP_BYTES / 16));
}

double tutti_transfer_get_fraction(const tutti_distribution *self)
{
    size_t total = self->operand->sparse ? (size_t)tutti_code_get_block_count(self->code) : count_block_elements(self);
    if (self->source) total = self->source->part_count;
    return (double)self->offset / (double)total;
}

void tutti_transfer_free_strips(tutti_distribution *self)
{
    free(self->source_strips);
    free(self->block_strips);
    self->source_strips = nullptr;
    self->block_strips = nullptr;
}

static tutti_worker_command create_store_command(const tutti_distribution *self)
{
    return (tutti_worker_command){.kind = TUTTI_COMMAND_STORE,
                                  .slot = self->slot,
                                  .element = get_element(self),
                                  .modulus = self->code->algebra.modulus};
}

static tutti_status post_sparse_block(tutti_distribution *self, int block, tutti_error *error)
{
    const tutti_sparse_matrix *a = self->operand->sparse;
    const size_t *first_row = &self->operand->first_rows[self->code->source_of_block[block]];
    tutti_worker_command command = create_store_command(self);
    command.is_sparse = true;
    command.block_count = 1;
    command.row_count = first_row[1] - first_row[0];
    command.column_count = a->columns;
    command.block_bytes = tutti_sparse_get_packed_bytes(a, *first_row, command.row_count);
    command.piece_bytes = command.block_bytes;
    if (command.block_bytes / TUTTI_WORD_BYTES > TUTTI_MAX_MESSAGE_WORDS)
        return tutti_fail(error, TUTTI_LIMIT,
                          "a block of the sparse matrix does not fit in a message; use more workers");
    tutti_queued_message *message =
        tutti_queued_message_create(self->team->mailbox, command, sizeof(long) + command.block_bytes);
    if (!message) return tutti_fail_memory(error);

    long *number = tutti_queued_message_get_data(message);
    *number = block;
    tutti_sparse_pack(a, *first_row, command.row_count, number + 1);
    tutti_mailbox_post(self->team->mailbox, self->target[block], message);
    tutti_queued_message_release(message);
    return TUTTI_OK;
}

static tutti_status post_next_sparse_block(tutti_distribution *self, tutti_error *error)
{
    size_t block_count = tutti_code_get_block_count(self->code);
    while (self->offset + 1 < block_count && self->target[self->offset] == TUTTI_NO_WORKER) self->offset++;

    int block = (int)self->offset;
    self->offset++;
    return self->target[block] == TUTTI_NO_WORKER ? TUTTI_OK : post_sparse_block(self, block, error);
}

static bool is_plain_copy(const tutti_distribution *self, int block)
{
    return self->plain_source && self->plain_source[block] >= 0 && self->code->source_of_block[block] >= 0;
}

static tutti_status encode_strip(tutti_distribution *self, size_t width)
{
    const tutti_code *code = self->code;
    size_t part_count = tutti_element_get_part_count(get_element(self)), length = width * part_count;
    if (!self->source_strips) {
        self->source_strips = tutti_elements_allocate(code->algebra, code->source_count + code->auxiliary_count,
                                                      get_strip_width(self) * part_count);
        self->block_strips = tutti_elements_allocate(code->algebra, tutti_code_get_block_count(code),
                                                     get_strip_width(self) * part_count);
    }

    if (!self->source_strips || !self->block_strips) {
        tutti_transfer_free_strips(self);
        return TUTTI_NO_MEMORY;
    }

    for (int source = 0; source < code->source_count; source++)
        tutti_grid_gather(&self->operand->grid, source, self->offset, width, TUTTI_SCALED,
                          tutti_elements_get_address(code->algebra, self->source_strips, source * length));
    return tutti_code_encode(code, self->source_strips, self->block_strips, length);
}

static void write_piece(const tutti_distribution *self, int block, size_t width, void *destination)
{
    const tutti_code *code = self->code;
    size_t length = width * tutti_element_get_part_count(get_element(self));
    if (is_plain_copy(self, block))
        tutti_grid_gather(&self->operand->grid, code->source_of_block[block], self->offset, width, TUTTI_PLAIN,
                          destination);
    else
        tutti_elements_narrow(get_element(self), destination,
                              tutti_code_get_block(code, self->source_strips, self->block_strips, length, block),
                              width);
}

/* Fills the data of a STORE command with the numbers and the pieces of the blocks whose target is `worker`. */
static void write_pieces(const tutti_distribution *self, int worker, size_t width, tutti_queued_message *message)
{
    const tutti_worker_command *command = &message->command;
    long *numbers = tutti_queued_message_get_data(message);
    char *pieces = (char *)(numbers + command->block_count);

    size_t index = 0;
    for (int block = 0; index < command->block_count; block++) {
        if (self->target[block] != worker) continue;
        numbers[index] = block;
        write_piece(self, block, width, pieces + index * command->piece_bytes);
        index++;
    }
}

/* Posts one message to each worker, with the pieces of its `block_counts[worker]` blocks. */
static void post_strip(const tutti_distribution *self, size_t width, const int *block_counts)
{
    tutti_mailbox *mailbox = self->team->mailbox;
    size_t element_bytes = tutti_element_get_bytes(get_element(self));
    tutti_worker_command command = create_store_command(self);
    command.row_count = self->operand->grid.block_height;
    command.column_count = self->operand->grid.block_width;
    command.block_bytes = count_block_elements(self) * element_bytes;
    command.offset = self->offset * element_bytes;
    command.piece_bytes = width * element_bytes;

    for (int worker = 0; worker < self->team->worker_count; worker++) {
        if (block_counts[worker] == 0) continue;
        command.block_count = block_counts[worker];
        size_t data_bytes = command.block_count * (sizeof(long) + command.piece_bytes);
        tutti_queued_message *message = tutti_queued_message_create(mailbox, command, data_bytes);
        if (!message) return;

        write_pieces(self, worker, width, message);
        tutti_mailbox_post(mailbox, worker, message);
        tutti_queued_message_release(message);
    }
}

tutti_status tutti_transfer_post_next(tutti_distribution *self, tutti_error *error)
{
    if (self->source) return tutti_encode_post_part(self, error);
    if (self->operand->sparse) return post_next_sparse_block(self, error);

    int block_counts[TUTTI_MAX_WORKERS] = {};
    bool needs_encoding = false;
    for (int block = 0; block < tutti_code_get_block_count(self->code); block++) {
        if (self->target[block] == TUTTI_NO_WORKER) continue;
        block_counts[self->target[block]]++;
        needs_encoding |= !is_plain_copy(self, block);
    }

    size_t width = MIN(get_strip_width(self), count_block_elements(self) - self->offset);
    if (needs_encoding && encode_strip(self, width)) return tutti_fail_memory(error);
    post_strip(self, width, block_counts);
    self->offset += width;

    return tutti_mailbox_get_status(self->team->mailbox, error);
}
