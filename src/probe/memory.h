/* Measuring the rate of copies in the hosts' memory. */
#pragma once

#include "probe/measurement.h"

/* Collective. Sets the unknown `copy_rate` and `memory_rate` of the hosts in rank 0's cluster. Does nothing if every
 * host has one rank, or if `available_seconds` is too short. */
void tutti_memory_measure(tutti_measurement *job, double available_seconds);
