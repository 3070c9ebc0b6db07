/* Sends every block directly to its receiver, all concurrently, starting with the nearest in cyclic order.
 * Cost: one start-up for each block, and no byte crosses a link twice. Best for long blocks and deep switch buffers. */
#include "algorithms/planners.h"

#include <math.h>
#include <stdlib.h>

/* Sets the pace of the step for `region`, the block from rank `from` to rank `to`. Only links are paced. */
static void set_pace(tutti_builder *plan, tutti_pace_function *get_pace, const void *context, int from, int to,
                     tutti_region region)
{
    bool is_paced = get_pace && region.bytes && !tutti_layout_is_same_host(plan->problem->layout, from, to);
    plan->pace = is_paced ? get_pace(plan, context, from, to, region.bytes) : (tutti_pace){0};
}

void tutti_pairs_add_steps(tutti_builder *plan, tutti_pace_function *get_pace, const void *context)
{
    const tutti_problem *problem = plan->problem;
    const tutti_layout *layout = problem->layout;
    tutti_region *regions = tutti_pairs_compute_regions(plan);
    if (!regions) return;

    int position = layout->position[plan->rank];
    bool receives_empty_blocks = problem->sends_empty_blocks && !tutti_problem_get_traits(problem)->from_root;
    for (int shift = 1; shift < layout->rank_count; shift++) {
        int sender = layout->order[tutti_modulo(position - shift, layout->rank_count)];
        tutti_region region = regions[layout->rank_count + sender];
        if (!region.bytes && !receives_empty_blocks) continue;
        set_pace(plan, get_pace, context, sender, plan->rank, region);
        tutti_receive(plan, sender, region);
    }

    for (int shift = 1; shift < layout->rank_count; shift++) {
        int receiver = layout->order[tutti_modulo(position + shift, layout->rank_count)];
        tutti_region region = regions[receiver];
        if (!region.bytes && !problem->sends_empty_blocks) continue;
        set_pace(plan, get_pace, context, plan->rank, receiver, region);
        tutti_send(plan, receiver, region);
    }

    plan->pace = (tutti_pace){0};
    free(regions);
}

double tutti_pairs_estimate_cost(tutti_cost_model *model, size_t segment_bytes, bool is_paced)
{
    const tutti_layout *layout = model->problem->layout;
    const tutti_collective_traits *traits = tutti_problem_get_traits(model->problem);
    tutti_cost_model_begin(model, traits->is_rooted ? 1 : TUTTI_STRIPE_PER_RANK, false);

    for (int node = 0; node < layout->node_count - 1; node++)
        for (int direction = TUTTI_UP; direction <= TUTTI_DOWN; direction++) {
            const tutti_load *load = &model->loads[node];
            double message_count = MAX(load->pair_counts[direction], load->bytes[direction] / segment_bytes);
            bool avoids_incast = is_paced || traits->from_root || load->pair_counts[direction] < 2;
            tutti_cost_model_add_link_traffic(model, node, direction, load->bytes[direction], message_count,
                                              avoids_incast);
        }

    double bytes = model->problem->bytes;
    double message_count = ceil(bytes / TUTTI_LOCAL_SEGMENT_BYTES);
    for (int host = 0; host < layout->host_count; host++) {
        double block_count = tutti_problem_count_local_pairs(model->problem, host);
        double seconds = block_count * tutti_estimate_copy_seconds(layout, bytes, message_count);
        double mean_seconds = 2 * seconds / tutti_layout_count_ranks(layout, host);
        double max_seconds = traits->is_rooted ? seconds : mean_seconds;
        tutti_cost_model_add_work(model, host, (tutti_host_work){max_seconds, mean_seconds, 2 * block_count * bytes});
    }

    tutti_round_cost round = tutti_cost_model_end_round(model);
    return tutti_round_get_busy_seconds(round) + round.latency;
}

double tutti_pairwise_estimate_cost(tutti_cost_model *model, tutti_choice *choice)
{
    if (!tutti_cost_model_check_budget(model, 100.0 * model->problem->layout->rank_count)) return INFINITY;
    tutti_choice_limit_staging(choice, 1);
    return tutti_pairs_estimate_cost(model, choice->segment_bytes, false);
}

void tutti_pairwise_build(tutti_builder *plan, const tutti_choice *)
{
    tutti_pairs_add_steps(plan, nullptr, nullptr);
}
