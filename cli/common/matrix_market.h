/* Reading Matrix Market files as a stream: the header, then one entry at a time, in constant memory. */
#pragma once

#include "util/base.h"

#include <stdio.h>

typedef enum { TUTTI_MARKET_REAL, TUTTI_MARKET_INTEGER, TUTTI_MARKET_PATTERN, TUTTI_MARKET_COMPLEX } tutti_market_field;

typedef struct {
    size_t row, column; /* zero-based, and inside the matrix */
    double real;        /* finite; 1 in a pattern file */
    int64_t integer;    /* the exact value, in an integer or pattern file */
    double imaginary;   /* finite; 0 unless the field is complex */
} tutti_market_entry;

typedef struct {
    size_t row_count, column_count; /* at most INT_MAX */
    size_t entry_count;             /* that the file lists; for a regular file, checked against the file's size */
    tutti_market_field field;
    bool is_coordinate;
    int symmetry; /* 0 for general, 1 for symmetric, -1 for skew-symmetric */

    /* Private state of the reader. */
    FILE *file;
    const char *name;
    size_t line_number, read_count;
    bool accepts_complex, is_hermitian;
    bool is_transpose_pending; /* the next entry to return is the transpose of `last_entry` */
    tutti_market_entry last_entry;
    char text[4096];
} tutti_matrix_market_reader;

/* Reads the header, and rejects complex matrices. The caller keeps ownership of `file`. Error messages use `name`. */
tutti_status tutti_market_open(tutti_matrix_market_reader *reader, FILE *file, const char *name, tutti_error *error);

/* Like tutti_market_open, but also accepts complex matrices. */
tutti_status tutti_market_open_any(tutti_matrix_market_reader *reader, FILE *file, const char *name,
                                   tutti_error *error);

/* Reads the next entry. Returns false on failure and at the end of the file, where `*status` is TUTTI_OK.
 * In a symmetric file, each off-diagonal entry is followed by its transpose. A coordinate file may list a position
 * more than once; the caller adds those values. */
bool tutti_market_read_entry(tutti_matrix_market_reader *reader, tutti_market_entry *entry, tutti_status *status,
                             tutti_error *error);
