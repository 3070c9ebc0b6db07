/* Checks Fastest-Node-First, its certificate and the search against an independent exhaustive search. */
#include "algorithms/optimal_broadcast/model.h"
#include "util/random.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

constexpr int MAX_HOSTS = 10;

/* Returns the optimum over all trees: a sender sends to any host, and the two split the remaining hosts in any way.
 * best[sender][set] is the time that `sender` needs to reach the hosts in the bit set `set`. */
static double search_exhaustively(const tutti_node_model *model)
{
    static double best[MAX_HOSTS][1 << MAX_HOSTS];
    int all_receivers = (1 << model->host_count) - 2;
    for (int set = 2; set <= all_receivers; set += 2)
        for (int sender = 0; sender < model->host_count; sender++) {
            if (set >> sender & 1) continue;
            double min_time = INFINITY;
            for (int subset = set; subset; subset = (subset - 1) & set)
                for (int to = 1; to < model->host_count; to++)
                    if (subset >> to & 1)
                        min_time =
                            MIN(min_time, MAX(best[sender][set ^ subset], model->latency + best[to][subset ^ 1 << to]));
            best[sender][set] = model->cost[sender] + min_time;
        }
    return best[0][all_receivers];
}

static bool is_close(double a, double b)
{
    return fabs(a - b) <= 1e-8 * b;
}

static void assert_feasible(const tutti_node_model *model, const tutti_model_tree *tree)
{
    int send_counts[64] = {0};
    uint64_t informed = 1;
    for (int i = 1; i < model->host_count; i++) {
        int host = tree->order[i];
        int parent = tree->parent[host];
        assert_true((informed >> parent & 1) && !(informed >> host & 1));
        informed |= (uint64_t)1 << host;
        send_counts[parent]++;
        double expected = tree->arrival[parent] + send_counts[parent] * model->cost[parent] + model->latency;
        assert_true(is_close(tree->arrival[host], expected));
        assert_true(tree->arrival[host] <= tree->time);
    }
}

typedef struct {
    double fnf, best;
    tutti_certificate certificate;
} solution;

static solution solve_model(const tutti_node_model *model, tutti_search *search)
{
    tutti_model_tree tree;
    solution result;
    assert_false(tutti_model_build_fnf(model, &tree, nullptr));
    assert_feasible(model, &tree);
    assert_false(tutti_model_certify(model, &tree, &result.certificate, nullptr));
    result.fnf = tree.time;
    assert_false(tutti_model_search(model, &tree, search, nullptr));
    assert_feasible(model, &tree);
    result.best = tree.time;

    tutti_model_tree_free(&tree);
    return result;
}

static void test_fnf_is_suboptimal_in_three_counterexamples(void **)
{
    static const struct {
        int host_count;
        double cost[7], fnf, best;
    } EXAMPLES[] = {{7, {1, 2, 3, 3, 3, 3, 3}, 5, 4}, {6, {2, 3, 4, 4, 4, 4}, 8, 7}, {7, {3, 2, 2, 3, 3, 3, 3}, 9, 8}};

    for (int i = 0; i < TUTTI_COUNT(EXAMPLES); i++) {
        solution result = solve_model(&(tutti_node_model){EXAMPLES[i].host_count, EXAMPLES[i].cost, 0},
                                      &(tutti_search){.max_nodes = 1000});
        assert_true(result.fnf == EXAMPLES[i].fnf && result.best == EXAMPLES[i].best && !result.certificate.kind);
    }
}

static void test_search_and_certificate_match_exhaustive_search(void **)
{
    constexpr int INSTANCE_COUNT = 6000;
    tutti_random random = {6};
    int certificate_counts[TUTTI_CERTIFIED_BY_BOUND + 1] = {0};
    int optimal_count = 0;
    for (int i = 0; i < INSTANCE_COUNT; i++) {
        double classes[MAX_HOSTS], cost[MAX_HOSTS];
        int class_count = 2 + tutti_random_below(&random, i % 2 ? 2 : MAX_HOSTS - 1);
        for (int k = 0; k < class_count; k++)
            classes[k] = i % 3 ? 1 + tutti_random_below(&random, 6) : 1 + 2 * tutti_random_unit(&random);
        for (int k = 0; k < MAX_HOSTS; k++) cost[k] = classes[tutti_random_below(&random, class_count)];

        int host_count = i < 40 ? 1 + i % 4 : 5 + tutti_random_below(&random, i % 16 ? 4 : 6);
        double latency = i % 5 ? 0 : tutti_random_below(&random, 5);
        tutti_node_model model = {host_count, cost, latency};
        tutti_search search = {.max_nodes = 1000000,
                               .pruning = i % 7 < (model.host_count < 8 ? 3 : 2) ? i % 7 : TUTTI_PRUNE_ALL};
        solution result = solve_model(&model, &search);
        double best = search_exhaustively(&model);
        assert_true(search.is_complete && is_close(result.best, best) && result.certificate.bound <= best * (1 + 1e-8));
        assert_true(!result.certificate.kind || is_close(result.fnf, best));
        certificate_counts[result.certificate.kind]++;
        optimal_count += is_close(result.fnf, best);
    }
    print_message("Of %d, optimal: %d; by two classes: %d, by multiples: %d, by the bound: %d\n", INSTANCE_COUNT,
                  optimal_count, certificate_counts[TUTTI_CERTIFIED_BY_TWO_CLASSES],
                  certificate_counts[TUTTI_CERTIFIED_BY_MULTIPLES], certificate_counts[TUTTI_CERTIFIED_BY_BOUND]);
    assert_true(certificate_counts[TUTTI_CERTIFIED_BY_BOUND] > 0 && optimal_count < INSTANCE_COUNT);
}

/* These instances are too large for the exhaustive search, so the search without pruning rules is the reference. */
static void test_pruning_rules_preserve_optimum(void **)
{
    tutti_random random = {7};
    int compared_count = 0;

    for (int i = 0; i < 300; i++) {
        double cost[16];
        for (int k = 0; k < 16; k++) cost[k] = 2 + tutti_random_below(&random, 2 + i % 9);
        tutti_node_model model = {11 + i % 6, cost, 0};
        tutti_search with_rules = {.max_nodes = 20000};
        tutti_search without_rules = {.max_nodes = 20000, .pruning = TUTTI_PRUNE_BY_BOUND};
        double best = solve_model(&model, &with_rules).best;
        double reference = solve_model(&model, &without_rules).best;
        assert_true(with_rules.is_complete && best <= reference);
        assert_true(without_rules.is_complete || without_rules.node_count == without_rules.max_nodes);
        compared_count += without_rules.is_complete;
    }

    assert_in_range(compared_count, 100, 300);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_fnf_is_suboptimal_in_three_counterexamples),
                                       cmocka_unit_test(test_search_and_certificate_match_exhaustive_search),
                                       cmocka_unit_test(test_pruning_rules_preserve_optimum)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
