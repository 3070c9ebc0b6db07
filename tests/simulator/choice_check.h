/* Checks that all ranks of a call select the same algorithm, or the native MPI for the same reason. */
#pragma once

#include <mpi.h>

/* Returns the index of the program's next call on `comm`. All ranks call this, also those that leave the call out. */
int choice_check_count_call(MPI_Comm comm);

/* Ends the job if this rank's latest dispatch differs from another rank's for the call with `call_index`. */
void choice_check_compare(MPI_Comm comm, int call_index);
