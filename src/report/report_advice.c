/* The report's advice: what the figures mean, and what to do next. */
#include "report/report_summary.h"

#include "util/units.h"

#include <inttypes.h>
#include <string.h>

constexpr double MIN_SAVING_FRACTION = 0.05; /* of the run */

static double get_percent(double part, double whole)
{
    return whole > 0 ? MIN(100, 100 * part / whole) : 0;
}

static void print_coverage(const tutti_summary *summary, FILE *out)
{
    if (summary->is_partial)
        fprintf(out, "The job has not reached MPI_Finalize. This report covers its first %.3g s, on %d of %d ranks.\n",
                summary->job_seconds, summary->recorded_rank_count, summary->job.rank_count);
    if (summary->gpu_fallback)
        fprintf(out,
                "The native MPI got every collective, because %s. If MPI gets no GPU memory, use --device-memory=no.\n",
                summary->gpu_fallback);
}

static void print_waiting(const tutti_summary *summary, FILE *out)
{
    double seconds = summary->communication_seconds;
    if (summary->job.covers_all_calls) {
        fprintf(out, "Communication is %.0f%% of the run", get_percent(seconds, summary->job_seconds));
        if (seconds > 0)
            fprintf(out, ": about %.0f%% of it is transfer, %.0f%% latency and %.0f%% waiting for a late partner",
                    get_percent(summary->transfer_seconds, seconds), get_percent(summary->latency_seconds, seconds),
                    get_percent(summary->late_partner_seconds, seconds));
        fputs(".\n", out);
    }

    for (int i = 0; i < summary->late_rank_count; i++) {
        const tutti_late_rank *late = &summary->late_ranks[i];
        fprintf(out, "Rank %d on %s kept the others waiting for %.3g s.\n", late->rank, summary->ranks[late->rank].host,
                late->seconds);
    }
    if (!summary->late_rank_count) fputs("No single rank kept the others waiting.\n", out);
}

static void print_saving(const tutti_summary *summary, double seconds, const char *method, FILE *out)
{
    fprintf(out, "Placement would save about %.3g s (%.0f%%) by %s.\n", seconds,
            get_percent(seconds, summary->job_seconds), method);
}

static void print_traffic(const tutti_summary *summary, FILE *out)
{
    const tutti_traffic_report *traffic = &summary->traffic;
    if (!traffic->link) return;

    fprintf(out, "The busiest link, %s %s at %s, carried %s of messages and all-to-alls, which takes %.3g s.\n",
            traffic->down ? "into" : "out of", traffic->link, tutti_quantity_format(traffic->rate, TUTTI_RATE).text,
            tutti_quantity_format(traffic->bytes, TUTTI_BYTES).text, traffic->seconds);

    double min_seconds = MIN_SAVING_FRACTION * summary->job_seconds;
    double further_seconds = traffic->saved_by_ranks - traffic->saved_by_hosts;
    if (traffic->saved_by_ranks < min_seconds) fputs("Placement would save little or nothing.\n", out);
    if (traffic->saved_by_hosts >= min_seconds)
        print_saving(summary, traffic->saved_by_hosts, "ordering the hosts", out);
    if (traffic->saved_by_ranks >= min_seconds && further_seconds >= MIN(min_seconds, traffic->saved_by_hosts))
        print_saving(summary, traffic->saved_by_ranks, "moving single ranks", out);
}

static void print_trial(const tutti_trial_outcome *trial, FILE *out)
{
    fprintf(out, "For %s", trial->collective);
    if (trial->bytes) fprintf(out, " of %s", tutti_quantity_format((double)trial->bytes, TUTTI_BYTES).text);
    fprintf(out, " on %d ranks, trials chose %s", trial->rank_count, trial->winner);

    if (!strcmp(trial->winner, trial->predicted))
        fprintf(out, " in segments of %s", tutti_quantity_format((double)trial->segment_bytes, TUTTI_BYTES).text);
    else
        fprintf(out, " over %s", trial->predicted);
    if (trial->speedup > 0) fprintf(out, " (%.2f times as fast)", trial->speedup);
    fputs(".\n", out);
}

static void print_trials(const tutti_summary *summary, FILE *out)
{
    constexpr int MAX_PRINTED_TRIALS = 6;
    int printed_count = 0;
    for (int i = 0; i < summary->trial_count && printed_count < MAX_PRINTED_TRIALS; i++) {
        if (!summary->trials[i].is_changed) continue;
        print_trial(&summary->trials[i], out);
        printed_count++;
    }

    if (summary->trial_call_count)
        fprintf(out, "%" PRIu64 " of rank 0's calls were trials, which cost %s.\n", summary->trial_call_count,
                tutti_quantity_format(summary->trial_lost_seconds, TUTTI_SECONDS).text);
}

void tutti_summary_print_findings(const tutti_summary *summary, FILE *out)
{
    print_coverage(summary, out);
    print_waiting(summary, out);
    print_traffic(summary, out);
    print_trials(summary, out);
}

/* Prints the command that gets a better placement. Returns false if none would save enough. */
static bool print_placement_step(const tutti_summary *summary, FILE *out)
{
    const tutti_traffic_report *traffic = &summary->traffic;
    double min_seconds = MIN_SAVING_FRACTION * summary->job_seconds;
    if (traffic->saved_by_ranks < min_seconds && traffic->saved_by_hosts < min_seconds) return false;

    const char *options = "", *comment = "";
    if (traffic->saved_by_hosts < min_seconds) {
        options = " --record traffic.mtx";
        comment = "   # and from then on, --traffic traffic.mtx";
    } else if (summary->job.is_launched) {
        comment = "   # once more: it has learnt this run's traffic";
    } else if (traffic->saved_by_hosts - traffic->saved_by_rack >= min_seconds) {
        comment = "   # twice: the first learns the traffic";
    }
    fprintf(out, "tutti launch -n %d%s %s%s", summary->job.rank_count, options, summary->job.command, comment);
    return true;
}

static void print_late_partner_step(const tutti_summary *summary, FILE *out)
{
    if (summary->late_rank_count && summary->late_ranks[0].seconds > summary->late_partner_seconds / 2)
        fputs("balance the work. Most of the time in MPI is spent waiting for late ranks.", out);
    else if (summary->job.ranks_per_cpu > 1)
        fprintf(out, "give each rank a processor. Up to %d ranks share one, so they mostly wait for each other's turn.",
                summary->job.ranks_per_cpu);
    else
        fputs("let the ranks compute at the same time. They mostly wait for each other's results, in turns.", out);
}

/* Returns the time in the collectives that the links' rates bound. */
static double get_long_collective_seconds(const tutti_summary *summary)
{
    double seconds = 0;
    for (const tutti_size_row *row = summary->size_rows; row < summary->size_rows + summary->size_row_count; row++)
        if (tutti_summary_get_bound_ratio(summary, row) > 0) seconds += row->totals.seconds;
    return seconds;
}

static void print_transfer_step(const tutti_summary *summary, FILE *out)
{
    constexpr double FULL_LINK_PERCENT = 60;
    double busy_percent = get_percent(summary->traffic.seconds, summary->job_seconds);
    if (busy_percent >= FULL_LINK_PERCENT)
        fprintf(out, "send fewer bytes, or use faster links. The busiest one is full for %.0f%% of the run.",
                busy_percent);
    else if (get_long_collective_seconds(summary) > summary->communication_seconds / 2)
        fprintf(out, "mpiexec -n %d tutti bench   # how close the collectives come to what the links allow",
                summary->job.rank_count);
    else if (summary->traffic.link)
        fprintf(out,
                "overlap messages with each other or with work, or use faster links. Transfers wait for one another, "
                "and even the busiest link is idle for %.0f%% of the run.",
                100 - busy_percent);
    else
        fputs("send fewer bytes, or overlap messages with work. Most of the time in MPI is spent moving data.", out);
}

void tutti_summary_print_next_step(const tutti_summary *summary, FILE *out)
{
    if (!summary->job.covers_all_calls) {
        fputs("'tutti run --report' also times MPI's other calls.", out);
        return;
    }
    bool is_communication_limit = summary->limit != TUTTI_LIMIT_COMPUTATION && summary->limit != TUTTI_LIMIT_PROCESSORS;
    if (is_communication_limit && print_placement_step(summary, out)) return;

    bool is_network_limit = summary->limit == TUTTI_LIMIT_TRANSFER || summary->limit == TUTTI_LIMIT_LATENCY;
    if (is_network_limit &&
        summary->profile.times[TUTTI_CALLS_ONE_SIDED].seconds > summary->communication_seconds / 2) {
        fputs("look at the one-sided calls. tutti does not count their bytes, so it cannot tell their transfer from "
              "their latency.",
              out);
        return;
    }

    switch (summary->limit) {
    case TUTTI_LIMIT_COMPUTATION: fputs("nothing. The program spends its time outside communication.", out); break;
    case TUTTI_LIMIT_PROCESSORS:
        fprintf(
            out,
            "give each rank a processor of its own, and check the binding. Sharing them takes about %.0f%% of the run.",
            get_percent(summary->profile.processor_wait_seconds, summary->job_seconds));
        break;
    case TUTTI_LIMIT_FILES: fputs("look at the file I/O, which takes longer than communication.", out); break;
    case TUTTI_LIMIT_LATE_PARTNER: print_late_partner_step(summary, out); break;
    case TUTTI_LIMIT_TRANSFER: print_transfer_step(summary, out); break;
    case TUTTI_LIMIT_LATENCY:
        fputs("combine short messages and collectives into fewer calls. Their number costs more than their bytes.",
              out);
        break;
    }
}
