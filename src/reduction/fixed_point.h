/* Long sums across hosts that do not depend on the order of their terms. Each element's terms are rounded to multiples
 * of one power of two, which follows from the largest term's exponent. They are added as integers, and rounded again.
 */
#pragma once

#include "reduction/kernels.h"

/* Increases with a term's exponent. The greatest among an element's terms sets the element's scale. */
typedef uint16_t tutti_magnitude;

/* Each function processes `count` elements. The arrays that it accumulates into must start zeroed. */
typedef struct {
    size_t real_bytes, integer_bytes;
    int bits;          /* of an integer, below the top of its scale */
    tutti_kernel *add; /* adds integers */
    /* Raises each of `magnitudes` to that of its term. */
    void (*measure)(tutti_magnitude *magnitudes, const void *terms, size_t count);
    /* Adds each term to its integer. */
    void (*encode)(void *integers, const void *terms, const tutti_magnitude *magnitudes, size_t count, int bits);
    void (*decode)(void *sums, const void *integers, const tutti_magnitude *magnitudes, size_t count, int bits);
    /* Raises each of `nans` to that of its term. */
    void (*gather_nans)(void *nans, const void *terms, const tutti_magnitude *magnitudes, size_t count);
    /* Stores `nans` in the decoded sums. */
    void (*scatter_nans)(void *sums, const void *nans, const tutti_magnitude *magnitudes, size_t count);
} tutti_fixed_point;

/* For sums of `term_count` floats or doubles. An integer has at least one digit more than a term. So it is as long as a
 * double for up to 256 terms and as a float for up to 32, and twice as long beyond. */
tutti_fixed_point tutti_fixed_point_get_format(size_t real_bytes, int term_count, tutti_instruction_set instructions);

/* An integer cannot hold a NaN's payload, so the elements whose magnitude shows a NaN are reduced separately: `nans`
 * has one unsigned integer of `real_bytes` for each of them, in order, and the greatest over all terms is the sum. */
size_t tutti_magnitudes_count_nans(const tutti_magnitude *magnitudes, size_t count);

/* Runs all steps on `term_count` arrays of `bytes` each, which start `stride` bytes apart at `terms`. Not thread-safe.
 */
void tutti_fixed_point_sum(const tutti_fixed_point *format, char *sums, const char *terms, size_t stride,
                           int term_count, size_t bytes);

/* Completes sums whose other terms are already in `integers`, at the scales of those terms' `magnitudes`. Overwrites
 * both arrays, and `sums` may equal `terms`. An element whose last term needs a greater scale, or that has a NaN term,
 * is left *unresolved*: it gets bits that no sum has. Not thread-safe. */
void tutti_fixed_point_add_last_terms(const tutti_fixed_point *format, char *sums, char *integers,
                                      tutti_magnitude *magnitudes, const char *terms, size_t count);

/* Of `count` such sums. `unresolved` has one real for each unresolved element, in order. */
size_t tutti_fixed_point_count_unresolved(const tutti_fixed_point *format, const char *sums, size_t count);
void tutti_fixed_point_gather_unresolved(const tutti_fixed_point *format, char *unresolved, const char *terms,
                                         const char *sums, size_t count);
void tutti_fixed_point_scatter_unresolved(const tutti_fixed_point *format, char *sums, const char *unresolved,
                                          size_t count);

/* Convert between magnitudes and one-byte codes. The codes cover all floats, and doubles from
 * 2^-300 to 2^200. tutti_magnitudes_widen returns false if a magnitude was outside that range. */
void tutti_magnitudes_narrow(uint8_t *codes, const tutti_magnitude *magnitudes, size_t count, size_t real_bytes);
bool tutti_magnitudes_widen(tutti_magnitude *magnitudes, const uint8_t *codes, size_t count, size_t real_bytes);

/* Keeps the code of the greater magnitude. Codes are stored so that +0.0 has a zero byte, which messages can omit. */
tutti_kernel tutti_magnitudes_merge_codes;
