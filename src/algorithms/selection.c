/* Chooses an algorithm by estimated cost, and builds a rank's schedule with it. */
#include "algorithms/plan.h"

#include "util/fp_environment.h"

#include <math.h>

/* The planning budget of one algorithm is the time of INITIAL_BUDGET_CALLS calls at first, and later
 * REPEATED_BUDGET_FRACTION of the time of all calls so far. It is measured in steps of STEP_SECONDS. */
constexpr double STEP_SECONDS = 4e-9;
constexpr double INITIAL_BUDGET_CALLS = 2;
constexpr double REPEATED_BUDGET_FRACTION = 0.5;
constexpr double MIN_BUDGET_STEPS = 2e4;
constexpr double MAX_INITIAL_BUDGET_STEPS = 2e6;
constexpr double MAX_BUDGET_STEPS = 3e7;

/* The relative accuracy of link rates. If links limit a call, costs within this fraction of the lower bound tie. */
constexpr double RATE_ACCURACY = 0.07;

/* On one host, the native MPI's cost is that of the best algorithm with tutti's own cost for each message, which no
 * library has reached. So it goes first only if a plan costs more than this multiple of that, plus a start-up. */
constexpr double ONE_HOST_COST_MARGIN = 1.3;

/* The fraction of the native MPI's time that a plan must save, however short a start-up is. */
constexpr double MIN_SAVED_FRACTION = 0.01;

/* The minimum ratio of the call counts at two successive selections. */
constexpr int REVISIT_GROWTH = 4;

static double compute_budget(const tutti_problem *problem, double call_steps)
{
    double first = MIN(INITIAL_BUDGET_CALLS * call_steps, MAX_INITIAL_BUDGET_STEPS);
    double repeated = REPEATED_BUDGET_FRACTION * (double)problem->call_count * call_steps;
    return MIN(MAX(MAX(first, repeated), MIN_BUDGET_STEPS), MAX_BUDGET_STEPS);
}

/* Returns the call count at which the budget covers the cheapest skipped algorithm, or 0 if it never will. */
static size_t compute_revisit_call_count(const tutti_cost_model *model, double call_steps)
{
    if (model->min_skipped_steps > MAX_BUDGET_STEPS) return 0;
    size_t break_even_count = (size_t)(model->min_skipped_steps / (REPEATED_BUDGET_FRACTION * MAX(call_steps, 1))) + 1;
    return MAX(break_even_count, REVISIT_GROWTH * MAX(model->problem->call_count, 1));
}

tutti_choice tutti_choice_estimate(tutti_cost_model *model, const tutti_algorithm *algorithm, const int parameters[2])
{
    tutti_choice choice = {.algorithm = algorithm,
                           .parameters = {parameters[0], parameters[1]},
                           .segment_bytes = tutti_choose_bulk_segment_bytes(model->problem->layout),
                           .lower_bound_seconds = model->lower_bound.seconds};

    tutti_cost_model_begin(model, 1, false);
    choice.seconds = tutti_cost_model_get_total_seconds(model, algorithm->estimate_cost(model, &choice));
    choice.timeout_seconds = tutti_cost_model_get_timeout_seconds(model);
    return choice;
}

/* Returns the cheapest variant of `algorithm`, and stores the next cheapest in `second`. A non-zero entry of
 * `requested` replaces that parameter in every variant. */
static tutti_choice choose_variant(tutti_cost_model *model, const tutti_algorithm *algorithm, const int requested[2],
                                   tutti_choice *second)
{
    tutti_choice best = {.algorithm = algorithm, .seconds = INFINITY};
    *second = best;
    if (!(algorithm->collectives >> model->problem->collective & 1)) return best;

    for (int i = 0; i < TUTTI_MAX_VARIANTS && (!i || algorithm->variants[i][0]); i++) {
        int parameters[2];
        for (int j = 0; j < 2; j++) parameters[j] = requested[j] ? requested[j] : algorithm->variants[i][j];

        tutti_choice choice = tutti_choice_estimate(model, algorithm, parameters);
        if (choice.seconds < best.seconds) {
            *second = best;
            best = choice;
        } else if (choice.seconds > best.seconds && choice.seconds < second->seconds) {
            *second = choice;
        }
    }
    return best;
}

/* No trial may follow to correct this choice. Successive calls of a linear native Scan overlap, and each costs a rank
 * only two messages. So a plan with more messages must be twice as fast, unless they are cheap beside the latency. */
static bool should_prefer_short_scan(const tutti_layout *layout, const tutti_choice *plan, const tutti_choice *native)
{
    constexpr double MIN_MESSAGES_PER_LATENCY = 32;
    tutti_link path = tutti_layout_get_path(layout, 0, layout->host_count - 1);
    bool are_messages_cheap = path.latency > MIN_MESSAGES_PER_LATENCY * path.overhead;
    return (are_messages_cheap ? 1 : 2) * plan->seconds < native->seconds;
}

/* Returns whether `plan` is preferred to the native MPI. The native cost is a best case, which libraries reach when
 * they send blocks directly, but seldom when they forward vectors or blocks. For those, `plan` is preferred if the
 * links limit it, since it can then lose little, or if shared memory saves it the native MPI's copies. Otherwise it
 * must save a whole start-up, the uncertainty in the native MPI's algorithm. */
static bool should_prefer_plan(const tutti_problem *problem, const tutti_choice *plan, const tutti_choice *native)
{
    const tutti_layout *layout = problem->layout;
    bool is_short_scan = tutti_problem_get_traits(problem)->is_prefix && problem->bytes <= TUTTI_EAGER_BYTES;
    if (is_short_scan && layout->host_count > 1) return should_prefer_short_scan(layout, plan, native);

    bool forwards_data = tutti_problem_get_traits(problem)->shape != TUTTI_PAIRS;
    if (layout->host_count == 1 && layout->ranks_per_cpu == 1)
        return plan->seconds <= ONE_HOST_COST_MARGIN * native->seconds + tutti_estimate_startup_seconds(layout);
    if (layout->host_count == 1 || (forwards_data && layout->host_count < layout->rank_count))
        return isfinite(plan->seconds);

    bool is_eager =
        tutti_problem_get_traits(problem)->is_rooted && problem->bytes < TUTTI_EAGER_BYTES; /* sizes are rounded down */
    if (forwards_data && !is_eager && plan->seconds < 2 * plan->lower_bound_seconds) return true;

    double min_saved_seconds = MAX(tutti_estimate_startup_seconds(layout), MIN_SAVED_FRACTION * native->seconds);
    return plan->seconds + min_saved_seconds < native->seconds;
}

/* Estimates every algorithm into `candidates`, and returns the cheapest. */
static tutti_choice compare_algorithms(tutti_cost_model *model, const tutti_choice *forced, tutti_choice *candidates)
{
    tutti_choice best = {.seconds = INFINITY};
    for (int i = 0; i < tutti_algorithm_count; i++) {
        const tutti_algorithm *algorithm = &tutti_algorithms[i];
        tutti_choice *candidate = &candidates[i];
        tutti_choice *second = &candidates[tutti_algorithm_count + i];
        *candidate = (tutti_choice){algorithm, .seconds = INFINITY};
        *second = *candidate;
        if (algorithm == forced->algorithm)
            *candidate = *forced;
        else if (!algorithm->is_forced_only && !algorithm->constraints)
            *candidate = choose_variant(model, algorithm, (int[2]){0}, second);

        bool is_bound_by_links = best.seconds < 2 * model->lower_bound.seconds;
        double margin = is_bound_by_links * RATE_ACCURACY * model->lower_bound.seconds;
        if (candidate->seconds + margin < best.seconds) best = *candidate;
    }
    return best;
}

/* For a short call, sets comparison->plan to the algorithm that is best for the minimum size. The cost model would
 * trade bytes for more messages, which can gain little and lose much, so that choice is left to timed trials. */
static tutti_status adjust_for_short_call(const tutti_problem *problem, tutti_comparison *comparison,
                                          tutti_error *error)
{
    /* The minimum size leaves no block empty. */
    size_t min_bytes = tutti_problem_get_traits(problem)->shape == TUTTI_VECTOR ? problem->layout->rank_count : 1;
    bool is_short = problem->bytes > min_bytes && tutti_problem_get_total_bytes(problem) <= TUTTI_SHORT_BYTES;
    if (problem->layout->host_count == 1 || !is_short) return TUTTI_OK;

    tutti_problem shortest = {
        problem->collective, problem->layout, problem->root, min_bytes, 1, .call_count = problem->call_count};
    [[gnu::cleanup(tutti_comparison_free)]] tutti_comparison *shortest_comparison = malloc(sizeof *shortest_comparison);
    if (!shortest_comparison) return tutti_fail_memory(error);

    tutti_choice shortest_choice;
    tutti_status status = tutti_algorithm_choose(&shortest, nullptr, &shortest_choice, shortest_comparison, error);
    if (status || !shortest_comparison->plan.algorithm) return status;
    const tutti_choice *candidate = &comparison->candidates[shortest_comparison->plan.algorithm - tutti_algorithms];
    if (isfinite(candidate->seconds)) comparison->plan = *candidate;
    return TUTTI_OK;
}

tutti_status tutti_algorithm_choose(const tutti_problem *problem, const tutti_override *override, tutti_choice *choice,
                                    tutti_comparison *comparison, tutti_error *error)
{
    TUTTI_USE_DEFAULT_FP_ENVIRONMENT();
    [[gnu::cleanup(tutti_comparison_free)]] tutti_comparison *temporary =
        comparison ? nullptr : malloc(sizeof *temporary);
    tutti_comparison *result = comparison ? comparison : temporary;
    if (!result) return tutti_fail_memory(error);

    tutti_cost_model model;
    tutti_status status = tutti_cost_model_create(&model, problem, error);
    if (status) return status;

    tutti_choice native = {.seconds = tutti_native_estimate_cost(&model),
                           .lower_bound_seconds = model.lower_bound.seconds};
    native.timeout_seconds =
        MIN(tutti_cost_model_get_timeout_seconds(&model), native.seconds - native.lower_bound_seconds);
    result->lower_bound = model.lower_bound;
    result->native = native;

    /* An override is estimated before the budget applies. */
    *choice = (tutti_choice){.seconds = INFINITY};
    if (override && override->is_forced) {
        tutti_choice second;
        *choice =
            override->algorithm ? choose_variant(&model, override->algorithm, override->parameters, &second) : native;
    }

    double call_steps = native.seconds / STEP_SECONDS;
    tutti_cost_model_set_budget(&model, compute_budget(problem, call_steps));
    if (comparison || isinf(choice->seconds)) result->plan = compare_algorithms(&model, choice, result->candidates);
    if (isinf(choice->seconds)) {
        status = adjust_for_short_call(problem, result, error);
        *choice = should_prefer_plan(problem, &result->plan, &native) ? result->plan : native;
        choice->revisit_call_count = compute_revisit_call_count(&model, call_steps);
    }

    if (model.failed) status = tutti_fail_memory(error);
    tutti_cost_model_free(&model);
    return status;
}

tutti_choice tutti_choose_unaggregated(const tutti_layout *layout)
{
    const tutti_algorithm *algorithm = tutti_algorithms;
    while (!algorithm->is_unaggregated || algorithm->is_paced) algorithm++;
    return (tutti_choice){algorithm, .segment_bytes = tutti_choose_bulk_segment_bytes(layout)};
}

static int find_canonical_root(const tutti_layout *layout, int root)
{
    int host = 0;
    while (layout->node[host].symmetry_hash != layout->node[layout->host_of[root]].symmetry_hash) host++;
    return layout->order[layout->first_rank[host]];
}

tutti_problem tutti_problem_canonicalize(const tutti_problem *problem)
{
    const tutti_layout *layout = problem->layout;
    tutti_problem canonical = *problem;
    canonical.element_bytes = 1;
    canonical.rows = nullptr;
    canonical.root = problem->root ? find_canonical_root(layout, problem->root) : 0;
    if (problem->bytes > 3) canonical.bytes &= ~(size_t)0 << (62 - __builtin_clzl(problem->bytes));

    if (problem->block_bytes && (double)problem->bytes * layout->rank_count / layout->node[0].link.rate <
                                    4 * tutti_estimate_startup_seconds(layout))
        canonical.block_bytes = nullptr;
    return canonical;
}

/* Returns enough segments in flight to cover the latency of the longest path. A kernel's network stack sends them in
 * order, so additional ones hide its scheduling delays. Kernel-bypass adapters share the link among them, so
 * additional ones would only delay the first. */
static int compute_window(const tutti_layout *layout, size_t segment_bytes)
{
    tutti_link path = tutti_layout_get_path(layout, 0, layout->host_count - 1);
    double in_flight = path.latency * path.rate / segment_bytes;
    return (int)MIN(tutti_layout_uses_kernel(layout) ? 8 + 3 * in_flight : 2 + in_flight, 256);
}

/* Short rooted calls must not wait for their receivers, and in an all-to-all the acknowledgement would queue behind
 * data. */
static bool needs_synchronous_sends(const tutti_problem *problem)
{
    const tutti_collective_traits *traits = tutti_problem_get_traits(problem);
    if (traits->is_rooted) return traits->has_variable_blocks || problem->bytes > TUTTI_EAGER_BYTES;
    return traits->shape != TUTTI_PAIRS;
}

tutti_status tutti_schedule_build(const tutti_problem *problem, const tutti_choice *choice, int rank,
                                  tutti_schedule *schedule, tutti_error *error)
{
    TUTTI_USE_DEFAULT_FP_ENVIRONMENT();
    const tutti_layout *layout = problem->layout;
    const tutti_algorithm *algorithm = choice->algorithm;
    size_t segment_bytes = MAX(choice->segment_bytes / problem->element_bytes, 1) * problem->element_bytes;
    double bytes_per_overhead = layout->node[0].link.overhead * layout->memory.rate;

    tutti_builder plan = {.problem = problem, .rank = rank};
    plan.schedule = (tutti_schedule){
        .segment_bytes = segment_bytes,
        .window = compute_window(layout, segment_bytes),
        .lead_bytes = choice->lead_bytes,
        .inline_bytes = (size_t)MIN(bytes_per_overhead, TUTTI_EAGER_BYTES / 2.0),
        .is_open_ended = algorithm->is_unaggregated,
        .reorders_terms = algorithm->reorders_terms && choice->parameters[0] > 2,
        .uses_synchronous_sends = needs_synchronous_sends(problem),
    };
    algorithm->build(&plan, choice);

    const tutti_collective_traits *traits = tutti_problem_get_traits(problem);
    if (traits->reduces && !algorithm->builds_reduction) tutti_builder_reverse(&plan, traits->distributes);
    return tutti_builder_finish(&plan, schedule, error);
}
