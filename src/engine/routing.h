/* Matching packets to running stages by call id, and buffering those that arrive early. Needs the engine's lock. */
#pragma once

#include "transport/channel.h"
#include "util/hash_table.h"

/* Directs the packets with one call id to an execution. */
typedef struct {
    tutti_hash_entry entry;
    struct tutti_execution *execution;
} tutti_packet_route;

/* A packet that arrived before it could be consumed. */
typedef struct tutti_buffered_packet {
    tutti_hash_entry entry;             /* while it has no route */
    struct tutti_buffered_packet *next; /* afterwards */
    tutti_packet packet;                /* followed by its data */
} tutti_buffered_packet;

/* `route` is memory of the caller's, which must last until it is removed. */
void tutti_route_add(tutti_packet_route *route, uint64_t call_id, struct tutti_execution *execution);
void tutti_route_remove(tutti_packet_route *route);

/* Returns nullptr if no running stage has `call_id`. */
struct tutti_execution *tutti_route_find(uint64_t call_id);

/* Returns a copy for tutti_pool_free, or nullptr if memory runs out. */
[[nodiscard]] tutti_buffered_packet *tutti_packet_clone(const tutti_packet *packet);

/* Buffers a copy of a packet that has no route. Returns false if memory runs out. */
[[nodiscard]] bool tutti_early_packet_add(const tutti_packet *packet);

/* Returns the buffered packet with `call_id` that follows `previous`, which is nullptr at first; or returns nullptr. */
tutti_buffered_packet *tutti_early_packet_find_next(uint64_t call_id, const tutti_buffered_packet *previous);
void tutti_early_packet_destroy(tutti_buffered_packet *buffered);

/* Moves the buffered packets for `route`, in the order of their arrival, to the front of `*list`. */
void tutti_early_packets_move(const tutti_packet_route *route, tutti_buffered_packet **list);

/* Drops all routes and buffered packets. */
void tutti_routing_end(void);
