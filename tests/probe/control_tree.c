/* The choice of the ranks that measure, and the tree that controls them. */
#include "probe/control_tree.h"

#include "unit/clusters.h"

/* Checks the subtree of `rank`, which must consist of the ranks up to `end_rank`, and returns its height. */
static int check_subtree(const int *first_ranks, int host_count, int rank, int end_rank, int parent)
{
    tutti_control_node node = tutti_control_tree_get_node(first_ranks, host_count, rank);
    assert_int_equal(node.parent, parent);

    int next_rank = rank + 1;
    int height = 0;
    for (const tutti_control_child *child = node.children; child < node.children + node.child_count; child++) {
        assert_int_equal(child->rank, next_rank);
        assert_int_equal(child->is_same_host,
                         !tutti_control_tree_get_node(first_ranks, host_count, child->rank).is_first_of_host);
        int child_height = check_subtree(first_ranks, host_count, child->rank, child->end_rank, rank);
        height = MAX(height, child_height + !child->is_same_host);
        next_rank = child->end_rank;
    }
    assert_int_equal(next_rank, end_rank);
    return height;
}

static void the_tree_has_every_rank_once_and_is_shallow(void **)
{
    static const struct {
        int host_count, height;
    } cases[] = {{2, 1}, {33, 1}, {34, 2}, {1057, 2}, {2000, 3}};
    static int first_ranks[2001];
    for (int i = 0; i < TUTTI_COUNT(cases); i++) {
        int host_count = cases[i].host_count;
        for (int host = 0; host < host_count; host++)
            first_ranks[host + 1] = first_ranks[host] + TUTTI_MAX_PROBE_RANKS - host * 5 % TUTTI_MAX_PROBE_RANKS;
        assert_int_equal(check_subtree(first_ranks, host_count, 0, first_ranks[host_count], -1), cases[i].height);
    }
}

static void the_probe_ranks_cover_both_sockets_under_block_and_cyclic_binding(void **)
{
    for (int rank_count = 2; rank_count <= 384; rank_count++) {
        int chosen_count = 0, upper_half_count = 0, odd_count = 0;
        for (int index = 0; index < rank_count; index++) {
            if (!tutti_is_probe_rank(index, rank_count)) continue;
            chosen_count++;
            upper_half_count += 2 * index >= rank_count;
            odd_count += index % 2;
        }
        assert_true(tutti_is_probe_rank(0, rank_count));
        assert_int_equal(chosen_count, MIN(rank_count, TUTTI_MAX_PROBE_RANKS));
        assert_in_range(upper_half_count, chosen_count / 4, chosen_count - chosen_count / 4);
        assert_in_range(odd_count, chosen_count / 4, chosen_count - chosen_count / 4);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tree_has_every_rank_once_and_is_shallow),
        cmocka_unit_test(the_probe_ranks_cover_both_sockets_under_block_and_cyclic_binding),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
