/* Each pass has up to three steps on the device, each followed by a barrier that also spreads failures:
 *   publish   a rank copies its input to its scratch buffer, which has a slot for each block;
 *   consume   it copies or reduces its output, or its slice of a long vector, from all ranks' scratch buffers;
 *   collect   where the vector was sliced, a rank that needs the result copies all slices.
 * Ranks wait on the CPU, never in a kernel, so they may share a GPU. */
#include "dispatch/gpu/device_ipc.h"

#include "algorithms/fixed_order.h"
#include "collectives/reduce.h"
#include "comm/context.h"
#include "device/fold.h"
#include "device/scratch.h"
#include "engine/fast_path.h"
#include "util/random.h"

#include <string.h>

/* Shorter calls are faster through host memory. They may also take the fast path, which holds no vote. */
constexpr size_t MIN_BYTES = 256 << 10;
static_assert(MIN_BYTES > TUTTI_FAST_PATH_MAX_STEP_BYTES);

/* Up to this many bytes of all ranks' terms, reading them all costs less than a third step. */
constexpr size_t MAX_UNSLICED_BYTES = 32 << 20;

constexpr size_t ALIGNMENT_BYTES = 256;
constexpr int MAX_SKIPPED_VOTES = 16;

/* The call numbers of the exchanges follow those of the task's own stages. An exchange is asked for a second stage. */
constexpr uint64_t FIRST_EXCHANGE_NUMBER = 1 << 19;
constexpr uint64_t NUMBERS_PER_EXCHANGE = 2;

typedef struct {
    uint64_t signature; /* of the call's sizes and root; zero votes against */
    tutti_scratch_export scratch;
} ballot;

typedef enum { VOTE, PUBLISH, CONSUME, COLLECT } step_kind;

struct tutti_device_ipc {
    tutti_fold_spec fold; /* of a reduction */
    int rank_count;
    tutti_task *task;
    tutti_task exchange; /* a bitwise OR of `ballots` or of `has_failed` */
    uint64_t exchange_count;
    bool is_exchanging, has_result;

    step_kind step;
    size_t offset, part_bytes; /* a pass has up to `part_bytes` of each block, from `offset` on */
    tutti_queue queue;         /* its device is set while the scratch buffer is reserved */
    const tutti_fold_kernel *kernel;
    char *scratch[TUTTI_MAX_FOLD_SOURCES]; /* by rank */
    ballot ballots[TUTTI_MAX_FOLD_SOURCES];
    bool has_failed;
};

static bool find_fold_type(const tutti_type *type, bool adds, tutti_fold_type *found)
{
    size_t bytes = type->typemap.size;
    if (type->type_class == TUTTI_TYPE_CLASS_COMPLEX) bytes /= 2;
    bool is_wide = bytes == 8;
    if (type->type_class == TUTTI_TYPE_CLASS_FLOAT16 || type->type_class == TUTTI_TYPE_CLASS_BFLOAT16) {
        *found = type->type_class == TUTTI_TYPE_CLASS_FLOAT16 ? TUTTI_FOLD_FLOAT16 : TUTTI_FOLD_BFLOAT16;
        return true;
    }

    switch (type->type_class) {
    case TUTTI_TYPE_CLASS_REAL:
    case TUTTI_TYPE_CLASS_COMPLEX: *found = is_wide ? TUTTI_FOLD_FLOAT64 : TUTTI_FOLD_FLOAT32; break;
    case TUTTI_TYPE_CLASS_SIGNED:
    case TUTTI_TYPE_CLASS_FORTRAN_INTEGER: *found = is_wide ? TUTTI_FOLD_INT64 : TUTTI_FOLD_INT32; break;
    case TUTTI_TYPE_CLASS_UNSIGNED: *found = is_wide ? TUTTI_FOLD_UINT64 : TUTTI_FOLD_UINT32; break;
    default: return false;
    }
    return (is_wide || bytes == 4) && (adds || type->type_class != TUTTI_TYPE_CLASS_COMPLEX);
}

static bool find_fold(const tutti_task *task, const tutti_call *call, tutti_fold_spec *fold)
{
    *fold = (tutti_fold_spec){.source_count = task->group->layout.rank_count};
    if (call->op == MPI_MAX)
        fold->combiner = TUTTI_FOLD_MAX;
    else if (call->op == MPI_MIN)
        fold->combiner = TUTTI_FOLD_MIN;
    else if (call->op != MPI_SUM)
        return false;
    return find_fold_type(task->receive.type, call->op == MPI_SUM, &fold->type);
}

/* The ranks of any other call need not know each other's sizes, or may finish without waiting for each other. */
static bool is_supported(const tutti_task *task, const tutti_call *call)
{
    tutti_fold_spec fold;
    const tutti_collective_traits *traits = tutti_task_get_traits(task);
    if (traits->reduces) return !traits->is_prefix && find_fold(task, call, &fold);
    return traits->shape == TUTTI_BLOCKS || call->collective == TUTTI_ALLTOALL || call->is_body;
}

bool tutti_device_ipc_is_due(const tutti_task *task, const tutti_call *call)
{
    tutti_vote_backoff *backoff = &task->comm->device_votes;
    if (task->problem.bytes < MIN_BYTES || !tutti_context_get()->gpu.may_use_ipc) return false;
    if (task->group->layout.host_count > 1 || tutti_task_get_rank_count(task) > TUTTI_MAX_FOLD_SOURCES) return false;
    if (!is_supported(task, call)) return false;
    if (call->form == TUTTI_PERSISTENT || !backoff->skip_count) return true;

    backoff->skip_count--;
    return false;
}

void tutti_device_ipc_update_backoff(const tutti_device_ipc *ipc)
{
    tutti_vote_backoff *backoff = &ipc->task->comm->device_votes;
    backoff->was_won |= ipc->has_result;
    if (backoff->was_won) return;

    backoff->skip_count = backoff->lost_count / 2;
    backoff->lost_count = MIN(backoff->lost_count + 1, 2 * MAX_SKIPPED_VOTES);
}

tutti_device_ipc *tutti_device_ipc_create(const tutti_task *task, const tutti_call *call)
{
    tutti_device_ipc *ipc = tutti_allocate(1, sizeof *ipc);
    if (ipc && tutti_task_get_traits(task)->reduces) find_fold(task, call, &ipc->fold);
    return ipc;
}

bool tutti_device_ipc_has_result(const tutti_device_ipc *ipc)
{
    return ipc->has_result;
}

/* Voting. */

static uint64_t compute_signature(const tutti_device_ipc *ipc)
{
    const tutti_task *task = ipc->task;
    uint64_t signature =
        tutti_hash_mix((uint64_t)task->problem.root * TUTTI_COLLECTIVE_COUNT + task->problem.collective);
    for (int block = 0; block < tutti_task_count_blocks(task); block++)
        signature = tutti_hash_mix(signature + tutti_problem_get_block_bytes(&task->problem, block));
    return signature | 1;
}

static int count_slots(const tutti_task *task)
{
    const tutti_collective_traits *traits = tutti_task_get_traits(task);
    bool has_block_per_rank = traits->shape == TUTTI_PAIRS || (traits->shape == TUTTI_BLOCKS && traits->reduces);
    return has_block_per_rank ? task->group->layout.rank_count : 1;
}

static tutti_span get_slot_input(const tutti_task *task, int slot)
{
    const tutti_problem *problem = &task->problem;
    int rank = task->group->rank;
    if (problem->collective == TUTTI_BCAST) return rank == problem->root ? task->receive.first : (tutti_span){};
    if (!tutti_problem_get_traits(problem)->reduces)
        return tutti_blocks_get(task->is_in_place ? &task->receive : &task->send, count_slots(task) > 1 ? slot : rank);

    size_t start = 0;
    for (int block = 0; block < slot; block++) start += tutti_problem_get_block_bytes(problem, block);
    return tutti_span_slice(task->send.first, start, tutti_problem_get_block_bytes(problem, slot));
}

/* Whether the blocks are dense and have exactly the problem's sizes. A kernel also needs its destination aligned. */
static bool has_plain_blocks(const tutti_device_ipc *ipc)
{
    const tutti_task *task = ipc->task;
    if (task->has_buffer_overlap) return false;
    if (tutti_task_get_traits(task)->reduces)
        return (uintptr_t)task->receive.first.address % tutti_fold_get_element_bytes(ipc->fold.type) == 0;

    for (int rank = 0; rank < ipc->rank_count; rank++) {
        tutti_span output = tutti_blocks_get(&task->receive, rank);
        tutti_span input = task->send.is_present ? tutti_blocks_get(&task->send, rank) : (tutti_span){};
        if (output.typemap || input.typemap || output.bytes != tutti_problem_get_block_bytes(&task->problem, rank))
            return false;
        if (task->send.is_present && rank == task->group->rank && input.bytes != output.bytes) return false;
    }
    return true;
}

/* The device that has all of this rank's data, or nullptr. */
static tutti_device *find_common_device(const tutti_task *task, const tutti_staging *staging)
{
    if (!staging) return nullptr;
    tutti_device *input_device = tutti_staging_get_device(staging, TUTTI_SEND_SIDE);
    tutti_device *output_device = tutti_staging_get_device(staging, TUTTI_RECEIVE_SIDE);
    if (!task->send.first.bytes) return output_device;
    if (tutti_task_get_traits(task)->reduces && !task->receive.first.bytes) return input_device;
    return input_device == output_device ? input_device : nullptr;
}

void tutti_device_ipc_begin(tutti_device_ipc *ipc, tutti_task *task, tutti_staging *staging)
{
    *ipc =
        (tutti_device_ipc){.fold = ipc->fold, .rank_count = task->group->layout.rank_count, .task = task, .step = VOTE};
    size_t slot_bytes = TUTTI_SCRATCH_BYTES / count_slots(task);
    ipc->part_bytes = slot_bytes - slot_bytes % ALIGNMENT_BYTES;

    tutti_device *device = find_common_device(task, staging);
    if (!device || !has_plain_blocks(ipc)) return;
    if (tutti_task_get_traits(task)->reduces) {
        ipc->kernel = tutti_fold_load(device, ipc->fold);
        if (!ipc->kernel) return;
    }

    int rank = task->group->rank;
    ipc->scratch[rank] = tutti_scratch_acquire(device, &ipc->ballots[rank].scratch);
    if (!ipc->scratch[rank]) return;
    ipc->queue = (tutti_queue){.device = device, .stream = TUTTI_STREAM_COMPUTE, .fault = &staging->mirrors.fault};
    ipc->ballots[rank].signature = compute_signature(ipc);
}

static bool is_vote_won(const tutti_device_ipc *ipc)
{
    uint64_t signature = ipc->ballots[0].signature;
    for (int rank = 1; rank < ipc->rank_count; rank++)
        if (ipc->ballots[rank].signature != signature) return false;
    return signature != 0;
}

static void import_scratch_buffers(tutti_device_ipc *ipc)
{
    for (int rank = 0; rank < ipc->rank_count; rank++) {
        char **scratch = &ipc->scratch[rank];
        if (!*scratch) *scratch = tutti_scratch_import(ipc->queue.device, &ipc->ballots[rank].scratch);
        ipc->has_failed |= !*scratch;
    }
}

/* The steps on the device. */

static size_t get_pass_bytes(const tutti_device_ipc *ipc, int block)
{
    size_t block_bytes = tutti_problem_get_block_bytes(&ipc->task->problem, block);
    return MIN(block_bytes - MIN(block_bytes, ipc->offset), ipc->part_bytes);
}

static bool is_sliced(const tutti_device_ipc *ipc)
{
    int ranks = ipc->rank_count;
    if (!ipc->kernel || count_slots(ipc->task) > 1 || ranks == 2) return false;
    return get_pass_bytes(ipc, 0) * ranks > MAX_UNSLICED_BYTES;
}

static size_t get_slice_start(const tutti_device_ipc *ipc, int rank)
{
    size_t bytes = get_pass_bytes(ipc, 0);
    size_t slice_bytes = roundup(howmany(bytes, (size_t)ipc->rank_count), ALIGNMENT_BYTES);
    return MIN(rank * slice_bytes, bytes);
}

static void queue_copy(tutti_device_ipc *ipc, char *destination, char *source, size_t bytes)
{
    tutti_rows rows = {.address = source, .row_bytes = bytes, .row_count = 1};
    if (bytes) tutti_queue_copy(&ipc->queue, destination, rows);
}

static void publish_input(tutti_device_ipc *ipc)
{
    char *scratch = ipc->scratch[ipc->task->group->rank];
    for (int slot = 0; slot < count_slots(ipc->task); slot++) {
        tutti_span input = tutti_span_slice(get_slot_input(ipc->task, slot), ipc->offset, ipc->part_bytes);
        queue_copy(ipc, scratch + slot * ipc->part_bytes, input.address, input.bytes);
    }
}

/* Where the slot for this rank starts in any rank's scratch buffer. */
static size_t get_own_slot_start(const tutti_device_ipc *ipc)
{
    return count_slots(ipc->task) > 1 ? ipc->task->group->rank * ipc->part_bytes : 0;
}

/* Each rank starts with itself, so that not all read from one GPU at a time. */
static void copy_blocks(tutti_device_ipc *ipc)
{
    const tutti_task *task = ipc->task;
    for (int i = 0; i < ipc->rank_count; i++) {
        int sender = (task->group->rank + i) % ipc->rank_count;
        bool is_sent = task->problem.collective != TUTTI_BCAST || (sender == task->problem.root && i > 0);
        tutti_span output = tutti_span_slice(tutti_blocks_get(&task->receive, sender), ipc->offset, ipc->part_bytes);
        if (is_sent) queue_copy(ipc, output.address, ipc->scratch[sender] + get_own_slot_start(ipc), output.bytes);
    }
}

/* In place, a result overwrites only terms that have been published: see result_is_in_room in reduce.c. */
static void fold_terms(tutti_device_ipc *ipc)
{
    const tutti_task *task = ipc->task;
    int rank = task->group->rank;
    size_t start = get_own_slot_start(ipc);
    tutti_span result = tutti_span_slice(task->receive.first, ipc->offset, ipc->part_bytes);
    if (is_sliced(ipc)) {
        start = get_slice_start(ipc, rank);
        result = tutti_span_from_address(ipc->scratch[rank] + start, get_slice_start(ipc, rank + 1) - start);
    }

    char *sources[TUTTI_MAX_FOLD_SOURCES];
    for (int source = 0; source < ipc->rank_count; source++) sources[source] = ipc->scratch[source] + start;
    tutti_fold_launch(&ipc->queue, ipc->kernel, result.address, sources, result.bytes);
}

static void collect_slices(tutti_device_ipc *ipc)
{
    const tutti_task *task = ipc->task;
    int ranks = ipc->rank_count;
    for (int i = 0; i < ranks; i++) {
        int owner = (task->group->rank + i) % ranks;
        size_t start = get_slice_start(ipc, owner);
        size_t bytes = get_slice_start(ipc, owner + 1) - start;
        tutti_span result = tutti_span_slice(task->receive.first, ipc->offset + start, bytes);
        queue_copy(ipc, result.address, ipc->scratch[owner] + start, result.bytes);
    }
}

static bool advance_pass(tutti_device_ipc *ipc)
{
    ipc->offset += ipc->part_bytes;
    for (int block = 0; block < tutti_task_count_blocks(ipc->task); block++)
        if (get_pass_bytes(ipc, block)) return true;
    return false;
}

/* Acts on the reason of the exchange after a step, and queues the next one. False if there is none. */
static bool start_next_step(tutti_device_ipc *ipc)
{
    if (ipc->has_failed) {
        bool is_output_intact = ipc->step == PUBLISH && !ipc->offset;
        if (!is_output_intact) ipc->task->operation.error = MPI_ERR_OTHER;
        return false;
    }

    if (ipc->step == VOTE) {
        if (!is_vote_won(ipc)) return false;
        import_scratch_buffers(ipc);
        ipc->step = PUBLISH;
    } else if (ipc->step == PUBLISH) {
        ipc->step = CONSUME;
    } else if (ipc->step == CONSUME && is_sliced(ipc)) {
        ipc->step = COLLECT;
    } else {
        ipc->has_result = !advance_pass(ipc);
        if (ipc->has_result) return false;
        ipc->step = PUBLISH;
    }

    if (ipc->step == PUBLISH) publish_input(ipc);
    if (ipc->step == CONSUME && ipc->kernel) fold_terms(ipc);
    if (ipc->step == CONSUME && !ipc->kernel) copy_blocks(ipc);
    if (ipc->step == COLLECT) collect_slices(ipc);
    tutti_queue_mark(&ipc->queue);
    return true;
}

/* The exchanges. */

static void prepare_exchange(tutti_device_ipc *ipc)
{
    const tutti_task *task = ipc->task;
    tutti_span data = tutti_span_from_address(ipc->ballots, ipc->rank_count * sizeof(ballot));
    if (ipc->step != VOTE) {
        ipc->has_failed |= ipc->queue.fault->function != nullptr;
        data = tutti_span_from_address(&ipc->has_failed, sizeof ipc->has_failed);
    }

    int error = MPI_SUCCESS;
    tutti_task *exchange = &ipc->exchange;
    uint64_t number = FIRST_EXCHANGE_NUMBER + ipc->exchange_count++ * NUMBERS_PER_EXCHANGE;
    *exchange =
        (tutti_task){.comm = task->comm,
                     .group = task->group,
                     .world_ranks = task->world_ranks,
                     .problem = {TUTTI_ALLREDUCE, task->problem.layout, .bytes = data.bytes, .element_bytes = 1},
                     .reducer = tutti_reducer_find(MPI_BOR, tutti_type_get(MPI_BYTE, &error)),
                     .send = {true, .first = data},
                     .receive = {true, .first = data},
                     .is_in_place = true,
                     .call_number = task->call_number + number};
    exchange->choice = tutti_fixed_order_choose(&exchange->problem);
    tutti_task_prepare(exchange);
    ipc->is_exchanging = true;
}

tutti_stage_status tutti_device_ipc_next_stage(tutti_device_ipc *ipc)
{
    tutti_operation *whole = &ipc->task->operation;
    tutti_operation *exchange = &ipc->exchange.operation;
    do {
        if (!tutti_queue_poll(&ipc->queue)) return TUTTI_STAGE_PENDING;
        if (!ipc->is_exchanging) prepare_exchange(ipc);

        exchange->error = whole->error;
        tutti_stage_status stage = exchange->next_stage(exchange);
        if (stage == TUTTI_STAGE_BOUND) whole->execution.binding = exchange->execution.binding;
        if (stage != TUTTI_STAGE_NONE) return stage;

        whole->error = exchange->error;
        ipc->is_exchanging = false;
    } while (!whole->error && start_next_step(ipc));

    if (ipc->queue.device) tutti_scratch_release(ipc->queue.device);
    return TUTTI_STAGE_NONE;
}
