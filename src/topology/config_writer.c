/* Writing cluster files: a line for each switch, then a line for each set of hosts with equal links. */
#include "topology/cluster.h"
#include "topology/hostlist.h"
#include "util/units.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    FILE *stream;
    int vertex_count;
    const tutti_vertex **sorted; /* all vertices */
    const char **names;          /* scratch space for one host list */
} writer_state;

/* Orders by descending rate, then by the other parameters. */
static int compare_links(const tutti_link *a, const tutti_link *b)
{
    const double differences[] = {b->rate - a->rate,
                                  a->latency - b->latency,
                                  a->buffer - b->buffer,
                                  a->overhead - b->overhead,
                                  a->flow_rate - b->flow_rate,
                                  a->copy_rate - b->copy_rate,
                                  a->memory_rate - b->memory_rate};
    for (int i = 0; i < TUTTI_COUNT(differences); i++)
        if (differences[i] != 0) return differences[i] < 0 ? -1 : 1;
    return 0;
}

/* Orders by parent, then switches before hosts, then by name. */
static int compare_by_parent(const void *left, const void *right)
{
    const tutti_vertex *a = *(const tutti_vertex *const *)left, *b = *(const tutti_vertex *const *)right;
    if (a->parent != b->parent) return a->parent - b->parent;
    if (a->is_host != b->is_host) return a->is_host - b->is_host;
    return strverscmp(a->name, b->name);
}

/* Orders hosts before switches, then by link, then by name. */
static int compare_by_link(const void *left, const void *right)
{
    const tutti_vertex *a = *(const tutti_vertex *const *)left, *b = *(const tutti_vertex *const *)right;
    if (a->is_host != b->is_host) return b->is_host - a->is_host;
    int link_order = compare_links(&a->link, &b->link);
    return link_order ? link_order : strverscmp(a->name, b->name);
}

static void write_parameter(FILE *stream, const char *key, double value, tutti_dimension dimension)
{
    if (value > 0) fprintf(stream, " %s=%s", key, tutti_quantity_format(value, dimension).text);
}

/* Writes the known parameters of `link`, and ends the line. */
static void write_link(FILE *stream, const tutti_link *link)
{
    write_parameter(stream, "Rate", link->rate, TUTTI_RATE);
    write_parameter(stream, "FlowRate", link->flow_rate, TUTTI_RATE);
    write_parameter(stream, "Latency", link->latency, TUTTI_SECONDS);
    write_parameter(stream, "Buffer", link->buffer, TUTTI_BYTES);
    write_parameter(stream, "Overhead", link->overhead, TUTTI_SECONDS);
    write_parameter(stream, "CopyRate", link->copy_rate, TUTTI_RATE);
    write_parameter(stream, "MemoryRate", link->memory_rate, TUTTI_RATE);
    fputc('\n', stream);
}

/* Lists the hosts or switches below `parent`, which start at `sorted[first]`. Returns the index after the last one. */
static int write_children(writer_state *state, int first, int parent, bool are_hosts)
{
    int end = first;
    for (; end < state->vertex_count; end++) {
        const tutti_vertex *child = state->sorted[end];
        if (child->parent != parent || child->is_host != are_hosts) break;
        state->names[end - first] = child->name;
    }

    if (end > first) fputs(are_hosts ? " Nodes=" : " Switches=", state->stream);
    tutti_hostlist_write(state->stream, state->names, end - first);
    return end;
}

static void write_switches(writer_state *state, const tutti_vertex *vertices)
{
    qsort(state->sorted, state->vertex_count, sizeof *state->sorted, compare_by_parent);

    int next_child = 0;
    for (int vertex = 0; vertex < state->vertex_count; vertex++) {
        if (vertices[vertex].is_host) continue;
        while (next_child < state->vertex_count && state->sorted[next_child]->parent < vertex) next_child++;

        fprintf(state->stream, "SwitchName=%s", tutti_name_escape(vertices[vertex].name).text);
        next_child = write_children(state, next_child, vertex, false);
        next_child = write_children(state, next_child, vertex, true);
        write_link(state->stream, &vertices[vertex].link);
    }
}

static void write_hosts(writer_state *state)
{
    const tutti_vertex **sorted = state->sorted;
    qsort(sorted, state->vertex_count, sizeof *sorted, compare_by_link);

    int first = 0;
    while (first < state->vertex_count && sorted[first]->is_host) {
        const tutti_link *link = &sorted[first]->link;
        int end = first;
        for (; end < state->vertex_count; end++) {
            if (!sorted[end]->is_host || compare_links(link, &sorted[end]->link) != 0) break;
            state->names[end - first] = sorted[end]->name;
        }

        fputs("NodeName=", state->stream);
        tutti_hostlist_write(state->stream, state->names, end - first);
        write_link(state->stream, link);
        first = end;
    }
}

tutti_status tutti_cluster_write(const tutti_cluster *cluster, FILE *stream, tutti_error *error)
{
    writer_state state = {.stream = stream,
                          .vertex_count = cluster->vertex_count,
                          .sorted = tutti_allocate(cluster->vertex_count, sizeof *state.sorted),
                          .names = tutti_allocate(cluster->vertex_count, sizeof *state.names)};
    bool is_allocated = state.sorted && state.names;
    if (is_allocated) {
        for (int i = 0; i < cluster->vertex_count; i++) state.sorted[i] = &cluster->vertices[i];
        write_switches(&state, cluster->vertices);
        write_hosts(&state);
    }

    free(state.sorted);
    free(state.names);
    return is_allocated ? TUTTI_OK : tutti_fail_memory(error);
}

char *tutti_cluster_format(const tutti_cluster *cluster)
{
    char *text = nullptr;
    size_t text_bytes;
    FILE *stream = open_memstream(&text, &text_bytes);
    if (!stream) return nullptr;

    bool is_written = !tutti_cluster_write(cluster, stream, nullptr) && !ferror(stream);
    bool is_closed = fclose(stream) == 0;
    if (is_written && is_closed) return text;

    free(text);
    return nullptr;
}
