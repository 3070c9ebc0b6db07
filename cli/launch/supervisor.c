/* Supervising an mpiexec that runs with recovery. */
#include "launch/supervisor.h"

#include "common/run_options.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr double LINGER_SECONDS = 1;       /* before SIGTERM */
constexpr double TERMINATION_SECONDS = 10; /* from there to SIGKILL */
constexpr int POLL_MILLISECONDS = 50;
constexpr int RUNNING = -1;

tutti_status tutti_supervisor_check(const tutti_launcher *launcher, tutti_error *error)
{
    if (launcher->kind == TUTTI_OPEN_MPI) return TUTTI_OK;
    return tutti_fail(error, TUTTI_INVALID,
                      "--survive needs the mpiexec of Open MPI 4.1 or later; %s ends the job when a rank dies",
                      launcher->kind == TUTTI_SRUN ? "srun" : "MPICH");
}

/* Without mpi_ft_enable, Open MPI 5 ends the job when a dead rank's socket closes. Without async_mpi_finalize,
 * MPI_Finalize waits for a frozen rank. The last parameter saves seconds when the job is ended. */
tutti_supervisor_token tutti_supervisor_add_options(tutti_argument_list *launcher_options,
                                                    tutti_argument_list *run_options)
{
    uint64_t nonce = 0;
    if (getrandom(&nonce, sizeof nonce, 0) < 0) nonce = getpid();
    tutti_supervisor_token token;
    snprintf(token.text, sizeof token.text, "%ctutti-%016" PRIx64 "-", TUTTI_MONITOR_MARK, nonce);

    tutti_argument_list_append(launcher_options, (char *[]){"--enable-recovery", "--mca", "mpi_ft_enable", "1", "--mca",
                                                            "async_mpi_finalize", "1", "--mca",
                                                            "odls_base_sigkill_timeout", "0", nullptr});
    tutti_argument_list_add(run_options, "--supervisor=%s", token.text + 1);
    return token;
}

/* A worker that cannot take part in a call. */
typedef struct {
    int rank; /* 0 if there is none */
    double since;
} lost_worker;

typedef struct {
    tutti_supervisor_token token;
    double startup_timeout_seconds;
    pid_t launcher;
    char buffer[1 << 16]; /* standard error that has not been passed on */
    size_t buffered_bytes;

    lost_worker ended, failed,
        stopped; /* the first that has exited, that has done so with an error, and that is stopped */
    int stopped_count;

    int exit_code;   /* the job's, or RUNNING */
    double deadline; /* for the next signal, once the exit code is known */
    int signal_count;
} supervisor_state;

static void record_loss(lost_worker *worker, int rank)
{
    if (!worker->rank) *worker = (lost_worker){rank, tutti_now()};
}

static void end_job(supervisor_state *state, int exit_code)
{
    if (state->exit_code != RUNNING) return;
    state->exit_code = exit_code;
    state->deadline = tutti_now() + LINGER_SECONDS;
}

/* A call may still complete just after a worker was lost, if that worker had done its part. */
static int get_lost_rank(lost_worker worker)
{
    return tutti_now() - worker.since >= TUTTI_BLOCKED_SECONDS ? worker.rank : 0;
}

/* After start-up, a worker may have exited because it was done, and a stopped one may be continued. */
static void handle_blocked_root(supervisor_state *state, bool is_starting, int seconds)
{
    int rank = get_lost_rank(state->failed);
    if (is_starting && !rank) rank = get_lost_rank(state->ended);
    if (is_starting && !rank) rank = get_lost_rank(state->stopped);
    bool has_timed_out = is_starting && state->startup_timeout_seconds > 0 && seconds >= state->startup_timeout_seconds;
    if (state->exit_code != RUNNING || (!rank && !has_timed_out)) return;

    if (rank)
        fprintf(stderr, "tutti: rank %d was lost %s, so the job ends\n", rank,
                is_starting ? "before the job had started up" : "before a collective call that needs every rank");
    else
        fprintf(stderr, "tutti: some rank has not started up within %d s, so the job ends; see --handshake-seconds\n",
                seconds);
    end_job(state, EXIT_FAILURE);
}

static void handle_message(supervisor_state *state, char *message)
{
    tutti_monitor_event event = (tutti_monitor_event)strtol(message, &message, 10);
    int rank = (int)strtol(message, &message, 10);
    int value = (int)strtol(message, nullptr, 10);

    switch (event) {
    case TUTTI_RANK_EXITED:
        if (rank == 0) end_job(state, value);
        record_loss(&state->ended, rank);
        if (value) record_loss(&state->failed, rank);
        break;
    case TUTTI_RANK_STOPPED:
        state->stopped_count++;
        record_loss(&state->stopped, rank);
        break;
    case TUTTI_RANK_CONTINUED:
        state->stopped_count = MAX(state->stopped_count - 1, 0);
        if (!state->stopped_count) state->stopped = (lost_worker){};
        break;
    case TUTTI_ROOT_BLOCKED_IN_STARTUP: handle_blocked_root(state, true, value); break;
    case TUTTI_ROOT_BLOCKED_IN_COLLECTIVE: handle_blocked_root(state, false, value); break;
    }
}

/* Passes on the first `bytes` of the buffer, and drops the `dropped_bytes` that follow. */
static void forward_output(supervisor_state *state, size_t bytes, size_t dropped_bytes)
{
    if (!state->signal_count) fwrite(state->buffer, 1, bytes, stderr);
    state->buffered_bytes -= bytes + dropped_bytes;
    memmove(state->buffer, state->buffer + bytes + dropped_bytes, state->buffered_bytes);
}

/* Passes on everything but the monitors' messages, and what may be the beginning of one. */
static void filter_output(supervisor_state *state)
{
    size_t token_bytes = strlen(state->token.text);
    for (;;) {
        char *mark = memchr(state->buffer, TUTTI_MONITOR_MARK, state->buffered_bytes);
        forward_output(state, mark ? (size_t)(mark - state->buffer) : state->buffered_bytes, 0);
        if (!mark) return;

        if (memcmp(state->buffer, state->token.text, MIN(token_bytes, state->buffered_bytes)) != 0) {
            forward_output(state, 1, 0);
            continue;
        }

        char *end = memchr(state->buffer, '\n', state->buffered_bytes);
        if (!end) return;
        *end = 0;
        handle_message(state, state->buffer + token_bytes);
        forward_output(state, 0, end + 1 - state->buffer);
    }
}

/* Returns false if there is nothing more to read for now. */
static bool read_output(supervisor_state *state, int output)
{
    ssize_t bytes = read(output, state->buffer + state->buffered_bytes, sizeof state->buffer - state->buffered_bytes);
    if (bytes <= 0) return false;

    state->buffered_bytes += bytes;
    filter_output(state);
    return true;
}

/* A terminal sends its signals to the launcher too, and a second one would make that leave its ranks behind. */
static void forward_signal(const supervisor_state *state, int signals)
{
    struct signalfd_siginfo received;
    if (read(signals, &received, sizeof received) != sizeof received) return;
    if (received.ssi_signo != SIGCHLD && received.ssi_code != SI_KERNEL) kill(state->launcher, (int)received.ssi_signo);
}

/* Returns the launcher's wait status. */
static int supervise_launcher(supervisor_state *state, int output, int signals)
{
    struct pollfd events[] = {{.fd = output, .events = POLLIN}, {.fd = signals, .events = POLLIN}};
    int wait_status = 0;
    while (!waitpid(state->launcher, &wait_status, WNOHANG)) {
        if (poll(events, 2, state->exit_code == RUNNING ? -1 : POLL_MILLISECONDS) < 0) continue;
        if (events[0].revents && !read_output(state, output)) events[0].fd = -1;
        if (events[1].revents) forward_signal(state, signals);
        if (state->exit_code == RUNNING || tutti_now() < state->deadline) continue;

        kill(state->launcher, state->signal_count ? SIGKILL : SIGTERM);
        state->signal_count++;
        state->deadline = tutti_now() + TERMINATION_SECONDS;
    }

    fcntl(output, F_SETFL, O_NONBLOCK);
    while (read_output(state, output)) continue;
    forward_output(state, state->buffered_bytes, 0);
    return wait_status;
}

static int report_start_failure(const tutti_argument_list *command)
{
    fprintf(stderr, "tutti: cannot start %s: %s\n", command->items[0], strerror(errno));
    return EXIT_FAILURE;
}

int tutti_supervisor_run(const tutti_argument_list *command, tutti_supervisor_token token,
                         double startup_timeout_seconds)
{
    static const int handled_signals[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t blocked, original_mask;
    sigemptyset(&blocked);
    for (int i = 0; i < TUTTI_COUNT(handled_signals); i++) sigaddset(&blocked, handled_signals[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &blocked, &original_mask);

    int pipe_ends[2], signals = signalfd(-1, &blocked, SFD_CLOEXEC);
    if (signals < 0 || pipe2(pipe_ends, O_CLOEXEC)) return report_start_failure(command);

    supervisor_state state = {.token = token, .startup_timeout_seconds = startup_timeout_seconds, .exit_code = RUNNING};
    state.launcher = fork();
    if (state.launcher < 0) return report_start_failure(command);
    if (!state.launcher) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        sigprocmask(SIG_SETMASK, &original_mask, nullptr);
        dup2(pipe_ends[1], STDERR_FILENO);
        execvp(command->items[0], command->items);
        _exit(report_start_failure(command));
    }
    close(pipe_ends[1]);

    int wait_status = supervise_launcher(&state, pipe_ends[0], signals);
    if (state.exit_code != RUNNING) return state.exit_code;
    if (!wait_status) fputs("tutti: the job ended, but rank 0 was lost\n", stderr);
    return MAX(tutti_get_exit_code(wait_status), 1);
}
