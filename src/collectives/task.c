/* What the stages of all collectives have in common: a plan, two views, and temporary memory. */
#include "collectives/task.h"

#include "collectives/operations.h"
#include "collectives/overlap.h"
#include "collectives/sum.h"
#include "comm/comm_id.h"
#include "transport/buffer_pool.h"
#include "transport/nontemporal_copy.h"
#include "util/assertion.h"

void tutti_task_init(tutti_task *task, const tutti_call *call, tutti_comm_state *comm)
{
    task->comm = comm;
    task->group = comm->group;
    task->world_ranks = comm->group->world_ranks;
    task->call_number = tutti_comm_get_call_number(comm, call->collective);
    task->pair_numbers = nullptr;

    task->problem = (tutti_problem){call->collective, &comm->group->layout, call->root, .element_bytes = 1};
    task->send = (tutti_blocks){};
    task->receive = (tutti_blocks){};
    task->arrays = nullptr;
    task->reducer.is_floating_point = false;
    task->user_operation = nullptr;
    task->is_in_place = false;
    task->has_buffer_overlap = false;
    task->has_null_type = false;
    task->has_long_local_block = false;

    task->aggregation.slot_bytes = 0;
    task->broadcast.has_opening = false;
    task->has_many_long_blocks = false;
    task->sum_method = TUTTI_PLAIN_SUM;
    task->term_buffer = nullptr;

    task->on_stage_bound = nullptr;
    task->progress = nullptr;
    task->device = nullptr;
    task->native = nullptr;
}

bool tutti_task_create_arrays(tutti_task *task)
{
    if (task->arrays) return true;

    size_t rank_count = tutti_task_get_rank_count(task);
    size_t bytes_per_rank = 2 * (sizeof(tutti_span) + sizeof(size_t) + sizeof(tutti_type *)) + sizeof(size_t *);
    tutti_task_arrays *arrays = tutti_allocate(1, sizeof *arrays + rank_count * bytes_per_rank);
    if (!arrays) return false;

    arrays->spans = (tutti_span *)(arrays + 1);
    arrays->sizes = (size_t *)(arrays->spans + 2 * rank_count);
    arrays->types = (tutti_type **)(arrays->sizes + 2 * rank_count);
    arrays->rows = (const size_t **)(arrays->types + 2 * rank_count);
    arrays->rows[task->group->rank] = arrays->sizes;
    task->arrays = arrays;
    return true;
}

void tutti_task_destroy(tutti_task *task)
{
    if (task->user_operation) tutti_user_operation_destroy(task->user_operation);
    tutti_type_release(task->send.type);
    tutti_type_release(task->receive.type);
    if (!task->arrays) return;

    int type_count = task->problem.collective == TUTTI_ALLTOALLW ? 2 * tutti_task_get_rank_count(task) : 0;
    for (int i = 0; i < type_count; i++) tutti_type_release(task->arrays->types[i]);
    free(task->arrays);
}

bool tutti_task_fail_memory(tutti_task *task)
{
    task->operation.error = MPI_ERR_NO_MEM;
    return false;
}

char *tutti_task_allocate_scratch(tutti_task *task, size_t bytes)
{
    tutti_pool_free(task->scratch);
    task->scratch = tutti_pool_allocate(bytes);
    task->scratch_bytes = bytes;
    if (!task->scratch) tutti_task_fail_memory(task);
    return task->scratch;
}

void tutti_task_copy_local_block(tutti_operation *operation)
{
    const tutti_task *task = (tutti_task *)operation;
    int rank = task->group->rank;
    tutti_span destination = tutti_blocks_get(&task->receive, rank);
    tutti_span source = tutti_blocks_get(&task->send, rank);

    size_t bytes = MIN(destination.bytes, source.bytes);
    uintptr_t offset = (uintptr_t)destination.address - (uintptr_t)source.address;
    bool is_plain = !destination.typemap && !source.typemap && MIN(offset, -offset) >= bytes;
    if (is_plain && tutti_exceeds_cache_share(bytes, tutti_ring_get_count()))
        tutti_copy_nontemporal(destination.address, source.address, bytes);
    else
        tutti_span_copy(destination, source);
}

tutti_binding *tutti_task_bind(tutti_task *task, const tutti_problem *problem, const tutti_choice *choice)
{
    TUTTI_ASSERT(tutti_lock_held && choice->algorithm && !task->plan);
    const tutti_collective_traits *traits = tutti_problem_get_traits(problem);
    size_t view_capacity = 1 + (traits->shape == TUTTI_VECTOR ? 1 : tutti_task_get_rank_count(task));
    task->extents = task->inline_extents;
    if (2 * view_capacity > TUTTI_COUNT(task->inline_extents))
        task->extents = tutti_pool_allocate(2 * view_capacity * sizeof *task->extents);

    task->plan = tutti_plan_cache_acquire(&task->group->plans, problem, choice, task->group->rank);
    if (!task->plan || !task->extents) {
        tutti_task_fail_memory(task);
        return nullptr;
    }

    /* Calls of different sizes can have the same first pass, so the digest covers the size of the whole call. */
    uint32_t digest = task->plan->digest;
    if (!choice->algorithm->is_unaggregated) digest += (uint32_t)(task->problem.bytes ^ task->problem.bytes >> 32);

    tutti_binding *binding = &task->operation.execution.binding;
    *binding = (tutti_binding){
        .schedule = &task->plan->schedule,
        .views = {{task->extents, 0}, {task->extents + view_capacity, 0}},
        .temporary = tutti_span_from_address(task->scratch, task->scratch_bytes),
        .element_bytes = problem->element_bytes,
        .progress = task->progress,
        .rank = task->group->rank,
        .world_ranks = task->world_ranks,
        .call_id = {task->comm->id + task->call_number + task->stage_index, task->pair_numbers},
        .may_run_ahead = traits->may_run_ahead,
        .digest = digest,
    };
    return binding;
}

void tutti_task_unbind(tutti_task *task)
{
    tutti_shared_plan_release(task->plan);
    if (task->extents != task->inline_extents) tutti_pool_free(task->extents);
    task->plan = nullptr;
    task->extents = nullptr;
}

/* After a failure the scratch memory is not reused, since the native MPI may still be sending from it. */
static void finish_task(tutti_task *task)
{
    tutti_task_unbind(task);
    tutti_task_restore_input(task);
    if (task->sum) tutti_hierarchical_sum_destroy(task->sum);
    if (task->operation.error) return;

    tutti_pool_free(task->scratch);
    if (task->is_truncated) task->operation.error = MPI_ERR_TRUNCATE;
}

static tutti_stage_status advance_stage(tutti_operation *operation)
{
    tutti_task *task = (tutti_task *)operation;
    if (!task->comm->has_id) return TUTTI_STAGE_PENDING;

    if (task->stage_index > 0) {
        if (operation->execution.is_truncated) task->is_truncated = true;
        tutti_task_unbind(task);
    } else if (task->has_buffer_overlap && !task->sum && !tutti_task_copy_input(task)) {
        tutti_task_fail_memory(task);
    }

    if (operation->error || !tutti_operations_table[task->problem.collective]->bind_next_stage(task)) {
        if (!operation->error && task->sum && tutti_hierarchical_sum_is_waiting(task->sum)) return TUTTI_STAGE_PENDING;

        finish_task(task);
        return TUTTI_STAGE_NONE;
    }

    if (task->on_stage_bound) task->on_stage_bound(task);
    task->stage_index++;
    return TUTTI_STAGE_BOUND;
}

void tutti_task_prepare(tutti_task *task)
{
    task->operation.next_stage = advance_stage;
    task->operation.do_local_work = nullptr;
    task->operation.on_finished = nullptr;
    task->operation.rebind = nullptr;

    task->stage_index = 0;
    task->is_truncated = task->has_long_local_block;
    task->input_copy = nullptr;
    task->pass_offset = 0;
    task->pass_bytes = 0;
    task->plan = nullptr;
    task->extents = nullptr;
    task->scratch = nullptr;
    task->scratch_bytes = 0;
    task->sum = nullptr;
}
