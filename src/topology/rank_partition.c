/* Grouping ranks without regard to the order of their hosts in the layout. */
#include "topology/rank_partition.h"

#include "util/allocation.h"

/* Sets each rank's group, and returns the number of groups. `group_of_host` is zeroed scratch. */
static int assign_groups(const tutti_layout *layout, int kind, int *group_of_rank, int *group_of_host)
{
    int group_count = 0;
    for (int rank = 0; rank < layout->rank_count; rank++) {
        int *latest = &group_of_host[layout->host_of[rank]]; /* 1 + the host's latest group */
        bool is_interrupted = kind == TUTTI_GROUP_CONSECUTIVE_RANKS && *latest != group_count;
        if (*latest == 0 || is_interrupted) {
            group_count++;
            *latest = group_count;
        }
        group_of_rank[rank] = *latest - 1;
    }
    return group_count;
}

bool tutti_rank_partition_create(tutti_rank_partition *partition, const tutti_layout *layout, int kind, int rank)
{
    size_t rank_count = layout->rank_count;
    int *ranks = tutti_allocate(4 * rank_count + 1 + layout->host_count, sizeof *ranks);
    if (!ranks) return false;

    int *first = ranks + rank_count;
    int *sizes = first + rank_count + 1;
    int *group_of_rank = sizes + rank_count;
    int group_count = assign_groups(layout, kind, group_of_rank, group_of_rank + rank_count);
    *partition = (tutti_rank_partition){ranks, first, group_count, .local_group = group_of_rank[rank]};

    for (int member = 0; member < layout->rank_count; member++) first[group_of_rank[member] + 1]++;
    for (int group = 0; group < group_count; group++) first[group + 1] += first[group];

    for (int member = 0; member < layout->rank_count; member++) {
        int group = group_of_rank[member];
        if (member == rank) partition->local_index = sizes[group];
        ranks[first[group] + sizes[group]] = member;
        sizes[group]++;
    }
    return true;
}
