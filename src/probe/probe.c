/* A measurement over MPI: rank 0 finds the cluster (finder.h), and the other ranks run its rounds (ping_pong.h). */
#include "probe/probe.h"

#include "probe/finder.h"
#include "probe/memory.h"
#include "probe/ping_pong.h"
#include "topology/job_hosts.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* The fractions of the time budget by which the network, and then the memory, must have been measured. */
constexpr double NETWORK_DEADLINE_FRACTION = 0.8;
constexpr double MEMORY_DEADLINE_FRACTION = 0.92;

/* Part of every cache key. Increment it when entries of earlier versions may pass validation but still be wrong. */
constexpr uint64_t CACHE_GENERATION = 2;

/* What rank 0 tells the other ranks after the network's rounds. */
typedef struct {
    tutti_probe_result result;
    double elapsed_seconds;
} network_outcome;

static void free_probe_ranks(tutti_probe_ranks *ranks)
{
    if (ranks->comm != MPI_COMM_NULL) PMPI_Comm_free(&ranks->comm);
    free(ranks->rank_counts);
    free(ranks->first_ranks);
    free(ranks->is_connected);
}

/* Collective. Fills the allocated `ranks`. */
static void select_probe_ranks(tutti_probe_ranks *ranks, const tutti_measurement *job)
{
    int local_host = job->vertex_of_rank[job->rank];
    int local_index = 0;
    for (int rank = 0; rank < job->rank_count; rank++) {
        if (rank == job->rank) local_index = ranks->rank_counts[local_host];
        ranks->rank_counts[job->vertex_of_rank[rank]]++;
    }
    bool takes_part = tutti_is_probe_rank(local_index, ranks->rank_counts[local_host]);

    for (int host = 0; host < ranks->host_count; host++) {
        ranks->rank_counts[host] = MIN(ranks->rank_counts[host], TUTTI_MAX_PROBE_RANKS);
        ranks->first_ranks[host + 1] = ranks->first_ranks[host] + ranks->rank_counts[host];
    }

    PMPI_Comm_split(job->comm, takes_part ? 0 : MPI_UNDEFINED, local_host, &ranks->comm);
    if (!takes_part) return;

    int rank;
    PMPI_Comm_rank(ranks->comm, &rank);
    ranks->node = tutti_control_tree_get_node(ranks->first_ranks, ranks->host_count, rank);
}

/* Collective, and all ranks return the same status. The caller frees `ranks`, even on failure. */
static tutti_status create_probe_ranks(tutti_probe_ranks *ranks, const tutti_measurement *job, tutti_error *error)
{
    int host_count = tutti_job_hosts_count(job->vertex_of_rank, job->rank_count);
    *ranks = (tutti_probe_ranks){.comm = MPI_COMM_NULL,
                                 .host_count = host_count,
                                 .rank_counts = tutti_allocate(host_count, sizeof(int)),
                                 .first_ranks = tutti_allocate(host_count + 1, sizeof(int)),
                                 .is_connected = tutti_allocate(job->rank_count, sizeof(bool))};
    bool is_allocated = ranks->rank_counts && ranks->first_ranks && ranks->is_connected;
    tutti_status status = tutti_status_agree(job->comm, is_allocated ? TUTTI_OK : tutti_fail_memory(error), error);
    if (is_allocated && !status) select_probe_ranks(ranks, job);
    return status;
}

/* Returns the most connections that two hosts can have between them, which is the second largest of `rank_counts`. */
static int count_max_connections(const tutti_probe_ranks *ranks)
{
    int largest = 0, second_largest = 0;
    for (int host = 0; host < ranks->host_count; host++) {
        second_largest = MAX(second_largest, MIN(largest, ranks->rank_counts[host]));
        largest = MAX(largest, ranks->rank_counts[host]);
    }
    return second_largest;
}

/* Another MPI library may use another network, and more connections may reach higher rates. */
static tutti_status compute_cache_keys(tutti_finder *finder, const tutti_measurement *job, int connection_count,
                                       tutti_error *error)
{
    char *given_text = tutti_cluster_format(&finder->given);
    if (!given_text) return tutti_fail_memory(error);

    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int library_length;
    PMPI_Get_library_version(library, &library_length);
    uint64_t conditions[] = {CACHE_GENERATION, connection_count, tutti_finder_has_switches(finder)};
    finder->shared_key = XXH64(library, strlen(library), XXH64(conditions, sizeof conditions, 0));

    uint64_t key = XXH64(TUTTI_VERSION, sizeof TUTTI_VERSION, finder->shared_key);
    key = XXH64(given_text, strlen(given_text), key);
    key = XXH64(&job->settings->probe_seconds, sizeof(double), key);
    finder->job_key = XXH64(job->vertex_of_rank, job->rank_count * sizeof(int), key);
    free(given_text);
    return TUTTI_OK;
}

/* Rank 0's part of measuring the network. */
static tutti_status coordinate_measurement(tutti_finder *finder, const tutti_measurement *job,
                                           const tutti_probe_ranks *ranks, network_outcome *outcome, tutti_error *error)
{
    double start = tutti_now();
    tutti_probe_coordinator coordinator = {.ranks = ranks,
                                           .deadline = start + NETWORK_DEADLINE_FRACTION * job->settings->probe_seconds,
                                           .progress = job->progress};
    tutti_ping_pong_start(&coordinator, job->is_requested);

    tutti_status status = compute_cache_keys(finder, job, count_max_connections(ranks), error);
    if (!status) status = tutti_finder_find(finder, &coordinator.network, !job->is_requested, &outcome->result, error);

    tutti_ping_pong_stop(&coordinator);
    outcome->elapsed_seconds = tutti_now() - start;
    return status;
}

tutti_status tutti_probe_cluster(tutti_measurement *job, tutti_error *error)
{
    tutti_probe_ranks ranks;
    tutti_status status = create_probe_ranks(&ranks, job, error);
    if (status) {
        free_probe_ranks(&ranks);
        return status;
    }

    tutti_finder finder = {.given = job->cluster, .found = &job->cluster, .host_count = ranks.host_count};
    job->cluster = (tutti_cluster){};
    network_outcome outcome = {.result = TUTTI_PROBE_INCOMPLETE};
    if (job->rank == 0)
        status = coordinate_measurement(&finder, job, &ranks, &outcome, error);
    else
        tutti_ping_pong_run_worker(&ranks);
    tutti_ping_pong_broadcast(job->comm, &outcome, sizeof outcome);
    free_probe_ranks(&ranks);

    if (outcome.result == TUTTI_PROBE_MEASURED || outcome.result == TUTTI_PROBE_TRUNCATED)
        tutti_memory_measure(job, MEMORY_DEADLINE_FRACTION * job->settings->probe_seconds - outcome.elapsed_seconds);
    if (job->rank == 0 && outcome.result != TUTTI_PROBE_INCOMPLETE)
        status = tutti_finder_save(&finder, outcome.result, &job->cache_key, error);

    tutti_cluster_overlay(&job->cluster, &finder.given);
    tutti_cluster_free(&finder.given);
    return status;
}
