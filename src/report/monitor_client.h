/* Rank 0's side of the report monitor, a process that `tutti run --report` starts beside it. The monitor looks up the
 * call sites' source lines, and writes the report from the checkpoints if the job ends early. Needs no MPI. */
#pragma once

#include "report/report_summary.h"

#include <limits.h>
#include <stdatomic.h>

#define TUTTI_REPORT_MONITOR_VARIABLE "TUTTI_REPORT_MONITOR"

/* The memory that both processes share. */
typedef struct {
    char checkpoint_path[PATH_MAX]; /* empty unless a job is running */
    char output_path[PATH_MAX];     /* empty for standard error */

    atomic_bool has_request; /* rank 0 sets it after writing `sites`, and the monitor clears it after `sources` */
    struct {
        tutti_object_file object; /* the path is empty in an unused entry */
        uint64_t offset;
    } sites[TUTTI_MAX_REPORTED_SITES];
    tutti_site_source sources[TUTTI_MAX_REPORTED_SITES];
} tutti_report_monitor_state;

bool tutti_report_monitor_exists(void);

/* Without a monitor, these two do nothing. */
void tutti_report_monitor_set_paths(const char *checkpoint_path, const char *output_path);
void tutti_report_monitor_resolve_sites(tutti_summary *summary);
