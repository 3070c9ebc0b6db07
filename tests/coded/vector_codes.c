/* Tests the matrix-vector codes without MPI: which sets of blocks they decode, how accurately, and with what overhead.
 */
#include "coded/math/scheme.h"
#include "coded/math/straggler_model.h"
#include "coded/samples.h"

constexpr size_t BLOCK_LENGTH = 5;
constexpr size_t LARGE_DIMENSION = 12000;

typedef struct {
    tutti_code code;
    void *sources, *blocks;
} code_fixture;

static code_fixture create_fixture(const char *name, tutti_element element, size_t row_count, int worker_count,
                                   double storage)
{
    const tutti_scheme *scheme;
    assert_int_equal(tutti_scheme_find(name, element, &scheme, nullptr), TUTTI_OK);

    code_fixture fixture;
    tutti_code *code = &fixture.code;
    tutti_matrix shape = {element, row_count, LARGE_DIMENSION, nullptr};
    assert_int_equal(tutti_scheme_build(scheme, &shape, worker_count, storage, code, nullptr), TUTTI_OK);
    int block_count = tutti_code_get_block_count(code);
    if (storage) assert_true(block_count <= code->source_count * storage * TUTTI_STORAGE_SLACK);

    tutti_random random = {row_count};
    fixture.sources = create_random_elements(code->algebra, &random, tutti_code_get_unknown_count(code) * BLOCK_LENGTH);
    fixture.blocks = tutti_elements_allocate(code->algebra, block_count, BLOCK_LENGTH);
    assert_int_equal(tutti_code_encode(code, fixture.sources, fixture.blocks, BLOCK_LENGTH), TUTTI_OK);
    return fixture;
}

static void free_fixture(code_fixture *fixture)
{
    tutti_code_free(&fixture->code);
    free(fixture->sources);
    free(fixture->blocks);
}

/* Adds the present workers' blocks in order, and any requested source, until they decode. Returns the error, or
 * infinity if they never decode. */
static double measure_decoding_error(const code_fixture *fixture, const bool *is_present)
{
    const tutti_code *code = &fixture->code;
    tutti_decoder decoder;
    assert_int_equal(tutti_decoder_init(&decoder, code, BLOCK_LENGTH, TUTTI_DEFAULT_TOLERANCE), TUTTI_OK);

    tutti_status status = TUTTI_INACCURATE;
    int next_block = 0;
    while (status && (decoder.requested_source >= 0 || next_block < tutti_code_get_block_count(code))) {
        int block = decoder.requested_source;
        if (block < 0) {
            block = next_block++;
            if (!is_present[block % code->worker_count]) continue;
        }

        const void *data = tutti_code_get_block(code, fixture->sources, fixture->blocks, BLOCK_LENGTH, block);
        tutti_decoder_add(&decoder, block, data);
        status = tutti_decoder_solve(&decoder);
    }

    double error = INFINITY;
    if (!status)
        error = compute_error(code->algebra, decoder.rows, fixture->sources, code->source_count * BLOCK_LENGTH);
    tutti_decoder_free(&decoder);
    return error;
}

/* Erases each cyclic range of `spare_worker_count` workers in turn. */
static void check_spare_workers(const char *name, tutti_element element, size_t row_count, int worker_count)
{
    code_fixture fixture = create_fixture(name, element, row_count, worker_count, 0);
    int spare_count = fixture.code.spare_worker_count;
    if (worker_count > 1 && fixture.code.encode) assert_true(spare_count >= 1);

    for (int first = 0; first < worker_count; first++) {
        bool is_present[TUTTI_MAX_WORKERS] = {};
        for (int i = spare_count; i < worker_count; i++) is_present[(first + i) % worker_count] = true;

        double error = measure_decoding_error(&fixture, is_present);
        if (isnan(error) || error >= 1e-10) fail_msg("%s on %d workers has an error of %g", name, worker_count, error);
    }
    free_fixture(&fixture);
}

static void every_code_decodes_without_its_spare_workers(void **)
{
    const int worker_counts[] = {1, 2, 3, 5, 12};
    for (const tutti_scheme *scheme = tutti_schemes; scheme < tutti_schemes + tutti_scheme_count; scheme++) {
        for (tutti_element element = TUTTI_REAL; element <= TUTTI_GF65536; element++) {
            if (scheme->build == tutti_build_walsh && element != TUTTI_GF65536) continue;
            for (int i = 0; i < TUTTI_COUNT(worker_counts); i++)
                check_spare_workers(scheme->name, element, i % 2 ? 7 : 400, worker_counts[i]);
        }
    }
}

static void mds_is_accurate_with_96_workers_and_30_percent_missing(void **)
{
    code_fixture fixture = create_fixture("mds", TUTTI_REAL, LARGE_DIMENSION, 96, 1.5);
    double max_error = 0;
    for (int trial = 0; trial < 200; trial++) {
        bool is_present[96];
        erase_workers(is_present, 96, trial);
        max_error = fmax(max_error, measure_decoding_error(&fixture, is_present));
    }

    print_message("mds, 96 workers, storage 1.5, 29 missing: worst relative error %.1e\n", max_error);
    assert_true(max_error < 1e-10);
    free_fixture(&fixture);
}

static void ill_conditioned_set_needs_another_block(void **)
{
    tutti_code code = {tutti_algebra_select(TUTTI_REAL), .worker_count = 4, .chunk_count = 1, .source_count = 2};
    assert_int_equal(tutti_build_mds(&code), TUTTI_OK);
    ((double *)code.generator)[2 * 2 + 1] = 1e-9; /* block 2 is now almost independent of source 1 */

    tutti_decoder decoder;
    assert_int_equal(tutti_decoder_init(&decoder, &code, 0, 1e-10), TUTTI_OK);
    tutti_decoder_add(&decoder, 0, nullptr);
    tutti_decoder_add(&decoder, 2, nullptr);
    assert_int_equal(tutti_decoder_solve(&decoder), TUTTI_INACCURATE);

    tutti_decoder_add(&decoder, 3, nullptr);
    assert_int_equal(tutti_decoder_solve(&decoder), TUTTI_OK);
    tutti_decoder_free(&decoder);
    tutti_code_free(&code);
}

static void walsh_decodes_from_every_set_of_the_threshold(void **)
{
    code_fixture fixture = create_fixture("walsh", TUTTI_GF65536, 7, 7, 2);
    for (unsigned set = 0; set < 1 << 7; set++) {
        bool is_present[7];
        for (int worker = 0; worker < 7; worker++) is_present[worker] = (set >> worker) & 1;
        bool has_enough_blocks = __builtin_popcount(set) * fixture.code.chunk_count >= fixture.code.source_count;
        assert_true(measure_decoding_error(&fixture, is_present) == (has_enough_blocks ? 0 : INFINITY));
    }
    free_fixture(&fixture);
}

static tutti_delay_sample simulate_code(const char *name, double storage)
{
    code_fixture fixture = create_fixture(name, TUTTI_REAL, LARGE_DIMENSION, 12, storage);
    tutti_delay_sample sample;
    double load = 12.0 / fixture.code.source_count;
    assert_int_equal(tutti_delay_simulate((tutti_delay_model){.rate = 1}, &fixture.code, load, 3000, &sample),
                     TUTTI_OK);

    print_message("%s, %d blocks: median overhead %.2f%%, delay %.2f\n", name, fixture.code.source_count,
                  100 * sample.overhead, sample.delay);
    free_fixture(&fixture);
    return sample;
}

static void fountain_codes_have_little_overhead(void **)
{
    double lt_overhead = simulate_code("lt", 4.0 / 3).overhead;
    assert_true(lt_overhead < 0.15);
    assert_true(simulate_code("raptor", 4.0 / 3).overhead < 0.01);
    assert_true(simulate_code("lt-feedback", 4.0 / 3).overhead <= lt_overhead / 2);
}

static void simulated_delays_match_their_closed_forms(void **)
{
    tutti_delay_model model = {.rate = 1};
    assert_true(fabs(tutti_delay_predict_order_statistic(model, 12, 12, 1) - 4.1032) < 1e-4);
    assert_true(fabs(tutti_delay_predict_partial_work(model, 4.0 / 3, 1) - log(3 * expm1(4.0 / 3))) < 1e-4);
    assert_true(fabs(simulate_code("none", 1).delay - 4.1032) < 0.08);
    assert_true(fabs(simulate_code("replicate", 2).delay - tutti_delay_predict_replication(model, 6, 2, 2)) < 0.04);
    assert_true(fabs(simulate_code("mds", 1.33).delay - 2.18) < 0.04);
    assert_true(fabs(simulate_code("steal", 1.33).delay - 3.77) < 0.08);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_code_decodes_without_its_spare_workers),
        cmocka_unit_test(mds_is_accurate_with_96_workers_and_30_percent_missing),
        cmocka_unit_test(ill_conditioned_set_needs_another_block),
        cmocka_unit_test(walsh_decodes_from_every_set_of_the_threshold),
        cmocka_unit_test(fountain_codes_have_little_overhead),
        cmocka_unit_test(simulated_delays_match_their_closed_forms),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
