/* The process beside rank 0 that resolves call sites, and that writes the report of a job that ends early. */
#include "report/monitor.h"

#include "common/symbols.h"
#include "report/checkpoint.h"
#include "report/monitor_client.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static tutti_call_site create_site(const char *object_path, uint64_t offset)
{
    return (tutti_call_site){.module = *object_path ? object_path : nullptr, .address = offset};
}

static void resolve_sources(tutti_call_site *sites, int count, tutti_site_source *sources)
{
    tutti_symbols_resolve(sites, count);
    for (int i = 0; i < count; i++) {
        snprintf(sources[i].function, sizeof sources[i].function, "%s", sites[i].function);
        snprintf(sources[i].file, sizeof sources[i].file, "%s", sites[i].file);
        sources[i].line = sites[i].line;
    }
}

void tutti_summary_resolve_sites(tutti_summary *summary)
{
    tutti_call_site sites[TUTTI_MAX_REPORTED_SITES];
    int count = tutti_summary_count_sites(summary);
    for (int i = 0; i < count; i++) {
        const tutti_site_totals *site = &summary->profile.sites[i];
        sites[i] = create_site(tutti_job_profile_get_object_path(&summary->profile, site->object_key), site->offset);
    }
    resolve_sources(sites, count, summary->sources);
}

static void answer_request(tutti_report_monitor_state *state)
{
    tutti_call_site sites[TUTTI_MAX_REPORTED_SITES];
    for (int i = 0; i < TUTTI_MAX_REPORTED_SITES; i++)
        sites[i] = create_site(state->sites[i].object.path, state->sites[i].offset);

    resolve_sources(sites, TUTTI_MAX_REPORTED_SITES, state->sources);
    state->has_request = false;
}

/* The batch system may kill this process at any moment. So the file is written once before the slow lookup of source
 * lines, and the checkpoint stays for `tutti report` until the report is complete. */
static void write_partial_report(const char *checkpoint_path, const char *output_path, bool prints_text)
{
    tutti_summary *summary;
    tutti_error error;
    tutti_status status = tutti_checkpoint_read(checkpoint_path, &summary, &error);
    if (status) {
        fputs("tutti: no report: the job did not reach MPI_Finalize, and left no checkpoint\n", stderr);
        if (status == TUTTI_INVALID) unlink(checkpoint_path);
        return;
    }

    tutti_summary_write(summary, output_path, nullptr, nullptr);
    tutti_summary_resolve_sites(summary);
    status = tutti_summary_write(summary, output_path, nullptr, &error);
    if (!status) unlink(checkpoint_path);

    if (prints_text) tutti_summary_write(summary, nullptr, stderr, nullptr);
    tutti_summary_free(summary);
    if (status)
        fprintf(stderr, "tutti: %s; 'tutti report %s' shows the report so far\n", error.message, checkpoint_path);
    else
        fprintf(stderr, "tutti: the job did not reach MPI_Finalize; its report so far is in %s\n", output_path);
}

/* A launcher may drop what is printed after an abort, so a report for standard error also becomes a page. */
static void handle_early_end(const tutti_report_monitor_state *state)
{
    if (*state->output_path) {
        write_partial_report(state->checkpoint_path, state->output_path, false);
        return;
    }

    char page_path[PATH_MAX];
    int stem_length = (int)(strlen(state->checkpoint_path) - strlen(TUTTI_CHECKPOINT_SUFFIX));
    snprintf(page_path, sizeof page_path, "%.*s.html", stem_length, state->checkpoint_path);
    write_partial_report(state->checkpoint_path, page_path, true);
}

/* Launchers and batch systems signal a rank's whole process group, or all processes of the job. */
static void detach_from_job(void)
{
    static const int signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGUSR1, SIGUSR2, SIGXFSZ};
    setsid();
    for (int i = 0; i < TUTTI_COUNT(signals); i++) signal(signals[i], SIG_IGN);
}

void tutti_report_monitor_run(int program, int state_descriptor)
{
    constexpr int POLL_MILLISECONDS = 50;
    detach_from_job();
    tutti_report_monitor_state *state =
        mmap(nullptr, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED, state_descriptor, 0);
    if (state == MAP_FAILED) return;

    for (;;) {
        int ready_count = poll(&(struct pollfd){.fd = program, .events = POLLIN}, 1, POLL_MILLISECONDS);
        if (ready_count > 0) break;
        if (ready_count < 0 && errno != EINTR) return;
        if (state->has_request) answer_request(state);
    }

    if (*state->checkpoint_path) handle_early_end(state);
}
