/* Copying with stores that bypass the caches, which saves reading the destination of a buffer that would not stay
 * cached. */
#pragma once

#include "util/base.h"

/* Whether a buffer of `bytes` exceeds one rank's share of the last-level cache. */
bool tutti_exceeds_cache_share(size_t bytes, int host_rank_count);

void tutti_copy_nontemporal(char *destination, const char *source, size_t bytes);
