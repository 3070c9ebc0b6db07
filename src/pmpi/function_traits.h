/* An enumerator, a name, a kind and a mode for each row of functions.h. The command uses them too, without MPI. */
#pragma once

#include "pmpi/functions.h"

#include <limits.h>
#include <stdint.h>

/* The value of a rank parameter that the function does not have. */
constexpr int TUTTI_NO_RANK = INT_MIN;

#define TUTTI_ENUMERATOR(name, Name, NAME, ...) TUTTI_MPI_##NAME,

typedef enum : uint16_t {
    TUTTI_MPI_NONE,
    TUTTI_MPI_INIT, /* also MPI_Init_thread */
    TUTTI_MPI_FINALIZE,
    TUTTI_ALL_FUNCTIONS(TUTTI_ENUMERATOR) TUTTI_MPI_FUNCTION_COUNT
} tutti_mpi_function;

typedef enum : uint8_t {
    TUTTI_FUNCTION_LIFECYCLE,
    TUTTI_FUNCTION_COLLECTIVE, /* one that tutti serves */
    TUTTI_FUNCTION_NEIGHBOR_COLLECTIVE,
    TUTTI_FUNCTION_MESSAGE,
    TUTTI_FUNCTION_START,
    TUTTI_FUNCTION_WAIT,
    TUTTI_FUNCTION_TEST,
    TUTTI_FUNCTION_FREE,
    TUTTI_FUNCTION_CONSTRUCTOR, /* blocking, and collective over the parent communicator */
    TUTTI_FUNCTION_OTHER_CONSTRUCTOR,
    TUTTI_FUNCTION_ONE_SIDED,
    TUTTI_FUNCTION_FILE_ACCESS,
} tutti_function_kind;

/* Whether a function returns no request, an active request or an inactive one. */
typedef enum : uint8_t {
    TUTTI_RETURNS_NO_REQUEST,
    TUTTI_RETURNS_ACTIVE_REQUEST,
    TUTTI_RETURNS_PERSISTENT_REQUEST,
} tutti_function_mode;

#define TUTTI_MODE_OF_BLOCKING TUTTI_RETURNS_NO_REQUEST
#define TUTTI_MODE_OF_WITH_STATUS TUTTI_RETURNS_NO_REQUEST
#define TUTTI_MODE_OF_NONBLOCKING TUTTI_RETURNS_ACTIVE_REQUEST
#define TUTTI_MODE_OF_PERSISTENT TUTTI_RETURNS_PERSISTENT_REQUEST
#define TUTTI_MODE_OF_PERSISTENT_WITHOUT_INFO TUTTI_RETURNS_PERSISTENT_REQUEST

typedef struct {
    const char *name;
    tutti_function_kind kind;
    tutti_function_mode mode;
} tutti_function_traits;

#define TUTTI_TRAITS(name, Name, NAME, KIND, BINDINGS, PARAMETERS, TAIL)                                               \
    {"MPI_" #Name, TUTTI_FUNCTION_##KIND, TUTTI_MODE_OF_##TAIL},

static inline const tutti_function_traits *tutti_mpi_function_get_traits(tutti_mpi_function function)
{
    static const tutti_function_traits traits[TUTTI_MPI_FUNCTION_COUNT] = {
        {.name = "no call"}, {.name = "MPI_Init"}, {.name = "MPI_Finalize"}, TUTTI_ALL_FUNCTIONS(TUTTI_TRAITS)};
    return &traits[function];
}

/* Returns TUTTI_MPI_BCAST for TUTTI_MPI_IBCAST and TUTTI_MPI_BCAST_INIT, and likewise for every collective, whose three
 * rows are adjacent. Returns any other function itself. */
static inline tutti_mpi_function tutti_mpi_function_get_blocking_form(tutti_mpi_function function)
{
    const tutti_function_traits *traits = tutti_mpi_function_get_traits(function);
    bool is_collective =
        traits->kind >= TUTTI_FUNCTION_COLLECTIVE && traits->kind <= TUTTI_FUNCTION_NEIGHBOR_COLLECTIVE;
    return is_collective ? function - traits->mode : function;
}
