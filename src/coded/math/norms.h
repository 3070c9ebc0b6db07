/* One pass over an operand, which checks that it is finite, measures its lines and bounds an integer product. The lines
 * are the rows of a left operand and the columns of a right one. */
#pragma once

#include "coded/math/strided.h"

typedef struct {
    double norm;         /* Euclidean */
    double cosine, sine; /* of an upper bound on the angle between the line's magnitudes and the all-ones vector */
} tutti_line_norm;

typedef struct {
    /* Floating point. Rounding errors are relative to the largest line that a code combines, so each line may first be
     * divided by its scale: a power of two near its norm, which makes the division exact. */
    tutti_line_norm *lines;
    double *scales;   /* nullptr unless requested; zero for a line of zeros */
    double max_norm;  /* after scaling */
    double min_scale; /* among the nonzero scales; 1 without scales */

    /* Integers. */
    uint64_t max_magnitude; /* at least 1 */
    uint64_t max_row_sum;   /* of magnitudes; at least 1, and saturates at UINT64_MAX */
    bool has_negative;
} tutti_norms;

typedef enum { TUTTI_ROWS, TUTTI_COLUMNS } tutti_matrix_axis;

/* Rejects a matrix that is too large or contains NaN or infinity; `name` is for the message. The caller frees `norms`
 * after a failure too. */
tutti_status tutti_norms_measure(tutti_norms *norms, tutti_strided_matrix matrix, tutti_matrix_axis axis,
                                 bool needs_scales, const char *name, tutti_error *error);
void tutti_norms_free(tutti_norms *norms);

/* Scaled row norms of a matrix that is measured in parts: begin, merge each part, and end. The caller frees `norms`
 * after a failure too. `part` covers `row_count` rows from `first_row` on, and `fraction` of the columns. */
tutti_status tutti_norms_begin(tutti_norms *norms, tutti_element element, size_t row_count, tutti_error *error);
void tutti_norms_merge(tutti_norms *norms, const tutti_norms *part, size_t first_row, size_t row_count,
                       double fraction);
void tutti_norms_end(tutti_norms *norms, size_t row_count);

/* Updates the integer members with one row, whose `count` entries are `step` apart. */
void tutti_norms_add_integers(tutti_norms *norms, const int64_t *row, size_t count, size_t step);

/* Bounds the entries of an integer product; `bound` is 1 for other elements. TUTTI_LIMIT: they might overflow. */
tutti_status tutti_norms_bound_product(const tutti_norms *left, const tutti_norms *right, uint64_t *bound,
                                       tutti_error *error);

/* Rejects an unknown `element`, and more than INT_MAX rows or columns. */
tutti_status tutti_shape_check(tutti_element element, size_t row_count, size_t column_count, const char *name,
                               tutti_error *error);

/* Rejects the element at `address` if it is not finite. `row`, `column` and `name` are for the message. */
tutti_status tutti_finite_check(tutti_element element, const void *address, size_t row, size_t column, const char *name,
                                tutti_error *error);
