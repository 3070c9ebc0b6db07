/* Lets the ranks of a call agree, before the last of them has arrived, on whether to begin without it.
 *
 * Every rank reports its arrival to three voters. A voter votes for the one rank that it still misses after a timeout,
 * or for no rank once all have arrived, and sends its vote to everybody. Two equal votes decide; three different ones
 * decide for no rank. So all ranks reach the same decision whatever the timing, also if a voter is the late rank.
 *
 * The packets have no route, and are taken from those that arrived early. All functions need the engine's lock. */
#pragma once

#include "util/base.h"

constexpr int TUTTI_VOTER_COUNT = 3;
constexpr int TUTTI_NO_LATE_RANK = -1;

typedef struct {
    /* Set by the caller, with the other fields zero: */
    uint64_t call_id;
    int rank, rank_count; /* at least TUTTI_VOTER_COUNT */
    const int *world_ranks;
    int *unsent_count;
    double timeout_seconds; /* may differ between ranks, and be INFINITY */

    bool is_decided;
    int late_rank; /* once decided; or TUTTI_NO_LATE_RANK */
    int votes[TUTTI_VOTER_COUNT], vote_count;

    /* On a voter: */
    bool has_voted;
    int missing_count;
    int64_t missing_rank_sum;
    bool misses_one_rank;
    double wait_start_time, waited_seconds; /* for that one rank, until the vote */
} tutti_arrival_vote;

/* Both return an MPI error code. Poll until the vote is decided, and again until it is finished before the call ends.
 */
int tutti_arrival_vote_start(tutti_arrival_vote *vote);
int tutti_arrival_vote_poll(tutti_arrival_vote *vote);

/* Whether this rank has received all its packets. */
static inline bool tutti_arrival_vote_is_finished(const tutti_arrival_vote *vote)
{
    return vote->vote_count == TUTTI_VOTER_COUNT && vote->missing_count == 0;
}
