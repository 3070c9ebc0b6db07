/* What the executable `transfer_counter` and the ranks of its module know of each other. */
#pragma once

#include "schedule/problem.h"

/* The host has two sockets, whose ranks are in groups that share a last-level cache. */
constexpr int SIM_SOCKET_COUNT = 2;
constexpr int SIM_RANKS_PER_CACHE = 8;

/* counted_program.c: runs one rank. Makes no call with more than `max_bytes`. */
typedef void sim_counted_program(size_t max_bytes);
sim_counted_program sim_run_counted_program;

/* transfer_counter.c: the events of the running rank. */

/* It has copied `bytes` into shared memory, for the packet that it sends next. */
void sim_count_write(size_t bytes);

/* It has sent a packet with data, or has read the `bytes` of one. */
void sim_count_send(int receiver, int phase);
void sim_count_read(int sender, int phase, size_t bytes);

/* Called by one rank once all have finished a call. Prints its counts, checks them, and resets them. */
void sim_count_finish_call(tutti_collective collective, size_t bytes, const char *algorithm_name);
