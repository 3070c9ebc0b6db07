/* The sizes, the code and the multicast load of the unified scheme. */
#include "coded/math/shuffle/unified.h"

#include "coded/math/dense.h"
#include "coded/math/scheme.h"
#include "coded/math/shuffle/subsets.h"
#include "util/assertion.h"

#include <math.h>
#include <stdlib.h>

int tutti_unified_get_copy_count(int worker_count, int reducer_count, double storage)
{
    return (int)fmin(reducer_count, fmax(0, storage * TUTTI_STORAGE_SLACK * reducer_count / worker_count));
}

tutti_status tutti_unified_init(tutti_unified *scheme, int worker_count, int reducer_count, double storage,
                                tutti_error *error)
{
    if (!reducer_count) reducer_count = MAX(1, worker_count - 1);
    if (reducer_count < 1 || reducer_count > worker_count)
        return tutti_fail(error, TUTTI_INVALID, "cannot wait for %d of %d workers; rank 0 is no worker", reducer_count,
                          worker_count);

    if (!storage) storage = (double)MIN(2, reducer_count) * worker_count / reducer_count;
    if (isnan(storage) || storage > TUTTI_MAX_STORAGE)
        return tutti_fail(error, TUTTI_LIMIT, "a storage of %g is past the limit of %g", storage, TUTTI_MAX_STORAGE);

    int copy_count = tutti_unified_get_copy_count(worker_count, reducer_count, storage);
    if (!copy_count)
        return tutti_fail(error, TUTTI_INVALID,
                          "a storage of %g is too little to wait for %d of %d workers; that takes %.3g", storage,
                          reducer_count, worker_count, (double)worker_count / reducer_count);

    int block_count = tutti_binomial(worker_count, copy_count);
    if (block_count > TUTTI_MAX_UNIFIED_BLOCKS)
        return tutti_fail(error, TUTTI_LIMIT,
                          "%d copies on %d workers need more groups than the limit of %d; lower the storage",
                          copy_count, worker_count, TUTTI_MAX_UNIFIED_BLOCKS);

    *scheme = (tutti_unified){.worker_count = worker_count,
                              .reducer_count = reducer_count,
                              .copy_count = copy_count,
                              .block_count = block_count,
                              .source_count = howmany(block_count * reducer_count, worker_count)};
    return TUTTI_OK;
}

tutti_status tutti_unified_build_code(const tutti_unified *scheme, tutti_algebra algebra, tutti_code *code)
{
    *code = (tutti_code){.algebra = algebra,
                         .worker_count = scheme->block_count,
                         .chunk_count = 1,
                         .source_count = scheme->source_count};
    return tutti_build_mds(code);
}

/* The parity blocks are auxiliary unknowns and every chunk is a copy, so that all owners get identical bits. */
static tutti_status encode_parity(const tutti_code *code, void *sources, void *, size_t length)
{
    const void *parity_rows = tutti_dense_get_row(code, code->source_count);
    tutti_matrix_view weights = tutti_matrix_view_create(parity_rows, code->auxiliary_count, code->source_count);
    void *parity = tutti_elements_get_address(code->algebra, sources, code->source_count * length);
    tutti_algebra_multiply(code->algebra, parity, length, weights,
                           tutti_matrix_view_create(sources, code->source_count, length));
    return TUTTI_OK;
}

/* Makes block i of the MDS code the next chunk of each worker in the i-th subset. */
static void assign_blocks(const tutti_unified *scheme, tutti_code *code)
{
    TUTTI_ASSERT(scheme->copy_count <= TUTTI_MAX_UNIFIED_COPIES);
    int next_chunks[TUTTI_MAX_WORKERS] = {};
    int owners[TUTTI_MAX_UNIFIED_COPIES];
    tutti_subset_init(owners, scheme->copy_count);

    for (int block = 0; block < scheme->block_count; block++) {
        for (int i = 0; i < scheme->copy_count; i++) {
            int worker = owners[i];
            code->source_of_block[next_chunks[worker] * code->worker_count + worker] = block;
            next_chunks[worker]++;
        }
        tutti_subset_advance(owners, scheme->copy_count, scheme->worker_count);
    }
}

tutti_status tutti_unified_build_worker_code(const tutti_unified *scheme, tutti_algebra algebra, tutti_code *code)
{
    tutti_status status = tutti_unified_build_code(scheme, algebra, code);
    if (status) return status;

    /* Keep only the generator of the MDS code. */
    free(code->source_of_block);
    int parity_count = scheme->block_count - scheme->source_count;
    *code = (tutti_code){.algebra = algebra,
                         .worker_count = scheme->worker_count,
                         .chunk_count = tutti_binomial(scheme->worker_count - 1, scheme->copy_count - 1),
                         .source_count = scheme->source_count,
                         .auxiliary_count = parity_count,
                         .spare_worker_count = scheme->worker_count - scheme->reducer_count,
                         .encode = parity_count > 0 ? encode_parity : nullptr,
                         .term_count = code->term_count,
                         .generator = code->generator};
    status = tutti_code_init(code, 0);
    if (status) return status;

    code->threshold = scheme->reducer_count * code->chunk_count;
    assign_blocks(scheme, code);
    return TUTTI_OK;
}

static double compute_log_binomial(int n, int k)
{
    if (k < 0 || k > n) return -INFINITY;
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1);
}

/* A block that j of the other reducers store costs 1/j, so the largest j goes first. For the last j, the reducers send
 * either the missing fraction uncoded or all such blocks coded, whichever is less. */
double tutti_unified_predict_load(int worker_count, int reducer_count, int copy_count)
{
    double load = 0;
    double missing = 1 - (double)copy_count / reducer_count;
    for (int j = copy_count; j >= 1; j--) {
        double log_fraction = compute_log_binomial(reducer_count - 1, j) +
                              compute_log_binomial(worker_count - reducer_count, copy_count - j) -
                              compute_log_binomial(worker_count, copy_count);
        double available = exp(log_fraction) * worker_count / reducer_count;
        if (available > missing) return load + fmin(missing, available / j);

        load += available / j;
        missing -= available;
    }
    return load;
}
