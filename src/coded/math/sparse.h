/* Sparse matrices in CSR format: validation, partitioning into blocks of rows, and products of those blocks. */
#pragma once

#include "coded/math/norms.h"

/* Rejects decreasing row starts, indices out of range, NaN and infinity. Sets the integer members of `norms`. */
tutti_status tutti_sparse_check(const tutti_sparse_matrix *a, tutti_norms *norms, tutti_error *error);

/* Frees a result of tutti_sparse_compress or tutti_sparse_transpose. Call it after their failure too. */
void tutti_sparse_free(tutti_sparse_matrix *a);

/* Converts coordinate format to CSR. The element, shape and entry count of `a` must be set. */
tutti_status tutti_sparse_compress(tutti_sparse_matrix *a, const int32_t *rows, const int32_t *columns,
                                   const void *values);

tutti_status tutti_sparse_transpose(const tutti_sparse_matrix *a, tutti_sparse_matrix *transposed);

/* Returns the first rows of `block_count` blocks of about equal work, then the row count. The caller frees the array,
 * which is nullptr on failure. */
size_t *tutti_sparse_partition(const tutti_sparse_matrix *a, int block_count);

/* A packed block is one buffer: its row starts as int64_t, its values, then its column indices as int32_t. */
size_t tutti_sparse_get_packed_bytes(const tutti_sparse_matrix *a, size_t first_row, size_t row_count);
void tutti_sparse_pack(const tutti_sparse_matrix *a, size_t first_row, size_t row_count, void *packed);

/* Overwrites `y` with the rows from `first_row` on of `packed`, a block of `row_count` rows, times `x`. `x` and `y` are
 * contiguous. */
void tutti_sparse_multiply(const void *packed, size_t row_count, size_t first_row, tutti_strided_matrix x,
                           tutti_strided_matrix y);
