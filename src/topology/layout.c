/* Building the layout of a group of ranks from a cluster, with defaults for the unknown link parameters. */
#include "topology/layout.h"

#include <math.h>
#include <stdlib.h>
#include <xxhash.h>

constexpr double DEFAULT_RATE = 10e9 / 8;
constexpr double DEFAULT_COPY_RATE = 8e9;
constexpr double MIN_DEFAULT_LATENCY = 1e-6;
constexpr double MAX_DEFAULT_LATENCY = 25e-6;
constexpr double DEFAULT_LATENCY_BYTES = 12e3; /* the default latency is the time that the link needs for these */
constexpr double MEMORY_LATENCY = 0.3e-6;
constexpr double MEMORY_OVERHEAD = 0.15e-6;
constexpr double CONTEXT_SWITCH_SECONDS = 1.5e-6;
constexpr double MIN_KERNEL_MESSAGE_SECONDS = 5e-6;

/* A vertex of the cluster, as the group uses it. Branches are indexed by vertex, and the implicit root comes last. */
typedef struct {
    bool is_used;                  /* some rank is in its subtree; the other fields are valid only then */
    int lowest_rank;               /* in its subtree */
    int first_child, next_sibling; /* -1 for none */
    int child_count;
    int merged_branch;  /* the branch that replaces it: itself, unless it is a switch with one child */
    int slowest_vertex; /* of the links that have been merged into `link` */
    int node;           /* in the layout */
    tutti_link link;
} branch;

typedef struct {
    tutti_layout *layout;
    branch *branches;
    int numbered_host_count, numbered_switch_count;
} builder_state;

/* Latency is not inversely proportional to the rate, but slow networks use TCP and fast ones do not. */
static void set_host_defaults(tutti_link *link, double default_rate)
{
    if (link->rate == 0) link->rate = default_rate;
    if (link->latency == 0)
        link->latency = MIN(MAX_DEFAULT_LATENCY, MAX(MIN_DEFAULT_LATENCY, DEFAULT_LATENCY_BYTES / link->rate));
    if (link->overhead == 0) link->overhead = link->latency / 4;
    if (link->copy_rate == 0) link->copy_rate = DEFAULT_COPY_RATE;
}

static branch create_branch(const tutti_cluster *cluster, int vertex, int lowest_rank, double default_rate)
{
    tutti_link link = cluster->vertices[vertex].link;
    if (cluster->vertices[vertex].is_host) set_host_defaults(&link, default_rate);
    if (link.buffer == 0) link.buffer = INFINITY;
    if (link.flow_rate == 0) link.flow_rate = INFINITY;
    if (link.memory_rate == 0) link.memory_rate = INFINITY;
    return (branch){.is_used = true,
                    .lowest_rank = lowest_rank,
                    .first_child = -1,
                    .next_sibling = -1,
                    .slowest_vertex = vertex,
                    .link = link};
}

/* A host without a rate gets that of the group's fastest host. */
static double get_default_rate(const tutti_cluster *cluster, const int *vertex_of_rank, int rank_count)
{
    double max_rate = 0;
    for (int rank = 0; rank < rank_count; rank++)
        max_rate = MAX(max_rate, cluster->vertices[vertex_of_rank[rank]].link.rate);
    return max_rate > 0 ? max_rate : DEFAULT_RATE;
}

/* Creates the branches on the paths from the ranks' hosts to the root, and counts the layout's hosts and nodes. */
static void create_branches(builder_state *state, const tutti_cluster *cluster, const int *vertex_of_rank)
{
    tutti_layout *layout = state->layout;
    branch *branches = state->branches;
    double default_rate = get_default_rate(cluster, vertex_of_rank, layout->rank_count);
    int root = cluster->vertex_count;
    branches[root] = (branch){.is_used = true,
                              .first_child = -1,
                              .slowest_vertex = -1,
                              .link = {.rate = INFINITY, .buffer = INFINITY, .flow_rate = INFINITY}};

    for (int rank = 0; rank < layout->rank_count; rank++) {
        int vertex = vertex_of_rank[rank];
        bool is_new = !branches[vertex].is_used;
        if (is_new) branches[vertex] = create_branch(cluster, vertex, rank, default_rate);

        while (is_new) {
            bool is_host = cluster->vertices[vertex].is_host;
            int parent = cluster->vertices[vertex].parent < 0 ? root : cluster->vertices[vertex].parent;
            is_new = !branches[parent].is_used;
            if (is_new) branches[parent] = create_branch(cluster, parent, rank, default_rate);

            branches[vertex].next_sibling = branches[parent].first_child;
            branches[parent].first_child = vertex;
            branches[parent].child_count++;
            layout->host_count += is_host;
            layout->node_count += is_host + (branches[parent].child_count == 2);
            vertex = parent;
        }
    }
}

/* Sets `merged_branch` in the subtree of `index`: the link of a switch with one child is merged into the link below.
 * An uplink without a rate gets that of its fastest child, since the site lists a switch because crossing it costs. */
static void merge_serial_links(branch *branches, int index)
{
    branch *upper = &branches[index];
    double max_child_rate = 0;
    for (int child = upper->first_child; child >= 0; child = branches[child].next_sibling) {
        merge_serial_links(branches, child);
        max_child_rate = MAX(max_child_rate, branches[branches[child].merged_branch].link.rate);
    }
    if (upper->link.rate == 0) upper->link.rate = max_child_rate;

    upper->merged_branch = index;
    if (upper->child_count != 1) return;

    upper->merged_branch = branches[upper->first_child].merged_branch;
    branch *lower = &branches[upper->merged_branch];
    if (upper->link.rate < lower->link.rate) lower->slowest_vertex = index;
    lower->link.rate = MIN(lower->link.rate, upper->link.rate);
    lower->link.buffer = MIN(lower->link.buffer, upper->link.buffer);
    lower->link.latency += upper->link.latency;
}

/* Orders indices of branches by descending rate, then by lowest rank. */
static int compare_branches(const void *left, const void *right, void *context)
{
    const branch *branches = context;
    const branch *a = &branches[*(const int *)left], *b = &branches[*(const int *)right];
    if (a->link.rate != b->link.rate) return a->link.rate < b->link.rate ? 1 : -1;
    return a->lowest_rank - b->lowest_rank;
}

/* Creates the nodes for the subtree of the merged branch `index`, and returns the node of its root. `children` is the
 * top of a stack that has space for all nodes. */
static int create_nodes(builder_state *state, int index, int depth, int *children)
{
    tutti_layout *layout = state->layout;
    branch *current = &state->branches[index];
    int child_count = 0;
    for (int child = current->first_child; child >= 0; child = state->branches[child].next_sibling)
        children[child_count++] = state->branches[child].merged_branch;
    qsort_r(children, child_count, sizeof *children, compare_branches, state->branches);

    int first_host = state->numbered_host_count;
    for (int i = 0; i < child_count; i++)
        children[i] = create_nodes(state, children[i], depth + 1, children + child_count);

    bool is_host = child_count == 0;
    if (is_host)
        current->node = state->numbered_host_count++;
    else
        current->node = layout->host_count + state->numbered_switch_count++;
    layout->node[current->node] = (tutti_node){.parent = -1,
                                               .first_child = is_host ? -1 : children[0],
                                               .next_sibling = -1,
                                               .depth = depth,
                                               .first_host = first_host,
                                               .host_count = state->numbered_host_count - first_host,
                                               .vertex = current->slowest_vertex,
                                               .host_vertex = is_host ? index : -1,
                                               .link = current->link};

    for (int i = 0; i < child_count; i++) {
        layout->node[children[i]].parent = current->node;
        if (i > 0) layout->node[children[i - 1]].next_sibling = children[i];
    }
    layout->has_shallow_buffers |= depth > 0 && isfinite(current->link.buffer);
    return current->node;
}

/* A counting sort of the ranks by host. */
static void sort_ranks(tutti_layout *layout, const branch *branches, const int *vertex_of_rank)
{
    for (int rank = 0; rank < layout->rank_count; rank++) {
        int host = branches[vertex_of_rank[rank]].node;
        layout->host_of[rank] = host;
        layout->position[rank] = layout->first_rank[host + 1];
        layout->first_rank[host + 1]++;
    }
    for (int host = 0; host < layout->host_count; host++) layout->first_rank[host + 1] += layout->first_rank[host];

    for (int rank = 0; rank < layout->rank_count; rank++) {
        layout->position[rank] += layout->first_rank[layout->host_of[rank]];
        layout->order[layout->position[rank]] = rank;
    }
}

/* The arguments of tutti_layout_set_localities(). */
typedef struct {
    const tutti_locality *localities; /* null if all ranks have the same locality */
    const int *members;
} locality_table;

static tutti_locality get_locality(const locality_table *table, int rank)
{
    return table->localities ? table->localities[table->members[rank]] : (tutti_locality){};
}

/* Returns the number of levels, from the lowest up, on which a new group starts at `position`. */
static int count_new_groups(const tutti_layout *layout, const locality_table *table, int position)
{
    int rank = layout->order[position];
    if (position == layout->first_rank[layout->host_of[rank]]) return TUTTI_LEVEL_COUNT;

    tutti_locality current = get_locality(table, rank);
    tutti_locality previous = get_locality(table, layout->order[position - 1]);
    if (current.socket != previous.socket) return 3;
    if (current.numa_node != previous.numa_node) return 2;
    return current.cache != previous.cache ? 1 : 0;
}

static void fill_levels(tutti_layout *layout, const locality_table *table)
{
    int member_counts[TUTTI_LEVEL_COUNT + 1] = {}; /* so far; the groups of one level are the members of the next */
    for (int position = 0; position < layout->rank_count; position++) {
        int new_group_count = count_new_groups(layout, table, position);
        for (int level = 0; level <= new_group_count; level++) member_counts[level]++;

        for (int level = 0; level < TUTTI_LEVEL_COUNT; level++) {
            int group_count = member_counts[level + 1];
            layout->levels[level].group_of[member_counts[level] - 1] = group_count - 1;
            layout->levels[level].first[group_count] = member_counts[level];
        }
    }
}

/* A receiver that shares its CPU sees a message only after the other ranks have run, and with cold caches. */
static void set_memory_link(tutti_layout *layout, double copy_rate)
{
    layout->memory =
        (tutti_link){.rate = copy_rate,
                     .latency = MEMORY_LATENCY + (layout->ranks_per_cpu - 1) * CONTEXT_SWITCH_SECONDS,
                     .buffer = INFINITY,
                     .overhead = MEMORY_OVERHEAD + (layout->ranks_per_cpu > 1) * CONTEXT_SWITCH_SECONDS / 2,
                     .flow_rate = INFINITY};
    if (layout->host_count > 1) return;

    /* A single host has no network, so its memory replaces its link. */
    tutti_link *host_link = &layout->node[0].link;
    double memory_rate = host_link->memory_rate;
    *host_link = layout->memory;
    host_link->copy_rate = copy_rate;
    host_link->memory_rate = memory_rate;
}

static int find_largest_host(const tutti_layout *layout)
{
    int largest = 0;
    for (int host = 1; host < layout->host_count; host++)
        if (tutti_layout_count_ranks(layout, host) > tutti_layout_count_ranks(layout, largest)) largest = host;
    return largest;
}

/* Orders ranks by socket, NUMA node, cache and rank. */
static int compare_localities(const void *left, const void *right, void *table)
{
    int left_rank = *(const int *)left, right_rank = *(const int *)right;
    tutti_locality a = get_locality(table, left_rank), b = get_locality(table, right_rank);
    if (a.socket != b.socket) return a.socket - b.socket;
    if (a.numa_node != b.numa_node) return a.numa_node - b.numa_node;
    if (a.cache != b.cache) return a.cache - b.cache;
    return left_rank - right_rank;
}

void tutti_layout_set_localities(tutti_layout *layout, const tutti_locality *localities, const int *members)
{
    if (!localities) return;

    locality_table table = {localities, members};
    for (int host = 0; host < layout->host_count; host++)
        qsort_r(layout->order + layout->first_rank[host], tutti_layout_count_ranks(layout, host), sizeof(int),
                compare_localities, &table);

    for (int position = 0; position < layout->rank_count; position++) {
        int rank = layout->order[position];
        layout->position[rank] = position;
        layout->ranks_per_cpu = MAX(layout->ranks_per_cpu, get_locality(&table, rank).ranks_per_cpu);
    }

    fill_levels(layout, &table);
    set_memory_link(layout, layout->memory.rate);
}

/* Hashes each subtree from the hosts up, and then each path from the root down. */
static void compute_symmetry_hashes(tutti_layout *layout)
{
    for (int index = 0; index < layout->node_count; index++) {
        tutti_node *node = &layout->node[index];
        uint64_t seed = node->symmetry_hash + tutti_layout_count_ranks(layout, index);
        node->symmetry_hash = XXH64(&node->link, sizeof node->link, seed);
        if (node->parent >= 0) layout->node[node->parent].symmetry_hash += node->symmetry_hash;
    }

    for (int index = layout->node_count - 2; index >= 0; index--) {
        tutti_node *node = &layout->node[index];
        uint64_t seed = layout->node[node->parent].symmetry_hash;
        node->symmetry_hash = XXH64(&node->symmetry_hash, sizeof node->symmetry_hash, seed);
    }
}

/* All int arrays share one allocation, which starts at `host_of`. */
static bool allocate_arrays(tutti_layout *layout)
{
    size_t rank_count = layout->rank_count;
    size_t level_size = 2 * rank_count + 1;
    size_t int_count = 3 * rank_count + layout->host_count + 1 + TUTTI_LEVEL_COUNT * level_size;
    layout->node = tutti_allocate(layout->node_count, sizeof(tutti_node));
    layout->host_of = tutti_allocate(int_count, sizeof(int));
    if (!layout->node || !layout->host_of) return false;

    layout->order = layout->host_of + rank_count;
    layout->position = layout->order + rank_count;
    layout->first_rank = layout->position + rank_count;
    int *level_arrays = layout->first_rank + layout->host_count + 1;
    for (int level = 0; level < TUTTI_LEVEL_COUNT; level++) {
        layout->levels[level] = (tutti_level){.group_of = level_arrays, .first = level_arrays + rank_count};
        level_arrays += level_size;
    }
    return true;
}

tutti_status tutti_layout_create(tutti_layout *layout, const tutti_cluster *cluster, const int *vertex_of_rank,
                                 int rank_count, tutti_error *error)
{
    *layout = (tutti_layout){.rank_count = rank_count, .ranks_per_cpu = 1};
    int root = cluster->vertex_count;
    builder_state state = {.layout = layout, .branches = tutti_allocate(root + 1, sizeof(branch))};
    if (!state.branches) return tutti_fail_memory(error);
    create_branches(&state, cluster, vertex_of_rank);
    merge_serial_links(state.branches, root);

    int *child_stack = tutti_allocate(layout->node_count, sizeof *child_stack);
    bool is_allocated = child_stack && allocate_arrays(layout);
    if (is_allocated) {
        create_nodes(&state, state.branches[root].merged_branch, 0, child_stack);
        sort_ranks(layout, state.branches, vertex_of_rank);
        fill_levels(layout, &(locality_table){});
        layout->largest_host = find_largest_host(layout);
        set_memory_link(layout, layout->node[layout->largest_host].link.copy_rate);
        compute_symmetry_hashes(layout);
    }

    free(state.branches);
    free(child_stack);
    if (is_allocated) return TUTTI_OK;

    tutti_layout_free(layout);
    return tutti_fail_memory(error);
}

void tutti_layout_free(tutti_layout *layout)
{
    free(layout->node);
    free(layout->host_of);
    *layout = (tutti_layout){};
}

tutti_link tutti_layout_get_path(const tutti_layout *layout, int from, int to)
{
    if (from == to) return layout->memory;

    tutti_link path = {.rate = INFINITY,
                       .buffer = INFINITY,
                       .overhead = layout->node[from].link.overhead,
                       .flow_rate = MIN(layout->node[from].link.flow_rate, layout->node[to].link.flow_rate)};
    for (tutti_walk walk = tutti_walk_begin(from, to); tutti_walk_next(layout, &walk);) {
        const tutti_link *link = &layout->node[walk.node].link;
        path.rate = MIN(path.rate, link->rate);
        path.buffer = MIN(path.buffer, link->buffer);
        path.latency += link->latency;
    }
    return path;
}

bool tutti_layout_uses_kernel(const tutti_layout *layout)
{
    tutti_link path = tutti_layout_get_path(layout, 0, layout->host_count - 1);
    return layout->host_count > 1 && path.latency + path.overhead > MIN_KERNEL_MESSAGE_SECONDS;
}

uint64_t tutti_layout_hash(const tutti_layout *layout)
{
    uint64_t hash = (uint64_t)layout->ranks_per_cpu;
    for (int rank = 0; rank < layout->rank_count; rank++) {
        int host = layout->host_of[rank];
        hash = XXH64(&host, sizeof host, hash);
    }
    for (int index = 0; index < layout->node_count; index++) {
        tutti_link link = layout->node[index].link;
        hash = XXH64(&link, sizeof link, hash + layout->node[index].parent);
    }
    return hash;
}
