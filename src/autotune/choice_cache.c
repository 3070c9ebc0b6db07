/* Entries are identified by a 64-bit hash of their problem, constraint and override. */
#include "autotune/choice_cache.h"

#include "algorithms/fixed_order.h"
#include "algorithms/host_tree.h"
#include "util/fp_environment.h"
#include "util/random.h"

#include <xxhash.h>

/* A cache that has this many entries is emptied. */
constexpr size_t MAX_ENTRY_COUNT = 1024;

typedef struct {
    tutti_hash_entry entry;
    tutti_choice choice;
} cached_choice;

uint64_t tutti_problem_hash(const tutti_problem *problem)
{
    uint64_t variant = (uint64_t)problem->root * TUTTI_COLLECTIVE_COUNT + problem->collective;
    uint64_t hash = tutti_hash_mix(2 * variant + problem->sends_empty_blocks);
    hash = tutti_hash_mix(hash + problem->element_bytes);
    hash = tutti_hash_mix(hash + problem->bytes);

    size_t rank_count = problem->layout->rank_count;
    if (problem->block_bytes) hash = XXH3_64bits_withSeed(problem->block_bytes, rank_count * sizeof(size_t), hash);
    for (size_t rank = 0; problem->rows && rank < rank_count; rank++)
        if (problem->rows[rank])
            hash = XXH3_64bits_withSeed(problem->rows[rank], 2 * rank_count * sizeof(size_t), hash);
    return hash;
}

/* If no algorithm fitted the planning budget, the first one that applies is forced. */
static tutti_status choose_best_plan(const tutti_problem *problem, const tutti_override *override, tutti_choice *choice)
{
    if (override && override->is_forced) {
        tutti_status status = tutti_algorithm_choose(problem, override, choice, nullptr, nullptr);
        if (status || choice->algorithm) return status;
    }

    [[gnu::cleanup(tutti_comparison_free)]] tutti_comparison *comparison = malloc(sizeof *comparison);
    if (!comparison) return TUTTI_NO_MEMORY;
    tutti_status status = tutti_algorithm_choose(problem, nullptr, choice, comparison, nullptr);
    if (status || choice->algorithm) return status;

    size_t revisit_call_count = choice->revisit_call_count;
    *choice = comparison->plan;
    for (int i = 0; !status && !choice->algorithm && i < tutti_algorithm_count; i++) {
        if (tutti_algorithms[i].constraints) continue;
        tutti_override forced = {true, .algorithm = &tutti_algorithms[i]};
        status = tutti_algorithm_choose(problem, &forced, choice, nullptr, nullptr);
    }
    choice->revisit_call_count = revisit_call_count;
    return status;
}

static tutti_status choose_host_tree_route(const tutti_problem *problem, const tutti_override *override,
                                           tutti_choice *choice)
{
    if (override && override->algorithm && override->algorithm->build == tutti_host_tree_build) {
        tutti_status status = tutti_algorithm_choose(problem, override, choice, nullptr, nullptr);
        if (status || choice->algorithm == override->algorithm) return status;
    }
    return tutti_host_tree_choose(problem, choice) ? TUTTI_OK : TUTTI_NO_MEMORY;
}

static tutti_status compute_choice(const tutti_problem *problem, const tutti_override *override,
                                   tutti_choice_constraint constraint, tutti_choice *choice)
{
    TUTTI_USE_DEFAULT_FP_ENVIRONMENT();
    if (constraint == TUTTI_ANY_CHOICE) return tutti_algorithm_choose(problem, override, choice, nullptr, nullptr);
    if (constraint == TUTTI_HOST_TREE_PLAN) return choose_host_tree_route(problem, override, choice);
    if (constraint != TUTTI_OWNER_REDUCE_PLAN) return choose_best_plan(problem, override, choice);

    tutti_override forced = {true, .algorithm = tutti_algorithm_find(tutti_owner_reduce_build)};
    return tutti_algorithm_choose(problem, &forced, choice, nullptr, nullptr);
}

const tutti_choice *tutti_choice_cache_lookup(tutti_choice_cache *cache, const tutti_problem *problem,
                                              const tutti_override *override, tutti_choice_constraint constraint)
{
    tutti_problem canonical = tutti_problem_canonicalize(problem);
    bool is_forced = override && override->is_forced;
    uint64_t variant = problem->call_count << 8 | 2 * constraint | is_forced;
    uint64_t key = tutti_hash_mix(tutti_problem_hash(&canonical) + variant);
    if (is_forced) key = tutti_hash_mix(key + (uintptr_t) override->algorithm) + override->parameters[0];

    tutti_hash_entry *found = tutti_hash_table_find(&cache->entries, key);
    if (found) return &TUTTI_CONTAINER_OF(found, cached_choice, entry)->choice;

    cached_choice *added = malloc(sizeof *added);
    if (!added || compute_choice(&canonical, override, constraint, &added->choice)) {
        free(added);
        return nullptr;
    }

    if (cache->entries.count == MAX_ENTRY_COUNT) tutti_choice_cache_clear(cache);
    added->entry.key = key;
    tutti_hash_table_insert(&cache->entries, &added->entry);
    return &added->choice;
}

static void free_entry(tutti_hash_entry *entry)
{
    free(TUTTI_CONTAINER_OF(entry, cached_choice, entry));
}

void tutti_choice_cache_clear(tutti_choice_cache *cache)
{
    tutti_hash_table_clear(&cache->entries, free_entry);
}
