/* A reduce-scatter inside each host gives each of its first ranks a stripe of the vector. A second one between the
 * hosts reduces each stripe, and two allgathers follow. In a reduce-scatter, the terms of slice i are combined one by
 * one, from member i + 1 around to member i. Both routes between the hosts give that order:
 *   1  The partial result moves around the ring. Best if consecutive ranks share a rack, or buffers are shallow.
 *   2  All terms go directly to their owner. Best if the ranks are scattered over the racks.
 * Cost: on one switch, 2 (N - 1) start-ups between N hosts and no bytes above the lower bound. */
#include "algorithms/intra_host.h"
#include "algorithms/ordered.h"

#include <math.h>

enum { RING_ROUTE = 1, DIRECT_ROUTE };

typedef struct {
    const int *ranks;
    const int *slices; /* by member, the slice that it owns; or nullptr if that is the member's index */
    int count, index;  /* of the members, and of the planning rank */
    tutti_region region;
    int slice_count; /* further slices are empty */
} member_ring;

static int get_rank(const member_ring *ring, int shift)
{
    return ring->ranks[tutti_modulo(ring->index + shift, ring->count)];
}

/* Returns the slice that the member at `shift` from the planning rank owns. */
static tutti_region get_slice(const tutti_builder *plan, const member_ring *ring, int shift)
{
    int member = tutti_modulo(ring->index + shift, ring->count);
    int slice = ring->slices ? ring->slices[member] : member;
    if (slice >= ring->slice_count) return tutti_region_slice(ring->region, 0, 0);
    return tutti_region_split(ring->region, plan->problem->element_bytes, ring->slice_count, slice);
}

static tutti_region receive_into_scratch(tutti_builder *plan, int peer, size_t bytes)
{
    tutti_region received = tutti_builder_reserve_scratch(plan, bytes);
    tutti_receive(plan, peer, received);
    return received;
}

static void reduce_around_ring(tutti_builder *plan, const member_ring *ring)
{
    for (int hop = 1; hop < ring->count; hop++) {
        tutti_send(plan, get_rank(ring, 1), get_slice(plan, ring, -hop));
        tutti_region slice = get_slice(plan, ring, -hop - 1);
        tutti_combine(plan, slice, receive_into_scratch(plan, get_rank(ring, -1), slice.bytes));
    }
}

/* `by_host` has the members of `ring` in the order of the layout. Sending in that order loads all racks evenly. */
static void reduce_at_owners(tutti_builder *plan, const member_ring *ring, const member_ring *by_host)
{
    for (int shift = 1; shift < by_host->count; shift++)
        tutti_send(plan, get_rank(by_host, shift), get_slice(plan, by_host, shift));

    tutti_region slice = get_slice(plan, ring, 0);
    tutti_region partial = {};
    for (int shift = 1; shift < ring->count; shift++) {
        tutti_region received = receive_into_scratch(plan, get_rank(ring, shift), slice.bytes);
        if (shift > 1) tutti_combine(plan, received, partial);
        partial = received;
    }
    if (ring->count > 1) tutti_combine(plan, slice, partial);
}

static void gather_around_ring(tutti_builder *plan, const member_ring *ring)
{
    for (int hop = 0; hop < ring->count - 1; hop++) {
        tutti_send(plan, get_rank(ring, 1), get_slice(plan, ring, -hop));
        tutti_receive(plan, get_rank(ring, -1), get_slice(plan, ring, -hop - 1));
    }
}

/* The allgather changes no bits, so its ring has the hosts in the order of the layout. */
static void add_inter_host_steps(tutti_builder *plan, const tutti_rank_partition *hosts, tutti_region stripe, int route)
{
    const tutti_layout *layout = plan->problem->layout;
    int *ranks_by_group = tutti_builder_allocate(plan, hosts->count, 3 * sizeof(int));
    if (!ranks_by_group) return;

    int *ranks_by_host = ranks_by_group + hosts->count;
    int *groups_by_host = ranks_by_host + hosts->count;
    for (int group = 0; group < hosts->count; group++) {
        int rank = tutti_rank_partition_get_ranks(hosts, group)[hosts->local_index];
        ranks_by_group[group] = rank;
        ranks_by_host[layout->host_of[rank]] = rank;
        groups_by_host[layout->host_of[rank]] = group;
    }

    member_ring reducers = {ranks_by_group, nullptr, hosts->count, hosts->local_group, stripe, hosts->count};
    member_ring gatherers = {ranks_by_host, groups_by_host, hosts->count, layout->host_of[plan->rank],
                             stripe,        hosts->count};
    if (route == DIRECT_ROUTE)
        reduce_at_owners(plan, &reducers, &gatherers);
    else
        reduce_around_ring(plan, &reducers);

    plan->phase++;
    gather_around_ring(plan, &gatherers);
    free(ranks_by_group);
}

static int count_stripes(const tutti_layout *layout)
{
    int stripe_count = layout->rank_count;
    for (int host = 0; host < layout->host_count; host++)
        stripe_count = MIN(stripe_count, tutti_layout_count_ranks(layout, host));
    return stripe_count;
}

void tutti_ordered_ring_build(tutti_builder *plan, const tutti_choice *choice)
{
    const tutti_problem *problem = plan->problem;
    tutti_rank_partition hosts;
    if (!tutti_rank_partition_create(&hosts, problem->layout, TUTTI_GROUP_BY_HOST, plan->rank)) {
        plan->failed = true;
        return;
    }

    member_ring local_ring = {.ranks = tutti_rank_partition_get_ranks(&hosts, hosts.local_group),
                              .count = tutti_rank_partition_get_size(&hosts, hosts.local_group),
                              .index = hosts.local_index,
                              .region = {TUTTI_OUTPUT, 0, problem->bytes},
                              .slice_count = count_stripes(problem->layout)};
    tutti_copy(plan, local_ring.region, (tutti_region){TUTTI_INPUT, 0, problem->bytes});
    reduce_around_ring(plan, &local_ring);

    if (local_ring.index < local_ring.slice_count)
        add_inter_host_steps(plan, &hosts, get_slice(plan, &local_ring, 0), choice->parameters[0]);

    plan->phase = 1;
    gather_around_ring(plan, &local_ring);
    free(hosts.ranks);
}

/* Only the two routes compete, so the estimate omits the work inside the hosts. */
double tutti_ordered_ring_estimate_cost(tutti_cost_model *model, tutti_choice *choice)
{
    const tutti_layout *layout = model->problem->layout;
    int host_count = layout->host_count;
    int stripe_count = count_stripes(layout);
    double slice_bytes = (double)model->problem->bytes / host_count; /* in all stripes together */
    tutti_rank_partition hosts;
    if (!tutti_rank_partition_create(&hosts, layout, TUTTI_GROUP_BY_HOST, 0)) return tutti_cost_model_fail(model);

    /* With two segments in a slice, a link stays busy while one of them is forwarded. */
    while (choice->segment_bytes > TUTTI_JUMBO_BYTES &&
           2.0 * (double)choice->segment_bytes * stripe_count > slice_bytes)
        choice->segment_bytes /= 2;
    double message_count = stripe_count * ceil(slice_bytes / stripe_count / (double)choice->segment_bytes);

    bool is_direct = choice->parameters[0] == DIRECT_ROUTE;
    tutti_cost_model_begin(model, stripe_count, false);
    for (int group = 0; group < host_count; group++)
        for (int shift = 1; shift < host_count; shift++) {
            int from = layout->host_of[hosts.ranks[hosts.first[group]]];
            int to = layout->host_of[hosts.ranks[hosts.first[(group + (is_direct ? shift : 1)) % host_count]]];
            tutti_cost_model_add_streams(model, from, to, slice_bytes, message_count,
                                         is_direct || shift == 1 ? stripe_count : 0);
        }
    free(hosts.ranks);

    tutti_round_cost round = tutti_cost_model_end_round(model);
    double reduce_seconds = tutti_round_get_busy_seconds(round) + (is_direct ? 1 : host_count - 1) * round.latency;

    for (int host = 0; host_count > 1 && host < host_count; host++)
        tutti_cost_model_add_streams(model, host, (host + 1) % host_count, slice_bytes, message_count, stripe_count);
    return reduce_seconds + (host_count - 1) * tutti_cost_model_end_lockstep_round(model);
}
