/* A coded operand on the workers: the owner of each block, the initial distribution, and the migration of the blocks of
 * lost workers. The root stores no coded blocks. It encodes them from the operand, a strip at a time, when needed. */
#pragma once

#include "coded/math/operand.h"
#include "coded/runtime/team.h"

constexpr int TUTTI_NO_WORKER = -1;

typedef struct {
    /* Set by the caller. */
    tutti_team *team;
    long slot;
    const tutti_code *code;
    const tutti_matrix_operand *operand;
    const int *plain_source; /* by block: at least 0 for a copy that is sent unscaled; nullptr if there is none */
    bool can_migrate;        /* the blocks of a lost worker are sent to other workers */
    const struct tutti_source *source; /* of a sharded operand, which the workers encode; otherwise nullptr */

    int *home;        /* maps a worker of the code to a worker of the team */
    int *owner;       /* by block: the worker that stores it, or TUTTI_NO_WORKER */
    int *target;      /* by block: the worker to which it is being sent, or TUTTI_NO_WORKER */
    int *first_block; /* by worker of the team: the lowest block that it owns, or -1 */
    int *next_block;  /* by block: the next block of the same owner, or -1 */
    bool *is_evicted; /* by worker of the team: it was lost, owns nothing, and has not responded since */

    bool has_displaced_blocks; /* some block's owner is not its home worker */
    bool is_migrating;         /* some block has a target */
    bool needs_rebalancing;    /* a worker was evicted or has recovered since the last migration was planned */
    size_t offset; /* of the next strip; the next block of a sparse matrix; the next part of a sharded one */
    void *source_strips, *block_strips;
    double store_seconds;   /* duration of the initial distribution */
    double product_seconds; /* duration of the last product */
} tutti_distribution;

/* Sends the blocks to the home workers of `reference` or, if that is nullptr, to the first live workers. After
 * `timeout_seconds`, it stops waiting for up to `max_late_count` workers, which catch up from their queues.
 * Free the distribution after a failure too. */
[[nodiscard]] tutti_status tutti_distribution_store(tutti_distribution *self, const tutti_distribution *reference,
                                                    int max_late_count, double timeout_seconds, tutti_error *error);

/* Removes all blocks from `worker`. */
void tutti_distribution_evict(tutti_distribution *self, int worker);

/* Evicts lost workers and readmits those that respond again. Eviction is delayed by `store_seconds`, so that a
 * migration never costs much more than waiting would have. */
void tutti_distribution_update_liveness(tutti_distribution *self);

/* Call it between products. Updates liveness, and migrates blocks for a fraction of `product_seconds`. */
[[nodiscard]] tutti_status tutti_distribution_repair(tutti_distribution *self, tutti_error *error);

/* Returns how many more workers may be lost in the worst case, if the result is decoded with `code`. */
int tutti_distribution_count_tolerated_losses(const tutti_distribution *self, const tutti_code *code);

/* As tutti_team_report_progress, but also fails once a worker cannot load a sharded operand. */
[[nodiscard]] tutti_status tutti_distribution_report_progress(const tutti_distribution *self, tutti_error *error);

/* Posts `message` to every worker that owns a block, and releases it. */
void tutti_distribution_broadcast(const tutti_distribution *self, tutti_queued_message *message);

/* Also releases the blocks on the workers. */
void tutti_distribution_free(tutti_distribution *self);
