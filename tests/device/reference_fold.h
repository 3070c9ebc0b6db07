/* What a reduction kernel must compute, written element by element in double precision. */
#pragma once

#include <stddef.h>
#include <stdint.h>

constexpr int MAX_REFERENCE_SOURCES = 16;

/* Random elements, most of one magnitude. As reals, they include zeros, subnormals, infinities and NaNs. */
void fill_with_test_values(char *elements, size_t bytes, size_t element_bytes, uint64_t seed);

/* `kernel_name` is OPERATOR_TYPE, such as "max_uint32". `destination` may be one of `sources`. */
void compute_reference_fold(const char *kernel_name, char *destination, const char *const *sources, int source_count,
                            size_t bytes);
