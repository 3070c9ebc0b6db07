/* The mpi_f08 module of Open MPI 6 passes buffers as array descriptors, which only the Fortran compiler can read. So
 * the native binding unpacks them, and the PMPI call that it then makes is redirected to the C wrapper. Every other
 * PMPI call passes through, and a build for an older Open MPI defines none of these symbols. */
#include "pmpi/wrapper.h"

#if OMPI_MAJOR_VERSION >= 6 || defined TUTTI_DESCRIPTOR_BINDINGS

// clang-format off
#define DESCRIPTOR_WRAPPER(name, symbol, NAME, FORM, WIDTH) \
    static _Thread_local bool is_inside_##name; \
    void mpi_##name##_f08ts_ TUTTI_FORTRAN_PARAMETERS(TUTTI_OF_##NAME, FORM) \
    { \
        is_inside_##name = true; \
        TUTTI_NEXT_OR(mpi_##name##_f08ts_, nullptr) TUTTI_FORTRAN_ARGUMENTS(TUTTI_OF_##NAME, FORM); \
        is_inside_##name = false; \
    } \
    int P##symbol(TUTTI_LIST(TUTTI_##WIDTH, TUTTI_OF_##NAME, FORM)) \
    { \
        if (!is_inside_##name) return TUTTI_NEXT_OR(P##symbol, nullptr) TUTTI_C_ARGUMENTS(TUTTI_OF_##NAME, FORM); \
        \
        is_inside_##name = false; \
        return symbol TUTTI_C_ARGUMENTS(TUTTI_OF_##NAME, FORM); \
    }

#define MPI_3_WRAPPERS(name, Name, NAME) \
    DESCRIPTOR_WRAPPER(name, MPI_##Name, NAME, BLOCKING, NARROW) \
    DESCRIPTOR_WRAPPER(i##name, MPI_I##name, NAME, NONBLOCKING, NARROW)
#define MPI_4_WRAPPERS(name, Name, NAME) \
    DESCRIPTOR_WRAPPER(name##_init, MPI_##Name##_init, NAME, PERSISTENT, NARROW) \
    DESCRIPTOR_WRAPPER(name##_c, MPI_##Name##_c, NAME, BLOCKING, WIDE) \
    DESCRIPTOR_WRAPPER(i##name##_c, MPI_I##name##_c, NAME, NONBLOCKING, WIDE) \
    DESCRIPTOR_WRAPPER(name##_init_c, MPI_##Name##_init_c, NAME, PERSISTENT, WIDE)
// clang-format on

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
TUTTI_WITH_BUFFERS(MPI_3_WRAPPERS)
#if MPI_VERSION >= 4
TUTTI_WITH_BUFFERS(MPI_4_WRAPPERS)
#endif
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

#endif
