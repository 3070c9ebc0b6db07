/* Enforces the tolerance of each entry of a product: |error[i, j]| <= tolerance (|A| |B|)[i, j].
 *
 * Decoding spreads the rounding errors of large entries over small ones. So the error of each decoded entry is bounded
 * from above and (|A| |B|)[i, j] from below. An entry for which these bounds do not prove the tolerance is recomputed
 * from the operands. The error bound assumes independent roundings, except within one of the panels into which BLAS
 * splits a long sum. The worst-case bound grows with the length of a row, and would reject every entry. */
#pragma once

#include "coded/math/code.h"
#include "coded/math/operand.h"

/* One product C = A B, and its code. */
typedef struct {
    const tutti_code *code; /* its sources are the blocks of C */
    const tutti_matrix_operand *a, *b;
    tutti_strided_matrix c;
    double tolerance;
    double drift; /* bound on the norm of (a worker's row of A - the root's), divided by the unit roundoff */
} tutti_product;

/* A decoder's gain is the factor by which it amplifies the rounding errors of replies. It is measured by decoding noise
 * along with the data, in the last TUTTI_NOISE_COLUMNS columns of each row. Long peeling chains also amplify the
 * decoder's own rounding, so fountain codes add the noise to a known pilot signal. `level` is the noise's standard
 * deviation, which should be that of the real errors. */

/* Fills the noise columns of the decoder's `row`, which holds `block`, or a source if `block` is -1. */
void tutti_noise_add(const tutti_decoder *decoder, int row, int block, double level);

/* Returns the gain, at least 1, with which `source` was decoded. */
double tutti_noise_get_gain(const tutti_decoder *decoder, int source, double level);

/* Returns the error of a sum of `term_count` products, in units of roundoff times the sum of their magnitudes. */
double tutti_sum_estimate_error(size_t term_count);

/* Returns the typical rounding error of a reply, relative to the size of its sources. */
double tutti_product_get_noise_level(const tutti_product *product);

/* Returns the gain up to which the entries of ordinary dense data pass without a read of the operands. */
double tutti_product_get_max_safe_gain(const tutti_product *product);

/* Computes `submatrix` of C from dense operands. If A is remote, only marks the rows. */
void tutti_product_compute(const tutti_product *product, tutti_submatrix submatrix);

/* Recomputes the entries in the decoded `submatrix` of C that may exceed the tolerance, and returns their number. */
size_t tutti_product_refine(const tutti_product *product, tutti_submatrix submatrix, double gain);
