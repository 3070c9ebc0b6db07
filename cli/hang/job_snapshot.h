/* The snapshots of all ranks, the communicators' members that follow from them, and text for sets of ranks. Ranks are
 * those of MPI_COMM_WORLD unless a name says otherwise. */
#pragma once

#include "hang/rank_snapshot.h"

typedef struct {
    int rank;
    const tutti_comm_record *comm; /* that rank's */
} tutti_comm_member;

typedef struct {
    const tutti_comm_member *members;
    size_t count;
} tutti_member_list;

typedef struct {
    int rank_count;
    tutti_rank_snapshot *const *ranks;
    tutti_comm_member *members; /* sorted by communicator, and then by rank in it */
    size_t member_count;
} tutti_job_snapshot;

/* Borrows `ranks`, none of which may be null. */
tutti_job_snapshot tutti_job_snapshot_create(tutti_rank_snapshot *const *ranks, int rank_count);
void tutti_job_snapshot_free(tutti_job_snapshot *job);

/* Returns the members that have a record of the communicator, which may not be all. */
tutti_member_list tutti_job_snapshot_get_members(const tutti_job_snapshot *job, uint64_t comm_id);

/* Returns the rank that has `comm_rank` in the communicator, or TUTTI_NO_RANK if that is unknown. */
int tutti_job_snapshot_translate_rank(const tutti_job_snapshot *job, uint64_t comm_id, int comm_rank);

/* Returns the time since any rank that answers made progress. */
double tutti_job_snapshot_get_idle_seconds(const tutti_job_snapshot *job);

/* Text that is returned by value, so that one printf() can take several. */
typedef struct {
    char text[96];
} tutti_phrase;

/* Returns "MPI_COMM_WORLD", or a description such as "a 4-rank communicator from MPI_Comm_split". */
tutti_phrase tutti_job_snapshot_describe_comm(const tutti_job_snapshot *job, uint64_t comm_id);

typedef struct {
    bool *contains; /* indexed by rank */
    int rank_count, count;
} tutti_rank_set;

tutti_rank_set tutti_rank_set_create(int rank_count);
void tutti_rank_set_free(tutti_rank_set *set);
#define TUTTI_AUTO_RANK_SET [[gnu::cleanup(tutti_rank_set_free)]] tutti_rank_set

/* Ignores a `rank` that is out of range. */
void tutti_rank_set_add(tutti_rank_set *set, int rank);

/* Returns "rank 3", "ranks 0-2,5", or for many ranges "ranks 0,2,4,... (500 in all)". */
tutti_phrase tutti_rank_set_format(const tutti_rank_set *set);

/* Returns "12 s", "5 min" or "3 h". */
tutti_phrase tutti_duration_format(double seconds);
