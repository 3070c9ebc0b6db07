/* The voters are the first ranks. A packet's `position` is one more than the rank that it names. */
#include "engine/arrival_vote.h"

#include "engine/routing.h"
#include "transport/buffer_pool.h"
#include "util/assertion.h"
#include "util/clock.h"

enum { ARRIVAL_PHASE, VOTE_PHASE };

static bool is_voter(const tutti_arrival_vote *vote)
{
    return vote->rank < TUTTI_VOTER_COUNT;
}

static void count_vote(tutti_arrival_vote *vote, int late_rank)
{
    TUTTI_ASSERT(vote->vote_count < TUTTI_VOTER_COUNT);
    for (int i = 0; i < vote->vote_count; i++) {
        if (vote->votes[i] != late_rank) continue;
        vote->is_decided = true;
        vote->late_rank = late_rank;
    }

    vote->votes[vote->vote_count] = late_rank;
    vote->vote_count++;
    if (vote->vote_count == TUTTI_VOTER_COUNT) vote->is_decided = true;
}

static void count_message(tutti_arrival_vote *vote, int phase, int named_rank)
{
    if (phase == VOTE_PHASE) {
        count_vote(vote, named_rank);
        return;
    }

    vote->missing_count--;
    vote->missing_rank_sum -= named_rank;
}

/* Sends to the first `receiver_count` ranks, which may include this one. */
static int send_message(tutti_arrival_vote *vote, int receiver_count, int phase, int named_rank)
{
    tutti_packet header = {.call_id = vote->call_id,
                           .position = (uint64_t)named_rank + 1,
                           .source = vote->rank,
                           .kind = TUTTI_PACKET_OPEN,
                           .phase = (uint8_t)phase};
    if (vote->rank < receiver_count) count_message(vote, phase, named_rank);

    for (int rank = 0; rank < receiver_count; rank++) {
        if (rank == vote->rank) continue;
        int mpi_error = tutti_packet_send_header(vote->world_ranks[rank], &header, vote->unsent_count);
        if (mpi_error) return mpi_error;
    }
    return MPI_SUCCESS;
}

int tutti_arrival_vote_start(tutti_arrival_vote *vote)
{
    TUTTI_ASSERT(vote->rank_count >= TUTTI_VOTER_COUNT);
    vote->late_rank = TUTTI_NO_LATE_RANK;
    if (is_voter(vote)) {
        vote->missing_count = vote->rank_count;
        vote->missing_rank_sum = (int64_t)vote->rank_count * (vote->rank_count - 1) / 2;
    }

    int sender_count = is_voter(vote) ? vote->rank_count : TUTTI_VOTER_COUNT;
    for (int rank = 0; rank < sender_count; rank++)
        if (rank != vote->rank && !tutti_channel_expect_sender(vote->world_ranks[rank])) return MPI_ERR_NO_MEM;
    return send_message(vote, TUTTI_VOTER_COUNT, ARRIVAL_PHASE, vote->rank);
}

static void receive_messages(tutti_arrival_vote *vote)
{
    tutti_packet_route route = {.entry.key = vote->call_id};
    tutti_buffered_packet *packets = nullptr;
    tutti_early_packets_move(&route, &packets);

    while (packets) {
        tutti_buffered_packet *buffered = packets;
        packets = buffered->next;
        count_message(vote, buffered->packet.phase, (int)buffered->packet.position - 1);
        tutti_pool_free(buffered);
    }
}

static int cast_vote(tutti_arrival_vote *vote, int late_rank)
{
    vote->has_voted = true;
    return send_message(vote, vote->rank_count, VOTE_PHASE, late_rank);
}

int tutti_arrival_vote_poll(tutti_arrival_vote *vote)
{
    receive_messages(vote);
    if (!is_voter(vote) || vote->has_voted) return MPI_SUCCESS;

    if (vote->misses_one_rank) {
        vote->waited_seconds = tutti_now() - vote->wait_start_time;
    } else if (vote->missing_count == 1) {
        vote->misses_one_rank = true;
        vote->wait_start_time = tutti_now();
    }

    /* After the decision, this rank stops polling until the end of the call. */
    if (vote->is_decided) return cast_vote(vote, vote->late_rank);
    if (vote->missing_count == 0) return cast_vote(vote, TUTTI_NO_LATE_RANK);

    bool has_timed_out = vote->misses_one_rank && vote->waited_seconds >= vote->timeout_seconds;
    return has_timed_out ? cast_vote(vote, (int)vote->missing_rank_sum) : MPI_SUCCESS;
}
