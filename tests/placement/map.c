/* Checks the mapper against exhaustive search and known optima, with link loads computed independently from the
 * cluster. */
#include "mapping/map.h"
#include "util/random.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

constexpr int MAX_RANKS = 512;
constexpr int MAX_VERTICES = 128;

typedef struct {
    tutti_cluster cluster;
    tutti_layout slots;
    int rank_count, flow_count, host_of[MAX_RANKS];
    tutti_flow flows[6 * MAX_RANKS];
} instance;

static double compute_bottleneck_seconds(const instance *job)
{
    const tutti_vertex *vertex = job->cluster.vertices;
    double bytes[MAX_VERTICES][2] = {{0}};
    double max_seconds = 0;

    for (const tutti_flow *flow = job->flows; flow < job->flows + job->flow_count; flow++) {
        int crossing[MAX_VERTICES] = {0};
        int ends[] = {flow->from, flow->to};
        for (int end = 0; end < 2; end++)
            for (int index = job->slots.node[job->host_of[ends[end]]].host_vertex; index >= 0;
                 index = vertex[index].parent)
                crossing[index] += end ? -1 : 1;
        for (int index = 0; index < job->cluster.vertex_count; index++) {
            if (!crossing[index]) continue;
            double *link_bytes = &bytes[index][crossing[index] > 0];
            *link_bytes += flow->bytes;
            max_seconds = fmax(max_seconds, *link_bytes / vertex[index].link.rate);
        }
    }
    return max_seconds;
}

static double search_exhaustively(instance *job, int rank, int *used_slots)
{
    if (rank == job->rank_count) return compute_bottleneck_seconds(job);

    double best = INFINITY;
    for (int host = 0; host < job->slots.host_count; host++)
        if (used_slots[host] < tutti_layout_count_ranks(&job->slots, host)) {
            job->host_of[rank] = host;
            used_slots[host]++;
            best = fmin(best, search_exhaustively(job, rank + 1, used_slots));
            used_slots[host]--;
        }
    return best;
}

/* Improves the placement in slot order and checks the invariants. Returns the bottleneck's seconds. */
static double run_mapper(instance *job, const char *cluster, const char *placement)
{
    int *vertices;
    int slot_count;
    int used_slots[MAX_VERTICES] = {0};
    tutti_traffic_graph graph;
    tutti_bottleneck bottleneck;

    assert_false(tutti_cluster_parse(&job->cluster, cluster, strlen(cluster), "test", nullptr));
    assert_false(tutti_cluster_parse_placement(&job->cluster, placement, &vertices, &slot_count, nullptr));
    assert_false(tutti_layout_create(&job->slots, &job->cluster, vertices, slot_count, nullptr));
    assert_false(tutti_traffic_graph_create(&graph, job->rank_count, job->flows, job->flow_count, nullptr));
    memcpy(job->host_of, job->slots.host_of, job->rank_count * sizeof(int));

    double before = compute_bottleneck_seconds(job);
    assert_false(tutti_map_improve((tutti_mapping){&graph, &job->slots, nullptr}, job->host_of, nullptr));
    assert_false(tutti_map_evaluate((tutti_mapping){&graph, &job->slots, nullptr}, job->host_of, &bottleneck, nullptr));
    assert_true(bottleneck.seconds == compute_bottleneck_seconds(job) && bottleneck.seconds <= before);

    for (int rank = 0; rank < job->rank_count; rank++) {
        int host = job->host_of[rank];
        used_slots[host]++;
        assert_true(used_slots[host] <= tutti_layout_count_ranks(&job->slots, host));
    }

    tutti_traffic_graph_free(&graph);
    free(vertices);
    return bottleneck.seconds;
}

static void free_instance(instance *job)
{
    tutti_layout_free(&job->slots);
    tutti_cluster_free(&job->cluster);
}

static void test_small_instances_are_near_optimal(void **)
{
    static const char CLUSTER[] = "SwitchName=top Switches=a,b Nodes=n4\nSwitchName=a Nodes=n[0,2] Rate=3Mbit\n"
                                  "SwitchName=b Nodes=n[1,3] Rate=1Mbit\nNodeName=n[0,1] Rate=8Mbit\n"
                                  "NodeName=n[2-4] Rate=2Mbit\n";
    static const char *const PLACEMENTS[] = {"0,1,2,3,4,0", "0,0,0,1,3,3,4", "cyclic:2", "2,2,2,3,3,3"};

    tutti_random random = {1};
    int optimal_count = 0;
    for (int i = 0; i < 100; i++) {
        instance job = {.rank_count = 1 + tutti_random_below(&random, 6),
                        .flow_count = tutti_random_below(&random, 16)};
        for (int flow = 0; flow < job.flow_count; flow++)
            job.flows[flow] =
                (tutti_flow){tutti_random_below(&random, job.rank_count), tutti_random_below(&random, job.rank_count),
                             tutti_random_below(&random, 1000)};
        double found = run_mapper(&job, CLUSTER, PLACEMENTS[i % 4]);
        double best = search_exhaustively(&job, 0, (int[MAX_VERTICES]){0});
        assert_true(found <= 1.25 * best);
        optimal_count += found == best;
        free_instance(&job);
    }

    assert_in_range(optimal_count, 95, 100);
}

static void test_shuffled_torus_is_cut_into_cubes(void **)
{
    instance job = {.rank_count = 512};
    int rank[512];

    tutti_random_permutation(&(tutti_random){2}, rank, job.rank_count);
    for (int cell = 0; cell < job.rank_count; cell++)
        for (int shift = 0; shift < 9; shift += 3) {
            int next = (cell & ~(7 << shift)) | ((cell + (1 << shift)) & 7 << shift);
            job.flows[job.flow_count++] = (tutti_flow){rank[cell], rank[next], 1e12};
            job.flows[job.flow_count++] = (tutti_flow){rank[next], rank[cell], 1e12};
        }

    assert_true(run_mapper(&job, "NodeName=n[0-63] Rate=8Mbit\n", "block:8") == 24e6);
    free_instance(&job);
}

/* A ring of 24 hosts, shuffled over four racks. With `is_uneven`, every third host has two ranks. */
static void check_host_ring(tutti_random *random, bool is_uneven)
{
    constexpr int HOST_COUNT = 24;
    static const char RACKS[] =
        "SwitchName=a Nodes=n[0-5]\nSwitchName=b Nodes=n[6-11]\nSwitchName=c Nodes=n[12-17]\n"
        "SwitchName=d Nodes=n[18-23]\nSwitchName=a,b,c,d Rate=8Mbit\nNodeName=n[0-23] Rate=8Gbit";
    static instance job;

    int host_order[HOST_COUNT];
    int ring[HOST_COUNT];
    int first[HOST_COUNT];
    int vertices[2 * HOST_COUNT];
    int destination[HOST_COUNT];
    int arrivals[HOST_COUNT] = {0};

    job = (instance){0};
    assert_false(tutti_cluster_parse(&job.cluster, RACKS, strlen(RACKS), "test", nullptr));
    tutti_random_permutation(random, host_order, HOST_COUNT);
    tutti_random_permutation(random, ring, HOST_COUNT);

    for (int i = 0; i < HOST_COUNT; i++) {
        char name[16];
        snprintf(name, sizeof name, "n%d", host_order[i]);
        first[i] = job.rank_count;
        for (int remaining = 1 + (is_uneven && i % 3 == 0); remaining; remaining--)
            vertices[job.rank_count++] = tutti_cluster_find(&job.cluster, name, true);
    }

    for (int i = 0; i < HOST_COUNT; i++)
        job.flows[job.flow_count++] = (tutti_flow){first[ring[i]], first[ring[(i + 1) % HOST_COUNT]], 1e6};

    tutti_traffic_graph graph;
    tutti_bottleneck before, after;
    assert_false(tutti_layout_create(&job.slots, &job.cluster, vertices, job.rank_count, nullptr));
    assert_false(tutti_traffic_graph_create(&graph, job.rank_count, job.flows, job.flow_count, nullptr));
    assert_false(tutti_map_group_by_rack(&job.slots, nullptr, destination, nullptr));
    assert_false(tutti_map_hosts(&job.slots, nullptr, &graph, destination, &before, &after, nullptr));

    for (int host = 0; host < HOST_COUNT; host++) {
        arrivals[destination[host]]++;
        assert_int_equal(arrivals[destination[host]], 1);
        assert_int_equal(tutti_layout_count_ranks(&job.slots, destination[host]),
                         tutti_layout_count_ranks(&job.slots, host));
    }

    for (int rank = 0; rank < job.rank_count; rank++) job.host_of[rank] = destination[job.slots.host_of[rank]];
    assert_int_equal(job.host_of[0], job.slots.host_of[0]);
    assert_true(compute_bottleneck_seconds(&job) == after.seconds && after.seconds <= before.seconds);
    assert_true(after.seconds <= (is_uneven ? 3 : 1)); /* at best, the ring leaves each rack once */

    tutti_traffic_graph_free(&graph);
    free_instance(&job);
}

static void test_hosts_move_within_their_class_and_rank_0_stays(void **)
{
    tutti_random random = {7};
    for (int trial = 0; trial < 20; trial++) check_host_ring(&random, trial % 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_small_instances_are_near_optimal),
                                       cmocka_unit_test(test_shuffled_torus_is_cut_into_cubes),
                                       cmocka_unit_test(test_hosts_move_within_their_class_and_rank_0_stays)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
