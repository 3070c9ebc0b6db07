/* Scan and Exscan. */
#include "collectives/operations.h"
#include "collectives/reduce.h"
#include "collectives/vector_pass.h"

#include "algorithms/planners.h"

/* Whether the p start-ups of a chain cost less than the log p vectors of recursive doubling. The answer decides the
 * bits of a floating-point result, so it must not depend on the cluster. */
static bool is_long_enough_for_chain(const tutti_problem *problem)
{
    size_t rank_count = problem->layout->rank_count;
    size_t round_count = 64 - __builtin_clzl(MAX(rank_count - 1, 1));
    return problem->bytes > MAX(rank_count * TUTTI_BYTES_PER_STARTUP / round_count, (size_t)TUTTI_EAGER_BYTES);
}

/* Between two ranks every order gives the same bits, and on one host the call is then a single packet. */
static bool needs_native_bits(const tutti_task *task)
{
    const tutti_problem *problem = &task->problem;
    if (problem->layout->host_count == 1 && problem->layout->rank_count == 2) return false;
    return tutti_reduction_needs_reproducible_bits(task) && !is_long_enough_for_chain(problem);
}

static tutti_dispatch_reason describe_scan(tutti_task *task, const tutti_call *call, int *mpi_error)
{
    tutti_dispatch_reason reason = tutti_reduction_describe(task, call, mpi_error);
    return reason == TUTTI_HANDLED && needs_native_bits(task) ? TUTTI_NATIVE_NO_GAIN : reason;
}

/* A rank waits only for lower ranks, so it may finish whatever the higher ones pass. */
static bool classify_scan(tutti_task *task, const tutti_call *, tutti_selection_key *key)
{
    key->is_eager = task->problem.bytes <= TUTTI_EAGER_BYTES;
    key->may_diverge = true;
    if (!key->is_eager) key->is_static = true; /* a sync would make it wait for all ranks */
    if (tutti_reduction_needs_reproducible_bits(task))
        tutti_selection_key_require(key, tutti_algorithm_find(tutti_prefix_chain_build), 0);
    return true;
}

static bool bind_scan_pass(tutti_task *task)
{
    tutti_binding *binding = tutti_task_bind_vector_pass(task, TUTTI_MAX_SCRATCH_BYTES / 2);
    if (!binding) return false;

    binding->kernel = task->reducer.kernel;
    return true;
}

const tutti_collective_operations tutti_scan_operations = {
    .describe = describe_scan,
    .classify = classify_scan,
    .bind_next_stage = bind_scan_pass,
};
