/* An operand of a coded product: a dense matrix in a grid of blocks, or a sparse matrix in blocks of rows. */
#pragma once

#include "coded/math/grid.h"
#include "coded/math/norms.h"

/* A proxy for a left operand whose entries are in other processes. The rows of a product that must be recomputed from
 * them are marked first, and then computed in one call. */
typedef struct {
    bool *marked_rows;
    bool has_marks;

    /* Overwrites at least the marked rows of `y` with those of A x. */
    void (*compute)(void *context, tutti_strided_matrix x, tutti_strided_matrix y);
    void *context;
    double seconds;      /* estimated duration of `compute` */
    tutti_status status; /* of a failure to read the entries, which ends the product */
    tutti_error error;
} tutti_remote_rows;

typedef struct {
    tutti_grid grid; /* for a sparse or remote matrix, only the element and the shape are valid */
    tutti_norms norms;
    const tutti_sparse_matrix *sparse; /* or nullptr */
    size_t *first_rows;                /* sparse: the first row of each block, then the row count */
    tutti_remote_rows *remote;         /* or nullptr */
} tutti_matrix_operand;

/* Partitions `matrix` into blocks. They are scaled if `operand->norms`, measured along `axis`, has scales. */
static inline void tutti_operand_partition(tutti_matrix_operand *operand, tutti_strided_matrix matrix,
                                           tutti_matrix_axis axis, int row_block_count, int column_block_count)
{
    operand->grid = tutti_grid_create(matrix, row_block_count, column_block_count);
    if (axis == TUTTI_ROWS)
        operand->grid.row_scales = operand->norms.scales;
    else
        operand->grid.column_scales = operand->norms.scales;
}

static inline void tutti_operand_free(tutti_matrix_operand *operand)
{
    tutti_norms_free(&operand->norms);
    free(operand->first_rows);
    operand->first_rows = nullptr;
}
