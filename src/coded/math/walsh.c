/* Reed-Solomon over GF(2^16) in O(n log n). Block i is the value, at the field element i, of a polynomial whose first
 * values are the sources. Walsh-Hadamard transforms give the erasure locator (Didier), and the additive Fourier
 * transform of Lin, Chung and Han then gives the erased values. Encoding is decoding with the parity erased. */
#include "coded/math/galois.h"
#include "coded/math/scheme.h"

#include <stdlib.h>
#include <string.h>

/* The additive Fourier transform on the first 2^level_count field elements. s_j is the polynomial that vanishes on the
 * first 2^j of them and is 1 at the next. It is linear over GF(2), so its derivative is a constant. */
typedef struct {
    int level_count, point_count;
    size_t length;
    uint16_t vanishing[TUTTI_GALOIS_BITS][TUTTI_GALOIS_BITS]; /* [j][bit] is s_j(2^bit) */
    uint16_t derivatives[TUTTI_GALOIS_BITS];                  /* of each s_j */
    uint16_t *values;                                         /* point_count x length */
    int *locator_logs; /* log of the locator at a received point, and of its derivative at an erased one */
} additive_fft;

static uint16_t *get_values(const additive_fft *fft, int point)
{
    return fft->values + point * fft->length;
}

static void compute_basis(additive_fft *fft)
{
    for (int bit = 0; bit < TUTTI_GALOIS_BITS; bit++) fft->vanishing[0][bit] = (uint16_t)(1 << bit);
    fft->derivatives[0] = 1;

    for (int j = 1; j < fft->level_count; j++) {
        const uint16_t *previous = fft->vanishing[j - 1];
        uint16_t scale = tutti_galois_invert(tutti_galois_multiply(previous[j], previous[j] ^ 1));
        for (int bit = 0; bit < TUTTI_GALOIS_BITS; bit++) {
            uint16_t unscaled = tutti_galois_multiply(previous[bit], previous[bit] ^ 1);
            fft->vanishing[j][bit] = tutti_galois_multiply(scale, unscaled);
        }
        fft->derivatives[j] = tutti_galois_multiply(scale, fft->derivatives[j - 1]);
    }
}

/* Transforms `values` in place, modulo the order of the multiplicative group. */
static void apply_walsh_hadamard(int *values, int count)
{
    for (int half = 1; half < count; half *= 2) {
        for (int start = 0; start < count; start += 2 * half) {
            for (int i = start; i < start + half; i++) {
                int low = values[i], high = values[i + half];
                values[i] = (low + high) % TUTTI_GALOIS_ORDER;
                values[i + half] = (low + TUTTI_GALOIS_ORDER - high) % TUTTI_GALOIS_ORDER;
            }
        }
    }
}

/* Computes `locator_logs` as the XOR convolution of the erasure indicator with the logarithms of the points. The second
 * half of that array is scratch. */
static void compute_locator(const additive_fft *fft, const uint16_t **blocks, int block_count)
{
    int *locator_logs = fft->locator_logs;
    int *point_logs = locator_logs + fft->point_count;
    for (int point = 0; point < fft->point_count; point++) {
        locator_logs[point] = point >= block_count || !blocks[point];
        point_logs[point] = tutti_galois_log((uint16_t)point);
    }
    apply_walsh_hadamard(locator_logs, fft->point_count);
    apply_walsh_hadamard(point_logs, fft->point_count);

    /* 2^16 is 1 modulo the group's order, so this shift divides by `point_count`. */
    int shift = TUTTI_GALOIS_BITS - fft->level_count;
    for (int i = 0; i < fft->point_count; i++)
        locator_logs[i] = (int)((((int64_t)locator_logs[i] * point_logs[i]) << shift) % TUTTI_GALOIS_ORDER);
    apply_walsh_hadamard(locator_logs, fft->point_count);
}

/* Applies one level of the transform from coefficients to values, or of its inverse. */
static void apply_butterflies(const additive_fft *fft, int level, bool is_inverse)
{
    int half = 1 << level;
    size_t count = half * fft->length;
    for (int start = 0; start < fft->point_count; start += 2 * half) {
        uint16_t twiddle = 0;
        for (int bits = start; bits; bits &= bits - 1) twiddle ^= fft->vanishing[level][__builtin_ctz(bits)];

        uint16_t *low = get_values(fft, start), *high = get_values(fft, start + half);
        if (is_inverse) tutti_galois_add_scaled(high, 1, low, count);
        tutti_galois_add_scaled(low, twiddle, high, count);
        if (!is_inverse) tutti_galois_add_scaled(high, 1, low, count);
    }
}

/* Adds the derivative to the polynomial, which itself is zero at every erased point. This works in place because each
 * range of coefficients is read before it is modified. */
static void add_derivative(const additive_fft *fft)
{
    for (int i = 1; i < fft->point_count; i++) {
        int level = __builtin_ctz(i);
        int width = 1 << level;
        tutti_galois_add_scaled(get_values(fft, i - width), fft->derivatives[level], get_values(fft, i),
                                width * fft->length);
    }
}

/* With f the code's polynomial and L the locator, sets `values` at the erased points to those of (f L)'. */
static void evaluate_derivative(const additive_fft *fft, const uint16_t **blocks, int block_count)
{
    for (int i = 0; i < block_count; i++)
        if (blocks[i])
            tutti_galois_add_scaled(get_values(fft, i), tutti_galois_exp(fft->locator_logs[i]), blocks[i], fft->length);

    for (int level = 0; level < fft->level_count; level++) apply_butterflies(fft, level, true);
    add_derivative(fft);
    for (int level = fft->level_count; level > 0; level--) apply_butterflies(fft, level - 1, false);
}

/* Writes the erased blocks among the first `output_count` to their rows of `output`, as (f L)' / L'. `blocks` has the
 * data of each block, or nullptr if it is erased. */
static tutti_status recover_erasures(const uint16_t **blocks, int block_count, uint16_t *output, int output_count,
                                     size_t length)
{
    additive_fft fft = {.point_count = 1, .length = length};
    while (fft.point_count < block_count) {
        fft.point_count *= 2;
        fft.level_count++;
    }

    fft.values = tutti_allocate(fft.point_count, length * sizeof *fft.values);
    fft.locator_logs = tutti_allocate(2 * (size_t)fft.point_count, sizeof *fft.locator_logs);

    tutti_status status = fft.values && fft.locator_logs ? TUTTI_OK : TUTTI_NO_MEMORY;
    if (!status) {
        compute_basis(&fft);
        compute_locator(&fft, blocks, block_count);
        evaluate_derivative(&fft, blocks, block_count);
        for (int i = 0; i < output_count; i++) {
            if (blocks[i]) continue;

            uint16_t *row = output + i * length;
            memset(row, 0, length * sizeof *row);
            tutti_galois_add_scaled(row, tutti_galois_exp(-fft.locator_logs[i]), get_values(&fft, i), length);
        }
    }

    free(fft.values);
    free(fft.locator_logs);
    return status;
}

static tutti_status encode_blocks(const tutti_code *code, void *sources, void *output, size_t length)
{
    int block_count = tutti_code_get_block_count(code);
    const uint16_t **blocks = tutti_allocate(block_count, sizeof *blocks);
    if (!blocks) return TUTTI_NO_MEMORY;

    for (int i = 0; i < code->source_count; i++) blocks[i] = (uint16_t *)sources + i * length;
    tutti_status status = recover_erasures(blocks, block_count, output, block_count, length);
    free(blocks);
    return status;
}

static tutti_status decode_blocks(tutti_decoder *decoder)
{
    const tutti_code *code = decoder->code;
    int block_count = tutti_code_get_block_count(code);
    const uint16_t **blocks = tutti_allocate(block_count, sizeof *blocks);
    if (!blocks) return TUTTI_NO_MEMORY;

    for (int block = 0; block < block_count; block++) {
        int row = tutti_decoder_find_row(decoder, block);
        if (row >= 0) blocks[block] = tutti_decoder_get_row(decoder, row);
    }
    tutti_status status = recover_erasures(blocks, block_count, decoder->rows, code->source_count, decoder->length);
    free(blocks);
    return status;
}

tutti_status tutti_build_walsh(tutti_code *code)
{
    code->encode = encode_blocks;
    code->decode = decode_blocks;
    tutti_code_set_threshold(code, code->source_count);
    return tutti_code_init(code, code->source_count);
}
