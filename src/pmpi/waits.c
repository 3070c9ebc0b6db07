/* The wrappers of the waits in which the native MPI could not report a pending collective's error, or not advance it.
 */
#include "dispatch/error_forwarding.h"
#include "engine/async_progress.h"
#include "pmpi/wrapper.h"
#include "transport/quirks.h"

// NOLINTBEGIN(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name)
#ifdef OPEN_MPI

/* With threads, Open MPI's Waitall never returns if one of its requests has failed before the call. Testall does. */
TUTTI_C_WRAPPER(MPI_Waitall, WAITALL, NARROW, TUTTI_OF_WAITALL, BLOCKING)
{
    while (tutti_failure_is_possible()) {
        int is_complete = false;
        int error = PMPI_Testall(count, requests, &is_complete, status);
        if (is_complete || error) return error;
    }
    return TUTTI_NEXT(MPI_Waitall)(count, requests, status);
}

/* All of Open MPI's Fortran bindings call this function. */
void ompi_testall_f(TUTTI_OF_TESTALL(TUTTI_BY_REFERENCE), MPI_Fint *ierror);

TUTTI_FORTRAN_WRAPPER(TUTTI_SPELLINGS, waitall, WAITALL, TUTTI_OF_WAITALL, BLOCKING)
{
    while (tutti_failure_is_possible()) {
        MPI_Fint is_complete = false;
        TUTTI_NEXT_OR(ompi_testall_f, nullptr)(count, requests, &is_complete, status, ierror);
        if (is_complete || *ierror) return;
    }
    next(count, requests, status, ierror);
}

#else

/* With threads, MPICH's error handlers may not call MPI, so these wrappers pass the error on. */
[[gnu::constructor]] static void announce_wrappers(void)
{
    tutti_waits_are_wrapped = true;
}

/* Threads only read the variable, since it stays zero under MPI_THREAD_MULTIPLE. */
static void clear_handled_error(void)
{
    if (tutti_handled_error) tutti_handled_error = MPI_SUCCESS;
}

static int restore_error(int error)
{
    if (error) tutti_failure_forward(error);
    return error ? error : tutti_handled_error;
}

// clang-format off
#define TEST_WRAPPERS(name, Name, NAME, KIND, BINDINGS, PARAMETERS, TAIL) \
    TUTTI_C_WRAPPER(MPI_##Name, NAME, NARROW, PARAMETERS, TAIL) \
    { \
        clear_handled_error(); \
        tutti_async_progress_poll(); \
        return restore_error(TUTTI_NEXT(MPI_##Name)(PARAMETERS(TUTTI_ARGUMENT))); \
    } \
    TUTTI_FORTRAN_WRAPPER(TUTTI_SPELLINGS, name, NAME, PARAMETERS, TAIL) \
    { \
        clear_handled_error(); \
        tutti_async_progress_poll(); \
        next(PARAMETERS(TUTTI_ARGUMENT), ierror); \
        *ierror = restore_error(*ierror); \
    }

TUTTI_TEST_FUNCTIONS(TEST_WRAPPERS)

/* Under the standard ABI, the native MPI may be Open MPI, whose Waitall has the fault above. */
static bool must_poll(void)
{
    return tutti_async_progress_poll() || (tutti_failure_is_possible() && tutti_quirks_get()->is_open_mpi);
}

/* While tutti needs polling, a wait repeats the matching test, which sets `*flag`. Waitsome has its own `flag`. */
#define LOCAL_FLAG int *flag = &(int){false}
#define WAIT_WRAPPERS(name, Name, NAME, test, Test, TEST, declare_flag) \
    TUTTI_C_WRAPPER(MPI_##Name, NAME, NARROW, TUTTI_OF_##NAME, BLOCKING) \
    { \
        declare_flag; \
        clear_handled_error(); \
        while (must_poll()) { \
            int error = PMPI_##Test(TUTTI_OF_##TEST(TUTTI_ARGUMENT)); \
            if (error || *flag) return restore_error(error); \
        } \
        return restore_error(TUTTI_NEXT(MPI_##Name)(TUTTI_OF_##NAME(TUTTI_ARGUMENT))); \
    } \
    fortran_##test##_function mpi_##test##_f08_; \
    TUTTI_FORTRAN_WRAPPER(TUTTI_SPELLINGS, name, NAME, TUTTI_OF_##NAME, BLOCKING) \
    { \
        declare_flag; \
        bool has_returned = false; \
        clear_handled_error(); \
        while (!has_returned && must_poll()) { \
            TUTTI_NEXT_OR(mpi_##test##_f08_, nullptr)(TUTTI_OF_##TEST(TUTTI_ARGUMENT), ierror); \
            has_returned = *ierror || *flag; \
        } \
        if (!has_returned) next(TUTTI_OF_##NAME(TUTTI_ARGUMENT), ierror); \
        *ierror = restore_error(*ierror); \
    }

WAIT_WRAPPERS(wait, Wait, WAIT, test, Test, TEST, LOCAL_FLAG)
WAIT_WRAPPERS(waitall, Waitall, WAITALL, testall, Testall, TESTALL, LOCAL_FLAG)
WAIT_WRAPPERS(waitany, Waitany, WAITANY, testany, Testany, TESTANY, LOCAL_FLAG)
WAIT_WRAPPERS(waitsome, Waitsome, WAITSOME, testsome, Testsome, TESTSOME, (void)0)
// clang-format on

#endif
// NOLINTEND(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name)
