/* Gathering the traffic on rank 0, and saving it for the next launch. */
#include "profile/traffic_summary.h"

#include "profile/format.h"
#include "profile/record.h"
#include "topology/file_cache.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

constexpr int MAX_TOTAL_FLOWS = 1 << 18;
constexpr int MIN_FLOWS_PER_RANK = 64;

static int compare_bytes_descending(const void *left, const void *right)
{
    const tutti_flow *a = left, *b = right;
    if (a->bytes != b->bytes) return a->bytes < b->bytes ? 1 : -1;
    return a->to - b->to;
}

/* Returns the number of flows that remain, which is at most `max_count`. */
static int trim_flows(tutti_flow *flows, int count, int max_count)
{
    if (count <= max_count) return count;

    qsort(flows, count, sizeof *flows, compare_bytes_descending);
    double uniform_bytes = flows[max_count].bytes;
    int retained_count = 0;
    while (flows[retained_count].bytes > uniform_bytes) {
        flows[retained_count].bytes -= uniform_bytes;
        retained_count++;
    }
    return retained_count;
}

tutti_traffic_summary tutti_traffic_summary_gather(const tutti_context *world, MPI_Comm comm, double extra_bytes)
{
    int count = 0;
    tutti_flow *local_flows = tutti_record_get_flows(world, extra_bytes, &count);
    if (local_flows)
        count = trim_flows(local_flows, count, MAX(MIN_FLOWS_PER_RANK, MAX_TOTAL_FLOWS / world->rank_count));

    tutti_traffic_summary summary = {};
    summary.flows = tutti_flows_gather(comm, local_flows, count, &summary.count);
    free(local_flows);
    return summary;
}

static void save_under_each_key(const tutti_context *world, const char *text)
{
    for (const char *key = world->settings.learn; *key; key += strspn(key, ",")) {
        uint64_t launch_key = strtoull(key, nullptr, 16);
        tutti_file_cache_save(TUTTI_TRAFFIC_KIND, tutti_traffic_compute_key(launch_key, world->rank_count), text);
        key += strcspn(key, ",");
    }
}

static void write_summary(const tutti_context *world, tutti_traffic_summary summary, double run_seconds, FILE *out)
{
    double total_bytes = 0;
    for (size_t i = 0; i < summary.count; i++) total_bytes += summary.flows[i].bytes;
    tutti_record_write_header(world, (uint64_t)total_bytes, out);

    /* The program's locale may have a decimal comma. */
    fprintf(out, "%% " TUTTI_TRAFFIC_SECONDS " %.0fe-6\n", run_seconds * 1e6);
    fprintf(out, "%d %d %zu\n", world->rank_count, world->rank_count, summary.count);
    for (const tutti_flow *flow = summary.flows; flow < summary.flows + summary.count; flow++)
        fprintf(out, "%d %d %.0f\n", flow->from + 1, flow->to + 1, flow->bytes);
}

static void save_summary(const tutti_context *world, tutti_traffic_summary summary, double run_seconds)
{
    char *text = nullptr;
    size_t text_bytes;
    FILE *out = open_memstream(&text, &text_bytes);
    if (!out) return;

    write_summary(world, summary, run_seconds, out);
    bool is_complete = !ferror(out);
    if (fclose(out)) is_complete = false;

    if (is_complete) save_under_each_key(world, text);
    free(text);
}

/* Returns the bytes that an uplink of the job could carry during the delay that two of them add to a message. */
static double compute_delay_bytes(const tutti_context *world)
{
    const tutti_vertex *vertices = world->cluster.vertices;
    double max_bytes = 0;
    for (int rank = 0; rank < world->rank_count; rank++)
        for (int vertex = vertices[world->vertex_of_rank[rank]].parent; vertex >= 0; vertex = vertices[vertex].parent)
            max_bytes = MAX(max_bytes, 2 * vertices[vertex].link.latency * vertices[vertex].link.rate);
    return round(max_bytes);
}

void tutti_traffic_summary_save(const tutti_context *world, MPI_Comm comm, double run_seconds)
{
    tutti_traffic_summary summary = tutti_traffic_summary_gather(world, comm, compute_delay_bytes(world));
    if (summary.flows) save_summary(world, summary, run_seconds);
    free(summary.flows);
}
