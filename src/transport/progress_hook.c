/* Open MPI has opal_progress_register, and MPICH since 4.3 has MPIX_Async_start. They are looked up at run time,
 * because a program may run on another MPI of the same ABI than tutti was built for. */
#include "transport/progress_hook.h"

#include "transport/quirks.h"

#include <dlfcn.h>

/* MPICH's constants, which older headers lack. They hold only in MPICH's own ABI. */
constexpr int ASYNC_NOPROGRESS = 0;
constexpr int ASYNC_DONE = 1;
constexpr int STREAM_NULL = 0x3c000000;
constexpr bool HAS_MPICH_HANDLES = _Generic((MPI_Request)0, int: true, default: false);

typedef int registration_function(int (*function)(void));
typedef int async_start_function(int (*poll)(void *task), void *state, int stream);
typedef int completion_test_function(MPI_Request request);

static tutti_hook_function *callback;
static bool is_armed;

/* Only one family's functions are set. */
static registration_function *register_callback, *unregister_callback;
static async_start_function *start_async_task;
static completion_test_function *is_request_complete;

static int on_open_mpi_progress(void)
{
    callback();
    return 0;
}

static int on_mpich_progress([[maybe_unused]] void *task)
{
    is_armed = callback();
    return is_armed ? ASYNC_NOPROGRESS : ASYNC_DONE;
}

/* With MPI_THREAD_MULTIPLE, MPICH calls the function under locks that its sends and receives would take again. */
bool tutti_hook_open(tutti_hook_function *function, int thread_level)
{
    if (tutti_quirks_get()->is_open_mpi) {
        register_callback = (registration_function *)dlsym(RTLD_DEFAULT, "opal_progress_register");
        unregister_callback = (registration_function *)dlsym(RTLD_DEFAULT, "opal_progress_unregister");
        if (register_callback && unregister_callback) callback = function;
    } else if (HAS_MPICH_HANDLES) {
        start_async_task = (async_start_function *)dlsym(RTLD_DEFAULT, "PMPIX_Async_start");
        is_request_complete = (completion_test_function *)dlsym(RTLD_DEFAULT, "PMPIX_Request_is_complete");
        if (start_async_task && is_request_complete && thread_level != MPI_THREAD_MULTIPLE) callback = function;
    }
    return callback;
}

/* Open MPI's callback stays registered, because an idle one costs less than changing its list in each call. */
void tutti_hook_arm(void)
{
    if (!callback || is_armed) return;

    if (register_callback)
        is_armed = register_callback(on_open_mpi_progress) == 0;
    else
        is_armed = start_async_task(on_mpich_progress, nullptr, STREAM_NULL) == MPI_SUCCESS;
}

bool tutti_hook_may_test(MPI_Request request)
{
    return !is_request_complete || is_request_complete(request);
}

/* MPICH has nothing to unregister: MPI_Finalize calls the function until it returns false. */
void tutti_hook_close(void)
{
    if (!unregister_callback) return;

    if (is_armed) unregister_callback(on_open_mpi_progress);
    is_armed = false;
}
