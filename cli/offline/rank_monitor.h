/* The parent of each rank of a job with --survive. It tells the supervisor in `tutti launch` what becomes of the rank.
 */
#pragma once

#include "util/base.h"

/* Forks. Returns in the child, which is to execute the program; the parent exits when the child has. `rank` is the
 * rank in MPI_COMM_WORLD. */
tutti_status tutti_rank_monitor_start(const char *token, int rank, tutti_error *error);
