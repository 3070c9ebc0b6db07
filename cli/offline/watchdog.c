/* The watchdog exits at MPI_Init, or with a message when the program does. */
#include "offline/watchdog.h"

#include "offline/sidecar.h"
#include "pmpi/watchdog_client.h"

#include <poll.h>
#include <stdio.h>

static const char DEFAULT_CAUSE[] = "started no MPI with tutti loaded: it never calls MPI_Init, or it drops "
                                    "LD_PRELOAD, or it runs a statically linked program";

typedef struct {
    const char *prefix, *program, *cause;
    int pipe_ends[2];
} watchdog_state;

static void wait_for_cancellation(int program, void *argument)
{
    const watchdog_state *state = argument;
    struct pollfd events[] = {{.fd = state->pipe_ends[0], .events = POLLIN}, {.fd = program, .events = POLLIN}};
    if (poll(events, 2, -1) > 0 && !(events[0].revents & POLLIN))
        fprintf(stderr, "%s'%s' %s\n", state->prefix, state->program, state->cause);
}

void tutti_watchdog_start(const char *program, const char *cause, bool expects_report)
{
    watchdog_state state = {.prefix = tutti_watchdog_get_prefix(expects_report),
                            .program = program,
                            .cause = cause ? cause : DEFAULT_CAUSE};
    if (pipe2(state.pipe_ends, O_CLOEXEC)) return;

    /* The watchdog keeps the writing end, so that the pipe reports no hang-up. */
    tutti_sidecar_start(&(tutti_sidecar){.variable = TUTTI_WATCHDOG_VARIABLE,
                                         .shared_descriptor = state.pipe_ends[0],
                                         .kept_descriptors = &state.pipe_ends[1],
                                         .kept_count = 1,
                                         .run = wait_for_cancellation,
                                         .argument = &state});
    close(state.pipe_ends[0]);
    close(state.pipe_ends[1]);
}
