/* The inference on modelled fat trees and dragonflies. bench/probe/fabrics.c runs the same model at up to 10,240 hosts.
 */
#include "clusters.h"
#include "fabric.h"

static const fabric_shape SHAPES[] = {{FABRIC_STATIC, 64, 16, 0},   {FABRIC_HASHED, 64, 16, 0},
                                      {FABRIC_ADAPTIVE, 64, 8, 0},  {FABRIC_DRAGONFLY, 64, 4, 4},
                                      {FABRIC_STATIC, 256, 32, 0},  {FABRIC_HASHED, 256, 16, 0},
                                      {FABRIC_DRAGONFLY, 256, 8, 8}};

static void finds_racks_and_reuses_them_under_any_routing(void **)
{
    constexpr int RERUN_COUNT = 2;
    for (int i = 0; i < TUTTI_COUNT(SHAPES); i++)
        for (fabric_knowledge knowledge = 0; knowledge < FABRIC_KNOWLEDGE_COUNT; knowledge++) {
            fabric_result result = measure_fabric(SHAPES[i], knowledge, i, RERUN_COUNT);
            assert_true(result.is_complete);
            assert_int_equal(result.true_rack_host_count, SHAPES[i].host_count);
            assert_int_equal(result.true_rate_host_count, SHAPES[i].host_count);
            assert_int_equal(result.valid_rerun_count, RERUN_COUNT);
        }
}

static bool validate_in_new_job(fabric *model, const tutti_cluster *cluster)
{
    bool is_valid;
    start_fabric_job(model);
    assert_int_equal(tutti_inference_validate(cluster, model->shape.host_count, &model->network, &is_valid, nullptr),
                     TUTTI_OK);
    return is_valid;
}

/* Scales the cached rate of the vertices in [first, end), and returns whether validation still passes. */
static bool validate_with_scaled_rates(fabric *model, tutti_cluster *cluster, int first, int end, double factor)
{
    for (int vertex = first; vertex < end; vertex++) cluster->vertices[vertex].link.rate *= factor;
    bool is_valid = validate_in_new_job(model, cluster);
    for (int vertex = first; vertex < end; vertex++) cluster->vertices[vertex].link.rate /= factor;
    return is_valid;
}

static void validation_rejects_wrong_rates_on_a_fabric(void **)
{
    constexpr int HOST_COUNT = 128;
    fabric model = create_fabric((fabric_shape){FABRIC_HASHED, HOST_COUNT, 16, 0}, 1);
    tutti_cluster cluster = describe_fabric(&model, FABRIC_ORDERED_NAMES);
    bool is_complete;
    assert_int_equal(tutti_inference_measure(&cluster, HOST_COUNT, &model.network, &is_complete, nullptr), TUTTI_OK);

    assert_true(validate_in_new_job(&model, &cluster));
    assert_false(validate_with_scaled_rates(&model, &cluster, HOST_COUNT, cluster.vertex_count, 2));
    assert_false(validate_with_scaled_rates(&model, &cluster, HOST_COUNT, cluster.vertex_count, 0.5));
    assert_false(validate_with_scaled_rates(&model, &cluster, 7, 8, 0.5));
    tutti_cluster_free(&cluster);
    free_fabric(&model);
}

/* If the hosts' latencies vary so much that they hide the hops, the rates come from a sample of the hosts. */
static void a_large_fabric_without_visible_hops_becomes_one_switch(void **)
{
    constexpr int HOST_COUNT = 2080;
    fabric model = create_fabric((fabric_shape){FABRIC_STATIC, HOST_COUNT, 16, 0}, 1);
    tutti_cluster cluster = describe_fabric(&model, FABRIC_RANDOM_NAMES);
    for (int host = 0; host < HOST_COUNT; host++) model.host_latencies[host] *= draw_variation(&model, 0.5);
    bool is_complete;
    assert_int_equal(tutti_inference_measure(&cluster, HOST_COUNT, &model.network, &is_complete, nullptr), TUTTI_OK);

    assert_int_equal(cluster.vertex_count, HOST_COUNT + 1);
    for (int host = 0; host < HOST_COUNT; host++)
        assert_true(fabs(cluster.vertices[host].link.rate / FABRIC_LINK_RATE - 1) < 0.1);
    assert_true(is_complete && validate_in_new_job(&model, &cluster));
    tutti_cluster_free(&cluster);
    free_fabric(&model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_racks_and_reuses_them_under_any_routing),
        cmocka_unit_test(validation_rejects_wrong_rates_on_a_fabric),
        cmocka_unit_test(a_large_fabric_without_visible_hops_becomes_one_switch),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
