/* The part of a plan inside a host. A stripe of the data arrives at one rank, its stripe rank, and flows from there
 * down a tree that enters each socket and each shared cache once. Stripes have different stripe ranks, which balances
 * the work. With a fan-out of 1, the tree is a chain through all ranks. */
#pragma once

#include "algorithms/plan.h"

/* Adds this rank's steps that take `region` from `stripe_rank` to the other ranks of the host, except a root.
 * A step's round is plan->round plus its receiver's depth in the tree. */
void tutti_local_distribute(tutti_builder *plan, int fanout, int stripe_rank, tutti_region region);

/* Returns the rank of `host` that carries one stripe of a vector with a single owner. On hosts other than the root's,
 * the result does not depend on the root, so that open connections are reused. */
int tutti_stripe_get_rank(const tutti_problem *problem, int host, int stripe_count, int stripe_index);

/* Adds this rank's step, if any, that takes `region` from the root to `stripe_rank` on the root's host. */
void tutti_stripe_send_from_root(tutti_builder *plan, int stripe_rank, tutti_region region);

/* Returns part `index` of `whole`. The parts consist of whole elements, and differ by one element at most. */
static inline tutti_region tutti_region_split(tutti_region whole, size_t element_bytes, size_t part_count, size_t index)
{
    size_t element_count = whole.bytes / element_bytes;
    size_t start = tutti_partition_get_offset(element_count, part_count, index);
    size_t end = tutti_partition_get_offset(element_count, part_count, index + 1);
    return tutti_region_slice(whole, start * element_bytes, (end - start) * element_bytes);
}

/* All data of a collective, as the ranks of each host forward it. */
typedef struct {
    double bytes, message_count;
    double message_bytes;
    int stripe_count, fanout;
} tutti_local_traffic;

/* Returns the size of a stripe's messages in shared memory, if it reaches the host in segments of `segment_bytes`. */
double tutti_local_get_message_bytes(const tutti_layout *layout, double stripe_bytes, double segment_bytes);

/* Returns the time until the last rank of the largest host has the first message. */
double tutti_local_estimate_fill_seconds(const tutti_problem *problem, const tutti_local_traffic *traffic);

/* Adds `fraction` of the cost of distributing and reducing inside every host to the model's current round. */
void tutti_local_add_cost(tutti_cost_model *model, const tutti_problem *problem, const tutti_local_traffic *traffic,
                          double fraction);

/* Sets choice->fanout for data that arrives in `stripe_count` stripes. */
void tutti_local_choose_fanout(const tutti_problem *problem, int stripe_count, tutti_choice *choice);

/* Sets choice->stripe_count and choice->fanout for a vector with a single owner. */
void tutti_local_choose_stripes(const tutti_problem *problem, tutti_choice *choice);
