/* Comparing an Alltoall of slots with the separate messages that it replaces. */
#include "autotune/aggregation.h"

#include "util/fp_environment.h"

bool tutti_aggregation_choose(tutti_choice_cache *cache, const tutti_layout *layout,
                              const tutti_size_histogram *histogram, tutti_aggregation *aggregation)
{
    aggregation->slot_bytes = 0;
    if (tutti_aggregation_has_many_long_blocks(layout, histogram->counts[TUTTI_SLOT_SIZE_COUNT])) return true;

    TUTTI_USE_DEFAULT_FP_ENVIRONMENT();
    double pair_count = (double)layout->rank_count * (layout->rank_count - 1);
    double fitting_fraction = 0, max_saved_seconds = 0;
    for (int i = 0; i < TUTTI_SLOT_SIZE_COUNT; i++) {
        if (histogram->counts[i] == 0) continue;
        fitting_fraction += (double)histogram->counts[i] / pair_count;

        size_t slot_bytes = TUTTI_MIN_SLOT_BYTES << i;
        tutti_problem problem = tutti_aggregation_get_problem(layout, slot_bytes);
        const tutti_choice *aggregated = tutti_choice_cache_lookup(cache, &problem, nullptr, TUTTI_ANY_CHOICE);
        if (!aggregated) return false;
        if (!aggregated->algorithm || aggregated->algorithm->is_unaggregated) continue;

        tutti_choice native;
        problem.collective = TUTTI_ALLTOALLV;
        if (tutti_algorithm_choose(&problem, &(tutti_override){.is_forced = true}, &native, nullptr, nullptr))
            return false;

        double saved_seconds = fitting_fraction * native.seconds - aggregated->seconds;
        if (saved_seconds <= max_saved_seconds) continue;
        max_saved_seconds = saved_seconds;
        *aggregation = (tutti_aggregation){slot_bytes, *aggregated};
    }
    return true;
}
