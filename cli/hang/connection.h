/* The connections to rank 0's monitor, the coordinator. It listens on an abstract Unix socket, and in a job with
 * several hosts also on a TCP port. Neither has a file, so a crash leaves nothing behind.
 *
 * The coordinator sends the job's id, so that a client reveals the job's secret to no other service. The client sends a
 * tutti_monitor_hello. A monitor then answers each byte that it receives with a snapshot, and sends one more when its
 * rank exits. `tutti status` receives text until the connection closes. */
#pragma once

#include "hang/rank_snapshot.h"

#include <sys/types.h>

#define TUTTI_SOCKET_PREFIX "tutti-job-" /* followed by the job's id in hexadecimal */

static inline pid_t tutti_job_id_get_pid(uint64_t job_id)
{
    return (pid_t)(job_id & UINT32_MAX);
}

typedef enum : uint32_t { TUTTI_CLIENT_MONITOR, TUTTI_CLIENT_STATUS, TUTTI_CLIENT_FULL_STATUS } tutti_monitor_client;

typedef struct {
    uint64_t secret[2]; /* a status client has none, and must be a process of the same user */
    tutti_monitor_client client;
    int rank, rank_count;
} tutti_monitor_hello;

enum { TUTTI_UNIX_LISTENER, TUTTI_TCP_LISTENER, TUTTI_LISTENER_COUNT };

/* Fills in `endpoint` and `listeners`, where -1 means none. Returns false if there is no Unix listener. */
bool tutti_connection_listen(tutti_monitor_endpoint *endpoint, bool uses_tcp, int listeners[TUTTI_LISTENER_COUNT]);

/* Accepts a client and sends it `job_id`. Returns its socket, or -1. */
int tutti_connection_accept(int listener, uint64_t job_id);

/* Returns a socket on which `hello` has been sent, or -1. Gives up as soon as `cancel` is readable, unless it is -1. */
int tutti_connection_open(const tutti_monitor_endpoint *endpoint, const tutti_monitor_hello *hello, int cancel);

/* Returns whether `connection` is a Unix socket whose peer runs as this user. */
bool tutti_connection_is_trusted(int connection);

/* These transfer all `bytes`, and fail if the peer stalls for a few seconds. */
bool tutti_connection_send(int connection, const void *data, size_t bytes);
bool tutti_connection_receive(int connection, void *data, size_t bytes);

bool tutti_connection_send_snapshot(int connection, const tutti_rank_snapshot *snapshot);

/* Returns a valid snapshot, which the caller frees, or null. */
tutti_rank_snapshot *tutti_connection_receive_snapshot(int connection);
