/* One all-to-all step, which runs while the caller prepares the next. */
#pragma once

#include "coded/runtime/shuffle/peers.h"

typedef enum { TUTTI_ALLTOALL_RECEIVE, TUTTI_ALLTOALL_SEND } tutti_alltoall_direction;

typedef struct {
    char *data;
    int *counts, *offsets; /* by rank, in bytes */
} tutti_alltoall_buffer;

typedef struct {
    tutti_alltoall_buffer buffers[2]; /* by direction */
    MPI_Request *requests;
    int request_count;
} tutti_alltoall_step;

/* Allocates the buffers, each of at most INT_MAX bytes. Returns false without memory; free `step` in either case. */
[[nodiscard]] bool tutti_alltoall_step_create(tutti_alltoall_step *step, int rank_count, size_t receive_bytes,
                                              size_t send_bytes);
void tutti_alltoall_step_free(tutti_alltoall_step *step);

/* Collective. MPI owns the buffers until tutti_alltoall_step_wait returns. */
void tutti_alltoall_step_start(tutti_alltoall_step *step, const tutti_peers *peers);
void tutti_alltoall_step_wait(tutti_alltoall_step *step);
