/* The one place that sees the entry to and the exit from every wrapped call. */
#include "profile/observer.h"

#include "profile/record.h"

_Thread_local const void *tutti_fortran_return_address [[gnu::tls_model("initial-exec")]];

/* MPI's file functions and the program's callbacks make MPI calls within MPI calls. */
static _Thread_local bool is_in_call [[gnu::tls_model("initial-exec")]];

static bool is_supervised, is_monitored;

/* Hang diagnosis is on by default, so it has a path of its own, which needs no stack frame. */
static bool is_only_monitored;

[[gnu::noinline]] static void enter_all_observers(tutti_mpi_call *call)
{
    if (call->function == TUTTI_MPI_INIT) is_supervised = tutti_supervision_attach();
    if (is_supervised) tutti_supervision_enter(call);
    if (is_monitored) tutti_progress_enter(call);
    if (tutti_peer_traffic) tutti_recording_enter(call);
    if (tutti_current_mode == TUTTI_REPORTING) tutti_timing_enter(call);
}

static void start_observers(void)
{
    is_monitored = tutti_progress_start();
    tutti_recording_start();
    is_only_monitored = is_monitored && !is_supervised && !tutti_peer_traffic && tutti_current_mode != TUTTI_REPORTING;
}

[[gnu::noinline]] static void leave_all_observers(tutti_mpi_call *call, int error)
{
    if (call->entry_time > 0) tutti_timing_leave(call);
    if (tutti_peer_traffic) tutti_recording_leave(call, error);
    if (is_monitored) tutti_progress_leave(call, error);
    if (call->function == TUTTI_MPI_INIT && !error) start_observers();
    if (is_supervised) tutti_supervision_leave(call);
}

void tutti_observer_enter(tutti_mpi_call *call)
{
    if (tutti_fortran_return_address) {
        call->return_address = tutti_fortran_return_address;
        tutti_fortran_return_address = nullptr;
    }

    /* The program's callbacks within MPI_Finalize count as outermost calls. */
    call->is_outermost = !is_in_call;
    is_in_call = call->function != TUTTI_MPI_FINALIZE;

    if (is_only_monitored)
        tutti_progress_enter(call);
    else
        enter_all_observers(call);
}

void tutti_observer_leave(tutti_mpi_call *call, int error)
{
    is_in_call = !call->is_outermost;
    if (is_only_monitored)
        tutti_progress_leave(call, error);
    else
        leave_all_observers(call, error);
}

/* Returns the arguments whose count and datatype are significant on this rank. */
static const tutti_buffer_arguments *get_significant_side(const tutti_mpi_call *call)
{
    tutti_mpi_function function = tutti_mpi_function_get_blocking_form(call->function);
    bool is_scatter = function == TUTTI_MPI_SCATTER || function == TUTTI_MPI_SCATTERV;
    if (is_scatter) return call->receive.buffer == MPI_IN_PLACE ? &call->send : &call->receive;

    bool has_send_count = call->send.count >= 0 || call->send.counts;
    return has_send_count && call->send.buffer != MPI_IN_PLACE ? &call->send : &call->receive;
}

uint64_t tutti_mpi_call_get_bytes(const tutti_mpi_call *call)
{
    bool is_in_root_group = call->root < 0 && call->root != TUTTI_NO_RANK; /* of an intercommunicator */
    const tutti_buffer_arguments *side = get_significant_side(call);
    if (is_in_root_group || side->count <= 0) return 0;

    MPI_Count type_bytes = 0;
    PMPI_Type_size_x(side->type, &type_bytes);
    return (uint64_t)call->partition_count * (uint64_t)side->count * (uint64_t)type_bytes;
}
