/* The table of codes for matrix-vector products, and the partitioning of a matrix for them. */
#pragma once

#include "coded/math/code.h"

constexpr double TUTTI_DEFAULT_TOLERANCE = 1e-10;
constexpr double TUTTI_SINGLE_TOLERANCE = 1e-3; /* the default in single precision */
constexpr double TUTTI_MAX_STORAGE = 8;
constexpr double TUTTI_STORAGE_SLACK = 1.005; /* so that a storage of 1.33 means 4/3 */

/* Completes a code whose algebra and counts of workers, chunks and sources are set. TUTTI_INACCURATE: it has too few
 * blocks to decode. */
typedef tutti_status tutti_code_builder(tutti_code *code);
tutti_code_builder tutti_build_mds, tutti_build_lt, tutti_build_raptor, tutti_build_lt_feedback, tutti_build_walsh,
    tutti_build_none, tutti_build_replicate, tutti_build_steal;

typedef enum {
    TUTTI_PARTITION_PLAIN,      /* one source for each worker */
    TUTTI_PARTITION_REPLICATED, /* one source for each group of workers */
    TUTTI_PARTITION_COARSE,     /* up to about 12 sources for each worker, plus redundant chunks */
    TUTTI_PARTITION_FINE,       /* about 1,000 sources in all, plus redundant chunks */
} tutti_partitioning;

typedef struct {
    const char *name;
    tutti_code_builder *build;
    tutti_partitioning partitioning;
    bool has_only_copies;
    double margin; /* surplus blocks, as a fraction of the sources, that should remain if one worker fails to reply */
} tutti_scheme;

extern const tutti_scheme tutti_schemes[];
extern const int tutti_scheme_count;

/* If `name` is nullptr, finds the default for `element`. */
tutti_status tutti_scheme_find(const char *name, tutti_element element, const tutti_scheme **scheme,
                               tutti_error *error);

/* Builds the code of `scheme` for `shape`, whose data is not read. `storage` is the total size on all workers divided
 * by the size of the matrix. Zero means 4/3, or more if that is needed to tolerate one straggler. */
tutti_status tutti_scheme_build(const tutti_scheme *scheme, const tutti_matrix *shape, int worker_count, double storage,
                                tutti_code *code, tutti_error *error);
