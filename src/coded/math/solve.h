/* Small linear systems, which turn the received equations into decoding weights. */
#pragma once

#include "coded/math/algebra.h"

/* Writes the first `row_count` rows of a left inverse of `equations` to `weights`, which is row_count x
 * equations.row_count. `equations` is contiguous, has one row for each equation, and is overwritten. Real weights give
 * the least-squares solution. TUTTI_INACCURATE: `equations` is rank deficient. */
tutti_status tutti_left_inverse_compute(tutti_algebra algebra, tutti_matrix_view equations, size_t row_count,
                                        void *weights);

/* Returns whether each row of `weights` keeps rounding errors within the relative `tolerance`. Exact weights do. */
bool tutti_weights_are_stable(tutti_algebra algebra, tutti_matrix_view weights, double tolerance);
