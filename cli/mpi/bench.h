/* The cases of `tutti bench`: a collective at one size, and its measurements. */
#pragma once

#include "dispatch/dispatch.h"

typedef enum { TUTTI_BENCH_NATIVE, TUTTI_BENCH_TUTTI, TUTTI_BENCH_LIBRARY_COUNT } tutti_bench_library;

typedef struct {
    size_t bytes; /* of the vector or the mean block: a multiple of sizeof(double), or zero for Barrier */
    tutti_collective collective;
    bool is_on_device;

    bool has_wrong_values[TUTTI_BENCH_LIBRARY_COUNT];
    tutti_dispatch_reason reason; /* what executed tutti's last call */
    int repetition_count;
    double seconds[TUTTI_BENCH_LIBRARY_COUNT];
    double lower_bound_seconds;
    const char *skip_reason; /* null if the case was measured */
} tutti_bench_case;

static inline bool tutti_bench_has_wrong_values(const tutti_bench_case *bench_case)
{
    return bench_case->has_wrong_values[TUTTI_BENCH_NATIVE] || bench_case->has_wrong_values[TUTTI_BENCH_TUTTI];
}

/* Returns whether tutti ran a plan, rather than passing the call to the native MPI. */
static inline bool tutti_bench_is_handled(const tutti_bench_case *bench_case)
{
    return bench_case->reason < TUTTI_NATIVE_NO_GAIN;
}

/* Collective over MPI_COMM_WORLD, after tutti_start. Measures `cases` in order, and skips those that would not finish
 * by rank 0's `deadline`. All ranks get the same results. */
tutti_status tutti_bench_measure(tutti_bench_case *cases, int count, double deadline, tutti_error *error);

/* For these three, `cases` must be sorted by collective and then by size. */
void tutti_bench_print_table(const tutti_bench_case *cases, int count);
tutti_status tutti_bench_print_json(const tutti_bench_case *cases, int count, tutti_error *error);
tutti_status tutti_bench_draw(const char *path, const tutti_bench_case *cases, int count, tutti_error *error);
