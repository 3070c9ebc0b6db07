/* Products of strided matrices, computed in their own element type. */
#include "coded/math/strided.h"

#include <cblas.h>
#include <string.h>

/* Complex constants, which also serve as real ones. */
static const double DOUBLE_ONE[2] = {1, 0}, DOUBLE_ZERO[2] = {0, 0};
static const float SINGLE_ONE[2] = {1, 0}, SINGLE_ZERO[2] = {0, 0};

static CBLAS_TRANSPOSE get_transpose_flag(tutti_strided_matrix a)
{
    return a.is_column_major ? CblasTrans : CblasNoTrans;
}

/* Computes y = a x, or y += a x if `accumulates`. `x` and `y` have one column. */
static void multiply_vector(tutti_strided_matrix y, tutti_strided_matrix a, tutti_strided_matrix x, bool accumulates)
{
    const double *double_beta = accumulates ? DOUBLE_ONE : DOUBLE_ZERO;
    const float *single_beta = accumulates ? SINGLE_ONE : SINGLE_ZERO;
    CBLAS_ORDER order = a.is_column_major ? CblasColMajor : CblasRowMajor;
    int m = (int)a.row_count, n = (int)a.column_count, lda = (int)a.stride;
    int incx = x.is_column_major ? 1 : (int)x.stride;
    int incy = y.is_column_major ? 1 : (int)y.stride;

    if (a.element == TUTTI_REAL)
        cblas_dgemv(order, CblasNoTrans, m, n, 1, a.data, lda, x.data, incx, *double_beta, y.data, incy);
    else if (a.element == TUTTI_FLOAT)
        cblas_sgemv(order, CblasNoTrans, m, n, 1, a.data, lda, x.data, incx, *single_beta, y.data, incy);
    else if (a.element == TUTTI_COMPLEX)
        cblas_zgemv(order, CblasNoTrans, m, n, DOUBLE_ONE, a.data, lda, x.data, incx, double_beta, y.data, incy);
    else
        cblas_cgemv(order, CblasNoTrans, m, n, SINGLE_ONE, a.data, lda, x.data, incx, single_beta, y.data, incy);
}

static void multiply_matrices(tutti_strided_matrix c, tutti_strided_matrix a, tutti_strided_matrix b)
{
    CBLAS_TRANSPOSE ta = get_transpose_flag(a), tb = get_transpose_flag(b);
    int m = (int)c.row_count, n = (int)c.column_count, k = (int)a.column_count;
    int lda = (int)a.stride, ldb = (int)b.stride, ldc = (int)c.stride;

    if (a.element == TUTTI_REAL)
        cblas_dgemm(CblasRowMajor, ta, tb, m, n, k, 1, a.data, lda, b.data, ldb, 0, c.data, ldc);
    else if (a.element == TUTTI_FLOAT)
        cblas_sgemm(CblasRowMajor, ta, tb, m, n, k, 1, a.data, lda, b.data, ldb, 0, c.data, ldc);
    else if (a.element == TUTTI_COMPLEX)
        cblas_zgemm(CblasRowMajor, ta, tb, m, n, k, DOUBLE_ONE, a.data, lda, b.data, ldb, DOUBLE_ZERO, c.data, ldc);
    else
        cblas_cgemm(CblasRowMajor, ta, tb, m, n, k, SINGLE_ONE, a.data, lda, b.data, ldb, SINGLE_ZERO, c.data, ldc);
}

/* `a` must be row-major. */
static tutti_matrix_view get_view(tutti_strided_matrix a)
{
    return (tutti_matrix_view){a.data, a.row_count, a.column_count, a.stride};
}

/* The exact kernels need row-major operands. So a column-major `b` is processed one column at a time, and a
 * column-major `a` one entry at a time, for which `c` must be zero on entry. */
static void multiply_exactly(tutti_algebra algebra, tutti_strided_matrix c, tutti_strided_matrix a,
                             tutti_strided_matrix b)
{
    if (b.is_column_major) {
        for (size_t j = 0; j < b.column_count; j++) {
            const void *data = tutti_strided_get_address(b, 0, j);
            tutti_strided_matrix column = tutti_strided_create(b.element, b.row_count, 1, data);
            multiply_exactly(algebra, tutti_strided_slice_columns(c, j, 1), a, column);
        }
        return;
    }

    if (!a.is_column_major) {
        tutti_algebra_multiply(algebra, c.data, c.stride, get_view(a), get_view(b));
        return;
    }

    for (size_t l = 0; l < a.column_count; l++) {
        const void *b_row = tutti_strided_get_address(b, l, 0);
        for (size_t i = 0; i < a.row_count; i++) {
            tutti_scalar weight = tutti_scalar_get(algebra, tutti_strided_get_address(a, i, l), 0);
            tutti_algebra_add_scaled(algebra, tutti_strided_get_address(c, i, 0), weight, b_row, b.column_count);
        }
    }
}

static void clear_matrix(tutti_strided_matrix c)
{
    for (size_t i = 0; i < c.row_count; i++)
        memset(tutti_strided_get_address(c, i, 0), 0, c.column_count * tutti_element_get_bytes(c.element));
}

void tutti_strided_multiply(uint64_t modulus, tutti_strided_matrix c, tutti_strided_matrix a, tutti_strided_matrix b)
{
    if (!c.row_count || !c.column_count) return;

    if (!a.column_count) {
        clear_matrix(c);
    } else if (tutti_element_is_exact(c.element)) {
        if (a.is_column_major) clear_matrix(c);
        multiply_exactly((tutti_algebra){c.element, modulus}, c, a, b);
    } else if (c.column_count == 1) {
        multiply_vector(c, a, b, false);
    } else {
        multiply_matrices(c, a, b);
    }
}

void tutti_strided_add_product(tutti_strided_matrix c, double factor, tutti_strided_matrix a, tutti_strided_matrix b)
{
    int m = (int)c.row_count, n = (int)c.column_count, k = (int)a.column_count;
    cblas_dgemm(CblasRowMajor, get_transpose_flag(a), get_transpose_flag(b), m, n, k, factor, a.data, (int)a.stride,
                b.data, (int)b.stride, 1, c.data, (int)c.stride);
}

void tutti_strided_add_vector(tutti_strided_matrix y, tutti_strided_matrix a, tutti_strided_matrix x)
{
    multiply_vector(y, a, x, true);
}
