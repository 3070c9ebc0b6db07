/* Waiting for a rank, and watching whether rank 0 is blocked. */
#include "offline/rank_monitor.h"

#include "common/command.h"
#include "common/run_options.h"
#include "profile/root_state.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    const char *token;
    int rank;
    const tutti_root_state *root; /* null on other ranks */
    unsigned transition_count;    /* the root's, when it was last seen to change */
    double transition_time;
} monitor_state;

static void send_event(const monitor_state *state, tutti_monitor_event event, int value)
{
    dprintf(STDERR_FILENO, "%c%s%d %d %d\n", TUTTI_MONITOR_MARK, state->token, event, state->rank, value);
}

static void check_root(monitor_state *state)
{
    unsigned transition_count = state->root->transition_count;
    if (transition_count != state->transition_count) state->transition_time = tutti_now();
    state->transition_count = transition_count;

    int seconds = (int)(tutti_now() - state->transition_time);
    if (seconds < TUTTI_BLOCKED_SECONDS) return;
    if (state->root->pending_counts[TUTTI_STARTUP_CALL])
        send_event(state, TUTTI_ROOT_BLOCKED_IN_STARTUP, seconds);
    else if (state->root->pending_counts[TUTTI_COLLECTIVE_CALL])
        send_event(state, TUTTI_ROOT_BLOCKED_IN_COLLECTIVE, seconds);
}

/* The launcher signals the whole process group, and only the program is to act on the user's signals. */
[[noreturn]] static void monitor_rank(monitor_state *state, pid_t child, const sigset_t *child_signal)
{
    signal(SIGUSR1, SIG_IGN);
    signal(SIGUSR2, SIG_IGN);

    for (;;) {
        int wait_status;
        pid_t changed = waitpid(child, &wait_status, WNOHANG | WUNTRACED | WCONTINUED);
        if (changed < 0) _exit(EXIT_FAILURE);

        if (!changed) {
            sigtimedwait(child_signal, nullptr, state->root ? &(struct timespec){.tv_sec = 1} : nullptr);
            if (state->root) check_root(state);
        } else if (WIFSTOPPED(wait_status)) {
            send_event(state, TUTTI_RANK_STOPPED, 0);
        } else if (WIFCONTINUED(wait_status)) {
            send_event(state, TUTTI_RANK_CONTINUED, 0);
        } else {
            send_event(state, TUTTI_RANK_EXITED, tutti_get_exit_code(wait_status));
            _exit(EXIT_SUCCESS);
        }
    }
}

static const tutti_root_state *create_root_state(void)
{
    tutti_descriptor_path path;
    int descriptor = tutti_memory_descriptor_create(&path);
    if (descriptor < 0 || ftruncate(descriptor, sizeof(tutti_root_state))) return nullptr;

    setenv(TUTTI_ROOT_STATE_VARIABLE, path.text, true);
    return tutti_root_state_map(path.text);
}

tutti_status tutti_rank_monitor_start(const char *token, int rank, tutti_error *error)
{
    monitor_state state = {.token = token, .rank = rank, .transition_time = tutti_now()};
    unsetenv(TUTTI_ROOT_STATE_VARIABLE);
    if (rank == 0) state.root = create_root_state();
    if (rank == 0 && !state.root) return tutti_fail(error, TUTTI_IO, "cannot share memory: %s", strerror(errno));

    sigset_t child_signal, original_mask;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &child_signal, &original_mask);

    pid_t child = fork();
    if (child < 0) return tutti_fail(error, TUTTI_IO, "cannot start rank %d: %s", rank, strerror(errno));
    if (child) monitor_rank(&state, child, &child_signal);
    sigprocmask(SIG_SETMASK, &original_mask, nullptr);
    return TUTTI_OK;
}
