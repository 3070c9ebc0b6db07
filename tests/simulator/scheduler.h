/* Ranks as coroutines of one thread, under a simulated clock. The seed decides every interleaving. */
#pragma once

#include "util/base.h"
#include "util/random.h"

constexpr int SIM_MAX_RANKS = 384;

extern int sim_rank_count;
extern int sim_rank; /* that is running, or -1 */
extern double sim_time;
extern tutti_random sim_random;

/* Prints the message with the rank and the time, and ends the job. */
[[noreturn, gnu::format(printf, 1, 2)]] void sim_fail(const char *format, ...);

/* Zeroed memory; ends the job if there is none. */
void *sim_allocate(size_t count, size_t item_bytes);

/* Runs `body` on each rank, and returns when all have returned. Ends the job if it hangs. */
void sim_run_ranks(void (*body)(void));

/* The running rank computes, so no message wakes it. */
void sim_compute(double seconds);

/* The running rank has polled in vain. It sleeps, longer each time, until it is woken or has made progress. */
void sim_idle(void);

/* Ends the idling of `rank` at `time`. */
void sim_wake(int rank, double time);

/* The running rank has completed a call, so the job does not hang. */
void sim_note_progress(void);
