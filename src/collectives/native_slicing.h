/* Whether the native MPI applies a program's operation to whole vectors or to slices. MPI allows both, but
 * a program may rely on what its MPI does. */
#pragma once

#include "collectives/call.h"
#include "comm/comm_state.h"

/* Collective. Sets `*slicing` for `call`, a blocking Reduce or Allreduce of `bytes`, which exceed TUTTI_EAGER_BYTES.
 * All ranks must pass the same `is_commutative`.
 * The first call for each power of two makes a native call of that size to find out. Returns false if it fails. */
[[nodiscard]] bool tutti_native_get_slicing(tutti_comm_state *comm, const tutti_call *call, size_t bytes,
                                            bool is_commutative, tutti_slicing *slicing);

/* Returns what an earlier call has found, or TUTTI_SLICING_UNKNOWN. It does not communicate. */
tutti_slicing tutti_native_get_cached_slicing(tutti_comm_state *comm, const tutti_call *call, size_t bytes,
                                              bool is_commutative);
