/* The arguments of a collective call, from any wrapper, and the possible reasons for how it is run. */
#pragma once

#include "algorithms/plan.h"

#include <mpi.h>

typedef struct {
    const void *buffer;
    MPI_Count count;
    const void *counts, *displacements; /* of int, or with large counts of MPI_Count and MPI_Aint */
    MPI_Datatype type;
    const void *types; /* of an Alltoallw: C handles, or Fortran handles in a call from Fortran */
} tutti_buffer_arguments;

typedef enum { TUTTI_BLOCKING, TUTTI_NONBLOCKING, TUTTI_PERSISTENT, TUTTI_FORM_COUNT } tutti_form;

/* Bcast and the reductions have their count and type in `receive`. */
typedef struct {
    tutti_collective collective;
    tutti_form form;
    bool has_large_counts, is_fortran;
    bool is_body; /* the second part of a long blocking Bcast; see broadcast.h */
    int root;
    tutti_buffer_arguments send, receive;
    MPI_Op op;
    MPI_Comm comm;
    MPI_Info info;
    MPI_Request *request;
} tutti_call;

/* How a call was run: by the algorithm with that index in the registry, by several in turn, or by the native MPI. */
typedef enum {
    TUTTI_HANDLED, /* by the first algorithm; until the algorithm is known, by any */
    TUTTI_BY_HIERARCHICAL_SUM = TUTTI_MAX_ALGORITHMS,
    TUTTI_BY_DEVICE_IPC,
    TUTTI_NATIVE_NO_GAIN,
    TUTTI_NATIVE_MEASURED,
    TUTTI_NATIVE_TRIAL,
    TUTTI_NATIVE_ONE_RANK,
    TUTTI_NATIVE_NO_SHARED_MEMORY,
    TUTTI_NATIVE_FORCED,
    TUTTI_NATIVE_DEVICE,
    TUTTI_NATIVE_UNSUPPORTED_COMM,
    TUTTI_NATIVE_OPERATION,
    TUTTI_NATIVE_FLOATING_POINT,
    TUTTI_NATIVE_OFFLOAD,
    TUTTI_NATIVE_NO_COMM_ID,
    TUTTI_NATIVE_NO_PROGRESS,
    TUTTI_NATIVE_EMPTY,
    TUTTI_NATIVE_INVALID,
    TUTTI_DISPATCH_REASON_COUNT
} tutti_dispatch_reason;

/* These three return the arguments for the block of `rank` in `side`, which is one of the two buffers of `call`. */

static inline MPI_Count tutti_buffer_get_count(const tutti_call *call, const tutti_buffer_arguments *side, int rank)
{
    if (!side->counts) return side->count;
    if (call->has_large_counts) return ((const MPI_Count *)side->counts)[rank];
    return ((const int *)side->counts)[rank];
}

static inline MPI_Aint tutti_buffer_get_displacement(const tutti_call *call, const tutti_buffer_arguments *side,
                                                     int rank)
{
    if (call->has_large_counts) return ((const MPI_Aint *)side->displacements)[rank];
    return ((const int *)side->displacements)[rank];
}

static inline MPI_Datatype tutti_buffer_get_type(const tutti_call *call, const tutti_buffer_arguments *side, int rank)
{
    if (!side->types) return side->type;
    if (call->is_fortran) return PMPI_Type_f2c(((const MPI_Fint *)side->types)[rank]);
    return ((const MPI_Datatype *)side->types)[rank];
}
