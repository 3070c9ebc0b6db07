/* The system on which `tutti bench` ran, as JSON. Users share that output, so it holds no host names or paths.
 * Each function returns a new reference, or null if memory runs out. */
#pragma once

#include "topology/layout.h"

#include <jansson.h>

/* Describes this rank's host. */
json_t *tutti_bench_describe_machine(void);
json_t *tutti_bench_describe_mpi(void);

/* Call it on rank 0, after tutti_start. */
json_t *tutti_bench_describe_layout(const tutti_layout *layout);
