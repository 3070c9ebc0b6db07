/* The wrappers of the collectives. A call that tutti declines goes to the next definition of the same name, so a
 * profiler behind tutti still sees it. */
#include "pmpi/features.h"
#include "pmpi/init.h"
#include "pmpi/wrapper.h"

// clang-format off
#define C_WRAPPER(symbol, ID, NAME, FORM, WIDTH) \
    TUTTI_C_WRAPPER(symbol, ID, WIDTH, TUTTI_OF_##NAME, FORM) \
    { \
        if (TUTTI_##FORM == TUTTI_BLOCKING) tutti_start_if_hidden(TUTTI_##NAME, comm); \
        \
        int error; \
        TUTTI_DISPATCH(error, TUTTI_NEXT(symbol) TUTTI_C_ARGUMENTS(TUTTI_OF_##NAME, FORM), TUTTI_##NAME, TUTTI_##FORM, \
                    .has_large_counts = TUTTI_IS_##WIDTH, TUTTI_LIST(TUTTI_FIELD, TUTTI_OF_##NAME, FORM)); \
        return error; \
    }

/* `c_request` is set only if tutti has created the request. */
#define FORTRAN_FIELD(kind, name, field) .field = TUTTI_FROM_FORTRAN_##kind(name)
#define RETURN_REQUEST_BLOCKING (void)0
#define RETURN_REQUEST_NONBLOCKING if (c_request != MPI_REQUEST_NULL) *request = PMPI_Request_c2f(c_request)
#define RETURN_REQUEST_PERSISTENT RETURN_REQUEST_NONBLOCKING
#define FORTRAN_WRAPPER(SPELLINGS, name, ID, NAME, FORM) \
    TUTTI_FORTRAN_WRAPPER(SPELLINGS, name, ID, TUTTI_OF_##NAME, FORM) \
    { \
        constexpr bool is_blocking = TUTTI_##FORM == TUTTI_BLOCKING; \
        if (is_blocking && tutti_current_mode == TUTTI_UNSTARTED) \
            tutti_start_if_hidden(TUTTI_##NAME, PMPI_Comm_f2c(*comm)); \
        \
        MPI_Request c_request = MPI_REQUEST_NULL; \
        TUTTI_DISPATCH(*ierror, (next TUTTI_FORTRAN_ARGUMENTS(TUTTI_OF_##NAME, FORM), *ierror), TUTTI_##NAME, \
                    TUTTI_##FORM, .is_fortran = true, TUTTI_OF_##NAME(FORTRAN_FIELD), .info = MPI_INFO_NULL, \
                    .request = is_blocking ? nullptr : &c_request); \
        RETURN_REQUEST_##FORM; \
    }

/* Open MPI 4 has the persistent form as an extension. */
#if defined TUTTI_HAS_BCAST_INIT
#define C_INIT_WRAPPER(Name, NAME) C_WRAPPER(MPI_##Name##_init, NAME##_INIT, NAME, PERSISTENT, NARROW)
#define FORTRAN_INIT_WRAPPER(name, NAME) FORTRAN_WRAPPER(TUTTI_SPELLINGS, name##_init, NAME##_INIT, NAME, PERSISTENT)
#elif defined TUTTI_HAS_MPIX_BCAST_INIT
#define C_INIT_WRAPPER(Name, NAME) C_WRAPPER(MPIX_##Name##_init, NAME##_INIT, NAME, PERSISTENT, NARROW)
#define FORTRAN_INIT_WRAPPER(name, NAME) \
    FORTRAN_WRAPPER(TUTTI_EXTENSION_SPELLINGS, name##_init, NAME##_INIT, NAME, PERSISTENT)
#else
#define C_INIT_WRAPPER(...)
#define FORTRAN_INIT_WRAPPER(...)
#endif

#define NARROW_WRAPPERS(name, Name, NAME) \
    C_WRAPPER(MPI_##Name, NAME, NAME, BLOCKING, NARROW) \
    C_WRAPPER(MPI_I##name, I##NAME, NAME, NONBLOCKING, NARROW) \
    C_INIT_WRAPPER(Name, NAME)
#define WIDE_WRAPPERS(name, Name, NAME) \
    C_WRAPPER(MPI_##Name##_c, NAME, NAME, BLOCKING, WIDE) \
    C_WRAPPER(MPI_I##name##_c, I##NAME, NAME, NONBLOCKING, WIDE) \
    C_WRAPPER(MPI_##Name##_init_c, NAME##_INIT, NAME, PERSISTENT, WIDE)
#define FORTRAN_WRAPPERS(name, Name, NAME) \
    FORTRAN_WRAPPER(TUTTI_SPELLINGS, name, NAME, NAME, BLOCKING) \
    FORTRAN_WRAPPER(TUTTI_SPELLINGS, i##name, I##NAME, NAME, NONBLOCKING) \
    FORTRAN_INIT_WRAPPER(name, NAME)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): each MPI has its own parameter names
TUTTI_EACH_COLLECTIVE(NARROW_WRAPPERS)
TUTTI_IF_LARGE_COUNTS(TUTTI_WITH_BUFFERS(WIDE_WRAPPERS))
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

FORTRAN_WRAPPERS(barrier, Barrier, BARRIER)
#ifdef OPEN_MPI /* MPICH's bindings pass every call with a buffer to the C wrapper */
TUTTI_WITH_BUFFERS(FORTRAN_WRAPPERS)
#endif
// clang-format on
