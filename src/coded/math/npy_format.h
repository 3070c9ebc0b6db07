/* Reads NumPy's .npy format, versions 1 to 3: a magic string, a Python dictionary, then the raw elements. */
#pragma once

#include "coded/math/algebra.h"

#include <stdio.h>

#define TUTTI_NPY_MAGIC "\x93NUMPY"
constexpr char TUTTI_NPY_NATIVE_ORDER = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>';

typedef struct {
    char kind; /* f, c, i, u or b */
    size_t bytes;
    bool is_swapped; /* the byte order differs from this machine's */
    bool is_column_major;
} tutti_npy_type;

/* The caller sets `file`, and `name` for messages. */
typedef struct {
    FILE *file;
    const char *name;
    tutti_npy_type type;
    size_t row_count, column_count; /* a vector is one column */
    bool is_vector;
} tutti_npy_reader;

/* Leaves the file at the first element. Rejects a regular file that is shorter than its header declares. */
[[nodiscard]] tutti_status tutti_npy_read_header(tutti_npy_reader *reader, tutti_error *error);

/* Reads the next `count` elements as `element`, to every `step`-th element of `destination`. */
[[nodiscard]] tutti_status tutti_npy_read_elements(const tutti_npy_reader *reader, tutti_element element,
                                                   void *destination, size_t count, size_t step, tutti_error *error);

/* Preserves float32 and the complex types. Maps other floating-point types to double, and integers to int64_t. */
tutti_element tutti_npy_get_element(tutti_npy_type type);

/* Returns the letter of the dtype that holds `element`. */
char tutti_npy_get_kind(tutti_element element);

/* Returns whether the elements in the file need no conversion to `element`. */
bool tutti_npy_is_native(tutti_npy_type type, tutti_element element);

/* Stores `value`, from the file `name`, as int64_t or in GF(2^16). Rejects a value outside that field. */
[[nodiscard]] tutti_status tutti_elements_store_integer(tutti_element element, void *array, size_t index, int64_t value,
                                                        const char *name, tutti_error *error);
