/* Tuning one class: its candidates, and the update of its selection from a round's agreed times. These functions are
 * local, and give the same result on all ranks. Those that return bool return false if memory runs out. */
#pragma once

#include "autotune/selection_table.h"

/* The time of a sync, in units of its first native reduction. The second one is longer. */
constexpr double TUTTI_REDUCTIONS_PER_SYNC = 2.5;

/* For a new class: sets its first round and its first sync, and its incumbent if an earlier job has found one. */
[[nodiscard]] bool tutti_class_tuning_start(tutti_selection_table *table, tutti_call_class *call_class);

/* Sets `call_class->trials`, unless it exists. */
[[nodiscard]] bool tutti_class_tuning_create_state(const tutti_selection_table *table, tutti_call_class *call_class);

/* Evaluates the class's round and sets its next one. `timings` has an entry for each call of the round, whose `seconds`
 * are INFINITY if some rank has not timed that call. `call_count` is the class's number of calls so far. */
[[nodiscard]] bool tutti_class_tuning_update(tutti_selection_table *table, tutti_call_class *call_class,
                                             const tutti_timing *timings, uint64_t call_count, double sync_seconds);

/* Returns the predicted time of a sync. */
double tutti_class_tuning_predict_sync_seconds(const tutti_layout *layout);
