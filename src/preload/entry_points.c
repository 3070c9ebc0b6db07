/* The MPI functions of libtutti_preload, in every spelling of every ABI. They know neither the parameters nor their
 * types: a tail call leaves the caller's registers, its stack and its return address as they are. */
#undef TUTTI_HAS_MPIX_BCAST_INIT /* with it, the table would include mpi.h */

#include "pmpi/functions.h"
#include "preload/selection.h"

#include <stdatomic.h>
#include <stdint.h>

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses)

/* WORDS lists the integer argument registers. Elsewhere an ordinary call copies as many words as any function takes. */
#if defined __x86_64__
#define WORDS(W) W(a), W(b), W(c), W(d), W(e), W(f)
#define TAIL_CALL __attribute__((musttail))
#elif defined __aarch64__
#define WORDS(W) W(a), W(b), W(c), W(d), W(e), W(f), W(g), W(h)
#define TAIL_CALL __attribute__((musttail))
#else
#define WORDS(W) W(a), W(b), W(c), W(d), W(e), W(f), W(g), W(h), W(i), W(j), W(k), W(l), W(m), W(n), W(o), W(p)
#define TAIL_CALL
#endif

#define PARAMETER(name) uintptr_t name
#define ARGUMENT(name) name

typedef int mpi_function(WORDS(PARAMETER));

/* The function that this thread is calling for the first time. All argument registers are in use, so it is passed here. */
static _Thread_local struct {
    void *_Atomic *cache;
    const char *name;
} pending [[gnu::tls_model("initial-exec")]];

[[gnu::cold, gnu::noinline]] static int resolve_and_call(WORDS(PARAMETER))
{
    auto target = (mpi_function *)tutti_selection_resolve(pending.cache, pending.name, __builtin_return_address(0));
    TAIL_CALL return target(WORDS(ARGUMENT));
}

#define ENTRY_POINT(symbol) \
    int symbol(WORDS(PARAMETER)) \
    { \
        static void *_Atomic cache; \
        auto target = (mpi_function *)atomic_load_explicit(&cache, memory_order_acquire); \
        if (target) TAIL_CALL return target(WORDS(ARGUMENT)); \
        \
        pending = (typeof(pending)){&cache, #symbol}; \
        TAIL_CALL return resolve_and_call(WORDS(ARGUMENT)); \
    }

#define MANGLINGS(symbol, SYMBOL) \
    ENTRY_POINT(symbol) ENTRY_POINT(symbol##_) ENTRY_POINT(symbol##__) ENTRY_POINT(symbol##_f08_) ENTRY_POINT(SYMBOL)
#define FUNCTION(name, Name, NAME) \
    ENTRY_POINT(MPI_##Name) MANGLINGS(mpi_##name, MPI_##NAME) ENTRY_POINT(mpi_##name##_f08ts_)

/* One macro for each value of the table's column BINDINGS. */
#define LARGE_COUNTS_COUNTED(Name) ENTRY_POINT(MPI_##Name##_c)
#define LARGE_COUNTS_ISENDRECV LARGE_COUNTS_COUNTED
#define LARGE_COUNTS_PERSISTENT_COLLECTIVE LARGE_COUNTS_COUNTED
#define LARGE_COUNTS_PLAIN(Name)
#define LARGE_COUNTS_WITH_STRING(Name)
#define LARGE_COUNTS_PARTITIONED(Name)
#define LARGE_COUNTS_PARTITIONED_IN_C(Name)
#define ROW(name, Name, NAME, KIND, BINDINGS, ...) FUNCTION(name, Name, NAME) LARGE_COUNTS_##BINDINGS(Name)

TUTTI_ALL_FUNCTIONS(ROW)
FUNCTION(init, Init, INIT)
FUNCTION(init_thread, Init_thread, INIT_THREAD)
FUNCTION(finalize, Finalize, FINALIZE)
FUNCTION(pcontrol, Pcontrol, PCONTROL)
FUNCTION(op_free, Op_free, OP_FREE)
FUNCTION(comm_set_attr, Comm_set_attr, COMM_SET_ATTR)
FUNCTION(attr_put, Attr_put, ATTR_PUT)

/* Open MPI 4 has the persistent collectives as an extension. */
#define EXTENSION(name, Name, NAME) ENTRY_POINT(MPIX_##Name##_init) MANGLINGS(mpix_##name##_init, MPIX_##NAME##_INIT)
TUTTI_EACH_COLLECTIVE(EXTENSION)

/* The PMPI names of pmpi/requests.c, pmpi/descriptors.c and profile/supervision.c. */
#define PROFILING_NAME(name, Name, ...) ENTRY_POINT(PMPI_##Name)
#define PROFILING_NAMES(name, Name, NAME) \
    ENTRY_POINT(PMPI_##Name) ENTRY_POINT(PMPI_I##name) ENTRY_POINT(PMPI_##Name##_init) \
    ENTRY_POINT(PMPI_##Name##_c) ENTRY_POINT(PMPI_I##name##_c) ENTRY_POINT(PMPI_##Name##_init_c)
TUTTI_PERSISTENT_REQUEST_FUNCTIONS(PROFILING_NAME)
TUTTI_WITH_BUFFERS(PROFILING_NAMES)

// NOLINTEND(bugprone-macro-parentheses)
// clang-format on
