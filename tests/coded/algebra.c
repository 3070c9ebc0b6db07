/* Tests exact products against a naive reference, and Freivalds' check of products. */
#include "coded/math/freivalds.h"
#include "coded/math/galois.h"
#include "coded/math/modular.h"
#include "coded/samples.h"

__extension__ typedef __int128 int128;

static void assert_product_is_exact(tutti_algebra algebra, tutti_matrix_view a, tutti_matrix_view b)
{
    tutti_matrix_view c = tutti_matrix_view_allocate(algebra, a.row_count, b.column_count);
    tutti_algebra_multiply(algebra, c.data, c.stride, a, b);

    const int64_t *left = a.data, *right = b.data, *product = c.data;
    for (size_t i = 0; i < c.row_count; i++) {
        for (size_t j = 0; j < c.column_count; j++) {
            int128 expected = 0;
            for (size_t l = 0; l < a.column_count; l++)
                expected += (int128)left[i * a.stride + l] * right[l * b.stride + j] % algebra.modulus;

            int64_t actual = product[i * c.stride + j];
            assert_true((expected - actual) % algebra.modulus == 0);
            assert_true((uint64_t)llabs(actual) <= algebra.modulus / 2);
        }
    }
    free(c.data);
}

/* Multiplies random residues, and then the largest ones. */
static void check_modular_products(uint64_t modulus, const size_t shape[3], tutti_random *random)
{
    tutti_algebra algebra = {TUTTI_INTEGER, modulus};
    size_t left_count = shape[0] * shape[1], right_count = shape[1] * shape[2];
    int64_t *left = create_random_elements(algebra, random, left_count);
    int64_t *right = create_random_elements(algebra, random, right_count);
    tutti_matrix_view a = tutti_matrix_view_create(left, shape[0], shape[1]);
    tutti_matrix_view b = tutti_matrix_view_create(right, shape[1], shape[2]);
    assert_product_is_exact(algebra, a, b);

    for (size_t i = 0; i < left_count; i++) left[i] = (int64_t)(modulus / 2);
    for (size_t i = 0; i < right_count; i++) right[i] = -(int64_t)(modulus / 2);
    assert_product_is_exact(algebra, a, b);
    free(left);
    free(right);
}

static void modular_products_are_exact(void **)
{
    const uint64_t moduli[] = {27, tutti_modular_choose_prime(1), tutti_modular_choose_prime(1 << 30),
                               TUTTI_LARGEST_PRIME};
    const size_t shapes[][3] = {{3, 50, 1}, {2, 9, 40}, {9, 1100, 10}, {520, 8, 9}, {8, 9, 520}};
    tutti_random random = {1};
    for (int i = 0; i < TUTTI_COUNT(moduli); i++)
        for (int j = 0; j < TUTTI_COUNT(shapes); j++) check_modular_products(moduli[i], shapes[j], &random);
}

static void galois_field_has_its_polynomial_and_inverses(void **)
{
    assert_int_equal(tutti_galois_multiply(0x8000, 2), 0x2D);
    for (int a = 1; a <= UINT16_MAX; a++) assert_int_equal(tutti_galois_multiply(a, tutti_galois_invert(a)), 1);
}

static tutti_strided_matrix create_random_matrix(tutti_algebra algebra, tutti_random *random, size_t row_count,
                                                 size_t column_count)
{
    void *data = create_random_elements(algebra, random, row_count * column_count);
    return tutti_strided_create(algebra.element, row_count, column_count, data);
}

static void freivalds_check_detects_one_wrong_entry(void **)
{
    constexpr int row_count = 40;
    constexpr int inner_count = 30;
    constexpr int column_count = 5;
    tutti_random random = {2};
    for (tutti_element element = TUTTI_REAL; element <= TUTTI_GF65536; element++) {
        tutti_algebra algebra = tutti_algebra_select(element);
        tutti_strided_matrix a = create_random_matrix(algebra, &random, row_count, inner_count);
        tutti_strided_matrix b = create_random_matrix(algebra, &random, inner_count, column_count);
        void *entries = tutti_elements_allocate(algebra, row_count, column_count);
        tutti_strided_matrix c = tutti_strided_create(element, row_count, column_count, entries);

        tutti_freivalds_check check;
        tutti_norms column_norms;
        tutti_freivalds_reference reference;
        assert_int_equal(tutti_freivalds_create(&check, a), TUTTI_OK);
        assert_int_equal(tutti_norms_measure(&column_norms, b, TUTTI_COLUMNS, false, "B", nullptr), TUTTI_OK);
        assert_int_equal(tutti_freivalds_reference_create(&reference, &check, b, &column_norms), TUTTI_OK);

        for (int index = 0; index < row_count * column_count; index++) {
            tutti_strided_multiply(algebra.modulus, c, a, b);
            assert_true(tutti_freivalds_reference_matches(&reference, c, 1e-10));

            tutti_scalar entry = tutti_scalar_get(algebra, entries, index);
            if (element == TUTTI_REAL)
                entry.real += index % 7 ? 2e-10 * sqrt(row_count * inner_count * column_count) : NAN;
            else
                entry.integer ^= 1;
            tutti_scalar_set(algebra, entries, index, entry);
            assert_false(tutti_freivalds_reference_matches(&reference, c, 1e-10));
        }

        tutti_freivalds_reference_free(&reference);
        tutti_norms_free(&column_norms);
        tutti_freivalds_free(&check);
        free(a.data);
        free(b.data);
        free(entries);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(modular_products_are_exact),
        cmocka_unit_test(galois_field_has_its_polynomial_and_inverses),
        cmocka_unit_test(freivalds_check_detects_one_wrong_entry),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
