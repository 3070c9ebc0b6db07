/* The leaves, slices and transfers of a route. */
#include "algorithms/tree_route.h"

#include "topology/rank_partition.h"
#include "util/assertion.h"

constexpr int MAX_LEVELS_PER_ROUND = 4;

void tutti_tree_order_owners(int *owners, int count)
{
    int bit_count = tutti_tree_count_levels(count);
    for (int number = 0; number < 1 << bit_count; number++) {
        int reversed = 0;
        for (int bit = 0; bit < bit_count; bit++) reversed |= (number >> bit & 1) << (bit_count - 1 - bit);
        if (reversed < count) *owners++ = reversed;
    }
}

static bool allocate_leaves(tutti_tree_route *route, const tutti_layout *layout, int leaf_count)
{
    *route = (tutti_tree_route){.layout = layout, .rank_of_leaf = tutti_allocate(leaf_count, 2 * sizeof(int))};
    route->failed = !route->rank_of_leaf;
    if (route->rank_of_leaf) route->leaf_of_host = route->rank_of_leaf + leaf_count;
    return !route->failed;
}

static bool allocate_slices(tutti_tree_route *route, int slice_count)
{
    route->slice_count = slice_count;
    route->owners = tutti_allocate(slice_count, sizeof *route->owners);
    route->offsets = tutti_allocate(slice_count + 1, sizeof *route->offsets);
    route->failed = !route->owners || !route->offsets;
    return !route->failed;
}

static void split_evenly(tutti_tree_route *route, const tutti_problem *problem, int slice_count)
{
    TUTTI_ASSERT(slice_count > 0);
    if (!allocate_slices(route, slice_count)) return;

    size_t element_count = tutti_problem_get_total_bytes(problem) / problem->element_bytes;
    for (int slice = 0; slice <= slice_count; slice++)
        route->offsets[slice] = tutti_partition_get_offset(element_count, slice_count, slice) * problem->element_bytes;
    tutti_tree_order_owners(route->owners, slice_count);
}

/* Each host owns the blocks of its ranks. */
static void split_by_blocks(tutti_tree_route *route, const tutti_problem *problem)
{
    const tutti_layout *layout = route->layout;
    if (!allocate_slices(route, route->leaf_count)) return;

    tutti_tree_order_owners(route->owners, route->slice_count);
    for (int slice = 0; slice < route->slice_count; slice++) {
        int host = layout->host_of[route->rank_of_leaf[route->owners[slice]]];
        route->offsets[slice + 1] = route->offsets[slice];
        for (int position = layout->first_rank[host]; position < layout->first_rank[host + 1]; position++)
            route->offsets[slice + 1] += tutti_problem_get_block_bytes(problem, layout->order[position]);
    }
}

static void assign_to_owner(tutti_tree_route *route, const tutti_problem *problem, int owner)
{
    split_evenly(route, problem, 1);
    if (!route->failed) route->owners[0] = owner;
}

/* Rounds `radix` up to a power of two. */
static void set_radix(tutti_tree_route *route, int radix)
{
    route->levels_per_round = MIN(tutti_tree_count_levels(MAX(radix, 2)), MAX_LEVELS_PER_ROUND);
    route->round_count = howmany(tutti_tree_count_levels(route->leaf_count), route->levels_per_round);
    route->first_exchange_round = route->round_count;
}

static int get_first_site(const tutti_layout *layout)
{
    return layout->node[layout->node_count - 1].first_child;
}

/* The vector has one part for each collecting host of a site. With owners, each part has a slice for each site. */
static void follow_sites(tutti_tree_route *route, const tutti_problem *problem, const tutti_choice *choice)
{
    const tutti_node *nodes = route->layout->node;
    route->max_site_host_count = 1;
    for (int site = get_first_site(route->layout); site >= 0; site = nodes[site].next_sibling) {
        route->site_count++;
        route->max_site_host_count = MAX(route->max_site_host_count, nodes[site].host_count);
    }

    bool has_owners = choice->parameters[1] > 1;
    route->round_count = route->leaf_count > 1 ? 2 : 0;
    route->first_exchange_round = has_owners ? 2 : 1;
    int part_count = MIN(MAX(choice->parameters[0], 1), route->max_site_host_count);
    split_evenly(route, problem, part_count * (has_owners ? MAX(route->site_count, 1) : 1));
}

static bool assign_hosts_to_leaves(tutti_tree_route *route, const tutti_problem *problem)
{
    tutti_rank_partition hosts;
    route->failed = !tutti_rank_partition_create(&hosts, route->layout, TUTTI_GROUP_BY_HOST, 0);
    if (route->failed) return false;

    route->leaf_count = hosts.count;
    for (int leaf = 0; leaf < hosts.count; leaf++) {
        int host = route->layout->host_of[tutti_rank_partition_get_ranks(&hosts, leaf)[0]];
        route->leaf_of_host[host] = leaf;
        route->rank_of_leaf[leaf] = tutti_host_tree_get_leader(problem, host);
    }

    free(hosts.ranks);
    return true;
}

void tutti_tree_route_create(tutti_tree_route *route, const tutti_problem *problem, const tutti_choice *choice)
{
    const tutti_layout *layout = problem->layout;
    if (!allocate_leaves(route, layout, layout->host_count) || !assign_hosts_to_leaves(route, problem)) return;

    if (choice->algorithm->route == TUTTI_ROUTE_SITES) {
        follow_sites(route, problem, choice);
        return;
    }

    set_radix(route, choice->parameters[0]);
    if (choice->algorithm->route == TUTTI_ROUTE_EXCHANGE) route->first_exchange_round = 0;

    /* The owner of another slice of a Reduce would wait for the root's terms. */
    const tutti_collective_traits *traits = tutti_problem_get_traits(problem);
    if (traits->to_root)
        assign_to_owner(route, problem, route->leaf_of_host[layout->host_of[problem->root]]);
    else if (traits->shape == TUTTI_BLOCKS)
        split_by_blocks(route, problem);
    else
        split_evenly(route, problem, MIN(MAX(choice->parameters[1], 1), route->leaf_count));
}

void tutti_tree_route_create_local(tutti_tree_route *route, const tutti_problem *problem, const tutti_choice *choice,
                                   int host)
{
    const tutti_layout *layout = problem->layout;
    int rank_count = tutti_layout_count_ranks(layout, host);
    if (!allocate_leaves(route, layout, rank_count)) return;

    int leader = tutti_host_tree_get_leader(problem, host);
    int leader_leaf = 0;
    for (int rank = 0; route->leaf_count < rank_count; rank++) {
        if (layout->host_of[rank] != host) continue;

        if (rank == leader) leader_leaf = route->leaf_count;
        route->rank_of_leaf[route->leaf_count] = rank;
        route->leaf_count++;
    }

    set_radix(route, choice->fanout);
    assign_to_owner(route, problem, leader_leaf);
}

void tutti_tree_route_free(tutti_tree_route *route)
{
    free(route->rank_of_leaf);
    free(route->owners);
    free(route->offsets);
    free(route->transfers);
    free(route->subtrees);
}

/* The state of one listing. Each transfer carries the subtrees that have been added since `first_subtree`. */
typedef struct {
    tutti_tree_route *route;
    int leaf;
    int first_subtree;
} round_listing;

static void add_subtree(tutti_tree_route *route, tutti_subtree subtree)
{
    if (tutti_reserve(&route->subtrees, &route->subtree_capacity, route->subtree_count + 1, sizeof subtree))
        route->subtrees[route->subtree_count++] = subtree;
    else
        route->failed = true;
}

static void begin_subtree(round_listing *listing, tutti_subtree subtree)
{
    listing->first_subtree = listing->route->subtree_count;
    add_subtree(listing->route, subtree);
}

/* Extends the previous transfer if it has the same ends and stops at `offset`. */
static void add_transfer(const round_listing *listing, int from, int to, size_t offset, size_t end)
{
    tutti_tree_route *route = listing->route;
    bool is_listed = listing->leaf == TUTTI_ALL_LEAVES || listing->leaf == from || listing->leaf == to;
    if (!is_listed || from == to || offset == end) return;

    tutti_tree_transfer *last = route->transfer_count > 0 ? &route->transfers[route->transfer_count - 1] : nullptr;
    if (last && last->from == from && last->to == to && last->offset + last->bytes == offset) {
        last->bytes += end - offset;
        return;
    }

    if (!tutti_reserve(&route->transfers, &route->transfer_capacity, route->transfer_count + 1, sizeof *last)) {
        route->failed = true;
        return;
    }
    route->transfers[route->transfer_count++] = (tutti_tree_transfer){
        .from = from,
        .to = to,
        .shift = tutti_modulo(to - from, route->leaf_count),
        .offset = offset,
        .bytes = end - offset,
        .first_subtree = listing->first_subtree,
        .subtree_count = route->subtree_count - listing->first_subtree,
    };
}

static void add_slice(const round_listing *listing, int from, int to, int slice)
{
    add_transfer(listing, from, to, listing->route->offsets[slice], listing->route->offsets[slice + 1]);
}

/* Adds the transfers from the subtrees at `level` to their ancestor `merged`. In an exchange, each leaf of an
 * incomplete subtree may send to several leaves of a sibling. */
static void list_merge(round_listing *listing, tutti_subtree merged, int level, bool is_exchange)
{
    const tutti_tree_route *route = listing->route;
    int size = 1 << level;
    for (int first = merged.first; first < merged.end; first += size) {
        int end = MIN(first + size, merged.end);
        begin_subtree(listing, (tutti_subtree){first, end});

        for (int to = merged.first; is_exchange && to < merged.end; to++)
            if (to < first || to >= end) add_slice(listing, first + to % size % (end - first), to, 0);

        for (int slice = 0; !is_exchange && slice < route->slice_count; slice++) {
            int owner = route->owners[slice];
            int from = tutti_tree_find_holder(owner, first, level, route->leaf_count);
            int to = tutti_tree_find_holder(owner, merged.first, level + route->levels_per_round, route->leaf_count);
            add_slice(listing, from, to, slice);
        }
    }
}

static void list_merges(round_listing *listing, int round)
{
    const tutti_tree_route *route = listing->route;
    int level = round * route->levels_per_round;
    int size = 1 << (level + route->levels_per_round);
    bool lists_all = listing->leaf == TUTTI_ALL_LEAVES;
    int end = lists_all ? route->leaf_count : listing->leaf + 1;
    for (int first = lists_all ? 0 : listing->leaf & -size; first < end; first += size) {
        tutti_subtree merged = {first, MIN(first + size, route->leaf_count)};
        list_merge(listing, merged, level, round >= route->first_exchange_round);
    }
}

static int count_slices_per_part(const tutti_tree_route *route)
{
    return route->first_exchange_round < route->round_count ? 1 : route->site_count;
}

/* Returns the leaf of `site` that collects the terms of `slice`. */
static int find_collector(const tutti_tree_route *route, const tutti_node *site, int slice)
{
    int part = slice / count_slices_per_part(route);
    return route->leaf_of_host[site->first_host + part % site->host_count];
}

static void list_collection(round_listing *listing, const tutti_node *site)
{
    const tutti_tree_route *route = listing->route;
    for (int host = site->first_host; host < site->first_host + site->host_count; host++) {
        int leaf = route->leaf_of_host[host];
        begin_subtree(listing, (tutti_subtree){leaf, leaf + 1});
        for (int slice = 0; slice < route->slice_count; slice++)
            add_slice(listing, leaf, find_collector(route, site, slice), slice);
    }
}

static bool has_leaves(const tutti_tree_route *route, const tutti_node *site, int first, int end)
{
    for (int leaf = first; leaf < MIN(end, route->leaf_count); leaf++)
        if (!tutti_node_has_host(site, route->layout->host_of[route->rank_of_leaf[leaf]])) return false;
    return true;
}

/* Begins the fewest subtrees that have exactly the leaves of `site`. */
static void begin_site_subtrees(round_listing *listing, const tutti_node *site)
{
    tutti_tree_route *route = listing->route;
    listing->first_subtree = route->subtree_count;
    for (int first = 0, size; first < route->leaf_count; first += size) {
        size = 1;
        if (!has_leaves(route, site, first, first + 1)) continue;

        while (first % (2 * size) == 0 && first + size < route->leaf_count &&
               has_leaves(route, site, first + size, first + 2 * size))
            size *= 2;
        add_subtree(route, (tutti_subtree){first, MIN(first + size, route->leaf_count)});
    }
}

static void list_uplink_transfers(round_listing *listing, const tutti_node *site)
{
    const tutti_tree_route *route = listing->route;
    const tutti_node *nodes = route->layout->node;
    int slices_per_part = count_slices_per_part(route);
    begin_site_subtrees(listing, site);

    int site_index = 0;
    for (int other = get_first_site(route->layout); other >= 0; other = nodes[other].next_sibling, site_index++)
        for (int slice = site_index % slices_per_part; slice < route->slice_count; slice += slices_per_part)
            add_slice(listing, find_collector(route, site, slice), find_collector(route, &nodes[other], slice), slice);
}

static void list_sites(round_listing *listing, int round)
{
    const tutti_layout *layout = listing->route->layout;
    for (int site = get_first_site(layout); site >= 0; site = layout->node[site].next_sibling)
        if (round == 0)
            list_collection(listing, &layout->node[site]);
        else
            list_uplink_transfers(listing, &layout->node[site]);
}

static int compare_transfers(const void *left, const void *right)
{
    const tutti_tree_transfer *a = left, *b = right;
    if (a->shift != b->shift) return a->shift - b->shift;
    if (a->from != b->from) return a->from - b->from;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

void tutti_tree_route_list_round(tutti_tree_route *route, int round, int leaf)
{
    route->transfer_count = 0;
    route->subtree_count = 0;
    round_listing listing = {route, leaf, 0};
    if (route->levels_per_round > 0)
        list_merges(&listing, round);
    else
        list_sites(&listing, round);

    if (route->failed) route->transfer_count = 0;
    if (leaf != TUTTI_ALL_LEAVES && route->transfer_count > 1)
        qsort(route->transfers, route->transfer_count, sizeof *route->transfers, compare_transfers);
}
