/* Partial results for other ranks need scratch memory, and so do elements with gaps, which are reduced in a packed
 * copy. A long reduction therefore runs in passes, each over the same range of every block. */
#include "collectives/reduce.h"

int tutti_task_count_blocks(const tutti_task *task)
{
    return tutti_task_get_traits(task)->shape == TUTTI_VECTOR ? 1 : tutti_task_get_rank_count(task);
}

/* The copy of an input that overlaps the output has no gaps, although the output has. */
static bool is_packed(const tutti_task *task)
{
    return task->send.first.typemap || task->receive.first.typemap;
}

/* In place, a Reduce_scatter's result overwrites the start of its input. What a pass writes there has been read by
 * then, because no byte has a greater offset in its block than in the buffer. */
static bool is_result_in_scratch(const tutti_task *task)
{
    return is_packed(task) || (task->is_in_place && tutti_task_count_blocks(task) > 1);
}

size_t tutti_task_get_pass_bytes(const tutti_task *task, int block)
{
    size_t bytes = tutti_problem_get_block_bytes(&task->problem, block);
    return MIN(bytes - MIN(bytes, task->pass_offset), task->pass_bytes);
}

const size_t *tutti_task_compute_block_offsets(tutti_task *task)
{
    if (!task->problem.block_bytes) return nullptr;

    size_t *offsets = task->arrays->sizes + tutti_task_get_rank_count(task);
    size_t offset = 0;
    for (int block = 0; block < tutti_task_get_rank_count(task); block++) {
        offsets[block] = offset;
        offset += task->problem.block_bytes[block];
    }
    return offsets;
}

size_t tutti_task_begin_pass(tutti_task *task, size_t max_bytes)
{
    const tutti_problem *problem = &task->problem;
    int block_count = tutti_task_count_blocks(task);
    task->pass_offset += task->pass_bytes;

    size_t unfinished_count = 0;
    for (int block = 0; block < block_count; block++)
        if (tutti_problem_get_block_bytes(problem, block) > task->pass_offset) unfinished_count++;
    if (unfinished_count == 0) return 0;

    task->pass_bytes = task->send.first.bytes;
    if (task->pass_bytes > max_bytes)
        task->pass_bytes = MAX(max_bytes / unfinished_count / problem->element_bytes, 1) * problem->element_bytes;

    size_t total_bytes = 0;
    for (int block = 0; block < block_count; block++) total_bytes += tutti_task_get_pass_bytes(task, block);
    return total_bytes;
}

/* The scratch memory has this rank's own block first, and then the others in the order of the views. */
static void append_blocks(tutti_task *task, tutti_binding *binding)
{
    int block_count = tutti_task_count_blocks(task);
    int local_block = block_count > 1 ? task->group->rank : 0;
    const size_t *offsets = tutti_task_compute_block_offsets(task);
    size_t scratch_offset = tutti_task_get_pass_bytes(task, local_block);

    for (int position = 0; position < block_count; position++) {
        int block = tutti_task_get_block_at(task, binding, position);
        size_t bytes = tutti_task_get_pass_bytes(task, block);
        size_t input_offset = tutti_task_get_block_offset(task, offsets, block) + task->pass_offset;
        tutti_span input = tutti_span_slice(task->send.first, input_offset, bytes);

        tutti_span output;
        if (block != local_block) {
            output = tutti_span_from_address(task->scratch + scratch_offset, bytes);
            scratch_offset += bytes;
        } else if (!task->receive.is_present || is_result_in_scratch(task)) {
            output = tutti_span_from_address(task->scratch, bytes);
        } else {
            output = tutti_span_slice(task->receive.first, task->pass_offset, bytes);
        }

        if (is_packed(task)) {
            tutti_span_copy(output, input);
            input = output;
        }
        tutti_view_append_rotated(&binding->views[TUTTI_INPUT], input, binding->schedule->origin);
        tutti_view_append_rotated(&binding->views[TUTTI_OUTPUT], output, binding->schedule->origin);
    }
}

static bool bind_pass(tutti_task *task, size_t total_bytes)
{
    int block_count = tutti_task_count_blocks(task);
    tutti_problem problem = task->problem;
    problem.bytes = tutti_task_get_pass_bytes(task, 0);
    if (problem.block_bytes) {
        size_t *block_bytes = task->arrays->sizes + block_count;
        for (int block = 0; block < block_count; block++) block_bytes[block] = tutti_task_get_pass_bytes(task, block);
        problem.block_bytes = block_bytes;
        problem.bytes = howmany(total_bytes, block_count);
    }

    bool needs_scratch = block_count > 1 || !task->receive.is_present || is_packed(task);
    if (needs_scratch && !tutti_task_allocate_scratch(task, total_bytes)) return false;
    tutti_binding *binding = tutti_task_bind(task, &problem, &task->choice);
    if (!binding) return false;

    binding->kernel = task->reducer.kernel;
    binding->term_buffer = task->term_buffer;
    binding->is_in_place = is_packed(task) || (task->is_in_place && block_count == 1);
    append_blocks(task, binding);
    return true;
}

bool tutti_reduction_bind_next_pass(tutti_task *task)
{
    if (task->stage_index > 0 && is_result_in_scratch(task))
        tutti_span_copy(tutti_span_slice(task->receive.first, task->pass_offset, task->pass_bytes),
                        tutti_span_from_address(task->scratch, task->pass_bytes));

    bool works_in_receive_buffer = tutti_task_get_traits(task)->distributes && !is_packed(task);
    size_t total_bytes = tutti_task_begin_pass(task, works_in_receive_buffer ? SIZE_MAX : TUTTI_MAX_PASS_BYTES);
    return total_bytes > 0 && bind_pass(task, total_bytes);
}
