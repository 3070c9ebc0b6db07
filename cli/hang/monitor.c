/* Starting a rank's monitor, and the monitor of every rank but rank 0. */
#include "hang/monitor.h"

#include "hang/notice.h"
#include "offline/sidecar.h"
#include "util/base.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

constexpr double MAX_INTERVAL_SECONDS = 1;
constexpr double MIN_INTERVAL_SECONDS = 0.01;
constexpr int SAMPLES_PER_TIMEOUT = 8;
constexpr int MAX_CONNECTION_ATTEMPTS = 8; /* the delay between them doubles */

typedef struct {
    const tutti_monitor_options *options;
    tutti_rank_sampler sampler;
    int listeners[TUTTI_LISTENER_COUNT];

    int connection; /* to the coordinator, or -1 */
    int attempt_count;
    double next_attempt_time;
    bool has_lost_coordinator, has_reported_loss;
} monitor_state;

static void connect_to_coordinator(monitor_state *state, int cancel)
{
    const tutti_rank_record *record = state->sampler.record;
    if (record->phase == TUTTI_PHASE_STARTING || !record->endpoint.job_id) return;

    const tutti_comm_record *world = tutti_rank_sampler_get_world(&state->sampler);
    tutti_monitor_hello hello = {.secret = {record->endpoint.secret[0], record->endpoint.secret[1]},
                                 .client = TUTTI_CLIENT_MONITOR,
                                 .rank = world->rank,
                                 .rank_count = world->rank_count};
    state->connection = tutti_connection_open(&record->endpoint, &hello, cancel);
    state->next_attempt_time = tutti_now() + state->sampler.interval_seconds * (1 << state->attempt_count);
    state->attempt_count++;
}

static bool should_connect(const monitor_state *state)
{
    if (state->connection >= 0 || state->has_lost_coordinator) return false;
    return state->attempt_count < MAX_CONNECTION_ATTEMPTS && tutti_now() >= state->next_attempt_time;
}

static bool send_snapshot(monitor_state *state)
{
    tutti_rank_snapshot *snapshot = tutti_rank_snapshot_create(&state->sampler);
    bool is_sent = tutti_connection_send_snapshot(state->connection, snapshot);
    free(snapshot);
    return is_sent;
}

static void answer_coordinator(monitor_state *state)
{
    char request;
    if (tutti_connection_receive(state->connection, &request, 1) && send_snapshot(state)) return;

    close(state->connection);
    state->connection = -1;
    state->has_lost_coordinator = true;
}

/* The coordinator exits with rank 0. If the launcher lets the job run on, rank 1's monitor reports that. */
static void report_lost_coordinator(monitor_state *state)
{
    if (!state->has_lost_coordinator || state->has_reported_loss) return;
    if (tutti_rank_sampler_get_world(&state->sampler)->rank != 1) return;
    if (state->sampler.idle_seconds < state->options->hang_seconds) return;

    tutti_rank_snapshot *snapshot = tutti_rank_snapshot_create(&state->sampler);
    state->has_reported_loss = snapshot->state == TUTTI_STATE_IN_CALL || snapshot->state == TUTTI_STATE_POLLING;
    if (state->has_reported_loss)
        dprintf(STDERR_FILENO,
                "tutti: rank 0 has probably died, since its monitor is gone. Rank 1 has waited for %s in %s,\n"
                "      called from %s\n",
                tutti_duration_format(snapshot->idle_seconds).text,
                tutti_mpi_function_get_traits(snapshot->call.function)->name, tutti_hang_describe_site(snapshot).text);
    free(snapshot);
}

static void report_exit(monitor_state *state)
{
    close(STDERR_FILENO); /* for which the launcher waits */
    state->sampler.has_exited = true;

    bool has_finished = state->sampler.record->phase == TUTTI_PHASE_FINISHED;
    if (!has_finished && !state->attempt_count) connect_to_coordinator(state, -1);
    if (state->connection >= 0) send_snapshot(state);
}

static void monitor_rank(monitor_state *state, int program)
{
    for (;;) {
        struct pollfd events[] = {{.fd = program, .events = POLLIN}, {.fd = state->connection, .events = POLLIN}};
        poll(events, 2, (int)(state->sampler.interval_seconds * 1000));
        if (events[0].revents) break;

        tutti_rank_sampler_update(&state->sampler);
        if (events[1].revents) answer_coordinator(state);
        if (should_connect(state)) connect_to_coordinator(state, program);
        report_lost_coordinator(state);
    }
    report_exit(state);
}

/* Launchers signal a rank's process group, and batch systems every process of a job. Such a signal is meant for the
 * program, and may not end it. */
static void detach_from_rank(void)
{
    setsid();
    prctl(PR_SET_NAME, "tutti monitor");

    sigset_t all_signals;
    sigfillset(&all_signals);
    sigprocmask(SIG_SETMASK, &all_signals, nullptr);

    /* No socket may get the number of a standard stream. */
    int descriptor;
    do descriptor = open("/dev/null", O_RDWR);
    while (descriptor >= 0 && descriptor <= STDERR_FILENO);
    close(descriptor);
}

static void run_monitor(int program, void *argument)
{
    monitor_state *state = argument;
    detach_from_rank();
    if (state->options->is_first_rank)
        tutti_coordinator_run(state->options, &state->sampler, state->listeners, program);
    else
        monitor_rank(state, program);
}

static void start_sidecar(const tutti_monitor_options *options, tutti_rank_record *record, int record_descriptor)
{
    double interval_seconds = options->hang_seconds / SAMPLES_PER_TIMEOUT;
    monitor_state state = {
        .options = options,
        .sampler = {.record = record,
                    .interval_seconds = MAX(MIN_INTERVAL_SECONDS, MIN(interval_seconds, MAX_INTERVAL_SECONDS))},
        .listeners = {-1, -1},
        .connection = -1,
    };
    if (options->is_first_rank &&
        !tutti_connection_listen(&record->endpoint, options->has_several_hosts, state.listeners))
        return;

    tutti_sidecar_start(&(tutti_sidecar){.variable = TUTTI_RANK_RECORD_VARIABLE,
                                         .shared_descriptor = record_descriptor,
                                         .kept_descriptors = state.listeners,
                                         .kept_count = TUTTI_LISTENER_COUNT,
                                         .run = run_monitor,
                                         .argument = &state});
    for (int i = 0; i < TUTTI_LISTENER_COUNT; i++)
        if (state.listeners[i] >= 0) close(state.listeners[i]);
}

/* Growing a file beyond RLIMIT_FSIZE would end this process with SIGXFSZ. */
static bool can_create_record(void)
{
    struct rlimit limit;
    return !getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur >= sizeof(tutti_rank_record);
}

void tutti_monitor_start(const tutti_monitor_options *options)
{
    unsetenv(TUTTI_RANK_RECORD_VARIABLE);
    int descriptor = can_create_record() ? memfd_create("tutti-rank", MFD_CLOEXEC) : -1;
    if (descriptor < 0) return;

    tutti_rank_record *record = MAP_FAILED;
    if (!ftruncate(descriptor, sizeof *record))
        record = mmap(nullptr, sizeof *record, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (record != MAP_FAILED) {
        start_sidecar(options, record, descriptor);
        munmap(record, sizeof *record);
    }
    close(descriptor);
}
