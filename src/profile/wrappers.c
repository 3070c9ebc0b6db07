/* The wrappers of the functions that tutti observes but does not serve. Each only forwards its call. */
#include "pmpi/features.h"
#include "pmpi/wrapper.h"
#include "profile/observer.h"

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name)
#define C_WRAPPER(symbol, NAME, WIDTH, PARAMETERS, TAIL) \
    TUTTI_C_WRAPPER(symbol, NAME, WIDTH, PARAMETERS, TAIL) \
    { \
        return TUTTI_NEXT(symbol) TUTTI_C_ARGUMENTS(PARAMETERS, TAIL); \
    }

#define FORTRAN_WRAPPER(name, NAME, PARAMETERS, TAIL, ...) \
    TUTTI_FORTRAN_WRAPPER(TUTTI_DESCRIPTOR_SPELLINGS, name, NAME, PARAMETERS, TAIL, __VA_ARGS__) \
    { \
        next TUTTI_FORTRAN_ARGUMENTS(PARAMETERS, TAIL, __VA_ARGS__); \
    }

/* One macro for each value of the table's column BINDINGS. */
#define BINDINGS_PLAIN(name, Name, NAME, ...) \
    C_WRAPPER(MPI_##Name, NAME, NARROW, __VA_ARGS__) \
    FORTRAN_WRAPPER(name, NAME, __VA_ARGS__)
#define BINDINGS_WITH_STRING(name, Name, NAME, ...) \
    C_WRAPPER(MPI_##Name, NAME, NARROW, __VA_ARGS__) \
    FORTRAN_WRAPPER(name, NAME, __VA_ARGS__, string_length)
#define BINDINGS_COUNTED(name, Name, NAME, ...) \
    BINDINGS_PLAIN(name, Name, NAME, __VA_ARGS__) \
    TUTTI_IF_LARGE_COUNTS(C_WRAPPER(MPI_##Name##_c, NAME, WIDE, __VA_ARGS__))
#define BINDINGS_ISENDRECV(...) TUTTI_IF_ISENDRECV(BINDINGS_COUNTED(__VA_ARGS__))
#define BINDINGS_PERSISTENT_COLLECTIVE(...) TUTTI_IF_PERSISTENT_COLLECTIVES(BINDINGS_COUNTED(__VA_ARGS__))
#define BINDINGS_PARTITIONED(...) TUTTI_IF_PARTITIONED(BINDINGS_PLAIN(__VA_ARGS__))

/* The Fortran bindings of MPI_Psend_init disagree on the width of its count. */
#define BINDINGS_PARTITIONED_IN_C(name, Name, NAME, ...) \
    TUTTI_IF_PARTITIONED(C_WRAPPER(MPI_##Name, NAME, NARROW, __VA_ARGS__))

#define WRAPPERS(name, Name, NAME, KIND, BINDINGS, ...) BINDINGS_##BINDINGS(name, Name, NAME, __VA_ARGS__)
#define FORTRAN_WRAPPER_ONLY(name, Name, NAME, KIND, BINDINGS, ...) FORTRAN_WRAPPER(name, NAME, __VA_ARGS__)

TUTTI_UNSERVED_FUNCTIONS(WRAPPERS)
TUTTI_PERSISTENT_REQUEST_FUNCTIONS(FORTRAN_WRAPPER_ONLY)

#ifdef OPEN_MPI

TUTTI_OTHER_WAIT_FUNCTIONS(WRAPPERS)
TUTTI_TEST_FUNCTIONS(WRAPPERS)
TUTTI_FINALIZE_WRAPPERS((void)0)

#elif !defined TUTTI_STANDARD_ABI

/* Most of MPICH's Fortran bindings call the C function, whose return address is then in MPICH. These wrappers only save
 * the program's return address for it. */
#define CALL_SITE_WRAPPER(symbol, parameters, arguments) \
    void symbol parameters \
    { \
        tutti_fortran_return_address = __builtin_return_address(0); \
        TUTTI_NEXT_OR(symbol, nullptr) arguments; \
        tutti_fortran_return_address = nullptr; \
    }

/* Passing on a string length that the caller has not passed would read past its arguments. */
#define LENGTH_OF_WITH_STRING string_length
#define LENGTH_OF_PLAIN
#define LENGTH_OF_COUNTED
#define LENGTH_OF_ISENDRECV
#define LENGTH_OF_PERSISTENT_COLLECTIVE
#define LENGTH_OF_PARTITIONED
#define LENGTH_OF_PARTITIONED_IN_C
#define CALL_SITE_WRAPPERS(name, Name, NAME, KIND, BINDINGS, PARAMETERS, TAIL) \
    CALL_SITE_WRAPPER(mpi_##name##_, TUTTI_FORTRAN_PARAMETERS(PARAMETERS, TAIL, LENGTH_OF_##BINDINGS), \
                      TUTTI_FORTRAN_ARGUMENTS(PARAMETERS, TAIL, LENGTH_OF_##BINDINGS)) \
    CALL_SITE_WRAPPER(mpi_##name##_f08ts_, TUTTI_FORTRAN_PARAMETERS(PARAMETERS, TAIL, LENGTH_OF_##BINDINGS), \
                      TUTTI_FORTRAN_ARGUMENTS(PARAMETERS, TAIL, LENGTH_OF_##BINDINGS))

TUTTI_ALL_FUNCTIONS(CALL_SITE_WRAPPERS)
CALL_SITE_WRAPPER(mpi_finalize_, (MPI_Fint *ierror), (ierror))

#endif
// NOLINTEND(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name)
// clang-format on
