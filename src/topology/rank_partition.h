/* The ranks of a layout in groups, each of which is on one host. Unlike the layout's own order, the groups depend only
 * on which ranks share a host, and not on the network. */
#pragma once

#include "topology/layout.h"

/* Groups are sorted by their lowest ranks, and the ranks of a group ascend. */
typedef struct {
    int *ranks;
    int *first; /* by group, with one entry past the end: the index in `ranks` of its first rank */
    int count;
    int local_group, local_index; /* of the rank that has created the partition, and its index in that group */
} tutti_rank_partition;

/* A group has all ranks of a host, or a run of consecutive ones. */
enum { TUTTI_GROUP_BY_HOST = 1, TUTTI_GROUP_CONSECUTIVE_RANKS };

/* Returns false if memory runs out. Otherwise the caller frees `partition->ranks`. */
[[nodiscard]] bool tutti_rank_partition_create(tutti_rank_partition *partition, const tutti_layout *layout, int kind,
                                               int rank);

static inline int tutti_rank_partition_get_size(const tutti_rank_partition *partition, int group)
{
    return partition->first[group + 1] - partition->first[group];
}

static inline const int *tutti_rank_partition_get_ranks(const tutti_rank_partition *partition, int group)
{
    return partition->ranks + partition->first[group];
}
