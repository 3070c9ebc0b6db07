/* Measures the lines of an operand, in memory order. */
#include "coded/math/norms.h"

#include <limits.h>
#include <stdckdint.h>
#include <stdlib.h>

constexpr int MAX_SCALE_EXPONENT = 960; /* leaves enough range to scale a long sum back */

typedef struct {
    double magnitudes, squares;
} line_sums;

static line_sums sum_parts(tutti_element element, const void *parts, size_t count)
{
    double magnitudes = 0, squares = 0;
    if (tutti_element_is_single(element)) {
        const float *singles = parts;
#pragma omp simd simdlen(8) reduction(+ : magnitudes, squares)
        for (size_t i = 0; i < count; i++) {
            magnitudes += fabs((double)singles[i]);
            squares += (double)singles[i] * singles[i];
        }
    } else {
        const double *doubles = parts;
#pragma omp simd simdlen(8) reduction(+ : magnitudes, squares)
        for (size_t i = 0; i < count; i++) {
            magnitudes += fabs(doubles[i]);
            squares += doubles[i] * doubles[i];
        }
    }
    return (line_sums){magnitudes, squares};
}

/* `sums` has one entry for each row, and must be zero on entry. */
static void sum_rows(tutti_strided_matrix a, line_sums *sums)
{
    size_t part_count = tutti_element_get_part_count(a.element);
    if (tutti_strided_get_column_step(a) == 1) {
        for (size_t i = 0; i < a.row_count; i++)
            sums[i] = sum_parts(a.element, tutti_strided_get_address(a, i, 0), a.column_count * part_count);
        return;
    }

    for (size_t j = 0; j < a.column_count; j++) {
        const void *column = tutti_strided_get_address(a, 0, j);
        for (size_t i = 0; i < a.row_count * part_count; i++) {
            double value = tutti_part_get(a.element, column, i);
            size_t row = i >> (part_count - 1); /* i / part_count, which is 1 or 2 */
            sums[row].magnitudes += fabs(value);
            sums[row].squares += value * value;
        }
    }
}

/* For a row whose squares overflow or underflow: computes `sums` of the row divided by a unit, and returns the unit. */
static double sum_rescaled_row(tutti_strided_matrix a, size_t row, line_sums *sums)
{
    double unit = DBL_MIN;
    for (size_t j = 0; j < a.column_count; j++)
        unit = fmax(unit, fmin(DBL_MAX, tutti_strided_get_magnitude(a, row, j)));

    *sums = (line_sums){};
    for (size_t j = 0; j < a.column_count; j++) {
        for (size_t part = 0; part < tutti_element_get_part_count(a.element); part++) {
            double value = tutti_part_get(a.element, tutti_strided_get_address(a, row, j), part) / unit;
            sums->magnitudes += fabs(value);
            sums->squares += value * value;
        }
    }
    return unit;
}

tutti_status tutti_finite_check(tutti_element element, const void *address, size_t row, size_t column, const char *name,
                                tutti_error *error)
{
    for (size_t part = 0; part < tutti_element_get_part_count(element); part++) {
        double value = tutti_part_get(element, address, part);
        if (!isfinite(value))
            return tutti_fail(error, TUTTI_INVALID, "%s holds %s at [%zu, %zu], counting from 0", name,
                              isnan(value) ? "NaN" : "infinity", row, column);
    }
    return TUTTI_OK;
}

/* Checks that row `line` of `a` is finite. With TUTTI_COLUMNS, `a` is the transpose of the matrix `name`. */
static tutti_status check_line(tutti_strided_matrix a, size_t line, tutti_matrix_axis axis, const char *name,
                               tutti_error *error)
{
    for (size_t j = 0; j < a.column_count; j++) {
        size_t row = axis == TUTTI_ROWS ? line : j;
        size_t column = axis == TUTTI_ROWS ? j : line;
        const void *address = tutti_strided_get_address(a, line, j);
        tutti_status status = tutti_finite_check(a.element, address, row, column, name, error);
        if (status) return status;
    }
    return TUTTI_OK;
}

static tutti_line_norm compute_line_norm(tutti_strided_matrix a, size_t row, line_sums sums)
{
    if (!sums.magnitudes) return (tutti_line_norm){.sine = 1};

    double unit = 1;
    bool is_in_range = sums.squares > DBL_MIN / DBL_EPSILON && sums.squares < DBL_MAX;
    if (!is_in_range) unit = sum_rescaled_row(a, row, &sums);

    size_t length = a.column_count * tutti_element_get_part_count(a.element);
    double norm = sqrt(sums.squares);
    double cosine = fmin(1, sums.magnitudes / norm / sqrt((double)length));
    return (tutti_line_norm){norm * unit, cosine, sqrt(1 - cosine * cosine)};
}

/* Sets `max_norm` and, if `scales` is allocated, the scales and `min_scale`. */
static void compute_scales(tutti_norms *norms, size_t line_count)
{
    double min_scale = INFINITY;
    for (size_t i = 0; i < line_count; i++) {
        double norm = norms->lines[i].norm;
        if (norm && norms->scales) {
            int exponent = MAX(-MAX_SCALE_EXPONENT, MIN(ilogb(norm), MAX_SCALE_EXPONENT));
            norms->scales[i] = ldexp(1, exponent);
            min_scale = fmin(min_scale, norms->scales[i]);
            norm /= norms->scales[i];
        }
        norms->max_norm = fmax(norms->max_norm, norm);
    }
    if (isfinite(min_scale)) norms->min_scale = min_scale;
}

static tutti_status measure_lines(tutti_norms *norms, tutti_strided_matrix matrix, tutti_matrix_axis axis,
                                  bool needs_scales, const char *name, tutti_error *error)
{
    tutti_strided_matrix a = axis == TUTTI_ROWS ? matrix : tutti_strided_transpose(matrix);
    norms->lines = tutti_allocate(a.row_count, sizeof *norms->lines);
    if (needs_scales) norms->scales = tutti_allocate(a.row_count, sizeof *norms->scales);
    if (!norms->lines || (needs_scales && !norms->scales)) return tutti_fail_memory(error);

    line_sums *sums = tutti_allocate(a.row_count, sizeof *sums);
    if (!sums) return tutti_fail_memory(error);
    if (a.column_count) sum_rows(a, sums);

    tutti_status status = TUTTI_OK;
    for (size_t i = 0; !status && i < a.row_count; i++) {
        if (!isfinite(sums[i].magnitudes)) status = check_line(a, i, axis, name, error);
        norms->lines[i] = compute_line_norm(a, i, sums[i]);
    }
    free(sums);

    if (!status) compute_scales(norms, a.row_count);
    return status;
}

void tutti_norms_add_integers(tutti_norms *norms, const int64_t *row, size_t count, size_t step)
{
    uint64_t sum = 0;
    for (size_t j = 0; j < count; j++) {
        int64_t entry = row[j * step];
        uint64_t magnitude = entry < 0 ? -(uint64_t)entry : (uint64_t)entry;
        norms->has_negative |= entry < 0;
        norms->max_magnitude = MAX(norms->max_magnitude, magnitude);
        if (ckd_add(&sum, sum, magnitude)) sum = UINT64_MAX;
    }
    norms->max_row_sum = MAX(norms->max_row_sum, sum);
}

tutti_status tutti_shape_check(tutti_element element, size_t row_count, size_t column_count, const char *name,
                               tutti_error *error)
{
    if (row_count > INT_MAX || column_count > INT_MAX)
        return tutti_fail(error, TUTTI_LIMIT, "%s has more than %d rows or columns", name, INT_MAX);
    if (!tutti_element_is_known(element))
        return tutti_fail(error, TUTTI_INVALID, "%s has an unknown kind of element", name);
    return TUTTI_OK;
}

static void init_norms(tutti_norms *norms)
{
    *norms = (tutti_norms){.min_scale = 1, .max_magnitude = 1, .max_row_sum = 1};
}

tutti_status tutti_norms_measure(tutti_norms *norms, tutti_strided_matrix matrix, tutti_matrix_axis axis,
                                 bool needs_scales, const char *name, tutti_error *error)
{
    init_norms(norms);
    tutti_status status = tutti_shape_check(matrix.element, matrix.row_count, matrix.column_count, name, error);
    if (status) return status;
    if (!matrix.data && matrix.row_count && matrix.column_count)
        return tutti_fail(error, TUTTI_INVALID, "%s has no data", name);

    if (!tutti_element_is_exact(matrix.element)) return measure_lines(norms, matrix, axis, needs_scales, name, error);
    if (matrix.element != TUTTI_INTEGER || !matrix.column_count) return TUTTI_OK;

    size_t step = tutti_strided_get_column_step(matrix);
    for (size_t i = 0; i < matrix.row_count; i++)
        tutti_norms_add_integers(norms, tutti_strided_get_address(matrix, i, 0), matrix.column_count, step);
    return TUTTI_OK;
}

tutti_status tutti_norms_begin(tutti_norms *norms, tutti_element element, size_t row_count, tutti_error *error)
{
    init_norms(norms);
    if (tutti_element_is_exact(element)) return TUTTI_OK;

    norms->lines = tutti_allocate(row_count, sizeof *norms->lines);
    norms->scales = tutti_allocate(row_count, sizeof *norms->scales);
    return norms->lines && norms->scales ? TUTTI_OK : tutti_fail_memory(error);
}

/* The cosine is the sum of magnitudes / (norm * sqrt(length)), so it is a weighted sum of the parts' cosines. It is
 * rounded down, since a wider angle is safe. */
static tutti_line_norm merge_lines(tutti_line_norm line, tutti_line_norm part, double fraction)
{
    double norm = hypot(line.norm, part.norm);
    if (!norm || isinf(norm)) return (tutti_line_norm){.norm = norm, .sine = 1};

    double cosine = line.cosine * (line.norm / norm) + part.cosine * (part.norm / norm) * sqrt(fraction);
    cosine = fmin(1, cosine) * (1 - 4 * DBL_EPSILON);
    return (tutti_line_norm){norm, cosine, sqrt(1 - cosine * cosine)};
}

void tutti_norms_merge(tutti_norms *norms, const tutti_norms *part, size_t first_row, size_t row_count, double fraction)
{
    for (size_t i = 0; norms->lines && i < row_count; i++)
        norms->lines[first_row + i] = merge_lines(norms->lines[first_row + i], part->lines[i], fraction);

    norms->has_negative |= part->has_negative;
    norms->max_magnitude = MAX(norms->max_magnitude, part->max_magnitude);
    if (fraction == 1)
        norms->max_row_sum = MAX(norms->max_row_sum, part->max_row_sum);
    else if (ckd_add(&norms->max_row_sum, norms->max_row_sum, part->max_row_sum))
        norms->max_row_sum = UINT64_MAX;
}

void tutti_norms_end(tutti_norms *norms, size_t row_count)
{
    if (norms->lines) compute_scales(norms, row_count);
}

void tutti_norms_free(tutti_norms *norms)
{
    free(norms->lines);
    free(norms->scales);
    *norms = (tutti_norms){};
}

tutti_status tutti_norms_bound_product(const tutti_norms *left, const tutti_norms *right, uint64_t *bound,
                                       tutti_error *error)
{
    bool has_overflow = ckd_mul(bound, left->max_row_sum, right->max_magnitude);
    if (!has_overflow && *bound <= TUTTI_LARGEST_PRIME / 2) return TUTTI_OK;

    return tutti_fail(error, TUTTI_LIMIT,
                      "the product could overflow 64-bit integers: its entries may reach %.3g or more; "
                      "convert to floating point for a rounded result",
                      (double)left->max_row_sum * (double)right->max_magnitude);
}
