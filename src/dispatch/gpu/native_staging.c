/* Download, the native call with shifted buffer addresses, upload. */
#include "dispatch/gpu/native_staging.h"

#include "collectives/signatures.h"
#include "comm/context.h"
#include "dispatch/error_forwarding.h"
#include "dispatch/gpu/staging.h"
#include "dispatch/request.h"
#include "engine/async_progress.h"
#include "transport/abort.h"
#include "transport/quirks.h"

#include <stdlib.h>

typedef struct tutti_native_task {
    tutti_pending_request watch; /* of `request` */
    tutti_staging *staging;
    MPI_Request request;
    MPI_Datatype *types; /* the C handles of an Alltoallw from Fortran */
    enum { STARTING, ORDERING, DOWNLOADING, STARTED, WATCHED, UPLOADING } phase;
    bool is_persistent;
    int error;
} native_task;

/* Open MPI itself stages only some blocking reductions; in the others its operators access device memory and crash. */
bool tutti_native_needs_staging(const tutti_call *call)
{
    const tutti_gpu_support *gpu = &tutti_context_get()->gpu;
    bool reduces_on_cpu = tutti_collectives[call->collective].reduces && !gpu->offloads_reductions;
    if (reduces_on_cpu && tutti_quirks_get()->is_open_mpi) return true;
    return !gpu->is_native_aware;
}

/* Calling the native MPI with the fields of a tutti_call. */

#define NARROW_FIELD(kind, name, field) (TUTTI_C_##kind(int, int)) call->field
#define WIDE_FIELD(kind, name, field) (TUTTI_C_##kind(MPI_Count, MPI_Aint)) call->field
#define CALL_IF(function, NAME, FORM, field)                                                                           \
    if (call->collective == TUTTI_##NAME && call->form == TUTTI_##FORM) return function(TUTTI_AS_##FORM(NAME, field));

#ifdef TUTTI_NATIVE_INIT
#define DECLARE_WEAK(name, Name, NAME)                                                                                 \
    extern typeof(TUTTI_NATIVE_INIT(Name)) TUTTI_NATIVE_INIT(Name) __attribute__((weak));
#define CALL_PERSISTENT(Name, NAME) CALL_IF(TUTTI_NATIVE_INIT(Name), NAME, PERSISTENT, NARROW_FIELD)
TUTTI_WITH_BUFFERS(DECLARE_WEAK)
#else
#define CALL_PERSISTENT(Name, NAME)
#endif

// clang-format off
#define CALL_NARROW(name, Name, NAME) \
    CALL_IF(PMPI_##Name, NAME, BLOCKING, NARROW_FIELD) \
    CALL_IF(PMPI_I##name, NAME, NONBLOCKING, NARROW_FIELD) \
    CALL_PERSISTENT(Name, NAME)
#define CALL_WIDE(name, Name, NAME) \
    CALL_IF(PMPI_##Name##_c, NAME, BLOCKING, WIDE_FIELD) \
    CALL_IF(PMPI_I##name##_c, NAME, NONBLOCKING, WIDE_FIELD) \
    CALL_IF(PMPI_##Name##_init_c, NAME, PERSISTENT, WIDE_FIELD)
// clang-format on

static int call_native(const tutti_call *call)
{
#if MPI_VERSION >= 4
    if (call->has_large_counts) {
        TUTTI_WITH_BUFFERS(CALL_WIDE)
    }
#endif
    TUTTI_WITH_BUFFERS(CALL_NARROW)
    return MPI_ERR_INTERN;
}

static bool convert_fortran_types(native_task *native, tutti_call *call, const tutti_footprint *footprint)
{
    const tutti_operand *operands[] = {&footprint->send, &footprint->receive};
    tutti_buffer_arguments *sides[] = {&call->send, &call->receive};
    int peer_count = footprint->receive.block_count;
    native->types = tutti_allocate(peer_count, TUTTI_SIDES * sizeof(MPI_Datatype));
    for (int side = 0; native->types && side < TUTTI_SIDES; side++) {
        MPI_Datatype *types = native->types + side * peer_count;
        for (int peer = 0; peer < MIN(operands[side]->block_count, peer_count); peer++)
            types[peer] = tutti_buffer_get_type(call, sides[side], peer);
        sides[side]->types = types;
    }
    return native->types;
}

static bool redirect_to_mirrors(native_task *native, tutti_call *call, const tutti_footprint *footprint)
{
    tutti_lock_acquire();
    bool has_mirrors = tutti_staging_create_mirrors(native->staging);
    tutti_lock_release();

    tutti_buffer_arguments *sides[] = {&call->send, &call->receive};
    for (int side = 0; side < TUTTI_SIDES; side++)
        if (sides[side]->buffer != MPI_IN_PLACE)
            sides[side]->buffer =
                tutti_address_add(sides[side]->buffer, tutti_staging_get_offset(native->staging, side));

    bool has_fortran_types = call->is_fortran && call->collective == TUTTI_ALLTOALLW;
    return has_mirrors && (!has_fortran_types || convert_fortran_types(native, call, footprint));
}

/* Waiting for copies. They are operations, so that all others advance meanwhile. */

static void record_error(native_task *native, int error)
{
    if (!native->error) native->error = error;
}

static bool poll_downloads(native_task *native)
{
    tutti_staging *staging = native->staging;
    if (native->phase == STARTING) {
        tutti_staging_begin(staging);
        native->phase = ORDERING;
    }
    if (native->phase == ORDERING) {
        if (!tutti_staging_is_ordered(staging)) return false;
        tutti_staging_start_mirrors(staging);
        native->phase = DOWNLOADING;
    }

    tutti_mirrors_advance(&staging->mirrors);
    record_error(native, tutti_staging_end(staging));
    return native->error || tutti_mirrors_are_downloaded(&staging->mirrors);
}

static bool poll_uploads(native_task *native)
{
    if (!tutti_staging_finish(native->staging)) return false;
    record_error(native, tutti_staging_end(native->staging));
    return true;
}

typedef struct {
    tutti_operation operation;
    native_task *native;
    bool (*poll)(native_task *native);
} copy_wait;

static tutti_stage_status poll_copies(tutti_operation *operation)
{
    copy_wait *wait = (copy_wait *)operation;
    return wait->poll(wait->native) ? TUTTI_STAGE_NONE : TUTTI_STAGE_PENDING;
}

static void wait_for_copies(native_task *native, bool (*poll)(native_task *native))
{
    copy_wait wait = {.operation.next_stage = poll_copies, .native = native, .poll = poll};
    tutti_operation_run(&wait.operation);
}

static void download_buffers(native_task *native)
{
    native->phase = STARTING;
    native->error = MPI_SUCCESS;
    wait_for_copies(native, poll_downloads);
    native->phase = STARTED;
}

/* Requests. */

void tutti_native_task_start(native_task *native)
{
    download_buffers(native);
    if (!native->error) native->error = PMPI_Start(&native->request);
}

static void on_native_completion(tutti_pending_request *watch, int error)
{
    native_task *native = (native_task *)watch;
    native->phase = UPLOADING;
    if (error) native->request = MPI_REQUEST_NULL; /* Open MPI frees even a persistent one that has failed */
    record_error(native, error);
}

tutti_stage_status tutti_native_task_next_stage(tutti_operation *operation)
{
    native_task *native = ((tutti_task *)operation)->native;
    if (native->phase == STARTED && !native->error) {
        native->watch.on_complete = on_native_completion;
        if (!tutti_request_set_add(&native->watch, native->request))
            tutti_abort_job(MPI_ERR_NO_MEM, "out of memory for a request");
        native->phase = WATCHED;
    }
    if (native->phase == WATCHED || (native->phase == UPLOADING && !poll_uploads(native))) return TUTTI_STAGE_PENDING;

    operation->error = native->error;
    return TUTTI_STAGE_NONE;
}

void tutti_native_task_free(native_task *native)
{
    if (!native) return;
    if (native->is_persistent && native->request != MPI_REQUEST_NULL) PMPI_Request_free(&native->request);
    tutti_staging_destroy(native->staging);
    free(native->types);
    free(native);
}

/* After a truncation the native MPI has written what fits, so the results are uploaded after any error that it returns.
 */
int tutti_native_call_staged(const tutti_call *call, tutti_comm_state *comm, const tutti_footprint *footprint,
                             bool *is_reported)
{
    if (call->form != TUTTI_BLOCKING && tutti_async_progress_needs_polling() && !tutti_waits_are_wrapped)
        return MPI_ERR_UNSUPPORTED_OPERATION;

    native_task *native = malloc(sizeof *native);
    if (!native) return MPI_ERR_NO_MEM;
    *native = (native_task){.staging = tutti_staging_create(call, footprint),
                            .request = MPI_REQUEST_NULL,
                            .is_persistent = call->form == TUTTI_PERSISTENT};

    tutti_call staged = *call;
    staged.request = call->request ? &native->request : nullptr;
    if (!native->staging || !redirect_to_mirrors(native, &staged, footprint)) native->error = MPI_ERR_NO_MEM;
    if (!native->error && !native->is_persistent) download_buffers(native);
    if (!native->error) {
        native->error = call_native(&staged);
        *is_reported = native->error != MPI_SUCCESS;
        if (call->form == TUTTI_BLOCKING) wait_for_copies(native, poll_uploads);
    }

    int error = native->error;
    if (!error && call->form != TUTTI_BLOCKING) {
        if (comm->is_unsupported) comm = tutti_comm_state_get(MPI_COMM_WORLD);
        tutti_task task = {
            .comm = comm, .group = comm->group, .problem.collective = call->collective, .native = native};
        return tutti_request_create(&task, call->form, nullptr, call->request);
    }
    tutti_lock_acquire();
    tutti_native_task_free(native);
    tutti_lock_release();
    return error;
}
