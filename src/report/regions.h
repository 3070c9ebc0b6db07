/* The regions of a program that it marks with MPI_Pcontrol; docs/report.md gives the levels. Thread-safe. */
#pragma once

#include "report/job_profile.h"

/* `argument` is whatever lies where MPI_Pcontrol's second argument would. It need not be a valid pointer. */
void tutti_regions_control(int level, const void *argument);

/* Fills in the regions of a zeroed `profile`. An open region counts up to now. */
void tutti_regions_read(tutti_job_profile *profile);
