/* The native collectives. The last rank to arrive checks that all made the same call, and moves all ranks' data. Like
 * the real libraries, they refuse a negative count locally, let idle ranks leave a blocking Gatherv or Scatterv out,
 * and return from a short blocking Reduce or Gather before its root has called it. */
#include "collectives/signatures.h"
#include "simulator/native_mpi.h"
#include "util/hash_table.h"

#include <stdlib.h>
#include <string.h>

constexpr int FIRST_COLLECTIVE_TAG = -2; /* the others are lower */
constexpr uint64_t KEYS_PER_START = (uint64_t)1 << 40;

typedef struct sim_meeting {
    LIST_ENTRY(sim_meeting) link;
    uint64_t key;
    int signature, arrival_count;
    void *arguments[SIM_MAX_RANKS];
    sim_request *requests[SIM_MAX_RANKS];
} sim_meeting;

void sim_meeting_join(sim_comm *comm, uint64_t key, int signature, sim_meeting_action *action, void *argument,
                      sim_request *request)
{
    sim_context *context = comm->context;
    sim_meeting *meeting = LIST_FIRST(&context->meetings);
    while (meeting && meeting->key != key) meeting = LIST_NEXT(meeting, link);
    if (!meeting) {
        meeting = sim_allocate(1, sizeof *meeting);
        meeting->key = key;
        meeting->signature = signature;
        LIST_INSERT_HEAD(&context->meetings, meeting, link);
    }
    if (meeting->signature != signature)
        sim_fail("ranks make different native calls: %d and %d", meeting->signature, signature);

    meeting->arguments[comm->rank] = argument;
    meeting->requests[comm->rank] = request;
    if (++meeting->arrival_count < context->size) return;

    action(meeting->arguments, context->size);
    double seconds = sim_latency_seconds * (1 + 8 * tutti_random_unit(&sim_random));
    for (int rank = 0; rank < context->size; rank++) {
        meeting->requests[rank]->completion_time = sim_time + seconds;
        sim_wake(context->world_ranks[rank], sim_time + seconds);
    }
    LIST_REMOVE(meeting, link);
    free(meeting);
}

typedef struct {
    char *address;
    size_t bytes;
} block;

/* Pass index 0 for a side with one block. */
static block get_block(const tutti_buffer_arguments *side, int index)
{
    const int *counts = side->counts, *displacements = side->displacements;
    size_t type_bytes = sim_type_get_size(side->types ? ((const MPI_Datatype *)side->types)[index] : side->type);
    size_t count = counts ? counts[index] : side->count;
    size_t offset = displacements ? displacements[index] * (side->types ? 1 : type_bytes) : index * count * type_bytes;
    return (block){(char *)side->buffer + offset, count * type_bytes};
}

static void copy_block(block to, block from, const sim_request *receive)
{
    size_t bytes = sim_request_truncate(receive, from.bytes, to.bytes);
    if (bytes == 0) return;
    if (!to.address || !from.address) sim_fail("a block of %zu bytes has no address", bytes);
    memmove(to.address, from.address, bytes);
}

static void swap_blocks(block first, block second)
{
    if (first.bytes != second.bytes) sim_fail("blocks in place have %zu and %zu bytes", first.bytes, second.bytes);

    char *saved = memcpy(sim_allocate(first.bytes, 1), first.address, first.bytes);
    memcpy(first.address, second.address, first.bytes);
    memcpy(second.address, saved, first.bytes);
    free(saved);
}

static void move_block(tutti_call *const *calls, int from, int to)
{
    const tutti_collective_traits *kind = &tutti_collectives[calls[0]->collective];
    const tutti_buffer_arguments *input = kind->shape == TUTTI_VECTOR ? &calls[from]->receive : &calls[from]->send;
    const tutti_buffer_arguments *output = &calls[to]->receive;
    if (output->buffer == MPI_IN_PLACE) return;

    bool has_block_per_receiver = kind->shape == TUTTI_PAIRS && !kind->to_root;
    block destination = get_block(output, kind->from_root ? 0 : from);
    const sim_request *receive = TUTTI_CONTAINER_OF(calls[to], sim_request, call);
    if (input->buffer != MPI_IN_PLACE)
        copy_block(destination, get_block(input, has_block_per_receiver ? to : 0), receive);
    else if (!has_block_per_receiver)
        copy_block(destination, get_block(&calls[from]->receive, from), receive);
    else if (from < to)
        swap_blocks(destination, get_block(&calls[from]->receive, to));
}

static void move_blocks(tutti_call *const *calls, int rank_count)
{
    const tutti_collective_traits *kind = &tutti_collectives[calls[0]->collective];
    int root = calls[0]->root;
    for (int from = 0; from < rank_count; from++)
        for (int to = 0; to < rank_count; to++)
            if ((!kind->from_root || from == root) && (!kind->to_root || to == root)) move_block(calls, from, to);
}

static size_t get_result_count(const tutti_call *call, int rank)
{
    return call->receive.counts ? ((const int *)call->receive.counts)[rank] : call->receive.count;
}

static void reduce_blocks(tutti_call *const *calls, int rank_count)
{
    const tutti_call *first = calls[0];
    const tutti_collective_traits *kind = &tutti_collectives[first->collective];
    bool scatters = kind->shape == TUTTI_BLOCKS;
    size_t type_bytes = sim_type_get_size(first->receive.type), count = 0;
    for (int rank = 0; rank < (scatters ? rank_count : 1); rank++) count += get_result_count(first, rank);

    char *sums = sim_allocate(count, type_bytes);
    for (int rank = 0; rank < rank_count; rank++) {
        const tutti_call *call = calls[rank];
        const void *terms = call->send.buffer == MPI_IN_PLACE ? call->receive.buffer : call->send.buffer;
        if (rank == 0) {
            memcpy(sums, terms, count * type_bytes);
            continue;
        }

        /* As in Open MPI, an operation gets whole vectors in a Reduce, and slices in an Allreduce. */
        size_t head_count = kind->distributes ? (count + 1) / 2 : count;
        size_t head_bytes = head_count * type_bytes;
        sim_reduce(sums, terms, head_count, first->receive.type, first->op);
        if (head_count < count)
            sim_reduce(sums + head_bytes, (const char *)terms + head_bytes, count - head_count, first->receive.type,
                       first->op);
    }

    const char *next = sums;
    for (int rank = 0; rank < rank_count; rank++) {
        size_t bytes = get_result_count(first, rank) * type_bytes;
        if (!kind->to_root || rank == first->root) memcpy((char *)calls[rank]->receive.buffer, next, bytes);
        if (scatters) next += bytes;
    }
    free(sums);
}

static void scan_vectors(tutti_call *const *calls, int rank_count)
{
    const tutti_call *first = calls[0];
    bool is_exclusive = tutti_collectives[first->collective].is_exclusive;
    size_t bytes = get_block(&first->receive, 0).bytes;
    char *prefix = sim_allocate(2, bytes);
    char *sums = prefix + bytes;

    for (int rank = 0; rank < rank_count; rank++) {
        const tutti_call *call = calls[rank];
        memcpy(prefix, sums, bytes);
        memcpy(sums, call->send.buffer == MPI_IN_PLACE ? call->receive.buffer : call->send.buffer, bytes);
        if (rank > 0) sim_reduce(sums, prefix, first->receive.count, first->receive.type, first->op);
        if (rank > 0 || !is_exclusive) memcpy((char *)call->receive.buffer, is_exclusive ? prefix : sums, bytes);
    }
    free(prefix);
}

static void run_collective(void *const *arguments, int rank_count)
{
    tutti_call *const *calls = (tutti_call *const *)arguments;
    if (calls[0]->collective == TUTTI_BARRIER) return;
    if (tutti_collectives[calls[0]->collective].is_prefix)
        scan_vectors(calls, rank_count);
    else if (tutti_collectives[calls[0]->collective].reduces)
        reduce_blocks(calls, rank_count);
    else
        move_blocks(calls, rank_count);
}

void sim_collective_start(sim_request *request)
{
    tutti_call *call = &request->call;
    int signature = (call->root * TUTTI_FORM_COUNT + (int)call->form) * TUTTI_COLLECTIVE_COUNT + (int)call->collective;
    request->meeting_key += KEYS_PER_START * request->is_persistent;
    sim_meeting_join(sim_comm_get(call->comm), request->meeting_key, signature, run_collective, call, request);
}

/* Returns an MPI error code. Each collective has its own tag. */
static int transfer_block(const tutti_call *call, block data, bool is_send, int peer)
{
    int tag = FIRST_COLLECTIVE_TAG - (int)call->collective;
    if (data.bytes == 0) return MPI_SUCCESS;
    if (!is_send) return sim_receive(data.address, data.bytes, peer, tag, call->comm);

    MPI_Request request;
    PMPI_Isend(data.address, (int)data.bytes, MPI_BYTE, peer, tag, call->comm, &request);
    return PMPI_Wait(&request, MPI_STATUS_IGNORE);
}

static int exchange_with_root(const tutti_call *call, const sim_comm *comm)
{
    bool is_gather = tutti_collectives[call->collective].to_root;
    const tutti_buffer_arguments *single_side = is_gather ? &call->send : &call->receive;
    if (comm->rank != call->root) return transfer_block(call, get_block(single_side, 0), is_gather, call->root);

    int mpi_error = MPI_SUCCESS;
    for (int peer = 0; peer < comm->context->size; peer++) {
        block peer_block = get_block(is_gather ? &call->receive : &call->send, peer);
        if (peer != comm->rank) {
            if (transfer_block(call, peer_block, !is_gather, peer)) mpi_error = MPI_ERR_TRUNCATE;
        } else if (single_side->buffer != MPI_IN_PLACE) {
            block local_block = get_block(single_side, 0);
            copy_block(is_gather ? peer_block : local_block, is_gather ? local_block : peer_block, &(sim_request){});
        }
    }
    return mpi_error;
}

static int reduce_at_root(const tutti_call *call, const sim_comm *comm)
{
    block sums = get_block(&call->receive, 0);
    block input = {(char *)call->send.buffer, sums.bytes};
    if (comm->rank != call->root) return transfer_block(call, input, true, call->root);

    if (call->send.buffer != MPI_IN_PLACE) copy_block(sums, input, &(sim_request){});
    block terms = {sim_allocate(sums.bytes, 1), sums.bytes};
    for (int peer = 0; peer < comm->context->size; peer++) {
        if (peer == comm->rank) continue;
        if (transfer_block(call, terms, false, peer)) sim_fail("rank %d reduces more than %zu bytes", peer, sums.bytes);
        sim_reduce(sums.address, terms.address, call->receive.count, call->receive.type, call->op);
    }
    free(terms.address);
    return MPI_SUCCESS;
}

static bool is_short_call_to_root(const tutti_call *call, const sim_comm *comm)
{
    if (call->form != TUTTI_BLOCKING || !tutti_collectives[call->collective].to_root) return false;

    bool has_size_in_receive = call->collective == TUTTI_REDUCE || comm->rank == call->root;
    return get_block(has_size_in_receive ? &call->receive : &call->send, 0).bytes <= SIM_SHORT_BYTES;
}

static int make_call(const tutti_call *call)
{
    const tutti_collective_traits *kind = &tutti_collectives[call->collective];
    sim_comm *comm = sim_comm_get(call->comm);
    if (call->send.count < 0 || call->receive.count < 0) return MPI_ERR_COUNT;
    if (call->form == TUTTI_BLOCKING && kind->is_rooted && kind->shape == TUTTI_VECTOR && call->receive.count == 0)
        return MPI_SUCCESS;
    if (call->form == TUTTI_BLOCKING && kind->is_rooted && kind->has_variable_blocks)
        return exchange_with_root(call, comm);
    if (is_short_call_to_root(call, comm))
        return kind->reduces ? reduce_at_root(call, comm) : exchange_with_root(call, comm);

    int mpi_error = MPI_SUCCESS;
    sim_request *request = sim_allocate(1, sizeof *request);
    request->is_persistent = call->form == TUTTI_PERSISTENT;
    request->call = *call;
    request->meeting_key = comm->call_count++;
    if (call->form == TUTTI_BLOCKING) request->mpi_error = &mpi_error;
    MPI_Request handle = (MPI_Request)request;
    if (call->form != TUTTI_PERSISTENT) PMPI_Start(&handle);
    if (call->form == TUTTI_BLOCKING)
        PMPI_Wait(&handle, MPI_STATUS_IGNORE);
    else
        *call->request = handle;
    return mpi_error;
}

#define DEFINE_CALL(function, NAME, FORM)                                                                              \
    int function(TUTTI_AS_##FORM(NAME, TUTTI_NARROW))                                                                  \
    {                                                                                                                  \
        return make_call(&(tutti_call){TUTTI_##NAME, TUTTI_##FORM, TUTTI_AS_##FORM(NAME, TUTTI_FIELD)});               \
    }
#define DEFINE_FORMS(name, Name, NAME)                                                                                 \
    DEFINE_CALL(PMPI_##Name, NAME, BLOCKING)                                                                           \
    DEFINE_CALL(PMPI_I##name, NAME, NONBLOCKING)                                                                       \
    DEFINE_CALL(TUTTI_NATIVE_INIT(Name), NAME, PERSISTENT)

TUTTI_EACH_COLLECTIVE(DEFINE_FORMS) // NOLINT(readability-inconsistent-declaration-parameter-name)
