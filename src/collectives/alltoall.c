/* Alltoall, Alltoallv and Alltoallw. A call in place runs in passes, each of which sends a copy of a part of every
 * block. */
#include "collectives/alltoallv_aggregation.h"
#include "collectives/buffers.h"
#include "collectives/operations.h"
#include "collectives/pair_stages.h"
#include "comm/context.h"
#include "transport/quirks.h"

constexpr size_t FORCED_SLOT_BYTES = 256;

static tutti_dispatch_reason describe_alltoall(tutti_task *task, const tutti_call *call, int *mpi_error)
{
    task->is_in_place = call->send.buffer == MPI_IN_PLACE;
    if (!task->is_in_place && !tutti_task_describe_send(task, call, TUTTI_BLOCK_PER_RANK, mpi_error))
        return TUTTI_NATIVE_INVALID;
    if (!tutti_task_describe_receive(task, call, TUTTI_BLOCK_PER_RANK, mpi_error)) return TUTTI_NATIVE_INVALID;

    tutti_pairs_set_size(task);
    if (task->problem.bytes == 0 && call->collective == TUTTI_ALLTOALL) return TUTTI_NATIVE_EMPTY;
    return tutti_task_check_buffers(task, call, mpi_error);
}

/* Aggregation waits for all ranks, so by default it is used only where the native Alltoallv does that too. Where it
 * does not, idle ranks may leave the call out. */
static bool classify_alltoall(tutti_task *task, const tutti_call *call, tutti_selection_key *key)
{
    if (call->collective == TUTTI_ALLTOALL) {
        key->may_diverge = true;
        return true;
    }

    bool waits_for_all = call->collective == TUTTI_ALLTOALLV && key->is_blocking && !task->is_in_place &&
                         tutti_quirks_get()->sends_empty_blocks;
    task->problem.sends_empty_blocks = waits_for_all;
    tutti_pairs_use_private_sizes(key, call->collective);
    key->is_eager = !waits_for_all;
    key->may_aggregate = waits_for_all && task->problem.layout->host_count > 1;
    key->is_skippable = key->is_blocking && !waits_for_all && !tutti_pairs_is_forwarding_forced(task);
    key->is_static = key->is_skippable;
    return true;
}

/* An override that forwards blocks applies to variable blocks by way of aggregation. */
static bool force_aggregation(tutti_task *task)
{
    const tutti_override *override = &tutti_context_get()->overrides[task->problem.collective];
    tutti_problem problem = tutti_aggregation_get_problem(task->problem.layout, FORCED_SLOT_BYTES);
    if (tutti_algorithm_choose(&problem, override, &task->aggregation.choice, nullptr, nullptr)) return false;

    if (task->aggregation.choice.algorithm == override->algorithm) task->aggregation.slot_bytes = FORCED_SLOT_BYTES;
    return true;
}

/* With aggregation, tutti runs a call that would otherwise go to the native MPI, so its long blocks need a choice. */
static bool apply_alltoall_choice(tutti_task *task, const tutti_selection_key *key)
{
    bool is_forced = key->has_private_sizes && !task->is_in_place && tutti_pairs_is_forwarding_forced(task);
    if (is_forced && !force_aggregation(task)) return false;

    if (task->aggregation.slot_bytes > 0 && !task->choice.algorithm)
        task->choice = tutti_choose_unaggregated(task->problem.layout);
    return true;
}

static tutti_span get_pass_span(const tutti_task *task, int peer)
{
    return tutti_span_slice(tutti_blocks_get(&task->receive, peer), task->pass_offset, task->pass_bytes);
}

/* Both ends of a block split it alike, and each continues until its own longest block is done. */
static bool bind_pass_in_place(tutti_task *task)
{
    int rank_count = tutti_task_get_rank_count(task);
    task->pass_offset += task->pass_bytes;
    task->pass_bytes = MAX(TUTTI_MAX_PASS_BYTES / rank_count, 1);

    size_t total_bytes = 0;
    for (int peer = 0; peer < rank_count; peer++) total_bytes += get_pass_span(task, peer).bytes;
    if (total_bytes == 0) return false;

    if (!tutti_task_create_arrays(task)) return tutti_task_fail_memory(task);
    char *next = tutti_task_allocate_scratch(task, total_bytes);
    if (!next) return false;

    tutti_blocks copies = {.spans = task->arrays->spans};
    for (int peer = 0; peer < rank_count; peer++) {
        tutti_span span = get_pass_span(task, peer);
        copies.spans[peer] = tutti_span_from_address(next, span.bytes);
        if (peer != task->group->rank) tutti_span_copy(copies.spans[peer], span);
        next += span.bytes;
    }
    return tutti_pairs_bind_pass(task, &copies);
}

static bool bind_alltoall_stage(tutti_task *task)
{
    if (task->aggregation.slot_bytes > 0) return tutti_aggregation_bind_next_stage(task);
    return task->is_in_place ? bind_pass_in_place(task) : tutti_pairs_bind_single_stage(task);
}

const tutti_collective_operations tutti_alltoall_operations = {
    .describe = describe_alltoall,
    .classify = classify_alltoall,
    .apply_choice = apply_alltoall_choice,
    .bind_next_stage = bind_alltoall_stage,
};
