/* Broadcasting the id of a communicator that could not derive one. */
#include "comm/comm_id.h"

#include "comm/context.h"
#include "engine/operation.h"
#include "transport/abort.h"
#include "transport/consensus.h"
#include "util/random.h"

static atomic_uint created_id_count;

static void abort_on_error(int mpi_error)
{
    if (mpi_error)
        tutti_abort_job(mpi_error, "the agreement on a communicator's id failed with MPI error %d", mpi_error);
}

static void finish_broadcast(tutti_pending_request *request, int mpi_error)
{
    tutti_comm_state *state = TUTTI_CONTAINER_OF(request, tutti_comm_state, id_request);
    abort_on_error(mpi_error);
    state->has_id = true;
    tutti_comm_state_release(state);
}

/* The broadcast has the form of the program's call, and so stands where the native MPI's own collective would. An extra
 * non-blocking one could be reordered with the collectives that Open MPI starts for a pending MPI_Comm_idup. */
static void start_broadcast(tutti_comm_state *state, bool is_blocking)
{
    uint64_t serial_number = (uint64_t)tutti_context_get()->rank << 32 | atomic_fetch_add(&created_id_count, 1);
    state->id = tutti_hash_mix(~serial_number);
    state->id_state = TUTTI_ID_REQUESTED;
    if (is_blocking) {
        int mpi_error = PMPI_Bcast(&state->id, 1, MPI_UINT64_T, 0, state->comm);
        abort_on_error(mpi_error);
        state->has_id = true;
        return;
    }

    MPI_Request request;
    state->id_request.on_complete = finish_broadcast;
    state->reference_count++;
    int mpi_error = PMPI_Ibcast(&state->id, 1, MPI_UINT64_T, 0, state->comm, &request);

    tutti_lock_acquire();
    if (!mpi_error && !tutti_request_set_add(&state->id_request, request)) mpi_error = MPI_ERR_NO_MEM;
    abort_on_error(mpi_error);
    tutti_lock_release();
}

void tutti_comm_id_wait(tutti_comm_state *state)
{
    while (state->id_state == TUTTI_ID_REQUESTED) {
        tutti_lock_acquire();
        if (!state->has_id) tutti_engine_poll(false);
        if (!state->has_id) tutti_request_set_poll(false);
        if (state->has_id) state->id_state = TUTTI_ID_AGREED;
        tutti_lock_release();
    }
}

/* Collective. A rank whose eager call was refused may repeat it after the other ranks have made theirs with the native
 * MPI. So eager calls move to tutti only if no rank has refused a call, and all have counted the same calls. */
static void decide_eager_state(tutti_comm_state *state)
{
    uint64_t values[TUTTI_COLLECTIVE_COUNT + 1];
    for (int collective = 0; collective < TUTTI_COLLECTIVE_COUNT; collective++)
        values[collective] = state->selection.counters[collective].call_count;
    values[TUTTI_COLLECTIVE_COUNT] = state->has_refused_call ? 1 + state->group->rank : 0;

    int differing_index;
    abort_on_error(tutti_values_compare(state->comm, values, TUTTI_COUNT(values), &differing_index));
    state->eager_state = differing_index < 0 ? TUTTI_EAGER_ALLOWED : TUTTI_EAGER_NATIVE;
}

bool tutti_comm_id_request(tutti_comm_state *state, const tutti_selection_key *key, bool is_handled)
{
    if (key->is_skippable) return false;
    if (key->is_eager) {
        state->needs_id = true; /* `is_handled` may depend on a size that differs between ranks */
        return false;
    }

    bool is_needed = is_handled || (key->is_blocking && state->needs_id);
    if (is_needed && state->id_state == TUTTI_ID_UNSET) start_broadcast(state, key->is_blocking);
    if (key->is_blocking) tutti_comm_id_wait(state);

    /* In a Scan, a rank must not wait for higher ranks. */
    bool waits_for_all = key->is_blocking && !tutti_collectives[key->collective].is_prefix;
    if (waits_for_all && tutti_comm_id_is_agreed(state) && state->eager_state == TUTTI_EAGER_UNDECIDED)
        decide_eager_state(state);
    return true;
}

uint64_t *tutti_comm_get_pair_numbers(tutti_comm_state *state)
{
    if (!state->pair_numbers)
        state->pair_numbers = tutti_allocate(state->group->layout.rank_count, sizeof *state->pair_numbers);
    return state->pair_numbers;
}
