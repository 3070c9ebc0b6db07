/* The steps of autotune/selection_table.h, applied to a task. */
#include "dispatch/selection.h"

#include "autotune/selection_sync.h"
#include "collectives/alltoallv_aggregation.h"
#include "collectives/operations.h"
#include "collectives/pair_stages.h"
#include "comm/comm_id.h"
#include "comm/context.h"
#include "dispatch/dispatch.h"

/* Without a hook, an operation advances only when the progress thread wakes, even while the program waits for it. So a
 * non-blocking call that is predicted to take less than this goes to the native MPI. */
constexpr double MIN_THREAD_SECONDS = 2e-3;

static tutti_dispatch_reason check_job(const tutti_task *task, const tutti_call *call)
{
    const tutti_context *context = tutti_context_get();
    const tutti_override *override = &context->overrides[call->collective];
    if (context->gpu.fallback) return TUTTI_NATIVE_DEVICE;
    if (override->is_forced && !override->algorithm) return TUTTI_NATIVE_FORCED;
    if (tutti_task_get_rank_count(task) == 1) return TUTTI_NATIVE_ONE_RANK;
    if (call->form != TUTTI_BLOCKING && !context->has_async_progress) return TUTTI_NATIVE_NO_PROGRESS;
    return TUTTI_HANDLED;
}

tutti_dispatch_reason tutti_task_screen(tutti_task *task, const tutti_call *call, int *mpi_error)
{
    /* The report needs the size of a call that the native MPI gets in any case. */
    tutti_dispatch_reason job_reason = check_job(task, call);
    if (job_reason != TUTTI_HANDLED && tutti_current_mode != TUTTI_REPORTING) return job_reason;

    if (call->form != TUTTI_BLOCKING && !call->request) return TUTTI_NATIVE_INVALID;
    if (call->root < 0 || call->root >= tutti_task_get_rank_count(task)) return TUTTI_NATIVE_INVALID;

    tutti_dispatch_reason reason = tutti_operations_table[call->collective]->describe(task, call, mpi_error);
    if (job_reason == TUTTI_HANDLED) return reason;

    *mpi_error = MPI_SUCCESS;
    return reason == TUTTI_NATIVE_INVALID ? reason : job_reason;
}

static bool classify_call(tutti_task *task, const tutti_call *call, tutti_selection_key *key)
{
    *key = (tutti_selection_key){
        .collective = call->collective,
        .root = call->root,
        .bytes = task->problem.bytes,
        .problem = task->problem,
        .pass_count = 1,
        .is_blocking = call->form == TUTTI_BLOCKING,
    };
    const tutti_collective_operations *operations = tutti_operations_table[call->collective];
    if (operations->classify && !operations->classify(task, call, key)) return false;

    /* The end of a native non-blocking call cannot be observed, so the native MPI does not compete for those. */
    if (!key->is_blocking) key->has_fixed_library = true;

    bool lacks_id = key->is_eager && !tutti_comm_id_covers_all_calls(task->comm);
    if (lacks_id || tutti_context_get()->overrides[call->collective].is_forced) key->is_static = true;
    return true;
}

typedef struct {
    MPI_Comm comm;
    int mpi_error;
} native_channel;

static bool reduce_natively(void *context, void *values, int count, tutti_sync_reduction reduction)
{
    native_channel *channel = context;
    MPI_Datatype type = reduction == TUTTI_SUM_OF_INTEGERS ? MPI_UINT64_T : MPI_DOUBLE;
    MPI_Op op = reduction == TUTTI_SUM_OF_INTEGERS ? MPI_SUM : MPI_MAX;
    channel->mpi_error = PMPI_Allreduce(MPI_IN_PLACE, values, count, type, op, channel->comm);
    return channel->mpi_error == MPI_SUCCESS;
}

static bool sync_selection(const tutti_task *task, tutti_call_class *call_class, int *mpi_error)
{
    tutti_size_histogram block_sizes = {};
    if (call_class->key.may_aggregate) block_sizes = tutti_aggregation_count_blocks(task);

    native_channel native = {task->comm->comm, MPI_SUCCESS};
    tutti_sync_channel channel = {reduce_natively, &native, .is_first_rank = task->group->rank == 0};
    bool has_succeeded = tutti_selection_sync(&task->comm->selection, call_class, &block_sizes, channel);
    *mpi_error = native.mpi_error;
    return has_succeeded;
}

/* Returns nullptr if no override applies. One for a collective also applies to the step of a sum that runs as it. */
static const tutti_override *find_override(tutti_selection_key *key)
{
    if (key->required.is_forced) return &key->required;

    const tutti_override *overrides = tutti_context_get()->overrides;
    if (!overrides[key->collective].is_forced) return nullptr;

    key->allows_owner_reduce = false;
    const tutti_override *step_override = &overrides[key->problem.collective];
    bool has_step_override = key->candidate_set == TUTTI_CANDIDATES_SUM_ROUTES && step_override->algorithm;
    return has_step_override ? step_override : &overrides[key->collective];
}

/* Returns false if memory runs out, or with `*mpi_error` set. */
static bool select_algorithm(tutti_task *task, const tutti_call *call, tutti_selection_key *key,
                             tutti_selection *selection, int *mpi_error)
{
    tutti_selection_table *table = &task->comm->selection;
    tutti_call_class *call_class;
    if (!tutti_selection_find_class(table, key, &call_class)) return false;
    if (call_class && tutti_call_class_is_sync_due(call_class) && !sync_selection(task, call_class, mpi_error))
        return false;

    const tutti_override *override = find_override(key);
    if (!tutti_selection_select(table, key, call_class, override, call->form != TUTTI_PERSISTENT, selection))
        return false;

    task->choice = selection->choice;
    task->is_model_choice = selection->candidate == 0;
    if (selection->aggregation.slot_bytes > 0) task->aggregation = selection->aggregation;

    const tutti_collective_operations *operations = tutti_operations_table[call->collective];
    return !operations->apply_choice || operations->apply_choice(task, key);
}

/* Whether tutti is used whatever the cost model and the trials say. */
static bool is_required(const tutti_selection_key *key)
{
    return key->is_reproducible || tutti_context_get()->overrides[key->collective].is_forced;
}

/* The receivers of a Bcast may pass other counts than its root, so its size must not decide between the libraries. */
static bool is_worth_progress_thread(const tutti_task *task, const tutti_selection *selection)
{
    if (task->problem.collective == TUTTI_BCAST) return tutti_context_get()->settings.overlap;

    const tutti_choice *model_choice = selection->call_class ? &selection->call_class->model_choice : &task->choice;
    return model_choice->seconds >= MIN_THREAD_SECONDS;
}

static tutti_dispatch_reason get_reason(const tutti_task *task, const tutti_selection_key *key,
                                        const tutti_selection *selection)
{
    if (!task->choice.algorithm) {
        if (selection->phase == TUTTI_CHALLENGER_PHASE) return TUTTI_NATIVE_TRIAL;
        return task->is_model_choice ? TUTTI_NATIVE_NO_GAIN : TUTTI_NATIVE_MEASURED;
    }

    bool needs_thread = !key->is_blocking && !tutti_context_get()->has_progress_hook;
    if (needs_thread && !is_required(key) && !is_worth_progress_thread(task, selection)) return TUTTI_NATIVE_NO_GAIN;
    return TUTTI_HANDLED;
}

tutti_dispatch_reason tutti_task_select(tutti_task *task, const tutti_call *call, tutti_selection *selection,
                                        int *mpi_error)
{
    tutti_selection_key key;
    bool is_valid = classify_call(task, call, &key);
    bool lacks_transport = task->problem.layout->host_count == 1 && !tutti_context_get()->has_shared_memory;

    tutti_dispatch_reason reason = TUTTI_NATIVE_NO_SHARED_MEMORY;
    if (is_valid && (!lacks_transport || is_required(&key))) {
        is_valid = select_algorithm(task, call, &key, selection, mpi_error);
        if (is_valid) reason = get_reason(task, &key, selection);
    }

    if (is_valid && !tutti_comm_id_covers_all_calls(task->comm)) {
        bool has_id = tutti_comm_id_request(task->comm, &key, reason == TUTTI_HANDLED);
        if (!has_id && reason == TUTTI_HANDLED) reason = TUTTI_NATIVE_NO_COMM_ID;
    }

    if (!key.is_skippable) {
        tutti_call_class *counting_class = call->form == TUTTI_PERSISTENT ? nullptr : selection->call_class;
        tutti_selection_count_call(&task->comm->selection, call->collective, counting_class);
    } else if (is_valid && reason == TUTTI_HANDLED) {
        task->pair_numbers = tutti_comm_get_pair_numbers(task->comm);
        is_valid = task->pair_numbers != nullptr;
    }
    if (is_valid) return reason;

    if (!*mpi_error) *mpi_error = MPI_ERR_NO_MEM;
    return TUTTI_NATIVE_INVALID;
}

/* If sizes are private, this rank's mean block stands for all, and the sync takes the greatest of the predictions. */
double tutti_task_predict_seconds(const tutti_task *task, const tutti_selection *selection)
{
    const tutti_call_class *call_class = selection->call_class;
    if (!call_class->key.has_private_sizes)
        return tutti_call_class_predict_seconds(call_class, selection->problem_bytes);

    size_t bytes = 0;
    if (!tutti_task_get_traits(task)->is_rooted || task->problem.root == task->group->rank) {
        tutti_block_totals totals = tutti_pairs_sum_blocks(task);
        bytes = MAX(totals.sent_bytes, totals.received_bytes) / (size_t)tutti_task_get_rank_count(task);
    }
    return tutti_call_class_predict_seconds(call_class, bytes);
}
