/* The linker routes dispatch and selection through this file, which records their results. */
#include "simulator/choice_check.h"

#include "dispatch/call_statistics.h"
#include "dispatch/selection.h"
#include "simulator/native_mpi.h"
#include "util/allocation.h"

typedef struct sim_choice {
    bool is_recorded;
    int rank;
    tutti_collective collective;
    tutti_dispatch_reason reason;
    uint64_t parameter_hash; /* zero if unknown, as on the fast path */
} sim_choice;

static sim_choice latest_choice;

static uint64_t hash_parameters(const tutti_task *task)
{
    const tutti_choice *choice = &task->choice;
    const uint64_t values[] = {choice->parameters[0], choice->parameters[1], choice->segment_bytes,
                               choice->stripe_count,  choice->fanout,        task->aggregation.slot_bytes};
    uint64_t hash = 0;
    for (int i = 0; i < TUTTI_COUNT(values); i++) hash = tutti_hash_mix(hash + values[i]);
    return hash | 1;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap sets these names
typeof(tutti_task_select) __real_tutti_task_select, __wrap_tutti_task_select;
typeof(tutti_call_dispatch) __real_tutti_call_dispatch, __wrap_tutti_call_dispatch;

tutti_dispatch_reason __wrap_tutti_task_select(tutti_task *task, const tutti_call *call, tutti_selection *selection,
                                               int *mpi_error)
{
    tutti_dispatch_reason reason = __real_tutti_task_select(task, call, selection, mpi_error);
    bool is_final = reason == TUTTI_HANDLED && !task->broadcast.has_header;
    latest_choice.parameter_hash = is_final ? hash_parameters(task) : 0;
    return reason;
}

bool __wrap_tutti_call_dispatch(const tutti_call *call, tutti_dispatch_result *result)
{
    latest_choice = (sim_choice){.is_recorded = true, .rank = sim_rank, .collective = call->collective};
    bool is_handled = __real_tutti_call_dispatch(call, result);
    latest_choice.reason = result->reason;
    return is_handled;
}
// NOLINTEND(bugprone-reserved-identifier)

int choice_check_count_call(MPI_Comm comm)
{
    sim_comm *local = sim_comm_get(comm);
    sim_context *context = local->context;
    int call_index = local->program_call_count++;
    if (call_index < context->choice_count) return call_index;

    if (!tutti_reserve(&context->choices, &context->choice_capacity, call_index + 1, sizeof(sim_choice)))
        sim_fail("out of memory");
    context->choices[call_index] = (sim_choice){};
    context->choice_count++;
    return call_index;
}

void choice_check_compare(MPI_Comm comm, int call_index)
{
    sim_choice *other = &sim_comm_get(comm)->context->choices[call_index];
    if (!other->is_recorded) *other = latest_choice;

    const char *collective = tutti_collectives[other->collective].name;
    const char *name = tutti_dispatch_reason_get_name(latest_choice.reason);
    if (other->reason != latest_choice.reason)
        sim_fail("%s number %d: this rank chose '%s', but rank %d chose '%s'", collective, call_index, name,
                 other->rank, tutti_dispatch_reason_get_name(other->reason));

    if (!other->parameter_hash) *other = latest_choice;
    if (latest_choice.parameter_hash && latest_choice.parameter_hash != other->parameter_hash)
        sim_fail("%s number %d: rank %d chose other parameters for '%s'", collective, call_index, other->rank, name);
}
