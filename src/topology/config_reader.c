/* Building a cluster from the statements of its file: Slurm's topology.conf, with additional keys for the links. */
#include "topology/cluster.h"
#include "topology/config_parser.h"
#include "topology/hostlist.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

constexpr int MAX_DEPTH = 64;

/* To Slurm, s0 and S0 are two switches. Here they are two only if the file gives children to both. Any other spelling
 * stands for the one with children, or else for the first one. */
typedef struct {
    const char *name;
    bool is_ambiguous; /* several declared switches differ from each other only in case */
} canonical_name;

typedef struct {
    tutti_cluster *cluster;
    tutti_cluster declared_switches; /* under their exact names */
    void *canonical_names;           /* a tsearch() tree that ignores case */

    const tutti_statement *statement; /* the current one */
    int subject;                      /* the vertex of its current subject */
    bool children_are_hosts;          /* in the list that is being expanded */
} reader_state;

static int compare_ignoring_case(const void *left, const void *right)
{
    return strcasecmp(((const canonical_name *)left)->name, ((const canonical_name *)right)->name);
}

static canonical_name *find_canonical_name(reader_state *state, const char *name)
{
    canonical_name **found = tfind(&(canonical_name){.name = name}, &state->canonical_names, compare_ignoring_case);
    return found ? *found : nullptr;
}

static tutti_status declare_switch(void *context, const char *name, tutti_error *error)
{
    reader_state *state = context;
    int vertex;
    tutti_status status = tutti_cluster_add(&state->declared_switches, name, false, &vertex, error);
    if (status) return status;

    canonical_name *existing = find_canonical_name(state, name);
    if (existing) {
        existing->is_ambiguous |= strcmp(existing->name, name) != 0;
        return TUTTI_OK;
    }

    canonical_name *entry = malloc(sizeof *entry);
    if (!entry) return tutti_fail_memory(error);
    *entry = (canonical_name){.name = state->declared_switches.vertices[vertex].name};
    if (tsearch(entry, &state->canonical_names, compare_ignoring_case)) return TUTTI_OK;

    free(entry);
    return tutti_fail_memory(error);
}

/* Replaces `*name` by the spelling of the switch that it stands for, and declares it if there is none. */
static tutti_status resolve_switch_name(reader_state *state, const char **name, tutti_error *error)
{
    if (tutti_cluster_find(&state->declared_switches, *name, false) >= 0) return TUTTI_OK;

    const canonical_name *canonical = find_canonical_name(state, *name);
    if (!canonical) return declare_switch(state, *name, error);
    if (canonical->is_ambiguous)
        return tutti_fail(error, TUTTI_INVALID, "switch '%s' could be '%s' or another that differs only in case", *name,
                          canonical->name);

    *name = canonical->name;
    return TUTTI_OK;
}

static tutti_status add_vertex(reader_state *state, const char *name, bool is_host, int *vertex, tutti_error *error)
{
    tutti_status status = is_host ? TUTTI_OK : resolve_switch_name(state, &name, error);
    if (status) return status;
    return tutti_cluster_add(state->cluster, name, is_host, vertex, error);
}

/* A vertex that several switches list, as in a fat tree, stays a child of the first. */
static tutti_status add_child(void *context, const char *name, tutti_error *error)
{
    reader_state *state = context;
    int child;
    tutti_status status = add_vertex(state, name, state->children_are_hosts, &child, error);
    if (status) return status;

    tutti_vertex *vertices = state->cluster->vertices;
    int depth = 0;
    for (int ancestor = state->subject; ancestor >= 0; ancestor = vertices[ancestor].parent) {
        if (ancestor == child) return tutti_fail(error, TUTTI_INVALID, "switch '%s' would be its own ancestor", name);
        depth++;
        if (depth > MAX_DEPTH) return tutti_fail(error, TUTTI_LIMIT, "more than %d levels of switches", MAX_DEPTH);
    }

    if (vertices[child].parent < 0) vertices[child].parent = state->subject;
    return TUTTI_OK;
}

static tutti_status add_children(reader_state *state, const char *list, bool are_hosts, tutti_error *error)
{
    if (!list) return TUTTI_OK;
    state->children_are_hosts = are_hosts;
    return tutti_hostlist_expand(list, add_child, state, error);
}

static tutti_status add_subject(void *context, const char *name, tutti_error *error)
{
    reader_state *state = context;
    const tutti_statement *statement = state->statement;
    tutti_status status = add_vertex(state, name, statement->describes_hosts, &state->subject, error);
    if (status) return status;

    tutti_statement_apply(statement, &state->cluster->vertices[state->subject].link);
    status = add_children(state, statement->switches, false, error);
    if (!status) status = add_children(state, statement->nodes, true, error);
    return status;
}

static tutti_status visit_subjects(reader_state *state, const tutti_statement *statement, tutti_name_visitor *visit,
                                   tutti_error *error)
{
    state->statement = statement;
    tutti_status status = tutti_hostlist_expand(statement->subjects, visit, state, error);
    if (status) tutti_error_set(error, "%s:%d: %s", statement->origin, statement->line_number, error->message);
    return status;
}

/* The first pass declares the switches that have children, and the second adds all vertices. */
static tutti_status build_cluster(tutti_cluster *cluster, const tutti_statements *list, tutti_error *error)
{
    reader_state state = {.cluster = cluster};
    tutti_status status = TUTTI_OK;
    for (size_t i = 0; !status && i < list->count; i++) {
        const tutti_statement *statement = &list->items[i];
        if (statement->switches || statement->nodes) status = visit_subjects(&state, statement, declare_switch, error);
    }
    for (size_t i = 0; !status && i < list->count; i++)
        status = visit_subjects(&state, &list->items[i], add_subject, error);

    tdestroy(state.canonical_names, free);
    tutti_cluster_free(&state.declared_switches);
    return status;
}

static bool is_too_deep(const tutti_cluster *cluster, int vertex)
{
    int level_count = 0;
    for (; vertex >= 0 && level_count <= MAX_DEPTH; vertex = cluster->vertices[vertex].parent) level_count++;
    return level_count > MAX_DEPTH;
}

static tutti_status validate_cluster(const tutti_cluster *cluster, const char *origin, tutti_error *error)
{
    bool has_host = false;
    for (int vertex = 0; vertex < cluster->vertex_count; vertex++) {
        if (is_too_deep(cluster, vertex))
            return tutti_fail(error, TUTTI_LIMIT, "%s has more than %d levels", origin, MAX_DEPTH);
        has_host |= cluster->vertices[vertex].is_host;
    }
    return has_host ? TUTTI_OK : tutti_fail(error, TUTTI_INVALID, "%s names no hosts", origin);
}

/* Reads `text`, or the file `origin` if `text` is null. */
static tutti_status read_cluster(tutti_cluster *cluster, const char *text, size_t bytes, const char *origin,
                                 tutti_error *error)
{
    tutti_statements list = {};
    tutti_error cause; /* `error` may be null, and these functions extend each other's messages */
    tutti_status status = tutti_statements_read(&list, text, bytes, origin, &cause);
    if (!status) status = build_cluster(cluster, &list, &cause);
    if (!status) status = validate_cluster(cluster, origin, &cause);
    tutti_statements_free(&list);
    if (!status) return TUTTI_OK;

    tutti_cluster_free(cluster);
    return tutti_fail(error, status, "%s", cause.message);
}

tutti_status tutti_cluster_read(tutti_cluster *cluster, const char *path, tutti_error *error)
{
    return read_cluster(cluster, nullptr, 0, path, error);
}

tutti_status tutti_cluster_parse(tutti_cluster *cluster, const char *text, size_t bytes, const char *origin,
                                 tutti_error *error)
{
    return read_cluster(cluster, text, bytes, origin, error);
}
