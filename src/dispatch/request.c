/* The life of a request. Non-blocking calls that need all ranks begin in their order, as many at once as fit into the
 * communicator's memory budget. The oldest of them always runs on all ranks, so none waits for ever. All other calls
 * begin at once, because they could complete while an earlier call still waits for some rank. So do persistent calls,
 * which each rank may start in another order. */
#include "dispatch/request.h"

#include "comm/comm_id.h"
#include "comm/context.h"
#include "dispatch/error_forwarding.h"
#include "dispatch/task_lifecycle.h"
#include "engine/async_progress.h"
#include "transport/abort.h"
#include "util/assertion.h"
#include "util/random.h"

#include <pthread.h>

/* The limits of one communicator's queued calls that run at once. */
constexpr size_t MAX_RUNNING_BYTES = 32 << 20;
constexpr size_t MAX_RUNNING_COUNT = 64;
constexpr size_t MAX_COPIES_PER_BYTE = 32;

typedef struct tutti_request {
    tutti_task task;
    MPI_Request handle;
    int tag;

    STAILQ_ENTRY(tutti_request) link;
    size_t reserved_bytes; /* of the communicator's budget, while it runs */
    tutti_call_timestamps *timestamps;
    double entry_time; /* tells whether `timestamps` still belongs to this call */

    bool is_persistent, is_active;
    bool is_freed;   /* by the program */
    bool has_failed; /* in its latest run; the native MPI may then have freed the handle */
    tutti_hash_entry entry;
    struct tutti_request *next_freed;
} tutti_request;

atomic_int tutti_persistent_request_count;
static tutti_hash_table persistent_requests; /* by handle */
static pthread_mutex_t persistent_lock = PTHREAD_MUTEX_INITIALIZER;

static tutti_request *_Atomic freed_requests; /* persistent ones that have left the table */
static thread_local int start_depth;          /* the wrappers of MPI_Start that this thread is in */

/* These need the engine's lock. A tag is free again once its message has been sent. */
static int *free_tags, created_tag_count;
static size_t free_tag_count, free_tag_capacity;
static MPI_Request last_completion = MPI_REQUEST_NULL;

static int allocate_tag(void)
{
    if (free_tag_count > 0) return free_tags[--free_tag_count];
    return TUTTI_FIRST_STREAM_TAG + created_tag_count++;
}

static void destroy_request(tutti_request *request)
{
    if (tutti_reserve(&free_tags, &free_tag_capacity, free_tag_count + 1, sizeof(int)))
        free_tags[free_tag_count++] = request->tag;
    tutti_dispatched_task_destroy(&request->task);
    tutti_comm_state_release(request->task.comm);
    free(request);
}

/* Needs the engine's lock. */
static void destroy_freed_requests(void)
{
    if (!freed_requests) return;

    for (tutti_request *request = atomic_exchange(&freed_requests, nullptr), *next; request; request = next) {
        next = request->next_freed;
        request->is_freed = true;
        if (!request->is_active) destroy_request(request);
    }
}

/* A long reduction's data passes through other ranks, and the native MPIs do not let it finish early either. */
static bool needs_all_ranks(const tutti_task *task)
{
    const tutti_collective_traits *traits = tutti_task_get_traits(task);
    if (!traits->may_run_ahead) return true;
    return traits->reduces && tutti_problem_get_total_bytes(&task->problem) > TUTTI_EAGER_BYTES;
}

/* Returns an upper bound of the memory that `task` takes while it runs. A paced call needs the links to itself. */
static size_t estimate_running_bytes(const tutti_task *task)
{
    const tutti_algorithm *algorithm = task->choice.algorithm;
    if (task->aggregation.slot_bytes > 0 || algorithm->is_paced) return MAX_RUNNING_BYTES;

    int rank_count = tutti_task_get_rank_count(task);
    bool has_block_per_rank = task->send.spans || task->send.stride || task->receive.spans || task->receive.stride;
    size_t bytes = 0;
    for (int rank = 0; rank < (has_block_per_rank ? rank_count : 1); rank++)
        bytes += tutti_blocks_get(&task->send, rank).bytes + tutti_blocks_get(&task->receive, rank).bytes;

    size_t encoding_factor = task->sum_method == TUTTI_PLAIN_SUM ? 1 : 4;
    size_t copy_count = algorithm->is_unaggregated ? 2 : MIN((size_t)rank_count, MAX_COPIES_PER_BYTE);
    bytes = MIN(bytes, MAX_RUNNING_BYTES) * encoding_factor * copy_count;
    return MAX(MIN(bytes, MAX_RUNNING_BYTES), MAX_RUNNING_BYTES / MAX_RUNNING_COUNT);
}

static void free_last_completion(void)
{
    if (last_completion != MPI_REQUEST_NULL) PMPI_Request_free(&last_completion);
}

/* Sends the message that completes the program's request with `tag`. A message that is too long makes the wait fail,
 * which Open MPI notices only in a synchronous send. The send is freed later, because once it has been made, the
 * program may enter MPI_Finalize while the progress thread is still here. */
static void send_completion(int tag, bool has_failed)
{
    static const char too_long[2];

    free_last_completion();
    size_t bytes = has_failed ? sizeof too_long : 0;
    int mpi_error = tutti_channel_send(tutti_context_get()->rank, tag, too_long, bytes, has_failed, &last_completion);
    if (mpi_error) tutti_abort_job(mpi_error, "completing a request failed with MPI error %d", mpi_error);
}

static void finish_request(tutti_operation *operation);

static void begin_request(tutti_request *request)
{
    TUTTI_ASSERT(tutti_lock_held && !request->is_active);
    tutti_dispatched_task_prepare(&request->task);
    request->task.operation.on_finished = finish_request;
    request->task.comm->running_bytes += request->reserved_bytes;
    request->is_active = true;
    tutti_operation_add(&request->task.operation);
}

static void begin_queued_requests(tutti_comm_state *comm)
{
    while (!STAILQ_EMPTY(&comm->queued_requests)) {
        tutti_request *oldest = STAILQ_FIRST(&comm->queued_requests);
        if (comm->running_bytes + oldest->reserved_bytes > MAX_RUNNING_BYTES) return;

        STAILQ_REMOVE_HEAD(&comm->queued_requests, link);
        begin_request(oldest);
    }
}

static void finish_request(tutti_operation *operation)
{
    tutti_request *request = (tutti_request *)operation;
    tutti_comm_state *comm = request->task.comm;
    bool has_failed = operation->error != MPI_SUCCESS;
    if (has_failed)
        tutti_failure_expect(comm, request->task.problem.collective,
                             request->is_persistent ? TUTTI_PERSISTENT : TUTTI_NONBLOCKING);
    else if (request->timestamps && request->timestamps->entry == request->entry_time)
        request->timestamps->exit = tutti_now();

    request->has_failed = has_failed;
    request->is_active = false;
    comm->running_bytes -= request->reserved_bytes;
    begin_queued_requests(comm);

    int tag = request->tag;
    if (!request->is_persistent || request->is_freed) destroy_request(request);
    send_completion(tag, has_failed);
}

/* Does what can be done at once, arranges for the rest, and releases the engine's lock. */
static void advance_and_unlock(void)
{
    destroy_freed_requests();
    tutti_engine_advance();
    if (tutti_async_operation_count > 0 && !tutti_async_progress_wake())
        tutti_abort_job(MPI_ERR_NO_MEM, "cannot start the progress thread");
    tutti_lock_release();
}

static uint64_t get_handle_key(MPI_Request handle)
{
    return (uint64_t)(uintptr_t)handle;
}

static tutti_request *find_persistent_request(MPI_Request handle, bool should_remove)
{
    pthread_mutex_lock(&persistent_lock);
    tutti_hash_entry *entry = tutti_hash_table_find(&persistent_requests, get_handle_key(handle));
    if (entry && should_remove) tutti_hash_table_remove(&persistent_requests, entry);
    pthread_mutex_unlock(&persistent_lock);
    return entry ? TUTTI_CONTAINER_OF(entry, tutti_request, entry) : nullptr;
}

/* An older entry with the same handle is one whose handle the native MPI has freed. */
static void add_persistent_request(tutti_request *request)
{
    tutti_request_forget(request->handle);

    request->entry.key = get_handle_key(request->handle);
    pthread_mutex_lock(&persistent_lock);
    tutti_hash_table_insert(&persistent_requests, &request->entry);
    pthread_mutex_unlock(&persistent_lock);
    tutti_persistent_request_count++;
}

/* Returns an MPI error code. */
static int create_handle(tutti_request *request)
{
    static char ignored_byte; /* only a message that is too long has any */

    request->tag = allocate_tag();
    auto create_receive = request->is_persistent ? PMPI_Recv_init : PMPI_Irecv;
    return create_receive(&ignored_byte, 1, MPI_BYTE, tutti_context_get()->rank, request->tag, tutti_channel_get_comm(),
                          &request->handle);
}

int tutti_request_create(tutti_task *task, tutti_form form, tutti_call_timestamps *timestamps, MPI_Request *handle)
{
    tutti_request *request = malloc(sizeof *request);
    if (!request) {
        tutti_dispatched_task_destroy(task);
        return MPI_ERR_NO_MEM;
    }

    *request = (tutti_request){*task, .timestamps = timestamps, .is_persistent = form == TUTTI_PERSISTENT};
    bool is_queued = !request->is_persistent && !task->native && needs_all_ranks(task);
    if (is_queued) request->reserved_bytes = estimate_running_bytes(task);
    if (timestamps) request->entry_time = timestamps->entry;
    if (request->is_persistent) request->task.call_number = tutti_hash_mix(task->call_number);
    task->comm->reference_count++;

    tutti_lock_acquire();
    int mpi_error = create_handle(request);
    *handle = mpi_error ? MPI_REQUEST_NULL : request->handle;
    if (mpi_error) {
        destroy_request(request);
    } else if (request->is_persistent) {
        add_persistent_request(request);
    } else if (is_queued) {
        STAILQ_INSERT_TAIL(&task->comm->queued_requests, request, link);
        begin_queued_requests(task->comm);
    } else {
        begin_request(request);
    }
    advance_and_unlock();
    return mpi_error;
}

/* Open MPI frees a persistent request whose wait has failed, and reuses its handle. Returns whether `handle`, which has
 * just been started, is still the request's receive. That is so if it matches a message with the request's tag, and the
 * receive is then started again. */
static bool is_handle_current(const tutti_request *request, MPI_Request *handle)
{
    int rank = tutti_context_get()->rank;
    MPI_Request send;
    PMPI_Isend(nullptr, 0, MPI_BYTE, rank, request->tag, tutti_channel_get_comm(), &send);

    int is_unmatched = false, is_matched = false;
    while (!is_unmatched && !is_matched) {
        MPI_Status status;
        PMPI_Request_get_status(*handle, &is_matched, &status);
        PMPI_Iprobe(rank, request->tag, tutti_channel_get_comm(), &is_unmatched, MPI_STATUS_IGNORE);
        is_matched = is_matched && !is_unmatched && status.MPI_SOURCE == rank && status.MPI_TAG == request->tag;
    }

    if (is_matched) {
        PMPI_Wait(handle, MPI_STATUS_IGNORE);
        PMPI_Start(handle);
    } else {
        PMPI_Recv(nullptr, 0, MPI_BYTE, rank, request->tag, tutti_channel_get_comm(), MPI_STATUS_IGNORE);
    }
    PMPI_Wait(&send, MPI_STATUS_IGNORE);
    return is_matched;
}

static void start_persistent_request(MPI_Request *handle)
{
    tutti_request *request = find_persistent_request(*handle, false);
    if (!request) return;
    if (request->has_failed && !is_handle_current(request, handle)) {
        tutti_request_forget(*handle);
        return;
    }

    if (request->task.native) tutti_native_task_start(request->task.native);
    tutti_lock_acquire();
    request->task.call_number += TUTTI_NUMBERS_PER_CALL;
    begin_request(request);
    advance_and_unlock();
}

void tutti_requests_enter_start(void)
{
    start_depth++;
}

void tutti_requests_leave_start(int count, MPI_Request *handles)
{
    for (int i = 0; start_depth == 1 && i < count; i++) start_persistent_request(&handles[i]);
    start_depth--;
}

/* The engine frees requests of its own while it holds its lock, so this must not wait for that lock. */
void tutti_request_forget(MPI_Request handle)
{
    tutti_request *request = find_persistent_request(handle, true);
    if (!request) return;

    tutti_persistent_request_count--;
    request->next_freed = freed_requests;
    while (!atomic_compare_exchange_weak(&freed_requests, &request->next_freed, request)) continue;

    if (!tutti_lock_try_acquire_uncontended()) return;
    destroy_freed_requests();
    tutti_lock_release();
}

static void destroy_table_entry(tutti_hash_entry *entry)
{
    destroy_request(TUTTI_CONTAINER_OF(entry, tutti_request, entry));
}

void tutti_requests_end(void)
{
    tutti_failures_end();
    free_last_completion();
    destroy_freed_requests();
    tutti_hash_table_clear(&persistent_requests, destroy_table_entry);
    tutti_persistent_request_count = 0;

    free(free_tags);
    free_tags = nullptr;
    free_tag_count = 0;
    free_tag_capacity = 0;
}
