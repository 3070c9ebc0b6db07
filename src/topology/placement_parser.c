/* Assigning ranks to a cluster's hosts, from a placement given as text. */
#include "topology/cluster.h"
#include "topology/hostlist.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const tutti_cluster *cluster;
    int *hosts; /* their vertices, in natural order of their names */
    int host_count;
    int *vertex_of_rank;
    int rank_count;
    size_t rank_capacity;
} placement_state;

static int compare_names(const void *left, const void *right, void *context)
{
    const tutti_vertex *vertices = context;
    return strverscmp(vertices[*(const int *)left].name, vertices[*(const int *)right].name);
}

static tutti_status append_rank(placement_state *state, int vertex, tutti_error *error)
{
    if (!tutti_reserve(&state->vertex_of_rank, &state->rank_capacity, state->rank_count + 1, sizeof(int)))
        return tutti_fail_memory(error);
    state->vertex_of_rank[state->rank_count++] = vertex;
    return TUTTI_OK;
}

/* `name` is a host's name, or else an index into `hosts`. */
static tutti_status append_rank_by_name(void *context, const char *name, tutti_error *error)
{
    placement_state *state = context;
    int vertex;
    tutti_status status = tutti_cluster_find_host(state->cluster, name, &vertex, error);
    if (!status) return append_rank(state, vertex, error);

    char *end;
    unsigned long index = strtoul(name, &end, 10);
    if (*end) return status;
    if (index >= (unsigned long)state->host_count)
        return tutti_fail(error, TUTTI_INVALID, "there is no host %s: the cluster has %d", name, state->host_count);
    return append_rank(state, state->hosts[index], error);
}

/* `count_text` is the number of ranks on each host. */
static tutti_status append_regular_ranks(placement_state *state, bool is_cyclic, const char *count_text,
                                         tutti_error *error)
{
    char *end;
    long ranks_per_host = strtol(count_text, &end, 10);
    if (*end || ranks_per_host < 1)
        return tutti_fail(error, TUTTI_INVALID, "'%.60s' is not a number of ranks per host", count_text);
    if ((double)ranks_per_host * state->host_count > TUTTI_MAX_NAMES)
        return tutti_fail(error, TUTTI_LIMIT, "%s ranks on each of %d hosts are more than the limit of %d", count_text,
                          state->host_count, TUTTI_MAX_NAMES);

    for (long rank = 0; rank < ranks_per_host * state->host_count; rank++) {
        long index = is_cyclic ? rank % state->host_count : rank / ranks_per_host;
        tutti_status status = append_rank(state, state->hosts[index], error);
        if (status) return status;
    }
    return TUTTI_OK;
}

static tutti_status append_all_ranks(placement_state *state, const char *placement, tutti_error *error)
{
    static const char CYCLIC[] = "cyclic:", BLOCK[] = "block:";
    if (strncasecmp(placement, CYCLIC, strlen(CYCLIC)) == 0)
        return append_regular_ranks(state, true, placement + strlen(CYCLIC), error);
    if (strncasecmp(placement, BLOCK, strlen(BLOCK)) == 0)
        return append_regular_ranks(state, false, placement + strlen(BLOCK), error);
    return tutti_hostlist_expand(placement, append_rank_by_name, state, error);
}

tutti_status tutti_cluster_parse_placement(const tutti_cluster *cluster, const char *placement, int **vertex_of_rank,
                                           int *rank_count, tutti_error *error)
{
    placement_state state = {.cluster = cluster, .hosts = tutti_allocate(cluster->vertex_count, sizeof(int))};
    if (!state.hosts) return tutti_fail_memory(error);
    for (int vertex = 0; vertex < cluster->vertex_count; vertex++)
        if (cluster->vertices[vertex].is_host) state.hosts[state.host_count++] = vertex;
    qsort_r(state.hosts, state.host_count, sizeof(int), compare_names, cluster->vertices);

    tutti_status status = append_all_ranks(&state, placement, error);
    if (!status && state.rank_count == 0) status = tutti_fail(error, TUTTI_INVALID, "the placement has no ranks");
    free(state.hosts);
    if (status) free(state.vertex_of_rank);

    *vertex_of_rank = status ? nullptr : state.vertex_of_rank;
    *rank_count = state.rank_count;
    return status;
}
