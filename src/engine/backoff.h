/* Spinning or yielding while waiting for another rank of the host. Needs the engine's lock. */
#pragma once

/* Pauses, or yields the CPU if it is oversubscribed. `idle_poll_count` is the number of consecutive polls that found
 * nothing. Returns whether the caller should poll the native MPI, on whose progress a peer may be waiting. */
bool tutti_backoff_wait(unsigned idle_poll_count);

/* How many times it is worth spinning on one ring before the first yield. Zero if the CPU is oversubscribed. */
unsigned tutti_backoff_get_spin_count(void);

/* Yields the CPU, which also shows whether it is oversubscribed. */
void tutti_backoff_yield(void);
