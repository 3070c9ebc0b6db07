/* Reporting the failure of a collective call to the program. */
#pragma once

#include "collectives/call.h"

/* Calls the error handler of `comm`. The native MPI's fatal handler would name MPI_Comm_call_errhandler as the call
 * that failed, so in its place this prints one line that names the collective and tutti, and aborts. */
void tutti_error_raise(MPI_Comm comm, int mpi_error, tutti_collective collective, tutti_form form);
