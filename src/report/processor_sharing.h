/* Estimates how much time this rank's computation loses because it shares its processor with other processes.
 *
 * A rank that waits in MPI polls, so neither its processor time nor its time in the kernel's run queue shows that by
 * itself. The processor time between MPI calls is therefore sampled. Only the thread that has called
 * tutti_processor_sharing_start is observed; on other threads these functions do nothing. */
#pragma once

void tutti_processor_sharing_start(void);

/* Mark the entry to an outermost MPI call, and the return from it. `now` is from tutti_now(). */
void tutti_processor_sharing_enter_mpi(double now);
void tutti_processor_sharing_leave_mpi(double now);

/* Returns the seconds lost so far, or zero if they are unknown. `compute_seconds` is the elapsed time outside MPI. */
double tutti_processor_sharing_get_lost_seconds(double run_seconds, double compute_seconds);
