/* The unified scheme on a team. Workers retain their results, and reply without data. The root commands the first
 * workers that finish to reduce, and each of those replies with some decoded columns of the product. */
#pragma once

#include "coded/math/shuffle/unified.h"
#include "coded/runtime/reply_collection.h"

/* The data of a REDUCE command, whose `element`, `row_count` and `width` describe one retained result. */
typedef struct {
    tutti_unified scheme;
    tutti_route route;
    double tolerance;
    int reducer_count;               /* more than the scheme waits for, if that many could not meet the tolerance */
    int reducers[TUTTI_MAX_WORKERS]; /* worker indices, in ascending order */
} tutti_reduce_request;

constexpr long TUTTI_CHUNK_REDUCED = -1;

/* The reply to a REDUCE command. On success, the reducer's columns of all sources follow in row-major order. */
typedef struct {
    tutti_reply reply; /* `block` is TUTTI_CHUNK_REDUCED */
    tutti_status status;
    double gain; /* of the reducer's decoder, as in coded/math/accuracy.h */
    tutti_shuffle_report report;
} tutti_reducer_reply;

/* On a worker: executes a REDUCE command together with the other reducers, and replies. */
void tutti_unified_reduce(MPI_Comm team_comm, const tutti_worker_command *command, const char *retained_results);

/* On the root, instead of tutti_collection_run. If a reducer is lost or too few workers remain, the root computes the
 * product itself. */
[[nodiscard]] tutti_status tutti_unified_collect(const tutti_distribution *distribution, tutti_assembly *assembly,
                                                 const tutti_unified *scheme, tutti_route route, tutti_error *error);
