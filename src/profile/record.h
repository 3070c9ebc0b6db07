/* Counting what this rank sends to each rank of the job. The counting is thread-safe. */
#pragma once

#include "profile/placement.h"

#include <stdio.h>

typedef struct {
    _Atomic uint64_t bytes, messages;
} tutti_peer_counters;

/* Indexed by rank in MPI_COMM_WORLD. Null unless recording. */
extern tutti_peer_counters *tutti_peer_traffic;

tutti_status tutti_record_begin(const tutti_context *world, tutti_error *error);
void tutti_record_end(void);

/* Returns what this rank has sent to other ranks, with `extra_bytes` for each message, or null if out of memory. The
 * caller frees the array. */
tutti_flow *tutti_record_get_flows(const tutti_context *world, double extra_bytes, int *count);

/* Writes the banner of a recording, and the comments up to the hosts. */
void tutti_record_write_header(const tutti_context *world, uint64_t total_bytes, FILE *out);

/* Collective over `comm`, a copy of the world. Rank 0 writes the recording atomically, and only it can get a failure.
 */
tutti_status tutti_record_write(const tutti_context *world, MPI_Comm comm, const char *path, tutti_error *error);
