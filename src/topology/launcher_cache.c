/* Storing measured clusters for the launcher, merged into one entry of the file cache. */
#include "topology/launcher_cache.h"

#include "topology/file_cache.h"
#include "topology/hostlist.h"
#include "topology/measurement_cache.h"

#include <stdlib.h>

static const char CACHE_KIND[] = "network";

static tutti_status add_host(void *cluster, const char *name, tutti_error *error)
{
    int vertex;
    return tutti_cluster_add(cluster, name, true, &vertex, error);
}

/* Makes a host of each name in `list`. Leaves `aliases` empty unless there are `host_count` different names. */
static void parse_aliases(tutti_cluster *aliases, const char *list, int host_count)
{
    if (!list) return;
    tutti_status status = tutti_hostlist_expand(list, add_host, aliases, nullptr);
    if (status || aliases->vertex_count != host_count) tutti_cluster_free(aliases);
}

/* Matches by name if every host's name is among the aliases, because a launcher may reorder the hosts. Otherwise
 * matches by position. */
static void match_aliases(const tutti_cluster *part, const tutti_cluster *aliases, int *alias_of_host)
{
    int host_count = aliases->vertex_count;
    bool matches_by_name = true;
    for (int host = 0; matches_by_name && host < host_count; host++)
        matches_by_name = !tutti_cluster_find_host(aliases, part->vertices[host].name, &alias_of_host[host], nullptr);
    if (matches_by_name) return;

    for (int host = 0; host < host_count; host++) alias_of_host[host] = host;
}

static tutti_status copy_with_aliases(tutti_cluster *copy, const tutti_cluster *part, const tutti_cluster *aliases,
                                      const int *alias_of_host, tutti_error *error)
{
    for (int i = 0; i < part->vertex_count; i++) {
        const tutti_vertex *vertex = &part->vertices[i];
        const char *name = i < aliases->vertex_count ? aliases->vertices[alias_of_host[i]].name : vertex->name;
        int added;
        tutti_status status = tutti_cluster_add(copy, name, vertex->is_host, &added, error);
        if (status) return status;
        if (added != i) return tutti_fail(error, TUTTI_INVALID, "two hosts have the alias '%s'", name);

        copy->vertices[i].parent = vertex->parent;
        copy->vertices[i].link = vertex->link;
    }
    return TUTTI_OK;
}

tutti_status tutti_launcher_cache_extract(tutti_cluster *copy, const tutti_cluster *job, int host_count,
                                          const char *aliases, tutti_error *error)
{
    int *alias_of_host = tutti_allocate(host_count, sizeof *alias_of_host);
    if (!alias_of_host) return tutti_fail_memory(error);

    tutti_cluster part = {}, alias_hosts = {};
    parse_aliases(&alias_hosts, aliases, host_count);
    tutti_status status = tutti_cluster_restrict(&part, job, nullptr, host_count, error);
    if (!status) {
        match_aliases(&part, &alias_hosts, alias_of_host);
        status = copy_with_aliases(copy, &part, &alias_hosts, alias_of_host, error);
    }
    if (!status) status = tutti_cluster_join_roots(copy, error); /* merging into the cache needs a single root */
    if (status) tutti_cluster_free(copy);

    tutti_cluster_free(&part);
    tutti_cluster_free(&alias_hosts);
    free(alias_of_host);
    return status;
}

void tutti_launcher_cache_load(tutti_cluster *cluster)
{
    tutti_file_cache_load_cluster(CACHE_KIND, 0, cluster);
}

void tutti_launcher_cache_save(const tutti_cluster *job, int host_count, const char *aliases)
{
    tutti_cluster copy = {}, cache = {};
    tutti_launcher_cache_load(&cache);

    tutti_status status = tutti_launcher_cache_extract(&copy, job, host_count, aliases, nullptr);
    if (!status) status = tutti_measurement_cache_merge_tree(&cache, &copy, host_count, nullptr);
    if (!status) tutti_file_cache_save_cluster(CACHE_KIND, 0, &cache);

    tutti_cluster_free(&copy);
    tutti_cluster_free(&cache);
}
