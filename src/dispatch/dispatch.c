/* The course of a call: the fast path, or screening and selection, and then running it or creating its request. */
#include "dispatch/dispatch.h"

#include "collectives/broadcast.h"
#include "collectives/operations.h"
#include "collectives/pair_stages.h"
#include "comm/comm_id.h"
#include "comm/context.h"
#include "dispatch/call_statistics.h"
#include "dispatch/error.h"
#include "dispatch/fast_path_cache.h"
#include "dispatch/request.h"
#include "dispatch/selection.h"
#include "dispatch/task_lifecycle.h"
#include "util/log.h"

tutti_mode tutti_current_mode;

/* Everything that the functions below know about one call. */
typedef struct {
    const tutti_call *call;
    tutti_comm_state *comm;
    const tutti_footprint *footprint; /* nullptr unless a buffer is on a device. It has no part in the selection. */
    tutti_dispatch_result *result;
} dispatch_state;

/* A call that the fast path could not finish. */
typedef struct {
    tutti_fast_path_progress progress;
    double entry_time; /* zero if the call is not timed */
} partial_call;

static tutti_dispatch_reason get_algorithm_reason(const tutti_task *task)
{
    if (task->sum_method == TUTTI_HIERARCHICAL_SUM) return TUTTI_BY_HIERARCHICAL_SUM;

    const tutti_choice *choice = task->aggregation.slot_bytes > 0 ? &task->aggregation.choice : &task->choice;
    return (tutti_dispatch_reason)(choice->algorithm - tutti_algorithms);
}

/* Sets the result's size and lower bound. If sizes vary by pair, this rank's own blocks stand for all. */
static void measure_task(const tutti_task *task, tutti_form form, tutti_dispatch_result *result)
{
    result->bytes = task->problem.collective == TUTTI_BARRIER ? 0 : (double)task->problem.bytes;
    if (tutti_current_mode != TUTTI_REPORTING) return;

    tutti_problem problem = task->problem;
    const tutti_collective_traits *traits = tutti_task_get_traits(task);
    if (traits->shape == TUTTI_PAIRS && traits->has_variable_blocks) {
        tutti_block_totals totals = tutti_pairs_sum_blocks(task);
        size_t total_bytes = totals.sent_bytes + totals.received_bytes;
        result->bytes = (double)total_bytes / (double)MAX(totals.nonempty_count, 1);
        problem.bytes =
            traits->is_rooted ? (size_t)result->bytes : total_bytes / 2 / (size_t)problem.layout->rank_count;
    }
    if (result->bytes == 0 || form != TUTTI_BLOCKING) return;

    tutti_load *loads = tutti_loads_compute(&problem);
    if (loads) result->lower_bound_seconds = tutti_lower_bound_compute(&problem, loads).seconds;
    free(loads);
}

static tutti_call_timestamps *start_timing(const tutti_task *task, const tutti_selection *selection,
                                           const partial_call *partial)
{
    if (selection->phase == TUTTI_UNTIMED_PHASE) return nullptr;

    double predicted_seconds = tutti_task_predict_seconds(task, selection);
    double entry_time = partial && partial->entry_time > 0 ? partial->entry_time : tutti_now();
    return tutti_call_class_add_sample(&task->comm->selection, selection->call_class, selection->phase, entry_time,
                                       predicted_seconds);
}

static void run_blocking_task(tutti_task *task, const tutti_selection *selection, const dispatch_state *state)
{
    tutti_dispatch_result *result = state->result;
    if (task->device) {
        result->error = tutti_device_task_run(task, &result->reason);
    } else {
        tutti_fast_path_cache_add(task, state->call, selection, result);
        tutti_task_prepare(task);
        tutti_operation_run(&task->operation);
        result->error = task->operation.error;
    }

    tutti_call_class *call_class = selection->call_class;
    if (call_class && task->has_many_long_blocks) call_class->has_long_blocks = true;
    if (call_class && result->error && !task->has_long_local_block) tutti_call_class_uncount_call(call_class);
    tutti_dispatched_task_destroy(task);
}

/* Returns whether tutti has handled the call. `partial` may be nullptr. It is not inlined, so that the fast path needs
 * none of its stack. */
[[gnu::noinline]] static bool dispatch_as_task(const dispatch_state *state, const partial_call *partial)
{
    const tutti_call *call = state->call;
    tutti_dispatch_result *result = state->result;
    tutti_task task;
    tutti_task_init(&task, call, state->comm);
    if (partial) task.progress = &partial->progress;

    tutti_selection selection;
    selection.call_class = nullptr;
    selection.phase = TUTTI_UNTIMED_PHASE;
    result->reason = tutti_task_screen(&task, call, &result->error);
    if (result->reason == TUTTI_HANDLED) result->reason = tutti_task_select(&task, call, &selection, &result->error);
    if (result->reason == TUTTI_NATIVE_INVALID)
        state->comm->has_refused_call = true;
    else
        measure_task(&task, call->form, result);

    bool is_handled = result->reason == TUTTI_HANDLED;
    bool is_blocking = call->form == TUTTI_BLOCKING;
    tutti_call_timestamps *timestamps = is_handled || is_blocking ? start_timing(&task, &selection, partial) : nullptr;
    result->timestamps = is_blocking ? timestamps : nullptr;

    if (is_handled && tutti_context_get()->gpu.classifies)
        result->error = tutti_device_task_attach(&task, call, state->footprint);
    if (is_handled) result->reason = result->error ? TUTTI_NATIVE_INVALID : get_algorithm_reason(&task);
    TUTTI_LOG(TRACE, "communicator %016jx: %s of %.0f bytes, number %ju: %s", (uintmax_t)state->comm->id,
              tutti_collectives[call->collective].name, result->bytes,
              (uintmax_t)(task.call_number / TUTTI_NUMBERS_PER_CALL / TUTTI_COLLECTIVE_COUNT),
              tutti_dispatch_reason_get_name(result->reason));

    if (!is_handled || result->error) {
        tutti_dispatched_task_destroy(&task);
        return false;
    }

    if (is_blocking)
        run_blocking_task(&task, &selection, state);
    else
        result->error = tutti_request_create(&task, call->form, timestamps, call->request);
    return true;
}

/* Returns whether tutti has handled the call. */
static bool dispatch_part(const dispatch_state *state)
{
    const tutti_call *call = state->call;
    tutti_comm_state *comm = state->comm;
    tutti_trial_phase phase;
    const tutti_fast_path_entry *entry = state->footprint ? nullptr : tutti_fast_path_cache_find(comm, call, &phase);
    if (!entry) return dispatch_as_task(state, nullptr);

    partial_call partial;
    partial.entry_time = phase == TUTTI_UNTIMED_PHASE ? 0 : tutti_now();
    tutti_call_id id = {comm->id + tutti_comm_get_call_number(comm, call->collective), entry->pair_numbers};
    if (!tutti_fast_path_run(&entry->path, &id, &partial.progress)) return dispatch_as_task(state, &partial);

    tutti_dispatch_result *result = state->result;
    if (!entry->pair_numbers) tutti_selection_count_call(&comm->selection, call->collective, entry->call_class);
    if (phase != TUTTI_UNTIMED_PHASE)
        result->timestamps = tutti_call_class_add_sample(&comm->selection, entry->call_class, phase, partial.entry_time,
                                                         entry->predicted_seconds);
    result->reason = entry->reason;
    result->bytes = entry->bytes;
    result->lower_bound_seconds = entry->lower_bound_seconds;
    return true;
}

/* Copies the root's `data` into the buffer of a Bcast, as far as it fits. Returns an MPI error code. */
static int store_broadcast_data(const dispatch_state *state, tutti_span data)
{
    tutti_task task;
    tutti_task_init(&task, state->call, state->comm);
    int mpi_error = MPI_SUCCESS;
    if (tutti_broadcast_operations.describe(&task, state->call, &mpi_error) == TUTTI_HANDLED) {
        if (state->footprint)
            mpi_error = tutti_device_task_write(&task, state->call, state->footprint, data);
        else
            tutti_span_copy(task.receive.first, data);
        if (!tutti_broadcast_accepts(data.bytes, task.receive.first.bytes)) mpi_error = MPI_ERR_TRUNCATE;
    }
    tutti_dispatched_task_destroy(&task);
    return mpi_error;
}

/* Receives `body`, whose root has passed another size than this rank, as plain bytes in a temporary buffer. */
[[gnu::noinline]] static void receive_resized_body(const dispatch_state *state, tutti_call body, size_t root_bytes)
{
    tutti_dispatch_result *result = state->result;
    char *buffer = malloc(root_bytes);
    if (!buffer) {
        result->error = MPI_ERR_NO_MEM;
        return;
    }

    body.receive = (tutti_buffer_arguments){.buffer = buffer, .count = (MPI_Count)root_bytes, .type = MPI_BYTE};
    bool is_handled = dispatch_part(&(dispatch_state){&body, state->comm, nullptr, result});
    if (!is_handled && !result->error)
        result->error = tutti_broadcast_call_native(buffer, root_bytes, body.root, body.comm);
    if (!result->error) result->error = store_broadcast_data(state, tutti_span_from_address(buffer, root_bytes));
    free(buffer);
}

/* Follows the opening of a blocking Bcast that has announced a body. Returns whether tutti has handled the body. */
static bool dispatch_body(const dispatch_state *state)
{
    size_t root_bytes = state->comm->announced_bytes;
    state->comm->announced_bytes = 0;
    state->result->timestamps = nullptr;

    tutti_call body = *state->call;
    body.is_body = true;
    if ((double)root_bytes == state->result->bytes)
        return dispatch_part(&(dispatch_state){&body, state->comm, state->footprint, state->result});

    receive_resized_body(state, body, root_bytes);
    return true;
}

bool tutti_call_dispatch(const tutti_call *call, tutti_dispatch_result *result)
{
    *result = (tutti_dispatch_result){.reason = TUTTI_NATIVE_UNSUPPORTED_COMM};
    if (tutti_current_mode == TUTTI_REPORTING) result->start_time = tutti_now();

    dispatch_state state = {call, tutti_comm_state_get(call->comm), nullptr, result};
    if (!state.comm) result->error = MPI_ERR_NO_MEM;

    tutti_footprint footprint;
    bool may_be_on_device = state.comm && tutti_context_get()->gpu.classifies && tutti_driver_is_initialized();
    if (may_be_on_device && tutti_footprint_locate(&footprint, call, state.comm)) state.footprint = &footprint;

    bool is_handled = false;
    if (state.comm && !state.comm->is_unsupported) {
        result->rank_count = state.comm->group->layout.rank_count;
        is_handled = dispatch_part(&state);
        if (state.comm->announced_bytes > 0) is_handled = dispatch_body(&state);
    }

    bool is_reported = false;
    if (state.footprint && !is_handled && !result->error && tutti_native_needs_staging(call)) {
        result->error = tutti_native_call_staged(call, state.comm, state.footprint, &is_reported);
        is_handled = true;
    }

    if (result->error && !is_reported) tutti_error_raise(call->comm, result->error, call->collective, call->form);
    return is_handled || result->error;
}

/* After a failure, the program's error handler may have freed the communicator, and the timestamps with it. */
void tutti_call_finish(const tutti_call *call, const tutti_dispatch_result *result, int mpi_error)
{
    if (result->timestamps && mpi_error == MPI_SUCCESS) result->timestamps->exit = tutti_now();
    if (tutti_current_call_statistics) tutti_call_statistics_add(call, result);
}
