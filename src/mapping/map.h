/* Maps ranks to hosts so as to minimise the time of the busiest link: its bytes divided by its rate. */
#pragma once

#include "mapping/graph.h"
#include "topology/layout.h"

/* A placement is an array `host_of` that gives each rank of `graph` a host of `slots`. */
typedef struct {
    const tutti_traffic_graph *graph;
    const tutti_layout *slots; /* its "ranks" are the slots, at least as many as `graph` has ranks */
    const int *host_class;     /* by host, or null. If set, each host has one rank, which stays within its class. */
} tutti_mapping;

/* The busiest link of a placement. */
typedef struct {
    int node; /* the link connects it to its parent */
    bool is_downward;
    double bytes, seconds; /* on that link, in that direction */
    double norm;           /* of all links' seconds; it also decreases when the load of another link does */
} tutti_bottleneck;

tutti_status tutti_map_evaluate(tutti_mapping problem, const int *host_of, tutti_bottleneck *bottleneck,
                                tutti_error *error);

/* Replaces `host_of`, which must fit the slots, with a better placement if it finds one. Deterministic. */
tutti_status tutti_map_improve(tutti_mapping problem, int *host_of, tutti_error *error);

/* The next two functions permute whole hosts. `layout` has the original placement, and the ranks of its host h move to
 * host destination[h]. They move only to a host of the same class, and rank 0 does not move. `classes` has a number
 * below TUTTI_HOST_CLASS_LIMIT for each host. If it is null, a host's class is its rank count. */
constexpr int TUTTI_HOST_CLASS_LIMIT = 1 << 30;

/* Makes the hosts below each switch consecutive, and otherwise keeps their order. */
tutti_status tutti_map_group_by_rack(const tutti_layout *layout, const int *classes, int *destination,
                                     tutti_error *error);

/* Improves `destination` for the traffic in `graph`, and reports the bottleneck before and after. */
tutti_status tutti_map_hosts(const tutti_layout *layout, const int *classes, const tutti_traffic_graph *graph,
                             int *destination, tutti_bottleneck *before, tutti_bottleneck *after, tutti_error *error);

/* Returns the bytes on each link, or null if out of memory. The caller frees the array.
 * Entry 2 * node is the direction up to the parent, and entry 2 * node + 1 the direction down. */
double *tutti_map_route_traffic(tutti_mapping problem, const int *host_of);

/* `link_bytes` is indexed like the result of tutti_map_route_traffic. */
tutti_bottleneck tutti_map_find_bottleneck(const tutti_layout *slots, const double *link_bytes);

/* Returns whether a move shortens the bottleneck's time by 10%, and saves 2% of a run of `job_seconds`. */
bool tutti_map_is_worthwhile(tutti_bottleneck before, tutti_bottleneck after, double job_seconds);
