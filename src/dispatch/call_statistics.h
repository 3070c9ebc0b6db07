/* Counters of this rank's collective calls, by function, size class and dispatch reason. The report reads them. */
#pragma once

#include "dispatch/dispatch.h"

constexpr int TUTTI_SIZE_CLASS_COUNT = 8;

/* A function is a collective in one call mode. Its index is `mode * TUTTI_COLLECTIVE_COUNT + collective`. */
constexpr int TUTTI_FUNCTION_COUNT = TUTTI_FORM_COUNT * TUTTI_COLLECTIVE_COUNT;

/* `call_count` and `bytes` are this rank's share, so that their sums over all ranks count a call once.
 * The time of a non-blocking or persistent function is that of starting it. */
typedef struct {
    double call_count, bytes, seconds, lower_bound_seconds;
} tutti_call_statistics;

typedef struct {
    tutti_call_statistics entries[TUTTI_FUNCTION_COUNT][TUTTI_SIZE_CLASS_COUNT][TUTTI_DISPATCH_REASON_COUNT];
} tutti_call_statistics_table;

/* Null unless calls are being counted. */
extern tutti_call_statistics_table *tutti_current_call_statistics;

/* Starts counting. Returns false if memory runs out. */
bool tutti_call_statistics_start(void);
void tutti_call_statistics_end(void);

/* Counts a call that has ended. Thread-safe. */
void tutti_call_statistics_add(const tutti_call *call, const tutti_dispatch_result *result);

typedef void tutti_call_statistics_visitor(int function, int size_class, int reason,
                                           const tutti_call_statistics *statistics, void *argument);

/* Calls `visit` for each entry that has calls. Thread-safe. */
void tutti_call_statistics_visit(tutti_call_statistics_visitor *visit, void *argument);

/* Returns a name such as "bcast", "ibcast" or "bcast_init". Valid once counting has started. */
const char *tutti_function_get_name(int function);

/* Returns the largest size in `size_class`, in bytes. The last class also holds all larger sizes. */
double tutti_size_class_get_limit(int size_class);

/* Returns the algorithm's name, or "host: " and the reason why the native MPI got the call. */
const char *tutti_dispatch_reason_get_name(int reason);
