/* The keys at which the ranks' ranges of a sample sort start. The input is cut into `stretch_count` stretches of equal
 * length, and one rank, whichever can, samples each. */
#pragma once

#include "coded/runtime/sort/record.h"

#include <mpi.h>

constexpr size_t TUTTI_STRETCH_SAMPLES = 8; /* at most, from each stretch */

typedef struct {
    tutti_record_format format;
    int rank_count;
    size_t stretch_count; /* a multiple of `rank_count`; 0 for one rank */
    size_t sample_bytes;
    char *samples; /* by rank, once they are chosen */
} tutti_splitters;

/* Local. Free them after a failure too. */
[[nodiscard]] tutti_status tutti_splitters_begin(tutti_splitters *splitters, tutti_record_format format, int rank_count,
                                                 tutti_error *error);

/* Sample `index` belongs to stretch `index / TUTTI_STRETCH_SAMPLES`. Only the record's key is read. */
void tutti_splitters_add_sample(const tutti_splitters *splitters, size_t index, tutti_record record);

/* Collective. `status` is that of this rank's sampling. */
[[nodiscard]] tutti_status tutti_splitters_choose(tutti_splitters *splitters, MPI_Comm comm, tutti_status status,
                                                  tutti_error *error);
void tutti_splitters_free(tutti_splitters *splitters);

/* Returns the rank whose key range contains `record`. */
int tutti_splitters_find_rank(const tutti_splitters *splitters, tutti_record record);
