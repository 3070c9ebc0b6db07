/* Copies between a matrix and its blocks. */
#include "coded/math/grid.h"

#include <string.h>

tutti_grid tutti_grid_create(tutti_strided_matrix matrix, int row_block_count, int column_block_count)
{
    return (tutti_grid){.matrix = matrix,
                        .row_block_count = row_block_count,
                        .column_block_count = column_block_count,
                        .block_height = MAX(1, howmany(matrix.row_count, row_block_count)),
                        .block_width = MAX(1, howmany(matrix.column_count, column_block_count))};
}

tutti_submatrix tutti_grid_get_submatrix(const tutti_grid *grid, size_t block)
{
    size_t row = block / grid->column_block_count * grid->block_height;
    size_t column = block % grid->column_block_count * grid->block_width;
    if (row >= grid->matrix.row_count || column >= grid->matrix.column_count) return (tutti_submatrix){};

    return (tutti_submatrix){.first_row = row,
                             .row_count = MIN(grid->block_height, grid->matrix.row_count - row),
                             .first_column = column,
                             .column_count = MIN(grid->block_width, grid->matrix.column_count - column)};
}

void tutti_elements_widen(tutti_element element, void *scalars, const void *elements, size_t count)
{
    if (!tutti_element_is_single(element)) {
        memcpy(scalars, elements, count * tutti_element_get_bytes(element));
        return;
    }

    double *doubles = scalars;
    const float *singles = elements;
    for (size_t i = 0; i < count * tutti_element_get_part_count(element); i++) doubles[i] = singles[i];
}

void tutti_elements_narrow(tutti_element element, void *elements, const void *scalars, size_t count)
{
    if (!tutti_element_is_single(element)) {
        memcpy(elements, scalars, count * tutti_element_get_bytes(element));
        return;
    }

    float *singles = elements;
    const double *doubles = scalars;
    for (size_t i = 0; i < count * tutti_element_get_part_count(element); i++) singles[i] = (float)doubles[i];
}

void tutti_elements_add_scaled(tutti_element element, void *elements, tutti_scalar weight, const void *scalars,
                               size_t count)
{
    size_t part_count = count * tutti_element_get_part_count(element);
    if (!tutti_element_is_single(element)) {
        tutti_algebra_add_scaled(tutti_algebra_select(element), elements, weight, scalars, part_count);
        return;
    }

    float *singles = elements;
    const double *doubles = scalars;
    for (size_t i = 0; i < part_count; i++) singles[i] = (float)(singles[i] + weight.real * doubles[i]);
}

/* Elements that are consecutive in a block, and `step` apart in the matrix. */
typedef struct {
    tutti_element element;
    char *data;
    size_t count, step;
    double common_scale;
    const double *scales; /* a further scale for each element, or nullptr */
} element_run;

static element_run get_row_run(const tutti_grid *grid, size_t row, size_t column, size_t count)
{
    return (element_run){.element = grid->matrix.element,
                         .data = tutti_strided_get_address(grid->matrix, row, column),
                         .count = count,
                         .step = tutti_strided_get_column_step(grid->matrix),
                         .common_scale = grid->row_scales ? grid->row_scales[row] : 1,
                         .scales = grid->column_scales ? grid->column_scales + column : nullptr};
}

/* For a block of one column, which is faster as one run than as a run for each row. */
static element_run get_column_run(const tutti_grid *grid, tutti_submatrix submatrix)
{
    tutti_grid transposed = {.matrix = tutti_strided_transpose(grid->matrix),
                             .row_scales = grid->column_scales,
                             .column_scales = grid->row_scales};
    return get_row_run(&transposed, submatrix.first_column, submatrix.first_row, submatrix.row_count);
}

static void copy_elements(char *to, size_t to_step, const char *from, size_t from_step, size_t count, size_t bytes)
{
    if (to_step == 1 && from_step == 1) {
        memcpy(to, from, count * bytes);
        return;
    }

    for (size_t j = 0; j < count; j++) {
        if (bytes == sizeof(double)) /* with a constant size, the copy is one instruction */
            memcpy(to + j * to_step * bytes, from + j * from_step * bytes, sizeof(double));
        else
            memcpy(to + j * to_step * bytes, from + j * from_step * bytes, bytes);
    }
}

static void read_scaled(element_run run, double *restrict output)
{
    size_t part_count = tutti_element_get_part_count(run.element);
    double factor = run.common_scale ? 1 / run.common_scale : 0;
    if (run.step == 1 && !run.scales) {
        for (size_t i = 0; i < run.count * part_count; i++)
            output[i] = tutti_part_get(run.element, run.data, i) * factor;
        return;
    }

    for (size_t part = 0; part < part_count; part++) {
        for (size_t j = 0; j < run.count; j++) {
            double value = tutti_part_get(run.element, run.data, j * run.step * part_count + part) * factor;
            output[j * part_count + part] = run.scales ? value / MAX(run.scales[j], DBL_MIN) : value;
        }
    }
}

static void write_scaled(element_run run, const double *input)
{
    size_t part_count = tutti_element_get_part_count(run.element);
    for (size_t part = 0; part < part_count; part++) {
        for (size_t j = 0; j < run.count; j++) {
            double value = input[j * part_count + part] * run.common_scale * (run.scales ? run.scales[j] : 1);
            tutti_part_set(run.element, run.data, j * run.step * part_count + part, value);
        }
    }
}

static bool needs_conversion(tutti_element element, tutti_block_scaling scaling)
{
    return scaling == TUTTI_SCALED && !tutti_element_is_exact(element);
}

/* Returns the size of one element in a block. */
static size_t get_element_bytes(tutti_element element, tutti_block_scaling scaling)
{
    if (needs_conversion(element, scaling)) return tutti_element_get_part_count(element) * sizeof(double);
    return tutti_element_get_bytes(element);
}

/* Writes `width` elements to `output`: those of `run`, then zeros. */
static void read_run(element_run run, size_t width, tutti_block_scaling scaling, char *output)
{
    size_t bytes = get_element_bytes(run.element, scaling);
    if (run.count && needs_conversion(run.element, scaling))
        read_scaled(run, (double *)output);
    else if (run.count)
        copy_elements(output, 1, run.data, run.step, run.count, bytes);
    memset(output + run.count * bytes, 0, (width - run.count) * bytes);
}

static void write_run(element_run run, tutti_block_scaling scaling, const char *input)
{
    if (needs_conversion(run.element, scaling))
        write_scaled(run, (const double *)input);
    else
        copy_elements(run.data, run.step, input, 1, run.count, tutti_element_get_bytes(run.element));
}

void tutti_grid_gather(const tutti_grid *grid, size_t block, size_t offset, size_t count, tutti_block_scaling scaling,
                       void *output)
{
    tutti_submatrix submatrix = tutti_grid_get_submatrix(grid, block);
    if (grid->block_width == 1 && count == grid->block_height && submatrix.row_count) {
        read_run(get_column_run(grid, submatrix), count, scaling, output);
        return;
    }

    size_t bytes = get_element_bytes(grid->matrix.element, scaling);
    size_t copied_count = 0;
    while (copied_count < count) {
        size_t row = (offset + copied_count) / grid->block_width;
        size_t column = (offset + copied_count) % grid->block_width;
        size_t width = MIN(count - copied_count, grid->block_width - column);

        element_run run = {.element = grid->matrix.element}; /* empty in the padding */
        if (row < submatrix.row_count && column < submatrix.column_count)
            run = get_row_run(grid, submatrix.first_row + row, submatrix.first_column + column,
                              MIN(width, submatrix.column_count - column));
        read_run(run, width, scaling, (char *)output + copied_count * bytes);
        copied_count += width;
    }
}

void tutti_grid_scatter(const tutti_grid *grid, size_t block, tutti_block_scaling scaling, const void *input)
{
    tutti_submatrix submatrix = tutti_grid_get_submatrix(grid, block);
    if (grid->block_width == 1 && submatrix.row_count) {
        write_run(get_column_run(grid, submatrix), scaling, input);
        return;
    }

    size_t row_bytes = grid->block_width * get_element_bytes(grid->matrix.element, scaling);
    for (size_t row = 0; row < submatrix.row_count; row++) {
        element_run run = get_row_run(grid, submatrix.first_row + row, submatrix.first_column, submatrix.column_count);
        write_run(run, scaling, (const char *)input + row * row_bytes);
    }
}
