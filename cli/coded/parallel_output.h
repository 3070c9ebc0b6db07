/* One output file that all ranks write atomically, with their shares in rank order. */
#pragma once

#include "util/atomic_file.h"

constexpr size_t TUTTI_OUTPUT_BLOCK_BYTES = 512 * TUTTI_KIB;

typedef struct {
    const char *name;
    tutti_output root_output; /* on rank 0 */
    FILE *file;               /* may be nullptr on other ranks if `is_relayed` */
    bool is_relayed; /* all shares go through rank 0: for a pipe, a device, NFS, or a disk that is not shared */
} tutti_parallel_output;

/* Copies up to TUTTI_OUTPUT_BLOCK_BYTES of this rank's share to `block`. Returns their count, or 0 at the end. */
typedef size_t tutti_block_read_function(void *context, char *block);

/* All three are collective, and give all ranks the same status. Close the output even if opening it failed. */
tutti_status tutti_parallel_output_open(tutti_parallel_output *output, const char *path, size_t total_bytes,
                                        tutti_error *error);
tutti_status tutti_parallel_output_write(tutti_parallel_output *output, size_t local_bytes,
                                         tutti_block_read_function *read_block, void *context, tutti_error *error);
tutti_status tutti_parallel_output_close(tutti_parallel_output *output, tutti_status status, tutti_error *error);
