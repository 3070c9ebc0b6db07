/* The life cycle of the report on a job's time in MPI. */
#pragma once

#include "comm/context.h"
#include "dispatch/call_statistics.h"
#include "report/report_summary.h"
#include "report/report_times.h"

/* The code that records traffic fills this in on rank 0, before the report is written. */
extern tutti_traffic_report tutti_report_traffic;

/* Allocates the counters. Local. Fails if the report's file could not be written, before the job has done any work. */
tutti_status tutti_report_start(const tutti_context *world, tutti_error *error);

/* Starts the clock and the checkpoints. Collective over the world, as the last step of tutti's start. */
void tutti_report_begin_run(void);

/* Returns the time at which a call begins that tutti_report_add_call will count. */
double tutti_report_begin_call(void);

/* Counts a call that has ended, and writes this rank's checkpoint if one is due. Thread-safe. */
void tutti_report_add_call(const tutti_timed_call *call);

/* Handles MPI_Pcontrol. `argument` need not be a valid pointer. Thread-safe. */
void tutti_report_control(int level, const void *argument);

/* Writes the report and frees the counters. Collective over the world. A failure only prints a message. */
void tutti_report_write(void);
