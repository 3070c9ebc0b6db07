/* The plan of a shuffle: the multicast packets that one rank sends, relays or receives. */
#pragma once

#include "coded/math/shuffle/xor.h"
#include "coded/runtime/shuffle/peers.h"

#include <tutti/shuffle.h>

/* A packet is relayed from its sender along a chain of its receivers. The chain follows the cluster's depth-first
 * order, so it crosses no link twice in one direction. A hop carries only the prefix that later receivers need. */
typedef struct {
    size_t first_term; /* index into the plan's `terms`, which are in the order of the chain */
    int term_count;
    int chain_index; /* of this rank: 0 for the sender, i + 1 for the receiver of term i */
    int previous_rank, next_rank;
    size_t bytes, receive_bytes, send_bytes;
    size_t receive_offset; /* during the exchange: of the latest slice in the receive buffer */
} tutti_multicast_packet;

/* Initialise `peers`, and leave the rest at zero. */
typedef struct {
    const tutti_peers *peers;
    tutti_multicast_packet *packets;
    size_t packet_count, packet_capacity;
    tutti_term *terms;
    size_t term_count, term_capacity;
    int *rows; /* the storage for the terms' `rows`, if they have any; freed with the plan */
    size_t row_bytes;
    bool is_out_of_memory;
} tutti_multicast_plan;

/* Adds a packet if this rank is its sender or a receiver. All ranks must add their packets in the same order. */
void tutti_multicast_plan_add_packet(tutti_multicast_plan *plan, int sender, const tutti_term *terms, int term_count);

/* Sets `bytes` and `data` of `terms[k]` to what `members[k]` requires. `members` is in ascending order. */
typedef void tutti_group_terms_function(void *context, const int *members, int group_size, tutti_term *terms);

/* Adds packets for every group of `group_size` ranks that contains this rank. They deliver to each member its term,
 * which all other members hold. `group_size` is from 2 to TUTTI_MAX_REPLICAS + 1. */
void tutti_multicast_plan_add_groups(tutti_multicast_plan *plan, tutti_route route, int group_size,
                                     tutti_group_terms_function *get_terms, void *context);

void tutti_multicast_plan_free(tutti_multicast_plan *plan);
