/* The clock for all timeouts and measurements. */
#pragma once

/* Returns the time of CLOCK_MONOTONIC in seconds. */
double tutti_now(void);
