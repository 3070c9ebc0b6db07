/* Point-to-point messages and requests. A message takes a random time, but never overtakes one between the same two
 * ranks. It is matched only while its receiver is in MPI, and a long or synchronous send completes only then. */
#include "simulator/native_mpi.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

typedef struct message {
    TAILQ_ENTRY(message) link;
    const sim_context *context;
    int source, tag, world_source;
    double arrival_time;
    sim_request *send; /* that completes at the match, or nullptr */
    size_t bytes;
    char data[];
} message;

TAILQ_HEAD(message_queue, message);

typedef struct {
    struct message_queue in_flight; /* by arrival time */
    struct message_queue unexpected;
    TAILQ_HEAD(, sim_request) posted;
    double last_arrival_times[SIM_MAX_RANKS]; /* by sender */
    int (*progress_hook)(void);
    bool is_initialized;
} endpoint;

size_t sim_eager_bytes;
double sim_latency_seconds;

static endpoint *get_endpoint(int rank)
{
    static endpoint endpoints[SIM_MAX_RANKS];
    endpoint *target = &endpoints[rank];
    if (!target->is_initialized) {
        TAILQ_INIT(&target->in_flight);
        TAILQ_INIT(&target->unexpected);
        TAILQ_INIT(&target->posted);
        target->is_initialized = true;
    }
    return target;
}

sim_request *sim_request_create(void)
{
    sim_request *request = sim_allocate(1, sizeof *request);
    request->completion_time = INFINITY;
    return request;
}

static void complete_request(sim_request *request, double time)
{
    request->completion_time = time;
    if (request->is_freed) free(request);
}

static bool matches(const message *sent, const sim_comm *comm, int source, int tag)
{
    return sent->context == comm->context && (source == MPI_ANY_SOURCE || source == sent->source) &&
           (tag == MPI_ANY_TAG || tag == sent->tag);
}

size_t sim_request_truncate(const sim_request *receive, size_t sent_bytes, size_t capacity_bytes)
{
    if (sent_bytes <= capacity_bytes) return sent_bytes;
    if (!receive->mpi_error) sim_fail("%zu bytes were sent to a buffer of %zu bytes", sent_bytes, capacity_bytes);

    *receive->mpi_error = MPI_ERR_TRUNCATE;
    return capacity_bytes;
}

static void receive_message(message *sent, sim_request *receive)
{
    size_t bytes = sim_request_truncate(receive, sent->bytes, receive->bytes);
    if (bytes > 0) memcpy(receive->buffer, sent->data, bytes);
    receive->received_bytes = bytes;
    complete_request(receive, sim_time);

    if (sent->send) {
        complete_request(sent->send, sim_time + sim_latency_seconds);
        sim_wake(sent->world_source, sim_time + sim_latency_seconds);
    }
    free(sent);
}

static void match_arrived_messages(endpoint *receiver)
{
    while (!TAILQ_EMPTY(&receiver->in_flight) && TAILQ_FIRST(&receiver->in_flight)->arrival_time <= sim_time) {
        message *sent = TAILQ_FIRST(&receiver->in_flight);
        TAILQ_REMOVE(&receiver->in_flight, sent, link); // NOLINT(clang-analyzer-unix.Malloc): this updates the head
        sim_request *receive = TAILQ_FIRST(&receiver->posted);
        while (receive && !matches(sent, receive->comm, receive->source, receive->tag))
            receive = TAILQ_NEXT(receive, link);

        if (receive) {
            TAILQ_REMOVE(&receiver->posted, receive, link);
            receive_message(sent, receive);
        } else {
            TAILQ_INSERT_TAIL(&receiver->unexpected, sent, link);
        }
    }
}

static void make_progress(void)
{
    endpoint *local = get_endpoint(sim_rank);
    match_arrived_messages(local);
    if (local->progress_hook) local->progress_hook();
    match_arrived_messages(local);
}

static void enqueue_message(endpoint *receiver, message *sent)
{
    message *earlier = TAILQ_LAST(&receiver->in_flight, message_queue);
    while (earlier && earlier->arrival_time > sent->arrival_time) earlier = TAILQ_PREV(earlier, message_queue, link);
    if (earlier)
        TAILQ_INSERT_AFTER(&receiver->in_flight, earlier, sent, link);
    else
        TAILQ_INSERT_HEAD(&receiver->in_flight, sent, link);
}

static int start_send(const void *buffer, size_t bytes, int destination, int tag, MPI_Comm handle, bool is_synchronous,
                      MPI_Request *started)
{
    const sim_comm *comm = sim_comm_get(handle);
    int world_destination = comm->context->world_ranks[destination];
    endpoint *receiver = get_endpoint(world_destination);
    double delay = world_destination == sim_rank ? 0 : sim_latency_seconds * (1 + tutti_random_unit(&sim_random));
    double *arrival_time = &receiver->last_arrival_times[sim_rank];
    *arrival_time = MAX(*arrival_time, sim_time + delay);

    sim_request *request = sim_request_create();
    bool is_eager = !is_synchronous && bytes <= sim_eager_bytes;
    if (is_eager) request->completion_time = sim_time;
    *started = (MPI_Request)request;

    message *sent = sim_allocate(1, sizeof *sent + bytes);
    *sent = (message){.context = comm->context,
                      .source = comm->rank,
                      .tag = tag,
                      .world_source = sim_rank,
                      .arrival_time = *arrival_time,
                      .send = is_eager ? nullptr : request,
                      .bytes = bytes};
    if (bytes > 0) memcpy(sent->data, buffer, bytes);
    enqueue_message(receiver, sent);
    sim_wake(world_destination, *arrival_time);
    return MPI_SUCCESS;
}

int PMPI_Isend(const void *buffer, int count, MPI_Datatype type, int rank, int tag, MPI_Comm comm, MPI_Request *request)
{
    return start_send(buffer, count * sim_type_get_size(type), rank, tag, comm, false, request);
}

int PMPI_Issend(const void *buffer, int count, MPI_Datatype type, int rank, int tag, MPI_Comm comm,
                MPI_Request *request)
{
    return start_send(buffer, count * sim_type_get_size(type), rank, tag, comm, true, request);
}

int PMPI_Send(const void *buffer, int count, MPI_Datatype type, int rank, int tag, MPI_Comm comm)
{
    if (sim_type_get_size(type) == 0) return MPI_ERR_TYPE;
    if (rank == MPI_PROC_NULL) return MPI_SUCCESS;

    MPI_Request request;
    PMPI_Isend(buffer, count, type, rank, tag, comm, &request);
    return PMPI_Wait(&request, MPI_STATUS_IGNORE);
}

static message *find_unexpected_message(const sim_comm *comm, int source, int tag)
{
    message *sent = TAILQ_FIRST(&get_endpoint(sim_rank)->unexpected);
    while (sent && !matches(sent, comm, source, tag)) sent = TAILQ_NEXT(sent, link);
    return sent;
}

static void post_receive(sim_request *receive)
{
    endpoint *local = get_endpoint(sim_rank);
    message *sent = find_unexpected_message(receive->comm, receive->source, receive->tag);
    if (!sent) {
        TAILQ_INSERT_TAIL(&local->posted, receive, link);
        return;
    }

    TAILQ_REMOVE(&local->unexpected, sent, link);
    receive_message(sent, receive);
}

int PMPI_Recv_init(void *buffer, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm, MPI_Request *handle)
{
    sim_request *request = sim_request_create();
    *request = (sim_request){.is_persistent = true,
                             .comm = sim_comm_get(comm),
                             .buffer = buffer,
                             .bytes = count * sim_type_get_size(type),
                             .source = source,
                             .tag = tag};
    *handle = (MPI_Request)request;
    return MPI_SUCCESS;
}

int PMPI_Start(MPI_Request *handle)
{
    sim_request *request = (sim_request *)*handle;
    request->completion_time = INFINITY;
    if (request->comm)
        post_receive(request);
    else
        sim_collective_start(request);
    return MPI_SUCCESS;
}

int PMPI_Irecv(void *buffer, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm, MPI_Request *handle)
{
    PMPI_Recv_init(buffer, count, type, source, tag, comm, handle);
    ((sim_request *)*handle)->is_persistent = false;
    return PMPI_Start(handle);
}

int sim_receive(void *buffer, size_t bytes, int source, int tag, MPI_Comm comm)
{
    int mpi_error = MPI_SUCCESS;
    MPI_Request handle;
    PMPI_Recv_init(buffer, (int)bytes, MPI_BYTE, source, tag, comm, &handle);
    ((sim_request *)handle)->is_persistent = false;
    ((sim_request *)handle)->mpi_error = &mpi_error;
    PMPI_Start(&handle);
    PMPI_Wait(&handle, MPI_STATUS_IGNORE);
    return mpi_error;
}

int PMPI_Cancel(MPI_Request *handle)
{
    sim_request *receive = (sim_request *)*handle;
    if (!isinf(receive->completion_time)) return MPI_SUCCESS;

    TAILQ_REMOVE(&get_endpoint(sim_rank)->posted, receive, link);
    receive->completion_time = sim_time;
    return MPI_SUCCESS;
}

int PMPI_Request_free(MPI_Request *handle)
{
    sim_request *request = (sim_request *)*handle;
    *handle = MPI_REQUEST_NULL;
    request->is_freed = true;
    if (!isinf(request->completion_time)) free(request);
    return MPI_SUCCESS;
}

/* Returns the number of requests that have completed. */
static int collect_requests(int count, MPI_Request handles[], int indices[], MPI_Status statuses[])
{
    int completed_count = 0;
    for (int i = 0; i < count; i++) {
        sim_request *request = (sim_request *)handles[i];
        if (handles[i] == MPI_REQUEST_NULL || request->completion_time > sim_time) continue;

        if (statuses != MPI_STATUSES_IGNORE) statuses[completed_count]._ucount = request->received_bytes;
        indices[completed_count] = i;
        completed_count++;
        if (!request->is_persistent) PMPI_Request_free(&handles[i]);
    }
    return completed_count;
}

int PMPI_Testsome(int count, MPI_Request handles[], int *completed_count, int indices[], MPI_Status statuses[])
{
    make_progress();
    *completed_count = collect_requests(count, handles, indices, statuses);
    if (*completed_count == 0) sim_idle();
    return MPI_SUCCESS;
}

int PMPI_Get_count(const MPI_Status *status, MPI_Datatype type, int *count)
{
    *count = (int)(status->_ucount / sim_type_get_size(type));
    return MPI_SUCCESS;
}

int PMPI_Test(MPI_Request *handle, int *is_complete, MPI_Status *)
{
    return PMPI_Testsome(1, handle, is_complete, &(int){0}, MPI_STATUSES_IGNORE);
}

int PMPI_Wait(MPI_Request *handle, MPI_Status *)
{
    int is_complete = false;
    while (!is_complete) PMPI_Test(handle, &is_complete, MPI_STATUS_IGNORE);
    return MPI_SUCCESS;
}

/* tutti probes only at its end, for messages that it may as well leave. */
int PMPI_Iprobe(int, int, MPI_Comm, int *is_found, MPI_Status *)
{
    *is_found = false;
    return MPI_SUCCESS;
}

int PMPI_Improbe(int source, int tag, MPI_Comm comm, int *is_found, MPI_Message *, MPI_Status *status)
{
    return PMPI_Iprobe(source, tag, comm, is_found, status);
}

int opal_progress_register(int (*hook)(void))
{
    get_endpoint(sim_rank)->progress_hook = hook;
    return 0;
}

int opal_progress_unregister(int (*)(void))
{
    return opal_progress_register(nullptr);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
