/* The buffers of one case of `tutti bench`, whose expected values every rank can compute, and the call on them. */
#pragma once

#include "mpi/bench.h"

/* A block of doubles for each rank. If the collective takes a single block, it is the first and the others are empty.
 */
typedef struct {
    double *values;
    double *device_values;                /* a copy of `values`, which is passed to the call; or null */
    int *counts, *offsets, *byte_offsets; /* by rank; one allocation */
    size_t total_count;
} tutti_bench_blocks;

typedef struct {
    tutti_problem problem; /* on MPI_COMM_WORLD, with rank 0 as the root */
    int rank;
    uint64_t call_count; /* seeds the values, so that they differ in every call */
    tutti_bench_blocks send, receive;
    MPI_Datatype *types; /* by rank, for Alltoallw */
} tutti_bench_buffers;

/* Local. Each buffer must hold fewer than 2^31 doubles. Free `buffers` even if this fails. */
tutti_status tutti_bench_buffers_create(tutti_bench_buffers *buffers, const tutti_problem *problem, int rank,
                                        bool is_on_device, tutti_error *error);
void tutti_bench_buffers_free(tutti_bench_buffers *buffers);

/* Local. Computes the lower bound for the block sizes that the buffers of `problem` have. It is zero on one host. */
tutti_status tutti_bench_compute_lower_bound(const tutti_problem *problem, double *seconds, tutti_error *error);

/* Local. Writes new values to the send buffer, and overwrites the receive buffer. */
void tutti_bench_buffers_fill(tutti_bench_buffers *buffers);

/* Collective. Calls the collective through `library`. For TUTTI_BENCH_TUTTI, the result says what executed the call. */
tutti_dispatch_reason tutti_bench_call_collective(const tutti_bench_buffers *buffers, tutti_bench_library library);

/* Local. Returns whether the receive buffer holds the expected values. */
bool tutti_bench_buffers_verify(const tutti_bench_buffers *buffers);
