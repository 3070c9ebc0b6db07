/* The inference and its validation, on simulated samples with noise. */
#include "network.h"

static const char RACKS[] = "SwitchName=core Switches=a,b,c\n"
                            "SwitchName=a Nodes=n[0,2,7,9] Rate=100Mbit\n"
                            "SwitchName=b Nodes=n[1,4,8,11] Rate=100Mbit\n"
                            "SwitchName=c Nodes=n[3,5,6,10] Rate=100Mbit\n"
                            "NodeName=n[0-11] Rate=100Mbit\n";
static const char FLAT[] = "SwitchName=core Nodes=n[0-11]\nNodeName=n[0-11] Rate=100Mbit\n";

typedef struct {
    tutti_cluster truth, found;
    int host_count;
    bool is_complete;
    simulation simulated;
} experiment;

/* `found` starts with the hosts alone. */
static experiment prepare_experiment(const char *text, const char *extra_text, double noise)
{
    experiment run = {};
    char *full_text;
    assert_true(asprintf(&full_text, "%s%s", text, extra_text) > 0);
    tutti_cluster whole = parse_cluster(full_text);
    run.truth = extract_placement(&whole, "block:1", &run.host_count);
    run.simulated = create_simulation(&run.truth, run.host_count, noise);
    for (int host = 0, vertex; host < run.host_count; host++)
        assert_int_equal(tutti_cluster_add(&run.found, run.truth.vertices[host].name, true, &vertex, nullptr),
                         TUTTI_OK);
    tutti_cluster_free(&whole);
    free(full_text);
    return run;
}

static void run_measurement(experiment *run)
{
    assert_int_equal(
        tutti_inference_measure(&run->found, run->host_count, &run->simulated.network, &run->is_complete, nullptr),
        TUTTI_OK);
}

static void free_experiment(experiment *run)
{
    tutti_cluster_free(&run->truth);
    tutti_cluster_free(&run->found);
    tutti_layout_free(&run->simulated.truth);
}

static bool is_near(double value, double truth)
{
    return fabs(value / truth - 1) < 0.1;
}

/* Returns whether the path between every two hosts has the true number of links and the true rate. */
static bool is_recovered(const experiment *run)
{
    tutti_layout found = create_host_layout(&run->found, run->host_count);
    const tutti_layout *truth = &run->simulated.truth;
    bool is_same = true;
    for (tutti_probe_flow flow = {}; flow.from < run->host_count; flow.from++)
        for (flow.to = 0; flow.to < flow.from; flow.to++)
            is_same &= find_route(&found, &flow).link_count == find_route(truth, &flow).link_count &&
                       is_near(tutti_layout_get_path(&found, found.host_of[flow.from], found.host_of[flow.to]).rate,
                               tutti_layout_get_path(truth, truth->host_of[flow.from], truth->host_of[flow.to]).rate);
    tutti_layout_free(&found);
    return is_same;
}

static void assert_found(const experiment *run)
{
    if (is_recovered(run)) return;
    tutti_cluster_write(&run->found, stderr, nullptr);
    fail_msg("that is not the true cluster");
}

/* Noise may occasionally attach a subtree to the wrong switch if it is so slow that its position hardly matters. */
static void assert_recovered(const char *text, const char *extra_text)
{
    int recovered_count = 0;
    for (int seed = 0; seed < 20; seed++) {
        experiment run = prepare_experiment(text, extra_text, 0.05);
        run.simulated.random.state = seed;
        run.simulated.has_fair_queueing = seed % 2;
        run_measurement(&run);
        recovered_count += is_recovered(&run);
        free_experiment(&run);
    }
    assert_in_range(recovered_count, 18, 20);
}

static void finds_racks_that_no_lone_pair_can_see(void **)
{
    assert_recovered(RACKS, "");
    assert_recovered(RACKS, "SwitchName=a,b,c Rate=200Mbit");
    assert_recovered(RACKS, "SwitchName=a Rate=60Mbit\nNodeName=n[1,3,5] Rate=400Mbit");
}

static void finds_two_levels(void **)
{
    assert_recovered("SwitchName=core Switches=east,c,d,f\n"
                     "SwitchName=east Switches=a,b,e Rate=2Gbit\n"
                     "SwitchName=a Nodes=n[0,4,8,12]\nSwitchName=b Nodes=n[1,5,9]\nSwitchName=e Nodes=n[15-18]\n"
                     "SwitchName=c Nodes=n[2,6,10,13,14]\nSwitchName=d Nodes=n[3,7,11]\nSwitchName=f Nodes=n[19-22]\n",
                     "SwitchName=a,b,c,d,e,f Rate=10Gbit\nNodeName=n[0-22] Rate=10Gbit");
}

static void invents_no_switches(void **)
{
    assert_recovered(FLAT, "");
    assert_recovered(FLAT, "NodeName=n[0,2,5,8] Rate=400Mbit\nNodeName=n[1,4,6] Rate=50Mbit");
    assert_recovered("NodeName=n[0-1] Rate=100Gbit", "");
    assert_recovered("NodeName=n[0-2] Rate=1Gbit", "");
    assert_recovered("NodeName=n[0-99] Rate=25Gbit\n", "NodeName=n37 Rate=1Gbit");
}

static void measures_a_host_that_is_faster_than_all_others(void **)
{
    experiment run = prepare_experiment(FLAT, "NodeName=n5 Rate=800Mbit", 0.05);
    run_measurement(&run);
    assert_true(is_near(run.found.vertices[5].link.rate, 1e8));
    for (int host = 1; host < run.host_count; host++)
        assert_true(host == 5 || run.found.vertices[host].link.rate == run.found.vertices[0].link.rate);
    free_experiment(&run);
}

static void measures_a_long_link(void **)
{
    experiment run =
        prepare_experiment("SwitchName=east Nodes=n[0-5] Rate=1Gbit\nNodeName=n[0-11] Rate=10Gbit Latency=10us\n",
                           "SwitchName=west Nodes=n[6-11] Rate=1Gbit Latency=2ms", 0.02);
    run_measurement(&run);
    assert_found(&run);
    tutti_layout found = create_host_layout(&run.found, run.host_count);
    assert_true(is_near(tutti_layout_get_path(&found, found.host_of[0], found.host_of[1]).latency, 20e-6));
    assert_true(is_near(tutti_layout_get_path(&found, found.host_of[0], found.host_of[11]).latency, 2e-3));
    tutti_layout_free(&found);
    free_experiment(&run);
}

/* Assigns the hosts to racks at random. */
static int count_rounds_to_recover(int rack_count, int rack_hosts, bool has_fair_queueing)
{
    char *text;
    size_t bytes;
    FILE *stream = open_memstream(&text, &bytes);
    int host_count = rack_count * rack_hosts;
    int *order = tutti_allocate(host_count, sizeof *order);
    tutti_random_permutation(&(tutti_random){7}, order, host_count);
    for (int i = 0; i < host_count; i++) fprintf(stream, "SwitchName=r%d Nodes=n%d\n", i % rack_count, order[i]);
    fprintf(stream, "SwitchName=r[0-%d] Rate=%dGbit\nNodeName=n[0-%d] Rate=25Gbit\n", rack_count - 1,
            25 * rack_hosts / 4, host_count - 1);
    fclose(stream);
    experiment run = prepare_experiment(text, "", 0.1);
    run.simulated.has_fair_queueing = has_fair_queueing;
    run_measurement(&run);
    print_message("%d hosts in %d racks, %s: %d rounds, %.2f simulated seconds\n", host_count, rack_count,
                  has_fair_queueing ? "equal shares" : "one queue", run.simulated.round_count,
                  run.simulated.elapsed_seconds);
    assert_found(&run);
    assert_true(is_near(run.found.vertices[run.found.vertices[0].parent].link.rate, 25e9 / 8 * rack_hosts / 4));
    free_experiment(&run);
    free(text);
    free(order);
    return run.simulated.round_count;
}

static void rounds_do_not_grow_in_step_with_the_hosts(void **)
{
    int small_round_count = count_rounds_to_recover(8, 8, false);
    count_rounds_to_recover(16, 16, false);
    assert_in_range(count_rounds_to_recover(32, 32, false), 1, 3 * small_round_count);
    assert_in_range(count_rounds_to_recover(32, 32, true), 1, 3 * small_round_count);
}

/* Three sites with hosts in scattered order. `uplinks` sets the rates and latencies of their switches. */
static experiment prepare_sites(const char *uplinks, uint64_t seed)
{
    experiment run = prepare_experiment("SwitchName=core Switches=a,b,c\nSwitchName=a Nodes=n[0,2,7,9]\n"
                                        "SwitchName=b Nodes=n[1,4,8,11]\nSwitchName=c Nodes=n[3,5,6,10]\n"
                                        "NodeName=n[0-11] Rate=400Mbit Latency=20us\n",
                                        uplinks, 0.02);
    run.simulated.random.state = seed;
    run.simulated.network.seconds_left = 2.4;
    run.simulated.control_seconds = 0.032;
    return run;
}

static bool validate_on(const experiment *measured, experiment *network)
{
    bool is_valid;
    assert_int_equal(tutti_inference_validate(&measured->found, measured->host_count, &network->simulated.network,
                                              &is_valid, nullptr),
                     TUTTI_OK);
    return is_valid;
}

static void measures_distant_sites_within_the_default_budget(void **)
{
    static const char *const uplinks[] = {
        "SwitchName=a,b,c Rate=200Mbit Latency=4ms",
        "SwitchName=a,b,c Rate=1500Mbit Latency=4ms", /* no bottleneck: the sites differ only in latency */
        "SwitchName=a,b Rate=200Mbit Latency=3ms\nSwitchName=c Rate=100Mbit Latency=5ms",
    };
    for (int i = 0; i < TUTTI_COUNT(uplinks); i++) {
        experiment run = prepare_sites(uplinks[i], i);
        run_measurement(&run);
        assert_true(run.is_complete);
        assert_found(&run);
        for (int host = 0; host < run.host_count; host++) {
            const tutti_link *found = &run.found.vertices[run.found.vertices[host].parent].link;
            const tutti_link *truth = &run.truth.vertices[run.truth.vertices[host].parent].link;
            assert_true(is_near(found->latency, truth->latency));
            assert_true(is_near(found->rate, truth->rate));
        }

        experiment rerun = prepare_sites(uplinks[i], 10 + i);
        assert_true(validate_on(&run, &rerun));
        free_experiment(&rerun);
        free_experiment(&run);
    }
}

static void validation_detects_a_changed_latency(void **)
{
    experiment before = prepare_sites("SwitchName=a,b,c Rate=200Mbit Latency=4ms", 0);
    experiment after = prepare_sites("SwitchName=a,b,c Rate=200Mbit Latency=1ms", 0);
    run_measurement(&before);
    assert_false(validate_on(&before, &after));
    free_experiment(&before);
    free_experiment(&after);
}

static double get_measurement_seconds(const char *rates)
{
    experiment run = prepare_experiment(RACKS, rates, 0.05);
    run_measurement(&run);
    assert_found(&run);
    free_experiment(&run);
    return run.simulated.elapsed_seconds;
}

static void fast_networks_finish_sooner(void **)
{
    assert_true(get_measurement_seconds("SwitchName=a,b,c Rate=100Gbit\nNodeName=n[0-11] Rate=100Gbit") <
                get_measurement_seconds("") / 4);
}

static void keeps_to_its_budget(void **)
{
    for (int hundredths = 0; hundredths < 100; hundredths += 7) {
        experiment run = prepare_experiment(RACKS, "NodeName=n[0-11] Buffer=64KiB", 0.05);
        run.simulated.network.seconds_left = hundredths / 100.0;
        run_measurement(&run);
        assert_true(run.simulated.network.seconds_left >= 0);
        assert_true(hundredths < 10 || is_recovered(&run));
        assert_true(hundredths > 14 || !run.is_complete);
        assert_true(hundredths < 90 || run.is_complete);
        free_experiment(&run);
    }
}

static void overflows_buffers_only_if_allowed(void **)
{
    for (int variant = 0; variant < 3; variant++) {
        bool can_overflow = variant;
        experiment run =
            prepare_experiment(RACKS, "NodeName=n[0-11] Buffer=200KiB\nSwitchName=a,b,c Buffer=4MiB", 0.05);
        run.simulated.network.can_overflow = can_overflow;
        run.simulated.has_fast_retransmit = variant == 2;
        run_measurement(&run);
        assert_int_equal(run.simulated.overflow_count > 0, can_overflow);
        for (const tutti_vertex *vertex = run.found.vertices; vertex < run.found.vertices + run.found.vertex_count;
             vertex++)
            assert_int_equal(vertex->link.buffer, can_overflow && vertex->is_host ? 81 << 10 : 0);
        free_experiment(&run);
    }
}

static void finds_a_slow_host_among_shallow_buffers(void **)
{
    experiment run = prepare_experiment(FLAT, "NodeName=n[0-11] Buffer=64KiB\nNodeName=n2 Rate=50Mbit", 0.05);
    run_measurement(&run);
    assert_found(&run);
    assert_in_range(run.found.vertices[2].link.buffer, 1, 64 << 10);
    free_experiment(&run);
}

static void losses_that_use_up_the_time_mean_shallow_buffers(void **)
{
    for (int lossy_round_count = 1; lossy_round_count <= 2; lossy_round_count++) {
        experiment run = prepare_experiment(RACKS, "", 0.05);
        run.simulated.network.seconds_left = 0.4;
        run.simulated.network.lossy_round_count = lossy_round_count;
        run_measurement(&run);
        assert_int_equal(run.found.vertices[0].link.buffer, lossy_round_count > 1 ? 10 << 10 : 0);
        free_experiment(&run);
    }
}

static void keeps_a_given_shape(void **)
{
    experiment run = prepare_experiment(RACKS, "SwitchName=a Rate=40Mbit\nSwitchName=b,c Rate=10Gbit", 0.05);
    tutti_cluster_free(&run.found);
    assert_int_equal(tutti_cluster_restrict(&run.found, &run.truth, nullptr, run.host_count, nullptr), TUTTI_OK);
    run_measurement(&run);
    assert_found(&run);
    assert_true(is_near(run.found.vertices[tutti_cluster_find(&run.found, "a", false)].link.rate, 5e6));
    assert_true(is_near(run.found.vertices[tutti_cluster_find(&run.found, "b", false)].link.rate, 50e6));
    free_experiment(&run);
}

static void finds_capped_connections_and_the_rate_of_all_ranks(void **)
{
    static const struct {
        const char *text;
        int ranks_per_host;
        double rate, flow_rate;
    } cases[] = {
        {"NodeName=n[0-2] Rate=240Mbit FlowRate=60Mbit", 5, 30e6, 7.5e6},
        {"NodeName=n[0-1] Rate=120Mbit FlowRate=30Mbit", 4, 15e6, 3.75e6},
        {"NodeName=n[0-1] Rate=64Gbit FlowRate=5Gbit", 16, 8e9, 625e6},
        {"NodeName=n[0-1] Rate=64Gbit FlowRate=5Gbit", 1, 625e6, 0},
        {"NodeName=n[0-11] Rate=24Gbit FlowRate=5Gbit", 1, 3e9, 625e6},
        {"NodeName=n[0-11] Rate=24Gbit", 8, 3e9, 0},
    };
    for (int i = 0; i < TUTTI_COUNT(cases); i++) {
        experiment run = prepare_experiment(cases[i].text, "", 0.05);
        set_ranks_per_host(&run.simulated, cases[i].ranks_per_host);
        run_measurement(&run);
        assert_int_equal(run.found.vertex_count, run.host_count + 1);
        const tutti_link *link = &run.found.vertices[0].link;
        assert_true(is_near(link->rate, cases[i].rate));
        assert_true(cases[i].flow_rate > 0 ? is_near(link->flow_rate, cases[i].flow_rate) : link->flow_rate == 0);
        assert_true(validate_on(&run, &run));
        free_experiment(&run);
    }
}

static void finds_the_rate_of_links_that_hosts_cannot_fill_both_ways(void **)
{
    experiment run = prepare_experiment("NodeName=n[0-4] Rate=10Gbit", "", 0.05);
    run.simulated.duplex_rate = 5e8;
    run_measurement(&run);
    assert_found(&run);
    assert_true(validate_on(&run, &run));
    assert_true(run.found.vertices[0].link.flow_rate == 0);
    free_experiment(&run);
}

static bool is_cache_valid(const char *before, const char *now, const char *change)
{
    experiment first = prepare_experiment(before, "", 0.05), second = prepare_experiment(now, change, 0.05);
    run_measurement(&first);
    bool is_valid = validate_on(&first, &second);
    assert_true(!is_valid || second.simulated.elapsed_seconds < first.simulated.elapsed_seconds / 3);
    free_experiment(&first);
    free_experiment(&second);
    return is_valid;
}

static void validation_detects_other_machines(void **)
{
    assert_true(is_cache_valid(RACKS, RACKS, ""));
    assert_true(is_cache_valid(FLAT, FLAT, ""));
    assert_false(is_cache_valid(FLAT, RACKS, ""));
    assert_false(is_cache_valid(FLAT, FLAT, "NodeName=n[0-11] Buffer=64KiB"));
    assert_false(is_cache_valid(RACKS, FLAT, ""));
    assert_false(is_cache_valid(FLAT, FLAT, "NodeName=n[0-11] Rate=200Mbit"));
    assert_false(
        is_cache_valid(RACKS, "SwitchName=a Nodes=n1\nSwitchName=b Nodes=n0\nSwitchName=b Rate=50Mbit\n", RACKS));
    for (int host = 0; host < 12; host++) {
        char slower_host[64];
        snprintf(slower_host, sizeof slower_host, "NodeName=n%d Rate=60Mbit", host);
        assert_false(is_cache_valid(RACKS, RACKS, slower_host));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_racks_that_no_lone_pair_can_see),
        cmocka_unit_test(finds_two_levels),
        cmocka_unit_test(invents_no_switches),
        cmocka_unit_test(measures_a_host_that_is_faster_than_all_others),
        cmocka_unit_test(measures_a_long_link),
        cmocka_unit_test(measures_distant_sites_within_the_default_budget),
        cmocka_unit_test(validation_detects_a_changed_latency),
        cmocka_unit_test(rounds_do_not_grow_in_step_with_the_hosts),
        cmocka_unit_test(fast_networks_finish_sooner),
        cmocka_unit_test(keeps_to_its_budget),
        cmocka_unit_test(overflows_buffers_only_if_allowed),
        cmocka_unit_test(finds_a_slow_host_among_shallow_buffers),
        cmocka_unit_test(losses_that_use_up_the_time_mean_shallow_buffers),
        cmocka_unit_test(keeps_a_given_shape),
        cmocka_unit_test(finds_capped_connections_and_the_rate_of_all_ranks),
        cmocka_unit_test(finds_the_rate_of_links_that_hosts_cannot_fill_both_ways),
        cmocka_unit_test(validation_detects_other_machines),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
