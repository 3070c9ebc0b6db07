/* A worker's side of encoding a sharded matrix: adding one part at a time to its coded blocks.
 *
 * A TUTTI_COMMAND_ENCODE has the fields of a STORE command, but its `offset` is the index of the part. Its data is, in
 * this order: a tutti_encode_request, `block_count` block numbers as longs, `block_count` rows of `source_count`
 * weights, `scale_count` doubles, and a tutti_source_part with its locator. */
#pragma once

#include "coded/runtime/sharded/part.h"
#include "coded/runtime/storage.h"

typedef struct {
    size_t source_count;
    size_t scale_count; /* one for each row of the operator in this part; none for integers */
    bool is_transposed; /* the part is columns of the operator */
    bool is_last;
} tutti_encode_request;

typedef struct {
    tutti_scalar value;
    bool is_plain; /* the block is an unscaled copy of the source */
} tutti_encode_weight;

/* Sets `*failure` to a response for the root, or to nullptr. Returns false without memory. */
[[nodiscard]] bool tutti_encode_part(tutti_storage *storage, const tutti_registry *registry,
                                     const tutti_worker_command *command, tutti_response **failure);
