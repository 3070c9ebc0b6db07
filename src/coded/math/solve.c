/* Left inverses: LAPACK's orthogonal factorization for reals, and Gauss-Jordan elimination in exact arithmetic. */
#include "coded/math/solve.h"

#include <cblas.h>
#include <float.h>
#include <lapacke.h>
#include <stdlib.h>
#include <string.h>

/* LAPACK reads both arrays as column-major, so it sees the transposed system and returns its minimum-norm solution. */
static tutti_status invert_reals(tutti_matrix_view equations, int row_count, double *weights)
{
    int equation_count = (int)equations.row_count, unknown_count = (int)equations.column_count;

    /* For a zero matrix, dgels would return zeros and report success. */
    double max_magnitude =
        LAPACKE_dlange(LAPACK_COL_MAJOR, 'M', unknown_count, equation_count, equations.data, unknown_count);
    if (max_magnitude == 0) return TUTTI_INACCURATE;

    for (int i = 0; i < row_count; i++) weights[(size_t)i * equation_count + i] = 1;
    int info = LAPACKE_dgels(LAPACK_COL_MAJOR, 'N', unknown_count, equation_count, row_count, equations.data,
                             unknown_count, weights, equation_count);
    if (info == LAPACK_WORK_MEMORY_ERROR) return TUTTI_NO_MEMORY;
    return info == 0 ? TUTTI_OK : TUTTI_INACCURATE;
}

typedef struct {
    size_t column;
    tutti_scalar inverse;
} pivot_entry;

/* Finds the first invertible entry among the first `column_count` of `row`. Returns false if there is none. */
static bool find_pivot(tutti_algebra algebra, const void *row, size_t column_count, pivot_entry *pivot)
{
    for (size_t column = 0; column < column_count; column++) {
        *pivot = (pivot_entry){column, tutti_scalar_invert(algebra, tutti_scalar_get(algebra, row, column))};
        if (pivot->inverse.integer) return true;
    }
    return false;
}

/* Finds a pivot for each row among the first `column_count` columns, and zeroes the rest of that pivot's column.
 * Returns false if a row has no pivot. */
static bool eliminate_rows(tutti_algebra algebra, tutti_matrix_view table, size_t column_count, pivot_entry *pivots)
{
    for (size_t i = 0; i < table.row_count; i++) {
        const void *row = tutti_matrix_view_get_row(algebra, table, i);
        if (!find_pivot(algebra, row, column_count, &pivots[i])) return false;

        tutti_scalar factor = tutti_scalar_negate(algebra, pivots[i].inverse);
        for (size_t other = 0; other < table.row_count; other++) {
            if (other == i) continue;

            void *target = tutti_matrix_view_get_row(algebra, table, other);
            tutti_scalar entry = tutti_scalar_get(algebra, target, pivots[i].column);
            tutti_scalar weight = tutti_scalar_multiply(algebra, factor, entry);
            tutti_algebra_add_scaled(algebra, target, weight, row, table.column_count);
        }
    }
    return true;
}

/* Sets `table`, which is zero, to [transposed equations | leading columns of the identity]. */
static void fill_table(tutti_algebra algebra, tutti_matrix_view equations, tutti_matrix_view table)
{
    size_t equation_count = equations.row_count, unknown_count = equations.column_count;
    for (size_t i = 0; i < unknown_count; i++) {
        void *row = tutti_matrix_view_get_row(algebra, table, i);
        for (size_t j = 0; j < equation_count; j++)
            tutti_scalar_set(algebra, row, j, tutti_scalar_get(algebra, equations.data, j * unknown_count + i));
        if (equation_count + i < table.column_count)
            tutti_scalar_set(algebra, row, equation_count + i, tutti_scalar_from_sign(algebra, 1));
    }
}

/* Equations without a pivot keep the weight zero. */
static tutti_status invert_exactly(tutti_algebra algebra, tutti_matrix_view equations, size_t row_count, void *weights)
{
    size_t equation_count = equations.row_count, unknown_count = equations.column_count;
    tutti_matrix_view table = tutti_matrix_view_allocate(algebra, unknown_count, equation_count + row_count);
    pivot_entry *pivots = tutti_allocate(unknown_count, sizeof *pivots);

    tutti_status status = TUTTI_NO_MEMORY;
    if (table.data && pivots) {
        fill_table(algebra, equations, table);
        status = eliminate_rows(algebra, table, equation_count, pivots) ? TUTTI_OK : TUTTI_INACCURATE;
    }

    for (size_t i = 0; !status && i < unknown_count; i++) {
        const void *row = tutti_matrix_view_get_row(algebra, table, i);
        for (size_t j = 0; j < row_count; j++) {
            tutti_scalar entry = tutti_scalar_get(algebra, row, equation_count + j);
            tutti_scalar weight = tutti_scalar_multiply(algebra, pivots[i].inverse, entry);
            tutti_scalar_set(algebra, weights, j * equation_count + pivots[i].column, weight);
        }
    }

    free(table.data);
    free(pivots);
    return status;
}

tutti_status tutti_left_inverse_compute(tutti_algebra algebra, tutti_matrix_view equations, size_t row_count,
                                        void *weights)
{
    if (equations.row_count < equations.column_count) return TUTTI_INACCURATE;

    memset(weights, 0, row_count * equations.row_count * tutti_element_get_bytes(algebra.element));
    if (algebra.element == TUTTI_REAL) return invert_reals(equations, (int)row_count, weights);
    return invert_exactly(algebra, equations, row_count, weights);
}

bool tutti_weights_are_stable(tutti_algebra algebra, tutti_matrix_view weights, double tolerance)
{
    if (algebra.element != TUTTI_REAL) return true;

    constexpr double reply_error = 4 * DBL_EPSILON; /* relative, from encoding and from a worker's product */
    for (size_t i = 0; i < weights.row_count; i++) {
        double gain = cblas_dnrm2((int)weights.column_count, tutti_matrix_view_get_row(algebra, weights, i), 1);
        bool is_stable = gain * reply_error <= tolerance; /* false for NaN */
        if (!is_stable) return false;
    }
    return true;
}
