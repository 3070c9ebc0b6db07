/* The root's message queues and its failure detector. No function blocks. Commands wait in a queue for each worker, and
 * only a few are in flight, so a frozen worker costs bounded memory. Sends are synchronous, so each completion counts
 * as a heartbeat. Worker i is rank i + 1. */
#pragma once

#include "coded/runtime/functions/response.h"

typedef struct tutti_mailbox tutti_mailbox;

/* A command followed by its data. Several queues may share it. */
typedef struct tutti_queued_message {
    tutti_mailbox *mailbox;
    struct tutti_queued_message *next_cached;
    size_t capacity; /* for data, in bytes */
    int reference_count;
    bool is_persistent; /* it stays queued after the end of the product during which it was posted */
    size_t word_count;  /* of the command and its data */
    tutti_worker_command command;
} tutti_queued_message;

typedef struct {
    int worker;
    const tutti_reply *reply; /* valid until the next poll */
} tutti_received_reply;

/* Takes ownership of `response`. */
typedef void tutti_receive_function(void *context, int worker, tutti_response *response);

/* Receives the responses for `slot`, whichever call is polling. */
typedef struct tutti_listener {
    struct tutti_listener *next;
    long slot;
    tutti_receive_function *receive;
    void *context;
} tutti_listener;

/* Returns nullptr without memory. */
tutti_mailbox *tutti_mailbox_create(MPI_Comm comm, int worker_count);
void tutti_mailbox_free(tutti_mailbox *mailbox);

/* Returns a message with `data_bytes` after `command`, which the caller must release. Without memory, it returns
 * nullptr and sets the mailbox's status. */
tutti_queued_message *tutti_queued_message_create(tutti_mailbox *mailbox, tutti_worker_command command,
                                                  size_t data_bytes);

/* The same, but a failure does not set the status, so the team stays usable. */
tutti_queued_message *tutti_queued_message_try_create(tutti_mailbox *mailbox, tutti_worker_command command,
                                                      size_t data_bytes);

/* `message` may be nullptr. */
void tutti_queued_message_release(tutti_queued_message *message);

static inline void *tutti_queued_message_get_data(tutti_queued_message *message)
{
    return message + 1;
}

void tutti_mailbox_add_listener(tutti_mailbox *mailbox, tutti_listener *listener);
void tutti_mailbox_remove_listener(tutti_mailbox *mailbox, const tutti_listener *listener);

/* Passes `response` to the listener of its slot, or frees it if there is none. */
void tutti_mailbox_dispatch(const tutti_mailbox *mailbox, int worker, tutti_response *response);

/* Queues `message` for `worker`. A `message` of nullptr counts as a failed allocation. */
void tutti_mailbox_post(tutti_mailbox *mailbox, int worker, tutti_queued_message *message);

/* Queues a command without data. */
void tutti_mailbox_post_command(tutti_mailbox *mailbox, int worker, tutti_worker_command command);

/* Discards the queued messages that are neither in flight nor persistent. */
void tutti_mailbox_drop_stale(tutti_mailbox *mailbox);

/* Discards the messages for `slot` that are not yet in flight to `worker`, and queues a RELEASE. */
void tutti_mailbox_release_slot(tutti_mailbox *mailbox, int worker, long slot);

/* Returns the bytes that are queued for `worker` or in flight to it. */
size_t tutti_mailbox_get_backlog_bytes(const tutti_mailbox *mailbox, int worker);

/* Returns the seconds for which a heartbeat of `worker` has been outstanding, counting only time in which the root was
 * polling. Returns INFINITY if the worker has exited or MPI has reported its failure. */
double tutti_mailbox_get_heartbeat_age(const tutti_mailbox *mailbox, int worker);

/* Returns the heartbeat age above which a worker counts as lost. It grows with the bytes in flight. */
double tutti_mailbox_get_timeout(const tutti_mailbox *mailbox);

static inline bool tutti_mailbox_is_lost(const tutti_mailbox *mailbox, int worker)
{
    return tutti_mailbox_get_heartbeat_age(mailbox, worker) > tutti_mailbox_get_timeout(mailbox);
}

/* Advances sends and receives, and returns whether it has set `*received`. Responses go to their listeners. */
bool tutti_mailbox_poll(tutti_mailbox *mailbox, tutti_received_reply *received);

/* Call it between polls when there is no other work. */
void tutti_mailbox_back_off(const tutti_mailbox *mailbox);

/* Reports the first failed allocation on any rank. The failure is permanent, because a worker that has missed a command
 * is in an unknown state. */
[[nodiscard]] tutti_status tutti_mailbox_get_status(const tutti_mailbox *mailbox, tutti_error *error);

void tutti_mailbox_report_no_memory(tutti_mailbox *mailbox, int rank);

/* Shuts the workers down, and waits for the responsive ones; for those inside a function, only for `call_seconds`.
 * Returns the number of the others. The buffers of their incomplete messages are leaked, as MPI may use them. */
int tutti_mailbox_close(tutti_mailbox *mailbox, double call_seconds);
