/* Selects the code, the split and the arithmetic of a matrix product. */
#pragma once

#include "coded/math/bilinear.h"

typedef struct {
    size_t row_count, inner_count, column_count;
    tutti_element element;
    uint64_t bound;    /* on the magnitudes of the entries of an integer product */
    bool has_negative; /* an integer operand has a negative entry */
    int worker_count;
    int straggler_count; /* 0 for the default, negative for none */
    const char *name;    /* of the code, or nullptr to select one */
    tutti_split split;   /* zeros to select one */
    bool is_layer;       /* the split must also serve the transposed product */
} tutti_product_request;

/* Sets the members of `code` that tutti_bilinear_build reads. If nothing fits, `error` suggests what would. */
tutti_status tutti_bilinear_choose(const tutti_product_request *request, tutti_bilinear *code, tutti_error *error);

/* Like tutti_bilinear_choose, for `live_count` of the request's workers. If the requested split or straggler count does
 * not fit on these, selects one that does. */
tutti_status tutti_bilinear_choose_among(const tutti_product_request *request, int live_count, tutti_bilinear *code,
                                         tutti_error *error);

/* Converts the `entries` of a decoded `packed` product into those of C. Does nothing for other codes. */
void tutti_bilinear_unpack(const tutti_bilinear *code, int64_t *entries, size_t count);
