/* The results of trials: for the report, and by way of the file cache for the next job. */
#pragma once

#include "algorithms/plan.h"

constexpr int TUTTI_MAX_TUNING_RECORDS = 512;

typedef struct {
    uint64_t key; /* of a class of calls, on communicators of one layout */
    tutti_choice_name winner;
    size_t segment_bytes;
} tutti_tuning_record;

/* The winners of earlier jobs, by ascending key. They must be equal on all ranks before the first call. */
typedef struct {
    int count;
    tutti_tuning_record items[TUTTI_MAX_TUNING_RECORDS];
} tutti_tuning_records;

tutti_tuning_records *tutti_tuning_records_get(void);

/* Returns nullptr if there is no record with `key`. */
const tutti_tuning_record *tutti_tuning_records_find(uint64_t key);

/* On one rank: reads the records from the cache file that `file_key` names. */
void tutti_tuning_cache_load(uint64_t file_key);

/* Adds this job's results to the file that this rank has loaded, if any, and forgets all records and results. */
void tutti_tuning_cache_close(void);

/* The state of one class's tuner. */
typedef struct {
    tutti_tuning_record record;
    tutti_choice_name model_choice;
    tutti_collective collective;
    size_t bytes; /* zero if the ranks share no size */
    int rank_count;
    bool is_changed;       /* the winner is not the cost model's choice */
    bool avoids_slow_link; /* the winner was planned for a link that was slower than measured */
    double gain;           /* the time of the model's choice divided by the winner's; zero if they were not compared */
} tutti_tuning_result;

/* Of the communicators that the recording rank belongs to. */
typedef struct {
    tutti_tuning_result *items;
    size_t count, capacity;
    uint64_t trial_call_count;
    double lost_seconds;
} tutti_tuning_results;

/* Records a class's state after a sync, and what its round has cost. Thread-safe. */
void tutti_tuning_results_add(const tutti_tuning_result *result, uint64_t trial_call_count, double lost_seconds);

/* For use once no more calls are made. */
const tutti_tuning_results *tutti_tuning_results_get(void);
