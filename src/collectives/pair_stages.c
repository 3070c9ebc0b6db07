/* Binding blocks between pairs of ranks. */
#include "collectives/pair_stages.h"

#include "comm/context.h"

void tutti_pairs_set_size(tutti_task *task)
{
    if (tutti_task_get_traits(task)->has_variable_blocks) return;
    task->problem.bytes = task->send.is_present ? task->send.first.bytes : task->receive.first.bytes;
}

bool tutti_pairs_is_forwarding_forced(const tutti_task *task)
{
    const tutti_algorithm *forced = tutti_context_get()->overrides[task->problem.collective].algorithm;
    return forced && !forced->is_unaggregated;
}

void tutti_pairs_use_private_sizes(tutti_selection_key *key, tutti_collective collective)
{
    key->has_private_sizes = true;
    key->may_diverge = false;
    key->is_eager = true;
    key->bytes = TUTTI_EAGER_BYTES;
    key->problem.bytes = TUTTI_EAGER_BYTES;
    key->problem.collective = collective;
}

tutti_block_totals tutti_pairs_sum_blocks(const tutti_task *task)
{
    tutti_block_totals totals = {};
    for (int peer = 0; peer < tutti_task_get_rank_count(task); peer++) {
        size_t sent_bytes = tutti_blocks_get(&task->send, peer).bytes;
        size_t received_bytes = tutti_blocks_get(&task->receive, peer).bytes;
        totals.sent_bytes += sent_bytes;
        totals.received_bytes += received_bytes;
        totals.nonempty_count += (sent_bytes > 0) + (received_bytes > 0);
    }
    return totals;
}

/* No step touches a rank's block for itself. It only keeps its position in the view, whatever its real size is. */
static tutti_span get_view_span(const tutti_task *task, const tutti_blocks *blocks, int peer, size_t offset,
                                size_t bytes)
{
    tutti_span span = tutti_span_slice(tutti_blocks_get(blocks, peer), offset, bytes);
    if (peer == task->group->rank) span.bytes = bytes;
    return span;
}

bool tutti_pairs_bind(tutti_task *task, const tutti_problem *problem, const tutti_choice *choice,
                      const tutti_blocks *send, const tutti_blocks *receive, size_t receive_offset)
{
    tutti_binding *binding = tutti_task_bind(task, problem, choice);
    if (!binding) return false;

    int rank = task->group->rank;
    for (int i = 0; i < problem->layout->rank_count; i++) {
        int peer = problem->layout->order[i];
        size_t sent_bytes = tutti_problem_get_pair_bytes(problem, rank, peer);
        size_t received_bytes = tutti_problem_get_pair_bytes(problem, peer, rank);
        tutti_view_append(&binding->views[TUTTI_INPUT], get_view_span(task, send, peer, 0, sent_bytes));
        tutti_view_append(&binding->views[TUTTI_OUTPUT],
                          get_view_span(task, receive, peer, receive_offset, received_bytes));
    }
    return true;
}

static size_t get_pass_capacity(const tutti_task *task, tutti_span block)
{
    return tutti_span_slice(block, task->pass_offset, task->pass_bytes).bytes;
}

/* Gives `problem` this rank's own sizes in the current pass. */
static bool use_local_sizes(tutti_task *task, tutti_problem *problem, const tutti_blocks *send)
{
    if (!tutti_task_create_arrays(task)) return tutti_task_fail_memory(task);

    const tutti_collective_traits *traits = tutti_problem_get_traits(problem);
    int rank_count = problem->layout->rank_count;
    for (int peer = 0; peer < rank_count; peer++) {
        bool is_remote = peer != task->group->rank;
        bool sends = is_remote && (peer == problem->root || !traits->to_root);
        bool receives = is_remote && (peer == problem->root || !traits->from_root);
        task->arrays->sizes[peer] = sends ? tutti_blocks_get(send, peer).bytes : 0;
        task->arrays->sizes[rank_count + peer] =
            receives ? get_pass_capacity(task, tutti_blocks_get(&task->receive, peer)) : 0;
    }
    problem->rows = task->arrays->rows;
    return true;
}

/* An unaggregated block is as long as its sender says, and may be as long as its receiver's capacity. */
bool tutti_pairs_bind_pass(tutti_task *task, const tutti_blocks *send)
{
    tutti_problem problem = task->problem;
    const tutti_collective_traits *traits = tutti_problem_get_traits(&problem);
    bool needs_local_sizes = traits->has_variable_blocks;
    if (!needs_local_sizes) {
        size_t capacity = get_pass_capacity(task, task->receive.first);
        bool is_open_ended = task->choice.algorithm->is_unaggregated;
        if (traits->from_root)
            problem.sends_empty_blocks = problem.bytes == 0;
        else if (traits->to_root ? is_open_ended && task->receive.is_present : task->is_in_place)
            problem.bytes = capacity;
        needs_local_sizes = !traits->is_rooted && is_open_ended && capacity != problem.bytes;
    }

    if (needs_local_sizes && !use_local_sizes(task, &problem, send)) return false;
    return tutti_pairs_bind(task, &problem, &task->choice, send, &task->receive, task->pass_offset);
}

/* Blocks that are forwarded together all have the sender's size. If this rank's capacity is less, it receives them in
 * scratch memory, so that its peers still finish. */
static bool lacks_capacity(const tutti_task *task)
{
    bool receives_blocks = task->receive.is_present && !tutti_task_get_traits(task)->from_root;
    return receives_blocks && !task->choice.algorithm->is_unaggregated &&
           task->receive.first.bytes < task->problem.bytes;
}

static bool bind_scratch_blocks(tutti_task *task)
{
    if (!tutti_task_allocate_scratch(task, task->problem.bytes * (size_t)tutti_task_get_rank_count(task))) return false;

    tutti_blocks blocks = tutti_blocks_from_array(task->scratch, task->problem.bytes);
    return tutti_pairs_bind(task, &task->problem, &task->choice, &task->send, &blocks, 0);
}

static void copy_scratch_blocks(tutti_task *task)
{
    tutti_blocks blocks = tutti_blocks_from_array(task->scratch, task->problem.bytes);
    for (int peer = 0; peer < tutti_task_get_rank_count(task); peer++)
        if (peer != task->group->rank)
            tutti_span_copy(tutti_blocks_get(&task->receive, peer), tutti_blocks_get(&blocks, peer));
    task->is_truncated = true;
}

bool tutti_pairs_bind_single_stage(tutti_task *task)
{
    if (task->stage_index > 0) {
        if (lacks_capacity(task)) copy_scratch_blocks(task);
        return false;
    }

    if (task->send.is_present && task->receive.is_present) task->operation.do_local_work = tutti_task_copy_local_block;
    task->pass_bytes = SIZE_MAX;
    return lacks_capacity(task) ? bind_scratch_blocks(task) : tutti_pairs_bind_pass(task, &task->send);
}
