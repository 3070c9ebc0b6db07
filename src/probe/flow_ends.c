/* Passing the messages of a round back and forth, and timing them. */
#include "probe/flow_ends.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

constexpr double WARM_UP_FRACTION = 0.2; /* of a round: queues fill, and nothing is counted */
constexpr double MIN_TRIP_SECONDS = 1e-9;

struct tutti_flow_state {
    const tutti_flow_end *end;
    tutti_sample *sample;
    char *receive_buffer;
    double send_time;        /* of the last message */
    double trip_seconds_sum; /* since the warm-up */
    int trip_count;
};

bool tutti_flow_runner_create(tutti_flow_runner *runner, MPI_Comm comm, const tutti_flow_end *ends,
                              tutti_sample *samples, int end_count)
{
    size_t max_bytes = 0, total_bytes = 0;
    for (int i = 0; i < end_count; i++) {
        max_bytes = MAX(max_bytes, (size_t)ends[i].bytes);
        total_bytes += ends[i].bytes;
    }

    *runner = (tutti_flow_runner){.comm = comm,
                                  .end_count = end_count,
                                  .flows = tutti_allocate(end_count, sizeof(tutti_flow_state)),
                                  .receives = tutti_allocate(end_count, sizeof(MPI_Request)),
                                  .sends = tutti_allocate(end_count, sizeof(MPI_Request)),
                                  .statuses = tutti_allocate(end_count, sizeof(MPI_Status)),
                                  .completed_indices = tutti_allocate(end_count, sizeof(int)),
                                  .send_buffer = tutti_allocate(max_bytes + total_bytes, 1)};
    if (!runner->flows || !runner->receives || !runner->sends || !runner->statuses || !runner->completed_indices ||
        !runner->send_buffer)
        return false;
    memset(runner->send_buffer, 1, max_bytes + total_bytes); /* avoids page faults during the round */

    char *receive_buffer = runner->send_buffer + max_bytes;
    for (int i = 0; i < end_count; i++) {
        runner->flows[i] = (tutti_flow_state){.end = &ends[i], .sample = &samples[i], .receive_buffer = receive_buffer};
        runner->receives[i] = MPI_REQUEST_NULL;
        runner->sends[i] = MPI_REQUEST_NULL;
        receive_buffer += ends[i].bytes;
    }
    return true;
}

void tutti_flow_runner_free(tutti_flow_runner *runner)
{
    free(runner->flows);
    free(runner->receives);
    free(runner->sends);
    free(runner->statuses);
    free(runner->completed_indices);
    free(runner->send_buffer);
}

static void post_receive(tutti_flow_runner *runner, int index)
{
    const tutti_flow_state *flow = &runner->flows[index];
    PMPI_Irecv(flow->receive_buffer, flow->end->bytes, MPI_BYTE, flow->end->peer, flow->end->tag, runner->comm,
               &runner->receives[index]);
}

/* An empty message ends the flow, and any other gets an answer. */
static void send_message(tutti_flow_runner *runner, int index, int bytes)
{
    tutti_flow_state *flow = &runner->flows[index];
    if (bytes > 0) post_receive(runner, index);
    PMPI_Wait(&runner->sends[index], MPI_STATUS_IGNORE); /* the previous message has been answered */

    flow->send_time = tutti_now();
    PMPI_Isend(runner->send_buffer, bytes, MPI_BYTE, flow->end->peer, flow->end->tag, runner->comm,
               &runner->sends[index]);
    if (!flow->end->is_initiator) return;

    double send_seconds = tutti_now() - flow->send_time;
    flow->sample->send_seconds = MIN(flow->sample->send_seconds, send_seconds);
}

static void reset_sample(tutti_flow_state *flow)
{
    *flow->sample = (tutti_sample){.min_round_trip = INFINITY, .send_seconds = INFINITY};
    flow->trip_seconds_sum = 0;
    flow->trip_count = 0;
}

/* Records a message of `bytes` that arrived at `now`, in a round of `seconds` that began at `start`. */
static void record_arrival(tutti_flow_state *flow, int bytes, double now, double start, double seconds)
{
    tutti_sample *sample = flow->sample;
    bool is_warm = now > start + WARM_UP_FRACTION * seconds;
    if (is_warm && now < start + seconds)
        sample->rate[flow->end->is_initiator] += bytes / ((1 - WARM_UP_FRACTION) * seconds);
    if (!flow->end->is_initiator) return;

    double trip_seconds = MAX(now - flow->send_time, MIN_TRIP_SECONDS);
    sample->min_round_trip = MIN(sample->min_round_trip, trip_seconds);

    /* The mean leaves out the warm-up and the last trip, which met draining queues, unless there are no other trips. */
    if (!is_warm) {
        flow->trip_seconds_sum = 0;
        flow->trip_count = 0;
    }
    if (bytes == 0 && flow->trip_count > 0) return;
    flow->trip_seconds_sum += trip_seconds;
    flow->trip_count++;
    sample->mean_round_trip = flow->trip_seconds_sum / flow->trip_count;
}

static int get_answer_bytes(const tutti_flow_end *end)
{
    return end->is_one_way && !end->is_initiator ? 1 : end->bytes;
}

/* Answers each message with the next, and after `seconds` with an empty one. */
static void exchange_messages(tutti_flow_runner *runner, int max_first_bytes, double seconds)
{
    double start = tutti_now();
    for (int i = 0; i < runner->end_count; i++) {
        const tutti_flow_end *end = runner->flows[i].end;
        reset_sample(&runner->flows[i]);
        if (end->is_initiator)
            send_message(runner, i, MIN(end->bytes, max_first_bytes));
        else
            post_receive(runner, i);
    }

    for (;;) {
        int completed_count;
        int mpi_error = PMPI_Waitsome(runner->end_count, runner->receives, &completed_count, runner->completed_indices,
                                      runner->statuses);
        if (mpi_error || completed_count == MPI_UNDEFINED || completed_count == 0) break;

        double now = tutti_now();
        for (int i = 0; i < completed_count; i++) {
            int index = runner->completed_indices[i];
            int bytes;
            PMPI_Get_count(&runner->statuses[i], MPI_BYTE, &bytes);
            record_arrival(&runner->flows[index], bytes, now, start, seconds);

            int answer_bytes = now < start + seconds ? get_answer_bytes(runner->flows[index].end) : 0;
            if (bytes > 0) send_message(runner, index, answer_bytes);
        }
    }
    PMPI_Waitall(runner->end_count, runner->sends, runner->statuses);
}

void tutti_flow_runner_connect(tutti_flow_runner *runner)
{
    exchange_messages(runner, 1, 0);
}

void tutti_flow_runner_run_concurrently(tutti_flow_runner *runner, double seconds)
{
    exchange_messages(runner, INT_MAX, seconds);
}

static void run_round_trip(const tutti_flow_runner *runner, tutti_flow_state *flow)
{
    const tutti_flow_end *end = flow->end;
    double start = tutti_now();
    if (end->is_initiator) PMPI_Send(runner->send_buffer, 1, MPI_BYTE, end->peer, end->tag, runner->comm);
    PMPI_Recv(flow->receive_buffer, 1, MPI_BYTE, end->peer, end->tag, runner->comm, MPI_STATUS_IGNORE);
    if (!end->is_initiator) PMPI_Send(runner->send_buffer, 1, MPI_BYTE, end->peer, end->tag, runner->comm);

    double trip_seconds = tutti_now() - start;
    flow->sample->min_round_trip = MIN(flow->sample->min_round_trip, MAX(trip_seconds, MIN_TRIP_SECONDS));
}

/* All ranks follow the order of the round's flows, so they cannot deadlock. */
void tutti_flow_runner_run_sequentially(tutti_flow_runner *runner)
{
    for (int i = 0; i < runner->end_count; i++) {
        reset_sample(&runner->flows[i]);
        for (int trip = 0; trip < TUTTI_SEQUENTIAL_TRIPS; trip++) run_round_trip(runner, &runner->flows[i]);
    }
}
