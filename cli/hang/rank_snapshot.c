/* Reading a rank's record and its entries under /proc. The rank is never stopped or signalled. */
#include "hang/rank_snapshot.h"

#include "common/symbols.h"
#include "hang/python_frame.h"
#include "util/base.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A longer gap between samples means that the monitor was suspended, as a batch system does with a whole job. */
constexpr double MAX_GAP_INTERVALS = 4;
constexpr double POLLING_INTERVALS = 2; /* a rank is polling if it has made a test within this many */

void *tutti_monitor_allocate(size_t count, size_t item_bytes)
{
    void *memory = calloc(MAX(count, 1), item_bytes);
    if (!memory) _exit(EXIT_FAILURE);
    return memory;
}

/* Returns the state letter in /proc/PID/stat, 'X' if there is no such process, or '?'. */
static char read_process_state(pid_t pid)
{
    char path[64], line[256] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "re");
    if (!file) return errno == ENOENT ? 'X' : '?';

    size_t length = fread(line, 1, sizeof line - 1, file);
    fclose(file);
    const char *name_end = memrchr(line, ')', length);
    return name_end && name_end + 2 < line + length ? name_end[2] : '?';
}

/* A rank that is continued starts with no idle time. */
static void update_process_state(tutti_rank_sampler *sampler)
{
    char state = read_process_state(sampler->record->pid);
    bool is_stopped = state == 'T' || state == 't';
    if (sampler->is_stopped && !is_stopped) sampler->idle_seconds = 0;

    sampler->is_stopped = is_stopped;
    if (state == 'X' || state == 'Z') sampler->has_exited = true;
}

void tutti_rank_sampler_update(tutti_rank_sampler *sampler)
{
    double now = tutti_now();
    double elapsed_seconds = MIN(now - sampler->sample_time, MAX_GAP_INTERVALS * sampler->interval_seconds);
    sampler->sample_time = now;

    const tutti_rank_record *record = sampler->record;
    uint64_t progress_count = record->phase, failed_test_count = 0;
    for (int i = 0; i < TUTTI_RECORDED_THREADS; i++) {
        progress_count += record->threads[i].progress_count;
        failed_test_count += record->threads[i].failed_test_count;
    }

    bool is_idle = progress_count == sampler->progress_count && record->phase != TUTTI_PHASE_STARTING;
    sampler->idle_seconds = is_idle ? sampler->idle_seconds + elapsed_seconds : 0;
    sampler->progress_count = progress_count;

    bool has_tested = failed_test_count != sampler->failed_test_count;
    sampler->seconds_since_test = has_tested ? 0 : sampler->seconds_since_test + elapsed_seconds;
    sampler->failed_test_count = failed_test_count;

    if (is_idle) update_process_state(sampler);
}

/* Returns the first thread that is in a call, or else the first thread. */
static const tutti_thread_record *select_thread(const tutti_rank_record *record, int *thread_count)
{
    const tutti_thread_record *selected = nullptr;
    *thread_count = 0;
    for (int i = 0; i < TUTTI_RECORDED_THREADS; i++) {
        const tutti_thread_record *thread = &record->threads[i];
        if (!thread->is_claimed) continue;

        (*thread_count)++;
        if (!selected || (thread->is_in_call && !selected->is_in_call)) selected = thread;
    }
    return selected ? selected : &record->threads[0];
}

static void copy_requests(tutti_rank_snapshot *snapshot, const tutti_rank_record *record,
                          const tutti_thread_record *thread)
{
    snapshot->request_count = thread->request_count;
    for (int i = 0; i < MIN(snapshot->request_count, TUTTI_MAX_AWAITED_REQUESTS); i++) {
        uint64_t handle = thread->requests[i];
        const tutti_request_record *request = &record->requests[tutti_request_record_get_index(handle)];
        if (request->handle == handle) snapshot->requests[i] = request->call;
    }
}

static tutti_rank_state get_state(const tutti_rank_sampler *sampler, const tutti_call_record *call, bool is_in_call)
{
    if (sampler->record->phase == TUTTI_PHASE_FINISHED) return TUTTI_STATE_FINISHED;
    if (sampler->has_exited) return TUTTI_STATE_DEAD;
    if (sampler->is_stopped) return TUTTI_STATE_STOPPED;

    bool is_test = tutti_mpi_function_get_traits(call->function)->kind == TUTTI_FUNCTION_TEST ||
                   call->function == TUTTI_MPI_WIN_TEST;
    bool has_tested_recently = sampler->seconds_since_test < POLLING_INTERVALS * sampler->interval_seconds;
    if (is_test && (is_in_call || has_tested_recently)) return TUTTI_STATE_POLLING;
    return is_in_call ? TUTTI_STATE_IN_CALL : TUTTI_STATE_OUTSIDE_MPI;
}

/* A call from compiled code has a better site than the Python line that led to it, unless that code is mpi4py. */
static void locate_call(tutti_rank_snapshot *snapshot, const tutti_rank_record *record,
                        const tutti_thread_record *thread)
{
    tutti_symbols_locate(record->pid, snapshot->call.return_address, snapshot->module, sizeof snapshot->module,
                         &snapshot->address);
    if (!thread->python_thread_state || (*snapshot->module && !strstr(snapshot->module, "/mpi4py/"))) return;

    tutti_python_thread python = {.pid = record->pid,
                                  .version = record->python_version,
                                  .code_type = record->python_code_type,
                                  .thread_state = thread->python_thread_state};
    tutti_python_frame_describe(&python, snapshot->python_site, sizeof snapshot->python_site);
}

static int translate_rank(int rank, tutti_wildcards wildcards)
{
    if (rank == wildcards.any_source) return TUTTI_ANY_SOURCE;
    return rank == wildcards.null_rank ? TUTTI_PROC_NULL : rank;
}

static void translate_wildcards(tutti_call_record *call, tutti_wildcards wildcards)
{
    call->destination = translate_rank(call->destination, wildcards);
    call->source = translate_rank(call->source, wildcards);
    if (call->receive_tag == wildcards.any_tag) call->receive_tag = TUTTI_ANY_TAG;
}

tutti_rank_snapshot *tutti_rank_snapshot_create(tutti_rank_sampler *sampler)
{
    const tutti_rank_record *record = sampler->record;
    tutti_rank_sampler_update(sampler);
    update_process_state(sampler);

    tutti_rank_snapshot *snapshot = tutti_monitor_allocate(1, tutti_rank_snapshot_get_bytes(TUTTI_RECORDED_COMMS));
    snapshot->idle_seconds = sampler->idle_seconds;
    gethostname(snapshot->host, sizeof snapshot->host);
    for (int i = 0; i < TUTTI_RECORDED_COMMS; i++)
        if (record->comms[i].id != TUTTI_UNKNOWN_COMM_ID) snapshot->comms[snapshot->comm_count++] = record->comms[i];

    const tutti_thread_record *thread = select_thread(record, &snapshot->thread_count);
    bool is_in_call = thread->is_in_call;
    if (!is_in_call && record->phase != TUTTI_PHASE_RUNNING) {
        snapshot->call =
            (tutti_call_record){.function = TUTTI_MPI_FINALIZE, .return_address = record->finalize_return_address};
        is_in_call = true;
    } else {
        snapshot->call = thread->call;
        copy_requests(snapshot, record, thread);
        translate_wildcards(&snapshot->call, record->wildcards);
        for (int i = 0; i < TUTTI_MAX_AWAITED_REQUESTS; i++)
            translate_wildcards(&snapshot->requests[i], record->wildcards);
    }
    tutti_rank_snapshot_sanitize(snapshot);

    snapshot->state = get_state(sampler, &snapshot->call, is_in_call);
    if (!sampler->has_exited) locate_call(snapshot, record, thread);
    return snapshot;
}

static void sanitize_function(tutti_mpi_function *function)
{
    if (*function >= TUTTI_MPI_FUNCTION_COUNT) *function = TUTTI_MPI_NONE;
}

static void sanitize_call(tutti_call_record *call)
{
    sanitize_function(&call->function);
    if (!call->has_comm) {
        call->destination = call->source = call->root = TUTTI_NO_RANK;
        call->collective_number = 0;
    }
}

static void sanitize_text(char *text, size_t bytes)
{
    text[bytes - 1] = 0;
    for (; *text; text++)
        if (iscntrl((unsigned char)*text)) *text = '?';
}

void tutti_rank_snapshot_sanitize(tutti_rank_snapshot *snapshot)
{
    if (snapshot->state > TUTTI_STATE_UNMONITORED) snapshot->state = TUTTI_STATE_UNMONITORED;
    snapshot->request_count = MAX(0, MIN(snapshot->request_count, TUTTI_MAX_AWAITED_REQUESTS + 1));

    sanitize_text(snapshot->host, sizeof snapshot->host);
    sanitize_text(snapshot->python_site, sizeof snapshot->python_site);
    sanitize_text(snapshot->module, sizeof snapshot->module);

    sanitize_call(&snapshot->call);
    for (int i = 0; i < TUTTI_MAX_AWAITED_REQUESTS; i++) sanitize_call(&snapshot->requests[i]);
    for (int i = 0; i < snapshot->comm_count; i++) {
        tutti_comm_record *comm = &snapshot->comms[i];
        sanitize_function(&comm->constructor);
        for (int j = 0; j < TUTTI_COLLECTIVE_HISTORY; j++) sanitize_function(&comm->history[j].function);
    }
}
