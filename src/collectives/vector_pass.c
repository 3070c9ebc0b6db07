/* The task's scratch memory has the pass's output, and then its input, where the program's buffers cannot serve. */
#include "collectives/vector_pass.h"

#include "collectives/reduce.h"

static bool is_output_in_scratch(const tutti_task *task)
{
    return !task->receive.is_present || task->receive.first.typemap;
}

/* In a Scan on two ranks, one only sends and the other only receives, so neither needs a copy to work in place. */
static bool is_input_in_scratch(const tutti_task *task)
{
    bool can_work_in_place = tutti_task_get_traits(task)->is_prefix && tutti_task_get_rank_count(task) == 2;
    return (task->is_in_place && !can_work_in_place) || task->send.first.typemap;
}

static tutti_span get_pass_span(const tutti_task *task, const tutti_blocks *blocks)
{
    return tutti_span_slice(blocks->first, task->pass_offset, task->pass_bytes);
}

static void store_result(const tutti_task *task)
{
    bool has_result =
        task->receive.is_present && !tutti_collective_omits_rank(task->problem.collective, task->group->rank);
    if (has_result && is_output_in_scratch(task))
        tutti_span_copy(get_pass_span(task, &task->receive), tutti_span_from_address(task->scratch, task->pass_bytes));
}

tutti_binding *tutti_task_bind_vector_pass(tutti_task *task, size_t max_bytes)
{
    if (task->stage_index > 0) store_result(task);

    tutti_problem problem = task->problem;
    problem.bytes = tutti_task_begin_pass(task, max_bytes);
    if (problem.bytes == 0) return nullptr;

    size_t input_offset = is_output_in_scratch(task) ? roundup(problem.bytes, TUTTI_CACHE_LINE_BYTES) : 0;
    size_t scratch_bytes = input_offset + (is_input_in_scratch(task) ? problem.bytes : 0);
    if (scratch_bytes > 0 && !tutti_task_allocate_scratch(task, scratch_bytes)) return nullptr;

    tutti_span output = get_pass_span(task, &task->receive);
    if (is_output_in_scratch(task)) output = tutti_span_from_address(task->scratch, problem.bytes);

    tutti_span input = get_pass_span(task, &task->send);
    if (is_input_in_scratch(task)) {
        tutti_span copy = tutti_span_from_address(task->scratch + input_offset, problem.bytes);
        tutti_span_copy(copy, input);
        input = copy;
    }

    tutti_binding *binding = tutti_task_bind(task, &problem, &task->choice);
    if (!binding) return nullptr;

    binding->is_in_place = task->is_in_place && !is_input_in_scratch(task);
    tutti_view_append(&binding->views[TUTTI_INPUT], input);
    tutti_view_append(&binding->views[TUTTI_OUTPUT], output);
    return binding;
}
