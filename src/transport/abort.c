/* MPICH's launcher exits when it learns of an abort, and drops the output that it has not forwarded by then. So the
 * rank first waits until its output has been read. */
#include "transport/abort.h"

#include "util/clock.h"

#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr double DRAIN_TIMEOUT_SECONDS = 3;
constexpr useconds_t POLL_MICROSECONDS = 1000;

static bool is_pipe_with_unread_data(int descriptor)
{
    struct stat status;
    if (fstat(descriptor, &status) || !S_ISFIFO(status.st_mode)) return false;

    int unread_bytes;
    return ioctl(descriptor, FIONREAD, &unread_bytes) == 0 && unread_bytes > 0;
}

static void drain_output(void)
{
    fflush(stdout);
    fflush(stderr);

    double deadline = tutti_now() + DRAIN_TIMEOUT_SECONDS;
    while (is_pipe_with_unread_data(STDERR_FILENO) || is_pipe_with_unread_data(STDOUT_FILENO)) {
        if (tutti_now() > deadline) return;
        usleep(POLL_MICROSECONDS);
    }
}

void tutti_abort_job(int exit_code, const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    fprintf(stderr, "tutti: %s\n", message);
    drain_output();

    PMPI_Abort(MPI_COMM_WORLD, exit_code);
    _exit(exit_code); /* MPICH 5 returns from MPI_Abort */
}
