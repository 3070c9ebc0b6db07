/* Bcast: its opening, and the stages that follow the root's size. */
#include "collectives/broadcast.h"

#include "algorithms/forest.h"
#include "autotune/candidates.h"
#include "collectives/buffers.h"
#include "collectives/operations.h"
#include "comm/context.h"
#include "transport/quirks.h"

/* Headers, and the data of short non-blocking calls, take the tree for this size. A non-blocking call must not depend
 * on its size for that, because a rank looks for packets from an unexpected sender only while it blocks in tutti. */
constexpr size_t NOMINAL_OPENING_BYTES = 256;

/* What a receiver needs to plan an opening, apart from its length. */
typedef union {
    struct {
        uint32_t root_bits : 7, fanout : 8, parameter : 9, algorithm_index : 6, is_header : 1, is_opening : 1;
    };
    uint32_t digest;
} opening_descriptor;
constexpr int ROOT_MASK = (1 << 7) - 1;
constexpr int MAX_FANOUT = (1 << 8) - 1;
constexpr int MAX_PARAMETER = (1 << 9) - 1;
static_assert(sizeof(opening_descriptor) == sizeof(uint32_t) && TUTTI_MAX_ALGORITHMS <= 1 << 6);

static bool is_body_dispatched(const tutti_broadcast *broadcast, size_t root_bytes)
{
    return broadcast->is_blocking && root_bytes > TUTTI_EAGER_BYTES;
}

static tutti_dispatch_reason describe_broadcast(tutti_task *task, const tutti_call *call, int *mpi_error)
{
    if (!tutti_task_describe_receive(task, call, TUTTI_ONE_BLOCK, mpi_error)) return TUTTI_NATIVE_INVALID;

    task->problem.bytes = task->receive.first.bytes;
    return task->problem.bytes > 0 ? TUTTI_HANDLED : TUTTI_NATIVE_EMPTY;
}

/* All ranks know the size of a body, so it keeps the key of a call that waits for all of them. If a body follows, the
 * key of the opening is that of its header. */
static bool classify_broadcast(tutti_task *task, const tutti_call *call, tutti_selection_key *key)
{
    if (call->is_body) return true;

    task->broadcast.has_opening = true;
    task->broadcast.is_blocking = key->is_blocking;
    key->candidate_set = TUTTI_CANDIDATES_PLANS;
    key->is_eager = true;
    key->may_diverge = true;
    if (is_body_dispatched(&task->broadcast, task->problem.bytes)) {
        key->is_static = true;
        key->problem.bytes = NOMINAL_OPENING_BYTES;
    }
    return true;
}

static bool is_tree(const tutti_algorithm *algorithm)
{
    return algorithm->build == tutti_tree_build && tutti_algorithm_supports(algorithm, TUTTI_BCAST);
}

static tutti_choice get_binomial_choice(int fanout)
{
    const tutti_algorithm *algorithm = tutti_algorithms;
    while (algorithm->build_tree != tutti_knomial_build_tree) algorithm++;
    return (tutti_choice){algorithm, .parameters = {2}, .fanout = fanout};
}

static bool choose_nominal_opening(const tutti_task *task, tutti_selection_key key, tutti_choice *choice)
{
    const tutti_override *override = &tutti_context_get()->overrides[TUTTI_BCAST];
    key.problem.bytes = NOMINAL_OPENING_BYTES;
    return tutti_candidates_get_model_choice(&task->group->choices, &key, override, 0, choice);
}

static bool needs_header(const tutti_task *task)
{
    size_t bytes = task->problem.bytes;
    const tutti_algorithm *algorithm = task->choice.algorithm;
    bool is_forced = algorithm == tutti_context_get()->overrides[TUTTI_BCAST].algorithm;
    if (bytes <= TUTTI_SHORT_BYTES) return is_forced && !is_tree(algorithm);
    if (bytes > TUTTI_EAGER_BYTES || !task->broadcast.is_blocking) return true;
    return !is_tree(algorithm) || task->choice.stripe_count > 1;
}

static bool choose_opening(tutti_task *task, const tutti_selection_key *key)
{
    tutti_broadcast *broadcast = &task->broadcast;
    if (!broadcast->has_opening) return true;

    tutti_choice *opening = &broadcast->opening_choice;
    *opening = task->choice;
    broadcast->has_header = needs_header(task);
    bool is_nominal = broadcast->has_header || !broadcast->is_blocking;
    if (is_nominal && !choose_nominal_opening(task, *key, opening)) return false;

    if (!is_tree(opening->algorithm)) *opening = get_binomial_choice(opening->fanout);
    if (is_nominal || task->problem.bytes <= TUTTI_SHORT_BYTES) opening->segment_bytes = TUTTI_SHORT_BYTES;
    if (!broadcast->has_header) task->choice.algorithm = opening->algorithm;
    return true;
}

bool tutti_broadcast_accepts(size_t root_bytes, size_t capacity_bytes)
{
    if (root_bytes == capacity_bytes) return true;
    return root_bytes < capacity_bytes && !tutti_quirks_get()->refuses_short_broadcast;
}

int tutti_broadcast_call_native(void *buffer, size_t bytes, int root, MPI_Comm comm)
{
    constexpr size_t CHUNK_BYTES = 1 << 30;
    if (bytes <= INT_MAX) return PMPI_Bcast(buffer, (int)bytes, MPI_BYTE, root, comm);

    MPI_Datatype chunk, whole;
    PMPI_Type_contiguous(CHUNK_BYTES, MPI_BYTE, &chunk);
    int counts[] = {(int)(bytes / CHUNK_BYTES), (int)(bytes % CHUNK_BYTES)};
    MPI_Aint offsets[] = {0, (MPI_Aint)(bytes - bytes % CHUNK_BYTES)};
    PMPI_Type_create_struct(2, counts, offsets, (MPI_Datatype[]){chunk, MPI_BYTE}, &whole);
    PMPI_Type_commit(&whole);

    int mpi_error = PMPI_Bcast(buffer, 1, whole, root, comm);
    PMPI_Type_free(&whole);
    PMPI_Type_free(&chunk);
    return mpi_error;
}

static tutti_binding *bind_span(tutti_task *task, tutti_span span, const tutti_choice *choice)
{
    tutti_problem problem = task->problem;
    problem.bytes = span.bytes;
    tutti_binding *binding = tutti_task_bind(task, &problem, choice);
    if (binding) tutti_view_append(&binding->views[TUTTI_OUTPUT], span);
    return binding;
}

/* A receiver whose buffer is too short still forwards all data, from temporary memory. */
static tutti_binding *bind_data(tutti_task *task, size_t root_bytes, const tutti_choice *choice)
{
    task->broadcast.root_bytes = root_bytes;
    if (root_bytes <= task->receive.first.bytes)
        return bind_span(task, tutti_span_slice(task->receive.first, 0, root_bytes), choice);

    char *buffer = tutti_task_allocate_scratch(task, root_bytes);
    return buffer ? bind_span(task, tutti_span_from_address(buffer, root_bytes), choice) : nullptr;
}

static void finish_data(tutti_task *task)
{
    size_t root_bytes = task->broadcast.root_bytes;
    if (root_bytes > task->receive.first.bytes)
        tutti_span_copy(task->receive.first, tutti_span_from_address(task->scratch, root_bytes));
    if (!tutti_broadcast_accepts(root_bytes, task->receive.first.bytes)) task->is_truncated = true;
}

static bool bind_opening(tutti_task *task, opening_descriptor descriptor, size_t bytes, size_t segment_bytes)
{
    tutti_choice choice = {
        .algorithm = &tutti_algorithms[descriptor.algorithm_index],
        .parameters = {descriptor.parameter},
        .segment_bytes = segment_bytes,
        .stripe_count = 1,
        .fanout = descriptor.fanout,
    };
    tutti_span header = tutti_span_from_address(&task->broadcast.header, sizeof task->broadcast.header);
    task->broadcast.is_header = descriptor.is_header;
    tutti_binding *binding = descriptor.is_header ? bind_span(task, header, &choice) : bind_data(task, bytes, &choice);
    if (binding) binding->digest = descriptor.digest;
    return binding;
}

/* Returns false for the packet of another collective, or of a Bcast from another root. */
static bool is_valid_opening(const tutti_task *task, opening_descriptor descriptor, size_t bytes)
{
    if (!descriptor.is_opening || descriptor.root_bits != (task->problem.root & ROOT_MASK)) return false;
    if (descriptor.algorithm_index >= tutti_algorithm_count || descriptor.fanout == 0) return false;

    const tutti_algorithm *algorithm = &tutti_algorithms[descriptor.algorithm_index];
    if (!is_tree(algorithm) || (descriptor.parameter == 0) != (algorithm->variants[0][0] == 0)) return false;
    return descriptor.is_header ? bytes == sizeof(tutti_broadcast_header) : bytes <= TUTTI_EAGER_BYTES;
}

static bool rebind_opening(tutti_operation *operation, const tutti_packet *packet)
{
    tutti_task *task = (tutti_task *)operation;
    opening_descriptor descriptor = {.digest = packet->digest};
    bool has_bound_length = task->broadcast.is_header || packet->position == task->broadcast.root_bytes;
    if (packet->digest == operation->execution.binding.digest && has_bound_length) return false;
    if (!is_valid_opening(task, descriptor, packet->position)) return false;

    struct tutti_mirrors *mirrors = operation->execution.binding.mirrors;
    tutti_task_unbind(task);
    task->progress = nullptr;
    task->stage_index = 0; /* the new binding has the id of the one that it replaces */
    bind_opening(task, descriptor, packet->position, MAX(packet->segment_bytes, TUTTI_SHORT_BYTES));
    operation->execution.binding.mirrors = mirrors;
    task->stage_index = 1;
    return true;
}

static void write_header(tutti_task *task)
{
    const tutti_choice *choice = &task->choice;
    task->broadcast.header = (tutti_broadcast_header){
        .bytes = task->problem.bytes,
        .segment_bytes = choice->segment_bytes,
        .lead_bytes = choice->lead_bytes,
        .algorithm_index = (int32_t)(choice->algorithm - tutti_algorithms),
        .parameters = {choice->parameters[0], choice->parameters[1]},
        .stripe_count = choice->stripe_count,
        .fanout = choice->fanout,
    };
}

/* The fast path may have stopped after the opening's first packet. */
static bool has_received_opening(const tutti_task *task)
{
    for (int step = 0; task->progress && step < TUTTI_FAST_PATH_MAX_STEPS; step++)
        if (task->progress->done_bytes[step] > 0) return true;
    return false;
}

static bool bind_expected_opening(tutti_task *task)
{
    const tutti_choice *choice = &task->broadcast.opening_choice;
    opening_descriptor descriptor = {{
        .root_bits = task->problem.root & ROOT_MASK,
        .fanout = MIN(choice->fanout, MAX_FANOUT),
        .parameter = MIN(choice->parameters[0], MAX_PARAMETER),
        .algorithm_index = choice->algorithm - tutti_algorithms,
        .is_header = task->broadcast.has_header,
        .is_opening = true,
    }};
    if (task->group->rank == task->problem.root)
        write_header(task);
    else if (!has_received_opening(task))
        task->operation.rebind = rebind_opening;
    return bind_opening(task, descriptor, task->problem.bytes, choice->segment_bytes);
}

static bool bind_announced_body(tutti_task *task)
{
    const tutti_broadcast_header *header = &task->broadcast.header;
    tutti_choice choice = {
        .algorithm = &tutti_algorithms[header->algorithm_index],
        .parameters = {header->parameters[0], header->parameters[1]},
        .segment_bytes = header->segment_bytes,
        .lead_bytes = header->lead_bytes,
        .stripe_count = header->stripe_count,
        .fanout = header->fanout,
    };
    task->broadcast.is_header = false;
    tutti_binding *binding = bind_data(task, header->bytes, &choice);
    if (binding) binding->digest = task->plan->digest;
    return binding;
}

static bool bind_broadcast_stage(tutti_task *task)
{
    const tutti_broadcast *broadcast = &task->broadcast;
    if (!broadcast->has_opening) return task->stage_index == 0 && bind_span(task, task->receive.first, &task->choice);
    if (task->stage_index == 0) return bind_expected_opening(task);

    task->operation.rebind = nullptr;
    if (broadcast->is_header && is_body_dispatched(broadcast, broadcast->header.bytes)) {
        task->comm->announced_bytes = broadcast->header.bytes;
        return false;
    }
    if (broadcast->is_header) return bind_announced_body(task);

    finish_data(task);
    return false;
}

const tutti_collective_operations tutti_broadcast_operations = {
    .describe = describe_broadcast,
    .classify = classify_broadcast,
    .apply_choice = choose_opening,
    .bind_next_stage = bind_broadcast_stage,
};
