/* Codes for matrix products. A is split into a x p blocks and B into p x b. Each worker receives one weighted sum of
 * A's blocks and one of B's, and returns their product. */
#pragma once

#include "coded/math/code.h"

typedef struct {
    int a, p, b;
} tutti_split;

typedef struct tutti_bilinear tutti_bilinear;

/* One worker's weights: row[i] left[l] for the block (i, l) of A, and right[l] column[j] for the block (l, j) of B. */
typedef struct {
    tutti_scalar *row, *left, *right, *column;
} tutti_factors;

typedef struct {
    const char *name;
    const char *split_pattern; /* such as "a,1,b", where 1 marks a dimension that cannot be split */

    /* Returns the number of replies that decoding needs at worst. Sets `used_count` to the number of workers that the
     * code uses, or to its minimum if `worker_count` is too small. */
    int (*get_threshold)(tutti_split split, int worker_count, int *used_count);

    /* Initializes `code->product`. */
    tutti_status (*init)(tutti_bilinear *code);

    /* Writes the nonzero `factors` of `worker`. Also writes its row of the generator of `code->product`, unless that
     * row is just the outer product of the row and column factors. */
    void (*write_factors)(const tutti_bilinear *code, int worker, tutti_factors factors);
} tutti_product_scheme;

struct tutti_bilinear {
    /* Set by the caller. */
    const tutti_product_scheme *scheme;
    tutti_split split;
    tutti_algebra algebra;
    int worker_count;
    uint64_t radix;     /* for `packed` with p > 1: the prime whose p-th power is the modulus */
    bool is_bivariate;  /* for a layer: the rows and the inner dimension have one variable each */
    bool is_transposed; /* for a layer's backward product: the same workers, with those two variables swapped */

    /* Set by tutti_bilinear_build. The sources of `product` are the blocks of C, in row-major order. */
    tutti_code left, right, product;
};

/* Indices into tutti_product_schemes. */
enum {
    TUTTI_KHATRI_RAO,
    TUTTI_PRODUCT,
    TUTTI_POLYNOMIAL,
    TUTTI_MATDOT,
    TUTTI_POLYDOT,
    TUTTI_ENTANGLED,
    TUTTI_PACKED,
    TUTTI_UNCODED,
    TUTTI_PRODUCT_SCHEME_COUNT
};

extern const tutti_product_scheme tutti_product_schemes[TUTTI_PRODUCT_SCHEME_COUNT];

static inline bool tutti_product_scheme_is(const tutti_product_scheme *scheme, int index)
{
    return scheme == &tutti_product_schemes[index];
}

tutti_status tutti_product_scheme_find(const char *name, const tutti_product_scheme **scheme, tutti_error *error);

bool tutti_product_scheme_accepts_split(const tutti_product_scheme *scheme, tutti_split split);

/* Returns how many workers may fail to reply, or -1 if `worker_count` is too small even when all reply. */
int tutti_product_scheme_get_spare_count(const tutti_product_scheme *scheme, tutti_split split, int worker_count);

/* The caller frees `code` after a failure too. */
tutti_status tutti_bilinear_build(tutti_bilinear *code);
void tutti_bilinear_free(tutti_bilinear *code);

/* Members of tutti_product_schemes, defined in polynomial.c and product_code.c. */
void tutti_polynomial_write_factors(const tutti_bilinear *code, int worker, tutti_factors factors);
int tutti_product_code_get_threshold(tutti_split split, int worker_count, int *used_count);
tutti_status tutti_product_code_init(tutti_bilinear *code);
void tutti_product_code_write_factors(const tutti_bilinear *code, int worker, tutti_factors factors);
