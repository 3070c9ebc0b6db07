/* Gather, Gatherv, Scatter and Scatterv. The native MPIs accept a receive count above what is sent, so the ranks of
 * these calls often know no common size. */
#include "collectives/buffers.h"
#include "collectives/operations.h"
#include "collectives/pair_stages.h"

/* From this many ranks on, the native Gather forwards blocks, and so needs all of them to have one size. */
constexpr int FORWARDING_RANK_COUNT = 8;

static tutti_dispatch_reason describe_gather(tutti_task *task, const tutti_call *call, int *mpi_error)
{
    bool is_root = call->root == task->group->rank;
    task->is_in_place = is_root && call->send.buffer == MPI_IN_PLACE;
    if (!task->is_in_place && !tutti_task_describe_send(task, call, TUTTI_ONE_BLOCK, mpi_error))
        return TUTTI_NATIVE_INVALID;
    if (is_root && !tutti_task_describe_receive(task, call, TUTTI_BLOCK_PER_RANK, mpi_error))
        return TUTTI_NATIVE_INVALID;

    tutti_pairs_set_size(task);
    if (task->problem.bytes == 0 && !tutti_task_get_traits(task)->has_variable_blocks) return TUTTI_NATIVE_EMPTY;
    return tutti_task_check_buffers(task, call, mpi_error);
}

static tutti_dispatch_reason describe_scatter(tutti_task *task, const tutti_call *call, int *mpi_error)
{
    bool is_root = call->root == task->group->rank;
    task->is_in_place = is_root && call->receive.buffer == MPI_IN_PLACE;
    if (is_root && !tutti_task_describe_send(task, call, TUTTI_BLOCK_PER_RANK, mpi_error)) return TUTTI_NATIVE_INVALID;
    if (!task->is_in_place && !tutti_task_describe_receive(task, call, TUTTI_ONE_BLOCK, mpi_error))
        return TUTTI_NATIVE_INVALID;

    /* The receivers know only their receive count, so the root sends empty blocks if its own suggests that they wait.
     */
    tutti_pairs_set_size(task);
    bool may_be_awaited = task->receive.first.bytes > 0 && !tutti_pairs_is_forwarding_forced(task);
    if (task->problem.bytes == 0 && !tutti_task_get_traits(task)->has_variable_blocks && !may_be_awaited)
        return TUTTI_NATIVE_EMPTY;
    return tutti_task_check_buffers(task, call, mpi_error);
}

/* The native Gather and Scatter refuse or garble receive counts above what is sent, depending on the size, so a trial
 * that changed the library could make a running program fail. Idle ranks may leave out a call with variable blocks. */
static void classify_rooted_pairs(const tutti_task *task, tutti_selection_key *key, tutti_collective variable_form,
                                  bool may_have_private_sizes)
{
    bool has_variable_blocks = key->collective == variable_form;
    key->has_fixed_library = true;
    key->may_diverge = true;
    key->is_eager = key->bytes <= TUTTI_EAGER_BYTES;
    key->is_static = has_variable_blocks;
    key->is_skippable = has_variable_blocks && key->is_blocking;
    if (has_variable_blocks || (may_have_private_sizes && !tutti_pairs_is_forwarding_forced(task)))
        tutti_pairs_use_private_sizes(key, variable_form);
}

static bool classify_gather(tutti_task *task, const tutti_call *, tutti_selection_key *key)
{
    classify_rooted_pairs(task, key, TUTTI_GATHERV, tutti_task_get_rank_count(task) < FORWARDING_RANK_COUNT);
    return true;
}

static bool classify_scatter(tutti_task *task, const tutti_call *, tutti_selection_key *key)
{
    classify_rooted_pairs(task, key, TUTTI_SCATTERV, true);
    return true;
}

const tutti_collective_operations tutti_gather_operations = {
    .describe = describe_gather,
    .classify = classify_gather,
    .bind_next_stage = tutti_pairs_bind_single_stage,
};

const tutti_collective_operations tutti_scatter_operations = {
    .describe = describe_scatter,
    .classify = classify_scatter,
    .bind_next_stage = tutti_pairs_bind_single_stage,
};
