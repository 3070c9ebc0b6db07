/* Finding this machine in a host list by its addresses. */
#include "launch/host_list.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>

static bool is_same_address(const struct sockaddr *a, const struct sockaddr *b)
{
    if (!b || a->sa_family != b->sa_family) return false;
    if (a->sa_family == AF_INET)
        return ((const struct sockaddr_in *)a)->sin_addr.s_addr == ((const struct sockaddr_in *)b)->sin_addr.s_addr;
    return a->sa_family == AF_INET6 && IN6_ARE_ADDR_EQUAL(&((const struct sockaddr_in6 *)a)->sin6_addr,
                                                          &((const struct sockaddr_in6 *)b)->sin6_addr);
}

static bool has_local_address(const char *name, const struct ifaddrs *interfaces)
{
    struct addrinfo *addresses;
    if (getaddrinfo(name, nullptr, nullptr, &addresses)) return false;

    bool is_local = false;
    for (const struct addrinfo *address = addresses; address; address = address->ai_next)
        for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next)
            is_local |= is_same_address(address->ai_addr, interface->ifa_addr);
    freeaddrinfo(addresses);
    return is_local;
}

int tutti_host_list_find_local(const tutti_host_list *list)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces)) return -1;

    int host = 0;
    while (host < list->names.vertex_count && !has_local_address(tutti_host_list_get_name(list, host), interfaces))
        host++;
    freeifaddrs(interfaces);
    return host < list->names.vertex_count ? host : -1;
}
