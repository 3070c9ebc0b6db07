/* The wrappers that start and free persistent requests, some of which may be tutti's collectives. The PMPI names are
 * wrapped too: a profiler may intercept MPI_Start without knowing the call that created the request, and the Fortran
 * bindings call those names. */
#include "dispatch/request.h"
#include "pmpi/wrapper.h"

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name)
#define START_BODY(symbol, PARAMETERS, count, requests) \
    { \
        auto next = TUTTI_NEXT_OR(symbol, nullptr); \
        if (!tutti_persistent_request_count) return next(PARAMETERS(TUTTI_ARGUMENT)); \
        \
        tutti_requests_enter_start(); \
        int error = next(PARAMETERS(TUTTI_ARGUMENT)); \
        tutti_requests_leave_start(error ? 0 : count, requests); \
        return error; \
    }

#define BODY_OF_START(symbol) START_BODY(symbol, TUTTI_OF_START, 1, request)
#define BODY_OF_STARTALL(symbol) START_BODY(symbol, TUTTI_OF_STARTALL, count, requests)
#define BODY_OF_REQUEST_FREE(symbol) \
    { \
        if (tutti_persistent_request_count && request) tutti_request_forget(*request); \
        return TUTTI_NEXT_OR(symbol, nullptr)(request); \
    }

#define WRAPPERS(name, Name, NAME, KIND, BINDINGS, PARAMETERS, TAIL) \
    TUTTI_C_WRAPPER(MPI_##Name, NAME, NARROW, PARAMETERS, TAIL) BODY_OF_##NAME(MPI_##Name) \
    int PMPI_##Name(PARAMETERS(TUTTI_NARROW)) BODY_OF_##NAME(PMPI_##Name)

TUTTI_PERSISTENT_REQUEST_FUNCTIONS(WRAPPERS)
// NOLINTEND(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name)
// clang-format on
