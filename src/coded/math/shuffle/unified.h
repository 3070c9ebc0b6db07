/* The unified scheme of Li, Maddah-Ali and Avestimehr, for a matrix times many vectors. An MDS code turns the matrix
 * into one block for each set of r workers, which all store it. The first q of K workers to multiply their blocks
 * become the reducers. They divide the vectors, and each fetches from the others the blocks that decode its part. */
#pragma once

#include "coded/math/code.h"

constexpr int TUTTI_MAX_UNIFIED_BLOCKS = 2048; /* every reducer solves a system of up to this order */
constexpr int TUTTI_MAX_UNIFIED_COPIES = 8;    /* follows from TUTTI_MAX_STORAGE */

typedef struct {
    int worker_count, reducer_count, copy_count; /* K, q and r */
    int block_count, source_count;               /* of the MDS code; any q workers store at least `source_count` */
} tutti_unified;

/* Returns r for `storage`, the total size on all workers divided by the size of the matrix. Returns zero if
 * `reducer_count` workers store too little to decode. */
int tutti_unified_get_copy_count(int worker_count, int reducer_count, double storage);

/* If `reducer_count` is zero, all workers but one reduce. If `storage` is zero, it is what two copies need. */
tutti_status tutti_unified_init(tutti_unified *scheme, int worker_count, int reducer_count, double storage,
                                tutti_error *error);

/* Builds the MDS code, whose `worker_count` is the block count. The caller frees `code` after a failure too. */
tutti_status tutti_unified_build_code(const tutti_unified *scheme, tutti_algebra algebra, tutti_code *code);

/* Builds the same code as it is distributed: a worker's chunks are its blocks, in order. It can only encode. */
tutti_status tutti_unified_build_worker_code(const tutti_unified *scheme, tutti_algebra algebra, tutti_code *code);

/* Returns the published multicast load, in whole products. Without coding it would be 1 - r/q. */
double tutti_unified_predict_load(int worker_count, int reducer_count, int copy_count);
