/* When a tuner's round takes place, in the values of a call counter that all ranks share. The counter may also count
 * calls of other classes, and the window then holds the round's number of calls only on average. */
#pragma once

#include "autotune/tuner.h"

/* The challenger runs from `start` until `change`, and the incumbent is timed from there until `end`. */
typedef struct {
    uint64_t start, change, end;
    uint64_t origin;           /* the counter when the window was set; zero before the first sync */
    uint64_t class_call_count; /* the class's own calls at that time */
    double stride;             /* the mean increase of the counter from one call of the class to the next */
} tutti_trial_window;

/* For a counter that counts only the class's own calls. */
static inline tutti_trial_window tutti_trial_window_create(const tutti_trial_round *round)
{
    return (tutti_trial_window){round->start, round->start + round->challenger_call_count,
                                round->start + round->call_count, .stride = 1};
}

/* Moves `window` to `round`, when the counter is at `position` and the class has had `class_call_count` calls. One long
 * pause changes the stride little, and the challenger's part stays short in case the calls then come in a burst,
 * unless the previous window `has_missed_challenger`. */
static inline void tutti_trial_window_move(tutti_trial_window *window, const tutti_trial_round *round,
                                           uint64_t position, uint64_t class_call_count, bool has_missed_challenger)
{
    constexpr double MAX_STRIDE_GROWTH = 4;

    double stride = 1;
    if (window->origin > 0) {
        uint64_t new_call_count = MAX(class_call_count - window->class_call_count, 1);
        double observed = (double)(position - window->origin) / (double)new_call_count;
        stride = MAX(MIN(observed, MAX_STRIDE_GROWTH * window->stride), 1);
    }

    window->start = position + (uint64_t)(stride * (double)(round->start - class_call_count));
    window->change = window->start + (uint64_t)MIN(stride * round->challenger_call_count, TUTTI_MAX_ROUND_CALLS / 2.0);
    if (has_missed_challenger) window->change = MAX(window->change, window->start + (uint64_t)stride + 1);
    window->end = window->start + (uint64_t)(stride * round->call_count);
    window->origin = position;
    window->class_call_count = class_call_count;
    window->stride = stride;
}
