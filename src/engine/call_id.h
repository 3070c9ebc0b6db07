/* The id by which a packet names the stage that it belongs to. */
#pragma once

#include "util/base.h"
#include "util/random.h"

/* Most calls have one id on all ranks. A call that idle ranks may leave out has one for each pair of ranks instead,
 * which counts only the calls in which that pair has exchanged data. Such a call has at most one stream each way. */
typedef struct {
    uint64_t value;         /* the id; for ids by pair, the lower bound of a pair's number */
    uint64_t *pair_numbers; /* by rank, the number after the pair's latest; nullptr for one id on all ranks */
} tutti_call_id;

static inline uint64_t tutti_call_id_get(const tutti_call_id *id, int rank, int peer)
{
    if (!id->pair_numbers) return id->value;

    tutti_random hash = {MAX(id->value, id->pair_numbers[peer])};
    return tutti_random_next(&hash) + (uint64_t)rank + (uint64_t)peer;
}

/* Counts a stream to or from `peer`, once its stage is over. */
static inline void tutti_call_id_advance(const tutti_call_id *id, int peer)
{
    if (id->pair_numbers) id->pair_numbers[peer] = MAX(id->value, id->pair_numbers[peer]) + 1;
}
