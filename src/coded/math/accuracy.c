/* Bounds the errors of decoded entries, and recomputes the entries that may exceed the tolerance. */
#include "coded/math/accuracy.h"

#include "coded/math/fountain.h"

#include <cblas.h>
#include <string.h>

constexpr size_t TILE_ROWS = 64;
constexpr size_t TILE_COLUMNS = 128;
constexpr size_t SAMPLED_TERMS = 64;
constexpr size_t GEMM_SPEEDUP = 32; /* approximate speedup of a matrix product over separate dot products */

/* Returns the norm of the weights of `block`: its size relative to a source. -1 stands for a source. */
static double get_block_norm(const tutti_code *code, int block)
{
    if (block < 0 || code->source_of_block[block] >= 0) return 1;
    if (code->graph) return sqrt(code->graph->first_edge[block + 1] - code->graph->first_edge[block]);
    return cblas_dnrm2(code->term_count, (const double *)code->generator + (size_t)block * code->term_count, 1);
}

static double *get_noise_columns(const tutti_decoder *decoder, int row)
{
    return (double *)tutti_decoder_get_row(decoder, row) + decoder->length - TUTTI_NOISE_COLUMNS;
}

/* Returns the pilot signal for the decoder's `row`, which holds `block` if it is a reply. */
static const double *get_pilot(const tutti_code *code, int row, int block)
{
    static const double zeros[TUTTI_NOISE_COLUMNS];
    if (!code->graph) return zeros;

    int unknown_count = tutti_code_get_unknown_count(code);
    size_t pilot_row = row < unknown_count ? row : unknown_count + block;
    return code->graph->pilot + pilot_row * TUTTI_NOISE_COLUMNS;
}

void tutti_noise_add(const tutti_decoder *decoder, int row, int block, double level)
{
    const double *pilot = get_pilot(decoder->code, row, block);
    double *noise = get_noise_columns(decoder, row);
    double width = level * get_block_norm(decoder->code, block) * sqrt(12); /* of a uniform distribution */

    tutti_random random = {row};
    for (int i = 0; i < TUTTI_NOISE_COLUMNS; i++) noise[i] = pilot[i] + width * (tutti_random_unit(&random) - 0.5);
}

double tutti_noise_get_gain(const tutti_decoder *decoder, int source, double level)
{
    const double *pilot = get_pilot(decoder->code, source, -1);
    const double *noise = get_noise_columns(decoder, source);
    double square_sum = 0;
    for (int i = 0; i < TUTTI_NOISE_COLUMNS; i++) square_sum += (noise[i] - pilot[i]) * (noise[i] - pilot[i]);

    double gain = sqrt(square_sum / TUTTI_NOISE_COLUMNS) / level;
    return isnan(gain) ? INFINITY : fmax(1, gain);
}

/* The linear term covers equal products, as in a constant row times a constant vector, which all round one way. */
double tutti_sum_estimate_error(size_t term_count)
{
    constexpr double max_panel_length = 4096;
    return 8 + sqrt((double)term_count) / 2 + fmin((double)term_count, max_panel_length) / 16;
}

static double get_roundoff(const tutti_product *product)
{
    return tutti_element_get_epsilon(product->c.element) / 2;
}

static double get_sum_error(const tutti_product *product)
{
    return tutti_sum_estimate_error(product->a->grid.matrix.column_count);
}

double tutti_product_get_noise_level(const tutti_product *product)
{
    constexpr double bound_over_typical = 8;
    return get_roundoff(product) * get_sum_error(product) / bound_over_typical;
}

double tutti_product_get_max_safe_gain(const tutti_product *product)
{
    constexpr double slack = 6; /* between the upper and the lower bound, for Gaussian data */
    return product->tolerance / (slack * get_roundoff(product) * get_sum_error(product));
}

void tutti_product_compute(const tutti_product *product, tutti_submatrix submatrix)
{
    tutti_remote_rows *remote = product->a->remote;
    if (remote) {
        memset(remote->marked_rows + submatrix.first_row, true, submatrix.row_count);
        remote->has_marks |= submatrix.row_count > 0;
        return;
    }

    tutti_strided_matrix a = product->a->grid.matrix, b = product->b->grid.matrix;
    a = tutti_strided_slice_rows(a, submatrix.first_row, submatrix.row_count);
    b = tutti_strided_slice_columns(b, submatrix.first_column, submatrix.column_count);
    tutti_strided_matrix c = tutti_strided_slice_rows(product->c, submatrix.first_row, submatrix.row_count);
    c = tutti_strided_slice_columns(c, submatrix.first_column, submatrix.column_count);
    tutti_strided_multiply(TUTTI_LARGEST_PRIME, c, a, b);
}

/* Returns the error bound in `column`, for a row whose scale is 1. By the Cauchy-Schwarz inequality, the magnitudes in
 * any dot product that the code combined add up to at most the product of the largest norms. */
static double bound_column_error(const tutti_product *product, size_t column, double gain)
{
    const tutti_norms *rows = &product->a->norms, *columns = &product->b->norms;
    if (!columns->lines[column].norm) return 0;

    double scale = columns->scales ? columns->scales[column] : 1;
    double norm = columns->scales ? columns->max_norm : columns->lines[column].norm;
    double roundoff = get_roundoff(product);
    double rounding = roundoff * (get_sum_error(product) * rows->max_norm + product->drift) * norm;

    double term_count = (double)product->a->grid.matrix.column_count;
    double underflow = tutti_element_get_min_normal(product->c.element) * fmax(1, term_count * roundoff) /
                       fmin(1, rows->min_scale * columns->min_scale);
    return gain * scale * (rounding + underflow);
}

/* Returns whether about SAMPLED_TERMS evenly spaced terms of (|A| |B|)[i, j] add up to at least `required_sum`. */
static bool is_sampled_sum_enough(const tutti_product *product, size_t i, size_t j, double required_sum)
{
    tutti_strided_matrix a = product->a->grid.matrix, b = product->b->grid.matrix;
    size_t step = howmany(a.column_count, SAMPLED_TERMS) | 1;
    double sum = 0;
    for (size_t l = 0; l < a.column_count && sum < required_sum; l += step)
        sum += tutti_strided_get_magnitude(a, i, l) * tutti_strided_get_magnitude(b, l, j);
    return sum >= required_sum;
}

/* Returns whether `error_bound` provably meets the tolerance at [i, j]. Tries three lower bounds on (|A| |B|)[i, j],
 * the cheapest first. */
static bool is_within_tolerance(const tutti_product *product, size_t i, size_t j, double error_bound)
{
    double required_sum = error_bound / product->tolerance;
    double magnitude = tutti_strided_get_magnitude(product->c, i, j);
    if (!isfinite(magnitude) || !isfinite(required_sum)) return false;

    /* The angle between the two vectors of magnitudes is at most the sum of their angles with the all-ones vector. */
    constexpr double cosine_rounding = 1e-6;
    tutti_line_norm row = product->a->norms.lines[i], column = product->b->norms.lines[j];
    double cosine = row.cosine * column.cosine - row.sine * column.sine - cosine_rounding;
    if (row.norm * column.norm * cosine >= required_sum) return true;

    if (magnitude - error_bound >= required_sum) return true;
    return magnitude > error_bound && !product->a->remote && is_sampled_sum_enough(product, i, j, required_sum);
}

/* Recomputes the unproved entries of `tile`, or all of it if that is faster. Returns the number recomputed. */
static size_t refine_tile(const tutti_product *product, tutti_submatrix tile, const double *column_errors)
{
    const double *scales = product->a->norms.scales;
    uint16_t unproved[TILE_ROWS * TILE_COLUMNS];
    size_t unproved_count = 0;
    for (size_t i = 0; i < tile.row_count; i++) {
        double scale = scales ? scales[tile.first_row + i] : 1;
        for (size_t j = 0; j < tile.column_count; j++)
            if (!is_within_tolerance(product, tile.first_row + i, tile.first_column + j, scale * column_errors[j]))
                unproved[unproved_count++] = (uint16_t)(i * TILE_COLUMNS + j);
    }

    size_t entry_count = tile.row_count * tile.column_count;
    if (unproved_count * MIN(tile.column_count, GEMM_SPEEDUP) >= entry_count) {
        tutti_product_compute(product, tile);
        return entry_count;
    }

    for (size_t k = 0; k < unproved_count; k++) {
        size_t row = tile.first_row + unproved[k] / TILE_COLUMNS;
        size_t column = tile.first_column + unproved[k] % TILE_COLUMNS;
        tutti_product_compute(product, (tutti_submatrix){row, 1, column, 1});
    }
    return unproved_count;
}

size_t tutti_product_refine(const tutti_product *product, tutti_submatrix submatrix, double gain)
{
    size_t recomputed_count = 0;
    for (size_t left = 0; left < submatrix.column_count; left += TILE_COLUMNS) {
        tutti_submatrix tile = {.first_column = submatrix.first_column + left,
                                .column_count = MIN(TILE_COLUMNS, submatrix.column_count - left)};
        double column_errors[TILE_COLUMNS];
        for (size_t j = 0; j < tile.column_count; j++)
            column_errors[j] = bound_column_error(product, tile.first_column + j, gain);

        for (size_t top = 0; top < submatrix.row_count; top += TILE_ROWS) {
            tile.first_row = submatrix.first_row + top;
            tile.row_count = MIN(TILE_ROWS, submatrix.row_count - top);
            recomputed_count += refine_tile(product, tile, column_errors);
        }
    }
    return recomputed_count;
}
