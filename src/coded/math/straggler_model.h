/* The duration of a product under shifted-exponential stragglers, where messages and decoding take no time. The unit of
 * time and of load is one worker's share of the uncoded product. Each worker draws an exponential delay E. */
#pragma once

#include "coded/math/code.h"

typedef struct {
    double rate;            /* of E, whose mean is 1 / rate */
    bool is_multiplicative; /* a load w takes w (1 + E), as in Lee et al.; otherwise E + w, as in Mallick et al. */
} tutti_delay_model;

/* Returns the mean time until `required_count` of `worker_count` workers have each finished `load`. */
double tutti_delay_predict_order_statistic(tutti_delay_model model, int worker_count, int required_count, double load);

/* Returns the mean time until, in each of `group_count` groups, one of `replica_count` workers has finished `load`. */
double tutti_delay_predict_replication(tutti_delay_model model, int group_count, int replica_count, double load);

/* Returns the time until the workers have finished a mean load of `work`, if none can exceed `storage`. This is the
 * limit for many workers and small chunks. Returns NaN if `work` >= `storage`. */
double tutti_delay_predict_partial_work(tutti_delay_model model, double storage, double work);

typedef struct {
    double delay;    /* the mean */
    double overhead; /* the median of (received blocks / sources) - 1 */
} tutti_delay_sample;

/* Simulates the workers of `code`, with `load` for each chunk, until its decoder succeeds. The root computes requested
 * sources at a worker's full speed. All codes with the same worker count get the same random delays. */
tutti_status tutti_delay_simulate(tutti_delay_model model, const tutti_code *code, double load, int trial_count,
                                  tutti_delay_sample *sample);
