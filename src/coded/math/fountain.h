/* The sparse graph of a fountain code, and its decoders. */
#pragma once

#include "coded/math/code.h"

typedef struct {
    int unknown;
    tutti_scalar weight;
} tutti_fountain_edge;

/* There is one equation for each block, then one for each auxiliary unknown. The latter have a right-hand side of zero,
 * and their last edge is that unknown with the weight -1. */
struct tutti_fountain_graph {
    int equation_count;
    int sparse_equation_count; /* the leading equations, whose weights are 1 or -1; only these are peeled */
    int *first_edge;           /* for each equation, its offset in `edges`; then the edge count */
    tutti_fountain_edge *edges;
    size_t edge_count, edge_capacity;
    int *first_use; /* for each unknown, its offset in `uses`; then the use count */
    int *uses;      /* the sparse equations that contain each unknown */
    double *pilot;  /* reals: the signal for the noise columns, one row for each unknown, then one for each block */
};

void tutti_fountain_graph_free(tutti_fountain_graph *graph);

/* Adds to `sum` the weighted rows of the unknowns in `equation`, except for `skipped_unknown`, which may be -1. */
void tutti_fountain_add_terms(const tutti_code *code, int equation, int skipped_unknown, tutti_matrix_view unknowns,
                              void *sum);

/* Peeling: an equation with one unsolved unknown yields that unknown. Returns TUTTI_INACCURATE if there is none. */
tutti_status tutti_peel_or_wait(tutti_decoder *decoder);

/* Where peeling stops, marks an unknown as inactive and continues. Solves for the inactive unknowns at the end. */
tutti_status tutti_peel_or_inactivate(tutti_decoder *decoder);

/* Like tutti_peel_or_inactivate, but sets `requested_source` if the inactive unknowns' system is rank deficient. */
tutti_status tutti_peel_or_request(tutti_decoder *decoder);
