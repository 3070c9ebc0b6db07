/* The protocol of a round. It makes two passes down and up the control tree:
 * 1. Each rank gets a command and its subtree's flow ends, prepares its own, and reports whether its subtree is ready.
 * 2. Each rank gets the start signal, runs its flows, and returns its subtree's samples and TCP counts.
 * If some flow needs a new connection, another pass in between waits for it. A rank handles only its subtree's flows,
 * and a job of up to 33 hosts spends two round trips on control. */
#include "probe/ping_pong.h"

#include "probe/flow_ends.h"
#include "probe/tcp.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

constexpr int CONTROL_TAG = TUTTI_FLOW_TAG_LIMIT;
constexpr int CHUNK_ENDS = 128; /* in one message, so that a rank without memory can still receive and discard them */
constexpr int MIN_TCP_EVIDENCE_BYTES = 64 << 10;
constexpr double POLL_INTERVAL_SECONDS = 2e-3;

typedef struct {
    enum { STOP, RUN_CONCURRENTLY, RUN_SEQUENTIALLY } action;
    int end_count; /* in the receiver's subtree */
    double seconds;
} round_command;

/* The bits of a readiness report. A subtree reports the bits that all of its ranks have. */
constexpr unsigned HAS_MEMORY = 1;
constexpr unsigned HAS_CONNECTIONS = 2;

/* One rank's state in a round. */
typedef struct {
    const tutti_probe_ranks *ranks;
    const tutti_control_node *node; /* that of `ranks` */
    round_command command;
    const tutti_flow_end *ends; /* of its subtree, in order of rank */
    tutti_sample *samples;      /* one for each of `ends` */
    /* By child, with one entry past the end: an index into `ends`. The ends before the first child's are this rank's.
     */
    int first_ends[TUTTI_COUNT((tutti_control_node){}.children) + 1];
    tutti_tcp_counts initial_tcp_counts; /* of this rank */
    tutti_tcp_counts tcp_counts;         /* of its subtree, since the start */
} round_state;

static void sleep_seconds(double seconds)
{
    struct timespec duration = {.tv_sec = (time_t)seconds, .tv_nsec = (long)(1e9 * fmod(seconds, 1))};
    nanosleep(&duration, nullptr);
}

static void wait_sleeping(MPI_Request *request)
{
    int is_done;
    while (PMPI_Test(request, &is_done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !is_done)
        sleep_seconds(POLL_INTERVAL_SECONDS);
}

void tutti_ping_pong_broadcast(MPI_Comm comm, void *data, int bytes)
{
    MPI_Request request;
    PMPI_Ibcast(data, bytes, MPI_BYTE, 0, comm, &request);
    wait_sleeping(&request);
}

static void send_control(const round_state *state, int rank, const void *data, size_t bytes)
{
    PMPI_Send(data, (int)bytes, MPI_BYTE, rank, CONTROL_TAG, state->ranks->comm);
}

static void receive_control(const round_state *state, int rank, void *data, size_t bytes)
{
    PMPI_Recv(data, (int)bytes, MPI_BYTE, rank, CONTROL_TAG, state->ranks->comm, MPI_STATUS_IGNORE);
}

static int count_child_ends(const round_state *state, int child)
{
    return state->first_ends[child + 1] - state->first_ends[child];
}

/* The first rank of every host takes part in each round, even without flows, so that it sleeps rather than polls. */
static bool is_child_active(const round_state *state, int child)
{
    return state->command.action == STOP || !state->node->children[child].is_same_host ||
           count_child_ends(state, child) > 0;
}

static void find_child_ends(round_state *state)
{
    int index = 0;
    for (int child = 0; child < state->node->child_count; child++) {
        while (index < state->command.end_count && state->ends[index].rank < state->node->children[child].rank) index++;
        state->first_ends[child] = index;
    }
    state->first_ends[state->node->child_count] = state->command.end_count;
}

/* The commands are sent concurrently, since each may have to open a connection. */
static void send_commands(const round_state *state)
{
    constexpr int MAX_CHILDREN = TUTTI_COUNT(state->node->children);
    round_command commands[MAX_CHILDREN];
    MPI_Request requests[MAX_CHILDREN];
    MPI_Status statuses[MAX_CHILDREN];
    int request_count = 0;
    for (int child = 0; child < state->node->child_count; child++) {
        if (!is_child_active(state, child)) continue;
        commands[child] = state->command;
        commands[child].end_count = count_child_ends(state, child);
        PMPI_Isend(&commands[child], sizeof *commands, MPI_BYTE, state->node->children[child].rank, CONTROL_TAG,
                   state->ranks->comm, &requests[request_count++]);
    }
    PMPI_Waitall(request_count, requests, statuses);
}

static void send_ends(const round_state *state)
{
    for (int child = 0; child < state->node->child_count; child++)
        for (int first = state->first_ends[child]; first < state->first_ends[child + 1]; first += CHUNK_ENDS) {
            int count = MIN(CHUNK_ENDS, state->first_ends[child + 1] - first);
            send_control(state, state->node->children[child].rank, &state->ends[first], count * sizeof *state->ends);
        }
}

/* Discards the ends if `ends` is null. */
static void receive_ends(const round_state *state, tutti_flow_end *ends)
{
    tutti_flow_end discarded[CHUNK_ENDS];
    for (int first = 0; first < state->command.end_count; first += CHUNK_ENDS) {
        int count = MIN(CHUNK_ENDS, state->command.end_count - first);
        receive_control(state, state->node->parent, ends ? &ends[first] : discarded, count * sizeof *ends);
    }
}

/* Passes rank 0's `value` to all active ranks, and returns it. */
static unsigned broadcast_value(const round_state *state, unsigned value)
{
    if (state->node->parent >= 0) receive_control(state, state->node->parent, &value, sizeof value);
    for (int child = 0; child < state->node->child_count; child++)
        if (is_child_active(state, child)) send_control(state, state->node->children[child].rank, &value, sizeof value);
    return value;
}

/* Returns the bits that are set in `readiness` on all active ranks. */
static unsigned agree_on_readiness(const round_state *state, unsigned readiness)
{
    for (int child = 0; child < state->node->child_count; child++) {
        if (!is_child_active(state, child)) continue;
        unsigned child_readiness;
        receive_control(state, state->node->children[child].rank, &child_readiness, sizeof child_readiness);
        readiness &= child_readiness;
    }
    if (state->node->parent >= 0) send_control(state, state->node->parent, &readiness, sizeof readiness);
    return broadcast_value(state, readiness);
}

static void gather_samples(const round_state *state)
{
    for (int child = 0; child < state->node->child_count; child++) {
        size_t bytes = count_child_ends(state, child) * sizeof *state->samples;
        if (bytes > 0)
            receive_control(state, state->node->children[child].rank, &state->samples[state->first_ends[child]], bytes);
    }

    size_t bytes = state->command.end_count * sizeof *state->samples;
    if (state->node->parent >= 0 && bytes > 0) send_control(state, state->node->parent, state->samples, bytes);
}

static void gather_tcp_counts(round_state *state)
{
    state->tcp_counts = tutti_tcp_get_counts_since(state->initial_tcp_counts);
    for (int child = 0; child < state->node->child_count; child++) {
        if (!is_child_active(state, child)) continue;
        tutti_tcp_counts child_counts;
        receive_control(state, state->node->children[child].rank, &child_counts, sizeof child_counts);
        tutti_tcp_add_counts(&state->tcp_counts, child_counts);
    }
    if (state->node->parent >= 0)
        send_control(state, state->node->parent, &state->tcp_counts, sizeof state->tcp_counts);
}

/* A sender learns only later that a retransmission was spurious, so if there were any, all ranks count again. */
static void count_tcp_events(round_state *state)
{
    gather_tcp_counts(state);
    bool needs_recount = broadcast_value(state, state->tcp_counts.retransmitted_packets > 0);
    if (needs_recount) gather_tcp_counts(state);
}

static void run_flows(const round_state *state, tutti_flow_runner *runner)
{
    if (runner->end_count == 0)
        sleep_seconds(state->command.seconds); /* hosts may share CPUs */
    else if (state->command.action == RUN_SEQUENTIALLY)
        tutti_flow_runner_run_sequentially(runner);
    else
        tutti_flow_runner_run_concurrently(runner, state->command.seconds);
}

/* Returns whether this rank has had a flow with each peer of its ends before. */
static bool has_connections(const round_state *state)
{
    for (int i = 0; i < state->first_ends[0]; i++)
        if (!state->ranks->is_connected[state->ends[i].peer]) return false;
    return true;
}

/* Prepares all active ranks to start at once. Returns false, on all of them, if any lacks memory. */
static bool prepare_flows(round_state *state, tutti_flow_runner *runner)
{
    int end_count = state->first_ends[0];
    unsigned readiness = 0;
    if (tutti_flow_runner_create(runner, state->ranks->comm, state->ends, state->samples, end_count))
        readiness |= HAS_MEMORY;
    if (state->command.action == RUN_SEQUENTIALLY || has_connections(state)) readiness |= HAS_CONNECTIONS;
    state->initial_tcp_counts = tutti_tcp_get_counts_since((tutti_tcp_counts){});

    unsigned common_readiness = agree_on_readiness(state, readiness);
    if (!(readiness & common_readiness & HAS_MEMORY)) return false;

    if (!(common_readiness & HAS_CONNECTIONS)) {
        tutti_flow_runner_connect(runner);
        state->initial_tcp_counts = tutti_tcp_get_counts_since((tutti_tcp_counts){});
        agree_on_readiness(state, readiness);
    }
    for (int i = 0; i < end_count; i++) state->ranks->is_connected[state->ends[i].peer] = true;
    return true;
}

/* Runs the round on a rank that has its command and its ends. Returns false, on all ranks, if any lacks memory. */
static bool run_subtree(round_state *state)
{
    find_child_ends(state);
    send_commands(state);
    send_ends(state);

    tutti_flow_runner runner;
    bool is_ready = prepare_flows(state, &runner);
    if (is_ready) {
        run_flows(state, &runner);
        gather_samples(state);
        count_tcp_events(state);
    }
    tutti_flow_runner_free(&runner);
    return is_ready;
}

/* Reports a lack of memory to the parent. The children never hear of the round. */
static void refuse_round(const round_state *state)
{
    unsigned readiness = 0;
    send_control(state, state->node->parent, &readiness, sizeof readiness);
    receive_control(state, state->node->parent, &readiness, sizeof readiness);
}

static void run_worker_round(round_state *state)
{
    tutti_flow_end *ends = tutti_allocate(state->command.end_count, sizeof *ends);
    state->samples = tutti_allocate(state->command.end_count, sizeof *state->samples);
    state->ends = ends;
    receive_ends(state, ends);

    if (ends && state->samples)
        run_subtree(state);
    else
        refuse_round(state);
    free(ends);
    free(state->samples);
}

static void receive_command(round_state *state)
{
    if (state->node->is_first_of_host) {
        receive_control(state, state->node->parent, &state->command, sizeof state->command);
        return;
    }

    MPI_Request request;
    PMPI_Irecv(&state->command, sizeof state->command, MPI_BYTE, state->node->parent, CONTROL_TAG, state->ranks->comm,
               &request);
    wait_sleeping(&request);
}

void tutti_ping_pong_run_worker(const tutti_probe_ranks *ranks)
{
    if (ranks->comm == MPI_COMM_NULL) return;

    for (;;) {
        round_state state = {.ranks = ranks, .node = &ranks->node};
        receive_command(&state);
        if (state.command.action == STOP) {
            send_commands(&state);
            return;
        }
        run_worker_round(&state);
    }
}

/* The ends of all flows of a round, in order of rank, and on each rank in the order of the flows. */
typedef struct {
    tutti_flow_end *ends;
    tutti_sample *samples;  /* one for each of `ends` */
    int (*ends_of_flow)[2]; /* indices into `ends`, the initiator's first */
    int *first_ends;        /* by rank, with one entry past the end: an index into `ends` */
    int *end_counts;        /* by rank: the ends that have been written */
} end_table;

static int get_rank(const tutti_probe_ranks *ranks, int host, int connection_index)
{
    return ranks->first_ranks[host] + connection_index % ranks->rank_counts[host];
}

/* A counting sort. Returns false if a rank has more flows than there are tags. */
static bool fill_end_table(end_table *table, const tutti_probe_ranks *ranks, const tutti_round *round)
{
    for (const tutti_probe_flow *flow = round->flows; flow < round->flows + round->flow_count; flow++) {
        table->first_ends[get_rank(ranks, flow->from, flow->connection_index) + 1]++;
        table->first_ends[get_rank(ranks, flow->to, flow->connection_index) + 1]++;
    }
    for (int rank = 0; rank < ranks->first_ranks[ranks->host_count]; rank++) {
        if (table->first_ends[rank + 1] > TUTTI_FLOW_TAG_LIMIT) return false;
        table->first_ends[rank + 1] += table->first_ends[rank];
    }

    for (int i = 0; i < round->flow_count; i++) {
        const tutti_probe_flow *flow = &round->flows[i];
        int pair[] = {get_rank(ranks, flow->from, flow->connection_index),
                      get_rank(ranks, flow->to, flow->connection_index)};
        int tag = table->end_counts[MIN(pair[0], pair[1])]; /* unique among the flows of this pair */
        for (int side = 0; side < 2; side++) {
            int index = table->first_ends[pair[side]] + table->end_counts[pair[side]];
            table->end_counts[pair[side]]++;
            table->ends_of_flow[i][side] = index;
            table->ends[index] = (tutti_flow_end){.rank = pair[side],
                                                  .peer = pair[!side],
                                                  .tag = tag,
                                                  .bytes = flow->bytes,
                                                  .is_initiator = side == 0,
                                                  .is_one_way = flow->is_one_way};
        }
    }
    return true;
}

static tutti_status run_with_table(const tutti_probe_ranks *ranks, const tutti_round *round, end_table *table,
                                   tutti_sample *samples, tutti_tcp_counts *tcp_counts, tutti_error *error)
{
    if (!fill_end_table(table, ranks, round))
        return tutti_fail(error, TUTTI_LIMIT, "a round of the measurement has more than %d flows on one rank",
                          TUTTI_FLOW_TAG_LIMIT);

    round_state state = {.ranks = ranks,
                         .node = &ranks->node,
                         .command = {.action = round->is_sequential ? RUN_SEQUENTIALLY : RUN_CONCURRENTLY,
                                     .end_count = 2 * round->flow_count,
                                     .seconds = round->seconds},
                         .ends = table->ends,
                         .samples = table->samples};
    if (!run_subtree(&state)) return tutti_fail_memory(error);

    for (int i = 0; i < round->flow_count; i++) {
        samples[i] = table->samples[table->ends_of_flow[i][0]];
        samples[i].rate[0] = table->samples[table->ends_of_flow[i][1]].rate[0];
    }
    *tcp_counts = state.tcp_counts;
    return TUTTI_OK;
}

static tutti_status run_on_all_ranks(const tutti_probe_ranks *ranks, const tutti_round *round, tutti_sample *samples,
                                     tutti_tcp_counts *tcp_counts, tutti_error *error)
{
    int rank_count = ranks->first_ranks[ranks->host_count];
    end_table table = {.ends = tutti_allocate(round->flow_count, 2 * sizeof *table.ends),
                       .samples = tutti_allocate(round->flow_count, 2 * sizeof *table.samples),
                       .ends_of_flow = tutti_allocate(round->flow_count, sizeof *table.ends_of_flow),
                       .first_ends = tutti_allocate(rank_count + 1, sizeof(int)),
                       .end_counts = tutti_allocate(rank_count, sizeof(int))};
    bool is_allocated = table.ends && table.samples && table.ends_of_flow && table.first_ends && table.end_counts;
    tutti_status status =
        is_allocated ? run_with_table(ranks, round, &table, samples, tcp_counts, error) : tutti_fail_memory(error);

    free(table.ends);
    free(table.samples);
    free(table.ends_of_flow);
    free(table.first_ends);
    free(table.end_counts);
    return status;
}

static bool has_terminal(const tutti_probe_coordinator *coordinator)
{
    return coordinator->progress && isatty(fileno(coordinator->progress));
}

static void show_progress(const tutti_probe_coordinator *coordinator, const char *purpose)
{
    if (!coordinator->progress) return;

    const char *format = has_terminal(coordinator) ? "\rtutti: round %d, %s\033[K" : "tutti: round %d, %s\n";
    fprintf(coordinator->progress, format, coordinator->round_count, purpose);
    fflush(coordinator->progress);
}

/* Returns whether most of the round's bytes went through the kernel's TCP. */
static bool has_used_tcp(const tutti_round *round, const tutti_sample *samples, const tutti_tcp_counts *tcp_counts)
{
    double received_bytes = 0;
    for (int i = 0; i < round->flow_count; i++)
        received_bytes += (samples[i].rate[0] + samples[i].rate[1]) * round->seconds;
    return received_bytes > MIN_TCP_EVIDENCE_BYTES && tcp_counts->received_bytes > received_bytes / 2;
}

static tutti_status coordinate_round(tutti_network *network, const tutti_round *round, tutti_sample *samples,
                                     tutti_error *error)
{
    tutti_probe_coordinator *coordinator = (tutti_probe_coordinator *)network;
    coordinator->round_count++;
    show_progress(coordinator, round->purpose);

    tutti_tcp_counts tcp_counts;
    tutti_status status = run_on_all_ranks(coordinator->ranks, round, samples, &tcp_counts, error);
    network->seconds_left = coordinator->deadline - tutti_now();
    if (status) return status;

    network->can_overflow |= has_used_tcp(round, samples, &tcp_counts);
    /* Either count alone also rises without loss: from premature timeouts, and from multiple paths. */
    network->lossy_round_count += tcp_counts.retransmitted_packets > 0 && tcp_counts.out_of_order_packets > 0;
    return TUTTI_OK;
}

void tutti_ping_pong_start(tutti_probe_coordinator *coordinator, bool can_overflow)
{
    coordinator->network = (tutti_network){.run_round = coordinate_round,
                                           .seconds_left = coordinator->deadline - tutti_now(),
                                           .can_overflow = can_overflow,
                                           .rank_counts = coordinator->ranks->rank_counts};
}

void tutti_ping_pong_stop(tutti_probe_coordinator *coordinator)
{
    if (has_terminal(coordinator)) fputs("\r\033[K", coordinator->progress);

    const tutti_probe_ranks *ranks = coordinator->ranks;
    send_commands(&(round_state){.ranks = ranks, .node = &ranks->node, .command.action = STOP});
}
