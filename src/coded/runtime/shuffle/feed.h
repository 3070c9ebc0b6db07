/* The state of a feed, and the planner of its epochs. */
#pragma once

#include "coded/math/shuffle/caches.h"
#include "coded/runtime/shuffle/packets.h"

struct tutti_feed {
    tutti_peers peers;
    tutti_feed_options options;
    tutti_caches caches;
    int worker;       /* this rank's index among the workers, or -1 on the server */
    char *store;      /* the data set on the server, the cache on a worker */
    char *batch;      /* on a worker */
    int *row_to_slot; /* on a worker; valid while the row is cached */
    int *slot_to_row; /* on a worker: the row that is or was last in the slot */
    int used_slot_count;
    tutti_route steady_route; /* what TUTTI_ROUTE_AUTO chose with full caches; it would choose that again */
    bool has_pending_epoch;   /* an epoch's batches are assigned but not yet delivered */
};

static inline int tutti_feed_get_rank(const tutti_feed *feed, int worker)
{
    return worker + (worker >= feed->options.server);
}

/* Adds the packets that bring each worker the rows that it lacks. The context is the feed. */
void tutti_feed_plan_epoch(void *context, tutti_route route, tutti_multicast_plan *plan);
