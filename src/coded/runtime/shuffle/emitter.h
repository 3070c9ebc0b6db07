/* The output of mapping one batch, and the keys and values in it. */
#pragma once

#include "util/base.h"

#include <tutti/shuffle.h>

/* The bytes that one batch emits to one rank. */
typedef struct {
    char *data;
    size_t bytes, capacity;
} tutti_map_output;

struct tutti_emitter {
    tutti_map_output *parts; /* by rank */
    int rank_count;
    bool is_keyed;       /* the job reduces by key */
    tutti_status status; /* the first failure */
    tutti_error error;
};

/* Groups what tutti_emit wrote by key, and calls the job's `reduce` for each key in order of first appearance. */
tutti_status tutti_reduce_by_key(const tutti_mapreduce_job *job, const tutti_bytes *parts, int batch_count,
                                 tutti_error *error);
