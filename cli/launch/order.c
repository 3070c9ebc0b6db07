/* Running the mapper, and translating between its hosts, which are those of a layout, and the job's. */
#include "launch/order.h"

#include "mapping/map.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* Returns a class for each host of the layout, for free(). Hosts of one class are interchangeable. */
static int *classify_hosts(const tutti_launch_job *job, const tutti_layout *layout, const int *host_of)
{
    const tutti_job_map *map = &job->map;
    TUTTI_AUTO_FREE int *slot_counts = tutti_allocate_integers(job->hosts.names.vertex_count);
    for (int i = 0; !job->hosts.is_allocation && i < job->hosts.entry_count; i++)
        slot_counts[job->hosts.entries[i].host] += tutti_host_entry_count_slots(job->hosts.entries[i]);

    TUTTI_AUTO_FREE uint64_t *hashes = tutti_require_memory(tutti_allocate(map->hosts.vertex_count, sizeof *hashes));
    for (int host = 0; host < map->hosts.vertex_count; host++)
        if (job->listed_host[host] >= 0) hashes[host] = slot_counts[job->listed_host[host]];
    for (int rank = 0; rank < map->rank_count; rank++) {
        const tutti_rank_placement *record = &map->ranks[rank];
        uint64_t *hash = &hashes[map->host_of[rank]];
        uint64_t fields[] = {*hash, record->segment, record->signature};
        *hash = XXH64(record->cpus, strlen(record->cpus), XXH64(fields, sizeof fields, 0));
    }

    int *classes = tutti_allocate_integers(layout->host_count);
    for (int rank = 0; rank < map->rank_count; rank++)
        classes[layout->host_of[rank]] = (int)(hashes[host_of[rank]] % TUTTI_HOST_CLASS_LIMIT);
    return classes;
}

static bool is_identity(const int *destination, int count)
{
    for (int i = 0; i < count; i++)
        if (destination[i] != i) return false;
    return true;
}

/* Whether hosts would move by rack if all were interchangeable. */
static bool has_scattered_racks(const tutti_layout *layout)
{
    TUTTI_AUTO_FREE int *one_class = tutti_allocate_integers(layout->host_count);
    TUTTI_AUTO_FREE int *destination = tutti_allocate_integers(layout->host_count);
    return !tutti_map_group_by_rack(layout, one_class, destination, nullptr) &&
           !is_identity(destination, layout->host_count);
}

/* Replaces the destinations, and returns true, if that gains clearly. */
static bool optimize_for_traffic(const tutti_layout *layout, const int *classes, const tutti_recording *traffic,
                                 int *destination)
{
    TUTTI_AUTO_FREE int *improved = tutti_allocate_integers(layout->host_count);
    memcpy(improved, destination, layout->host_count * sizeof *improved);

    tutti_bottleneck before, after;
    if (tutti_map_hosts(layout, classes, &traffic->graph, improved, &before, &after, nullptr)) return false;
    if (!tutti_map_is_worthwhile(before, after, traffic->seconds)) return false;
    memcpy(destination, improved, layout->host_count * sizeof *improved);
    return true;
}

/* Returns the job's host for each host of the layout, for free(). */
static int *find_job_hosts(const tutti_layout *layout, const int *layout_host_of)
{
    int *job_hosts = tutti_allocate_integers(layout->host_count);
    for (int rank = 0; rank < layout->rank_count; rank++) job_hosts[layout->host_of[rank]] = layout_host_of[rank];
    return job_hosts;
}

tutti_status tutti_order_hosts(const tutti_launch_job *job, const tutti_layout *layout, const tutti_recording *traffic,
                               tutti_host_order *order, tutti_error *error)
{
    TUTTI_AUTO_FREE int *classes = classify_hosts(job, layout, order->host_of);
    TUTTI_AUTO_FREE int *destination = tutti_allocate_integers(layout->host_count);
    tutti_status status = tutti_map_group_by_rack(layout, classes, destination, error);
    if (status) return status;

    bool follows_traffic = traffic && optimize_for_traffic(layout, classes, traffic, destination);
    if (!follows_traffic && is_identity(destination, layout->host_count) && has_scattered_racks(layout))
        return tutti_fail(error, TUTTI_INVALID,
                          "the hosts that would be exchanged differ in their ranks, slots, binding or GPUs");

    TUTTI_AUTO_FREE int *job_hosts = find_job_hosts(layout, order->host_of);
    for (int rank = 0; rank < layout->rank_count; rank++)
        order->host_of[rank] = job_hosts[destination[layout->host_of[rank]]];
    order->description = follows_traffic ? "by learned traffic" : "by rack";
    return TUTTI_OK;
}

tutti_status tutti_order_ranks(const tutti_layout *layout, const int *layout_host_of,
                               const tutti_traffic_graph *traffic, tutti_host_order *order, tutti_error *error)
{
    TUTTI_AUTO_FREE int *job_hosts = find_job_hosts(layout, layout_host_of);
    TUTTI_AUTO_FREE int *layout_hosts = tutti_allocate_integers(layout->host_count);
    for (int host = 0; host < layout->host_count; host++) layout_hosts[job_hosts[host]] = host;

    TUTTI_AUTO_FREE int *placement = tutti_allocate_integers(layout->rank_count);
    for (int rank = 0; rank < layout->rank_count; rank++) placement[rank] = layout_hosts[order->host_of[rank]];
    tutti_status status = tutti_map_improve((tutti_mapping){.graph = traffic, .slots = layout}, placement, error);
    if (status) return status;

    for (int rank = 0; rank < layout->rank_count; rank++) order->host_of[rank] = job_hosts[placement[rank]];
    order->description = "rank by rank, for the recorded traffic";
    return TUTTI_OK;
}
