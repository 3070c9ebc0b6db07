/* The passes and stripes of a hierarchical sum, and the sequence of its steps. */
#include "collectives/hierarchical_sum.h"

#include "algorithms/fixed_order.h"
#include "comm/context.h"
#include "transport/buffer_pool.h"
#include "util/fp_environment.h"

/* With few stripes, each rank holds several copies of most of the pass, so passes are shorter. */
constexpr size_t NARROW_PASS_BYTES = 3 << 20;
constexpr size_t WIDE_PASS_BYTES = 8 << 20;
constexpr int WIDE_STRIPE_COUNT = 4;
constexpr size_t MIN_STRIPE_BYTES = 32 << 10;

/* A subtask has one stage, and is asked for a second. */
constexpr uint64_t NUMBERS_PER_STEP = 2;

static const struct {
    void (*run)(tutti_hierarchical_sum *sum);
    bool needs_stripe;
} steps[] = {
    {tutti_intra_host_sum_add_terms, false},
    {tutti_intra_host_sum_place_results, false},

    /* If a host is late: */
    {tutti_late_sum_start_vote, true},
    {tutti_late_sum_await_decision, true},
    {tutti_inter_host_sum_exchange_exponents, true},
    {tutti_inter_host_sum_exchange_magnitudes, true},
    {tutti_late_sum_add_early_terms, true},
    {tutti_late_sum_start_ring, true},
    {tutti_late_sum_collect_unresolved, true},

    /* For the whole stripe, or for its unresolved elements: */
    {tutti_inter_host_sum_choose_route, true},
    {tutti_inter_host_sum_exchange_exponents, true},
    {tutti_inter_host_sum_exchange_magnitudes, true},
    {tutti_inter_host_sum_exchange_nans, true},
    {tutti_inter_host_sum_add_terms, true},
    {tutti_inter_host_sum_decode_results, true},

    {tutti_late_sum_finish, false},
    {tutti_intra_host_sum_distribute_results, false},
};

uint64_t tutti_hierarchical_sum_get_step_number(const tutti_hierarchical_sum *sum)
{
    return sum->call_number + (uint64_t)sum->step_index * NUMBERS_PER_STEP;
}

bool tutti_hierarchical_sum_allocate(tutti_hierarchical_sum *sum, char **buffer, size_t bytes)
{
    tutti_pool_free(*buffer);
    *buffer = tutti_pool_allocate(bytes);
    return *buffer || tutti_task_fail_memory(sum->task);
}

tutti_task *tutti_hierarchical_sum_start_subtask(tutti_hierarchical_sum *sum, tutti_rank_group *group,
                                                 tutti_problem problem, tutti_span input, tutti_span output)
{
    const tutti_collective_traits *traits = tutti_problem_get_traits(&problem);
    bool receives = !traits->to_root || problem.root == group->rank;
    problem.layout = &group->layout;
    if (problem.block_bytes)
        problem.bytes = howmany(tutti_problem_get_total_bytes(&problem), (size_t)group->layout.rank_count);

    const tutti_task *task = sum->task;
    sum->subtask = (tutti_task){
        .comm = task->comm,
        .group = group,
        .world_ranks = group == task->group->leader_group ? sum->stripe_world_ranks : group->world_ranks,
        .call_number = tutti_hierarchical_sum_get_step_number(sum),
        .problem = problem,
        .send = {.is_present = true, .first = input},
        .receive = {.is_present = receives, .first = output},
        .reducer = task->reducer,
        .is_in_place = receives && input.address == output.address && output.bytes > 0,
    };
    tutti_task_prepare(&sum->subtask);
    sum->has_subtask = true;

    bool needs_arrays = problem.block_bytes || traits->has_variable_blocks;
    if (needs_arrays && !tutti_task_create_arrays(&sum->subtask)) tutti_task_fail_memory(sum->task);
    return &sum->subtask;
}

void tutti_hierarchical_sum_choose_plan(tutti_hierarchical_sum *sum, int concurrent_count)
{
    tutti_problem combined = sum->subtask.problem;
    combined.bytes *= concurrent_count;
    if (concurrent_count > 1) combined.block_bytes = nullptr;

    const tutti_override *override = &tutti_context_get()->overrides[combined.collective];
    const tutti_choice *choice = tutti_choice_cache_lookup(&sum->subtask.group->choices, &combined,
                                                           override->algorithm ? override : nullptr, TUTTI_BEST_PLAN);
    if (choice)
        sum->subtask.choice = *choice;
    else
        tutti_task_fail_memory(sum->task);
}

static int get_min_ranks_per_host(const tutti_layout *layout)
{
    int min_count = layout->rank_count;
    for (int host = 0; host < layout->host_count; host++)
        min_count = MIN(min_count, tutti_layout_count_ranks(layout, host));
    return min_count;
}

static size_t get_max_pass_bytes(int max_stripe_count)
{
    return max_stripe_count < WIDE_STRIPE_COUNT ? NARROW_PASS_BYTES : WIDE_PASS_BYTES;
}

tutti_problem tutti_hierarchical_sum_get_leader_problem(const tutti_task *task)
{
    const tutti_rank_group *group = task->group;
    const tutti_collective_traits *traits = tutti_task_get_traits(task);
    tutti_problem problem = {task->problem.collective, &group->leader_group->layout,
                             .element_bytes = task->reducer.real_bytes};
    if (traits->shape == TUTTI_BLOCKS) problem.collective = TUTTI_REDUCE_SCATTER;
    if (traits->is_rooted) problem.root = group->leader_index_of_host[group->layout.host_of[task->problem.root]];
    return problem;
}

bool tutti_hierarchical_sum_classify(const tutti_task *task, tutti_selection_key *key)
{
    if (!tutti_rank_group_split_by_host(task->group)) return false;

    const tutti_problem *problem = &task->problem;
    const tutti_layout *layout = problem->layout;
    size_t real_bytes = task->reducer.real_bytes;
    size_t total_bytes = tutti_problem_get_total_bytes(problem);
    if (total_bytes > NARROW_PASS_BYTES)
        key->pass_count = howmany(total_bytes, get_max_pass_bytes(get_min_ranks_per_host(layout)));

    size_t block_count = tutti_task_get_traits(task)->shape == TUTTI_BLOCKS ? layout->host_count : 1;
    key->problem = tutti_hierarchical_sum_get_leader_problem(task);
    key->problem.bytes = howmany(total_bytes / real_bytes, key->pass_count * block_count) * real_bytes;

    key->candidate_set = TUTTI_CANDIDATES_SUM_ROUTES;
    if (layout->host_count == 2) return true;

    TUTTI_USE_DEFAULT_FP_ENVIRONMENT();
    tutti_fixed_point format = tutti_fixed_point_get_format(real_bytes, layout->host_count, TUTTI_PORTABLE);
    key->uses_fixed_point = true;
    key->has_doubled_terms = format.integer_bytes > real_bytes;
    key->allows_owner_reduce = tutti_owner_reduce_fits_scratch(&key->problem);
    return true;
}

static void assign_stripes(tutti_hierarchical_sum *sum, int max_stripe_count)
{
    const tutti_rank_group *group = sum->task->group;
    const tutti_layout *layout = &group->layout;
    sum->stripe_count = (int)MIN((size_t)max_stripe_count, MAX(sum->pass_bytes / MIN_STRIPE_BYTES, 1));
    sum->stripe_index = group->host_group->rank;
    if (sum->stripe_index >= sum->stripe_count) {
        sum->stripe_index = TUTTI_NO_STRIPE;
        return;
    }

    for (int host = 0; host < layout->host_count; host++) {
        int rank = group->ranks_by_host[layout->first_rank[host] + sum->stripe_index];
        sum->stripe_world_ranks[group->leader_index_of_host[host]] = group->world_ranks[rank];
    }
}

/* Returns false after the last pass. */
static bool begin_pass(tutti_hierarchical_sum *sum)
{
    int max_stripe_count = get_min_ranks_per_host(&sum->task->group->layout);
    sum->pass_bytes = tutti_task_begin_pass(sum->task, get_max_pass_bytes(max_stripe_count));
    if (sum->pass_bytes == 0) return false;

    assign_stripes(sum, max_stripe_count);
    sum->call_number += TUTTI_COUNT(steps) * NUMBERS_PER_STEP;
    sum->step_index = 0;
    return true;
}

static tutti_hierarchical_sum *create_sum(tutti_task *task)
{
    const tutti_layout *layout = &task->group->layout;
    size_t array_bytes =
        ((size_t)layout->rank_count + layout->host_count) * sizeof(size_t) + layout->host_count * sizeof(int);
    tutti_hierarchical_sum *sum = tutti_pool_allocate(sizeof *sum + array_bytes);
    if (!sum) return nullptr;

    tutti_instruction_set set = tutti_instruction_set_detect();
    *sum = (tutti_hierarchical_sum){
        .task = task,
        .step_index = TUTTI_COUNT(steps) - 1,
        .call_number = task->call_number,
        .stripe_bytes = (size_t *)(sum + 1),
        .fixed_point = tutti_fixed_point_get_format(task->reducer.real_bytes, layout->host_count, set),
    };
    sum->block_bytes = sum->stripe_bytes + layout->rank_count;
    sum->stripe_world_ranks = (int *)(sum->block_bytes + layout->host_count);
    return sum;
}

/* Makes the subtask's next stage that of the sum, and returns true; or ends the subtask. */
static bool advance_subtask(tutti_hierarchical_sum *sum)
{
    tutti_operation *operation = &sum->task->operation, *inner = &sum->subtask.operation;
    inner->error = operation->error;
    if (inner->next_stage(inner) == TUTTI_STAGE_BOUND) {
        operation->execution.binding = inner->execution.binding;
        operation->execution.binding.digest += (uint32_t)sum->task->problem.bytes;
        if (sum->segment_reducer.reduce) operation->execution.binding.segment_reducer = &sum->segment_reducer;
        if (inner->do_local_work) inner->do_local_work(inner);
        return true;
    }

    operation->error = inner->error;
    tutti_task_destroy(&sum->subtask);
    sum->has_subtask = false;
    return false;
}

bool tutti_hierarchical_sum_bind_next_stage(tutti_task *task)
{
    if (!task->sum) task->sum = create_sum(task);
    tutti_hierarchical_sum *sum = task->sum;
    if (!sum) return tutti_task_fail_memory(task);

    while (!sum->has_subtask || !advance_subtask(sum)) {
        if (task->operation.error) return false;
        if (!sum->is_waiting) sum->step_index++;
        if (sum->step_index == TUTTI_COUNT(steps) && !begin_pass(sum)) return false;

        bool has_stripe = sum->stripe_index != TUTTI_NO_STRIPE && sum->stripe_terms.bytes > 0;
        if (has_stripe || !steps[sum->step_index].needs_stripe) steps[sum->step_index].run(sum);
        if (sum->is_waiting) return false;
    }
    return true;
}

bool tutti_hierarchical_sum_is_waiting(const tutti_hierarchical_sum *sum)
{
    return sum->is_waiting;
}

/* After a failure the buffers are not reused, since the native MPI may still be sending from them. */
void tutti_hierarchical_sum_destroy(tutti_hierarchical_sum *sum)
{
    if (sum->has_subtask) advance_subtask(sum);
    tutti_rank_group_destroy(sum->late.early_group);

    char *buffers[] = {sum->sorted_input, sum->term_memory, sum->sum_memory,       sum->encoded,
                       sum->magnitudes,   sum->nans,        sum->term_buffer.terms};
    for (int i = 0; !sum->task->operation.error && i < TUTTI_COUNT(buffers); i++) tutti_pool_free(buffers[i]);
    tutti_pool_free(sum);
}
