/* Placing ranks on hosts, and the layout that planners read. */
#include "clusters.h"
#include "topology/job_hosts.h"
#include "topology/uplink_shares.h"
#include "util/random.h"

#include <math.h>
#include <sched.h>
#include <sys/stat.h>

static const char SITE[] = "SwitchName=core Switches=a,b\n"
                           "SwitchName=a Nodes=n[0,2,10] Rate=8Mbit Latency=1s\n"
                           "SwitchName=b Nodes=n[1,3] Buffer=1KiB\n"
                           "NodeName=n[0-3,10] Rate=16Mbit Latency=2s\nNodeName=n3 Rate=32Mbit";

static tutti_layout create_layout(const tutti_cluster *cluster, const char *placement)
{
    int *vertices, rank_count;
    tutti_layout layout;
    assert_int_equal(tutti_cluster_parse_placement(cluster, placement, &vertices, &rank_count, nullptr), TUTTI_OK);
    assert_int_equal(tutti_layout_create(&layout, cluster, vertices, rank_count, nullptr), TUTTI_OK);
    free(vertices);
    return layout;
}

static void parses_placements(void **)
{
    static const char *const cases[][2] = {
        {"block:2", "n0 n0 n1 n1 n2 n2 n3 n3 n10 n10 "},
        {"Cyclic:2", "n0 n1 n2 n3 n10 n0 n1 n2 n3 n10 "},
        {"4,0,0", "n10 n0 n0 "},
        {"n[2-3],n2", "n2 n3 n2 "},
        {"5", "there is no host 5: the cluster has 5"},
        {"n7", "host 'n7' is not in"},
        {"block:0", "is not a number of ranks"},
        {"block:999999", "more than the limit"},
        {"", "has no ranks"},
    };
    tutti_cluster cluster = parse_cluster(SITE);
    for (int i = 0; i < TUTTI_COUNT(cases); i++) {
        tutti_error result = {""};
        int *vertices, rank_count;
        if (!tutti_cluster_parse_placement(&cluster, cases[i][0], &vertices, &rank_count, &result))
            for (int rank = 0; rank < rank_count; rank++)
                tutti_error_set(&result, "%s%s ", result.message, cluster.vertices[vertices[rank]].name);
        assert_message_contains(&result, cases[i][1]);
        free(vertices);
    }
    tutti_cluster_free(&cluster);
}

static double get_shared_uplink_rate(const tutti_cluster *cluster, const char *placement, const char *switch_name)
{
    int *vertices, rank_count;
    tutti_layout layout;
    assert_int_equal(tutti_cluster_parse_placement(cluster, placement, &vertices, &rank_count, nullptr), TUTTI_OK);
    assert_int_equal(tutti_layout_create_with_shared_uplinks(&layout, cluster, vertices, rank_count, nullptr),
                     TUTTI_OK);

    double rate = 0;
    for (int node = 0; node < layout.node_count; node++)
        if (layout.node[node].vertex == tutti_cluster_find(cluster, switch_name, false))
            rate = layout.node[node].link.rate;
    tutti_layout_free(&layout);
    free(vertices);
    return rate;
}

static void a_group_gets_the_share_of_an_uplink_that_it_has_of_the_hosts(void **)
{
    tutti_cluster cluster = parse_cluster(SITE);
    assert_float_equal(get_shared_uplink_rate(&cluster, "n0,n2,n10,n1", "a"), 1e6, 0);
    assert_float_equal(get_shared_uplink_rate(&cluster, "n0,n2,n2,n2,n1", "a"), 2e6 / 3, 1);
    assert_float_equal(get_shared_uplink_rate(&cluster, "n0,n1", "a"), 1e6 / 3, 1);
    tutti_cluster_free(&cluster);
}

static void merges_serial_links_and_fills_in_defaults(void **)
{
    tutti_cluster cluster = parse_cluster(SITE);
    tutti_layout layout = create_layout(&cluster, "n0,n1,n3,n1");
    assert_int_equal(layout.node_count, 5);
    assert_memory_equal(layout.order, ((int[]){2, 1, 3, 0}), 4 * sizeof(int));
    const tutti_node *merged_host = &layout.node[2];
    assert_true(merged_host->link.rate == 1e6 && merged_host->link.latency == 3);
    assert_string_equal(cluster.vertices[merged_host->vertex].name, "a");
    assert_true(layout.node[3].link.rate == 4e6 && layout.has_shallow_buffers);
    tutti_link path = tutti_layout_get_path(&layout, 0, 2);
    assert_true(path.rate == 1e6 && path.latency == 5 && path.buffer == 1024);
    tutti_layout_free(&layout);
    layout = create_layout(&cluster, "n1,n3");
    assert_true(layout.node_count == 3 && !layout.has_shallow_buffers &&
                isinf(tutti_layout_get_path(&layout, 0, 1).buffer));
    tutti_layout_free(&layout);
    tutti_cluster_free(&cluster);
}

static void assert_well_formed(const tutti_layout *layout)
{
    for (int node = 0; node < layout->node_count; node++) {
        const tutti_node *parent_node = &layout->node[node];
        int host_count = node < layout->host_count, child_count = 0;
        for (int child = parent_node->first_child; child >= 0; child = layout->node[child].next_sibling) {
            const tutti_node *child_node = &layout->node[child];
            assert_true(child < node && child_node->parent == node && child_node->depth == parent_node->depth + 1);
            assert_int_equal(child_node->first_host, parent_node->first_host + host_count);
            assert_true(child_node->link.rate > 0 &&
                        child_node->link.rate <= layout->node[parent_node->first_child].link.rate);
            host_count += child_node->host_count;
            child_count++;
        }
        assert_int_equal(parent_node->host_count, host_count);
        assert_true(node < layout->host_count ? child_count == 0 : child_count >= 2);
    }
    for (int rank = 0; rank < layout->rank_count; rank++)
        assert_int_equal(
            tutti_layout_get_rank(layout, layout->host_of[rank], tutti_layout_get_local_index(layout, rank)), rank);
}

static void random_layouts_are_well_formed_and_need_only_their_part(void **)
{
    tutti_random random = {1};
    for (int trial = 0; trial < 1000; trial++) {
        tutti_cluster cluster = {}, part = {};
        int switch_count = tutti_random_below(&random, 8), rank_count = 1 + tutti_random_below(&random, 16),
            vertices[16];
        for (int i = 0, vertex; i < switch_count + 10; i++) {
            char name[16];
            snprintf(name, sizeof name, "v%d", i);
            assert_int_equal(tutti_cluster_add(&cluster, name, i >= switch_count, &vertex, nullptr), TUTTI_OK);
            cluster.vertices[vertex].parent = tutti_random_below(&random, MIN(i, switch_count) + 1) - 1;
            cluster.vertices[vertex].link.rate = 1e6 * tutti_random_below(&random, 4);
        }
        for (int rank = 0; rank < rank_count; rank++) vertices[rank] = switch_count + tutti_random_below(&random, 10);
        tutti_layout layout, part_layout;
        assert_int_equal(tutti_layout_create(&layout, &cluster, vertices, rank_count, nullptr), TUTTI_OK);
        assert_well_formed(&layout);
        assert_int_equal(tutti_cluster_restrict(&part, &cluster, vertices, rank_count, nullptr), TUTTI_OK);
        assert_int_equal(tutti_layout_create(&part_layout, &part, vertices, rank_count, nullptr), TUTTI_OK);
        assert_memory_equal(layout.order, part_layout.order, rank_count * sizeof(int));
        for (int node = 0; node < layout.node_count; node++)
            assert_true(layout.node[node].link.rate == part_layout.node[node].link.rate);
        tutti_layout_free(&layout);
        tutti_layout_free(&part_layout);
        tutti_cluster_free(&cluster);
        tutti_cluster_free(&part);
    }
}

/* Writes directory/cpuN/name, and creates the directories on its path. */
static void write_attribute(const char *directory, int cpu, const char *name, const char *value)
{
    char path[256];
    snprintf(path, sizeof path, "%s/cpu%d/%s", directory, cpu, name);
    for (char *slash = strchr(path + strlen(directory) + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }

    FILE *file = fopen(path, "w");
    if (!file) abort();
    fprintf(file, "%s\n", value);
    fclose(file);
}

/* `levels` has one digit for each cache index. */
static void write_cache_levels(const char *directory, int cpu, const char *levels)
{
    for (int index = 0; levels[index]; index++) {
        char name[64];
        snprintf(name, sizeof name, "cache/index%d/level", index);
        write_attribute(directory, cpu, name, (char[]){levels[index], '\0'});
    }
}

static void a_locality_contains_all_cpus_of_the_rank(void **)
{
    char directory[] = "/tmp/tutti-cpus-XXXXXX";
    assert_non_null(mkdtemp(directory));
    write_attribute(directory, 6, "topology/core_siblings_list", "4-7,12-15");
    write_attribute(directory, 6, "node1/cpulist", "5-7,13-15");
    write_attribute(directory, 6, "cache/index3/shared_cpu_list", "6-7,14,15");
    write_cache_levels(directory, 6, "1123");

    static const struct {
        int first_cpu, last_cpu, socket, numa_node, cache;
    } cases[] = {{6, 6, 4, 5, 6},    {6, 15, 4, 5, 6},   {6, 13, 4, 5, -1},
                 {6, 12, 4, -1, -1}, {6, 8, -1, -1, -1}, {1, 1, -1, -1, -1}};
    for (int i = 0; i < TUTTI_COUNT(cases); i++) {
        int cpus[] = {cases[i].first_cpu, cases[i].last_cpu};
        tutti_locality found = tutti_locality_read(directory, (tutti_cpu_list){cpus, cpus[0] == cpus[1] ? 1 : 2});
        assert_int_equal(found.socket, cases[i].socket);
        assert_int_equal(found.numa_node, cases[i].numa_node);
        assert_int_equal(found.cache, cases[i].cache);
    }
    assert_int_equal(tutti_locality_read(directory, (tutti_cpu_list){}).socket, -1);
    remove_directory(directory);
}

static void the_last_level_cache_is_found_by_level_on_any_cpu(void **)
{
    char directory[] = "/tmp/tutti-cpus-XXXXXX";
    assert_non_null(mkdtemp(directory));
    assert_int_equal(tutti_cpu_get_cache_bytes(directory), 0);
    write_cache_levels(directory, 0, "112");
    write_attribute(directory, 0, "cache/index2/size", "8192K");
    assert_int_equal(tutti_cpu_get_cache_bytes(directory), 8 << 20);

    /* The even CPUs up to 4094 share the cache, which makes a list of about 10 KB. */
    char list[16384] = "0";
    for (int cpu = 2; cpu < 4096; cpu += 2) sprintf(list + strlen(list), ",%d", cpu);
    write_cache_levels(directory, 2048, "1234");
    write_attribute(directory, 2048, "cache/index2/shared_cpu_list", list);
    assert_int_equal(tutti_locality_read(directory, (tutti_cpu_list){(int[]){2048, 4094}, 2}).cache, 0);
    assert_int_equal(tutti_locality_read(directory, (tutti_cpu_list){(int[]){2048, 4093}, 2}).cache, -1);
    remove_directory(directory);
}

static void the_affinity_is_the_kernels(void **)
{
    cpu_set_t expected;
    if (sched_getaffinity(0, sizeof expected, &expected)) skip();

    tutti_cpu_list affinity = tutti_cpu_get_affinity();
    assert_int_equal(affinity.count, CPU_COUNT(&expected));
    for (int i = 0; i < affinity.count; i++) assert_true(CPU_ISSET(affinity.cpus[i], &expected));
    free(affinity.cpus);
}

static void ranks_are_ordered_by_socket_numa_node_and_cache(void **)
{
    tutti_cluster cluster = parse_cluster("NodeName=n[0-1] CopyRate=8Gbit MemoryRate=80Gbit");
    tutti_layout layout = create_layout(&cluster, "0,0,0,0,0,0,1");
    assert_true(layout.memory.rate == 1e9 && layout.node[1].link.memory_rate == 1e10);

    /* Socket 0 is one NUMA node with two caches, and socket 4 is one cache with two NUMA nodes. */
    static const tutti_locality localities[] = {
        {.socket = 0, .numa_node = 0, .cache = 0}, {.socket = 4, .numa_node = 6, .cache = 4},
        {.socket = 0, .numa_node = 0, .cache = 2}, {.socket = 4, .numa_node = 4, .cache = 4},
        {.socket = 0, .numa_node = 0, .cache = 0}, {.socket = 4, .numa_node = 6, .cache = 4},
        {.socket = 4, .numa_node = 4, .cache = 4}};
    tutti_layout_set_localities(&layout, localities, (int[]){0, 1, 2, 3, 4, 5, 6});
    assert_well_formed(&layout);
    assert_memory_equal(layout.order, ((int[]){0, 4, 2, 3, 1, 5, 6}), 7 * sizeof(int));
    assert_memory_equal(layout.levels[0].first, ((int[]){0, 2, 3, 4, 6, 7}), 6 * sizeof(int));
    assert_memory_equal(layout.levels[1].group_of, ((int[]){0, 0, 1, 2, 3}), 5 * sizeof(int));
    assert_memory_equal(layout.levels[2].group_of, ((int[]){0, 1, 1, 2}), 4 * sizeof(int));
    assert_memory_equal(layout.levels[3].first, ((int[]){0, 2, 3}), 3 * sizeof(int));
    tutti_layout_free(&layout);
    tutti_cluster_free(&cluster);
}

static void needs_rates_only_between_its_hosts(void **)
{
    static const char *const jobs[] = {"n0", "n0,n2", "n1,n3", "n0,n1"};
    tutti_cluster cluster = parse_cluster(SITE);
    for (int i = 0, host_count; i < TUTTI_COUNT(jobs); i++) {
        tutti_cluster part = extract_placement(&cluster, jobs[i], &host_count);
        assert_int_equal(tutti_job_hosts_has_unknown_rates(&part), i == 3);
        tutti_cluster_free(&part);
    }
    tutti_cluster_free(&cluster);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parses_placements),
        cmocka_unit_test(a_group_gets_the_share_of_an_uplink_that_it_has_of_the_hosts),
        cmocka_unit_test(merges_serial_links_and_fills_in_defaults),
        cmocka_unit_test(random_layouts_are_well_formed_and_need_only_their_part),
        cmocka_unit_test(a_locality_contains_all_cpus_of_the_rank),
        cmocka_unit_test(the_last_level_cache_is_found_by_level_on_any_cpu),
        cmocka_unit_test(the_affinity_is_the_kernels),
        cmocka_unit_test(ranks_are_ordered_by_socket_numa_node_and_cache),
        cmocka_unit_test(needs_rates_only_between_its_hosts),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
