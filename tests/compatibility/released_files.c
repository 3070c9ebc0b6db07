/* Files that earlier releases wrote are read completely: every host, switch, link parameter and entry. */
#include "launch/recording.h"
#include "topology/cluster.h"
#include "util/assertion.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

constexpr int HOST_COUNT = 12;
constexpr int RACK_COUNT = 3;
constexpr int ENTRY_COUNT = 48;
constexpr double RATE_BYTES_PER_SECOND = 99e6 / 8;

static void assert_vertex(const tutti_cluster *cluster, char letter, int number, int parent, tutti_link link)
{
    char name[16], parent_name[16];
    snprintf(name, sizeof name, "%c%d", letter, number);
    snprintf(parent_name, sizeof parent_name, "s%d", parent);
    int index = tutti_cluster_find(cluster, name, letter == 'n');
    assert_true(index >= 0);

    const tutti_vertex *vertex = &cluster->vertices[index];
    assert_int_equal(vertex->parent, tutti_cluster_find(cluster, parent_name, false));
    assert_true(vertex->link.rate == link.rate);
    assert_true(fabs(vertex->link.latency - link.latency) < 1e-12);
    assert_true(fabs(vertex->link.overhead - link.overhead) < 1e-12);
    assert_true(vertex->link.buffer == 0 && vertex->link.flow_rate == 0);
}

static void test_probed_cluster(void **)
{
    const int rack_of_host[HOST_COUNT] = {1, 2, 1, 3, 2, 3, 3, 1, 2, 1, 3, 2};
    const double rack_latency[RACK_COUNT] = {28e-6, 19e-6, 26e-6};
    tutti_cluster cluster = {};
    assert_int_equal(tutti_cluster_read(&cluster, "probed.conf", nullptr), TUTTI_OK);
    assert_int_equal(cluster.vertex_count, HOST_COUNT + RACK_COUNT + 1);
    for (int host = 0; host < HOST_COUNT; host++)
        assert_vertex(&cluster, 'n', host, rack_of_host[host],
                      (tutti_link){.rate = RATE_BYTES_PER_SECOND, .latency = 5e-6, .overhead = 6.9e-6});
    for (int rack = 0; rack < RACK_COUNT; rack++)
        assert_vertex(&cluster, 's', rack + 1, 0,
                      (tutti_link){.rate = RATE_BYTES_PER_SECOND, .latency = rack_latency[rack]});
    assert_vertex(&cluster, 's', 0, -1, (tutti_link){});
    tutti_cluster_free(&cluster);
}

static void test_cluster_with_flow_and_memory_rates(void **)
{
    tutti_cluster cluster = {};
    assert_int_equal(tutti_cluster_read(&cluster, "probed-0.2.0.conf", nullptr), TUTTI_OK);
    assert_int_equal(cluster.vertex_count, 4);

    for (char name[] = "n0"; name[1] <= '2'; name[1]++) {
        int index = tutti_cluster_find(&cluster, name, true);
        assert_true(index >= 0);
        assert_int_equal(cluster.vertices[index].parent, tutti_cluster_find(&cluster, "s0", false));

        tutti_link link = cluster.vertices[index].link;
        assert_true(link.rate == 240e6 / 8 && link.flow_rate == 60e6 / 8);
        assert_true(link.copy_rate == 27e9 / 8 && link.memory_rate == 70e9 / 8);
        assert_true(fabs(link.latency - 9.5e-6) < 1e-12 && fabs(link.overhead - 13e-6) < 1e-12);
    }
    tutti_cluster_free(&cluster);
}

/* Reads the entries without tutti's reader. */
static void read_entries(const char *path, double bytes[HOST_COUNT][HOST_COUNT])
{
    FILE *file = fopen(path, "r");
    TUTTI_ASSERT(file);

    int entry_count = -1; /* the first line of numbers is the size line */
    for (char line[256], *rest; fgets(line, sizeof line, file);) {
        if (line[0] == '%') continue;
        entry_count++;
        if (entry_count == 0) continue;

        size_t row = strtoul(line, &rest, 10) - 1;
        size_t column = strtoul(rest, &rest, 10) - 1;
        TUTTI_ASSERT(row < HOST_COUNT && column < HOST_COUNT);
        // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): the analyzer does not know the extent of `bytes`
        bytes[row][column] = strtod(rest, nullptr);
    }
    fclose(file);
    assert_int_equal(entry_count, ENTRY_COUNT);
}

static void test_recording(void **)
{
    double bytes[HOST_COUNT][HOST_COUNT] = {}, total_bytes = 0;
    read_entries("recording.mtx", bytes);

    tutti_recording recording;
    assert_int_equal(tutti_recording_read(&recording, "recording.mtx", nullptr), TUTTI_OK);
    assert_int_equal(recording.graph.rank_count, HOST_COUNT);
    assert_non_null(recording.host);
    for (int rank = 0; rank < HOST_COUNT; rank++) {
        char host[16];
        snprintf(host, sizeof host, "n%d", rank);
        assert_string_equal(recording.host[rank], host);
        for (int i = recording.graph.first_edge[rank]; i < recording.graph.first_edge[rank + 1]; i++) {
            tutti_traffic_edge edge = recording.graph.edges[i];
            assert_true(edge.sent_bytes == bytes[rank][edge.peer] && edge.received_bytes == bytes[edge.peer][rank]);
            total_bytes += edge.sent_bytes;
        }
    }
    assert_true(total_bytes == 142571848);
    tutti_recording_free(&recording);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_probed_cluster),
                                       cmocka_unit_test(test_cluster_with_flow_and_memory_rates),
                                       cmocka_unit_test(test_recording)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
