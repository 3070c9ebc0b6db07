/* Completing a job's cluster by measurement, or from the cached results of earlier jobs. */
#pragma once

#include "probe/measurement.h"

/* Collective. Adds the missing switches and link parameters to rank 0's cluster, whose first vertices are the job's
 * hosts. Only rank 0 is sure to learn of a failure. */
tutti_status tutti_probe_cluster(tutti_measurement *job, tutti_error *error);
