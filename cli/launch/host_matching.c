/* Pairing the hosts that ranks report with the names in a host list, which may be aliases or addresses. */
#include "launch/job.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

constexpr int UNMATCHED = -1;

static void match_host(tutti_launch_job *job, int *is_matched, int host, int listed_host)
{
    if (listed_host < 0 || is_matched[listed_host]) return;
    is_matched[listed_host] = true;
    job->listed_host[host] = listed_host;
}

static void match_by_name(tutti_launch_job *job, int *is_matched)
{
    for (int host = 0, listed_host; host < job->map.hosts.vertex_count; host++)
        if (!tutti_cluster_find_host(&job->hosts.names, tutti_job_map_get_host(&job->map, host), &listed_host, nullptr))
            match_host(job, is_matched, host, listed_host);
}

/* Open MPI 4 fills its own host first, wherever the list has it. */
static void match_local_host(tutti_launch_job *job, int *is_matched)
{
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, sizeof name - 1);

    int host = tutti_cluster_find(&job->map.hosts, name, true);
    if (host >= 0 && job->listed_host[host] == UNMATCHED)
        match_host(job, is_matched, host, tutti_host_list_find_local(&job->hosts));
}

static void match_by_order(tutti_launch_job *job, int *is_matched)
{
    int entry_index = 0;
    for (int host = 0; host < job->map.hosts.vertex_count; host++) {
        for (; job->listed_host[host] == UNMATCHED && entry_index < job->hosts.entry_count; entry_index++) {
            tutti_host_entry entry = job->hosts.entries[entry_index];
            if (tutti_host_entry_count_slots(entry)) match_host(job, is_matched, host, entry.host);
        }
    }
}

void tutti_launch_job_match_hosts(tutti_launch_job *job)
{
    int host_count = job->map.hosts.vertex_count;
    job->listed_host = tutti_allocate_integers(host_count);
    for (int host = 0; host < host_count; host++) job->listed_host[host] = UNMATCHED;

    TUTTI_AUTO_FREE int *is_matched = tutti_allocate_integers(job->hosts.names.vertex_count);
    match_by_name(job, is_matched);
    match_local_host(job, is_matched);
    match_by_order(job, is_matched);

    job->names = tutti_require_memory(tutti_allocate(host_count, sizeof *job->names));
    for (int host = 0; host < host_count; host++) {
        job->names[host] = tutti_job_map_get_host(&job->map, host);
        if (job->listed_host[host] != UNMATCHED)
            job->names[host] = tutti_host_list_get_name(&job->hosts, job->listed_host[host]);
    }
}

void tutti_launch_job_add_aliases(const tutti_launch_job *job, const int *host_of, tutti_argument_list *options)
{
    constexpr size_t MAX_LIST_BYTES = 100 * TUTTI_KIB; /* Linux allows an argument 128 KiB */

    bool has_alias = false;
    for (int host = 0; host < job->map.hosts.vertex_count; host++)
        has_alias |= strcmp(job->names[host], job->map.host_names.items[host]) != 0;

    TUTTI_AUTO_FREE char *list = tutti_placement_format_hosts(tutti_launch_job_get_placement(job, host_of));
    if (has_alias && strlen(list) < MAX_LIST_BYTES) tutti_argument_list_add(options, "--aliases=%s", list);
}
