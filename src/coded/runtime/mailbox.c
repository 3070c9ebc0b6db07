/* The command queues, the replies that are being received, and each worker's last heartbeat. */
#include "coded/runtime/mailbox.h"

#include <stdlib.h>
#include <sys/queue.h>

constexpr int WINDOW_SIZE = 4;                    /* commands in flight to each worker */
constexpr size_t PIPELINED_BYTES = 2 * TUTTI_MIB; /* a longer message may progress only while its sender polls */

/* Large messages are reused, which saves their page faults. */
constexpr size_t MIN_CACHED_MESSAGE_BYTES = 64 * TUTTI_KIB;
constexpr size_t MAX_CACHED_BYTES = 16 * TUTTI_MIB;

constexpr double TIMEOUT_SECONDS = 0.5;
constexpr double SLOW_BYTES_PER_SECOND = 100e6; /* the timeout allows for the bytes in flight at this rate */
constexpr double HEARTBEAT_SECONDS = 0.1;       /* also the maximum that a pause between polls adds to `clock` */

typedef struct queue_entry {
    STAILQ_ENTRY(queue_entry) link;
    tutti_queued_message *message;
} queue_entry;

typedef struct {
    STAILQ_HEAD(message_queue, queue_entry) queue;
    tutti_queued_message *sent[WINDOW_SIZE];
    size_t backlog_bytes;
    double heartbeat_time; /* on `clock`: the last heartbeat, or when the backlog became non-empty */
    bool has_exited, has_failed;
    bool was_sent_quit;
} peer_state;

typedef struct {
    MPI_Request request;
    size_t bytes;
    tutti_received_reply received;
} pending_receive;

struct tutti_mailbox {
    MPI_Comm comm;
    int worker_count;
    int rank_without_memory; /* or -1 */
    peer_state *peers;

    MPI_Request *sends;  /* WINDOW_SIZE for each worker */
    int long_send_count; /* sends in flight that exceed PIPELINED_BYTES */
    int *completed_indices;
    MPI_Status *statuses;

    pending_receive *receives;
    size_t receive_count, receive_capacity;
    size_t in_flight_bytes;
    void *last_reply;

    tutti_queued_message *cached_messages;
    size_t cached_bytes;

    double idle_since, last_poll_time;
    double clock, next_heartbeat; /* `clock` advances only while the root polls */
    bool is_closing;
    tutti_listener *listeners;
};

void tutti_mailbox_report_no_memory(tutti_mailbox *mailbox, int rank)
{
    if (mailbox->rank_without_memory < 0) mailbox->rank_without_memory = rank;
}

tutti_status tutti_mailbox_get_status(const tutti_mailbox *mailbox, tutti_error *error)
{
    if (mailbox->rank_without_memory < 0) return TUTTI_OK;
    return tutti_fail(error, TUTTI_NO_MEMORY, "rank %d is out of memory", mailbox->rank_without_memory);
}

static tutti_queued_message *pop_cached_message(tutti_mailbox *mailbox)
{
    tutti_queued_message *message = mailbox->cached_messages;
    mailbox->cached_messages = message->next_cached;
    mailbox->cached_bytes -= message->capacity;
    return message;
}

void tutti_mailbox_free(tutti_mailbox *mailbox)
{
    if (!mailbox) return;
    while (mailbox->cached_messages) free(pop_cached_message(mailbox));
    free(mailbox->peers);
    free(mailbox->sends);
    free(mailbox->completed_indices);
    free(mailbox->statuses);
    free(mailbox->receives);
    free(mailbox->last_reply);
    free(mailbox);
}

tutti_mailbox *tutti_mailbox_create(MPI_Comm comm, int worker_count)
{
    tutti_mailbox *mailbox = tutti_allocate(1, sizeof *mailbox);
    if (!mailbox) return nullptr;
    *mailbox = (tutti_mailbox){
        .comm = comm, .worker_count = worker_count, .rank_without_memory = -1, .last_poll_time = tutti_now()};

    mailbox->peers = tutti_allocate(worker_count, sizeof *mailbox->peers);
    mailbox->sends = tutti_allocate(worker_count, WINDOW_SIZE * sizeof *mailbox->sends);
    mailbox->completed_indices = tutti_allocate(worker_count, WINDOW_SIZE * sizeof *mailbox->completed_indices);
    mailbox->statuses = tutti_allocate(worker_count, WINDOW_SIZE * sizeof *mailbox->statuses);
    if (!mailbox->peers || !mailbox->sends || !mailbox->completed_indices || !mailbox->statuses) {
        tutti_mailbox_free(mailbox);
        return nullptr;
    }

    for (int worker = 0; worker < worker_count; worker++) STAILQ_INIT(&mailbox->peers[worker].queue);
    for (int i = 0; i < worker_count * WINDOW_SIZE; i++) mailbox->sends[i] = MPI_REQUEST_NULL;
    return mailbox;
}

void tutti_mailbox_add_listener(tutti_mailbox *mailbox, tutti_listener *listener)
{
    listener->next = mailbox->listeners;
    mailbox->listeners = listener;
}

void tutti_mailbox_remove_listener(tutti_mailbox *mailbox, const tutti_listener *listener)
{
    tutti_listener **link = &mailbox->listeners;
    while (*link != listener) link = &(*link)->next;
    *link = listener->next;
}

void tutti_mailbox_dispatch(const tutti_mailbox *mailbox, int worker, tutti_response *response)
{
    const tutti_listener *listener = mailbox->listeners;
    while (listener && listener->slot != -response->reply.product) listener = listener->next;

    if (listener)
        listener->receive(listener->context, worker, response);
    else
        free(response);
}

static bool is_persistent_command(const tutti_worker_command *command)
{
    bool is_computation = command->kind == TUTTI_COMMAND_MULTIPLY || command->kind == TUTTI_COMMAND_EVALUATE ||
                          command->kind == TUTTI_COMMAND_EVALUATE_SHARD;
    return command->slot >= TUTTI_SLOT_FIRST_PERSISTENT && !is_computation;
}

tutti_queued_message *tutti_queued_message_try_create(tutti_mailbox *mailbox, tutti_worker_command command,
                                                      size_t data_bytes)
{
    size_t capacity = roundup(data_bytes, TUTTI_WORD_BYTES);
    tutti_queued_message *message = nullptr;
    if (capacity >= MIN_CACHED_MESSAGE_BYTES) {
        while (mailbox->cached_messages && mailbox->cached_messages->capacity != capacity)
            free(pop_cached_message(mailbox));
        if (mailbox->cached_messages) message = pop_cached_message(mailbox);
    }
    if (!message) message = tutti_allocate_large(sizeof *message + capacity);
    if (!message) return nullptr;

    *message = (tutti_queued_message){.mailbox = mailbox,
                                      .capacity = capacity,
                                      .reference_count = 1,
                                      .is_persistent = is_persistent_command(&command),
                                      .word_count = howmany(sizeof command + data_bytes, TUTTI_WORD_BYTES),
                                      .command = command};
    return message;
}

tutti_queued_message *tutti_queued_message_create(tutti_mailbox *mailbox, tutti_worker_command command,
                                                  size_t data_bytes)
{
    tutti_queued_message *message = tutti_queued_message_try_create(mailbox, command, data_bytes);
    if (!message) tutti_mailbox_report_no_memory(mailbox, 0);
    return message;
}

void tutti_queued_message_release(tutti_queued_message *message)
{
    if (!message) return;
    message->reference_count--;
    if (message->reference_count) return;

    tutti_mailbox *mailbox = message->mailbox;
    if (message->capacity < MIN_CACHED_MESSAGE_BYTES || mailbox->cached_bytes + message->capacity > MAX_CACHED_BYTES) {
        free(message);
        return;
    }

    message->next_cached = mailbox->cached_messages;
    mailbox->cached_messages = message;
    mailbox->cached_bytes += message->capacity;
}

static size_t get_message_bytes(const tutti_queued_message *message)
{
    return message->word_count * TUTTI_WORD_BYTES;
}

static void discard_message(peer_state *peer, tutti_queued_message *message)
{
    peer->backlog_bytes -= get_message_bytes(message);
    tutti_queued_message_release(message);
}

static tutti_queued_message *pop_message(struct message_queue *queue)
{
    queue_entry *first = STAILQ_FIRST(queue);
    tutti_queued_message *message = first->message;
    STAILQ_REMOVE_HEAD(queue, link);
    free(first);
    return message;
}

static void record_activity(tutti_mailbox *mailbox, int worker)
{
    mailbox->peers[worker].heartbeat_time = mailbox->clock;
    mailbox->idle_since = tutti_now();
}

static void complete_send(tutti_mailbox *mailbox, int worker, int index, bool has_failed)
{
    peer_state *peer = &mailbox->peers[worker];
    size_t bytes = get_message_bytes(peer->sent[index]);
    mailbox->long_send_count -= bytes > PIPELINED_BYTES;
    mailbox->in_flight_bytes -= bytes;
    discard_message(peer, peer->sent[index]);
    peer->sent[index] = nullptr;
    mailbox->sends[worker * WINDOW_SIZE + index] = MPI_REQUEST_NULL;

    peer->has_failed |= has_failed;
    record_activity(mailbox, worker);
}

static void fill_window(tutti_mailbox *mailbox, int worker)
{
    peer_state *peer = &mailbox->peers[worker];
    for (int index = 0; index < WINDOW_SIZE && !STAILQ_EMPTY(&peer->queue); index++) {
        if (peer->sent[index] || peer->has_failed || mailbox->rank_without_memory >= 0) continue;

        tutti_queued_message *message = pop_message(&peer->queue);
        size_t bytes = get_message_bytes(message);
        peer->sent[index] = message;
        mailbox->long_send_count += bytes > PIPELINED_BYTES;
        mailbox->in_flight_bytes += bytes;

        int mpi_error = MPI_Issend(&message->command, (int)message->word_count, MPI_UINT64_T, worker + 1,
                                   TUTTI_TAG_COMMAND, mailbox->comm, &mailbox->sends[worker * WINDOW_SIZE + index]);
        if (mpi_error) complete_send(mailbox, worker, index, true);
    }
}

void tutti_mailbox_post(tutti_mailbox *mailbox, int worker, tutti_queued_message *message)
{
    peer_state *peer = &mailbox->peers[worker];
    if (peer->has_exited || peer->has_failed) return;
    queue_entry *entry = message ? tutti_allocate(1, sizeof *entry) : nullptr;
    if (!entry) {
        tutti_mailbox_report_no_memory(mailbox, 0);
        return;
    }

    entry->message = message;
    message->reference_count++;
    if (!peer->backlog_bytes) peer->heartbeat_time = mailbox->clock;
    peer->backlog_bytes += get_message_bytes(message);

    STAILQ_INSERT_TAIL(&peer->queue, entry, link);
    fill_window(mailbox, worker);
    if (message->command.kind != TUTTI_COMMAND_HEARTBEAT) mailbox->idle_since = tutti_now();
}

void tutti_mailbox_post_command(tutti_mailbox *mailbox, int worker, tutti_worker_command command)
{
    tutti_queued_message *message = tutti_queued_message_create(mailbox, command, 0);
    tutti_mailbox_post(mailbox, worker, message);
    tutti_queued_message_release(message);
}

/* Discards the queued messages for `*slot` or, if `slot` is nullptr, those that are not persistent. */
static void drop_queued_messages(peer_state *peer, const long *slot)
{
    struct message_queue retained = STAILQ_HEAD_INITIALIZER(retained);
    while (!STAILQ_EMPTY(&peer->queue)) {
        queue_entry *entry = STAILQ_FIRST(&peer->queue);
        bool should_drop = slot ? entry->message->command.slot == *slot : !entry->message->is_persistent;
        if (should_drop) {
            discard_message(peer, pop_message(&peer->queue));
        } else {
            STAILQ_REMOVE_HEAD(&peer->queue, link);
            STAILQ_INSERT_TAIL(&retained, entry, link);
        }
    }
    STAILQ_CONCAT(&peer->queue, &retained);
}

void tutti_mailbox_drop_stale(tutti_mailbox *mailbox)
{
    for (int worker = 0; worker < mailbox->worker_count; worker++)
        drop_queued_messages(&mailbox->peers[worker], nullptr);
}

void tutti_mailbox_release_slot(tutti_mailbox *mailbox, int worker, long slot)
{
    drop_queued_messages(&mailbox->peers[worker], &slot);
    tutti_mailbox_post_command(mailbox, worker, (tutti_worker_command){.kind = TUTTI_COMMAND_RELEASE, .slot = slot});
}

size_t tutti_mailbox_get_backlog_bytes(const tutti_mailbox *mailbox, int worker)
{
    return mailbox->peers[worker].backlog_bytes;
}

double tutti_mailbox_get_heartbeat_age(const tutti_mailbox *mailbox, int worker)
{
    const peer_state *peer = &mailbox->peers[worker];
    if (peer->has_exited || peer->has_failed) return INFINITY;
    return peer->backlog_bytes || mailbox->is_closing ? mailbox->clock - peer->heartbeat_time : 0;
}

double tutti_mailbox_get_timeout(const tutti_mailbox *mailbox)
{
    return TIMEOUT_SECONDS + (double)mailbox->in_flight_bytes / SLOW_BYTES_PER_SECOND;
}

static void test_sends(tutti_mailbox *mailbox)
{
    int completed_count = 0;
    int mpi_error = MPI_Testsome(mailbox->worker_count * WINDOW_SIZE, mailbox->sends, &completed_count,
                                 mailbox->completed_indices, mailbox->statuses);
    if (completed_count == MPI_UNDEFINED) return;

    for (int i = 0; i < completed_count; i++) {
        int worker = mailbox->completed_indices[i] / WINDOW_SIZE;
        int index = mailbox->completed_indices[i] % WINDOW_SIZE;
        complete_send(mailbox, worker, index, mpi_error && mailbox->statuses[i].MPI_ERROR);
        fill_window(mailbox, worker);
    }
}

/* Each reply gets its own buffer and a non-blocking receive, because its sender may freeze halfway through it. Returns
 * false without memory. */
static bool start_reply_receive(tutti_mailbox *mailbox, MPI_Status *status)
{
    int word_count;
    MPI_Get_count(status, MPI_UINT64_T, &word_count);
    size_t bytes = (size_t)word_count * TUTTI_WORD_BYTES;
    if (!tutti_reserve(&mailbox->receives, &mailbox->receive_capacity, mailbox->receive_count + 1,
                       sizeof(pending_receive)))
        return false;
    tutti_reply *reply = tutti_allocate_large(bytes);
    if (!reply) return false;

    int worker = status->MPI_SOURCE - 1;
    pending_receive *receive = &mailbox->receives[mailbox->receive_count];
    *receive = (pending_receive){.bytes = bytes, .received = {worker, reply}};
    int mpi_error = MPI_Irecv(reply, word_count, MPI_UINT64_T, status->MPI_SOURCE, TUTTI_TAG_REPLY, mailbox->comm,
                              &receive->request);
    if (mpi_error) {
        mailbox->peers[worker].has_failed = true;
        free(reply);
        return true;
    }

    mailbox->receive_count++;
    mailbox->in_flight_bytes += bytes;
    return true;
}

/* Handles at most one incoming message. Returns false without memory. */
static bool start_receive(tutti_mailbox *mailbox)
{
    /* An MPI that knows of a failed rank returns an error where it finds no message. */
    int has_message = false;
    MPI_Status status;
    int mpi_error = MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, mailbox->comm, &has_message, &status);
    if (mpi_error || !has_message) return true;

    int worker = status.MPI_SOURCE - 1;
    if (status.MPI_TAG != TUTTI_TAG_KEEPALIVE)
        record_activity(mailbox, worker);
    else if (!mailbox->is_closing) /* a worker that is still inside a function at shutdown must time out */
        mailbox->peers[worker].heartbeat_time = mailbox->clock;
    if (status.MPI_TAG == TUTTI_TAG_REPLY) return start_reply_receive(mailbox, &status);

    MPI_Recv(nullptr, 0, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG, mailbox->comm, MPI_STATUS_IGNORE);
    if (status.MPI_TAG == TUTTI_TAG_NO_MEMORY) tutti_mailbox_report_no_memory(mailbox, status.MPI_SOURCE);
    if (status.MPI_TAG == TUTTI_TAG_EXITED) mailbox->peers[worker].has_exited = true;
    return true;
}

/* Completes at most one receive. Returns whether `*received` is a valid reply. */
static bool test_receives(tutti_mailbox *mailbox, tutti_received_reply *received)
{
    for (size_t end = mailbox->receive_count; end > 0; end--) {
        pending_receive *receive = &mailbox->receives[end - 1];
        int is_complete = false;
        int mpi_error = MPI_Test(&receive->request, &is_complete, MPI_STATUS_IGNORE);
        if (!is_complete && !mpi_error) continue;

        *received = receive->received;
        mailbox->in_flight_bytes -= receive->bytes;
        mailbox->receive_count--;
        *receive = mailbox->receives[mailbox->receive_count];

        free(mailbox->last_reply);
        mailbox->last_reply = (void *)received->reply;
        mailbox->peers[received->worker].has_failed |= mpi_error != MPI_SUCCESS;
        record_activity(mailbox, received->worker);
        return mpi_error == MPI_SUCCESS;
    }
    return false;
}

/* Advances `clock`, and sends HEARTBEAT to workers without a backlog, whose failure would otherwise go undetected. */
static void send_heartbeats(tutti_mailbox *mailbox)
{
    double now = tutti_now();
    mailbox->clock += fmin(now - mailbox->last_poll_time, HEARTBEAT_SECONDS);
    mailbox->last_poll_time = now;

    if (mailbox->clock < mailbox->next_heartbeat || mailbox->is_closing) return;
    mailbox->next_heartbeat = mailbox->clock + HEARTBEAT_SECONDS;
    for (int worker = 0; worker < mailbox->worker_count; worker++)
        if (!mailbox->peers[worker].backlog_bytes &&
            mailbox->clock - mailbox->peers[worker].heartbeat_time >= HEARTBEAT_SECONDS)
            tutti_mailbox_post_command(mailbox, worker, (tutti_worker_command){.kind = TUTTI_COMMAND_HEARTBEAT});
}

bool tutti_mailbox_poll(tutti_mailbox *mailbox, tutti_received_reply *received)
{
    send_heartbeats(mailbox);
    for (;;) {
        if (!start_receive(mailbox)) tutti_mailbox_report_no_memory(mailbox, 0);
        if (!test_receives(mailbox, received)) break;
        if (received->reply->product >= 0) return true;

        tutti_response *response = mailbox->last_reply;
        mailbox->last_reply = nullptr;
        tutti_mailbox_dispatch(mailbox, received->worker, response);
    }
    test_sends(mailbox);
    return false;
}

/* Returns whether a long message to or from a live worker is in flight. A lost worker's may never complete. */
static bool is_transferring(const tutti_mailbox *mailbox)
{
    for (size_t i = 0; i < mailbox->receive_count; i++) {
        const peer_state *sender = &mailbox->peers[mailbox->receives[i].received.worker];
        if (mailbox->clock - sender->heartbeat_time < tutti_mailbox_get_timeout(mailbox)) return true;
    }
    if (mailbox->long_send_count == 0) return false;

    for (int worker = 0; worker < mailbox->worker_count; worker++)
        if (mailbox->peers[worker].backlog_bytes > PIPELINED_BYTES && !tutti_mailbox_is_lost(mailbox, worker))
            return true;
    return false;
}

void tutti_mailbox_back_off(const tutti_mailbox *mailbox)
{
    tutti_back_off(is_transferring(mailbox) ? tutti_now() : mailbox->idle_since);
}

static bool has_shut_down(const tutti_mailbox *mailbox, int worker)
{
    for (size_t i = 0; i < mailbox->receive_count; i++)
        if (mailbox->receives[i].received.worker == worker) return false;
    return mailbox->peers[worker].has_exited && !mailbox->peers[worker].backlog_bytes;
}

static void send_shutdown_tag(const tutti_mailbox *mailbox, int worker, int tag)
{
    const peer_state *peer = &mailbox->peers[worker];
    if (!peer->was_sent_quit || peer->has_failed) return;

    MPI_Request request;
    int mpi_error = MPI_Isend(nullptr, 0, MPI_BYTE, worker + 1, tag, mailbox->comm, &request);
    if (!mpi_error) MPI_Request_free(&request);
}

static void send_quit(tutti_mailbox *mailbox, int worker)
{
    peer_state *peer = &mailbox->peers[worker];
    if (!peer->backlog_bytes) peer->heartbeat_time = mailbox->clock;
    while (!STAILQ_EMPTY(&peer->queue)) discard_message(peer, pop_message(&peer->queue));
    peer->was_sent_quit = !peer->has_exited;
    send_shutdown_tag(mailbox, worker, TUTTI_TAG_QUIT);
}

/* A worker inside a function does not receive, so its backlog holds at least the RELEASE of that function's slot. */
static void wait_for_calls(tutti_mailbox *mailbox, double timeout_seconds)
{
    double deadline = tutti_now() + timeout_seconds;
    for (int worker = 0; worker < mailbox->worker_count; worker++)
        while (mailbox->peers[worker].backlog_bytes && !tutti_mailbox_is_lost(mailbox, worker) &&
               tutti_now() < deadline) {
            tutti_received_reply stale;
            if (!tutti_mailbox_poll(mailbox, &stale)) tutti_mailbox_back_off(mailbox);
        }
}

/* Returns whether some worker has not shut down yet, and has neither failed nor timed out. */
static bool is_shutdown_pending(const tutti_mailbox *mailbox)
{
    for (int worker = 0; worker < mailbox->worker_count; worker++) {
        const peer_state *peer = &mailbox->peers[worker];
        if (has_shut_down(mailbox, worker) || peer->has_failed) continue;
        if (mailbox->clock - peer->heartbeat_time < TUTTI_SHUTDOWN_TIMEOUT_SECONDS) return true;
    }
    return false;
}

int tutti_mailbox_close(tutti_mailbox *mailbox, double call_seconds)
{
    wait_for_calls(mailbox, call_seconds);
    for (int worker = 0; worker < mailbox->worker_count; worker++) send_quit(mailbox, worker);
    mailbox->is_closing = true;

    do {
        tutti_received_reply stale;
        if (!tutti_mailbox_poll(mailbox, &stale)) tutti_mailbox_back_off(mailbox);
    } while (is_shutdown_pending(mailbox));

    int abandoned_count = 0;
    for (int worker = 0; worker < mailbox->worker_count; worker++) abandoned_count += !has_shut_down(mailbox, worker);

    int tag = abandoned_count > 0 ? TUTTI_TAG_SOME_LOST : TUTTI_TAG_ALL_EXITED;
    for (int worker = 0; worker < mailbox->worker_count; worker++) send_shutdown_tag(mailbox, worker, tag);
    return abandoned_count;
}
