/* Inferring a cluster's tree and link parameters from rounds of traffic. There is no MPI, clock or file here: each
 * round, and the result, is a function of the samples so far. docs/measurement.md explains the method. */
#pragma once

#include "topology/cluster.h"

constexpr int TUTTI_MAX_PROBE_RANKS = 16; /* of each host */
constexpr int TUTTI_SEQUENTIAL_TRIPS = 8;

/* One message that two hosts pass back and forth until the round ends. `from` sends first. */
typedef struct {
    int from, to, bytes;
    int connection_index; /* selects the rank of each host, modulo the host's `rank_counts` */
    bool is_one_way;      /* `to` answers with a single byte */
} tutti_probe_flow;

/* The measurements of one flow, without the round's warm-up. */
typedef struct {
    double rate[2];                         /* bytes per second that reached `to`, and that reached `from` */
    double mean_round_trip, min_round_trip; /* in seconds */
    double send_seconds;                    /* the minimum CPU time of a send */
} tutti_sample;

typedef struct {
    const char *purpose; /* for the progress display */
    const tutti_probe_flow *flows;
    int flow_count;
    double seconds; /* if 0, each message is sent once and gets an empty answer */
    /* Each host runs its flows one at a time, in order, for TUTTI_SEQUENTIAL_TRIPS round trips of one byte each.
     * `seconds` is then only an estimate, and only `min_round_trip` is measured. */
    bool is_sequential;
} tutti_round;

typedef struct tutti_network tutti_network;
struct tutti_network {
    /* Runs `round`, writes a sample for each of its flows, and updates the other fields. */
    tutti_status (*run_round)(tutti_network *network, const tutti_round *round, tutti_sample *samples,
                              tutti_error *error);
    double seconds_left;
    bool can_overflow;      /* rounds may cause packet loss on purpose */
    int lossy_round_count;  /* rounds so far in which packets were lost and retransmitted */
    const int *rank_counts; /* by host: the ranks that can take part, at most TUTTI_MAX_PROBE_RANKS */
};

/* Replaces the link parameters of `cluster` by rounded measurements, and adds switches if it has none. Its first
 * `host_count` vertices are its hosts, at least two. Clears `*is_complete` if the time ran out before every switch had
 * been explored. On failure `cluster` is unchanged. */
tutti_status tutti_inference_measure(tutti_cluster *cluster, int host_count, tutti_network *network, bool *is_complete,
                                     tutti_error *error);

/* Sets `*is_valid` to whether a few short rounds confirm the tree, rates and long links of `cluster`. */
tutti_status tutti_inference_validate(const tutti_cluster *cluster, int host_count, tutti_network *network,
                                      bool *is_valid, tutti_error *error);

/* Gives all links whose rates are within measurement error of each other the same rounded rate. */
tutti_status tutti_rates_equalize(tutti_cluster *cluster, tutti_error *error);

/* Rounds a rate in bytes per second to two significant digits in bits per second. */
double tutti_rate_round(double rate);
