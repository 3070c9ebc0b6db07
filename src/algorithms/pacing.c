/* Two ways to send every block directly without overflowing a switch port.
 * Cost: that of pairwise plus one start-up. Best for long blocks and shallow switch buffers.
 *
 * Credits: a receiver grants segments, and never has more outstanding than its share of the buffers on their path. That
 * needs no knowledge of other ranks' sizes, no common clock and no exact rates. If all links are busy, receivers
 * compete for the same senders and leave their own links idle, so the delays are faster there.
 *
 * Delays, after Yamada, Okita and Ino, reconstructed from the abstract of their paper: a port's backlog is what has
 * arrived minus what its link has sent. Each block gets the same fraction of the link and of the buffer that it has of
 * the port's load, and each segment leaves as early as its fraction of every port on its path allows. */
#include "algorithms/planners.h"

#include <math.h>
#include <stdlib.h>

/* The fraction of a buffer that a plan may fill. */
constexpr double CREDIT_FILL = 0.9;
constexpr double DELAY_FILL = 0.125;

/* The fraction of a link's rate that remains after headers and measurement errors. */
constexpr double USABLE_RATE = 0.96;

/* How many granted segments a buffer must hold: one arrives, one is granted, and one fills in for a busy sender. */
constexpr int CREDIT_SEGMENT_COUNT = 3;

/* The schedule's time limits, as multiples of get_response_seconds. */
constexpr int GRANT_EXPIRY_RESPONSES = 8;
constexpr int MAX_CATCH_UP_RESPONSES = 2;

/* If the buffer is not known to be shallow, pacing was forced by the user and only has to keep the link busy. */
static double get_buffer_bytes(const tutti_node *node)
{
    return isfinite(node->link.buffer) ? node->link.buffer : MAX(0.01 * node->link.rate, 16 * TUTTI_MIB);
}

static double get_buffer_seconds(const tutti_node *node)
{
    return get_buffer_bytes(node) / node->link.rate;
}

/* Returns how many receivers' segments may meet in the queue of one direction of a link. A host queues its own
 * segments in its memory. */
static int count_competing_receivers(const tutti_problem *problem, int node, int direction)
{
    const tutti_layout *layout = problem->layout;
    int ranks_below = tutti_layout_count_ranks(layout, node);
    if (direction == TUTTI_UP && node < layout->host_count) return 0;
    if (tutti_problem_get_traits(problem)->to_root) return 1;
    return direction == TUTTI_UP ? layout->rank_count - ranks_below : ranks_below;
}

/* Returns how many bytes rank `to` may have granted over the ports on the path from rank `from`. */
static double compute_window_bytes(const tutti_problem *problem, int from, int to)
{
    const tutti_layout *layout = problem->layout;
    double min_bytes = INFINITY;
    for (tutti_walk walk = tutti_walk_begin(layout->host_of[from], layout->host_of[to]);
         tutti_walk_next(layout, &walk);) {
        int receiver_count = count_competing_receivers(problem, walk.node, walk.direction);
        if (receiver_count)
            min_bytes = MIN(min_bytes, CREDIT_FILL * get_buffer_bytes(&layout->node[walk.node]) / receiver_count);
    }
    return min_bytes;
}

/* Each segment costs CPU time, so this returns the largest size for which every buffer holds `segment_count`
 * segments, and one for each competing receiver. */
static size_t choose_segment_bytes(const tutti_problem *problem, int segment_count)
{
    const tutti_layout *layout = problem->layout;
    double max_bytes = INFINITY;
    for (int node = 0; node < layout->node_count - 1; node++)
        for (int direction = TUTTI_UP; direction <= TUTTI_DOWN; direction++) {
            int receiver_count = count_competing_receivers(problem, node, direction);
            max_bytes = MIN(max_bytes,
                            CREDIT_FILL * get_buffer_bytes(&layout->node[node]) / MAX(segment_count, receiver_count));
        }

    double granularity = max_bytes < TUTTI_JUMBO_BYTES ? TUTTI_JUMBO_BYTES / 4 : TUTTI_JUMBO_BYTES;
    return (size_t)MIN(granularity * MAX(floor(max_bytes / granularity), 1), tutti_choose_bulk_segment_bytes(layout));
}

/* Returns the fraction of the interval between a block's segments by which they are delayed. The pairs of ranks between
 * two hosts are spread evenly over that interval, and the pairs of hosts take turns. With equal blocks and hosts, the
 * hosts' traffic at each instant is then a permutation. */
static double compute_stagger(const tutti_layout *layout, int from, int to)
{
    int from_host = layout->host_of[from];
    int to_host = layout->host_of[to];
    int host_distance = tutti_modulo(to_host - from_host, layout->host_count);
    double host_stagger = (host_distance - 1.0) / (layout->host_count - 1);

    int sender_count = tutti_layout_count_ranks(layout, from_host);
    int receiver_count = tutti_layout_count_ranks(layout, to_host);
    int sender_index = tutti_layout_get_local_index(layout, from);
    int receiver_turn = tutti_modulo(tutti_layout_get_local_index(layout, to) - sender_index, receiver_count);
    return (receiver_turn * sender_count + sender_index + host_stagger) / (sender_count * receiver_count);
}

static tutti_pace get_delay_pace(const tutti_builder *plan, const void *context, int from, int to, size_t bytes)
{
    const tutti_problem *problem = plan->problem;
    const tutti_layout *layout = problem->layout;
    const tutti_load *loads = context;

    /* With variable blocks, a sender assumes that all blocks are as large as its own. */
    double scale = problem->rows ? bytes : 1;
    double seconds = 0;
    double head_start = INFINITY;

    for (tutti_walk walk = tutti_walk_begin(layout->host_of[from], layout->host_of[to]);
         tutti_walk_next(layout, &walk);) {
        const tutti_node *node = &layout->node[walk.node];
        seconds = MAX(seconds, scale * loads[walk.node].bytes[walk.direction] / (USABLE_RATE * node->link.rate));
        head_start = MIN(head_start, DELAY_FILL * get_buffer_seconds(node));
    }

    size_t segment_bytes = howmany(bytes, howmany(bytes, plan->schedule.segment_bytes));
    double interval_seconds = seconds * segment_bytes / bytes;
    return (tutti_pace){.delay_seconds = (float)(compute_stagger(layout, from, to) * interval_seconds - head_start),
                        .seconds_per_byte = (float)(seconds / bytes),
                        .segment_bytes = (uint32_t)segment_bytes};
}

static tutti_pace get_credit_pace(const tutti_builder *plan, const void *context, int from, int to, size_t bytes)
{
    const tutti_layout *layout = plan->problem->layout;
    const tutti_choice *choice = context;
    double window = compute_window_bytes(plan->problem, from, to);

    /* Only the sender knows that a block is short, since the receiver's capacity may be larger. */
    if (from == plan->rank && bytes <= window / layout->rank_count) return (tutti_pace){0};

    tutti_pace pace = {.credit = (float)(choice->segment_bytes / window),
                       .segment_bytes = (uint32_t)choice->segment_bytes};

    /* An eager sender must not wait for a late root. Its timeout assumes that all blocks are as large as its own, and
     * depends on its position, so that senders do not collide after it either. */
    if (tutti_problem_get_traits(plan->problem)->to_root && bytes <= TUTTI_EAGER_BYTES) {
        tutti_link path = tutti_layout_get_path(layout, layout->host_of[from], layout->host_of[to]);
        pace.grant_timeout_seconds =
            (float)((layout->rank_count + layout->position[from]) * (bytes / path.rate + path.latency));
    }
    return pace;
}

/* Returns whether most hosts' links are busy most of the time. */
static bool is_saturated(const tutti_problem *problem, const tutti_load *loads)
{
    const tutti_layout *layout = problem->layout;
    double seconds = 0;
    for (int host = 0; host < layout->host_count; host++)
        seconds += loads[host].bytes[TUTTI_UP] / layout->node[host].link.rate;
    return !tutti_problem_get_traits(problem)->to_root &&
           seconds > 0.4 * layout->host_count * tutti_lower_bound_compute(problem, loads).seconds;
}

static double estimate_paced_cost(tutti_cost_model *model, tutti_choice *choice, int segment_count)
{
    const tutti_layout *layout = model->problem->layout;
    if (!tutti_cost_model_check_budget(model, layout->has_shallow_buffers ? 100.0 * layout->rank_count : INFINITY))
        return INFINITY;
    choice->segment_bytes = choose_segment_bytes(model->problem, segment_count);
    return tutti_pairs_estimate_cost(model, choice->segment_bytes, true) + tutti_estimate_startup_seconds(layout);
}

/* Returns how long this rank's host needs to fill a buffer and learn of it. */
static double get_response_seconds(const tutti_builder *plan)
{
    const tutti_layout *layout = plan->problem->layout;
    return get_buffer_seconds(&layout->node[layout->host_of[plan->rank]]) + tutti_estimate_startup_seconds(layout);
}

/* If all links are busy, a granted segment queues at its sender as often as at its receiver. A cycle of two queues that
 * holds n segments keeps each of them busy for n / (n + 1) of the time. Variable blocks rarely keep all links busy. */
double tutti_credit_estimate_cost(tutti_cost_model *model, tutti_choice *choice)
{
    double seconds = estimate_paced_cost(model, choice, CREDIT_SEGMENT_COUNT);
    if (tutti_problem_get_traits(model->problem)->has_variable_blocks) return seconds;

    bool has_busy_senders = is_saturated(model->problem, model->loads);
    return has_busy_senders ? seconds * (CREDIT_SEGMENT_COUNT + 1) / CREDIT_SEGMENT_COUNT : seconds;
}

void tutti_credit_build(tutti_builder *plan, const tutti_choice *choice)
{
    plan->schedule.grant_expiry_seconds = GRANT_EXPIRY_RESPONSES * get_response_seconds(plan);
    tutti_pairs_add_steps(plan, get_credit_pace, choice);
}

/* Hosts that begin at different times are n periodic sources with random phases. Their queue exceeds x segments with a
 * probability of about exp(-2 x^2 / n). Shorter segments would make a loss rarer, but each costs CPU time. */
static int count_queued_segments(const tutti_layout *layout)
{
    return (int)ceil(sqrt(MAX(layout->host_count - 1, 1)));
}

double tutti_delay_estimate_cost(tutti_cost_model *model, tutti_choice *choice)
{
    /* The delays depend on the sizes of all blocks, so with variable blocks only an override selects this algorithm. */
    if (tutti_problem_get_traits(model->problem)->has_variable_blocks &&
        !tutti_cost_model_check_budget(model, INFINITY))
        return INFINITY;
    return estimate_paced_cost(model, choice, count_queued_segments(model->problem->layout)) / USABLE_RATE;
}

void tutti_delay_build(tutti_builder *plan, const tutti_choice *)
{
    /* With variable blocks, the loads are those of one-byte blocks, and compute_delays scales them. */
    tutti_problem uniform = *plan->problem;
    if (uniform.rows) uniform.bytes = 1;
    uniform.rows = nullptr;

    plan->schedule.max_catch_up_seconds = MAX_CATCH_UP_RESPONSES * get_response_seconds(plan);
    tutti_load *loads = tutti_loads_compute(&uniform);
    plan->failed |= !loads;
    if (loads) tutti_pairs_add_steps(plan, get_delay_pace, loads);

    free(loads);
}
