/* The blocks that a worker stores. */
#pragma once

#include "coded/runtime/protocol.h"

typedef struct {
    long number;
    size_t row_count;
    char *data, *allocation; /* blocks that were added together share `allocation` */
    bool is_complete;
    bool is_pending; /* the current multiplication has yet to send its result */
} tutti_block;

typedef struct tutti_slot {
    struct tutti_slot *next;
    tutti_worker_command shape; /* the STORE command that created the slot */
    tutti_block *blocks;        /* in ascending order of `number` */
    size_t block_count, block_capacity;
    bool is_damaged; /* a part could not be encoded, so no block may become complete */
} tutti_slot;

typedef struct {
    tutti_slot *first;
} tutti_storage;

/* These two return nullptr if there is no match. */
tutti_slot *tutti_storage_find_slot(const tutti_storage *storage, long slot);
tutti_block *tutti_slot_find_block(const tutti_slot *slot, long block);

/* Allocates the blocks `numbers` for a STORE or ENCODE command, uninitialised. Returns false without memory. */
bool tutti_storage_add_blocks(tutti_storage *storage, const tutti_worker_command *command, const long *numbers);

/* Executes a STORE command. Returns false without memory. */
bool tutti_storage_store_pieces(tutti_storage *storage, const tutti_worker_command *command);

void tutti_storage_drop_block(tutti_storage *storage, long slot, long block);
void tutti_storage_release_slot(tutti_storage *storage, long slot);
