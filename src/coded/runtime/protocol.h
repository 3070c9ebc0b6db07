/* The messages between the root and its workers. A worker stores numbered blocks of matrices in numbered slots, and
 * multiplies the blocks of one slot at a time, in ascending order. It is independent of the code. */
#pragma once

#include "coded/math/algebra.h"

#include <limits.h>
#include <tutti/functions.h>

/* Commands and replies are a header followed by data, counted in words. All other messages are empty. At shutdown the
 * root sends QUIT, each worker answers EXITED, and the root ends with ALL_EXITED or SOME_LOST. */
enum {
    TUTTI_TAG_COMMAND,
    TUTTI_TAG_QUIT,
    TUTTI_TAG_REPLY,
    TUTTI_TAG_NO_MEMORY,
    TUTTI_TAG_KEEPALIVE,
    TUTTI_TAG_EXITED,
    TUTTI_TAG_ALL_EXITED,
    TUTTI_TAG_SOME_LOST
};

constexpr size_t TUTTI_WORD_BYTES = 8;
constexpr size_t TUTTI_MAX_MESSAGE_WORDS = INT_MAX - 64; /* excludes the header */

/* How long the root or a worker waits for an unresponsive peer while the team is being freed. */
constexpr double TUTTI_SHUTDOWN_TIMEOUT_SECONDS = 1.5;

/* LEFT and RIGHT hold the operands of a matrix product, and are released by the next STOP. */
enum { TUTTI_SLOT_LEFT, TUTTI_SLOT_RIGHT, TUTTI_SLOT_FIRST_PERSISTENT };

typedef enum {
    /* These commands do not cancel the current multiplication. */
    TUTTI_COMMAND_HEARTBEAT,
    TUTTI_COMMAND_SKIP,    /* skip the blocks before `block` */
    TUTTI_COMMAND_INCLUDE, /* also multiply `block` */

    /* All later commands cancel it. */
    TUTTI_COMMAND_STORE,    /* data: `block_count` block numbers as longs, then `piece_bytes` at `offset` of each */
    TUTTI_COMMAND_MULTIPLY, /* the blocks before `block` by the `width` columns in the data, or by the right slot */
    TUTTI_COMMAND_STOP,
    TUTTI_COMMAND_UPDATE,  /* add `factor` u v'; data: u and v, of `width` columns */
    TUTTI_COMMAND_DROP,    /* free `block` */
    TUTTI_COMMAND_RELEASE, /* free `slot` */
    TUTTI_COMMAND_REDUCE,  /* decode the retained results with other workers; see shuffle/unified.h */
    TUTTI_COMMAND_ENCODE,  /* add one part of a sharded matrix to blocks; see sharded/encode.h */

    /* These go to functions/service.h. `product` is the id of the task or of the evaluation, and the data has
     * `piece_bytes`. */
    TUTTI_COMMAND_TASK,
    TUTTI_COMMAND_CANCEL,         /* cancel the task unless it has started; the worker responds in either case */
    TUTTI_COMMAND_LOAD_SHARD,     /* load shard `block` */
    TUTTI_COMMAND_EVALUATE,       /* evaluate the shards that the worker owns; data: the parameters */
    TUTTI_COMMAND_EVALUATE_SHARD, /* evaluate shard `block` with the same parameters */
} tutti_worker_command_kind;

typedef struct {
    tutti_worker_command_kind kind;
    bool is_transposed;   /* MULTIPLY: use the transposes of the blocks */
    bool retains_results; /* MULTIPLY: the worker retains the results, and its replies have no data */
    bool is_spare;        /* MULTIPLY: the reply is needed only if another worker is late */
    bool is_sparse;       /* STORE: the blocks are packed as in coded/math/sparse.h */
    long slot, product, block;
    tutti_element element;          /* STORE */
    uint64_t modulus;               /* STORE, for integers */
    size_t row_count, column_count; /* STORE: the shape of each block */
    size_t block_count, block_bytes, offset, piece_bytes;
    size_t width;
    double factor;                              /* UPDATE; in MULTIPLY, one block's fraction of the product's work */
    int owner;                                  /* LOAD_SHARD: the index of the worker that owns the shard */
    char function[TUTTI_MAX_FUNCTION_NAME + 1]; /* TASK and LOAD_SHARD */
} tutti_worker_command;

/* The header of a reply. A negative `product` marks a tutti_response. */
typedef struct {
    long product, block;
} tutti_reply;

typedef struct {
    int (*requested)(void); /* may be nullptr */
    double last_poll_time;
} tutti_interrupt;

/* Returns whether the current call should be aborted. Calls `requested` at most 20 times a second. */
bool tutti_interrupt_poll(tutti_interrupt *interrupt);

/* Call it after an unsuccessful poll. It yields the CPU at first, and later sleeps for a small fraction of the time
 * since `idle_since`. */
void tutti_back_off(double idle_since);

/* Executes commands until QUIT or an interrupt. Returns false if messages to or from the root remain incomplete. */
bool tutti_worker_run(tutti_team *team);

/* Call it after QUIT. Returns whether the root has abandoned some worker, or false if its notice times out. */
bool tutti_worker_receive_loss_notice(MPI_Comm comm);
