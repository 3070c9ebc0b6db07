/* A trial is the first two copies of each period. An interrupt can spoil one, so a change needs two trials in a row. */
#include "transport/store_policy.h"

enum { ORDINARY_COPY_INDEX, NONTEMPORAL_COPY_INDEX };
constexpr int COPIES_PER_PERIOD = 48;

/* Non-temporal stores must be this much faster to make up for the reader's cache misses. */
constexpr double MIN_NONTEMPORAL_SPEEDUP = 1.5;

bool tutti_store_policy_is_timing(const tutti_store_policy *policy)
{
    return policy->copy_index <= NONTEMPORAL_COPY_INDEX;
}

bool tutti_store_policy_selects_nontemporal(const tutti_store_policy *policy)
{
    if (tutti_store_policy_is_timing(policy)) return policy->copy_index == NONTEMPORAL_COPY_INDEX;
    return policy->prefers_nontemporal;
}

/* Returns whether the trial must be repeated at once. */
static bool finish_trial(tutti_store_policy *policy, double nontemporal_seconds)
{
    bool has_nontemporal_won = MIN_NONTEMPORAL_SPEEDUP * nontemporal_seconds < policy->ordinary_seconds;
    if (policy->has_lost_trial) policy->prefers_nontemporal = has_nontemporal_won;
    policy->has_lost_trial = has_nontemporal_won != policy->prefers_nontemporal;
    return policy->has_lost_trial;
}

void tutti_store_policy_count_copy(tutti_store_policy *policy, double seconds_per_byte)
{
    if (policy->copy_index == ORDINARY_COPY_INDEX) policy->ordinary_seconds = seconds_per_byte;

    bool repeats_trial = policy->copy_index == NONTEMPORAL_COPY_INDEX && finish_trial(policy, seconds_per_byte);
    policy->copy_index = repeats_trial ? 0 : (policy->copy_index + 1) % COPIES_PER_PERIOD;
}
