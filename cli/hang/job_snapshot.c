/* Indexing the communicators' members, and formatting. */
#include "hang/job_snapshot.h"

#include "util/base.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

constexpr int MAX_LISTED_RANGES = 3;

static int compare_members(const void *left, const void *right)
{
    const tutti_comm_record *a = ((const tutti_comm_member *)left)->comm;
    const tutti_comm_record *b = ((const tutti_comm_member *)right)->comm;
    if (a->id != b->id) return a->id < b->id ? -1 : 1;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

tutti_job_snapshot tutti_job_snapshot_create(tutti_rank_snapshot *const *ranks, int rank_count)
{
    size_t capacity = 0;
    for (int rank = 0; rank < rank_count; rank++) capacity += ranks[rank]->comm_count;

    tutti_job_snapshot job = {rank_count, ranks, tutti_monitor_allocate(capacity, sizeof *job.members), 0};
    for (int rank = 0; rank < rank_count; rank++)
        for (int i = 0; i < ranks[rank]->comm_count; i++)
            job.members[job.member_count++] = (tutti_comm_member){rank, &ranks[rank]->comms[i]};
    qsort(job.members, job.member_count, sizeof *job.members, compare_members);
    return job;
}

void tutti_job_snapshot_free(tutti_job_snapshot *job)
{
    free(job->members);
}

/* Returns the index of the first member that is not before rank `comm_rank` of the communicator. */
static size_t find_lower_bound(const tutti_job_snapshot *job, uint64_t comm_id, int comm_rank)
{
    const tutti_comm_member key = {.comm = &(tutti_comm_record){.id = comm_id, .rank = comm_rank}};
    size_t low = 0, high = job->member_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_members(&job->members[middle], &key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

tutti_member_list tutti_job_snapshot_get_members(const tutti_job_snapshot *job, uint64_t comm_id)
{
    size_t first = find_lower_bound(job, comm_id, 0);
    return (tutti_member_list){job->members + first, find_lower_bound(job, comm_id, INT_MAX) - first};
}

int tutti_job_snapshot_translate_rank(const tutti_job_snapshot *job, uint64_t comm_id, int comm_rank)
{
    if (comm_id == TUTTI_WORLD_COMM_ID)
        return comm_rank >= 0 && comm_rank < job->rank_count ? comm_rank : TUTTI_NO_RANK;

    size_t index = find_lower_bound(job, comm_id, comm_rank);
    if (index == job->member_count) return TUTTI_NO_RANK;

    const tutti_comm_member *member = &job->members[index];
    return member->comm->id == comm_id && member->comm->rank == comm_rank ? member->rank : TUTTI_NO_RANK;
}

double tutti_job_snapshot_get_idle_seconds(const tutti_job_snapshot *job)
{
    double idle_seconds = INFINITY;
    for (int rank = 0; rank < job->rank_count; rank++) {
        tutti_rank_state state = job->ranks[rank]->state;
        bool answers =
            state == TUTTI_STATE_STOPPED || (state >= TUTTI_STATE_OUTSIDE_MPI && state <= TUTTI_STATE_IN_CALL);
        if (answers) idle_seconds = MIN(idle_seconds, job->ranks[rank]->idle_seconds);
    }
    return isinf(idle_seconds) ? 0 : idle_seconds;
}

tutti_phrase tutti_job_snapshot_describe_comm(const tutti_job_snapshot *job, uint64_t comm_id)
{
    if (comm_id == TUTTI_WORLD_COMM_ID) return (tutti_phrase){"MPI_COMM_WORLD"};

    tutti_member_list list = tutti_job_snapshot_get_members(job, comm_id);
    if (!list.count) return (tutti_phrase){"an untracked communicator"};

    const tutti_comm_record *comm = list.members[0].comm;
    tutti_phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "a %d-rank communicator from %s", comm->rank_count,
             tutti_mpi_function_get_traits(comm->constructor)->name);
    return phrase;
}

tutti_rank_set tutti_rank_set_create(int rank_count)
{
    return (tutti_rank_set){.contains = tutti_monitor_allocate(rank_count, sizeof(bool)), .rank_count = rank_count};
}

void tutti_rank_set_free(tutti_rank_set *set)
{
    free(set->contains);
}

void tutti_rank_set_add(tutti_rank_set *set, int rank)
{
    if (rank < 0 || rank >= set->rank_count || set->contains[rank]) return;

    set->contains[rank] = true;
    set->count++;
}

tutti_phrase tutti_rank_set_format(const tutti_rank_set *set)
{
    tutti_phrase phrase = {};
    FILE *out = fmemopen(phrase.text, sizeof phrase.text - 1, "w");
    if (!out) return phrase;

    fputs(set->count == 1 ? "rank " : "ranks ", out);
    int range_count = 0;
    for (int rank = 0; rank < set->rank_count; rank++) {
        if (!set->contains[rank]) continue;
        if (range_count == MAX_LISTED_RANGES) {
            fprintf(out, ",... (%d in all)", set->count);
            break;
        }

        int first = rank;
        while (rank + 1 < set->rank_count && set->contains[rank + 1]) rank++;
        fprintf(out, "%s%d", range_count ? "," : "", first);
        if (rank > first) fprintf(out, "-%d", rank);
        range_count++;
    }
    fclose(out);
    return phrase;
}

tutti_phrase tutti_duration_format(double seconds)
{
    constexpr double MINUTE = 60;
    constexpr double HOUR = 60 * MINUTE;
    tutti_phrase phrase;
    if (seconds < 2 * MINUTE)
        snprintf(phrase.text, sizeof phrase.text, "%.0f s", seconds);
    else if (seconds < 2 * HOUR)
        snprintf(phrase.text, sizeof phrase.text, "%.0f min", seconds / MINUTE);
    else
        snprintf(phrase.text, sizeof phrase.text, "%.0f h", seconds / HOUR);
    return phrase;
}
