/* The debug log on standard error. The setting TUTTI_LOG gives the most detailed level that is written. */
#pragma once

/* In the order of the setting's values. */
typedef enum {
    TUTTI_LOG_OFF,
    TUTTI_LOG_WARNING, /* failures, and fallbacks that cost speed */
    TUTTI_LOG_INFO,    /* start-up, and changes of algorithm */
    TUTTI_LOG_DEBUG,   /* communicators, call classes and trials */
    TUTTI_LOG_TRACE,   /* every call that misses the fast path */
} tutti_log_level;

extern tutti_log_level tutti_log_max_level;

/* Until this is called, nothing is written. `rank` labels the lines. */
void tutti_log_start(tutti_log_level max_level, int rank);

[[gnu::cold, gnu::format(printf, 2, 3)]] void tutti_log_write(tutti_log_level level, const char *format, ...);

/* Writes one line, as in TUTTI_LOG(DEBUG, "%d ranks", rank_count). The arguments are evaluated only if it is written.
 */
#define TUTTI_LOG(level, ...)                                                                                          \
    (TUTTI_LOG_##level <= tutti_log_max_level ? tutti_log_write(TUTTI_LOG_##level, __VA_ARGS__) : (void)0)
