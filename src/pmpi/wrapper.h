/* Generating wrappers from the rows of functions.h, and finding the definitions that they hide. All functions here are
 * static, because the next definition depends on the library that asks. */
#pragma once

#include "pmpi/observer.h"
#include "preload/preload.h"

#include <mpi.h>
#include <stdatomic.h>
#include <stdlib.h>

/* RTLD_NEXT searches only this library's dependencies, among which libtutti_profile has libtutti_wrappers. Threads that
 * race here store the same value in `cache`. */
[[gnu::cold, gnu::noinline, maybe_unused]] static void *tutti_wrapper_resolve(void *_Atomic *cache, const char *name,
                                                                              const char *fallback)
{
    void *next = dlsym(RTLD_NEXT, name);
    if (!next && tutti_preload_find_next) next = tutti_preload_find_next(name);
    if (!next && fallback) next = dlsym(RTLD_DEFAULT, fallback);
    if (!next) abort(); /* the program was linked without the native bindings, so it cannot continue */

    dlerror(); /* clears the error of a failed lookup */
    atomic_store_explicit(cache, next, memory_order_release);
    return next;
}

static inline void *tutti_wrapper_get_next(void *_Atomic *cache, const char *name, const char *fallback)
{
    void *next = atomic_load_explicit(cache, memory_order_acquire);
    return next ? next : tutti_wrapper_resolve(cache, name, fallback);
}

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists

/* The next definition of `name`, or else the function named `fallback`, unless that is null. */
#define TUTTI_NEXT_OR(name, fallback) \
    __extension__({ \
        static void *_Atomic cache; \
        (typeof(&(name)))tutti_wrapper_get_next(&cache, #name, fallback); \
    })

/* The next definition of a C function, or its PMPI name: `return TUTTI_NEXT(MPI_Barrier)(comm);`
 * Neither is linked to, since a later release of the same MPI may have dropped an extension. */
#define TUTTI_NEXT(name) TUTTI_NEXT_OR(name, "P" #name)

/* `TUTTI_SPREAD (a, b)` is `a, b`. */
#define TUTTI_SPREAD(...) __VA_ARGS__

/* Applies P to each parameter of a row. */
#define TUTTI_LIST(P, PARAMETERS, TAIL) PARAMETERS(P) TUTTI_TAIL_##TAIL(P)

/* Assigns `value` to a field of `observed`. The fields `none`, `op` and `info` do not exist there: pasting their names
 * yields a macro with a comma, which makes TUTTI_DISCARD the second argument of TUTTI_GET_SECOND. */
#define TUTTI_STORE(field, value) TUTTI_GET_SECOND(TUTTI_ABSENT_##field, TUTTI_ASSIGN)(field, value)
#define TUTTI_ABSENT_none , TUTTI_DISCARD
#define TUTTI_ABSENT_op , TUTTI_DISCARD
#define TUTTI_ABSENT_info , TUTTI_DISCARD
#define TUTTI_GET_SECOND(...) TUTTI_GET_SECOND_OF(__VA_ARGS__)
#define TUTTI_GET_SECOND_OF(first, second, ...) second
#define TUTTI_ASSIGN(field, value) observed.field = (value)
#define TUTTI_DISCARD(field, value) (void)0

/* Defines the C function `symbol`, whose body follows. `stores` is an expression that fills in `observed`. */
#define TUTTI_DEFINE_C(symbol, NAME, parameters, arguments, stores) \
    static int run_##symbol parameters; \
    int symbol parameters \
    { \
        if (!tutti_has_observer()) return run_##symbol arguments; \
        \
        tutti_mpi_call observed = TUTTI_MPI_CALL(NAME, .return_address = __builtin_return_address(0)); \
        stores; \
        tutti_observer_enter(&observed); \
        int error = run_##symbol arguments; \
        tutti_observer_leave(&observed, error); \
        return error; \
    } \
    static int run_##symbol parameters

#define TUTTI_STORE_FROM_C(kind, name, field) TUTTI_STORE(field, name)
#define TUTTI_IS_NARROW false
#define TUTTI_IS_WIDE true

/* Defines a row's C function. WIDTH is NARROW, or WIDE for large counts.
 *
 *     TUTTI_C_WRAPPER(MPI_Barrier, BARRIER, NARROW, TUTTI_OF_BARRIER, BLOCKING)
 *     {
 *         return TUTTI_NEXT(MPI_Barrier)(comm);
 *     }
 */
#define TUTTI_C_WRAPPER(symbol, NAME, WIDTH, PARAMETERS, TAIL) \
    TUTTI_DEFINE_C(symbol, NAME, (TUTTI_LIST(TUTTI_##WIDTH, PARAMETERS, TAIL)), TUTTI_C_ARGUMENTS(PARAMETERS, TAIL), \
                   (observed.is_wide = TUTTI_IS_##WIDTH, TUTTI_LIST(TUTTI_STORE_FROM_C, PARAMETERS, TAIL)))
#define TUTTI_C_ARGUMENTS(PARAMETERS, TAIL) (TUTTI_LIST(TUTTI_ARGUMENT, PARAMETERS, TAIL))

/* Fortran passes every argument by reference. These macros give an argument's value in C. */
#define TUTTI_FROM_FORTRAN_IN(name) tutti_fortran_convert_buffer(name)
#define TUTTI_FROM_FORTRAN_OUT(name) tutti_fortran_convert_buffer(name)
#define TUTTI_FROM_FORTRAN_COUNT(name) *(name)
#define TUTTI_FROM_FORTRAN_INT(name) *(name)
#define TUTTI_FROM_FORTRAN_RANK(name) *(name)
#define TUTTI_FROM_FORTRAN_TYPE(name) PMPI_Type_f2c(*(name))
#define TUTTI_FROM_FORTRAN_OP(name) PMPI_Op_f2c(*(name))
#define TUTTI_FROM_FORTRAN_COMM(name) PMPI_Comm_f2c(*(name))
#define TUTTI_FROM_FORTRAN_COUNTS(name) (name)
#define TUTTI_FROM_FORTRAN_DISPLACEMENTS(name) (name)
#define TUTTI_FROM_FORTRAN_TYPES(name) (name)
#define TUTTI_FROM_FORTRAN_INT_OUT(name) (name)
#define TUTTI_FROM_FORTRAN_REQUEST(name) (name)
#define TUTTI_FROM_FORTRAN_STATUS(name) (name)
#define TUTTI_FROM_FORTRAN_COMM_POINTER(name) (name)
static_assert(_Generic((MPI_Fint)0, int: true, default: false), "arrays of Fortran counts are read as ints");

#define TUTTI_BY_REFERENCE(kind, name, field) MPI_Fint *name
#define TUTTI_STORE_FROM_FORTRAN(kind, name, field) TUTTI_STORE(field, TUTTI_FROM_FORTRAN_##kind(name))

/* A row's Fortran parameters and arguments. The length of a string follows `ierror`, so it is passed as `...`. */
#define TUTTI_FORTRAN_PARAMETERS(PARAMETERS, TAIL, ...) \
    (TUTTI_LIST(TUTTI_BY_REFERENCE, PARAMETERS, TAIL), MPI_Fint *ierror __VA_OPT__(, size_t __VA_ARGS__))
#define TUTTI_FORTRAN_ARGUMENTS(PARAMETERS, TAIL, ...) \
    (TUTTI_LIST(TUTTI_ARGUMENT, PARAMETERS, TAIL), ierror __VA_OPT__(,) __VA_ARGS__)

/* Defines one Fortran symbol, which passes its next definition and `arguments` to `body`. */
#define TUTTI_SPELLING(symbol, body, parameters, arguments) \
    void symbol parameters \
    { \
        MPI_Fint ignored_error; \
        if (!ierror) ierror = &ignored_error; \
        body(TUTTI_NEXT_OR(symbol, nullptr), TUTTI_SPREAD arguments); \
    }

/* TUTTI_SPELLINGS defines the symbols whose calls bypass the C wrapper, so that a call passes exactly one wrapper. In
 * Open MPI, that is all of them. In MPICH it is only mpi_NAME_f08_, which exists for functions without a buffer. The
 * standard ABI has no Fortran bindings, and one that is layered on it calls the C functions.
 *
 * TUTTI_DESCRIPTOR_SPELLINGS adds the symbol of Open MPI 6's mpi_f08, in which a buffer is the compiler's array
 * descriptor. It suits only wrappers that never read a buffer's address. */
#ifdef OPEN_MPI
#define TUTTI_MANGLINGS(symbol, SYMBOL, ...) \
    TUTTI_SPELLING(symbol, __VA_ARGS__) \
    TUTTI_SPELLING(symbol##_, __VA_ARGS__) \
    TUTTI_SPELLING(symbol##__, __VA_ARGS__) \
    TUTTI_SPELLING(symbol##_f08_, __VA_ARGS__) \
    TUTTI_SPELLING(SYMBOL, __VA_ARGS__)
#define TUTTI_SPELLINGS(name, NAME, ...) TUTTI_MANGLINGS(mpi_##name, MPI_##NAME, __VA_ARGS__)
#define TUTTI_EXTENSION_SPELLINGS(name, NAME, ...) TUTTI_MANGLINGS(mpix_##name, MPIX_##NAME, __VA_ARGS__)
#define TUTTI_DESCRIPTOR_SPELLINGS(name, NAME, ...) \
    TUTTI_SPELLINGS(name, NAME, __VA_ARGS__) \
    TUTTI_SPELLING(mpi_##name##_f08ts_, __VA_ARGS__)
#elif defined TUTTI_STANDARD_ABI
#define TUTTI_SPELLINGS(...)
#define TUTTI_DESCRIPTOR_SPELLINGS TUTTI_SPELLINGS
#else
#define TUTTI_SPELLINGS(name, NAME, ...) TUTTI_SPELLING(mpi_##name##_f08_, __VA_ARGS__)
#define TUTTI_DESCRIPTOR_SPELLINGS TUTTI_SPELLINGS
#endif

/* Defines a Fortran function that is not observed, whose body follows. There, `ierror` is never null, and `next` is the
 * definition that the caller's symbol hides. */
#define TUTTI_FORTRAN(name, NAME, parameters, arguments) \
    typedef void fortran_##name##_function parameters; \
    [[maybe_unused]] static void fortran_##name(fortran_##name##_function *next, TUTTI_SPREAD parameters); \
    TUTTI_SPELLINGS(name, NAME, fortran_##name, parameters, arguments) \
    static void fortran_##name(fortran_##name##_function *next, TUTTI_SPREAD parameters)

/* The same for a function that is observed as TUTTI_MPI_##ID. `stores` is an expression that fills in `observed`. */
#define TUTTI_DEFINE_FORTRAN(SPELLINGS, name, NAME, ID, parameters, arguments, stores) \
    typedef void fortran_##name##_function parameters; \
    static void fortran_##name(fortran_##name##_function *next, TUTTI_SPREAD parameters); \
    [[gnu::noinline]] static void observe_##name(fortran_##name##_function *next, const void *return_address, \
                                                 TUTTI_SPREAD parameters) \
    { \
        tutti_mpi_call observed = TUTTI_MPI_CALL(ID, .is_from_fortran = true, .return_address = return_address); \
        stores; \
        tutti_observer_enter(&observed); \
        fortran_##name(next, TUTTI_SPREAD arguments); \
        tutti_observer_leave(&observed, *ierror); \
    } \
    [[gnu::always_inline, maybe_unused]] static inline void enter_##name( \
        fortran_##name##_function *next, const void *return_address, TUTTI_SPREAD parameters) \
    { \
        if (tutti_has_observer()) \
            observe_##name(next, return_address, TUTTI_SPREAD arguments); \
        else \
            fortran_##name(next, TUTTI_SPREAD arguments); \
    } \
    SPELLINGS(name, NAME, enter_##name, parameters, (__builtin_return_address(0), TUTTI_SPREAD arguments)) \
    static void fortran_##name(fortran_##name##_function *next, TUTTI_SPREAD parameters)

/* Defines a row's Fortran function. `...` names the length parameter of a function that takes a string.
 *
 *     TUTTI_FORTRAN_WRAPPER(TUTTI_SPELLINGS, barrier, BARRIER, TUTTI_OF_BARRIER, BLOCKING)
 *     {
 *         next(comm, ierror);
 *     }
 */
#define TUTTI_FORTRAN_WRAPPER(SPELLINGS, name, NAME, PARAMETERS, TAIL, ...) \
    TUTTI_DEFINE_FORTRAN(SPELLINGS, name, NAME, NAME, TUTTI_FORTRAN_PARAMETERS(PARAMETERS, TAIL, __VA_ARGS__), \
                         TUTTI_FORTRAN_ARGUMENTS(PARAMETERS, TAIL, __VA_ARGS__), \
                         (TUTTI_LIST(TUTTI_STORE_FROM_FORTRAN, PARAMETERS, TAIL)))

/* Defines MPI_Finalize in both languages. The expression `prepare` is evaluated before the call is forwarded. */
#define TUTTI_FINALIZE_WRAPPERS(prepare) \
    TUTTI_DEFINE_C(MPI_Finalize, FINALIZE, (void), (), (void)0) \
    { \
        prepare; \
        return TUTTI_NEXT(MPI_Finalize)(); \
    } \
    TUTTI_DEFINE_FORTRAN(TUTTI_SPELLINGS, finalize, FINALIZE, FINALIZE, (MPI_Fint *ierror), (ierror), (void)0) \
    { \
        prepare; \
        next(ierror); \
    }

// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

/* The addresses of Open MPI's Fortran MPI_BOTTOM and MPI_IN_PLACE. Constant once the wrappers are loaded. */
typedef struct {
    const void *address;
    void *c_value;
} tutti_sentinel;

extern tutti_sentinel *tutti_sentinels;
extern size_t tutti_sentinel_count;

/* Returns `buffer`, with Fortran's MPI_BOTTOM and MPI_IN_PLACE replaced by C's. */
static inline void *tutti_fortran_convert_buffer(void *buffer)
{
#ifdef OPEN_MPI
    for (size_t i = 0; i < tutti_sentinel_count; i++)
        if (buffer == tutti_sentinels[i].address) return tutti_sentinels[i].c_value;
#endif
    return buffer;
}
