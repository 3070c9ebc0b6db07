/* Each rank sends its terms directly to their owner, which sends the sums to the ranks that need them. Slow hosts
 * own less, and the root of a Reduce owns nothing.
 * Cost: two start-ups, and on one switch no bytes above the lower bound. Across racks, every host's terms cross the
 * uplinks. Best for long reproducible sums on one switch. */
#include "algorithms/fixed_order.h"
#include "algorithms/forest.h"
#include "algorithms/planners.h"

#include <stdlib.h>

/* The cost estimate takes time quadratic in the host count. */
constexpr int MAX_HOSTS = 256;

/* Returns the offset of each host's slice, followed by the total size; null if out of memory. The caller frees it. */
static size_t *compute_slice_offsets(const tutti_problem *problem)
{
    const tutti_layout *layout = problem->layout;
    size_t *offsets = tutti_blocks_compute_offsets(problem, layout->order);
    size_t element_count = problem->bytes / problem->element_bytes;
    if (!offsets || tutti_problem_get_traits(problem)->shape == TUTTI_BLOCKS) return offsets;

    double *shares = tutti_allocate(layout->node_count, sizeof *shares);
    double total_share = 0;
    double cumulative_share = 0;

    if (!shares) {
        free(offsets);
        return nullptr;
    }

    tutti_shares_compute(layout, true, shares);
    if (tutti_problem_get_traits(problem)->to_root) shares[layout->host_of[problem->root]] = 0;
    for (int host = 0; host < layout->host_count; host++) total_share += shares[host];

    for (int host = 0; total_share > 0 && host < layout->host_count - 1; host++) {
        cumulative_share += shares[host];
        offsets[host + 1] = MIN((size_t)(cumulative_share / total_share * (double)element_count + 0.5), element_count) *
                            problem->element_bytes;
    }

    free(shares);
    return offsets;
}

bool tutti_owner_reduce_fits_scratch(const tutti_problem *problem)
{
    size_t *offsets = compute_slice_offsets(problem);
    size_t host_count = problem->layout->host_count;
    bool fits = offsets && host_count <= MAX_HOSTS;

    for (size_t owner = 0; fits && owner < host_count; owner++)
        fits = (offsets[owner + 1] - offsets[owner]) * host_count <= TUTTI_MAX_SCRATCH_BYTES;

    free(offsets);
    return fits;
}

static bool needs_result(const tutti_problem *problem, int host)
{
    const tutti_collective_traits *traits = tutti_problem_get_traits(problem);
    return traits->distributes || (traits->to_root && host == problem->layout->host_of[problem->root]);
}

/* Adds the terms that flow to the owners or, with `is_result`, the sums that flow back. Returns the largest slice's
 * size. */
static size_t add_slices(tutti_cost_model *model, const size_t *offsets, size_t segment_bytes, bool is_result)
{
    size_t max_bytes = 0;
    for (int owner = 0, host_count = model->problem->layout->host_count; owner < host_count; owner++) {
        size_t bytes = offsets[owner + 1] - offsets[owner];
        max_bytes = MAX(max_bytes, bytes);
        for (int other = 0; other < host_count; other++) {
            if (other == owner || (is_result && !needs_result(model->problem, other))) continue;
            int from = is_result ? owner : other;
            int to = is_result ? other : owner;
            tutti_cost_model_add_stream(model, from, to, (double)bytes, (double)howmany(bytes, segment_bytes));
        }
    }
    return max_bytes;
}

double tutti_owner_reduce_estimate_cost(tutti_cost_model *model, tutti_choice *choice)
{
    const tutti_layout *layout = model->problem->layout;
    int host_count = layout->host_count;
    size_t *offsets = compute_slice_offsets(model->problem);
    if (!offsets) return tutti_cost_model_fail(model);

    /* The pipeline fills with one segment for every owner, a second that may follow it, and the results. With so many
     * streams on a link, segments smaller than a full packet queue behind each other. */
    double fill_seconds_per_byte = 3.0 * host_count / layout->node[host_count - 1].link.rate;
    size_t segment_bytes =
        MAX(tutti_choose_pipeline_segment_bytes(layout, (double)offsets[host_count], fill_seconds_per_byte, 1),
            TUTTI_JUMBO_BYTES);
    tutti_link path = tutti_layout_get_path(layout, 0, host_count - 1);

    choice->segment_bytes = segment_bytes;
    choice->lead_bytes = 2 * segment_bytes + (size_t)(2 * path.latency * path.rate / host_count);

    /* Sums overlap with terms only if a slice has several segments. */
    bool is_pipelined = add_slices(model, offsets, segment_bytes, false) > segment_bytes;
    double term_seconds = is_pipelined ? path.latency : tutti_cost_model_end_lockstep_round(model);

    add_slices(model, offsets, segment_bytes, true);
    free(offsets);
    return term_seconds + tutti_cost_model_end_lockstep_round(model);
}

void tutti_owner_reduce_build(tutti_builder *plan, const tutti_choice *)
{
    const tutti_problem *problem = plan->problem;
    const tutti_layout *layout = problem->layout;
    int host = layout->host_of[plan->rank];
    size_t *offsets = compute_slice_offsets(problem);

    int first_result = 0;
    plan->failed |= !offsets;
    for (plan->phase = 0; offsets && plan->phase < 2; plan->phase++)
        for (int shift = 1; shift < layout->host_count; shift++) {
            int other = (host + shift) % layout->host_count;
            int peer = layout->order[other];
            tutti_region local_slice = {TUTTI_OUTPUT, offsets[host], offsets[host + 1] - offsets[host]};
            tutti_region peer_slice = {TUTTI_OUTPUT, offsets[other], offsets[other + 1] - offsets[other]};

            if (plan->phase == 0) {
                tutti_send(plan, peer, peer_slice);
                tutti_receive_reduce(plan, peer, local_slice);
                first_result = plan->schedule.step_count;
            } else {
                if (needs_result(problem, other)) tutti_send(plan, peer, local_slice);
                if (needs_result(problem, host)) tutti_receive(plan, peer, peer_slice);
            }
        }

    tutti_builder_link_mirrors(plan, first_result);
    free(offsets);
}
