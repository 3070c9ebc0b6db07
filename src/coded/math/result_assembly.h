/* Assembles replies into a product C that meets its tolerance. A reply that is a plain copy of a block of C is stored
 * directly, and is as accurate as BLAS. Other blocks are decoded and refined, or computed locally from the operands. */
#pragma once

#include "coded/math/accuracy.h"
#include "coded/math/bilinear.h"
#include "coded/math/freivalds.h"

typedef struct {
    /* Set by the caller. */
    tutti_product product;
    const tutti_freivalds_check *check; /* nullptr for a sparse matrix, whose blocks are all copies */
    const tutti_bilinear *bilinear;     /* nullptr for an operator */
    bool has_plain_copies;              /* blocks that are copies were distributed as TUTTI_PLAIN */

    /* Zeroed by the caller. */
    tutti_grid result;
    tutti_decoder decoder;
    tutti_freivalds_reference reference;
    double noise_level;
    bool *is_stored;         /* for each source, whether it is final in C */
    bool *is_loaded;         /* for each source, whether it is in the decoder's rows */
    size_t recomputed_count; /* entries computed from the operands */
} tutti_assembly;

/* Sets only `result`, to the grid of C. */
void tutti_assembly_partition(tutti_assembly *assembly);

/* The caller frees `assembly` after a failure too. */
tutti_status tutti_assembly_begin(tutti_assembly *assembly);
void tutti_assembly_free(tutti_assembly *assembly);

/* Adds a worker's result for `block`. `data` has the element type of the operands. */
void tutti_assembly_add(tutti_assembly *assembly, int block, const void *data);

/* Computes `source` from the operands. */
tutti_status tutti_assembly_compute(tutti_assembly *assembly, int source);

/* Completes C if the received blocks decode with a safe gain. TUTTI_INACCURATE: more blocks are needed, or
 * `decoder.requested_source`. */
tutti_status tutti_assembly_attempt(tutti_assembly *assembly);

/* Completes C from the received blocks and the operands. TUTTI_INACCURATE: even the uncoded product fails its check. */
tutti_status tutti_assembly_finish(tutti_assembly *assembly);

/* Completes C from `sources`, which are scaled and contiguous, and were decoded elsewhere with `gain`. */
tutti_status tutti_assembly_adopt(tutti_assembly *assembly, const void *sources, double gain);
