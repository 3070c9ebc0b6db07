/* Slurm's topology.yaml and scontrol's torus give the same tree as the equivalent topology.conf. */
#include "topology/cluster.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static const char TWO_SWITCHES[] = "SwitchName=a Nodes=n[0,2]\nSwitchName=b Nodes=n[1,3]\n";

/* Returns the cluster as text, for free(). */
static char *normalize_cluster(const char *text)
{
    tutti_cluster cluster = {};
    tutti_error error;
    if (tutti_cluster_parse(&cluster, text, strlen(text), "t.yaml", &error)) fail_msg("%s", error.message);

    char *normalized = tutti_cluster_format(&cluster);
    tutti_cluster_free(&cluster);
    return normalized;
}

static void assert_same_cluster(const char *text, const char *expected_text)
{
    char *actual = normalize_cluster(text), *expected = normalize_cluster(expected_text);
    assert_string_equal(actual, expected);
    free(actual);
    free(expected);
}

static void test_each_kind_of_topology([[maybe_unused]] void **state)
{
    static const char *const texts[] = {
        "# site\r\n---\r\n- topology: t\r\n  tree:\r\n    switches:\r\n      - switch: a\r\n        nodes: n[0,2]\r\n"
        "        children:\r\n      - switch: b\r\n        nodes: \"n[1,3]\"\r\n",
        "- topology: t\n  block:\n    block_sizes: [2]\n    blocks: [{block: a, nodes: [n0, n2]}, {block: b, nodes: "
        "'n1,n3'}]",
        "[{\"topology\": \"t\", \"ring\": {\"rings\": [{\"ring\": \"a\", \"nodes\": \"n[0,2]\"},"
        " {\"ring\": \"b\", \"nodes\": \"n[1,3]\"}]}}]",
        "- topology: t\n  torus3d:\n    toruses:\n    - {name: a, dims: {x: 2, y: 1, z: 1}, nodes: 'n[0,2]'}\n"
        "    - {name: b, regions: [{nodes: n1}, {nodes: n3}]}\n",
        "TorusName=a Dims=2x1x1 Nodes=n[0,2]\n  TorusName=a PlacementDims=2x1x1(2) Anchors=1\n"
        "TorusName=b Dims=2x1x1 Nodes=n[1,3]\n",
    };
    for (int i = 0; i < TUTTI_COUNT(texts); i++) assert_same_cluster(texts[i], TWO_SWITCHES);
}

static void test_the_first_default_that_is_not_flat_is_taken([[maybe_unused]] void **state)
{
    assert_same_cluster("- {topology: f, cluster_default: true, flat: true}\n"
                        "- {topology: r, cluster_default: false, ring: {rings: [{ring: r, nodes: m}]}}\n"
                        "- {topology: t, cluster_default: true, tree: {switches: [{switch: top, children: a},"
                        " {switch: a, nodes: n0}]}}\n",
                        "SwitchName=top Switches=a\nSwitchName=a Nodes=n0\n");
}

static void test_errors_name_their_line([[maybe_unused]] void **state)
{
    static const char *const cases[][2] = {
        {"- topology: t\n  flat: true\n", "t.yaml is not a list with a tree"},
        {"topology: t\n", "t.yaml is not a list with a tree"},
        {"- topology: t\n\ttree: x\n", "t.yaml:2: this is not valid YAML"},
        {"- topology: t\n  tree:\n    switches: a\n", "t.yaml:3: 'switches' must be a list"},
        {"- tree:\n    switches:\n    - switch: a\n      node: n0\n", "t.yaml:3: 'nodes' or 'children' is missing"},
        {"- tree:\n    switches:\n    - switch: a\n      nodes: {x: 1}\n", "t.yaml:4: 'nodes' must be a name"},
        {"- tree:\n    switches:\n    - switch: a\n      nodes: 'n\" Rate=1'\n", "t.yaml:4: 'nodes' must be a name"},
        {"- tree:\n    switches:\n    - switch: a\n      nodes: n[3-\n", "t.yaml:3: "},
    };
    for (int i = 0; i < TUTTI_COUNT(cases); i++) {
        tutti_cluster cluster = {};
        tutti_error error;
        assert_true(tutti_cluster_parse(&cluster, cases[i][0], strlen(cases[i][0]), "t.yaml", &error));
        if (!strstr(error.message, cases[i][1])) fail_msg("expected '%s' in '%s'", cases[i][1], error.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_kind_of_topology),
        cmocka_unit_test(test_the_first_default_that_is_not_flat_is_taken),
        cmocka_unit_test(test_errors_name_their_line),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
