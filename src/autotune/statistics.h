/* Weighted statistics of call times. Each time is divided by the time that was predicted for its call, so that calls of
 * somewhat different sizes can be compared, and is weighted by that prediction. */
#pragma once

#include "util/base.h"

#include <math.h>

typedef struct {
    double seconds, predicted_seconds;
} tutti_timing;

/* A zeroed structure has no samples. Each tuned class of calls has 25 of these, and times need only a few digits. */
typedef struct {
    float weight, squared_weights, sum, squares;
} tutti_timing_statistics;

static inline bool tutti_statistics_is_empty(const tutti_timing_statistics *statistics)
{
    return statistics->weight <= 0;
}

static inline void tutti_statistics_add(tutti_timing_statistics *statistics, tutti_timing sample)
{
    statistics->weight += sample.predicted_seconds;
    statistics->squared_weights += sample.predicted_seconds * sample.predicted_seconds;
    statistics->sum += sample.seconds;
    statistics->squares += sample.seconds * sample.seconds / sample.predicted_seconds;
}

/* Multiplies the weights of the samples so far by `decay`, and adds those of `fresh`. */
static inline void tutti_statistics_merge(tutti_timing_statistics *statistics, double decay,
                                          const tutti_timing_statistics *fresh)
{
    statistics->weight = decay * statistics->weight + fresh->weight;
    statistics->squared_weights = decay * statistics->squared_weights + fresh->squared_weights;
    statistics->sum = decay * statistics->sum + fresh->sum;
    statistics->squares = decay * statistics->squares + fresh->squares;
}

/* Multiplies every time by `factor`. */
static inline void tutti_statistics_scale(tutti_timing_statistics *statistics, double factor)
{
    statistics->sum *= factor;
    statistics->squares *= factor * factor;
}

static inline double tutti_statistics_get_mean(const tutti_timing_statistics *statistics)
{
    return statistics->sum / statistics->weight;
}

/* The variance of the samples, divided by the square of their mean. */
static inline double tutti_statistics_get_relative_variance(const tutti_timing_statistics *statistics)
{
    return MAX(statistics->squares * statistics->weight / (statistics->sum * statistics->sum) - 1, 0);
}

/* The standard error of the mean. Few samples say little about their variance, so one more sample is assumed, with the
 * relative variance `prior_variance`. */
static inline double tutti_statistics_get_error(const tutti_timing_statistics *statistics, double prior_variance)
{
    double count = statistics->weight * statistics->weight / statistics->squared_weights;
    double variance = (count * tutti_statistics_get_relative_variance(statistics) + prior_variance) / count;
    return tutti_statistics_get_mean(statistics) * sqrt(variance / MAX(count - 1, 1));
}
