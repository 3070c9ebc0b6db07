/* Each block goes to the leader of its sender's group, from there in one combined message to the leader of its
 * receiver's group, and on to the receiver. The parameter selects the groups: 1 is all ranks, 2 the subtrees of the
 * top switch, and so on down to the hosts. From 2 on, a single host is split into about sqrt(p) groups.
 * All blocks have one size: for an Alltoallv, the caller puts the short ones into slots of a fixed size.
 * Cost: three start-ups, and G (G - 1) + 2 (p - G) messages for G groups. Best for short blocks on many ranks. */
#include "algorithms/planners.h"

#include <math.h>
#include <stdlib.h>

constexpr int MAX_SLOT_BYTES = 4096;
constexpr int ALWAYS_EAGER_BYTES = 2048;
constexpr int MAX_BLOCK_MAP_ENTRIES = 1 << 18;

typedef struct {
    int first, end; /* the positions [first, end) in the layout's order */
    int leader;     /* a rank */
} rank_group;

/* Returns the group that contains `position`, or an empty one if `position` is the rank count. */
static rank_group get_group(const tutti_problem *problem, const tutti_choice *choice, int position)
{
    const tutti_layout *layout = problem->layout;
    if (position >= layout->rank_count) return (rank_group){.first = position, .end = position};

    int depth = choice->parameters[0];
    const tutti_node *node = &layout->node[layout->host_of[layout->order[position]]];
    while (node->depth >= depth) node = &layout->node[node->parent];
    int first = layout->first_rank[node->first_host];
    int end = layout->first_rank[node->first_host + node->host_count];
    if (layout->host_count == 1 && depth > 1) {
        int group_size = (int)ceil(sqrt(layout->rank_count));
        first = position - position % group_size;
        end = MIN(first + group_size, layout->rank_count);
    }

    int root_position = layout->position[problem->root];
    bool has_root = tutti_problem_get_traits(problem)->is_rooted && root_position >= first && root_position < end;
    return (rank_group){first, end, has_root ? problem->root : layout->order[first]};
}

/* Returns the size of the block between two positions, or 0 if they are equal. */
static size_t get_pair_bytes(const tutti_problem *problem, int from, int to)
{
    if (from == to) return 0;
    return tutti_problem_get_pair_bytes(problem, problem->layout->order[from], problem->layout->order[to]);
}

/* The current region of each block from or to `members`: a leader's group, or any other rank alone. */
typedef struct {
    tutti_builder *plan;
    rank_group members;
    tutti_region *outgoing, *incoming; /* by member, then by the position of the other end */
} block_map;

static tutti_region *get_block_region(const block_map *map, int from, int to)
{
    size_t rank_count = map->plan->problem->layout->rank_count;
    if (from >= map->members.first && from < map->members.end)
        return &map->outgoing[(from - map->members.first) * rank_count + to];
    return &map->incoming[(to - map->members.first) * rank_count + from];
}

/* Receives all blocks from the positions of `from` to those of `to` in one message. */
static void receive_blocks(const block_map *map, int peer, rank_group from, rank_group to)
{
    tutti_builder *plan = map->plan;
    size_t start = plan->schedule.scratch_bytes;
    for (int source = from.first; source < from.end; source++)
        for (int target = to.first; target < to.end; target++)
            *get_block_region(map, source, target) =
                tutti_builder_reserve_scratch(plan, get_pair_bytes(plan->problem, source, target));

    tutti_receive(plan, peer, (tutti_region){TUTTI_SCRATCH, start, plan->schedule.scratch_bytes - start});
}

/* Packs all blocks from the positions of `from` to those of `to` into one message, and sends it. */
static void send_blocks(const block_map *map, int peer, rank_group from, rank_group to)
{
    tutti_builder *plan = map->plan;
    size_t start = plan->schedule.scratch_bytes;
    for (int source = from.first; source < from.end; source++)
        for (int target = to.first; target < to.end; target++)
            tutti_copy(plan, tutti_builder_reserve_scratch(plan, get_pair_bytes(plan->problem, source, target)),
                       *get_block_region(map, source, target));

    tutti_send(plan, peer, (tutti_region){TUTTI_SCRATCH, start, plan->schedule.scratch_bytes - start});
}

static void add_leader_steps(const block_map *map, const tutti_choice *choice, rank_group all)
{
    const tutti_problem *problem = map->plan->problem;
    const int *order = problem->layout->order;
    rank_group group = map->members;

    for (int position = group.first; position < group.end; position++)
        if (order[position] != group.leader)
            receive_blocks(map, order[position], (rank_group){position, position + 1, 0}, all);

    for (int position = group.end % all.end; position != group.first;) {
        rank_group other = get_group(problem, choice, position);
        receive_blocks(map, other.leader, other, group);
        send_blocks(map, other.leader, group, other);
        position = other.end % all.end;
    }

    for (int position = group.first; position < group.end; position++)
        if (order[position] != group.leader)
            send_blocks(map, order[position], all, (rank_group){position, position + 1, 0});
}

void tutti_aggregate_build(tutti_builder *plan, const tutti_choice *choice)
{
    const tutti_problem *problem = plan->problem;
    const tutti_layout *layout = problem->layout;
    int position = layout->position[plan->rank];
    rank_group group = get_group(problem, choice, position), self = {position, position + 1, plan->rank},
               all = {0, layout->rank_count, 0};
    block_map map = {plan, group.leader == plan->rank ? group : self, nullptr, nullptr};
    size_t entry_count = (size_t)(map.members.end - map.members.first) * layout->rank_count;
    tutti_region *blocks = tutti_pairs_compute_regions(plan);

    map.outgoing = tutti_builder_allocate(plan, entry_count, 2 * sizeof(tutti_region));
    if (blocks && map.outgoing) {
        map.incoming = map.outgoing + entry_count;
        for (int other = 0; other < layout->rank_count; other++)
            *get_block_region(&map, position, other) = blocks[layout->order[other]];
        if (group.leader == plan->rank) {
            add_leader_steps(&map, choice, all);
        } else {
            send_blocks(&map, group.leader, self, all);
            receive_blocks(&map, group.leader, all, self);
        }
        for (int other = 0; other < layout->rank_count; other++)
            if (get_pair_bytes(problem, other, position))
                tutti_copy(plan, blocks[layout->rank_count + layout->order[other]],
                           *get_block_region(&map, other, position));
    }

    free(blocks);
    free(map.outgoing);
}

/* Returns the bytes from one group to another, if every block has problem->bytes. */
static double compute_group_bytes(const tutti_problem *problem, double sender_count, bool root_sends,
                                  double receiver_count, bool root_receives)
{
    const tutti_collective_traits *traits = tutti_problem_get_traits(problem);
    return (traits->from_root ? root_sends : sender_count) * (traits->to_root ? root_receives : receiver_count) *
           problem->bytes;
}

/* Adds the traffic from the members to their leaders if `is_inward`, and otherwise back. */
static void add_member_traffic(tutti_cost_model *model, const tutti_choice *choice, bool is_inward)
{
    const tutti_problem *problem = model->problem;
    const tutti_layout *layout = problem->layout;
    double bytes = is_inward ? compute_group_bytes(problem, 1, false, layout->rank_count, true)
                             : compute_group_bytes(problem, layout->rank_count, true, 1, false);
    double message_count = ceil(bytes / choice->segment_bytes);

    for (int host = 0; host < layout->host_count; host++) {
        int leader_host = layout->host_of[get_group(problem, choice, layout->first_rank[host]).leader];
        int member_count = tutti_layout_count_ranks(layout, host) - (host == leader_host);
        if (layout->host_count == 1)
            member_count = get_group(problem, choice, 0).end - 1; /* its groups are concurrent */
        for (int i = 0; i < member_count; i++)
            tutti_cost_model_add_stream(model, is_inward ? host : leader_host, is_inward ? leader_host : host, bytes,
                                        message_count);
    }
}

static void add_leader_traffic(tutti_cost_model *model, const tutti_choice *choice)
{
    const tutti_problem *problem = model->problem;
    const tutti_layout *layout = problem->layout;
    for (rank_group from = get_group(problem, choice, 0); from.first < layout->rank_count;
         from = get_group(problem, choice, from.end))
        for (rank_group to = get_group(problem, choice, 0); to.first < layout->rank_count;
             to = get_group(problem, choice, to.end)) {
            if (from.first == to.first) continue;
            double bytes = compute_group_bytes(problem, from.end - from.first, from.leader == problem->root,
                                               to.end - to.first, to.leader == problem->root);
            tutti_cost_model_add_stream(model, layout->host_of[from.leader], layout->host_of[to.leader], bytes,
                                        ceil(bytes / choice->segment_bytes));
        }
}

double tutti_aggregate_estimate_cost(tutti_cost_model *model, tutti_choice *choice)
{
    const tutti_problem *problem = model->problem;
    const tutti_layout *layout = problem->layout;
    const tutti_collective_traits *traits = tutti_problem_get_traits(problem);
    double group_count = 0, max_group_size = 0;

    for (rank_group group = get_group(problem, choice, 0); group.first < layout->rank_count;
         group = get_group(problem, choice, group.end)) {
        group_count++;
        max_group_size = MAX(max_group_size, group.end - group.first);
    }

    double block_count = traits->is_rooted ? layout->rank_count : 2 * max_group_size * layout->rank_count;
    if (traits->has_variable_blocks && problem->bytes > MAX_SLOT_BYTES) return INFINITY;
    if (!tutti_fits_scratch(2 * block_count * problem->bytes) ||
        max_group_size * layout->rank_count > MAX_BLOCK_MAP_ENTRIES)
        return INFINITY;

    if (!tutti_cost_model_check_budget(model, 40 * block_count + 4 * max_group_size * layout->rank_count +
                                                  8 * group_count * group_count))
        return INFINITY;

    /* A combined message must be eager whenever its blocks would have been. */
    if (traits->is_rooted && problem->bytes <= TUTTI_EAGER_BYTES)
        choice->segment_bytes = MAX(problem->bytes, ALWAYS_EAGER_BYTES);

    double seconds = tutti_estimate_packing_seconds(layout, block_count, problem->bytes);
    add_member_traffic(model, choice, true);
    seconds += tutti_cost_model_end_lockstep_round(model);
    add_leader_traffic(model, choice);
    seconds += tutti_cost_model_end_lockstep_round(model);
    add_member_traffic(model, choice, false);
    return seconds + tutti_cost_model_end_lockstep_round(model);
}
