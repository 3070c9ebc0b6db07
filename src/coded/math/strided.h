/* A dense matrix of any element type, which may be a submatrix or the transpose of another without a copy. */
#pragma once

#include "coded/math/algebra.h"

typedef struct {
    tutti_element element;
    size_t row_count, column_count;
    void *data;
    size_t stride; /* elements from one row to the next or, if column-major, from one column to the next */
    bool is_column_major;
} tutti_strided_matrix;

/* Describes a contiguous row-major matrix. */
static inline tutti_strided_matrix tutti_strided_create(tutti_element element, size_t row_count, size_t column_count,
                                                        const void *data)
{
    return (tutti_strided_matrix){element, row_count, column_count, (void *)data, MAX(column_count, 1), false};
}

static inline tutti_strided_matrix tutti_strided_transpose(tutti_strided_matrix a)
{
    return (tutti_strided_matrix){a.element, a.column_count, a.row_count, a.data, a.stride, !a.is_column_major};
}

static inline tutti_strided_matrix tutti_strided_from_matrix(const tutti_matrix *a, bool is_column_major)
{
    if (!is_column_major) return tutti_strided_create(a->element, a->rows, a->columns, a->data);
    return tutti_strided_transpose(tutti_strided_create(a->element, a->columns, a->rows, a->data));
}

/* Returns the distance, in elements, from one entry of a row to the next. */
static inline size_t tutti_strided_get_column_step(tutti_strided_matrix a)
{
    return a.is_column_major ? a.stride : 1;
}

static inline void *tutti_strided_get_address(tutti_strided_matrix a, size_t row, size_t column)
{
    size_t index = a.is_column_major ? column * a.stride + row : row * a.stride + column;
    return (char *)a.data + index * tutti_element_get_bytes(a.element);
}

static inline double tutti_strided_get_magnitude(tutti_strided_matrix a, size_t row, size_t column)
{
    return tutti_element_get_magnitude(a.element, tutti_strided_get_address(a, row, column));
}

static inline tutti_strided_matrix tutti_strided_slice_rows(tutti_strided_matrix a, size_t first, size_t count)
{
    if (a.column_count) a.data = tutti_strided_get_address(a, first, 0);
    a.row_count = count;
    return a;
}

static inline tutti_strided_matrix tutti_strided_slice_columns(tutti_strided_matrix a, size_t first, size_t count)
{
    return tutti_strided_transpose(tutti_strided_slice_rows(tutti_strided_transpose(a), first, count));
}

/* Overwrites `c`, which is row-major, with a b. Integers are reduced modulo `modulus`. */
void tutti_strided_multiply(uint64_t modulus, tutti_strided_matrix c, tutti_strided_matrix a, tutti_strided_matrix b);

/* y += a x, in floating point, where `x` and `y` have one column. */
void tutti_strided_add_vector(tutti_strided_matrix y, tutti_strided_matrix a, tutti_strided_matrix x);

/* c += factor a b, in double. `c` is row-major. */
void tutti_strided_add_product(tutti_strided_matrix c, double factor, tutti_strided_matrix a, tutti_strided_matrix b);
