/* Editing a launcher's line so that it starts the same job on other hosts. */
#pragma once

#include "launch/job.h"

/* Fails, with the reason, if the job's launcher has no way to take its hosts in another order. */
tutti_status tutti_rewrite_check(const tutti_launch_job *job, tutti_error *error);

/* Finds an edit that puts the ranks on the hosts in `host_of`. Tries the launcher's formats in turn, and takes the
 * first whose job map equals `job->map` in everything else. `run_options` gets the options for `tutti run` that hide
 * the edit from the ranks' environment. With `is_estimate`, nothing is run, and the first format is taken unchecked. */
tutti_status tutti_rewrite_find(const tutti_launch_job *job, const int *host_of, bool is_estimate,
                                tutti_line_edit *edit, tutti_argument_list *run_options, tutti_error *error);

/* Makes the edit for a job with `ranks_per_host` ranks on each host of `job->map`. */
void tutti_rewrite_for_probe(const tutti_launch_job *job, int ranks_per_host, tutti_line_edit *edit);
