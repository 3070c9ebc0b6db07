/* The traits of each collective. */
#include "schedule/problem.h"

#include <string.h>

const tutti_collective_traits tutti_collectives[TUTTI_COLLECTIVE_COUNT] = {
    [TUTTI_BCAST] = {"bcast", TUTTI_VECTOR, .is_rooted = true, .from_root = true, .distributes = true,
                     .may_run_ahead = true},
    [TUTTI_REDUCE] = {"reduce", TUTTI_VECTOR, .is_rooted = true, .to_root = true, .reduces = true,
                      .may_run_ahead = true},
    [TUTTI_ALLREDUCE] = {"allreduce", TUTTI_VECTOR, .reduces = true, .distributes = true},
    [TUTTI_BARRIER] = {"barrier", TUTTI_VECTOR, .reduces = true, .distributes = true},
    [TUTTI_ALLGATHER] = {"allgather", TUTTI_BLOCKS, .distributes = true},
    [TUTTI_ALLGATHERV] = {"allgatherv", TUTTI_BLOCKS, .distributes = true, .has_variable_blocks = true,
                          .may_run_ahead = true},
    [TUTTI_REDUCE_SCATTER_BLOCK] = {"reduce_scatter_block", TUTTI_BLOCKS, .reduces = true},
    [TUTTI_REDUCE_SCATTER] = {"reduce_scatter", TUTTI_BLOCKS, .reduces = true, .has_variable_blocks = true,
                              .may_run_ahead = true},
    [TUTTI_ALLTOALL] = {"alltoall", TUTTI_PAIRS, .has_variable_blocks = false},
    [TUTTI_ALLTOALLV] = {"alltoallv", TUTTI_PAIRS, .has_variable_blocks = true, .may_run_ahead = true},
    [TUTTI_ALLTOALLW] = {"alltoallw", TUTTI_PAIRS, .has_variable_blocks = true, .may_run_ahead = true},
    [TUTTI_GATHER] = {"gather", TUTTI_PAIRS, .is_rooted = true, .to_root = true, .may_run_ahead = true},
    [TUTTI_GATHERV] = {"gatherv", TUTTI_PAIRS, .is_rooted = true, .to_root = true, .has_variable_blocks = true,
                       .may_run_ahead = true},
    [TUTTI_SCATTER] = {"scatter", TUTTI_PAIRS, .is_rooted = true, .from_root = true, .may_run_ahead = true},
    [TUTTI_SCATTERV] = {"scatterv", TUTTI_PAIRS, .is_rooted = true, .from_root = true, .has_variable_blocks = true,
                        .may_run_ahead = true},
    [TUTTI_SCAN] = {"scan", TUTTI_VECTOR, .reduces = true, .is_prefix = true, .may_run_ahead = true},
    [TUTTI_EXSCAN] = {"exscan", TUTTI_VECTOR, .reduces = true, .is_prefix = true, .is_exclusive = true,
                      .may_run_ahead = true},
};

tutti_status tutti_collective_find(const char *name, tutti_collective *collective, tutti_error *error)
{
    const char *bare_name = strncasecmp(name, "MPI_", 4) ? name : name + 4;
    tutti_error valid_names = {""};
    for (*collective = 0; *collective < TUTTI_COLLECTIVE_COUNT; ++*collective) {
        if (!strcasecmp(bare_name, tutti_collectives[*collective].name)) return TUTTI_OK;
        tutti_error_set(&valid_names, "%s %s", valid_names.message, tutti_collectives[*collective].name);
    }
    return tutti_fail(error, TUTTI_INVALID, "'%.60s' is not one of the collectives:%s", name, valid_names.message);
}

size_t tutti_problem_get_total_bytes(const tutti_problem *problem)
{
    if (tutti_problem_get_traits(problem)->shape == TUTTI_VECTOR) return problem->bytes;
    if (!problem->block_bytes) return problem->bytes * problem->layout->rank_count;
    size_t total = 0;
    for (int rank = 0; rank < problem->layout->rank_count; rank++) total += problem->block_bytes[rank];
    return total;
}
