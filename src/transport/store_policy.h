/* Choosing between ordinary and non-temporal stores for the copies into one reader's shared memory.
 *
 * An ordinary store must first take its cache line from the reader. If the two share no last-level cache, that can take
 * several times as long as writing to memory. If they do, the reader is faster after ordinary stores. Unbound ranks and
 * virtual CPUs move, so a trial repeatedly times one copy of each kind. */
#pragma once

#include "util/base.h"

/* Shorter copies use ordinary stores, since they would not hide the latency of memory. */
constexpr size_t TUTTI_MIN_POLICY_BYTES = 16 << 10;

/* Starts zeroed. */
typedef struct {
    int copy_index; /* since the start of the latest trial */
    bool prefers_nontemporal;
    bool has_lost_trial;     /* the preferred kind has lost the latest trial */
    double ordinary_seconds; /* per byte, in the latest trial */
} tutti_store_policy;

/* Both describe the next copy. */
bool tutti_store_policy_is_timing(const tutti_store_policy *policy);
bool tutti_store_policy_selects_nontemporal(const tutti_store_policy *policy);

/* Called after each copy. `seconds_per_byte` is ignored unless the copy was to be timed. */
void tutti_store_policy_count_copy(tutti_store_policy *policy, double seconds_per_byte);
