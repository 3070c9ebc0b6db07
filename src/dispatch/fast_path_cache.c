/* Creating entries. Only calls with predefined types and operations get one, since other handles can be reused. */
#include "dispatch/fast_path_cache.h"

#include "dispatch/selection.h"

#include <string.h>

/* A communicator gets entries once it has made this many calls, and one more for each entry in the process. So
 * thousands of communicators that are seldom used take little memory, and one that is busy still gets the fast path. */
constexpr uint64_t MIN_CALL_COUNT = 8;

static const int *get_argument_array(const tutti_call *call, int index)
{
    const tutti_buffer_arguments *side = index < 2 ? &call->send : &call->receive;
    return index % 2 == 0 ? side->counts : side->displacements;
}

bool tutti_fast_path_entry_has_arrays(const tutti_fast_path_entry *entry, const tutti_call *call, int rank_count)
{
    if (call->has_large_counts) return false;

    for (int i = 0; i < TUTTI_ARGUMENT_ARRAY_COUNT; i++) {
        if (!entry->has_array[i]) continue;
        const int *array = get_argument_array(call, i);
        if (!array || memcmp(array, entry->arrays[i], rank_count * sizeof(int)) != 0) return false;
    }
    return true;
}

/* A rank on which a buffer is not significant may pass anything for its arrays. */
static void store_arguments(tutti_fast_path_entry *entry, const tutti_task *task, const tutti_call *call)
{
    entry->call = *call;
    for (int i = 0; i < TUTTI_ARGUMENT_ARRAY_COUNT; i++) {
        const int *array = get_argument_array(call, i);
        entry->has_array[i] = array && (i < 2 ? task->send.is_present : task->receive.is_present);
        if (entry->has_array[i]) memcpy(entry->arrays[i], array, tutti_task_get_rank_count(task) * sizeof(int));
    }
}

static bool is_plain_type(const tutti_type *type)
{
    return !type || (!type->is_derived && tutti_typemap_is_dense(&type->typemap));
}

static bool is_eligible(const tutti_task *task, const tutti_call *call)
{
    if (task->problem.bytes > TUTTI_FAST_PATH_MAX_STEP_BYTES) return false;
    if (task->sum_method != TUTTI_PLAIN_SUM || task->user_operation) return false;
    if (!is_plain_type(task->send.type) || !is_plain_type(task->receive.type)) return false;
    if (task->has_long_local_block || task->has_buffer_overlap) return false;
    if (task->broadcast.has_opening && task->broadcast.has_header) return false;
    if (!tutti_task_get_traits(task)->has_variable_blocks) return true;

    return !call->has_large_counts && call->collective != TUTTI_ALLTOALLW && task->aggregation.slot_bytes == 0 &&
           tutti_task_get_rank_count(task) <= TUTTI_MAX_ARGUMENT_ARRAY_LENGTH;
}

/* Returns nullptr if the call gets no entry yet. */
static tutti_fast_path_entry *get_entry(tutti_comm_state *comm, const tutti_call *call)
{
    tutti_fast_path_entry **slot = tutti_fast_path_cache_get_slot(comm, call);
    comm->fast_path_candidate_count++;
    if (*slot || comm->fast_path_candidate_count <= MIN_CALL_COUNT + tutti_fast_path_total_entry_count) return *slot;

    *slot = tutti_allocate(1, sizeof **slot);
    if (*slot) tutti_fast_path_total_entry_count++;
    return *slot;
}

/* The path cannot repeat a task's copies to or from its scratch memory. */
static void record_steps(tutti_task *task)
{
    bool reduces = tutti_task_get_traits(task)->reduces;
    bool copies_local_block = !reduces && task->send.is_present && task->receive.is_present;
    if (task->scratch && (task->is_in_place || !reduces)) return;
    if (copies_local_block && !task->operation.do_local_work) return;

    tutti_fast_path *path = &task->fast_path_entry->path;
    path->local_source = copies_local_block ? tutti_blocks_get(&task->send, task->group->rank) : (tutti_span){};
    path->local_destination = copies_local_block ? tutti_blocks_get(&task->receive, task->group->rank) : (tutti_span){};
    tutti_fast_path_record(path, &task->operation.execution.binding, &task->comm->fast_path_scratch);
}

void tutti_fast_path_cache_add(tutti_task *task, const tutti_call *call, const tutti_selection *selection,
                               const tutti_dispatch_result *result)
{
    if (!selection->is_repeatable || !is_eligible(task, call)) return;
    tutti_fast_path_entry *entry = get_entry(task->comm, call);
    if (!entry) return;

    bool is_repeated = tutti_fast_path_entry_has_call(entry, call, tutti_task_get_rank_count(task));
    if (!is_repeated) store_arguments(entry, task, call);
    if (!is_repeated || !tutti_choice_equals(&entry->choice, &task->choice)) {
        entry->is_recorded = false;
        entry->path.step_count = 0;
    }
    if (!is_repeated) return;

    entry->call_class = selection->call_class;
    entry->candidate = selection->candidate;
    entry->generation = task->comm->selection.generation;
    entry->pair_numbers = task->pair_numbers;
    entry->choice = task->choice;
    entry->reason = result->reason;
    entry->bytes = result->bytes;
    entry->lower_bound_seconds = result->lower_bound_seconds;
    if (entry->call_class) entry->predicted_seconds = tutti_task_predict_seconds(task, selection);
    if (entry->is_recorded) return;

    entry->is_recorded = true;
    task->fast_path_entry = entry;
    task->on_stage_bound = record_steps;
}
