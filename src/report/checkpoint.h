/* The checkpoint file, from which a report can be made if the job never reaches MPI_Finalize. After a header, each rank
 * has a slot that it overwrites from time to time, without communicating. Needs no MPI. */
#pragma once

#include "report/report_summary.h"

#include <limits.h>

#define TUTTI_CHECKPOINT_SUFFIX ".partial"

/* What one rank has measured. */
typedef struct {
    uint64_t checksum; /* in a file: of the bytes after it, up to the last row in use */
    double slice_seconds;
    tutti_rank_totals totals;
    tutti_job_profile profile;
} tutti_report_snapshot;

typedef struct {
    uint64_t job_id; /* seeds the checksums, so that another job's slots do not count */
    char path[PATH_MAX];
} tutti_checkpoint_file;

/* Creates or replaces the file at `file->path`, and sets `file->job_id`. Returns false on failure. */
bool tutti_checkpoint_create(tutti_checkpoint_file *file, const tutti_job_description *job);

/* Overwrites the slot of `rank`. Drops the cheapest rows of `snapshot` if the slot cannot hold all. A failure leaves
 * the rank out of the report, and has no other effect. */
void tutti_checkpoint_write(const tutti_checkpoint_file *file, int rank, tutti_report_snapshot *snapshot);

/* Whether the file at `path` starts like a checkpoint file. */
bool tutti_checkpoint_is_file(const char *path);

/* Gives an analysed summary of the intact slots, for tutti_summary_free. Fails if there are none. */
tutti_status tutti_checkpoint_read(const char *path, tutti_summary **summary, tutti_error *error);
