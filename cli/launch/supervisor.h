/* Jobs that go on when ranks other than rank 0 die or freeze. Open MPI allows that, but then it neither ends the job
 * nor passes on an exit code. So each rank runs under a monitor, which reports to this process on standard error. */
#pragma once

#include "launch/launcher.h"

/* What starts the monitors' messages. */
typedef struct {
    char text[40];
} tutti_supervisor_token;

/* Fails unless the launcher can keep a job running. */
tutti_status tutti_supervisor_check(const tutti_launcher *launcher, tutti_error *error);

/* Adds the options for the launcher and for `tutti run`. */
tutti_supervisor_token tutti_supervisor_add_options(tutti_argument_list *launcher_options,
                                                    tutti_argument_list *run_options);

/* Runs the job, ends it once rank 0 has ended, and returns that rank's exit code. Ends it with an error if rank 0 waits
 * for a lost rank in a call that needs all ranks, or during start-up for `startup_timeout_seconds`, unless that is 0.
 */
int tutti_supervisor_run(const tutti_argument_list *command, tutti_supervisor_token token,
                         double startup_timeout_seconds);
