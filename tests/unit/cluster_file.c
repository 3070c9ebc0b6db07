/* Reading and writing cluster files and host lists. */
#include "clusters.h"
#include "topology/hostlist.h"
#include "topology/job_hosts.h"
#include "util/random.h"

#include <unistd.h>

static const char CLEAN[] = "SwitchName=core Switches=a,b\n"
                            "SwitchName=a Nodes=n[0,2,7-9] Rate=10Gbit\n"
                            "SwitchName=b Nodes=n[1,3-6] Rate=10Gbit Latency=40us\n"
                            "NodeName=n[0-9] Rate=25Gbit FlowRate=5Gbit Buffer=512KiB Overhead=2us\n";

static void assert_reads_as(const char *text, const char *expected)
{
    tutti_cluster cluster = parse_cluster(text);
    assert_cluster_text(&cluster, expected);
    tutti_cluster_free(&cluster);
}

static void reads_link_parameters(void **)
{
    tutti_cluster cluster = parse_cluster(CLEAN);
    const tutti_vertex *host = &cluster.vertices[tutti_cluster_find(&cluster, "N4", true)];
    assert_true(host->link.rate == 25e9 / 8 && host->link.buffer == 512 << 10 && host->link.overhead == 2e-6);
    assert_true(host->link.flow_rate == 5e9 / 8 && cluster.vertices[host->parent].link.flow_rate == 0);
    assert_string_equal(cluster.vertices[host->parent].name, "b");
    assert_float_equal(cluster.vertices[host->parent].link.latency * 1e6, 40, 1e-4);
    assert_cluster_text(&cluster, CLEAN);
    tutti_cluster_free(&cluster);
}

static void reads_files_as_people_save_them(void **)
{
    assert_reads_as("\xEF\xBB\xBF# our site\r\n\r\n"
                    "switchname = core\tSWITCHES=\"A, b\" # the spine\r\n"
                    "  SwitchName=a Nodes=n[0,2,\\\r\n7-9] \\ # goes on\r\n   rate=10gbit LinkSpeed=900\r\n"
                    "SwitchName=b Nodes=n1,n[3-6], Rate=10000Mbit Latency=0.04ms\r"
                    "NodeName=n[0-9] Rate=1Gbit\nNodeName=N[0-9] Rate=25Gbps flowrate=5gbit Buffer=524288 Overhead=2µs",
                    CLEAN);
}

static void reads_a_sites_own_topology(void **)
{
    assert_reads_as("SwitchName=l0 Nodes=c[08-11]\nSwitchName=l1 Nodes=c[11-12]\n"
                    "SwitchName=up0 Switches=l[0-1]\nSwitchName=up1 Switches=l[0-1]\n",
                    "SwitchName=l0 Nodes=c[08-11]\nSwitchName=l1 Nodes=c12\n"
                    "SwitchName=up0 Switches=l[0-1]\nSwitchName=up1\nNodeName=c[08-12]\n");
    const char *two_switches = "SwitchName=x Nodes=n[1-2]\nSwitchName=y Nodes=n[3-4]\nNodeName=n[1-4]\n";
    assert_reads_as("BlockName=x Nodes=n[1-2]\nBlockName=y Nodes=n[3-4]\nBlockSizes=2,4\n", two_switches);
    assert_reads_as("RingName=x Nodes=n[1-2]\nRingName=y Nodes=n[3-4]\n", two_switches);
    assert_reads_as("SwitchName=x Nodes=\"n1, n2\"\nSwitchName=y Nodes=\"n3 n4\" Switches=\"\"\n", two_switches);
    assert_reads_as("SwitchName=x Nodes=\"\"\nNodeName=n1", "SwitchName=x\nNodeName=n1\n");
}

static void reads_what_scontrol_prints(void **)
{
    assert_reads_as(
        "SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-4] Switches=x,y\n"
        "SwitchName=x Level=0 LinkSpeed=1 Nodes=n[1-2]\nSwitchName=y Level=0 LinkSpeed=1 Nodes=n[3-4]\n",
        "SwitchName=top Switches=x,y\nSwitchName=x Nodes=n[1-2]\nSwitchName=y Nodes=n[3-4]\nNodeName=n[1-4]\n");
    assert_reads_as("BlockName=x BlockIndex=0 Nodes=n[1-2] BlockSize=2\nRingName=y Nodes=n3 RingSize=1\n"
                    "AggregatedBlock=x,y BlockIndex=2 Nodes=n[1-3] BlockSize=4\n",
                    "SwitchName=x Nodes=n[1-2]\nSwitchName=y Nodes=n3\nNodeName=n[1-3]\n");
}

static void tells_switches_apart_by_case_only_where_both_have_children(void **)
{
    const char *two_switches = "SwitchName=s0 Nodes=n1\nSwitchName=S0 Nodes=n2 Rate=1Gbit\nNodeName=n[1-2]\n";
    assert_reads_as(two_switches, two_switches);
    assert_reads_as("SwitchName=S0 Rate=1Gbit\nSwitchName=s0 Nodes=n1",
                    "SwitchName=s0 Nodes=n1 Rate=1Gbit\nNodeName=n1\n");
}

static void names_the_file_the_line_and_the_cause(void **)
{
    static const char *const cases[][2] = {
        {"NodeName=a\n\nNodeName=b Speed=3", "bad.conf:3: unknown key 'Speed'"},
        {"NodeName=a \\\n Rate=1Gbit\nNodeName b", "bad.conf:3: 'NodeName' is not Key=value"},
        {"NodeName=a Rate=100", "bad.conf:1: Rate: '100' is not a rate"},
        {"NodeName=a Rate=0Gbit", "out of range"},
        {"NodeName=a Rate=-1Gbit", "is not a rate"},
        {"NodeName=a Rate=nanGbit", "is not a rate"},
        {"NodeName=a Rate=2,5Gbit", "is not a rate"},
        {"NodeName=a Latency=400", "give a unit"},
        {"NodeName=a Rate=1Gbit Rate=2Gbit", "Rate occurs twice"},
        {"SwitchName=a Nodes= Rate=1Gbit", "Nodes has no value"},
        {"SwitchName=\"a Nodes=b", "is not closed"},
        {"SwitchName=\"a Nodes=b\"", "no plain blank ends it"},
        {"Nodes=a", "a line needs one of"},
        {"SwitchName=a NodeName=b", "a line needs one of"},
        {"NodeName=a Nodes=b", "has no Nodes"},
        {"NodeName=n[3-1]", "is not a host list"},
        {"NodeName=n[1-3", "is not a host list"},
        {"NodeName=n[]", "is not a host list"},
        {"NodeName=n1]", "is not a host list"},
        {"NodeName=n[0-9999]x[0-9999]", "the limit is"},
        {"SwitchName=a Switches=b Nodes=n\nSwitchName=b Switches=a",
         "bad.conf:2: switch 'a' would be its own ancestor"},
        {"SwitchName=a Nodes=n FlowRate=1Gbit", "FlowRate belongs to hosts"},
        {"SwitchName=ab Nodes=m\nSwitchName=AB Nodes=n\nSwitchName=t Switches=Ab", ":3: switch 'Ab' could be"},
        {"# site\n---\n- topology: tree\n", "bad.conf is YAML, which only the tutti command reads"},
        /* The first line's loop goes unnoticed, because the size is refused before any list is expanded. */
        {"SwitchName=a "
         "Switches=a\nNodeName=n[1-1048576]\nNodeName=n[1-1048576]\nNodeName=n[1-1048576]\nNodeName=n[1-1048576]",
         "bad.conf:5: the lists up to here have more than"},
        {"SwitchName=s[1-9999] Nodes=n[1-9999]", "bad.conf:1: the lists up to here"},
        {"# nothing\n", "bad.conf names no hosts"},
        {"Include /no/such/file", "/no/such/file"},
    };
    for (int i = 0; i < TUTTI_COUNT(cases); i++) {
        tutti_cluster cluster = {};
        tutti_error error;
        assert_int_not_equal(tutti_cluster_parse(&cluster, cases[i][0], strlen(cases[i][0]), "bad.conf", &error), 0);
        assert_message_contains(&error, cases[i][1]);
        assert_int_equal(cluster.vertex_count, 0);
    }
    tutti_error error;
    assert_int_equal(tutti_cluster_parse(&(tutti_cluster){}, "\xFF\xFEN\0o\0", 6, "wide.conf", &error), TUTTI_INVALID);
    assert_message_contains(&error, "save it as UTF-8");
    assert_int_equal(tutti_cluster_read(&(tutti_cluster){}, "/", &error), TUTTI_IO);
}

static void includes_files_beside_it(void **)
{
    char path[] = "/tmp/tutti-include-XXXXXX", text[64];
    int file = mkstemp(path);
    dprintf(file, "NodeName=n[1-2]\n");
    snprintf(text, sizeof text, "include %s\n", path + strlen("/tmp/"));
    tutti_cluster cluster = {};
    assert_int_equal(tutti_cluster_parse(&cluster, text, strlen(text), "/tmp/main.conf", nullptr), TUTTI_OK);
    assert_cluster_text(&cluster, "NodeName=n[1-2]\n");
    tutti_cluster_free(&cluster);
    dprintf(file, "%s", text);
    tutti_error error;
    assert_int_equal(tutti_cluster_read(&cluster, path, &error), TUTTI_INVALID);
    assert_message_contains(&error, ":2: /tmp/tutti-include-");
    assert_message_contains(&error, "includes itself");
    close(file);
    unlink(path);
}

static void finds_hosts_by_short_or_full_name(void **)
{
    tutti_cluster cluster = parse_cluster("NodeName=a,b.example.org,c.east,c.west");
    static const struct {
        const char *name;
        int vertex;
    } cases[] = {{"a.example.org", 0}, {"B", 1}, {"b.example.org", 1}, {"c.west", 3}};
    int vertex;
    for (int i = 0; i < TUTTI_COUNT(cases); i++) {
        assert_int_equal(tutti_cluster_find_host(&cluster, cases[i].name, &vertex, nullptr), TUTTI_OK);
        assert_int_equal(vertex, cases[i].vertex);
    }
    tutti_error error;
    assert_int_equal(tutti_cluster_find_host(&cluster, "c", &vertex, &error), TUTTI_INVALID);
    assert_message_contains(&error, "could be 'c.east' or 'c.west'");
    assert_int_equal(tutti_cluster_find_host(&cluster, "b.other", &vertex, &error), TUTTI_INVALID);
    assert_message_contains(&error, "host 'b.other' is not in the cluster file");
    tutti_cluster_free(&cluster);
}

static tutti_status print_name(void *stream, const char *name, tutti_error *)
{
    fprintf(stream, "%s ", name);
    return TUTTI_OK;
}

static void expands_host_lists(void **)
{
    char names[256];
    FILE *stream = fmemopen(names, sizeof names, "w");
    assert_int_equal(tutti_hostlist_expand("r[1-2]n[09-10]-ib,gate, ,[8-10]\tx[0, 007]", print_name, stream, nullptr),
                     TUTTI_OK);
    assert_int_equal(tutti_hostlist_expand("first,then[", print_name, stream, nullptr), TUTTI_INVALID);
    fclose(stream);
    assert_string_equal(names, "r1n09-ib r1n10-ib r2n09-ib r2n10-ib gate 8 9 10 x0 x007 ");
}

static void any_names_read_back(void **)
{
    static const char letters[] = "nn000119 #,=[]\"\\\n<&.-\xC3\xA9";
    tutti_random random = {1};
    for (int trial = 0; trial < 300; trial++) {
        tutti_cluster cluster = {};
        for (int host = 0, vertex; host < 40; host++) {
            char name[8] = "n";
            int letter_count = trial % 3 ? 8 : (int)sizeof letters - 1;
            for (int i = tutti_random_below(&random, 4); i >= trial % 2; i--)
                name[i] = letters[tutti_random_below(&random, letter_count)];
            assert_int_equal(tutti_cluster_add(&cluster, name, true, &vertex, nullptr), TUTTI_OK);
        }
        char *text = tutti_cluster_format(&cluster);
        tutti_cluster reparsed = parse_cluster(text);
        assert_int_equal(reparsed.vertex_count, cluster.vertex_count);
        for (int host = 0; host < cluster.vertex_count; host++)
            assert_true(tutti_cluster_find(&reparsed, tutti_name_escape(cluster.vertices[host].name).text, true) >= 0);
        free(text);
        tutti_cluster_free(&reparsed);
        tutti_cluster_free(&cluster);
    }
}

static void set_variable(const char *variable, const char *value)
{
    assert_int_equal(value ? setenv(variable, value, true) : unsetenv(variable), 0);
}

/* Each of the three ranks has a host name, SLURM_TOPOLOGY_ADDR and SLURMD_NODENAME. The last shares the first's host.
 */
static void assert_job_cluster(const char *const ranks[3][3], const char *file, const char *expected)
{
    char addresses[3 * TUTTI_ADDRESS_BYTES];
    char *next = addresses;
    for (int rank = 0; rank < 3; rank++) {
        set_variable("SLURM_TOPOLOGY_ADDR", ranks[rank][1]);
        set_variable("SLURMD_NODENAME", ranks[rank][2]);
        tutti_job_hosts_get_address(next, ranks[rank][0]);
        next += strlen(next) + 1;
    }
    tutti_cluster cluster = {};
    int vertices[3];
    assert_int_equal(
        tutti_job_hosts_build_cluster(&cluster, vertices, 3, addresses, &(tutti_settings){.cluster = file}, nullptr),
        0);
    assert_memory_equal(vertices, ((int[]){0, 1, 0}), sizeof vertices);
    assert_cluster_text(&cluster, expected);
    assert_true(tutti_job_hosts_has_unknown_rates(&cluster));
    tutti_cluster_free(&cluster);
}

static void takes_the_switches_from_slurm(void **)
{
    unsetenv("SLURM_TOPOLOGY_ADDR_PATTERN");
    assert_job_cluster(
        (const char *const[][3]){{"n1.site", "top.a.n1"}, {"n2", "top.b.n2.site"}, {"n1.site", "top.a.n1"}}, nullptr,
        "SwitchName=a Nodes=n1.site\nSwitchName=b Nodes=n2\nSwitchName=top Switches=a,b\n"
        "NodeName=n1.site,n2\n");
    assert_job_cluster((const char *const[][3]){{"n1", "n1"}, {"a b,c"}, {"N1", ""}}, nullptr,
                       "NodeName=a%20b%2Cc,n1\n");
    /* mpiexec passed the first host's variables on to the second. */
    assert_job_cluster((const char *const[][3]){{"n10", "a.n10"}, {"n1", "a.n10"}, {"n10", "a.n10"}}, nullptr,
                       "NodeName=n[1,10]\n");
    assert_job_cluster((const char *const[][3]){{"x", "a.n1", "n1"}, {"y", "a.n1", "n1"}, {"x", "a.n1", "n1"}}, nullptr,
                       "NodeName=x,y\n");
    setenv("SLURM_TOPOLOGY_ADDR_PATTERN", "ring:position.node", true);
    assert_job_cluster((const char *const[][3]){{"x", "r:0.x"}, {"y", "r:1.y"}, {"x", "r:0.x"}}, nullptr,
                       "NodeName=x,y\n");
    unsetenv("SLURM_TOPOLOGY_ADDR_PATTERN");
}

static void identifies_hosts_by_their_node_names(void **)
{
    const char *const ranks[][3] = {{"ip-7", "a.n1", "n1"}, {"ip-9", "b.n2", "n2"}, {"ip-7", "a.n1", "n1"}};
    assert_job_cluster(ranks, nullptr, "SwitchName=a Nodes=ip-7\nSwitchName=b Nodes=ip-9\nNodeName=ip-[7,9]\n");
    char path[] = "/tmp/tutti-topology-XXXXXX";
    int file = mkstemp(path);
    dprintf(file, "SwitchName=s Nodes=n[1-3],x,y\n");
    assert_job_cluster(ranks, path, "SwitchName=s Nodes=n[1-2]\nNodeName=n[1-2]\n");
    assert_job_cluster((const char *const[][3]){{"x", nullptr, "n1"}, {"y", nullptr, "n1"}, {"x", nullptr, "n1"}}, path,
                       "SwitchName=s Nodes=x,y\nNodeName=x,y\n");
    close(file);
    unlink(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_link_parameters),
        cmocka_unit_test(reads_files_as_people_save_them),
        cmocka_unit_test(reads_a_sites_own_topology),
        cmocka_unit_test(reads_what_scontrol_prints),
        cmocka_unit_test(tells_switches_apart_by_case_only_where_both_have_children),
        cmocka_unit_test(takes_the_switches_from_slurm),
        cmocka_unit_test(identifies_hosts_by_their_node_names),
        cmocka_unit_test(names_the_file_the_line_and_the_cause),
        cmocka_unit_test(includes_files_beside_it),
        cmocka_unit_test(finds_hosts_by_short_or_full_name),
        cmocka_unit_test(expands_host_lists),
        cmocka_unit_test(any_names_read_back),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
