/* A part of a sharded matrix: consecutive rows that a worker loads at once, from a file or by calling a function. */
#pragma once

#include "coded/math/strided.h"
#include "coded/runtime/functions/registry.h"

/* Sent to workers. The locator follows it, padded to a word: the path of the file, or the function's argument. */
typedef struct {
    size_t block_index;       /* of the file, or of the function's block */
    tutti_matrix block_shape; /* valid once `has_shape` is set */
    size_t row_in_block, row_count;
    size_t first_row;  /* in the whole matrix */
    uint64_t checksum; /* of the entries; valid once `has_checksum` is set */
    bool has_shape, has_checksum;
    char function[TUTTI_MAX_FUNCTION_NAME + 1]; /* empty for a file */
    size_t locator_bytes;
} tutti_source_part;

/* Where the data after a part and its locator starts. */
static inline const void *tutti_part_get_end(const tutti_source_part *part)
{
    return (const char *)(part + 1) + roundup(part->locator_bytes, TUTTI_WORD_BYTES);
}

/* For messages: the path, or the index of the block. */
tutti_error tutti_part_get_name(const tutti_source_part *part, const char *locator);

typedef struct {
    tutti_strided_matrix rows;
    uint64_t checksum;
    void *allocation; /* for free() */
} tutti_loaded_part;

/* Returns a failure, for free(), unless it sets `*loaded`. A part that differs from its shape or checksum is a failure.
 * If neither is set, memory is lacking. */
tutti_response *tutti_part_load(const tutti_source_part *part, const tutti_registry *registry,
                                tutti_loaded_part *loaded);

/* Reads the shape of the matrix in a .npy file. */
[[nodiscard]] tutti_status tutti_part_read_file_shape(const char *path, tutti_matrix *shape, tutti_error *error);
