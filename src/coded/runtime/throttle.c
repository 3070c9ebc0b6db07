/* Detects idle CPUs. A higher nice value would have the same effect, but a process may not lower it again. */
#include "coded/runtime/throttle.h"

#include "util/base.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

constexpr double MAX_WAIT_SLICES = 20;

tutti_throttle tutti_throttle_create(MPI_Comm comm)
{
    int rank;
    MPI_Comm host_comm;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_split_type(comm, rank ? MPI_COMM_TYPE_SHARED : MPI_UNDEFINED, 0, MPI_INFO_NULL, &host_comm);
    if (host_comm == MPI_COMM_NULL) return (tutti_throttle){};

    int worker_count;
    MPI_Comm_size(host_comm, &worker_count);
    MPI_Comm_free(&host_comm);
    return (tutti_throttle){.is_enabled = worker_count > sysconf(_SC_NPROCESSORS_ONLN)};
}

/* The fourth field of /proc/loadavg is RUNNABLE/TOTAL. The caller is among the runnable. Returns 0 on failure. */
static long count_runnable_threads(void)
{
    char text[128] = "";
    int descriptor = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return 0;
    ssize_t length = read(descriptor, text, sizeof text - 1);
    close(descriptor);

    const char *slash = length > 0 ? strchr(text, '/') : nullptr;
    const char *field = slash ? memrchr(text, ' ', slash - text) : nullptr;
    return field ? strtol(field, nullptr, 10) : 0;
}

bool tutti_throttle_should_wait(const tutti_throttle *throttle)
{
    if (!throttle->is_enabled || tutti_now() >= throttle->deadline) return false;
    return count_runnable_threads() > sysconf(_SC_NPROCESSORS_ONLN);
}

void tutti_throttle_record_slice(tutti_throttle *throttle, double start)
{
    double now = tutti_now();
    throttle->deadline = now + MAX_WAIT_SLICES * (now - start);
}
