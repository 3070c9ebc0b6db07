/* Finding why a job makes no progress. */
#pragma once

#include "hang/job_snapshot.h"

#include <stdio.h>

typedef enum {
    TUTTI_HANG_NONE,
    TUTTI_HANG_POSSIBLE,    /* some rank may be computing, or reading or writing a file */
    TUTTI_HANG_UNEXPLAINED, /* every rank waits in MPI, and no cause is visible */
    TUTTI_HANG_EXPLAINED,   /* a fault is visible, which waiting will not resolve */
} tutti_hang_severity;

/* Writes one line for each cause to `out`, and a bounded number in all. A rank counts as blocked once it has been in
 * one call for `blocked_seconds`. Never returns TUTTI_HANG_NONE. */
tutti_hang_severity tutti_hang_print_causes(const tutti_job_snapshot *job, double blocked_seconds, FILE *out);
