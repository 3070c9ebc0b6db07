/* An ordered set of ranks that includes this one, with everything that depends only on who its members are. */
#pragma once

#include "autotune/choice_cache.h"
#include "comm/plan_cache.h"

typedef struct tutti_rank_group {
    int rank;
    int *world_ranks; /* by rank */
    tutti_layout layout;
    tutti_choice_cache choices;
    tutti_plan_cache plans;

    /* Of a leader group; see collectives/late_sum.c. */
    int late_skip_count;               /* which ranks need not agree on */
    double allreduce_seconds_per_byte; /* at the lower bound; zero until it is needed */

    /* Set by tutti_rank_group_split_by_host. Both caches of these two groups need the engine's lock. */
    struct tutti_rank_group *host_group;   /* the ranks on this rank's host, ascending */
    struct tutti_rank_group *leader_group; /* each host's lowest rank, ascending; this rank stands in for its host's */
    int *ranks_by_host;                    /* host by host as in the layout's order, and ascending within each host */
    int *leader_index_of_host;             /* by host, its rank in `leader_group` */
    int *leader_ranks;                     /* by rank of `leader_group`: the lowest rank of that host */
} tutti_rank_group;

/* Takes ownership of `world_ranks`, also on failure. Returns nullptr if memory runs out. */
[[nodiscard]] tutti_rank_group *tutti_rank_group_create(int *world_ranks, int rank_count, int rank);

/* Accepts nullptr. */
void tutti_rank_group_destroy(tutti_rank_group *group);

/* Local. Returns false if memory runs out. */
[[nodiscard]] bool tutti_rank_group_split_by_host(tutti_rank_group *group);

/* Returns the ranks on the host of `rank`, ascending. The group must have been split. */
static inline const int *tutti_rank_group_get_host_ranks(const tutti_rank_group *group, int rank)
{
    return group->ranks_by_host + group->layout.first_rank[group->layout.host_of[rank]];
}
