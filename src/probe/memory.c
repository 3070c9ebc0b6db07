/* Timing copies: first by one rank of each host, and then by all ranks at once. A disturbance can only lower a rate, so
 * all hosts get the highest rates that any of them reaches. */
#include "probe/memory.h"

#include "topology/inference/inference.h"
#include "topology/job_hosts.h"

#include <stdlib.h>
#include <string.h>

/* Together, the buffers of a host's ranks exceed a server's caches. */
constexpr int HOST_BYTES = 1 << 30;
constexpr int MIN_RANK_BYTES = 4 << 20;
constexpr int MAX_RANK_BYTES = 16 << 20;

constexpr int ATTEMPT_COUNT = 2;
constexpr double MIN_AVAILABLE_SECONDS = 0.5;

enum { COPY_RATE, MEMORY_RATE, RATE_COUNT };

/* Copies one half of `buffer` to the other, and back. `volatile` keeps the compiler from removing the copies. */
static void copy_halves(char *volatile buffer, size_t bytes)
{
    memcpy(buffer, buffer + bytes / 2, bytes / 2);
    memcpy(buffer + bytes / 2, buffer, bytes / 2);
}

/* Collective over `host_comm`. Returns the bytes per second that the ranks with a non-null `buffer` copy together, from
 * a common start until the last one finishes. */
static double measure_copy_rate(MPI_Comm host_comm, char *buffer, size_t bytes)
{
    double total_bytes = buffer ? (double)bytes : 0;
    PMPI_Allreduce(MPI_IN_PLACE, &total_bytes, 1, MPI_DOUBLE, MPI_SUM, host_comm);

    double max_rate = 0;
    for (int attempt = 0; attempt < ATTEMPT_COUNT; attempt++) {
        PMPI_Barrier(host_comm);
        double start = tutti_now();
        if (buffer) copy_halves(buffer, bytes);
        PMPI_Barrier(host_comm);

        double seconds = tutti_now() - start;
        PMPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, host_comm);
        max_rate = MAX(max_rate, total_bytes / seconds);
    }
    return max_rate;
}

/* Leaves `rates` unchanged on a host with one rank. */
static void measure_host(MPI_Comm host_comm, double rates[RATE_COUNT])
{
    int rank, rank_count;
    PMPI_Comm_rank(host_comm, &rank);
    PMPI_Comm_size(host_comm, &rank_count);
    if (rank_count < 2) return;

    size_t bytes = MIN(MAX(HOST_BYTES / rank_count, MIN_RANK_BYTES), MAX_RANK_BYTES);
    char *buffer = malloc(bytes);
    if (buffer) memset(buffer, 1, bytes);

    rates[COPY_RATE] = measure_copy_rate(host_comm, rank == 0 ? buffer : nullptr, bytes);
    double total_copy_rate = measure_copy_rate(host_comm, buffer, bytes);
    rates[MEMORY_RATE] = 2 * MAX(total_copy_rate, rates[COPY_RATE]); /* a copy reads and writes */
    free(buffer);
}

void tutti_memory_measure(tutti_measurement *job, double available_seconds)
{
    int host_count = tutti_job_hosts_count(job->vertex_of_rank, job->rank_count);
    if (host_count == job->rank_count || available_seconds < MIN_AVAILABLE_SECONDS) return;

    double rates[RATE_COUNT] = {};
    MPI_Comm host_comm;
    PMPI_Comm_split(job->comm, job->vertex_of_rank[job->rank], job->rank, &host_comm);
    measure_host(host_comm, rates);
    PMPI_Comm_free(&host_comm);
    PMPI_Allreduce(MPI_IN_PLACE, rates, RATE_COUNT, MPI_DOUBLE, MPI_MAX, job->comm);
    if (job->rank != 0) return;

    for (int host = 0; host < host_count; host++) {
        tutti_link *link = &job->cluster.vertices[host].link;
        if (link->copy_rate == 0) link->copy_rate = tutti_rate_round(rates[COPY_RATE]);
        if (link->memory_rate == 0) link->memory_rate = tutti_rate_round(rates[MEMORY_RATE]);
    }
}
