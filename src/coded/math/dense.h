/* Codes defined by a generator matrix. Encoding is one matrix product; decoding is a small solve and one product. */
#pragma once

#include "coded/math/code.h"

/* Initializes a code whose counts are set, with a zero generator. Fill that, then call tutti_dense_detect_copies. */
tutti_status tutti_dense_init(tutti_code *code, int term_count);

/* Sets `source_of_block` from the unit rows of the generator. */
void tutti_dense_detect_copies(tutti_code *code);

static inline void *tutti_dense_get_row(const tutti_code *code, int block)
{
    return tutti_elements_get_address(code->algebra, code->generator, (size_t)block * code->term_count);
}

tutti_status tutti_dense_decode(tutti_decoder *decoder);

/* Computes the missing sources, in order, each from one row of `weights` over all rows of the decoder.
 * TUTTI_INACCURATE: the weights would amplify rounding errors beyond the tolerance. */
tutti_status tutti_dense_combine(tutti_decoder *decoder, const void *weights);
