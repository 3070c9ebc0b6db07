/* The computation's processor time, multiplied by the thread's time in the run queue for each second that it ran. */
#include "report/processor_sharing.h"

#include "util/base.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

constexpr double SAMPLE_INTERVAL_SECONDS = 500e-6; /* a sample takes two system calls */
constexpr double MIN_RUN_FRACTION = 0.02;          /* less computation than this gives no reliable estimate */

typedef struct {
    bool is_observed;
    double start_cpu_seconds, start_queued_seconds;

    /* A sample lasts from the return from one MPI call to the entry to the next. */
    bool is_sampling;
    double sample_start_time, sample_start_cpu_seconds;
    double sampled_seconds, sampled_cpu_seconds;
} thread_usage;

static thread_local thread_usage usage;

static double get_cpu_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* The second number in this file is the time in the run queue, in nanoseconds. */
static double get_queued_seconds(void)
{
    FILE *file = fopen("/proc/thread-self/schedstat", "re");
    if (!file) return 0;

    char line[128];
    bool has_line = fgets(line, sizeof line, file);
    fclose(file);

    const char *separator = has_line ? strchr(line, ' ') : nullptr;
    return separator ? 1e-9 * (double)strtoull(separator, nullptr, 10) : 0;
}

void tutti_processor_sharing_start(void)
{
    usage = (thread_usage){true, get_cpu_seconds(), .start_queued_seconds = get_queued_seconds()};
    tutti_processor_sharing_leave_mpi(tutti_now());
}

void tutti_processor_sharing_enter_mpi(double now)
{
    if (!usage.is_sampling) return;

    usage.is_sampling = false;
    usage.sampled_seconds += now - usage.sample_start_time;
    usage.sampled_cpu_seconds += get_cpu_seconds() - usage.sample_start_cpu_seconds;
}

void tutti_processor_sharing_leave_mpi(double now)
{
    if (!usage.is_observed || now < usage.sample_start_time + SAMPLE_INTERVAL_SECONDS) return;

    usage.is_sampling = true;
    usage.sample_start_time = now;
    usage.sample_start_cpu_seconds = get_cpu_seconds();
}

double tutti_processor_sharing_get_lost_seconds(double run_seconds, double compute_seconds)
{
    tutti_processor_sharing_enter_mpi(tutti_now());
    if (usage.sampled_seconds <= 0) return 0;

    double cpu_seconds = get_cpu_seconds() - usage.start_cpu_seconds;
    double compute_cpu_seconds = MIN(compute_seconds * usage.sampled_cpu_seconds / usage.sampled_seconds, cpu_seconds);
    if (compute_cpu_seconds <= MIN_RUN_FRACTION * run_seconds) return 0;

    double queued_seconds = MAX(get_queued_seconds() - usage.start_queued_seconds, 0);
    return queued_seconds * compute_cpu_seconds / cpu_seconds;
}
