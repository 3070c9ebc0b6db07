/* Recursive doubling among one leader rank on each host, which first collects its host's data and finally
 * distributes the result. Each round merges k adjacent groups of hosts.
 * Cost: log_k N start-ups, half as many as up and down a tree, but every host sends in every round. Best for short
 * Allreduces and Allgathers. */
#include "algorithms/intra_host.h"
#include "algorithms/planners.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    const tutti_problem *problem;
    size_t *offsets; /* of the blocks; null for a vector */
    int radix;
} exchange_state;

/* Returns the data of up to `count` hosts, starting with host `first`. */
static tutti_region get_group_region(const exchange_state *state, int first, int count)
{
    const tutti_layout *layout = state->problem->layout;
    if (!state->offsets) return (tutti_region){TUTTI_OUTPUT, 0, state->problem->bytes};
    size_t start = state->offsets[layout->first_rank[first]];
    return (tutti_region){TUTTI_OUTPUT, start,
                          state->offsets[layout->first_rank[MIN(first + count, layout->host_count)]] - start};
}

/* Returns the host that sends to `host` the data of the group that starts at `first`. Returns -1 if that group does not
 * exist or contains `host`. In the last group, which may be incomplete, one host may send to several. */
static int find_sender(int host, int first, int group_size, int host_count)
{
    if (first >= host_count || host / group_size == first / group_size) return -1;
    return first + host % group_size % MIN(group_size, host_count - first);
}

static bool create_exchange(exchange_state *state, const tutti_problem *problem, const tutti_choice *choice)
{
    bool reduces = tutti_problem_get_traits(problem)->reduces;
    *state =
        (exchange_state){problem, reduces ? nullptr : tutti_blocks_compute_offsets(problem, problem->layout->order),
                         MAX(choice->parameters[0], 2)};
    return reduces || state->offsets;
}

static void add_round_traffic(tutti_cost_model *model, const exchange_state *state, const tutti_choice *choice,
                              long group_size)
{
    int host_count = model->problem->layout->host_count;
    long merged_size = group_size * state->radix;
    for (int host = 0; host < host_count; host++) {
        long start = host - host % merged_size;
        long end = MIN(start + merged_size, host_count);
        for (long first = start; first < end; first += group_size) {
            int sender = find_sender(host, (int)first, (int)group_size, host_count);
            if (sender < 0) continue;

            size_t bytes = get_group_region(state, (int)first, (int)group_size).bytes;
            tutti_cost_model_add_stream(model, sender, host, (double)bytes, howmany(bytes, choice->segment_bytes));
        }
    }
}

double tutti_leaders_estimate_cost(tutti_cost_model *model, tutti_choice *choice)
{
    const tutti_problem *problem = model->problem;
    const tutti_layout *layout = problem->layout;
    int host_count = layout->host_count;
    int max_round_count = 32 - __builtin_clz(host_count);
    double bytes = (double)tutti_problem_get_total_bytes(problem);

    bool is_promising = host_count > 1 && bytes <= TUTTI_EAGER_BYTES / 2.0;
    double steps = is_promising ? 100.0 * host_count * choice->parameters[0] : INFINITY;
    if (!tutti_cost_model_check_budget(model, steps) || !tutti_fits_scratch(bytes * max_round_count)) return INFINITY;

    exchange_state state;
    if (!create_exchange(&state, problem, choice)) return tutti_cost_model_fail(model);

    tutti_local_choose_fanout(problem, 1, choice);
    double message_bytes = tutti_local_get_message_bytes(layout, bytes, bytes);
    tutti_local_traffic local = {bytes, bytes / MAX(message_bytes, 1), message_bytes, 1, choice->fanout};
    tutti_local_add_cost(model, problem, &local, 1);
    double seconds = tutti_round_get_busy_seconds(tutti_cost_model_end_round(model)) +
                     2 * tutti_local_estimate_fill_seconds(problem, &local);

    tutti_choice_limit_staging(choice, (size_t)8 * state.radix * max_round_count);
    for (long group_size = 1; group_size < host_count; group_size *= state.radix) {
        add_round_traffic(model, &state, choice, group_size);
        seconds += tutti_cost_model_end_lockstep_round(model);
    }

    free(state.offsets);
    return seconds;
}

static void gather_blocks(tutti_builder *plan, const size_t *offsets, int host)
{
    const tutti_layout *layout = plan->problem->layout;
    int first = layout->first_rank[host];
    int leader = layout->order[first];

    for (int position = first + 1; position < layout->first_rank[host + 1]; position++) {
        tutti_region block = {TUTTI_OUTPUT, offsets[position], offsets[position + 1] - offsets[position]};
        if (plan->rank == leader) tutti_receive(plan, layout->order[position], block);
        if (plan->rank == layout->order[position]) tutti_send(plan, leader, block);
    }
}

/* Partial sums are sent from a copy, so that adding the received ones need not wait for the sends. */
static void add_round(tutti_builder *plan, const exchange_state *state, int host, int group_size)
{
    const tutti_layout *layout = plan->problem->layout;
    int local_group = host - host % group_size;
    int first = (int)(host - host % ((long)group_size * state->radix));
    int end = (int)MIN(first + (long)group_size * state->radix, layout->host_count);
    tutti_region outgoing = get_group_region(state, local_group, group_size);

    if (!state->offsets && end - first > group_size) {
        tutti_region source = {plan->schedule.step_count ? TUTTI_OUTPUT : TUTTI_INPUT, 0, outgoing.bytes};
        outgoing = tutti_builder_reserve_scratch(plan, outgoing.bytes);
        tutti_copy(plan, outgoing, source);
    }

    for (int shift = 1; shift < end - first; shift++) {
        int other = first + (host - first + shift) % (end - first);
        if (find_sender(other, local_group, group_size, layout->host_count) == host)
            tutti_send(plan, tutti_layout_get_rank(layout, other, 0), outgoing);
    }

    for (int group = first; group < end; group += group_size) {
        if (group == local_group) continue;
        int sender = tutti_layout_get_rank(layout, find_sender(host, group, group_size, layout->host_count), 0);
        if (state->offsets)
            tutti_receive(plan, sender, get_group_region(state, group, group_size));
        else
            tutti_receive_reduce(plan, sender, get_group_region(state, group, group_size));
    }
}

void tutti_leaders_build(tutti_builder *plan, const tutti_choice *choice)
{
    const tutti_layout *layout = plan->problem->layout;
    int host = layout->host_of[plan->rank];
    int leader = tutti_layout_get_rank(layout, host, 0);
    exchange_state state;

    if (!create_exchange(&state, plan->problem, choice)) {
        plan->failed = true;
        return;
    }

    tutti_region whole = get_group_region(&state, 0, layout->host_count);
    if (state.offsets) {
        gather_blocks(plan, state.offsets, host);
    } else {
        tutti_local_distribute(plan, choice->fanout, leader, whole);
        tutti_builder_reverse(plan, false);
    }

    for (long group_size = 1; plan->rank == leader && group_size < layout->host_count; group_size *= state.radix)
        add_round(plan, &state, host, (int)group_size);
    tutti_local_distribute(plan, choice->fanout, leader, whole);

    free(state.offsets);
}
