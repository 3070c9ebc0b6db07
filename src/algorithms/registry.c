/* The registry of algorithms, which selection, `tutti explain`, TUTTI_ALGORITHM and the tests all read. In a tie the
 * earlier row wins, so algorithms with one steady flow on each link come first.
 *
 * To add an algorithm, write its file in this directory and add a row here. The unit tests then verify it for every
 * collective in the row.
 *   - A tree needs one function, which adds each host under a parent: see forest.h, and knomial.c for an example.
 *   - Any other algorithm needs a cost function and a build function: see plan.h, and pairwise.c for an example. */
#include "algorithms/fixed_order.h"
#include "algorithms/forest.h"
#include "algorithms/heterogeneous.h"
#include "algorithms/host_tree.h"
#include "algorithms/ordered.h"
#include "algorithms/planners.h"

#define BIT(collective) (1u << TUTTI_##collective)
#define ROOTED (BIT(BCAST) | BIT(REDUCE))
#define VECTORS (ROOTED | BIT(ALLREDUCE) | BIT(BARRIER))
#define ALLGATHERS (BIT(ALLGATHER) | BIT(ALLGATHERV))
#define BLOCKWISE (ALLGATHERS | BIT(REDUCE_SCATTER_BLOCK) | BIT(REDUCE_SCATTER) | BIT(ALLREDUCE))
#define REDUCTIONS (BIT(REDUCE) | BIT(ALLREDUCE) | BIT(BARRIER) | BIT(REDUCE_SCATTER_BLOCK) | BIT(REDUCE_SCATTER))
#define SCANS (BIT(SCAN) | BIT(EXSCAN))
#define ALLTOALLS (BIT(ALLTOALL) | BIT(ALLTOALLV) | BIT(ALLTOALLW))
#define MANY_TO_ONE (ALLTOALLS | BIT(GATHER) | BIT(GATHERV))
/* Each fills in `estimate_cost`, `build` and `build_tree`. */
#define TREE(name) tutti_tree_estimate_cost, tutti_tree_build, name
#define HOST_TREE tutti_host_tree_estimate_cost, tutti_host_tree_build, nullptr
#define FOREST(name) tutti_forest_estimate_cost, tutti_forest_build, name

/* Name, collectives, functions, parameter variants, then the other fields by name. */
// clang-format off
const tutti_algorithm tutti_algorithms[] = {
    {"chain", VECTORS, TREE(tutti_chain_build_tree), {{0}},
     .summary = "one pipeline through the hosts in depth-first order"},
    {"knomial", VECTORS, TREE(tutti_knomial_build_tree), {{2}, {4}, {8}, {16}, {32}},
     .summary = "each holder serves k - 1 more per round, far racks first"},
    {"tree", VECTORS, TREE(tutti_kary_build_tree), {{2}, {3}},
     .summary = "a pipelined tree with k children per host"},
    {"gateway", VECTORS, TREE(tutti_gateway_build_tree), {{0}},
     .summary = "sites talk through one gateway each, longest tail first"},
    {"fnf", VECTORS, TREE(tutti_fnf_build_tree), {{0}},
     .summary = "Fastest-Node-First, by each host's cost per send", .is_forced_only = true},
    {"optimal", VECTORS, TREE(tutti_optimal_build_tree), {{0}},
     .summary = "the best tree in that model that a bounded search finds", .is_forced_only = true},
    {"ecef", VECTORS, TREE(tutti_ecef_build_tree), {{0}},
     .summary = "the send that ends first, with look-ahead"},
    {"throughput", VECTORS, TREE(tutti_throughput_build_tree), {{1}, {2}},
     .summary = "a shallow pipelined tree within k times a chain's period"},
    {"relay", BIT(ALLREDUCE), TREE(tutti_direct_build_tree), {{0}},
     .summary = "one pipelined tree in which slow hosts are leaves"},
    {"circulant", ROOTED, tutti_circulant_estimate_cost, tutti_circulant_build, nullptr, {{0}},
     .summary = "Träff's round-optimal pipeline among the top's children"},
    {"scatter-allgather", ROOTED, FOREST(tutti_scatter_allgather_build_tree), {{1}, {2}},
     .summary = "the root scatters shares, which their owners distribute"},
    {"leaders", ALLGATHERS | BIT(ALLREDUCE) | BIT(BARRIER), tutti_leaders_estimate_cost, tutti_leaders_build, nullptr,
     {{2}, {4}, {8}}, .summary = "one rank of each host exchanges with k - 1 others per round", .builds_reduction = true,
     .reorders_terms = true},
    {"ring", BLOCKWISE, FOREST(tutti_ring_build_tree), {{1}, {2}},
     .summary = "1: one ring; 2: a ring per level, short cuts past slow links", .serializes_stripes = true},
    {"direct", BLOCKWISE, FOREST(tutti_direct_build_tree), {{0}},
     .summary = "owners serve their siblings; slow hosts own less"},
    {"funnel", ALLGATHERS, tutti_funnel_estimate_cost, tutti_funnel_build, tutti_knomial_build_tree, {{2}, {4}, {16}},
     .summary = "gather and broadcast over a k-nomial tree"},
    {"bruck", BLOCKWISE, tutti_bruck_allgather_estimate_cost, tutti_bruck_allgather_build, nullptr, {{1}, {3}},
     .summary = "Bruck's concatenation with k ports, in rank order", .is_forced_only = true},
    {"bruck-mapped", BLOCKWISE, tutti_bruck_allgather_estimate_cost, tutti_bruck_allgather_build, nullptr, {{1}, {3}, {7}},
     .summary = "the same with heavy exchanges kept local", .maps_roles = true},
    {"doubling", BLOCKWISE, tutti_doubling_estimate_cost, tutti_doubling_build, nullptr, {{0}},
     .summary = "recursive doubling in rank order", .is_forced_only = true},
    {"doubling-mapped", BLOCKWISE, tutti_doubling_estimate_cost, tutti_doubling_build, nullptr, {{0}},
     .summary = "the same with heavy exchanges kept local", .maps_roles = true},
    {"pairwise", MANY_TO_ONE | BIT(SCATTER) | BIT(SCATTERV), tutti_pairwise_estimate_cost, tutti_pairwise_build, nullptr, {{0}},
     .summary = "every block straight to its receiver", .is_unaggregated = true},
    {"credit", MANY_TO_ONE, tutti_credit_estimate_cost, tutti_credit_build, nullptr, {{0}},
     .summary = "receivers grant what their buffers can take", .is_unaggregated = true, .is_paced = true, .paces_without_clock = true},
    {"grants", BIT(ALLTOALL), tutti_credit_estimate_cost, tutti_credit_build, nullptr, {{0}},
     .summary = "another name for credit", .is_unaggregated = true, .is_paced = true, .is_forced_only = true},
    {"delay", MANY_TO_ONE, tutti_delay_estimate_cost, tutti_delay_build, nullptr, {{0}},
     .summary = "senders wait as long as the buffers need", .is_unaggregated = true, .is_paced = true},
    {"bruck", BIT(ALLTOALL), tutti_bruck_alltoall_estimate_cost, tutti_bruck_alltoall_build, nullptr,
     {{2, 1}, {3, 2}, {4, 1}, {4, 3}, {8, 7}, {16, 3}, {16, 15}, {32, 31}},
     .summary = "Bruck's index algorithm with radix r and k ports"},
    {"aggregate", ALLTOALLS | BIT(GATHER) | BIT(SCATTER), tutti_aggregate_estimate_cost,
     tutti_aggregate_build, nullptr, {{1}, {2}, {3}, {99}},
     .summary = "one message between the leaders of two hosts or racks"},
    {"hierarchical", BIT(ALLTOALL), tutti_hierarchical_estimate_cost, tutti_hierarchical_build, nullptr, {{0}},
     .summary = "a host's ranks swap blocks, then each sends once to each host"},
    {"subtrees", REDUCTIONS & ~BIT(BARRIER), HOST_TREE,
     {{2, 1}, {4, 1}, {8, 1}, {16, 1}, {4, 4}, {16, 4}, {2, 64}, {4, 64}, {8, 64}, {16, 64}},
     .summary = "k subtrees of the hosts' fixed tree merge per round, in s slices", .route = TUTTI_ROUTE_SUBTREES,
     .builds_reduction = true, .is_forced_only = true},
    {"exchange", BIT(ALLREDUCE), HOST_TREE, {{2}, {4}, {8}},
     .summary = "k such subtrees exchange whole vectors per round", .route = TUTTI_ROUTE_EXCHANGE,
     .builds_reduction = true, .is_forced_only = true},
    {"sites", BIT(ALLREDUCE), HOST_TREE, {{1, 1}, {2, 1}, {8, 1}, {1, 2}, {2, 2}, {8, 2}},
     .summary = "p hosts collect each site's terms, which then take h hops", .route = TUTTI_ROUTE_SITES,
     .builds_reduction = true, .is_forced_only = true},
    {"chain", SCANS, tutti_prefix_chain_estimate_cost, tutti_prefix_chain_build, nullptr, {{0}},
     .summary = "one pipeline through the ranks in their order", .builds_reduction = true},
    {"doubling", SCANS, tutti_prefix_doubling_estimate_cost, tutti_prefix_doubling_build, nullptr, {{2}, {4}, {16}},
     .summary = "each rank's prefix grows k times longer per round", .builds_reduction = true},
    {"halving", REDUCTIONS, nullptr, tutti_halving_build, nullptr, {{0}},
     .summary = "recursive halving along the fixed tree of the ranks", .constraints = TUTTI_CONSTRAINT_FIXED_ORDER},
    {"butterfly", BIT(ALLREDUCE) | BIT(BARRIER), nullptr, tutti_butterfly_build, nullptr, {{0}},
     .summary = "exchanges of whole vectors along that tree", .constraints = TUTTI_CONSTRAINT_FIXED_ORDER,
     .builds_reduction = true},
    {"owners", REDUCTIONS, tutti_owner_reduce_estimate_cost, tutti_owner_reduce_build, nullptr, {{0}},
     .summary = "each element's owner receives all its terms", .constraints = TUTTI_CONSTRAINT_TERM_BUFFER,
     .builds_reduction = true},
    {"ordered-tree", BIT(REDUCE), tutti_ordered_tree_estimate_cost, tutti_ordered_tree_build, nullptr, {{1}},
     .summary = "whole vectors along a tree in each host, then one between them",
     .constraints = TUTTI_CONSTRAINT_USER_OPERATION, .builds_reduction = true},
    {"ordered-ring", BIT(ALLREDUCE), tutti_ordered_ring_estimate_cost, tutti_ordered_ring_build, nullptr, {{1}, {2}},
     .summary = "slices around a ring in each host, then one between them",
     .constraints = TUTTI_CONSTRAINT_USER_OPERATION, .builds_reduction = true},
};
// clang-format on
const int tutti_algorithm_count = TUTTI_COUNT(tutti_algorithms);
static_assert(TUTTI_COUNT(tutti_algorithms) <= TUTTI_MAX_ALGORITHMS, "raise TUTTI_MAX_ALGORITHMS");

const tutti_algorithm *tutti_algorithm_find(tutti_build_function *build)
{
    const tutti_algorithm *algorithm = tutti_algorithms;
    while (algorithm->build != build) algorithm++;
    return algorithm;
}
