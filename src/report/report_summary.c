/* Derives the report's figures from the ranks' measurements: totals, the causes of waiting, and the late ranks. */
#include "report/report_summary.h"

#include <stdlib.h>
#include <string.h>

tutti_summary *tutti_summary_create(const tutti_job_description *job)
{
    tutti_summary *summary = tutti_allocate(1, sizeof *summary);
    if (!summary) return nullptr;

    summary->job = *job;
    summary->ranks = tutti_allocate(job->rank_count, sizeof *summary->ranks);
    if (summary->ranks) return summary;

    free(summary);
    return nullptr;
}

void tutti_summary_free(tutti_summary *summary)
{
    if (!summary) return;
    free(summary->ranks);
    free(summary->trials);
    free(summary->traffic.links);
    free(summary);
}

static double clamp(double value, double min, double max)
{
    return MAX(min, MIN(value, max));
}

static double get_compute_seconds(const tutti_rank_totals *rank)
{
    return MAX(rank->run_seconds - rank->communication_seconds, 0);
}

/* Sets the job's totals, and returns the mean time outside communication. */
static double add_up_ranks(tutti_summary *summary)
{
    double compute_seconds = 0;
    for (const tutti_rank_totals *rank = summary->ranks; rank < summary->ranks + summary->job.rank_count; rank++) {
        summary->recorded_rank_count += rank->run_seconds > 0;
        summary->job_seconds = MAX(summary->job_seconds, rank->run_seconds);
        summary->mpi_seconds += rank->mpi_seconds;
        summary->communication_seconds += rank->communication_seconds;
        compute_seconds += get_compute_seconds(rank);
    }

    int rank_count = MAX(summary->recorded_rank_count, 1);
    summary->mpi_seconds /= rank_count;
    summary->communication_seconds /= rank_count;
    return compute_seconds / rank_count;
}

static void convert_to_means(tutti_job_profile *profile, int rank_count)
{
    profile->processor_wait_seconds /= rank_count;
    profile->short_call_seconds /= rank_count;
    profile->model_transfer_seconds /= rank_count;
    profile->model_latency_seconds /= rank_count;
    for (int kind = 0; kind < TUTTI_CALL_KINDS; kind++) profile->times[kind].seconds /= rank_count;
    for (int i = 0; i < profile->site_count; i++) profile->sites[i].seconds /= rank_count;

    for (int i = 0; i < profile->region_count; i++) {
        profile->regions[i].seconds /= rank_count;
        profile->regions[i].mpi_seconds /= rank_count;
    }
    for (int i = 0; i < profile->row_count; i++) {
        profile->rows[i].seconds /= rank_count;
        profile->rows[i].lower_bound_seconds /= rank_count;
    }
}

static tutti_size_row *find_or_add_size_row(tutti_summary *summary, const tutti_collective_row *row)
{
    tutti_size_row *size_row = summary->size_rows;
    for (; size_row < summary->size_rows + summary->size_row_count; size_row++)
        if (size_row->totals.min_bytes == row->min_bytes && !strcmp(size_row->totals.function, row->function))
            return size_row;

    summary->size_row_count++;
    size_row->totals = (tutti_collective_row){.min_bytes = row->min_bytes, .max_bytes = row->max_bytes};
    memcpy(size_row->totals.function, row->function, sizeof row->function);
    return size_row;
}

static int compare_size_rows(const void *left, const void *right)
{
    const tutti_size_row *a = left, *b = right;
    return (a->totals.seconds < b->totals.seconds) - (a->totals.seconds > b->totals.seconds);
}

static void group_rows(tutti_summary *summary)
{
    const tutti_job_profile *profile = &summary->profile;
    for (const tutti_collective_row *row = profile->rows; row < profile->rows + profile->row_count; row++) {
        tutti_size_row *size_row = find_or_add_size_row(summary, row);
        size_row->totals.call_count += row->call_count;
        size_row->totals.bytes += row->bytes;
        size_row->totals.seconds += row->seconds;
        size_row->totals.lower_bound_seconds += row->lower_bound_seconds;
        if (row->lower_bound_seconds > 0) size_row->bounded_seconds += row->seconds;
        if (row->call_count > size_row->main_call_count) {
            size_row->main_call_count = row->call_count;
            memcpy(size_row->totals.served_by, row->served_by, sizeof row->served_by);
        }
        summary->collective_seconds += row->seconds;
    }
    qsort(summary->size_rows, summary->size_row_count, sizeof *summary->size_rows, compare_size_rows);
}

static bool is_blocking(const tutti_collective_row *row)
{
    return row->function[0] != 'i' && !strstr(row->function, "_init");
}

/* The lower bound counts only bytes, so it says nothing about calls that latency bounds. The time of a non-blocking
 * call is only that of starting it. */
double tutti_summary_get_bound_ratio(const tutti_summary *summary, const tutti_size_row *row)
{
    double bound_seconds = row->totals.lower_bound_seconds;
    bool is_rate_bound = bound_seconds > row->totals.call_count * summary->job.collective_latency;
    return is_rate_bound && is_blocking(&row->totals) ? row->bounded_seconds / bound_seconds : 0;
}

/* What the cluster's links predict for a rank's communication. */
typedef struct {
    double transfer_seconds, latency_seconds;
    double min_job_seconds; /* that the links need, however the work is balanced */
} network_model;

/* Non-blocking calls have no lower bound. Their bytes then count as crossing the network once. */
static double predict_transfer_seconds(const tutti_job_description *job, const tutti_collective_row *row)
{
    bool is_recorded_traffic = strstr(row->function, "alltoall");
    if (is_recorded_traffic) return 0;
    if (is_blocking(row) || job->collective_rate <= 0) return row->lower_bound_seconds;
    return row->bytes / job->collective_rate;
}

static network_model predict_network(const tutti_summary *summary)
{
    const tutti_job_profile *profile = &summary->profile;
    network_model model = {.transfer_seconds = MAX(profile->model_transfer_seconds, summary->traffic.seconds)};
    double collective_count =
        profile->times[TUTTI_CALLS_COLLECTIVES].call_count + profile->times[TUTTI_CALLS_OTHER_COLLECTIVES].call_count;
    collective_count /= MAX(summary->recorded_rank_count, 1);

    double collective_bound = 0;
    for (const tutti_collective_row *row = profile->rows; row < profile->rows + profile->row_count; row++) {
        collective_bound += row->lower_bound_seconds;
        model.transfer_seconds += predict_transfer_seconds(&summary->job, row);
        if (!is_blocking(row)) collective_count += row->call_count;
    }
    model.latency_seconds = profile->model_latency_seconds + collective_count * summary->job.collective_latency;

    /* A job that has clearly beaten the bound shows that the rates are wrong. */
    constexpr double RATE_TOLERANCE = 1.25;
    double bound = MAX(summary->traffic.seconds, collective_bound);
    if (bound <= RATE_TOLERANCE * summary->job_seconds) model.min_job_seconds = bound;
    return model;
}

/* Returns the part of the communication time in which a rank waits for partners that are still computing.
 *
 * In each time slice, a rank waits for as long as the busiest rank computes more than it does. Slices cannot show
 * ranks that take turns within one of them. So the time in shorter calls that neither this nor `model` explains is
 * shared between computation and the network, in proportion to how much there is of each. */
static double estimate_late_partner_seconds(const tutti_summary *summary, const network_model *model,
                                            double compute_seconds)
{
    double communication_seconds = summary->communication_seconds;
    if (communication_seconds <= 0) return 0;

    double critical_seconds = 0;
    for (int i = 0; i < TUTTI_TIME_SLICE_COUNT; i++) critical_seconds += summary->profile.max_compute_seconds[i];
    double late_seconds = MAX(critical_seconds - compute_seconds, 0);

    double network_seconds = model->transfer_seconds + model->latency_seconds;
    double unexplained_seconds = communication_seconds - late_seconds - network_seconds;
    if (unexplained_seconds > 0 && compute_seconds > 0) {
        double short_fraction = summary->profile.short_call_seconds / communication_seconds;
        double compute_fraction = compute_seconds / (compute_seconds + network_seconds);
        double max_seconds = (summary->recorded_rank_count - 1) * compute_seconds; /* if no two ranks compute at once */
        late_seconds = MIN(late_seconds + unexplained_seconds * short_fraction * compute_fraction, max_seconds);
    }

    /* While a link is busy, a punctual partner would not end the wait. */
    double slack_seconds = summary->job_seconds - model->min_job_seconds;
    return clamp(late_seconds, 0, MIN(communication_seconds, slack_seconds));
}

static void split_communication(tutti_summary *summary, double compute_seconds)
{
    network_model model = predict_network(summary);
    summary->late_partner_seconds = estimate_late_partner_seconds(summary, &model, compute_seconds);

    double network_seconds = summary->communication_seconds - summary->late_partner_seconds;
    if (model.transfer_seconds > 0)
        summary->transfer_seconds =
            network_seconds * model.transfer_seconds / (model.transfer_seconds + model.latency_seconds);
    summary->latency_seconds = MAX(network_seconds - summary->transfer_seconds, 0);
}

static void add_late_rank(tutti_summary *summary, tutti_late_rank late_rank)
{
    tutti_late_rank *late_ranks = summary->late_ranks;
    if (summary->late_rank_count < TUTTI_MAX_LATE_RANKS)
        summary->late_rank_count++;
    else if (late_rank.seconds <= late_ranks[TUTTI_MAX_LATE_RANKS - 1].seconds)
        return;

    int index = summary->late_rank_count - 1;
    for (; index > 0 && late_ranks[index - 1].seconds < late_rank.seconds; index--)
        late_ranks[index] = late_ranks[index - 1];
    late_ranks[index] = late_rank;
}

/* A rank is late by the time that it computed beyond the others' mean, as far as they communicated longer than it did,
 * and as far as they waited for late partners at all. */
static void find_late_ranks(tutti_summary *summary, double compute_seconds)
{
    constexpr double MIN_JOB_FRACTION = 0.02;
    constexpr double MIN_COMMUNICATION_FRACTION = 0.1;
    int rank_count = summary->recorded_rank_count;
    if (rank_count < 2) return;

    /* Turns a rank's distance from the mean of all ranks into its distance from the mean of the others. */
    double scale = (double)rank_count / (rank_count - 1);
    double min_seconds =
        MAX(MIN_JOB_FRACTION * summary->job_seconds, MIN_COMMUNICATION_FRACTION * summary->communication_seconds);
    for (int rank = 0; rank < summary->job.rank_count; rank++) {
        const tutti_rank_totals *totals = &summary->ranks[rank];
        double seconds = MIN(get_compute_seconds(totals) - compute_seconds,
                             summary->communication_seconds - totals->communication_seconds);
        if (summary->job.covers_all_calls) seconds = MIN(seconds, summary->late_partner_seconds);
        if (scale * seconds > min_seconds) add_late_rank(summary, (tutti_late_rank){rank, scale * seconds});
    }
}

static tutti_job_limit find_limit(const tutti_summary *summary)
{
    /* Ranks that share processors also wait for each other's turns, which would look like a late partner. */
    constexpr double MIN_PROCESSOR_WAIT_FRACTION = 0.25;
    double network_seconds = summary->transfer_seconds + summary->latency_seconds;
    double min_wait_seconds = MAX(MIN_PROCESSOR_WAIT_FRACTION * summary->job_seconds, network_seconds);
    if (summary->profile.processor_wait_seconds > min_wait_seconds) return TUTTI_LIMIT_PROCESSORS;

    constexpr double MIN_JOB_FRACTION = 0.1;
    double file_seconds = summary->profile.times[TUTTI_CALLS_FILES].seconds;
    if (MAX(file_seconds, summary->communication_seconds) < MIN_JOB_FRACTION * summary->job_seconds)
        return TUTTI_LIMIT_COMPUTATION;

    if (file_seconds > summary->communication_seconds) return TUTTI_LIMIT_FILES;
    if (summary->late_partner_seconds > summary->communication_seconds / 2) return TUTTI_LIMIT_LATE_PARTNER;
    return summary->transfer_seconds >= summary->latency_seconds ? TUTTI_LIMIT_TRANSFER : TUTTI_LIMIT_LATENCY;
}

/* Links that are slower in the cluster file than in reality would promise more than there is to save. */
static void limit_savings(tutti_traffic_report *traffic, double max_seconds)
{
    traffic->saved_by_rack = MIN(traffic->saved_by_rack, max_seconds);
    traffic->saved_by_hosts = MIN(traffic->saved_by_hosts, max_seconds);
    traffic->saved_by_ranks = MIN(traffic->saved_by_ranks, max_seconds);
}

void tutti_summary_analyze(tutti_summary *summary)
{
    double compute_seconds = add_up_ranks(summary);
    convert_to_means(&summary->profile, MAX(summary->recorded_rank_count, 1));
    tutti_job_profile_sort(&summary->profile);
    group_rows(summary);

    split_communication(summary, compute_seconds);
    find_late_ranks(summary, compute_seconds);
    summary->limit = find_limit(summary);
    limit_savings(&summary->traffic, summary->communication_seconds);
}
