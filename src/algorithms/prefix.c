/* Scan and Exscan. A partial result only ever moves to a higher rank, so no rank needs the data of a later one.
 *   chain       Each rank extends the prefix of its predecessor, as a sequential loop would.
 *               Cost: p - 1 start-ups, and no bytes above the lower bound. Best for long vectors.
 *   doubling:k  In each round, a rank's partial result grows to k times as many ranks.
 *               Cost: log_k p rounds of k - 1 vectors. Best for short vectors, and for many ranks. */
#include "algorithms/planners.h"

#include <math.h>

static bool is_exclusive(const tutti_problem *problem)
{
    return tutti_problem_get_traits(problem)->is_exclusive;
}

/* Returns the region that has the partial result up to and including this rank. The output of an Exscan lacks this
 * rank's own term, so that is added in the scratch buffer. */
static tutti_region prepare_inclusive_result(tutti_builder *plan, bool has_received)
{
    size_t bytes = plan->problem->bytes;
    tutti_region input = {TUTTI_INPUT, 0, bytes};
    tutti_region output = {TUTTI_OUTPUT, 0, bytes};
    if (!has_received) return input;
    if (!is_exclusive(plan->problem)) return output;

    tutti_region scratch = {TUTTI_SCRATCH, 0, bytes};
    plan->schedule.scratch_bytes = bytes;
    tutti_copy(plan, scratch, input);
    tutti_combine(plan, scratch, output);
    return scratch;
}

/* Prepends the partial result of `peer` to the output. */
static void receive_prefix(tutti_builder *plan, int peer)
{
    tutti_region output = {TUTTI_OUTPUT, 0, plan->problem->bytes};
    if (is_exclusive(plan->problem) && peer == plan->rank - 1)
        tutti_receive(plan, peer, output);
    else
        tutti_receive_reduce(plan, peer, output);
}

/* Rank 0 receives nothing, so its result in a Scan is its input. */
static void finish_schedule(tutti_builder *plan)
{
    size_t bytes = plan->problem->bytes;
    plan->schedule.keeps_rank_order = true;
    if (plan->rank == 0 && !is_exclusive(plan->problem))
        tutti_copy(plan, (tutti_region){TUTTI_OUTPUT, 0, bytes}, (tutti_region){TUTTI_INPUT, 0, bytes});
}

void tutti_prefix_chain_build(tutti_builder *plan, const tutti_choice *)
{
    bool has_predecessor = plan->rank > 0;
    bool has_successor = plan->rank + 1 < plan->problem->layout->rank_count;
    if (has_predecessor) receive_prefix(plan, plan->rank - 1);
    if (has_successor) tutti_send(plan, plan->rank + 1, prepare_inclusive_result(plan, has_predecessor));
    finish_schedule(plan);
}

double tutti_prefix_chain_estimate_cost(tutti_cost_model *model, tutti_choice *choice)
{
    const tutti_layout *layout = model->problem->layout;
    double bytes = (double)model->problem->bytes;

    /* The first segment passes all hops in turn. */
    double startup_seconds = 0;
    double fill_seconds_per_byte = 0;
    for (int rank = 1; rank < layout->rank_count; rank++) {
        tutti_link path = tutti_layout_get_path(layout, layout->host_of[rank - 1], layout->host_of[rank]);
        startup_seconds += path.latency + 2 * path.overhead;
        fill_seconds_per_byte += 1 / path.rate;
    }

    choice->segment_bytes = tutti_choose_pipeline_segment_bytes(layout, bytes, fill_seconds_per_byte, 1);
    tutti_choice_limit_staging(choice, 2);
    double segment_count = ceil(bytes / (double)choice->segment_bytes);

    tutti_cost_model_begin(model, TUTTI_STRIPE_PER_RANK, false);
    for (int rank = 1; rank < layout->rank_count; rank++)
        tutti_cost_model_add_stream(model, layout->host_of[rank - 1], layout->host_of[rank], bytes, segment_count);

    double busy_seconds = tutti_round_get_busy_seconds(tutti_cost_model_end_round(model));
    double fill_seconds = fill_seconds_per_byte * bytes / segment_count;
    return startup_seconds + MAX(busy_seconds, fill_seconds + busy_seconds * (1 - 1 / segment_count));
}

static int get_radix(const tutti_choice *choice)
{
    return MAX(choice->parameters[0], 2);
}

/* Before the round with `distance`, each rank's partial result covers that many ranks. */
void tutti_prefix_doubling_build(tutti_builder *plan, const tutti_choice *choice)
{
    int rank_count = plan->problem->layout->rank_count;
    for (long distance = 1; distance < rank_count; distance *= get_radix(choice)) {
        long end = distance * get_radix(choice);
        if (plan->rank + distance < rank_count) {
            tutti_region partial = prepare_inclusive_result(plan, plan->rank > 0 && distance > 1);
            for (long shift = distance; shift < end && plan->rank + shift < rank_count; shift += distance)
                tutti_send(plan, (int)(plan->rank + shift), partial);
        }

        for (long shift = distance; shift < end && shift <= plan->rank; shift += distance)
            receive_prefix(plan, (int)(plan->rank - shift));
    }
    finish_schedule(plan);
}

double tutti_prefix_doubling_estimate_cost(tutti_cost_model *model, tutti_choice *choice)
{
    const tutti_layout *layout = model->problem->layout;
    int radix = MIN(get_radix(choice), layout->rank_count);
    int round_count = 0;
    for (long distance = 1; distance < layout->rank_count; distance *= radix) round_count++;

    size_t stream_count = (size_t)round_count * (radix - 1);
    constexpr double STEPS_PER_STREAM = 10;
    if (!tutti_cost_model_check_budget(model, STEPS_PER_STREAM * (double)stream_count * layout->rank_count))
        return INFINITY;

    tutti_choice_limit_staging(choice, 2 * stream_count);
    double bytes = (double)model->problem->bytes;
    double segment_count = ceil(bytes / (double)choice->segment_bytes);

    double seconds = 0;
    tutti_cost_model_begin(model, TUTTI_STRIPE_PER_RANK, false);
    for (long distance = 1; distance < layout->rank_count; distance *= radix) {
        for (long shift = distance; shift < distance * radix; shift += distance)
            for (long rank = shift; rank < layout->rank_count; rank++)
                tutti_cost_model_add_stream(model, layout->host_of[rank - shift], layout->host_of[rank], bytes,
                                            segment_count);
        seconds += tutti_cost_model_end_lockstep_round(model);
    }
    return seconds;
}
