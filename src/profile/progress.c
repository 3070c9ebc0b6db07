/* Keeping this rank's tutti_rank_record up to date, for hang diagnosis. A call costs a few stores: there is no clock,
 * lock or system call. */
#include "comm/context.h"
#include "profile/observer.h"
#include "profile/rank_record.h"
#include "util/sidecar_client.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

/* Communicators are in a set-associative table. One that finds its set full is not tracked. */
constexpr int COMM_SET_BITS = 6;
constexpr int COMMS_PER_SET = 8;
constexpr int WORLD_INDEX = COMMS_PER_SET << COMM_SET_BITS;
static_assert(WORLD_INDEX + 1 == TUTTI_RECORDED_COMMS);

static tutti_rank_record *record;
static _Atomic uintptr_t comm_handles[WORLD_INDEX]; /* parallel to record->comms; 0 where free */

static _Thread_local tutti_thread_record *current_thread [[gnu::tls_model("initial-exec")]];
static pthread_key_t thread_key;
static void *(*get_python_thread_state)(void);

static int get_first_comm_index(MPI_Comm comm)
{
    return (int)(tutti_hash_fibonacci((uintptr_t)comm) >> (64 - COMM_SET_BITS)) * COMMS_PER_SET;
}

/* Returns null if `comm` is not tracked. */
static inline tutti_comm_record *find_comm(MPI_Comm comm)
{
    if (comm == MPI_COMM_WORLD) return &record->comms[WORLD_INDEX];
    if (comm == MPI_COMM_NULL || !comm) return nullptr;

    int first = get_first_comm_index(comm);
    for (int i = first; i < first + COMMS_PER_SET; i++)
        if (atomic_load_explicit(&comm_handles[i], memory_order_relaxed) == (uintptr_t)comm) return &record->comms[i];
    return nullptr;
}

/* The record stays until it is reused, because other members may still wait for this rank on `comm`. */
static void release_comm(MPI_Comm comm)
{
    tutti_comm_record *entry = find_comm(comm);
    ptrdiff_t index = entry ? entry - record->comms : WORLD_INDEX;
    if (index >= 0 && index < WORLD_INDEX) comm_handles[index] = 0;
}

/* Returns null if the set is full. */
static tutti_comm_record *claim_comm(MPI_Comm comm)
{
    int first = get_first_comm_index(comm);
    for (int i = first; i < first + COMMS_PER_SET; i++) {
        uintptr_t free_handle = 0;
        if (atomic_compare_exchange_strong(&comm_handles[i], &free_handle, (uintptr_t)comm)) return &record->comms[i];
    }
    return nullptr;
}

static tutti_comm_record describe_comm(MPI_Comm comm, uint64_t id, tutti_mpi_function constructor)
{
    tutti_comm_record entry = {.id = id, .constructor = constructor};
    PMPI_Comm_rank(comm, &entry.rank);
    PMPI_Comm_size(comm, &entry.rank_count);
    return entry;
}

/* Returns the rank in MPI_COMM_WORLD of rank 0 of `comm`. */
static int get_first_member(MPI_Comm comm)
{
    MPI_Group group, world_group;
    PMPI_Comm_group(comm, &group);
    PMPI_Comm_group(MPI_COMM_WORLD, &world_group);

    int world_rank = MPI_UNDEFINED;
    PMPI_Group_translate_ranks(group, 1, &(int){0}, world_group, &world_rank);
    PMPI_Group_free(&world_group);
    PMPI_Group_free(&group);
    return world_rank;
}

/* The id follows from the parent's id, the constructor's number on the parent, and the first member, which tells the
 * parts of a split apart. So the members agree on it without communication. */
static void track_new_comm(const tutti_mpi_call *call, const tutti_call_record *constructor)
{
    MPI_Comm comm = tutti_mpi_call_read_comm_pointer(call);
    release_comm(comm); /* the handle's previous owner may have been freed through PMPI */
    if (comm == MPI_COMM_NULL || !constructor || !constructor->collective_number) return;

    tutti_comm_record *entry = claim_comm(comm);
    if (!entry) return;

    uint64_t key[] = {constructor->comm_id, constructor->collective_number, (uint64_t)get_first_member(comm)};
    *entry = describe_comm(comm, XXH64(key, sizeof key, 0), call->function);
}

static void release_thread(void *thread)
{
    tutti_thread_record *entry = thread;
    entry->is_in_call = false;
    entry->is_claimed = false;
    current_thread = nullptr;
}

[[gnu::cold]] static tutti_thread_record *claim_thread(void)
{
    for (int i = 0; i < TUTTI_RECORDED_THREADS - 1; i++) {
        tutti_thread_record *thread = &record->threads[i];
        if (atomic_exchange(&thread->is_claimed, true)) continue;

        thread->python_thread_state = get_python_thread_state ? (uintptr_t)get_python_thread_state() : 0;
        pthread_setspecific(thread_key, thread);
        return thread;
    }
    return &record->threads[TUTTI_RECORDED_THREADS - 1];
}

static tutti_thread_record *get_thread(void)
{
    if (!current_thread) current_thread = claim_thread();
    return current_thread;
}

/* The count need only change, so the threads that share a record may lose increments. */
static void count_progress(tutti_thread_record *thread)
{
    uint64_t count = atomic_load_explicit(&thread->progress_count, memory_order_relaxed);
    atomic_store_explicit(&thread->progress_count, count + 1, memory_order_relaxed);
}

/* Returns whether all members of its communicator make `call` in the same order. Programs leave out a Gatherv or a
 * Scatterv in which they have nothing to exchange, so those do not count. */
static bool is_counted_collective(const tutti_mpi_call *call)
{
    if (call->kind == TUTTI_FUNCTION_MESSAGE || call->kind == TUTTI_FUNCTION_TEST) return false;
    return call->kind != TUTTI_FUNCTION_OTHER_CONSTRUCTOR && call->function != TUTTI_MPI_GATHERV &&
           call->function != TUTTI_MPI_SCATTERV;
}

static bool is_test(const tutti_mpi_call *call)
{
    return call->flag && call->kind != TUTTI_FUNCTION_WAIT;
}

/* Functions that call MPI are not inlined, so that the common path needs no stack frame. */
[[gnu::noinline]] static void record_requests(tutti_thread_record *thread, const tutti_mpi_call *call)
{
    int count = 0;
    for (int i = 0; i < call->request_count && count <= TUTTI_MAX_AWAITED_REQUESTS; i++) {
        MPI_Request request = tutti_mpi_call_get_request(call, i);
        if (request == MPI_REQUEST_NULL) continue;

        if (count < TUTTI_MAX_AWAITED_REQUESTS) thread->requests[count] = (uintptr_t)request;
        count++;
    }
    thread->request_count = count;
}

[[gnu::always_inline]] static inline void record_entry(tutti_thread_record *thread, const tutti_mpi_call *call)
{
    tutti_call_record *entry = &thread->call;
    entry->return_address = (uintptr_t)call->return_address;
    entry->destination = call->destination;
    entry->source = call->source;
    entry->root = call->root;
    entry->send_tag = call->send_tag;
    entry->receive_tag = call->receive_tag;
    entry->function = call->function;
    entry->has_comm = call->comm != MPI_COMM_NULL;
    entry->collective_number = 0;

    tutti_comm_record *comm = find_comm(call->comm);
    entry->comm_id = comm ? comm->id : TUTTI_UNKNOWN_COMM_ID;
    if (comm && is_counted_collective(call)) {
        uint64_t number = comm->collective_count + 1;
        comm->history[number % TUTTI_COLLECTIVE_HISTORY] = (tutti_collective_record){call->function, call->root};
        comm->collective_count = number;
        entry->collective_number = number;
    }

    thread->is_in_call = true;
    thread->request_count = 0;
    if (!is_test(call)) count_progress(thread);
    if (call->request && (call->kind == TUTTI_FUNCTION_WAIT || call->kind == TUTTI_FUNCTION_TEST))
        record_requests(thread, call);
}

/* The program's callbacks make further calls within MPI_Finalize, so it does not occupy the thread's record. */
[[gnu::noinline]] static void enter_rare_call(const tutti_mpi_call *call)
{
    tutti_thread_record *thread = get_thread();
    if (call->kind == TUTTI_FUNCTION_FREE) release_comm(tutti_mpi_call_read_comm_pointer(call));

    if (call->function == TUTTI_MPI_FINALIZE) {
        record->finalize_return_address = (uintptr_t)call->return_address;
        record->phase = TUTTI_PHASE_FINALIZING;
    } else if (call->is_outermost) {
        record_entry(thread, call);
    }
}

/* Returns false for a thread's first call, a nested call, MPI_Finalize, and calls that create or free communicators. */
static bool is_common_call(const tutti_mpi_call *call)
{
    return current_thread && call->is_outermost && !call->comm_pointer && call->function != TUTTI_MPI_FINALIZE;
}

void tutti_progress_enter(const tutti_mpi_call *call)
{
    if (is_common_call(call))
        record_entry(current_thread, call);
    else
        enter_rare_call(call);
}

/* `entry` is the record of `call`, or null if that is nested in another call. */
[[gnu::noinline]] static void record_new_request(const tutti_mpi_call *call, const tutti_call_record *entry)
{
    uint64_t handle = (uintptr_t)tutti_mpi_call_get_request(call, 0);
    tutti_request_record *request = &record->requests[tutti_request_record_get_index(handle)];
    request->handle = entry ? handle : 0;
    if (entry) request->call = *entry;
}

/* A test of null requests succeeds, but is no progress. */
[[gnu::always_inline]] static inline void record_success(tutti_thread_record *thread, const tutti_mpi_call *call)
{
    bool has_null_requests = call->request && call->is_outermost && thread->request_count == 0;
    if (is_test(call) && (!*call->flag || has_null_requests))
        thread->failed_test_count++;
    else
        count_progress(thread);

    thread->is_in_call = !call->is_outermost;
    if (call->mode != TUTTI_RETURNS_NO_REQUEST) record_new_request(call, call->is_outermost ? &thread->call : nullptr);
}

/* The other members may not have made a collective call that failed on this rank, so it does not count. */
static void record_failure(tutti_thread_record *thread, const tutti_mpi_call *call)
{
    count_progress(thread);
    if (!call->is_outermost) return;

    thread->is_in_call = false;
    tutti_comm_record *comm = find_comm(call->comm);
    if (comm && thread->call.collective_number) comm->collective_count = thread->call.collective_number - 1;
}

[[gnu::noinline]] static void leave_rare_call(const tutti_mpi_call *call, int error)
{
    tutti_thread_record *thread = get_thread();
    if (call->function == TUTTI_MPI_FINALIZE) {
        record->phase = TUTTI_PHASE_FINISHED;
        return;
    }
    if (error) {
        record_failure(thread, call);
        return;
    }

    record_success(thread, call);
    bool has_new_comm =
        call->comm_pointer && call->kind != TUTTI_FUNCTION_FREE && call->mode == TUTTI_RETURNS_NO_REQUEST;
    if (has_new_comm) track_new_comm(call, call->is_outermost ? &thread->call : nullptr);
}

void tutti_progress_leave(const tutti_mpi_call *call, int error)
{
    if (!error && is_common_call(call))
        record_success(current_thread, call);
    else
        leave_rare_call(call, error);
}

/* Returns null if this process has no monitor, or if another process has claimed it. */
static tutti_rank_record *map_record(void)
{
    int descriptor = tutti_sidecar_open(TUTTI_RANK_RECORD_VARIABLE);
    if (descriptor < 0) return nullptr;

    tutti_rank_record *mapping = MAP_FAILED;
    if (lseek(descriptor, 0, SEEK_END) == sizeof *mapping)
        mapping = mmap(nullptr, sizeof *mapping, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    close(descriptor);
    if (mapping == MAP_FAILED) return nullptr;

    int no_pid = 0;
    if (atomic_compare_exchange_strong(&mapping->pid, &no_pid, getpid())) return mapping;
    munmap(mapping, sizeof *mapping);
    return nullptr;
}

/* PyGILState_GetThisThreadState only reads a thread-local variable, and needs no GIL. */
static void detect_python(void)
{
    const unsigned long *version = dlsym(RTLD_DEFAULT, "Py_Version");
    if (version) {
        record->python_version = *version;
        record->python_code_type = (uintptr_t)dlsym(RTLD_DEFAULT, "PyCode_Type");
        get_python_thread_state = (void *(*)(void))dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    }
    dlerror(); /* clears the error of a failed lookup */
}

bool tutti_progress_start(void)
{
    static bool has_started; /* one wrapper of MPI_Init may lead to another */
    const tutti_context *world = tutti_context_get();
    if (has_started || !world || world->settings.hang_seconds <= 0) return record;
    has_started = true;

    /* A rank without a monitor still takes part in the broadcast. */
    record = pthread_key_create(&thread_key, release_thread) ? nullptr : map_record();
    tutti_monitor_endpoint endpoint = {};
    if (record && world->rank == 0) endpoint = record->endpoint;
    PMPI_Bcast(&endpoint, sizeof endpoint, MPI_BYTE, 0, world->channel);
    if (!record) return false;

    detect_python();
    record->endpoint = endpoint;
    record->wildcards = (tutti_wildcards){MPI_ANY_SOURCE, MPI_PROC_NULL, MPI_ANY_TAG};
    record->comms[WORLD_INDEX] = describe_comm(MPI_COMM_WORLD, TUTTI_WORLD_COMM_ID, TUTTI_MPI_INIT);
    get_thread()->call.function = TUTTI_MPI_INIT;
    record->phase = TUTTI_PHASE_RUNNING;
    return true;
}
