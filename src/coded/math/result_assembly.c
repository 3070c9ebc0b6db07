/* Stores, decodes, refines and verifies the blocks of a product. */
#include "coded/math/result_assembly.h"

#include "coded/math/matmul_selection.h"
#include "coded/math/sparse.h"

#include <stdlib.h>
#include <string.h>

static bool is_exact(const tutti_assembly *assembly)
{
    return tutti_element_is_exact(assembly->product.c.element);
}

void tutti_assembly_partition(tutti_assembly *assembly)
{
    const tutti_grid *a = &assembly->product.a->grid, *b = &assembly->product.b->grid;
    assembly->result = tutti_grid_create(assembly->product.c, (int)a->row_block_count, (int)b->column_block_count);
    assembly->result.row_scales = a->row_scales;
    assembly->result.column_scales = b->column_scales;
}

/* Returns zero if no block's data ever reaches the decoder. */
static size_t get_decoder_length(const tutti_assembly *assembly)
{
    if (assembly->has_plain_copies && !assembly->product.code->decode) return 0;
    return tutti_grid_get_block_length(&assembly->result) + (is_exact(assembly) ? 0 : TUTTI_NOISE_COLUMNS);
}

tutti_status tutti_assembly_begin(tutti_assembly *assembly)
{
    const tutti_product *product = &assembly->product;
    const tutti_code *code = product->code;
    tutti_assembly_partition(assembly);
    assembly->noise_level = tutti_product_get_noise_level(product);

    /* The decoder assumes replies in double precision. */
    double tolerance = product->tolerance * DBL_EPSILON / tutti_element_get_epsilon(product->c.element);
    tutti_status status = tutti_decoder_init(&assembly->decoder, code, get_decoder_length(assembly), tolerance);
    assembly->is_stored = tutti_allocate(code->source_count, sizeof(bool));
    assembly->is_loaded = tutti_allocate(code->source_count, sizeof(bool));
    if (!assembly->is_stored || !assembly->is_loaded) return TUTTI_NO_MEMORY;
    if (status || !assembly->check) return status;

    const tutti_matrix_operand *b = product->b;
    return tutti_freivalds_reference_create(&assembly->reference, assembly->check, b->grid.matrix, &b->norms);
}

void tutti_assembly_free(tutti_assembly *assembly)
{
    tutti_decoder_free(&assembly->decoder);
    tutti_freivalds_reference_free(&assembly->reference);
    free(assembly->is_stored);
    free(assembly->is_loaded);
}

/* Returns the rows of C that block `source` of a sparse A yields. */
static tutti_strided_matrix get_sparse_result(const tutti_product *product, int source)
{
    const size_t *first_rows = product->a->first_rows;
    return tutti_strided_slice_rows(product->c, first_rows[source], first_rows[source + 1] - first_rows[source]);
}

static void store_plain_source(tutti_assembly *assembly, int source, const void *data)
{
    assembly->is_stored[source] = true;
    if (!assembly->product.a->sparse) {
        tutti_grid_scatter(&assembly->result, source, TUTTI_PLAIN, data);
        return;
    }

    tutti_strided_matrix rows = get_sparse_result(&assembly->product, source);
    memcpy(rows.data, data, rows.row_count * rows.column_count * tutti_element_get_bytes(rows.element));
}

void tutti_assembly_add(tutti_assembly *assembly, int block, const void *data)
{
    tutti_decoder *decoder = &assembly->decoder;
    if (tutti_decoder_find_row(decoder, block) >= 0) return;

    tutti_decoder_add(decoder, block, nullptr);
    int source = decoder->code->source_of_block[block];
    if (source >= 0 && assembly->has_plain_copies) {
        store_plain_source(assembly, source, data);
        return;
    }

    int row = tutti_decoder_find_row(decoder, block);
    size_t element_count = assembly->result.block_height * assembly->result.block_width;
    tutti_elements_widen(assembly->product.c.element, tutti_decoder_get_row(decoder, row), data, element_count);
    if (!is_exact(assembly)) tutti_noise_add(decoder, row, block, assembly->noise_level);
    if (source >= 0) assembly->is_loaded[source] = true;
}

static tutti_status compute_sparse_source(tutti_assembly *assembly, int source)
{
    const tutti_matrix_operand *a = assembly->product.a;
    tutti_strided_matrix rows = get_sparse_result(&assembly->product, source);
    size_t first_row = a->first_rows[source];
    void *packed = tutti_allocate_large(tutti_sparse_get_packed_bytes(a->sparse, first_row, rows.row_count));
    if (!packed) return TUTTI_NO_MEMORY;

    tutti_sparse_pack(a->sparse, first_row, rows.row_count, packed);
    tutti_sparse_multiply(packed, rows.row_count, 0, assembly->product.b->grid.matrix, rows);
    assembly->recomputed_count += rows.row_count * rows.column_count;
    free(packed);
    return TUTTI_OK;
}

tutti_status tutti_assembly_compute(tutti_assembly *assembly, int source)
{
    assembly->is_stored[source] = true;
    tutti_decoder_add_source(&assembly->decoder, source);
    if (assembly->product.a->sparse) return compute_sparse_source(assembly, source);

    tutti_submatrix submatrix = tutti_grid_get_submatrix(&assembly->result, source);
    tutti_product_compute(&assembly->product, submatrix);
    assembly->recomputed_count += submatrix.row_count * submatrix.column_count;
    return TUTTI_OK;
}

/* Copies the sources that are only in C to the decoder's rows. */
static void load_stored_sources(tutti_assembly *assembly)
{
    tutti_decoder *decoder = &assembly->decoder;
    size_t element_count = assembly->result.block_height * assembly->result.block_width;
    for (int source = 0; source < decoder->code->source_count; source++) {
        if (!assembly->is_stored[source] || assembly->is_loaded[source]) continue;

        void *row = tutti_decoder_get_row(decoder, source);
        tutti_grid_gather(&assembly->result, source, 0, element_count, TUTTI_SCALED, row);
        if (!is_exact(assembly)) tutti_noise_add(decoder, source, -1, assembly->noise_level);
        assembly->is_loaded[source] = true;
    }
}

/* Loads the stored sources only if the decoder is going to read them. */
static tutti_status decode_sources(tutti_assembly *assembly)
{
    tutti_decoder *decoder = &assembly->decoder;
    const tutti_code *code = decoder->code;
    bool has_missing_sources = decoder->received_source_count < code->source_count;
    if (code->decode && has_missing_sources && tutti_decoder_get_block_count(decoder) >= code->threshold)
        load_stored_sources(assembly);
    return tutti_decoder_solve(decoder);
}

/* Writes a source that was decoded with `gain` to C, then refines or unpacks its entries. */
static void write_scaled_source(tutti_assembly *assembly, int source, const void *data, double gain)
{
    tutti_submatrix submatrix = tutti_grid_get_submatrix(&assembly->result, source);
    tutti_grid_scatter(&assembly->result, source, TUTTI_SCALED, data);
    if (!is_exact(assembly)) {
        assembly->recomputed_count += tutti_product_refine(&assembly->product, submatrix, gain);
        return;
    }

    if (!assembly->bilinear) return;
    for (size_t i = 0; i < submatrix.row_count; i++) {
        int64_t *row = tutti_strided_get_address(assembly->product.c, submatrix.first_row + i, submatrix.first_column);
        tutti_bilinear_unpack(assembly->bilinear, row, submatrix.column_count);
    }
}

static double get_gain(const tutti_assembly *assembly, int source)
{
    if (is_exact(assembly) || assembly->decoder.is_received[source]) return 1;
    return tutti_noise_get_gain(&assembly->decoder, source, assembly->noise_level);
}

static void write_decoded_source(tutti_assembly *assembly, int source)
{
    write_scaled_source(assembly, source, tutti_decoder_get_row(&assembly->decoder, source),
                        get_gain(assembly, source));
}

static bool is_finite(tutti_strided_matrix c)
{
    tutti_norms norms;
    tutti_status status = tutti_norms_measure(&norms, c, TUTTI_COLUMNS, false, "", nullptr);
    tutti_norms_free(&norms);
    return status == TUTTI_OK;
}

static tutti_status verify_result(const tutti_assembly *assembly)
{
    const tutti_product *product = &assembly->product;
    bool is_valid;
    if (assembly->check)
        is_valid = tutti_freivalds_reference_matches(&assembly->reference, product->c, product->tolerance);
    else
        is_valid = is_exact(assembly) || is_finite(product->c);
    return is_valid ? TUTTI_OK : TUTTI_INACCURATE;
}

static bool has_marked_rows(const tutti_assembly *assembly)
{
    const tutti_remote_rows *remote = assembly->product.a->remote;
    return remote && remote->has_marks;
}

static void clear_marked_rows(const tutti_assembly *assembly)
{
    tutti_remote_rows *remote = assembly->product.a->remote;
    memset(remote->marked_rows, false, assembly->product.c.row_count);
    remote->has_marks = false;
}

/* Computes the marked rows of a remote A, if any, and verifies C. */
static tutti_status complete_and_verify(const tutti_assembly *assembly)
{
    const tutti_product *product = &assembly->product;
    tutti_remote_rows *remote = product->a->remote;
    if (has_marked_rows(assembly)) {
        if (!remote->status) remote->compute(remote->context, product->b->grid.matrix, product->c);
        clear_marked_rows(assembly);
    }

    if (remote && remote->status) return remote->status;
    return verify_result(assembly);
}

tutti_status tutti_assembly_attempt(tutti_assembly *assembly)
{
    tutti_status status = decode_sources(assembly);
    if (status) return status;

    int source_count = assembly->product.code->source_count;
    double max_gain = fmax(1, tutti_product_get_max_safe_gain(&assembly->product));
    for (int source = 0; source < source_count; source++)
        if (get_gain(assembly, source) > max_gain) return TUTTI_INACCURATE;

    for (int source = 0; source < source_count; source++)
        if (!assembly->is_stored[source]) write_decoded_source(assembly, source);
    if (!has_marked_rows(assembly)) return verify_result(assembly);

    /* Plain copies may still arrive, which is cheaper than loading the remote rows. */
    clear_marked_rows(assembly);
    assembly->recomputed_count = 0;
    return TUTTI_INACCURATE;
}

/* If C fails the check, recomputes all decoded sources from the operands and checks again. */
static tutti_status verify_or_recompute(tutti_assembly *assembly)
{
    tutti_status status = complete_and_verify(assembly);
    if (status != TUTTI_INACCURATE) return status;

    for (int source = 0; source < assembly->product.code->source_count; source++) {
        if (assembly->is_stored[source]) continue;

        status = tutti_assembly_compute(assembly, source);
        if (status) return status;
    }
    return complete_and_verify(assembly);
}

tutti_status tutti_assembly_finish(tutti_assembly *assembly)
{
    tutti_status status = decode_sources(assembly);
    if (status == TUTTI_NO_MEMORY) return status;

    bool is_decoded = status == TUTTI_OK;
    for (int source = 0; source < assembly->product.code->source_count; source++) {
        if (assembly->is_stored[source]) continue;

        if (is_decoded || assembly->decoder.is_received[source]) {
            write_decoded_source(assembly, source);
        } else {
            status = tutti_assembly_compute(assembly, source);
            if (status) return status;
        }
    }
    return verify_or_recompute(assembly);
}

tutti_status tutti_assembly_adopt(tutti_assembly *assembly, const void *sources, double gain)
{
    const tutti_code *code = assembly->product.code;
    size_t length = tutti_grid_get_block_length(&assembly->result);
    for (int source = 0; source < code->source_count; source++) {
        const void *data = tutti_elements_get_address(code->algebra, sources, source * length);
        write_scaled_source(assembly, source, data, gain);
    }
    return verify_or_recompute(assembly);
}
