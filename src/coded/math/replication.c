/* The baselines, whose blocks are all copies of sources: no redundancy, replication and work stealing. */
#include "coded/math/scheme.h"

tutti_status tutti_build_none(tutti_code *code)
{
    tutti_code_set_threshold(code, code->source_count);
    return tutti_code_init(code, code->source_count);
}

/* Each worker stores one source. Workers beyond the last whole replica store further copies. */
tutti_status tutti_build_replicate(tutti_code *code)
{
    tutti_status status = tutti_code_init(code, 0);
    if (status) return status;

    for (int worker = 0; worker < code->worker_count; worker++)
        code->source_of_block[worker] = worker % code->source_count;
    code->spare_worker_count = code->worker_count / code->source_count - 1;
    return TUTTI_OK;
}

static bool is_received(const tutti_decoder *decoder, int block)
{
    return tutti_decoder_find_row(decoder, block) >= 0;
}

/* After its primary chunks, a worker processes those that other workers would reach last, each from a different victim,
 * and skips those already received. No data moves, so only stored copies can be stolen. */
tutti_status tutti_build_steal(tutti_code *code)
{
    tutti_status status = tutti_code_init(code, code->source_count);
    if (status) return status;

    int worker_count = code->worker_count;
    int primary_count = code->source_count / worker_count;
    for (int block = code->source_count; block < tutti_code_get_block_count(code); block++) {
        int steal_index = block / worker_count - primary_count;
        int victim = (block + 1 + steal_index % (worker_count - 1)) % worker_count;
        int victim_chunk = primary_count - 1 - steal_index % primary_count;
        code->source_of_block[block] = victim_chunk * worker_count + victim;
    }

    code->is_redundant = is_received;
    code->spare_worker_count = code->chunk_count >= 2 * primary_count ? 1 : 0;
    return TUTTI_OK;
}
