/* Mapping one segment of /dev/shm in all ranks of a host. */
#pragma once

#include "util/base.h"

#include <mpi.h>

typedef struct {
    void *memory; /* zeroed; nullptr if the rank is alone on its host */
    size_t bytes;
    uint64_t token; /* random, odd, and equal on all ranks of the host */
} tutti_shm_mapping;

/* Collective over `host_comm`. Each rank contributes `part_bytes`, a whole number of pages, which are backed at once so
 * that an access cannot raise SIGBUS. Returns whether this rank succeeded. No rank may use the memory before all have.
 */
[[nodiscard]] bool tutti_shm_segment_map(tutti_shm_mapping *mapping, MPI_Comm host_comm, size_t part_bytes);

/* Maps the pages of a range of the segment, if the kernel can, so that the first calls take no page faults. */
void tutti_shm_segment_prefault(void *address, size_t bytes);

void tutti_shm_segment_unmap(tutti_shm_mapping *mapping);
