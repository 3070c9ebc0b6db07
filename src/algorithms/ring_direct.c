/* Forests that keep every link at the lower bound where possible. Each stripe enters each subtree once, which minimises
 * the downward traffic. Upward traffic has a budget: when the links of the default sender have used theirs, another
 * host that has the stripe sends instead. That relieves slow hosts and slow racks of forwarding.
 *   ring    Siblings pass a stripe around. Cost: N - 1 start-ups, and one flow into each link. Best for long vectors.
 *           ring:1 is one ring through all hosts, which is as good if all links are equal.
 *   direct  The owner sends to its siblings itself. Cost: two start-ups for each level. An Allreduce's halves overlap,
 *           which halves the time of a slow link. Best for Allreduce with unequal links.
 *   relay   Like direct, with the whole vector as one stripe and so fewer flows. Best if fast hosts can carry the rest.
 *   scatter-allgather:k
 *           The root sends each other host a share, which that host distributes as in direct. With k times the budget,
 *           fewer shares take detours. Cost: one start-up more than direct, where a chain with the same load has N - 1.
 *           Best for Bcast and Reduce if the hosts' links are long.
 *
 * tree->node_state holds the remaining budget of each link, in bytes. */
#include "algorithms/heterogeneous.h"

#include <math.h>

/* A link's budget is what it can send up, in addition to its own stripes, in the time that the bottleneck needs
 * anyway. */
static void set_budgets(tutti_tree_builder *tree, bool is_bidirectional)
{
    const tutti_layout *layout = tree->layout;
    double total_bytes = tree->owned_bytes[layout->node_count - 1];
    double seconds = 0;
    double host_rates = 0;

    for (int node = 0; node < layout->node_count - 1; node++) {
        double owned_bytes = tree->owned_bytes[node];
        double rate = layout->node[node].link.rate;
        seconds = MAX(seconds, (is_bidirectional ? total_bytes : MAX(owned_bytes, total_bytes - owned_bytes)) / rate);
        if (node < layout->host_count) host_rates += rate;
    }

    seconds = 1.001 * MAX(seconds, (1 + is_bidirectional) * total_bytes * (layout->host_count - 1) / host_rates);
    if (tree->scatter_host >= 0) seconds *= MAX(tree->parameters[0], 1);
    for (int node = 0; node < layout->node_count - 1; node++)
        tree->node_state[node] =
            seconds * layout->node[node].link.rate - (is_bidirectional ? total_bytes : tree->owned_bytes[node]);
    if (tree->scatter_host < 0) return;

    for (int node = tree->scatter_host; node >= 0; node = layout->node[node].parent)
        tree->node_state[node] -= total_bytes - tree->owned_bytes[node];
    tree->node_state[tree->scatter_host] = -INFINITY;
}

/* Returns the minimum time that a link from host `from` up to the switch above `to` has left after this stripe. */
static double get_slack_seconds(const tutti_tree_builder *tree, int from, int to)
{
    const tutti_node *nodes = tree->layout->node;
    double min_seconds = INFINITY;
    for (int node = from; !tutti_node_has_host(&nodes[node], to); node = nodes[node].parent)
        min_seconds = MIN(min_seconds, (tree->node_state[node] - tree->bytes) / nodes[node].link.rate);
    return min_seconds;
}

/* Adds `to` as a child of `default_sender` if that has budget, else of the latest informed host that has, else of
 * the least overloaded. The hosts from index `first` of tree->order are those below the same switch. */
static void attach_host(tutti_tree_builder *tree, int default_sender, int to, int first)
{
    int sender = default_sender;
    double best_slack = get_slack_seconds(tree, default_sender, to);
    for (int i = tree->count - 1; best_slack < 0 && i >= first; i--) {
        double slack = get_slack_seconds(tree, tree->order[i], to);
        if (slack > best_slack) sender = tree->order[i];
        best_slack = MAX(best_slack, slack);
    }

    const tutti_node *nodes = tree->layout->node;
    for (int node = sender; !tutti_node_has_host(&nodes[node], to); node = nodes[node].parent)
        tree->node_state[node] -= tree->bytes;
    tutti_tree_add_child(tree, sender, to);
}

static int find_max_budget_host(const tutti_tree_builder *tree, const tutti_node *node)
{
    int best_host = node->first_host;
    for (int host = best_host + 1; host < node->first_host + node->host_count; host++)
        if (tree->node_state[host] > tree->node_state[best_host]) best_host = host;
    return best_host;
}

static int get_cyclic_sibling(const tutti_node *nodes, int node)
{
    int next = nodes[node].next_sibling;
    return next >= 0 ? next : nodes[nodes[node].parent].first_child;
}

/* Takes the stripe from the most recently added host to all other hosts below `top`, level by level upwards. */
static void cover_subtree(tutti_tree_builder *tree, int top, bool is_ring)
{
    const tutti_node *nodes = tree->layout->node;
    int first = tree->count - 1;
    int source = tree->order[first];

    for (int covered = source; covered != top; covered = nodes[covered].parent) {
        int previous = covered;
        for (int next = get_cyclic_sibling(nodes, covered); next != covered; next = get_cyclic_sibling(nodes, next)) {
            if (next == tree->scatter_host) continue;

            if (is_ring) {
                int last_host = nodes[previous].first_host + nodes[previous].host_count - 1;
                attach_host(tree, last_host, nodes[next].first_host, first);
            } else {
                attach_host(tree, source, find_max_budget_host(tree, &nodes[next]), first);
            }
            cover_subtree(tree, next, is_ring);
            previous = next;
        }
    }
}

static void build_budgeted_tree(tutti_tree_builder *tree, bool is_ring)
{
    const tutti_layout *layout = tree->layout;
    if (tree->is_first_tree) set_budgets(tree, !is_ring && tree->problem->collective == TUTTI_ALLREDUCE);
    for (int node = tree->source; node >= 0; node = layout->node[node].parent) tree->node_state[node] += tree->bytes;
    cover_subtree(tree, layout->node_count - 1, is_ring);
}

void tutti_ring_build_tree(tutti_tree_builder *tree)
{
    int host_count = tree->layout->host_count;
    if (tree->parameters[0] != 1) build_budgeted_tree(tree, true);
    for (int host = tree->source; tree->count < host_count; host = (host + 1) % host_count)
        tutti_tree_add_child(tree, host, (host + 1) % host_count);
}

void tutti_direct_build_tree(tutti_tree_builder *tree)
{
    build_budgeted_tree(tree, false);
}

/* If a link's latency is shorter than a segment, a chain is as fast with fewer messages, so only an override selects
 * this. */
void tutti_scatter_allgather_build_tree(tutti_tree_builder *tree)
{
    const tutti_link *link = &tree->layout->node[tree->scatter_host].link;
    bool is_promising = tree->layout->host_count > 3 && link->latency * link->rate > TUTTI_MIN_SEGMENT_BYTES;
    if (!tutti_tree_check_budget(tree, is_promising ? 0 : INFINITY)) return;

    build_budgeted_tree(tree, false);
    tutti_tree_sort_children(tree);
}

/* In a direct exchange among k siblings, one that owns the fraction f moves 1 + (k - 2) f vectors in each direction.
 * So shares proportional to seconds * rate - 1 finish together, and siblings too slow for that own nothing. On
 * entry, `shares` has each child's rate; on return, each child's share and the rate of `parent`. */
static void compute_sibling_shares(const tutti_layout *layout, int parent, double *shares)
{
    const tutti_node *nodes = layout->node;
    double extra = -1.999; /* becomes k - 2, kept positive */
    double total_rate = 0;

    for (int child = nodes[parent].first_child; child >= 0; child = nodes[child].next_sibling) {
        extra++;
        total_rate += shares[child];
    }

    double seconds = INFINITY;
    for (double previous_seconds = 0; previous_seconds != seconds;) {
        double owner_count = 0, owner_rate = 0;
        for (int child = nodes[parent].first_child; child >= 0; child = nodes[child].next_sibling) {
            if (seconds * shares[child] <= 1) continue;
            owner_count++;
            owner_rate += shares[child];
        }
        previous_seconds = seconds;
        seconds = MIN(seconds, (extra + owner_count) / owner_rate);
    }

    for (int child = nodes[parent].first_child; child >= 0; child = nodes[child].next_sibling)
        shares[child] = MAX(seconds * shares[child] - 1, 0) / extra;
    shares[parent] = MIN(nodes[parent].link.rate, total_rate);
}

void tutti_shares_compute(const tutti_layout *layout, bool is_overlapped, double *shares)
{
    /* A ring's link carries everything but its host's share, so equal shares minimise the maximum. */
    for (int host = 0; host < layout->host_count; host++)
        shares[host] = is_overlapped ? layout->node[host].link.rate : 1.0 / layout->host_count;

    if (!is_overlapped) return;

    for (int node = layout->host_count; node < layout->node_count; node++) compute_sibling_shares(layout, node, shares);
    shares[layout->node_count - 1] = 1;
    for (int node = layout->node_count - 2; node >= 0; node--) shares[node] *= shares[layout->node[node].parent];
}
