/* tutti status: asks the coordinator of each of this user's jobs on this host where its ranks are. */
#include "common/command.h"
#include "hang/connection.h"

#include <argp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

constexpr int TIMEOUT_MILLISECONDS = 120'000;

static const struct argp_option option_table[] = {
    {"all", 'a', nullptr, 0, "List every group of ranks, and not only those that fit one screen", 0},
    {},
};

typedef struct {
    tutti_monitor_client client;
    long pid; /* of rank 0, or 0 for all jobs */
} status_options;

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    status_options *options = state->input;
    if (key == 'a') {
        options->client = TUTTI_CLIENT_FULL_STATUS;
        return 0;
    }
    if (key != ARGP_KEY_ARG || state->arg_num > 0) return ARGP_ERR_UNKNOWN;

    char *end;
    options->pid = strtol(text, &end, 10);
    if (*end || options->pid <= 0) argp_error(state, "PID must be the process id of a job's rank 0, not '%s'", text);
    return 0;
}

/* Returns the job id in a line of /proc/net/unix, or 0. A listener's flags are __SO_ACCEPTCON. */
static uint64_t parse_job_id(const char *line)
{
    static const char prefix[] = " @" TUTTI_SOCKET_PREFIX;
    const char *name = strstr(line, prefix);
    if (!name || !strstr(line, " 00010000 ")) return 0;
    return strtoull(name + strlen(prefix), nullptr, 16);
}

/* Returns whether the job has answered. */
static bool print_job(uint64_t job_id, tutti_monitor_client client, bool is_first)
{
    const tutti_monitor_hello hello = {.client = client};
    int connection = tutti_connection_open(&(tutti_monitor_endpoint){.job_id = job_id}, &hello, -1);
    if (connection < 0) return false;

    bool has_answered = false;
    while (poll(&(struct pollfd){.fd = connection, .events = POLLIN}, 1, TIMEOUT_MILLISECONDS) > 0) {
        char text[4096];
        ssize_t bytes = read(connection, text, sizeof text);
        if (bytes <= 0) break;

        if (!has_answered && !is_first) putchar('\n');
        fwrite(text, 1, bytes, stdout);
        has_answered = true;
    }
    close(connection);
    return has_answered;
}

tutti_command tutti_command_status;

int tutti_command_status(int argc, char **argv)
{
    const struct argp parser = {
        .options = option_table,
        .parser = parse_option,
        .args_doc = "[PID]",
        .doc = "Show where the ranks of your running jobs are, and what they wait for. Run it on the host of rank 0. "
               "It finds the jobs that 'tutti launch' or 'tutti run --hang-seconds' has started, "
               "or only the one whose rank 0 is the process PID.\v"
               "Example:\n  tutti status --all"};
    status_options options = {.client = TUTTI_CLIENT_STATUS};
    argp_parse(&parser, argc, argv, 0, nullptr, &options);

    int job_count = 0;
    FILE *sockets = fopen("/proc/net/unix", "re");
    for (char line[512]; sockets && fgets(line, sizeof line, sockets);) {
        uint64_t job_id = parse_job_id(line);
        bool is_selected = job_id && (!options.pid || options.pid == tutti_job_id_get_pid(job_id));
        if (is_selected && print_job(job_id, options.client, job_count == 0)) job_count++;
    }
    if (sockets) fclose(sockets);

    if (!job_count) fputs("tutti: found no job of yours whose rank 0 is monitored on this host\n", stderr);
    return job_count ? EXIT_SUCCESS : EXIT_FAILURE;
}
