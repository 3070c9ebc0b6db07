/* Copies all of this rank's counters into one record. */
#include "report/snapshot.h"

#include "comm/context.h"
#include "dispatch/call_statistics.h"
#include "report/processor_sharing.h"
#include "report/regions.h"
#include "report/report_times.h"

#include <math.h>
#include <stdlib.h>

static void add_row(int function, int size_class, int reason, const tutti_call_statistics *statistics, void *profile)
{
    bool is_last_class = size_class == TUTTI_SIZE_CLASS_COUNT - 1;
    tutti_collective_row row = {.min_bytes = size_class > 0 ? tutti_size_class_get_limit(size_class - 1) + 1 : 0,
                                .max_bytes = is_last_class ? INFINITY : tutti_size_class_get_limit(size_class),
                                .call_count = statistics->call_count,
                                .bytes = statistics->bytes,
                                .seconds = statistics->seconds,
                                .lower_bound_seconds = statistics->lower_bound_seconds};
    snprintf(row.function, sizeof row.function, "%s", tutti_function_get_name(function));
    snprintf(row.served_by, sizeof row.served_by, "%s", tutti_dispatch_reason_get_name(reason));
    tutti_job_profile_add_row(profile, &row);
}

static void add_traffic(tutti_report_snapshot *snapshot, const tutti_layout *layout, const tutti_message_totals *sent)
{
    const tutti_context *world = tutti_context_get();
    tutti_job_profile *profile = &snapshot->profile;
    int group_size = tutti_rank_group_get_size(world->rank_count);
    for (int destination = 0; destination < world->rank_count; destination++) {
        tutti_message_totals totals = sent[destination];
        if (totals.message_count == 0 || destination == world->rank) continue;

        tutti_link path = tutti_layout_get_path(layout, layout->host_of[world->rank], layout->host_of[destination]);
        profile->model_transfer_seconds += totals.bytes / path.rate;
        profile->model_latency_seconds += totals.message_count * (path.latency + path.overhead);

        snapshot->totals.sent_bytes[destination / group_size] += (float)totals.bytes;
        tutti_job_profile_add_pair(profile, &(tutti_rank_pair){world->rank, destination, totals});
    }
}

static void add_up_times(tutti_report_snapshot *snapshot)
{
    const tutti_job_profile *profile = &snapshot->profile;
    tutti_rank_totals *totals = &snapshot->totals;
    if (tutti_times_has_wrappers())
        for (int kind = 0; kind < TUTTI_CALL_KINDS; kind++) totals->mpi_seconds += profile->times[kind].seconds;
    else
        for (int i = 0; i < profile->row_count; i++) totals->mpi_seconds += profile->rows[i].seconds;
    totals->communication_seconds = totals->mpi_seconds - profile->times[TUTTI_CALLS_FILES].seconds;
}

bool tutti_snapshot_take(tutti_report_snapshot *snapshot, const tutti_layout *layout, double job_seconds)
{
    const tutti_context *world = tutti_context_get();
    tutti_message_totals *sent = tutti_allocate(world->rank_count, sizeof *sent);
    if (!sent) return false;

    tutti_rank_totals *totals = &snapshot->totals;
    const char *host = world->cluster.vertices[world->vertex_of_rank[world->rank]].name;
    snprintf(totals->host, sizeof totals->host, "%s", host);
    totals->run_seconds = tutti_times_get_run_seconds();

    double slice_seconds = tutti_time_slice_get_seconds(MAX(job_seconds, totals->run_seconds));
    snapshot->slice_seconds =
        tutti_times_read(world->rank, totals->run_seconds, slice_seconds, &snapshot->profile, sent);
    tutti_call_statistics_visit(add_row, &snapshot->profile);
    tutti_regions_read(&snapshot->profile);
    add_traffic(snapshot, layout, sent);
    add_up_times(snapshot);
    if (tutti_times_has_wrappers()) {
        double compute_seconds = totals->run_seconds - totals->mpi_seconds;
        snapshot->profile.processor_wait_seconds =
            tutti_processor_sharing_get_lost_seconds(totals->run_seconds, compute_seconds);
    }

    free(sent);
    return true;
}
