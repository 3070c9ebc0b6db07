/* Source s is rows s h to (s + 1) h - 1 of the operator, for blocks of h rows, and a block is a weighted sum of
 * sources. So each row of a part is added to one row of every block that has a weight for its source. */
#include "coded/runtime/sharded/encode.h"

#include "coded/math/grid.h"

#include <string.h>

/* Pointers into the data of an ENCODE command. */
typedef struct {
    const tutti_worker_command *command;
    const tutti_encode_request *request;
    const long *numbers;
    const tutti_encode_weight *weights;
    const double *scales;
    const tutti_source_part *part;
    size_t first_row, row_count, first_column; /* of the part, in the operator */
} encode_job;

static encode_job parse_command(const tutti_worker_command *command)
{
    encode_job job = {.command = command, .request = (const tutti_encode_request *)(command + 1)};
    job.numbers = (const long *)(job.request + 1);
    job.weights = (const tutti_encode_weight *)(job.numbers + command->block_count);
    job.scales = (const double *)(job.weights + command->block_count * job.request->source_count);
    job.part = (const tutti_source_part *)(job.scales + job.request->scale_count);

    if (job.request->is_transposed) {
        job.row_count = job.part->block_shape.columns;
        job.first_column = job.part->first_row;
    } else {
        job.first_row = job.part->first_row;
        job.row_count = job.part->row_count;
    }
    return job;
}

static tutti_encode_weight get_weight(const encode_job *job, size_t block_index, size_t source)
{
    return job->weights[block_index * job->request->source_count + source];
}

static bool is_part_needed(const encode_job *job)
{
    size_t last_source = (job->first_row + job->row_count - 1) / job->command->row_count;
    for (size_t source = job->first_row / job->command->row_count; source <= last_source; source++)
        for (size_t i = 0; i < job->command->block_count; i++)
            if (get_weight(job, i, source).value.integer) return true;
    return false;
}

/* `numbers` is scratch for one scaled row. */
static void add_row(const encode_job *job, const tutti_slot *slot, const tutti_grid *grid, size_t row, void *numbers)
{
    const tutti_worker_command *command = job->command;
    size_t source = (job->first_row + row) / command->row_count;
    size_t element_index = (job->first_row + row) % command->row_count * command->column_count + job->first_column;
    size_t length = grid->block_width;
    bool is_scaled = false;

    for (size_t i = 0; i < command->block_count; i++) {
        tutti_encode_weight weight = get_weight(job, i, source);
        if (!weight.value.integer) continue;

        char *destination = tutti_slot_find_block(slot, job->numbers[i])->data +
                            element_index * tutti_element_get_bytes(command->element);
        if (weight.is_plain) {
            tutti_grid_gather(grid, 0, row * length, length, TUTTI_PLAIN, destination);
            continue;
        }

        if (!is_scaled) tutti_grid_gather(grid, 0, row * length, length, TUTTI_SCALED, numbers);
        is_scaled = true;
        tutti_elements_add_scaled(command->element, destination, weight.value, numbers, length);
    }
}

static bool add_part(const encode_job *job, const tutti_slot *slot, tutti_strided_matrix rows)
{
    tutti_grid grid = tutti_grid_create(job->request->is_transposed ? tutti_strided_transpose(rows) : rows, 1, 1);
    if (job->request->scale_count) grid.row_scales = job->scales;
    void *numbers = tutti_allocate(grid.block_width * tutti_element_get_part_count(rows.element), sizeof(double));
    if (!numbers) return false;

    for (size_t row = 0; row < job->row_count; row++) add_row(job, slot, &grid, row, numbers);
    free(numbers);
    return true;
}

bool tutti_encode_part(tutti_storage *storage, const tutti_registry *registry, const tutti_worker_command *command,
                       tutti_response **failure)
{
    encode_job job = parse_command(command);
    *failure = nullptr;
    if (!command->offset && !tutti_storage_add_blocks(storage, command, job.numbers)) return false;

    tutti_slot *slot = tutti_storage_find_slot(storage, command->slot);
    if (slot->is_damaged) return true;
    for (size_t i = 0; !command->offset && i < command->block_count; i++)
        memset(tutti_slot_find_block(slot, job.numbers[i])->data, 0, command->block_bytes);

    if (is_part_needed(&job)) {
        tutti_loaded_part loaded;
        *failure = tutti_part_load(job.part, registry, &loaded);
        slot->is_damaged = !loaded.allocation || !add_part(&job, slot, loaded.rows);
        free(loaded.allocation);
    }

    if (*failure) (*failure)->reply.product = -command->slot;
    if (slot->is_damaged) return *failure;
    for (size_t i = 0; i < command->block_count; i++)
        tutti_slot_find_block(slot, job.numbers[i])->is_complete = job.request->is_last;
    return true;
}
