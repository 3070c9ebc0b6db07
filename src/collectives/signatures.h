/* The parameters of each collective that tutti serves. They generate the C API, and are the first part of the table in
 * pmpi/functions.h. P(kind, name, field) is a parameter, and the field of tutti_call that it fills. */
#pragma once

// clang-format off
#define TUTTI_IN(P) P(IN, sendbuf, send.buffer)
#define TUTTI_OUT(P) P(OUT, recvbuf, receive.buffer)
#define TUTTI_SENDS(P) TUTTI_IN(P), P(COUNT, sendcount, send.count), P(TYPE, sendtype, send.type)
#define TUTTI_SENDS_V(P) TUTTI_IN(P), P(COUNTS, sendcounts, send.counts), P(DISPLACEMENTS, sdispls, send.displacements), \
    P(TYPE, sendtype, send.type)
#define TUTTI_RECEIVES(P) TUTTI_OUT(P), P(COUNT, recvcount, receive.count), P(TYPE, recvtype, receive.type)
#define TUTTI_RECEIVES_V(P) TUTTI_OUT(P), P(COUNTS, recvcounts, receive.counts), \
    P(DISPLACEMENTS, rdispls, receive.displacements), P(TYPE, recvtype, receive.type)
#define TUTTI_SENDS_W(P) TUTTI_IN(P), P(COUNTS, sendcounts, send.counts), P(DISPLACEMENTS, sdispls, send.displacements), \
    P(TYPES, sendtypes, send.types)
#define TUTTI_RECEIVES_W(P) TUTTI_OUT(P), P(COUNTS, recvcounts, receive.counts), \
    P(DISPLACEMENTS, rdispls, receive.displacements), P(TYPES, recvtypes, receive.types)
#define TUTTI_COMM(P) P(COMM, comm, comm)
#define TUTTI_ROOT(P) P(RANK, root, root), TUTTI_COMM(P)

#define TUTTI_OF_BCAST(P) TUTTI_RECEIVES(P), TUTTI_ROOT(P)
#define TUTTI_OF_REDUCE(P) TUTTI_IN(P), TUTTI_RECEIVES(P), P(OP, op, op), TUTTI_ROOT(P)
#define TUTTI_OF_ALLREDUCE(P) TUTTI_IN(P), TUTTI_RECEIVES(P), P(OP, op, op), TUTTI_COMM(P)
#define TUTTI_OF_SCAN TUTTI_OF_ALLREDUCE
#define TUTTI_OF_EXSCAN TUTTI_OF_ALLREDUCE
#define TUTTI_OF_BARRIER TUTTI_COMM
#define TUTTI_OF_ALLGATHER(P) TUTTI_SENDS(P), TUTTI_RECEIVES(P), TUTTI_COMM(P)
#define TUTTI_OF_ALLGATHERV(P) TUTTI_SENDS(P), TUTTI_RECEIVES_V(P), TUTTI_COMM(P)
#define TUTTI_OF_REDUCE_SCATTER_BLOCK TUTTI_OF_ALLREDUCE
#define TUTTI_OF_REDUCE_SCATTER(P) TUTTI_IN(P), TUTTI_OUT(P), P(COUNTS, recvcounts, receive.counts), \
    P(TYPE, recvtype, receive.type), P(OP, op, op), TUTTI_COMM(P)
#define TUTTI_OF_ALLTOALL TUTTI_OF_ALLGATHER
#define TUTTI_OF_ALLTOALLV(P) TUTTI_SENDS_V(P), TUTTI_RECEIVES_V(P), TUTTI_COMM(P)
#define TUTTI_OF_ALLTOALLW(P) TUTTI_SENDS_W(P), TUTTI_RECEIVES_W(P), TUTTI_COMM(P)
#define TUTTI_OF_GATHER(P) TUTTI_SENDS(P), TUTTI_RECEIVES(P), TUTTI_ROOT(P)
#define TUTTI_OF_GATHERV(P) TUTTI_SENDS(P), TUTTI_RECEIVES_V(P), TUTTI_ROOT(P)
#define TUTTI_OF_SCATTER TUTTI_OF_GATHER
#define TUTTI_OF_SCATTERV(P) TUTTI_SENDS_V(P), TUTTI_RECEIVES(P), TUTTI_ROOT(P)

/* X(name, Name, NAME, ...) for each collective that has buffers, and so a large-count form; that is all but Barrier. */
#define TUTTI_WITH_BUFFERS(X, ...) \
    X(bcast, Bcast, BCAST __VA_OPT__(,) __VA_ARGS__) \
    X(reduce, Reduce, REDUCE __VA_OPT__(,) __VA_ARGS__) \
    X(allreduce, Allreduce, ALLREDUCE __VA_OPT__(,) __VA_ARGS__) \
    X(allgather, Allgather, ALLGATHER __VA_OPT__(,) __VA_ARGS__) \
    X(allgatherv, Allgatherv, ALLGATHERV __VA_OPT__(,) __VA_ARGS__) \
    X(reduce_scatter_block, Reduce_scatter_block, REDUCE_SCATTER_BLOCK __VA_OPT__(,) __VA_ARGS__) \
    X(reduce_scatter, Reduce_scatter, REDUCE_SCATTER __VA_OPT__(,) __VA_ARGS__) \
    X(alltoall, Alltoall, ALLTOALL __VA_OPT__(,) __VA_ARGS__) \
    X(alltoallv, Alltoallv, ALLTOALLV __VA_OPT__(,) __VA_ARGS__) \
    X(gather, Gather, GATHER __VA_OPT__(,) __VA_ARGS__) \
    X(gatherv, Gatherv, GATHERV __VA_OPT__(,) __VA_ARGS__) \
    X(scatter, Scatter, SCATTER __VA_OPT__(,) __VA_ARGS__) \
    X(scatterv, Scatterv, SCATTERV __VA_OPT__(,) __VA_ARGS__) \
    X(alltoallw, Alltoallw, ALLTOALLW __VA_OPT__(,) __VA_ARGS__) \
    X(scan, Scan, SCAN __VA_OPT__(,) __VA_ARGS__) \
    X(exscan, Exscan, EXSCAN __VA_OPT__(,) __VA_ARGS__)
#define TUTTI_EACH_COLLECTIVE(X, ...) \
    TUTTI_WITH_BUFFERS(X, __VA_ARGS__) X(barrier, Barrier, BARRIER __VA_OPT__(,) __VA_ARGS__)

/* The parameters of a collective in each form. */
#define TUTTI_AS_BLOCKING(NAME, P) TUTTI_OF_##NAME(P)
#define TUTTI_AS_NONBLOCKING(NAME, P) TUTTI_OF_##NAME(P), P(REQUEST, request, request)
#define TUTTI_AS_PERSISTENT(NAME, P) TUTTI_OF_##NAME(P), P(INFO, info, info), P(REQUEST, request, request)

/* Open MPI 4 has the persistent form as an extension. */
#if defined TUTTI_HAS_BCAST_INIT
#define TUTTI_NATIVE_INIT(Name) PMPI_##Name##_init
#elif defined TUTTI_HAS_MPIX_BCAST_INIT
#include <mpi.h>
#include <mpi-ext.h>
#define TUTTI_NATIVE_INIT(Name) PMPIX_##Name##_init
#endif

/* Each kind's C type, given the types of a count and of a displacement. */
#define TUTTI_C_IN(count, displacement) const void *
#define TUTTI_C_OUT(count, displacement) void *
#define TUTTI_C_COUNT(count, displacement) count
#define TUTTI_C_COUNTS(count, displacement) const count *
#define TUTTI_C_DISPLACEMENTS(count, displacement) const displacement *
#define TUTTI_C_TYPE(count, displacement) MPI_Datatype
#define TUTTI_C_TYPES(count, displacement) const MPI_Datatype *
#define TUTTI_C_INFO(count, displacement) MPI_Info
#define TUTTI_C_REQUEST(count, displacement) MPI_Request *
#define TUTTI_C_OP(count, displacement) MPI_Op
#define TUTTI_C_RANK(count, displacement) int
#define TUTTI_C_COMM(count, displacement) MPI_Comm

#define TUTTI_NARROW(kind, name, field) TUTTI_C_##kind(int, int) name
#define TUTTI_WIDE(kind, name, field) TUTTI_C_##kind(MPI_Count, MPI_Aint) name
#define TUTTI_ARGUMENT(kind, name, field) name
#define TUTTI_FIELD(kind, name, field) .field = (name)
// clang-format on
