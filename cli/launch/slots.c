/* Counting each host's slots, from the options and the recording. */
#include "launch/slots.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const tutti_cluster *cluster;
    int rank_count;
    int *recorded_vertex; /* by rank */
    int *recorded_counts; /* by vertex: its ranks in the recording */
    int *slot_counts;     /* by vertex */
    int *listed_vertices; /* the usable hosts in the given order, possibly with duplicates */
    int listed_count;
} counter_state;

/* Returns the maximum number of recorded ranks on a host, or 0 if the recorded hosts are missing or unknown. */
static int count_recorded_ranks(counter_state *state, const tutti_recording *recording, tutti_error *note)
{
    if (!recording->host) return 0;

    int max_count = 0;
    for (int rank = 0; rank < state->rank_count; rank++) {
        int vertex;
        if (tutti_cluster_find_host(state->cluster, recording->host[rank], &vertex, nullptr)) {
            tutti_error_set(note, "the recorded host %s is not in the cluster file", recording->host[rank]);
            return 0;
        }

        state->recorded_vertex[rank] = vertex;
        state->recorded_counts[vertex]++;
        max_count = MAX(max_count, state->recorded_counts[vertex]);
    }
    return max_count;
}

/* Gives each listed host `slots_per_host` slots, but no more than there are ranks. */
static tutti_status assign_equal_slots(counter_state *state, int slots_per_host, tutti_error *error)
{
    int usable_slot_count = MIN(slots_per_host, state->rank_count);
    intmax_t host_count = 0;
    for (int i = 0; i < state->listed_count; i++) {
        int vertex = state->listed_vertices[i];
        if (state->slot_counts[vertex] == 0) host_count++;
        state->slot_counts[vertex] = usable_slot_count;
    }

    if (host_count * slots_per_host < state->rank_count)
        return tutti_fail(error, TUTTI_INVALID,
                          "%d ranks do not fit %jd hosts with %d slot%s each; they need more hosts or --slots %jd",
                          state->rank_count, host_count, slots_per_host, slots_per_host == 1 ? "" : "s",
                          howmany(state->rank_count, MAX(host_count, 1)));
    if (host_count * usable_slot_count > TUTTI_MAX_SLOTS)
        return tutti_fail(error, TUTTI_LIMIT, "%jd hosts with %d slots each are more than the limit of %d slots",
                          host_count, slots_per_host, TUTTI_MAX_SLOTS);
    return TUTTI_OK;
}

static bool can_keep_recorded_placement(const counter_state *state, tutti_error *note)
{
    for (int vertex = 0; vertex < state->cluster->vertex_count; vertex++) {
        if (state->recorded_counts[vertex] <= state->slot_counts[vertex]) continue;

        tutti_error_set(note, "the recorded placement needs %d slots on %s, which now has %d",
                        state->recorded_counts[vertex], state->cluster->vertices[vertex].name,
                        state->slot_counts[vertex]);
        return false;
    }
    return true;
}

/* Returns the vertex of each slot, host by host in the listed order. The caller frees it. Zeroes the slot counts, so
 * that a duplicate in the list adds no slots. */
static int *list_slots(counter_state *state, int *slot_count)
{
    *slot_count = 0;
    for (int vertex = 0; vertex < state->cluster->vertex_count; vertex++) *slot_count += state->slot_counts[vertex];

    int *vertex_of_slot = tutti_allocate_integers(*slot_count);
    int first_slot = 0;
    for (int i = 0; i < state->listed_count; i++) {
        int vertex = state->listed_vertices[i];
        for (int slot = 0; slot < state->slot_counts[vertex]; slot++) vertex_of_slot[first_slot + slot] = vertex;
        first_slot += state->slot_counts[vertex];
        state->slot_counts[vertex] = 0;
    }
    return vertex_of_slot;
}

/* Creates the layout of the slots and the initial placement. Without a recorded one, rank i gets slot i. */
static tutti_status create_layout(counter_state *state, tutti_slots *slots, tutti_error *error)
{
    int slot_count;
    TUTTI_AUTO_FREE int *vertex_of_slot = list_slots(state, &slot_count);
    tutti_status status = tutti_layout_create(&slots->layout, state->cluster, vertex_of_slot, slot_count, error);
    if (status) return status;

    TUTTI_AUTO_FREE int *host_of_vertex = tutti_allocate_integers(state->cluster->vertex_count);
    for (int host = 0; host < slots->layout.host_count; host++)
        host_of_vertex[slots->layout.node[host].host_vertex] = host;

    const int *vertex_of_rank = slots->is_as_recorded ? state->recorded_vertex : vertex_of_slot;
    slots->host_of = tutti_allocate_integers(state->rank_count);
    for (int rank = 0; rank < state->rank_count; rank++) slots->host_of[rank] = host_of_vertex[vertex_of_rank[rank]];
    return TUTTI_OK;
}

tutti_status tutti_slots_create(tutti_slots *slots, const tutti_cluster *cluster, const tutti_recording *recording,
                                const char *host_list, int slots_per_host, tutti_error *error)
{
    *slots = (tutti_slots){};
    TUTTI_AUTO_FREE int *listed_vertices = nullptr;
    int listed_count;
    tutti_status status = tutti_cluster_parse_placement(cluster, host_list ? host_list : "block:1", &listed_vertices,
                                                        &listed_count, error);
    if (status) return status;

    int rank_count = recording->graph.rank_count;
    TUTTI_AUTO_FREE int *recorded_vertex = tutti_allocate_integers(rank_count);
    TUTTI_AUTO_FREE int *recorded_counts = tutti_allocate_integers(cluster->vertex_count);
    TUTTI_AUTO_FREE int *slot_counts = tutti_allocate_integers(cluster->vertex_count);
    counter_state state = {cluster,     rank_count,      recorded_vertex, recorded_counts,
                           slot_counts, listed_vertices, listed_count};

    int max_recorded_count = count_recorded_ranks(&state, recording, &slots->note);
    bool has_recorded_hosts = max_recorded_count > 0;
    if (has_recorded_hosts && !host_list && !slots_per_host)
        memcpy(slot_counts, recorded_counts, cluster->vertex_count * sizeof *slot_counts);
    else
        status = assign_equal_slots(&state, slots_per_host ? slots_per_host : MAX(max_recorded_count, 1), error);
    if (status) return status;

    slots->is_as_recorded = has_recorded_hosts && can_keep_recorded_placement(&state, &slots->note);
    return create_layout(&state, slots, error);
}

void tutti_slots_free(tutti_slots *slots)
{
    tutti_layout_free(&slots->layout);
    free(slots->host_of);
}
