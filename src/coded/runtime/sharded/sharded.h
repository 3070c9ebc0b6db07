/* What an operator needs in place of a matrix that the root does not hold: the norms and the check, which the workers
 * compute, and rows of a product that they recompute from the source. */
#pragma once

#include "coded/math/freivalds.h"
#include "coded/math/operand.h"
#include "coded/runtime/sharded/source.h"

typedef struct {
    tutti_team *team;
    const tutti_source *source;
    bool is_transposed; /* the operator is the transpose of the source */
    tutti_remote_rows remote;
    tutti_listener listener; /* for the failures of TUTTI_COMMAND_ENCODE */
    tutti_response *failure; /* the first of those; it is permanent */
} tutti_sharded;

/* Sets `operand->norms`, `operand->remote` and `check`. The operand's matrix is column-major if it is the transpose of
 * `source`. Free all three after a failure too. */
[[nodiscard]] tutti_status tutti_sharded_measure(tutti_sharded *sharded, tutti_team *team, const tutti_source *source,
                                                 tutti_matrix_operand *operand, tutti_freivalds_check *check,
                                                 tutti_error *error);

/* Call it before the workers encode the blocks of `slot`. */
void tutti_sharded_listen(tutti_sharded *sharded, long slot);

/* Returns the permanent failure, if there is one. */
[[nodiscard]] tutti_status tutti_sharded_check(const tutti_sharded *sharded, tutti_error *error);

/* After a call that returned `status`: publishes the details of a permanent failure, and forgets any other. */
void tutti_sharded_end_call(tutti_sharded *sharded, tutti_status status);

/* Like the previous one, it accepts a `sharded` that is all zeros. */
void tutti_sharded_free(tutti_sharded *sharded);
