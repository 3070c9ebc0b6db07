/* The table of codes for matrix products, and the construction of a code from its workers' factors. */
#include "coded/math/bilinear.h"

#include "coded/math/dense.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* An MDS code uses all workers, and needs at least `threshold` of them. */
static int get_mds_threshold(int threshold, int worker_count, int *used_count)
{
    *used_count = MAX(worker_count, threshold);
    return threshold;
}

static int get_outer_threshold(tutti_split split, int worker_count, int *used_count)
{
    return get_mds_threshold(split.a * split.b, worker_count, used_count);
}

static int get_polydot_threshold(tutti_split split, int worker_count, int *used_count)
{
    return get_mds_threshold(split.a * split.b * (2 * split.p - 1), worker_count, used_count);
}

static int get_entangled_threshold(tutti_split split, int worker_count, int *used_count)
{
    return get_mds_threshold(split.a * split.b * split.p + split.p - 1, worker_count, used_count);
}

static int get_uncoded_threshold(tutti_split split, int, int *used_count)
{
    *used_count = split.a * split.b * split.p;
    return *used_count;
}

static tutti_status init_dense(tutti_bilinear *code)
{
    return tutti_dense_init(&code->product, code->product.threshold);
}

/* Real factors are kept away from zero: a small one would remove a whole row or column of blocks from the reply. */
static void draw_factors(tutti_algebra algebra, tutti_random *random, tutti_scalar *factors, int count)
{
    for (int i = 0; i < count; i++) {
        factors[i] = tutti_scalar_draw(algebra, random, count);
        if (algebra.element == TUTTI_REAL)
            factors[i].real = 0.7 * factors[i].real + copysign(0.35 / sqrt(count), factors[i].real);
    }
}

/* The first a b workers multiply plain blocks, and the others random sums (Subramaniam, Heidarzadeh and Narayanan). */
static void write_khatri_rao_factors(const tutti_bilinear *code, int worker, tutti_factors factors)
{
    tutti_split split = code->split;
    tutti_scalar one = tutti_scalar_from_sign(code->algebra, 1);
    factors.left[0] = one;
    factors.right[0] = one;
    if (worker < split.a * split.b) {
        factors.row[worker / split.b] = one;
        factors.column[worker % split.b] = one;
        return;
    }

    tutti_random random = {worker};
    draw_factors(code->algebra, &random, factors.row, split.a);
    draw_factors(code->algebra, &random, factors.column, split.b);
}

/* Worker (i, l, j) returns part l of the block (i, j) of C. Each part with l > 0 is a term of its own, and part 0 is
 * the block minus those terms. */
static void write_uncoded_factors(const tutti_bilinear *code, int worker, tutti_factors factors)
{
    tutti_split split = code->split;
    int block_count = split.a * split.b;
    int part = code->is_transposed ? worker / block_count : worker % split.p;
    int block = code->is_transposed ? worker % block_count : worker / split.p;

    tutti_scalar one = tutti_scalar_from_sign(code->algebra, 1);
    factors.row[block / split.b] = one;
    factors.column[block % split.b] = one;
    factors.left[part] = one;
    factors.right[part] = one;
    if (split.p == 1) return;

    void *equation = tutti_dense_get_row(&code->product, worker);
    tutti_scalar_set(code->algebra, equation, part * block_count + block, one);
    if (part > 0) return;

    tutti_scalar minus_one = tutti_scalar_from_sign(code->algebra, -1);
    for (int other = 1; other < split.p; other++)
        tutti_scalar_set(code->algebra, equation, other * block_count + block, minus_one);
}

const tutti_product_scheme tutti_product_schemes[TUTTI_PRODUCT_SCHEME_COUNT] = {
    [TUTTI_KHATRI_RAO] = {"khatri-rao", "a,1,b", get_outer_threshold, init_dense, write_khatri_rao_factors},
    [TUTTI_PRODUCT] = {"product", "a,1,b", tutti_product_code_get_threshold, tutti_product_code_init,
                       tutti_product_code_write_factors},
    [TUTTI_POLYNOMIAL] = {"polynomial", "a,1,b", get_outer_threshold, init_dense, tutti_polynomial_write_factors},
    [TUTTI_MATDOT] = {"matdot", "1,p,1", get_entangled_threshold, init_dense, tutti_polynomial_write_factors},
    [TUTTI_POLYDOT] = {"polydot", "a,p,b", get_polydot_threshold, init_dense, tutti_polynomial_write_factors},
    [TUTTI_ENTANGLED] = {"entangled", "a,p,b", get_entangled_threshold, init_dense, tutti_polynomial_write_factors},
    [TUTTI_PACKED] = {"packed", "a,p,b", get_outer_threshold, init_dense, tutti_polynomial_write_factors},
    [TUTTI_UNCODED] = {"none", "a,p,b", get_uncoded_threshold, init_dense, write_uncoded_factors},
};

tutti_status tutti_product_scheme_find(const char *name, const tutti_product_scheme **scheme, tutti_error *error)
{
    for (int i = 0; i < TUTTI_PRODUCT_SCHEME_COUNT; i++) {
        *scheme = &tutti_product_schemes[i];
        if (strcasecmp(name, (*scheme)->name) == 0) return TUTTI_OK;
    }

    tutti_error_set(error, "'%.40s' is no code for matrix products; choose from", name);
    for (int i = 0; error && i < TUTTI_PRODUCT_SCHEME_COUNT; i++)
        tutti_error_set(error, "%s%s %s", error->message, i ? "," : "", tutti_product_schemes[i].name);
    return TUTTI_INVALID;
}

bool tutti_product_scheme_accepts_split(const tutti_product_scheme *scheme, tutti_split split)
{
    const char *pattern = scheme->split_pattern;
    if (pattern[0] == '1' && split.a != 1) return false;
    if (pattern[2] == '1' && split.p != 1) return false;
    return pattern[4] != '1' || split.b == 1;
}

int tutti_product_scheme_get_spare_count(const tutti_product_scheme *scheme, tutti_split split, int worker_count)
{
    int used_count;
    int threshold = scheme->get_threshold(split, worker_count, &used_count);
    return used_count > worker_count ? -1 : used_count - threshold;
}

/* Sets the generator row of `worker` to the outer product of the two vectors, of which the second has `column_count`
 * entries. */
static void set_outer_product(tutti_code *code, int worker, const tutti_scalar *row_factors,
                              const tutti_scalar *column_factors, int column_count)
{
    void *equation = tutti_dense_get_row(code, worker);
    for (int source = 0; source < code->source_count; source++) {
        tutti_scalar weight = tutti_scalar_multiply(code->algebra, row_factors[source / column_count],
                                                    column_factors[source % column_count]);
        tutti_scalar_set(code->algebra, equation, source, weight);
    }
}

/* Initializes the three codes with zero generators. */
static tutti_status init_codes(tutti_bilinear *code)
{
    tutti_split split = code->split;
    tutti_code shape = {.algebra = code->algebra, .chunk_count = 1};
    shape.threshold = code->scheme->get_threshold(split, code->worker_count, &shape.worker_count);

    code->left = code->right = code->product = shape;
    code->left.source_count = split.a * split.p;
    code->right.source_count = split.p * split.b;
    code->product.source_count = split.a * split.b;

    tutti_status status = tutti_dense_init(&code->left, code->left.source_count);
    if (!status) status = tutti_dense_init(&code->right, code->right.source_count);
    if (!status) status = code->scheme->init(code);
    return status;
}

tutti_status tutti_bilinear_build(tutti_bilinear *code)
{
    tutti_status status = init_codes(code);
    if (status) return status;

    tutti_split split = code->split;
    size_t factor_count = split.a + 2 * split.p + split.b;
    tutti_scalar *scratch = tutti_allocate(factor_count, sizeof *scratch);
    if (!scratch) return TUTTI_NO_MEMORY;

    tutti_factors factors = {.row = scratch,
                             .left = scratch + split.a,
                             .right = scratch + split.a + split.p,
                             .column = scratch + factor_count - split.b};
    for (int worker = 0; worker < code->product.worker_count; worker++) {
        memset(scratch, 0, factor_count * sizeof *scratch);
        code->scheme->write_factors(code, worker, factors);
        set_outer_product(&code->left, worker, factors.row, factors.left, split.p);
        set_outer_product(&code->right, worker, factors.right, factors.column, split.b);
        if (code->product.term_count == code->product.source_count)
            set_outer_product(&code->product, worker, factors.row, factors.column, split.b);
    }
    free(scratch);

    tutti_dense_detect_copies(&code->left);
    tutti_dense_detect_copies(&code->right);
    tutti_dense_detect_copies(&code->product);
    return TUTTI_OK;
}

void tutti_bilinear_free(tutti_bilinear *code)
{
    tutti_code_free(&code->left);
    tutti_code_free(&code->right);
    tutti_code_free(&code->product);
}
