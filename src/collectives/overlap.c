/* Comparing the address ranges of a call's two sides, and copying its input. */
#include "collectives/overlap.h"

#include "transport/buffer_pool.h"

/* The addresses from `start` up to but without `end`. */
typedef struct {
    uintptr_t start, end;
} address_range;

static int get_block_count(const tutti_task *task, const tutti_blocks *blocks)
{
    return blocks->spans || blocks->stride ? task->group->layout.rank_count : 1;
}

static bool intersects(address_range first, address_range second)
{
    return MAX(first.start, second.start) < MIN(first.end, second.end);
}

/* Returns the least range that contains both, either of which may be empty. */
static address_range unite(address_range first, address_range second)
{
    if (first.start == first.end) return second;
    if (second.start == second.end) return first;
    return (address_range){MIN(first.start, second.start), MAX(first.end, second.end)};
}

/* Returns the least range that contains a block. A block's typemap is always that of a tutti_type. */
static address_range get_block_bounds(const tutti_blocks *blocks, int rank)
{
    tutti_span span = tutti_blocks_get(blocks, rank);
    uintptr_t base = (uintptr_t)span.address;
    if (!span.typemap || span.bytes == 0) return (address_range){base, base + span.bytes};

    const tutti_type *type = TUTTI_CONTAINER_OF(span.typemap, tutti_type, typemap);
    ptrdiff_t last_offset = (ptrdiff_t)(span.bytes / span.typemap->size - 1) * span.typemap->stride;
    uintptr_t first_start = base + (uintptr_t)type->true_lower_bound;
    uintptr_t first_end = first_start + (uintptr_t)type->true_extent;
    return (address_range){first_start + (uintptr_t)MIN(last_offset, 0), first_end + (uintptr_t)MAX(last_offset, 0)};
}

/* Returns the least range that contains all blocks. */
static address_range get_bounds(const tutti_task *task, const tutti_blocks *blocks)
{
    int last_rank = get_block_count(task, blocks) - 1;
    address_range bounds = get_block_bounds(blocks, 0);

    /* Of equally spaced blocks, only the first and the last matter. */
    for (int rank = blocks->spans ? 1 : MAX(last_rank, 1); rank <= last_rank; rank++)
        bounds = unite(bounds, get_block_bounds(blocks, rank));
    return bounds;
}

static bool has_block_in(const tutti_task *task, const tutti_blocks *blocks, address_range range)
{
    for (int rank = 0; rank < get_block_count(task, blocks); rank++)
        if (intersects(range, get_block_bounds(blocks, rank))) return true;
    return false;
}

bool tutti_task_has_overlap(const tutti_task *task)
{
    address_range sent = get_bounds(task, &task->send);
    address_range received = get_bounds(task, &task->receive);
    if (!intersects(sent, received)) return false;

    return has_block_in(task, &task->receive, sent) && has_block_in(task, &task->send, received);
}

bool tutti_task_copy_input(tutti_task *task)
{
    const tutti_blocks input = task->send;
    int block_count = get_block_count(task, &input);
    size_t total_bytes = 0;
    for (int rank = 0; rank < block_count; rank++) total_bytes += tutti_blocks_get(&input, rank).bytes;

    tutti_span *spans = tutti_pool_allocate(block_count * sizeof *spans + total_bytes);
    if (!spans) return false;
    char *next = (char *)(spans + block_count);
    for (int rank = 0; rank < block_count; rank++) {
        tutti_span block = tutti_blocks_get(&input, rank);
        spans[rank] = tutti_span_from_address(next, block.bytes);
        tutti_span_copy(spans[rank], block);
        next += block.bytes;
    }

    task->input_copy = spans;
    task->original_send = input;
    task->send.first = spans[0];
    if (block_count > 1) task->send.spans = spans;
    return true;
}

/* After a failure the copy is not reused, since the native MPI may still be sending from it. */
void tutti_task_restore_input(tutti_task *task)
{
    if (!task->input_copy) return;

    if (!task->operation.error) tutti_pool_free(task->input_copy);
    task->input_copy = nullptr;
    task->send = task->original_send;
}
