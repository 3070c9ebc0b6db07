/* Extracting jobs' clusters from the measurement cache, and merging them into it. */
#include "topology/measurement_cache.h"

#include <stdlib.h>

bool tutti_measurement_cache_extract(const tutti_cluster *cache, const tutti_cluster *job, int host_count,
                                     tutti_cluster *part)
{
    int *vertices = tutti_allocate(host_count, sizeof *vertices);
    if (!vertices) return false;

    bool has_all_hosts = true;
    for (int host = 0; has_all_hosts && host < host_count; host++) {
        vertices[host] = tutti_cluster_find(cache, job->vertices[host].name, true);
        has_all_hosts = vertices[host] >= 0;
    }

    bool is_extracted = has_all_hosts && !tutti_cluster_restrict(part, cache, vertices, host_count, nullptr);
    free(vertices);
    return is_extracted;
}

tutti_status tutti_measurement_cache_merge_links(tutti_cluster *cache, const tutti_cluster *job, tutti_error *error)
{
    for (int i = 0; i < job->vertex_count; i++) {
        const tutti_vertex *vertex = &job->vertices[i];
        int entry;
        tutti_status status = tutti_cluster_add(cache, vertex->name, vertex->is_host, &entry, error);
        if (status) return status;
        if (vertex->link.rate > 0) cache->vertices[entry].link = vertex->link;
    }
    return TUTTI_OK;
}

/* The job's hosts in the subtree of one vertex of the cache. */
typedef struct {
    int host_count;
    int nearest_host; /* the one that is the fewest links away, as a vertex of the job */
    int nearest_distance;
} subtree_overlap;

/* Fills `overlaps`, by vertex of `cache`. Returns the lowest common ancestor of the job's cached hosts, or -1. */
static int find_overlaps(const tutti_cluster *cache, const tutti_cluster *job, int host_count,
                         subtree_overlap *overlaps)
{
    int cached_host_count = 0;
    int ancestor = -1;
    for (int host = 0; host < host_count; host++) {
        int vertex = tutti_cluster_find(cache, job->vertices[host].name, true);
        if (vertex < 0) continue;
        cached_host_count++;
        ancestor = cache->vertices[vertex].parent;

        for (int distance = 0; vertex >= 0; distance++) {
            subtree_overlap *overlap = &overlaps[vertex];
            if (overlap->host_count == 0 || distance < overlap->nearest_distance) {
                overlap->nearest_host = host;
                overlap->nearest_distance = distance;
            }
            overlap->host_count++;
            vertex = cache->vertices[vertex].parent;
        }
    }

    while (ancestor >= 0 && overlaps[ancestor].host_count < cached_host_count)
        ancestor = cache->vertices[ancestor].parent;
    return ancestor;
}

/* Copies the tree `job` into `cache`, with new switches. Its root is identified with `ancestor`, unless that is -1.
 * Sets `copies`, by vertex of `job`. */
static tutti_status copy_tree(tutti_cluster *cache, const tutti_cluster *job, int ancestor, int *copies,
                              tutti_error *error)
{
    for (int i = 0; i < job->vertex_count; i++) {
        const tutti_vertex *vertex = &job->vertices[i];
        if (vertex->parent < 0 && ancestor >= 0) {
            copies[i] = ancestor;
            continue;
        }

        tutti_status status = vertex->is_host ? tutti_cluster_add(cache, vertex->name, true, &copies[i], error)
                                              : tutti_cluster_add_switch(cache, -1, &copies[i], error);
        if (status) return status;
        cache->vertices[copies[i]].link = vertex->link;
    }

    for (int i = 0; i < job->vertex_count; i++) {
        int parent = job->vertices[i].parent;
        if (parent >= 0) cache->vertices[copies[i]].parent = copies[parent];
    }
    return TUTTI_OK;
}

/* The job's tree replaces the old switches between its hosts and `ancestor`. Each of their children that has none of
 * those hosts becomes a sibling of the host that was nearest to it. */
static void reattach_other_subtrees(tutti_cluster *cache, int old_vertex_count, const subtree_overlap *overlaps,
                                    int ancestor, const int *copies)
{
    for (int vertex = 0; vertex < old_vertex_count; vertex++) {
        int parent = cache->vertices[vertex].parent;
        if (overlaps[vertex].host_count > 0 || parent < 0 || overlaps[parent].host_count == 0) continue;

        bool is_parent_replaced = ancestor < 0 || overlaps[parent].host_count < overlaps[ancestor].host_count;
        int nearest_host = copies[overlaps[parent].nearest_host];
        if (is_parent_replaced) cache->vertices[vertex].parent = cache->vertices[nearest_host].parent;
    }
}

/* `scratch` has an element for each vertex of `cache`. */
static tutti_status remove_empty_switches(tutti_cluster *cache, int *scratch, tutti_error *error)
{
    int host_count = 0;
    for (int vertex = 0; vertex < cache->vertex_count; vertex++)
        if (cache->vertices[vertex].is_host) scratch[host_count++] = vertex;

    tutti_cluster pruned = {};
    tutti_status status = tutti_cluster_restrict(&pruned, cache, scratch, host_count, error);
    tutti_cluster_free(cache);
    *cache = pruned;
    return status;
}

tutti_status tutti_measurement_cache_merge_tree(tutti_cluster *cache, const tutti_cluster *job, int host_count,
                                                tutti_error *error)
{
    int old_vertex_count = cache->vertex_count;
    int *copies = tutti_allocate((size_t)old_vertex_count + job->vertex_count, sizeof *copies);
    subtree_overlap *overlaps = tutti_allocate(old_vertex_count, sizeof *overlaps);
    tutti_status status = copies && overlaps ? TUTTI_OK : tutti_fail_memory(error);
    if (!status) {
        int ancestor = find_overlaps(cache, job, host_count, overlaps);
        status = copy_tree(cache, job, ancestor, copies, error);
        if (!status) reattach_other_subtrees(cache, old_vertex_count, overlaps, ancestor, copies);
    }
    if (!status) status = remove_empty_switches(cache, copies, error);

    free(copies);
    free(overlaps);
    return status;
}
