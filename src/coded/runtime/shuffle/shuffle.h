/* Runs a shuffle over the route with the lowest estimated cost. */
#pragma once

#include "coded/runtime/shuffle/packets.h"

typedef struct {
    /* Adds the packets of one route to an empty plan. Local. */
    void (*plan)(void *context, tutti_route route, tutti_multicast_plan *plan);
    void *context;
    tutti_route route;      /* the requested route */
    tutti_route last_route; /* TUTTI_ROUTE_AUTO tries those from TUTTI_ROUTE_PLAIN to this one */
    uint64_t local_bytes;   /* the data that this rank requires and already holds */
    double start;           /* when the shuffle began, by tutti_now */
} tutti_shuffle;

/* Collective. Plans, exchanges and reports. */
tutti_status tutti_shuffle_run(const tutti_peers *peers, const tutti_shuffle *shuffle, tutti_shuffle_report *report,
                               tutti_error *error);
