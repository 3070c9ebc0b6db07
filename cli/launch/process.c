/* Child processes with a timeout. */
#include "launch/process.h"

#include "common/command.h"
#include "launch/memory_file.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr int POLL_MICROSECONDS = 1000;
constexpr int LINGER_SECONDS = 2;
constexpr int TERMINATION_SECONDS = 5;
constexpr int EXIT_NOT_STARTED = 127;

[[noreturn]] static void execute_redirected(const tutti_argument_list *command, int output)
{
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    int input = open("/dev/null", O_RDONLY);
    if (input >= 0) dup2(input, STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);

    execvp(command->items[0], command->items);
    _exit(EXIT_NOT_STARTED);
}

/* Returns false if `child` is still running after `timeout_seconds`. */
static bool wait_for_exit(pid_t child, double timeout_seconds, int *wait_status)
{
    double deadline = tutti_now() + timeout_seconds;
    while (!waitpid(child, wait_status, WNOHANG)) {
        if (tutti_now() > deadline) return false;
        usleep(POLL_MICROSECONDS);
    }
    return true;
}

static void terminate_child(pid_t child)
{
    int wait_status;
    kill(child, SIGTERM);
    if (wait_for_exit(child, TERMINATION_SECONDS, &wait_status)) return;
    kill(child, SIGKILL);
    wait_for_exit(child, TERMINATION_SECONDS, &wait_status);
}

static char *read_output(const tutti_descriptor_path *path)
{
    char *output = nullptr;
    tutti_text_read(path->text, "output", TUTTI_MAX_LAUNCHER_FILE_BYTES, &output, nullptr);
    return tutti_require_memory(output ? output : strdup(""));
}

static bool has_complete_output(const tutti_descriptor_path *path, tutti_output_predicate *is_complete)
{
    TUTTI_AUTO_FREE char *output = read_output(path);
    return is_complete && is_complete(output);
}

static tutti_status wait_for_child(pid_t child, const char *name, double timeout_seconds,
                                   tutti_output_predicate *is_complete, const tutti_descriptor_path *output_path,
                                   tutti_error *error)
{
    int wait_status = 0;
    double deadline = tutti_now() + timeout_seconds;
    bool was_complete = false;

    while (!wait_for_exit(child, LINGER_SECONDS, &wait_status)) {
        if (was_complete || tutti_now() > deadline) {
            terminate_child(child);
            if (was_complete) return TUTTI_OK;
            return tutti_fail(error, TUTTI_LIMIT, "%s did not end within %.0f s", name, timeout_seconds);
        }
        was_complete = has_complete_output(output_path, is_complete);
    }

    if (!wait_status || has_complete_output(output_path, is_complete)) return TUTTI_OK;
    return tutti_fail(error, TUTTI_IO, "%s failed", name);
}

tutti_status tutti_process_capture(const tutti_argument_list *command, double timeout_seconds,
                                   tutti_output_predicate *is_complete, char **output, tutti_error *error)
{
    const char *name = basename(command->items[0]);
    tutti_descriptor_path path = {};
    int descriptor = tutti_memory_descriptor_create(&path);
    if (descriptor >= 0) fcntl(descriptor, F_SETFL, O_APPEND);

    pid_t child = descriptor >= 0 ? fork() : -1;
    if (!child) execute_redirected(command, descriptor);

    tutti_status status = child < 0 ? tutti_fail(error, TUTTI_IO, "cannot start %s: %s", name, strerror(errno))
                                    : wait_for_child(child, name, timeout_seconds, is_complete, &path, error);
    *output = read_output(&path);
    if (descriptor >= 0) close(descriptor);
    return status;
}
