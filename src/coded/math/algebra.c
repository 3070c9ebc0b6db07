/* Dispatches each operation to BLAS, to modular arithmetic or to GF(2^16). */
#include "coded/math/algebra.h"

#include "coded/math/galois.h"
#include "coded/math/gaussian.h"
#include "coded/math/modular.h"
#include "util/assertion.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

/* With fewer rows or columns, splitting integers into limbs costs more than BLAS saves. */
constexpr size_t MIN_BLAS_DIMENSION = 8;

tutti_scalar tutti_scalar_get(tutti_algebra algebra, const void *array, size_t index)
{
    tutti_scalar value;
    if (algebra.element == TUTTI_GF65536)
        value.integer = ((const uint16_t *)array)[index];
    else
        memcpy(&value, tutti_elements_get_address(algebra, array, index), sizeof value);
    return value;
}

void tutti_scalar_set(tutti_algebra algebra, void *array, size_t index, tutti_scalar value)
{
    if (algebra.element == TUTTI_GF65536)
        ((uint16_t *)array)[index] = (uint16_t)value.integer;
    else
        memcpy(tutti_elements_get_address(algebra, array, index), &value, sizeof value);
}

tutti_scalar tutti_scalar_from_sign(tutti_algebra algebra, int sign)
{
    if (algebra.element == TUTTI_REAL) return (tutti_scalar){.real = sign};
    return (tutti_scalar){.integer = algebra.element == TUTTI_INTEGER ? sign : 1};
}

tutti_scalar tutti_scalar_negate(tutti_algebra algebra, tutti_scalar a)
{
    if (algebra.element == TUTTI_REAL) return (tutti_scalar){.real = -a.real};
    return (tutti_scalar){.integer = algebra.element == TUTTI_INTEGER ? -a.integer : a.integer};
}

tutti_scalar tutti_scalar_multiply(tutti_algebra algebra, tutti_scalar a, tutti_scalar b)
{
    if (algebra.element == TUTTI_REAL) return (tutti_scalar){.real = a.real * b.real};
    if (algebra.element == TUTTI_GF65536) return (tutti_scalar){.integer = tutti_galois_multiply(a.integer, b.integer)};
    return (tutti_scalar){.integer = tutti_modular_multiply(algebra.modulus, a.integer, b.integer)};
}

tutti_scalar tutti_scalar_invert(tutti_algebra algebra, tutti_scalar a)
{
    TUTTI_ASSERT(tutti_element_is_exact(algebra.element));
    if (algebra.element == TUTTI_GF65536) return (tutti_scalar){.integer = tutti_galois_invert(a.integer)};
    return (tutti_scalar){.integer = tutti_modular_invert(algebra.modulus, a.integer)};
}

tutti_scalar tutti_scalar_draw(tutti_algebra algebra, tutti_random *random, int term_count)
{
    if (algebra.element == TUTTI_REAL) return (tutti_scalar){.real = tutti_random_gaussian(random) / sqrt(term_count)};
    if (algebra.element == TUTTI_GF65536) return (tutti_scalar){.integer = 1 + tutti_random_below(random, UINT16_MAX)};
    return (tutti_scalar){.integer = tutti_modular_multiply(algebra.modulus, (int64_t)tutti_random_next(random), 1)};
}

void tutti_algebra_add_scaled(tutti_algebra algebra, void *y, tutti_scalar weight, const void *x, size_t count)
{
    if (!weight.integer || !count) return;

    switch (algebra.element) {
    case TUTTI_INTEGER: tutti_modular_add_scaled(algebra.modulus, y, weight.integer, x, count); break;
    case TUTTI_GF65536: tutti_galois_add_scaled(y, (uint16_t)weight.integer, x, count); break;
    default: cblas_daxpy((int)count, weight.real, x, 1, y, 1); break;
    }
}

static void multiply_reals(double *product, size_t stride, tutti_matrix_view a, tutti_matrix_view b)
{
    int m = (int)a.row_count, n = (int)b.column_count, k = (int)a.column_count;
    int lda = (int)a.stride, ldb = (int)b.stride, ldc = (int)stride;
    if (n == 1)
        cblas_dgemv(CblasRowMajor, CblasNoTrans, m, k, 1, a.data, lda, b.data, ldb, 0, product, ldc);
    else if (m == 1)
        cblas_dgemv(CblasRowMajor, CblasTrans, k, n, 1, b.data, ldb, a.data, 1, 0, product, 1);
    else
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, m, n, k, 1, a.data, lda, b.data, ldb, 0, product, ldc);
}

/* Computes `row` times `b` in exact arithmetic. `product` must be zero on entry. */
static void multiply_row(tutti_algebra algebra, void *product, const void *row, tutti_matrix_view b)
{
    if (b.column_count >= MIN_BLAS_DIMENSION) {
        for (size_t l = 0; l < b.row_count; l++) {
            tutti_scalar weight = tutti_scalar_get(algebra, row, l);
            tutti_algebra_add_scaled(algebra, product, weight, tutti_matrix_view_get_row(algebra, b, l),
                                     b.column_count);
        }
        return;
    }

    for (size_t j = 0; j < b.column_count; j++) {
        const void *column = tutti_elements_get_address(algebra, b.data, j);
        tutti_scalar sum;
        if (algebra.element == TUTTI_INTEGER)
            sum.integer = tutti_modular_dot(algebra.modulus, row, column, b.stride, b.row_count);
        else
            sum.integer = tutti_galois_dot(row, column, b.stride, b.row_count);
        tutti_scalar_set(algebra, product, j, sum);
    }
}

void tutti_algebra_multiply(tutti_algebra algebra, void *product, size_t stride, tutti_matrix_view a,
                            tutti_matrix_view b)
{
    if (!a.row_count || !b.column_count) return;
    if (algebra.element == TUTTI_REAL && a.column_count) {
        multiply_reals(product, stride, a, b);
        return;
    }

    tutti_matrix_view c = {product, a.row_count, b.column_count, stride};
    size_t row_bytes = c.column_count * tutti_element_get_bytes(algebra.element);
    for (size_t i = 0; i < c.row_count; i++) memset(tutti_matrix_view_get_row(algebra, c, i), 0, row_bytes);
    if (!a.column_count) return;

    size_t min_dimension = MIN(MIN(a.row_count, a.column_count), b.column_count);
    bool uses_blas = algebra.element == TUTTI_INTEGER && min_dimension >= MIN_BLAS_DIMENSION;
    if (uses_blas && tutti_modular_add_product(algebra.modulus, product, stride, a, b)) return;

    for (size_t i = 0; i < c.row_count; i++)
        multiply_row(algebra, tutti_matrix_view_get_row(algebra, c, i), tutti_matrix_view_get_row(algebra, a, i), b);
}
