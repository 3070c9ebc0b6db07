/* Verifies the schedules for the program's own operations, and that the network has no part in their order of terms. */
#include "algorithms/ordered.h"
#include "unit/planning.h"

constexpr int LAYOUT_COUNT = 300;
constexpr int MAX_RANKS = 24;
constexpr size_t ELEMENT_BYTES = 12;

/* Returns the hash of the order. */
static uint64_t verify_plan(const tutti_problem *problem, tutti_build_function *build, int parameter)
{
    tutti_override override = {true, tutti_algorithm_find(build), {parameter}};
    tutti_choice choice;
    assert_ok(tutti_algorithm_choose(problem, &override, &choice, nullptr, &error));
    assert_ptr_equal(choice.algorithm, override.algorithm);

    int rank_count = problem->layout->rank_count;
    tutti_schedule *schedules = build_schedules(problem, &choice);
    for (int rank = 0; rank < rank_count; rank++)
        for (int i = 0; i < schedules[rank].stream_count; i++) assert_false(schedules[rank].streams[i].reduces);

    uint64_t order_hash;
    assert_ok(tutti_schedules_hash_order(problem, schedules, &order_hash, &error));
    free_schedules(schedules, rank_count);
    return order_hash;
}

/* Returns a layout on one switch in which the same ranks share a host, but the hosts are in reverse order. */
static tutti_layout create_flat_layout(const tutti_layout *original)
{
    char cluster[64], placement[4 * MAX_RANKS] = "";
    snprintf(cluster, sizeof cluster, "NodeName=n[0-%d] Rate=1Gbit", MAX_RANKS);
    size_t length = 0;
    for (int rank = 0; rank < original->rank_count; rank++)
        length += snprintf(placement + length, sizeof placement - length, rank > 0 ? ",%d" : "%d",
                           MAX_RANKS - original->host_of[rank]);
    return parse_layout(cluster, placement);
}

static void test_order_depends_only_on_ranks_and_hosts(void **)
{
    for (int seed = 0; seed < LAYOUT_COUNT; seed++) {
        tutti_random random = {seed};
        tutti_layout layout = create_random_layout(&random, MAX_RANKS);
        tutti_layout flat = create_flat_layout(&layout);
        size_t bytes = ELEMENT_BYTES * (1 + tutti_random_below(&random, 60));

        tutti_problem allreduce = {TUTTI_ALLREDUCE, &layout, .bytes = bytes, .element_bytes = ELEMENT_BYTES};
        uint64_t expected = verify_plan(&allreduce, tutti_ordered_ring_build, 1);
        assert_int_equal(verify_plan(&allreduce, tutti_ordered_ring_build, 2), expected);
        allreduce.layout = &flat;
        assert_int_equal(verify_plan(&allreduce, tutti_ordered_ring_build, 0), expected);

        for (int grouping = TUTTI_GROUP_BY_HOST; grouping <= TUTTI_GROUP_CONSECUTIVE_RANKS; grouping++) {
            tutti_problem reduce = {TUTTI_REDUCE, &layout, .bytes = bytes, .element_bytes = ELEMENT_BYTES};
            expected = verify_plan(&reduce, tutti_ordered_tree_build, grouping);
            reduce.layout = &flat;
            reduce.root = tutti_random_below(&random, layout.rank_count);
            assert_int_equal(verify_plan(&reduce, tutti_ordered_tree_build, grouping), expected);
        }

        tutti_layout_free(&flat);
        tutti_layout_free(&layout);
    }
}

/* Returns the most vectors that the uplink of any site carries in one direction. */
static double measure_uplink_load(const tutti_problem *problem)
{
    const tutti_layout *layout = problem->layout;
    tutti_choice choice = {
        tutti_algorithm_find(tutti_ordered_tree_build), {TUTTI_GROUP_BY_HOST}, .segment_bytes = problem->bytes};
    tutti_schedule *schedules = build_schedules(problem, &choice);

    size_t bytes[2 * MAX_RANKS][2] = {}, max_bytes = 0;
    for (int rank = 0; rank < layout->rank_count; rank++)
        for (int i = 0; i < schedules[rank].step_count; i++) {
            const tutti_step *step = &schedules[rank].steps[i];
            int site = tutti_layout_get_site(layout, layout->host_of[rank]);
            if (site == tutti_layout_get_site(layout, layout->host_of[step->peer])) continue;

            bytes[site][step->action == TUTTI_SEND] += step->region.bytes;
            max_bytes = MAX(max_bytes, bytes[site][step->action == TUTTI_SEND]);
        }

    free_schedules(schedules, layout->rank_count);
    return (double)max_bytes / (double)problem->bytes;
}

/* Each pair of the tree has one rank in either rack, and all four are combined in the root's. */
static void test_holders_follow_the_sites(void **)
{
    tutti_layout layout = parse_layout("SwitchName=core Switches=a,b\nSwitchName=a Nodes=n[0,3,5,7]\n"
                                       "SwitchName=b Nodes=n[1,2,4,6]\nNodeName=n[0-7] Rate=1Gbit",
                                       "block:1");
    tutti_problem problem = {TUTTI_REDUCE, &layout, .bytes = 8 * ELEMENT_BYTES, .element_bytes = ELEMENT_BYTES};
    assert_true(measure_uplink_load(&problem) == 4);
    tutti_layout_free(&layout);
}

static void test_verifier_notices_terms_out_of_rank_order(void **)
{
    tutti_layout layout = parse_layout("NodeName=n[0-1]", "cyclic:2");
    tutti_problem problem = {TUTTI_REDUCE, &layout, .bytes = ELEMENT_BYTES, .element_bytes = ELEMENT_BYTES};
    tutti_choice choice = {tutti_algorithm_find(tutti_ordered_tree_build), {TUTTI_GROUP_BY_HOST}, .segment_bytes = 1};
    tutti_schedule *schedules = build_schedules(&problem, &choice);
    assert_ok(tutti_schedules_verify(&problem, schedules, &error));

    schedules[problem.root].keeps_rank_order = true;
    assert_int_equal(tutti_schedules_verify(&problem, schedules, nullptr), TUTTI_INVALID);
    free_schedules(schedules, layout.rank_count);
    tutti_layout_free(&layout);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_order_depends_only_on_ranks_and_hosts),
                                       cmocka_unit_test(test_holders_follow_the_sites),
                                       cmocka_unit_test(test_verifier_notices_terms_out_of_rank_order)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
