/* The state and the steps of a hierarchical sum. It runs in passes, and each pass is split into stripes. The ranks of a
 * host first add their terms, with one stripe at each of the host's first ranks. The ranks that have the same stripe on
 * all hosts then add those sums, and finally distribute the results within their hosts. A Reduce_scatter's block for
 * the i-th rank of a host is in stripe i modulo the number of stripes.
 *
 * Each step may start one collective, as a subtask within the sum's operation. */
#pragma once

#include "collectives/reduce.h"
#include "collectives/sum.h"
#include "engine/arrival_vote.h"
#include "reduction/fixed_point.h"

constexpr int TUTTI_NO_STRIPE = -1;

/* How the hosts' terms are added. */
typedef enum { TUTTI_BY_ADDITION, TUTTI_BY_OWNERS, TUTTI_BY_INTEGERS } tutti_sum_route;

/* See late_sum.c. */
typedef struct {
    bool has_vote, has_late_host;
    tutti_arrival_vote vote;
    tutti_choice ring;
    tutti_rank_group *early_group; /* on the early hosts until the ring starts; otherwise nullptr */
    tutti_span all_sums;           /* of the stripe, while `stripe_sums` has only the unresolved ones */
} tutti_late_sum;

/* It and its buffers are in the pool's memory. */
typedef struct tutti_hierarchical_sum {
    tutti_task *task;
    tutti_task subtask;
    bool has_subtask;
    bool is_waiting; /* the step must be run again */
    int step_index;
    uint64_t call_number; /* of the pass's first step */

    size_t pass_bytes; /* of all blocks */
    int stripe_count;
    int stripe_index;        /* that this rank has, or TUTTI_NO_STRIPE */
    int *stripe_world_ranks; /* by rank of the leader group: the rank on that host which has this rank's stripe */
    size_t *stripe_bytes;    /* by rank of the host group */
    size_t *block_bytes;     /* of a Reduce_scatter, by rank of the leader group: that host's part of this stripe */
    tutti_span stripe_terms, stripe_sums;
    char *sorted_input, *term_memory, *sum_memory;

    tutti_rank_group *peers; /* the hosts that add the stripe: the leader group, or the early group */
    tutti_late_sum late;
    tutti_segment_reducer segment_reducer; /* for the subtask, if its function is set */

    tutti_sum_route route;
    tutti_fixed_point fixed_point;
    tutti_term_buffer term_buffer;
    char *encoded, *magnitudes, *nans;
    size_t nan_count; /* of the stripe's elements, in fixed point */
} tutti_hierarchical_sum;

/* Returns whether the sum is a Reduce_scatter. */
static inline bool tutti_hierarchical_sum_has_blocks(const tutti_hierarchical_sum *sum)
{
    return tutti_task_get_traits(sum->task)->shape == TUTTI_BLOCKS;
}

/* Returns the number of reals in this rank's stripe. */
static inline size_t tutti_hierarchical_sum_count_terms(const tutti_hierarchical_sum *sum)
{
    return sum->stripe_terms.bytes / sum->fixed_point.real_bytes;
}

/* Returns the reduction among the hosts' leaders that the sum in `task` needs, without its sizes. */
tutti_problem tutti_hierarchical_sum_get_leader_problem(const tutti_task *task);

/* Returns the call number of the current step. */
uint64_t tutti_hierarchical_sum_get_step_number(const tutti_hierarchical_sum *sum);

/* Starts the step's subtask on `group`, with dense buffers. The caller sets its choice. */
tutti_task *tutti_hierarchical_sum_start_subtask(tutti_hierarchical_sum *sum, tutti_rank_group *group,
                                                 tutti_problem problem, tutti_span input, tutti_span output);

/* Gives the subtask the cost model's choice for `concurrent_count` such collectives that share the links. */
void tutti_hierarchical_sum_choose_plan(tutti_hierarchical_sum *sum, int concurrent_count);

/* Replaces `*buffer`. Returns false if memory runs out, and then the operation has failed. */
bool tutti_hierarchical_sum_allocate(tutti_hierarchical_sum *sum, char **buffer, size_t bytes);

/* intra_host_sum.c: the steps before and after those between the hosts. */
void tutti_intra_host_sum_add_terms(tutti_hierarchical_sum *sum);
void tutti_intra_host_sum_place_results(tutti_hierarchical_sum *sum);
void tutti_intra_host_sum_distribute_results(tutti_hierarchical_sum *sum);

/* inter_host_sum.c: the steps from `stripe_terms` to `stripe_sums`, in this order. */
void tutti_inter_host_sum_choose_route(tutti_hierarchical_sum *sum);
void tutti_inter_host_sum_exchange_exponents(tutti_hierarchical_sum *sum);
void tutti_inter_host_sum_exchange_magnitudes(tutti_hierarchical_sum *sum);
void tutti_inter_host_sum_exchange_nans(tutti_hierarchical_sum *sum);
void tutti_inter_host_sum_add_terms(tutti_hierarchical_sum *sum);
void tutti_inter_host_sum_decode_results(tutti_hierarchical_sum *sum);

/* Sets `encoded` to the stripe's terms in fixed point, followed by `spare_bytes`. Returns false if memory runs out. */
bool tutti_inter_host_sum_encode_terms(tutti_hierarchical_sum *sum, size_t spare_bytes);

/* late_sum.c: the steps around those, which do nothing unless the hosts vote. */
void tutti_late_sum_start_vote(tutti_hierarchical_sum *sum);
void tutti_late_sum_await_decision(tutti_hierarchical_sum *sum);
void tutti_late_sum_add_early_terms(tutti_hierarchical_sum *sum);
void tutti_late_sum_start_ring(tutti_hierarchical_sum *sum);
void tutti_late_sum_collect_unresolved(tutti_hierarchical_sum *sum);
void tutti_late_sum_finish(tutti_hierarchical_sum *sum);
