/* Timing the outermost calls for the report. */
#include "profile/observer.h"
#include "report/report.h"
#include "report/report_times.h"

[[gnu::constructor]] static void announce_timing(void)
{
    tutti_timing_loaded = true;
}

/* Zero unless this thread's last timed call was a test or a non-blocking probe. */
static _Thread_local double last_test_end_time [[gnu::tls_model("initial-exec")]];

/* Returns the report's row for `function`, or TUTTI_CALL_KINDS if it is not timed. */
static tutti_call_kind get_call_kind(tutti_mpi_function function)
{
    const tutti_function_traits *traits = tutti_mpi_function_get_traits(function);
    if (traits->mode == TUTTI_RETURNS_PERSISTENT_REQUEST) return TUTTI_CALL_KINDS;

    bool is_nonblocking = traits->mode == TUTTI_RETURNS_ACTIVE_REQUEST;
    switch (traits->kind) {
    case TUTTI_FUNCTION_COLLECTIVE: return is_nonblocking ? TUTTI_CALLS_STARTING : TUTTI_CALLS_COLLECTIVES;
    case TUTTI_FUNCTION_NEIGHBOR_COLLECTIVE:
        return is_nonblocking ? TUTTI_CALLS_STARTING : TUTTI_CALLS_OTHER_COLLECTIVES;
    case TUTTI_FUNCTION_MESSAGE: return is_nonblocking ? TUTTI_CALLS_STARTING : TUTTI_CALLS_MESSAGES;
    case TUTTI_FUNCTION_START: return TUTTI_CALLS_STARTING;
    case TUTTI_FUNCTION_WAIT:
    case TUTTI_FUNCTION_TEST: return TUTTI_CALLS_WAITING;
    case TUTTI_FUNCTION_CONSTRUCTOR:
    case TUTTI_FUNCTION_OTHER_CONSTRUCTOR: return TUTTI_CALLS_COMMUNICATORS;
    case TUTTI_FUNCTION_ONE_SIDED: return TUTTI_CALLS_ONE_SIDED;
    case TUTTI_FUNCTION_FILE_ACCESS: return TUTTI_CALLS_FILES;
    default: return TUTTI_CALL_KINDS;
    }
}

void tutti_timing_enter(tutti_mpi_call *call)
{
    if (!call->is_outermost || !tutti_times_is_running()) return;
    if (get_call_kind(call->function) != TUTTI_CALL_KINDS) call->entry_time = tutti_report_begin_call();
}

void tutti_timing_leave(const tutti_mpi_call *call)
{
    const tutti_function_traits *traits = tutti_mpi_function_get_traits(call->function);
    tutti_timed_call timed_call = {.kind = get_call_kind(call->function),
                                   .name = traits->name,
                                   .return_address = call->return_address,
                                   .start_time = call->entry_time,
                                   .end_time = tutti_now()};

    /* A tight loop of tests is one wait. Its gaps would otherwise look like computation, and the rank like a late one.
     */
    constexpr double MAX_POLLING_GAP_SECONDS = 2e-6;
    bool is_test = traits->kind == TUTTI_FUNCTION_TEST;
    if (is_test && call->entry_time - last_test_end_time < MAX_POLLING_GAP_SECONDS)
        timed_call.start_time = last_test_end_time;
    last_test_end_time = is_test ? timed_call.end_time : 0;

    tutti_report_add_call(&timed_call);
}
