/* A job before any host is moved: the launcher's line, and what tutti has found out about it. */
#pragma once

#include "launch/job_map.h"
#include "launch/launcher_formats.h"
#include "util/settings.h"

/* The options of `tutti launch`. */
typedef struct {
    int rank_count; /* or 0 */
    const char *hostfile, *launcher, *traffic;
    bool keeps_order, learns, survives, is_dry_run;
    char **arguments; /* what follows the options: a program, or a launcher's own line */
    tutti_settings settings;
} tutti_launch_options;

/* A zeroed job can be freed. */
typedef struct {
    char *self; /* the path of the tutti command */
    tutti_launch_line line;
    const char *guessed_family; /* of MPI, if the launcher was chosen without knowing the program's; or null */
    tutti_host_list hosts;      /* empty until it is needed, unless tutti wrote the line's host file */
    int *requested_host;        /* by rank, in `hosts`: from a file with a name for each rank; or null */

    /* These are set by tutti_launch_job_match_hosts(), for each host of `map`. */
    tutti_job_map map;
    int *listed_host;   /* its index in `hosts`, or -1 */
    const char **names; /* the launcher's name for it */
} tutti_launch_job;

/* Makes the line that would start the job without tutti. Free the job also after a failure. */
tutti_status tutti_launch_job_create(tutti_launch_job *job, const tutti_launch_options *options, tutti_error *error);

/* Pairs the hosts of `job->map` with those of `job->hosts`, which may be empty. */
void tutti_launch_job_match_hosts(tutti_launch_job *job);

/* Adds the option with which tutti, in a job on the hosts in `host_of`, learns the launcher's names for them. */
void tutti_launch_job_add_aliases(const tutti_launch_job *job, const int *host_of, tutti_argument_list *options);

void tutti_launch_job_free(tutti_launch_job *job);

static inline tutti_placement tutti_launch_job_get_placement(const tutti_launch_job *job, const int *host_of)
{
    return (tutti_placement){job->names, job->map.hosts.vertex_count, host_of, job->map.rank_count};
}
