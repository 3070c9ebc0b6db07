/* Träff's broadcast on a circulant graph. A circulant over all hosts would send many copies through an uplink, so
 * its members are the children of the top switch, and a chain forwards the data within each.
 * Cost: n blocks reach p members in n - 1 + ceil(log2 p) rounds, which is minimal, and every link carries the vector
 * once. Best for long vectors on many equal hosts. */
#include "algorithms/heterogeneous.h"
#include "algorithms/intra_host.h"
#include "util/assertion.h"

#include <math.h>
#include <stdlib.h>

constexpr int MAX_BLOCKS = 1024;
constexpr int MAX_SKIPS = 31;
constexpr int MAX_BLOCK_BYTES = 256 << 10;
constexpr int NO_BLOCK = INT_MIN / 2; /* a block index that stays negative; the root receives nothing */

typedef struct {
    const tutti_problem *problem;
    int member_count, skip_count;
    int skip[MAX_SKIPS + 1]; /* the distance of a send in each round of a cycle, followed by `member_count` */
    int *member;             /* the members' nodes, starting with the root's */
    int stripe_count;        /* each stripe has its own circulant */
    int stripe_index;        /* the current stripe */
} circulant;

static bool create_circulant(circulant *graph, const tutti_problem *problem)
{
    const tutti_layout *layout = problem->layout;
    *graph = (circulant){problem, .member = tutti_allocate(layout->host_count, sizeof(int))};
    if (!graph->member) return false;
    graph->member_count = 1;
    for (int child = layout->node[layout->node_count - 1].first_child; child >= 0;
         child = layout->node[child].next_sibling) {
        if (tutti_node_has_host(&layout->node[child], layout->host_of[problem->root]))
            graph->member[0] = child;
        else
            graph->member[graph->member_count++] = child;
    }

    while (1 << graph->skip_count < graph->member_count) graph->skip_count++;
    graph->skip[graph->skip_count] = graph->member_count;
    for (int k = graph->skip_count; k; k--) graph->skip[k - 1] = howmany(graph->skip[k], 2);
    return true;
}

/* Returns the host at `hop` in the chain of `member`. The host at hop 0 takes part in the circulant. */
static int get_chain_host(const circulant *graph, int member, int hop)
{
    const tutti_layout *layout = graph->problem->layout;
    const tutti_node *node = &layout->node[graph->member[tutti_modulo(member, graph->member_count)]];
    int source = layout->host_of[graph->problem->root];
    int start = tutti_node_has_host(node, source) ? source - node->first_host : 0;
    return node->first_host + (hop + start) % node->host_count;
}

static int get_stripe_rank(const circulant *graph, int member, int hop)
{
    return tutti_stripe_get_rank(graph->problem, get_chain_host(graph, member, hop), graph->stripe_count,
                                 graph->stripe_index);
}

/* Returns the bit of the first block that `member` receives: the smallest skip in its greedy sum of skips. Returns 0
 * for the root. */
static unsigned get_base_block(const circulant *graph, int member)
{
    member = tutti_modulo(member, graph->member_count);
    for (int k = graph->skip_count - 1; member; k--) {
        TUTTI_ASSERT(k >= 0); /* every member is a sum of skips */
        if (graph->skip[k] == member) return 1u << k;
        if (graph->skip[k] < member) member -= graph->skip[k];
    }
    return 0;
}

/* Returns those bits of `mask` that are the base blocks of the members at distances `near` to `far` behind `member`. */
static unsigned find_blocks_behind(const circulant *graph, int member, int near, int far, unsigned mask)
{
    unsigned found = 0;
    for (int distance = near; distance <= far && found != mask; distance++)
        found |= get_base_block(graph, member - distance) & mask;
    return found;
}

/* Returns the block that `member` receives in round `last_round` of a cycle, relative to the cycle's first block. A
 * negative one belongs to the previous cycle. */
static int get_received_block(const circulant *graph, int member, int last_round)
{
    member = tutti_modulo(member, graph->member_count);
    unsigned base = get_base_block(graph, member);
    unsigned missing = ((1u << graph->skip_count) - 1) & ~base;
    int block = 0;
    for (int k = 0, reach = 0; k <= last_round; k++) {
        reach += graph->skip[k];
        if (graph->skip[k] <= member && member < graph->skip[k + 1]) {
            block = __builtin_ctz(base);
            continue;
        }

        unsigned available = missing;
        if (k < graph->skip_count - 1)
            available = find_blocks_behind(graph, member, graph->skip[k], graph->skip[k + 1] - 1, missing);
        if (!available) available = find_blocks_behind(graph, member, graph->skip[k + 1], reach, missing);
        int chosen = 31 - __builtin_clz(available);
        missing &= ~(1u << chosen);
        block = chosen - graph->skip_count;
    }
    return block;
}

static int count_blocks(size_t stripe_bytes, size_t element_bytes, size_t segment_bytes)
{
    return (int)MIN(MIN(howmany(stripe_bytes, segment_bytes), stripe_bytes / element_bytes), MAX_BLOCKS);
}

/* An index after the last block means the last block, and a negative one an empty region. */
static tutti_region get_block_region(tutti_region stripe, size_t element_bytes, int block_count, int block)
{
    return block < 0 ? (tutti_region){0}
                     : tutti_region_split(stripe, element_bytes, block_count, MIN(block, block_count - 1));
}

/* Adds the rounds of `member`. The first rounds are skipped, so that the last block starts a cycle. */
static void add_circulant_rounds(tutti_builder *plan, const circulant *graph, int member, tutti_region stripe,
                                 int block_count)
{
    int skip_count = graph->skip_count;
    int incoming[MAX_SKIPS] = {0};
    int outgoing[MAX_SKIPS] = {0};
    for (int k = 0; k < skip_count; k++) {
        int receiver = member + graph->skip[k];
        incoming[k] = member != 0 ? get_received_block(graph, member, k) : NO_BLOCK;
        outgoing[k] = receiver != graph->member_count ? get_received_block(graph, receiver, k) : NO_BLOCK;
    }

    size_t element_bytes = graph->problem->element_bytes;
    int first_round = tutti_modulo(1 - block_count, skip_count);
    for (int round = first_round; round < first_round + block_count - 1 + skip_count; round++) {
        int k = round % skip_count;
        int first_block = round - k - first_round;
        plan->round = round;
        tutti_send(plan, get_stripe_rank(graph, member + graph->skip[k], 0),
                   get_block_region(stripe, element_bytes, block_count, first_block + outgoing[k]));
        tutti_receive(plan, get_stripe_rank(graph, member - graph->skip[k], 0),
                      get_block_region(stripe, element_bytes, block_count, first_block + incoming[k]));
    }
}

static void build_stripe(tutti_builder *plan, const circulant *graph, const tutti_choice *choice, int member)
{
    const tutti_problem *problem = plan->problem;
    tutti_region whole = {TUTTI_OUTPUT, 0, problem->bytes};
    tutti_region stripe = tutti_region_split(whole, problem->element_bytes, graph->stripe_count, graph->stripe_index);
    int block_count = count_blocks(stripe.bytes, problem->element_bytes, choice->segment_bytes);
    int host_count = problem->layout->node[graph->member[member]].host_count;
    int hop = tutti_modulo(problem->layout->host_of[plan->rank] - get_chain_host(graph, member, 0), host_count);
    int stripe_rank = get_stripe_rank(graph, member, hop);

    plan->phase = graph->stripe_index % TUTTI_PLANNER_PHASE_COUNT;
    tutti_stripe_send_from_root(plan, stripe_rank, stripe);
    if (plan->rank == stripe_rank) {
        if (hop) tutti_receive(plan, get_stripe_rank(graph, member, hop - 1), stripe);
        if (!hop && block_count && graph->skip_count) add_circulant_rounds(plan, graph, member, stripe, block_count);
        if (hop + 1 < host_count) tutti_send(plan, get_stripe_rank(graph, member, hop + 1), stripe);
    }

    tutti_local_distribute(plan, choice->fanout, stripe_rank, stripe);
}

void tutti_circulant_build(tutti_builder *plan, const tutti_choice *choice)
{
    const tutti_layout *layout = plan->problem->layout;
    circulant graph;
    if (!create_circulant(&graph, plan->problem)) {
        plan->failed = true;
        return;
    }

    int member = 0;
    while (!tutti_node_has_host(&layout->node[graph.member[member]], layout->host_of[plan->rank])) member++;
    graph.stripe_count = choice->stripe_count;
    for (graph.stripe_index = 0; graph.stripe_index < graph.stripe_count; graph.stripe_index++)
        build_stripe(plan, &graph, choice, member);

    free(graph.member);
}

/* Adds the traffic between hosts, and returns the longest time that one block of each stripe needs down a chain. */
static double add_traffic(tutti_cost_model *model, const circulant *graph, double block_count)
{
    const tutti_layout *layout = model->problem->layout;
    double bytes = model->problem->bytes;
    double message_count = block_count * graph->stripe_count;
    double max_chain_seconds = 0;

    for (int member = 0; member < graph->member_count; member++) {
        for (int k = 0; member && k < graph->skip_count; k++)
            tutti_cost_model_add_streams(model, get_chain_host(graph, member - graph->skip[k], 0),
                                         get_chain_host(graph, member, 0), bytes / graph->skip_count,
                                         message_count / graph->skip_count, graph->stripe_count);
        double chain_seconds = 0;
        for (int hop = 1; hop < layout->node[graph->member[member]].host_count; hop++) {
            int from = get_chain_host(graph, member, hop - 1);
            int to = get_chain_host(graph, member, hop);
            tutti_link path = tutti_layout_get_path(layout, from, to);
            tutti_cost_model_add_streams(model, from, to, bytes, message_count, graph->stripe_count);
            chain_seconds += path.overhead + path.latency +
                             bytes / block_count / tutti_link_get_throughput(&path, graph->stripe_count);
        }
        max_chain_seconds = MAX(max_chain_seconds, chain_seconds);
    }
    return max_chain_seconds;
}

static double estimate_seconds(tutti_cost_model *model, const circulant *graph, const tutti_choice *choice,
                               double block_count)
{
    const tutti_problem *problem = model->problem;
    double stripe_bytes = (double)problem->bytes / graph->stripe_count;
    double message_bytes = tutti_local_get_message_bytes(problem->layout, stripe_bytes, stripe_bytes / block_count);
    tutti_local_traffic local = {problem->bytes, problem->bytes / MAX(message_bytes, 1), message_bytes,
                                 graph->stripe_count, choice->fanout};

    tutti_local_add_cost(model, problem, &local, 1);
    double chain_seconds = add_traffic(model, graph, block_count);
    tutti_cost_model_set_stripe_count(model, graph->stripe_count);

    tutti_round_cost round = tutti_cost_model_end_round(model);
    /* Rounds are not synchronised, so a block may share its link with one from each other skip. */
    double fill_seconds = graph->skip_count * (graph->skip_count * round.link / block_count + round.latency +
                                               problem->layout->node[0].link.overhead);
    return tutti_round_get_busy_seconds(round) * (block_count - 1) / block_count + fill_seconds + chain_seconds +
           tutti_local_estimate_fill_seconds(problem, &local);
}

/* With fewer blocks than skips, this is a binomial tree with more messages, so only an override selects it. */
double tutti_circulant_estimate_cost(tutti_cost_model *model, tutti_choice *choice)
{
    const tutti_problem *problem = model->problem;
    const tutti_layout *layout = problem->layout;
    circulant graph;
    if (!create_circulant(&graph, problem)) return tutti_cost_model_fail(model);

    tutti_local_choose_stripes(problem, choice);
    graph.stripe_count = choice->stripe_count;

    double fill_seconds_per_byte =
        graph.stripe_count * MAX(graph.skip_count - 1, 1) / layout->node[layout->host_count - 1].link.rate;
    choice->segment_bytes =
        MIN(tutti_choose_pipeline_segment_bytes(layout, problem->bytes, fill_seconds_per_byte, graph.stripe_count),
            MAX_BLOCK_BYTES);

    double block_count =
        MAX(count_blocks(problem->bytes / graph.stripe_count, problem->element_bytes, choice->segment_bytes), 1);
    bool is_promising = graph.member_count > 3 && block_count >= graph.skip_count;
    double steps = is_promising ? 20.0 * graph.member_count * graph.skip_count : INFINITY;
    double seconds =
        tutti_cost_model_check_budget(model, steps) ? estimate_seconds(model, &graph, choice, block_count) : INFINITY;

    free(graph.member);
    return seconds;
}
