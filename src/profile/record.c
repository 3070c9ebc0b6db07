/* Turning MPI calls into bytes and messages for ranks of MPI_COMM_WORLD. A call counts only after it has succeeded, so
 * its arguments are valid. A persistent request's messages count at each start. */
#include "profile/record.h"

#include "profile/observer.h"
#include "report/report_times.h"
#include "transport/abort.h"
#include "util/hash_table.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    int destination; /* in MPI_COMM_WORLD, or MPI_UNDEFINED */
    uint64_t bytes;
    bool is_point_to_point;
} message;

typedef struct {
    tutti_hash_entry entry; /* its key is the request's handle */
    message *messages;
    size_t count, capacity;
} persistent_send;

/* The ranks that a communicator sends to. */
typedef struct {
    int count;
    int world_ranks[]; /* MPI_UNDEFINED for a rank of another job */
} peer_list;

tutti_peer_counters *tutti_peer_traffic;
static MPI_Group world_group;
static int peers_key;
static tutti_hash_table persistent_sends;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for persistent_sends, and for setting peers_key */

/* Ends the job if an allocation has failed, because a recording with gaps would mislead. */
static void check_allocation(bool is_allocated)
{
    if (!is_allocated) tutti_abort_job(EXIT_FAILURE, "out of memory while recording traffic");
}

static peer_list *create_peer_list(MPI_Comm comm)
{
    int is_intercommunicator, count;
    MPI_Group group;
    PMPI_Comm_test_inter(comm, &is_intercommunicator);
    if (is_intercommunicator)
        PMPI_Comm_remote_group(comm, &group);
    else
        PMPI_Comm_group(comm, &group);
    PMPI_Group_size(group, &count);

    peer_list *peers = malloc(sizeof *peers + count * sizeof(int));
    int *ranks = tutti_allocate(count, sizeof *ranks);
    check_allocation(peers && ranks);

    peers->count = count;
    for (int rank = 0; rank < count; rank++) ranks[rank] = rank;
    PMPI_Group_translate_ranks(group, count, ranks, world_group, peers->world_ranks);
    PMPI_Group_free(&group);
    free(ranks);
    return peers;
}

/* The list is cached in an attribute, since handles are reused. */
static const peer_list *get_peers(MPI_Comm comm)
{
    peer_list *peers;
    int is_found;
    PMPI_Comm_get_attr(comm, peers_key, &peers, &is_found);
    if (is_found) return peers;

    pthread_mutex_lock(&lock);
    PMPI_Comm_get_attr(comm, peers_key, &peers, &is_found);
    if (!is_found) {
        peers = create_peer_list(comm);
        PMPI_Comm_set_attr(comm, peers_key, peers);
    }
    pthread_mutex_unlock(&lock);
    return peers;
}

static int free_peers(MPI_Comm, int, void *peers, void *)
{
    free(peers);
    return MPI_SUCCESS;
}

static void count_message(message sent)
{
    atomic_fetch_add_explicit(&tutti_peer_traffic[sent.destination].bytes, sent.bytes, memory_order_relaxed);
    atomic_fetch_add_explicit(&tutti_peer_traffic[sent.destination].messages, 1, memory_order_relaxed);
    tutti_times_add_message(sent.destination, sent.bytes, sent.is_point_to_point);
}

/* Needs `lock`. */
static persistent_send *find_persistent_send(MPI_Request request)
{
    tutti_hash_entry *entry = tutti_hash_table_find(&persistent_sends, (uintptr_t)request);
    return entry ? TUTTI_CONTAINER_OF(entry, persistent_send, entry) : nullptr;
}

static void free_persistent_send(tutti_hash_entry *entry)
{
    persistent_send *send = TUTTI_CONTAINER_OF(entry, persistent_send, entry);
    free(send->messages);
    free(send);
}

static void add_persistent_message(MPI_Request request, message sent)
{
    pthread_mutex_lock(&lock);
    persistent_send *send = find_persistent_send(request);
    if (!send) {
        send = tutti_allocate(1, sizeof *send);
        check_allocation(send);
        send->entry.key = (uintptr_t)request;
        tutti_hash_table_insert(&persistent_sends, &send->entry);
    }

    check_allocation(tutti_reserve(&send->messages, &send->capacity, send->count + 1, sizeof sent));
    send->messages[send->count++] = sent;
    pthread_mutex_unlock(&lock);
}

/* Takes a request's handle before and after its start: Open MPI replaces a buffered send that is still in progress. */
static void record_start(MPI_Request old_handle, MPI_Request new_handle)
{
    pthread_mutex_lock(&lock);
    persistent_send *send = find_persistent_send(old_handle);
    for (size_t i = 0; send && i < send->count; i++) count_message(send->messages[i]);

    if (send && new_handle != old_handle) {
        tutti_hash_table_remove(&persistent_sends, &send->entry);
        send->entry.key = (uintptr_t)new_handle;
        tutti_hash_table_insert(&persistent_sends, &send->entry);
    }
    pthread_mutex_unlock(&lock);
}

/* Runs before `request` is freed, while no other thread can have received the same handle. */
static void remove_persistent_send(MPI_Request request)
{
    pthread_mutex_lock(&lock);
    persistent_send *send = find_persistent_send(request);
    if (send) {
        tutti_hash_table_remove(&persistent_sends, &send->entry);
        free_persistent_send(&send->entry);
    }
    pthread_mutex_unlock(&lock);
}

static void record_message(const tutti_mpi_call *call, message sent)
{
    if (sent.destination == MPI_UNDEFINED) return;

    if (call->mode == TUTTI_RETURNS_PERSISTENT_REQUEST)
        add_persistent_message(tutti_mpi_call_get_request(call, 0), sent);
    else
        count_message(sent);
}

static void record_send(const tutti_mpi_call *call)
{
    if (call->destination == MPI_PROC_NULL) return;

    int destination = call->destination;
    if (call->comm != MPI_COMM_WORLD) destination = get_peers(call->comm)->world_ranks[destination];
    record_message(call, (message){destination, tutti_mpi_call_get_bytes(call), true});
}

/* Records block `index` of a collective, unless it is empty. In place, a rank sends as much as it receives. */
static void record_block(const tutti_mpi_call *call, int index, int destination)
{
    const tutti_buffer_arguments *side = call->send.buffer == MPI_IN_PLACE ? &call->receive : &call->send;
    const tutti_call format = {.has_large_counts = call->is_wide, .is_fortran = call->is_from_fortran};
    MPI_Count count = tutti_buffer_get_count(&format, side, index);
    if (count <= 0) return; /* the datatype may then be MPI_DATATYPE_NULL */

    MPI_Count type_bytes = 0;
    PMPI_Type_size_x(tutti_buffer_get_type(&format, side, index), &type_bytes);
    if (type_bytes > 0) record_message(call, (message){destination, (uint64_t)count * (uint64_t)type_bytes, false});
}

static void record_alltoall(const tutti_mpi_call *call)
{
    const peer_list *peers = get_peers(call->comm);
    for (int i = 0; i < peers->count; i++) record_block(call, i, peers->world_ranks[i]);
}

static void record_neighbor_collective(const tutti_mpi_call *call)
{
    const peer_list *peers = get_peers(call->comm);
    tutti_neighbor_list neighbors;
    check_allocation(tutti_neighbors_get(call->comm, &neighbors));

    for (int i = 0; i < neighbors.count; i++)
        if (neighbors.ranks[i] != MPI_PROC_NULL) record_block(call, i, peers->world_ranks[neighbors.ranks[i]]);
    free(neighbors.ranks);
}

static bool is_alltoall(tutti_mpi_function function)
{
    tutti_mpi_function blocking_form = tutti_mpi_function_get_blocking_form(function);
    return blocking_form == TUTTI_MPI_ALLTOALL || blocking_form == TUTTI_MPI_ALLTOALLV ||
           blocking_form == TUTTI_MPI_ALLTOALLW;
}

void tutti_recording_enter(tutti_mpi_call *call)
{
    if (!call->request || call->request_count <= 0) return;

    if (call->function == TUTTI_MPI_REQUEST_FREE) remove_persistent_send(tutti_mpi_call_get_request(call, 0));
    if (call->function != TUTTI_MPI_START && call->function != TUTTI_MPI_STARTALL) return;

    call->requests_before_start = tutti_allocate(call->request_count, sizeof(MPI_Request));
    check_allocation(call->requests_before_start);
    for (int i = 0; i < call->request_count; i++) call->requests_before_start[i] = tutti_mpi_call_get_request(call, i);
}

void tutti_recording_leave(const tutti_mpi_call *call, int error)
{
    if (call->requests_before_start) {
        for (int i = 0; !error && i < call->request_count; i++)
            record_start(call->requests_before_start[i], tutti_mpi_call_get_request(call, i));
        free(call->requests_before_start);
    }
    if (error) return;

    if (call->destination != TUTTI_NO_RANK)
        record_send(call);
    else if (is_alltoall(call->function))
        record_alltoall(call);
    else if (call->kind == TUTTI_FUNCTION_NEIGHBOR_COLLECTIVE)
        record_neighbor_collective(call);
}

tutti_flow *tutti_record_get_flows(const tutti_context *world, double extra_bytes, int *count)
{
    tutti_flow *flows = tutti_allocate(world->rank_count, sizeof *flows);
    *count = 0;
    for (int destination = 0; flows && destination < world->rank_count; destination++) {
        double message_count = (double)tutti_peer_traffic[destination].messages;
        double bytes = (double)tutti_peer_traffic[destination].bytes + message_count * extra_bytes;
        if (destination != world->rank && bytes > 0) flows[(*count)++] = (tutti_flow){world->rank, destination, bytes};
    }
    return flows;
}

tutti_status tutti_record_begin(const tutti_context *world, tutti_error *error)
{
    PMPI_Comm_group(MPI_COMM_WORLD, &world_group);
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_peers, &peers_key, nullptr);
    tutti_peer_traffic = tutti_allocate(world->rank_count, sizeof *tutti_peer_traffic);
    return tutti_peer_traffic ? TUTTI_OK : tutti_fail_memory(error);
}

void tutti_record_end(void)
{
    free(tutti_peer_traffic);
    tutti_peer_traffic = nullptr;
    tutti_hash_table_clear(&persistent_sends, free_persistent_send);
    PMPI_Comm_free_keyval(&peers_key);
    PMPI_Group_free(&world_group);
}
