/* Counts collective calls by function, size class and dispatch reason. */
#include "dispatch/call_statistics.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

tutti_call_statistics_table *tutti_current_call_statistics;
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static char function_names[TUTTI_FUNCTION_COUNT][32];

const char *tutti_function_get_name(int function)
{
    return function_names[function];
}

bool tutti_call_statistics_start(void)
{
    for (int function = 0; function < TUTTI_FUNCTION_COUNT; function++) {
        int mode = function / TUTTI_COLLECTIVE_COUNT;
        const char *prefix = mode == TUTTI_NONBLOCKING ? "i" : "";
        const char *suffix = mode == TUTTI_PERSISTENT ? "_init" : "";
        snprintf(function_names[function], sizeof *function_names, "%s%s%s", prefix,
                 tutti_collectives[function % TUTTI_COLLECTIVE_COUNT].name, suffix);
    }

    tutti_current_call_statistics = tutti_allocate(1, sizeof *tutti_current_call_statistics);
    return tutti_current_call_statistics;
}

void tutti_call_statistics_end(void)
{
    free(tutti_current_call_statistics);
    tutti_current_call_statistics = nullptr;
}

const char *tutti_dispatch_reason_get_name(int reason)
{
    static const char *const names[TUTTI_DISPATCH_REASON_COUNT] = {
        [TUTTI_BY_HIERARCHICAL_SUM] = "repeatable sum",
        [TUTTI_BY_DEVICE_IPC] = "device IPC",
        [TUTTI_NATIVE_NO_GAIN] = "host: no gain predicted",
        [TUTTI_NATIVE_MEASURED] = "host: measured faster",
        [TUTTI_NATIVE_TRIAL] = "host: on trial",
        [TUTTI_NATIVE_ONE_RANK] = "host: one rank",
        [TUTTI_NATIVE_NO_SHARED_MEMORY] = "host: one host, and no shared memory",
        [TUTTI_NATIVE_FORCED] = "host: by request",
        [TUTTI_NATIVE_DEVICE] = "host: device memory possible",
        [TUTTI_NATIVE_UNSUPPORTED_COMM] = "host: intercommunicator, session or other job",
        [TUTTI_NATIVE_OPERATION] = "host: user-defined or unusual operation",
        [TUTTI_NATIVE_FLOATING_POINT] = "host: --reductions=host",
        [TUTTI_NATIVE_OFFLOAD] = "host: configured to offload reductions",
        [TUTTI_NATIVE_NO_COMM_ID] = "host: communicator not set up for calls that must not wait",
        [TUTTI_NATIVE_NO_PROGRESS] = "host: no hook into its progress; try --overlap",
        [TUTTI_NATIVE_EMPTY] = "host: no data",
        [TUTTI_NATIVE_INVALID] = "host: invalid arguments",
    };
    return names[reason] ? names[reason] : tutti_algorithms[reason].name;
}

double tutti_size_class_get_limit(int size_class)
{
    return (double)((size_t)64 << 3 * size_class);
}

static int find_size_class(double bytes)
{
    int size_class = 0;
    while (size_class < TUTTI_SIZE_CLASS_COUNT - 1 && bytes > tutti_size_class_get_limit(size_class)) size_class++;
    return size_class;
}

void tutti_call_statistics_add(const tutti_call *call, const tutti_dispatch_result *result)
{
    double seconds = tutti_now() - result->start_time;
    double call_fraction = 1.0 / MAX(result->rank_count, 1);
    int function = call->form * TUTTI_COLLECTIVE_COUNT + call->collective;
    tutti_call_statistics *entry =
        &tutti_current_call_statistics->entries[function][find_size_class(result->bytes)][result->reason];

    pthread_mutex_lock(&table_lock);
    entry->call_count += call_fraction;
    entry->bytes += call_fraction * result->bytes;
    entry->seconds += seconds;
    entry->lower_bound_seconds += result->lower_bound_seconds;
    pthread_mutex_unlock(&table_lock);
}

void tutti_call_statistics_visit(tutti_call_statistics_visitor *visit, void *argument)
{
    pthread_mutex_lock(&table_lock);
    for (int function = 0; function < TUTTI_FUNCTION_COUNT; function++)
        for (int size_class = 0; size_class < TUTTI_SIZE_CLASS_COUNT; size_class++) {
            const tutti_call_statistics *entries = tutti_current_call_statistics->entries[function][size_class];
            for (int reason = 0; reason < TUTTI_DISPATCH_REASON_COUNT; reason++)
                if (entries[reason].call_count > 0) visit(function, size_class, reason, &entries[reason], argument);
        }
    pthread_mutex_unlock(&table_lock);
}
