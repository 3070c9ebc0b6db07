/* The results of `tutti explain`, and the functions that output them. */
#pragma once

#include "algorithms/planners.h"

typedef struct {
    int source, destination; /* ranks */
    size_t bytes;
    double start_time, end_time; /* in simulated seconds */
} tutti_timed_send;

/* A simulation of all ranks' schedules. */
typedef struct {
    tutti_timed_send *sends; /* only those between different hosts */
    int send_count;
    double seconds;
    double (*link_bytes)[2]; /* by node and direction */
} tutti_timeline;

typedef struct {
    tutti_cluster cluster;
    tutti_layout layout;
    tutti_problem problem;
    tutti_choice choice;
    tutti_comparison comparison;
    tutti_choice rows[TUTTI_MAX_ALGORITHMS + 1]; /* the native MPI and the collective's algorithms, by ascending cost */
    int row_count;
    tutti_choice timeline_choice; /* `choice`, or the cheapest plan if the native MPI gets the call */
    tutti_timeline timeline;
} tutti_explanation;

/* Returns TUTTI_LIMIT if the plan is too large to simulate. Free `timeline` even after a failure. */
tutti_status tutti_timeline_create(tutti_timeline *timeline, const tutti_problem *problem, const tutti_choice *choice,
                                   tutti_error *error);
void tutti_timeline_free(tutti_timeline *timeline);

static inline const char *tutti_explain_get_link_name(const tutti_explanation *explanation, int node)
{
    int vertex = explanation->layout.node[node].vertex;
    return vertex < 0 ? "the top switch" : explanation->cluster.vertices[vertex].name;
}

tutti_status tutti_explain_draw(const tutti_explanation *explanation, const char *path, tutti_error *error);
tutti_status tutti_explain_print_json(const tutti_explanation *explanation, tutti_error *error);
