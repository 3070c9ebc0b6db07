/* The input of a planner: a collective call without addresses or handles. */
#pragma once

#include "topology/layout.h"

typedef enum {
    TUTTI_BCAST,
    TUTTI_REDUCE,
    TUTTI_ALLREDUCE,
    TUTTI_BARRIER, /* an Allreduce of one byte */
    TUTTI_ALLGATHER,
    TUTTI_ALLGATHERV,
    TUTTI_REDUCE_SCATTER_BLOCK,
    TUTTI_REDUCE_SCATTER,
    TUTTI_ALLTOALL,
    TUTTI_ALLTOALLV,
    TUTTI_GATHER,
    TUTTI_GATHERV,
    TUTTI_SCATTER,
    TUTTI_SCATTERV,
    TUTTI_ALLTOALLW, /* an Alltoallv, once its datatypes are packed */
    TUTTI_SCAN,
    TUTTI_EXSCAN,
    TUTTI_COLLECTIVE_COUNT
} tutti_collective;

typedef enum {
    TUTTI_VECTOR, /* one vector for all ranks */
    TUTTI_BLOCKS, /* one block for each rank */
    TUTTI_PAIRS,  /* one block for each pair of sender and receiver */
} tutti_shape;

typedef struct {
    const char *name;
    tutti_shape shape;
    bool is_rooted;           /* from_root or to_root */
    bool from_root;           /* only the root has data at the start */
    bool to_root;             /* only the root needs data at the end */
    bool reduces;             /* contributions flow to an owner */
    bool distributes;         /* an owner's data flows to all ranks */
    bool is_prefix;           /* each rank's result has the contributions of the ranks up to it */
    bool is_exclusive;        /* that prefix ends before the rank itself */
    bool may_run_ahead;       /* a rank can finish before others have begun, so its sends need flow control */
    bool has_variable_blocks; /* blocks may differ in size */
} tutti_collective_traits;

extern const tutti_collective_traits tutti_collectives[TUTTI_COLLECTIVE_COUNT];

/* Whether `collective` is an Exscan and `rank` is 0, which has no result and may pass any receive buffer. */
static inline bool tutti_collective_omits_rank(tutti_collective collective, int rank)
{
    return tutti_collectives[collective].is_exclusive && rank == 0;
}

/* Looks up a collective by `name`, ignoring case and an "MPI_" prefix. */
tutti_status tutti_collective_find(const char *name, tutti_collective *collective, tutti_error *error);

/* No common MPI sends a larger message without waiting for the receiver. */
constexpr int TUTTI_EAGER_BYTES = 64 << 10;

typedef struct {
    tutti_collective collective;
    const tutti_layout *layout;
    int root;
    size_t bytes; /* of the vector or of each block; with variable blocks, a typical size that all ranks share */
    size_t element_bytes; /* a reduction never splits an element; 1 for other collectives */
    /* Allgatherv and Reduce_scatter: the size of each rank's block. Null if all blocks have `bytes`. */
    const size_t *block_bytes;
    /* Alltoallv, Gatherv and Scatterv: rows[r] lists the bytes that rank r sends to each rank, then the bytes that it
     * receives from each. rows[r] is null if the planning rank does not know them, and `rows` is null if all blocks
     * have `bytes`. */
    const size_t *const *rows;
    bool sends_empty_blocks; /* an open-ended schedule has steps for empty blocks too */
    size_t call_count;       /* earlier calls of this class; sets the planning budget of tutti_algorithm_choose */
} tutti_problem;

static inline const tutti_collective_traits *tutti_problem_get_traits(const tutti_problem *problem)
{
    return &tutti_collectives[problem->collective];
}

/* For TUTTI_BLOCKS. */
static inline size_t tutti_problem_get_block_bytes(const tutti_problem *problem, int rank)
{
    return problem->block_bytes ? problem->block_bytes[rank] : problem->bytes;
}

/* For TUTTI_PAIRS. If the problem has `rows`, the row of rank `from` or of rank `to` must be known. */
static inline size_t tutti_problem_get_pair_bytes(const tutti_problem *problem, int from, int to)
{
    const size_t *const *rows = problem->rows;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): see the precondition
    if (rows) return rows[from] ? rows[from][to] : rows[to][problem->layout->rank_count + from];

    const tutti_collective_traits *traits = tutti_problem_get_traits(problem);
    if (traits->from_root && from != problem->root) return 0;
    if (traits->to_root && to != problem->root) return 0;
    return problem->bytes;
}

/* Returns the size of the vector, or of all ranks' blocks together. Not for TUTTI_PAIRS. */
size_t tutti_problem_get_total_bytes(const tutti_problem *problem);
