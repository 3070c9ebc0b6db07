/* The formats of the hidden options with which `tutti launch` starts `tutti run`. */
#pragma once

#include <ctype.h>
#include <string.h>
#include <sys/wait.h>

/* --notice=TEXT: the first rank prints the text if the job has several hosts. The text must be one word of a launcher's
 * program file, so it has this character for each blank. */
constexpr char TUTTI_NOTICE_BLANK = '+';

static inline void tutti_notice_encode(char *text)
{
    for (; *text; text++) {
        if (isspace((unsigned char)*text)) *text = TUTTI_NOTICE_BLANK;
        if (strchr("#%'\\", *text)) *text = '"';
    }
}

/* --supervisor=TOKEN: a monitor runs the program, and writes lines to standard error that consist of this mark, the
 * token, and three numbers: an event, the rank and a value. */
constexpr char TUTTI_MONITOR_MARK = '\036';

typedef enum {
    TUTTI_RANK_EXITED, /* with its exit code */
    TUTTI_RANK_STOPPED,
    TUTTI_RANK_CONTINUED,

    /* Once a second, with the seconds so far, from TUTTI_BLOCKED_SECONDS on; see profile/root_state.h. */
    TUTTI_ROOT_BLOCKED_IN_STARTUP,
    TUTTI_ROOT_BLOCKED_IN_COLLECTIVE,
} tutti_monitor_event;

constexpr int TUTTI_BLOCKED_SECONDS = 3;

/* Returns the exit code that a shell would report. */
static inline int tutti_get_exit_code(int wait_status)
{
    constexpr int SIGNAL_BASE = 128;
    return WIFSIGNALED(wait_status) ? SIGNAL_BASE + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}
