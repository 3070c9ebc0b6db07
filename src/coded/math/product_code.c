/* The product code (Lee, Suh and Ramchandran). Workers form a grid, with one MDS code on A along its columns and one on
 * B along its rows. The decoder completes any row or column that has enough results, until it has all of C. */
#include "coded/math/bilinear.h"
#include "coded/math/dense.h"
#include "coded/math/scheme.h"

#include <stdlib.h>
#include <string.h>

enum { COLUMN_CODE, ROW_CODE, LINE_CODE_COUNT }; /* indices into `line_codes` */

/* Returns the size of the smallest undecodable set of erasures, which is a rectangle. */
static int get_min_distance(tutti_split split, int row_count, int column_count)
{
    return (row_count - split.a + 1) * (column_count - split.b + 1);
}

/* Returns the row count of the grid with the largest minimum distance. */
static int select_row_count(tutti_split split, int worker_count)
{
    int best = split.a;
    for (int row_count = split.a; row_count * split.b <= worker_count; row_count++) {
        int distance = get_min_distance(split, row_count, worker_count / row_count);
        if (distance > get_min_distance(split, best, worker_count / best)) best = row_count;
    }
    return best;
}

int tutti_product_code_get_threshold(tutti_split split, int worker_count, int *used_count)
{
    int row_count = select_row_count(split, worker_count);
    int column_count = MAX(split.b, worker_count / row_count);
    *used_count = row_count * column_count;
    return *used_count - get_min_distance(split, row_count, column_count) + 1;
}

/* Each worker's result, as weights over the decoder's rows. The data itself is read only once, at the end. */
typedef struct {
    const tutti_decoder *decoder;
    size_t length; /* the number of the decoder's rows */
    void *weights, *scratch;
    bool *is_solved; /* for each worker */
} worker_grid;

static void *get_weights(const worker_grid *grid, int worker)
{
    return tutti_elements_get_address(grid->decoder->code->algebra, grid->weights, worker * grid->length);
}

/* Solves for the workers first, first + step, ... with the line's `code`, if enough of them are solved already. Returns
 * whether that solved any further worker. */
static bool complete_line(const worker_grid *grid, const tutti_code *code, int first, int step)
{
    tutti_decoder line;
    tutti_status status = tutti_decoder_init(&line, code, grid->length, grid->decoder->tolerance);
    for (int i = 0; !status && i < code->worker_count; i++) {
        int worker = first + i * step;
        if (grid->is_solved[worker]) tutti_decoder_add(&line, i, get_weights(grid, worker));
    }
    if (!status) status = tutti_decoder_solve(&line);
    if (!status) status = tutti_code_encode(code, line.rows, grid->scratch, grid->length);

    size_t bytes = grid->length * tutti_element_get_bytes(code->algebra.element);
    bool made_progress = false;
    for (int i = 0; !status && i < code->worker_count; i++) {
        int worker = first + i * step;
        if (grid->is_solved[worker]) continue;

        memcpy(get_weights(grid, worker), tutti_code_get_block(code, line.rows, grid->scratch, grid->length, i), bytes);
        grid->is_solved[worker] = true;
        made_progress = true;
    }
    tutti_decoder_free(&line);
    return made_progress;
}

/* Starts from the received results, and completes rows and columns until none makes progress. */
static void complete_grid(const worker_grid *grid)
{
    const tutti_code *code = grid->decoder->code;
    tutti_scalar one = tutti_scalar_from_sign(code->algebra, 1);
    for (int worker = 0; worker < code->worker_count; worker++) {
        int row = tutti_decoder_find_row(grid->decoder, worker);
        grid->is_solved[worker] = row >= 0;
        if (row >= 0) tutti_scalar_set(code->algebra, get_weights(grid, worker), row, one);
    }

    const tutti_code *column_code = &code->line_codes[COLUMN_CODE], *row_code = &code->line_codes[ROW_CODE];
    int height = column_code->worker_count, width = row_code->worker_count;
    bool made_progress = true;
    while (made_progress) {
        made_progress = false;
        for (int i = 0; i < height; i++) made_progress |= complete_line(grid, row_code, i * width, 1);
        for (int j = 0; j < width; j++) made_progress |= complete_line(grid, column_code, j, width);
    }
}

/* Copies the weights of the missing blocks of C to `scratch`. Returns false if one of them is unsolved. */
static bool gather_missing_weights(const worker_grid *grid)
{
    const tutti_code *code = grid->decoder->code, *row_code = &code->line_codes[ROW_CODE];
    size_t bytes = grid->length * tutti_element_get_bytes(code->algebra.element);
    char *destination = grid->scratch;
    for (int source = 0; source < code->source_count; source++) {
        int worker = source / row_code->source_count * row_code->worker_count + source % row_code->source_count;
        if (!grid->is_solved[worker]) return false;
        if (!grid->decoder->is_received[source]) destination = mempcpy(destination, get_weights(grid, worker), bytes);
    }
    return true;
}

static tutti_status decode_blocks(tutti_decoder *decoder)
{
    const tutti_code *code = decoder->code;
    size_t length = code->source_count + decoder->reply_count;
    worker_grid grid = {.decoder = decoder,
                        .length = length,
                        .weights = tutti_elements_allocate(code->algebra, code->worker_count, length),
                        .scratch = tutti_elements_allocate(code->algebra, code->worker_count, length),
                        .is_solved = tutti_allocate(code->worker_count, sizeof(bool))};

    tutti_status status = TUTTI_NO_MEMORY;
    if (grid.weights && grid.scratch && grid.is_solved) {
        complete_grid(&grid);
        status = gather_missing_weights(&grid) ? tutti_dense_combine(decoder, grid.scratch) : TUTTI_INACCURATE;
    }
    free(grid.weights);
    free(grid.scratch);
    free(grid.is_solved);

    /* The whole system may have full rank although no single line can be completed. */
    return status == TUTTI_INACCURATE ? tutti_dense_decode(decoder) : status;
}

static tutti_status build_line_code(tutti_code *line, tutti_algebra algebra, int worker_count, int source_count)
{
    *line =
        (tutti_code){.algebra = algebra, .worker_count = worker_count, .chunk_count = 1, .source_count = source_count};
    return tutti_build_mds(line);
}

tutti_status tutti_product_code_init(tutti_bilinear *code)
{
    tutti_code *product = &code->product;
    int worst_case_threshold = product->threshold;
    tutti_status status = tutti_dense_init(product, product->source_count);
    if (status) return status;

    product->is_mds = false;
    product->spare_worker_count = product->worker_count - worst_case_threshold;
    product->decode = decode_blocks;
    product->line_codes = tutti_allocate(LINE_CODE_COUNT, sizeof *product->line_codes);
    if (!product->line_codes) return TUTTI_NO_MEMORY;

    int height = select_row_count(code->split, code->worker_count);
    int width = product->worker_count / height;
    status = build_line_code(&product->line_codes[COLUMN_CODE], code->algebra, height, code->split.a);
    return status ? status : build_line_code(&product->line_codes[ROW_CODE], code->algebra, width, code->split.b);
}

void tutti_product_code_write_factors(const tutti_bilinear *code, int worker, tutti_factors factors)
{
    const tutti_code *line_codes = code->product.line_codes;
    int width = line_codes[ROW_CODE].worker_count;
    const void *row_factors = tutti_dense_get_row(&line_codes[COLUMN_CODE], worker / width);
    const void *column_factors = tutti_dense_get_row(&line_codes[ROW_CODE], worker % width);

    factors.left[0] = tutti_scalar_from_sign(code->algebra, 1);
    factors.right[0] = factors.left[0];
    for (int i = 0; i < code->split.a; i++) factors.row[i] = tutti_scalar_get(code->algebra, row_factors, i);
    for (int j = 0; j < code->split.b; j++) factors.column[j] = tutti_scalar_get(code->algebra, column_factors, j);
}
