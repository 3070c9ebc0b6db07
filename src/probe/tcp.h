/* The kernel's counters for the TCP sockets that MPI has opened in this process. */
#pragma once

typedef struct {
    double received_bytes;
    double retransmitted_packets; /* without those that the receiver turned out to have already */
    double out_of_order_packets;  /* received after a gap */
} tutti_tcp_counts;

/* Returns the current counts minus `earlier`. */
tutti_tcp_counts tutti_tcp_get_counts_since(tutti_tcp_counts earlier);

static inline void tutti_tcp_add_counts(tutti_tcp_counts *sum, tutti_tcp_counts term)
{
    sum->received_bytes += term.received_bytes;
    sum->retransmitted_packets += term.retransmitted_packets;
    sum->out_of_order_packets += term.out_of_order_packets;
}
