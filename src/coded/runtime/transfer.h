/* Encodes the blocks of a distribution that have a target, and posts them piece by piece. */
#pragma once

#include "coded/runtime/distribution.h"

/* Posts the next strip of all those blocks, the next sparse block, or the commands for the next sharded part. */
[[nodiscard]] tutti_status tutti_transfer_post_next(tutti_distribution *self, tutti_error *error);

/* Returns the fraction of the migration that has been posted, from 0 to 1. */
double tutti_transfer_get_fraction(const tutti_distribution *self);

/* Returns the backlog that keeps a worker busy. The root should not queue more. */
size_t tutti_transfer_get_window_bytes(const tutti_distribution *self);

void tutti_transfer_free_strips(tutti_distribution *self);
