/* Broadcast in the node model: each host has its own cost per send, whatever the receiver, and sends one message at a
 * time. No host needs to idle, so a schedule is an order of receivers: each takes the send that can end first. */
#pragma once

#include "util/base.h"

constexpr int TUTTI_MODEL_MAX_SEARCH_HOSTS = 1024;

typedef struct {
    int host_count;
    const double *cost; /* by host, all positive; host 0 is the source */
    double latency;     /* from the end of a send until the receiver can forward; 0 in the basic model */
} tutti_node_model;

typedef struct {
    int *order;      /* the hosts in the order in which they receive, starting with the source */
    int *parent;     /* by host; -1 for the source */
    double *arrival; /* by host */
    double time;     /* the last arrival */
} tutti_model_tree;

/* Fastest-Node-First: orders the receivers by ascending cost. Free `tree` after a failure too. */
tutti_status tutti_model_build_fnf(const tutti_node_model *model, tutti_model_tree *tree, tutti_error *error);

/* Computes the other fields of `tree` from tree->order. */
tutti_status tutti_model_complete_tree(const tutti_node_model *model, tutti_model_tree *tree, tutti_error *error);
void tutti_model_tree_free(tutti_model_tree *tree);

typedef enum {
    TUTTI_UNCERTIFIED,
    TUTTI_CERTIFIED_BY_TWO_CLASSES, /* at most two distinct costs, and none below the source's (Liu) */
    TUTTI_CERTIFIED_BY_MULTIPLES,   /* each cost is an integer multiple of all smaller ones (Liu) */
    TUTTI_CERTIFIED_BY_BOUND,       /* the time equals the lower bound (a reconstruction) */
} tutti_certificate_kind;

typedef struct {
    tutti_certificate_kind kind;
    double bound; /* no schedule ends earlier */
} tutti_certificate;

/* Tries to prove without a search that `fnf`, a tree from tutti_model_build_fnf, is optimal.
 * Times within a relative 1e-9 count as equal. */
tutti_status tutti_model_certify(const tutti_node_model *model, const tutti_model_tree *fnf,
                                 tutti_certificate *certificate, tutti_error *error);

/* The weaker levels show what the pruning rules save. At every level, a branch ends once it is later than the best. */
typedef enum { TUTTI_PRUNE_ALL, TUTTI_PRUNE_BY_BOUND, TUTTI_PRUNE_NONE } tutti_pruning;

typedef struct {
    int64_t max_nodes; /* of the search tree; each takes time proportional to the host count */
    tutti_pruning pruning;
    int64_t node_count; /* output */
    bool is_complete;   /* output: the tree is optimal */
} tutti_search;

/* Replaces `tree`, from tutti_model_build_fnf, with the best one that branch and bound finds. Reaching a limit is not a
 * failure. The search does not read the clock, so all ranks get the same tree. */
tutti_status tutti_model_search(const tutti_node_model *model, tutti_model_tree *tree, tutti_search *search,
                                tutti_error *error);
