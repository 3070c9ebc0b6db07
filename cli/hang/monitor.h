/* Hang diagnosis. Each rank has a sidecar, its monitor, which samples the rank's record. The monitor of rank 0 is the
 * coordinator: when its rank has been idle for --hang-seconds, it collects a snapshot from every monitor and prints the
 * notice. While rank 0 makes progress, the monitors exchange nothing. No monitor ever signals, stops or delays a rank.
 */
#pragma once

#include "hang/connection.h"

typedef struct {
    const char *program;
    double hang_seconds;
    bool is_first_rank, has_several_hosts;
} tutti_monitor_options;

/* Starts the monitor for this process, which is about to execute the program. On failure, the rank has none. */
void tutti_monitor_start(const tutti_monitor_options *options);

/* Runs the coordinator in the sidecar, until the pidfd `program` becomes readable. */
void tutti_coordinator_run(const tutti_monitor_options *options, tutti_rank_sampler *sampler,
                           const int listeners[TUTTI_LISTENER_COUNT], int program);
