/* tutti runs a Reduce on whole vectors where the native MPI does so, and an Allreduce on slices where the native MPI
 * does so. In the other two cases, a plan with a fixed order has no advantage over the native MPI's. */
#include "collectives/user_reduction.h"

#include "algorithms/ordered.h"
#include "collectives/native_slicing.h"
#include "collectives/vector_pass.h"
#include "comm/context.h"

constexpr size_t RING_PASS_BYTES = TUTTI_MAX_SCRATCH_BYTES / 2;

/* Segments consist of whole elements, and must fit into a packet. */
constexpr size_t MAX_RING_ELEMENT_BYTES = TUTTI_MIN_SEGMENT_BYTES;

/* Collective. MPI asks all ranks for the same `commute` flag, but programs that break that rule can work on the native
 * MPI. So an operation counts as commutative only if it does on all ranks. Returns false if the native MPI fails. */
static bool agree_on_commutativity(const tutti_call *call, bool *is_commutative)
{
    int commutes = false;
    PMPI_Op_commutative(call->op, &commutes);
    int mpi_error = PMPI_Allreduce(MPI_IN_PLACE, &commutes, 1, MPI_INT, MPI_LAND, call->comm);
    *is_commutative = commutes;
    return mpi_error == MPI_SUCCESS;
}

static bool is_long_enough_for_ring(const tutti_problem *problem)
{
    const tutti_layout *layout = problem->layout;
    size_t hop_count = layout->host_count + tutti_layout_count_ranks(layout, layout->largest_host) - 1;
    return MIN(problem->bytes, RING_PASS_BYTES) >= hop_count * TUTTI_BYTES_PER_STARTUP;
}

/* Whether the vector can be cut at multiples of `unit_bytes`. A native MPI may keep a vector whole that has fewer
 * elements than it wants slices. */
static bool is_ring_unit(const tutti_problem *problem, size_t unit_bytes)
{
    if (unit_bytes > MAX_RING_ELEMENT_BYTES || problem->bytes % unit_bytes != 0) return false;
    return problem->bytes / unit_bytes >= 2 * (size_t)problem->layout->rank_count;
}

/* An operation may treat several elements as one record, which works on a native MPI that only halves vectors. So
 * slices are multiples of the small record lengths that divide the count. */
static size_t choose_ring_unit_bytes(const tutti_problem *problem)
{
    static const size_t factors[] = {2, 2, 3, 2, 5, 2, 2, 2, 7, 3};
    size_t unit_bytes = problem->element_bytes;
    for (int i = 0; i < TUTTI_COUNT(factors); i++)
        if (is_ring_unit(problem, unit_bytes * factors[i])) unit_bytes *= factors[i];
    return unit_bytes;
}

/* Only a blocking call has a thread of the program's to run the operation on. Ranks may describe the same bytes by
 * different types, and must still agree on making the native test call, so only the bytes count. */
static bool is_eligible(const tutti_problem *problem, const tutti_call *call)
{
    const tutti_context *context = tutti_context_get();
    if (call->form != TUTTI_BLOCKING || problem->bytes <= TUTTI_EAGER_BYTES || problem->layout->host_count == 1)
        return false;
    if (context->settings.reductions == TUTTI_REDUCTIONS_NATIVE || context->gpu.offloads_reductions) return false;
    if (!tutti_op_is_user_defined(call->op)) return false;

    if (call->collective == TUTTI_REDUCE) return call->receive.count <= INT_MAX;
    return call->collective == TUTTI_ALLREDUCE && is_long_enough_for_ring(problem);
}

tutti_dispatch_reason tutti_user_reduction_describe(tutti_task *task, const tutti_call *call, int *mpi_error)
{
    task->reducer = (tutti_reducer){};
    if (!is_eligible(&task->problem, call)) return TUTTI_NATIVE_OPERATION;

    task->user_operation = tutti_user_operation_create(call->op, call->receive.type, task->receive.type);
    if (task->user_operation) return TUTTI_HANDLED;

    *mpi_error = MPI_ERR_NO_MEM;
    return TUTTI_NATIVE_INVALID;
}

/* Where the native MPI slices vectors for a commutative operation, it gets all calls, which then need no agreement. */
static bool classify_reduce(tutti_task *task, const tutti_call *call, tutti_selection_key *key)
{
    if (tutti_native_get_cached_slicing(task->comm, call, task->problem.bytes, true) == TUTTI_SLICING_USED) return true;

    bool is_commutative;
    tutti_slicing slicing;
    if (!agree_on_commutativity(call, &is_commutative)) return false;
    if (!tutti_native_get_slicing(task->comm, call, task->problem.bytes, is_commutative, &slicing)) return false;
    if (slicing != TUTTI_SLICING_UNUSED) return true;

    int grouping = is_commutative ? TUTTI_GROUP_BY_HOST : TUTTI_GROUP_CONSECUTIVE_RANKS;
    tutti_selection_key_require(key, tutti_algorithm_find(tutti_ordered_tree_build), grouping);
    task->problem.element_bytes = 1; /* whole vectors may travel in segments of any size */
    return true;
}

static bool classify_allreduce(tutti_task *task, const tutti_call *call, tutti_selection_key *key)
{
    tutti_slicing slicing;
    if (!tutti_native_get_slicing(task->comm, call, task->problem.bytes, true, &slicing)) return false;
    if (slicing != TUTTI_SLICING_USED) return true;

    bool is_commutative;
    if (!agree_on_commutativity(call, &is_commutative)) return false;
    if (!is_commutative || !is_ring_unit(&task->problem, task->problem.element_bytes)) return true;

    tutti_selection_key_require(key, tutti_algorithm_find(tutti_ordered_ring_build), 0);
    task->problem.element_bytes = choose_ring_unit_bytes(&task->problem);
    return true;
}

bool tutti_user_reduction_classify(tutti_task *task, const tutti_call *call, tutti_selection_key *key)
{
    tutti_selection_key_require(key, nullptr, 0);
    if (call->collective == TUTTI_REDUCE) return classify_reduce(task, call, key);
    return classify_allreduce(task, call, key);
}

bool tutti_user_reduction_bind_next_pass(tutti_task *task)
{
    size_t max_bytes = task->problem.collective == TUTTI_REDUCE ? SIZE_MAX : RING_PASS_BYTES;
    tutti_binding *binding = tutti_task_bind_vector_pass(task, max_bytes);
    if (!binding) return false;

    binding->user_operation = task->user_operation;
    return true;
}
