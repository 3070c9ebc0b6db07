/* The monitors' sockets. All of them are outside the ranks. */
#include "hang/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

constexpr int TIMEOUT_SECONDS = 3;

typedef struct {
    union {
        struct sockaddr generic;
        struct sockaddr_un local;
        struct sockaddr_in internet;
    };
    socklen_t bytes;
} socket_address;

/* An abstract name starts with a null byte. */
static socket_address get_unix_address(uint64_t job_id)
{
    socket_address address = {.local.sun_family = AF_UNIX};
    int length =
        snprintf(address.local.sun_path + 1, sizeof address.local.sun_path - 1, TUTTI_SOCKET_PREFIX "%" PRIx64, job_id);
    address.bytes = offsetof(struct sockaddr_un, sun_path) + 1 + length;
    return address;
}

static socket_address get_tcp_address(uint32_t host, uint16_t port)
{
    return (socket_address){.internet = {.sin_family = AF_INET, .sin_port = port, .sin_addr.s_addr = host},
                            .bytes = sizeof(struct sockaddr_in)};
}

static int create_socket(const socket_address *address)
{
    return socket(address->generic.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

/* Returns the listener or -1, and updates `address` to the one that is bound. */
static int create_listener(socket_address *address)
{
    int listener = create_socket(address);
    if (listener < 0) return -1;

    bool is_listening = !bind(listener, &address->generic, address->bytes) && !listen(listener, SOMAXCONN);
    if (is_listening && !getsockname(listener, &address->generic, &address->bytes)) return listener;
    close(listener);
    return -1;
}

static void list_addresses(tutti_monitor_endpoint *endpoint)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces)) return;

    int count = 0;
    for (struct ifaddrs *entry = interfaces; entry && count < TUTTI_MAX_ENDPOINT_ADDRESSES; entry = entry->ifa_next) {
        bool is_usable = (entry->ifa_flags & IFF_RUNNING) && !(entry->ifa_flags & IFF_LOOPBACK);
        if (is_usable && entry->ifa_addr && entry->ifa_addr->sa_family == AF_INET)
            endpoint->addresses[count++] = ((struct sockaddr_in *)entry->ifa_addr)->sin_addr.s_addr;
    }
    freeifaddrs(interfaces);
}

bool tutti_connection_listen(tutti_monitor_endpoint *endpoint, bool uses_tcp, int listeners[TUTTI_LISTENER_COUNT])
{
    listeners[TUTTI_UNIX_LISTENER] = listeners[TUTTI_TCP_LISTENER] = -1;
    uint64_t random[3];
    if (getrandom(random, sizeof random, GRND_NONBLOCK) != sizeof random) return false;

    uint64_t job_id = random[0] << 32 | (uint32_t)getpid();
    socket_address address = get_unix_address(job_id);
    listeners[TUTTI_UNIX_LISTENER] = create_listener(&address);
    if (listeners[TUTTI_UNIX_LISTENER] < 0) return false;
    *endpoint = (tutti_monitor_endpoint){.job_id = job_id, .secret = {random[1], random[2]}};
    if (!uses_tcp) return true;

    address = get_tcp_address(htonl(INADDR_ANY), 0);
    listeners[TUTTI_TCP_LISTENER] = create_listener(&address);
    endpoint->port = address.internet.sin_port;
    if (listeners[TUTTI_TCP_LISTENER] >= 0) list_addresses(endpoint);
    return true;
}

static void make_blocking(int connection)
{
    const struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
    fcntl(connection, F_SETFL, 0);
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
}

int tutti_connection_accept(int listener, uint64_t job_id)
{
    int connection = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
    if (connection < 0) return -1;

    make_blocking(connection);
    if (tutti_connection_send(connection, &job_id, sizeof job_id)) return connection;
    close(connection);
    return -1;
}

/* Returns whether the coordinator of the job `job_id` has answered at `address`. */
static bool reach_coordinator(int connection, const socket_address *address, uint64_t job_id, int cancel)
{
    if (connect(connection, &address->generic, address->bytes) && errno != EINPROGRESS) return false;

    struct pollfd events[] = {{.fd = connection, .events = POLLIN}, {.fd = cancel, .events = POLLIN}};
    if (poll(events, 2, TIMEOUT_SECONDS * 1000) <= 0 || events[1].revents) return false;

    uint64_t received_id;
    return recv(connection, &received_id, sizeof received_id, 0) == sizeof received_id && received_id == job_id;
}

static int open_at(socket_address address, uint64_t job_id, const tutti_monitor_hello *hello, int cancel)
{
    int connection = create_socket(&address);
    if (connection < 0) return -1;

    bool is_reached = reach_coordinator(connection, &address, job_id, cancel);
    if (is_reached && address.generic.sa_family == AF_UNIX) is_reached = tutti_connection_is_trusted(connection);
    make_blocking(connection);
    if (is_reached && tutti_connection_send(connection, hello, sizeof *hello)) return connection;

    close(connection);
    return -1;
}

int tutti_connection_open(const tutti_monitor_endpoint *endpoint, const tutti_monitor_hello *hello, int cancel)
{
    int connection = open_at(get_unix_address(endpoint->job_id), endpoint->job_id, hello, cancel);
    for (int i = 0; connection < 0 && i < TUTTI_MAX_ENDPOINT_ADDRESSES && endpoint->addresses[i]; i++)
        connection = open_at(get_tcp_address(endpoint->addresses[i], endpoint->port), endpoint->job_id, hello, cancel);
    return connection;
}

bool tutti_connection_is_trusted(int connection)
{
    socket_address address = {.bytes = sizeof address.local};
    if (getsockname(connection, &address.generic, &address.bytes) || address.generic.sa_family != AF_UNIX) return false;

    struct ucred peer;
    socklen_t bytes = sizeof peer;
    return !getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &bytes) && peer.uid == geteuid();
}

bool tutti_connection_send(int connection, const void *data, size_t bytes)
{
    for (size_t offset = 0; offset < bytes;) {
        ssize_t sent = send(connection, (const char *)data + offset, bytes - offset, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR) return false;
        if (sent > 0) offset += sent;
    }
    return true;
}

bool tutti_connection_receive(int connection, void *data, size_t bytes)
{
    for (size_t offset = 0; offset < bytes;) {
        ssize_t received = recv(connection, (char *)data + offset, bytes - offset, 0);
        if (received == 0 || (received < 0 && errno != EINTR)) return false;
        if (received > 0) offset += received;
    }
    return true;
}

bool tutti_connection_send_snapshot(int connection, const tutti_rank_snapshot *snapshot)
{
    return tutti_connection_send(connection, snapshot, tutti_rank_snapshot_get_bytes(snapshot->comm_count));
}

tutti_rank_snapshot *tutti_connection_receive_snapshot(int connection)
{
    tutti_rank_snapshot header;
    if (!tutti_connection_receive(connection, &header, sizeof header)) return nullptr;
    if (header.comm_count < 0 || header.comm_count > TUTTI_RECORDED_COMMS) return nullptr;

    tutti_rank_snapshot *snapshot = tutti_monitor_allocate(1, tutti_rank_snapshot_get_bytes(header.comm_count));
    *snapshot = header;
    if (!tutti_connection_receive(connection, snapshot->comms, header.comm_count * sizeof *snapshot->comms)) {
        free(snapshot);
        return nullptr;
    }
    tutti_rank_snapshot_sanitize(snapshot);
    return snapshot;
}
