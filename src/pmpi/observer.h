/* How wrappers show their calls to libtutti_profile, which times, records and monitors them.
 *
 * Each MPI symbol is defined in one library only: in libtutti_wrappers if tutti must serve it, and otherwise in
 * libtutti_profile. The functions below are weak, so they are null unless libtutti_profile is loaded. */
#pragma once

#include "dispatch/dispatch.h"
#include "pmpi/function_traits.h"
#include "util/assertion.h"

/* The arguments of one call, with handles converted to C unless a pointer leads to them. */
typedef struct {
    tutti_mpi_function function;
    tutti_function_kind kind; /* these two are the traits of `function` */
    tutti_function_mode mode;
    bool is_wide; /* arrays of counts hold MPI_Count */
    bool is_from_fortran;
    bool is_outermost; /* set on entry: this thread is in no other observed call */
    int destination, source, root;
    int send_tag, receive_tag;
    int partition_count;
    int request_count;
    const void *return_address;
    MPI_Comm comm;                        /* MPI_COMM_NULL if the function has none */
    tutti_buffer_arguments send, receive; /* `send.count` is -1 if the function has none */
    const void *request;                  /* `request_count` handles in the caller's language, or null */
    const void *comm_pointer;             /* the handle to create or free, in the caller's language, or null */
    const void *status;
    const int *flag; /* of a test: zero on return if nothing has completed */

    /* What the observers keep from entry to exit. */
    double entry_time;
    MPI_Request *requests_before_start;
    _Atomic unsigned *supervised_count;
} tutti_mpi_call;

/* The initializer of a call to MPI_NAME, for use in the function that the program calls. */
#define TUTTI_MPI_CALL(NAME, ...)                                                                                      \
    {.function = TUTTI_MPI_##NAME,                                                                                     \
     .kind = tutti_mpi_function_get_traits(TUTTI_MPI_##NAME)->kind,                                                    \
     .mode = tutti_mpi_function_get_traits(TUTTI_MPI_##NAME)->mode,                                                    \
     .destination = TUTTI_NO_RANK,                                                                                     \
     .source = TUTTI_NO_RANK,                                                                                          \
     .root = TUTTI_NO_RANK,                                                                                            \
     .partition_count = 1,                                                                                             \
     .request_count = 1,                                                                                               \
     .comm = MPI_COMM_NULL,                                                                                            \
     .send.count = -1,                                                                                                 \
     __VA_ARGS__}

/* `call->request` must not be null. */
static inline MPI_Request tutti_mpi_call_get_request(const tutti_mpi_call *call, int index)
{
    TUTTI_ASSERT(call->request);
    if (call->is_from_fortran) return PMPI_Request_f2c(((const MPI_Fint *)call->request)[index]);
    return ((const MPI_Request *)call->request)[index];
}

/* Returns the communicator at `call->comm_pointer`, or MPI_COMM_NULL. */
static inline MPI_Comm tutti_mpi_call_read_comm_pointer(const tutti_mpi_call *call)
{
    if (!call->comm_pointer) return MPI_COMM_NULL;
    if (call->is_from_fortran) return PMPI_Comm_f2c(*(const MPI_Fint *)call->comm_pointer);
    return *(const MPI_Comm *)call->comm_pointer;
}

/* Returns the bytes that the call sends, or else those that it can receive. For a collective, that is one block, and
 * zero if the blocks have separate counts. The call must have succeeded, so that its datatype is valid. */
uint64_t tutti_mpi_call_get_bytes(const tutti_mpi_call *call);

/* These two enclose every wrapped call. `error` is the call's result. */
[[gnu::weak]] void tutti_observer_enter(tutti_mpi_call *call);
[[gnu::weak]] void tutti_observer_leave(tutti_mpi_call *call, int error);

static inline bool tutti_has_observer(void)
{
    void (*enter)(tutti_mpi_call *) = tutti_observer_enter;
    return enter;
}

/* Returns whether tutti reorders the topologies that are created from `parent` with `reorder` set. */
[[gnu::weak]] bool tutti_reorder_is_enabled(MPI_Comm parent);

/* Collective. Replaces a new Cartesian or distributed-graph communicator by one with the same topology, whose neighbors
 * are close on the cluster. `*comm` is unchanged if no better order is found or a resource is lacking. */
[[gnu::weak]] void tutti_reorder_topology(MPI_Comm *comm, MPI_Info info);
