/* Writes the report of a made-up job with 10,000 ranks to each path in the arguments. Rank 7777 is late, and every
 * string that a user can influence contains markup. */
#include "report/report_summary.h"

#include <stdlib.h>

#define MARKUP "</script><img src=x onerror=document.body.remove()><!--"

constexpr int RANK_COUNT = 10'000;
constexpr int RANKS_PER_HOST = 20;
constexpr int HOSTS_PER_SWITCH = 25;
constexpr int LATE_RANK = 7777;
constexpr int HOST_COUNT = RANK_COUNT / RANKS_PER_HOST;
constexpr int SWITCH_COUNT = HOST_COUNT / HOSTS_PER_SWITCH;
constexpr double RUN_SECONDS = 128;
constexpr double COMPUTE_SECONDS = 40;
constexpr double LATE_SECONDS = 100;

static void add_rank(tutti_summary *summary, int rank)
{
    tutti_rank_totals *totals = &summary->ranks[rank];
    snprintf(totals->host, sizeof totals->host, "n%d" MARKUP, rank / RANKS_PER_HOST);
    totals->run_seconds = RUN_SECONDS;
    totals->mpi_seconds = RUN_SECONDS - (rank == LATE_RANK ? LATE_SECONDS : COMPUTE_SECONDS + rank % 1000 / 200.0);
    totals->communication_seconds = totals->mpi_seconds;

    static const int strides[] = {1, -1, 100, -100, 2500, -2500};
    for (int i = 0; i < TUTTI_COUNT(strides); i++) {
        tutti_rank_pair pair = {rank, (rank + strides[i] + RANK_COUNT) % RANK_COUNT, {1000, 1e9 / (1 + 5 * i)}};
        totals->sent_bytes[pair.to / tutti_rank_group_get_size(RANK_COUNT)] += (float)pair.totals.bytes;
        tutti_job_profile_add_pair(&summary->profile, &pair);
    }
}

static void add_calls(tutti_job_profile *profile)
{
    profile->times[TUTTI_CALLS_WAITING] = (tutti_call_time){6e7, 60.0 * RANK_COUNT};
    profile->times[TUTTI_CALLS_COLLECTIVES] = (tutti_call_time){1e7, 25.5 * RANK_COUNT};
    profile->model_latency_seconds = 4.0 * RANK_COUNT;
    profile->message_classes[5] = (tutti_message_totals){6e7, 1.4e13};
    for (int i = 0; i < TUTTI_TIME_SLICE_COUNT; i++)
        profile->max_compute_seconds[i] = LATE_SECONDS / TUTTI_TIME_SLICE_COUNT;

    tutti_job_profile_add_row(profile,
                              &(tutti_collective_row){"allreduce", "ring", 262145, 2097152, 900, 9e8, 2e5, 1e5});
    tutti_job_profile_add_row(profile,
                              &(tutti_collective_row){"allreduce", "chain", 262145, 2097152, 100, 1e8, 55e3, 1e4});
    tutti_job_profile_add_object(profile, &(tutti_object_file){1, "/opt/app"});
    tutti_job_profile_add_site(profile, &(tutti_site_totals){1, 0x1234, "MPI_Waitall", 6e7, 6e5, 62, 5});
    tutti_job_profile_add_site(profile, &(tutti_site_totals){1, 0x5678, "MPI_Allreduce", 1e7, 255e3, 27, 6});
    profile->regions[profile->region_count++] = (tutti_region_totals){MARKUP, 1e6, 1e6, 7e5};
}

static void add_links(tutti_traffic_report *traffic)
{
    static char names[HOST_COUNT + SWITCH_COUNT + 1][80];
    *traffic = (tutti_traffic_report){.link_count = TUTTI_COUNT(names), .rate = 12.5e9, .bytes = 2.5e11, .seconds = 20};
    traffic->links = tutti_allocate(traffic->link_count, sizeof *traffic->links);
    if (!traffic->links) abort();

    int top = traffic->link_count - 1;
    for (int i = 0; i < HOST_COUNT; i++) {
        snprintf(names[i], sizeof *names, "n%d" MARKUP, i);
        traffic->links[i] =
            (tutti_link_totals){names[i], HOST_COUNT + i / HOSTS_PER_SWITCH, true, 12.5e9, i ? 1e10 : 2e11, 1e10};
    }
    for (int i = HOST_COUNT; i < top; i++) {
        snprintf(names[i], sizeof *names, "s%d", i - HOST_COUNT);
        traffic->links[i] = (tutti_link_totals){names[i], top, false, 12.5e9, 2.5e11 / (1 + i - HOST_COUNT), 5e10};
    }
    traffic->links[top] = (tutti_link_totals){.name = "", .parent = -1};
    traffic->link = names[HOST_COUNT];
}

int main(int argc, char **argv)
{
    tutti_summary *summary = tutti_summary_create(&(tutti_job_description){
        .rank_count = RANK_COUNT, .covers_all_calls = true, .command = "./app '" MARKUP "' \xff"});
    if (!summary) abort();

    for (int rank = 0; rank < RANK_COUNT; rank++) add_rank(summary, rank);
    add_calls(&summary->profile);
    add_links(&summary->traffic);
    summary->sources[0] = (tutti_site_source){"solve<double>" MARKUP, "/src/<i>grid.c", 12};

    summary->trials = tutti_allocate(1, sizeof *summary->trials);
    if (!summary->trials) abort();
    summary->trials[summary->trial_count++] =
        (tutti_trial_outcome){"allreduce", "chain", "ring", 1 << 20, 0, RANK_COUNT, true, 1.5};
    summary->trial_call_count = 100;
    summary->trial_lost_seconds = 2;
    tutti_summary_analyze(summary);

    tutti_status status = TUTTI_OK;
    for (int i = 1; i < argc && !status; i++) status = tutti_summary_write(summary, argv[i], stdout, nullptr);
    tutti_summary_free(summary);
    return status;
}
