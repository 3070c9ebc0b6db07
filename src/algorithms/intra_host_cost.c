/* Estimates the cost of the trees inside hosts, and chooses their fan-out and stripe count. A hop is two copies, one
 * by each end, but a rank that distributes a message copies it once for all its children. A message that a rank
 * forwards is still in its cache, so memory sees each rank's input, result and partial sums once. */
#include "algorithms/intra_host.h"

#include <math.h>

constexpr int MIN_STRIPE_BYTES = 1 << 10;
constexpr int TYPICAL_SEGMENT_BYTES = 16 << 10;
/* The engine splits a step in shared memory by these two. */
constexpr int MIN_MESSAGE_BYTES = 4 << 10;
constexpr int MESSAGES_PER_STEP = 4;
constexpr double MAX_TIME_RATIO = 0.98;   /* more stripes must cut the time to this fraction */
constexpr double FLOW_HEADROOM = 1.2;     /* connections needed for each one that the flow rate suggests */
constexpr double CACHED_COPY_COST = 0.25; /* of a copy within a core's own cache, relative to any other */

/* The shape of a host's tree, assuming groups of equal size. */
typedef struct {
    int depth;
    int child_count;  /* of the source; no rank has more */
    int parent_count; /* ranks that have children */
} tree_shape;

typedef struct {
    int count, size;
} level_groups;

static void count_groups(const tutti_layout *layout, int host, level_groups groups[TUTTI_LEVEL_COUNT])
{
    int first = layout->first_rank[host];
    int last = layout->first_rank[host + 1] - 1;
    for (int level = 0; level < TUTTI_LEVEL_COUNT; level++) {
        int member_count = last - first + 1;
        first = layout->levels[level].group_of[first];
        last = layout->levels[level].group_of[last];
        int group_count = last - first + 1;
        groups[level] = (level_groups){group_count, howmany(member_count, group_count)};
    }
}

static tree_shape compute_shape(const tutti_layout *layout, int host, int fanout)
{
    int rank_count = tutti_layout_count_ranks(layout, host);
    if (fanout == 1) return (tree_shape){rank_count - 1, rank_count > 1, rank_count - 1};

    level_groups groups[TUTTI_LEVEL_COUNT];
    count_groups(layout, host, groups);
    tree_shape shape = {0};
    for (const level_groups *level = groups; level < groups + TUTTI_LEVEL_COUNT; level++) {
        for (int index = level->size - 1; index; index = (index - 1) / fanout) shape.depth++;
        shape.child_count += MIN(fanout, level->size - 1);
        shape.parent_count = MAX(shape.parent_count, level->count * howmany(level->size - 1, fanout));
    }
    return shape;
}

/* A parent's first child has a message after `hop_seconds`, and each further child `gap_seconds` later. */
typedef struct {
    double hop_seconds, gap_seconds;
} send_times;

/* Returns when the last member of a heap has the message. Walks from the heap's last index to its root, comparing the
 * path so far with those through the complete subtrees beside it. */
static double estimate_heap_seconds(int member_count, int fanout, send_times times)
{
    double level_seconds = times.hop_seconds + (fanout - 1) * times.gap_seconds;
    double seconds = 0;
    int height = 0;
    for (int index = member_count - 1; index; index = (index - 1) / fanout) {
        int child_index = (index - 1) % fanout;
        double arrival_seconds = times.hop_seconds + child_index * times.gap_seconds;
        double sibling_seconds = height * level_seconds + (child_index > 0 ? arrival_seconds - times.gap_seconds : 0);
        seconds = MAX(arrival_seconds + seconds, sibling_seconds);
        height++;
    }
    return seconds;
}

static double estimate_tree_seconds(const tutti_layout *layout, int fanout, send_times times)
{
    if (fanout == 1) return (tutti_layout_count_ranks(layout, layout->largest_host) - 1) * times.hop_seconds;

    level_groups groups[TUTTI_LEVEL_COUNT];
    count_groups(layout, layout->largest_host, groups);
    double seconds = 0;
    for (int level = 0; level < TUTTI_LEVEL_COUNT; level++)
        seconds += estimate_heap_seconds(groups[level].size, fanout, times);
    return seconds;
}

/* Returns the fraction of the collective's passes through the tree in which children read one copy of a message. */
static double get_shared_fraction(const tutti_problem *problem, const tutti_local_traffic *traffic)
{
    const tutti_collective_traits *traits = tutti_problem_get_traits(problem);
    if (!traits->distributes || traffic->message_bytes < TUTTI_MIN_SHARED_BYTES) return 0;
    return traits->reduces ? 0.5 : 1;
}

double tutti_local_get_message_bytes(const tutti_layout *layout, double stripe_bytes, double segment_bytes)
{
    double message_bytes =
        MIN(MAX(stripe_bytes / MESSAGES_PER_STEP, MIN_MESSAGE_BYTES), MIN(stripe_bytes, TUTTI_LOCAL_SEGMENT_BYTES));
    return layout->host_count > 1 ? MIN(message_bytes, segment_bytes) : message_bytes;
}

double tutti_local_estimate_fill_seconds(const tutti_problem *problem, const tutti_local_traffic *traffic)
{
    const tutti_layout *layout = problem->layout;
    const tutti_collective_traits *traits = tutti_problem_get_traits(problem);
    double copy_seconds = tutti_estimate_copy_seconds(layout, traffic->message_bytes, 1);
    double copied_bytes = (1 - get_shared_fraction(problem, traffic)) * traffic->message_bytes;
    send_times times = {layout->memory.latency + 2 * copy_seconds,
                        tutti_estimate_copy_seconds(layout, copied_bytes, 1)};
    double seconds = estimate_tree_seconds(layout, traffic->fanout, times);

    bool scatters_stripes = traits->is_rooted && traffic->stripe_count > 1;
    return scatters_stripes ? seconds + layout->memory.latency + traffic->stripe_count * copy_seconds : seconds;
}

/* Returns how many times the busiest rank sends or receives the data. */
static double count_max_transfers(tree_shape shape, int rank_count, int stripe_count)
{
    if (stripe_count >= rank_count) return 2.0 * (rank_count - 1) / rank_count;
    if (stripe_count == 1) return shape.child_count + (shape.depth > 1);
    return 1 + MIN(shape.child_count, 1 + (double)shape.child_count / stripe_count);
}

/* Returns how many times the busiest rank copies the data if children share their parent's copy. */
static double count_max_shared_copies(tree_shape shape, int rank_count, int stripe_count)
{
    if (stripe_count >= rank_count) return (rank_count - 1.0 + shape.parent_count) / rank_count;
    return stripe_count == 1 && shape.depth == 1 ? 1 : 2;
}

/* Returns the mean time of the busiest rank in one pass through the tree, if the data has `stripe_count` stripes. */
static double estimate_pass_seconds(const tutti_problem *problem, const tutti_local_traffic *traffic, tree_shape shape,
                                    int rank_count, int stripe_count)
{
    double transfer_count = count_max_transfers(shape, rank_count, stripe_count);
    double saved_copy_count = transfer_count - count_max_shared_copies(shape, rank_count, stripe_count);
    double copy_count = transfer_count - get_shared_fraction(problem, traffic) * saved_copy_count;
    return tutti_estimate_copy_seconds(problem->layout, copy_count * traffic->bytes,
                                       transfer_count * traffic->message_count);
}

static tutti_host_work estimate_work(const tutti_problem *problem, int host, const tutti_local_traffic *traffic)
{
    const tutti_layout *layout = problem->layout;
    const tutti_collective_traits *traits = tutti_problem_get_traits(problem);
    int rank_count = tutti_layout_count_ranks(layout, host);
    int pass_count = traits->reduces + traits->distributes;
    if (rank_count == 1) return (tutti_host_work){0};

    tree_shape shape = compute_shape(layout, host, traffic->fanout);
    /* Partial sums are added in a fixed order, so all but one child's may have to be buffered. */
    double buffered_fraction = traits->reduces * (1 - (double)shape.parent_count / (rank_count - 1));
    double buffer_seconds = CACHED_COPY_COST * buffered_fraction *
                            tutti_estimate_copy_seconds(layout, traffic->bytes, traffic->message_count);
    double max_seconds = estimate_pass_seconds(problem, traffic, shape, rank_count, traffic->stripe_count);
    double mean_seconds = estimate_pass_seconds(problem, traffic, shape, rank_count, rank_count);
    return (tutti_host_work){pass_count * max_seconds + buffer_seconds, pass_count * mean_seconds,
                             (pass_count * rank_count + traits->reduces * shape.parent_count) * traffic->bytes};
}

void tutti_local_add_cost(tutti_cost_model *model, const tutti_problem *problem, const tutti_local_traffic *traffic,
                          double fraction)
{
    for (int host = 0; host < problem->layout->host_count; host++) {
        tutti_host_work work = estimate_work(problem, host, traffic);
        tutti_cost_model_add_work(
            model, host,
            (tutti_host_work){fraction * work.max_seconds, fraction * work.mean_seconds, fraction * work.memory_bytes});
    }
}

/* Returns the time of the largest host, if the data crosses the network once. Stripe ranks may have to copy what
 * they send and receive, as they do over TCP. */
static double estimate_host_seconds(const tutti_problem *problem, int stripe_count, int fanout)
{
    const tutti_layout *layout = problem->layout;
    const tutti_link *link = &layout->node[layout->largest_host].link;
    double bytes = MAX(tutti_problem_get_total_bytes(problem), 1);
    double network_seconds = 0;
    double message_bytes = tutti_local_get_message_bytes(layout, bytes / stripe_count, TYPICAL_SEGMENT_BYTES);
    int pass_count = tutti_problem_get_traits(problem)->reduces + tutti_problem_get_traits(problem)->distributes;
    tutti_local_traffic traffic = {bytes, bytes / message_bytes, message_bytes, stripe_count, fanout};
    tutti_host_work work = estimate_work(problem, layout->largest_host, &traffic);
    double fill_seconds = tutti_local_estimate_fill_seconds(problem, &traffic);
    double memory_seconds = work.memory_bytes / link->memory_rate;
    double copy_seconds = tutti_host_work_get_seconds(layout, work);

    if (layout->host_count > 1) {
        network_seconds = pass_count * bytes / tutti_link_get_throughput(link, stripe_count / FLOW_HEADROOM);
        copy_seconds += 2 * pass_count * bytes / stripe_count / layout->memory.rate;
        fill_seconds += (stripe_count - 1) * (link->overhead + message_bytes / link->rate);
    }

    double busy_seconds = MAX(network_seconds, MAX(copy_seconds, memory_seconds));
    return pass_count * fill_seconds + (1 - message_bytes / bytes) * busy_seconds;
}

/* Stores the best `*fanout` among `min_fanout` times a power of two, and returns its estimated time. */
static double find_best_fanout(const tutti_problem *problem, int stripe_count, int min_fanout, int *fanout)
{
    int rank_count = tutti_layout_count_ranks(problem->layout, problem->layout->largest_host);
    double best_seconds = INFINITY;
    for (int candidate = min_fanout; candidate == min_fanout || candidate / 2 < rank_count - 1; candidate *= 2) {
        double seconds = estimate_host_seconds(problem, stripe_count, candidate);
        if (seconds >= best_seconds) continue;
        best_seconds = seconds;
        *fanout = candidate;
    }
    return best_seconds;
}

void tutti_local_choose_fanout(const tutti_problem *problem, int stripe_count, tutti_choice *choice)
{
    find_best_fanout(problem, stripe_count, 1, &choice->fanout);
}

void tutti_local_choose_stripes(const tutti_problem *problem, tutti_choice *choice)
{
    int rank_count = tutti_layout_count_ranks(problem->layout, problem->layout->largest_host);
    choice->stripe_count = 1;

    double best_seconds = find_best_fanout(problem, 1, 1, &choice->fanout);
    for (int stripe_count = 1, fanout = 1; stripe_count < rank_count;) {
        stripe_count = MIN(2 * stripe_count, rank_count);
        if (problem->bytes / stripe_count < MIN_STRIPE_BYTES) return;
        /* In a chain, all stripes pass between the same two ranks, and each needs a phase to do so concurrently. */
        double seconds =
            find_best_fanout(problem, stripe_count, stripe_count > TUTTI_PLANNER_PHASE_COUNT ? 2 : 1, &fanout);
        if (seconds > MAX_TIME_RATIO * best_seconds) continue;
        best_seconds = seconds;
        choice->stripe_count = stripe_count;
        choice->fanout = fanout;
    }
}
