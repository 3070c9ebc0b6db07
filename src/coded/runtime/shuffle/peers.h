/* The ranks of a shuffle, and where they are in the cluster. */
#pragma once

#include "comm/context.h"

/* The bytes that go up and down a node's link, or out of and into a rank. */
typedef uint64_t tutti_link_bytes[2];

typedef struct {
    MPI_Comm comm; /* a private copy, on which an error of MPI ends the job */
    int rank, rank_count;
    tutti_layout layout;
    tutti_link_bytes *loads; /* scratch for cost estimates: by route, each node and then each rank */
} tutti_peers;

/* Collective. If tutti does not know the cluster, the ranks are laid out on one host. Free it even if this fails. */
tutti_status tutti_peers_create(tutti_peers *peers, MPI_Comm comm, tutti_error *error);
void tutti_peers_free(tutti_peers *peers);

/* Returns the number of links between two ranks. */
int tutti_peers_get_distance(const tutti_peers *peers, int source_rank, int destination_rank);

/* Returns the bytes per second of the slowest link between two ranks. */
double tutti_peers_get_rate(const tutti_peers *peers, int source_rank, int destination_rank);

/* Collective. Fails unless all ranks pass the same `count` <= 8 values, which `description` names. */
tutti_status tutti_peers_check_equal(const tutti_peers *peers, const uint64_t *values, int count,
                                     const char *description, tutti_error *error);

/* The hash of data that only some ranks hold, and its complement. The other ranks pass zeros, so after MPI_BOR a bit is
 * set in both words only if two hashes differ. */
typedef struct {
    uint64_t ones, zeros;
} tutti_replica_hash;

static inline tutti_replica_hash tutti_replica_hash_create(uint64_t value)
{
    return (tutti_replica_hash){value, ~value};
}

/* Collective. Returns the index of the first hash that differs between ranks, or -1. Overwrites `hashes`. */
int tutti_peers_find_mismatch(const tutti_peers *peers, tutti_replica_hash *hashes, int count);
