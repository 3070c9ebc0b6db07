/* Preloaded by the lab to cap each TCP connection at LAB_FLOW_RATE bytes a second, as clouds cap single flows.
 * Accepted sockets inherit the cap from the one that listens. */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/socket.h>

int socket(int domain, int type, int protocol)
{
    int (*next)(int, int, int) = dlsym(RTLD_NEXT, "socket");
    int made = next(domain, type, protocol);
    unsigned rate = strtoul(getenv("LAB_FLOW_RATE") ?: "0", NULL, 10);
    if (made >= 0 && domain == AF_INET) setsockopt(made, SOL_SOCKET, SO_MAX_PACING_RATE, &rate, sizeof rate);
    return made;
}
