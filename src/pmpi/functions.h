/* The table of the MPI functions that tutti wraps. Every wrapper, in C and in Fortran, is generated from it.
 *
 * TUTTI_OF_NAME(P) lists a function's parameters as P(kind, name, field). `kind` gives the type, and `field` is the
 * member of tutti_mpi_call that receives the value, or `none`. The served collectives' lists are in signatures.h.
 *
 * A row is X(name, Name, NAME, KIND, BINDINGS, PARAMETERS, TAIL):
 *   KIND        the tutti_function_kind
 *   BINDINGS    which symbols exist, as profile/wrappers.c defines them
 *   PARAMETERS  a list of parameters
 *   TAIL        the parameters that follow that list, which also give the function's mode */
#pragma once

#include "collectives/signatures.h"

// clang-format off

/* The kinds of parameter that no served collective has. */
#define TUTTI_C_INT(count, displacement) int
#define TUTTI_C_INTS(count, displacement) const int *
#define TUTTI_C_INT_OUT(count, displacement) int *
#define TUTTI_C_LARGE_COUNT(count, displacement) MPI_Count
#define TUTTI_C_UNIT(count, displacement) displacement
#define TUTTI_C_AINT(count, displacement) MPI_Aint
#define TUTTI_C_AINTS(count, displacement) const MPI_Aint *
#define TUTTI_C_OFFSET(count, displacement) MPI_Offset
#define TUTTI_C_STRING(count, displacement) const char *
#define TUTTI_C_STATUS(count, displacement) MPI_Status *
#define TUTTI_C_MESSAGE(count, displacement) MPI_Message *
#define TUTTI_C_REQUEST_VALUE(count, displacement) MPI_Request
#define TUTTI_C_GROUP(count, displacement) MPI_Group
#define TUTTI_C_ERRHANDLER(count, displacement) MPI_Errhandler
#define TUTTI_C_COMM_POINTER(count, displacement) MPI_Comm *
#define TUTTI_C_WIN(count, displacement) MPI_Win
#define TUTTI_C_WIN_POINTER(count, displacement) MPI_Win *
#define TUTTI_C_FILE(count, displacement) MPI_File
#define TUTTI_C_FILE_POINTER(count, displacement) MPI_File *

/* Parameters that many functions share. */
#define TUTTI_INFO(P) P(INFO, info, info)
#define TUTTI_REQUEST(P) P(REQUEST, request, request)
#define TUTTI_STATUS(P) P(STATUS, status, status)
#define TUTTI_FLAG(P) P(INT_OUT, flag, flag)

#define TUTTI_TAIL_BLOCKING(P)
#define TUTTI_TAIL_WITH_STATUS(P) , TUTTI_STATUS(P)
#define TUTTI_TAIL_NONBLOCKING(P) , TUTTI_REQUEST(P)
#define TUTTI_TAIL_PERSISTENT(P) , TUTTI_INFO(P), TUTTI_REQUEST(P)
#define TUTTI_TAIL_PERSISTENT_WITHOUT_INFO(P) , TUTTI_REQUEST(P)

/* Collectives. */
#define TUTTI_OF_NEIGHBOR_ALLTOALLW(P) \
    TUTTI_IN(P), P(COUNTS, sendcounts, send.counts), P(AINTS, sdispls, none), P(TYPES, sendtypes, send.types), \
    TUTTI_OUT(P), P(COUNTS, recvcounts, receive.counts), P(AINTS, rdispls, none), P(TYPES, recvtypes, receive.types), \
    TUTTI_COMM(P)

#define TUTTI_COLLECTIVE_ROWS(X, name, Name, NAME, KIND, PARAMETERS) \
    X(name, Name, NAME, KIND, COUNTED, PARAMETERS, BLOCKING) \
    X(i##name, I##name, I##NAME, KIND, COUNTED, PARAMETERS, NONBLOCKING) \
    X(name##_init, Name##_init, NAME##_INIT, KIND, PERSISTENT_COLLECTIVE, PARAMETERS, PERSISTENT)
#define TUTTI_SERVED_ROWS(name, Name, NAME, X) TUTTI_COLLECTIVE_ROWS(X, name, Name, NAME, COLLECTIVE, TUTTI_OF_##NAME)
#define TUTTI_NEIGHBOR_ROWS(X, name, NAME, PARAMETERS) \
    TUTTI_COLLECTIVE_ROWS(X, neighbor_##name, Neighbor_##name, NEIGHBOR_##NAME, NEIGHBOR_COLLECTIVE, PARAMETERS)

#define TUTTI_SERVED_COLLECTIVE_FUNCTIONS(X) TUTTI_EACH_COLLECTIVE(TUTTI_SERVED_ROWS, X)
#define TUTTI_NEIGHBOR_COLLECTIVE_FUNCTIONS(X) \
    TUTTI_NEIGHBOR_ROWS(X, allgather, ALLGATHER, TUTTI_OF_ALLGATHER) \
    TUTTI_NEIGHBOR_ROWS(X, allgatherv, ALLGATHERV, TUTTI_OF_ALLGATHERV) \
    TUTTI_NEIGHBOR_ROWS(X, alltoall, ALLTOALL, TUTTI_OF_ALLTOALL) \
    TUTTI_NEIGHBOR_ROWS(X, alltoallv, ALLTOALLV, TUTTI_OF_ALLTOALLV) \
    TUTTI_NEIGHBOR_ROWS(X, alltoallw, ALLTOALLW, TUTTI_OF_NEIGHBOR_ALLTOALLW)

/* Point-to-point messages. */
#define TUTTI_DESTINATION(P) P(RANK, destination, destination), P(INT, sendtag, send_tag)
#define TUTTI_SOURCE(P) P(RANK, source, source), P(INT, recvtag, receive_tag)
#define TUTTI_OF_SEND(P) TUTTI_SENDS(P), TUTTI_DESTINATION(P), TUTTI_COMM(P)
#define TUTTI_OF_RECV(P) TUTTI_RECEIVES(P), TUTTI_SOURCE(P), TUTTI_COMM(P)
#define TUTTI_OF_MRECV(P) TUTTI_RECEIVES(P), P(MESSAGE, message, none)
#define TUTTI_OF_SENDRECV(P) TUTTI_SENDS(P), TUTTI_DESTINATION(P), TUTTI_OF_RECV(P)
#define TUTTI_OF_SENDRECV_REPLACE(P) P(OUT, buffer, send.buffer), P(COUNT, count, send.count), \
    P(TYPE, type, send.type), TUTTI_DESTINATION(P), TUTTI_SOURCE(P), TUTTI_COMM(P)
#define TUTTI_OF_PROBE(P) TUTTI_SOURCE(P), TUTTI_COMM(P)
#define TUTTI_OF_MPROBE(P) TUTTI_OF_PROBE(P), P(MESSAGE, message, none)
#define TUTTI_OF_IPROBE(P) TUTTI_OF_PROBE(P), TUTTI_FLAG(P)
#define TUTTI_OF_IMPROBE(P) TUTTI_OF_IPROBE(P), P(MESSAGE, message, none)
#define TUTTI_OF_PSEND_INIT(P) TUTTI_IN(P), P(INT, partitions, partition_count), P(LARGE_COUNT, count, send.count), \
    P(TYPE, type, send.type), TUTTI_DESTINATION(P), TUTTI_COMM(P)
#define TUTTI_OF_PREADY(P) P(INT, partition, none), P(REQUEST_VALUE, request, none)
#define TUTTI_OF_PREADY_RANGE(P) P(INT, first_partition, none), TUTTI_OF_PREADY(P)
#define TUTTI_OF_PARRIVED(P) P(REQUEST_VALUE, request, none), P(INT, partition, none), TUTTI_FLAG(P)

#define TUTTI_MESSAGE_ROWS(X, name, Name, NAME, PARAMETERS, TAIL) \
    X(name, Name, NAME, MESSAGE, COUNTED, PARAMETERS, TAIL) \
    X(i##name, I##name, I##NAME, MESSAGE, COUNTED, PARAMETERS, NONBLOCKING) \
    X(name##_init, Name##_init, NAME##_INIT, MESSAGE, COUNTED, PARAMETERS, PERSISTENT_WITHOUT_INFO)
#define TUTTI_SENDRECV_ROWS(X, name, Name, NAME) \
    X(name, Name, NAME, MESSAGE, COUNTED, TUTTI_OF_##NAME, WITH_STATUS) \
    X(i##name, I##name, I##NAME, MESSAGE, ISENDRECV, TUTTI_OF_##NAME, NONBLOCKING)

#define TUTTI_MESSAGE_FUNCTIONS(X) \
    TUTTI_MESSAGE_ROWS(X, send, Send, SEND, TUTTI_OF_SEND, BLOCKING) \
    TUTTI_MESSAGE_ROWS(X, bsend, Bsend, BSEND, TUTTI_OF_SEND, BLOCKING) \
    TUTTI_MESSAGE_ROWS(X, ssend, Ssend, SSEND, TUTTI_OF_SEND, BLOCKING) \
    TUTTI_MESSAGE_ROWS(X, rsend, Rsend, RSEND, TUTTI_OF_SEND, BLOCKING) \
    TUTTI_MESSAGE_ROWS(X, recv, Recv, RECV, TUTTI_OF_RECV, WITH_STATUS) \
    TUTTI_SENDRECV_ROWS(X, sendrecv, Sendrecv, SENDRECV) \
    TUTTI_SENDRECV_ROWS(X, sendrecv_replace, Sendrecv_replace, SENDRECV_REPLACE) \
    X(mrecv, Mrecv, MRECV, MESSAGE, COUNTED, TUTTI_OF_MRECV, WITH_STATUS) \
    X(imrecv, Imrecv, IMRECV, MESSAGE, COUNTED, TUTTI_OF_MRECV, NONBLOCKING) \
    X(probe, Probe, PROBE, MESSAGE, PLAIN, TUTTI_OF_PROBE, WITH_STATUS) \
    X(mprobe, Mprobe, MPROBE, MESSAGE, PLAIN, TUTTI_OF_MPROBE, WITH_STATUS) \
    X(iprobe, Iprobe, IPROBE, TEST, PLAIN, TUTTI_OF_IPROBE, WITH_STATUS) \
    X(improbe, Improbe, IMPROBE, TEST, PLAIN, TUTTI_OF_IMPROBE, WITH_STATUS) \
    X(psend_init, Psend_init, PSEND_INIT, MESSAGE, PARTITIONED_IN_C, TUTTI_OF_PSEND_INIT, PERSISTENT) \
    X(pready, Pready, PREADY, START, PARTITIONED, TUTTI_OF_PREADY, BLOCKING) \
    X(pready_range, Pready_range, PREADY_RANGE, START, PARTITIONED, TUTTI_OF_PREADY_RANGE, BLOCKING) \
    X(parrived, Parrived, PARRIVED, TEST, PARTITIONED, TUTTI_OF_PARRIVED, BLOCKING)

/* The row of a function that has one form, and whose parameters are TUTTI_OF_NAME. */
#define TUTTI_ROW(X, name, Name, NAME, KIND) X(name, Name, NAME, KIND, PLAIN, TUTTI_OF_##NAME, BLOCKING)

/* Requests. In Waitsome and Testsome, `flag` is the number of completed requests. */
#define TUTTI_REQUESTS(P) P(INT, count, request_count), P(REQUEST, requests, request)
#define TUTTI_OF_START TUTTI_REQUEST
#define TUTTI_OF_STARTALL TUTTI_REQUESTS
#define TUTTI_OF_REQUEST_FREE TUTTI_REQUEST
#define TUTTI_OF_WAIT(P) TUTTI_REQUEST(P), TUTTI_STATUS(P)
#define TUTTI_OF_WAITALL(P) TUTTI_REQUESTS(P), TUTTI_STATUS(P)
#define TUTTI_OF_WAITANY(P) TUTTI_REQUESTS(P), P(INT_OUT, index, none), TUTTI_STATUS(P)
#define TUTTI_OF_WAITSOME(P) TUTTI_REQUESTS(P), TUTTI_FLAG(P), P(INT_OUT, indices, none), TUTTI_STATUS(P)
#define TUTTI_OF_TEST(P) TUTTI_REQUEST(P), TUTTI_FLAG(P), TUTTI_STATUS(P)
#define TUTTI_OF_TESTALL(P) TUTTI_REQUESTS(P), TUTTI_FLAG(P), TUTTI_STATUS(P)
#define TUTTI_OF_TESTANY(P) TUTTI_REQUESTS(P), P(INT_OUT, index, none), TUTTI_FLAG(P), TUTTI_STATUS(P)
#define TUTTI_OF_TESTSOME TUTTI_OF_WAITSOME
#define TUTTI_OF_REQUEST_GET_STATUS(P) P(REQUEST_VALUE, request, none), TUTTI_FLAG(P), TUTTI_STATUS(P)

#define TUTTI_PERSISTENT_REQUEST_FUNCTIONS(X) \
    TUTTI_ROW(X, start, Start, START, START) \
    TUTTI_ROW(X, startall, Startall, STARTALL, START) \
    TUTTI_ROW(X, request_free, Request_free, REQUEST_FREE, FREE)
#define TUTTI_WAITALL_FUNCTION(X) TUTTI_ROW(X, waitall, Waitall, WAITALL, WAIT)
#define TUTTI_OTHER_WAIT_FUNCTIONS(X) \
    TUTTI_ROW(X, wait, Wait, WAIT, WAIT) \
    TUTTI_ROW(X, waitany, Waitany, WAITANY, WAIT) \
    TUTTI_ROW(X, waitsome, Waitsome, WAITSOME, WAIT)
#define TUTTI_TEST_FUNCTIONS(X) \
    TUTTI_ROW(X, test, Test, TEST, TEST) \
    TUTTI_ROW(X, testall, Testall, TESTALL, TEST) \
    TUTTI_ROW(X, testany, Testany, TESTANY, TEST) \
    TUTTI_ROW(X, testsome, Testsome, TESTSOME, TEST) \
    TUTTI_ROW(X, request_get_status, Request_get_status, REQUEST_GET_STATUS, TEST)

/* Communicators. */
#define TUTTI_NEW_COMM(P) P(COMM_POINTER, new_comm, comm_pointer)
#define TUTTI_REORDERED_COMM(P) P(INT, reorder, none), TUTTI_NEW_COMM(P)
#define TUTTI_OF_COMM_DUP(P) TUTTI_COMM(P), TUTTI_NEW_COMM(P)
#define TUTTI_OF_COMM_DUP_WITH_INFO(P) TUTTI_COMM(P), TUTTI_INFO(P), TUTTI_NEW_COMM(P)
#define TUTTI_OF_COMM_SPLIT(P) TUTTI_COMM(P), P(INT, color, none), P(INT, key, none), TUTTI_NEW_COMM(P)
#define TUTTI_OF_COMM_SPLIT_TYPE(P) TUTTI_COMM(P), P(INT, split_type, none), P(INT, key, none), TUTTI_INFO(P), \
    TUTTI_NEW_COMM(P)
#define TUTTI_OF_COMM_CREATE(P) TUTTI_COMM(P), P(GROUP, group, none), TUTTI_NEW_COMM(P)
#define TUTTI_OF_CART_SUB(P) TUTTI_COMM(P), P(INTS, remain_dims, none), TUTTI_NEW_COMM(P)
#define TUTTI_OF_GRAPH_CREATE(P) TUTTI_COMM(P), P(INT, node_count, none), P(INTS, index, none), P(INTS, edges, none), \
    TUTTI_REORDERED_COMM(P)
#define TUTTI_OF_CART_CREATE(P) TUTTI_COMM(P), P(INT, dimension_count, none), P(INTS, dimensions, none), \
    P(INTS, periods, none), TUTTI_REORDERED_COMM(P)
#define TUTTI_OF_DIST_GRAPH_CREATE(P) TUTTI_COMM(P), P(INT, source_count, none), P(INTS, sources, none), \
    P(INTS, degrees, none), P(INTS, destinations, none), P(INTS, weights, none), TUTTI_INFO(P), TUTTI_REORDERED_COMM(P)
#define TUTTI_OF_DIST_GRAPH_CREATE_ADJACENT(P) TUTTI_COMM(P), P(INT, in_degree, none), P(INTS, sources, none), \
    P(INTS, source_weights, none), P(INT, out_degree, none), P(INTS, destinations, none), \
    P(INTS, destination_weights, none), TUTTI_INFO(P), TUTTI_REORDERED_COMM(P)
#define TUTTI_OF_COMM_CREATE_FROM_GROUP(P) P(GROUP, group, none), P(STRING, tag, none), TUTTI_INFO(P), \
    P(ERRHANDLER, handler, none), TUTTI_NEW_COMM(P)
#define TUTTI_OF_COMM_CREATE_GROUP(P) TUTTI_COMM(P), P(GROUP, group, none), P(INT, tag, none), TUTTI_NEW_COMM(P)
#define TUTTI_OF_INTERCOMM_CREATE(P) TUTTI_COMM(P), P(RANK, local_leader, none), P(COMM, peer_comm, none), \
    P(RANK, remote_leader, none), P(INT, tag, none), TUTTI_NEW_COMM(P)
#define TUTTI_OF_INTERCOMM_MERGE(P) TUTTI_COMM(P), P(INT, is_high, none), TUTTI_NEW_COMM(P)
#define TUTTI_OF_COMM_FREE(P) P(COMM_POINTER, comm, comm_pointer)
#define TUTTI_OF_COMM_DISCONNECT TUTTI_OF_COMM_FREE

#define TUTTI_CONSTRUCTOR_FUNCTIONS(X) \
    TUTTI_ROW(X, comm_dup, Comm_dup, COMM_DUP, CONSTRUCTOR) \
    TUTTI_ROW(X, comm_dup_with_info, Comm_dup_with_info, COMM_DUP_WITH_INFO, CONSTRUCTOR) \
    TUTTI_ROW(X, comm_split, Comm_split, COMM_SPLIT, CONSTRUCTOR) \
    TUTTI_ROW(X, comm_split_type, Comm_split_type, COMM_SPLIT_TYPE, CONSTRUCTOR) \
    TUTTI_ROW(X, comm_create, Comm_create, COMM_CREATE, CONSTRUCTOR) \
    TUTTI_ROW(X, cart_sub, Cart_sub, CART_SUB, CONSTRUCTOR) \
    TUTTI_ROW(X, graph_create, Graph_create, GRAPH_CREATE, CONSTRUCTOR)
#define TUTTI_REORDERING_FUNCTIONS(X) \
    TUTTI_ROW(X, cart_create, Cart_create, CART_CREATE, CONSTRUCTOR) \
    TUTTI_ROW(X, dist_graph_create, Dist_graph_create, DIST_GRAPH_CREATE, CONSTRUCTOR) \
    TUTTI_ROW(X, dist_graph_create_adjacent, Dist_graph_create_adjacent, DIST_GRAPH_CREATE_ADJACENT, CONSTRUCTOR)
#define TUTTI_DESTRUCTOR_FUNCTIONS(X) \
    TUTTI_ROW(X, comm_free, Comm_free, COMM_FREE, FREE) \
    TUTTI_ROW(X, comm_disconnect, Comm_disconnect, COMM_DISCONNECT, FREE)
#define TUTTI_SESSION_FUNCTION(X) \
    X(comm_create_from_group, Comm_create_from_group, COMM_CREATE_FROM_GROUP, OTHER_CONSTRUCTOR, WITH_STRING, \
      TUTTI_OF_COMM_CREATE_FROM_GROUP, BLOCKING)
#define TUTTI_OTHER_CONSTRUCTOR_FUNCTIONS(X) \
    TUTTI_ROW(X, comm_create_group, Comm_create_group, COMM_CREATE_GROUP, OTHER_CONSTRUCTOR) \
    TUTTI_ROW(X, intercomm_create, Intercomm_create, INTERCOMM_CREATE, OTHER_CONSTRUCTOR) \
    TUTTI_ROW(X, intercomm_merge, Intercomm_merge, INTERCOMM_MERGE, OTHER_CONSTRUCTOR) \
    X(comm_idup, Comm_idup, COMM_IDUP, OTHER_CONSTRUCTOR, PLAIN, TUTTI_OF_COMM_DUP, NONBLOCKING)

/* One-sided communication. */
#define TUTTI_WIN(P) P(WIN, window, none)
#define TUTTI_ASSERTION(P) P(INT, assertion, none)
#define TUTTI_TARGET(P) P(RANK, target, none), P(AINT, target_displacement, none)
#define TUTTI_TARGET_DATA(P) TUTTI_TARGET(P), P(COUNT, target_count, none), P(TYPE, target_type, none)
#define TUTTI_WIN_MEMORY(P) P(AINT, bytes, none), P(UNIT, unit, none), TUTTI_INFO(P), TUTTI_COMM(P)
#define TUTTI_OF_PUT(P) TUTTI_SENDS(P), TUTTI_TARGET_DATA(P), TUTTI_WIN(P)
#define TUTTI_OF_GET(P) TUTTI_RECEIVES(P), TUTTI_TARGET_DATA(P), TUTTI_WIN(P)
#define TUTTI_OF_ACCUMULATE(P) TUTTI_SENDS(P), TUTTI_TARGET_DATA(P), P(OP, op, op), TUTTI_WIN(P)
#define TUTTI_OF_GET_ACCUMULATE(P) P(IN, origin, none), P(COUNT, origin_count, none), P(TYPE, origin_type, none), \
    TUTTI_RECEIVES(P), TUTTI_TARGET_DATA(P), P(OP, op, op), TUTTI_WIN(P)
#define TUTTI_OF_FETCH_AND_OP(P) TUTTI_IN(P), TUTTI_OUT(P), P(TYPE, type, none), TUTTI_TARGET(P), P(OP, op, op), \
    TUTTI_WIN(P)
#define TUTTI_OF_COMPARE_AND_SWAP(P) TUTTI_IN(P), P(IN, compared, none), TUTTI_OUT(P), P(TYPE, type, none), \
    TUTTI_TARGET(P), TUTTI_WIN(P)
#define TUTTI_OF_WIN_FREE(P) P(WIN_POINTER, window, none)
#define TUTTI_OF_WIN_CREATE(P) P(OUT, base, none), TUTTI_WIN_MEMORY(P), TUTTI_OF_WIN_FREE(P)
#define TUTTI_OF_WIN_ALLOCATE(P) TUTTI_WIN_MEMORY(P), P(OUT, base, none), TUTTI_OF_WIN_FREE(P)
#define TUTTI_OF_WIN_FENCE(P) TUTTI_ASSERTION(P), TUTTI_WIN(P)
#define TUTTI_OF_WIN_START(P) P(GROUP, group, none), TUTTI_OF_WIN_FENCE(P)
#define TUTTI_OF_WIN_TEST(P) TUTTI_WIN(P), TUTTI_FLAG(P)
#define TUTTI_OF_WIN_LOCK(P) P(INT, lock_type, none), P(RANK, target, none), TUTTI_OF_WIN_FENCE(P)
#define TUTTI_OF_WIN_FLUSH(P) P(RANK, target, none), TUTTI_WIN(P)

#define TUTTI_TRANSFER_ROWS(X, name, Name, NAME) \
    X(name, Name, NAME, ONE_SIDED, COUNTED, TUTTI_OF_##NAME, BLOCKING) \
    X(r##name, R##name, R##NAME, ONE_SIDED, COUNTED, TUTTI_OF_##NAME, NONBLOCKING)
#define TUTTI_WIN_ROW(X, name, NAME, BINDINGS, PARAMETERS) \
    X(win_##name, Win_##name, WIN_##NAME, ONE_SIDED, BINDINGS, PARAMETERS, BLOCKING)

#define TUTTI_ONE_SIDED_FUNCTIONS(X) \
    TUTTI_TRANSFER_ROWS(X, put, Put, PUT) \
    TUTTI_TRANSFER_ROWS(X, get, Get, GET) \
    TUTTI_TRANSFER_ROWS(X, accumulate, Accumulate, ACCUMULATE) \
    TUTTI_TRANSFER_ROWS(X, get_accumulate, Get_accumulate, GET_ACCUMULATE) \
    TUTTI_ROW(X, fetch_and_op, Fetch_and_op, FETCH_AND_OP, ONE_SIDED) \
    TUTTI_ROW(X, compare_and_swap, Compare_and_swap, COMPARE_AND_SWAP, ONE_SIDED) \
    TUTTI_WIN_ROW(X, create, CREATE, COUNTED, TUTTI_OF_WIN_CREATE) \
    TUTTI_WIN_ROW(X, allocate, ALLOCATE, COUNTED, TUTTI_OF_WIN_ALLOCATE) \
    TUTTI_WIN_ROW(X, allocate_shared, ALLOCATE_SHARED, COUNTED, TUTTI_OF_WIN_ALLOCATE) \
    TUTTI_WIN_ROW(X, free, FREE, PLAIN, TUTTI_OF_WIN_FREE) \
    TUTTI_WIN_ROW(X, fence, FENCE, PLAIN, TUTTI_OF_WIN_FENCE) \
    TUTTI_WIN_ROW(X, start, START, PLAIN, TUTTI_OF_WIN_START) \
    TUTTI_WIN_ROW(X, complete, COMPLETE, PLAIN, TUTTI_WIN) \
    TUTTI_WIN_ROW(X, post, POST, PLAIN, TUTTI_OF_WIN_START) \
    TUTTI_WIN_ROW(X, wait, WAIT, PLAIN, TUTTI_WIN) \
    TUTTI_WIN_ROW(X, test, TEST, PLAIN, TUTTI_OF_WIN_TEST) \
    TUTTI_WIN_ROW(X, lock, LOCK, PLAIN, TUTTI_OF_WIN_LOCK) \
    TUTTI_WIN_ROW(X, lock_all, LOCK_ALL, PLAIN, TUTTI_OF_WIN_FENCE) \
    TUTTI_WIN_ROW(X, unlock, UNLOCK, PLAIN, TUTTI_OF_WIN_FLUSH) \
    TUTTI_WIN_ROW(X, unlock_all, UNLOCK_ALL, PLAIN, TUTTI_WIN) \
    TUTTI_WIN_ROW(X, flush, FLUSH, PLAIN, TUTTI_OF_WIN_FLUSH) \
    TUTTI_WIN_ROW(X, flush_all, FLUSH_ALL, PLAIN, TUTTI_WIN) \
    TUTTI_WIN_ROW(X, flush_local, FLUSH_LOCAL, PLAIN, TUTTI_OF_WIN_FLUSH) \
    TUTTI_WIN_ROW(X, flush_local_all, FLUSH_LOCAL_ALL, PLAIN, TUTTI_WIN) \
    TUTTI_WIN_ROW(X, sync, SYNC, PLAIN, TUTTI_WIN)

/* Files. */
#define TUTTI_FILE(P) P(FILE, file, none)
#define TUTTI_FILE_OFFSET(P) TUTTI_FILE(P), P(OFFSET, offset, none)
#define TUTTI_OF_FILE_READ(P) TUTTI_FILE(P), TUTTI_RECEIVES(P)
#define TUTTI_OF_FILE_READ_AT(P) TUTTI_FILE_OFFSET(P), TUTTI_RECEIVES(P)
#define TUTTI_OF_FILE_READ_END(P) TUTTI_FILE(P), TUTTI_OUT(P)
#define TUTTI_OF_FILE_WRITE(P) TUTTI_FILE(P), TUTTI_SENDS(P)
#define TUTTI_OF_FILE_WRITE_AT(P) TUTTI_FILE_OFFSET(P), TUTTI_SENDS(P)
#define TUTTI_OF_FILE_WRITE_END(P) TUTTI_FILE(P), TUTTI_IN(P)
#define TUTTI_OF_FILE_CLOSE(P) P(FILE_POINTER, file, none)
#define TUTTI_OF_FILE_OPEN(P) TUTTI_COMM(P), P(STRING, path, none), P(INT, access_mode, none), TUTTI_INFO(P), \
    TUTTI_OF_FILE_CLOSE(P)
#define TUTTI_OF_FILE_SET_VIEW(P) TUTTI_FILE_OFFSET(P), P(TYPE, element_type, none), P(TYPE, file_type, none), \
    P(STRING, representation, none), TUTTI_INFO(P)

#define TUTTI_FILE_ROW(X, name, NAME, BINDINGS, PARAMETERS, TAIL) \
    X(file_##name, File_##name, FILE_##NAME, FILE_ACCESS, BINDINGS, PARAMETERS, TAIL)
#define TUTTI_ACCESS_ROWS(X, name, NAME, PARAMETERS) \
    TUTTI_FILE_ROW(X, name, NAME, COUNTED, PARAMETERS, WITH_STATUS) \
    TUTTI_FILE_ROW(X, i##name, I##NAME, COUNTED, PARAMETERS, NONBLOCKING)
#define TUTTI_SPLIT_ACCESS_ROWS(X, name, NAME, BEGIN_PARAMETERS, END_PARAMETERS) \
    TUTTI_FILE_ROW(X, name##_begin, NAME##_BEGIN, COUNTED, BEGIN_PARAMETERS, BLOCKING) \
    TUTTI_FILE_ROW(X, name##_end, NAME##_END, PLAIN, END_PARAMETERS, WITH_STATUS)
#define TUTTI_DIRECTION_ROWS(X, name, NAME) \
    TUTTI_ACCESS_ROWS(X, name, NAME, TUTTI_OF_FILE_##NAME) \
    TUTTI_ACCESS_ROWS(X, name##_all, NAME##_ALL, TUTTI_OF_FILE_##NAME) \
    TUTTI_ACCESS_ROWS(X, name##_shared, NAME##_SHARED, TUTTI_OF_FILE_##NAME) \
    TUTTI_ACCESS_ROWS(X, name##_at, NAME##_AT, TUTTI_OF_FILE_##NAME##_AT) \
    TUTTI_ACCESS_ROWS(X, name##_at_all, NAME##_AT_ALL, TUTTI_OF_FILE_##NAME##_AT) \
    TUTTI_FILE_ROW(X, name##_ordered, NAME##_ORDERED, COUNTED, TUTTI_OF_FILE_##NAME, WITH_STATUS) \
    TUTTI_SPLIT_ACCESS_ROWS(X, name##_all, NAME##_ALL, TUTTI_OF_FILE_##NAME, TUTTI_OF_FILE_##NAME##_END) \
    TUTTI_SPLIT_ACCESS_ROWS(X, name##_at_all, NAME##_AT_ALL, TUTTI_OF_FILE_##NAME##_AT, TUTTI_OF_FILE_##NAME##_END) \
    TUTTI_SPLIT_ACCESS_ROWS(X, name##_ordered, NAME##_ORDERED, TUTTI_OF_FILE_##NAME, TUTTI_OF_FILE_##NAME##_END)

#define TUTTI_FILE_FUNCTIONS(X) \
    TUTTI_DIRECTION_ROWS(X, read, READ) \
    TUTTI_DIRECTION_ROWS(X, write, WRITE) \
    TUTTI_FILE_ROW(X, open, OPEN, WITH_STRING, TUTTI_OF_FILE_OPEN, BLOCKING) \
    TUTTI_FILE_ROW(X, set_view, SET_VIEW, WITH_STRING, TUTTI_OF_FILE_SET_VIEW, BLOCKING) \
    TUTTI_FILE_ROW(X, close, CLOSE, PLAIN, TUTTI_OF_FILE_CLOSE, BLOCKING) \
    TUTTI_FILE_ROW(X, sync, SYNC, PLAIN, TUTTI_FILE, BLOCKING) \
    TUTTI_FILE_ROW(X, set_size, SET_SIZE, PLAIN, TUTTI_FILE_OFFSET, BLOCKING) \
    TUTTI_FILE_ROW(X, preallocate, PREALLOCATE, PLAIN, TUTTI_FILE_OFFSET, BLOCKING)

/* The functions that libtutti_wrappers wraps under no MPI. */
#define TUTTI_UNSERVED_FUNCTIONS(X) \
    TUTTI_NEIGHBOR_COLLECTIVE_FUNCTIONS(X) TUTTI_MESSAGE_FUNCTIONS(X) TUTTI_OTHER_CONSTRUCTOR_FUNCTIONS(X) \
    TUTTI_ONE_SIDED_FUNCTIONS(X) TUTTI_FILE_FUNCTIONS(X)

/* All rows. MPI_Init, MPI_Init_thread and MPI_Finalize have none: Fortran's parameters do not follow from C's. */
#define TUTTI_ALL_FUNCTIONS(X) \
    TUTTI_SERVED_COLLECTIVE_FUNCTIONS(X) TUTTI_PERSISTENT_REQUEST_FUNCTIONS(X) TUTTI_WAITALL_FUNCTION(X) \
    TUTTI_OTHER_WAIT_FUNCTIONS(X) TUTTI_TEST_FUNCTIONS(X) TUTTI_CONSTRUCTOR_FUNCTIONS(X) \
    TUTTI_REORDERING_FUNCTIONS(X) TUTTI_DESTRUCTOR_FUNCTIONS(X) TUTTI_SESSION_FUNCTION(X) TUTTI_UNSERVED_FUNCTIONS(X)

// clang-format on
