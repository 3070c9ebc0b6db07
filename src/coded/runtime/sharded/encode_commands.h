/* The root's side of encoding a sharded matrix: it sends weights, and the workers load the entries. */
#pragma once

#include "coded/runtime/distribution.h"
#include "coded/runtime/sharded/source.h"

/* Posts the commands for part `offset` to the workers that are the target of some block, and advances `offset`. */
[[nodiscard]] tutti_status tutti_encode_post_part(tutti_distribution *distribution, tutti_error *error);
