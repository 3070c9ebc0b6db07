/* Times batches of calls that alternate between the native MPI and tutti. */
#pragma once

#include <mpi.h>
#include <stdlib.h>

constexpr int MAX_BATCHES = 21;

typedef struct {
    double native, tutti;
} call_microseconds;

static inline int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Collective. Returns the median, over `batch_count` batches each, of the slowest rank's mean time for one call. */
static inline call_microseconds time_batches(void (*call)(bool uses_tutti), int batch_count, int call_count)
{
    double times[2][MAX_BATCHES] = {};
    for (int batch = 0; batch < batch_count; batch++) {
        for (int uses_tutti = 0; uses_tutti < 2; uses_tutti++) {
            MPI_Barrier(MPI_COMM_WORLD);
            double start = MPI_Wtime();
            for (int i = 0; i < call_count; i++) call(uses_tutti);
            times[uses_tutti][batch] = 1e6 * (MPI_Wtime() - start) / call_count;
        }
    }

    PMPI_Allreduce(MPI_IN_PLACE, times, 2 * MAX_BATCHES, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    qsort(times[0], batch_count, sizeof(double), compare_doubles);
    qsort(times[1], batch_count, sizeof(double), compare_doubles);
    return (call_microseconds){times[0][batch_count / 2], times[1][batch_count / 2]};
}
