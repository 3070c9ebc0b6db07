/* Where one rank is at one moment. Its monitor reads that from the rank's record, and sends it to rank 0's monitor. */
#pragma once

#include "profile/rank_record.h"

#include <stddef.h>

/* A snapshot's wildcards, whatever values the rank's MPI gives them. */
constexpr int TUTTI_ANY_SOURCE = -1;
constexpr int TUTTI_PROC_NULL = -2;
constexpr int TUTTI_ANY_TAG = -1;

/* In the order in which a notice lists them. */
typedef enum {
    TUTTI_STATE_DEAD, /* it has exited without MPI_Finalize */
    TUTTI_STATE_STOPPED,
    TUTTI_STATE_UNREACHABLE, /* its monitor no longer answers */
    TUTTI_STATE_OUTSIDE_MPI,
    TUTTI_STATE_POLLING, /* it keeps making tests that fail */
    TUTTI_STATE_IN_CALL,
    TUTTI_STATE_FINISHED,    /* it has returned from MPI_Finalize */
    TUTTI_STATE_UNMONITORED, /* no monitor of it has connected */
} tutti_rank_state;

typedef struct {
    tutti_rank_state state;
    int thread_count; /* of the live threads that have called MPI */
    double idle_seconds;
    char host[64];

    tutti_call_record call;                                 /* the current or the last */
    int request_count;                                      /* as in tutti_thread_record */
    tutti_call_record requests[TUTTI_MAX_AWAITED_REQUESTS]; /* TUTTI_MPI_NONE where the creating call is unknown */

    /* The call site is `python_site` unless that is empty. Outside MPI, `python_site` is the current line. */
    char python_site[200];
    char module[512];
    uint64_t address;

    int comm_count;
    tutti_comm_record comms[];
} tutti_rank_snapshot;

/* What a monitor has seen of its rank over time. */
typedef struct {
    tutti_rank_record *record;
    double interval_seconds; /* between samples */
    double sample_time;
    uint64_t progress_count, failed_test_count;
    double idle_seconds, seconds_since_test;
    bool is_stopped, has_exited;
} tutti_rank_sampler;

/* Updates `sampler` from its record. */
void tutti_rank_sampler_update(tutti_rank_sampler *sampler);

/* Returns the rank's MPI_COMM_WORLD, which is zeroed until the rank has left TUTTI_PHASE_STARTING. */
static inline const tutti_comm_record *tutti_rank_sampler_get_world(const tutti_rank_sampler *sampler)
{
    return &sampler->record->comms[TUTTI_RECORDED_COMMS - 1];
}

/* Updates `sampler`, and returns a snapshot, which the caller frees. */
tutti_rank_snapshot *tutti_rank_snapshot_create(tutti_rank_sampler *sampler);

static inline size_t tutti_rank_snapshot_get_bytes(int comm_count)
{
    return sizeof(tutti_rank_snapshot) + comm_count * sizeof(tutti_comm_record);
}

/* Makes every enumerator, count and string of `snapshot` valid. A rank may have overwritten its record by mistake. */
void tutti_rank_snapshot_sanitize(tutti_rank_snapshot *snapshot);

/* Returns zeroed memory. On failure the monitor exits, which leaves the job unaffected. */
void *tutti_monitor_allocate(size_t count, size_t item_bytes);
