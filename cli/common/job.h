/* Starting and ending a subcommand that runs as an MPI job, with or without mpiexec. The functions are inline
 * because only some modules link to MPI. */
#pragma once

#include "comm/context.h"
#include "common/command.h"

#include <argp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void tutti_job_finalize(void)
{
    fflush(nullptr); /* the launcher may kill this rank as soon as another one has failed */

    int is_finalized;
    MPI_Finalized(&is_finalized);
    if (!is_finalized) MPI_Finalize();
}

/* Calls argp_parse with standard output and standard error redirected to /dev/null. */
static inline void tutti_job_parse_silently(const struct argp *parser, int argc, char **argv, void *input)
{
    FILE *saved_stdout = stdout;
    FILE *saved_stderr = stderr;
    FILE *null_device = fopen("/dev/null", "we");
    if (null_device) {
        stdout = null_device;
        stderr = null_device;
    }

    argp_parse(parser, argc, argv, 0, nullptr, input);

    stdout = saved_stdout;
    stderr = saved_stderr;
    if (null_device) fclose(null_device);
}

/* Initialises MPI, parses the options into `input` and returns the rank. --help and argp_error() exit on all ranks,
 * but only rank 0 prints. A lone --help does not initialise MPI, which may fail on a login node or in a package build.
 */
static inline int tutti_job_begin(const struct argp *parser, int argc, char **argv, void *input)
{
    if (argc == 2 && !strcmp(argv[1], "--help")) argp_parse(parser, argc, argv, 0, nullptr, input);

    int rank;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    atexit(tutti_job_finalize);

    if (rank == 0)
        argp_parse(parser, argc, argv, 0, nullptr, input);
    else
        tutti_job_parse_silently(parser, argc, argv, input);
    return rank;
}

/* Collective. Finalises MPI and returns the same exit code on all ranks. Rank 0 prints the first failure's message. */
static inline int tutti_job_end(tutti_status status, tutti_error *error)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    status = tutti_status_agree(MPI_COMM_WORLD, status, error);
    if (rank == 0) tutti_command_exit(status, error);

    tutti_job_finalize();
    return status ? EXIT_FAILURE : EXIT_SUCCESS;
}
