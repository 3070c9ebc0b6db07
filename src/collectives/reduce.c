/* Reduce, Allreduce, Reduce_scatter and Reduce_scatter_block. */
#include "collectives/reduce.h"

#include "algorithms/host_tree.h"
#include "collectives/buffers.h"
#include "collectives/native_argument_checks.h"
#include "collectives/operations.h"
#include "collectives/overlap.h"
#include "collectives/sum.h"
#include "collectives/user_reduction.h"
#include "comm/context.h"

#include <stdckdint.h>

/* Sets the problem's sizes, and `*input_count` to the elements of all blocks. */
static bool compute_sizes(tutti_task *task, const tutti_call *call, MPI_Count *input_count, int *mpi_error)
{
    size_t type_bytes = task->receive.type->typemap.size;
    if (!tutti_task_get_traits(task)->has_variable_blocks) {
        MPI_Count count = call->receive.count;
        return count >= 0 && !ckd_mul(&task->problem.bytes, count, type_bytes) &&
               !ckd_mul(input_count, count, tutti_task_count_blocks(task));
    }

    if (!tutti_task_create_arrays(task)) *mpi_error = MPI_ERR_NO_MEM;
    if (*mpi_error || !call->receive.counts) return false;

    *input_count = 0;
    for (int rank = 0; rank < tutti_task_get_rank_count(task); rank++) {
        MPI_Count count = tutti_buffer_get_count(call, &call->receive, rank);
        if (count < 0 || ckd_mul(&task->arrays->sizes[rank], count, type_bytes)) return false;
        *input_count += count;
    }
    tutti_task_use_variable_blocks(task);
    return true;
}

/* The call has its count and its type in `receive`, also on a rank without a receive buffer. */
bool tutti_reduction_describe_buffers(tutti_task *task, const tutti_call *call, int *mpi_error)
{
    task->is_in_place = call->send.buffer == MPI_IN_PLACE;
    task->send.is_present = !task->is_in_place;
    task->receive.is_present = !tutti_task_get_traits(task)->to_root || call->root == task->group->rank;
    if (tutti_collective_omits_rank(call->collective, task->group->rank)) task->receive.is_present = task->is_in_place;
    if (task->receive.is_present ? call->receive.buffer == MPI_IN_PLACE : task->is_in_place) return false;

    MPI_Count input_count = 0;
    task->receive.type = tutti_type_get(call->receive.type, mpi_error);
    if (!task->receive.type || !compute_sizes(task, call, &input_count, mpi_error)) return false;

    const void *input = task->is_in_place ? call->receive.buffer : call->send.buffer;
    MPI_Count output_count =
        task->receive.is_present ? tutti_buffer_get_count(call, &call->receive, task->group->rank) : 0;
    return tutti_span_describe(&task->send.first, input, input_count, task->receive.type) &&
           tutti_span_describe(&task->receive.first, call->receive.buffer, output_count, task->receive.type);
}

static bool is_eager(const tutti_task *task)
{
    const tutti_collective_traits *traits = tutti_task_get_traits(task);
    return (traits->is_rooted || traits->is_prefix) && task->problem.bytes <= TUTTI_EAGER_BYTES;
}

bool tutti_reduction_needs_reproducible_bits(const tutti_task *task)
{
    return task->reducer.is_floating_point && tutti_context_get()->settings.reductions == TUTTI_REDUCTIONS_TUTTI;
}

/* Which library computes a floating-point result never depends on timing, so that its bits repeat. */
static tutti_dispatch_reason check_floating_point(const tutti_task *task)
{
    const tutti_context *context = tutti_context_get();
    if (context->settings.reductions == TUTTI_REDUCTIONS_NATIVE) return TUTTI_NATIVE_FLOATING_POINT;

    bool is_forced = context->overrides[task->problem.collective].is_forced;
    if (context->gpu.offloads_reductions && tutti_reduction_needs_reproducible_bits(task) && !is_forced)
        return TUTTI_NATIVE_OFFLOAD;

    /* An eager call cannot request an id, so its bits would change once another call has done so. */
    return is_eager(task) && task->comm->id_state != TUTTI_ID_DERIVED ? TUTTI_NATIVE_NO_COMM_ID : TUTTI_HANDLED;
}

static int compare_buffers(tutti_task *task, const tutti_call *call)
{
    if (call->send.buffer == call->receive.buffer && task->receive.first.bytes > 0) {
        task->is_in_place = true;
        return tutti_native_check_aliasing(call);
    }

    task->has_buffer_overlap = tutti_task_has_overlap(task);
    return MPI_SUCCESS;
}

tutti_dispatch_reason tutti_reduction_describe(tutti_task *task, const tutti_call *call, int *mpi_error)
{
    if (!tutti_reduction_describe_buffers(task, call, mpi_error)) return TUTTI_NATIVE_INVALID;
    if (task->problem.bytes == 0) return TUTTI_NATIVE_EMPTY;

    task->problem.element_bytes = task->receive.type->typemap.size;
    task->reducer = tutti_reducer_find(call->op, task->receive.type);

    tutti_dispatch_reason reason = TUTTI_HANDLED;
    if (!task->reducer.kernel)
        reason = tutti_user_reduction_describe(task, call, mpi_error);
    else if (task->reducer.is_floating_point)
        reason = check_floating_point(task);
    if (reason != TUTTI_HANDLED) return reason;

    if (task->send.is_present && task->receive.is_present) *mpi_error = compare_buffers(task, call);
    return *mpi_error ? TUTTI_NATIVE_INVALID : TUTTI_HANDLED;
}

/* Restricts `key` to the candidates that give the bits which sum.h defines. */
static bool classify_reproducible_reduction(tutti_task *task, tutti_selection_key *key)
{
    const tutti_problem *problem = &task->problem;
    const tutti_layout *layout = problem->layout;
    key->is_reproducible = true;
    key->candidate_set = TUTTI_CANDIDATES_PLANS;
    if (task->reducer.real_bytes == 0 || layout->rank_count == 2) return true;

    bool has_encoding = task->reducer.real_bytes >= sizeof(float);
    if (layout->host_count == 1 || !has_encoding) {
        key->candidate_set = TUTTI_CANDIDATES_FIXED_ORDER;
        return true;
    }

    const tutti_algorithm *forced = tutti_context_get()->overrides[problem->collective].algorithm;
    if (forced && forced->build != tutti_host_tree_build && tutti_sum_fits_slots(problem)) {
        task->sum_method = TUTTI_SLOTTED_SUM;
        key->problem = tutti_slotted_sum_get_problem(task);
        return tutti_rank_group_split_by_host(task->group);
    }

    if (tutti_sum_is_ordered(problem)) {
        key->candidate_set = TUTTI_CANDIDATES_HOST_TREE;
        return true;
    }

    task->sum_method = TUTTI_HIERARCHICAL_SUM;
    task->is_blocking_sum = key->is_blocking;
    return tutti_hierarchical_sum_classify(task, key);
}

static bool classify_reduction(tutti_task *task, const tutti_call *call, tutti_selection_key *key)
{
    if (task->user_operation) return tutti_user_reduction_classify(task, call, key);

    key->is_eager = is_eager(task);
    key->may_diverge = tutti_task_get_traits(task)->is_rooted;
    return !tutti_reduction_needs_reproducible_bits(task) || classify_reproducible_reduction(task, key);
}

/* Even where the bits may vary between runs, all ranks must get the same ones. */
static bool apply_reduction_choice(tutti_task *task, const tutti_selection_key *key)
{
    const tutti_algorithm *algorithm = task->choice.algorithm;
    if (algorithm && algorithm->reorders_terms && task->reducer.is_floating_point && !key->is_reproducible)
        task->choice.parameters[0] = 2;
    return true;
}

static bool bind_reduction_stage(tutti_task *task)
{
    if (task->user_operation) return tutti_user_reduction_bind_next_pass(task);

    switch (task->sum_method) {
    case TUTTI_SLOTTED_SUM: return tutti_slotted_sum_bind_next_stage(task);
    case TUTTI_HIERARCHICAL_SUM: return tutti_hierarchical_sum_bind_next_stage(task);
    default: return tutti_reduction_bind_next_pass(task);
    }
}

const tutti_collective_operations tutti_reduction_operations = {
    .describe = tutti_reduction_describe,
    .classify = classify_reduction,
    .apply_choice = apply_reduction_choice,
    .bind_next_stage = bind_reduction_stage,
};
