/* Describing buffers, and checking the arguments that only some native MPIs refuse. */
#include "collectives/buffers.h"

#include "collectives/native_argument_checks.h"
#include "collectives/overlap.h"

#include <stdckdint.h>

bool tutti_span_describe(tutti_span *span, const void *address, MPI_Count count, const tutti_type *type)
{
    *span = (tutti_span){};
    if (count == 0) return true;
    if (!type || count < 0 || ckd_mul(&span->bytes, count, type->typemap.size)) return false;

    const tutti_typemap *typemap = &type->typemap;
    bool is_dense = tutti_typemap_is_dense(typemap) || (count == 1 && !typemap->parts);
    span->address = tutti_address_add(address, is_dense ? typemap->offset : 0);
    span->typemap = is_dense ? nullptr : typemap;
    return span->address || span->typemap || span->bytes == 0;
}

static bool describe_equal_blocks(tutti_task *task, tutti_blocks *blocks, const tutti_buffer_arguments *side,
                                  tutti_block_layout layout, int *mpi_error)
{
    blocks->type = tutti_type_get(side->type, mpi_error);
    if (!blocks->type) task->has_null_type = true;
    if (!tutti_span_describe(&blocks->first, side->buffer, side->count, blocks->type)) return false;

    if (layout == TUTTI_BLOCK_PER_RANK && blocks->type) blocks->stride = side->count * blocks->type->typemap.stride;
    return true;
}

/* An Alltoallw has a type for each block, and its displacements are in bytes. */
static bool describe_variable_blocks(tutti_task *task, tutti_blocks *blocks, const tutti_call *call,
                                     const tutti_buffer_arguments *side, int *mpi_error)
{
    bool has_type_per_block = call->collective == TUTTI_ALLTOALLW;
    if (!side->counts || !side->displacements || (has_type_per_block && !side->types)) return false;
    if (!tutti_task_create_arrays(task)) {
        *mpi_error = MPI_ERR_NO_MEM;
        return false;
    }

    int rank_count = tutti_task_get_rank_count(task);
    int first_index = blocks == &task->receive ? rank_count : 0;
    blocks->spans = task->arrays->spans + first_index;
    if (!has_type_per_block) blocks->type = tutti_type_get(side->type, mpi_error);

    for (int rank = 0; rank < rank_count; rank++) {
        tutti_type *type = blocks->type;
        if (has_type_per_block) {
            type = tutti_type_get(tutti_buffer_get_type(call, side, rank), mpi_error);
            task->arrays->types[first_index + rank] = type;
        }
        if (!type) task->has_null_type = true;

        MPI_Count count = tutti_buffer_get_count(call, side, rank);
        ptrdiff_t offset = 0;
        if (count != 0 && type)
            offset = tutti_buffer_get_displacement(call, side, rank) * (has_type_per_block ? 1 : type->typemap.stride);
        if (!tutti_span_describe(&blocks->spans[rank], tutti_address_add(side->buffer, offset), count, type))
            return false;
    }
    return true;
}

static bool describe_blocks(tutti_task *task, tutti_blocks *blocks, const tutti_call *call,
                            const tutti_buffer_arguments *side, tutti_block_layout layout, int *mpi_error)
{
    blocks->is_present = true;
    if (side->buffer == MPI_IN_PLACE) return false;
    if (layout == TUTTI_BLOCK_PER_RANK && tutti_task_get_traits(task)->has_variable_blocks)
        return describe_variable_blocks(task, blocks, call, side, mpi_error);
    return describe_equal_blocks(task, blocks, side, layout, mpi_error);
}

bool tutti_task_describe_send(tutti_task *task, const tutti_call *call, tutti_block_layout layout, int *mpi_error)
{
    return describe_blocks(task, &task->send, call, &call->send, layout, mpi_error);
}

bool tutti_task_describe_receive(tutti_task *task, const tutti_call *call, tutti_block_layout layout, int *mpi_error)
{
    return describe_blocks(task, &task->receive, call, &call->receive, layout, mpi_error);
}

void tutti_task_use_variable_blocks(tutti_task *task)
{
    tutti_problem *problem = &task->problem;
    problem->block_bytes = task->arrays->sizes;
    problem->bytes = howmany(tutti_problem_get_total_bytes(problem), (size_t)tutti_task_get_rank_count(task));
}

/* Returns whether the two buffers are the same in the way that MPICH checks for. */
static bool are_buffers_aliased(const tutti_call *call, tutti_span source, tutti_span destination)
{
    const tutti_buffer_arguments *send = &call->send, *receive = &call->receive;
    if (send->type != receive->type) return false;
    if (send->counts && receive->counts)
        return send->buffer == receive->buffer && send->buffer != MPI_BOTTOM && send->counts == receive->counts &&
               send->types == receive->types;
    return source.address == destination.address && source.bytes > 0 && source.bytes == destination.bytes;
}

static int compare_buffers(tutti_task *task, const tutti_call *call)
{
    const tutti_collective_traits *traits = tutti_task_get_traits(task);
    tutti_span source = tutti_blocks_get(&task->send, task->group->rank);
    tutti_span destination = tutti_blocks_get(&task->receive, task->group->rank);
    if (are_buffers_aliased(call, source, destination)) {
        /* Only an all-to-all overwrites blocks that it has yet to send. */
        if (traits->shape == TUTTI_PAIRS && !traits->is_rooted)
            task->has_buffer_overlap = source.address == destination.address || tutti_task_has_overlap(task);
        return tutti_native_check_aliasing(call);
    }

    task->has_buffer_overlap = tutti_task_has_overlap(task);

    /* The native Gatherv and Scatterv skip the root's own block if its destination is empty. */
    bool is_skipped = destination.bytes == 0 && traits->has_variable_blocks;
    task->has_long_local_block = source.bytes > destination.bytes && !is_skipped;
    if (source.bytes >= destination.bytes) return MPI_SUCCESS;
    return tutti_native_check_arguments(call->collective, TUTTI_SPARE_CAPACITY);
}

tutti_dispatch_reason tutti_task_check_buffers(tutti_task *task, const tutti_call *call, int *mpi_error)
{
    if (task->has_null_type) *mpi_error = tutti_native_check_arguments(call->collective, TUTTI_NULL_TYPE);
    if (!*mpi_error && task->send.is_present && task->receive.is_present) *mpi_error = compare_buffers(task, call);
    return *mpi_error ? TUTTI_NATIVE_INVALID : TUTTI_HANDLED;
}
