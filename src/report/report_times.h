/* This rank's counters for the report: its time in MPI by kind of call, by call site and by time slice, and the
 * messages that it has sent. The wrappers add to them. All functions are thread-safe. */
#pragma once

#include "report/job_profile.h"

typedef struct {
    tutti_call_kind kind;
    const char *name; /* the MPI function's, with static storage */
    const void *return_address;
    double start_time, end_time; /* from tutti_now() */
} tutti_timed_call;

/* Allocates the counters. Returns false if memory runs out. */
bool tutti_times_create(int rank_count);
void tutti_times_free(void);

/* Whether the wrappers that time all of MPI's calls are loaded. */
bool tutti_times_has_wrappers(void);

/* Starts the clock of the program's run. */
void tutti_times_start(void);
bool tutti_times_is_running(void);

/* Stops the clock, if it is running, and returns the seconds of the run. */
double tutti_times_stop(void);

/* Return the seconds of the run, and those in MPI, so far. */
double tutti_times_get_run_seconds(void);
double tutti_times_get_mpi_seconds(void);

/* These two do nothing unless the clock is running. `destination` is a rank of MPI_COMM_WORLD. A message that is not
 * point-to-point is a block of an all-to-all or of a neighbourhood collective. */
void tutti_times_add_call(const tutti_timed_call *call);
void tutti_times_add_message(int destination, uint64_t bytes, bool is_point_to_point);

/* Fills in the times, the time slices, the call sites and the message classes of a zeroed `profile`, and copies the
 * totals for each destination to `sent`. `slice_seconds` must cover `run_seconds`. Returns the length of the slices,
 * which is greater than `slice_seconds` only if another thread has meanwhile run beyond them. */
double tutti_times_read(int rank, double run_seconds, double slice_seconds, tutti_job_profile *profile,
                        tutti_message_totals *sent);

/* Set when libtutti_profile, which has the wrappers that time calls, is loaded. */
extern bool tutti_timing_loaded;
