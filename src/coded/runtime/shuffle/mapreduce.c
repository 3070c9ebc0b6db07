/* Coded MapReduce, after Li, Maddah-Ali, Yu and Avestimehr. Batch b is mapped by the b-th subset of r ranks. In any
 * group of r + 1 ranks, each member then lacks its part of one batch, which all the others hold. */
#include "coded/math/shuffle/subsets.h"
#include "coded/runtime/shuffle/emitter.h"
#include "coded/runtime/shuffle/shuffle.h"
#include "util/large_allocation.h"

#include <stdlib.h>
#include <xxhash.h>

typedef struct {
    const tutti_mapreduce_job *job;
    tutti_peers peers;
    int replica_count, batch_count;

    /* These arrays are indexed by batch. */
    tutti_map_output **mapped; /* its part for each rank; nullptr if this rank does not map it */
    tutti_replica_hash *hashes;
    uint64_t *lengths; /* of the parts for this rank */
    tutti_bytes *parts;
    char *received; /* holds those of `parts` that others mapped */
} mapreduce_state;

static tutti_status check_job(mapreduce_state *state, tutti_error *error)
{
    const tutti_mapreduce_job *job = state->job;
    int replica_count = job->replicas ? job->replicas : 1;
    int rank_count = state->peers.rank_count;
    state->replica_count = replica_count;

    uint64_t shared[] = {replica_count, job->route, !job->reduce};
    tutti_status status = tutti_peers_check_equal(&state->peers, shared, TUTTI_COUNT(shared),
                                                  "replicas, route and kind of reduce", error);
    if (status) return status;

    if (!job->map || !job->reduce == !job->reduce_bytes)
        return tutti_fail(error, TUTTI_INVALID, "a job needs `map`, and either `reduce` or `reduce_bytes`");
    if ((unsigned)job->route > TUTTI_ROUTE_XOR)
        return tutti_fail(error, TUTTI_INVALID, "the route of a MapReduce job is auto, plain or XOR");
    if (replica_count < 1 || replica_count > rank_count)
        return tutti_fail(error, TUTTI_INVALID,
                          "%d replicas are asked for, but there must be from 1 to %d, the number of ranks",
                          replica_count, rank_count);
    if (replica_count > TUTTI_MAX_REPLICAS)
        return tutti_fail(error, TUTTI_LIMIT, "%d replicas are past the limit of %d", replica_count,
                          TUTTI_MAX_REPLICAS);
    if (tutti_binomial(rank_count, replica_count) > TUTTI_MAX_BATCHES)
        return tutti_fail(error, TUTTI_LIMIT,
                          "%d replicas on %d ranks need more groups than the limit of %d; use fewer replicas",
                          replica_count, rank_count, TUTTI_MAX_BATCHES);

    state->batch_count = tutti_binomial(rank_count, replica_count);
    return TUTTI_OK;
}

static tutti_status map_batch(mapreduce_state *state, int batch, tutti_error *error)
{
    const tutti_mapreduce_job *job = state->job;
    tutti_emitter emitter = {.rank_count = state->peers.rank_count, .is_keyed = job->reduce};
    emitter.parts = tutti_allocate(emitter.rank_count, sizeof *emitter.parts);
    state->mapped[batch] = emitter.parts;
    if (!emitter.parts) return tutti_fail_memory(error);

    tutti_error_set(error, "map failed on batch %d", batch);
    tutti_status status = job->map(job->context, batch, state->batch_count, &emitter, error);
    if (status) return status;
    if (emitter.status) return tutti_fail(error, emitter.status, "%s", emitter.error.message);

    uint64_t hash = 0;
    for (int rank = 0; state->replica_count > 1 && rank < emitter.rank_count; rank++)
        hash = XXH3_64bits_withSeed(emitter.parts[rank].data, emitter.parts[rank].bytes, hash);
    state->hashes[batch] = tutti_replica_hash_create(hash);
    return TUTTI_OK;
}

static tutti_status map_local_batches(mapreduce_state *state, tutti_error *error)
{
    state->mapped = tutti_allocate(state->batch_count, sizeof *state->mapped);
    state->hashes = tutti_allocate(state->batch_count, sizeof *state->hashes);
    state->lengths = tutti_allocate(state->batch_count, sizeof *state->lengths);
    state->parts = tutti_allocate(state->batch_count, sizeof *state->parts);
    if (!state->mapped || !state->hashes || !state->lengths || !state->parts) return tutti_fail_memory(error);

    tutti_status status = TUTTI_OK;
    int mappers[TUTTI_MAX_REPLICAS];
    int batch = 0;
    tutti_subset_init(mappers, state->replica_count);
    do {
        if (tutti_subset_find(mappers, state->replica_count, state->peers.rank) >= 0)
            status = map_batch(state, batch, error);
        batch++;
    } while (!status && tutti_subset_advance(mappers, state->replica_count, state->peers.rank_count));
    return status;
}

static tutti_status compare_replicas(mapreduce_state *state, tutti_error *error)
{
    if (state->replica_count == 1) return TUTTI_OK;

    int batch = tutti_peers_find_mismatch(&state->peers, state->hashes, state->batch_count);
    if (batch < 0) return TUTTI_OK;
    return tutti_fail(error, TUTTI_INVALID,
                      "the replicas of batch %d differ: all ranks must see the same input and map it to the same bytes",
                      batch);
}

/* Collective. The highest rank that maps a batch tells every rank the length of its part. Those batches are
 * consecutive. */
static tutti_status exchange_lengths(mapreduce_state *state, tutti_error *error)
{
    int rank_count = state->peers.rank_count;
    int first_batch = tutti_binomial(state->peers.rank, state->replica_count);
    int batch_count = tutti_binomial(state->peers.rank, state->replica_count - 1);
    uint64_t *lengths = tutti_allocate(rank_count, batch_count * sizeof *lengths);
    int *send_counts = tutti_allocate(rank_count, 4 * sizeof(int));
    bool has_memory = lengths && send_counts;
    tutti_status status =
        tutti_status_agree(state->peers.comm, has_memory ? TUTTI_OK : tutti_fail_memory(error), error);

    if (!status && has_memory) {
        int *send_offsets = send_counts + rank_count;
        int *receive_counts = send_offsets + rank_count;
        int *receive_offsets = receive_counts + rank_count;
        for (int rank = 0; rank < rank_count; rank++) {
            for (int i = 0; i < batch_count; i++)
                lengths[rank * batch_count + i] = state->mapped[first_batch + i][rank].bytes;
            send_counts[rank] = batch_count;
            send_offsets[rank] = rank * batch_count;
            receive_counts[rank] = tutti_binomial(rank, state->replica_count - 1);
            receive_offsets[rank] = tutti_binomial(rank, state->replica_count);
        }
        MPI_Alltoallv(lengths, send_counts, send_offsets, MPI_UINT64_T, state->lengths, receive_counts, receive_offsets,
                      MPI_UINT64_T, state->peers.comm);
    }

    free(lengths);
    free(send_counts);
    return status;
}

/* Sets `parts` to the local map output or to space in `received`. Adds the size of the former to `*local_bytes`. */
static tutti_status allocate_parts(mapreduce_state *state, uint64_t *local_bytes, tutti_error *error)
{
    size_t bytes = 0;
    for (int batch = 0; batch < state->batch_count; batch++)
        if (!state->mapped[batch]) bytes += roundup(state->lengths[batch], alignof(max_align_t));
    state->received = tutti_allocate_large(bytes);
    if (!state->received) return tutti_fail_memory(error);

    char *destination = state->received;
    for (int batch = 0; batch < state->batch_count; batch++) {
        size_t length = state->lengths[batch];
        const tutti_map_output *mapped = state->mapped[batch];
        state->parts[batch] = (tutti_bytes){mapped && length ? mapped[state->peers.rank].data : destination, length};
        if (mapped)
            *local_bytes += length;
        else
            destination += roundup(length, alignof(max_align_t));
    }
    return TUTTI_OK;
}

static void get_group_terms(void *context, const int *members, int group_size, tutti_term *terms)
{
    const mapreduce_state *state = context;
    for (int k = 0; k < group_size; k++) {
        int batch = tutti_subset_get_index(members, group_size, k);
        const tutti_map_output *mapped = state->mapped[batch];
        terms[k].data = mapped ? mapped[members[k]].data : (char *)state->parts[batch].data;
        terms[k].bytes = mapped ? mapped[members[k]].bytes : state->parts[batch].bytes;
    }
}

static void plan_route(void *context, tutti_route route, tutti_multicast_plan *plan)
{
    const mapreduce_state *state = context;
    tutti_multicast_plan_add_groups(plan, route, state->replica_count + 1, get_group_terms, context);
}

static tutti_status shuffle_parts(mapreduce_state *state, tutti_shuffle_report *report, tutti_error *error)
{
    tutti_shuffle shuffle = {.plan = plan_route,
                             .context = state,
                             .route = state->job->route,
                             .last_route = state->replica_count > 1 ? TUTTI_ROUTE_XOR : TUTTI_ROUTE_PLAIN,
                             .start = tutti_now()};
    tutti_status status = compare_replicas(state, error);
    if (!status) status = exchange_lengths(state, error);
    if (!status)
        status = tutti_status_agree(state->peers.comm, allocate_parts(state, &shuffle.local_bytes, error), error);
    return status ? status : tutti_shuffle_run(&state->peers, &shuffle, report, error);
}

/* Frees the map output, except for the parts of `retained_rank`, which may be -1. */
static void free_parts(mapreduce_state *state, int retained_rank)
{
    if (!state->mapped) return;

    for (int batch = 0; batch < state->batch_count; batch++) {
        tutti_map_output *parts = state->mapped[batch];
        for (int rank = 0; parts && rank < state->peers.rank_count; rank++) {
            if (rank == retained_rank) continue;
            free(parts[rank].data);
            parts[rank].data = nullptr;
        }
    }
}

static tutti_status run_reduce(mapreduce_state *state, tutti_error *error)
{
    const tutti_mapreduce_job *job = state->job;
    free_parts(state, state->peers.rank);
    tutti_error_set(error, "reduce failed on rank %d", state->peers.rank);
    if (job->reduce) return tutti_reduce_by_key(job, state->parts, state->batch_count, error);
    return job->reduce_bytes(job->context, state->parts, state->batch_count, error);
}

tutti_status tutti_mapreduce(MPI_Comm comm, const tutti_mapreduce_job *job, tutti_shuffle_report *report,
                             tutti_error *error)
{
    tutti_error cause; /* callbacks always get a non-null `error` */
    mapreduce_state state = {.job = job};
    tutti_status status = tutti_peers_create(&state.peers, comm, &cause);
    if (!status) status = tutti_status_agree(state.peers.comm, check_job(&state, &cause), &cause);
    if (!status) status = tutti_status_agree(state.peers.comm, map_local_batches(&state, &cause), &cause);
    if (!status) status = shuffle_parts(&state, report, &cause);
    if (!status) status = tutti_status_agree(state.peers.comm, run_reduce(&state, &cause), &cause);

    free_parts(&state, -1);
    for (int batch = 0; state.mapped && batch < state.batch_count; batch++) free(state.mapped[batch]);
    free(state.mapped);
    free(state.hashes);
    free(state.lengths);
    free(state.parts);
    free(state.received);
    tutti_peers_free(&state.peers);
    return status ? tutti_fail(error, status, "%s", cause.message) : TUTTI_OK;
}
