/* Checks lower bounds, round counts and volumes against their formulas, and the algorithms that the cost model
 * chooses. */
#include "algorithms/allgather_graph.h"
#include "unit/planning.h"
#include "util/assertion.h"

#include <math.h>

static const char RACKS[] = "SwitchName=a Nodes=n[0,2,7,9] Rate=8Mbit\nSwitchName=b Nodes=n[1,4,8,11] Rate=8Mbit\n"
                            "SwitchName=c Nodes=n[3,5,6,10] Rate=8Mbit\nNodeName=n[0-11] Rate=8Mbit";
static const char SITES[] =
    "SwitchName=e Nodes=n[0-5] Switches=w\nSwitchName=w Nodes=n[6-11] Rate=8Mbit\nNodeName=n[0-11] Rate=80Mbit";
static const char SLOW_HOST[] = "NodeName=n[0-7] Rate=80Mbit\nNodeName=n3 Rate=8Mbit";

static tutti_layout create_flat_layout(int host_count, const char *keys)
{
    char text[128];
    snprintf(text, sizeof text, "NodeName=n[1-%d] %s", host_count, keys);
    return parse_layout(text, "block:1");
}

static const char PODS[] = "SwitchName=p Switches=a,b Rate=16Mbit\nSwitchName=q Switches=c,d Rate=16Mbit\n"
                           "SwitchName=a Nodes=n[0-1] Rate=16Mbit\nSwitchName=b Nodes=n[2-3] Rate=16Mbit\n"
                           "SwitchName=c Nodes=n[4-5] Rate=16Mbit\nSwitchName=d Nodes=n[6-8] Rate=16Mbit\n"
                           "NodeName=n[0-8] Rate=16Mbit\nNodeName=n3 Rate=8Mbit";

static double get_lower_bound_seconds(const tutti_problem *problem)
{
    tutti_load *loads = tutti_loads_compute(problem);
    double seconds = tutti_lower_bound_compute(problem, loads).seconds;
    free(loads);
    return seconds;
}

/* Returns the time of the busiest link under the traffic of the actual schedules. */
static double compute_link_seconds(const tutti_problem *problem, const char *setting)
{
    const tutti_layout *layout = problem->layout;
    tutti_choice choice = choose_algorithm(problem, setting);
    assert_non_null(choice.algorithm);

    tutti_schedule *schedules = build_schedules(problem, &choice);
    double max_seconds = 0;
    for (const tutti_node *node = layout->node; node < layout->node + layout->node_count - 1; node++) {
        double bytes[2] = {0};
        for (int rank = 0; rank < layout->rank_count; rank++)
            for (int i = 0; tutti_node_has_host(node, layout->host_of[rank]) && i < schedules[rank].step_count; i++) {
                const tutti_step *step = &schedules[rank].steps[i];
                if (!tutti_node_has_host(node, layout->host_of[step->peer]))
                    bytes[step->action == TUTTI_SEND] += step->region.bytes;
            }
        max_seconds = fmax(max_seconds, fmax(bytes[0], bytes[1]) / node->link.rate);
    }

    free_schedules(schedules, layout->rank_count);
    return max_seconds;
}

/* The slow links carry a megabyte in a second. */
static void test_default_plans_meet_known_lower_bounds(void **)
{
    static const struct {
        const char *cluster, *placement;
        tutti_collective collective;
        double seconds;
    } cases[] = {
        {RACKS, "block:1", TUTTI_BCAST, 1},       {RACKS, "block:1", TUTTI_ALLREDUCE, 22.0 / 12},
        {RACKS, "cyclic:2", TUTTI_ALLGATHER, 22}, {RACKS, "0,1,0,2,3,3,1", TUTTI_REDUCE_SCATTER_BLOCK, 6},
        {SITES, "block:1", TUTTI_ALLREDUCE, 1},   {SITES, "block:1", TUTTI_ALLGATHER, 6},
        {SITES, "block:3", TUTTI_REDUCE, 1},      {SLOW_HOST, "block:1", TUTTI_ALLREDUCE, 1},
        {PODS, "block:1", TUTTI_ALLREDUCE, 1},    {SLOW_HOST, "block:2", TUTTI_ALLGATHER, 14},
    };

    for (int i = 0; i < TUTTI_COUNT(cases); i++) {
        tutti_layout layout = parse_layout(cases[i].cluster, cases[i].placement);
        tutti_problem problem = {cases[i].collective, &layout, .bytes = 1000000, .element_bytes = 1};
        assert_float_equal(get_lower_bound_seconds(&problem), cases[i].seconds, 1e-6);
        assert_float_equal(compute_link_seconds(&problem, nullptr), cases[i].seconds, 0.01 * cases[i].seconds);
        tutti_layout_free(&layout);
    }
}

static void test_default_plans_are_near_lower_bound_on_random_clusters(void **)
{
    static const tutti_collective bulk[] = {TUTTI_BCAST, TUTTI_REDUCE, TUTTI_ALLREDUCE, TUTTI_ALLGATHER,
                                            TUTTI_REDUCE_SCATTER_BLOCK};

    double log_sum = 0, count = 0;
    for (int seed = 0; seed < 500; seed++) {
        tutti_layout layout = create_random_layout(&(tutti_random){seed}, 20);
        tutti_problem problem = {bulk[seed % TUTTI_COUNT(bulk)], &layout, .bytes = 8 * TUTTI_MIB, .element_bytes = 1};
        if (layout.host_count > 1 && !layout.has_shallow_buffers && choose_algorithm(&problem, nullptr).algorithm) {
            double ratio = compute_link_seconds(&problem, nullptr) / get_lower_bound_seconds(&problem);
            assert_true(ratio > 0.999);
            log_sum += log(ratio);
            count++;
        }
        tutti_layout_free(&layout);
    }

    assert_true(count > 250 && exp(log_sum / count) < 1.03);
}

/* One choice applies to all roots with a symmetric placement. */
static void test_canonical_choice_suits_every_root(void **)
{
    for (int seed = 0; seed < 100; seed++) {
        tutti_layout layout = seed ? create_random_layout(&(tutti_random){seed}, 20) : parse_layout(SITES, "block:1");
        for (int root = 0; layout.host_count > 1 && root < layout.rank_count; root++) {
            tutti_problem problem = {TUTTI_BCAST, &layout, root, .bytes = TUTTI_MIB, .element_bytes = 1};
            tutti_problem canonical = tutti_problem_canonicalize(&problem);
            tutti_choice shared = choose_algorithm(&canonical, nullptr);
            tutti_choice estimate;
            tutti_override override = {true, shared.algorithm, {shared.parameters[0], shared.parameters[1]}};
            assert_ok(tutti_algorithm_choose(&problem, &override, &estimate, nullptr, &error));
            assert_true(estimate.seconds < 1.15 * choose_algorithm(&problem, nullptr).seconds);
        }
        tutti_layout_free(&layout);
    }
}

/* `round_count` is the longest chain of sends that wait for each other's buffer or data. `volume` is in blocks. */
static void measure_index_algorithm(int rank_count, int radix, int port_count, int *round_count, size_t *volume)
{
    tutti_layout layout = create_flat_layout(rank_count, "");
    tutti_problem problem = {TUTTI_ALLTOALL, &layout, .bytes = 1, .element_bytes = 1};
    char setting[64];

    snprintf(setting, sizeof setting, "alltoall=bruck:%d:%d", radix, port_count);
    tutti_choice choice = choose_algorithm(&problem, setting);
    tutti_schedule schedule;

    assert_ok(tutti_schedule_build(&problem, &choice, rank_count / 2, &schedule, &error));
    int *depth = calloc(schedule.step_count, sizeof *depth);
    *round_count = 0;
    *volume = 0;

    for (int i = 0; i < schedule.step_count; i++) {
        const tutti_step *step = &schedule.steps[i];
        for (int wait = 0; wait < step->wait_count; wait++)
            depth[i] = MAX(depth[i], depth[schedule.waits[step->first_wait + wait].step]);
        if (step->action != TUTTI_SEND) continue;
        TUTTI_ASSERT(i > 0);
        depth[i]++;
        depth[i - 1] = depth[i]; /* the preceding receive is in the same round */
        *round_count = MAX(*round_count, depth[i]);
        *volume += step->region.bytes;
    }

    free(depth);
    tutti_schedule_free(&schedule);
    tutti_layout_free(&layout);
}

static int ceil_log(int value, int base)
{
    return value <= 1 ? 0 : 1 + ceil_log(howmany(value, base), base);
}

static void test_index_algorithm_meets_its_formulas(void **)
{
    static const int expected[][4] = {{64, 2, 6, 192},  {64, 4, 9, 144}, {64, 8, 14, 112},
                                      {64, 64, 63, 63}, {10, 3, 5, 13},  {5, 2, 3, 5}};

    int round_count;
    size_t volume;
    for (int i = 0; i < TUTTI_COUNT(expected); i++) {
        measure_index_algorithm(expected[i][0], expected[i][1], 1, &round_count, &volume);
        assert_int_equal(round_count, expected[i][2]);
        assert_int_equal(volume, expected[i][3]);
    }

    for (int rank_count = 2; rank_count <= 20; rank_count++)
        for (int radix = 2; radix <= rank_count; radix++)
            for (int port_count = 1; port_count < radix; port_count++) {
                size_t nonzero_digit_count = 0;
                for (int distance = 0; distance < rank_count; distance++)
                    for (int rest = distance; rest; rest /= radix) nonzero_digit_count += rest % radix != 0;
                measure_index_algorithm(rank_count, radix, port_count, &round_count, &volume);
                assert_int_equal(volume, nonzero_digit_count);
                assert_true(volume >= (size_t)rank_count - 1);
                assert_in_range(round_count, 1, howmany(radix - 1, port_count) * ceil_log(rank_count, radix));
            }
}

static void test_concatenation_meets_both_lower_bounds(void **)
{
    for (int rank_count = 2; rank_count <= 300; rank_count++)
        for (int port_count = 1; port_count <= 7; port_count++) {
            tutti_exchange_graph graph = tutti_bruck_create_graph(rank_count, port_count, nullptr);
            int volume = 0;
            for (int round = 0; round < graph.round_count; round++)
                volume += graph.get_edge(&graph, 0, round, 0, true).count;
            assert_int_equal(graph.round_count, ceil_log(rank_count, port_count + 1));
            assert_int_equal(volume, howmany(rank_count - 1, port_count));
        }
}

static void test_mapping_keeps_large_exchanges_local(void **)
{
    static const char *const placements[] = {"block:4", "cyclic:4", "0,1,0,2,3,3,1,0,2,0,1,3,0,2"};
    for (int i = 0; i < TUTTI_COUNT(placements); i++) {
        tutti_layout layout = parse_layout("NodeName=n[0-3] Rate=1Gbit", placements[i]);
        tutti_problem problem = {TUTTI_ALLGATHER, &layout, .bytes = 1000, .element_bytes = 1};
        for (int doubling = 0; doubling < 2; doubling++) {
            double mapped =
                compute_link_seconds(&problem, doubling ? "allgather=doubling-mapped" : "allgather=bruck-mapped:1");
            double plain = compute_link_seconds(&problem, doubling ? "allgather=doubling" : "allgather=bruck:1");
            assert_true(mapped <= (i < 2 ? 1.001 * get_lower_bound_seconds(&problem) : plain / 1.3));
        }
        tutti_layout_free(&layout);
    }
}

/* Returns the maximum stream count of a rank in the cheapest plan, even if selection prefers the native MPI. */
static int count_max_streams(const tutti_problem *problem)
{
    tutti_choice choice;
    tutti_comparison comparison;
    assert_ok(tutti_algorithm_choose(problem, nullptr, &choice, &comparison, &error));
    choice = comparison.candidates[0];
    for (int i = 1; i < tutti_algorithm_count; i++)
        if (comparison.candidates[i].seconds < choice.seconds) choice = comparison.candidates[i];
    assert_true(choice.seconds < comparison.native.seconds + tutti_estimate_startup_seconds(problem->layout));
    assert_true(choice.seconds < 40 * tutti_estimate_startup_seconds(problem->layout));

    tutti_schedule *schedules = build_schedules(problem, &choice);
    int max_stream_count = 0;
    for (int rank = 0; rank < problem->layout->rank_count; rank++)
        max_stream_count = MAX(max_stream_count, schedules[rank].stream_count);
    free_schedules(schedules, problem->layout->rank_count);
    return max_stream_count;
}

static void test_short_calls_on_many_hosts_have_logarithmic_depth(void **)
{
    tutti_layout layout = parse_layout("NodeName=n[1-400] Rate=10Gbit", "block:4");
    assert_in_range(count_max_streams(&(tutti_problem){TUTTI_BCAST, &layout, .bytes = 8, .element_bytes = 1}), 2, 50);
    assert_in_range(count_max_streams(&(tutti_problem){TUTTI_ALLREDUCE, &layout, .bytes = 8, .element_bytes = 1}), 2,
                    100);
    tutti_layout_free(&layout);
}

static const char SERVERS[] = "NodeName=n[1-64] Rate=100Gbit CopyRate=80Gbit MemoryRate=2400Gbit";

static void test_long_calls_on_full_hosts_cost_about_the_memory_bound(void **)
{
    static const tutti_collective collectives[] = {TUTTI_BCAST, TUTTI_REDUCE, TUTTI_ALLREDUCE, TUTTI_ALLGATHER};

    tutti_layout layout = parse_layout(SERVERS, "block:64");
    bind_ranks(&layout, 2, 4, nullptr);
    for (int i = 0; i < TUTTI_COUNT(collectives); i++) {
        tutti_problem problem = {collectives[i], &layout, .bytes = 64 * TUTTI_MIB, .element_bytes = 1};
        if (collectives[i] == TUTTI_ALLGATHER) problem.bytes /= layout.rank_count;
        double lower_bound = (1 + (collectives[i] == TUTTI_ALLREDUCE)) * 64 * 64.0 * TUTTI_MIB / 300e9;
        assert_float_equal(get_lower_bound_seconds(&problem), lower_bound, 1e-6);
        assert_true(choose_algorithm(&problem, nullptr).seconds < 1.3 * lower_bound);
    }

    tutti_layout_free(&layout);
}

static void test_planning_budget_grows_with_call_count(void **)
{
    tutti_layout layout = parse_layout(SERVERS, "block:64");
    tutti_problem problem = {TUTTI_GATHER, &layout, .bytes = 8, .element_bytes = 1};

    for (int i = 0; i < 2; i++) {
        problem.call_count = 0;
        tutti_choice first = choose_algorithm(&problem, nullptr);
        tutti_choice choice = first;
        while (choice.revisit_call_count) {
            assert_true(choice.revisit_call_count > problem.call_count);
            problem.call_count = choice.revisit_call_count;
            choice = choose_algorithm(&problem, nullptr);
        }
        assert_in_range(problem.call_count, 1, 10000);
        assert_true(choice.seconds <= first.seconds);
        assert_true(problem.collective == TUTTI_GATHER || !strcmp(choice.algorithm->name, "hierarchical"));
        problem.collective = TUTTI_ALLTOALL;
    }

    tutti_layout_free(&layout);
}

static void test_every_call_on_one_host_has_a_plan(void **)
{
    static const char *const placements[] = {"block:2", "block:3", "block:24", "block:128"};
    for (int i = 0; i < TUTTI_COUNT(placements); i++) {
        tutti_layout layout = parse_layout("NodeName=n0", placements[i]);
        for (tutti_collective collective = 0; collective < TUTTI_COLLECTIVE_COUNT; collective++)
            for (size_t bytes = 1; bytes <= 1024 * TUTTI_MIB; bytes *= 32) {
                tutti_problem problem = {collective, &layout, .bytes = bytes, .element_bytes = 1};
                tutti_choice first_choice;
                tutti_comparison comparison;
                assert_ok(tutti_algorithm_choose(&problem, nullptr, &first_choice, &comparison, &error));
                tutti_choice choice = comparison.plan;
                assert_non_null(choice.algorithm);

                /* The native MPI goes first where its cost is far below the plan's, and only there. */
                if (choice.seconds > 2.5 * comparison.native.seconds) assert_null(first_choice.algorithm);
                if (choice.seconds < 1.3 * comparison.native.seconds) assert_non_null(first_choice.algorithm);
                bool is_real_size = collective != TUTTI_BARRIER || bytes == 1;
                if (layout.rank_count <= 3 && is_real_size) assert_non_null(first_choice.algorithm);

                /* All data of a rank is copied twice, and the ranks work concurrently. */
                const tutti_collective_traits *traits = tutti_problem_get_traits(&problem);
                double copy_count = (traits->shape == TUTTI_VECTOR ? 2 : 2 * layout.rank_count) *
                                    (1 + (traits->reduces && (traits->distributes || traits->is_prefix)));
                assert_true(bytes < TUTTI_MIB || choice.seconds < 1.4 * copy_count * bytes / layout.memory.rate);
            }
        tutti_layout_free(&layout);
    }
}

static void test_segments_do_not_shrink_with_ranks_per_host(void **)
{
    tutti_layout layout = parse_layout(SERVERS, "block:128");
    tutti_problem problem = {TUTTI_ALLREDUCE, &layout, .bytes = 1024 * TUTTI_MIB, .element_bytes = 1};
    assert_true(choose_algorithm(&problem, "allreduce=direct").segment_bytes >= 16 * TUTTI_KIB);
    tutti_layout_free(&layout);
}

static void test_rate_limited_connections_are_used_concurrently(void **)
{
    tutti_layout layout = parse_layout("NodeName=n[0-2] Rate=40Gbit FlowRate=5Gbit", "block:12");
    for (tutti_collective collective = TUTTI_BCAST; collective <= TUTTI_ALLREDUCE; collective++) {
        tutti_problem problem = {collective, &layout, .bytes = 64 * TUTTI_MIB, .element_bytes = 1};
        tutti_choice choice = choose_algorithm(&problem, nullptr);
        tutti_schedule *schedules = build_schedules(&problem, &choice);
        for (int rank = 0; rank < layout.rank_count; rank++) {
            double sent[36] = {0};
            for (const tutti_step *step = schedules[rank].steps;
                 step < schedules[rank].steps + schedules[rank].step_count; step++)
                if (step->action == TUTTI_SEND && layout.host_of[step->peer] != layout.host_of[rank])
                    sent[step->peer] += step->region.bytes;
            for (int peer = 0; peer < layout.rank_count; peer++)
                assert_true(sent[peer] / 625e6 < 1.01 * get_lower_bound_seconds(&problem));
        }
        free_schedules(schedules, layout.rank_count);
    }

    tutti_layout_free(&layout);
}

/* Ranks are bound to the sockets cyclically, as Open MPI does. A chain may return to the group where it started. */
static void test_data_enters_each_socket_and_cache_once(void **)
{
    tutti_layout layout = parse_layout("NodeName=n0", "block:128");
    bind_ranks(&layout, 2, 8, nullptr);

    for (size_t bytes = 8; bytes <= 1024 * TUTTI_MIB; bytes *= 8) {
        tutti_problem problem = {TUTTI_BCAST, &layout, 37, bytes, .element_bytes = 1};
        tutti_choice choice = choose_algorithm(&problem, "bcast=chain");
        tutti_schedule *schedules = build_schedules(&problem, &choice);
        for (int group_count = 2; group_count <= 16; group_count *= 8) {
            size_t entering[16] = {0};
            for (int rank = 0; rank < layout.rank_count; rank++)
                for (const tutti_step *step = schedules[rank].steps;
                     step < schedules[rank].steps + schedules[rank].step_count; step++)
                    if (step->action == TUTTI_RECEIVE && step->peer % group_count != rank % group_count)
                        entering[rank % group_count] += step->region.bytes;
            for (int group = 0; group < group_count; group++)
                assert_true(entering[group] <= (choice.fanout > 1 ? 1 : 2) * bytes);
        }
        free_schedules(schedules, layout.rank_count);
    }

    tutti_layout_free(&layout);
}

static void test_pacing_is_chosen_only_if_buffers_overflow(void **)
{
    tutti_layout deep = create_flat_layout(16, "Rate=1Gbit"),
                 shallow = create_flat_layout(16, "Rate=1Gbit Buffer=64KiB");

    for (int i = 0; i < 2; i++) {
        tutti_collective collective = i ? TUTTI_GATHER : TUTTI_ALLTOALL;
        assert_null(choose_algorithm(&(tutti_problem){collective, &deep, .bytes = 32768, .element_bytes = 1}, nullptr)
                        .algorithm);
        assert_string_equal(
            choose_algorithm(&(tutti_problem){collective, &shallow, .bytes = 32768, .element_bytes = 1}, nullptr)
                .algorithm->name,
            i ? "credit" : "delay");
    }

    tutti_layout_free(&deep);
    tutti_layout_free(&shallow);
}

static void test_lossless_fabric_has_no_timeout_cost(void **)
{
    for (int is_lossless = 0; is_lossless < 2; is_lossless++) {
        tutti_layout layout = create_flat_layout(16, is_lossless ? "Rate=100Gbit Buffer=64KiB Latency=0.6us"
                                                                 : "Rate=100Gbit Buffer=64KiB Latency=8us");
        tutti_problem problem = {TUTTI_ALLTOALL, &layout, .bytes = 32768, .element_bytes = 1};
        assert_int_equal(choose_algorithm(&problem, "alltoall=host").seconds < 0.01, is_lossless);
        assert_int_equal(!choose_algorithm(&problem, nullptr).algorithm, is_lossless);
        tutti_layout_free(&layout);
    }
}

static const char DISTANT_SITES[] = "SwitchName=a Nodes=n[0-3] Rate=200Mbit Latency=4ms\n"
                                    "SwitchName=b Nodes=n[4-7] Rate=200Mbit Latency=4ms\n"
                                    "SwitchName=c Nodes=n[8-11] Rate=200Mbit Latency=4ms\n"
                                    "NodeName=n[0-11] Rate=400Mbit Latency=15us Overhead=15us";

static void test_a_ring_sends_the_blocks_of_its_own_site_first(void **)
{
    constexpr size_t BLOCK_BYTES = 65536;
    constexpr size_t SITE_BYTES = 4 * BLOCK_BYTES;
    tutti_layout layout = parse_layout(DISTANT_SITES, "block:1");
    tutti_problem problem = {TUTTI_ALLGATHER, &layout, .bytes = BLOCK_BYTES, .element_bytes = 1};
    tutti_choice choice = choose_algorithm(&problem, "allgather=ring:2");
    tutti_schedule *schedules = build_schedules(&problem, &choice);

    for (int rank = 0; rank < layout.rank_count; rank++) {
        const tutti_schedule *schedule = &schedules[rank];
        size_t site = layout.position[rank] * BLOCK_BYTES / SITE_BYTES;
        for (const tutti_step *step = schedule->steps; step < schedule->steps + schedule->step_count; step++) {
            if (step->action != TUTTI_SEND || step->next < 0 || step->region.offset / SITE_BYTES == site) continue;
            assert_int_not_equal(schedule->steps[step->next].region.offset / SITE_BYTES, site);
        }
    }

    free_schedules(schedules, layout.rank_count);
    tutti_layout_free(&layout);
}

static void test_a_broadcast_is_scattered_only_on_long_links(void **)
{
    for (int is_long = 0; is_long < 2; is_long++) {
        tutti_layout layout = create_flat_layout(12, is_long ? "Rate=50Mbit Latency=1ms Overhead=50us" : "Rate=50Mbit");
        tutti_problem problem = {TUTTI_BCAST, &layout, .root = 5, .bytes = 262144, .element_bytes = 1};
        tutti_choice choice = choose_algorithm(&problem, nullptr);

        assert_int_equal(strcmp(choice.algorithm->name, "scatter-allgather") == 0, is_long);
        assert_true(compute_link_seconds(&problem, nullptr) < 1.01 * get_lower_bound_seconds(&problem));
        tutti_layout_free(&layout);
    }
}

static void test_long_blocks_avoid_the_native_handshake_only_on_long_links(void **)
{
    tutti_layout sites = parse_layout(DISTANT_SITES, "block:1");
    tutti_layout flat = create_flat_layout(12, "Rate=200Mbit Latency=15us Overhead=5us");
    tutti_problem problem = {TUTTI_ALLTOALL, &sites, .bytes = TUTTI_EAGER_BYTES, .element_bytes = 1};
    assert_non_null(choose_algorithm(&problem, nullptr).algorithm);

    problem.layout = &flat;
    assert_null(choose_algorithm(&problem, nullptr).algorithm);

    tutti_layout_free(&sites);
    tutti_layout_free(&flat);
}

static void test_forced_only_algorithms_need_an_override(void **)
{
    tutti_layout layout = parse_layout(SITES, "block:1");
    tutti_problem problem = {TUTTI_BCAST, &layout, .bytes = TUTTI_MIB, .element_bytes = 1};
    tutti_choice choice, forced = choose_algorithm(&problem, "bcast=optimal");
    tutti_comparison comparison;

    assert_ok(tutti_algorithm_choose(&problem, nullptr, &choice, &comparison, &error));
    assert_string_equal(forced.algorithm->name, "optimal");
    assert_true(isfinite(forced.seconds) && isinf(comparison.candidates[forced.algorithm - tutti_algorithms].seconds));

    tutti_layout_free(&layout);
}

/* Returns the bytes that a rank has sent to the first host, `seconds` after it has begun. */
static double count_sent_bytes(const tutti_layout *layout, const tutti_schedule *schedule, double seconds)
{
    double bytes = 0;
    for (const tutti_step *step = schedule->steps; step < schedule->steps + schedule->step_count; step++) {
        if (step->action != TUTTI_SEND || layout->host_of[step->peer] != 0 || seconds < 0) continue;
        for (size_t offset = 0; offset < step->region.bytes; offset += step->pace.segment_bytes)
            if (step->pace.delay_seconds + (double)offset * step->pace.seconds_per_byte <= seconds)
                bytes += MIN(step->pace.segment_bytes, step->region.bytes - offset);
    }
    return bytes;
}

/* Simulates all senders' delays at one port that drains at its link's rate. Each host begins `skew_seconds` before the
 * previous one. */
static void check_backlog(const char *placement, size_t block_bytes, double skew_seconds)
{
    constexpr double TICK_SECONDS = 1e-4;
    tutti_layout layout = parse_layout("NodeName=n[1-8] Rate=100Mbit Buffer=64KiB", placement);
    tutti_problem problem = {TUTTI_ALLTOALL, &layout, .bytes = block_bytes, .element_bytes = 1};
    tutti_choice choice = choose_algorithm(&problem, "alltoall=delay");
    tutti_schedule *schedules = build_schedules(&problem, &choice);
    int local_count = tutti_layout_count_ranks(&layout, 0);
    double backlog = 0;
    double arrived = 0;
    double end_seconds = 0;

    for (int tick = 0; tick < 4000; tick++) {
        double sent = 0;
        for (int rank = local_count; rank < layout.rank_count; rank++) {
            double start_seconds = (7 - layout.host_of[rank]) * skew_seconds;
            sent += count_sent_bytes(&layout, &schedules[rank], tick * TICK_SECONDS - start_seconds);
        }
        backlog = fmax(backlog - TICK_SECONDS * 12.5e6, 0) + sent - arrived;
        if (backlog > 0) end_seconds = tick * TICK_SECONDS;
        arrived = sent;
        assert_true(backlog <= 65536);
    }

    assert_true(arrived == 7.0 * local_count * local_count * block_bytes);
    assert_true(end_seconds < 1.06 * get_lower_bound_seconds(&problem) + 6 * skew_seconds);
    free_schedules(schedules, layout.rank_count);
    tutti_layout_free(&layout);
}

static void test_delays_keep_backlog_within_buffer(void **)
{
    check_backlog("block:2", 100000, 0);
    check_backlog("block:2", 100000, 1e-3);
    check_backlog("block:6", 8000, 0);
    check_backlog("block:6", 8000, 15e-3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_default_plans_meet_known_lower_bounds),
        cmocka_unit_test(test_default_plans_are_near_lower_bound_on_random_clusters),
        cmocka_unit_test(test_canonical_choice_suits_every_root),
        cmocka_unit_test(test_index_algorithm_meets_its_formulas),
        cmocka_unit_test(test_concatenation_meets_both_lower_bounds),
        cmocka_unit_test(test_mapping_keeps_large_exchanges_local),
        cmocka_unit_test(test_short_calls_on_many_hosts_have_logarithmic_depth),
        cmocka_unit_test(test_long_calls_on_full_hosts_cost_about_the_memory_bound),
        cmocka_unit_test(test_planning_budget_grows_with_call_count),
        cmocka_unit_test(test_every_call_on_one_host_has_a_plan),
        cmocka_unit_test(test_segments_do_not_shrink_with_ranks_per_host),
        cmocka_unit_test(test_rate_limited_connections_are_used_concurrently),
        cmocka_unit_test(test_data_enters_each_socket_and_cache_once),
        cmocka_unit_test(test_pacing_is_chosen_only_if_buffers_overflow),
        cmocka_unit_test(test_lossless_fabric_has_no_timeout_cost),
        cmocka_unit_test(test_a_ring_sends_the_blocks_of_its_own_site_first),
        cmocka_unit_test(test_a_broadcast_is_scattered_only_on_long_links),
        cmocka_unit_test(test_long_blocks_avoid_the_native_handshake_only_on_long_links),
        cmocka_unit_test(test_forced_only_algorithms_need_an_override),
        cmocka_unit_test(test_delays_keep_backlog_within_buffer),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
