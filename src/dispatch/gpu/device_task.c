/* The phases of such a task, and what each of its stages needs to have been downloaded. */
#include "dispatch/gpu/device_task.h"

#include "dispatch/gpu/device_ipc.h"
#include "dispatch/gpu/staging.h"

#include <stdlib.h>

typedef enum { STARTING, ORDERING, USING_IPC, RUNNING_STAGES, UPLOADING } task_phase;

/* How early the task's stages may run. */
typedef enum {
    OVERLAPS_NOTHING, /* after all downloads, and before all uploads */
    OVERLAPS_PASSES,  /* a pass waits for its input, and then releases its result */
    OVERLAPS_STEPS,   /* each step does so; the stages themselves touch only this rank's own blocks */
} overlap_kind;

typedef struct tutti_device_task {
    tutti_staging *staging;                                       /* nullptr for host buffers */
    tutti_device_ipc *ipc;                                        /* nullptr if the call is no candidate */
    tutti_stage_status (*next_stage)(tutti_operation *operation); /* the task's own */
    task_phase phase;
    overlap_kind overlap;
    size_t committed_bytes; /* of the result, by passes */
    bool is_persistent;
    tutti_span data; /* that write_data copies */
} device_task;

static int count_spans(const tutti_task *task, const tutti_blocks *blocks)
{
    return blocks->spans ? task->group->layout.rank_count : 1;
}

static bool is_dense(const tutti_task *task, const tutti_blocks *blocks)
{
    for (int rank = 0; rank < count_spans(task, blocks); rank++)
        if (tutti_blocks_get(blocks, rank).typemap) return false;
    return true;
}

static overlap_kind find_overlap(const tutti_task *task)
{
    const tutti_collective_traits *traits = tutti_task_get_traits(task);
    if (task->has_buffer_overlap || !is_dense(task, &task->send) || !is_dense(task, &task->receive))
        return OVERLAPS_NOTHING;
    if (task->user_operation || (traits->is_prefix && task->is_in_place)) return OVERLAPS_NOTHING;
    if (task->sum_method == TUTTI_HIERARCHICAL_SUM && traits->shape == TUTTI_VECTOR) return OVERLAPS_PASSES;
    if (task->sum_method != TUTTI_PLAIN_SUM || task->aggregation.slot_bytes) return OVERLAPS_NOTHING;

    bool copies_all_blocks = traits->shape == TUTTI_PAIRS && !traits->is_rooted && task->is_in_place;
    return copies_all_blocks ? OVERLAPS_NOTHING : OVERLAPS_STEPS;
}

static int create_device_task(tutti_task *task, const tutti_call *call, const tutti_footprint *footprint,
                              bool is_candidate)
{
    device_task *device = tutti_allocate(1, sizeof *device);
    if (!device) return MPI_ERR_NO_MEM;
    task->device = device;
    device->is_persistent = call->form == TUTTI_PERSISTENT;
    if (footprint) device->staging = tutti_staging_create(call, footprint);
    if (is_candidate) device->ipc = tutti_device_ipc_create(task, call);
    return (footprint && !device->staging) || (is_candidate && !device->ipc) ? MPI_ERR_NO_MEM : MPI_SUCCESS;
}

int tutti_device_task_attach(tutti_task *task, const tutti_call *call, const tutti_footprint *footprint)
{
    bool is_candidate = tutti_device_ipc_is_due(task, call);
    if (!footprint && !is_candidate) return MPI_SUCCESS;

    int error = create_device_task(task, call, footprint, is_candidate);
    if (!error) task->device->overlap = find_overlap(task);
    return error;
}

void tutti_device_task_free(device_task *device)
{
    if (!device) return;
    tutti_staging_destroy(device->staging);
    free(device->ipc);
    free(device);
}

static void shift_blocks(const tutti_task *task, tutti_blocks *blocks, ptrdiff_t offset)
{
    tutti_span *spans = blocks->spans ? blocks->spans : &blocks->first;
    for (int rank = 0; rank < count_spans(task, blocks); rank++)
        if (spans[rank].bytes) spans[rank].address = tutti_address_add(spans[rank].address, offset);
}

/* A `direction` of 1 moves the task's spans to the mirrors, and -1 moves them back. */
static void shift_spans(tutti_task *task, int direction)
{
    const tutti_staging *staging = task->device->staging;
    shift_blocks(task, &task->send, direction * tutti_staging_get_offset(staging, TUTTI_SEND_SIDE));
    shift_blocks(task, &task->receive, direction * tutti_staging_get_offset(staging, TUTTI_RECEIVE_SIDE));
}

static bool start_mirrors(tutti_task *task)
{
    device_task *device = task->device;
    if (!tutti_staging_create_mirrors(device->staging)) return false;

    tutti_staging_start_mirrors(device->staging);
    device->staging->mirrors.steps_commit = device->overlap == OVERLAPS_STEPS;
    device->committed_bytes = 0;
    shift_spans(task, 1);
    return true;
}

static bool is_fetched(tutti_mirrors *mirrors, tutti_span span)
{
    return tutti_mirrors_fetch(mirrors, span) == span.bytes;
}

/* The next stage belongs to the pass at `task->offset` or to the following one. All earlier passes are final. */
static bool prepare_pass(tutti_task *task, tutti_mirrors *mirrors)
{
    size_t *committed_bytes = &task->device->committed_bytes;
    tutti_span results = tutti_span_slice(task->receive.first, *committed_bytes, task->pass_offset - *committed_bytes);
    tutti_mirrors_commit(mirrors, results);
    *committed_bytes = task->pass_offset;
    return is_fetched(mirrors,
                      tutti_span_slice(task->send.first, task->pass_offset, task->pass_bytes + TUTTI_MAX_PASS_BYTES));
}

/* A stage that moves data copies this rank's own block itself, and whatever it has received in temporary memory. */
static bool are_own_blocks_fetched(const tutti_task *task, tutti_mirrors *mirrors)
{
    if (tutti_task_get_traits(task)->reduces) return true;
    if (task->scratch) return tutti_mirrors_are_downloaded(mirrors);
    if (!task->send.is_present || !task->receive.is_present) return true;
    return is_fetched(mirrors, tutti_blocks_get(&task->send, task->group->rank)) &&
           is_fetched(mirrors, tutti_blocks_get(&task->receive, task->group->rank));
}

/* After a driver error the stage is bound all the same: its execution fails at once, and tells the peers. */
static bool may_bind_stage(tutti_task *task)
{
    tutti_mirrors *mirrors = &task->device->staging->mirrors;
    tutti_mirrors_advance(mirrors);
    if (mirrors->fault.function || task->operation.error) return true;

    switch (task->device->overlap) {
    case OVERLAPS_PASSES: return prepare_pass(task, mirrors);
    case OVERLAPS_STEPS: return are_own_blocks_fetched(task, mirrors);
    default: return tutti_mirrors_are_downloaded(mirrors);
    }
}

static tutti_stage_status end_round(tutti_task *task)
{
    device_task *device = task->device;
    if (!device->staging) return TUTTI_STAGE_NONE;

    int error = tutti_staging_end(device->staging);
    if (error) task->operation.error = error;
    if (!device->is_persistent) {
        tutti_staging_destroy(device->staging);
        device->staging = nullptr;
    }
    return TUTTI_STAGE_NONE;
}

static tutti_stage_status run_stages(tutti_task *task)
{
    device_task *device = task->device;
    tutti_operation *operation = &task->operation;
    if (!device->staging) return device->next_stage(operation);

    if (device->phase == RUNNING_STAGES) {
        if (!may_bind_stage(task)) return TUTTI_STAGE_PENDING;
        device->staging->is_in_use |= operation->error != MPI_SUCCESS;
        tutti_stage_status stage = device->next_stage(operation);
        if (stage == TUTTI_STAGE_BOUND) operation->execution.binding.mirrors = &device->staging->mirrors;
        if (stage != TUTTI_STAGE_NONE) return stage;
        device->phase = UPLOADING;
    }

    if (!tutti_staging_finish(device->staging)) return TUTTI_STAGE_PENDING;
    shift_spans(task, -1);
    return end_round(task);
}

static tutti_stage_status next_stage(tutti_operation *operation)
{
    tutti_task *task = (tutti_task *)operation;
    device_task *device = task->device;
    if (device->phase >= RUNNING_STAGES) return run_stages(task);

    if (device->phase == STARTING) {
        if (device->staging) tutti_staging_begin(device->staging);
        device->phase = ORDERING;
    }
    if (device->phase == ORDERING) {
        if (device->staging && !tutti_staging_is_ordered(device->staging)) return TUTTI_STAGE_PENDING;
        if (device->ipc) tutti_device_ipc_begin(device->ipc, task, device->staging);
        device->phase = USING_IPC;
    }
    if (device->ipc) {
        tutti_stage_status stage = tutti_device_ipc_next_stage(device->ipc);
        if (stage != TUTTI_STAGE_NONE) return stage;
        if (operation->error || tutti_device_ipc_has_result(device->ipc)) return end_round(task);
    }

    if (device->staging && !start_mirrors(task)) {
        operation->error = MPI_ERR_NO_MEM;
        return end_round(task);
    }
    device->phase = RUNNING_STAGES;
    return run_stages(task);
}

void tutti_device_task_prepare(tutti_task *task)
{
    task->device->phase = STARTING;
    task->device->next_stage = task->operation.next_stage;
    task->operation.next_stage = next_stage;
}

static tutti_stage_status copy_data(tutti_operation *operation)
{
    tutti_task *task = (tutti_task *)operation;
    tutti_span_copy(task->receive.first, task->device->data);
    return TUTTI_STAGE_NONE;
}

static int write_data(tutti_task *task, tutti_span data)
{
    tutti_task_prepare(task);
    tutti_device_task_prepare(task);
    task->device->next_stage = copy_data;
    task->device->overlap = OVERLAPS_NOTHING;
    task->device->data = data;
    tutti_operation_run(&task->operation);
    return task->operation.error;
}

int tutti_device_task_write(tutti_task *task, const tutti_call *call, const tutti_footprint *footprint, tutti_span data)
{
    int error = create_device_task(task, call, footprint, false);
    return error ? error : write_data(task, data);
}

/* The task of a long blocking Bcast moves only a header, unless the root's buffer is short. So it runs without a
 * mirror, on a host buffer that is longer than any short one, as the device buffer is. */
static int run_long_opening(tutti_task *task)
{
    constexpr size_t BUFFER_BYTES = TUTTI_EAGER_BYTES + 1;
    char *buffer = tutti_allocate(BUFFER_BYTES, 1);
    if (!buffer) return MPI_ERR_NO_MEM;

    tutti_span device_span = task->receive.first;
    task->receive.first = tutti_span_from_address(buffer, BUFFER_BYTES);
    tutti_task_prepare(task);
    tutti_operation_run(&task->operation);
    task->receive.first = device_span;

    int error = task->operation.error;
    if (!error && !task->broadcast.is_header)
        error = write_data(task, tutti_span_from_address(buffer, task->broadcast.root_bytes));
    free(buffer);
    return error;
}

int tutti_device_task_run(tutti_task *task, tutti_dispatch_reason *reason)
{
    if (task->broadcast.has_opening && task->problem.bytes > TUTTI_EAGER_BYTES) return run_long_opening(task);

    tutti_task_prepare(task);
    tutti_device_task_prepare(task);
    tutti_operation_run(&task->operation);
    const tutti_device_ipc *ipc = task->device->ipc;
    if (task->operation.error || !ipc) return task->operation.error;

    tutti_device_ipc_update_backoff(ipc);
    if (tutti_device_ipc_has_result(ipc)) *reason = TUTTI_BY_DEVICE_IPC;
    return MPI_SUCCESS;
}
