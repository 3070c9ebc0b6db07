/* The distinguishing property of each broadcast for heterogeneous hosts. planners.c verifies that they deliver the
 * data. */
#include "algorithms/heterogeneous.h"
#include "unit/planning.h"

#include <math.h>

constexpr int MAX_HOSTS = 130;

static const char SITES[] = "SwitchName=east Nodes=n[0-5] Switches=west\nSwitchName=west Nodes=n[6-11] Rate=20Mbit\n"
                            "NodeName=n[0-11] Rate=200Mbit\n";

typedef struct {
    int order[MAX_HOSTS], parent[MAX_HOSTS];
} host_tree;

static host_tree build_host_tree(void (*build_tree)(tutti_tree_builder *), const tutti_layout *layout, int source)
{
    host_tree result = {0};
    tutti_tree_builder builder = {.layout = layout,
                                  .parameters = (int[]){1, 0},
                                  .source = source,
                                  .message_bytes = 1e6,
                                  .order = result.order,
                                  .parent = result.parent};

    tutti_tree_add_child(&builder, -1, source);
    build_tree(&builder);
    assert_true(builder.count == layout->host_count && !builder.declined && !builder.failed);
    return result;
}

static double compute_last_arrival(const host_tree *result, const tutti_layout *layout)
{
    double ready_time[MAX_HOSTS] = {0};
    double last = 0;
    for (const int *host = result->order + 1; host < result->order + layout->host_count; host++) {
        int parent = result->parent[*host];
        ready_time[parent] += 1e6 / layout->node[parent].link.rate;
        ready_time[*host] = ready_time[parent];
        last = MAX(last, ready_time[*host]);
    }
    return last;
}

static void test_optimal_beats_fnf_in_a_counterexample(void **)
{
    tutti_layout layout =
        parse_layout("NodeName=n0 Rate=48Mbit\nNodeName=n1 Rate=24Mbit\nNodeName=n[2-6] Rate=16Mbit\n", "block:1");
    host_tree fnf = build_host_tree(tutti_fnf_build_tree, &layout, 0),
              optimal = build_host_tree(tutti_optimal_build_tree, &layout, 0);

    assert_float_equal(6 * compute_last_arrival(&fnf, &layout), 5, 1e-6);
    assert_float_equal(6 * compute_last_arrival(&optimal, &layout), 4, 1e-6);

    tutti_layout_free(&layout);
}

static void test_data_crosses_between_sites_once(void **)
{
    void (*const algorithms[])(tutti_tree_builder *) = {tutti_gateway_build_tree, tutti_ecef_build_tree,
                                                        tutti_throughput_build_tree};

    tutti_layout layout = parse_layout(SITES, "block:1");
    for (int i = 0; i < TUTTI_COUNT(algorithms); i++)
        for (int source = 0; source < layout.host_count; source++) {
            host_tree result = build_host_tree(algorithms[i], &layout, source);
            int crossing_count = 0;
            for (const int *host = result.order + 1; host < result.order + layout.host_count; host++)
                crossing_count += layout.node[*host].parent != layout.node[result.parent[*host]].parent;
            assert_int_equal(crossing_count, 1);
            if (algorithms[i] == tutti_gateway_build_tree)
                assert_true(layout.node[result.order[1]].parent != layout.node[source].parent);
        }

    tutti_layout_free(&layout);
}

static void test_throughput_tree_has_period_of_slowest_link(void **)
{
    for (int seed = 0; seed < 500; seed++) {
        tutti_random random = {seed};
        tutti_layout layout = create_random_layout(&random, 40);
        host_tree result =
            build_host_tree(tutti_throughput_build_tree, &layout, tutti_random_below(&random, layout.host_count));
        int copies[2 * MAX_HOSTS][2] = {{0}};
        for (const int *host = result.order + 1; host < result.order + layout.host_count; host++)
            for (int node = 0; node < layout.node_count; node++) {
                bool to = tutti_node_has_host(&layout.node[node], *host);
                copies[node][to] += to != tutti_node_has_host(&layout.node[node], result.parent[*host]);
            }
        double slowest_period = 0, period = 0;
        for (int node = 0; node < layout.node_count - 1; node++) {
            slowest_period = MAX(slowest_period, 1 / layout.node[node].link.rate);
            period = MAX(period, MAX(copies[node][0], copies[node][1]) / layout.node[node].link.rate);
        }
        assert_true(period <= 1.001 * slowest_period);
        tutti_layout_free(&layout);
    }
}

/* Assigns each transfer to the first round in which both ports are free and the sender has the block. */
static int count_rounds(const tutti_schedule *schedules, int host_count, size_t block_bytes)
{
    int arrival_round[MAX_HOSTS][16] = {{0}};
    int last_send_round[MAX_HOSTS] = {0};
    int last_receive_round[MAX_HOSTS] = {0};
    int round_count = 0;

    for (int planned_round = 0; planned_round < 32; planned_round++)
        for (int from = 0; from < host_count; from++)
            for (const tutti_step *step = schedules[from].steps;
                 step < schedules[from].steps + schedules[from].step_count; step++) {
                if (step->action != TUTTI_SEND || step->round != planned_round) continue;
                size_t block = step->region.offset / block_bytes;
                assert_true((!from || arrival_round[from][block]) && step->peer && !arrival_round[step->peer][block]);
                int round =
                    1 + MAX(arrival_round[from][block], MAX(last_send_round[from], last_receive_round[step->peer]));
                arrival_round[step->peer][block] = round;
                last_send_round[from] = round;
                last_receive_round[step->peer] = round;
                round_count = MAX(round_count, round);
            }
    return round_count;
}

static void test_circulant_round_count_is_minimal(void **)
{
    tutti_override overrides[TUTTI_COLLECTIVE_COUNT];
    assert_ok(tutti_overrides_parse("bcast=circulant", overrides, &error));

    tutti_choice choice = {overrides[TUTTI_BCAST].algorithm, .segment_bytes = 8, .stripe_count = 1, .fanout = 1};
    for (int host_count = 2; host_count <= MAX_HOSTS; host_count++) {
        char text[40];
        snprintf(text, sizeof text, "NodeName=n[1-%d]\n", host_count);
        tutti_layout layout = parse_layout(text, "block:1");
        int block_count = 1 + host_count * 7 % 12;
        tutti_problem problem = {TUTTI_BCAST, &layout, .bytes = 8 * (size_t)block_count, .element_bytes = 8};
        tutti_schedule *schedules = calloc(host_count, sizeof *schedules);
        for (int rank = 0; rank < host_count; rank++)
            assert_ok(tutti_schedule_build(&problem, &choice, rank, &schedules[rank], &error));
        assert_ok(tutti_schedules_verify(&problem, schedules, &error));
        assert_int_equal(count_rounds(schedules, host_count, 8), block_count - 1 + (int)ceil(log2(host_count)));
        free_schedules(schedules, host_count);
        tutti_layout_free(&layout);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_optimal_beats_fnf_in_a_counterexample),
                                       cmocka_unit_test(test_data_crosses_between_sites_once),
                                       cmocka_unit_test(test_throughput_tree_has_period_of_slowest_link),
                                       cmocka_unit_test(test_circulant_round_count_is_minimal)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
