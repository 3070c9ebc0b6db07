/* Which arguments of each collective count on which rank (MPI 4.1, chapter 6). */
#include "dispatch/gpu/footprint.h"

#include "datatype/datatype.h"

typedef struct {
    int rank, local_size, peer_count;
    bool is_root;
    bool is_leaf; /* it has a block for the root or from the root */
} role;

static bool find_role(role *local, const tutti_call *call, const tutti_comm_state *comm)
{
    int is_inter = false;
    *local = (role){};
    if (!comm->is_unsupported) {
        local->rank = comm->group->rank;
        local->local_size = comm->group->layout.rank_count;
    } else {
        if (call->comm == MPI_COMM_NULL || !call->comm || PMPI_Comm_test_inter(call->comm, &is_inter)) return false;
        PMPI_Comm_rank(call->comm, &local->rank);
        PMPI_Comm_size(call->comm, &local->local_size);
    }

    local->peer_count = local->local_size;
    if (is_inter) PMPI_Comm_remote_size(call->comm, &local->peer_count);
    local->is_root = call->root == (is_inter ? MPI_ROOT : local->rank);
    local->is_leaf = call->root >= 0 && call->root < local->peer_count;
    return true;
}

static tutti_operand make_single_block(const void *buffer, MPI_Count count, MPI_Datatype type)
{
    return (tutti_operand){.side = {.buffer = buffer, .count = count, .type = type},
                           .block_count = buffer != MPI_IN_PLACE};
}

static tutti_operand make_blocks(const tutti_buffer_arguments *side, bool has_block_per_peer, bool varies,
                                 const role *local)
{
    if (!has_block_per_peer) return make_single_block(side->buffer, side->count, side->type);
    if (!varies) return make_single_block(side->buffer, side->count * local->peer_count, side->type);

    bool is_valid = side->buffer != MPI_IN_PLACE && side->counts && side->displacements;
    return (tutti_operand){.side = *side, .block_count = is_valid ? local->peer_count : 0};
}

static void describe_reduction(tutti_footprint *footprint, const tutti_call *call, const role *local)
{
    const tutti_collective_traits *traits = &tutti_collectives[call->collective];
    const tutti_buffer_arguments *receive = &call->receive;
    if (traits->has_variable_blocks && !receive->counts) return;

    MPI_Count output_count = tutti_buffer_get_count(call, receive, local->rank);
    MPI_Count input_count = traits->shape == TUTTI_VECTOR ? output_count : 0;
    for (int rank = 0; traits->shape == TUTTI_BLOCKS && rank < local->local_size; rank++)
        input_count += tutti_buffer_get_count(call, receive, rank);

    bool has_output = !traits->to_root || local->is_root;
    if (tutti_collective_omits_rank(call->collective, local->rank)) has_output = call->send.buffer == MPI_IN_PLACE;
    const void *input = call->send.buffer == MPI_IN_PLACE && has_output ? receive->buffer : call->send.buffer;
    if (!traits->to_root || local->is_leaf) footprint->send = make_single_block(input, input_count, receive->type);
    if (has_output) footprint->receive = make_single_block(receive->buffer, output_count, receive->type);
}

static void describe_move(tutti_footprint *footprint, const tutti_call *call, const role *local)
{
    const tutti_collective_traits *traits = &tutti_collectives[call->collective];
    bool sends = !traits->is_rooted || (traits->from_root ? local->is_root : local->is_leaf);
    bool receives = !traits->is_rooted || (traits->to_root ? local->is_root : local->is_leaf);
    if (call->collective == TUTTI_BCAST) {
        if (sends || receives) footprint->receive = make_blocks(&call->receive, false, false, local);
        return;
    }

    if (sends)
        footprint->send = make_blocks(&call->send, traits->shape == TUTTI_PAIRS && !traits->to_root,
                                      traits->has_variable_blocks, local);
    if (receives)
        footprint->receive = make_blocks(&call->receive, !traits->from_root, traits->has_variable_blocks, local);
}

typedef struct {
    tutti_type *type; /* a reference; nullptr if the block is empty or invalid */
    const char *base;
    size_t bytes;
} block;

static block get_block(const tutti_operand *operand, const tutti_call *call, int index)
{
    const tutti_buffer_arguments *side = &operand->side;
    MPI_Count count = tutti_buffer_get_count(call, side, index);
    int error = MPI_SUCCESS;
    block found = {.type = count > 0 ? tutti_type_get(tutti_buffer_get_type(call, side, index), &error) : nullptr};
    if (!found.type) return found;

    const tutti_typemap *pattern = &found.type->typemap;
    if (__builtin_mul_overflow(count, pattern->size, &found.bytes) || !found.bytes) {
        tutti_type_release(found.type);
        return (block){};
    }

    MPI_Aint displacement = side->counts ? tutti_buffer_get_displacement(call, side, index) : 0;
    found.base = tutti_address_add(side->buffer, side->types ? displacement : displacement * pattern->stride);
    return found;
}

/* The blocks of an Alltoallw may lie in separate allocations. The driver can copy those in host memory as well. */
static void locate_operand(tutti_operand *operand, const tutti_call *call)
{
    for (int index = 0; index < operand->block_count; index++) {
        block found = get_block(operand, call, index);
        if (!found.type) continue;

        operand->location = tutti_driver_locate(tutti_typemap_get_first_byte(&found.type->typemap, found.base));
        tutti_type_release(found.type);
        if (operand->location.on_device || !operand->side.types) return;
    }
}

bool tutti_footprint_locate(tutti_footprint *footprint, const tutti_call *call, const tutti_comm_state *comm)
{
    role local;
    if (call->collective == TUTTI_BARRIER || !find_role(&local, call, comm)) return false;

    *footprint = (tutti_footprint){};
    if (tutti_collectives[call->collective].reduces)
        describe_reduction(footprint, call, &local);
    else
        describe_move(footprint, call, &local);
    footprint->receive.is_written = !(call->collective == TUTTI_BCAST && local.is_root);

    locate_operand(&footprint->send, call);
    locate_operand(&footprint->receive, call);
    return footprint->send.location.on_device || footprint->receive.location.on_device;
}

static void append_rows(void *rows, char *address, size_t bytes, size_t count, size_t stride)
{
    tutti_row_list_append(rows, (tutti_rows){address, bytes, count, stride});
}

void tutti_operand_list_rows(const tutti_operand *operand, const tutti_call *call, tutti_row_list *rows)
{
    for (int index = 0; index < operand->block_count; index++) {
        block found = get_block(operand, call, index);
        if (found.type) tutti_typemap_visit_runs(&found.type->typemap, found.base, found.bytes, append_rows, rows);
        tutti_type_release(found.type);
    }
}
