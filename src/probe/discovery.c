/* Only rank 0 reads files and runs the inference. It then broadcasts the cluster, so that all ranks have the same one.
 */
#include "probe/discovery.h"

#include "probe/memory.h"
#include "probe/probe.h"
#include "topology/job_hosts.h"

#include <stdlib.h>
#include <string.h>

/* Collective. Fails on all ranks unless `is_allocated` is true on all. */
static tutti_status agree_on_allocation(MPI_Comm comm, bool is_allocated, tutti_error *error)
{
    tutti_status status = tutti_status_agree(comm, is_allocated ? TUTTI_OK : tutti_fail_memory(error), error);
    return status || is_allocated ? status : TUTTI_NO_MEMORY;
}

/* Collective. On rank 0, `*addresses` gets all ranks' null-terminated addresses. The caller frees it on every rank. */
static tutti_status gather_addresses(const tutti_measurement *job, char **addresses, tutti_error *error)
{
    char host_name[MPI_MAX_PROCESSOR_NAME], address[TUTTI_ADDRESS_BYTES];
    int name_length;
    PMPI_Get_processor_name(host_name, &name_length);
    tutti_job_hosts_get_address(address, host_name);

    int address_bytes = (int)strlen(address) + 1;
    int total_bytes = 0;
    PMPI_Reduce(&address_bytes, &total_bytes, 1, MPI_INT, MPI_SUM, 0, job->comm);

    int gathered_count = job->rank == 0 ? job->rank_count : 0;
    int *byte_counts = tutti_allocate(gathered_count, sizeof *byte_counts);
    int *offsets = tutti_allocate(gathered_count, sizeof *offsets);
    *addresses = tutti_allocate(job->rank == 0 ? total_bytes : 0, 1);
    tutti_status status =
        agree_on_allocation(job->comm, byte_counts && offsets && *addresses && job->vertex_of_rank, error);
    if (!status) {
        PMPI_Gather(&address_bytes, 1, MPI_INT, byte_counts, 1, MPI_INT, 0, job->comm);
        for (int rank = 1; rank < gathered_count; rank++) offsets[rank] = offsets[rank - 1] + byte_counts[rank - 1];
        PMPI_Gatherv(address, address_bytes, MPI_CHAR, *addresses, byte_counts, offsets, MPI_CHAR, 0, job->comm);
    }

    free(byte_counts);
    free(offsets);
    return status;
}

/* Writes each vertex's bytes and then its name, and returns the size. If `buffer` is null, only returns the size. */
static size_t pack_cluster(const tutti_cluster *cluster, char *buffer)
{
    size_t offset = 0;
    for (int i = 0; i < cluster->vertex_count; i++) {
        const tutti_vertex *vertex = &cluster->vertices[i];
        size_t name_bytes = strlen(vertex->name) + 1;
        if (buffer) {
            memcpy(buffer + offset, vertex, sizeof *vertex);
            memcpy(buffer + offset + sizeof *vertex, vertex->name, name_bytes);
        }
        offset += sizeof *vertex + name_bytes;
    }
    return offset;
}

static tutti_status unpack_cluster(tutti_cluster *cluster, const char *buffer, size_t bytes, tutti_error *error)
{
    for (size_t offset = 0; offset < bytes;) {
        tutti_vertex packed;
        memcpy(&packed, buffer + offset, sizeof packed);
        const char *name = buffer + offset + sizeof packed;
        offset += sizeof packed + strlen(name) + 1;

        int vertex;
        tutti_status status = tutti_cluster_add(cluster, name, packed.is_host, &vertex, error);
        if (status) return status;
        cluster->vertices[vertex].parent = packed.parent;
        cluster->vertices[vertex].link = packed.link;
    }
    return TUTTI_OK;
}

/* Collective. If `status` is a failure on any rank, all ranks return that instead. */
static tutti_status broadcast_cluster(tutti_measurement *job, tutti_status status, tutti_error *error)
{
    int bytes = (int)pack_cluster(&job->cluster, nullptr);
    PMPI_Bcast(&bytes, 1, MPI_INT, 0, job->comm);
    char *buffer = tutti_allocate(bytes, 1);
    if (!status && !buffer) status = tutti_fail_memory(error);
    status = tutti_status_agree(job->comm, status, error);

    if (buffer && !status) {
        pack_cluster(&job->cluster, buffer);
        PMPI_Bcast(buffer, bytes, MPI_BYTE, 0, job->comm);
        if (job->rank != 0) status = unpack_cluster(&job->cluster, buffer, bytes, error);
        status = tutti_status_agree(job->comm, status, error);
    }
    free(buffer);
    return status;
}

/* Collective. Sets `vertex_of_rank` on all ranks, and on rank 0 the cluster as far as it is known without measuring. */
static tutti_status identify_hosts(tutti_measurement *job, tutti_error *error)
{
    char *addresses;
    job->vertex_of_rank = tutti_allocate(job->rank_count, sizeof(int));
    tutti_status status = gather_addresses(job, &addresses, error);
    if (!status && job->rank == 0)
        status = tutti_job_hosts_build_cluster(&job->cluster, job->vertex_of_rank, job->rank_count, addresses,
                                               job->settings, error);
    free(addresses);

    status = tutti_status_agree(job->comm, status, error);
    if (!status) PMPI_Bcast(job->vertex_of_rank, job->rank_count, MPI_INT, 0, job->comm);
    return status;
}

tutti_status tutti_discover_cluster(tutti_measurement *job, tutti_error *error)
{
    PMPI_Comm_rank(job->comm, &job->rank);
    PMPI_Comm_size(job->comm, &job->rank_count);
    tutti_status status = identify_hosts(job, error);
    if (status) return status;

    const tutti_settings *settings = job->settings;
    bool can_measure = (job->is_requested || !settings->hosts) && settings->probe_seconds > 0;
    int measures_network = can_measure && tutti_job_hosts_has_unknown_rates(&job->cluster);
    PMPI_Bcast(&measures_network, 1, MPI_INT, 0, job->comm);

    if (measures_network)
        status = tutti_probe_cluster(job, error);
    else if (job->is_requested)
        tutti_memory_measure(job, settings->probe_seconds);
    return broadcast_cluster(job, status, error);
}

/* Ranks of a host whose affinities have the same first CPU are assumed to have the same affinity. */
static int count_ranks_per_cpu(const tutti_measurement *job, const int *first_cpus, int cpu_count)
{
    if (cpu_count == 0) return 1;

    int sharing_count = 0;
    for (int rank = 0; rank < job->rank_count; rank++) {
        bool is_same_host = job->vertex_of_rank[rank] == job->vertex_of_rank[job->rank];
        sharing_count += is_same_host && first_cpus[rank] == first_cpus[job->rank];
    }
    return howmany(sharing_count, cpu_count);
}

tutti_status tutti_discover_localities(const tutti_measurement *job, tutti_locality **localities, tutti_error *error)
{
    *localities = nullptr;
    if (job->settings->hosts) return TUTTI_OK;

    *localities = tutti_allocate(job->rank_count, sizeof **localities);
    int *first_cpus = tutti_allocate(job->rank_count, sizeof *first_cpus);
    tutti_status status = agree_on_allocation(job->comm, *localities && first_cpus, error);
    if (!status) {
        tutti_cpu_list affinity = tutti_cpu_get_affinity();
        int first_cpu = affinity.count > 0 ? affinity.cpus[0] : -1;
        PMPI_Allgather(&first_cpu, 1, MPI_INT, first_cpus, 1, MPI_INT, job->comm);

        tutti_locality locality = tutti_locality_read(TUTTI_CPU_DIRECTORY, affinity);
        locality.ranks_per_cpu = count_ranks_per_cpu(job, first_cpus, affinity.count);
        PMPI_Allgather(&locality, sizeof locality, MPI_BYTE, *localities, sizeof locality, MPI_BYTE, job->comm);
        free(affinity.cpus);
    }
    free(first_cpus);
    return status;
}
