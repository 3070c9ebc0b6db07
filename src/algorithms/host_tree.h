/* Routes for a reduction whose order of additions is the *host tree*: the ranks of each host, in ascending order, are
 * the leaves of the binary tree of fixed_order.h, and the hosts' sums, in the order of their lowest ranks, are the
 * leaves of another such tree. The tree does not fix the messages. A rank may receive the sums of any subtrees, and
 * adds two of them once they are siblings, so all routes give the same bits.
 *
 *   subtrees:k:s  Each round merges k adjacent subtrees. The vector has s slices with different owners, and the results
 *                 return along the same paths. Cost: 2 log_k N start-ups. With one slice it has the fewest messages,
 *                 and with many the fewest bytes.
 *   exchange:k    All hosts of k adjacent subtrees exchange the whole vector.
 *                 Cost: log_k N start-ups, with k - 1 vectors each. Best for short Allreduces.
 *   sites:p:h     p hosts below each child of the top switch collect the terms of that site, and distribute the results
 *                 there. Between the sites they exchange terms (h = 1), or send them to owners (h = 2).
 *                 Cost: h start-ups between sites, and two within. Best if the uplinks are long or slow. */
#pragma once

#include "algorithms/plan.h"

tutti_cost_function tutti_host_tree_estimate_cost;
tutti_build_function tutti_host_tree_build;

/* Lists up to `max_count` distinct routes for `problem` by ascending cost, and returns their count, or -1 if memory
 * runs out. Some route applies to every reduction of up to TUTTI_EAGER_BYTES. */
int tutti_host_tree_list_choices(const tutti_problem *problem, tutti_choice *choices, int max_count);

/* Sets `*choice` to the route that a call starts with. Returns false if memory runs out. */
[[nodiscard]] bool tutti_host_tree_choose(const tutti_problem *problem, tutti_choice *choice);
