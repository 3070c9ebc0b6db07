/* The task that loads one part of a sharded matrix, and measures it or multiplies by it. */
#pragma once

#include "coded/math/norms.h"
#include "coded/runtime/sharded/part.h"

constexpr char TUTTI_PART_TASK[] = "tutti.part";

/* The argument is a tutti_source_part with its locator, this, and then x, in row-major order. */
typedef struct {
    size_t vector_count; /* the columns of x; with none, only the shape and the checksum are returned */
    bool is_transposed;  /* multiply x by the transpose of the part */
    bool measures;       /* return the norms along the columns of the matrix that multiplies x */
} tutti_part_request;

/* The result is this, then its `line_count` lines, and then the product, in row-major order. */
typedef struct {
    tutti_matrix shape;
    uint64_t checksum;
    tutti_norms norms; /* without pointers */
    size_t line_count;
} tutti_part_result;

/* Adds the task to `registry`. It looks loaders up in `loaders`, which must outlive it. */
[[nodiscard]] tutti_status tutti_part_register_task(tutti_registry *registry, tutti_registry *loaders,
                                                    tutti_error *error);
