/* Scaling the uplinks of a copy of the job's cluster. */
#include "topology/uplink_shares.h"

#include "util/fp_environment.h"

#include <stdlib.h>

/* The hosts in a vertex's subtree. */
typedef struct {
    int in_job, in_group;
} host_counts;

static void count_hosts(const tutti_cluster *job, const int *vertex_of_rank, int rank_count, host_counts *counts)
{
    const tutti_vertex *vertices = job->vertices;
    for (int rank = 0; rank < rank_count; rank++) counts[vertex_of_rank[rank]].in_group = 1;

    for (int host = 0; host < job->vertex_count; host++) {
        if (!vertices[host].is_host) continue;

        for (int ancestor = vertices[host].parent; ancestor >= 0; ancestor = vertices[ancestor].parent) {
            counts[ancestor].in_job++;
            counts[ancestor].in_group += counts[host].in_group;
        }
    }
}

tutti_status tutti_layout_create_with_shared_uplinks(tutti_layout *layout, const tutti_cluster *job,
                                                     const int *vertex_of_rank, int rank_count, tutti_error *error)
{
    host_counts *counts = tutti_allocate(job->vertex_count, sizeof *counts);
    tutti_cluster scaled = {tutti_allocate(job->vertex_count, sizeof *job->vertices),
                            .vertex_count = job->vertex_count};
    if (!counts || !scaled.vertices) {
        free(counts);
        free(scaled.vertices);
        return tutti_fail_memory(error);
    }

    TUTTI_USE_DEFAULT_FP_ENVIRONMENT(); /* all ranks must get the same rates */
    count_hosts(job, vertex_of_rank, rank_count, counts);
    for (int vertex = 0; vertex < job->vertex_count; vertex++) {
        scaled.vertices[vertex] = job->vertices[vertex];
        if (counts[vertex].in_group < counts[vertex].in_job)
            scaled.vertices[vertex].link.rate *= (double)counts[vertex].in_group / counts[vertex].in_job;
    }

    tutti_status status = tutti_layout_create(layout, &scaled, vertex_of_rank, rank_count, error);
    free(counts);
    free(scaled.vertices);
    return status;
}
