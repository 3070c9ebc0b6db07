/* The collectives of tutti/tutti.h. */
#include "collectives/signatures.h"
#include "dispatch/dispatch.h"
#include "dispatch/request.h"

#include <tutti/tutti.h>

#define DEFINE(function, native_function, NAME, FORM)                                                                  \
    int function(TUTTI_AS_##FORM(NAME, TUTTI_NARROW))                                                                  \
    {                                                                                                                  \
        int error;                                                                                                     \
        TUTTI_DISPATCH(error, native_function(TUTTI_AS_##FORM(NAME, TUTTI_ARGUMENT)), TUTTI_##NAME, TUTTI_##FORM,      \
                       TUTTI_AS_##FORM(NAME, TUTTI_FIELD));                                                            \
        return error;                                                                                                  \
    }
#define BLOCKING(name, Name, NAME) DEFINE(tutti_##name, PMPI_##Name, NAME, BLOCKING)
#define NONBLOCKING(name, Name, NAME) DEFINE(tutti_i##name, PMPI_I##name, NAME, NONBLOCKING)

/* Weak, so that the library also loads with a release of the native MPI that names them otherwise. */
#define PERSISTENT(name, Name, NAME)                                                                                   \
    extern __typeof__(TUTTI_NATIVE_INIT(Name)) TUTTI_NATIVE_INIT(Name) __attribute__((weak));                          \
    DEFINE(tutti_##name##_init, TUTTI_NATIVE_INIT(Name), NAME, PERSISTENT)

TUTTI_EACH_COLLECTIVE(BLOCKING)
TUTTI_EACH_COLLECTIVE(NONBLOCKING)
#ifdef TUTTI_NATIVE_INIT
TUTTI_EACH_COLLECTIVE(PERSISTENT)
#endif

int tutti_request_start(MPI_Request *request)
{
    tutti_requests_enter_start();
    int error = PMPI_Start(request);
    tutti_requests_leave_start(error ? 0 : 1, request);
    return error;
}

int tutti_request_free(MPI_Request *request)
{
    if (request && tutti_persistent_request_count) tutti_request_forget(*request);
    return PMPI_Request_free(request);
}
