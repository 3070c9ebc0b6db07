/* Tests the matrix-product codes without MPI: thresholds, accuracy, and the selection of a split. */
#include "coded/math/grid.h"
#include "coded/math/matmul_selection.h"
#include "coded/math/scheme.h"
#include "coded/samples.h"

constexpr size_t ROW_COUNT = 23;
constexpr size_t INNER_COUNT = 19;
constexpr size_t COLUMN_COUNT = 17;
constexpr int MAX_ENTRY = 50;

/* A code, the replies of all its workers, and the product that they should decode to. */
typedef struct {
    tutti_bilinear code;
    tutti_grid result;
    void *replies, *expected;
} product_fixture;

static tutti_product_request create_request(const char *name, tutti_element element, tutti_split split,
                                            int worker_count)
{
    return (tutti_product_request){.row_count = ROW_COUNT,
                                   .inner_count = INNER_COUNT,
                                   .column_count = COLUMN_COUNT,
                                   .element = element,
                                   .bound = INNER_COUNT * MAX_ENTRY * MAX_ENTRY,
                                   .worker_count = worker_count,
                                   .name = name,
                                   .split = split};
}

/* In an integer matrix, the first row and every second entry are MAX_ENTRY. */
static tutti_strided_matrix create_random_matrix(tutti_element element, size_t row_count, size_t column_count)
{
    tutti_random random = {row_count};
    void *data = create_random_elements(tutti_algebra_select(element), &random, row_count * column_count);
    if (element == TUTTI_INTEGER) {
        int64_t *entries = data;
        for (size_t i = 0; i < row_count * column_count; i++)
            entries[i] = i % 2 || i < column_count ? MAX_ENTRY : tutti_random_below(&random, MAX_ENTRY);
    }
    return tutti_strided_create(element, row_count, column_count, data);
}

/* Returns the blocks of all workers, contiguously. */
static void *encode_operand(const tutti_code *code, const tutti_grid *grid)
{
    tutti_algebra algebra = code->algebra;
    size_t length = tutti_grid_get_block_length(grid);
    void *sources = tutti_elements_allocate(algebra, code->source_count, length);
    void *blocks = tutti_elements_allocate(algebra, code->worker_count, length);
    for (int i = 0; i < code->source_count; i++)
        tutti_grid_gather(grid, i, 0, length, TUTTI_SCALED, tutti_elements_get_address(algebra, sources, i * length));

    assert_int_equal(tutti_code_encode(code, sources, blocks, length), TUTTI_OK);
    for (int i = 0; i < code->worker_count; i++) {
        const void *block = tutti_code_get_block(code, sources, blocks, length, i);
        memmove(tutti_elements_get_address(algebra, blocks, i * length), block,
                length * tutti_element_get_bytes(algebra.element));
    }
    free(sources);
    return blocks;
}

static tutti_matrix_view get_worker_block(tutti_algebra algebra, const tutti_grid *grid, const void *blocks, int worker)
{
    const void *data = tutti_elements_get_address(algebra, blocks, worker * tutti_grid_get_block_length(grid));
    return tutti_matrix_view_create(data, grid->block_height, grid->block_width);
}

static void compute_replies(product_fixture *fixture, tutti_strided_matrix a, tutti_strided_matrix b)
{
    const tutti_bilinear *code = &fixture->code;
    tutti_algebra algebra = code->algebra;
    tutti_grid left = tutti_grid_create(a, code->split.a, code->split.p);
    tutti_grid right = tutti_grid_create(b, code->split.p, code->split.b);
    void *left_blocks = encode_operand(&code->left, &left);
    void *right_blocks = encode_operand(&code->right, &right);

    size_t length = tutti_grid_get_block_length(&fixture->result);
    fixture->replies = tutti_elements_allocate(algebra, code->worker_count, length);
    for (int worker = 0; worker < code->product.worker_count; worker++) {
        tutti_matrix_view reply = get_worker_block(algebra, &fixture->result, fixture->replies, worker);
        tutti_algebra_multiply(algebra, reply.data, reply.stride, get_worker_block(algebra, &left, left_blocks, worker),
                               get_worker_block(algebra, &right, right_blocks, worker));
    }
    free(left_blocks);
    free(right_blocks);
}

static product_fixture create_fixture(tutti_product_request request)
{
    product_fixture fixture;
    assert_int_equal(tutti_bilinear_choose(&request, &fixture.code, nullptr), TUTTI_OK);
    assert_int_equal(tutti_bilinear_build(&fixture.code), TUTTI_OK);

    tutti_element element = request.element;
    tutti_strided_matrix a = create_random_matrix(element, ROW_COUNT, INNER_COUNT);
    tutti_strided_matrix b = create_random_matrix(element, INNER_COUNT, COLUMN_COUNT);
    fixture.expected = tutti_matrix_allocate(element, ROW_COUNT, COLUMN_COUNT);
    tutti_algebra_multiply(tutti_algebra_select(element), fixture.expected, COLUMN_COUNT,
                           tutti_matrix_view_create(a.data, ROW_COUNT, INNER_COUNT),
                           tutti_matrix_view_create(b.data, INNER_COUNT, COLUMN_COUNT));

    void *entries = tutti_matrix_allocate(element, ROW_COUNT, COLUMN_COUNT);
    tutti_strided_matrix c = tutti_strided_create(element, ROW_COUNT, COLUMN_COUNT, entries);
    fixture.result = tutti_grid_create(c, fixture.code.split.a, fixture.code.split.b);
    compute_replies(&fixture, a, b);
    free(a.data);
    free(b.data);
    return fixture;
}

static void free_fixture(product_fixture *fixture)
{
    tutti_bilinear_free(&fixture->code);
    free(fixture->result.matrix.data);
    free(fixture->replies);
    free(fixture->expected);
}

/* Returns the error of the product decoded from the present workers, or infinity if the decoder rejects them. */
static double measure_decoding_error(const product_fixture *fixture, const bool *is_present)
{
    const tutti_code *code = &fixture->code.product;
    size_t length = tutti_grid_get_block_length(&fixture->result);
    tutti_decoder decoder;
    assert_int_equal(tutti_decoder_init(&decoder, code, length, TUTTI_DEFAULT_TOLERANCE), TUTTI_OK);
    for (int i = 0; i < code->worker_count; i++)
        if (is_present[i])
            tutti_decoder_add(&decoder, i, tutti_elements_get_address(code->algebra, fixture->replies, i * length));

    double error = INFINITY;
    if (tutti_decoder_solve(&decoder) == TUTTI_OK) {
        for (int source = 0; source < code->source_count; source++)
            tutti_grid_scatter(&fixture->result, source, TUTTI_SCALED, tutti_decoder_get_row(&decoder, source));

        void *actual = fixture->result.matrix.data;
        tutti_bilinear_unpack(&fixture->code, actual, ROW_COUNT * COLUMN_COUNT);
        error = compute_error(code->algebra, actual, fixture->expected, ROW_COUNT * COLUMN_COUNT);
    }
    tutti_decoder_free(&decoder);
    return error;
}

/* Returns the smallest size from which every set of replies decodes. Fails if an accepted set decodes inaccurately. */
static int measure_threshold(const product_fixture *fixture)
{
    int worker_count = fixture->code.product.worker_count;
    int max_rejected_size = 0;
    for (unsigned set = 0; set < 1u << worker_count; set++) {
        bool is_present[TUTTI_MAX_WORKERS];
        for (int i = 0; i < worker_count; i++) is_present[i] = (set >> i) & 1;

        double error = measure_decoding_error(fixture, is_present);
        if (error == INFINITY)
            max_rejected_size = MAX(max_rejected_size, __builtin_popcount(set));
        else if (isnan(error) || error >= 1e-10)
            fail_msg("%s has an error of %g on the set %#x", fixture->code.scheme->name, error, set);
    }
    return max_rejected_size + 1;
}

static void each_code_meets_its_threshold_exactly(void **)
{
    const struct {
        const char *name;
        tutti_split split;
        int worker_count, threshold;
    } cases[] = {
        {"khatri-rao", {2, 1, 3}, 10, 6}, {"polynomial", {3, 1, 2}, 10, 6}, {"polynomial", {2, 1, 2}, 8, 4},
        {"matdot", {1, 4, 1}, 10, 7},     {"matdot", {1, 3, 1}, 9, 5},      {"polydot", {2, 2, 2}, 14, 12},
        {"polydot", {1, 3, 2}, 12, 10},   {"entangled", {2, 2, 2}, 12, 9},  {"entangled", {3, 3, 1}, 13, 11},
        {"packed", {2, 2, 2}, 10, 4},     {"packed", {2, 4, 3}, 8, 6},      {"none", {2, 2, 2}, 9, 8},
        {"product", {2, 1, 2}, 9, 6},     {"product", {2, 1, 3}, 12, 9},
    };
    for (int i = 0; i < TUTTI_COUNT(cases); i++) {
        tutti_element first_element = strcmp(cases[i].name, "packed") == 0 ? TUTTI_INTEGER : TUTTI_REAL;
        for (tutti_element element = first_element; element <= TUTTI_INTEGER; element++) {
            product_fixture fixture =
                create_fixture(create_request(cases[i].name, element, cases[i].split, cases[i].worker_count));
            const tutti_code *code = &fixture.code.product;
            assert_int_equal(measure_threshold(&fixture), cases[i].threshold);
            assert_int_equal(code->worker_count - code->spare_worker_count, cases[i].threshold);
            free_fixture(&fixture);
        }
    }
}

/* Returns the largest error with 30% of the workers erased. Adds the sets that do not decode to `rejected_count`. */
static double measure_max_error(const char *name, tutti_split split, int worker_count, int *rejected_count)
{
    tutti_product_request request = create_request(name, TUTTI_REAL, split, worker_count);
    request.straggler_count = (int)lround(0.3 * worker_count);
    /* For a large product, the selected split leaves few spare workers. */
    request.row_count = request.inner_count = request.column_count = 1 << 16;
    product_fixture fixture = create_fixture(request);

    double max_error = 0;
    for (int trial = 0; trial < worker_count + 200; trial++) {
        bool is_present[TUTTI_MAX_WORKERS];
        erase_workers(is_present, worker_count, trial);
        double error = measure_decoding_error(&fixture, is_present);
        if (error == INFINITY)
            *rejected_count += 1;
        else
            max_error = fmax(max_error, error);
    }

    split = fixture.code.split;
    print_message("%s %d,%d,%d, %d workers, %d missing: worst relative error %.1e\n", fixture.code.scheme->name,
                  split.a, split.p, split.b, worker_count, request.straggler_count, max_error);
    free_fixture(&fixture);
    return max_error;
}

static void default_code_is_accurate_up_to_96_workers(void **)
{
    int rejected_count = 0;
    for (int worker_count = 12; worker_count <= 96; worker_count *= 2)
        assert_true(measure_max_error(nullptr, (tutti_split){}, worker_count, &rejected_count) < 1e-10);
    assert_int_equal(rejected_count, 0);
}

static void polynomial_code_rejects_ill_conditioned_sets(void **)
{
    int rejected_count = 0;
    assert_true(measure_max_error("entangled", (tutti_split){4, 4, 4}, 96, &rejected_count) < 1e-10);
    assert_in_range(rejected_count, 1, 100);
}

static void error_messages_suggest_a_valid_request(void **)
{
    tutti_bilinear code;
    tutti_error error;
    tutti_product_request request = create_request("entangled", TUTTI_REAL, (tutti_split){2, 2, 2}, 4);
    assert_int_equal(tutti_bilinear_choose(&request, &code, &error), TUTTI_INVALID);
    assert_non_null(strstr(error.message, "needs 10 ranks"));

    request = create_request("matdot", TUTTI_REAL, (tutti_split){2, 2, 2}, 20);
    assert_int_equal(tutti_bilinear_choose(&request, &code, &error), TUTTI_INVALID);
    assert_non_null(strstr(error.message, "1,p,1"));

    request = create_request("packed", TUTTI_INTEGER, (tutti_split){2, 5, 2}, 6);
    assert_int_equal(tutti_bilinear_choose(&request, &code, &error), TUTTI_LIMIT);
    assert_non_null(strstr(error.message, "p = 4"));

    request.split.p = 2;
    request.has_negative = true;
    assert_int_equal(tutti_bilinear_choose(&request, &code, &error), TUTTI_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_code_meets_its_threshold_exactly),
        cmocka_unit_test(default_code_is_accurate_up_to_96_workers),
        cmocka_unit_test(polynomial_code_rejects_ill_conditioned_sets),
        cmocka_unit_test(error_messages_suggest_a_valid_request),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
