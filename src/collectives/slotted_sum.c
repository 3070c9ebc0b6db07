/* A short sum with a forced algorithm that does not follow the host tree. Each block is widened to one slot for each
 * rank, so the algorithm only merges disjoint bits, in any order. Its receivers then add the slots along the tree. */
#include "collectives/reduce.h"
#include "collectives/sum.h"

#include <string.h>

static size_t get_slotted_bytes(const tutti_task *task, int block)
{
    return tutti_problem_get_block_bytes(&task->problem, block) * tutti_task_get_rank_count(task);
}

tutti_problem tutti_slotted_sum_get_problem(const tutti_task *task)
{
    int rank_count = tutti_task_get_rank_count(task);
    tutti_problem problem = task->problem;
    problem.bytes *= rank_count;
    if (!problem.block_bytes) return problem;

    size_t *block_bytes = task->arrays->sizes + rank_count;
    for (int rank = 0; rank < rank_count; rank++) block_bytes[rank] = get_slotted_bytes(task, rank);
    problem.block_bytes = block_bytes;
    return problem;
}

/* The scratch memory has the slots of this rank's own block first, and then the others in the order of the views. */
static void fill_slots(tutti_task *task, tutti_binding *binding)
{
    int block_count = tutti_task_count_blocks(task);
    int local_block = block_count > 1 ? task->group->rank : 0;
    const size_t *offsets = tutti_task_compute_block_offsets(task);
    size_t scratch_offset = get_slotted_bytes(task, local_block);

    for (int position = 0; position < block_count; position++) {
        int block = tutti_task_get_block_at(task, binding, position);
        tutti_span slots = tutti_span_from_address(task->scratch, get_slotted_bytes(task, block));
        if (block != local_block) {
            slots.address += scratch_offset;
            scratch_offset += slots.bytes;
        }

        size_t bytes = tutti_problem_get_block_bytes(&task->problem, block);
        tutti_span terms = tutti_span_slice(task->send.first, tutti_task_get_block_offset(task, offsets, block), bytes);
        memset(slots.address, 0, slots.bytes);
        tutti_span_copy(tutti_span_slice(slots, task->group->rank * bytes, bytes), terms);
        tutti_view_append_rotated(&binding->views[TUTTI_OUTPUT], slots, binding->schedule->origin);
    }
}

/* Adds the slots of `count` ranks in pairs, into that of the first. */
static void add_slots(const tutti_task *task, const int *ranks, int count)
{
    size_t bytes = task->receive.first.bytes;
    for (int size = 1; size < count; size *= 2)
        for (int first = 0; first + size < count; first += 2 * size) {
            char *sum = task->scratch + ranks[first] * bytes;
            task->reducer.kernel(sum, sum, task->scratch + ranks[first + size] * bytes, bytes);
        }
}

static void add_all_slots(const tutti_task *task)
{
    const tutti_rank_group *group = task->group;
    const tutti_layout *layout = &group->layout;
    for (int host = 0; host < layout->host_count; host++)
        add_slots(task, group->ranks_by_host + layout->first_rank[host], tutti_layout_count_ranks(layout, host));

    add_slots(task, group->leader_ranks, layout->host_count);
    tutti_span_copy(task->receive.first, tutti_span_from_address(task->scratch, task->receive.first.bytes));
}

bool tutti_slotted_sum_bind_next_stage(tutti_task *task)
{
    if (task->stage_index > 0) {
        add_all_slots(task);
        return false;
    }

    tutti_problem problem = tutti_slotted_sum_get_problem(task);
    if (!tutti_task_allocate_scratch(task, tutti_problem_get_total_bytes(&problem))) return false;
    tutti_binding *binding = tutti_task_bind(task, &problem, &task->choice);
    if (!binding) return false;

    binding->kernel = tutti_kernel_set_get(tutti_instruction_set_detect())->bitwise[TUTTI_KERNEL_OR];
    binding->is_in_place = true;
    fill_slots(task, binding);
    binding->views[TUTTI_INPUT] = binding->views[TUTTI_OUTPUT];
    return true;
}
