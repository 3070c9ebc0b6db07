/* Asking the cost model within a key's candidate set. */
#include "autotune/candidates.h"

#include "algorithms/fixed_order.h"
#include "algorithms/host_tree.h"
#include "algorithms/slow_link.h"
#include "util/fp_environment.h"

#include <math.h>

typedef struct {
    const tutti_choice *model_choice;
    tutti_choice *items;
    int count;
} alternative_list;

/* An algorithm that is costly to plan is considered once the calls so far have paid for that. */
static bool lookup_choice(tutti_choice_cache *cache, tutti_problem problem, const tutti_override *override,
                          tutti_choice_constraint constraint, uint64_t call_count, tutti_choice *choice)
{
    for (;;) {
        const tutti_choice *cached = tutti_choice_cache_lookup(cache, &problem, override, constraint);
        if (!cached) return false;

        *choice = *cached;
        if (choice->revisit_call_count <= problem.call_count || choice->revisit_call_count > call_count) return true;
        problem.call_count = choice->revisit_call_count;
    }
}

/* Within a host or between two ranks, any reduction can use the fixed tree of the ranks. */
static bool can_use_fixed_order(const tutti_selection_key *key)
{
    if (key->candidate_set == TUTTI_CANDIDATES_FIXED_ORDER) return true;
    if (key->candidate_set == TUTTI_CANDIDATES_SUM_ROUTES) return false;

    const tutti_layout *layout = key->problem.layout;
    const tutti_collective_traits *traits = tutti_problem_get_traits(&key->problem);
    return traits->reduces && !traits->is_prefix && (layout->host_count == 1 || layout->rank_count == 2);
}

/* Adds the round for the exponents of fixed point, which has one byte for each term. */
static void adjust_route_cost(const tutti_selection_key *key, tutti_choice *choice)
{
    if (!key->uses_fixed_point) return;

    TUTTI_USE_DEFAULT_FP_ENVIRONMENT();
    size_t integer_bytes = key->problem.element_bytes << key->has_doubled_terms;
    double allreduce_factor = tutti_problem_get_traits(&key->problem)->distributes ? 1 : 2;
    double transfer_seconds = allreduce_factor * choice->seconds / (double)integer_bytes;
    choice->seconds += transfer_seconds + tutti_estimate_startup_seconds(key->problem.layout);
}

/* The cost is INFINITY if that algorithm does not compete. */
static bool get_owner_reduce_choice(tutti_choice_cache *cache, const tutti_selection_key *key, tutti_choice *choice)
{
    *choice = (tutti_choice){.seconds = INFINITY};
    if (!key->allows_owner_reduce) return true;
    return lookup_choice(cache, key->problem, nullptr, TUTTI_OWNER_REDUCE_PLAN, 0, choice);
}

static tutti_choice_constraint get_constraint(const tutti_selection_key *key)
{
    if (key->candidate_set == TUTTI_CANDIDATES_ALL) return TUTTI_ANY_CHOICE;
    if (key->candidate_set == TUTTI_CANDIDATES_HOST_TREE) return TUTTI_HOST_TREE_PLAN;
    return key->candidate_set == TUTTI_CANDIDATES_SUM_ROUTES ? TUTTI_BEST_LEADER_PLAN : TUTTI_BEST_PLAN;
}

bool tutti_candidates_get_model_choice(tutti_choice_cache *cache, const tutti_selection_key *key,
                                       const tutti_override *override, uint64_t call_count, tutti_choice *choice)
{
    if (can_use_fixed_order(key)) {
        TUTTI_USE_DEFAULT_FP_ENVIRONMENT();
        tutti_problem canonical = tutti_problem_canonicalize(&key->problem);
        *choice = tutti_fixed_order_choose(&canonical);

        bool is_forced = override && override->is_forced;
        if (key->candidate_set == TUTTI_CANDIDATES_FIXED_ORDER) return true;
        if (choice->algorithm->build == tutti_butterfly_build && !is_forced) return true;
    }

    tutti_problem encoded = tutti_selection_key_get_encoded_problem(key);
    if (!lookup_choice(cache, encoded, override, get_constraint(key), call_count, choice)) return false;
    adjust_route_cost(key, choice);

    tutti_choice owner_reduce;
    if (!get_owner_reduce_choice(cache, key, &owner_reduce)) return false;
    if (owner_reduce.seconds < choice->seconds) *choice = owner_reduce;
    return true;
}

/* Trees of equal cost are taken to be one tree under several names. */
static bool is_same_plan(const tutti_choice *choice, const tutti_choice *other)
{
    if (tutti_choice_equals(choice, other)) return true;
    return choice->algorithm && other->algorithm && choice->algorithm->build_tree && choice->seconds == other->seconds;
}

static void add_alternative(alternative_list *list, const tutti_choice *choice)
{
    if (list->count == TUTTI_MAX_ALTERNATIVES || !isfinite(choice->seconds)) return;
    if (is_same_plan(choice, list->model_choice)) return;
    for (int i = 0; i < list->count; i++)
        if (is_same_plan(choice, &list->items[i])) return;

    list->items[list->count++] = *choice;
}

static void add_fixed_order_alternatives(alternative_list *list, const tutti_problem *problem)
{
    tutti_choice choices[TUTTI_MAX_FIXED_ORDER_CHOICES];
    int count = tutti_fixed_order_list_choices(problem, choices);
    for (int i = 0; i < count; i++) add_alternative(list, &choices[i]);
}

/* Returns false if memory runs out. */
static bool add_host_tree_alternatives(alternative_list *list, const tutti_problem *problem)
{
    tutti_choice choices[TUTTI_MAX_ALTERNATIVES + 1];
    int count = tutti_host_tree_list_choices(problem, choices, TUTTI_COUNT(choices));
    for (int i = 0; i < count; i++) add_alternative(list, &choices[i]);
    return count >= 0;
}

/* Adds the plan to try first if the cluster is not as described. For a model choice that paces itself by the links'
 * rates, that is one that does not. If the native MPI may not compete, it is the plan whose cost is nearest to it. */
static void add_fallback(alternative_list *list, const tutti_selection_key *key, const tutti_comparison *comparison)
{
    bool is_paced = list->model_choice->algorithm && list->model_choice->algorithm->is_paced;
    const tutti_choice *nearest = nullptr;
    double min_distance = INFINITY;
    for (int i = 0; i < tutti_algorithm_count; i++) {
        const tutti_choice *candidate = &comparison->candidates[i];
        if (is_paced && candidate->algorithm->paces_without_clock) {
            add_alternative(list, candidate);
            return;
        }

        double distance = fabs(candidate->seconds - comparison->native.seconds);
        if (distance >= min_distance) continue;
        min_distance = distance;
        nearest = candidate;
    }
    if (nearest && key->candidate_set != TUTTI_CANDIDATES_ALL) add_alternative(list, nearest);
}

int tutti_candidates_list_alternatives(tutti_choice_cache *cache, const tutti_selection_key *key,
                                       const tutti_choice *model_choice, uint64_t call_count,
                                       tutti_choice alternatives[TUTTI_MAX_ALTERNATIVES])
{
    if (key->has_fixed_library && !model_choice->algorithm) return 0;

    TUTTI_USE_DEFAULT_FP_ENVIRONMENT();
    alternative_list list = {model_choice, alternatives, 0};
    tutti_problem encoded = tutti_selection_key_get_encoded_problem(key);
    tutti_problem problem = tutti_problem_canonicalize(&encoded);
    if (key->candidate_set == TUTTI_CANDIDATES_FIXED_ORDER) {
        add_fixed_order_alternatives(&list, &problem);
        return list.count;
    }
    if (key->candidate_set == TUTTI_CANDIDATES_HOST_TREE)
        return add_host_tree_alternatives(&list, &problem) ? list.count : -1;

    problem.call_count = call_count;
    [[gnu::cleanup(tutti_comparison_free)]] tutti_comparison *comparison = malloc(sizeof *comparison);
    tutti_choice best, owner_reduce;
    if (!comparison || tutti_algorithm_choose(&problem, nullptr, &best, comparison, nullptr)) return -1;
    if (!get_owner_reduce_choice(cache, key, &owner_reduce)) return -1;

    /* An algorithm's parameters trade messages for rounds, whose cost the model knows least. So where start-ups
     * dominate, the second best variant of each algorithm competes too. */
    bool is_bound_by_startups = model_choice->seconds > 2 * model_choice->lower_bound_seconds;
    int plan_count = (is_bound_by_startups ? 2 : 1) * tutti_algorithm_count;
    for (int i = 0; i < plan_count; i++) adjust_route_cost(key, &comparison->candidates[i]);
    adjust_route_cost(key, &comparison->native);

    if (key->may_aggregate) alternatives[list.count++] = *model_choice; /* without aggregation */
    if (key->candidate_set == TUTTI_CANDIDATES_ALL && !key->has_fixed_library)
        add_alternative(&list, &comparison->native);
    if (can_use_fixed_order(key)) add_fixed_order_alternatives(&list, &problem);
    add_fallback(&list, key, comparison);
    add_alternative(&list, &owner_reduce);

    qsort(comparison->candidates, plan_count, sizeof *comparison->candidates, tutti_choice_compare);
    for (int i = 0; i < plan_count; i++) add_alternative(&list, &comparison->candidates[i]);
    return list.count;
}

bool tutti_candidates_resize_segments(const tutti_selection_key *key, size_t segment_bytes, tutti_choice *choice)
{
    tutti_problem problem = tutti_problem_canonicalize(&key->problem);
    if (problem.layout->host_count == 1) return false;
    if (segment_bytes < TUTTI_MIN_SEGMENT_BYTES || segment_bytes > choice->max_segment_bytes) return false;

    /* Longer segments could make the sender of an eager call wait for its receiver. */
    bool is_longer = segment_bytes > choice->segment_bytes;
    if (is_longer && key->is_eager) return false;

    bool has_pairs = tutti_problem_get_traits(&problem)->shape == TUTTI_PAIRS;
    size_t stream_bytes = has_pairs ? problem.bytes : tutti_problem_get_total_bytes(&problem);
    if (MIN(segment_bytes, choice->segment_bytes) >= stream_bytes) return false;

    if (is_longer && choice->lead_bytes > 0) choice->lead_bytes += 4 * (segment_bytes - choice->segment_bytes);
    choice->segment_bytes = segment_bytes;
    return true;
}

static double get_link_seconds(const tutti_layout *layout, const tutti_load *loads, int node)
{
    return MAX(loads[node].bytes[TUTTI_UP], loads[node].bytes[TUTTI_DOWN]) / layout->node[node].link.rate;
}

/* Returns the rate at which the link above `node` would take `slowdown` times as long as the busiest link does now. */
static double compute_slow_rate(const tutti_layout *layout, const tutti_load *loads, int node, double slowdown)
{
    double max_seconds = 0;
    for (int other = 0; other < layout->node_count - 1; other++)
        max_seconds = MAX(max_seconds, get_link_seconds(layout, loads, other));

    double seconds = get_link_seconds(layout, loads, node);
    return seconds > 0 ? layout->node[node].link.rate * seconds / (slowdown * max_seconds) : 0;
}

bool tutti_candidates_plan_for_slow_link(const tutti_selection_key *key, int node, double slowdown, uint64_t call_count,
                                         tutti_choice *choice)
{
    TUTTI_USE_DEFAULT_FP_ENVIRONMENT();
    *choice = (tutti_choice){};
    tutti_problem encoded = tutti_selection_key_get_encoded_problem(key);
    tutti_problem problem = tutti_problem_canonicalize(&encoded);

    tutti_load *loads = tutti_loads_compute(&problem);
    if (!loads) return false;
    tutti_slow_link link = {node, (float)compute_slow_rate(problem.layout, loads, node, slowdown)};
    free(loads);
    if (link.rate <= 0) return true;

    tutti_layout layout;
    if (!tutti_slow_layout_create(&layout, problem.layout, link)) return false;
    problem.layout = &layout;
    problem.call_count = call_count;

    tutti_comparison *comparison = malloc(sizeof *comparison);
    bool is_chosen = comparison && !tutti_algorithm_choose(&problem, nullptr, choice, comparison, nullptr);
    if (is_chosen) *choice = comparison->plan;
    free(comparison);
    tutti_slow_layout_free(&layout);
    if (!is_chosen) return false;

    choice->slow_link = link;
    adjust_route_cost(key, choice);
    return true;
}
