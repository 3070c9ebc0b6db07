/* Choosing the ranks that take part in a measurement, and arranging them in a tree. */
#include "probe/control_tree.h"

/* The hosts [first, end). The first is the root of the others. */
typedef struct {
    int first, end;
} host_range;

/* Returns the subtree `index` below the root of `range`. It may be empty. */
static host_range get_subtree(host_range range, int index)
{
    int descendant_count = range.end - range.first - 1;
    return (host_range){
        range.first + 1 + (int)tutti_partition_get_offset(descendant_count, TUTTI_CONTROL_FANOUT, index),
        range.first + 1 + (int)tutti_partition_get_offset(descendant_count, TUTTI_CONTROL_FANOUT, index + 1)};
}

tutti_control_node tutti_control_tree_get_node(const int *first_ranks, int host_count, int rank)
{
    tutti_control_node node = {.parent = -1};
    host_range range = {0, host_count};
    while (rank >= first_ranks[range.first + 1]) {
        int index = 0;
        while (rank >= first_ranks[get_subtree(range, index).end]) index++;
        node.parent = first_ranks[range.first];
        range = get_subtree(range, index);
    }

    node.is_first_of_host = rank == first_ranks[range.first];
    if (!node.is_first_of_host) {
        node.parent = first_ranks[range.first];
        return node;
    }

    for (int child = rank + 1; child < first_ranks[range.first + 1]; child++)
        node.children[node.child_count++] = (tutti_control_child){child, child + 1, true};
    for (int index = 0; index < TUTTI_CONTROL_FANOUT; index++) {
        host_range subtree = get_subtree(range, index);
        if (subtree.first == subtree.end) continue;
        node.children[node.child_count++] =
            (tutti_control_child){first_ranks[subtree.first], first_ranks[subtree.end], false};
    }
    return node;
}

/* The ranks are divided into equal blocks. Block b contributes its first rank that is congruent to b modulo the largest
 * power of two that fits the block, so that the chosen ranks cycle through the sockets as the ranks do. */
bool tutti_is_probe_rank(int local_index, int rank_count)
{
    if (rank_count <= TUTTI_MAX_PROBE_RANKS) return true;

    for (int block = 0; block < TUTTI_MAX_PROBE_RANKS; block++) {
        int start = (int)tutti_partition_get_offset(rank_count, TUTTI_MAX_PROBE_RANKS, block);
        int end = (int)tutti_partition_get_offset(rank_count, TUTTI_MAX_PROBE_RANKS, block + 1);
        int modulus = 1;
        while (2 * modulus <= end - start) modulus *= 2;
        if (local_index == start + tutti_modulo(block - start, modulus)) return true;
    }
    return false;
}
