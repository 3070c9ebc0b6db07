/* Reading TCP_INFO from every open file descriptor. A field that the kernel lacks stays zero. */
#include "probe/tcp.h"

#include <dirent.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdlib.h>

tutti_tcp_counts tutti_tcp_get_counts_since(tutti_tcp_counts earlier)
{
    tutti_tcp_counts counts = {-earlier.received_bytes, -earlier.retransmitted_packets, -earlier.out_of_order_packets};
    DIR *directory = opendir("/proc/self/fd");
    if (!directory) return counts;

    for (const struct dirent *entry = readdir(directory); entry; entry = readdir(directory)) {
        int descriptor = (int)strtol(entry->d_name, nullptr, 10);
        struct tcp_info info = {};
        socklen_t info_bytes = sizeof info;
        if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &info_bytes)) continue;

        counts.received_bytes += (double)info.tcpi_bytes_received;
        counts.retransmitted_packets += (double)info.tcpi_total_retrans - info.tcpi_dsack_dups;
        counts.out_of_order_packets += info.tcpi_rcv_ooopack;
    }
    closedir(directory);
    return counts;
}
