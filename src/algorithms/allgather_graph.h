/* Allgathers in which every rank multiplies its number of blocks in each round; reversed, they are reduce-scatters.
 * An algorithm defines a graph over the roles 0 .. p - 1. A rank's role is its own number or, after Kurnosov, one that
 * keeps the large exchanges of the late rounds inside hosts and racks. */
#pragma once

#include "algorithms/plan.h"

constexpr int TUTTI_MAX_ROUNDS = 96;

/* A message of `count` blocks, from index `first` in the buffer of the queried role. No message if `count` is 0. */
typedef struct {
    int peer, first, count;
} tutti_exchange_edge;

typedef struct tutti_exchange_graph tutti_exchange_graph;
struct tutti_exchange_graph {
    int role_count, round_count, port_count;
    bool is_rotated;                       /* a role stores its own block first and the others in cyclic order */
    int held_counts[TUTTI_MAX_ROUNDS + 1]; /* if is_rotated, how many blocks a role has before each round */
    tutti_exchange_edge (*get_edge)(const tutti_exchange_graph *graph, int role, int round, int port, bool is_send);
    /* Lists the roles so that those with large exchanges between them are adjacent. */
    void (*order_roles)(const tutti_exchange_graph *graph, int *roles);
};

/* If `layout` is not null, rounds end on those of its levels that divide the ranks evenly. */
tutti_exchange_graph tutti_bruck_create_graph(int role_count, int port_count, const tutti_layout *layout);
tutti_exchange_graph tutti_doubling_create_graph(int role_count);

/* Sets rank_of[role] for each role, and improves that mapping by swaps for at most `budget_steps`.
 * Returns false if out of memory. */
bool tutti_roles_map(const tutti_exchange_graph *graph, const tutti_layout *layout, double budget_steps, int *rank_of);

double tutti_exchange_estimate_cost(tutti_cost_model *model, tutti_choice *choice, const tutti_exchange_graph *graph);
void tutti_exchange_build(tutti_builder *plan, const tutti_choice *choice, const tutti_exchange_graph *graph);
