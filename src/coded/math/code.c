/* The bookkeeping that all codes and decoders share: which blocks are copies, and which have been received. */
#include "coded/math/code.h"

#include "coded/math/fountain.h"
#include "util/assertion.h"

#include <stdlib.h>
#include <string.h>

tutti_status tutti_code_init(tutti_code *code, int copy_count)
{
    int block_count = tutti_code_get_block_count(code);
    code->threshold = code->source_count;
    code->source_of_block = tutti_allocate(block_count, sizeof *code->source_of_block);
    if (!code->source_of_block) return TUTTI_NO_MEMORY;

    for (int block = 0; block < block_count; block++) code->source_of_block[block] = block < copy_count ? block : -1;
    return TUTTI_OK;
}

void tutti_code_set_threshold(tutti_code *code, int threshold)
{
    code->threshold = threshold;
    code->is_mds = true;
    code->spare_worker_count = code->worker_count - howmany(threshold, code->chunk_count);
}

tutti_status tutti_code_encode(const tutti_code *code, void *sources, void *blocks, size_t length)
{
    return code->encode ? code->encode(code, sources, blocks, length) : TUTTI_OK;
}

const void *tutti_code_get_block(const tutti_code *code, const void *sources, const void *blocks, size_t length,
                                 int block)
{
    int source = code->source_of_block[block];
    if (source >= 0) return tutti_elements_get_address(code->algebra, sources, source * length);
    return tutti_elements_get_address(code->algebra, blocks, block * length);
}

void tutti_code_free(tutti_code *code)
{
    if (code->line_codes) {
        tutti_code_free(&code->line_codes[0]);
        tutti_code_free(&code->line_codes[1]);
    }

    free(code->line_codes);
    free(code->source_of_block);
    free(code->generator);
    tutti_fountain_graph_free(code->graph);
    *code = (tutti_code){};
}

tutti_status tutti_decoder_init(tutti_decoder *decoder, const tutti_code *code, size_t length, double tolerance)
{
    int block_count = tutti_code_get_block_count(code);
    int unknown_count = tutti_code_get_unknown_count(code);
    int max_reply_count = 0;
    for (int block = 0; block < block_count; block++) max_reply_count += code->source_of_block[block] < 0;

    *decoder = (tutti_decoder){
        .code = code,
        .length = length,
        .tolerance = tolerance,
        .rows = tutti_elements_allocate(code->algebra, unknown_count + max_reply_count, length),
        .is_received = tutti_allocate(unknown_count, sizeof(bool)),
        .block_of_reply = tutti_allocate(block_count, sizeof(int)),
        .reply_of_block = tutti_allocate(block_count, sizeof(int)),
        .requested_source = -1,
    };
    if (!decoder->rows || !decoder->is_received || !decoder->block_of_reply || !decoder->reply_of_block)
        return TUTTI_NO_MEMORY;

    for (int block = 0; block < block_count; block++) decoder->reply_of_block[block] = -1;
    return TUTTI_OK;
}

int tutti_decoder_find_row(const tutti_decoder *decoder, int block)
{
    const tutti_code *code = decoder->code;
    TUTTI_ASSERT(block >= 0 && block < tutti_code_get_block_count(code));

    int source = code->source_of_block[block];
    if (source >= 0) return decoder->is_received[source] ? source : -1;

    int reply = decoder->reply_of_block[block];
    return reply < 0 ? -1 : tutti_code_get_unknown_count(code) + reply;
}

void tutti_decoder_add_source(tutti_decoder *decoder, int source)
{
    if (!decoder->is_received[source]) decoder->received_source_count++;
    decoder->is_received[source] = true;
}

void tutti_decoder_add(tutti_decoder *decoder, int block, const void *data)
{
    if (tutti_decoder_find_row(decoder, block) >= 0) return;

    int source = decoder->code->source_of_block[block];
    if (source >= 0) {
        tutti_decoder_add_source(decoder, source);
    } else {
        decoder->reply_of_block[block] = decoder->reply_count;
        decoder->block_of_reply[decoder->reply_count] = block;
        decoder->reply_count++;
    }
    if (!data) return;

    size_t bytes = decoder->length * tutti_element_get_bytes(decoder->code->algebra.element);
    memcpy(tutti_decoder_get_row(decoder, tutti_decoder_find_row(decoder, block)), data, bytes);
}

tutti_status tutti_decoder_solve(tutti_decoder *decoder)
{
    const tutti_code *code = decoder->code;
    decoder->requested_source = -1;
    if (decoder->received_source_count == code->source_count) return TUTTI_OK;
    if (!code->decode || tutti_decoder_get_block_count(decoder) < code->threshold) return TUTTI_INACCURATE;
    return code->decode(decoder);
}

int tutti_decoder_find_next_chunk(const tutti_decoder *decoder, int worker, int chunk)
{
    const tutti_code *code = decoder->code;
    if (!code->is_redundant) return chunk;

    while (chunk < code->chunk_count && code->is_redundant(decoder, chunk * code->worker_count + worker)) chunk++;
    return chunk;
}

void tutti_decoder_free(tutti_decoder *decoder)
{
    free(decoder->rows);
    free(decoder->is_received);
    free(decoder->block_of_reply);
    free(decoder->reply_of_block);
    *decoder = (tutti_decoder){};
}
