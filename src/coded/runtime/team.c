/* Creates and frees teams, and tracks the progress of their calls. */
#include "coded/runtime/team.h"

#include "coded/math/scheme.h"
#include "coded/runtime/sharded/part_task.h"
#include "transport/abort.h"
#include "transport/consensus.h"
#include "transport/quirks.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

constexpr int TIMEOUTS_UNTIL_ABANDONED = 20;
constexpr unsigned ABORT_TIMEOUT_SECONDS = 30;

static atomic_int total_abandoned_count; /* over all teams whose root this process was */
static atomic_bool has_loss_notice;      /* from any team whose worker this process was */

tutti_status tutti_team_create(MPI_Comm comm, const tutti_team_options *options, tutti_team **team, tutti_error *error)
{
    int rank, rank_count;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &rank_count);
    *team = nullptr;
    if (rank_count > TUTTI_MAX_WORKERS + 1)
        return tutti_fail(error, TUTTI_LIMIT, "%d ranks are too many: a team has a root and up to %d workers",
                          rank_count, TUTTI_MAX_WORKERS);

    /* The team is built on the stack, so that a rank without memory still takes part in the collectives. */
    tutti_team state = {.worker_count = rank_count - 1, .next_slot = TUTTI_SLOT_FIRST_PERSISTENT};
    if (options) state.options = *options;
    MPI_Comm_dup(comm, &state.comm);
    MPI_Comm_set_errhandler(state.comm, MPI_ERRORS_ARE_FATAL);
    state.throttle = tutti_throttle_create(state.comm);

    tutti_team *created = tutti_allocate(1, sizeof *created + (rank_count + 1) * sizeof(bool));
    if (created && rank == 0) state.mailbox = tutti_mailbox_create(state.comm, state.worker_count);
    if (state.mailbox) state.service = tutti_service_create(&created->registry, 0);

    tutti_error cause;
    bool has_memory = created && (rank != 0 || state.service);
    tutti_status status =
        has_memory ? tutti_part_register_task(&state.registry, &created->registry, &cause) : tutti_fail_memory(&cause);
    status = tutti_status_agree(state.comm, status, &cause);
    if (status || !created) {
        free(state.registry.entries);
        tutti_service_free(state.service);
        tutti_mailbox_free(state.mailbox);
        MPI_Comm_free(&state.comm);
        free(created);
        return tutti_fail_memory(error);
    }

    MPI_Comm_set_errhandler(state.comm,
                            tutti_quirks_get()->errors_return); /* some MPIs report a dead rank as an error */
    state.is_late = (bool *)(created + 1);
    state.progress = (tutti_progress){.code = "none", .late = state.is_late};
    *created = state;
    *team = created;
    return TUTTI_OK;
}

tutti_status tutti_team_create_fortran(int comm, tutti_team **team, tutti_error *error)
{
    return tutti_team_create(PMPI_Comm_f2c(comm), nullptr, team, error);
}

void tutti_team_set_interrupt(tutti_team *team, int (*requested)(void))
{
    team->interrupt.requested = requested;
}

void tutti_team_serve(tutti_team *team)
{
    if (team->mailbox || team->has_served) return;
    team->has_pending_messages = !tutti_worker_run(team);
    team->has_served = true;
}

const tutti_progress *tutti_team_progress(const tutti_team *team)
{
    return &team->progress;
}

int tutti_team_free(tutti_team *team)
{
    if (!team) return 0;

    int abandoned_count = 0;
    if (team->mailbox) {
        abandoned_count = tutti_mailbox_close(team->mailbox, team->max_call_seconds);
        total_abandoned_count += abandoned_count;
    } else {
        tutti_team_serve(team);
        if (!team->has_pending_messages && tutti_worker_receive_loss_notice(team->comm)) has_loss_notice = true;
    }

    tutti_mailbox_free(team->mailbox);
    tutti_service_free(team->service);
    free(team->registry.entries);
    free(team->failure);
    if (abandoned_count == 0 && !team->has_pending_messages) MPI_Comm_free(&team->comm);
    free(team);
    return abandoned_count;
}

void tutti_end_if_lost(int exit_code)
{
    /* `tutti launch --survive` sets both. With the first, MPI_Finalize waits for no other rank, unless Open MPI 5's
     * fault tolerance is on too. */
    bool finalizes_alone = getenv("OMPI_MCA_async_mpi_finalize");

    /* Open MPI 4's mpiexec can crash or hang in an abort that finds ranks in MPI_Finalize, so they wait for it here. */
    if (has_loss_notice && !total_abandoned_count && !finalizes_alone) {
        fflush(nullptr);
        sleep(ABORT_TIMEOUT_SECONDS);
    }
    if (getenv("OMPI_MCA_mpi_ft_enable") && tutti_quirks_get()->ignores_async_finalize) finalizes_alone = false;
    if (!total_abandoned_count || finalizes_alone) return;

    fflush(nullptr);
    tutti_abort_job(exit_code,
                    "%d lost worker%s cannot reach MPI_Finalize, so MPI_Abort ends the job with exit code %d",
                    total_abandoned_count, total_abandoned_count == 1 ? "" : "s", exit_code);
}

void tutti_team_poll(tutti_team *team)
{
    tutti_received_reply stale;
    while (tutti_mailbox_poll(team->mailbox, &stale)) continue;
}

tutti_status tutti_team_check_root(tutti_team *team, tutti_error *error)
{
    if (!team->mailbox)
        return tutti_fail(error, TUTTI_INVALID, "only rank 0 of a team computes; the others call tutti_team_serve");
    tutti_team_poll(team);
    return tutti_mailbox_get_status(team->mailbox, error);
}

tutti_status tutti_team_prepare_call(tutti_team *team, tutti_element element, double *tolerance, tutti_error *error)
{
    if (!*tolerance) *tolerance = tutti_element_is_single(element) ? TUTTI_SINGLE_TOLERANCE : TUTTI_DEFAULT_TOLERANCE;
    if (!(*tolerance > 0 && *tolerance < 1))
        return tutti_fail(error, TUTTI_INVALID, "the tolerance must be between 0 and 1, not %g", *tolerance);
    return tutti_team_check_root(team, error);
}

void tutti_team_begin_progress(tutti_team *team, tutti_progress progress)
{
    team->progress = progress;
    team->progress.workers = MAX(1, team->worker_count);
    team->progress.late = team->is_late;
    memset(team->is_late, 0, (team->worker_count + 1) * sizeof *team->is_late);

    team->start_time = tutti_now();
    team->last_watch_time = team->start_time;
}

void tutti_team_begin_coded_call(tutti_team *team, const char *name, const tutti_code *code)
{
    tutti_team_begin_progress(team,
                              (tutti_progress){.code = name,
                                               .storage = (double)tutti_code_get_block_count(code) / code->source_count,
                                               .survives = code->spare_worker_count,
                                               .needed = code->threshold});
}

void tutti_team_begin_bilinear_call(tutti_team *team, const tutti_bilinear *code)
{
    tutti_team_begin_coded_call(team, code->scheme->name, &code->product);
    memcpy(team->progress.split, (int[]){code->split.a, code->split.p, code->split.b}, sizeof team->progress.split);
    team->progress.storage = (double)code->left.worker_count / code->left.source_count;
}

int tutti_team_count_live_workers(const tutti_team *team)
{
    int live_count = 0;
    for (int worker = 0; worker < team->worker_count; worker++)
        live_count += !tutti_mailbox_is_lost(team->mailbox, worker);
    return live_count;
}

bool tutti_team_is_worker_abandoned(const tutti_team *team, int worker)
{
    return tutti_mailbox_get_heartbeat_age(team->mailbox, worker) >
           TIMEOUTS_UNTIL_ABANDONED * tutti_mailbox_get_timeout(team->mailbox);
}

void tutti_team_update_progress(tutti_team *team)
{
    team->progress.seconds = tutti_now() - team->start_time;
    team->progress.lost = team->worker_count - tutti_team_count_live_workers(team);
}

tutti_status tutti_team_report_progress(tutti_team *team, tutti_error *error)
{
    double now = tutti_now();
    team->progress.seconds = now - team->start_time;
    if (team->options.watch && now >= team->last_watch_time + 1) {
        team->last_watch_time = now;
        tutti_team_update_progress(team);
        team->options.watch(team->options.context, &team->progress);
    }
    return tutti_team_check_health(team, error);
}

tutti_status tutti_team_check_health(tutti_team *team, tutti_error *error)
{
    if (tutti_interrupt_poll(&team->interrupt)) return tutti_fail(error, TUTTI_INVALID, "the call was interrupted");
    if (!team->worker_count) return tutti_mailbox_get_status(team->mailbox, error);
    for (int worker = 0; worker < team->worker_count; worker++)
        if (!tutti_team_is_worker_abandoned(team, worker)) return tutti_mailbox_get_status(team->mailbox, error);
    return tutti_fail(error, TUTTI_MPI, "no worker is left: all %d have died, or been silent for %.0f s",
                      team->worker_count, TIMEOUTS_UNTIL_ABANDONED * tutti_mailbox_get_timeout(team->mailbox));
}
