/* The report monitor; report/monitor_client.h describes its job. */
#pragma once

#include "report/report_summary.h"

/* Serves rank 0 until the process with the pidfd `program` has ended. `state_descriptor` is the shared memory. */
void tutti_report_monitor_run(int program, int state_descriptor);

/* Looks up the source lines of the summary's call sites, as far as their object files have symbols. */
void tutti_summary_resolve_sites(tutti_summary *summary);
