/* The message of a fatal error. */
#include "dispatch/error.h"

#include "transport/abort.h"
#include "transport/quirks.h"

#include <ctype.h>
#include <stdio.h>

static bool has_fatal_handler(MPI_Comm comm)
{
    MPI_Errhandler handler;
    PMPI_Comm_get_errhandler(comm, &handler);
    bool is_fatal = handler == MPI_ERRORS_ARE_FATAL || handler == tutti_quirks_get()->errors_abort;
    PMPI_Errhandler_free(&handler);
    return is_fatal;
}

[[noreturn]] static void abort_with_message(int mpi_error, tutti_collective collective, tutti_form form)
{
    char function[32];
    snprintf(function, sizeof function, "%s%s%s", form == TUTTI_NONBLOCKING ? "i" : "",
             tutti_collectives[collective].name, form == TUTTI_PERSISTENT ? "_init" : "");
    function[0] = (char)toupper(function[0]);

    char text[MPI_MAX_ERROR_STRING];
    int length, rank, error_class;
    PMPI_Error_string(mpi_error, text, &length);
    PMPI_Error_class(mpi_error, &error_class);
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);

    /* tutti makes a pending call's request fail by truncation, which a wait for an array reports in a status. */
    bool is_mismatch = error_class == MPI_ERR_TRUNCATE || error_class == MPI_ERR_IN_STATUS;
    tutti_abort_job(error_class, "MPI_%s failed on rank %d: %s", function, rank,
                    is_mismatch ? "the ranks passed counts or datatypes of different sizes (MPI_ERR_TRUNCATE)" : text);
}

void tutti_error_raise(MPI_Comm comm, int mpi_error, tutti_collective collective, tutti_form form)
{
    if (has_fatal_handler(comm)) abort_with_message(mpi_error, collective, form);
    PMPI_Comm_call_errhandler(comm, mpi_error);
}
