/* Adding and copying a cluster's vertices, and finding them by name. */
#include "topology/cluster.h"

#include "topology/hostlist.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

/* An element of a cluster's `names`. */
typedef struct {
    const char *name; /* points to `storage`, except in a search key */
    bool is_host;
    int vertex;
    char storage[];
} name_entry;

static int compare_entries(const void *left, const void *right)
{
    const name_entry *a = left, *b = right;
    if (a->is_host != b->is_host) return a->is_host - b->is_host;
    return a->is_host ? strcasecmp(a->name, b->name) : strcmp(a->name, b->name);
}

int tutti_cluster_find(const tutti_cluster *cluster, const char *name, bool is_host)
{
    name_entry key = {.name = name, .is_host = is_host};
    name_entry **found = tfind(&key, &cluster->names, compare_entries);
    return found ? (*found)->vertex : -1;
}

void tutti_cluster_free(tutti_cluster *cluster)
{
    tdestroy(cluster->names, free);
    free(cluster->vertices);
    *cluster = (tutti_cluster){};
}

/* Enters `name` for the next vertex. Returns the cluster's copy of it, or null if allocation fails. */
static const char *insert_name(tutti_cluster *cluster, const char *name, bool is_host)
{
    size_t name_bytes = strlen(name) + 1;
    name_entry *entry = malloc(sizeof *entry + name_bytes);
    if (!entry) return nullptr;

    *entry = (name_entry){.is_host = is_host, .vertex = cluster->vertex_count};
    entry->name = memcpy(entry->storage, name, name_bytes);
    if (tsearch(entry, &cluster->names, compare_entries)) return entry->name;

    free(entry);
    return nullptr;
}

tutti_status tutti_cluster_add(tutti_cluster *cluster, const char *name, bool is_host, int *vertex, tutti_error *error)
{
    *vertex = tutti_cluster_find(cluster, name, is_host);
    if (*vertex >= 0) return TUTTI_OK;

    if (cluster->vertex_count == TUTTI_MAX_NAMES)
        return tutti_fail(error, TUTTI_LIMIT, "more than %d hosts and switches", TUTTI_MAX_NAMES);
    if (!tutti_reserve(&cluster->vertices, &cluster->capacity, cluster->vertex_count + 1, sizeof *cluster->vertices))
        return tutti_fail_memory(error);
    const char *stored_name = insert_name(cluster, name, is_host);
    if (!stored_name) return tutti_fail_memory(error);

    *vertex = cluster->vertex_count++;
    cluster->vertices[*vertex] = (tutti_vertex){.name = stored_name, .parent = -1, .is_host = is_host};
    return TUTTI_OK;
}

/* Sets `*vertex` to the host whose name is `short_name` plus a domain, or to -1. Fails if there are several. */
static tutti_status find_qualified_host(const tutti_cluster *cluster, const char *short_name, int *vertex,
                                        tutti_error *error)
{
    size_t length = strlen(short_name);
    *vertex = -1;
    for (int i = 0; i < cluster->vertex_count; i++) {
        const tutti_vertex *host = &cluster->vertices[i];
        bool matches = host->is_host && strncasecmp(host->name, short_name, length) == 0 && host->name[length] == '.';
        if (!matches) continue;

        if (*vertex >= 0)
            return tutti_fail(error, TUTTI_INVALID, "host '%s' could be '%s' or '%s' in the cluster file", short_name,
                              cluster->vertices[*vertex].name, host->name);
        *vertex = i;
    }
    return TUTTI_OK;
}

tutti_status tutti_cluster_find_host(const tutti_cluster *cluster, const char *name, int *vertex, tutti_error *error)
{
    char short_name[TUTTI_MAX_NAME_BYTES + 1];
    size_t short_length = strcspn(name, ".");
    snprintf(short_name, sizeof short_name, "%.*s", (int)short_length, name);

    *vertex = tutti_cluster_find(cluster, name, true);
    if (*vertex < 0) *vertex = tutti_cluster_find(cluster, short_name, true);

    bool has_domain = name[short_length] != '\0';
    if (*vertex < 0 && !has_domain) {
        tutti_status status = find_qualified_host(cluster, name, vertex, error);
        if (status) return status;
    }
    if (*vertex >= 0) return TUTTI_OK;
    return tutti_fail(error, TUTTI_INVALID, "host '%s' is not in the cluster file; add it to a Nodes= list", name);
}

tutti_status tutti_cluster_add_switch(tutti_cluster *cluster, int parent, int *vertex, tutti_error *error)
{
    char name[32];
    do {
        snprintf(name, sizeof name, "s%d", cluster->next_switch_number);
        cluster->next_switch_number++;
    } while (tutti_cluster_find(cluster, name, false) >= 0);

    tutti_status status = tutti_cluster_add(cluster, name, false, vertex, error);
    if (!status) cluster->vertices[*vertex].parent = parent;
    return status;
}

tutti_status tutti_cluster_join_roots(tutti_cluster *cluster, tutti_error *error)
{
    int root_count = 0;
    for (int vertex = 0; vertex < cluster->vertex_count; vertex++) root_count += cluster->vertices[vertex].parent < 0;
    if (root_count <= 1) return TUTTI_OK;

    int root;
    tutti_status status = tutti_cluster_add_switch(cluster, -1, &root, error);
    if (status) return status;

    for (int vertex = 0; vertex < root; vertex++)
        if (cluster->vertices[vertex].parent < 0) cluster->vertices[vertex].parent = root;
    return TUTTI_OK;
}

/* Copies the name and link of `vertex`, but not its parent. */
static tutti_status copy_vertex(tutti_cluster *destination, const tutti_vertex *vertex, int *copy, tutti_error *error)
{
    tutti_status status = tutti_cluster_add(destination, vertex->name, vertex->is_host, copy, error);
    if (!status) destination->vertices[*copy].link = vertex->link;
    return status;
}

tutti_status tutti_cluster_restrict(tutti_cluster *part, const tutti_cluster *whole, int *hosts, int host_count,
                                    tutti_error *error)
{
    tutti_status status = TUTTI_OK;
    for (int i = 0; !status && i < host_count; i++) {
        int copy;
        status = copy_vertex(part, &whole->vertices[hosts ? hosts[i] : i], &copy, error);
        if (hosts) hosts[i] = copy;
    }

    /* This loop also visits the switches that it appends. */
    for (int vertex = 0; !status && vertex < part->vertex_count; vertex++) {
        int original = tutti_cluster_find(whole, part->vertices[vertex].name, part->vertices[vertex].is_host);
        int original_parent = whole->vertices[original].parent;
        if (original_parent < 0) continue;

        int parent;
        status = copy_vertex(part, &whole->vertices[original_parent], &parent, error);
        part->vertices[vertex].parent = parent;
    }

    if (status) tutti_cluster_free(part);
    return status;
}

static void overlay_link(tutti_link *link, const tutti_link *source)
{
    if (source->rate > 0) link->rate = source->rate;
    if (source->flow_rate > 0) link->flow_rate = source->flow_rate;
    if (source->copy_rate > 0) link->copy_rate = source->copy_rate;
    if (source->memory_rate > 0) link->memory_rate = source->memory_rate;
    if (source->latency > 0) link->latency = source->latency;
    if (source->buffer > 0) link->buffer = source->buffer;
    if (source->overhead > 0) link->overhead = source->overhead;
}

void tutti_cluster_overlay(tutti_cluster *cluster, const tutti_cluster *source)
{
    for (int i = 0; i < cluster->vertex_count; i++) {
        tutti_vertex *vertex = &cluster->vertices[i];
        int match = tutti_cluster_find(source, vertex->name, vertex->is_host);
        if (match >= 0) overlay_link(&vertex->link, &source->vertices[match].link);
    }
}
