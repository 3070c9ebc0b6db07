/* The dense and sparse operands of coded products. */
#ifndef TUTTI_MATRIX_H
#define TUTTI_MATRIX_H

#include <stddef.h>

typedef enum {
    TUTTI_REAL,          /* double */
    TUTTI_INTEGER,       /* int64_t; products are exact, or rejected if they could overflow */
    TUTTI_GF65536,       /* uint16_t, in the field GF(2^16) with the polynomial x^16 + x^5 + x^3 + x^2 + 1 */
    TUTTI_FLOAT,         /* float */
    TUTTI_COMPLEX,       /* double _Complex */
    TUTTI_FLOAT_COMPLEX, /* float _Complex */
} tutti_element;

/* Row-major and contiguous. At most INT_MAX rows and INT_MAX columns. */
typedef struct {
    tutti_element element;
    size_t rows, columns;
    void *data;
} tutti_matrix;

/* Compressed sparse rows (CSR), as in SciPy. Row i has the entries from row_starts[i] up to row_starts[i + 1], in any
 * order, and duplicate entries are summed. Indices count from 0. GF(2^16) is not supported. */
typedef struct {
    tutti_element element;
    size_t rows, columns;
    size_t entries;     /* the length of `column_indices` and of `values` */
    size_t index_bytes; /* 4 if both arrays of indices are int32_t, 8 if they are int64_t */
    void *row_starts;   /* rows + 1 offsets, the first of which is 0 */
    void *column_indices;
    void *values;
} tutti_sparse_matrix;

#endif
