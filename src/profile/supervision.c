/* Counting rank 0's pending calls for the supervisor of a job with --survive; see root_state.h. */
#include "pmpi/wrapper.h"
#include "profile/observer.h"
#include "profile/root_state.h"

static tutti_root_state *root_state;
static atomic_bool has_duplicated;

bool tutti_supervision_attach(void)
{
    const char *path = getenv(TUTTI_ROOT_STATE_VARIABLE);
    if (path && !root_state) root_state = tutti_root_state_map(path);
    return root_state;
}

static bool has_all_ranks(MPI_Comm comm)
{
    if (comm == MPI_COMM_NULL) return false;

    int rank_count = 0, world_rank_count;
    PMPI_Comm_size(comm, &rank_count);
    PMPI_Comm_size(MPI_COMM_WORLD, &world_rank_count);
    return rank_count == world_rank_count;
}

/* Returns TUTTI_SUPERVISED_CALL_COUNT for a call that is not supervised. */
static tutti_supervised_call classify_call(const tutti_mpi_call *call)
{
    switch (call->function) {
    case TUTTI_MPI_INIT: return TUTTI_STARTUP_CALL;
    case TUTTI_MPI_COMM_DUP:
        if (!has_all_ranks(call->comm)) return TUTTI_SUPERVISED_CALL_COUNT;
        return atomic_exchange(&has_duplicated, true) ? TUTTI_COLLECTIVE_CALL : TUTTI_STARTUP_CALL;
    case TUTTI_MPI_COMM_SPLIT:
    case TUTTI_MPI_BARRIER:
    case TUTTI_MPI_ALLREDUCE: return has_all_ranks(call->comm) ? TUTTI_COLLECTIVE_CALL : TUTTI_SUPERVISED_CALL_COUNT;
    default: return TUTTI_SUPERVISED_CALL_COUNT;
    }
}

void tutti_supervision_enter(tutti_mpi_call *call)
{
    tutti_supervised_call kind = classify_call(call);
    if (kind == TUTTI_SUPERVISED_CALL_COUNT) return;

    call->supervised_count = &root_state->pending_counts[kind];
    root_state->transition_count++;
    (*call->supervised_count)++;
}

void tutti_supervision_leave(const tutti_mpi_call *call)
{
    if (!call->supervised_count) return;

    root_state->transition_count++;
    (*call->supervised_count)--;
}

/* tutti's libraries agree on errors through this name, also when they create a team. */
int PMPI_Allreduce(TUTTI_OF_ALLREDUCE(TUTTI_NARROW)) // NOLINT(readability-inconsistent-declaration-parameter-name)
{
    auto next = TUTTI_NEXT_OR(PMPI_Allreduce, nullptr);
    if (!root_state) return next(TUTTI_OF_ALLREDUCE(TUTTI_ARGUMENT));

    tutti_mpi_call call = {.function = TUTTI_MPI_ALLREDUCE, .comm = comm};
    tutti_supervision_enter(&call);
    int error = next(TUTTI_OF_ALLREDUCE(TUTTI_ARGUMENT));
    tutti_supervision_leave(&call);
    return error;
}
