/* Allgather and Allgatherv, which have one stage. */
#include "collectives/buffers.h"
#include "collectives/operations.h"

/* Blocks are passed on whole, as by the native MPIs, so their size comes from the receive buffer. */
static tutti_dispatch_reason describe_allgather(tutti_task *task, const tutti_call *call, int *mpi_error)
{
    task->is_in_place = call->send.buffer == MPI_IN_PLACE;
    if (!tutti_task_describe_receive(task, call, TUTTI_BLOCK_PER_RANK, mpi_error)) return TUTTI_NATIVE_INVALID;
    if (!task->is_in_place && !tutti_task_describe_send(task, call, TUTTI_ONE_BLOCK, mpi_error))
        return TUTTI_NATIVE_INVALID;

    task->problem.bytes = task->receive.first.bytes;
    if (task->receive.spans) {
        for (int rank = 0; rank < tutti_task_get_rank_count(task); rank++)
            task->arrays->sizes[rank] = task->receive.spans[rank].bytes;
        tutti_task_use_variable_blocks(task);
    }

    if (task->problem.bytes == 0) return TUTTI_NATIVE_EMPTY;
    return tutti_task_check_buffers(task, call, mpi_error);
}

static bool is_range_written(const tutti_schedule *schedule, size_t offset, size_t bytes)
{
    for (const tutti_step *step = schedule->steps; step < schedule->steps + schedule->step_count; step++) {
        bool intersects = step->region.offset < offset + bytes && offset < step->region.offset + step->region.bytes;
        if (step->action != TUTTI_SEND && intersects) return true;
    }
    return false;
}

/* Returns the memory from which this rank's block, at `offset` in the schedule, is sent. That is the send buffer, with
 * the local copy made while the first sends travel, unless the schedule also receives the block. Derived datatypes may
 * hide an overlap of the two buffers, so with those the block is copied first. */
static tutti_span prepare_local_block(tutti_task *task, const tutti_schedule *schedule, size_t offset)
{
    tutti_span source = task->send.first;
    tutti_span destination = tutti_blocks_get(&task->receive, task->group->rank);
    if (!task->send.is_present) return destination;

    bool is_plain = !source.typemap && !destination.typemap && source.bytes == destination.bytes;
    if (is_plain && !is_range_written(schedule, offset, destination.bytes)) {
        task->operation.do_local_work = tutti_task_copy_local_block;
        return source;
    }

    tutti_task_copy_local_block(&task->operation);
    return destination;
}

static bool bind_allgather(tutti_task *task)
{
    if (task->stage_index > 0) return false;
    tutti_binding *binding = tutti_task_bind(task, &task->problem, &task->choice);
    if (!binding) return false;

    const int *order = tutti_schedule_get_order(binding->schedule, task->problem.layout);
    size_t offset = 0;
    for (int i = 0; i < tutti_task_get_rank_count(task); i++) {
        tutti_span block = tutti_blocks_get(&task->receive, order[i]);
        if (order[i] == task->group->rank) block = prepare_local_block(task, binding->schedule, offset);
        tutti_view_append(&binding->views[TUTTI_OUTPUT], block);
        offset += block.bytes;
    }
    return true;
}

const tutti_collective_operations tutti_allgather_operations = {
    .describe = describe_allgather,
    .bind_next_stage = bind_allgather,
};
