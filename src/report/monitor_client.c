/* Sends rank 0's requests to the report monitor. */
#include "report/monitor_client.h"

#include "util/sidecar_client.h"

#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* Returns null if there is no monitor. */
static tutti_report_monitor_state *map_state(void)
{
    int descriptor = tutti_sidecar_open(TUTTI_REPORT_MONITOR_VARIABLE);
    if (descriptor < 0) return nullptr;

    struct stat file_status;
    void *state = MAP_FAILED;
    if (!fstat(descriptor, &file_status) && file_status.st_size == sizeof(tutti_report_monitor_state))
        state = mmap(nullptr, file_status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    close(descriptor);
    return state == MAP_FAILED ? nullptr : state;
}

bool tutti_report_monitor_exists(void)
{
    int descriptor = tutti_sidecar_open(TUTTI_REPORT_MONITOR_VARIABLE);
    if (descriptor >= 0) close(descriptor);
    return descriptor >= 0;
}

void tutti_report_monitor_set_paths(const char *checkpoint_path, const char *output_path)
{
    tutti_report_monitor_state *state = map_state();
    if (!state) return;

    snprintf(state->output_path, sizeof state->output_path, "%s", output_path);
    snprintf(state->checkpoint_path, sizeof state->checkpoint_path, "%s", checkpoint_path);
    munmap(state, sizeof *state);
}

/* Returns false if the monitor has ended or takes too long. */
static bool wait_for_reply(const tutti_report_monitor_state *state)
{
    constexpr double TIMEOUT_SECONDS = 30;
    constexpr long POLL_NANOSECONDS = 5'000'000;
    double deadline = tutti_now() + TIMEOUT_SECONDS;
    while (state->has_request && tutti_now() < deadline && tutti_report_monitor_exists())
        nanosleep(&(struct timespec){.tv_nsec = POLL_NANOSECONDS}, nullptr);
    return !state->has_request;
}

void tutti_report_monitor_resolve_sites(tutti_summary *summary)
{
    tutti_report_monitor_state *state = summary->profile.site_count ? map_state() : nullptr;
    if (!state) return;

    if (!state->has_request) { /* else the monitor is still busy for an earlier program of the same script */
        memset(state->sites, 0, sizeof state->sites);
        for (int i = 0; i < tutti_summary_count_sites(summary); i++) {
            const tutti_site_totals *site = &summary->profile.sites[i];
            const char *path = tutti_job_profile_get_object_path(&summary->profile, site->object_key);
            snprintf(state->sites[i].object.path, sizeof state->sites[i].object.path, "%s", path);
            state->sites[i].offset = site->offset;
        }

        state->has_request = true;
        if (wait_for_reply(state)) memcpy(summary->sources, state->sources, sizeof summary->sources);
    }
    munmap(state, sizeof *state);
}
