/* Matrices and vectors in files: NumPy's .npy, and Matrix Market. */
#pragma once

#include "coded/math/algebra.h"

#include <stdio.h>

typedef struct {
    tutti_matrix matrix;        /* without data if the array is sparse */
    tutti_sparse_matrix sparse; /* zeros if it is dense */
    bool is_vector;             /* one-dimensional; stored as one column */
    void *mapping;              /* the read-only mapping of the file, if `matrix.data` points into it */
    size_t mapped_bytes;
} tutti_array;

typedef struct {
    FILE *file;
    const char *name;   /* for messages */
    bool is_galois;     /* the integers are elements of GF(2^16) */
    size_t max_bytes;   /* a larger matrix is refused */
    bool allows_sparse; /* a coordinate file is not converted to a dense matrix */
} tutti_array_source;

/* Detects the format from the content. float32 and complex types stay as they are, other floating-point types become
 * double, and integer types int64_t. Free the array after a failure too. */
tutti_status tutti_array_read(tutti_array *array, const tutti_array_source *source, tutti_error *error);

/* The same from the file `source.name`. */
tutti_status tutti_array_load(tutti_array *array, tutti_array_source source, tutti_error *error);
void tutti_array_free(tutti_array *array);

/* Fails if the extension of `path` names a format that tutti does not write. */
tutti_status tutti_array_check_output_path(const char *path, tutti_error *error);

/* Writes a dense array atomically: as Matrix Market if `path` ends in .mtx or .mm, and otherwise as .npy. */
tutti_status tutti_array_save(const tutti_array *array, const char *path, tutti_error *error);

/* Converts integers or floating-point elements to a floating-point type that is at least as wide. */
tutti_status tutti_array_promote(tutti_array *array, tutti_element element, tutti_error *error);

/* Returns the size of this host's physical memory. */
size_t tutti_array_get_max_bytes(void);

/* Allocates zeroed data for the shape and the element type in `array->matrix`. */
tutti_status tutti_array_allocate(tutti_array *array, const char *name, size_t max_bytes, tutti_error *error);

/* For the readers of both formats. The first sets the element type and allocates. The second checks the range. */
tutti_status tutti_array_allocate_for_source(tutti_array *array, const tutti_array_source *source,
                                             tutti_element element, tutti_error *error);
tutti_status tutti_array_set_integer(tutti_array *array, const tutti_array_source *source, size_t index, int64_t value,
                                     tutti_error *error);

tutti_status tutti_mtx_read(tutti_array *array, const tutti_array_source *source, tutti_error *error);
void tutti_mtx_write(const tutti_array *array, FILE *file);

tutti_status tutti_npy_read(tutti_array *array, const tutti_array_source *source, tutti_error *error);
void tutti_npy_write(const tutti_array *array, FILE *file);
