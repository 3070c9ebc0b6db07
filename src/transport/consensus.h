/* Agreeing on the result of a step that each rank has taken alone. */
#pragma once

#include "util/base.h"

#include <mpi.h>

/* Collective. Every rank gets the status and the message of the lowest rank that failed, or TUTTI_OK. */
tutti_status tutti_status_agree(MPI_Comm comm, tutti_status status, tutti_error *error);

constexpr int TUTTI_MAX_COMPARED_VALUES = 32;

/* Collective. Sets `*differing_index` to the index of the first of `values` that differs between ranks, or to -1.
 * Returns an MPI error code. */
int tutti_values_compare(MPI_Comm comm, const uint64_t *values, int count, int *differing_index);
