/* The entry point of the module that holds tutti and the program. Each rank runs a private copy of that module. */
#pragma once

#include <stdint.h>

typedef void sim_program(uint64_t seed, int call_count, bool has_gpu);
sim_program sim_run_program;

/* Such a job makes many long sums with a late rank, on a cluster whose hosts then begin without it. With more ranks, no
 * call is long enough. */
static inline bool sim_job_has_late_sums(uint64_t seed, int rank_count)
{
    return seed % 4 == 0 && rank_count <= 24;
}
