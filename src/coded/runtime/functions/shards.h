/* The shards of a sum: which workers hold each, and adding copies when workers are lost. A copy is never taken back,
 * so a worker that was only frozen is useful again at once. */
#pragma once

#include "coded/runtime/functions/client.h"

typedef struct {
    int worker;
    bool is_loaded;
    long requested_in; /* the id of the last evaluation that asked this worker for the shard */
} tutti_shard_copy;

typedef struct {
    tutti_queued_message *message; /* its TUTTI_COMMAND_LOAD_SHARD */
    tutti_shard_copy *copies;      /* the first is its owner's */
    size_t copy_count, copy_capacity;
    bool is_loaded;
    uint64_t checksum; /* of what `load` returned first */
} tutti_shard;

/* A worker owns consecutive shards, possibly none, and evaluates those without being asked. */
typedef struct {
    size_t first_owned, owned_count;
    size_t held_count, loading_count;
} tutti_shard_holder;

typedef struct {
    const tutti_client *client;
    tutti_shard *shards;
    size_t count;
    tutti_shard_holder *holders; /* by worker */
    int copy_count;              /* that each shard should have */
    double load_seconds;         /* that the first distribution took */
    tutti_response *failure;     /* the first of `load`, or a changed checksum; it is permanent */
} tutti_shard_table;

/* Set `client`, `count` and `copy_count` first. Returns once the shards are loaded, or `failure` is set. Free the table
 * after a failure too. */
[[nodiscard]] tutti_status tutti_shard_table_distribute(tutti_shard_table *table, const char *function,
                                                        const tutti_input *shards, tutti_error *error);
void tutti_shard_table_free(tutti_shard_table *table);

/* Takes ownership of a response of the kind TUTTI_RESPONSE_LOADED. */
void tutti_shard_table_confirm(tutti_shard_table *table, int worker, tutti_response *response);

/* Adds a copy of each shard that has no live one, or has had too few for longer than loading takes. */
void tutti_shard_table_repair(tutti_shard_table *table);

/* The fewest live copies that any shard has. */
int tutti_shard_table_count_copies(const tutti_shard_table *table);
