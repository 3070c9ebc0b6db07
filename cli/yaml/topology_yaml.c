/* Translating Slurm's topology.yaml to the lines of topology.conf; see topology/yaml.h. */
#include "topology/yaml.h"

#include <string.h>
#include <yaml.h>

/* The kinds of topology that group nodes. A block, a ring and a torus each count as one switch. */
typedef struct {
    const char *key, *list_key, *name_key;
} topology_kind;

static const topology_kind topology_kinds[] = {
    {"tree", "switches", "switch"},
    {"block", "blocks", "block"},
    {"ring", "rings", "ring"},
    {"torus3d", "toruses", "name"},
};

/* Remembers its first error, after which nothing more is written. */
typedef struct {
    yaml_document_t document;
    const char *origin;
    FILE *out;
    size_t line_index; /* of `out` */
    tutti_status status;
    tutti_error *error;
} translator_state;

static void fail_at(translator_state *state, const yaml_node_t *node, const char *key, const char *problem)
{
    if (state->status) return;
    state->status = tutti_fail(state->error, TUTTI_INVALID, "%s:%zu: '%s' %s", state->origin, node->start_mark.line + 1,
                               key, problem);
}

static const char *get_text(const yaml_node_t *node)
{
    return node && node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : "";
}

static bool is_null(const yaml_node_t *node)
{
    const char *text = get_text(node);
    return node->type == YAML_SCALAR_NODE && (!*text || !strcmp(text, "~") || !strcasecmp(text, "null"));
}

/* Returns null unless `mapping` is a mapping that has a value for `key`. */
static const yaml_node_t *find_value(translator_state *state, const yaml_node_t *mapping, const char *key)
{
    if (!mapping || mapping->type != YAML_MAPPING_NODE) return nullptr;

    for (const yaml_node_pair_t *pair = mapping->data.mapping.pairs.start; pair < mapping->data.mapping.pairs.top;
         pair++) {
        const yaml_node_t *value = yaml_document_get_node(&state->document, pair->value);
        if (!strcasecmp(get_text(yaml_document_get_node(&state->document, pair->key)), key) && !is_null(value))
            return value;
    }
    return nullptr;
}

/* Returns null beyond the end of `sequence`, and if it is not a sequence. */
static const yaml_node_t *get_item(translator_state *state, const yaml_node_t *sequence, ptrdiff_t index)
{
    if (!sequence || sequence->type != YAML_SEQUENCE_NODE) return nullptr;
    const yaml_node_item_t *items = sequence->data.sequence.items.start;
    if (index >= sequence->data.sequence.items.top - items) return nullptr;
    return yaml_document_get_node(&state->document, items[index]);
}

/* Aliases let a short document repeat a long list many times, hence the limit. */
static void write_scalar(translator_state *state, const yaml_node_t *node, const char *key)
{
    const char *text = get_text(node);
    if (!*text || strpbrk(text, "\"#=\\") || strlen(text) != node->data.scalar.length)
        fail_at(state, node, key, "must be a name or a host list, such as node[01-04]");
    if ((size_t)ftell(state->out) > TUTTI_MAX_CLUSTER_FILE_BYTES) fail_at(state, node, key, "makes the file too large");
    if (state->status) return;

    for (; *text; text++) fputc(strchr("\r\n", *text) ? ' ' : *text, state->out);
    fputc(' ', state->out);
}

/* Writes the host list, or the sequence of host lists, that `mapping` has for `key`. */
static void write_names(translator_state *state, const yaml_node_t *mapping, const char *key)
{
    const yaml_node_t *value = find_value(state, mapping, key);
    if (value && value->type != YAML_SEQUENCE_NODE) write_scalar(state, value, key);
    for (ptrdiff_t i = 0; !state->status && get_item(state, value, i); i++)
        write_scalar(state, get_item(state, value, i), key);
}

static void write_switch(translator_state *state, const yaml_node_t *item, const topology_kind *kind)
{
    const yaml_node_t *regions = find_value(state, item, "regions");
    if (!find_value(state, item, kind->name_key)) fail_at(state, item, kind->name_key, "is missing");
    if (kind == &topology_kinds[0] && !find_value(state, item, "nodes") && !find_value(state, item, "children"))
        fail_at(state, item, "nodes", "or 'children' is missing");
    for (; state->line_index < item->start_mark.line; state->line_index++) fputc('\n', state->out);

    fputs("SwitchName=\"", state->out);
    write_names(state, item, kind->name_key);
    fputs("\" Switches=\"", state->out);
    write_names(state, item, "children");
    fputs("\" Nodes=\"", state->out);
    write_names(state, item, "nodes");
    for (ptrdiff_t i = 0; !state->status && get_item(state, regions, i); i++)
        write_names(state, get_item(state, regions, i), "nodes");
    fputs("\"\n", state->out);
    state->line_index++;
}

static const topology_kind *find_kind(translator_state *state, const yaml_node_t *topology)
{
    for (int i = 0; i < TUTTI_COUNT(topology_kinds); i++)
        if (find_value(state, topology, topology_kinds[i].key)) return &topology_kinds[i];
    return nullptr;
}

static bool is_default(translator_state *state, const yaml_node_t *topology)
{
    const char *text = get_text(find_value(state, topology, "cluster_default"));
    return !strcasecmp(text, "true") || !strcasecmp(text, "yes") || !strcasecmp(text, "on") || !strcmp(text, "1");
}

/* Returns the first default among the topologies that are not flat, or else the first of them; or null. */
static const yaml_node_t *select_topology(translator_state *state, const yaml_node_t *topologies)
{
    const yaml_node_t *first = nullptr;
    for (ptrdiff_t i = 0; get_item(state, topologies, i); i++) {
        const yaml_node_t *topology = get_item(state, topologies, i);
        if (!find_kind(state, topology)) continue;
        if (is_default(state, topology)) return topology;
        if (!first) first = topology;
    }
    return first;
}

static tutti_status translate_document(translator_state *state)
{
    const yaml_node_t *topology = select_topology(state, yaml_document_get_root_node(&state->document));
    if (!topology)
        return tutti_fail(
            state->error, TUTTI_INVALID,
            "%s is not a list with a tree, block, ring or torus3d topology; without one, let tutti measure",
            state->origin);

    const topology_kind *kind = find_kind(state, topology);
    const yaml_node_t *body = find_value(state, topology, kind->key);
    const yaml_node_t *items = find_value(state, body, kind->list_key);
    if (!get_item(state, items, 0)) fail_at(state, body, kind->list_key, "must be a list that is not empty");

    for (ptrdiff_t i = 0; !state->status && get_item(state, items, i); i++)
        write_switch(state, get_item(state, items, i), kind);
    return state->status;
}

static tutti_status load_document(translator_state *state, const char *yaml)
{
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser)) return tutti_fail_memory(state->error);
    yaml_parser_set_input_string(&parser, (const unsigned char *)yaml, strlen(yaml));

    tutti_status status = TUTTI_OK;
    if (!yaml_parser_load(&parser, &state->document))
        status = tutti_fail(state->error, TUTTI_INVALID, "%s:%zu: this is not valid YAML: %s", state->origin,
                            parser.problem_mark.line + 1, parser.problem ? parser.problem : "out of memory");
    yaml_parser_delete(&parser);
    return status;
}

tutti_status tutti_yaml_translate(const char *yaml, const char *origin, char **text, tutti_error *error)
{
    *text = nullptr;
    translator_state state = {.origin = origin, .error = error};
    tutti_status status = load_document(&state, yaml);
    if (status) return status;

    size_t bytes;
    state.out = open_memstream(text, &bytes);
    status = state.out ? translate_document(&state) : tutti_fail_memory(error);
    if (state.out && fclose(state.out) && !status) status = tutti_fail_memory(error);
    yaml_document_delete(&state.document);

    if (status) {
        free(*text);
        *text = nullptr;
    }
    return status;
}
