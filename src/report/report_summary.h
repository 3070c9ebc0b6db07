/* The report's content, its analysis and its output formats. Needs no MPI, so `tutti report` uses it too. */
#pragma once

#include "report/job_profile.h"

#include <stdio.h>
#include <sys/resource.h>

constexpr int TUTTI_MAX_LATE_RANKS = 3;
constexpr int TUTTI_MAX_REPORTED_SITES = 32;

/* The recorded traffic on the link between a host or switch and the switch above it. */
typedef struct {
    const char *name;
    int parent; /* an index into the same array, or -1 */
    bool is_host;
    double rate;
    double bytes_out, bytes_in;
} tutti_link_totals;

/* What point-to-point and all-to-all traffic did to the links, and the seconds that a better placement would save. */
typedef struct {
    const char *link; /* the host or switch below the busiest link; null if nothing is known to have crossed one */
    bool down;
    double rate, bytes, seconds;
    double saved_by_rack, saved_by_hosts, saved_by_ranks; /* each includes the one before */
    tutti_link_totals *links;                             /* for free() */
    int link_count;
} tutti_traffic_report;

/* The outcome of the trials for one class of calls. */
typedef struct {
    const char *collective, *predicted, *winner;
    size_t bytes, segment_bytes; /* `bytes` is zero where the ranks share no size */
    int rank_count;
    bool is_changed; /* the winner, or its segment size, is not the predicted one */
    double speedup;  /* the predicted algorithm's time over the winner's; zero unless both were timed */
} tutti_trial_outcome;

/* Empty strings and zero stand for unknown values. */
typedef struct {
    char function[256], file[512];
    int line;
} tutti_site_source;

/* What describes the job, apart from measurements. It has no pointers, because a checkpoint file starts with it. */
typedef struct {
    int rank_count;
    int ranks_per_cpu;         /* the most ranks that share one processor */
    bool is_launched;          /* by `tutti launch`, which learns from this run */
    bool covers_all_calls;     /* otherwise only the collectives in the profile's rows were timed */
    double collective_latency; /* about the seconds that a collective without data takes */
    double collective_rate;    /* bytes per second between the first host and the last */
    char command[2048];        /* quoted for a shell */
} tutti_job_description;

/* The rows of one collective function and size class, added up. */
typedef struct {
    tutti_collective_row totals; /* `served_by` is the algorithm with the most calls */
    double main_call_count;      /* of that algorithm */
    double bounded_seconds;      /* the part of the time for which there is a lower bound */
} tutti_size_row;

typedef struct {
    int rank;
    double seconds;
} tutti_late_rank;

typedef enum {
    TUTTI_LIMIT_COMPUTATION,
    TUTTI_LIMIT_PROCESSORS,
    TUTTI_LIMIT_FILES,
    TUTTI_LIMIT_LATE_PARTNER,
    TUTTI_LIMIT_TRANSFER,
    TUTTI_LIMIT_LATENCY,
} tutti_job_limit;

typedef struct {
    tutti_job_description job;
    bool is_partial; /* read from the checkpoints of a job that did not reach MPI_Finalize */
    tutti_job_profile profile;
    tutti_rank_totals *ranks;                            /* `job.rank_count` entries */
    tutti_site_source sources[TUTTI_MAX_REPORTED_SITES]; /* for the profile's first sites */
    tutti_traffic_report traffic;
    const char *gpu_fallback; /* why the native MPI got every collective, or null */
    tutti_trial_outcome *trials;
    int trial_count;
    uint64_t trial_call_count;
    double trial_lost_seconds;

    /* Set by tutti_summary_analyze, which also turns the profile's times into means over the ranks: */
    int recorded_rank_count;
    double job_seconds, mpi_seconds, communication_seconds, collective_seconds;
    double transfer_seconds, latency_seconds, late_partner_seconds; /* add up to `communication_seconds` */
    tutti_job_limit limit;
    tutti_size_row size_rows[TUTTI_MAX_PROFILE_ROWS]; /* the costliest first */
    int size_row_count;
    tutti_late_rank late_ranks[TUTTI_MAX_LATE_RANKS];
    int late_rank_count;
} tutti_summary;

/* Returns an empty summary for `job`, or null if memory runs out. */
tutti_summary *tutti_summary_create(const tutti_job_description *job);
void tutti_summary_free(tutti_summary *summary);

/* Call once, after the measurements have been filled in. */
void tutti_summary_analyze(tutti_summary *summary);

static inline int tutti_summary_count_sites(const tutti_summary *summary)
{
    return MIN(summary->profile.site_count, TUTTI_MAX_REPORTED_SITES);
}

/* Returns the time of `row` over its lower bound, or zero if the links' rates do not bound such calls. */
double tutti_summary_get_bound_ratio(const tutti_summary *summary, const tutti_size_row *row);

/* Writes the summary to `path`: as a page if it ends in ".html" or ".htm", and otherwise as JSON. If `path` is null,
 * prints the table and the advice on `text_stream` instead. Independent of the program's locale. */
tutti_status tutti_summary_write(const tutti_summary *summary, const char *path, FILE *text_stream, tutti_error *error);

/* The parts of tutti_summary_write. The findings are sentences, one on each line. The next step has no line end. */
void tutti_summary_print_table(const tutti_summary *summary, FILE *out);
void tutti_summary_print_findings(const tutti_summary *summary, FILE *out);
void tutti_summary_print_next_step(const tutti_summary *summary, FILE *out);
void tutti_summary_print_json(const tutti_summary *summary, FILE *out);

/* Prints the page for a report in JSON. */
void tutti_report_page_print(const char *json, FILE *out);
bool tutti_report_path_is_page(const char *path);

/* Whether this process may make a file of `bytes`. Exceeding its limit would raise SIGXFSZ, which ends the job. */
static inline bool tutti_file_size_is_allowed(size_t bytes)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes <= limit.rlim_cur;
}
