/* The steps of a long Allreduce that let the other hosts work while one is late.
 *
 * The hosts vote on whether one is late. The early ones then add their terms in fixed point, at the scale that those
 * terms set, and the sum waits at one of them. The late host's terms travel there, and the results around a ring, which
 * takes about the time of a Bcast. Where a late term needs a greater scale, the result is left unresolved, and the
 * ordinary steps add those elements again. So the bits are those of a call without a late host. */
#include "algorithms/late_ring.h"
#include "collectives/hierarchical_sum.h"
#include "util/fp_environment.h"
#include "util/log.h"

#include <math.h>
#include <string.h>

/* The hosts vote only if that takes at most the first fraction of the ring's time, and if the ring takes at most the
 * second fraction of an Allreduce's lower bound. */
constexpr double MAX_VOTE_FRACTION = 0.015;
constexpr double MAX_RING_FRACTION = 0.9;

/* A voter waits for this fraction of the ring's time before it votes for the missing host. */
constexpr double TIMEOUT_FRACTION = 0.125;

/* Beginning without a host loses time if that host arrives before the early sum is done, or if many elements stay
 * unresolved. Voters then wait for all hosts, until they have seen so many calls with a host that was late enough. */
constexpr int SKIP_COUNT_AFTER_SHORT_DELAY = 1;
constexpr int SKIP_COUNT_AFTER_UNRESOLVED = 16;
constexpr size_t ELEMENTS_PER_UNRESOLVED = 4;

static tutti_rank_group *get_leaders(const tutti_hierarchical_sum *sum)
{
    return sum->task->group->leader_group;
}

/* In later passes no host is late. A non-blocking call may be started late on purpose. */
static bool is_eligible(const tutti_hierarchical_sum *sum)
{
    const tutti_task *task = sum->task;
    if (task->problem.collective != TUTTI_ALLREDUCE || !task->is_blocking_sum || task->pass_offset > 0) return false;
    if (task->group->layout.host_count < TUTTI_VOTER_COUNT) return false;
    return sum->fixed_point.integer_bytes == sum->fixed_point.real_bytes;
}

/* Returns false if memory runs out. The lower bound is proportional to the size, so it is computed only once. */
static bool ensure_lower_bound(tutti_rank_group *leaders)
{
    if (leaders->allreduce_seconds_per_byte > 0) return true;

    tutti_problem problem = {TUTTI_ALLREDUCE, &leaders->layout, .bytes = TUTTI_MIB, .element_bytes = 1};
    tutti_load *loads = tutti_loads_compute(&problem);
    if (!loads) return false;

    leaders->allreduce_seconds_per_byte = tutti_lower_bound_compute(&problem, loads).seconds / TUTTI_MIB;
    free(loads);
    return true;
}

/* Sets the ring's choice if it returns true. All hosts get the same answer. */
static bool is_vote_worthwhile(tutti_hierarchical_sum *sum)
{
    TUTTI_USE_DEFAULT_FP_ENVIRONMENT();
    tutti_rank_group *leaders = get_leaders(sum);
    const tutti_layout *layout = &leaders->layout;
    tutti_link path = tutti_layout_get_path(layout, 0, layout->host_count - 1);
    double vote_seconds = 2 * (path.latency + layout->host_count * path.overhead);
    if (vote_seconds > MAX_VOTE_FRACTION * (double)sum->pass_bytes / path.rate) return false;
    if (!ensure_lower_bound(leaders)) return tutti_task_fail_memory(sum->task);

    double allreduce_seconds = leaders->allreduce_seconds_per_byte * (double)sum->pass_bytes;
    sum->late.ring = tutti_late_ring_choose(layout, sum->pass_bytes, sum->stripe_count);
    return sum->late.ring.seconds <= MAX_RING_FRACTION * allreduce_seconds;
}

static void record_error(const tutti_hierarchical_sum *sum, int mpi_error)
{
    if (mpi_error) sum->task->operation.error = mpi_error;
}

void tutti_late_sum_start_vote(tutti_hierarchical_sum *sum)
{
    sum->route = TUTTI_BY_ADDITION;
    sum->peers = get_leaders(sum);
    sum->late.has_vote = is_eligible(sum) && is_vote_worthwhile(sum);
    if (!sum->late.has_vote) return;

    tutti_task *task = sum->task;
    const tutti_rank_group *leaders = get_leaders(sum);
    sum->late.vote = (tutti_arrival_vote){
        .call_id = task->comm->id + tutti_hierarchical_sum_get_step_number(sum),
        .rank = leaders->rank,
        .rank_count = leaders->layout.rank_count,
        .world_ranks = sum->stripe_world_ranks,
        .unsent_count = &task->operation.unsent_count,
        .timeout_seconds = leaders->late_skip_count > 0 ? INFINITY : TIMEOUT_FRACTION * sum->late.ring.seconds,
    };
    record_error(sum, tutti_arrival_vote_start(&sum->late.vote));
}

static int get_early_rank(const tutti_hierarchical_sum *sum, int leader_rank)
{
    return leader_rank - (leader_rank > sum->late.vote.late_rank);
}

static bool create_early_group(tutti_hierarchical_sum *sum)
{
    const tutti_arrival_vote *vote = &sum->late.vote;
    int *world_ranks = tutti_allocate(vote->rank_count - 1, sizeof *world_ranks);
    if (!world_ranks) return tutti_task_fail_memory(sum->task);

    for (int rank = 0; rank < vote->rank_count; rank++)
        if (rank != vote->late_rank) world_ranks[get_early_rank(sum, rank)] = vote->world_ranks[rank];
    sum->late.early_group = tutti_rank_group_create(world_ranks, vote->rank_count - 1, get_early_rank(sum, vote->rank));
    return sum->late.early_group || tutti_task_fail_memory(sum->task);
}

/* The ring's results would overwrite the terms of the unresolved elements. */
static bool preserve_terms(tutti_hierarchical_sum *sum)
{
    if (sum->stripe_terms.address != sum->stripe_sums.address) return true;
    if (!tutti_hierarchical_sum_allocate(sum, &sum->term_memory, sum->stripe_terms.bytes)) return false;

    memcpy(sum->term_memory, sum->stripe_terms.address, sum->stripe_terms.bytes);
    sum->stripe_terms.address = sum->term_memory;
    return true;
}

void tutti_late_sum_await_decision(tutti_hierarchical_sum *sum)
{
    tutti_arrival_vote *vote = &sum->late.vote;
    if (!sum->late.has_vote) return;

    record_error(sum, tutti_arrival_vote_poll(vote));
    sum->is_waiting = !vote->is_decided;
    if (sum->is_waiting) return;

    tutti_rank_group *leaders = get_leaders(sum);
    bool was_late_enough = vote->waited_seconds > (1 + TIMEOUT_FRACTION) * sum->late.ring.seconds;
    if (was_late_enough && leaders->late_skip_count > 0) leaders->late_skip_count--;
    if (vote->late_rank == TUTTI_NO_LATE_RANK) return;

    TUTTI_LOG(DEBUG, "a sum begins without world rank %d", vote->world_ranks[vote->late_rank]);
    sum->late.has_late_host = true;
    if (!preserve_terms(sum) || vote->rank == vote->late_rank || !create_early_group(sum)) return;

    sum->peers = sum->late.early_group;
    sum->route = TUTTI_BY_INTEGERS;
}

void tutti_late_sum_add_early_terms(tutti_hierarchical_sum *sum)
{
    if (!sum->late.early_group || !tutti_inter_host_sum_encode_terms(sum, 0)) return;

    int adding_rank = tutti_late_ring_get_adding_rank(&get_leaders(sum)->layout, sum->late.vote.late_rank);
    tutti_span integers = tutti_span_from_address(sum->encoded, sum->stripe_terms.bytes);
    tutti_problem problem = {TUTTI_REDUCE, .root = get_early_rank(sum, adding_rank), .bytes = integers.bytes,
                             .element_bytes = sum->fixed_point.integer_bytes};
    tutti_span output = sum->peers->rank == problem.root ? integers : (tutti_span){};
    tutti_task *subtask = tutti_hierarchical_sum_start_subtask(sum, sum->peers, problem, integers, output);
    subtask->reducer.kernel = sum->fixed_point.add;
    tutti_hierarchical_sum_choose_plan(sum, sum->stripe_count);
}

static void add_late_terms(void *context, size_t offset, const char *terms, size_t bytes)
{
    const tutti_hierarchical_sum *sum = context;
    size_t real_bytes = sum->fixed_point.real_bytes;
    tutti_fixed_point_add_last_terms(&sum->fixed_point, sum->stripe_sums.address + offset, sum->encoded + offset,
                                     (tutti_magnitude *)sum->magnitudes + offset / real_bytes, terms,
                                     bytes / real_bytes);
}

void tutti_late_sum_start_ring(tutti_hierarchical_sum *sum)
{
    tutti_arrival_vote *vote = &sum->late.vote;
    if (!sum->late.has_late_host) return;

    tutti_rank_group *leaders = get_leaders(sum);
    record_error(sum, tutti_arrival_vote_poll(vote));
    bool was_delay_short = sum->late.early_group && vote->has_voted && vote->missing_count == 0;
    if (was_delay_short) leaders->late_skip_count = MAX(leaders->late_skip_count, SKIP_COUNT_AFTER_SHORT_DELAY);

    tutti_rank_group_destroy(sum->late.early_group);
    sum->late.early_group = nullptr;
    sum->peers = leaders;
    if (sum->task->operation.error) return;

    tutti_problem problem = {TUTTI_ALLREDUCE, .root = vote->late_rank, .bytes = sum->stripe_terms.bytes,
                             .element_bytes = sum->fixed_point.real_bytes};
    tutti_task *ring = tutti_hierarchical_sum_start_subtask(sum, leaders, problem, sum->stripe_terms, sum->stripe_sums);
    ring->choice = sum->late.ring;
    sum->segment_reducer = (tutti_segment_reducer){add_late_terms, sum};
}

/* All hosts have the same results, and so agree on which are unresolved. */
void tutti_late_sum_collect_unresolved(tutti_hierarchical_sum *sum)
{
    if (!sum->late.has_late_host) return;

    const tutti_fixed_point *format = &sum->fixed_point;
    size_t count = tutti_hierarchical_sum_count_terms(sum);
    size_t unresolved_count = tutti_fixed_point_count_unresolved(format, sum->stripe_sums.address, count);
    if (unresolved_count > count / ELEMENTS_PER_UNRESOLVED)
        get_leaders(sum)->late_skip_count = SKIP_COUNT_AFTER_UNRESOLVED;

    size_t bytes = unresolved_count * format->real_bytes;
    if (!tutti_hierarchical_sum_allocate(sum, &sum->sum_memory, bytes)) return;
    if (bytes > 0)
        tutti_fixed_point_gather_unresolved(format, sum->sum_memory, sum->stripe_terms.address,
                                            sum->stripe_sums.address, count);

    sum->segment_reducer = (tutti_segment_reducer){};
    sum->late.all_sums = sum->stripe_sums;
    sum->stripe_terms = tutti_span_from_address(sum->sum_memory, bytes);
    sum->stripe_sums = sum->stripe_terms;
}

void tutti_late_sum_finish(tutti_hierarchical_sum *sum)
{
    if (!sum->late.has_vote) return;

    record_error(sum, tutti_arrival_vote_poll(&sum->late.vote));
    sum->is_waiting = !tutti_arrival_vote_is_finished(&sum->late.vote);
    if (sum->is_waiting) return;

    if (sum->late.has_late_host) {
        tutti_span sums = sum->late.all_sums;
        if (sum->stripe_sums.bytes > 0)
            tutti_fixed_point_scatter_unresolved(&sum->fixed_point, sums.address, sum->stripe_sums.address,
                                                 sums.bytes / sum->fixed_point.real_bytes);
        sum->stripe_sums = sums;
    }
    sum->late = (tutti_late_sum){};
}
