/* Reporting a failure: a tutti_status as the return value, and a message in a tutti_error. */
#pragma once

#include <tutti/status.h>

/* Formats the message of `error`, unless `error` is null. The arguments may include the previous message. */
[[gnu::format(printf, 2, 3)]] void tutti_error_set(tutti_error *error, const char *format, ...);

/* Sets the message and evaluates to `status`, as in `return tutti_fail(error, TUTTI_INVALID, "...", ...);`.
 * It is a macro so that static analysers see which status is returned. */
#define tutti_fail(error, status, ...) (tutti_error_set(error, __VA_ARGS__), (tutti_status)(status))
#define tutti_fail_memory(error) tutti_fail(error, TUTTI_NO_MEMORY, "out of memory")
