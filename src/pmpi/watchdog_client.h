/* `tutti run` starts a watchdog beside the first rank. If the program exits without having cancelled it, the watchdog
 * prints why tutti has not started. This is the program's side, which needs no MPI. */
#pragma once

#include "util/sidecar_client.h"

#include <string.h>
#include <unistd.h>

/* The address of the watchdog's pipe. */
#define TUTTI_WATCHDOG_VARIABLE "TUTTI_WATCHER_PIPE"

/* The start of the line that says why tutti does not serve a job: at its start, and at its end. */
#define TUTTI_INACTIVE_PREFIX "tutti: the job runs without tutti: "

static inline const char *tutti_watchdog_get_prefix(bool expects_report)
{
    return expects_report ? "tutti: no report: " : "tutti: the job ran without tutti: ";
}

/* Reads the variables that launchers set, since MPI may not be running. */
static inline bool tutti_is_first_rank(void)
{
    static const char *const variables[] = {"PMIX_RANK", "PMI_RANK", "PMI_ID", "SLURM_PROCID"};
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *rank = getenv(variables[i]);
        if (rank) return !strcmp(rank, "0");
    }
    return true;
}

/* The descriptor is also a reader of the pipe, so the write cannot raise SIGPIPE. */
static inline void tutti_watchdog_cancel(void)
{
    int descriptor = tutti_sidecar_open(TUTTI_WATCHDOG_VARIABLE);
    if (descriptor < 0) return;

    [[maybe_unused]] ssize_t written = write(descriptor, "", 1);
    close(descriptor);
}
