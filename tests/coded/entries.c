/* Runs on 7 ranks. Tests that each entry of every kind of product meets its tolerance, in every floating-point type, on
 * data that decoding would make inaccurate. A different worker is late in each product. The reference is a loop in long
 * double. */
#include "coded/expect.h"
#include "coded/math/element.h"
#include "util/base.h"
#include "util/random.h"

#include <complex.h>
#include <string.h>

constexpr int WORKER_COUNT = 6;
constexpr size_t DIMENSION = 61;
constexpr size_t BATCH_SIZE = 5;

typedef enum { GAUSSIAN, POSITIVE, TRIANGULAR, BLOCK_DIAGONAL, GRADED, EXTREME, PATTERN_COUNT } data_pattern;

typedef double _Complex matrix_buffer[DIMENSION * DIMENSION]; /* large enough for any element type */

static matrix_buffer a, b, c;
static tutti_random generator;
static char label[200]; /* describes the current case in a failure message */

/* Delays one worker at the start of each product, in rotation. `context` points to this rank. */
static double get_rotating_delay(void *context, long product, int chunk, double)
{
    int rank = *(const int *)context;
    return chunk == 0 && product % WORKER_COUNT + 1 == rank ? 0.02 : 0;
}

static double draw_entry(data_pattern pattern, size_t row, size_t column, bool is_single, bool is_left)
{
    double unit = tutti_random_unit(&generator);
    double sign = tutti_random_below(&generator, 2) ? 1 : -1;
    double inner_fraction = (double)(is_left ? column : row) / DIMENSION;
    switch (pattern) {
    case POSITIVE: return unit;
    case TRIANGULAR: return row >= column ? unit : 0;
    case BLOCK_DIAGONAL:
        if (!is_left) return unit * pow(10, -12 * inner_fraction);
        return row / 11 == column / 11 ? unit : 0;
    case GRADED:
        if (!is_left) return sign * unit * pow(10, -12 * inner_fraction - (double)(column % 5));
        return sign * unit * pow(10, 12 * inner_fraction - (double)(row % 7));
    case EXTREME:
        if (!is_left) return row % 2 ? 0 : unit;
        return unit * pow(is_single ? 1e25 : 1e200, column % 2 ? 1 : -1);
    default: return sign * sqrt(-log(1 - unit));
    }
}

/* Fills `data`, which is the left operand if it is `a`. Also fills `c` with NaN. */
static tutti_matrix fill_matrix(void *data, tutti_element element, size_t column_count, data_pattern pattern)
{
    size_t part_count = tutti_element_get_part_count(element);
    for (size_t i = 0; i < DIMENSION * column_count * part_count; i++) {
        size_t row = i / part_count / column_count;
        size_t column = i / part_count % column_count;
        tutti_part_set(element, data, i, draw_entry(pattern, row, column, tutti_element_is_single(element), data == a));
    }

    memset(c, 0xFF, sizeof c);
    return (tutti_matrix){element, DIMENSION, column_count, data};
}

static long double _Complex get_entry(tutti_element element, const void *data, size_t index)
{
    if (tutti_element_get_part_count(element) == 1) return tutti_part_get(element, data, index);
    return tutti_part_get(element, data, 2 * index) + I * tutti_part_get(element, data, 2 * index + 1);
}

static long double get_magnitude(long double _Complex z)
{
    return sqrtl(creall(z) * creall(z) + cimagl(z) * cimagl(z));
}

/* Expects success, and that `c` is a b, or the transpose of `a` times `b`. */
static void expect_product(tutti_status status, tutti_element element, size_t column_count, bool is_transposed)
{
    expect(status == TUTTI_OK, label);

    double tolerance = tutti_element_is_single(element) ? 1e-3 : 1e-10;
    for (size_t i = 0; i < DIMENSION; i++) {
        for (size_t j = 0; j < column_count; j++) {
            long double _Complex difference = get_entry(element, c, i * column_count + j);
            long double magnitude_sum = 0;
            for (size_t l = 0; l < DIMENSION; l++) {
                size_t left_index = is_transposed ? l * DIMENSION + i : i * DIMENSION + l;
                long double _Complex term =
                    get_entry(element, a, left_index) * get_entry(element, b, l * column_count + j);
                difference -= term;
                magnitude_sum += get_magnitude(term);
            }
            expect(get_magnitude(difference) <= tolerance * magnitude_sum, label);
        }
    }
}

static void set_label(const char *code, tutti_element element, data_pattern pattern)
{
    snprintf(label, sizeof label, "code %s, element %d, pattern %d", code, element, pattern);
}

/* For well-scaled data, the entries must come from the workers' replies. */
static void expect_decoded(const tutti_team *team, data_pattern pattern, size_t column_count)
{
    const tutti_progress *progress = tutti_team_progress(team);
    if (pattern > POSITIVE || progress->lost) return;
    expect(progress->recomputed <= DIMENSION * column_count / 20, "at most 5% of the entries are recomputed");
}

static void check_operator(tutti_team *team, const char *code, tutti_element element, data_pattern pattern)
{
    set_label(code, element, pattern);
    tutti_matrix matrix = fill_matrix(a, element, DIMENSION, pattern);
    tutti_operator *coded;
    expect(!tutti_operator_create(team, &matrix, &(tutti_operator_options){.code = code}, &coded, &last_error), label);

    const size_t vector_counts[] = {1, BATCH_SIZE};
    for (int i = 0; i < TUTTI_COUNT(vector_counts); i++) {
        size_t vector_count = vector_counts[i];
        fill_matrix(b, element, vector_count, pattern);
        expect_product(tutti_operator_apply(coded, b, c, vector_count, &last_error), element, vector_count, false);
        if (strcmp(code, "mds") == 0 && element == TUTTI_REAL) expect_decoded(team, pattern, vector_count);
    }

    expect_product(tutti_operator_apply_transposed(coded, b, c, BATCH_SIZE, &last_error), element, BATCH_SIZE, true);
    tutti_operator_free(coded);
}

/* Returns the nonzero entries of `a`, in static arrays. */
static tutti_sparse_matrix compress_left_operand(tutti_element element)
{
    static int64_t row_starts[DIMENSION + 1], columns[DIMENSION * DIMENSION];
    static matrix_buffer values;
    size_t bytes = tutti_element_get_bytes(element);
    size_t entry_count = 0;
    for (size_t row = 0; row < DIMENSION; row++) {
        for (size_t column = 0; column < DIMENSION; column++) {
            size_t index = row * DIMENSION + column;
            if (get_entry(element, a, index) == 0) continue;

            columns[entry_count] = (int64_t)column;
            memcpy((char *)values + entry_count * bytes, (char *)a + index * bytes, bytes);
            entry_count++;
        }
        row_starts[row + 1] = (int64_t)entry_count;
    }
    return (tutti_sparse_matrix){element,    DIMENSION, DIMENSION, entry_count, sizeof *row_starts,
                                 row_starts, columns,   values};
}

static void check_sparse_operator(tutti_team *team, tutti_element element, data_pattern pattern)
{
    set_label("steal, sparse", element, pattern);
    fill_matrix(a, element, DIMENSION, pattern);
    tutti_sparse_matrix matrix = compress_left_operand(element);
    tutti_operator *coded;
    expect(!tutti_operator_create_sparse(team, &matrix, nullptr, &coded, &last_error), label);

    fill_matrix(b, element, 1, pattern);
    expect_product(tutti_operator_apply(coded, b, c, 1, &last_error), element, 1, false);
    fill_matrix(b, element, BATCH_SIZE, pattern);
    expect_product(tutti_operator_apply_transposed(coded, b, c, BATCH_SIZE, &last_error), element, BATCH_SIZE, true);
    tutti_operator_free(coded);
}

static void check_matmul(tutti_team *team, tutti_matmul_options options, tutti_element element, data_pattern pattern)
{
    set_label(options.code, element, pattern);
    tutti_matrix left = fill_matrix(a, element, DIMENSION, pattern);
    tutti_matrix right = fill_matrix(b, element, BATCH_SIZE, pattern);
    bool is_transposed = tutti_random_below(&generator, 4) == 0;

    tutti_status status = tutti_matmul_ordered(team, &left, is_transposed ? TUTTI_BY_COLUMNS : TUTTI_BY_ROWS, &right,
                                               TUTTI_BY_ROWS, c, &options, &last_error);
    expect_product(status, element, BATCH_SIZE, is_transposed);
    if (options.split[1] > 1 && element == TUTTI_REAL) expect_decoded(team, pattern, BATCH_SIZE);
}

/* Two large updates cancel each other, which leaves large rounding errors in the workers' copies of the weights. */
static void check_layer(tutti_team *team, data_pattern pattern)
{
    static double gradient[DIMENSION * BATCH_SIZE], input[DIMENSION * BATCH_SIZE];
    set_label("of a layer", TUTTI_REAL, pattern);
    tutti_matrix weights = fill_matrix(a, TUTTI_REAL, DIMENSION, pattern);
    tutti_layer *layer;
    expect(!tutti_layer_create(team, &weights, nullptr, &layer, &last_error), label);

    double *x = (double *)b, *y = (double *)c;
    for (int round = 0; round < 2; round++) {
        fill_matrix(x, TUTTI_REAL, BATCH_SIZE, pattern);
        expect_product(tutti_layer_forward(layer, x, y, BATCH_SIZE, &last_error), TUTTI_REAL, BATCH_SIZE, false);
        expect_decoded(team, pattern, BATCH_SIZE);
        expect_product(tutti_layer_backward(layer, x, y, BATCH_SIZE, &last_error), TUTTI_REAL, BATCH_SIZE, true);

        fill_matrix(gradient, TUTTI_REAL, BATCH_SIZE, TRIANGULAR);
        fill_matrix(input, TUTTI_REAL, BATCH_SIZE, GAUSSIAN);
        expect(!tutti_layer_update(layer, -1e7, gradient, input, BATCH_SIZE, &last_error), label);
        expect(!tutti_layer_update(layer, 1e7, gradient, input, BATCH_SIZE, &last_error), label);
        expect(!tutti_layer_weights(layer, (double *)a, &last_error), label);
    }
    tutti_layer_free(layer);
}

static void check_all_products(tutti_team *team, tutti_element element, data_pattern pattern)
{
    static const char *const codes[] = {"mds", "lt", "raptor", "lt-feedback", "replicate"};
    static const tutti_matmul_options products[] = {
        {"khatri-rao", .split = {2, 1, 2}}, {"product", .split = {2, 1, 2}}, {"polynomial", .split = {2, 1, 2}},
        {"matdot", .split = {1, 3, 1}},     {"polydot", .split = {1, 2, 1}}, {"entangled", .split = {2, 2, 1}}};
    for (int i = 0; i < TUTTI_COUNT(codes); i++) check_operator(team, codes[i], element, pattern);
    for (int i = 0; i < TUTTI_COUNT(products); i++) check_matmul(team, products[i], element, pattern);
    check_sparse_operator(team, element, pattern);
    if (element != TUTTI_REAL) return;

    check_operator(team, "unified", element, pattern);
    check_matmul(team, (tutti_matmul_options){"none", .split = {1, 2, 3}}, element, pattern);
    check_layer(team, pattern);
}

int main(void)
{
    int rank;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    tutti_team *team;
    tutti_team_options options = {.pace = get_rotating_delay, .context = &rank};
    expect(!tutti_team_create(MPI_COMM_WORLD, &options, &team, &last_error), "team");

    if (rank == 0) {
        const tutti_element elements[] = {TUTTI_REAL, TUTTI_FLOAT, TUTTI_COMPLEX, TUTTI_FLOAT_COMPLEX};
        for (int i = 0; i < TUTTI_COUNT(elements); i++)
            for (data_pattern pattern = 0; pattern < PATTERN_COUNT; pattern++)
                check_all_products(team, elements[i], pattern);
        puts("all right");
    }

    tutti_team_free(team);
    MPI_Finalize();
    return 0;
}
