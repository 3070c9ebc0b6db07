/* What a worker sends to the root about a function call, and the arithmetic on the terms of a sum. */
#pragma once

#include "coded/runtime/protocol.h"

#include <tutti/functions.h>

typedef enum {
    TUTTI_RESPONSE_STARTED, /* a task is about to run */
    TUTTI_RESPONSE_LOADED,  /* a shard */
    TUTTI_RESPONSE_RESULT,
} tutti_response_kind;

/* One allocation, for free(). The data follows it, padded to a word, and then a string: the layout of a term, or the
 * message of a failure. */
typedef struct tutti_response {
    tutti_reply reply; /* `product` is minus the slot that receives it, and `block` the index of a shard */
    tutti_response_kind kind;
    tutti_status status;
    long id;        /* of the task, or of the evaluation of a sum */
    double seconds; /* that the function took */
    size_t data_bytes, text_bytes;
    size_t real_count, integer_count, shard_count; /* of a term, which covers `shard_count` shards */
    tutti_matrix block;                            /* its shape only */
    bool is_term, is_block;
} tutti_response;

/* Returns nullptr without memory, or if it would not fit in a message. The data is not initialised. */
tutti_response *tutti_response_create(size_t data_bytes, const char *text);

/* Turns `result`, which may be nullptr, into a failure with the same data. Returns nullptr without memory. */
tutti_response *tutti_response_fail(tutti_response *result, tutti_status status, const char *message);

static inline void *tutti_response_get_data(const tutti_response *response)
{
    return (void *)(response + 1);
}

static inline char *tutti_response_get_text(const tutti_response *response)
{
    return (char *)tutti_response_get_data(response) + roundup(response->data_bytes, TUTTI_WORD_BYTES);
}

static inline size_t tutti_response_count_words(const tutti_response *response)
{
    size_t header_and_data = howmany(sizeof *response + response->data_bytes, TUTTI_WORD_BYTES);
    return header_and_data + howmany(response->text_bytes, TUTTI_WORD_BYTES);
}

/* Adds `term` to `*total`, which may be nullptr, and takes ownership of `term`. Fails if their layouts differ. */
[[nodiscard]] tutti_status tutti_term_accumulate(tutti_response **total, tutti_response *term, tutti_error *error);
