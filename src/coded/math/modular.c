/* 64-bit residues with 128-bit intermediates, and their matrix product in limbs that doubles represent exactly. */
#include "coded/math/modular.h"

#include <cblas.h>
#include <stdlib.h>

__extension__ typedef __int128 int128;

/* A limb is at most 2^21 in magnitude, so MAX_LIMBS * TILE_SIZE products of two limbs add up to less than 2^53. */
constexpr int LIMB_BITS = 22;
constexpr int MAX_LIMBS = 3;
constexpr size_t TILE_SIZE = 512;

uint64_t tutti_modular_choose_prime(uint64_t bound)
{
    constexpr uint64_t one_limb_prime = (UINT64_C(1) << LIMB_BITS) - 3;
    constexpr uint64_t two_limb_prime = (UINT64_C(1) << 2 * LIMB_BITS) - 17;
    if (bound <= one_limb_prime / 2) return one_limb_prime;
    if (bound <= two_limb_prime / 2) return two_limb_prime;
    return TUTTI_LARGEST_PRIME;
}

/* Requires |value| <= 1.5 modulus. Uses masks, because branches would be unpredictable. */
static int64_t centre_residue(uint64_t modulus, int128 value)
{
    uint64_t above_mask = -(uint64_t)(value > (int128)(modulus / 2));
    uint64_t below_mask = -(uint64_t)(value < -(int128)(modulus / 2));
    return (int64_t)((uint64_t)value - (modulus & above_mask) + (modulus & below_mask));
}

static int64_t reduce_value(uint64_t modulus, int128 value)
{
    return centre_residue(modulus, value % modulus);
}

int64_t tutti_modular_multiply(uint64_t modulus, int64_t a, int64_t b)
{
    return reduce_value(modulus, (int128)a * b);
}

/* The extended Euclidean algorithm, with the invariant remainder = factor * a (mod modulus). */
int64_t tutti_modular_invert(uint64_t modulus, int64_t a)
{
    int128 remainder = modulus, factor = 0;
    int128 next_remainder = a < 0 ? a + remainder : a, next_factor = 1;
    while (next_remainder) {
        int128 quotient = remainder / next_remainder;
        int128 new_remainder = remainder - quotient * next_remainder;
        int128 new_factor = factor - quotient * next_factor;

        remainder = next_remainder;
        factor = next_factor;
        next_remainder = new_remainder;
        next_factor = new_factor;
    }
    return remainder == 1 ? reduce_value(modulus, factor) : 0;
}

/* Shoup's method: with weight / modulus in fixed point, each rounded quotient has an error of less than 1. */
void tutti_modular_add_scaled(uint64_t modulus, int64_t *y, int64_t weight, const int64_t *x, size_t count)
{
    const int128 unit = (int128)1 << 64;
    int64_t ratio = (int64_t)(weight * unit / modulus);
    for (size_t i = 0; i < count; i++) {
        int64_t quotient = (int64_t)(((int128)ratio * x[i] + unit / 2) >> 64);
        y[i] = centre_residue(modulus, (int128)weight * x[i] - (int128)quotient * modulus + y[i]);
    }
}

int64_t tutti_modular_dot(uint64_t modulus, const int64_t *row, const int64_t *column, size_t stride, size_t count)
{
    int128 high_sum = 0, low_sum = 0;
    for (size_t i = 0; i < count; i++) {
        int128 term = (int128)row[i] * column[i * stride];
        high_sum += (int64_t)(term >> 64);
        low_sum += (uint64_t)term;
    }

    int128 shifted_high_sum = reduce_value(modulus, high_sum) * ((int128)1 << 64) % modulus;
    return reduce_value(modulus, shifted_high_sum + low_sum);
}

/* A contiguous tile whose value is the sum of limbs[i] * 2^(i LIMB_BITS). */
typedef struct {
    double *limbs[MAX_LIMBS];
    int row_count, column_count, limb_count;
} limb_tile;

/* Returns the number of limbs that the largest entry needs. */
static int count_limbs(const int64_t *entries, size_t stride, int row_count, int column_count)
{
    uint64_t magnitude_bits = 0;
    for (int i = 0; i < row_count; i++) {
        for (int j = 0; j < column_count; j++) {
            int64_t entry = entries[i * stride + j];
            magnitude_bits |= entry ^ (entry >> 63);
        }
    }

    if (magnitude_bits >> (2 * LIMB_BITS - 1)) return 3;
    return magnitude_bits >> (LIMB_BITS - 1) ? 2 : 1;
}

/* Splits the tile of `matrix` that starts at (first_row, first_column) into signed limbs. */
static void load_tile(limb_tile *tile, tutti_matrix_view matrix, size_t first_row, size_t first_column)
{
    const int64_t *entries = (const int64_t *)matrix.data + first_row * matrix.stride + first_column;
    tile->row_count = (int)MIN(TILE_SIZE, matrix.row_count - first_row);
    tile->column_count = (int)MIN(TILE_SIZE, matrix.column_count - first_column);
    tile->limb_count = count_limbs(entries, matrix.stride, tile->row_count, tile->column_count);

    for (int i = 0; i < tile->row_count; i++) {
        for (int j = 0; j < tile->column_count; j++) {
            int64_t high = entries[i * matrix.stride + j];
            for (int limb = 0; limb < tile->limb_count - 1; limb++) {
                int64_t low = (int64_t)((uint64_t)high << (64 - LIMB_BITS)) >> (64 - LIMB_BITS); /* sign-extended */
                tile->limbs[limb][i * tile->column_count + j] = (double)low;
                high = (high >> LIMB_BITS) + (low < 0);
            }
            tile->limbs[tile->limb_count - 1][i * tile->column_count + j] = (double)high;
        }
    }
}

/* sum += a b. For each digit of the product, adds up the products of limbs in `scratch`, then reduces them. */
static void add_tile_product(uint64_t modulus, int64_t *sum, size_t stride, const limb_tile *a, const limb_tile *b,
                             double *scratch)
{
    int m = a->row_count, n = b->column_count, k = a->column_count;
    int64_t weight = 1;
    for (int digit = 0; digit < a->limb_count + b->limb_count - 1; digit++) {
        int first_limb = MAX(0, digit - b->limb_count + 1);
        int last_limb = MIN(digit, a->limb_count - 1);
        for (int limb = first_limb; limb <= last_limb; limb++) {
            double beta = limb == first_limb ? 0 : 1;
            cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, m, n, k, 1, a->limbs[limb], k,
                        b->limbs[digit - limb], n, beta, scratch, n);
        }

        for (int i = 0; i < m; i++) {
            int64_t row[TILE_SIZE];
            for (int j = 0; j < n; j++) row[j] = (int64_t)scratch[i * n + j];
            tutti_modular_add_scaled(modulus, sum + i * stride, weight, row, n);
        }
        weight = tutti_modular_multiply(modulus, weight, 1 << LIMB_BITS);
    }
}

bool tutti_modular_add_product(uint64_t modulus, int64_t *sum, size_t stride, tutti_matrix_view a, tutti_matrix_view b)
{
    constexpr size_t tile_area = TILE_SIZE * TILE_SIZE;
    double *scratch = tutti_allocate((1 + 2 * MAX_LIMBS) * tile_area, sizeof *scratch);
    if (!scratch) return false;

    limb_tile left, right;
    for (int limb = 0; limb < MAX_LIMBS; limb++) {
        left.limbs[limb] = scratch + (1 + limb) * tile_area;
        right.limbs[limb] = scratch + (1 + MAX_LIMBS + limb) * tile_area;
    }

    for (size_t i = 0; i < a.row_count; i += TILE_SIZE) {
        for (size_t l = 0; l < a.column_count; l += TILE_SIZE) {
            load_tile(&left, a, i, l);
            for (size_t j = 0; j < b.column_count; j += TILE_SIZE) {
                load_tile(&right, b, l, j);
                add_tile_product(modulus, sum + i * stride + j, stride, &left, &right, scratch);
            }
        }
    }
    free(scratch);
    return true;
}
