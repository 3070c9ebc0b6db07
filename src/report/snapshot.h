/* Copies all of this rank's counters into one record. */
#pragma once

#include "report/checkpoint.h"
#include "topology/layout.h"

/* Fills in a zeroed `snapshot`, with slices that cover a job of at least `job_seconds`. `layout` is that of
 * MPI_COMM_WORLD. Local and thread-safe. Returns false if memory runs out. */
bool tutti_snapshot_take(tutti_report_snapshot *snapshot, const tutti_layout *layout, double job_seconds);
