/* The monitor of rank 0: it accepts the other monitors, collects their snapshots, and answers `tutti status`. */
#include "hang/monitor.h"
#include "hang/notice.h"
#include "util/assertion.h"
#include "util/base.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

constexpr double ANSWER_TIMEOUT_SECONDS = 10; /* since the last answer of any monitor */
constexpr int MAX_EVENTS = 64;
constexpr int MAX_STATUS_CLIENTS = 16;
constexpr int SPARE_DESCRIPTORS = 64; /* for reading /proc, running addr2line and answering status clients */

/* What an event's descriptor is, unless it is the connection of the rank with that number. */
constexpr int LISTENER = -1;
constexpr int NEW_CLIENT = -2;

typedef union {
    struct {
        int descriptor, owner;
    };
    uint64_t bits;
} event_source;

typedef struct {
    int connection; /* or -1 */
    bool is_awaited;
} monitor_peer;

typedef struct {
    int connection;
    bool lists_all_groups;
} status_client;

typedef struct {
    const tutti_monitor_options *options;
    tutti_rank_sampler *sampler;
    tutti_monitor_endpoint endpoint;
    int epoll, descriptor_limit;

    int rank_count; /* 0 until a rank has finished MPI_Init */
    monitor_peer *peers;
    tutti_rank_snapshot **snapshots; /* the latest of each rank */
    int awaited_count;

    status_client status_clients[MAX_STATUS_CLIENTS];
    int status_client_count;

    tutti_hang_severity printed_severity;
    double next_check_time;
} coordinator_state;

static void watch_descriptor(const coordinator_state *state, int operation, int descriptor, int owner)
{
    event_source source = {.descriptor = descriptor, .owner = owner};
    epoll_ctl(state->epoll, operation, descriptor, &(struct epoll_event){.events = EPOLLIN, .data.u64 = source.bits});
}

static void create_peers(coordinator_state *state, int rank_count)
{
    if (state->rank_count || rank_count <= 0) return;

    state->rank_count = rank_count;
    state->peers = tutti_monitor_allocate(rank_count, sizeof *state->peers);
    state->snapshots = tutti_monitor_allocate(rank_count, sizeof(tutti_rank_snapshot *));
    for (int rank = 0; rank < rank_count; rank++) {
        state->peers[rank].connection = -1;
        state->snapshots[rank] = tutti_monitor_allocate(1, sizeof(tutti_rank_snapshot));
        state->snapshots[rank]->state = TUTTI_STATE_UNMONITORED;
    }
}

static void store_snapshot(coordinator_state *state, int rank, tutti_rank_snapshot *snapshot)
{
    TUTTI_ASSERT(state->snapshots);
    free(state->snapshots[rank]);
    state->snapshots[rank] = snapshot;
}

static void mark_unreachable(coordinator_state *state, int rank)
{
    tutti_rank_snapshot *snapshot = state->snapshots[rank];
    if (snapshot->state != TUTTI_STATE_DEAD && snapshot->state != TUTTI_STATE_FINISHED)
        snapshot->state = TUTTI_STATE_UNREACHABLE;
}

static void receive_snapshot(coordinator_state *state, int rank)
{
    TUTTI_ASSERT(state->peers);
    monitor_peer *peer = &state->peers[rank];
    if (peer->is_awaited) state->awaited_count--;
    peer->is_awaited = false;

    tutti_rank_snapshot *snapshot = tutti_connection_receive_snapshot(peer->connection);
    if (snapshot) {
        store_snapshot(state, rank, snapshot);
        return;
    }

    mark_unreachable(state, rank);
    close(peer->connection);
    peer->connection = -1;
}

static bool add_monitor(coordinator_state *state, int connection, const tutti_monitor_hello *hello)
{
    const uint64_t *secret = state->endpoint.secret;
    if ((hello->secret[0] ^ secret[0]) | (hello->secret[1] ^ secret[1])) return false;

    create_peers(state, hello->rank_count);
    if (hello->rank <= 0 || hello->rank >= state->rank_count || state->peers[hello->rank].connection >= 0) return false;

    state->peers[hello->rank].connection = connection;
    watch_descriptor(state, EPOLL_CTL_MOD, connection, hello->rank);
    return true;
}

static bool add_status_client(coordinator_state *state, int connection, const tutti_monitor_hello *hello)
{
    if (!tutti_connection_is_trusted(connection) || state->status_client_count == MAX_STATUS_CLIENTS) return false;

    watch_descriptor(state, EPOLL_CTL_DEL, connection, NEW_CLIENT);
    state->status_clients[state->status_client_count++] =
        (status_client){connection, hello->client == TUTTI_CLIENT_FULL_STATUS};
    return true;
}

static void receive_hello(coordinator_state *state, int connection)
{
    tutti_monitor_hello hello;
    bool is_added = tutti_connection_receive(connection, &hello, sizeof hello);
    if (is_added && hello.client == TUTTI_CLIENT_MONITOR)
        is_added = add_monitor(state, connection, &hello);
    else if (is_added)
        is_added = add_status_client(state, connection, &hello);
    if (!is_added) close(connection);
}

/* A listener that cannot accept would stay readable, and make the coordinator spin on rank 0's processor. */
static void accept_client(coordinator_state *state, int listener)
{
    int connection = tutti_connection_accept(listener, state->endpoint.job_id);
    if (connection < 0) {
        if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) sleep(1);
    } else if (connection >= state->descriptor_limit - SPARE_DESCRIPTORS && !tutti_connection_is_trusted(connection)) {
        close(connection);
    } else {
        watch_descriptor(state, EPOLL_CTL_ADD, connection, NEW_CLIENT);
    }
}

static void handle_events(coordinator_state *state)
{
    struct epoll_event events[MAX_EVENTS];
    int event_count = epoll_wait(state->epoll, events, MAX_EVENTS, (int)(state->sampler->interval_seconds * 1000));
    for (int i = 0; i < event_count; i++) {
        event_source source = {.bits = events[i].data.u64};
        if (source.owner == LISTENER)
            accept_client(state, source.descriptor);
        else if (source.owner == NEW_CLIENT)
            receive_hello(state, source.descriptor);
        else
            receive_snapshot(state, source.owner);
    }
    tutti_rank_sampler_update(state->sampler);
}

/* The timeout counts from the last answer, so it suits any number of ranks. */
static void wait_for_answers(coordinator_state *state)
{
    double answer_time = tutti_now();
    while (state->awaited_count && tutti_now() - answer_time < ANSWER_TIMEOUT_SECONDS) {
        int previous_count = state->awaited_count;
        handle_events(state);
        if (state->awaited_count < previous_count) answer_time = tutti_now();
    }
}

static tutti_job_snapshot collect_snapshots(coordinator_state *state)
{
    create_peers(state, tutti_rank_sampler_get_world(state->sampler)->rank_count);
    for (int rank = 1; rank < state->rank_count; rank++) {
        monitor_peer *peer = &state->peers[rank];
        if (peer->connection < 0 || peer->is_awaited) continue;

        tutti_connection_send(peer->connection, "?", 1); /* after a failure, the connection is readable */
        peer->is_awaited = true;
        state->awaited_count++;
    }
    wait_for_answers(state);

    for (int rank = 1; rank < state->rank_count; rank++)
        if (state->peers[rank].is_awaited) mark_unreachable(state, rank);
    store_snapshot(state, 0, tutti_rank_snapshot_create(state->sampler));
    return tutti_job_snapshot_create(state->snapshots, state->rank_count);
}

/* Text that is written at once, so that other output cannot come between its lines. */
typedef struct {
    FILE *file;
    char *text;
    size_t bytes;
} text_buffer;

static void open_text(text_buffer *buffer)
{
    buffer->file = open_memstream(&buffer->text, &buffer->bytes);
    if (!buffer->file) _exit(EXIT_FAILURE);
}

static void write_and_free_text(text_buffer *buffer, int descriptor)
{
    if (!fclose(buffer->file) && buffer->bytes) dprintf(descriptor, "%s", buffer->text);
    free(buffer->text);
}

static bool is_check_due(const coordinator_state *state)
{
    if (state->printed_severity == TUTTI_HANG_EXPLAINED || state->sampler->record->phase == TUTTI_PHASE_FINISHED)
        return false;
    return state->sampler->idle_seconds >= state->options->hang_seconds && tutti_now() >= state->next_check_time;
}

static void check_for_hang(coordinator_state *state)
{
    double hang_seconds = state->options->hang_seconds;
    tutti_job_snapshot job = collect_snapshots(state);

    text_buffer notice;
    open_text(&notice);
    tutti_hang_severity severity = tutti_hang_print_notice(&job, hang_seconds, state->printed_severity, notice.file);
    state->printed_severity = MAX(state->printed_severity, severity);
    write_and_free_text(&notice, STDERR_FILENO);

    double remaining_seconds = hang_seconds - tutti_job_snapshot_get_idle_seconds(&job);
    double delay_seconds = remaining_seconds > 0 ? remaining_seconds : hang_seconds;
    state->next_check_time = tutti_now() + MAX(delay_seconds, state->sampler->interval_seconds);
    tutti_job_snapshot_free(&job);
}

static void answer_status_client(coordinator_state *state, status_client client)
{
    const tutti_rank_record *record = state->sampler->record;
    text_buffer status;
    open_text(&status);

    if (record->phase == TUTTI_PHASE_STARTING) {
        fprintf(status.file, "%s has not finished MPI_Init.\n", state->options->program);
    } else {
        tutti_job_snapshot job = collect_snapshots(state);
        fprintf(status.file, "%s has %d rank%s, and rank 0 is process %d.\n", state->options->program, job.rank_count,
                job.rank_count == 1 ? "" : "s", tutti_job_id_get_pid(state->endpoint.job_id));
        tutti_hang_print_status(&job, state->options->hang_seconds, client.lists_all_groups, status.file);
        tutti_job_snapshot_free(&job);
    }
    write_and_free_text(&status, client.connection);
    close(client.connection);
}

/* Runs in a thread, so that the launcher never waits for a coordinator that is busy. */
static void *exit_with_program(void *program)
{
    while (poll(&(struct pollfd){.fd = *(int *)program, .events = POLLIN}, 1, -1) <= 0) continue;
    _exit(EXIT_SUCCESS);
}

/* Returns the new limit. The coordinator has one connection for each rank. */
static int raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit)) return INT_MAX;

    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    if (!setrlimit(RLIMIT_NOFILE, &raised)) limit = raised;
    return (int)MIN(limit.rlim_cur, INT_MAX);
}

void tutti_coordinator_run(const tutti_monitor_options *options, tutti_rank_sampler *sampler,
                           const int listeners[TUTTI_LISTENER_COUNT], int program)
{
    coordinator_state state = {.options = options,
                               .sampler = sampler,
                               .endpoint = sampler->record->endpoint,
                               .epoll = epoll_create1(EPOLL_CLOEXEC),
                               .descriptor_limit = raise_descriptor_limit()};
    pthread_t thread;
    if (state.epoll < 0 || pthread_create(&thread, nullptr, exit_with_program, &program)) return;

    for (int i = 0; i < TUTTI_LISTENER_COUNT; i++)
        if (listeners[i] >= 0) watch_descriptor(&state, EPOLL_CTL_ADD, listeners[i], LISTENER);

    for (;;) {
        handle_events(&state);
        if (is_check_due(&state)) check_for_hang(&state);
        while (state.status_client_count > 0) {
            state.status_client_count--;
            answer_status_client(&state, state.status_clients[state.status_client_count]);
        }
    }
}
