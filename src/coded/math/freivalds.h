/* Freivalds' check of a product C = A B: for random rows R, compare R C with (R A) B. It detects faults and overflow.
 * It tests each column as a whole; accuracy.h bounds the errors of single entries. */
#pragma once

#include "coded/math/norms.h"

typedef struct {
    tutti_strided_matrix probes, image; /* R and R A; A itself is not retained */
    double image_norm;                  /* floating point: the largest norm of a row of R A */
} tutti_freivalds_check;

/* The caller frees `check` after a failure too. */
tutti_status tutti_freivalds_create(tutti_freivalds_check *check, tutti_strided_matrix a);

/* tutti_freivalds_create in two steps, which use only the shape of `a`. In between, the caller adds R A to `image`. */
tutti_status tutti_freivalds_begin(tutti_freivalds_check *check, tutti_strided_matrix a);
tutti_status tutti_freivalds_end(tutti_freivalds_check *check);

/* Updates `check` for A += factor u v, where A holds doubles. */
tutti_status tutti_freivalds_update(tutti_freivalds_check *check, double factor, tutti_strided_matrix u,
                                    tutti_strided_matrix v);

void tutti_freivalds_free(tutti_freivalds_check *check);

/* The half of the check that does not need C, and so can be computed while the workers multiply. */
typedef struct {
    const tutti_freivalds_check *check;
    const tutti_norms *column_norms;       /* of B */
    tutti_strided_matrix expected, actual; /* (R A) B, and a buffer for R C */
} tutti_freivalds_reference;

tutti_status tutti_freivalds_reference_create(tutti_freivalds_reference *reference, const tutti_freivalds_check *check,
                                              tutti_strided_matrix b, const tutti_norms *column_norms);

/* Returns whether an exact `c` is correct or, in floating point, whether the error of each column is within `tolerance`
 * times the norms of A and of that column of B. */
bool tutti_freivalds_reference_matches(const tutti_freivalds_reference *reference, tutti_strided_matrix c,
                                       double tolerance);

void tutti_freivalds_reference_free(tutti_freivalds_reference *reference);
