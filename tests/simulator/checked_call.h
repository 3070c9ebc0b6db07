/* One collective call of the simulated program, drawn from a seed, whose result is checked on every rank. */
#pragma once

#include "collectives/call.h"
#include "simulator/call_buffer.h"
#include "simulator/scheduler.h"

/* No side of a call has more bytes. */
constexpr size_t MAX_SIDE_BYTES = 256 << 10;

typedef struct {
    tutti_collective collective;
    MPI_Comm comm;
    int rank, rank_count, root;
    int count;          /* of the vector or of a block; where blocks vary, of the longest */
    uint64_t shape;     /* seeds the counts that vary */
    int salt;           /* added to every value, so that calls of one shape have different data */
    bool has_doubles;   /* instead of ints */
    bool has_user_op;   /* instead of MPI_SUM */
    bool is_in_place;   /* in a rooted call, only on its root */
    int count_change;   /* this rank's receive count for its last block, less what is sent */
    int call_index;     /* on `comm` */
    call_buffer input;  /* of MAX_SIDE_BYTES */
    call_buffer output; /* of twice that */
    int counts[2][SIM_MAX_RANKS], offsets[2][SIM_MAX_RANKS], byte_offsets[2][SIM_MAX_RANKS]; /* sent, received */
    int total_counts[2];
    int receive_counts[SIM_MAX_RANKS]; /* as passed */
    MPI_Datatype types[SIM_MAX_RANKS];
    MPI_Request request;
} checked_call;

/* Sets the collective, root and sizes from `shape`, so all ranks of `comm` that pass the same seed agree. */
void checked_call_draw(checked_call *call, MPI_Comm comm, uint64_t shape);

/* Makes this rank pass a receive count above what is sent, or if `may_truncate` possibly below. It has no effect where
 * docs/running.md does not promise that the program can continue. */
void checked_call_draw_count_change(checked_call *call, bool may_truncate, tutti_random *random);

/* Fills the input, and clears the output. */
void checked_call_fill(checked_call *call, int salt);

/* Makes the call through tutti's C API. Ends the job if the error code is wrong, or if ranks choose differently. */
void checked_call_make(checked_call *call, tutti_form form);

/* Makes the blocking call with negative counts, and ends the job unless it is refused. */
void checked_call_make_invalid(checked_call *call);

/* Whether the ranks other than the root return from the blocking call even if the root has not yet made it. */
bool checked_call_is_buffered(const checked_call *call);

/* Whether this rank is not the root of a Gatherv or Scatterv, and has nothing to exchange with it. */
bool checked_call_is_idle(const checked_call *call);

/* Ends the job unless the output is right. */
void checked_call_verify(const checked_call *call);
