/* Encoding and decoding with a generator matrix, and the systematic MDS code with random parity. */
#include "coded/math/dense.h"

#include "coded/math/scheme.h"
#include "coded/math/solve.h"

#include <cblas.h>
#include <stdlib.h>
#include <string.h>

constexpr size_t STRIP_WIDTH = 4096; /* elements of each block that are combined at a time */

/* Skips the leading copies, and computes all other blocks in one product. */
static tutti_status encode_blocks(const tutti_code *code, void *sources, void *blocks, size_t length)
{
    int block_count = tutti_code_get_block_count(code);
    int first = 0;
    while (first < block_count && code->source_of_block[first] >= 0) first++;

    tutti_matrix_view weights =
        tutti_matrix_view_create(tutti_dense_get_row(code, first), block_count - first, code->source_count);
    void *output = tutti_elements_get_address(code->algebra, blocks, first * length);
    tutti_algebra_multiply(code->algebra, output, length, weights,
                           tutti_matrix_view_create(sources, code->source_count, length));
    return TUTTI_OK;
}

tutti_status tutti_dense_init(tutti_code *code, int term_count)
{
    code->term_count = term_count;
    code->encode = encode_blocks;
    code->decode = tutti_dense_decode;
    code->generator = tutti_elements_allocate(code->algebra, tutti_code_get_block_count(code), term_count);

    tutti_status status = code->generator ? tutti_code_init(code, 0) : TUTTI_NO_MEMORY;
    tutti_code_set_threshold(code, term_count);
    return status;
}

/* Returns the source of which `block` is a copy, or -1. Weights are compared by their bits. */
static int find_copied_source(const tutti_code *code, int block)
{
    const void *equation = tutti_dense_get_row(code, block);
    int64_t one = tutti_scalar_from_sign(code->algebra, 1).integer;
    int source = -1;
    for (int term = 0; term < code->term_count; term++) {
        int64_t bits = tutti_scalar_get(code->algebra, equation, term).integer;
        if (bits == 0) continue;
        if (bits != one || term >= code->source_count || source >= 0) return -1;
        source = term;
    }
    return source;
}

void tutti_dense_detect_copies(tutti_code *code)
{
    for (int block = 0; block < tutti_code_get_block_count(code); block++)
        code->source_of_block[block] = find_copied_source(code, block);
}

/* Returns the largest size of a reply relative to a source, at least 1. Rounding errors grow by the same factor. */
static double get_max_reply_norm(const tutti_decoder *decoder)
{
    const tutti_code *code = decoder->code;
    if (code->algebra.element != TUTTI_REAL) return 1;

    double max_norm = 1;
    for (int reply = 0; reply < decoder->reply_count; reply++) {
        double norm = cblas_dnrm2(code->term_count, tutti_dense_get_row(code, decoder->block_of_reply[reply]), 1);
        max_norm = MAX(max_norm, norm);
    }
    return max_norm;
}

/* A failed attempt may have left infinities in these rows, which even a weight of zero would propagate. */
static void clear_missing_sources(const tutti_decoder *decoder)
{
    size_t bytes = decoder->length * tutti_element_get_bytes(decoder->code->algebra.element);
    for (int source = 0; source < decoder->code->source_count; source++)
        if (!decoder->is_received[source]) memset(tutti_decoder_get_row(decoder, source), 0, bytes);
}

/* Copies the rows of `strip` to the missing sources, from element `offset` on. */
static void store_strip(const tutti_decoder *decoder, tutti_matrix_view strip, size_t offset)
{
    tutti_algebra algebra = decoder->code->algebra;
    size_t bytes = strip.column_count * tutti_element_get_bytes(algebra.element);
    size_t row = 0;
    for (int source = 0; source < decoder->code->source_count; source++) {
        if (decoder->is_received[source]) continue;

        void *destination = tutti_elements_get_address(algebra, tutti_decoder_get_row(decoder, source), offset);
        memcpy(destination, tutti_matrix_view_get_row(algebra, strip, row), bytes);
        row++;
    }
}

tutti_status tutti_dense_combine(tutti_decoder *decoder, const void *weights)
{
    const tutti_code *code = decoder->code;
    tutti_algebra algebra = code->algebra;
    size_t missing_count = code->source_count - decoder->received_source_count;
    size_t row_count = code->source_count + decoder->reply_count;

    /* If no source was received, only the replies have nonzero weights. */
    int first_row = decoder->received_source_count ? 0 : code->source_count;
    tutti_matrix_view used_weights = {tutti_elements_get_address(algebra, weights, first_row), missing_count,
                                      row_count - first_row, row_count};
    double tolerance = decoder->tolerance / get_max_reply_norm(decoder);
    if (!tutti_weights_are_stable(algebra, used_weights, tolerance)) return TUTTI_INACCURATE;

    void *strip = tutti_elements_allocate(algebra, missing_count, MIN(STRIP_WIDTH, decoder->length));
    if (!strip) return TUTTI_NO_MEMORY;
    if (first_row == 0) clear_missing_sources(decoder);

    for (size_t offset = 0; offset < decoder->length; offset += STRIP_WIDTH) {
        size_t width = MIN(STRIP_WIDTH, decoder->length - offset);
        void *start = tutti_elements_get_address(algebra, tutti_decoder_get_row(decoder, first_row), offset);
        tutti_matrix_view input = {start, row_count - first_row, width, decoder->length};
        tutti_algebra_multiply(algebra, strip, width, used_weights, input);
        store_strip(decoder, tutti_matrix_view_create(strip, missing_count, width), offset);
    }
    free(strip);
    return TUTTI_OK;
}

/* Writes the replies' equations as: `system` times the unknown terms = `right_sides` times the decoder's rows. */
static void split_equations(const tutti_decoder *decoder, tutti_matrix_view system, tutti_matrix_view right_sides)
{
    const tutti_code *code = decoder->code;
    tutti_algebra algebra = code->algebra;
    for (int reply = 0; reply < decoder->reply_count; reply++) {
        const void *equation = tutti_dense_get_row(code, decoder->block_of_reply[reply]);
        void *left_side = tutti_matrix_view_get_row(algebra, system, reply);
        void *right_side = tutti_matrix_view_get_row(algebra, right_sides, reply);

        size_t unknown = 0;
        for (int term = 0; term < code->term_count; term++) {
            tutti_scalar weight = tutti_scalar_get(algebra, equation, term);
            if (term < code->source_count && decoder->is_received[term]) {
                tutti_scalar_set(algebra, right_side, term, tutti_scalar_negate(algebra, weight));
            } else {
                tutti_scalar_set(algebra, left_side, unknown, weight);
                unknown++;
            }
        }
        tutti_scalar_set(algebra, right_side, code->source_count + reply, tutti_scalar_from_sign(algebra, 1));
    }
}

tutti_status tutti_dense_decode(tutti_decoder *decoder)
{
    const tutti_code *code = decoder->code;
    tutti_algebra algebra = code->algebra;
    size_t reply_count = decoder->reply_count;
    size_t row_count = code->source_count + reply_count;
    size_t missing_count = code->source_count - decoder->received_source_count;
    size_t unknown_count = code->term_count - decoder->received_source_count;

    tutti_matrix_view system = tutti_matrix_view_allocate(algebra, reply_count, unknown_count);
    tutti_matrix_view right_sides = tutti_matrix_view_allocate(algebra, reply_count, row_count);
    tutti_matrix_view inverse = tutti_matrix_view_allocate(algebra, missing_count, reply_count);
    void *weights = tutti_elements_allocate(algebra, missing_count, row_count);

    tutti_status status = TUTTI_NO_MEMORY;
    if (system.data && right_sides.data && inverse.data && weights) {
        split_equations(decoder, system, right_sides);
        status = tutti_left_inverse_compute(algebra, system, missing_count, inverse.data);
    }
    if (!status) {
        tutti_algebra_multiply(algebra, weights, row_count, inverse, right_sides);
        status = tutti_dense_combine(decoder, weights);
    }

    free(system.data);
    free(right_sides.data);
    free(inverse.data);
    free(weights);
    return status;
}

/* Unlike a real Vandermonde matrix, Gaussian parity is well conditioned at any size and for consecutive erasures. */
tutti_status tutti_build_mds(tutti_code *code)
{
    tutti_status status = tutti_dense_init(code, code->source_count);
    if (status) return status;

    tutti_algebra algebra = code->algebra;
    int block_count = tutti_code_get_block_count(code);
    tutti_random random = {block_count};
    for (int block = 0; block < block_count; block++) {
        void *equation = tutti_dense_get_row(code, block);
        if (block < code->source_count) {
            tutti_scalar_set(algebra, equation, block, tutti_scalar_from_sign(algebra, 1));
            continue;
        }
        for (int term = 0; term < code->term_count; term++)
            tutti_scalar_set(algebra, equation, term, tutti_scalar_draw(algebra, &random, code->term_count));
    }

    tutti_dense_detect_copies(code);
    return TUTTI_OK;
}
