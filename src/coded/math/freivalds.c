/* Checks products with random rows, at the cost of a few matrix-vector products. */
#include "coded/math/freivalds.h"

#include <stdlib.h>
#include <string.h>

/* A Gaussian probe shows an error at less than 1/8 of its size with probability 0.1. So an error just above the
 * tolerance passes all four probes with probability 1e-4, and an error ten times as large with 1e-8. */
constexpr size_t PROBE_COUNT = 4;
constexpr double SAFETY_FACTOR = 8;

constexpr size_t STRIP_BYTES = 256 << 10;
constexpr size_t MIN_STRIP_ROWS = 4;

static tutti_strided_matrix allocate_matrix(tutti_element element, size_t row_count, size_t column_count)
{
    void *data = tutti_matrix_allocate(element, row_count, column_count);
    return tutti_strided_create(element, row_count, column_count, data);
}

/* Probes of a complex type have no imaginary part. */
static void draw_probes(tutti_strided_matrix probes)
{
    tutti_algebra algebra = tutti_algebra_select(probes.element);
    tutti_random random = {~(uint64_t)probes.column_count};
    for (size_t i = 0; i < probes.row_count * probes.column_count; i++) {
        tutti_scalar weight = tutti_scalar_draw(algebra, &random, (int)probes.column_count);
        if (tutti_element_is_exact(probes.element))
            tutti_scalar_set(algebra, probes.data, i, weight);
        else
            tutti_part_set(probes.element, probes.data, i * tutti_element_get_part_count(probes.element), weight.real);
    }
}

tutti_status tutti_freivalds_begin(tutti_freivalds_check *check, tutti_strided_matrix a)
{
    size_t probe_count = a.element == TUTTI_INTEGER ? 1 : PROBE_COUNT;
    *check = (tutti_freivalds_check){.probes = allocate_matrix(a.element, probe_count, a.row_count),
                                     .image = allocate_matrix(a.element, probe_count, a.column_count)};
    if (!check->probes.data || !check->image.data) return TUTTI_NO_MEMORY;

    draw_probes(check->probes);
    return TUTTI_OK;
}

tutti_status tutti_freivalds_end(tutti_freivalds_check *check)
{
    tutti_norms norms;
    tutti_status status = tutti_norms_measure(&norms, check->image, TUTTI_ROWS, false, "", nullptr);
    check->image_norm = status ? INFINITY : norms.max_norm;
    tutti_norms_free(&norms);
    return status == TUTTI_NO_MEMORY ? status : TUTTI_OK;
}

static tutti_strided_matrix get_row_as_column(tutti_strided_matrix matrix, size_t row)
{
    return tutti_strided_transpose(tutti_strided_slice_rows(matrix, row, 1));
}

/* R has too few rows for GEMM, which would spend its time packing `a`. So each strip of rows that fits in the cache is
 * multiplied by one probe at a time. */
static void compute_image_in_strips(const tutti_freivalds_check *check, tutti_strided_matrix a)
{
    size_t strip_height = MAX(MIN_STRIP_ROWS, STRIP_BYTES / tutti_element_get_bytes(a.element) / a.column_count);
    for (size_t first = 0; first < a.row_count; first += strip_height) {
        size_t row_count = MIN(strip_height, a.row_count - first);
        tutti_strided_matrix strip = tutti_strided_transpose(tutti_strided_slice_rows(a, first, row_count));
        tutti_strided_matrix weights = tutti_strided_slice_columns(check->probes, first, row_count);
        for (size_t probe = 0; probe < PROBE_COUNT; probe++)
            tutti_strided_add_vector(get_row_as_column(check->image, probe), strip, get_row_as_column(weights, probe));
    }
}

tutti_status tutti_freivalds_create(tutti_freivalds_check *check, tutti_strided_matrix a)
{
    tutti_status status = tutti_freivalds_begin(check, a);
    if (status) return status;

    if (!tutti_element_is_exact(a.element) && !a.is_column_major && a.column_count)
        compute_image_in_strips(check, a);
    else
        tutti_strided_multiply(TUTTI_LARGEST_PRIME, check->image, check->probes, a);
    return tutti_freivalds_end(check);
}

tutti_status tutti_freivalds_update(tutti_freivalds_check *check, double factor, tutti_strided_matrix u,
                                    tutti_strided_matrix v)
{
    tutti_strided_matrix u_image = allocate_matrix(TUTTI_REAL, PROBE_COUNT, u.column_count);
    if (!u_image.data) return TUTTI_NO_MEMORY;

    tutti_strided_multiply(0, u_image, check->probes, u);
    tutti_strided_add_product(check->image, factor, u_image, v);
    free(u_image.data);
    return tutti_freivalds_end(check);
}

void tutti_freivalds_free(tutti_freivalds_check *check)
{
    free(check->probes.data);
    free(check->image.data);
    *check = (tutti_freivalds_check){};
}

tutti_status tutti_freivalds_reference_create(tutti_freivalds_reference *reference, const tutti_freivalds_check *check,
                                              tutti_strided_matrix b, const tutti_norms *column_norms)
{
    size_t probe_count = check->probes.row_count;
    *reference = (tutti_freivalds_reference){.check = check,
                                             .column_norms = column_norms,
                                             .expected = allocate_matrix(b.element, probe_count, b.column_count),
                                             .actual = allocate_matrix(b.element, probe_count, b.column_count)};
    if (!reference->expected.data || !reference->actual.data) return TUTTI_NO_MEMORY;

    tutti_strided_multiply(TUTTI_LARGEST_PRIME, reference->expected, check->image, b);
    return TUTTI_OK;
}

static bool is_within_tolerance(const tutti_freivalds_reference *reference, double tolerance)
{
    tutti_strided_matrix expected = reference->expected, actual = reference->actual;
    tutti_element element = actual.element;
    size_t part_count = tutti_element_get_part_count(element);
    double underflow = tutti_element_get_min_normal(element) / tutti_element_get_epsilon(element);

    for (size_t i = 0; i < actual.row_count * actual.column_count * part_count; i++) {
        double error = fabs(tutti_part_get(element, expected.data, i) - tutti_part_get(element, actual.data, i));
        double column_norm = reference->column_norms->lines[i / part_count % actual.column_count].norm;
        double max_error = tolerance / SAFETY_FACTOR * reference->check->image_norm * column_norm + underflow;
        if (!isfinite(error) || error > max_error) return false;
    }
    return true;
}

bool tutti_freivalds_reference_matches(const tutti_freivalds_reference *reference, tutti_strided_matrix c,
                                       double tolerance)
{
    tutti_strided_matrix actual = reference->actual;
    tutti_strided_multiply(TUTTI_LARGEST_PRIME, actual, reference->check->probes, c);
    if (!tutti_element_is_exact(c.element)) return is_within_tolerance(reference, tolerance);

    size_t bytes = actual.row_count * actual.column_count * tutti_element_get_bytes(c.element);
    return memcmp(reference->expected.data, actual.data, bytes) == 0;
}

void tutti_freivalds_reference_free(tutti_freivalds_reference *reference)
{
    free(reference->expected.data);
    free(reference->actual.data);
    *reference = (tutti_freivalds_reference){};
}
