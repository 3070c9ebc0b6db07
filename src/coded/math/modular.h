/* Arithmetic modulo an odd number below 2^64. Residues are centred on zero, so small integers represent themselves. */
#pragma once

#include "coded/math/algebra.h"

/* Returns the prime with the fastest products among those that distinguish all integers of magnitude <= `bound`. */
uint64_t tutti_modular_choose_prime(uint64_t bound);

int64_t tutti_modular_multiply(uint64_t modulus, int64_t a, int64_t b);

/* Returns zero if `a` has no inverse. */
int64_t tutti_modular_invert(uint64_t modulus, int64_t a);

/* y += weight x, where x need not be reduced. */
void tutti_modular_add_scaled(uint64_t modulus, int64_t *y, int64_t weight, const int64_t *x, size_t count);

/* The elements of `column` are `stride` apart. */
int64_t tutti_modular_dot(uint64_t modulus, const int64_t *row, const int64_t *column, size_t stride, size_t count);

/* sum += a b, exactly, with floating-point BLAS. Returns false, with `sum` unchanged, if it cannot allocate scratch. */
bool tutti_modular_add_product(uint64_t modulus, int64_t *sum, size_t stride, tutti_matrix_view a, tutti_matrix_view b);
