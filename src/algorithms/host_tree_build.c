/* Turns a route into one rank's steps. The rank keeps the sums that it receives in scratch memory, and adds siblings
 * only when it has to send their ancestor. The sum that includes its own terms is always in TUTTI_OUTPUT. */
#include "algorithms/intra_host.h"
#include "algorithms/tree_route.h"
#include "util/assertion.h"

enum { TERM_PHASE, RESULT_PHASE };

/* `region` holds the sum of `subtree` for as many bytes of the vector, from `offset` on. Adding it to its sibling
 * overwrites one of the two, which no route needs again. */
typedef struct {
    tutti_subtree subtree;
    size_t offset;
    tutti_region region;
} partial_sum;

typedef struct {
    tutti_builder *plan;
    tutti_tree_route *route;
    int leaf;
    partial_sum *sums;
    size_t sum_count, sum_capacity;
} route_builder;

static bool is_same_subtree(tutti_subtree a, tutti_subtree b)
{
    return a.first == b.first && a.end == b.end;
}

static void split_subtree(tutti_subtree parent, tutti_subtree children[2])
{
    TUTTI_ASSERT(parent.end - parent.first > 1);
    int middle = parent.first + (1 << tutti_tree_count_levels(parent.end - parent.first)) / 2;
    children[0] = (tutti_subtree){parent.first, middle};
    children[1] = (tutti_subtree){middle, parent.end};
}

static void record_sum(route_builder *builder, tutti_subtree subtree, size_t offset, tutti_region region)
{
    if (tutti_reserve(&builder->sums, &builder->sum_capacity, builder->sum_count + 1, sizeof *builder->sums))
        builder->sums[builder->sum_count++] = (partial_sum){subtree, offset, region};
    else
        builder->plan->failed = true;
}

/* Looks for the sum of `subtree` at `offset`, and cuts `*bytes` where that sum ends, or where it begins if it is not
 * found. Returns an empty region in that case. */
static tutti_region find_sum(const route_builder *builder, tutti_subtree subtree, size_t offset, size_t *bytes)
{
    for (const partial_sum *sum = builder->sums; sum < builder->sums + builder->sum_count; sum++) {
        if (!is_same_subtree(sum->subtree, subtree) || sum->offset + sum->region.bytes <= offset) continue;
        if (sum->offset > offset) {
            *bytes = MIN(*bytes, sum->offset - offset);
            continue;
        }

        *bytes = MIN(*bytes, sum->offset + sum->region.bytes - offset);
        return tutti_region_slice(sum->region, offset - sum->offset, *bytes);
    }
    return (tutti_region){};
}

/* Adds the steps that compute the sum of `subtree` from `offset` on, and returns its region. That has at most `bytes`,
 * and fewer if the operands have arrived in several parts. */
static tutti_region compute_sum(route_builder *builder, tutti_subtree subtree, size_t offset, size_t bytes)
{
    if (builder->plan->failed) return (tutti_region){TUTTI_OUTPUT, offset, bytes};
    tutti_region found = find_sum(builder, subtree, offset, &bytes);
    if (found.bytes > 0) return found;

    tutti_subtree children[2];
    split_subtree(subtree, children);
    tutti_region left = compute_sum(builder, children[0], offset, bytes);
    tutti_region right = compute_sum(builder, children[1], offset, left.bytes);
    left.bytes = right.bytes;

    bool is_swapped = right.buffer == TUTTI_OUTPUT;
    tutti_region result = is_swapped ? right : left;
    tutti_combine(builder->plan, result, is_swapped ? left : right);
    record_sum(builder, subtree, offset, result);
    return result;
}

/* For a subtree with this rank's leaf. Returns the region of its sum. */
static tutti_region compute_own_sum(route_builder *builder, tutti_subtree subtree, size_t offset, size_t bytes)
{
    for (size_t done_bytes = 0; done_bytes < bytes;)
        done_bytes += compute_sum(builder, subtree, offset + done_bytes, bytes - done_bytes).bytes;
    return (tutti_region){TUTTI_OUTPUT, offset, bytes};
}

/* Returns the region of the transfer's message. Several sums are copied together, so that they need only one. */
static tutti_region prepare_message(route_builder *builder, const tutti_tree_transfer *transfer)
{
    const tutti_subtree *subtrees = builder->route->subtrees + transfer->first_subtree;
    if (transfer->subtree_count == 1) return compute_own_sum(builder, subtrees[0], transfer->offset, transfer->bytes);

    tutti_region message = tutti_builder_reserve_scratch(builder->plan, transfer->subtree_count * transfer->bytes);
    for (size_t packed_bytes = 0; packed_bytes < message.bytes;) {
        size_t done_bytes = packed_bytes % transfer->bytes;
        tutti_region sum = compute_sum(builder, subtrees[packed_bytes / transfer->bytes], transfer->offset + done_bytes,
                                       transfer->bytes - done_bytes);
        tutti_copy(builder->plan, tutti_region_slice(message, packed_bytes, sum.bytes), sum);
        packed_bytes += sum.bytes;
    }
    return message;
}

static void send_sums(route_builder *builder)
{
    const tutti_tree_route *route = builder->route;
    const tutti_tree_transfer *previous = nullptr;
    tutti_region message = {};
    for (int i = 0; i < route->transfer_count; i++) {
        const tutti_tree_transfer *transfer = &route->transfers[i];
        if (transfer->from != builder->leaf) continue;

        bool is_repeated = previous && previous->offset == transfer->offset && previous->bytes == transfer->bytes;
        if (!is_repeated) message = prepare_message(builder, transfer);
        tutti_send(builder->plan, route->rank_of_leaf[transfer->to], message);
        previous = transfer;
    }
}

/* Adds the transfer's only sum on arrival, which saves a copy. Returns false unless this rank has the sibling's sum in
 * TUTTI_OUTPUT. */
static bool reduce_on_arrival(route_builder *builder, const tutti_tree_transfer *transfer)
{
    const tutti_tree_route *route = builder->route;
    tutti_subtree received = route->subtrees[transfer->first_subtree];
    tutti_subtree parent = {0, route->leaf_count};
    tutti_subtree sibling;
    for (;;) {
        tutti_subtree children[2];
        split_subtree(parent, children);
        bool is_right = received.first >= children[1].first;
        sibling = children[!is_right];
        if (is_same_subtree(children[is_right], received)) break;
        parent = children[is_right];
    }

    size_t bytes = transfer->bytes;
    tutti_region operand = find_sum(builder, sibling, transfer->offset, &bytes);
    if (operand.buffer != TUTTI_OUTPUT || operand.bytes < transfer->bytes) return false;

    tutti_receive_reduce(builder->plan, route->rank_of_leaf[transfer->from], operand);
    record_sum(builder, parent, transfer->offset, operand);
    return true;
}

/* In an exchange, this rank's own sum is still being sent while the others arrive. */
static void receive_sums(route_builder *builder, bool is_exchange)
{
    const tutti_tree_route *route = builder->route;
    for (int i = 0; i < route->transfer_count; i++) {
        const tutti_tree_transfer *transfer = &route->transfers[i];
        if (transfer->to != builder->leaf) continue;
        if (!is_exchange && transfer->subtree_count == 1 && reduce_on_arrival(builder, transfer)) continue;

        tutti_region message = tutti_builder_reserve_scratch(builder->plan, transfer->subtree_count * transfer->bytes);
        tutti_receive(builder->plan, route->rank_of_leaf[transfer->from], message);
        for (int index = 0; index < transfer->subtree_count; index++)
            record_sum(builder, route->subtrees[transfer->first_subtree + index], transfer->offset,
                       tutti_region_slice(message, index * transfer->bytes, transfer->bytes));
    }
}

static int find_leaf(const tutti_tree_route *route, int rank)
{
    int leaf = 0;
    while (route->rank_of_leaf[leaf] != rank) leaf++;
    return leaf;
}

/* Adds the rounds of `route`. The receivers of its last round then have their ranges of the result. */
static void add_reduction(tutti_builder *plan, tutti_tree_route *route)
{
    route_builder builder = {plan, route, .leaf = find_leaf(route, plan->rank)};
    tutti_region whole = {TUTTI_OUTPUT, 0, route->offsets[route->slice_count]};
    record_sum(&builder, (tutti_subtree){builder.leaf, builder.leaf + 1}, 0, whole);

    plan->phase = TERM_PHASE;
    for (int round = 0; round < route->round_count; round++) {
        tutti_tree_route_list_round(route, round, builder.leaf);
        plan->failed |= route->failed;
        send_sums(&builder);
        receive_sums(&builder, round >= route->first_exchange_round);
    }

    for (int i = 0; i < route->transfer_count; i++) {
        const tutti_tree_transfer *transfer = &route->transfers[i];
        if (transfer->to == builder.leaf)
            compute_own_sum(&builder, (tutti_subtree){0, route->leaf_count}, transfer->offset, transfer->bytes);
    }
    free(builder.sums);
}

static void return_results(tutti_builder *plan, tutti_tree_route *route)
{
    int leaf = find_leaf(route, plan->rank);
    plan->phase = RESULT_PHASE;
    for (int round = MIN(route->first_exchange_round, route->round_count) - 1; round >= 0; round--) {
        tutti_tree_route_list_round(route, round, leaf);
        for (int i = route->transfer_count - 1; i >= 0; i--) {
            const tutti_tree_transfer *transfer = &route->transfers[i];
            tutti_region region = {TUTTI_OUTPUT, transfer->offset, transfer->bytes};
            if (transfer->to == leaf)
                tutti_send(plan, route->rank_of_leaf[transfer->from], region);
            else
                tutti_receive(plan, route->rank_of_leaf[transfer->to], region);
        }
    }
}

/* For a Reduce_scatter. Orders the blocks like the slices of `route`, and passes those of this host to their ranks. */
static void deliver_blocks(tutti_builder *plan, const tutti_tree_route *route)
{
    const tutti_layout *layout = route->layout;
    int *order = tutti_builder_allocate(plan, layout->rank_count, sizeof *order);
    plan->schedule.order = order;
    plan->phase = RESULT_PHASE;

    for (int slice = 0; order && slice < route->slice_count; slice++) {
        int leader = route->rank_of_leaf[route->owners[slice]];
        int host = layout->host_of[leader];
        tutti_region block = {TUTTI_OUTPUT, route->offsets[slice], 0};
        for (int position = layout->first_rank[host]; position < layout->first_rank[host + 1]; position++) {
            int rank = layout->order[position];
            *order++ = rank;
            block = tutti_region_slice(block, block.bytes, tutti_problem_get_block_bytes(plan->problem, rank));
            if (rank == leader) continue;

            if (plan->rank == leader) tutti_send(plan, rank, block);
            if (plan->rank == rank) tutti_receive(plan, leader, block);
        }
    }
}

static void add_routes(tutti_builder *plan, const tutti_choice *choice, tutti_tree_route *local,
                       tutti_tree_route *between_hosts)
{
    const tutti_problem *problem = plan->problem;
    const tutti_collective_traits *traits = tutti_problem_get_traits(problem);
    int leader = tutti_host_tree_get_leader(problem, problem->layout->host_of[plan->rank]);

    add_reduction(plan, local);
    if (plan->rank == leader) add_reduction(plan, between_hosts);
    if (traits->shape == TUTTI_BLOCKS) deliver_blocks(plan, between_hosts);
    if (!traits->distributes) return;

    if (plan->rank == leader) return_results(plan, between_hosts);
    plan->phase = RESULT_PHASE;
    tutti_local_distribute(plan, choice->fanout, leader, (tutti_region){TUTTI_OUTPUT, 0, problem->bytes});
}

void tutti_host_tree_build(tutti_builder *plan, const tutti_choice *choice)
{
    tutti_tree_route local, between_hosts;
    tutti_tree_route_create_local(&local, plan->problem, choice, plan->problem->layout->host_of[plan->rank]);
    tutti_tree_route_create(&between_hosts, plan->problem, choice);
    if (!local.failed && !between_hosts.failed) add_routes(plan, choice, &local, &between_hosts);

    plan->failed |= local.failed || between_hosts.failed;
    tutti_tree_route_free(&local);
    tutti_tree_route_free(&between_hosts);
}
