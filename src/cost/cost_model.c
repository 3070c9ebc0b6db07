/* The cost model. A link or a memory takes bytes / rate. A CPU takes its overhead for each message plus the time of
 * its copies. A path takes its latency. */
#include "cost/cost_model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

constexpr int HEADER_BYTES = 100; /* per message, on a link */
constexpr int MAX_SAMPLE_RANKS = 512;
constexpr int MAX_OVERHEADS_PER_LATENCY = 8;
constexpr int MANY_SENDERS = -1;
constexpr double RETRANSMISSION_SECONDS = 0.2; /* the minimum timeout of Linux's TCP */

/* The traffic in one direction of a link. */
typedef struct {
    double bytes, message_count, stream_count;
    int sender;     /* 1 + the only sending host, 0 for none, or MANY_SENDERS */
    uint64_t peers; /* for a host's link: a bit for each host at the other end, modulo 64 */
} directed_traffic;

struct tutti_link_traffic {
    directed_traffic directions[2];
    directed_traffic local; /* between the ranks of a host */
    tutti_host_work work;
};

tutti_status tutti_cost_model_create(tutti_cost_model *model, const tutti_problem *problem, tutti_error *error)
{
    const tutti_layout *layout = problem->layout;
    *model = (tutti_cost_model){.problem = problem,
                                .loads = tutti_loads_compute(problem),
                                .budget_steps = INFINITY,
                                .min_skipped_steps = INFINITY,
                                .sample_node = layout->node_count - 1,
                                .traffic = tutti_allocate(layout->node_count, sizeof(tutti_link_traffic))};

    if (!model->loads || !model->traffic) {
        tutti_cost_model_free(model);
        return tutti_fail_memory(error);
    }

    model->lower_bound = tutti_lower_bound_compute(problem, model->loads);
    while (model->sample_node >= layout->host_count && tutti_cost_model_get_sample_size(model) > MAX_SAMPLE_RANKS)
        model->sample_node = layout->node[model->sample_node].first_child;
    return TUTTI_OK;
}

void tutti_cost_model_free(tutti_cost_model *model)
{
    free(model->loads);
    free(model->traffic);
    *model = (tutti_cost_model){0};
}

void tutti_cost_model_set_budget(tutti_cost_model *model, double steps)
{
    model->budget_steps = steps;
}

bool tutti_cost_model_check_budget(tutti_cost_model *model, double steps)
{
    if (steps > model->budget_steps) model->min_skipped_steps = MIN(model->min_skipped_steps, steps);
    return steps <= model->budget_steps;
}

double tutti_cost_model_fail(tutti_cost_model *model)
{
    model->failed = true;
    return INFINITY;
}

void tutti_cost_model_begin(tutti_cost_model *model, int stripe_count, bool is_sampled)
{
    model->stripe_count = stripe_count;
    model->is_sampled = is_sampled;
    model->has_overflow = false;
}

int tutti_cost_model_get_sample_size(const tutti_cost_model *model)
{
    return tutti_layout_count_ranks(model->problem->layout, model->sample_node);
}

void tutti_cost_model_set_stripe_count(tutti_cost_model *model, int stripe_count)
{
    model->stripe_count = stripe_count;
}

static void merge_traffic(directed_traffic *sum, const directed_traffic *addend)
{
    sum->bytes += addend->bytes;
    sum->message_count += addend->message_count;
    sum->stream_count += addend->stream_count;
    sum->sender = !sum->sender || sum->sender == addend->sender ? addend->sender : MANY_SENDERS;
    sum->peers |= addend->peers;
}

void tutti_cost_model_add_streams(tutti_cost_model *model, int from_host, int to_host, double bytes,
                                  double message_count, int stream_count)
{
    const tutti_layout *layout = model->problem->layout;
    directed_traffic addend = {bytes, message_count, stream_count, .sender = from_host + 1};
    double latency = 0;

    for (tutti_walk walk = tutti_walk_begin(from_host, to_host); tutti_walk_next(layout, &walk);) {
        int peer = walk.direction == TUTTI_UP ? to_host : from_host;
        addend.peers = (uint64_t)1 << peer % 64;
        merge_traffic(&model->traffic[walk.node].directions[walk.direction], &addend);
        latency += layout->node[walk.node].link.latency;
    }

    model->latency = MAX(model->latency, latency);
}

void tutti_cost_model_add_stream(tutti_cost_model *model, int from_host, int to_host, double bytes,
                                 double message_count)
{
    if (bytes == 0) return;
    if (from_host == to_host)
        merge_traffic(&model->traffic[to_host].local, &(directed_traffic){bytes, message_count, .stream_count = 1});
    else
        tutti_cost_model_add_streams(model, from_host, to_host, bytes, message_count, 1);
}

void tutti_cost_model_add_link_traffic(tutti_cost_model *model, int node, int direction, double bytes,
                                       double message_count, bool is_paced)
{
    const tutti_layout *layout = model->problem->layout;
    double pair_count = model->loads[node].pair_counts[direction];
    directed_traffic addend = {bytes, message_count, pair_count, is_paced ? 0 : MANY_SENDERS, UINT64_MAX};
    merge_traffic(&model->traffic[node].directions[direction], &addend);
    model->latency = MAX(model->latency, tutti_layout_get_path(layout, 0, layout->host_count - 1).latency);
}

void tutti_cost_model_add_work(tutti_cost_model *model, int host, tutti_host_work work)
{
    model->traffic[host].work.max_seconds += work.max_seconds;
    model->traffic[host].work.mean_seconds += work.mean_seconds;
    model->traffic[host].work.memory_bytes += work.memory_bytes;
}

static int count_active_ranks(const tutti_cost_model *model, int node)
{
    return MIN(model->stripe_count, tutti_layout_count_ranks(model->problem->layout, node));
}

/* Returns the maximum of the times of the host's busiest rank and of its memory. With one stripe, that rank is an
 * end of every stream inside the host; otherwise the streams' ends are distributed over the ranks. */
static double estimate_host_seconds(const tutti_cost_model *model, int host)
{
    const tutti_layout *layout = model->problem->layout;
    const tutti_link *link = &layout->node[host].link;
    const tutti_link_traffic *traffic = &model->traffic[host];
    const directed_traffic *up = &traffic->directions[TUTTI_UP];
    const directed_traffic *down = &traffic->directions[TUTTI_DOWN];
    bool reduces = tutti_problem_get_traits(model->problem)->reduces;
    double stripe_count = count_active_ranks(model, host);
    double parallelism = MAX(MIN(stripe_count / 2, traffic->local.stream_count), 1);
    double network_seconds =
        (up->message_count + down->message_count) * link->overhead + reduces * down->bytes / link->copy_rate;
    double local = tutti_estimate_copy_seconds(layout, traffic->local.bytes, traffic->local.message_count);
    tutti_host_work work = traffic->work;

    work.max_seconds += local / parallelism;
    work.mean_seconds += 2 * local / tutti_layout_count_ranks(layout, host);
    work.memory_bytes += (2 + reduces) * traffic->local.bytes + up->bytes + down->bytes;
    return MAX(network_seconds / stripe_count + tutti_host_work_get_seconds(layout, work),
               work.memory_bytes / link->memory_rate);
}

/* Returns the overhead of opening a rank's streams sequentially. The path latency covers the first stream in each
 * direction, and the links carry nothing yet that would hide the others. */
static double estimate_opening_seconds(const tutti_cost_model *model, int host)
{
    const directed_traffic *directions = model->traffic[host].directions;
    double stripe_count = count_active_ranks(model, host);
    double extra_stream_count = 0;
    for (int direction = 0; direction < 2; direction++)
        extra_stream_count += MAX(directions[direction].stream_count / stripe_count - 1, 0);
    return extra_stream_count * model->problem->layout->node[host].link.overhead;
}

/* Returns the time of one direction of the link of node `index`. Sets `has_overflow` if its buffer overflows. */
static double estimate_link_seconds(tutti_cost_model *model, int index, int direction)
{
    const tutti_layout *layout = model->problem->layout;
    const tutti_node *node = &layout->node[index];
    const directed_traffic *traffic = &model->traffic[index].directions[direction];
    if (traffic->bytes == 0) return 0;

    bool is_above_sample = model->is_sampled && index > model->sample_node && !node->first_host;

    double scale =
        is_above_sample ? (double)tutti_layout_count_ranks(layout, index) / tutti_cost_model_get_sample_size(model) : 1;

    double bytes = scale * (traffic->bytes + HEADER_BYTES * traffic->message_count);

    /* A host queues what it sends in its own memory, which does not overflow. */
    bool is_switch_port = direction == TUTTI_DOWN || index >= layout->host_count;
    if (is_switch_port && traffic->sender == MANY_SENDERS && bytes > node->link.buffer) model->has_overflow = true;

    double connection_count =
        MIN(traffic->stream_count, (double)count_active_ranks(model, index) * __builtin_popcountll(traffic->peers));
    return bytes / tutti_link_get_throughput(&node->link, MAX(connection_count, 1));
}

tutti_round_cost tutti_cost_model_end_round(tutti_cost_model *model)
{
    const tutti_layout *layout = model->problem->layout;
    tutti_round_cost round = {.latency = MAX(model->latency, layout->memory.latency)};
    double opening = 0;

    for (int node = 0; node < layout->node_count; node++) {
        double up = estimate_link_seconds(model, node, TUTTI_UP);
        double down = estimate_link_seconds(model, node, TUTTI_DOWN);
        round.link = MAX(round.link, MAX(up, down));
        if (node >= layout->host_count) continue;
        round.host = MAX(round.host, estimate_host_seconds(model, node));
        opening = MAX(opening, estimate_opening_seconds(model, node));
    }

    round.latency += opening;
    memset(model->traffic, 0, layout->node_count * sizeof(tutti_link_traffic));
    model->latency = 0;
    return round;
}

double tutti_cost_model_end_lockstep_round(tutti_cost_model *model)
{
    tutti_round_cost round = tutti_cost_model_end_round(model);
    return tutti_round_get_busy_seconds(round) + round.latency;
}

double tutti_cost_model_get_timeout_seconds(const tutti_cost_model *model)
{
    return model->has_overflow && tutti_layout_uses_kernel(model->problem->layout) ? RETRANSMISSION_SECONDS : 0;
}

double tutti_cost_model_get_total_seconds(const tutti_cost_model *model, double round_seconds)
{
    return MAX(round_seconds, model->lower_bound.seconds) + tutti_cost_model_get_timeout_seconds(model);
}

double tutti_estimate_startup_seconds(const tutti_layout *layout)
{
    const tutti_link *link = &layout->node[0].link;
    return 2 * (link->latency + link->overhead);
}

size_t tutti_choose_pipeline_segment_bytes(const tutti_layout *layout, double bytes, double fill_seconds_per_byte,
                                           int stripe_count)
{
    /* A latency of a few overheads is spent in the hosts, and recurs with each segment. A longer one is the delay of a
     * link, which the segments in flight hide. */
    const tutti_link *link = &layout->node[0].link;
    bool is_long_link = link->latency > MAX_OVERHEADS_PER_LATENCY * link->overhead;
    double hop_startup = 2 * ((is_long_link ? link->overhead : link->latency) + link->overhead);

    /* Stripes start their segments concurrently, but every rank of a host then copies each segment in and out. */
    double startup = MAX(hop_startup / stripe_count, MIN(hop_startup, 4 * layout->memory.overhead));
    double optimal_bytes = sqrt(startup * bytes / fill_seconds_per_byte);

    /* A segment that is too long to be sent eagerly takes three messages. */
    if (tutti_layout_uses_kernel(layout) && optimal_bytes > TUTTI_EAGER_BYTES) optimal_bytes *= sqrt(3);

    size_t segment_bytes = TUTTI_MIN_SEGMENT_BYTES;
    while (segment_bytes < tutti_choose_bulk_segment_bytes(layout) && 1.4 * segment_bytes < optimal_bytes)
        segment_bytes *= 2;
    return segment_bytes;
}

size_t tutti_choose_bulk_segment_bytes(const tutti_layout *layout)
{
    const tutti_link *link = &layout->node[0].link;
    size_t segment_bytes = TUTTI_EAGER_BYTES / 2;

    /* The kernel's copies need most of a rank's time, so sending one segment and receiving another may take only a
     * quarter of the time in which the link carries them. */
    if (tutti_layout_uses_kernel(layout))
        return (double)segment_bytes > 8 * link->overhead * link->rate ? segment_bytes : TUTTI_MAX_SEGMENT_BYTES;

    while (segment_bytes < TUTTI_MAX_SEGMENT_BYTES && segment_bytes < 8 * (link->latency + link->overhead) * link->rate)
        segment_bytes *= 2;
    return segment_bytes;
}
