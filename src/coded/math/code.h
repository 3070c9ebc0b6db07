/* The interface of all erasure codes. A code maps source blocks to coded blocks. A decoder accepts coded blocks in any
 * order, and reports when they suffice. A block is a row of elements, of any length. Coded block i is chunk
 * i / worker_count of worker i % worker_count, and each worker processes its chunks in order. */
#pragma once

#include "coded/math/algebra.h"

constexpr int TUTTI_MAX_WORKERS = 1024;
constexpr int TUTTI_NOISE_COLUMNS = 16; /* see accuracy.h */

typedef struct tutti_code tutti_code;
typedef struct tutti_decoder tutti_decoder;
typedef struct tutti_fountain_graph tutti_fountain_graph;

struct tutti_code {
    tutti_algebra algebra;
    int worker_count, chunk_count, source_count;
    int auxiliary_count;    /* further unknowns, which the encoder and the decoder store after the sources */
    int threshold;          /* fewer blocks never decode */
    bool is_mds;            /* maximum distance separable: any `threshold` blocks decode */
    int spare_worker_count; /* any set of this many workers may fail to reply */
    int *source_of_block;   /* for each block, the source of which it is a copy, or -1 */

    /* Writes the blocks that are not copies. nullptr if all blocks are copies. */
    tutti_status (*encode)(const tutti_code *code, void *sources, void *blocks, size_t length);
    tutti_status (*decode)(tutti_decoder *decoder);

    /* Optional feedback: returns whether `block` would add no information, so that its worker should skip it. */
    bool (*is_redundant)(const tutti_decoder *decoder, int block);

    int term_count;              /* dense codes: the sources, then interference terms that are not decoded */
    void *generator;             /* dense codes: block count x term_count */
    tutti_code *line_codes;      /* product codes: the code along a column of workers, then that along a row */
    tutti_fountain_graph *graph; /* fountain codes */
};

/* A reply is a received block that is not a copy of a source. */
struct tutti_decoder {
    const tutti_code *code;
    size_t length; /* of a block, in elements */
    double tolerance;
    void *rows;          /* the sources, the auxiliary unknowns, then the replies in order of arrival */
    bool *is_received;   /* for each source, whether a copy of it has arrived */
    int *block_of_reply; /* for each reply, its block */
    int *reply_of_block; /* for each block, its reply, or -1 */
    int received_source_count, reply_count;
    int requested_source; /* feedback: after a failed attempt, the source that would help most, or -1 */
};

static inline int tutti_code_get_block_count(const tutti_code *code)
{
    return code->worker_count * code->chunk_count;
}

static inline int tutti_code_get_unknown_count(const tutti_code *code)
{
    return code->source_count + code->auxiliary_count;
}

/* Initializes a code whose counts are set. The first `copy_count` blocks are the sources, and the threshold is
 * `source_count`. */
tutti_status tutti_code_init(tutti_code *code, int copy_count);

/* Marks the code as maximum distance separable with that threshold. */
void tutti_code_set_threshold(tutti_code *code, int threshold);

/* Writes the auxiliary unknowns after `sources`, which must have space for them, and the blocks that are not copies to
 * `blocks`. tutti_code_get_block then finds any block in one of the two arrays. */
tutti_status tutti_code_encode(const tutti_code *code, void *sources, void *blocks, size_t length);
const void *tutti_code_get_block(const tutti_code *code, const void *sources, const void *blocks, size_t length,
                                 int block);

/* `code` may be zeroed or partly built. */
void tutti_code_free(tutti_code *code);

/* If `length` is zero, the decoder only reports whether the blocks suffice. The caller frees it after a failure too. */
tutti_status tutti_decoder_init(tutti_decoder *decoder, const tutti_code *code, size_t length, double tolerance);

/* Marks `block` as received, and copies `data` into its row unless `data` is nullptr. */
void tutti_decoder_add(tutti_decoder *decoder, int block, const void *data);

/* Marks `source` as received, whether or not any block is a copy of it. The caller writes its row. */
void tutti_decoder_add_source(tutti_decoder *decoder, int source);

/* On success the first rows are the sources. TUTTI_INACCURATE: the received blocks are too few, or too ill conditioned
 * for the tolerance; add more and retry. */
tutti_status tutti_decoder_solve(tutti_decoder *decoder);
void tutti_decoder_free(tutti_decoder *decoder);

/* Returns the number of distinct blocks received. */
static inline int tutti_decoder_get_block_count(const tutti_decoder *decoder)
{
    return decoder->received_source_count + decoder->reply_count;
}

static inline void *tutti_decoder_get_row(const tutti_decoder *decoder, int row)
{
    return tutti_elements_get_address(decoder->code->algebra, decoder->rows, row * decoder->length);
}

/* Returns the row that holds `block`, or -1 if it has not been received. */
int tutti_decoder_find_row(const tutti_decoder *decoder, int block);

/* Returns the first chunk of `worker`, from `chunk` on, that is not redundant, or the chunk count. */
int tutti_decoder_find_next_chunk(const tutti_decoder *decoder, int worker, int chunk);
