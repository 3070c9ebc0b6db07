/* The sync of a selection table. It runs at the start of a blocking call that may wait for all ranks anyway, and
 * covers every class whose round has finished. Eager and non-blocking calls never wait, so their classes depend on the
 * syncs of other calls on the communicator. */
#pragma once

#include "autotune/selection_table.h"

typedef enum { TUTTI_SUM_OF_INTEGERS, TUTTI_MAX_OF_DOUBLES } tutti_sync_reduction;

/* `reduce` is an Allreduce in place, of `count` values of type uint64_t or double. It returns whether it succeeded. */
typedef struct {
    bool (*reduce)(void *context, void *values, int count, tutti_sync_reduction reduction);
    void *context;
    bool is_first_rank; /* holds on exactly one rank */
} tutti_sync_channel;

/* Collective, for a call of the class `trigger` for which tutti_call_class_is_sync_due holds. `block_sizes` has this
 * rank's blocks in that call if the class may aggregate them. Returns false if `channel` fails or memory runs out. */
[[nodiscard]] bool tutti_selection_sync(tutti_selection_table *table, tutti_call_class *trigger,
                                        const tutti_size_histogram *block_sizes, tutti_sync_channel channel);
