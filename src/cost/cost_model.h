/* Predicts an algorithm's time from its traffic, round by round, without building any rank's schedule.
 * Costs use only operations that IEEE 754 rounds exactly, so every rank computes the same values. */
#pragma once

#include "cost/lower_bound.h"

constexpr int TUTTI_MIN_SEGMENT_BYTES = 4 << 10;
constexpr int TUTTI_MAX_SEGMENT_BYTES = 512 << 10;
constexpr int TUTTI_JUMBO_BYTES = 8 << 10;     /* fits in one jumbo frame */
constexpr int TUTTI_STRIPE_PER_RANK = 1 << 30; /* a stripe count with which all ranks of a host share its traffic */

typedef struct tutti_link_traffic tutti_link_traffic;

/* Only the functions below modify it. */
typedef struct {
    const tutti_problem *problem;
    tutti_load *loads; /* by node; the input of `lower_bound` */
    tutti_lower_bound lower_bound;
    double budget_steps;      /* the planning budget of one algorithm, in steps of a few nanoseconds */
    double min_skipped_steps; /* the smallest request that exceeded the budget, or INFINITY */
    int sample_node;          /* a subtree with the first ranks of the layout's order, whose traffic represents all */
    bool failed;              /* out of memory */
    /* The state of the current algorithm: */
    int stripe_count;            /* how many ranks of a host share its traffic */
    bool is_sampled;             /* only the traffic to the ranks below `sample_node` is added */
    bool has_overflow;           /* a switch buffer overflows in some round */
    double latency;              /* of the longest path in the current round */
    tutti_link_traffic *traffic; /* by node, in the current round */
} tutti_cost_model;

/* The seconds that one round takes on its busiest link, in its busiest host, and on its longest path. */
typedef struct {
    double link, host, latency;
} tutti_round_cost;

/* Links and hosts work concurrently. */
static inline double tutti_round_get_busy_seconds(tutti_round_cost round)
{
    return MAX(round.link, round.host);
}

/* The cost of copies inside one host. */
typedef struct {
    double max_seconds, mean_seconds; /* over its ranks */
    double memory_bytes;              /* read and written by all its ranks */
} tutti_host_work;

/* Returns the time of the busiest CPU, which several ranks may share. */
static inline double tutti_host_work_get_seconds(const tutti_layout *layout, tutti_host_work work)
{
    return MAX(work.max_seconds, layout->ranks_per_cpu * work.mean_seconds);
}

/* The model keeps a pointer to `problem`. Its budget is unlimited at first. */
tutti_status tutti_cost_model_create(tutti_cost_model *model, const tutti_problem *problem, tutti_error *error);
void tutti_cost_model_free(tutti_cost_model *model);

void tutti_cost_model_set_budget(tutti_cost_model *model, double steps);

/* Returns whether `steps` of planning fit in the budget. If not, updates `min_skipped_steps`. */
bool tutti_cost_model_check_budget(tutti_cost_model *model, double steps);

/* Records an allocation failure and returns INFINITY. */
double tutti_cost_model_fail(tutti_cost_model *model);

/* Starts the estimate of one algorithm. With `is_sampled`, the caller adds only the traffic that the first
 * tutti_cost_model_get_sample_size() ranks of the layout's order receive. */
void tutti_cost_model_begin(tutti_cost_model *model, int stripe_count, bool is_sampled);
int tutti_cost_model_get_sample_size(const tutti_cost_model *model);

/* Applies to the current round and to later ones. */
void tutti_cost_model_set_stripe_count(tutti_cost_model *model, int stripe_count);

/* Adds a stream between two ranks to the current round. Their hosts may be the same. */
void tutti_cost_model_add_stream(tutti_cost_model *model, int from_host, int to_host, double bytes,
                                 double message_count);

/* Adds `stream_count` streams between two different hosts. `bytes` and `message_count` are their totals. */
void tutti_cost_model_add_streams(tutti_cost_model *model, int from_host, int to_host, double bytes,
                                  double message_count, int stream_count);

/* Adds traffic from many senders to one direction of the link of `node`. Paced traffic overflows no buffer. */
void tutti_cost_model_add_link_traffic(tutti_cost_model *model, int node, int direction, double bytes,
                                       double message_count, bool is_paced);

void tutti_cost_model_add_work(tutti_cost_model *model, int host, tutti_host_work work);

/* Returns the cost of the current round, and starts an empty one. */
tutti_round_cost tutti_cost_model_end_round(tutti_cost_model *model);

/* Ends a round that overlaps no other, and returns its time in seconds. */
double tutti_cost_model_end_lockstep_round(tutti_cost_model *model);

/* Returns the algorithm's cost: `round_seconds`, raised to the lower bound, plus retransmission timeouts. */
double tutti_cost_model_get_total_seconds(const tutti_cost_model *model, double round_seconds);

/* Returns the time that the current algorithm spends in TCP retransmission timeouts. */
double tutti_cost_model_get_timeout_seconds(const tutti_cost_model *model);

/* Returns the time that one rank spends on messages to or from other ranks of its host. */
static inline double tutti_estimate_copy_seconds(const tutti_layout *layout, double bytes, double message_count)
{
    return message_count * layout->memory.overhead + bytes / layout->memory.rate;
}

/* Returns the cost of a short message between hosts if the next step waits for it. */
double tutti_estimate_startup_seconds(const tutti_layout *layout);

/* Returns a power of two that balances the start-ups for `bytes` against the time to fill the pipeline, which is
 * `fill_seconds_per_byte` times the segment size. */
size_t tutti_choose_pipeline_segment_bytes(const tutti_layout *layout, double bytes, double fill_seconds_per_byte,
                                           int stripe_count);

/* Returns the segment size for transfers without a pipeline: large enough to hide a start-up. Over TCP it is either
 * the maximum, or small enough to avoid the rendezvous handshake, whose reply would queue behind opposing traffic. */
size_t tutti_choose_bulk_segment_bytes(const tutti_layout *layout);
