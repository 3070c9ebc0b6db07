/* A matrix as a grid of equal row-major blocks, padded with zeros. */
#pragma once

#include "coded/math/strided.h"

typedef struct {
    tutti_strided_matrix matrix;
    size_t row_block_count, column_block_count; /* blocks are numbered in row-major order */
    size_t block_height, block_width;           /* at least 1 */
    const double *row_scales, *column_scales;   /* may be nullptr */
} tutti_grid;

/* The representation of a block. For exact elements the two are the same. */
typedef enum {
    TUTTI_PLAIN,  /* the matrix's own type */
    TUTTI_SCALED, /* what codes work on: each part as a double, divided by the scales of its row and column */
} tutti_block_scaling;

typedef struct {
    size_t first_row, row_count, first_column, column_count;
} tutti_submatrix;

tutti_grid tutti_grid_create(tutti_strided_matrix matrix, int row_block_count, int column_block_count);

/* Returns the number of scalars in a scaled block. */
static inline size_t tutti_grid_get_block_length(const tutti_grid *grid)
{
    return grid->block_height * grid->block_width * tutti_element_get_part_count(grid->matrix.element);
}

/* Returns the part of the matrix that `block` covers, which may be empty. */
tutti_submatrix tutti_grid_get_submatrix(const tutti_grid *grid, size_t block);

/* Copies `count` elements of `block`, from `offset` on, out of the matrix. */
void tutti_grid_gather(const tutti_grid *grid, size_t block, size_t offset, size_t count, tutti_block_scaling scaling,
                       void *output);

/* Copies a whole block into the matrix, which must be row-major. */
void tutti_grid_scatter(const tutti_grid *grid, size_t block, tutti_block_scaling scaling, const void *input);

/* Convert `count` elements between their own type and the scalars that codes work on, without scaling. */
void tutti_elements_widen(tutti_element element, void *scalars, const void *elements, size_t count);
void tutti_elements_narrow(tutti_element element, void *elements, const void *scalars, size_t count);

/* elements += weight scalars, for `count` elements. */
void tutti_elements_add_scaled(tutti_element element, void *elements, tutti_scalar weight, const void *scalars,
                               size_t count);
