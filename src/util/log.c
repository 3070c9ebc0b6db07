/* Each line is written with one call, so that the lines of ranks and threads do not interleave. */
#include "util/log.h"

#include "util/base.h"

#include <stdarg.h>
#include <stdio.h>

tutti_log_level tutti_log_max_level;
static int log_rank;
static double start_time;

void tutti_log_start(tutti_log_level max_level, int rank)
{
    tutti_log_max_level = max_level;
    log_rank = rank;
    start_time = tutti_now();
}

void tutti_log_write(tutti_log_level level, const char *format, ...)
{
    static const char *const level_names[] = {"off", "warning", "info", "debug", "trace"};

    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    fprintf(stderr, "tutti[%d] %.6f %s: %s\n", log_rank, tutti_now() - start_time, level_names[level], message);
}
