/* One interface to real, modular and GF(2^16) arithmetic, so that each code is written once. */
#pragma once

#include "coded/math/element.h"
#include "util/base.h"
#include "util/large_allocation.h"
#include "util/random.h"

/* 2^64 - 59. Its centred residues cover int64_t, except for the outermost 30 values at each end. */
constexpr uint64_t TUTTI_LARGEST_PRIME = UINT64_C(18446744073709551557);

typedef struct {
    tutti_element element; /* TUTTI_REAL, TUTTI_INTEGER or TUTTI_GF65536 */
    uint64_t modulus;      /* a power of an odd prime; integers are residues centred on zero */
} tutti_algebra;

typedef union {
    double real;
    int64_t integer; /* also holds the elements of GF(2^16) */
} tutti_scalar;

/* Part of a row-major matrix. `stride` counts the elements from one row to the next. */
typedef struct {
    void *data;
    size_t row_count, column_count, stride;
} tutti_matrix_view;

/* Returns the arithmetic in which `element` is encoded and decoded: double for all floating-point types. */
static inline tutti_algebra tutti_algebra_select(tutti_element element)
{
    return (tutti_algebra){tutti_element_is_exact(element) ? element : TUTTI_REAL, TUTTI_LARGEST_PRIME};
}

/* Returns a view of a contiguous matrix. */
static inline tutti_matrix_view tutti_matrix_view_create(const void *data, size_t row_count, size_t column_count)
{
    return (tutti_matrix_view){(void *)data, row_count, column_count, column_count};
}

static inline void *tutti_elements_get_address(tutti_algebra algebra, const void *array, size_t index)
{
    return (char *)array + index * tutti_element_get_bytes(algebra.element);
}

static inline void *tutti_matrix_view_get_row(tutti_algebra algebra, tutti_matrix_view view, size_t row)
{
    return tutti_elements_get_address(algebra, view.data, row * view.stride);
}

/* Returns zeroed memory that the caller passes to free(), or nullptr. */
static inline void *tutti_matrix_allocate(tutti_element element, size_t row_count, size_t column_count)
{
    void *elements = tutti_allocate(row_count, column_count * tutti_element_get_bytes(element));
    tutti_prefer_huge_pages(elements);
    return elements;
}

static inline void *tutti_elements_allocate(tutti_algebra algebra, size_t row_count, size_t column_count)
{
    return tutti_matrix_allocate(algebra.element, row_count, column_count);
}

/* Returns a view of a new zero matrix. Its `data` is for free(), and is nullptr on failure. */
static inline tutti_matrix_view tutti_matrix_view_allocate(tutti_algebra algebra, size_t row_count, size_t column_count)
{
    return tutti_matrix_view_create(tutti_elements_allocate(algebra, row_count, column_count), row_count, column_count);
}

tutti_scalar tutti_scalar_get(tutti_algebra algebra, const void *array, size_t index);
void tutti_scalar_set(tutti_algebra algebra, void *array, size_t index, tutti_scalar value);

/* `sign` is 1 or -1. */
tutti_scalar tutti_scalar_from_sign(tutti_algebra algebra, int sign);
tutti_scalar tutti_scalar_negate(tutti_algebra algebra, tutti_scalar a);
tutti_scalar tutti_scalar_multiply(tutti_algebra algebra, tutti_scalar a, tutti_scalar b);

/* For exact arithmetic only. Returns zero if `a` has no inverse. */
tutti_scalar tutti_scalar_invert(tutti_algebra algebra, tutti_scalar a);

/* Draws a weight for a sum of `term_count` terms: Gaussian with variance 1 / term_count, or uniform if exact. */
tutti_scalar tutti_scalar_draw(tutti_algebra algebra, tutti_random *random, int term_count);

/* y += weight x */
void tutti_algebra_add_scaled(tutti_algebra algebra, void *y, tutti_scalar weight, const void *x, size_t count);

/* Overwrites `product`, whose rows are `stride` elements apart, with a b. */
void tutti_algebra_multiply(tutti_algebra algebra, void *product, size_t stride, tutti_matrix_view a,
                            tutti_matrix_view b);
