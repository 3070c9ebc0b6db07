/* The wrappers of the calls that create a communicator from all ranks of another, and of those that free one. The
 * constructors derive the new communicator's id, so that even its first collective needs no exchange. */
#include "comm/comm_state.h"
#include "dispatch/dispatch.h"
#include "pmpi/wrapper.h"

static void derive_id(MPI_Comm parent, MPI_Comm child)
{
    if (tutti_current_mode >= TUTTI_ACTIVE) tutti_comm_state_derive(parent, child);
}

static bool should_reorder(int reorder, MPI_Comm parent)
{
    return reorder && tutti_has_observer() && tutti_reorder_is_enabled(parent);
}

static void reorder_from_fortran(MPI_Fint *handle, MPI_Info info)
{
    MPI_Comm comm = PMPI_Comm_f2c(*handle);
    tutti_reorder_topology(&comm, info);
    *handle = PMPI_Comm_c2f(comm);
}

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name)
#define CONSTRUCTOR_WRAPPERS(name, Name, NAME, KIND, BINDINGS, PARAMETERS, TAIL) \
    TUTTI_C_WRAPPER(MPI_##Name, NAME, NARROW, PARAMETERS, TAIL) \
    { \
        int error = TUTTI_NEXT(MPI_##Name) TUTTI_C_ARGUMENTS(PARAMETERS, TAIL); \
        if (!error) derive_id(comm, *new_comm); \
        return error; \
    } \
    TUTTI_FORTRAN_WRAPPER(TUTTI_SPELLINGS, name, NAME, PARAMETERS, TAIL) \
    { \
        next TUTTI_FORTRAN_ARGUMENTS(PARAMETERS, TAIL); \
        if (!*ierror) derive_id(PMPI_Comm_f2c(*comm), PMPI_Comm_f2c(*new_comm)); \
    }

TUTTI_CONSTRUCTOR_FUNCTIONS(CONSTRUCTOR_WRAPPERS)

/* Where tutti reorders, the native MPI is told not to. INFO_OF_NAME selects the constructor's `info`, if it has one. */
#define INFO_OF_CART_CREATE(info) MPI_INFO_NULL
#define INFO_OF_DIST_GRAPH_CREATE(info) info
#define INFO_OF_DIST_GRAPH_CREATE_ADJACENT(info) info
#define REORDERING_WRAPPERS(name, Name, NAME, KIND, BINDINGS, PARAMETERS, TAIL) \
    TUTTI_C_WRAPPER(MPI_##Name, NAME, NARROW, PARAMETERS, TAIL) \
    { \
        bool reorders = should_reorder(reorder, comm); \
        if (reorders) reorder = false; \
        \
        int error = TUTTI_NEXT(MPI_##Name) TUTTI_C_ARGUMENTS(PARAMETERS, TAIL); \
        if (error) return error; \
        \
        derive_id(comm, *new_comm); \
        if (reorders) tutti_reorder_topology(new_comm, INFO_OF_##NAME(info)); \
        return MPI_SUCCESS; \
    } \
    TUTTI_FORTRAN_WRAPPER(TUTTI_SPELLINGS, name, NAME, PARAMETERS, TAIL) \
    { \
        MPI_Fint fortran_false = 0; \
        bool reorders = should_reorder(*reorder, PMPI_Comm_f2c(*comm)); \
        if (reorders) reorder = &fortran_false; \
        \
        next TUTTI_FORTRAN_ARGUMENTS(PARAMETERS, TAIL); \
        if (*ierror) return; \
        \
        derive_id(PMPI_Comm_f2c(*comm), PMPI_Comm_f2c(*new_comm)); \
        if (reorders) reorder_from_fortran(new_comm, INFO_OF_##NAME(PMPI_Info_f2c(*info))); \
    }

TUTTI_REORDERING_FUNCTIONS(REORDERING_WRAPPERS)

#define DESTRUCTOR_WRAPPERS(name, Name, NAME, KIND, BINDINGS, PARAMETERS, TAIL) \
    TUTTI_C_WRAPPER(MPI_##Name, NAME, NARROW, PARAMETERS, TAIL) \
    { \
        tutti_comm_pin pin; \
        tutti_comm_pin_begin(&pin, comm ? *comm : MPI_COMM_NULL); \
        int error = TUTTI_NEXT(MPI_##Name)(comm); \
        tutti_comm_pin_end(&pin); \
        return error; \
    } \
    TUTTI_FORTRAN_WRAPPER(TUTTI_SPELLINGS, name, NAME, PARAMETERS, TAIL) \
    { \
        tutti_comm_pin pin; \
        tutti_comm_pin_begin(&pin, tutti_current_mode >= TUTTI_ACTIVE ? PMPI_Comm_f2c(*comm) : MPI_COMM_NULL); \
        next(comm, ierror); \
        tutti_comm_pin_end(&pin); \
    }

TUTTI_DESTRUCTOR_FUNCTIONS(DESTRUCTOR_WRAPPERS)

/* A session's communicators may be in use before MPI_Init and after MPI_Finalize, so the native MPI serves them. */
#define SESSION_WRAPPERS(name, Name, NAME, KIND, BINDINGS, PARAMETERS, TAIL) \
    TUTTI_C_WRAPPER(MPI_##Name, NAME, NARROW, PARAMETERS, TAIL) \
    { \
        int error = TUTTI_NEXT(MPI_##Name) TUTTI_C_ARGUMENTS(PARAMETERS, TAIL); \
        if (!error) derive_id(MPI_COMM_NULL, *new_comm); \
        return error; \
    } \
    TUTTI_FORTRAN_WRAPPER(TUTTI_SPELLINGS, name, NAME, PARAMETERS, TAIL, tag_length) \
    { \
        next TUTTI_FORTRAN_ARGUMENTS(PARAMETERS, TAIL, tag_length); \
        if (!*ierror) derive_id(MPI_COMM_NULL, PMPI_Comm_f2c(*new_comm)); \
    }

#ifdef MPI_SESSION_NULL
TUTTI_SESSION_FUNCTION(SESSION_WRAPPERS)
#endif
// NOLINTEND(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name)
// clang-format on
