/* A list in the order of last use. */
#include "comm/plan_cache.h"

#include "algorithms/slow_link.h"
#include "autotune/choice_cache.h"

#include <stdatomic.h>
#include <xxhash.h>

constexpr size_t MAX_PLAN_COUNT = 64;
constexpr size_t MAX_PROCESS_BYTES = 4 << 20;

/* Sizes that vary by rank may be new in every call, and must not displace the other plans or lengthen each search. */
constexpr size_t MAX_VARIABLE_PLAN_COUNT = 16;

typedef struct tutti_cached_plan {
    tutti_shared_plan shared;
    struct tutti_cached_plan *next;
    uint64_t problem_hash;
    tutti_choice choice;
    size_t bytes;
    bool has_variable_sizes;
} cached_plan;

static atomic_size_t process_bytes;

void tutti_shared_plan_release(tutti_shared_plan *plan)
{
    if (!plan) return;
    plan->reference_count--;
    if (plan->reference_count > 0) return;

    tutti_schedule_free(&plan->schedule);
    free(plan);
}

static void remove_plan(cached_plan **link)
{
    cached_plan *plan = *link;
    *link = plan->next;
    process_bytes -= plan->bytes;
    tutti_shared_plan_release(&plan->shared);
}

/* Makes room for one more plan. */
static void evict_plans(tutti_plan_cache *cache)
{
    size_t retained_bytes = process_bytes;
    for (const cached_plan *plan = cache->plans; plan; plan = plan->next) retained_bytes -= plan->bytes;

    size_t retained_count = 0, variable_count = 0;
    for (cached_plan **link = &cache->plans; *link;) {
        cached_plan *plan = *link;
        if (plan->has_variable_sizes) variable_count++;
        bool is_full = retained_count + 1 >= MAX_PLAN_COUNT || retained_bytes + plan->bytes > MAX_PROCESS_BYTES;
        if (is_full || (plan->has_variable_sizes && variable_count >= MAX_VARIABLE_PLAN_COUNT)) {
            remove_plan(link);
            continue;
        }

        retained_count++;
        retained_bytes += plan->bytes;
        link = &plan->next;
    }
}

/* The two ends of an open-ended stream may differ in everything but the collective and the root. */
static uint32_t compute_digest(const tutti_problem *problem, uint64_t problem_hash, const tutti_choice *choice)
{
    if (choice->algorithm->is_unaggregated)
        return problem->collective + TUTTI_COLLECTIVE_COUNT * (uint32_t)problem->root;

    size_t fields[] = {XXH3_64bits(choice->algorithm->name, strlen(choice->algorithm->name)),
                       choice->stripe_count,
                       choice->fanout,
                       choice->parameters[0],
                       choice->parameters[1],
                       choice->segment_bytes,
                       choice->slow_link.node};
    return (uint32_t)XXH3_64bits_withSeed(fields, sizeof fields, problem_hash);
}

static bool build_schedule(tutti_problem problem, const tutti_choice *choice, int rank, tutti_schedule *schedule)
{
    [[gnu::cleanup(tutti_slow_layout_free)]] tutti_layout slow_layout = {};
    if (choice->slow_link.rate > 0) {
        if (!tutti_slow_layout_create(&slow_layout, problem.layout, choice->slow_link)) return false;
        problem.layout = &slow_layout;
    }
    return tutti_schedule_build(&problem, choice, rank, schedule, nullptr) == TUTTI_OK;
}

static cached_plan *create_plan(const tutti_problem *problem, uint64_t problem_hash, const tutti_choice *choice,
                                int rank)
{
    cached_plan *plan = malloc(sizeof *plan);
    if (!plan || !build_schedule(*problem, choice, rank, &plan->shared.schedule)) {
        free(plan);
        return nullptr;
    }

    plan->shared.digest = compute_digest(problem, problem_hash, choice);
    plan->shared.reference_count = 1;
    plan->problem_hash = problem_hash;
    plan->choice = *choice;
    plan->has_variable_sizes = problem->block_bytes || problem->rows;
    plan->bytes = sizeof *plan + tutti_schedule_get_footprint(&plan->shared.schedule, problem->layout->rank_count);
    process_bytes += plan->bytes;
    return plan;
}

tutti_shared_plan *tutti_plan_cache_acquire(tutti_plan_cache *cache, const tutti_problem *problem,
                                            const tutti_choice *choice, int rank)
{
    uint64_t problem_hash = tutti_problem_hash(problem);
    cached_plan **link = &cache->plans;
    while (*link && ((*link)->problem_hash != problem_hash || !tutti_choice_equals(&(*link)->choice, choice)))
        link = &(*link)->next;

    cached_plan *plan = *link;
    if (plan) {
        *link = plan->next;
    } else {
        evict_plans(cache);
        plan = create_plan(problem, problem_hash, choice, rank);
        if (!plan) return nullptr;
    }

    plan->next = cache->plans;
    cache->plans = plan;
    plan->shared.reference_count++;
    return &plan->shared;
}

void tutti_plan_cache_clear(tutti_plan_cache *cache)
{
    while (cache->plans) remove_plan(&cache->plans);
}
