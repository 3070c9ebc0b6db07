/* Runs all ranks' schedules without MPI. `schedules` has one entry for each rank of the problem. */
#pragma once

#include "schedule/schedule.h"

/* Step `send_step` of rank `from` matches step `receive_step` of rank `to`. For a copy, both are the same step. */
typedef void tutti_transfer_visitor(void *context, int from, int send_step, int to, int receive_step);

/* Visits every transfer once, after the dependencies of both its steps, as if each send were synchronous.
 * Fails if a send matches no receive of its size, or if the schedules deadlock. */
tutti_status tutti_schedules_replay(const tutti_schedule *schedules, int rank_count, tutti_transfer_visitor *visit,
                                    void *context, tutti_error *error);

/* Replays the schedules and checks that no steps race, that every rank ends with the expected data with each
 * contribution counted once, and that all ranks add in the same order unless the schedules have `reorders_terms`.
 * With `keeps_rank_order`, that must be the order of the ranks.
 * Allocates 24 bytes for each element of each rank's buffers. */
tutti_status tutti_schedules_verify(const tutti_problem *problem, const tutti_schedule *schedules, tutti_error *error);

/* The same for a Reduce or an Allreduce. Also sets `*order_hash`, which is equal for schedules that add each element's
 * terms in the same order. */
tutti_status tutti_schedules_hash_order(const tutti_problem *problem, const tutti_schedule *schedules,
                                        uint64_t *order_hash, tutti_error *error);
