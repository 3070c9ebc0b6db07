/* Deciding how to start a job: a launch is the launcher's own job with the hosts permuted. Where tutti cannot show that
 * an edited line keeps this rule, it moves nothing, and says why. */
#pragma once

#include "launch/job.h"
#include "launch/recording.h"

/* A zeroed plan can be freed. */
typedef struct {
    tutti_line_edit edit;
    tutti_argument_list run_options; /* for `tutti run` */
    const char *description;         /* completes "The ranks are placed" */
    bool is_estimate;                /* a dry run has not asked the launcher */
    bool is_on_one_host;             /* the launcher has said so */
} tutti_launch_plan;

/* Fills `job->map`, as far as it is needed, and the plan. `traffic` is that of --traffic, or null. Fails only if that
 * has another number of ranks than the job. */
tutti_status tutti_launch_plan_create(tutti_launch_plan *plan, tutti_launch_job *job,
                                      const tutti_launch_options *options, const tutti_recording *traffic,
                                      tutti_error *error);

void tutti_launch_plan_free(tutti_launch_plan *plan);
