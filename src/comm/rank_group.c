/* Creating a group, and the groups within and between its hosts. */
#include "comm/rank_group.h"

#include "comm/context.h"
#include "topology/rank_partition.h"

#include <string.h>

tutti_rank_group *tutti_rank_group_create(int *world_ranks, int rank_count, int rank)
{
    tutti_rank_group *group = tutti_allocate(1, sizeof *group);
    if (!group || tutti_world_ranks_create_layout(world_ranks, rank_count, &group->layout, nullptr)) {
        free(world_ranks);
        free(group);
        return nullptr;
    }

    group->rank = rank;
    group->world_ranks = world_ranks;
    return group;
}

void tutti_rank_group_destroy(tutti_rank_group *group)
{
    if (!group) return;

    tutti_rank_group_destroy(group->host_group);
    tutti_rank_group_destroy(group->leader_group);
    tutti_choice_cache_clear(&group->choices);
    tutti_plan_cache_clear(&group->plans);
    tutti_layout_free(&group->layout);
    free(group->ranks_by_host);
    free(group->world_ranks);
    free(group);
}

static tutti_rank_group *create_subgroup(const tutti_rank_group *parent, const int *members, int rank_count, int rank)
{
    int *world_ranks = tutti_allocate(rank_count, sizeof *world_ranks);
    if (!world_ranks) return nullptr;

    for (int i = 0; i < rank_count; i++) world_ranks[i] = parent->world_ranks[members[i]];
    return tutti_rank_group_create(world_ranks, rank_count, rank);
}

bool tutti_rank_group_split_by_host(tutti_rank_group *group)
{
    if (group->ranks_by_host) return group->host_group && group->leader_group;

    const tutti_layout *layout = &group->layout;
    group->ranks_by_host = tutti_allocate((size_t)layout->rank_count + 2 * (size_t)layout->host_count, sizeof(int));
    if (!group->ranks_by_host) return false;
    group->leader_index_of_host = group->ranks_by_host + layout->rank_count;
    group->leader_ranks = group->leader_index_of_host + layout->host_count;

    tutti_rank_partition hosts;
    if (!tutti_rank_partition_create(&hosts, layout, TUTTI_GROUP_BY_HOST, group->rank)) return false;

    for (int leader_index = 0; leader_index < hosts.count; leader_index++) {
        const int *members = tutti_rank_partition_get_ranks(&hosts, leader_index);
        int host = layout->host_of[members[0]];
        group->leader_index_of_host[host] = leader_index;
        group->leader_ranks[leader_index] = members[0];
        memcpy(group->ranks_by_host + layout->first_rank[host], members,
               tutti_rank_partition_get_size(&hosts, leader_index) * sizeof *members);
    }

    int local_count = tutti_rank_partition_get_size(&hosts, hosts.local_group);
    const int *local_ranks = tutti_rank_partition_get_ranks(&hosts, hosts.local_group);
    group->host_group = create_subgroup(group, local_ranks, local_count, hosts.local_index);
    group->leader_group = create_subgroup(group, group->leader_ranks, hosts.count, hosts.local_group);
    free(hosts.ranks);
    return group->host_group && group->leader_group;
}
