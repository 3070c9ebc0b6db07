/* The field GF(2^16), with the polynomial x^16 + x^5 + x^3 + x^2 + 1. Addition is XOR. */
#pragma once

#include <stddef.h>
#include <stdint.h>

constexpr int TUTTI_GALOIS_BITS = 16;
constexpr int TUTTI_GALOIS_ORDER = 65535; /* of the multiplicative group, which x generates */

/* The logarithm and the inverse of zero are defined as zero. */
int tutti_galois_log(uint16_t a);
uint16_t tutti_galois_exp(int exponent);
uint16_t tutti_galois_invert(uint16_t a);
uint16_t tutti_galois_multiply(uint16_t a, uint16_t b);

/* y += weight x */
void tutti_galois_add_scaled(uint16_t *y, uint16_t weight, const uint16_t *x, size_t count);

/* The elements of `column` are `stride` apart. */
uint16_t tutti_galois_dot(const uint16_t *row, const uint16_t *column, size_t stride, size_t count);
