/* The polynomial family: polynomial, MatDot, PolyDot, entangled and packed codes differ only in their exponents.
 * A worker's factors are powers of its evaluation point, and its reply is the value at that point of a polynomial whose
 * coefficients include the blocks of C.
 *
 * Real points are ill conditioned, and complex ones would cost four times the work. So for reals the point is an angle
 * t, exponents are centred on zero, and z^e becomes cos(e t) + sin(e t). That is the same code on the unit circle,
 * after a unitary change of basis: it has the same threshold and condition number, in real arithmetic. */
#include "coded/math/bilinear.h"
#include "coded/math/dense.h"

#include <math.h>

enum { ROW, INNER, COLUMN, AXIS_COUNT };

/* Sets `strides` to the exponent of z that one step along each axis of the split adds. */
static void compute_strides(const tutti_bilinear *code, int strides[AXIS_COUNT])
{
    int a = code->split.a;
    int p = tutti_product_scheme_is(code->scheme, TUTTI_PACKED) ? 1 : code->split.p;
    if (tutti_product_scheme_is(code->scheme, TUTTI_POLYDOT)) {
        strides[ROW] = 1;
        strides[INNER] = a;
        strides[COLUMN] = a * (2 * p - 1);
    } else {
        strides[ROW] = p;
        strides[INNER] = 1;
        strides[COLUMN] = p * a;
    }
}

static tutti_scalar compute_power(tutti_algebra algebra, tutti_scalar base, int exponent)
{
    tutti_scalar result = tutti_scalar_from_sign(algebra, 1);
    for (; exponent; exponent /= 2) {
        if (exponent % 2) result = tutti_scalar_multiply(algebra, result, base);
        base = tutti_scalar_multiply(algebra, base, base);
    }
    return result;
}

static int compute_gcd(int a, int b)
{
    return b ? compute_gcd(b, a % b) : a;
}

/* Rounds an angle to 24 fractional bits, so that its multiples are exact: their rounding would add noise to replies. */
static double quantize_angle(double turns)
{
    return ldexp(round(ldexp(turns, 24)), -24);
}

/* Assigns evenly spaced angles with a stride near the golden section. Consecutive ranks share a host and stall
 * together, and the erasure of consecutive angles is the worst case. */
static double get_worker_angle(int worker, int worker_count)
{
    int stride = (int)lround(0.382 * worker_count);
    while (compute_gcd(stride, worker_count) != 1) stride++;
    return quantize_angle((double)(worker * stride % worker_count) / worker_count);
}

/* Sets the angles of the two variables. They have random offsets, because on an exact lattice some sets of points would
 * be singular. */
static void set_bivariate_point(const tutti_bilinear *code, int worker, tutti_scalar point[AXIS_COUNT])
{
    tutti_random random = {worker};
    double first = quantize_angle((worker + tutti_random_unit(&random) / 2) / code->worker_count);
    double offset = quantize_angle(tutti_random_unit(&random) / 2 / code->worker_count);
    double second = get_worker_angle(worker, code->worker_count) + offset;

    point[ROW].real = code->is_transposed ? second : first;
    point[INNER].real = code->is_transposed ? first : second;
}

/* Sets `point` to z^stride for each axis, where z is the evaluation point of `worker`. Reals are angles, in turns. */
static void compute_point(const tutti_bilinear *code, int worker, const int strides[AXIS_COUNT],
                          tutti_scalar point[AXIS_COUNT])
{
    for (int axis = 0; axis < AXIS_COUNT; axis++) {
        if (code->algebra.element == TUTTI_REAL)
            point[axis].real = strides[axis] * get_worker_angle(worker, code->worker_count);
        else
            point[axis] = compute_power(code->algebra, (tutti_scalar){.integer = worker + 1}, strides[axis]);
    }

    if (code->radix) point[INNER].integer = (int64_t)code->radix;
    if (code->is_bivariate) set_bivariate_point(code, worker, point);
}

/* Evaluates the monomial that has, for each of `axis_count` axes, degrees[axis] of degree_counts[axis] degrees. */
static tutti_scalar evaluate_monomial(tutti_algebra algebra, const tutti_scalar *point, const int *degrees,
                                      const int *degree_counts, int axis_count)
{
    if (algebra.element == TUTTI_REAL) {
        double turns = 0;
        for (int axis = 0; axis < axis_count; axis++)
            turns += (degrees[axis] - (degree_counts[axis] - 1) / 2.0) * point[axis].real;
        double angle = 2 * M_PI * remainder(turns, 1);
        return (tutti_scalar){.real = cos(angle) + sin(angle)};
    }

    tutti_scalar product = tutti_scalar_from_sign(algebra, 1);
    for (int axis = 0; axis < axis_count; axis++)
        product = tutti_scalar_multiply(algebra, product, compute_power(algebra, point[axis], degrees[axis]));
    return product;
}

static tutti_scalar evaluate_factor(tutti_algebra algebra, tutti_scalar point, int degree, int degree_count)
{
    return evaluate_monomial(algebra, &point, &degree, &degree_count, 1);
}

/* Writes the generator row of `worker`. Its terms are the blocks of C, whose inner degree is p - 1, and then one
 * interference term for each other distinct exponent. */
static void write_equation(const tutti_bilinear *code, int worker, tutti_factors factors, const int strides[AXIS_COUNT],
                           const tutti_scalar point[AXIS_COUNT])
{
    tutti_algebra algebra = code->algebra;
    tutti_split split = code->split;
    const int degree_counts[AXIS_COUNT] = {split.a, 2 * split.p - 1, split.b};
    tutti_scalar inner_factor = evaluate_factor(algebra, point[INNER], split.p - 1, degree_counts[INNER]);
    void *equation = tutti_dense_get_row(&code->product, worker);

    bool has_term[TUTTI_MAX_WORKERS] = {}; /* for each exponent */
    int term = code->product.source_count;
    for (int block = 0; block < code->product.source_count; block++) {
        int i = block / split.b, j = block % split.b;
        tutti_scalar outer_factor = tutti_scalar_multiply(algebra, factors.row[i], factors.column[j]);
        tutti_scalar_set(algebra, equation, block, tutti_scalar_multiply(algebra, outer_factor, inner_factor));

        for (int l = 0; l < degree_counts[INNER]; l++) {
            int exponent = i * strides[ROW] + l * strides[INNER] + j * strides[COLUMN];
            if (l == split.p - 1 || has_term[exponent]) continue;

            tutti_scalar weight = evaluate_monomial(algebra, point, (int[]){i, l, j}, degree_counts, AXIS_COUNT);
            tutti_scalar_set(algebra, equation, term, weight);
            has_term[exponent] = true;
            term++;
        }
    }
}

void tutti_polynomial_write_factors(const tutti_bilinear *code, int worker, tutti_factors factors)
{
    int strides[AXIS_COUNT];
    tutti_scalar point[AXIS_COUNT];
    compute_strides(code, strides);
    compute_point(code, worker, strides, point);

    tutti_algebra algebra = code->algebra;
    tutti_split split = code->split;
    for (int i = 0; i < split.a; i++) factors.row[i] = evaluate_factor(algebra, point[ROW], i, split.a);
    for (int j = 0; j < split.b; j++) factors.column[j] = evaluate_factor(algebra, point[COLUMN], j, split.b);
    for (int l = 0; l < split.p; l++) {
        factors.left[l] = evaluate_factor(algebra, point[INNER], l, split.p);
        /* The exponents of B descend. On the circle that is conjugation, which leaves the real basis unchanged. */
        factors.right[algebra.element == TUTTI_REAL ? l : split.p - 1 - l] = factors.left[l];
    }

    if (code->product.term_count > code->product.source_count) write_equation(code, worker, factors, strides, point);
}
