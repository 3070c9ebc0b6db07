/* The steps that call an operation of the program's. It may use thread-local data, take its own locks and call MPI, so
 * it runs on the thread that has made the call, and without the engine's lock. */
#include "engine/lock.h"
#include "engine/stream.h"

static char *get_address(const tutti_binding *binding, tutti_buffer buffer, size_t offset, size_t bytes)
{
    tutti_span span = tutti_view_find(&binding->views[buffer], offset, bytes);
    TUTTI_ASSERT(!span.typemap && span.bytes == bytes);
    return span.address;
}

/* Returns how many further bytes the step can combine now. */
static size_t count_pending_bytes(tutti_execution *execution, int step_index)
{
    const tutti_step_state *state = &execution->steps[step_index];
    if (!tutti_execution_get_step(execution, step_index)->combines || state->done_bytes == state->bytes) return 0;

    size_t ready_bytes = tutti_step_get_ready_bytes(execution, step_index);
    if (execution->binding.schedule->combines_whole_regions && ready_bytes < state->bytes) return 0;
    return ready_bytes - ready_bytes % execution->binding.element_bytes - state->done_bytes;
}

/* Other threads may advance the execution meanwhile. No step of theirs touches the operands before this one is done. */
static void combine_unlocked(tutti_execution *execution, int step_index, size_t bytes)
{
    const tutti_binding *binding = &execution->binding;
    const tutti_step *step = tutti_execution_get_step(execution, step_index);
    TUTTI_ASSERT(!step->is_unwritten);

    size_t offset = execution->steps[step_index].done_bytes;
    const char *left = get_address(binding, step->source, step->source_offset + offset, bytes);
    char *right = get_address(binding, step->region.buffer, step->region.offset + offset, bytes);

    execution->is_in_user_operation = true;
    tutti_lock_release();
    int mpi_error = tutti_user_operation_apply(binding->user_operation, left, right, bytes);
    tutti_lock_acquire();
    execution->is_in_user_operation = false;

    tutti_execution_record_error(execution, mpi_error);
    if (!mpi_error) tutti_step_add_done_bytes(execution, step_index, bytes);
    tutti_execution_schedule(execution);
}

void tutti_execution_run_deferred_step(tutti_execution *execution)
{
    TUTTI_ASSERT_LOCKED();
    for (int i = 0; i < execution->binding.schedule->step_count && !execution->error; i++) {
        size_t bytes = count_pending_bytes(execution, i);
        if (bytes == 0) continue;

        combine_unlocked(execution, i, bytes);
        return;
    }
    execution->has_deferred_steps = false;
}
