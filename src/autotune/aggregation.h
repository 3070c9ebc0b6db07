/* Choosing whether an Alltoallv's short blocks travel together, in slots of one size. */
#pragma once

#include "autotune/choice_cache.h"

constexpr size_t TUTTI_MIN_SLOT_BYTES = 16;
constexpr int TUTTI_SLOT_SIZE_COUNT = 8;
constexpr size_t TUTTI_MAX_SLOT_BYTES = TUTTI_MIN_SLOT_BYTES << (TUTTI_SLOT_SIZE_COUNT - 1);

/* Precedes the block in each slot. */
typedef uint16_t tutti_slot_header;

/* How many blocks need a slot of each size. The last entry counts those that fit in none. */
typedef struct {
    uint64_t counts[TUTTI_SLOT_SIZE_COUNT + 1];
} tutti_size_histogram;

static inline void tutti_size_histogram_add(tutti_size_histogram *histogram, size_t block_bytes)
{
    int index = 0;
    while (index < TUTTI_SLOT_SIZE_COUNT && block_bytes > TUTTI_MIN_SLOT_BYTES << index) index++;
    histogram->counts[index]++;
}

typedef struct {
    size_t slot_bytes;   /* zero if the blocks do not travel together */
    tutti_choice choice; /* for the Alltoall of the slots */
} tutti_aggregation;

static inline tutti_problem tutti_aggregation_get_problem(const tutti_layout *layout, size_t slot_bytes)
{
    return (tutti_problem){TUTTI_ALLTOALL, layout, .bytes = sizeof(tutti_slot_header) + slot_bytes, .element_bytes = 1};
}

/* Long blocks start only after the slots, and so wait for the latest rank. Returns whether that rules out slots. */
static inline bool tutti_aggregation_has_many_long_blocks(const tutti_layout *layout, uint64_t long_block_count)
{
    return 2 * long_block_count >= (uint64_t)layout->rank_count;
}

/* Chooses the slot size that saves most for the blocks of all ranks. Any choice is correct for any sizes. Returns false
 * if memory runs out. */
[[nodiscard]] bool tutti_aggregation_choose(tutti_choice_cache *cache, const tutti_layout *layout,
                                            const tutti_size_histogram *histogram, tutti_aggregation *aggregation);
