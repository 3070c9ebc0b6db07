/* Mapping each rank's host to a vertex of a cluster. */
#include "topology/job_hosts.h"

#include <stdlib.h>
#include <string.h>

/* Returns whether `a` and `b` are equal up to their first dots. */
static bool has_same_short_name(const char *a, const char *b)
{
    size_t length = strcspn(a, ".");
    return strcspn(b, ".") == length && strncasecmp(a, b, length) == 0;
}

/* Returns Slurm's path through switches or blocks, or "". A position in a ring or torus has colons, and is no path. */
static const char *get_slurm_path(void)
{
    const char *path = getenv("SLURM_TOPOLOGY_ADDR");
    const char *pattern = getenv("SLURM_TOPOLOGY_ADDR_PATTERN");
    if (!path) return "";
    return strchr(pattern ? pattern : path, ':') ? "" : path;
}

void tutti_job_hosts_get_address(char address[TUTTI_ADDRESS_BYTES], const char *host_name)
{
    const char *slurm_name = getenv("SLURMD_NODENAME");
    tutti_name host = tutti_name_escape(*host_name ? host_name : "unnamed");
    tutti_name node = slurm_name && *slurm_name ? tutti_name_escape(slurm_name) : host;

    /* The path ends with the node's name, which may itself contain dots. */
    tutti_name path = tutti_name_escape(get_slurm_path());
    size_t switches_length = 0;
    for (char *dot = strchr(path.text, '.'); dot; dot = strchr(dot, '.')) {
        if (has_same_short_name(dot + 1, node.text)) switches_length = dot + 1 - path.text;
        *dot = ',';
    }

    bool has_node_name = !has_same_short_name(host.text, node.text);
    snprintf(address, TUTTI_ADDRESS_BYTES, "%.*s%s%s%s", (int)switches_length, path.text, host.text,
             has_node_name ? "=" : "", has_node_name ? node.text : "");
}

typedef struct {
    tutti_name host, node;
    bool has_switches;
} address_parts;

static address_parts split_address(const char *address)
{
    const char *last_comma = strrchr(address, ',');
    const char *host = last_comma ? last_comma + 1 : address;
    const char *equals_sign = strchr(host, '=');

    address_parts parts = {.has_switches = last_comma};
    snprintf(parts.host.text, sizeof parts.host.text, "%.*s", (int)strcspn(host, "="), host);
    const char *node = equals_sign ? equals_sign + 1 : parts.host.text;
    snprintf(parts.node.text, sizeof parts.node.text, "%.*s", TUTTI_MAX_NAME_BYTES, node);
    return parts;
}

static const char *get_next_address(const char *address)
{
    return address + strlen(address) + 1;
}

/* Returns whether host names and Slurm's node names correspond one to one. If not, Slurm's variables are unreliable:
 * an mpiexec may forward those of the first host to all ranks. */
static bool has_one_node_per_host(const char *addresses, int rank_count)
{
    tutti_cluster hosts = {}, nodes = {};
    bool is_one_to_one = true;
    const char *address = addresses;
    for (int rank = 0; is_one_to_one && rank < rank_count; rank++) {
        address_parts parts = split_address(address);
        if (!strchr(address, '=')) parts.node.text[strcspn(parts.node.text, ".")] = '\0';

        int host, node;
        is_one_to_one = !tutti_cluster_add(&hosts, parts.host.text, true, &host, nullptr) &&
                        !tutti_cluster_add(&nodes, parts.node.text, true, &node, nullptr) && host == node;
        address = get_next_address(address);
    }

    tutti_cluster_free(&hosts);
    tutti_cluster_free(&nodes);
    return is_one_to_one;
}

typedef struct {
    tutti_cluster site; /* from the cluster file, or else built from the names */
    bool has_cluster_file;
    int *vertex_of_rank;
    int rank_count;
    int name_count; /* so far; may exceed `rank_count` */
} mapping_state;

/* Maps the next rank to the host `name`. */
static tutti_status map_next_rank(void *context, const char *name, tutti_error *error)
{
    mapping_state *state = context;
    int rank = state->name_count++;
    if (rank >= state->rank_count) return TUTTI_OK;

    int *vertex = &state->vertex_of_rank[rank];
    if (state->has_cluster_file) return tutti_cluster_find_host(&state->site, name, vertex, error);
    return tutti_cluster_add(&state->site, name, true, vertex, error);
}

static tutti_status map_by_host_list(mapping_state *state, const char *host_list, tutti_error *error)
{
    tutti_status status = tutti_hostlist_expand(host_list, map_next_rank, state, error);
    if (status || state->name_count == state->rank_count) return status;
    return tutti_fail(error, TUTTI_INVALID, "TUTTI_HOSTS names %d hosts, but it needs one for each of %d ranks",
                      state->name_count, state->rank_count);
}

/* Adds the switches of `address` as the ancestors of `host`. A vertex keeps its first parent, which prevents cycles. */
static tutti_status add_ancestors(tutti_cluster *cluster, int host, const char *address, tutti_error *error)
{
    int parent = -1;
    for (const char *comma = strchr(address, ','); comma; comma = strchr(address, ',')) {
        tutti_name name;
        int length = snprintf(name.text, sizeof name.text, "%.*s", (int)(comma - address), address);
        address = comma + 1;
        if (length == 0) continue;

        int earlier_count = cluster->vertex_count;
        int vertex;
        tutti_status status = tutti_cluster_add(cluster, name.text, false, &vertex, error);
        if (status) return status;

        if (vertex == earlier_count) cluster->vertices[vertex].parent = parent;
        parent = vertex;
    }

    if (cluster->vertices[host].parent < 0) cluster->vertices[host].parent = parent;
    return TUTTI_OK;
}

/* Slurm's switches are used only if there is no cluster file, and every address has them. */
static tutti_status map_by_addresses(mapping_state *state, const char *addresses, tutti_error *error)
{
    bool has_valid_variables = has_one_node_per_host(addresses, state->rank_count);
    bool uses_slurm_switches = !state->has_cluster_file && has_valid_variables;
    const char *address = addresses;
    for (int rank = 0; rank < state->rank_count; rank++) {
        address_parts parts = split_address(address);
        uses_slurm_switches &= parts.has_switches;

        int vertex;
        bool uses_node_name = state->has_cluster_file && has_valid_variables &&
                              !tutti_cluster_find_host(&state->site, parts.node.text, &vertex, nullptr);
        tutti_status status = map_next_rank(state, uses_node_name ? parts.node.text : parts.host.text, error);
        if (status == TUTTI_INVALID && state->has_cluster_file) return TUTTI_LIMIT; /* a valid file of other hosts */
        if (status) return status;
        address = get_next_address(address);
    }
    if (!uses_slurm_switches) return TUTTI_OK;

    address = addresses;
    for (int rank = 0; rank < state->rank_count; rank++) {
        tutti_status status = add_ancestors(&state->site, state->vertex_of_rank[rank], address, error);
        if (status) return status;
        address = get_next_address(address);
    }
    return TUTTI_OK;
}

tutti_status tutti_job_hosts_build_cluster(tutti_cluster *cluster, int *vertex_of_rank, int rank_count,
                                           const char *addresses, const tutti_settings *settings, tutti_error *error)
{
    mapping_state state = {
        .has_cluster_file = settings->cluster, .vertex_of_rank = vertex_of_rank, .rank_count = rank_count};
    tutti_status status = settings->cluster ? tutti_cluster_read(&state.site, settings->cluster, error) : TUTTI_OK;
    if (status) return status;

    if (settings->hosts)
        status = map_by_host_list(&state, settings->hosts, error);
    else
        status = map_by_addresses(&state, addresses, error);
    if (!status) status = tutti_cluster_restrict(cluster, &state.site, vertex_of_rank, rank_count, error);

    tutti_cluster_free(&state.site);
    return status;
}

int tutti_job_hosts_count(const int *vertex_of_rank, int rank_count)
{
    int host_count = 0;
    for (int rank = 0; rank < rank_count; rank++) host_count = MAX(host_count, vertex_of_rank[rank] + 1);
    return host_count;
}

static bool is_in_subtree(const tutti_cluster *cluster, int vertex, int subtree_root)
{
    while (vertex >= 0 && vertex != subtree_root) vertex = cluster->vertices[vertex].parent;
    return vertex >= 0;
}

static bool has_host_outside(const tutti_cluster *cluster, int subtree_root)
{
    for (int vertex = 0; vertex < cluster->vertex_count; vertex++)
        if (cluster->vertices[vertex].is_host && !is_in_subtree(cluster, vertex, subtree_root)) return true;
    return false;
}

bool tutti_job_hosts_has_unknown_rates(const tutti_cluster *cluster)
{
    for (int vertex = 0; vertex < cluster->vertex_count; vertex++)
        if (cluster->vertices[vertex].link.rate == 0 && has_host_outside(cluster, vertex)) return true;
    return false;
}
